"""What comes out of a run's last step."""

import attrs

from fairpair.results.summary import Summary
from fairpair.runs.regressions import raise_unless_steady
from fairpair.store.history import Night
from fairpair.system.errors import GateClosed, Published, Unfinished


@attrs.frozen
class RunResult:
    """A published run."""

    summary: Summary
    stop_reason: str = ""
    night: Night | None = None  # how a nightly run compares with its reference

    @property
    def withheld(self) -> str:
        """Why the run has no comparison, or nothing if it has."""
        if not self.summary.closed_for_good:
            return self.stop_reason if self.summary.stopped else ""
        checks = ", ".join(self.summary.gate.failed_checks)
        return f"The gate is closed by {checks}. See {self.summary.run}"

    def raise_for_status(self) -> None:
        """Raise if the gate is closed, the run stopped short, or the night regressed."""
        try:
            if self.withheld:
                raise (GateClosed if self.summary.closed_for_good else Unfinished)(self.withheld)
            raise_unless_steady(self.night)
        except Published as error:
            error.result = self
            raise
