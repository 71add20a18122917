"""A run's processes on this machine: its own, and workers once that is short of CPU."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Self

from fairpair.episode.stack import Stack
from fairpair.runs.player import Played, Player
from fairpair.runs.schedule import Slot
from fairpair.runs.workers.joining import shared_state
from fairpair.runs.workers.process import WorkerProcess
from fairpair.runs.workers.shortage import CpuSample, is_short
from fairpair.system.channel import ChannelClosed
from fairpair.system.cores import usable_cores
from fairpair.system.errors import Interrupted

_SAMPLE_SECONDS = 2.0
_IMPORT_SECONDS = 60.0

log = logging.getLogger(__name__)


class ProcessPool:
    """Plays each episode in the least busy process, from any thread, and stores it from this one.

    `episodes` is the number that the run has yet to play.
    """

    def __init__(
        self, stack: Stack, run: str, store: Callable[[str, bytes], None], episodes: int
    ) -> None:
        self._stack = stack
        self._run = run
        self._left = episodes
        self._player = Player(stack, store, on_halt=self._halt_workers)
        self._workers: list[WorkerProcess] = []
        # In both, None is this process.
        self._playing: Counter[WorkerProcess | None] = Counter()
        self._homes: dict[tuple[str, int], WorkerProcess | None] = {}
        self._begun_here = 0
        self._thread_cpu = 0.0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None

    def __enter__(self) -> Self:
        cohort = self._stack.cohort
        fixed = cohort.runner.processes
        most = min(fixed or usable_cores(), self._stack.concurrency)
        if most > 1 and not fixed:
            watch = [self._watch, most]
            self._watcher = threading.Thread(target=copy_context().run, args=watch, daemon=True)
            self._watcher.start()
        elif most > 1 and self._left:
            try:
                self._grow(most)
                deadline = time.monotonic() + _IMPORT_SECONDS + cohort.world.startup_seconds
                for worker in self._workers:
                    worker.settled.wait(deadline - time.monotonic())
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if self._watcher:
            self._watcher.join()
        for worker in self._workers:
            worker.stop()
        for worker in self._workers:
            worker.join()

    def halt(self, reason: str) -> None:
        """End the episodes of every process, and any that start later."""
        self._player.halt(reason)

    def play(self, slot: Slot, last_try: bool) -> Played:
        """Play one episode, again if its worker dies. Raises WorldError as a `Player` does."""
        worker = self._take_place(slot)
        try:
            if worker is None:
                return self._play_here(slot, last_try)
            with suppress(ChannelClosed):
                played = worker.play(slot, last_try)
                assert played.unstored is not None
                return Played(played.score, self._player.store(played.score.log, played.unstored))
            worker.join()
        finally:
            with self._lock:
                self._playing[worker] -= 1
        if self._closed.is_set():
            raise Interrupted
        self._player.store_unrecorded(slot)
        return self.play(slot, last_try)

    def _play_here(self, slot: Slot, last_try: bool) -> Played:
        began = time.thread_time()
        played = self._player.play(slot, last_try)
        with self._lock:
            self._thread_cpu += time.thread_time() - began
        return played

    def _take_place(self, slot: Slot) -> WorkerProcess | None:
        """All modes of a case and trial go to one process, so that none gets a quieter one."""
        with self._lock:
            able: list[WorkerProcess | None] = [None]
            if not self._player.halted:
                able += [worker for worker in self._workers if worker.ready]
            key = slot.case, slot.trial
            if key not in self._homes or self._homes[key] not in able:
                least_busy = min(reversed(able), key=self._playing.__getitem__)
                self._homes[key] = None if self._player.would_test_reset(slot) else least_busy
            home = self._homes[key]
            if len(self._homes) > 2 * self._stack.concurrency:
                del self._homes[next(iter(self._homes))]
            self._playing[home] += 1
            self._begun_here += home is None
            self._left -= 1
            return home

    def _halt_workers(self, reason: str) -> None:
        for worker in self._workers:
            worker.halt(reason)

    def _grow(self, processes: int) -> bool:
        """Start workers until there are that many processes, and return whether that went well."""
        if shared := shared_state(self._stack):
            log.info("The run stays in one process, because its episodes share %s.", shared)
            return False
        log.info("Playing episodes in %d processes.", processes)
        try:
            while len(self._workers) + 1 < processes:
                self._workers.append(WorkerProcess(self._stack, self._run, self.halt))
        except OSError as error:
            log.warning("A worker process did not start (%s). The run goes on without it.", error)
            return False
        return True

    def _watch(self, most: int) -> None:
        """Double the processes whenever this one is short of CPU with only its share to play."""
        earlier = self._stack.loop_cpu()  # the probe's
        before = self._sample(earlier)
        while (count := len(self._workers) + 1) < most and not self._closed.wait(_SAMPLE_SECONDS):
            if any(worker.failed for worker in self._workers):
                return  # What ended one, such as a lack of memory, would end the next.
            now = self._sample(earlier)
            share = math.ceil(self._stack.concurrency / count) + len(self._stack.cohort.modes)
            spread = all(w.ready for w in self._workers) and self._playing[None] <= share
            short = spread and is_short(before, now, self._left, count)
            if short and not self._grow(min(2 * count, most)):
                return
            before = now

    def _sample(self, earlier_cpu: float) -> CpuSample:
        episode_cpu = self._stack.loop_cpu() + self._thread_cpu - earlier_cpu
        return CpuSample(time.monotonic(), time.process_time(), episode_cpu, self._begun_here)
