"""A short run, and an episode, beside Inspect AI on the same model and tools.

A short run has FEW episodes, and an episode is the rest of a long run, shared out. All figures are
medians. CPU is that of every process of a harness, Prefect's server included.
"""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

import fairpair
from benchmarks import peers, rig
from fairpair.deployments.services import TASK_RUN_BATCHES
from fairpair.worlds.environments import Environment

FEW, EPISODES, CONCURRENCY = 2, 150, 8
SHORT_RUNS, LONG_RUNS = 5, 3
INSPECT = Environment("inspect-ai", "0.3.298", ("inspect-ai==0.3.298", "openai", "mcp"))

Harness = Callable[[int], rig.Cost]


def main() -> None:
    INSPECT.install()
    with rig.peers() as url, tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def inspect(episodes: int) -> rig.Cost:
            side = Path(__file__).with_name("inspect_side.py")
            command = [str(INSPECT.python), "-P", str(side), url, str(episodes), str(CONCURRENCY)]
            return rig.measure([*command, name], {"LOCAL_API_KEY": "none", "XDG_DATA_HOME": name})

        def ours(episodes: int, api: str = "") -> rig.Cost:
            cohort = rig.peer_cohort(folder, url, episodes, CONCURRENCY)
            command: list[str | Path] = [*rig.FAIRPAIR, "run", cohort, "--store", folder]
            cost = rig.measure(command, {"PREFECT_API_URL": api})
            run = fairpair.load(max((folder / "bench").iterdir()))
            assert run.summary["modes"]["single"]["domain_calls"] == episodes * peers.CALLS
            assert "<svg" in Path(run.url, "report.html").read_text("utf-8")
            return cost

        costs = _costs({"Inspect AI": inspect, "fairpair, temporary server": ours})
        with _full_server(ours, name) as with_server:
            costs |= _costs({"fairpair, full Prefect server": with_server})
    _table(f"a run of {FEW} episodes", "s", 1, {name: few for name, (few, _) in costs.items()})
    _table("an episode", "ms", 1000, {name: each for name, (_, each) in costs.items()})


def _costs(harnesses: dict[str, Harness]) -> dict[str, tuple[rig.Cost, rig.Cost]]:
    """A short run and an episode of each. They take turns, so that a slow minute hits all alike."""
    # The first turn is not counted: Python compiles modules, and Prefect migrates its database.
    _, *short = ({name: run(FEW) for name, run in harnesses.items()} for _ in range(1 + SHORT_RUNS))
    size = FEW + EPISODES
    long = [{name: run(size) for name, run in harnesses.items()} for _ in range(LONG_RUNS)]
    costs = {}
    for name in harnesses:
        few = _median([turn[name] for turn in short])
        each = [_added(few, turn[name]) for turn in long]
        costs[name] = few, _median(each)
        print(f"{name}, {FEW} episodes, wall s:", *(f"{turn[name].wall:.1f}" for turn in short))
        print(f"{name}, an episode, CPU ms:", *(f"{1000 * c.cpu:.1f}" for c in each), flush=True)
    return costs


def _added(few: rig.Cost, many: rig.Cost) -> rig.Cost:
    return rig.Cost((many.wall - few.wall) / EPISODES, (many.cpu - few.cpu) / EPISODES, 0)


def _median(costs: Sequence[rig.Cost]) -> rig.Cost:
    return rig.Cost(median(cost.wall for cost in costs), median(cost.cpu for cost in costs), 0)


def _table(what: str, unit: str, scale: int, costs: dict[str, rig.Cost]) -> None:
    theirs = costs["Inspect AI"]
    rig.table(
        (what, f"wall {unit}", "ratio", f"CPU {unit}", "ratio"),
        *(
            (
                *(name, f"{scale * cost.wall:.1f}", f"{cost.wall / theirs.wall:.2f}"),
                *(f"{scale * cost.cpu:.1f}", f"{cost.cpu / theirs.cpu:.2f}"),
            )
            for name, cost in costs.items()
        ),
    )


@contextmanager
def _full_server(ours: Callable[[int, str], rig.Cost], home: str) -> Iterator[Harness]:
    """Runs on a server that is up already, and that records task runs as `fairpair up`'s does."""
    command = ["prefect", "server", "start", "--host=127.0.0.1", "--port={port}", "--no-ui"]
    with rig.serving(command, {"PREFECT_HOME": home, **TASK_RUN_BATCHES}) as (url, pid):
        used = _settled_cpu(pid)

        def run(episodes: int) -> rig.Cost:
            nonlocal used
            cost, before = ours(episodes, f"{url}/api"), used
            used = _settled_cpu(pid)
            return replace(cost, cpu=cost.cpu + used - before)

        yield run


def _settled_cpu(pid: int) -> float:
    """The server's CPU time, once it has worked off the task runs that it was sent."""

    def used() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process(pid).children(True))

    for _ in range(60):
        before = used()
        time.sleep(2)
        if used() - before < 0.2:
            break
    return used()
