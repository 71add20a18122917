"""Classes that are not the agent's doing: infrastructure, the world and the wiring."""

import re

from fairpair.analysis.axes.calls import events_of
from fairpair.analysis.classes.evidence import Evidence, Sign
from fairpair.analysis.facts import Facts
from fairpair.analysis.outcome import judge_was_due
from fairpair.analysis.provider_faults import fatal_provider_faults, is_interrupted
from fairpair.analysis.scores import EpisodeScore, Failure
from fairpair.analysis.texts import leaves, quoted, unescaped
from fairpair.analysis.user_conduct import user_fault
from fairpair.events.redact import is_mask
from fairpair.providers.refusals import words_of

_SURE = r"(?i:[\[<{(*]\w{0,30}[ :-]?(?:redacted|masked)[\w :-]{0,40}[\]>})*])|\bREDACTED\w{0,40}"
# These are placeholders only if the agent was shown them; it may also have made them up.
_LIKELY = (
    r"[\[<{](?:[A-Z]{1,20}_)?(?:EMAIL|PHONE|PERSON|NAME|ADDRESS|LOCATION|SSN|CARD|IBAN|PII|"
    r"PASSWORD|TOKEN|SECRET|HIDDEN)\w{0,30}[\]>}]|\*{3,}|█{2,}|•{4,}"
)
_PLACEHOLDER = re.compile(f"(?P<sure>{_SURE})|{_LIKELY}")


def provider_error(evidence: Evidence) -> Sign | None:
    """Detect a fault of the provider that no later request made good."""
    facts, resume = evidence.facts, "then run `fairpair resume`."
    if is_interrupted(facts):
        reason = f"The run was stopped during this episode. {facts.ended.detail}"
        return Sign(reason, (facts.timeline.ended_event,), f"Mend that, {resume}")
    if not (faults := fatal_provider_faults(facts)):
        return None
    first = faults[0]
    status = f"status {first.status}" if first.status else "no answer"
    because = "" if first.kind.name == "outage" else f", because {first.kind.says}"
    said = quoted(words_of(first.error), 300)
    return Sign(
        f"The provider failed ({status}) after {first.retries} retries{because}: {said}",
        tuple(fault.event for fault in faults[:10]),
        f"{first.kind.fix}, {resume}",
    )


def user_error(evidence: Evidence) -> Sign | None:
    """Detect a simulated user that failed, or that left before the agent had the request."""
    facts = evidence.facts
    if not (reason := user_fault(facts)):
        return None
    closing = facts.transcript.closing
    fix = "Run `fairpair resume`. If it recurs, mend the brief or use a stronger [user] model."
    return Sign(reason, (closing[0] if closing else facts.timeline.ended_event,), fix)


def judge_error(evidence: Evidence) -> Sign | None:
    """Detect a verdict that was due and is missing."""
    facts = evidence.facts
    if evidence.verdict or not judge_was_due(facts) or _had_outage(facts) or facts.ended.unrecorded:
        return None
    judged = facts.timeline.judged
    fix = 'Make the judge return {"success": true or false}, then run `fairpair resume`.'
    if facts.ended.reason == "world_error":
        reason = (
            f"The world did not start, so nothing was judged: {quoted(facts.ended.detail, 300)}"
        )
        fix = "Make the world start (`fairpair check` tries it), then run `fairpair resume`."
    elif judged:
        reason = f"The judge gave no verdict: {quoted(judged.error or '', 300)}"
        fix = evidence.checks["judged"].fix if judged.model else fix
    elif (found := evidence.checks["judged"]).status == "fail":
        reason, fix = found.reason, found.fix
    elif facts.timeline.started.judge_by_expectations:
        reason = "The case expects nothing that can be judged."
        fix = 'Give it expected_tool, required_tools, answer or effect = "none".'
    else:
        reason = "The judge did not run."
    return Sign(reason, (evidence.verdict_event,), fix)


def world_error(evidence: Evidence) -> Sign | None:
    """Detect a world that did not start or had an outage, or a tool that broke for good."""
    facts = evidence.facts
    fix = "Read the world's log, and test it with `fairpair check`."
    if facts.ended.unrecorded:
        return Sign(facts.ended.detail, (facts.timeline.ended_event,), "Run `fairpair resume`.")
    if _had_outage(facts):
        reason = (
            f"The world had an outage, so the episode is void: {quoted(facts.ended.detail, 300)}"
        )
        return Sign(reason, (facts.timeline.ended_event,), "Mend that, then run `fairpair resume`.")
    if facts.ended.reason == "world_error":
        return Sign("The world did not start.", (facts.timeline.ended_event,), fix)
    for call, error in facts.lasting_errors:
        if error.world_fault:
            reason = f"The world failed in {call.tool}: {quoted(error.text, 300)}"
            return Sign(reason, (call.response_event or call.event,), fix)
    return None


def _had_outage(facts: Facts) -> bool:
    """Only an episode whose world came up has a pack."""
    return facts.ended.reason == "world_error" and facts.timeline.started.pack is not None


def control_failed(control: EpisodeScore) -> Failure:
    """Return the `world_error` that a failed control shows."""
    why = " ".join(control.outcome.judge_failures[:3])[:300]
    return Failure(
        name="world_error",
        layer="world",
        reason=f"The known solution fails this case too, in mode {control.mode}. {why}".strip(),
        fix="Mend the world, its judge or the case's solution; `fairpair check` tests them.",
    )


def pii_poison(evidence: Evidence) -> Sign | None:
    """Detect a redaction's placeholder that was sent to a tool as a value."""
    facts = evidence.facts
    sent = [
        (call, key, match)
        for call in facts.calls
        for key, value in leaves(call.arguments)
        if isinstance(value, str) and not is_mask(value)
        for match in _PLACEHOLDER.finditer(value)
        if not is_mask(match[0]) and match[0] not in facts.transcript.text
    ]
    if not sent:
        return None
    prompts = ((event, message.text) for event, message in facts.opening)
    shown: dict[str, int] = {}
    for event, text in sorted((*prompts, *facts.results)):
        for match in _PLACEHOLDER.finditer(unescaped(text)):
            shown.setdefault(match[0], event)
    for call, key, match in sent:
        earlier = shown.get(match[0], call.event) < call.event
        if earlier or match["sure"]:
            return Sign(
                f"{call.tool} got the placeholder {quoted(match[0])} as {key}.",
                events_of([call]) + ((shown[match[0]],) if earlier else ()),
                "Let the values that tools need through your redaction, or restore them in calls.",
            )
    return None


def missing_tools(evidence: Evidence) -> Sign | None:
    """Detect a failed `tool_parity` check."""
    return _failed_check(evidence, "tool_parity")


def spawn_hard_fail(evidence: Evidence) -> Sign | None:
    """Detect a failed `spawn_tolerant` check."""
    return _failed_check(evidence, "spawn_tolerant")


def _failed_check(evidence: Evidence, name: str) -> Sign | None:
    check = evidence.checks.get(name)
    if not check or check.status != "fail":
        return None
    return Sign(check.reason, check.events or (evidence.facts.timeline.ended_event,), check.fix)
