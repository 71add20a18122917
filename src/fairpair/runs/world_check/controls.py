"""The episodes that test a world. They go through the recorder, as a run's do."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from fairpair.analysis.score import score_episode
from fairpair.analysis.timeline import Timeline
from fairpair.episode.stack import Stack
from fairpair.events import Event, Tool, Verdict
from fairpair.runs.parallel import map_on_threads
from fairpair.spec.case import Case, Step
from fairpair.spec.cohort import Cohort, Scoring
from fairpair.spec.mode import Mode
from fairpair.system.errors import WorldError
from fairpair.system.folders import without_episode_folder
from fairpair.worlds import Session, ToolResult

NOP, SCRIPT = "check.nop", "check.script"
DIGEST, VERDICT, TOOLS = "the state's digest", "the judge's verdict", "the list of tools"

_SIDE_BY_SIDE_CASES = 3
_PLAIN_READS = 20
_CLOCK_TICK_SECONDS = 1.1

# What a fresh session shows of its state, by the name of each part.
View = dict[str, object]


@dataclass(frozen=True, slots=True)
class Control:
    """An episode of `nop` or `script`, and whether the judge passed it."""

    timeline: Timeline
    passed: bool | None  # None: the judge gave no verdict


@dataclass(slots=True)
class CheckedCase:
    """What became of one case."""

    case: Case
    nop: Control
    # The case with only reading in its solution, which shows the state and leaves it alone.
    look: Case
    first: View
    unsteady: list[str]  # the parts in which two fresh starts differed
    script: Control | None = None
    leaks: list[str] = field(default_factory=list)
    side_by_side: bool = False


def with_control_modes(cohort: Cohort) -> Cohort:
    """Return the cohort with the two controls, and without the grader, which needs a model."""
    ours = {NOP: Mode(shape="script", agent="nop"), SCRIPT: Mode(shape="script", agent="script")}
    changes = {"modes": cohort.modes | ours, "scoring": Scoring()}
    return cohort.with_grader(None).model_copy(update=changes)


def play_controls(stack: Stack) -> list[CheckedCase]:
    """Play each case with no action and with its solution, and look at the state around them."""
    cases = [case for case in stack.cases if not case.paraphrase_of]
    if stack.cohort.world.kind == "functions":  # Only the user's agent can run a solution.
        idle = map_on_threads(stack, lambda case: _play(stack, case, NOP), cases)
        return [CheckedCase(case, nop, case, {}, []) for case, nop in zip(cases, idle, strict=True)]
    # Every look at a first state comes before any solution, which a leak would carry over.
    results = map_on_threads(stack, lambda case: _begin(stack, case), cases)
    solvable = [result for result in results if result.case.solution is not None]
    solvable.sort(key=lambda result: not may_write(result))
    for result in solvable[:_SIDE_BY_SIDE_CASES]:
        _solve(stack, result, side_by_side=stack.concurrency > 1)
    # In a world that leaks, episodes at once would fail each other's solutions.
    at_once = 1 if any(result.leaks for result in solvable) else stack.concurrency
    map_on_threads(
        stack, lambda result: _solve(stack, result), solvable[_SIDE_BY_SIDE_CASES:], at_once
    )
    return results


def may_write(result: CheckedCase) -> bool:
    """Whether the case's solution may change the world."""
    steps = result.case.solution or ()
    writes = any(not _only_reads(result.nop.timeline, step.tool) for step in steps)
    return writes and result.case.effect in ("write", None)


def _begin(stack: Stack, case: Case) -> CheckedCase:
    nop = _play(stack, case, NOP)
    plain = [t.name for t in nop.timeline.pack.values() if not t.schema.get("required")]
    plain = [name for name in plain if _only_reads(nop.timeline, name)][:_PLAIN_READS]
    own = [step for step in case.solution or () if _only_reads(nop.timeline, step.tool)]
    steps = (*(Step(tool=name) for name in plain), *own)
    look = case.model_copy(update={"solution": steps, "solution_answer": ""})
    first = _view(stack, look) if steps else _view_of(nop.timeline)
    return CheckedCase(case, nop, look, first, _differences(first, _view(stack, look)))


def _solve(stack: Stack, result: CheckedCase, side_by_side: bool = False) -> None:
    views = []
    if side_by_side:
        with closing(_open(stack, result.look)) as other, closing(_open(stack, result.case)) as own:
            result.script = _play(stack, result.case, SCRIPT, _KeptOpen(own))
            views.append(_view(stack, result.look, _KeptOpen(other)))
        result.side_by_side = True
    else:
        result.script = _play(stack, result.case, SCRIPT)
    views.append(_view(stack, result.look))
    changed = {part for view in views for part in _differences(result.first, view)}
    changed -= set(result.unsteady)
    if changed and not changed & {DIGEST, VERDICT}:
        # A result that moves on with no solution in between is a clock, not a leak.
        time.sleep(_CLOCK_TICK_SECONDS)
        changed -= set(_differences(views[-1], _view(stack, result.look)))
    result.leaks = sorted(changed)


def _only_reads(timeline: Timeline, name: str) -> bool:
    return name in timeline.pack and timeline.writes(name) is False


def _play(stack: Stack, case: Case, mode: str, session: Session | None = None) -> Control:
    events = _events(stack, case, mode, session)
    return Control(Timeline(events), score_episode(events).outcome.judge_success)


def _view(stack: Stack, look: Case, session: Session | None = None) -> View:
    return _view_of(Timeline(_events(stack, look, SCRIPT, session)))


def _events(stack: Stack, case: Case, mode: str, session: Session | None) -> list[Event]:
    episode = stack.episode(case, mode)
    return stack.runner.run(episode.on_session(session) if session else episode)


def _view_of(timeline: Timeline) -> View:
    verdict = timeline.judged and timeline.judged.verdict
    view: View = {
        DIGEST: timeline.started.state_digest,
        VERDICT: (verdict.success, verdict.pass_percentage) if verdict else None,
        TOOLS: without_episode_folder(repr(sorted(timeline.pack.items()))),
    }
    results: dict[str, list[str | None]] = {}
    for call in timeline.domain_calls:
        text = without_episode_folder(call.response.text) if call.response else None
        results.setdefault(f"the result of {call.tool}", []).append(text)
    return {part: value for part, value in (view | results).items() if value is not None}


def _differences(one: View, other: View) -> list[str]:
    return [part for part in one if part in other and one[part] != other[part]]


def _open(stack: Stack, case: Case) -> Session:
    try:
        return stack.world.open(case)
    except Exception as error:
        raise WorldError(f"the world did not start twice at once for {case.id}: {error}") from error


class _KeptOpen(Session):
    """Outlives its episode, so that tidying up cannot hide what it left in another."""

    def __init__(self, inner: Session) -> None:
        self._inner = inner
        self.fresh = inner.fresh

    def tools(self) -> Sequence[Tool]:
        return self._inner.tools()

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        return self._inner.call(name, arguments)

    def judge(self, answer: str) -> Verdict:
        return self._inner.judge(answer)

    def judge_with_calls(self, answer: str, calls: list[dict[str, Any]]) -> Verdict:
        return self._inner.judge_with_calls(answer, calls)

    def judge_with_messages(
        self, answer: str, calls: list[dict[str, Any]], messages: list[dict[str, Any]]
    ) -> Verdict:
        return self._inner.judge_with_messages(answer, calls, messages)

    def digest(self) -> str | None:
        return self._inner.digest()
