"""A run's attempts, scored, and which of them count."""

import copy
import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from fairpair.analysis.classes.custom import UserClass
from fairpair.analysis.cost import CapUse, Unpriced
from fairpair.analysis.score import score_episode
from fairpair.analysis.scores import EpisodeScore
from fairpair.events import BrokenLog, Event
from fairpair.results.score_table import ScoreTable
from fairpair.results.second_tries import with_replays
from fairpair.runs.repricing import repriced
from fairpair.runs.schedule import Slot
from fairpair.spec.cohort import Cohort
from fairpair.store.run_folder import RunFolder
from fairpair.system.spill import in_batches

_READERS = 8
_READ_AT_ONCE = 256  # so many whole scores may wait in memory

log = logging.getLogger(__name__)


def scored(events: Sequence[Event], attempt: str, classes: Sequence[UserClass]) -> EpisodeScore:
    """Return the score of the attempt that is stored under this name."""
    score = score_episode(events, classes)
    score.log = attempt
    return score


class Tally:
    """Picks the attempt that counts: an episode's first that was not lost, however it went.

    Its scores are in a `ScoreTable`, so they are read-only.
    """

    def __init__(self) -> None:
        self.counted: dict[Slot, EpisodeScore] = {}
        self._others: dict[Slot, list[EpisodeScore]] = {}
        # What every attempt and its grading spent, counted or not, with estimates for the cap.
        self.tokens = 0
        self.estimated_calls = 0
        self.unpriced: frozenset[Unpriced] = frozenset()
        self._priced_cost = 0.0
        self._priced_tokens = 0
        self._table = ScoreTable()
        self._torn: set[str] = set()

    @property
    def cost(self) -> float:
        """The money that counts against the cap. Tokens with no price cost the run's mean."""
        return self._priced_cost * (self.tokens / self._priced_tokens if self._priced_tokens else 1)

    def add(self, score: EpisodeScore) -> None:
        """Add an attempt, unless it has been added before."""
        known = self._attempts(Slot(*score.key))
        if any(each.log == score.log for each in known):
            return
        self.add_spend(score.tax.cap_use, score.tax.unpriced)
        score = self._table.add(score)
        slot = Slot(*score.key)  # with the table's texts, which episodes share
        self.counted[slot], *others = sorted([*known, score], key=_rank)
        if others:
            self._others[slot] = others

    def _attempts(self, slot: Slot) -> list[EpisodeScore]:
        return [self.counted[slot], *self._others.get(slot, ())] if slot in self.counted else []

    def add_spend(self, use: CapUse, unpriced: Iterable[Unpriced]) -> None:
        """Count spend against the cap, with the models in it that have no price."""
        self.tokens += use.tokens
        self.estimated_calls += use.estimated_calls
        self.unpriced = self.unpriced.union(unpriced)
        self._priced_cost += use.cost
        self._priced_tokens += use.tokens - use.unpriced_tokens

    def copy(self) -> "Tally":
        """Return a tally that can grow without changing this one."""
        other = copy.copy(self)
        other.counted, other._others = dict(self.counted), dict(self._others)
        other._torn = set(self._torn)
        return other

    def is_done(self, slot: Slot) -> bool:
        """Whether the episode has an attempt that was not lost."""
        return slot in self.counted and not self.counted[slot].outcome.lost

    def scores(self) -> list[EpisodeScore]:
        """Return the attempts that count, by case, mode and trial, each with its replays."""
        return [
            with_replays(self.counted[slot], self._others.get(slot, ()))
            for slot in sorted(self.counted)
        ]

    def read(
        self,
        run: RunFolder,
        classes: Sequence[UserClass],
        under: str = "episodes",
        cohort: Cohort | None = None,
    ) -> None:
        """Add the stored attempts that are new to us. A torn one never happened.

        They get the prices of `cohort`, which is the manifest's unless it is given.
        """
        known = (score.log for slot in self.counted for score in self._attempts(slot))
        unread = set(run.attempts(under))
        unread.difference_update(self._torn, known)
        if not unread:
            return
        priced_by = cohort or run.manifest().cohort

        def read_one(attempt: str) -> EpisodeScore | None:
            try:
                return scored(repriced(run.events(attempt), priced_by), attempt, classes)
            except BrokenLog as error:
                log.warning("%s/%s is left out: %s.", run.url, attempt, error)
                self._torn.add(attempt)
                return None

        with ThreadPoolExecutor(_READERS if run.folder.remote else 1) as readers:
            for batch in in_batches(sorted(unread), _READ_AT_ONCE):
                for score in filter(None, readers.map(read_one, batch)):
                    self.add(score)


def _rank(score: EpisodeScore) -> tuple[bool, str]:
    return score.outcome.lost, score.log
