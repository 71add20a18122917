"""A flow run's Logs tab: our own lines and the run's progress, without Prefect's tracebacks."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from uuid import UUID

from prefect.context import FlowRunContext
from prefect.logging import get_run_logger
from prefect.logging.handlers import APILogHandler

from fairpair.runs import progress
from fairpair.system.errors import FairpairError
from fairpair.tasks.artifacts import Artifacts

_CARD_SECONDS = 2.0
_LEAST_LINE_SECONDS = 10.0
_LAST_COUNT_SECONDS = 30.0  # how long a server that is away may delay the end

_quieted: set[str] = set()


def tell(text: str, level: int = logging.INFO) -> None:
    """Write a line in the UI alone. The command line shows the same in its own way."""
    if FlowRunContext.get():
        get_run_logger().log(level, "%s", text)


@contextmanager
def forwarding() -> Iterator[None]:
    """Send fairpair's log lines to the flow run."""
    ours, handler = logging.getLogger("fairpair"), _RunLog()
    if ours.level == logging.NOTSET:
        ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    try:
        yield
    finally:
        ours.removeHandler(handler)


class _RunLog(APILogHandler):
    def emit(self, record: logging.LogRecord) -> None:
        if FlowRunContext.get():  # Our own background threads belong to no run.
            super().emit(record)


def quiet_prefect(flow_run: UUID) -> None:
    """Drop Prefect's lines that bury a flow run's own. It writes some after the flow returns."""
    _quieted.add(str(flow_run))
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_is_worth_reading)


def _is_worth_reading(record: logging.LogRecord) -> bool:
    if getattr(record, "flow_run_id", None) not in _quieted:
        return True
    if record.exc_info or record.exc_text:
        return not isinstance(sys.exception(), FairpairError)  # A bug keeps its traceback.
    # A task that is cancelled says that it crashed. The flow run's own line tells which it was.
    noise = ("Finished in state", *["Crash detected"] * (record.name == "prefect.task_runs"))
    return not str(record.msg).startswith(noise)


class ProgressCard:
    """Shows the count of episodes from a thread, so that a slow server holds up no episode."""

    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts = artifacts
        self._count: tuple[int, int] | None = None
        self._shown: tuple[int, int] | None = None

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Follow the run inside the block. Its last count is sent however the block ends."""
        done = threading.Event()
        sender = threading.Thread(
            target=copy_context().run, args=(self._follow, done), name="fairpair-card", daemon=True
        )
        sender.start()
        try:
            with progress.watching(self._note):
                yield
        finally:
            done.set()
            sender.join(_LAST_COUNT_SECONDS)

    def show(self, before: str = "") -> None:
        """Send the count as it is now, after some Markdown."""
        if count := self._count:
            text = f"{before}{count[0]:,} of {count[1]:,} episodes"
            if self._artifacts.put("progress", text, 100 * count[0] / count[1]):
                self._shown = count

    def _note(self, done: int, total: int) -> None:
        self._count = done, total

    def _follow(self, done: threading.Event) -> None:
        began = due = time.monotonic()
        last, told = False, None
        while not last:
            last, now = done.wait(_CARD_SECONDS), time.monotonic()
            if (count := self._count) and count != told and (last or now >= due):
                tell(f"{count[0]:,} of {count[1]:,} episodes are done.")
                # Lines thin out as the run gets older: a night of ten hours has about 75.
                told, due = count, now + max(_LEAST_LINE_SECONDS, (now - began) / 10)
            if self._count != self._shown:
                self.show()
