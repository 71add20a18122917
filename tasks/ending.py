"""How a flow run ends: its state's message, its last log line, and the event for a webhook."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast
from uuid import UUID

from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.logging.handlers import APILogHandler
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed

from fairpair.report import escape
from fairpair.runs.result import RunResult
from fairpair.system.errors import BadInput, Busy, FairpairError, GateClosed, Published, Regressed
from fairpair.tasks import run_log
from fairpair.tasks.artifacts import best_effort

T = TypeVar("T")

_EVENTS = {GateClosed: "gate-closed", Regressed: "regression"}
_RETRY = "Once that is mended, press Retry on this flow run. It plays only what is missing."

_outcomes: ContextVar[list[object] | None] = ContextVar("outcomes", default=None)


@contextmanager
def kept_outcomes() -> Iterator[list[object]]:
    """Collect the value or the error of each flow in the block, before its server is told."""
    outcomes: list[object] = []
    token = _outcomes.set(outcomes)
    try:
        yield outcomes
    finally:
        _outcomes.reset(token)


def conclude(cohort: str, work: Callable[[], tuple[T, str]]) -> T:
    """Do a flow's work, which gives a value and a message, and end the flow run with them.

    An error of ours becomes the state's message, with no traceback. What is returned is really that
    state, from which Prefect gives the flow's caller the value, or raises the error.
    """
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow):
        return work()[0]
    if not context.flow.fn.__module__.startswith("fairpair."):  # `.fn`, in a user's own flow
        return work()[0]
    run_log.quiet_prefect(context.flow_run.id)
    deployment = context.flow_run.deployment_id
    state: State[Any]
    outcomes = [] if (kept := _outcomes.get()) is None else kept
    try:
        value, message = work()
        outcomes.append(value)
        state = Completed(message=message, data=value)
    except BaseException as error:
        outcomes.append(error)
        if not isinstance(error, FairpairError):
            raise
        state = _state_of(error, cohort, deployment)
    run_log.tell(state.message or "", logging.ERROR if state.is_failed() else logging.INFO)
    if deployment:
        APILogHandler().flush()  # The Logs tab stops asking once the state is final.
    return cast(T, state)


def _state_of(error: FairpairError, cohort: str, deployment: UUID | None) -> State[Any]:
    message = escape.printable(str(error))
    if isinstance(error, Published) and error.result:  # It has its links, and was announced.
        resumable = deployment and error.result.summary.stopped and type(error) is not GateClosed
        return Failed(message=f"{message}\n{_RETRY}" if resumable else message, data=error)
    if deployment and isinstance(error, BadInput | Published | Busy):
        form = ui_link(f"deployments/deployment/{deployment}")
        message += f"\nThen start a new run from the deployment: {form}"
    elif deployment:
        message += f"\n{_RETRY}\nFlow run: {_flow_run_link()}"
    if isinstance(error, Busy):
        return Cancelled(message=message, data=error)
    _emit("failed", cohort, {"text": f"{cohort}: {message}"})
    return Failed(message=message, data=error)


def announce(result: RunResult) -> None:
    """Emit the event of a published run that fails, before any later step can delay it."""
    summary = result.summary
    marks = " (scripted model)" * summary.scripted + " (model-judged)" * summary.model_judged
    payload = {
        "run": summary.run,
        "report": result.report and result.report.url,
        "scripted": summary.scripted,
        "model_judged": summary.model_judged,
        "text": f"{summary.name}{marks}: {result.message}",
    }
    _emit(_EVENTS.get(result.failure or Published, "failed"), summary.name, payload)


def ui_link(path: str) -> str:
    """Return the address of a page of Prefect's UI."""
    return f"{(get_current_settings().ui_url or '').rstrip('/')}/{path}"


def _flow_run_link() -> str | None:
    context = FlowRunContext.get()
    return ui_link(f"runs/flow-run/{context.flow_run.id}") if context and context.flow_run else None


def _emit(what: str, cohort: str, payload: dict[str, Any]) -> None:
    resource = {"prefect.resource.id": f"fairpair.cohort.{cohort}", "prefect.resource.name": cohort}
    unknown = dict.fromkeys(("run", "report", "scripted", "model_judged"))
    with best_effort():
        whole = unknown | payload | {"flow_run": _flow_run_link()}
        emit_event(f"fairpair.{what}", resource, payload=whole)
