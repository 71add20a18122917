"""What a reader must know beside the headline."""

from collections.abc import Iterator, Mapping, Sequence

from fairpair.scoring.checks.evidence import BYPASS_FIX, listed
from fairpair.scoring.results import EpisodeScore, ProbeResult
from fairpair.scoring.summary import Gate, ModeSummary, Stopped
from fairpair.spec.cohort import Cohort

ByMode = Mapping[str, Sequence[EpisodeScore]]
SCRIPTED = (
    "The model is scripted: these figures test the set-up and say nothing about a real model."
)
_STOPPED = {
    "probe": "The probe proved a wiring fault, so no episode was run.",
    "canary": "The canary proved a wiring fault, so the other episodes were not run.",
    "spend": "The run stopped at its spending cap and is incomplete, so nothing is compared. "
    "Resume it to finish.",
}


def differences(cohort: Cohort, modes: Mapping[str, ModeSummary], scores: ByMode) -> list[str]:
    """Budgets, models and own tools in which a mode differs from the baseline."""

    def traits(mode: str) -> dict[str, str]:
        model, budget = cohort.model_for(mode), cohort.budget_for(mode)
        seen = {name for names in modes[mode].models.values() for name in names}
        found = {
            "models": listed(seen) or (model.name if model else "none"),
            "provider": (model and model.base_url and model.base_url.split("?")[0]) or "bundled",
            "model parameters": listed([f"{k} = {v}" for k, v in model.parameters.items()])
            if model
            else "",
            **{
                f"budget of {name.replace('_', ' ')}": f"{limit:,.10g}" if limit else "no limit"
                for name in ("seconds", "model_calls", "tokens")
                for limit in [getattr(budget, name)]
            },
        }
        if scores[mode]:
            found["own tools"] = listed({tool for s in scores[mode] for tool in s.own_tools})
        return found

    compared = {mode: traits(mode) for mode in cohort.compared_modes}
    baseline, *others = compared or [""]
    return [
        f"{name.capitalize()}: {mode} has {ours or 'none'}; {baseline} has {theirs or 'none'}."
        for mode in others
        for name, ours in compared[mode].items()
        if (theirs := compared[baseline].get(name, ours)) != ours
    ]


def run_notes(cohort: Cohort, gate: Gate, stopped: Stopped | None) -> Iterator[str]:
    if stopped:
        yield _STOPPED[stopped]
    if len(cohort.compared_modes) < 2:
        yield "Nothing is compared: that takes two modes that are not controls."
    for name in gate.waived:
        yield f"{name} is unknown and the cohort waives it, so this run does not prove it."
    if gate.open and (lost := gate.lost_pairs):
        names = listed([f"{pair.case} ({pair.mode}, trial {pair.trial})" for pair in lost], 5)
        yield f"Lost to infrastructure, and left out on both sides: {names}."


def mode_notes(scores: ByMode, probe: ProbeResult | None) -> Iterator[str]:
    for mode, own in scores.items():
        of = f"of {len(own)} episodes"
        if bypassed := sum(score.tax.bypassed for score in own):
            yield (
                f"{mode} bypassed the recorder in {bypassed} {of}: it made domain calls but no "
                f"model call, so its tokens are unknown. {BYPASS_FIX}"
            )
        if unknown := sum(s.tax.tokens is None and not s.tax.bypassed for s in own):
            yield f"{mode} has model calls with no usage in {unknown} {of}, so its total is unknown."
        probed = probe.modes[mode].reach if probe and mode in probe.modes else ()
        blind = sum(any(row.sees_results is False for row in score.reach) for score in own)
        if blind or any(row.sees_results is False for row in probed):
            yield (
                f"In {mode}, an agent never saw its tool results "
                f"({f'{blind} {of}' if blind else 'in the probe'}): it stops after one round of "
                "calls. Let it go on, for example with a higher limit on tool iterations."
            )
        if other := sum(score.tax.other_requests for score in own):
            yield f"{mode} made {other} requests to other model routes, whose tokens are not counted."
