"""Starting the flow from a program, on the configured, `up`'s or a temporary Prefect server.

A start is mostly imports, so three processes share them: the temporary server, a side process for
Great Expectations and the charts, and this one.
"""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Self, cast

from fairpair.flows.temporary_server import TemporaryServer
from fairpair.flows.up_record import announced_server
from fairpair.system.collector import collector_paused
from fairpair.system.cores import usable_cores
from fairpair.system.errors import FairpairError, Published
from fairpair.system.imports import import_uninterrupted
from fairpair.system.processes import keep_loopback_direct
from fairpair.system.side_process import SideProcess
from fairpair.system.telemetry import turn_off_telemetry

if TYPE_CHECKING:
    from fairpair.runs.plan import RunPlan
    from fairpair.runs.result import RunResult

# What the flow would import later, and this process has time for while a server starts.
_NEEDED_LATER = (
    "prefect.flow_engine",
    "prefect.task_engine",
    "fastapi.encoders",
    "pandas",
    "scipy.special",
    "fairpair.report.charts",
)
# The temporary server is of our own version, and nobody will read its logs.
_TEMPORARY_CLIENT = {
    "PREFECT_CLIENT_CSRF_SUPPORT_ENABLED": False,
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": False,
    "PREFECT_LOGGING_TO_API_ENABLED": False,
}

log = logging.getLogger(__name__)


class Launcher:
    """Enter it before a run is planned, and `launch` the plan. Leaving it stops what it started."""

    _first = True

    def __enter__(self) -> Self:
        turn_off_telemetry()
        keep_loopback_direct()
        self._temporary: TemporaryServer | None = None
        self._side: SideProcess | None = None
        with ExitStack() as self._stack:
            self._stack.callback(gc.unfreeze)
            self._importing = self._stack.enter_context(ExitStack())
            self._importing.enter_context(collector_paused())
            given = os.environ.get("PREFECT_API_URL")
            on_up = self._stack.enter_context(ExitStack())
            up = on_up.enter_context(announced_server()) if given is None else None
            if not given and not up:  # Only Prefect can say, later, whether a profile names one.
                self._temporary = self._stack.enter_context(TemporaryServer())
            # The server is needed first, so with no core to spare the side process starts later.
            if not self._temporary or usable_cores() > 2:
                self._start_side_process()
            if up and not _configured_server():  # It may hold the Secret blocks that a plan needs.
                log.info("Using the Prefect server of `fairpair up`: %s", up.removesuffix("/api"))
                self._use({"PREFECT_API_URL": up})
            else:
                on_up.close()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def launch(self, plan: "RunPlan") -> "RunResult":
        """Carry out a plan as a flow run. A published run is a result, even if its flow failed."""
        url = _configured_server()
        self._start_side_process()
        if url and self._temporary:
            self._temporary.stop()
        import_uninterrupted("fairpair.flows.cohort")
        if url:
            _check_reachable(url)
        else:
            self._use_temporary()
        self._importing.close()
        if self._side:
            self._side.prepare("fairpair.report.drawing:start_vega")
        with _quiet_console():
            try:
                return _run_flow(plan)
            except Published as failed:
                result: RunResult = failed.result
                return result

    def _start_side_process(self) -> None:
        # A program that runs many cohorts does better to import the libraries once, itself.
        if Launcher._first and "great_expectations" not in sys.modules:
            self._side = self._stack.enter_context(SideProcess())
            self._side.prepare("great_expectations")
        Launcher._first = False

    def _use_temporary(self) -> None:
        log.info("No Prefect server is configured; starting a temporary one.")
        server = self._temporary or self._stack.enter_context(TemporaryServer())
        for module in _NEEDED_LATER:
            import_uninterrupted(module)
        self._stack.enter_context(_no_events())
        self._use({"PREFECT_API_URL": server.wait(), **_TEMPORARY_CLIENT})

    def _use(self, values: dict[str, Any]) -> None:
        from prefect import settings

        updates = {getattr(settings, name): value for name, value in values.items()}
        self._stack.enter_context(settings.temporary_settings(updates))
        self._stack.callback(flush_prefect)


def _run_flow(plan: "RunPlan") -> "RunResult":
    """The store is the record, so the flow's outcome stands even if no server hears of it."""
    import httpx

    from fairpair.flows.cohort import run_plan
    from fairpair.flows.server_outage import outages_watched
    from fairpair.tasks.ending import kept_outcomes

    with outages_watched(), kept_outcomes() as outcomes:
        try:
            return run_plan(plan)
        except Exception as error:
            if not outcomes and isinstance(error, httpx.HTTPError):
                raise FairpairError(f"The Prefect server failed: {error}") from error
            if not outcomes:
                raise
    if isinstance(outcome := outcomes[-1], BaseException):
        raise outcome
    return cast("RunResult", outcome)


def _configured_server() -> str | None:
    import_uninterrupted("prefect")
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def _no_events() -> Iterator[None]:
    """The temporary server keeps none, so sending them would only cost both sides CPU."""
    from prefect.events.clients import NullEventsClient
    from prefect.events.worker import EventsWorker

    EventsWorker.set_client_override(NullEventsClient)
    try:
        yield
    finally:
        EventsWorker.set_client_override(None)


def _check_reachable(url: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise FairpairError(
                f"The Prefect server at {url} does not answer: {error}. Start it, or unset "
                "PREFECT_API_URL to run on a temporary one."
            )


def flush_prefect() -> None:
    """Send the logs and events that Prefect's threads still hold, before the server goes."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=10)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect's line for each task belongs in its UI; our callers report errors themselves."""
    from prefect.logging.configuration import ensure_logging_setup
    from prefect.logging.handlers import PrefectConsoleHandler

    ensure_logging_setup()
    names = ("", "prefect", "prefect.flow_runs", "prefect.task_runs")
    handlers = {h for name in names for h in logging.getLogger(name).handlers}
    consoles = [handler for handler in handlers if isinstance(handler, PrefectConsoleHandler)]

    def not_prefects(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    for console in consoles:
        console.addFilter(not_prefects)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(not_prefects)
