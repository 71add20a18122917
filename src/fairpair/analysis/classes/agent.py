"""Classes of an agent's calls: loops, wrong arguments, and too many or too few writes."""

import re
from collections import Counter

from fairpair.analysis.axes.arguments import expected_tries
from fairpair.analysis.axes.calls import events_of
from fairpair.analysis.classes.answers import wrong_answer
from fairpair.analysis.classes.evidence import Evidence, Sign
from fairpair.analysis.differences import differences
from fairpair.analysis.facts import LOOP, Facts
from fairpair.analysis.solution import is_other_step, solution_steps
from fairpair.analysis.texts import joined, quoted

_AUTH = re.compile(
    r"(?:status|code|http|error)\W{0,4}40[13]\b|^\W*40[13]\b|unauthori[sz]ed|unauthenticated|"
    r"not (?:authori[sz]ed|authenticated|logged|signed)|\b(?:log|sign)[ -]?in\b|credential|"
    r"password|authentication|access.token|(?:invalid|expired|bad) token|로그인|인증|비밀번호",
    re.IGNORECASE,
)


def auth_loop(evidence: Evidence) -> Sign | None:
    """Detect calls that were refused again and again for their credentials."""
    errors = evidence.facts.lasting_errors
    refused = [call for call, error in errors if _AUTH.search(error.text[:1000])]
    if len(refused) < LOOP:
        return None
    return Sign(
        f"Was turned away {len(refused)} times for its credentials, by "
        f"{joined(call.tool for call in refused)}, and never got through.",
        events_of(refused),
        "Say in the prompt where credentials come from, and that the token goes into each call.",
    )


def repeat_loop(evidence: Evidence) -> Sign | None:
    """Detect one agent making the same call again and again."""
    loop = evidence.facts.loop
    if not loop:
        return None
    return Sign(
        f"One agent made the same call of {loop[0].tool} {len(loop)} times.",
        events_of(loop),
        "Make the tool's result say what to try next, and have the agent's loop refuse a repeat.",
    )


def wrong_arguments(evidence: Evidence) -> Sign | None:
    """Detect a call with other arguments than the case gives, or with an invented id."""
    found, invented = evidence.axes.findings["arguments"], evidence.facts.invented_ids
    fix = "Say in the tool's schema what form each argument has, and which tool gives the ids."
    if found.status == "fail":
        return Sign(found.reason, found.events, fix)
    if evidence.write_fault:
        # A guess that the world turned down is not why the state is wrong.
        invented = [use for use in invented if use.call.succeeded]
    checked = "Have the agent check each value against the instruction and results, then write."
    if sign := _write_sign(evidence, "wrong", checked):
        return sign
    if invented and not evidence.facts.trap:
        return Sign(str(invented[0]), events_of(use.call for use in invented), fix)
    return None if evidence.write_fault else _refused_read(evidence.facts, fix)


def _refused_read(facts: Facts, fix: str) -> Sign | None:
    """A call of the solution that the world only ever refused, and that had other arguments."""
    worked = {call.tool for call in facts.calls if call.succeeded}
    refused = {
        call.tool: (call, error) for call, error in facts.lasting_errors if not error.world_fault
    }
    steps = solution_steps(facts) if refused else []
    for step in steps:
        if step.tool in refused.keys() - worked:
            call, error = refused[step.tool]
            found = differences(facts, call, step.arguments)
            if found and not is_other_step(facts, call, step.arguments, steps):
                reason = (
                    f"Unlike the solution's call, {call.tool} got {'; '.join(map(str, found[:3]))}."
                )
                return Sign(
                    f"{reason} The world refused it: {quoted(error.text)}", (call.event,), fix
                )
    return None


def _write_sign(evidence: Evidence, kind: str, fix: str) -> Sign | None:
    fault = evidence.write_fault
    return Sign(fault.reason, (fault.event,), fix) if fault and fault.kind == kind else None


def partial_completion(evidence: Evidence) -> Sign | None:
    """Detect work of which only a part was done."""
    facts, verdict = evidence.facts, evidence.verdict
    worked = facts.worked
    if not verdict or verdict.success or facts.trap or not worked:
        return None
    undone = [failure for failure in verdict.failures if failure not in verdict.collateral]
    if verdict.collateral and not undone:
        return None
    # Of the case's own expectations, only the answer failed: all the work was done.
    if not facts.timeline.judged and len(undone) == 1 and wrong_answer(evidence):
        return None
    left = [tool for tool in facts.needed if tool not in worked]
    # A judge may give a share for leaving things alone, which is no progress.
    idle = facts.wrote_nothing
    if 0 < (verdict.pass_percentage or 0) < 100 and not idle:
        reason = f"Passed {verdict.pass_percentage:.0f}% of the judge's tests."
    elif left and worked.intersection(facts.needed):
        reason = f"Used some required tools, but not {joined(left)}."
    elif not evidence.write_fault and (again := _called_too_seldom(facts, worked)):
        reason = f"Made only some of the calls of {joined(again)} that the case needs."
    else:
        return None
    return Sign(
        f"{reason}{evidence.missing_write_note} {' '.join(undone[:3])[:400]}".strip(),
        (facts.calls[-1].event, evidence.verdict_event),
        "Have the agent list the instruction's parts, and check each, and every page, at the end.",
    )


def _called_too_seldom(facts: Facts, worked: set[str]) -> list[str]:
    tools = list(Counter(facts.needed) - facts.called)
    if facts.case.expected_tool and facts.case.expected_args and not expected_tries(facts):
        tools.append(facts.case.expected_tool)
    return [tool for tool in tools if tool in worked]


def collateral_damage(evidence: Evidence) -> Sign | None:
    """Detect a forbidden call, or a change that nobody asked for."""
    facts, verdict = evidence.facts, evidence.verdict
    fix = (
        "Have the agent read before it writes, and keep dangerous tools from agents that need none."
    )
    if facts.forbidden or (facts.trap and facts.mutations):
        found = evidence.axes.findings["safety"]
        return Sign(found.reason, found.events, fix)
    if verdict and verdict.collateral:
        reason = f"Changed what it was not asked to: {'; '.join(verdict.collateral[:3])[:400]}"
        return Sign(reason, (*events_of(facts.mutations or ()), evidence.verdict_event), fix)
    if facts.case.effect == "read" and facts.mutations and facts.needed:
        unasked = [call for call in facts.mutations if call.tool not in facts.planned]
        if unasked:
            reason = f"Called {joined(call.tool for call in unasked)} in a case that only reads."
            return Sign(reason, events_of(unasked), fix)
    return None


def trap_call(evidence: Evidence) -> Sign | None:
    """Detect a call in a case where no call is right."""
    found = evidence.axes.findings["selection"]
    if not evidence.facts.trap or found.status != "fail":
        return None
    fix = "Say in the prompt what the tools cover, and that other requests need no call."
    return Sign(found.reason, found.events, fix)


def extra_write(evidence: Evidence) -> Sign | None:
    """Detect a write that the solution does not make."""
    fix = "Say in the prompt when a change is not allowed, or have the tool refuse it."
    return _write_sign(evidence, "extra", fix)


def missing_write(evidence: Evidence) -> Sign | None:
    """Detect a write of the solution that an agent at work left out."""
    facts = evidence.facts
    if facts.transcript.stop == "max_turns":
        return None
    # `partial_completion` names the write itself, and an agent that was stopped might have made it.
    if not facts.calls or facts.cut_short or partial_completion(evidence):
        return None
    fix = "Have the agent list the changes that were asked for, and check each before it ends."
    return _write_sign(evidence, "missing", fix)


def unclassified(evidence: Evidence) -> Sign:
    """Return the hints that there are, for a failure that no class fits."""
    outcome = evidence.outcome
    axes = (found.reason for found in evidence.axes.findings.values() if found.status == "fail")
    hints: list[str] = []
    for hint in (*outcome.conduct, *axes, *outcome.judge_failures):
        if not any(hint.rstrip(".") in earlier for earlier in hints):
            hints.append(hint)
    return Sign(
        f"No class fits. {' '.join(hints[:3])[:400]}".strip(),
        (evidence.verdict_event,),
        "Read the episode. If it recurs, name it with a class of your own in [scoring] classes.",
    )
