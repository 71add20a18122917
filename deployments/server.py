"""What `fairpair up` asks of its Prefect server."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists
from prefect.states import Cancelled, Cancelling, Crashed
from prefect.workers.process import ProcessWorker

from fairpair.deployments.config import POOL
from fairpair.system.jsontext import Json

_OUR_POOL = filters.WorkPoolFilter(name=filters.WorkPoolFilterName(any_=[POOL]))
_ACTIVE = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
_TOO_LATE = timedelta(hours=1)


def make_pool(client: SyncPrefectClient) -> None:
    """Make our work pool, unless it exists."""
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=POOL, type="process", base_job_template=template)
        )


def deployments(client: SyncPrefectClient) -> list[DeploymentResponse]:
    """Return the deployments of our work pool."""
    return client.read_deployments(work_pool_filter=_OUR_POOL)


def keep_pauses(client: SyncPrefectClient, config: Json) -> None:
    """Carry pauses over into `config`, so that a restart sets nothing spending again."""
    earlier = {deployment.name: deployment for deployment in deployments(client)}
    for deployment in config["deployments"]:
        if found := earlier.get(deployment["name"]):
            deployment["paused"] = found.paused
            paused = {schedule.slug for schedule in found.schedules if not schedule.active}
            for schedule in deployment.get("schedules", ()):
                schedule["active"] = schedule["slug"] not in paused


def clear_dead_runs(client: SyncPrefectClient) -> None:
    """Mark the runs that died with the last server as crashed."""
    for run in active_runs(client):
        message = "`fairpair up` ended during this run. Press Retry to play what is missing."
        client.set_flow_run_state(run.id, Crashed(message=message), force=True)


def cancel_missed_runs(client: SyncPrefectClient) -> None:
    """Cancel runs that came due while the server was down, so that nobody pays for them."""
    for run in _runs(client, [StateType.SCHEDULED]):
        due = run.state and run.state.state_details.scheduled_time
        if due and datetime.now(UTC) - due > _TOO_LATE:
            message = "`fairpair up` was not running when this run was due. Press Retry to play it."
            client.set_flow_run_state(run.id, Cancelled(message=message), force=True)


def active_runs(client: SyncPrefectClient) -> list[FlowRun]:
    """Return our flow runs that are under way."""
    return _runs(client, _ACTIVE)


def _runs(client: SyncPrefectClient, states: list[StateType]) -> list[FlowRun]:
    state = filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=states))
    return client.read_flow_runs(
        work_pool_filter=_OUR_POOL, flow_run_filter=filters.FlowRunFilter(state=state)
    )


def cancel_runs(client: SyncPrefectClient, seconds: float) -> None:
    """Cancel our flow runs, and give them time to tear down and store their last episodes."""
    deadline = time.monotonic() + seconds
    while (runs := active_runs(client)) and time.monotonic() < deadline:
        for run in runs:
            if run.state_type != StateType.CANCELLING:
                client.set_flow_run_state(run.id, Cancelling(message="`fairpair up` was stopped."))
        time.sleep(0.5)
