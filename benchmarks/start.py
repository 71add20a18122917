"""How soon commands answer: the median of five runs, beside an empty Python."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import rig
from fairpair.system.folders import DEMO_COHORT


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        bad = Path(name, "bad.toml")
        bad.write_text(DEMO_COHORT.read_text().replace("seconds", "secnds"))
        # What it is, its command, and the text on standard error to stop at, if not its exit.
        commands = [
            ("`python -c pass`", [sys.executable, "-c", "pass"], None),
            ("`fairpair --help`", [*rig.FAIRPAIR, "--help"], None),
            ("a mistyped cohort key", [*rig.FAIRPAIR, "run", str(bad)], None),
            ("a probe of the demo", [*rig.FAIRPAIR, "probe", str(DEMO_COHORT)], None),
            ("first progress of a run", [*rig.FAIRPAIR, "run", "--store", name], "0 of 60"),
            ("a run's stack is up", [*rig.FAIRPAIR, "run", "--store", name], "Run folder"),
        ]
        medians = {
            label: statistics.median(_seconds(command, sign) for _ in range(5))
            for label, command, sign in commands
        }
    bare = next(iter(medians.values()))
    rows = (
        (label, f"{seconds:.2f}", f"{seconds / bare:.0f}") for label, seconds in medians.items()
    )
    rig.table(("command", "s", "times an empty Python"), *rows)


def _seconds(command: list[str], sign: str | None) -> float:
    began = time.monotonic()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        seen = any(sign and sign in line for line in process.stderr or ())
        seconds = time.monotonic() - began
        process.terminate()
        process.communicate()
    assert seen or not sign
    return seconds
