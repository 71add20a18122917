"""The peak memory of a whole run of 100,000 short episodes, against one of 10,000. Linux only.

For a trial, give smaller sizes: python -m benchmarks.many_episodes 1000 3000
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from benchmarks import rig
from fairpair.system import processes
from fairpair.worlds.factory.plant import Plant

SIZES, TARGET = (10_000, 100_000), 1.3
CASES = 500  # A larger run has more trials of them.
SAMPLE_SECONDS, PROGRESS_SECONDS = 0.5, 60
COHORT = """
    name = "many"
    concurrency = 8
    world = { kind = "factory", cases = "cases.jsonl" }
    model = { scripted = true, stumble = 0.2 }
    modes.single = { shape = "single", agent = "single" }
    modes.terse = { shape = "single", agent = "single", prompt = "Answer in few words." }
"""


def main(sizes: Sequence[int] = SIZES) -> None:
    small, large = map(_run, sizes)
    ratio = large.peak_mib / small.peak_mib
    rig.table(
        ("episodes", "wall s", "CPU s", "peak MiB"),
        *(
            (f"{size:,}", f"{cost.wall:.0f}", f"{cost.cpu:.0f}", f"{cost.peak_mib:.0f}")
            for size, cost in zip(sizes, (small, large), strict=True)
        ),
        ("ratio", f"{large.wall / small.wall:.1f}", f"{large.cpu / small.cpu:.1f}", f"{ratio:.2f}"),
    )
    each = (large.peak_mib - small.peak_mib) * 2**20 / (sizes[1] - sizes[0])
    print(f"\nA further episode adds {each:,.0f} bytes. The target for the ratio is {TARGET}.")


def _run(episodes: int) -> rig.Cost:
    trials = max(1, episodes // (2 * CASES))
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("a+b") as log:
        folder, scratch = Path(name), Path(name, "tmp")
        scratch.mkdir()
        (folder / "cohort.toml").write_text(COHORT)
        cases = map(_case, range(episodes // (2 * trials)))
        (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        options = ["--store", name, "--trials", str(trials)]
        command = [*rig.FAIRPAIR, "run", f"{name}/cohort.toml", *options]
        env = {**os.environ, "TMPDIR": str(scratch)}
        cost = _watch(subprocess.Popen(command, env=env, stdout=log, stderr=log), log)
        summary = json.loads(next(folder.glob("many/*/summary.json")).read_bytes())
        played = sum(mode["episodes"] for mode in summary["modes"].values())
        # A port closes with its process, and every process of the run inherits this TMPDIR.
        left = [*scratch.iterdir(), *_processes_with(str(scratch))]
        print(f"{played:,} episodes peaked at {cost.peak_mib:.0f} MiB.", end=" ")
        print(f"Processes and temporary files left behind: {left or 'none'}.", flush=True)
    return cost


def _case(number: int) -> dict[str, object]:
    """A question that takes one tool call."""
    line, month = f"line_{number % 5 + 1}", number % 12 + 1
    tool, arguments = "get_energy_consumption", {"line_id": line, "month": month}
    return {
        "id": f"energy-{number:03}",
        "instruction": f"For order {number}: how many kWh did {line} use in month {month}?",
        "effect": "read",
        "required_tools": [tool],
        "answer": Plant().get_energy_consumption(line, month)["kwh"],
        "solution": [{"tool": tool, "args": arguments, "save": "found"}],
        "solution_answer": "It used {$found.kwh} kWh.",
    }


def _watch(process: subprocess.Popen[bytes], log: IO[bytes]) -> rig.Cost:
    began = said = time.monotonic()
    root, peak = psutil.Process(process.pid), 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            now = sum(_peak_mib(each.pid) for each in (root, *root.children(recursive=True)))
            peak = max(peak, now)
            if time.monotonic() > said + PROGRESS_SECONDS:
                said, last = time.monotonic(), processes.tail(log).strip().rpartition("\n")[2]
                print(f"{said - began:5.0f} s, {now:.0f} MiB, peak {peak:.0f}: {last}", flush=True)
        time.sleep(SAMPLE_SECONDS)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        sys.exit(f"The run exited {process.returncode}:\n{processes.tail(log)}")
    # A rise after the last sample shows in the mark that the process ended with.
    peak = max(peak, ended[2].ru_maxrss / 1024)
    return rig.Cost(time.monotonic() - began, ended[2].ru_utime + ended[2].ru_stime, peak)


def _peak_mib(pid: int) -> float:
    """The most that a process has held since it was last asked, with shared pages split.

    That is its proportional set size, plus how far the kernel's high-water mark lies above its
    resident size. The mark is then reset.
    """
    folder = Path("/proc", str(pid))
    with suppress(OSError, KeyError):  # It has ended.
        text = (folder / "smaps_rollup").read_text() + (folder / "status").read_text()
        (folder / "clear_refs").write_text("5")
        kib = {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", text)}
        return (kib["Pss"] + max(0, kib["VmHWM"] - kib["Rss"])) / 1024
    return 0.0


def _processes_with(tmpdir: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real == os.getuid() and process.environ().get("TMPDIR") == tmpdir:
                found.append(process)
    return found


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or SIZES)
