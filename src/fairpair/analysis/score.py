"""Scoring: from an episode's log to its scores."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence

from fairpair.analysis.axes import score_axes
from fairpair.analysis.axes.support import unsupported_answer
from fairpair.analysis.checks import episode_checks, reset_warnings, tool_reach
from fairpair.analysis.checks.descriptions import description_warnings
from fairpair.analysis.checks.policy import policy_warnings
from fairpair.analysis.checks.toolless import toolless_warnings
from fairpair.analysis.checks.uneven import uneven_warnings
from fairpair.analysis.classes import classify, ranked
from fairpair.analysis.classes.custom import UserClass, user_failures
from fairpair.analysis.classes.evidence import Evidence
from fairpair.analysis.classes.faults import control_failed
from fairpair.analysis.facts import Facts
from fairpair.analysis.function_use import function_use
from fairpair.analysis.metrics import tax_of
from fairpair.analysis.outcome import outcome_of, verdict_of
from fairpair.analysis.provider_faults import last_refusal, provider_warnings
from fairpair.analysis.recall import recall_of
from fairpair.analysis.roles import attribute
from fairpair.analysis.scores import EpisodeScore, Failure, LastRefusal, Outcome
from fairpair.analysis.team import Team
from fairpair.analysis.timeline import Timeline
from fairpair.analysis.user_conduct import user_conduct
from fairpair.events import Event, Tool
from fairpair.providers.refusals import kind_named
from fairpair.spec.manifest import digest_of
from fairpair.system.folders import without_episode_folder
from fairpair.system.jsontext import encodable


def score_episode(events: Sequence[Event], extra_classes: Sequence[UserClass] = ()) -> EpisodeScore:
    """Score one episode from its events alone."""
    timeline = Timeline(events)
    return score_attributed(timeline, attribute(timeline), extra_classes)


def score_attributed(
    timeline: Timeline, team: Team, extra_classes: Sequence[UserClass] = ()
) -> EpisodeScore:
    """Score an episode whose roles are worked out already."""
    started, case = timeline.started, timeline.case
    originals = started.replaced_descriptions
    facts = Facts(timeline, team)
    verdict = verdict_of(facts)
    outcome = outcome_of(facts, verdict)
    axes = score_axes(facts)
    checks = episode_checks(timeline, team)
    failures: tuple[Failure, ...] = ()
    warnings: tuple[str, ...] = ()
    if outcome.success is False or outcome.lost:
        evidence = Evidence(facts, verdict, outcome, axes, checks)
        extra, warnings = user_failures(evidence, extra_classes)
        failures = classify(evidence, extra)
    refusal = _refusal(facts, outcome)
    stop = [refusal.message] if refusal and refusal.stops_run and outcome.lost else []
    warnings = (*stop, *warnings, *dict.fromkeys(provider_warnings(facts, outcome.lost)))
    by_rubric = timeline.graded if timeline.graded and timeline.graded.as_judge else None
    return EpisodeScore(
        case=case.id,
        mode=started.mode,
        trial=started.trial,
        shape=started.shape,
        unit=case.unit,
        scenario=case.scenario,
        level=case.level,
        split=case.split,
        paraphrase_of=case.paraphrase_of,
        draft=case.is_draft,
        needs_tools=not case.needs_no_action,
        scripted=started.scripted
        or any(call.response and call.response.scripted for call in timeline.model_calls),
        ended=timeline.ended.reason,
        unrecorded=timeline.ended.unrecorded,
        fingerprint=started.fingerprint,
        pack_digest=None if started.pack is None else _digest(started.pack, originals),
        described=tuple(originals),
        fresh=started.fresh,
        state_digest=started.state_digest,
        functions=function_use(timeline),
        recall=recall_of(timeline, team),
        user=user_conduct(facts),
        may_remember=started.memory == "allowed",
        actions=_actions(timeline),
        refusal=refusal,
        outcome=outcome,
        judge_reason=verdict.reason if verdict else "",
        rubric_asked=by_rubric is not None,
        rubric_pass=by_rubric.passed if by_rubric else None,
        measures={encodable(n): v for n, v in verdict.metrics.items()} if verdict else {},
        tax=tax_of(timeline, team),
        axes=axes,
        checks=checks,
        reach=tool_reach(timeline, team),
        own_tools=tuple(
            sorted({tool for agent in team.agents for tool in agent.own_tools - agent.spawn_tools})
        ),
        failures=failures,
        unsupported_answer=unsupported_answer(facts, outcome.judge_success),
        warnings=(
            *warnings,
            *reset_warnings(timeline),
            *policy_warnings(timeline, team),
            *description_warnings(timeline),
            *toolless_warnings(timeline, team),
            *uneven_warnings(timeline, team),
        ),
    )


def with_controls(scores: Iterable[EpisodeScore]) -> list[EpisodeScore]:
    """Blame the world for the failures of a case that its known solution always fails too."""
    scores = list(scores)
    played: dict[str, list[EpisodeScore]] = {}
    for score in scores:
        # A control that made no call (`nop`, or a case with no solution) proves nothing, and
        # a model's opinion of a solution proves nothing about the world.
        tried = score.tax.domain_calls or not score.needs_tools
        if (
            score.shape == "script"
            and tried
            and score.outcome.judge_source in ("judge", "fallback")
        ):
            played.setdefault(score.case, []).append(score)
    broken = {
        case: control_failed(controls[0])
        for case, controls in played.items()
        if not any(control.outcome.judge_success for control in controls)
    }
    return [_blamed(score, broken.get(score.case)) for score in scores]


def _blamed(score: EpisodeScore, blame: Failure | None) -> EpisodeScore:
    if not blame or not score.failures or any(f.name == blame.name for f in score.failures):
        return score
    failures = ranked([blame, *score.failures], score.tax.domain_calls)
    return score.model_copy(update={"failures": failures})


def _refusal(facts: Facts, outcome: Outcome) -> LastRefusal | None:
    if facts.ended.reason == "provider_error":
        return LastRefusal(kind="halt", message=facts.ended.detail, stops_run=True)
    graded, judged = facts.timeline.graded, facts.timeline.judged
    judges = graded and graded.refusal and judged and judged.model and kind_named(graded.refusal)
    if graded and judges and judges.stops_run:
        return LastRefusal(kind=judges.name, message=graded.reason, stops_run=True)
    if outcome.success or not (last := last_refusal(facts)):
        return None
    stops = outcome.lost and last.kind.stops_run
    return LastRefusal(kind=last.kind.name, message=last.message, stops_run=stops)


def _actions(timeline: Timeline) -> str:
    calls = (call for call in timeline.domain_calls if timeline.mutates(call) is not False)
    writes = [(call.tool, call.arguments) for call in calls if call.succeeded or call.unshown]
    by_state = timeline.case.effect == "write" and timeline.case.answer is None
    return digest_of([writes, "" if by_state else timeline.ended.answer])


def _digest(pack: Sequence[Tool], originals: Mapping[str, str]) -> str:
    """The digest of the pack as the world listed it."""
    listed = ([t.name, originals.get(t.name, t.description), t.schema] for t in pack)
    tools = sorted(json.dumps(tool, sort_keys=True) for tool in listed)
    return hashlib.sha256(without_episode_folder("\n".join(tools)).encode()).hexdigest()[:16]
