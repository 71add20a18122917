"""Each comparison's decision, its reason and the next step."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace

from fairpair.analysis.scores import EpisodeScore
from fairpair.results.decision import sentences
from fairpair.results.decision.frontier import frontier_of
from fairpair.results.decision.groups import add_groups
from fairpair.results.decision.projection import MOST_UNITS, Trend
from fairpair.results.decision.rule import CHOICES, Clause, PairedModes
from fairpair.results.looks import LookPlan, extension_alpha
from fairpair.results.paired import Paired, is_lost, partial_credit
from fairpair.results.statistics import ALPHA
from fairpair.results.summary import Comparison, Grounds, Needed, Summary
from fairpair.results.tables import known_mean, total
from fairpair.spec.manifest import Manifest

_AFTER: dict[Clause, str] = {
    "better": "Ship {mode}, and watch it with nightly runs.",
    "cheaper": "Ship {mode}, and watch it with nightly runs.",
    "worse": "Stay with {baseline}. The failure classes of {mode} show what to mend first.",
    "over the limit": "Stay with {baseline}, unless you cut what {mode} spends or accept a higher "
    "max_cost_ratio under [decision].",
    "dearer": "Stay with {baseline}. On these cases {mode} does not earn what it adds.",
}


def add_decisions(summary: Summary, manifest: Manifest, scores: Sequence[EpisodeScore]) -> None:
    """Give each of the summary's comparisons its decision, and the summary its frontier."""
    if not summary.comparisons:
        return
    spec, alpha = manifest.cohort.decision, summary.look.alpha if summary.look else ALPHA
    shared = alpha / len(summary.comparisons)
    for c in summary.comparisons:
        credit = Paired.of(scores, c.mode, c.baseline, partial_credit)
        c.partial_credit_difference = credit.share_difference(alpha)
        modes = PairedModes.of(scores, c.mode, c.baseline, spec.metric)
        clause, grounds = modes.decide(spec, shared)
        c.decision, c.grounds, doubt = CHOICES[clause], grounds, ""
        if clause != "open":
            c.next_step = _AFTER[clause].format(mode=c.mode, baseline=c.baseline)
        elif blocked := _obstacle(c, modes, grounds, manifest, shared, summary.run):
            doubt, c.next_step = blocked
        else:
            doubt = sentences.unproven(c.mode, grounds)
            if summary.stopped_early:
                doubt += ", and the rest of the cohort was unlikely to change that"
            c.needed = _needed(modes, summary, manifest, scores)
            c.next_step = _how_to_go_on(c.needed, summary, manifest)
        c.reason = sentences.reason(c, clause, grounds, doubt, summary)
        add_groups(c, modes.basis, manifest, scores, shared)
    summary.frontier = frontier_of(manifest.cohort, scores, alpha)


def _per_round(scores: Sequence[EpisodeScore], metric: str) -> float | None:
    """The mean of a metric over one case and trial in every mode that has a model."""
    by_mode: dict[str, list[float | None]] = {}
    for score in scores:
        if score.shape != "script" and not is_lost(score):
            by_mode.setdefault(score.mode, []).append(getattr(score.tax, metric))
    return total(list(map(known_mean, by_mode.values()))) or None


def _obstacle(
    c: Comparison, modes: PairedModes, grounds: Grounds, manifest: Manifest, alpha: float, run: str
) -> tuple[str, str] | None:
    """What leaves the comparison open other than its size, and the remedy."""
    spec = manifest.cohort.decision
    if modes.loses_success(spec, alpha):
        return (
            f"the success of {c.mode} is worse, whatever its partial credit",
            'If whole tasks are what counts, decide with metric = "success" under [decision].',
        )
    known = replace(modes, outcome=Paired([list(unit) for unit in modes.outcome.known]))
    if modes.outcome.missing and known.decide(spec, alpha)[0] != "open":
        return (
            f"the pairs without an outcome ({modes.outcome.missing:,}) could change the answer",
            f"Play the lost pairs again: fairpair resume {shlex.quote(run)}"
            if c.lost_pairs
            else "Make the judge score every episode, and run again.",
        )
    return sentences.obstacle(modes, grounds)


def _needed(
    modes: PairedModes, summary: Summary, manifest: Manifest, scores: Sequence[EpisodeScore]
) -> Needed | None:
    """The size is that at which the extended run, at its stricter level, would probably decide."""
    cohort, look, units = manifest.cohort, summary.look, len(modes.outcome.units)
    if not (trend := Trend.of(modes)):
        return None
    count, planned = len(summary.comparisons), look.all_units if look else units
    alpha = extension_alpha(1 + (look.extensions if look else 0)) / count
    enough = trend.units_to_settle(cohort.decision, alpha, planned + 1)
    if look and summary.stopped_early:
        last = LookPlan.of(cohort, manifest.cases).alpha(look.planned) / count
        if (trend.units_to_settle(cohort.decision, last) or MOST_UNITS) <= planned:
            enough = planned
    if enough is None:
        return None
    pairs = math.ceil((enough - units) * sum(map(len, modes.outcome.units)) / units)
    tokens, cost, seconds = (
        _per_round(scores, name) for name in ("paid_tokens", "paid_cost", "paid_seconds")
    )
    return Needed(
        pairs=pairs,
        cases=math.ceil(pairs / cohort.trials),
        tokens=tokens and round(tokens * pairs),
        cost=cost and cost * pairs,
        hours=seconds and seconds * pairs / cohort.concurrency / 3600,
    )


def _how_to_go_on(needed: Needed | None, summary: Summary, manifest: Manifest) -> str:
    if needed is None:
        return (
            "There is no telling how many pairs would settle it, because the modes are too close "
            "or the cases too few. Stay with the baseline, or add cases that tell them apart."
        )
    settle = f"If this pattern holds, {sentences.more(needed)} would probably settle it."
    if manifest.cohort.world.kind == "traces":
        return f"{settle} Record new cases, and audit them by themselves."
    unplayed = len(manifest.cases) - summary.comparisons[0].pairs // manifest.cohort.trials
    new = needed.cases - (unplayed if summary.stopped_early else 0)
    add = f"Add {new:,} case{'s' * (new != 1)} to the cohort, then run" if new > 0 else "Run"
    return f"{settle} {add}: fairpair resume {shlex.quote(summary.run)} --extend"
