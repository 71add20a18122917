"""The numbers that a judge returns under `metrics`, totalled and paired as fairpair's own are."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fairpair.analysis.scores import EpisodeScore
from fairpair.results.paired import Paired, Reading, is_lost
from fairpair.results.statistics import ALPHA
from fairpair.results.summary import MeasureEffect, MeasureMean, Summary
from fairpair.results.tables import MEASURE_PREFIX, known_mean
from fairpair.system import limits

if TYPE_CHECKING:
    import pandas as pd


def measure_names(scores: Sequence[EpisodeScore]) -> list[str]:
    """Return the names of the judge's numbers, in the order in which they first appear."""
    names = dict.fromkeys(name for score in scores for name in score.measures)
    return list(names)[: limits.JUDGE_METRICS]


def add_measures(summary: Summary, scores: Sequence[EpisodeScore]) -> None:
    """Give each mode the mean of each number, and each comparison its paired difference."""
    alpha = summary.look.alpha if summary.look else ALPHA
    for name in measure_names(scores):
        read = _reading(name)
        for mode, totals in summary.modes.items():
            values = [read(s) for s in scores if s.mode == mode and not is_lost(s)]
            known = sum(value is not None for value in values)
            totals.measures[name] = MeasureMean(mean=known_mean(values), episodes=known)
        for c in summary.comparisons:
            paired = Paired.of(scores, c.mode, c.baseline, read)
            ours, theirs = paired.means or (None, None)
            c.measures[name] = MeasureEffect(
                mode=ours,
                baseline=theirs,
                difference=paired.difference(alpha),
                pairs=paired.pairs,
                missing=paired.missing,
            )


def measure_adder(scores: Sequence[EpisodeScore]) -> Callable[["pd.DataFrame"], "pd.DataFrame"]:
    """Return what gives rows of episodes or of pairs a column for each number, on each side."""
    import pandas as pd

    names = measure_names(scores)
    by_key = {score.key: score for score in scores if score.measures}

    def with_measures(table: "pd.DataFrame") -> "pd.DataFrame":
        sides = {"": "mode"} | ({"baseline_": "baseline"} if "baseline" in table else {})
        measures = {}
        for side, mode in sides.items() if names else ():
            keys = zip(table["case"], table[mode].fillna(""), table["trial"], strict=True)
            measures[side] = [by_key[key].measures if key in by_key else {} for key in keys]
        columns = {
            f"{side}{MEASURE_PREFIX}{name}": pd.array([row.get(name) for row in rows], "Float64")
            for name in names
            for side, rows in measures.items()
        }
        return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1) if names else table

    return with_measures


def _reading(name: str) -> Reading:
    return lambda score: score.measures.get(name)
