"""The places in which services run. Episodes pass through each one at a time."""

import asyncio
import logging
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from fairpair.agents.services.process import ServiceProcess
from fairpair.episode.services.late_calls import EarlierEpisodes, QuietWindow
from fairpair.recorder.recording import Recording
from fairpair.recorder.server import Recorder
from fairpair.spec.cohort import Cohort
from fairpair.system import network, templates
from fairpair.system.errors import WorldError

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Place:
    """One process, or a service that the user started, with the token in its URLs."""

    token: str = field(default_factory=lambda: secrets.token_hex(16))
    values: dict[str, str] = field(default_factory=dict)  # of its templates
    process: ServiceProcess | None = None
    listing: Recording | None = None  # what answers MCP between episodes
    owner: tuple[str, bool] | None = None  # the process's mode, and whether it is the probe's
    listed: object = None  # the tools and the instructions that the process was given
    earlier: EarlierEpisodes = field(default_factory=EarlierEpisodes)
    quiet: QuietWindow | None = None  # of its last episode's mode
    case: str = ""  # of its last episode
    settled: bool = True  # False from an instruction until the service has gone quiet
    last_call: float = 0.0

    def refused(self, what: str) -> None:
        """Note a call that came while no episode was there."""
        pause, self.last_call = time.monotonic() - self.last_call, time.monotonic()
        if self.quiet is None:
            log.warning("Before any episode, the service called %s. That was refused.", what)
        elif self.settled:  # Otherwise its episode was cut short, and has ended on that.
            self.quiet.longest = max(self.quiet.longest, pause)
            self.missed(f"called {what} {pause:.1f} s after its last work on case {self.case}")

    def missed(self, what: str) -> None:
        """Note that the service was still at work when its episode had ended."""
        assert self.quiet is not None
        if not self.quiet.missed:
            log.warning("The service %s, so that episode's tokens are too few.", what)
            self.quiet.missed.append(what)


class Places:
    """Hands out a cohort's places, from any thread. `external` is that of users' own services."""

    def __init__(self, cohort: Cohort, recorder: Recorder, external: Place) -> None:
        self.recorder = recorder
        self.quiet_windows = {
            n: QuietWindow(m.service.quiet_seconds) for n, m in cohort.modes.items() if m.service
        }
        self.answered: set[str] = set()  # the modes whose service has worked
        self.warned: set[str] = set()
        self._cohort = cohort
        self._free: defaultdict[object, list[Place]] = defaultdict(list, {None: [external]})
        self._turns: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)
        self._all: set[Place] = set()
        self._lock = threading.Lock()

    @contextmanager
    def taken(self, mode: str) -> Iterator[Place]:
        """Give a free place for a mode, after a wait if its address has room for only one."""
        address = self._only_address(mode)
        key = mode if address is False else address
        with self._lock:
            turn = threading.Lock() if address is False else self._turns[key]
        with turn:
            with self._lock:
                place = self._free[key].pop() if self._free[key] else Place()
                self._all.add(place)
            try:
                yield place
            finally:
                with self._lock:
                    self._free[key].append(place)

    async def stop_process(self, place: Place) -> None:
        """Stop a place's process, if it has one of ours."""
        if process := place.process:
            self.recorder.standbys.pop(place.token, None)
            with suppress(WorldError):  # A sandbox that never came up has been reported.
                await process.stop()
            place.process = None

    async def close(self) -> None:
        """Stop every process."""
        await asyncio.gather(*map(self.stop_process, list(self._all)))

    def _only_address(self, name: str) -> object:
        """What the mode shares with others: None for the fixed URLs, a port, or else False."""
        mode = self._cohort.modes[name]
        assert mode.service is not None
        if mode.is_external:
            return None
        if "port" in templates.names_in(mode.service.url):
            return False
        return network.address_of(mode.service.url)[1]
