"""One object for the equal parts of many episodes, since an audit keeps something of each."""

from collections.abc import Hashable
from typing import Any, TypeVar

from fairpair.analysis.scores import EpisodeScore, Finding

_Part = TypeVar("_Part")
_MOST_KEYS = 4096


class SharedParts:
    """Remembers the last part under each key. Nobody may change a part that it has returned."""

    def __init__(self) -> None:
        self._last: dict[Hashable, Any] = {}

    def one(self, key: Hashable, part: _Part) -> _Part:
        """Return the key's last part if that is equal to this one, and otherwise this one."""
        if key in self._last and self._last[key] == part:
            known: _Part = self._last[key]
            return known
        if len(self._last) >= _MOST_KEYS:
            self._last.clear()
        self._last[key] = part
        return part

    def share(self, score: EpisodeScore) -> None:
        """Replace the parts of a score that an earlier score has too."""
        findings: list[dict[Any, Finding]] = [score.checks, score.axes.findings]
        for found in findings:
            for name, finding in found.items():
                found[name] = self.one((name, finding.reason), finding)
        score.axes = self.one(("axes", score.mode), score.axes)
        score.reach = tuple(self.one((row.agent, row.evidence), row) for row in score.reach)
        score.outcome = self.one(("outcome", score.outcome.success), score.outcome)
