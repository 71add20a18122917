"""Whether a world can be trusted: what its control episodes show, check by check."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairpair.analysis.scores import Finding
from fairpair.episode.rubric import lacks_a_judge
from fairpair.report.figures import count, listed
from fairpair.runs.hooks import started_stack
from fairpair.runs.world_check.controls import (
    DIGEST,
    TOOLS,
    VERDICT,
    CheckedCase,
    Control,
    may_write,
    play_controls,
    with_control_modes,
)
from fairpair.spec.cohort import Cohort

_SOLUTIONS = "Give cases a solution: a list of {tool, args, save}."
_DIGEST = "Give the world a digest (digest_tool), or mark reading tools with readOnlyHint."


@dataclass(frozen=True, slots=True)
class WorldCheck:
    """The result of `fairpair check`."""

    checks: dict[str, Finding]
    # The cases that doing nothing passes, traps included.
    free_passes: list[str]

    @property
    def failed_checks(self) -> list[str]:
        """The names of the checks that failed."""
        return sorted(name for name, finding in self.checks.items() if finding.status == "fail")

    @property
    def missing_tools(self) -> list[str]:
        """The tools that cases need and their packs lack."""
        return list(self.checks["tool_parity"].tools)


def check_world(cohort: Cohort) -> WorldCheck:
    """Test a cohort's world and its judge, with no model."""
    with started_stack(with_control_modes(cohort)) as stack:
        results = play_controls(stack)
    checks = {
        "tool_parity": _tool_parity(results, by_name=cohort.world.pack == "discovery"),
        "judged": _judged(results, by_rubric=cohort.judge_has_rubric),
        "nop_fails": _nop_fails(results),
        "script_passes": _script_passes(results),
        "same_start": _same_start(results),
        "isolated": _isolated(results),
    }
    if cohort.world.kind == "functions":
        unplayed = Finding(status="unknown", reason="Only your agent can run the functions.")
        checks |= dict.fromkeys(("script_passes", "same_start", "isolated"), unplayed)
    return WorldCheck(checks, [result.case.id for result in results if result.nop.passed])


def _tool_parity(results: Sequence[CheckedCase], by_name: bool) -> Finding:
    missing: set[str] = set()
    for result in results:
        case = result.case
        named = () if by_name else (*case.required_tools, *filter(None, [case.expected_tool]))
        needed = {*named, *(step.tool for step in case.solution or ())}
        missing |= needed - result.nop.timeline.pack.keys()
    if not missing:
        return Finding(status="pass", reason="Each pack holds the tools that its case needs.")
    return Finding(
        status="fail",
        reason=f"Cases need tools that are not in their pack: {listed(sorted(missing))}.",
        fix="Widen [world] tools or apps, or take them out of [hitl] denied_tools.",
        tools=tuple(sorted(missing)),
    )


def _judged(results: Sequence[CheckedCase], by_rubric: bool) -> Finding:
    played = [episode for result in results for episode in (result.nop, result.script) if episode]
    silent = [episode.timeline for episode in played if episode.passed is None]
    if not silent:
        return Finding(status="pass", reason=f"All {count(len(played), 'episode')} got a verdict.")
    if by_rubric and all(map(lacks_a_judge, silent)):
        return Finding(
            status="unknown",
            reason="A model judges by the rubric, and this check calls no model.",
            fix="To test the rubric, add script and nop modes to a run.",
        )
    silent.sort(key=lambda timeline: by_rubric and lacks_a_judge(timeline))
    why = silent[0].judged.error if silent[0].judged else "the case has nothing to judge it by"
    cases = list(dict.fromkeys(timeline.case.id for timeline in silent))
    return Finding(
        status="fail",
        reason=f"No verdict for {listed(cases)}. {cases[0]}: {why}",
        fix='The judge must return {"success": true or false}, also when nothing was done.',
    )


def _nop_fails(results: Sequence[CheckedCase]) -> Finding:
    tested = [result for result in results if not result.case.needs_no_action]
    if free := [result.case.id for result in tested if result.nop.passed]:
        return Finding(
            status="fail",
            reason=f"Doing nothing passes {len(free)} of {len(tested)}: {listed(free)}.",
            fix="Make the judge test what the case asks for. "
            'If doing nothing is right, give the case "effect": "unchanged" or "none".',
        )
    if not tested:
        return Finding(status="n/a", reason="Doing nothing is right in every case.")
    if any(result.nop.passed is None for result in tested):
        return Finding(status="unknown", reason="The judge gave no verdict.")
    return Finding(status="pass", reason=f"Doing nothing passes 0 of {len(tested)}.")


def _script_passes(results: Sequence[CheckedCase]) -> Finding:
    played = [result.script for result in results if result.script]
    if failed := [episode for episode in played if episode.passed is False]:
        cases = [episode.timeline.case.id for episode in failed]
        return Finding(
            status="fail",
            reason=f"Solutions fail in {len(failed)} of {len(played)}: {listed(cases)}. "
            f"{cases[0]}: {_why(failed[0])}",
            fix="The solution, the apps or the judge is wrong. Mend it, or drop the case.",
        )
    if not played:
        return Finding(status="unknown", reason="No case has a solution.", fix=_SOLUTIONS)
    if any(episode.passed is None for episode in played):
        return Finding(status="unknown", reason="The judge gave no verdict.")
    without = len(results) - len(played)
    rest = f" With no solution: {count(without, 'case')}." if without else ""
    return Finding(status="pass", reason=f"Solutions pass {len(played)} of {len(played)}.{rest}")


def _why(episode: Control) -> str:
    timeline = episode.timeline
    verdict = timeline.judged and timeline.judged.verdict
    reasons = [f"{call.tool} is not in the pack" for call in timeline.refused_calls]
    for call in timeline.domain_calls:
        if call.response and call.response.is_error:
            reasons.append(f"{call.tool} answered {call.response.text}")
    if timeline.ended.reason != "finished":
        reasons.append(f"{timeline.ended.reason}: {timeline.ended.detail}")
    reasons += verdict.failures if verdict else ()
    return reasons[0][:300] if reasons else "every call worked, and the judge said no."


def _same_start(results: Sequence[CheckedCase]) -> Finding:
    if any(result.nop.timeline.started.fresh == "no" for result in results):
        return Finding(
            status="fail",
            reason="Nothing gives an episode a fresh state.",
            fix="Add [world] reset, or start the server with [world] command.",
        )
    for result in results:
        # Where a digest vouches for the state, results may differ: they can hold a clock.
        decisive = {DIGEST, VERDICT, TOOLS} if DIGEST in result.first else result.first.keys()
        if parts := [part for part in result.unsteady if part in decisive]:
            return Finding(
                status="fail",
                reason=f"Two fresh starts of {result.case.id} differ in {listed(parts)}.",
                fix="Seed the first state. If only a clock or a token differs, give the world a "
                "digest (digest_tool) that leaves it out.",
            )
    if not any(_shows_state(result) for result in results):
        reason = "Two fresh starts agree, but nothing shows their state."
        return Finding(status="unknown", reason=reason, fix=_DIGEST)
    return Finding(
        status="pass", reason=f"Two fresh starts agree in {count(len(results), 'case')}."
    )


def _isolated(results: Sequence[CheckedCase]) -> Finding:
    if leaky := next((result for result in results if result.leaks), None):
        return Finding(
            status="fail",
            reason=f"After the solution of {leaky.case.id}, another episode saw a change in "
            f"{listed(leaky.leaks)}.",
            fix="Give each episode a state of its own, or make reset undo everything. "
            "If episodes can only take turns, set concurrency = 1.",
        )
    writers = [result for result in results if result.script and may_write(result)]
    if not writers:
        if all(tool.read_only for result in results for tool in result.nop.timeline.pack.values()):
            return Finding(status="n/a", reason="Every tool only reads.")
        return Finding(status="unknown", reason="No solution changes the state.", fix=_SOLUTIONS)
    seen = [result for result in writers if _shows_state(result) or _judge_sees_change(result)]
    if not seen:
        return Finding(status="unknown", reason="Nothing would show a leak.", fix=_DIGEST)
    who = "later or concurrent" if any(result.side_by_side for result in seen) else "later"
    reason = f"No {who} episode saw the changes of {count(len(seen), 'solution')}."
    return Finding(status="pass", reason=reason)


def _shows_state(result: CheckedCase) -> bool:
    return bool(result.first.keys() - {VERDICT, TOOLS, *result.unsteady})


def _judge_sees_change(result: CheckedCase) -> bool:
    flipped = result.script is not None and result.script.passed and not result.nop.passed
    return bool(flipped) and VERDICT in result.first
