"""Where an episode's writes first differ from those of the case's solution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fairpair.analysis.differences import ANY, Difference, differences
from fairpair.analysis.facts import Facts
from fairpair.analysis.solution import MatchedStep, is_other_step, solution_steps
from fairpair.analysis.texts import leaves, quoted, structure
from fairpair.analysis.timeline import McpCall
from fairpair.events.secrets import SecretKeys

_PROSE_WORDS = 4


@dataclass(frozen=True, slots=True)
class WriteFault:
    """A write that is missing, is extra or has a wrong argument."""

    kind: Literal["missing", "extra", "wrong"]
    reason: str
    event: int
    place: float  # its turn among the episode's events
    doubtful: bool = False  # it may well have left the same state


def first_write_fault(facts: Facts) -> WriteFault | None:
    """Return the first difference in writes. One that may be harmless yields to any other."""
    if facts.case.solution is None or facts.trap:
        return None
    logins = _logins(facts)
    steps = [s for s in solution_steps(facts) if s.tool not in logins and _writes(facts, s.tool)]
    calls = [c for c in facts.calls if c.tool not in logins and facts.timeline.mutates(c)]
    # A call with no response was cut off by a stop, and may well have gone through.
    through = [call for call in calls if call.succeeded or call.response is None]
    paired = _pairs(facts, steps, through, steps)
    unmade = [step for step in steps if step not in paired]
    failed = [call for call in reversed(calls) if call not in through]
    refused = _pairs(facts, unmade, failed, steps)
    faults = [
        *(fault for step, call in paired.items() for fault in _wrong(facts, step, call)),
        *(_refused(facts, step, call) for step, call in refused.items()),
        *(_missing(facts, step, steps, paired) for step in unmade if step not in refused),
        *(_extra(call, paired) for call in through if call not in paired.values()),
    ]
    if not faults:
        return None
    first = min(faults, key=lambda fault: (fault.doubtful, fault.place))
    more = f" In all, {len(faults)} writes differ." if len(faults) > 1 else ""
    return replace(first, reason=first.reason + more)


def _writes(facts: Facts, tool: str) -> bool:
    # Behind a discovery pack, only a call's response tells whether its tool writes.
    calls = (call for call in facts.calls if call.tool == tool)
    return facts.timeline.writes(tool) or any(map(facts.timeline.mutates, calls))


def _logins(facts: Facts) -> set[str]:
    """The tools that hand out a secret. They count as writes, and any number of them is fine."""
    secret, solution = SecretKeys(), facts.case.solution or ()
    used = {str(value) for step in solution for _, value in leaves(step.args)}
    sources = {text.partition(".")[0] for text in used if text.rpartition(".")[2] in secret}
    return {step.tool for step in solution if f"${step.save}" in sources} | {
        call.tool
        for call in facts.calls
        if call.response
        and isinstance(result := structure(call.response.text), dict)
        and any(key in secret for key in result)
    }


def _pairs(
    facts: Facts,
    steps: Sequence[MatchedStep],
    calls: Sequence[McpCall],
    solution: Sequence[MatchedStep],
) -> dict[MatchedStep, McpCall]:
    """Each step's call of the same tool, the closest pairs first, in whatever order they came."""

    def distance(pair: tuple[MatchedStep, McpCall]) -> tuple[bool, int, int]:
        step, call = pair
        found = differences(facts, call, step.arguments)
        values = [value for _, value in leaves(step.arguments)]
        wrong = sum(not _doubtful(facts, each) for each in found)
        return wrong > 0, len(found), sum(value is ANY for value in values)

    paired: dict[MatchedStep, McpCall] = {}
    candidates = ((step, call) for step in steps for call in calls if step.tool == call.tool)
    for step, call in sorted(candidates, key=distance):
        free = step not in paired and call not in paired.values()
        if free and not is_other_step(facts, call, step.arguments, solution):
            paired[step] = call
    return paired


def _doubtful(facts: Facts, difference: Difference) -> bool:
    """Another order, or other words where the instruction dictates none."""
    wanted = difference.expected
    prose = isinstance(wanted, str) and len(wanted.split()) >= _PROSE_WORDS
    return difference.reordered or (prose and str(wanted) not in facts.transcript.text)


def _wrong(facts: Facts, step: MatchedStep, call: McpCall) -> Iterator[WriteFault]:
    found = differences(facts, call, step.arguments)
    sure = [each for each in found if not _doubtful(facts, each)]
    if found:
        listed = "; ".join(map(str, (sure or found)[:3]))
        reason = f"Unlike the solution's write, {call.tool} got {listed}."
        yield WriteFault("wrong", reason, call.event, call.event, doubtful=not sure)


def _refused(facts: Facts, step: MatchedStep, call: McpCall) -> WriteFault:
    error = f"The world refused it: {quoted(call.response and call.response.text)}"
    wrong = next(_wrong(facts, step, call), None)
    if wrong and not wrong.doubtful:
        return replace(wrong, reason=f"{wrong.reason} {error}")
    reason = f"The solution's write {_shown(step)} was tried. {error}"
    return WriteFault("missing", reason, call.event, call.event)


def _missing(
    facts: Facts, step: MatchedStep, steps: list[MatchedStep], paired: dict[MatchedStep, McpCall]
) -> WriteFault:
    end = facts.timeline.ended_event
    later = (paired[each].event for each in steps[steps.index(step) :] if each in paired)
    reason = f"Never made the solution's write {_shown(step)}."
    return WriteFault("missing", reason, end, min(later, default=end) - 0.5)


def _extra(call: McpCall, paired: dict[MatchedStep, McpCall]) -> WriteFault:
    reason = f"The solution has no such write: {call.tool} with {quoted(call.arguments, 200)}."
    # A later write to the same thing may have put it right.
    subject = list(call.arguments.items())[:1]
    redone = any(
        later.tool == call.tool
        and later.event > call.event
        and all(later.arguments.get(key) == value for key, value in subject)
        for later in paired.values()
    )
    return WriteFault("extra", reason, call.event, call.event, doubtful=redone)


def _shown(step: MatchedStep) -> str:
    known = {key: value for key, value in step.arguments.items() if value is not ANY}
    return f"{step.tool} with {quoted(known, 200)}" if known else step.tool
