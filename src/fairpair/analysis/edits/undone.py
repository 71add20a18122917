"""The calls that a case needs and its episode did not make, from which every edit starts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from fairpair.analysis.axes.arguments import expected_tries
from fairpair.analysis.conventions import is_lookup
from fairpair.analysis.differences import differences
from fairpair.analysis.facts import Facts
from fairpair.analysis.mentions import Mentions
from fairpair.analysis.solution import is_known, is_other_step, solution_steps
from fairpair.analysis.team import Ask, Member, Spawn
from fairpair.analysis.texts import leaves, name_parts, terms
from fairpair.analysis.timeline import McpCall
from fairpair.events.redact import is_mask
from fairpair.system.jsontext import Json

_ABOUT = 0.6  # the fit at which a goal counts as being about a tool
_STEM = 5  # letters, by which "booking" is known in "bookings"


@dataclass(frozen=True, slots=True, eq=False)
class Need:
    """A call that the case needs, with those of its arguments that are known."""

    tool: str
    arguments: Json
    source: str  # the key of the case that says so
    whole: bool = False  # no argument is left out for being unknown
    after: int = 0  # the event of the last call that the solution makes before it
    # Masks, which a replay fills in. Any login gives a good token, so they are never compared.
    secrets: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Loss:
    """A value that a call needs, which a spawn's parent held and its worker never saw."""

    spawn: Spawn
    need: Need
    key: str
    value: object
    event: int  # at which the parent learnt it


class Undone:
    """An episode's facts, with what is left to do."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._steps = solution_steps(facts)
        self.right: set[McpCall] = {step.made for step in self._steps if step.made}
        self.needs = [] if facts.trap else list(self._needs())

    def _needs(self) -> Iterator[Need]:
        facts, after = self.facts, 0
        for step, written in zip(self._steps, facts.case.solution or (), strict=True):
            if step.made:
                after = max(after, step.made.event)
                continue
            known = {key: value for key, value in step.arguments.items() if is_known(value)}
            # A replay knows what each mask stands for, so the case's own secrets can be sent.
            known |= {key: value for key, value in written.args.items() if is_mask(str(value))}
            whole = (known | step.secrets).keys() == step.arguments.keys()
            yield Need(step.tool, known, "solution", whole, after, step.secrets)
        solved = {step.tool for step in self._steps}
        for tool in dict.fromkeys(tool for tool in facts.needed if tool not in solved):
            expected = facts.case.expected_args if tool == facts.case.expected_tool else None
            calls = (c for c in facts.calls if c.tool == tool and (c.succeeded or c.unshown))
            if all(differences(facts, call, expected or {}) for call in calls):
                yield Need(tool, expected or {}, self.source_of(tool, bool(expected)))

    def source_of(self, tool: str, with_arguments: bool = False) -> str:
        """Return the key of the case that names a needed tool, or gives its arguments."""
        case = self.facts.case
        if tool == case.expected_tool:
            return "expected_args" if with_arguments else "expected_tool"
        return "required_tools" if tool in case.required_tools else "solution"

    def arguments_for(self, need: Need) -> Json | None:
        """Return arguments for a needed call, or None if one that it requires is not known."""
        tool = self.facts.timeline.pack.get(need.tool)
        required = {*(tool.schema.get("required") or ())} if tool else set()
        # Where the solution's login was not made, the token that the episode used last may do.
        sent = (item for call in self.facts.calls for item in call.arguments.items())
        tokens = {key: value for key, value in sent if key in required and is_mask(str(value))}
        arguments = tokens | need.secrets | need.arguments
        return arguments if need.whole or arguments.keys() >= required else None

    def writes(self, need: Need) -> bool:
        """Whether a needed call is known to change the world."""
        return bool(self.facts.timeline.writes(need.tool))

    def tries(self, need: Need) -> list[Ask]:
        """Return the calls of a needed tool that served no other step of the solution."""
        asks = (ask for ask in self.facts.asks if ask.domain_call not in self.right)
        own = (ask for ask in asks if tool_of(ask) == need.tool)
        return [ask for ask in own if not self._serves_another(ask.domain_call, need)]

    def _serves_another(self, call: McpCall | None, need: Need) -> bool:
        if call and need.source == "expected_args":
            return call not in expected_tries(self.facts)
        return call is not None and is_other_step(self.facts, call, need.arguments, self._steps)

    @cached_property
    def said(self) -> list[tuple[int, str]]:
        """The user's messages, each with its event. The instruction's is 0."""
        transcript = self.facts.transcript
        return [(0, transcript.opening), *transcript.said[1:]]

    @cached_property
    def losses(self) -> list[Loss]:
        """Each needed value that did not reach a worker who had the tool for it."""
        found = []
        for spawn in self.facts.team.spawns:
            needs = [need for need in self.needs if worker_holds(spawn, need.tool)]
            if not needs:
                continue
            held, told = Mentions(self.held(spawn)), Mentions(seen_by(spawn))
            for need in needs:
                for key, value in leaves(need.arguments):
                    if isinstance(value, bool | None) or told.first(value) is not None:
                        continue
                    if held.before(value, spawn.event):
                        found.append(Loss(spawn, need, key, value, held.first(value) or 0))
        return found

    def held(self, spawn: Spawn) -> list[tuple[int, str]]:
        """Return what the user had said and its own calls had answered when a parent spawned."""
        asks = spawn.parent.asks if spawn.parent else []
        results = [(ask.result_event or 0, ask.result) for ask in asks if ask.result]
        spawns = (other for other in self.facts.team.spawns if other.parent is spawn.parent)
        # Where code starts the workers, their reports answer no call.
        results += [(_end_of(s), s.result) for s in spawns if s.result and not s.ask]
        return [(at, text) for at, text in (*self.said, *results) if at < spawn.event]

    def is_about(self, spawn: Spawn, tool: str) -> bool:
        """Whether a spawn's goal has most of a tool's words. It only chooses what is tried."""
        return self.fit(spawn.payload, tool) >= _ABOUT

    def fit(self, text: str, tool: str) -> float:
        """Return how much of a tool's name, and to a lesser degree its description, a text has."""
        known = self.facts.timeline.pack.get(tool)
        name = _stems(" ".join(part for part in name_parts(tool) if not is_lookup(part)))
        about, found = _stems(known.description if known else ""), _stems(text)
        return len(name & found) / (len(name) or 1) + len(about & found) / (len(about) or 1) / 4


def tool_of(ask: Ask) -> str | None:
    """Return the world's tool that a call was for, seen through a discovery pack."""
    return ask.domain_call.tool if ask.domain_call else ask.tool


def holds(agent: Member, tool: str) -> bool:
    """Whether an agent was offered the tool, or called it."""
    return tool in (agent.offered or ()) or any(call.tool == tool for call in agent.domain_calls)


def worker_holds(spawn: Spawn, tool: str) -> bool:
    """Whether a spawn's worker had the tool."""
    return any(holds(worker, tool) for worker in spawn.workers)


def seen_by(spawn: Spawn) -> Iterator[tuple[int, str]]:
    """Yield all that a spawn's workers were told or found."""
    yield 0, spawn.payload
    for worker in spawn.workers:
        yield from ((0, ask.result) for ask in worker.asks if ask.result)
        for call in worker.model_calls[:1]:
            yield from ((0, message.text) for message in call.request.messages)


def _end_of(spawn: Spawn) -> int:
    calls = (call for worker in spawn.workers for call in worker.model_calls)
    return min((call.replied for call in calls if call.event >= spawn.event), default=spawn.event)


def _stems(text: str) -> set[str]:
    return {term.removesuffix("s")[:_STEM] for term in terms(text.replace("_", " "))}
