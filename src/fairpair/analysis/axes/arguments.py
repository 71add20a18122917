"""The arguments axis: whether a call of the expected tool had the expected arguments."""

from fairpair.analysis.differences import differences
from fairpair.analysis.facts import Facts
from fairpair.analysis.scores import Finding
from fairpair.analysis.solution import is_other_step, solution_steps
from fairpair.analysis.timeline import McpCall


def arguments(facts: Facts) -> Finding:
    """Score the closest call of the expected tool against the expected arguments."""
    tool = facts.case.expected_tool
    if not tool or not facts.case.expected_args:
        return Finding(status="n/a", reason="The case expects no arguments.")
    if tool not in facts.called:
        return Finding(status="n/a", reason=f"{tool} was not called.")
    tried = [(call, mismatches(facts, call)) for call in expected_tries(facts)]
    if not tried:
        reason = f"The case needs several calls of {tool}, and the expected one was not made."
        return Finding(status="n/a", reason=reason)
    closest, wrong = min(reversed(tried), key=lambda item: len(item[1]))
    if wrong:
        reason = f"{tool} got {'; '.join(wrong[:5])}."
        return Finding(status="fail", reason=reason, events=(closest.event,))
    reason = f"{tool} got the expected arguments."
    return Finding(status="pass", reason=reason, events=(closest.event,))


def expected_tries(facts: Facts) -> list[McpCall]:
    """Return the calls of the expected tool, without those that the case needs for other steps."""
    tool, expected = facts.case.expected_tool, facts.case.expected_args or {}
    calls = [call for call in facts.calls if call.tool == tool]
    if right := [call for call in calls if not mismatches(facts, call)]:
        return right
    steps = [step for step in solution_steps(facts) if step.tool == tool]
    if not steps and len(calls) < facts.needed.count(tool):
        return []  # Nothing says what the other required calls take, so these may be right.
    return [call for call in calls if not is_other_step(facts, call, expected, steps)]


def mismatches(facts: Facts, call: McpCall) -> list[str]:
    """Return how a call of the expected tool differs from `expected_args`."""
    return [str(found) for found in differences(facts, call, facts.case.expected_args or {})]
