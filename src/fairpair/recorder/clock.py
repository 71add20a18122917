"""An episode's own time, which leaves out start-up and waits for the provider."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self) -> None:
        self._started: float | None = None
        self._excused = 0.0
        self._excused_until = 0.0
        self._pauses = 0

    @property
    def running(self) -> bool:
        return self._started is not None

    def start(self) -> None:
        if self._started is None:
            self._started = self._excused_until = time.monotonic()

    def seconds(self) -> float:
        if self._started is None:
            return 0.0
        now = self._excused_until if self._pauses else time.monotonic()
        return now - self._started - self._excused

    @contextmanager
    def paused(self, since: float) -> Iterator[None]:
        """Leave out the time from `since` to the end of the block. Pauses may overlap."""
        self._excuse(self._excused_until if self._pauses else max(since, self._excused_until))
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._excuse(self._excused_until)

    def _excuse(self, since: float) -> None:
        self._excused_until = time.monotonic()
        self._excused += self._excused_until - since
