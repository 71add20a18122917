"""What a cohort's nightly runs share, in `STORE/NAME/`: the reference, and a record of each."""

import logging
from contextlib import AbstractContextManager
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from fairpair.results.compare_results import RunComparison
from fairpair.spec.values import Name
from fairpair.store import Folder, open_folder
from fairpair.store.lock import locked
from fairpair.store.run_folder import RunFolder
from fairpair.system.errors import StoreError

REFERENCE = "reference.json"
TABLE = "history.csv"
TREND = "trend.html"
_RECORDS = "history"

log = logging.getLogger(__name__)


class Totals(BaseModel):
    """One mode's totals in a nightly run."""

    episodes: int | None = None
    successes: int | None = None
    tokens: int | None = None
    cost: float | None = None


class Shortfall(BaseModel):
    """What a partial run lacks, and how to get a run that does not."""

    # It was cut short, was asked for a part, lost pairs, has fewer cases than the reference,
    # or is the part that somebody pinned as the reference.
    kind: Literal["stopped", "chosen", "lost", "dropped", "pinned"]
    reason: str
    fix: str


class Night(BaseModel):
    """One nightly run. Its totals are empty behind a closed gate, and if it stopped short."""

    run_id: str
    created: str
    gate_open: bool
    scripted: bool
    model_judged: bool = False
    modes: dict[str, Totals]
    comparison: RunComparison | None = None  # None for the reference, and behind a closed gate
    partial: Shortfall | None = None


class _Reference(BaseModel):
    run_id: Name  # not a path, because stores get moved


class History:
    """A cohort's nightly runs. Each has a file of its own, so no writer loses another's."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    @classmethod
    def beside(cls, run: RunFolder, patience: float = 0) -> Self:
        """Return the history of the cohort that a run belongs to."""
        return cls(open_folder(run.url.rpartition("/")[0] or "/").patient(patience))

    def reference(self) -> str | None:
        """Return the id of the reference run, if one is pinned."""
        if (data := self.folder.read(REFERENCE)) is None:
            return None
        try:
            return _Reference.model_validate_json(data).run_id
        except ValidationError:
            raise StoreError(f"{self.folder.url}/{REFERENCE} is damaged.") from None

    def pin(self, run_id: str) -> None:
        """Make a run the reference."""
        self.folder.write(REFERENCE, _encoded(_Reference(run_id=run_id)))

    def pin_if_first(self, run_id: str) -> str:
        """Make a run the reference if there is none, and return the reference's id."""
        if self.folder.read(REFERENCE) is None:
            self.folder.create(REFERENCE, _encoded(_Reference(run_id=run_id)))
        return self.reference() or run_id

    def record(self, night: Night) -> None:
        """Store a night, in place of any earlier record of its run."""
        self.folder.write(f"{_RECORDS}/{night.run_id}.json", _encoded(night))

    def night(self, run_id: str) -> Night | None:
        """Return a run's record, if it has one."""
        return self._read(f"{_RECORDS}/{run_id}.json")

    def nights(self) -> list[Night]:
        """Return every record, the oldest first."""
        names = (name for name in self.folder.files(_RECORDS) if name.endswith(".json"))
        return sorted(filter(None, map(self._read, names)), key=lambda night: night.created)

    def alone(self) -> AbstractContextManager[None]:
        """Return a lock that keeps every other nightly run of this cohort from working."""
        busy = f"Another nightly run is still working in {self.folder.url}"
        return locked(self.folder.child(_RECORDS), busy)

    def _read(self, name: str) -> Night | None:
        if (data := self.folder.read(name)) is None:
            return None
        try:
            return Night.model_validate_json(data)
        except ValidationError:
            log.warning("%s/%s is damaged, so the history leaves it out.", self.folder.url, name)
            return None


def _encoded(model: BaseModel) -> bytes:
    return f"{model.model_dump_json(indent=2)}\n".encode()
