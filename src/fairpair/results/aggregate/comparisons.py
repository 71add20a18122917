"""Each mode against the baseline, once the gate is open."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import TYPE_CHECKING

from fairpair.results import statistics
from fairpair.results.aggregate.equal_spend import equal_spend
from fairpair.results.statistics import ALPHA
from fairpair.results.summary import Comparison, Interval
from fairpair.results.tables import TAX_COLUMNS, grouped, known_mean, values_of

if TYPE_CHECKING:
    import pandas as pd

_TIMED_SHARE = 0.95
_SIDES = ("success", "tokens", "cost", "uncached_cost", "seconds")
# What `compare_modes` reads of the table of pairs.
READ_COLUMNS = (
    *("case", "mode", "baseline", "unit", "fair", "success_difference"),
    *(f"{side}{name}" for side in ("", "baseline_") for name in _SIDES),
    *(f"tax_{name}" for name in TAX_COLUMNS),
)


@dataclass(slots=True)
class _Tested:
    comparison: Comparison
    means: list[Fraction]
    cases: int
    p_value: float
    p_worst: float  # if every pair without an outcome went against the leader
    pooled: float  # the difference with every pair weighing alike


def compare_modes(pairs: "pd.DataFrame", alpha: float = ALPHA) -> list[Comparison]:
    """Return each mode's verdict and tax against the baseline, from the table of pairs."""
    tested = [_test(rows, alpha) for _, rows in pairs.groupby("mode", sort=False)]
    adjusted = statistics.holm([each.p_value for each in tested])
    worst = statistics.holm([each.p_worst for each in tested])
    for each, p_value, p_worst in zip(tested, adjusted, worst, strict=True):
        comparison = each.comparison
        if not each.means:
            comparison.explanation = "No pair has a verdict on both sides, so success is unknown."
            continue
        comparison.p_value = p_value
        # The sign-flip test also rejects a skew with no gain, so the interval has to agree.
        if p_worst <= alpha and statistics.leaves_out_zero(comparison.success_difference):
            comparison.verdict = "better" if sum(each.means) > 0 else "worse"
        elif p_value > alpha and (
            units := statistics.units_needed(each.means, ALPHA / len(tested))
        ):
            comparison.cases_needed = ceil(units * each.cases / len(each.means))
        found, advice, note = _explain(each, p_value, len(tested), alpha)
        comparison.finding = found + note
        comparison.explanation = found + advice + note
    return [each.comparison for each in tested]


def _test(pairs: "pd.DataFrame", alpha: float) -> _Tested:
    kept = pairs[pairs["fair"]]
    (outcomes,) = grouped(pairs, ["unit"], "success_difference")
    units = [known for unit in outcomes if (known := [d for d in unit if d is not None])]
    means = [Fraction(sum(unit), len(unit)) for unit in units]
    left_out = len(pairs) - sum(map(len, units))
    best, worst = (
        [Fraction(sum(fill if d is None else d for d in u), len(u)) for u in outcomes]
        for fill in (1, -1)
    )
    p_value = p_worst = statistics.sign_flip(means)
    if left_out:
        against = worst if sum(means) > 0 else best
        survives = sum(against) * sum(means) > 0
        p_worst = max(p_value, statistics.sign_flip(against)) if survives else 1.0
    counted = kept.dropna(subset="tax_tokens")
    totals = _totals(counted, "tokens")
    priced = kept.dropna(subset="tax_cost")
    # The pairs that happen not to call an unpriced model would be no fair sample.
    priced = priced[:0] if counted["tax_cost"].isna().any() else priced
    timed = kept.dropna(subset="tax_seconds")
    # Time is withheld where the machine was busiest, so what is left may be no fair sample.
    timed = timed if len(timed) >= _TIMED_SHARE * len(kept) else timed[:0]
    basis = {"cost": priced, "seconds": timed}
    doubt = statistics.ratio_doubt(*totals)
    comparison = Comparison(
        mode=pairs["mode"].iloc[0],
        baseline=pairs["baseline"].iloc[0],
        verdict="inconclusive",
        success_difference=statistics.success_difference(units, alpha),
        token_ratio=statistics.token_ratio(*totals, alpha),
        token_ratio_geometric=statistics.geometric_ratio(*totals, alpha),
        cost_ratio=_ratio(priced, "cost", alpha),
        uncached_cost_ratio=_ratio(priced, "uncached_cost", alpha),
        seconds_ratio=_ratio(timed, "seconds", alpha),
        ratio_warning=doubt and f"The intervals of tokens and cost may be too short: {doubt}.",
        pairs=len(kept),
        cost_pairs=len(priced),
        token_pairs=len(counted),
        units=len(units),
        wins=sum(mean > 0 for mean in means),
        losses=sum(mean < 0 for mean in means),
        lost_pairs=len(pairs) - len(kept),
        best_case=float(sum(best) / len(best)) if left_out and means else None,
        worst_case=float(sum(worst) / len(worst)) if left_out and means else None,
        tax={
            name: known_mean(values_of(basis.get(name.rpartition("_")[2], kept), f"tax_{name}"))
            for name in TAX_COLUMNS
        },
        equal_spend=equal_spend(counted),
    )
    cases = kept["case"].nunique()
    pooled = sum(map(sum, units)) / (len(pairs) - left_out) if units else 0.0
    return _Tested(comparison, means, cases, p_value, p_worst, pooled)


def _totals(pairs: "pd.DataFrame", name: str) -> tuple[list[float], list[float]]:
    ours, theirs = grouped(pairs, ["unit"], name, f"baseline_{name}")
    return list(map(sum, ours)), list(map(sum, theirs))


def _ratio(pairs: "pd.DataFrame", name: str, alpha: float) -> Interval:
    if pairs[f"tax_{name}"].isna().any():
        return Interval()
    return statistics.token_ratio(*_totals(pairs, name), alpha)


def _explain(tested: _Tested, p_value: float, modes: int, alpha: float) -> tuple[str, str, str]:
    """Return what the test found, how many cases would settle it, and a note on the weights."""
    c, advice, note = tested.comparison, "", ""
    unit = ("case" if c.units == tested.cases else "scenario") + ("" if c.units == 1 else "s")
    p_text = "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.3g}"
    corrected = f", corrected for {modes} comparisons" if modes > 1 else ""
    parts = [
        f"{c.mode} won {c.wins} and lost {c.losses} of {c.units} {unit} ({p_text}{corrected})."
    ]
    clear = statistics.leaves_out_zero(c.success_difference)
    if p_value <= alpha and not clear:
        parts.append(
            "That is no verdict, because the interval reaches zero: "
            "a few large differences the other way could outweigh these."
        )
    elif c.verdict == "inconclusive" and p_value <= alpha:
        parts.append(
            "That would be a verdict, but it does not survive the worst case of the pairs "
            "without an outcome. Resume the run to repeat lost pairs."
        )
    elif c.verdict == "inconclusive":
        if clear:
            why = "allows for several comparisons" if tested.p_value <= alpha else "needs more"
            parts.append(
                f"The interval leaves out zero, but it is approximate and the exact test {why}."
            )
        if c.cases_needed:
            advice = f" If this pattern held, about {c.cases_needed} cases in all would settle it."
        else:
            parts.append("Neither is ahead, so there is no telling how many cases would settle it.")
    if abs((c.success_difference.value or 0) - tested.pooled) > 0.001:
        note = f" The {unit} weigh alike, so the difference is not that of the two rates."
    return " ".join(parts), advice, note
