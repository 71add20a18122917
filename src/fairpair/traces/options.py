"""What the user says about traces, on the command line of `audit` or `cases`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceOptions:
    """What the user says about traces. Each `_by` names an attribute."""

    pair_by: str | None = None
    mode_by: str | None = None
    success_by: str | None = None
    baseline: str | None = None
    cases: Path | None = None
    own_tools: tuple[str, ...] = ()
    toolless_workers: tuple[str, ...] = ()
    waive: tuple[str, ...] = ()
