import resource
import subprocess
import sys
from pathlib import Path

import pytest

GIB = 1 << 30
CHOSEN = " or ".join(
    (
        "limit",
        "flood",
        "crowded",
        "oversized",
        "too_many",
        "too_deep",
        "too_large",
        "past_",
        "swells",
    )
)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_limits_hold_with_little_memory_and_time():
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * GIB, 2 * GIB))
        resource.setrlimit(resource.RLIMIT_CPU, (180, 180))

    options = ["-q", "-m", "not full and not services", "-k", CHOSEN, "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=Path(__file__).parents[2],
        preexec_fn=cap,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]
