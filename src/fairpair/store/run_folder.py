"""The files of one run, `STORE/NAME/RUN_ID/`."""

import re
import secrets
import shlex
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TypeVar

from pydantic import BaseModel, ValidationError

from fairpair.analysis.scores import ProbeResult
from fairpair.events import BrokenLog, Event, load_log
from fairpair.results import summary
from fairpair.results.summary import Summary
from fairpair.spec import manifest
from fairpair.spec.manifest import Manifest, digest_of
from fairpair.spec.stored import known_part, warn_of
from fairpair.store import Folder, open_folder
from fairpair.system import jsontext
from fairpair.system.errors import BadInput, StoreError

M = TypeVar("M", bound=BaseModel)

MANIFEST = "manifest.json"
PROBE = "probe.json"
EPISODES = "episodes.csv"
PAIRS = "pairs.csv"
# Never copied to `earlier/`, so that no glob counts a run twice.
EPISODES_PARQUET, PAIRS_PARQUET = "episodes.parquet", "pairs.parquet"
TURNS = "turns.csv"  # only in a run with conversations
REPORT = "report.html"
SUMMARY = "summary.json"  # Written last: a run without it is not complete.
_LOG = "events.jsonl"


def timestamp() -> str:
    """Return the time in UTC, as a run's id begins."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"


def episode_folder(case: str, mode: str, trial: int) -> str:
    """Return the folder of an episode's attempts, within its run."""
    # A case id is any text; its digest keeps apart those that differ in what a path cannot hold.
    slug = re.sub(r"[^a-z0-9_~-]+", "-", case.lower())[:60]
    return f"episodes/{slug if slug == case else f'{slug}.{digest_of(case)}'}/{mode}/{trial}"


def new_attempt(case: str, mode: str, trial: int) -> str:
    """Return a path for a new attempt's log, which sorts after those of earlier ones."""
    attempt = f"{time.time_ns() // 1_000_000}-{secrets.token_hex(3)}"
    return f"{episode_folder(case, mode, trial)}/{attempt}/{_LOG}"


class RunFolder:
    """A run's stored files, read as the models that they hold."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.url = folder.url

    @classmethod
    def existing(cls, location: str | Path) -> Self:
        """Open a run. Raises BadInput, with a hint, if there is none at `location`."""
        folder = open_folder(location)
        if folder.read(MANIFEST) is None:
            inside = folder.children() if not Path(folder.url).is_file() else []
            runs = [name for name in inside if name[:8].isdigit()]
            inside = (runs or [name for name in inside if "." not in name])[-1:]
            hint = f" Did you mean {folder.url}/{inside[0]}?" if inside else ""
            raise BadInput(
                f"{location} is not a run: it has no {MANIFEST}. Give STORE/NAME/RUN_ID.{hint}"
            )
        return cls(folder)

    def manifest(self) -> Manifest:
        """Return `manifest.json`."""
        found = self._model(MANIFEST, Manifest, manifest.FORMAT)
        if found is None:
            raise BadInput(f"{self.url} is not a run: it has no {MANIFEST}.")
        found.cohort.located(Path(found.cohort_path))
        return found

    def probe(self) -> ProbeResult | None:
        """Return `probe.json`, if the probe has run."""
        return self._model(PROBE, ProbeResult, manifest.FORMAT)

    def summary(self) -> Summary | None:
        """Return `summary.json`, if the run is complete."""
        found = self._model(SUMMARY, Summary, summary.FORMAT)
        return found and found.model_copy(update={"run": self.url})  # Folders get moved.

    def finished_summary(self) -> Summary:
        """Return `summary.json`. Raises StoreError if the run is not complete."""
        if found := self.summary():
            return found
        resume = f"fairpair resume {shlex.quote(self.url)}"
        raise StoreError(f"{self.url} is not complete. Finish it with: {resume}")

    def required(self, name: str) -> bytes:
        """Return a published file's bytes. Raises StoreError if it is missing."""
        if (data := self.folder.read(name)) is None:
            raise StoreError(f"{self.url}/{name} is missing. `fairpair report --rescore` makes it.")
        return data

    def save(self, name: str, model: BaseModel, lean: bool = False) -> None:
        """Write a model as JSON; if `lean`, with only the fields that were set."""
        text = model.model_dump_json(indent=2, exclude_unset=lean)
        self.folder.write(name, f"{text}\n".encode())

    def attempts(self, under: str = "episodes") -> list[str]:
        """Return the paths of the stored event logs, sorted."""
        return [name for name in self.folder.files(under) if name.endswith(f"/{_LOG}")]

    def events(self, attempt: str) -> list[Event]:
        """Return an attempt's events. Raises BrokenLog."""
        if (data := self.folder.read(attempt)) is None:
            raise BrokenLog("it is missing")
        return load_log(data, self.url)

    def _model(self, name: str, model: type[M], newest: int) -> M | None:
        if (data := self.folder.read(name)) is None:
            return None
        content = jsontext.try_loads(data)
        stored = content.get("format") if isinstance(content, dict) else None
        if isinstance(stored, int) and stored > newest:
            raise BadInput(f"{self.url}/{name} has format {stored}. Upgrade fairpair to open it.")
        unknown: set[str] = set()
        try:
            found: M = known_part(model, content, name, unknown)
        except ValidationError as error:
            first = error.errors()[0]
            at = ".".join(map(str, first["loc"]))
            raise BadInput(f"{self.url}/{name} is damaged: {at}: {first['msg']}.") from None
        warn_of(unknown, self.url)
        return found
