"""The rule that turns two intervals into ship, keep or undecided."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from fairpair.analysis.scores import EpisodeScore
from fairpair.results import statistics
from fairpair.results.paired import Paired, Reading, partial_credit, success
from fairpair.results.summary import Choice, Grounds, Interval, SpendBasis
from fairpair.spec.decision import DecisionMetric, DecisionSpec

Clause = Literal["better", "cheaper", "worse", "over the limit", "dearer", "open"]
CHOICES: dict[Clause, Choice] = {
    "better": "ship",
    "cheaper": "ship",
    "worse": "keep",
    "over the limit": "keep",
    "dearer": "keep",
    "open": "undecided",
}
READINGS: dict[DecisionMetric, Reading] = {"success": success, "partial_credit": partial_credit}
# Usage is most often unknown where an episode was cut off, so the rest is no fair sample.
_MOST_UNKNOWN = 0.1
# Fewer units can agree by chance, and the interval's coverage is measured only from here up.
_FEWEST_FOR_SPEND = 5


@dataclass(frozen=True)
class PairedModes:
    """All that a decision reads of two modes."""

    outcome: Paired  # in the decision's metric
    basis: SpendBasis
    spend: list[Paired]  # tokens, or money as billed and with no caching; empty if unknown
    success: Paired | None = None  # where it is not the metric

    @classmethod
    def of(
        cls, scores: Sequence[EpisodeScore], mode: str, baseline: str, metric: DecisionMetric
    ) -> Self:
        """Pair two modes' outcomes and spend."""

        def paired(read: Reading) -> Paired:
            return Paired.of(scores, mode, baseline, read)

        tokens, cost = paired(lambda s: s.tax.tokens), paired(lambda s: s.tax.cost)
        priced = cost.pairs >= tokens.pairs and sum(cost.totals[1]) > 0
        spend = [cost, paired(lambda s: s.tax.uncached_cost)] if priced else [tokens]
        least = (1 - _MOST_UNKNOWN) * paired(lambda _: 1).pairs
        known = all(each.pairs >= least and sum(each.totals[1]) for each in spend)
        return cls(
            paired(READINGS[metric]),
            "cost" if priced else "tokens",
            spend if known else [],
            None if metric == "success" else paired(success),
        )

    def spend_ratio(self, alpha: float) -> Interval:
        """Return an interval that holds with and without caching, and with one more runaway."""
        ratios = [each.ratio(alpha) for each in self.spend]
        lows, highs = [], []
        for each, ratio in zip(self.spend, ratios, strict=True):
            if ratio.low is None or ratio.high is None or len(each.known) < _FEWEST_FOR_SPEND:
                return Interval(value=ratios[0].value)
            spread, _ = statistics.log_spread(*each.totals)
            down, up = statistics.runaway_factors(spread, len(each.known), alpha)
            lows.append(ratio.low * down)
            highs.append(ratio.high * up)
        if not ratios:
            return Interval()
        method = "Fieller, widened for a runaway"
        return Interval(value=ratios[0].value, low=min(lows), high=max(highs), method=method)

    def decide(self, spec: DecisionSpec, alpha: float) -> tuple[Clause, Grounds]:
        """Return the clause of the rule that applies at this level, and what it was read from."""
        grounds = Grounds(
            metric=spec.metric,
            difference=(difference := self.outcome.guarded_difference(alpha)),
            basis=self.basis,
            spend_ratio=(ratio := self.spend_ratio(alpha)),
            margin=spec.margin,
            max_cost_ratio=spec.max_cost_ratio or None,
        )
        clause = clause_of(spec, bounds(difference, -1, 1), bounds(ratio, 0, float("inf")))
        if CHOICES[clause] == "ship" and self.loses_success(spec, alpha):
            return "open", grounds
        return clause, grounds

    def loses_success(self, spec: DecisionSpec, alpha: float) -> bool:
        """Whether success is shown to fall by more than the margin, though it is not the metric."""
        high = self.success.guarded_difference(alpha).high if self.success else None
        return high is not None and high < -spec.margin


def bounds(interval: Interval, least: float, most: float) -> tuple[float, float]:
    """Return an interval's bounds, or the widest possible where it has none."""
    low, high = interval.low, interval.high
    return (least, most) if low is None or high is None else (low, high)


def clause_of(
    spec: DecisionSpec, difference: tuple[float, float], ratio: tuple[float, float]
) -> Clause:
    """Return the first clause of the rule that these bounds prove."""
    (low, high), limit = difference, spec.max_cost_ratio or float("inf")
    cheapest, dearest = (round(bound, 9) for bound in ratio)  # Equal sums may differ in a last bit.
    if low > 0 and dearest <= limit:
        return "better"
    if low > -spec.margin and dearest < 1:
        return "cheaper"
    if high < 0:
        return "worse"
    if cheapest > limit:
        return "over the limit"
    return "dearer" if cheapest > 1 and high < spec.margin else "open"
