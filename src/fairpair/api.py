"""`fairpair.run`, `fairpair.load` and `fairpair.list_runs`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpair.results.tables import from_csv
from fairpair.store import DEFAULT_STORE, open_folder
from fairpair.store.run_folder import EPISODES, PAIRS, RunFolder

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Run:
    """A stored run: `summary.json`, `episodes.csv` and `pairs.csv`."""

    url: str
    summary: dict[str, Any]
    episodes: "pd.DataFrame"
    pairs: "pd.DataFrame"

    def texts(self) -> "pd.DataFrame":
        """Return each episode's instruction, answer, reasons and conversation, by its row."""
        from fairpair.store.reading import episode_texts

        return episode_texts(RunFolder.existing(self.url), self.episodes)

    def events(self, case: str, mode: str, trial: int = 1) -> list[dict[str, Any]]:
        """Return an episode's events as plain data. Findings cite them by their place here."""
        from fairpair.store.reading import episode_events

        return episode_events(RunFolder.existing(self.url), self.episodes, (case, mode, trial))


def run(cohort: str | Path, store: str | Path = DEFAULT_STORE) -> Run:
    """Run a cohort file. A closed gate is a result too: see `summary["gate"]["open"]`."""
    from fairpair.flows.launch import Launcher
    from fairpair.spec.load import load_cohort

    loaded = load_cohort(cohort)
    with Launcher() as launcher:
        from fairpair.runs.plan import plan_run
        from fairpair.tasks.blocks import fill_keys

        fill_keys(loaded, store)
        result = launcher.launch(plan_run(loaded, store))
    return load(result.summary.run)


def load(run: str | Path) -> Run:
    """Open a complete run by its folder's path or S3 URL."""
    folder = RunFolder.existing(run)
    summary = folder.finished_summary().model_dump(mode="json")
    episodes, pairs = (from_csv(folder.required(name)) for name in (EPISODES, PAIRS))
    return Run(folder.url, summary, episodes, pairs)


def list_runs(store: str | Path = DEFAULT_STORE) -> "pd.DataFrame":
    """Return a row for each run in a store or in one cohort's folder, the oldest first."""
    from fairpair.store.reading import run_table

    return run_table(open_folder(store))
