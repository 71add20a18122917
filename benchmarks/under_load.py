"""Runs on a model that takes 1 s, with 64 episodes at once and with one at a time."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fairpair
from benchmarks import peers, rig
from fairpair.api import Run
from fairpair.store.run_folder import RunFolder

WIDE, WAVES, CANARY, RUNS = 64, 3, 2, 3
STARTER_TRIALS = 22  # of 3 cases in 2 modes, which makes two waves


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        rows = [*_built_in(Path(name)), *_starter(Path(name, "starter"))]
    rig.table(
        (
            *("agent", "seconds, one at a time", f"seconds, {WIDE} at once", "delay left out"),
            *("worst episode", "withheld"),
        ),
        *rows,
    )


def _built_in(folder: Path) -> Iterator[tuple[str, ...]]:
    with rig.peers(delay=1.0) as url:
        alone = _run(rig.peer_cohort(folder, url, CANARY, 1))
        cohort = rig.peer_cohort(folder, url, CANARY + WAVES * WIDE, WIDE)
        runs = sorted((_run(cohort) for _ in range(RUNS)), key=_wall)
    print("Wall s of each run:", *(f"{_wall(run):.1f}" for run in runs))
    wide = runs[RUNS // 2]
    wall, ideal = _wall(wide), WAVES * (peers.CALLS + 1)
    rig.table(
        ("1 s a model call", "ideal s", "median wall s", "ratio"),
        (f"{WAVES * WIDE} episodes, {WIDE} at once", ideal, f"{wall:.1f}", f"{wall / ideal:.3f}"),
    )
    yield from _compared("built-in", alone, wide)


def _wall(run: Run) -> float:
    """Seconds from the end of the canary to the last stored episode, through the whole flow."""
    logs = RunFolder.existing(run.url).attempts()
    stored = sorted(Path(run.url, log).stat().st_mtime for log in logs)
    return stored[-1] - stored[CANARY - 1]


def _starter(folder: Path) -> Iterator[tuple[str, ...]]:
    """Each episode starts a Python for its agent and another for its world."""
    subprocess.run([*rig.FAIRPAIR, "init", folder], check=True, capture_output=True)
    cohort = folder / "cohort.toml"
    model = ["python", "-m", "fairpair.scripted", str(folder / "cases.jsonl"), "--delay", "1"]
    with rig.serving([*model, "--port", "{port}"]) as (url, _):
        text = cohort.read_text().replace("scripted = true", f'base_url = "{url}/v1"\nname = "m"')
        cohort.write_text(text.replace("concurrency = 4", "concurrency = 1"))
        alone = _run(cohort)
        cohort.write_text(text.replace("concurrency = 4", f"concurrency = {WIDE}"))
        wide = _run(cohort, "--trials", str(STARTER_TRIALS))
    yield from _compared("command", alone, wide)


def _run(cohort: Path, *options: str) -> Run:
    store = Path(tempfile.mkdtemp(dir=cohort.parent))
    rig.measure([*rig.FAIRPAIR, "run", cohort, "--store", store, *options])
    return fairpair.load(next(store.glob("*/*/summary.json")).parent)


def _compared(label: str, alone: Run, wide: Run) -> Iterator[tuple[str, ...]]:
    """Each episode is held against those that made as many model calls, one at a time."""
    keys = ["mode", "model_calls"]
    true = alone.episodes.groupby(keys)["seconds"].mean().rename("true")
    for mode, rows in wide.episodes.join(true, on=keys).groupby("mode"):
        shown = rows.dropna(subset="seconds")
        errors = shown["seconds"] / shown["true"] - 1
        yield (
            f"{label}, {mode}",
            f"{(shown if len(shown) else rows)['true'].mean():.2f}",
            f"{shown['seconds'].mean():.2f}" if len(shown) else "withheld",
            f"{rows['harness_seconds'].mean():.2f}",
            f"{max(errors, key=abs):+.1%}" if len(shown) else "",
            f"{len(rows) - len(shown)} of {len(rows)}",
        )
