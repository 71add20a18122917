"""What the gate holds of each episode: its findings and its measurements."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

from fairpair.analysis.scores import EpisodeScore, Finding
from fairpair.analysis.thresholds import FAULT_COLUMNS
from fairpair.system.spill import SpillFile, ValuePool

Checks = Mapping[str, Finding]


class _Pools(NamedTuple):
    checks: ValuePool
    measured: ValuePool
    faults: ValuePool


class CheckedEpisode:
    """An episode's findings and measurements, in the light of its mode. It holds only codes."""

    __slots__ = ("_checks", "_faults", "_measured", "_pools", "score")

    def __init__(self, score: EpisodeScore, checks: Checks, pools: _Pools) -> None:
        self.score, self._pools = score, pools
        self._checks = pools.checks.put(checks)
        self._measured, self._faults = pools.measured.put({}), pools.faults.put({})

    @property
    def checks(self) -> Checks:
        """Its finding on each check."""
        return cast(Checks, self._pools.checks.get(self._checks))

    @property
    def measured(self) -> Mapping[str, float | None]:
        """Its measurements, by column."""
        return cast(Mapping[str, float | None], self._pools.measured.get(self._measured))

    @property
    def faults(self) -> Mapping[str, Checks]:
        """By check and column: the finding that holds if that measurement is over its threshold."""
        return cast(Mapping[str, Checks], self._pools.faults.get(self._faults))

    def find(self, check: str, finding: Finding) -> None:
        """Replace its finding on a check."""
        self._checks = self._pools.checks.put({**self.checks, check: finding})

    def record(self, column: str, value: float | None) -> None:
        """Record a measurement."""
        self._measured = self._pools.measured.put({**self.measured, column: value})

    def measure(self, check: str, column: str, value: float | None, fault: Finding) -> None:
        """Record a measurement, and what to say if it fails its check."""
        self.record(column, value)
        if value:
            faults = self.faults
            of_check = {**faults.get(check, {}), column: fault}
            self._faults = self._pools.faults.put({**faults, check: of_check})

    def count_faults(self) -> None:
        """Measure how many faults each of its findings proves."""
        for check, finding in self.checks.items():
            self.measure(check, FAULT_COLUMNS[check], finding.faults, finding)


def checked_episodes(found: Iterable[tuple[EpisodeScore, Checks]]) -> list[CheckedEpisode]:
    """Return episodes with these findings, and no measurement yet."""
    file = SpillFile()
    pools = _Pools(ValuePool(file), ValuePool(file), ValuePool(file))
    return [CheckedEpisode(score, checks, pools) for score, checks in found]
