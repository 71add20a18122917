"""The gate's checks, on one episode's own evidence. A `fail` here is a proven wiring fault."""

from fairpair.analysis.checks.evidence import failed, listed, passed, unknown
from fairpair.analysis.checks.functions import STATE_FIX, unseen_state
from fairpair.analysis.checks.parity import tool_parity
from fairpair.analysis.checks.reach import tool_reach
from fairpair.analysis.checks.shape import role_split, shape
from fairpair.analysis.checks.spawns import spawn_tolerant
from fairpair.analysis.checks.unattended import unattended
from fairpair.analysis.expected import deciding_calls, has_expectations
from fairpair.analysis.facts import Facts
from fairpair.analysis.scores import Finding
from fairpair.analysis.team import Team
from fairpair.analysis.timeline import Timeline
from fairpair.events import ResetTested
from fairpair.spec.cohort import CHECKS

__all__ = ["episode_checks", "reset_warnings", "tool_reach"]


def episode_checks(timeline: Timeline, team: Team) -> dict[str, Finding]:
    """Run every check."""
    if timeline.started.shape == "script":
        control = Finding(status="n/a", reason="A control is subject only to judged.")
        return dict.fromkeys(CHECKS, control) | {"judged": _judged(timeline, team)}
    return {
        "tool_parity": tool_parity(timeline, team, every_worker_seen=False),
        "shape": shape(timeline, team),
        "spawn_tolerant": spawn_tolerant(timeline, team),
        "role_split": role_split(timeline, team),
        "unattended": unattended(timeline, team),
        "judged": _judged(timeline, team),
        "same_start": _fresh_start(timeline),
    }


def _judged(timeline: Timeline, team: Team) -> Finding:
    judged = timeline.judged
    if timeline.ended.reason == "world_error":
        what = "never started" if timeline.started.pack is None else "had an outage"
        return failed(
            f"The world {what}, so nothing was judged: {timeline.ended.detail[:300]}",
            "Mend the world, then resume the run.",
            events=[timeline.ended_event],
        )
    if timeline.started.judge_by_expectations and has_expectations(timeline.case):
        if calls := deciding_calls(Facts(timeline, team)):
            return failed(
                f"No request showed the result of {listed({call.tool for call in calls})}, so the "
                "case's expectations cannot tell whether it worked.",
                "Judge by a command that reads the state, or let the model see each result.",
                events=(call.event for call in calls),
            )
        return passed("The cases' expectations gave the verdict.")
    if judged is None or timeline.judged_event is None:
        return unknown(
            "No judge's verdict was recorded, and prose is never a verdict.",
            'Record a verdict for each episode, or set [gate] waive = ["judged"].',
        )
    if judged.verdict is None:
        fix = 'Make the judge return {"success": true} or {"success": false}, then resume.'
        return failed(
            f"The judge gave no verdict: {(judged.error or 'no answer')[:300]}",
            "Check the grader's URL, key and max_tokens, then resume." if judged.model else fix,
            events=[timeline.judged_event],
        )
    if judged.model:
        return passed(f"Model-judged: {judged.model} gave the verdict by the rubric.")
    return passed("The judge ran and its verdict parsed.")


def _fresh_start(timeline: Timeline) -> Finding:
    started = timeline.started
    if started.fresh == "no":
        return failed(
            "The world was not reset, so the episode began on what another left behind.",
            "Set [world] reset, put {episode} in its url, or start it with command.",
            events=[0],
        )
    if leak := _leak(timeline):
        return leak
    if started.fresh is None or started.fingerprint is None:
        return unknown(
            "Nothing records the stack and the state that the episode began on.",
            "Record a version of the stack, and reset the world before each episode.",
        )
    if started.calls_seen_in == "messages":
        return unseen_state(started)
    if started.fresh == "reset" and started.state_digest is None:
        reason = "The same stack, and each reset succeeded. No digest shows what it left behind."
        return passed(reason)
    return passed("The same stack, and a fresh state for each episode.")


def reset_warnings(timeline: Timeline) -> tuple[str, ...]:
    """Return a warning if the judge passed the case before the agent acted, for no leak."""
    free = any(isinstance(e, ResetTested) and e.passed_before for e in timeline.events)
    if not free or _leak(timeline):
        return ()
    case = timeline.case.id
    return (f"The judge passes case {case} with nothing done. `fairpair check` finds all such.",)


def _leak(timeline: Timeline) -> Finding | None:
    fix = "Make the reset undo everything. `fairpair check` tests it on every case."
    if timeline.started.calls_seen_in == "messages":
        fix = f"{STATE_FIX} A reset must undo everything."
    for at, test in enumerate(timeline.events):
        if not isinstance(test, ResetTested):
            continue
        if test.kept:
            reason = f"The reset does not undo an episode: {listed(test.kept)} still showed its "
            return failed(f"{reason}changes in the next session.", fix, events=[at])
        if test.passed_after and test.passed_before is False:
            reason = "The reset does not undo an episode: the judge passed the next session, "
            return failed(f"{reason}in which no agent had acted.", fix, events=[at])
        if test.passed_before and test.state_lasts:
            return failed(
                "The judge passed the case before the agent had acted, so the reset left an "
                "earlier episode's work behind, or the case asks for nothing.",
                f'{fix} If doing nothing is right, give the case "effect": "none".',
                events=[at],
            )
    return None
