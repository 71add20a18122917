"""The table of pairs, and each pair's evidence for the gate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from fairpair.analysis import thresholds
from fairpair.analysis.scores import EpisodeScore, Finding, Status, tolerated
from fairpair.results import tables
from fairpair.results.checked import CheckedEpisode
from fairpair.results.mode_checks import start_differences
from fairpair.results.paired import is_lost
from fairpair.results.summary import PairId
from fairpair.spec.cohort import Cohort

if TYPE_CHECKING:
    import pandas as pd

WORST_FIRST: tuple[Status, ...] = ("fail", "unknown", "pass", "n/a")
_GROUPS = ["unit", "scenario", "level", "split"]
_NOTHING: Mapping[str, Any] = MappingProxyType({})


def side_by_side(
    own: "pd.DataFrame", baseline: "pd.DataFrame", on: list[str], how: Literal["inner", "outer"]
) -> "pd.DataFrame":
    """Pair the rows of two tables. The second one's columns become `baseline_NAME`."""
    return own.merge(baseline.set_index(on).add_prefix("baseline_").reset_index(), how, on)


def pair_table(pairs: Sequence["Pair"]) -> "pd.DataFrame":
    """Return the columns of `pairs.csv` that follow from the pairs' episodes alone."""
    import pandas as pd

    def side(modes: list[str | None]) -> "pd.DataFrame":
        found = (pair.score_of(mode) for pair, mode in zip(pairs, modes, strict=True))
        return tables.to_frame(
            (tables.side_row(s) if s else {} for s in found), tables.SIDE_COLUMNS
        )

    def shared(pair: Pair) -> dict[str, Any]:
        scores = [each.score for each in pair.sides]
        return {
            **{name: getattr(pair, name) for name in ("mode", "baseline", "lost")},
            **{name: getattr(scores[0], name) for name in ("case", "trial", *_GROUPS)},
            "scripted": any(score.scripted for score in scores),
            "model_judged": any(score.model_judged for score in scores),
        }

    names = ("case", "mode", "trial", "baseline", *_GROUPS, "lost", "scripted", "model_judged")
    both = tables.to_frame(map(shared, pairs), {name: tables.PAIR_COLUMNS[name] for name in names})
    ours, theirs = side([pair.mode for pair in pairs]), side([pair.baseline for pair in pairs])
    # A lost pair says nothing about its modes, and an unknown on either side gives an unknown.
    kept = ours[~both["lost"]]
    compared = {
        "success_difference": kept["success"].astype("Int64") - theirs["success"],
        "token_ratio": kept["tokens"] / theirs["tokens"].replace(0, pd.NA),
        **{f"tax_{name}": kept[name] - theirs[name] for name in tables.TAX_COLUMNS},
    }
    differences = pd.DataFrame(compared).astype(tables.COMPARED_COLUMNS)
    return pd.concat([both, ours, theirs.add_prefix("baseline_"), differences], axis=1)


@dataclass(eq=False, slots=True)
class Pair:
    """The episodes behind one row of the table of pairs, or an episode that is in no pair."""

    mode: str
    baseline: str | None
    sides: tuple[CheckedEpisode, ...]  # the mode's, then the baseline's
    lost: bool
    lost_in_mode: int
    pairs_in_mode: int
    excused: bool  # lost, and within the allowance
    waived: Sequence[str]
    # Most pairs have the same of the next three, and share them. So they are replaced, not changed.
    # The check and the column of each expectation that Great Expectations fails this row on.
    unmet: frozenset[tuple[str, str | None]] = frozenset()
    # By column: what was measured of the pair as a whole, and what to say if that fails.
    measured: Mapping[str, float] = field(default_factory=lambda: _NOTHING)
    faults: Mapping[str, Finding] = field(default_factory=lambda: _NOTHING)
    _id: PairId | None = None

    @property
    def id(self) -> PairId:
        """Its name in the summary."""
        score = self.sides[0].score
        self._id = self._id or PairId(case=score.case, mode=self.mode, trial=score.trial)
        return self._id

    @property
    def whole(self) -> bool:
        """Whether no episode is missing."""
        return self.baseline is None or len(self.sides) == 2

    def score_of(self, mode: str | None) -> EpisodeScore | None:
        """Return the score of its episode in this mode, if it has one."""
        return next((side.score for side in self.sides if side.score.mode == mode), None)

    def mark(self, check: str, column: str | None) -> None:
        """Record that Great Expectations fails this row on an expectation."""
        self.unmet = _shared(self.unmet | {(check, column)})

    @property
    def start_differences(self) -> list[Finding]:
        """A finding for each way in which the two episodes began differently."""
        return start_differences(self.sides[0].score, self.sides[-1].score)

    @property
    def unjudged(self) -> bool:
        """Whether an episode has no verdict."""
        return any(side.checks["judged"].status != "pass" for side in self.sides)

    def worst(self, column: str) -> float | None:
        """Return the larger of the episodes' measurements. Zero beside an unknown is unknown."""
        values = [side.measured.get(column) for side in self.sides]
        return max(filter(None, values), default=None if None in values else 0)

    def unproven(self, check: str) -> bool:
        """Whether an episode has no evidence on a check that is not waived."""
        unknown = any(side.checks[check].status == "unknown" for side in self.sides)
        return unknown and self.whole and check not in self.waived

    def fails(self, check: str) -> bool:
        """Whether Great Expectations fails this row on a check."""
        return any(name == check for name, _ in self.unmet)

    def findings(self, check: str) -> list[tuple[EpisodeScore, Finding]]:
        """Return each episode's finding on a check, in the light of the suites' result."""
        sides: Sequence[CheckedEpisode] = self.sides
        if check == "judged" and self.excused:
            sides = [side for side in sides if side.checks[check].status == "pass"]
        found = [(side.score, self._finding(side, check)) for side in sides]
        if check == "same_start":
            unmet = (check, "start_differences") in self.unmet
            for differs in self.start_differences[:1]:
                found.append((self.sides[0].score, differs if unmet else tolerated(differs)))
        return found

    def status(self, check: str) -> str | None:
        """Return the pair's cell in a check's column."""
        statuses = (found.status for _, found in self.findings(check))
        status = min(statuses, key=WORST_FIRST.index, default="fail")
        if self.fails(check):
            return "unknown" if status == "unknown" else "fail"
        if check == "judged" and self.excused and self.unjudged:
            return "lost"
        if not self.whole:
            return None
        return "waived" if status == "unknown" and check in self.waived else status

    def _finding(self, side: CheckedEpisode, check: str) -> Finding:
        for column, finding in side.faults.get(check, {}).items():
            value = side.measured[column] or 0
            to_blame = value == self.worst(column) or value > thresholds.limit(column)
            if to_blame and (check, column) in self.unmet:
                return finding
        return tolerated(side.checks[check])


@lru_cache(maxsize=1024)
def _shared(unmet: frozenset[tuple[str, str | None]]) -> frozenset[tuple[str, str | None]]:
    return unmet


def pairs_of(cohort: Cohort, episodes: Sequence[CheckedEpisode]) -> Iterator[Pair]:
    """Yield each mode's pairs, and then a row with no baseline for each episode that is in none."""
    baseline, *compared = cohort.compared_modes if len(cohort.compared_modes) > 1 else [""]

    def of_mode(mode: str) -> dict[tuple[str, int], CheckedEpisode]:
        return {(e.score.case, e.score.trial): e for e in episodes if e.score.mode == mode}

    baselines = of_mode(baseline)
    for mode in dict.fromkeys([*compared, *(name for name in cohort.modes if name != baseline)]):
        ours, theirs = of_mode(mode), baselines if mode in compared else {}
        rows = [tuple(of[key] for of in (ours, theirs) if key in of) for key in ours | theirs]
        lost = [any(is_lost(side.score) for side in sides) for sides in rows]
        losses, size = sum(lost), len(rows)
        excused = bool(losses) and losses <= lost_allowance(size)
        against, waived = baseline if mode in compared else None, cohort.gate.waive
        for sides, gone in zip(rows, lost, strict=True):
            yield Pair(mode, against, sides, gone, losses, size, gone and excused, waived)


def lost_allowance(pairs: int) -> int:
    """Return how many of a mode's pairs the fairness suite allows to be lost."""
    share = thresholds.limit("lost_share")
    condition = thresholds.rule("lost_share").get("row_condition")
    always = condition.get("parameter", 0) if isinstance(condition, dict) else 0
    by_share = sum(lost / pairs <= share for lost in range(1, pairs + 1))
    spare = pairs - (thresholds.rule("kept_count").get("min_value") or 0)
    return max(0, int(min(max(always, by_share), spare)))
