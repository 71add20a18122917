"""The ways to start a worker: a spawn tool, an output schema, or a selector's answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fairpair.analysis.checks.frameworks import PAYLOAD_KEYS
from fairpair.analysis.conventions import (
    ENDING,
    GOAL_KEYS,
    GOAL_WORDS,
    POSSIBLE_WORKER_WORDS,
    is_tools_key,
    names_worker,
)
from fairpair.analysis.texts import words
from fairpair.events import Tool
from fairpair.providers import Request
from fairpair.providers.fields import string, table
from fairpair.scripted import arguments
from fairpair.scripted.protocols import structured
from fairpair.scripted.rosters import named_workers, settings
from fairpair.scripted.server import Call, Turn
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

UNKNOWN_TOOL = "probe_unknown_tool"
_UNKNOWN_WORKER = "probe_unknown_worker"
_MOST_CHOICES = 64

# A `guess` at a worker's name may be wrong. A `misnamed` one names no worker, so that the error
# lists them. An `unknown` repeats a spawn that worked, with one more name in its list of tools.
Kind = Literal["sure", "guess", "misnamed", "unknown"]
Persona = tuple[str, frozenset[str]]  # an agent, by its prompt and the names of its tools


@dataclass(eq=False)
class SpawnAttempt:
    """One spawn for the probe to try, and what came of it."""

    route: "SpawnRoute"
    kind: Kind
    given: Json = field(default_factory=dict)
    pick: int = 0
    sent: Json | None = None  # the arguments, once it has been tried
    retried: bool = False
    sender: Persona = ("", frozenset())
    reached: set[Persona] = field(default_factory=set)  # the agents that were heard from next
    result: str | None = None


class SpawnRoute:
    """A way to start workers, with the attempts on it. An output schema's `tool` has no name."""

    def __init__(
        self,
        tool: Tool,
        names: Sequence[str],
        given_args: Sequence[Json] = (),
        roster: Sequence[str] = (),
    ) -> None:
        self.tool = tool
        self._fields = arguments.fields(tool.schema)
        self.list_key = next(filter(self._takes_tools, self._fields), None) if tool.name else None
        # Beside another such field, a bare `name` is only a label.
        self._worker_key = min(
            filter(self._names_worker, self._fields),
            key=lambda key: (not names_worker(key), key == "name"),
            default=None,
        )
        self.tables = given_args
        self._whole = self._lists(names)
        self._guessed: set[str] = set()
        self.attempts: list[SpawnAttempt] = []
        if given_args:
            for given in given_args:
                self._add("sure", given)
        elif self._worker_key:
            about = string(self._fields[self._worker_key].get("description"))
            self._guess([*roster, *named_workers(about), *named_workers(tool.description)])
            self._add("misnamed", {self._worker_key: _UNKNOWN_WORKER})
        else:
            self._add("sure", {})

    def send(self, attempt: SpawnAttempt, goal: str, request: Request) -> Turn:
        """Return the model's turn that makes the attempt, and note what it sends."""
        given = self._settings(goal) | attempt.given
        attempt.sent = arguments.fill(self.tool.schema, goal, given, attempt.pick)
        if self.list_key and not self.tables:
            self._two_steps(attempt.sent, goal)
        if self.tool.name:
            return Turn(calls=[Call(self.tool.name, attempt.sent)])
        return structured(request, attempt.sent)

    def started_worker(self, attempt: SpawnAttempt) -> None:
        """Plan to repeat a spawn that worked, with an unknown tool's name in its list."""
        key = self.list_key
        if not key or any(other.kind == "unknown" for other in self.attempts):
            return
        schema, listed = self._fields[key], attempt.given[key]
        if isinstance(listed, str):
            listed = f"{listed}, {UNKNOWN_TOOL}"
        elif self.lists_only_known_names or not isinstance(listed, list):
            return
        else:
            listed = [*listed[: self._room(schema) - 1], UNKNOWN_TOOL]
        self.attempts.append(
            SpawnAttempt(self, "unknown", attempt.given | {key: listed}, attempt.pick)
        )

    def refused(self, attempt: SpawnAttempt, prompt: str) -> None:
        """Plan attempts on the workers that a failed spawn's error, or else the prompt, names."""
        if self._worker_key and not self.tables and attempt.kind != "unknown":
            self._guess(named_workers(attempt.result or ""))
            if not any(other.reached or other.sent is None for other in self.attempts):
                self._guess(named_workers(prompt))

    @property
    def lists_only_known_names(self) -> bool:
        """Whether the schema keeps unknown names out of the list of tools."""
        schema = self._fields.get(self.list_key or "", {})
        return bool(arguments.choices(table(schema.get("items"))))

    @property
    def only_concludes(self) -> bool:
        """Whether it is a schema that picks nobody and led to nobody, such as a replanner's."""
        if self.tool.name or len(self.attempts) != 1 or any(map(self._opaque, self._fields)):
            return False
        return self.attempts[0].sent is not None and not self.attempts[0].reached

    @property
    def exhausted(self) -> bool:
        """Whether the attempts have started every worker behind it, with all that it can hold."""
        tried = [attempt for attempt in self.attempts if attempt.kind != "unknown"]
        if any(a.sent is None or (a.kind == "sure" and not _settled(a)) for a in tried):
            return False
        if self.tables:
            return not any(self.list_key in given for given in self.tables)
        if any(map(self._opaque, self._fields)) or not (self.tool.name or self._gives_out_work()):
            return False
        # If only a wrong name started one, the name is a mere label, unless others were on offer.
        guesses = [attempt for attempt in tried if attempt.kind == "guess"]
        return not tried or any(attempt.reached for attempt in guesses or tried)

    def _gives_out_work(self) -> bool:
        """Whether an answer in this schema holds steps, a choice or a goal, and is no mere label.

        After a label or an empty plan, code may well go to a fallback that needs no tools.
        """
        top = arguments.plain(self.tool.schema, self.tool.schema)
        parts = {key: self._fields[key] for key in table(top.get("properties"))}
        if lists := {key for key, part in parts.items() if part.get("type") == "array"}:
            return not lists.isdisjoint(arguments.required(top))
        chooses = any(map(arguments.choices, self._fields.values()))
        return chooses or not self._fields.keys().isdisjoint(GOAL_KEYS)

    def _settings(self, goal: str) -> Json:
        """Optional goals, and free strings whose values are only described."""
        if not self.tool.name:
            return {}
        texts = (key for key, schema in self._fields.items() if schema.get("type") == "string")
        return settings(self._fields) | {key: goal for key in texts if key in ("goal", "task")}

    def _two_steps(self, sent: Json, goal: str) -> None:
        """Give a list of steps a second one, since a runtime may equip only the first."""
        for key, value in sent.items():
            if isinstance(value, dict):
                self._two_steps(value, goal)
            elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
                marks = "AB"[: self._room(self._fields.get(key, {}))]
                value[:] = [_step(value[0], goal, mark) for mark in marks]

    def _add(self, kind: Kind, given: Json) -> None:
        enums = {key: arguments.choices(part) for key, part in self._fields.items()}
        enums = {key: values for key, values in enums.items() if values and key not in given}
        picks = 1 if self.tables else min(max(map(len, enums.values()), default=1), _MOST_CHOICES)
        lists = self._whole if self.list_key not in given else [{}]
        for pick in range(picks):
            chosen = {key: values[pick % len(values)] for key, values in enums.items()}
            chosen = {} if self.tables else chosen
            self.attempts += [
                SpawnAttempt(self, kind, tools | chosen | given, pick) for tools in lists
            ]
        # An answer that ends the run, and a wrong name that may crash it, come last.
        self.attempts.sort(key=lambda attempt: attempt.kind == "misnamed" or _ends(attempt))

    def _guess(self, names: Sequence[str]) -> None:
        for name in names:
            fresh = name.casefold() not in self._guessed and _UNKNOWN_WORKER not in name
            if fresh and self._worker_key and len(self._guessed) < _MOST_CHOICES:
                self._guessed.add(name.casefold())
                self._add("guess", {self._worker_key: name})

    def _lists(self, names: Sequence[str]) -> list[Json]:
        """The whole pack, in as many spawns as the schema demands."""
        if not self.list_key:
            return [{}]
        schema = self._fields[self.list_key]
        if schema.get("type") == "string":
            return [{self.list_key: ", ".join(names)}]
        wanted, room = arguments.choices(table(schema.get("items"))) or names, self._room(schema)
        starts = range(0, len(wanted) or 1, room)
        return [{self.list_key: list(wanted[start : start + room])} for start in starts]

    def _room(self, schema: Json) -> int:
        most = schema.get("maxItems")
        return most if isinstance(most, int) and most > 0 else 1 << 30

    def _takes_tools(self, key: str) -> bool:
        schema = self._fields[key]
        item = table(schema.get("items")) or schema
        return is_tools_key(key) and item.get("type", "array") in ("string", "array")

    def _names_worker(self, key: str) -> bool:
        schema, said = self._fields[key], set(words(key))
        free = schema.get("type", "string") == "string" and not arguments.choices(schema)
        return (
            free
            and key != self.list_key
            and bool(said & POSSIBLE_WORKER_WORDS)
            and not said & GOAL_WORDS
        )

    def _opaque(self, key: str) -> bool:
        """Whether a field that the probe cannot fill with sense may decide who gets which tools."""
        schema = self._fields[key]
        if key in (self.list_key, self._worker_key) or arguments.choices(
            schema.get("items", schema)
        ):
            return False
        if key in PAYLOAD_KEYS or (self.tool.name and self._seen_through(key)):
            return False
        if not self.tool.name:
            return schema.get("type") == "boolean" or not POSSIBLE_WORKER_WORDS.isdisjoint(
                words(key)
            )
        return schema.get("type") in ("array", "object") or not POSSIBLE_WORKER_WORDS.isdisjoint(
            words(key)
        )

    def _seen_through(self, key: str) -> bool:
        """Whether it only holds fields that are judged by themselves, or only labels a step."""
        schema = self._fields[key]
        inner = table((table(schema.get("items")) or schema).get("properties"))
        label = bool(self.list_key) and schema.get("type") == "string"
        return label or (bool(inner) and inner.keys() <= self._fields.keys())


class Selector(SpawnRoute):
    """A group chat's question of who speaks next, which is answered with a bare name."""

    def __init__(self) -> None:
        super().__init__(Tool(""), ())
        self.attempts = []

    def offer(self, names: Sequence[str]) -> list[SpawnAttempt]:
        """Return an attempt for each speaker, with those that end the chat last."""
        known = {attempt.given["name"] for attempt in self.attempts}
        self.attempts += [SpawnAttempt(self, "sure", {"name": n}) for n in names if n not in known]
        return sorted((a for a in self.attempts if a.given["name"] in names), key=_ends)

    def send(self, attempt: SpawnAttempt, goal: str, request: Request) -> Turn:
        attempt.sent = attempt.given
        return Turn(attempt.given["name"])

    def _gives_out_work(self) -> bool:
        return True  # It has no schema, but its answer is always a choice.


def _step(filled: Json, goal: str, mark: str) -> Json:
    """A step with a name and a goal of its own, by which its worker can be told from the others."""
    own = goal.replace("errand ", f"step {mark}")
    step: Json = jsontext.try_loads(jsontext.dumps(filled).replace(goal, own))
    return step | {key: f"probe_{mark}" for key in step if step[key] == own and names_worker(key)}


def _ends(attempt: SpawnAttempt) -> bool:
    chosen = (value for value in attempt.given.values() if isinstance(value, str))
    return not attempt.route.tool.name and any(map(ENDING.fullmatch, chosen))


def _settled(attempt: SpawnAttempt) -> bool:
    return bool(attempt.reached) or _ends(attempt)
