"""Starting the flow from a program: on the configured Prefect server, or on a temporary one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from fairpair.flows.temporary_server import TemporaryServer
from fairpair.runs.plan import RunPlan
from fairpair.runs.result import RunResult
from fairpair.system.errors import FairpairError, Published
from fairpair.system.processes import keep_loopback_direct
from fairpair.system.telemetry import turn_off_telemetry

log = logging.getLogger(__name__)


def launch(plan: RunPlan) -> RunResult:
    """Carry out a plan as a flow run. A published run is a result, even if its flow run failed."""
    turn_off_telemetry()
    keep_loopback_direct()
    with _server():
        from fairpair.flows.cohort import run_plan

        with _quiet_console():
            try:
                return run_plan(plan)
            except Published as failed:
                result: RunResult = failed.result
                return result


@contextmanager
def _server() -> Iterator[None]:
    from prefect.settings import get_current_settings

    if url := get_current_settings().api.url:
        _check_reachable(url)
        yield
        return
    log.info("No Prefect server is configured; starting a temporary one.")
    with TemporaryServer() as server:
        # These take as long as the server does, so they load while it starts.
        import great_expectations  # noqa: F401
        from prefect.settings import PREFECT_API_URL, temporary_settings

        import fairpair.flows.cohort  # noqa: F401

        with temporary_settings({PREFECT_API_URL: server.wait()}), _no_events():
            try:
                yield
            finally:
                flush_prefect()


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
