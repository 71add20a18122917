"""Lets a run that a program started end soon when its Prefect server is gone.

Prefect would retry every request for a minute and every event for some seconds, even at exit.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from queue import Empty

from prefect.client.orchestration import get_client
from prefect.context import SettingsContext, get_settings_context
from prefect.events.worker import EventsWorker
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, Settings, temporary_settings

_POLL_SECONDS = 3.0
_RESTART_SECONDS = 15.0  # A server that is back within this time misses no state of the flow run.
# They print each event that cannot be sent, and an event may hold a signed link.
_NOISY = ("prefect._internal.concurrency", "prefect.events.clients", "EventsWorker")

log = logging.getLogger(__name__)


@contextmanager
def outages_watched() -> Iterator[None]:
    """Inside the block, Prefect retries nothing while its server stays away."""
    done, away, outer = threading.Event(), threading.Event(), get_settings_context()
    settings = outer.settings.model_copy(deep=True)  # Prefect reads it anew at each try.
    # From the start, since Prefect may give an event up before the first check of the server.
    brief = _OneWarning()
    for name in _NOISY:
        logging.getLogger(name).addFilter(brief)
    with SettingsContext(profile=outer.profile, settings=settings):
        watch = _watch, settings, done, away, brief
        threading.Thread(target=copy_context().run, args=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            if away.is_set():
                _drop_events()
            if not brief.given:  # Otherwise more events may fail while the program ends.
                for name in _NOISY:
                    logging.getLogger(name).removeFilter(brief)


class _OneWarning(logging.Filter):
    """Puts one plain warning in the place of Prefect's complaints about events."""

    given = False

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        if not self.given:
            self.given = True
            log.warning(
                "Prefect could not send an event to its server. The run goes on and is stored, "
                "but some tasks may be missing in Prefect's UI. Check that the server is up and "
                "can be reached by websocket."
            )
        return False


def _watch(
    settings: Settings, done: threading.Event, away: threading.Event, brief: _OneWarning
) -> None:
    if done.wait(_POLL_SECONDS):
        return
    usual = settings.client.max_retries, settings.logging.to_api.enabled
    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}), get_client(sync_client=True) as api:
        while not done.wait(_POLL_SECONDS):
            # A connection that the server has just closed as idle fails once.
            if not (api.api_healthcheck() and api.api_healthcheck()) or done.is_set():
                continue
            log.warning(
                "The Prefect server at %s does not answer. The run goes on and is stored, but "
                "Prefect's view of it will be incomplete.",
                settings.api.url,
            )
            deadline = time.monotonic() + _RESTART_SECONDS
            brief.given = True
            while api.api_healthcheck():
                if time.monotonic() > deadline:
                    settings.client.max_retries, settings.logging.to_api.enabled = 0, False
                    away.set()
                    _drop_events()
                if done.wait(1):
                    return
            away.clear()
            settings.client.max_retries, settings.logging.to_api.enabled = usual
            brief.given = False


def _drop_events() -> None:
    """Empty the queues of Prefect's event workers, which have no public way to do so."""
    for worker in list(EventsWorker._instances.values()):  # type: ignore[misc]
        with suppress(Empty):
            while isinstance(worker, EventsWorker):
                if (event := worker._queue.get_nowait()) is None:
                    worker._queue.put_nowait(None)  # Its signal to stop.
                    break
                worker._on_item_dropped(event)
                worker._queue.task_done()
