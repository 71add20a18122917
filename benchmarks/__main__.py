"""`python -m benchmarks [NAME...]`: the speed benchmarks, as Markdown tables. Linux only."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from fairpair.system.telemetry import NO_TELEMETRY

NAMES = (
    "beside_inspect",
    "added_time",
    "under_load",
    "growth",
    "start",
    "replay",
    "audit",
    "many_episodes",
)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark {unknown.pop()}. There are: {', '.join(NAMES)}.")
    os.environ.update(NO_TELEMETRY)
    os.environ["PREFECT_API_URL"] = ""  # a temporary server, even beside a `fairpair up`
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = cpu[1] if cpu else platform.machine()
    print(f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}")
    failed = [name for name in names or NAMES if not _passes(name)]
    if failed:
        sys.exit(f"These failed or missed a target: {', '.join(failed)}.")


def _passes(name: str) -> bool:
    """Run a benchmark in its own process, since a child's peak memory starts at its parent's."""
    print(f"\n## {name} (scripted model; load before: {os.getloadavg()[0]:.1f})", flush=True)
    code = f"from benchmarks.{name} import main; main()"
    return subprocess.run([sys.executable, "-c", code]).returncode == 0


main(sys.argv[1:])
