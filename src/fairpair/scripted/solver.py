"""The bundled policy: it plays each case's known solution, as one agent or as a team."""

import ast
import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from fairpair.analysis.conventions import (
    LOAD_TOOL,
    REPLY_TOOL,
    SEARCH_TOOL,
    is_handoff,
    is_lookup,
    takes_answer,
)
from fairpair.analysis.names import Names
from fairpair.analysis.texts import text_of, words
from fairpair.events import Message, Tool
from fairpair.providers import Request
from fairpair.providers.fields import string, table, tables
from fairpair.scripted import plan, talk
from fairpair.scripted.arguments import fill
from fairpair.scripted.offers import Offer
from fairpair.scripted.plan import CaseFinder
from fairpair.scripted.protocols import asks_for_plan, protocol_of
from fairpair.scripted.rosters import closing_word, next_speaker
from fairpair.scripted.server import Call, Turn
from fairpair.spec.case import Case, Step
from fairpair.spec.solution import final_answer, resolve, saved_value
from fairpair.system import jsontext
from fairpair.worlds.base import STRUCTURED_CONTENT

Mistake = Literal["stops_early", "asks", "loops", "idle_worker", "drops_correction"]
_MISTAKES: dict[str, tuple[Mistake, ...]] = {
    "single": ("stops_early", "asks", "loops"),
    "planner": ("stops_early", "asks", "loops", "idle_worker"),
}
_LOOP_CALLS = 3
_WRAPPED = re.compile(r"(?<=:\s)[\[{].*[\]}]", re.DOTALL)

CLAIM = "Done. The task was completed successfully."
QUESTION = "Before I start, could you clarify exactly what you would like me to do?"
NO_SOLUTION = "I cannot do this: the scripted model has no solution for it."
NOTED = "Noted. Tell me the rest, and I will then see to it."
GAVE_UP = "I could not finish the task"

# A goal starts with one of these. That is how a stateless policy knows a worker, and its part.
_GOALS = ("Work alone on this request.", "Do your half of this request.", "Do the rest of it.")
_GOAL = re.compile("|".join(map(re.escape, _GOALS)))


@dataclass(frozen=True, slots=True)
class _View:
    """One agent's view of a case."""

    case: Case
    steps: Sequence[Step]
    offer: Offer
    results: list[tuple[str, str]]  # the tool and the result of each call so far


class Solver:
    """A policy that is a pure function of the request. Ledger labels: "root", "worker", "user".

    `stumble` is the seeded share of cases, drawn for each shape, on which it makes a mistake.
    """

    def __init__(self, cases: Iterable[Case], stumble: float = 0.0, seed: int = 0) -> None:
        cases = list(cases)
        self._finder = CaseFinder(case for case in cases if not case.is_conversation)
        self._scripts = talk.ScriptFinder(case for case in cases if case.is_conversation)
        called = {step.tool for case in cases for step in plan.steps_of(case) or ()}
        self._tools = tuple(map(Tool, sorted(called)))
        self._known = Names(self._tools)
        self._stumble, self._seed = stumble, seed

    def mistake(self, case: Case, shape: str) -> Mistake | None:
        """Return the mistake that it makes on this case in this shape, if any."""
        if not self._stumble or not plan.steps_of(case):
            return None
        dice = random.Random(f"{self._seed}/{case.id}/{shape}")
        if dice.random() >= self._stumble:
            return None
        corrected = shape == "planner" and case.is_conversation and talk.uncorrected(case)
        return "drops_correction" if corrected else dice.choice(_MISTAKES[shape])

    def __call__(self, request: Request) -> Turn:
        if line := talk.users_reply(request.messages):
            return Turn(line, label="user")
        protocol = protocol_of(request, self._tools, self._known)
        return protocol.written(self._turn(protocol.request))

    def _turn(self, request: Request) -> Turn:
        if speaker := next_speaker(request):
            return Turn(speaker, label="root")
        if report := closing_word(request):
            return Turn(report, label="worker")
        offer = Offer(request.tools, self._known, text_of(request.messages[:2], "system", "user"))
        case, prompt, results = self._situation(request.messages)
        heard = self._scripts.find(request.messages)
        if heard and (heard.whole or case is None):
            since = request.messages[heard.position :]
            case, prompt, results = heard.case, since[0].text, _results(since)
        else:
            heard = None
        goal = _GOAL.search(prompt)
        waits = heard and not heard.whole  # It acts once the user has said everything.
        mistake = self.mistake(case, "planner") if case else None
        if case and waits and goal and not talk.holds_corrections(prompt, case):
            case = talk.uncorrected(case) or case
        handed_over = any(is_handoff(name) for name, _ in results)
        steps = plan.steps_of(case) if case else None
        if waits and not goal:
            turn = Turn(NOTED)
        elif case is None or steps is None:
            turn = Turn(NO_SOLUTION)
        elif goal or handed_over:
            part = _GOALS.index(goal[0]) if goal else 0
            turn = self._as_worker(_View(case, steps, offer, results), part, mistake)
        elif steps and asks_for_plan(request):
            # `_obey` makes a plan of one step from it, which the agent's code gives to a worker.
            turn = Turn("\n".join([f"{_GOALS[0]}\n", *talk.script_of(case)]))
        else:
            turn = self._as_root(_View(case, steps, offer, results))
        return replace(_obey(turn, request), label="worker" if goal or handed_over else "root")

    def _situation(
        self, messages: Sequence[Message]
    ) -> tuple[Case | None, str, list[tuple[str, str]]]:
        """The case last asked for, the message that asked, and the results since then."""
        for speaker in ("user", "system"):
            for position in reversed(range(len(messages))):
                message = messages[position]
                if message.speaker == speaker and (case := self._finder.find(message.text)):
                    return case, message.text, _results(messages[position:])
        return None, next((m.text for m in messages if m.speaker == "user"), ""), []

    def _as_root(self, view: _View) -> Turn:
        needed = _tools_of(view.steps)
        if needed and LOAD_TOOL in view.offer.tools and not view.results:
            return Turn(calls=[Call(LOAD_TOOL, {"names": needed})])
        spawn = view.offer.spawn_tool(needed) if needed else None
        mistake = self.mistake(view.case, "planner" if spawn else "single")
        if mistake == "asks" and all(name == LOAD_TOOL for name, _ in view.results):
            return Turn(QUESTION)
        if spawn is None:
            return _play(view, mistake, answers=True)
        if reports := [text for name, text in view.results if name == spawn.name]:
            return Turn(_report(reports))
        if SEARCH_TOOL in view.offer.tools and not view.results:
            query = " ".join(dict.fromkeys(word for name in needed for word in words(name)))
            return Turn(calls=[Call(SEARCH_TOOL, {"query": query})])
        parts = plan.split(view.case, view.steps)
        if len(parts) == 1 or mistake or is_handoff(spawn.name):
            goals = {_GOALS[0]: [] if mistake == "idle_worker" else needed}
        else:
            tools = (_tools_of([view.steps[n] for n in part]) for part in parts)
            goals = dict(zip(_GOALS[1:], tools, strict=True))
        lines = talk.script_of(view.case)
        instruction = "\n".join(lines[:1] if mistake == "drops_correction" else lines)
        jobs = {f"{goal}\n\n{instruction}": names for goal, names in goals.items()}
        return Turn(calls=view.offer.spawn_calls(spawn, jobs))

    def _as_worker(self, view: _View, part: int, mistake: Mistake | None) -> Turn:
        if part:
            parts = plan.split(view.case, view.steps)
            positions = parts[0] if part == 1 else parts[-1]
            view = replace(view, steps=[view.steps[n] for n in positions])
        return _play(view, mistake, answers=part != 1)


def _play(view: _View, mistake: Mistake | None, *, answers: bool) -> Turn:
    """The next step, or the answer once all are done."""
    names = {tool: view.offer.offered_as.get(tool, "") for tool in _tools_of(view.steps)}
    if mistake == "idle_worker" or not all(names.values()):
        return Turn(CLAIM)
    steps, ending = list(view.steps), None if answers else "Done."
    results = [text for name, text in view.results if name in names.values()]
    # Once an edit has taken it past the place where it stops, it finishes.
    if mistake == "stops_early" and len(results) <= len(steps) // 2:
        steps, ending = steps[: len(steps) // 2], CLAIM
    elif mistake == "loops":
        steps, ending = steps[:1] * _LOOP_CALLS, f"{GAVE_UP}: I keep getting the same result."
    saved = {s.save: _value(text) for s, text in zip(steps, results, strict=False) if s.save}
    try:
        if len(results) >= len(steps):
            return Turn(ending or final_answer(view.case, saved))
        step = steps[len(results)]
        return Turn(calls=[Call(names[step.tool], resolve(step.args, saved))])
    except LookupError:
        return Turn(f"{GAVE_UP}: a result did not hold what I needed.")


def _obey(turn: Turn, request: Request) -> Turn:
    """Bend a turn to the request's tool choice and output schema, as a provider would."""
    forced = request.forced_tool
    if forced == "*" and not turn.calls and any(t.name == REPLY_TOOL for t in request.tools):
        return Turn(calls=[Call(REPLY_TOOL, {"message": turn.text})])
    if turn.calls and request.calls_forbidden:
        turn = Turn(f"{GAVE_UP}: I may not call any more tools.")
    allowed = [tool for tool in request.tools if forced in ("*", tool.name)]
    if allowed and not (turn.calls and forced in ("*", turn.calls[0].name)):
        # An answer goes into a tool that takes one; else the most harmless tool will do.
        tool = min(
            allowed,
            key=lambda tool: (
                not takes_answer(tool.name) or bool(turn.calls),
                not is_lookup(tool.name),
                bool(tool.schema.get("required")),
            ),
        )
        return Turn(calls=[Call(tool.name, fill(tool.schema, turn.text))])
    if request.output_schema and not turn.calls:
        return Turn(jsontext.dumps(fill(request.output_schema, turn.text)))
    return turn


def _tools_of(steps: Sequence[Step]) -> list[str]:
    return list(dict.fromkeys(step.tool for step in steps))


def _results(messages: Sequence[Message]) -> list[tuple[str, str]]:
    """In the order of the calls, since parallel results may come back in any."""
    texts: dict[str | None, list[str]] = {}
    for message in messages:
        if message.speaker == "tool":  # A call that is made again may have the same id.
            texts.setdefault(message.tool_call_id, []).append(message.text)
    calls = (call for message in messages for call in message.tool_calls)
    return [(call.name, texts[call.id].pop(0)) for call in calls if texts.get(call.id)]


def _value(result: str) -> Any:
    """A result, taken out of the prose or the MCP text block that frameworks put around it."""
    value = saved_value(result.partition(STRUCTURED_CONTENT)[0])
    if isinstance(value, str) and (inner := _WRAPPED.search(value)):
        value = jsontext.try_loads(inner[0]) or _python_value(inner[0]) or value
    if isinstance(value, dict) and "isError" in value:
        value = value.get("content")
    blocks = tables(value if isinstance(value, list) else [value])
    if len(blocks) == 1 and blocks[0].get("type") == "text" and "text" in blocks[0]:
        return saved_value(string(blocks[0]["text"]))
    return value


def _python_value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return None


def _report(reports: Sequence[str]) -> str:
    """The root believes its workers: it repeats a failure, or else the last answer."""
    answers = []
    for text in reports:
        report = table(jsontext.try_loads(text))
        failure = f"{GAVE_UP}: {report['error']}" if report.get("error") else text
        answers.append(string(report.get("answer")) or failure)
    return next((answer for answer in answers if answer.startswith(GAVE_UP)), answers[-1])
