"""An episode's own time, which leaves out start-up, retries and the harness's delays."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from fairpair.system.delays import Delays, Span, Timing


class Clock:
    """Counts an episode's seconds from its first request. `limit` is its budget of them."""

    def __init__(self, limit: float | None = None) -> None:
        self.limit = limit
        self.waits: set[asyncio.Future[None]] = set()  # for a provider's next bytes
        self.held = False  # while a service starts, which no request of its own ends
        self.delays = Delays()
        self._active = 0.0
        self.stopped = asyncio.Event()  # set when the episode has ended
        self._started: float | None = None
        self._excused: list[Span] = []
        self._excused_seconds = 0.0
        self._excused_until = 0.0
        self._pauses = 0
        self._suspension: ExitStack | None = None

    @property
    def running(self) -> bool:
        """Whether it has been started, and is not suspended."""
        return self._started is not None and self._suspension is None

    @property
    def ticking(self) -> bool:
        """Whether it has been started, and is not paused."""
        return self._started is not None and not self._pauses

    def start(self) -> None:
        """Start it, unless it is running, and note that the agent is at work."""
        self._active = time.monotonic()
        if self._suspension is not None:
            self._suspension.close()
            self._suspension = None
        if self._started is None and not self.held:
            self._started = self._excused_until = time.monotonic()
            self._excused, self._excused_seconds = [], 0.0

    def suspend(self) -> None:
        """Leave out the time until the next `start`, in which the agent starts up again."""
        if self.running:
            self._suspension = ExitStack()
            self._suspension.enter_context(self.paused(time.monotonic()))

    def release(self) -> None:
        """Start a clock that was held."""
        self.held = False
        self.start()

    def seconds(self) -> float:
        """Return the time since the start, less the pauses. The harness's delays are in it."""
        if self._started is None:
            return 0.0
        now = self._excused_until if self._pauses else time.monotonic()
        return now - self._started - self._excused_seconds

    def timing(self) -> Timing:
        """Return the same without the harness's delays. It reads all requests, so it is slower."""
        if self._started is None:
            return Timing()
        under_way = [(self._excused_until, time.monotonic() + 1)] if self._pauses else []
        return self.delays.timing(self._started, [*self._excused, *under_way])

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

    def waiting(self) -> AbstractContextManager[None]:
        """Mark a wait for a provider, which is left out afterwards if it turns out a stall."""
        return in_flight(self.waits)

    def excuse_idle(self, since: float) -> None:
        """Leave out the time from `since` in which the agent did nothing else."""
        with self.paused(max(since, self._active)):
            pass

    def _excuse(self, since: float) -> None:
        self._excused_until = time.monotonic()
        self._excused.append((since, self._excused_until))
        self._excused_seconds += self._excused_until - since


@contextmanager
def in_flight(pending: set[asyncio.Future[None]]) -> Iterator[None]:
    """Keep a future in `pending` for as long as the block runs."""
    done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    pending.add(done)
    try:
        yield
    finally:
        pending.discard(done)
        done.set_result(None)
