"""What the speed benchmarks share: servers, cohorts, and the cost of a whole process tree."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from fairpair.system import network, processes

FAIRPAIR = (sys.executable, "-m", "fairpair")


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak_mib: float  # of all its processes together, sampled twice a second


def measure(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Cost:
    """Run a command. Its CPU includes each process that it waited for, as fairpair does for all."""
    with tempfile.TemporaryFile() as log:
        began, peak = time.monotonic(), 0
        process = subprocess.Popen(
            command, env={**os.environ, **(env or {})}, stdout=log, stderr=log
        )
        root, due = psutil.Process(process.pid), 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if time.monotonic() > due:
                due = time.monotonic() + 0.5
                with suppress(psutil.Error):
                    tree = (root, *root.children(recursive=True))
                    peak = max(peak, sum(member.memory_info().rss for member in tree))
            time.sleep(0.01)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        if process.returncode:
            sys.exit(f"{command} exited {process.returncode}:\n{processes.tail(log)}")
    return Cost(time.monotonic() - began, ended[2].ru_utime + ended[2].ru_stime, peak / 2**20)


@contextmanager
def serving(
    command: Sequence[str], env: Mapping[str, str] | None = None
) -> Iterator[tuple[str, int]]:
    """Start `command` with a free port for `{port}`. Gives its URL and process id."""
    with network.free_port() as port:
        process = subprocess.Popen(
            processes.supervised([word.replace("{port}", str(port)) for word in command]),
            env={**processes.environment(), **(env or {})},
            stdout=subprocess.DEVNULL,
        )
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", process.pid
        finally:
            processes.stop(process)


@contextmanager
def peers(delay: float = 0.0) -> Iterator[str]:
    with serving(["python", "-m", "benchmarks.peers", "{port}", str(delay)]) as (url, _):
        yield url


def peer_cohort(folder: Path, url: str, cases: int, concurrency: int) -> Path:
    """One built-in agent on the peers: an episode is 11 model calls and 10 tool calls."""
    rows = ({"id": f"c{n}", "instruction": f"Read the first records, {n}."} for n in range(cases))
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "cohort.toml").write_text(f"""
        name = "bench"
        concurrency = {concurrency}
        world.kind = "mcp"
        world.url = "{url}/mcp?episode={{episode}}"
        world.cases = "cases.jsonl"
        world.judge.tool = "evaluate"
        model = {{ base_url = "{url}/v1", name = "m" }}
        modes.single = {{ shape = "single", agent = "single" }}
    """)
    return folder / "cohort.toml"


def table(*rows: Sequence[object]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    print("", lines[0], "|---" * len(rows[0]) + "|", *lines[1:], sep="\n", flush=True)
