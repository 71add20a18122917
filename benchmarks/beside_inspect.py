"""CPU and wall time for an episode, beside Inspect AI on the same model and tools.

Start-up is what a run of FEW episodes costs; an episode is the rest of a longer run, shared out.
"""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import psutil

import fairpair
from benchmarks import peers, rig
from fairpair.worlds.environments import Environment

FEW, EPISODES, CONCURRENCY = 2, 200, 8
INSPECT = Environment("inspect-ai", "0.3.298", ("inspect-ai==0.3.298", "openai", "mcp"))


def main() -> None:
    INSPECT.install()
    with rig.peers() as url, tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def inspect(episodes: int) -> rig.Cost:
            side = Path(__file__).with_name("inspect_side.py")
            command = [str(INSPECT.python), "-P", str(side), url, str(episodes), str(CONCURRENCY)]
            return rig.measure([*command, name], {"LOCAL_API_KEY": "none", "XDG_DATA_HOME": name})

        def ours(episodes: int, env: dict[str, str] | None = None) -> rig.Cost:
            cohort = rig.peer_cohort(folder, url, episodes, CONCURRENCY)
            cost = rig.measure([*rig.FAIRPAIR, "run", cohort, "--store", folder], env)
            totals = fairpair.load(max((folder / "bench").iterdir())).summary["modes"]["single"]
            assert totals["domain_calls"] == episodes * peers.CALLS
            return cost

        inspect(1)  # Python compiles its modules on their first use.
        rows = {"Inspect AI": _split(inspect), "fairpair, temporary server": _split(ours)}
        command = ["prefect", "server", "start", "--host=127.0.0.1", "--port={port}", "--no-ui"]
        with rig.serving(command, {"PREFECT_HOME": name}) as (api, pid):

            def with_server(episodes: int) -> rig.Cost:
                before = _settled_cpu(pid)
                cost = ours(episodes, {"PREFECT_API_URL": f"{api}/api"})
                return replace(cost, cpu=cost.cpu + _settled_cpu(pid) - before)

            with_server(FEW)  # The server builds its routes on their first use.
            rows["fairpair, full Prefect server"] = _split(with_server)
    theirs = rows["Inspect AI"][1]
    rig.table(
        ("harness", "CPU ms an episode", "ratio", "wall ms an episode", "ratio", "start-up CPU s"),
        *(
            (
                *(name, f"{1000 * each.cpu:.0f}", f"{each.cpu / theirs.cpu:.2f}"),
                *(f"{1000 * each.wall:.0f}", f"{each.wall / theirs.wall:.2f}", f"{start.cpu:.1f}"),
            )
            for name, (start, each) in rows.items()
        ),
    )


def _split(run: Callable[[int], rig.Cost]) -> tuple[rig.Cost, rig.Cost]:
    few, many = run(FEW), run(FEW + EPISODES)
    return few, rig.Cost((many.wall - few.wall) / EPISODES, (many.cpu - few.cpu) / EPISODES, 0)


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
