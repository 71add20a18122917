"""The data that passes between a run's steps.

It is an attrs class because Prefect walks through a task's dataclasses, score by score.
"""

import attrs

from fairpair.analysis.scores import ProbeResult
from fairpair.runs.extension import Extension
from fairpair.runs.plan import RunPlan
from fairpair.runs.schedule import Round, Slot
from fairpair.runs.tally import Tally
from fairpair.spec.manifest import Manifest


@attrs.frozen
class RunState:
    """A run so far. A step returns a new state, and leaves the one that it was given alone."""

    plan: RunPlan
    manifest: Manifest
    canary: list[Round]
    rest: list[Round]
    tally: Tally
    probe: ProbeResult | None
    played: int = 0  # what the progress bar shows
    stopped: str | None = None  # "probe", "provider", or the name of a stop rule
    stop_reason: str = ""
    looks: dict[str, int] = attrs.Factory(dict)  # the first look that has each case
    extension: Extension | None = None

    def look_of(self, upcoming: Round) -> int:
        """Return the first look that reads this round."""
        return self.looks.get(upcoming[0].case, 1)

    def missing(self, rounds: list[Round]) -> list[Slot]:
        """Return the episodes of these rounds that are still to be played."""
        return [slot for slots in rounds for slot in slots if not self.tally.is_done(slot)]
