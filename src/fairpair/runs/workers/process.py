"""The run's end of one worker process."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from multiprocessing import Pipe
from pathlib import Path

from fairpair.episode.prepare.keys import agents_withheld
from fairpair.episode.stack import Stack
from fairpair.runs.player import Played
from fairpair.runs.schedule import Slot
from fairpair.system import processes
from fairpair.system.channel import Channel
from fairpair.system.service import Service

_COMMAND = ("python", "-P", "-m", "fairpair.runs.workers.child")
_STOP_SECONDS = 15.0

log = logging.getLogger(__name__)


class WorkerProcess:
    """Making one starts it. It takes episodes while it is `ready`."""

    def __init__(self, stack: Stack, run: str, on_halt: Callable[[str], None]) -> None:
        self.ready = self.failed = False
        self.settled = threading.Event()  # set once it is ready, or never will be
        self._stopping = False
        ours, theirs = Pipe()
        with theirs:
            # Keys go down the pipe, since others may read a process's first environment.
            self._service = Service(
                [*_COMMAND, str(theirs.fileno())],
                Path(),
                processes.environment(agents_withheld(stack.cohort)),
                pass_fds=[theirs.fileno()],
            )
        self._channel = Channel(ours)
        handlers: dict[str, Callable[..., object]] = {
            "ready": self._become_ready,
            "reserve": stack.limiter.reserve,
            "halt": on_halt,
            "log": lambda name, level, text: logging.getLogger(name).log(level, "%s", text),
        }

        def attend() -> None:
            try:
                with suppress(OSError):
                    ours.send(
                        (dict(os.environ), stack.cohort, run, stack.fingerprint, stack.policy)
                    )
                self._channel.serve(handlers)
            finally:
                self._ended()

        # In the caller's context, its log lines reach the flow run.
        self._thread = threading.Thread(target=copy_context().run, args=[attend], daemon=True)
        self._thread.start()

    def play(self, slot: Slot, last_try: bool) -> Played:
        """Play an episode there. Raises ChannelClosed if the process ends first."""
        played: Played = self._channel.ask("play", slot, last_try).result()
        return played

    def halt(self, reason: str) -> None:
        """End its episodes, and any that start later."""
        if self.ready:
            self._channel.tell("halt", reason)

    def stop(self) -> None:
        """Tell it to end its episodes and leave."""
        self._stopping = True
        if self.ready:
            self._channel.tell("stop")
        else:
            self._service.process.terminate()

    def join(self) -> None:
        """Wait until it has left, or else end it."""
        self._thread.join(_STOP_SECONDS)
        processes.stop(self._service.process)
        self._thread.join()

    def _become_ready(self) -> None:
        self.ready = True
        self.settled.set()

    def _ended(self) -> None:
        started, self.ready, self.failed = self.ready, False, not self._stopping
        processes.stop(self._service.process)
        if self.failed:
            last_words = self._service.log_tail().rpartition("\n")[2]
            log.warning(
                "A worker process %s (%s). %s",
                "died" if started else "did not start",
                last_words or f"exit code {self._service.exit_code}",
                "Its episodes are played again." if started else "The run goes on without it.",
            )
        self._service.stop()
        self._channel.close()
        self.settled.set()
