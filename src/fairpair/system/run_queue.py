"""How long processes waited for a core, from Linux's scheduler statistics."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from fairpair.system.delays import CpuWait


class RunQueue:
    """Follows the threads of some process trees. Outside Linux it sees none."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[float, float]] = {}

    def since_last(self, roots: Iterable[int]) -> CpuWait:
        """Return what the trees ran and waited since the last call."""
        found, now = CpuWait(), dict(thread for root in roots for thread in _threads(str(root)))
        for thread, (ran, waited) in now.items():
            ran_before, waited_before = self._last.get(thread, (0.0, 0.0))
            found.ran += ran - ran_before
            found.total += waited - waited_before
            found.longest = max(found.longest, waited - waited_before)
        self._last = now
        return found


def _threads(process: str) -> Iterator[tuple[str, tuple[float, float]]]:
    with suppress(OSError):  # It has ended.
        for thread in os.listdir(f"/proc/{process}/task"):  # noqa: PTH208
            with suppress(OSError):
                ran, waited, _ = _words(f"/proc/{process}/task/{thread}/schedstat")
                yield thread, (int(ran) / 1e9, int(waited) / 1e9)
                for child in _words(f"/proc/{process}/task/{thread}/children"):
                    yield from _threads(child.decode())


def _words(path: str) -> list[bytes]:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read().split()
