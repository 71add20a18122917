"""The Prefect task of an episode, and a cheap way to run it on a thread of this process."""

from contextvars import copy_context
from typing import Protocol
from uuid import UUID, uuid4

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun, TaskRunPolicy, TaskRunResult
from prefect.context import FlowRunContext, TagsContext, TaskRunContext
from prefect.runtime import task_run as running
from prefect.states import Running
from prefect.task_engine import SyncTaskRunEngine
from prefect.utilities.engine import emit_task_run_state_change_event

from fairpair.report.escape import one_line
from fairpair.runs.player import Played
from fairpair.runs.schedule import Slot
from fairpair.spec.manifest import digest_of
from fairpair.system.errors import WorldError

_RETRY_SECONDS = [1.0, 3.0]
_LONGEST_CASE = 80


class Plays(Protocol):
    """Plays an episode, here or in another process."""

    def play(self, slot: Slot, last_try: bool) -> Played:
        """Raises WorldError if the world does not start, unless `last_try`."""


def _name(cohort: str, case: str, mode: str, trial: int, **_: object) -> str:
    """A case id is any text, of any length."""
    shown = one_line(case)
    if len(shown) > _LONGEST_CASE:
        shown = f"{shown[:_LONGEST_CASE]}…{digest_of(case)[:6]}"
    return f"{cohort} / {shown} / {mode} / trial {trial}"


@task(
    task_run_name=lambda: _name(**running.parameters),
    retries=len(_RETRY_SECONDS),
    retry_delay_seconds=_RETRY_SECONDS,
    retry_condition_fn=lambda task, task_run, state: isinstance(state.data, WorldError),
    cache_policy=NO_CACHE,
    persist_result=False,
)
def episode(player: Plays, cohort: str, case: str, mode: str, trial: int) -> Played:
    """Play one episode. It completes however the agent did; only a world's start is retried."""
    context = TaskRunContext.get()
    last_try = context is None or context.task_run.run_count > len(_RETRY_SECONDS)
    return player.play(Slot(case, mode, trial), last_try)


class EpisodeTaskRun(SyncTaskRunEngine[..., Played]):
    """Prefect's engine for one episode, which tells the server of fewer states.

    A server spends a transaction on each state. So the task run is never Pending, and is shown
    as Running only if `announce` is called. Make it and play it in the flow's context: a calling
    task's transaction would keep every episode's result.
    """

    def __init__(self, player: Plays, cohort: str, slot: Slot, parent: UUID | None) -> None:
        flow = FlowRunContext.get()
        assert flow is not None and flow.flow_run is not None
        state: State[Played] = Running()
        self._begun = TaskRun(
            name=_name(cohort, *slot),
            flow_run_id=flow.flow_run.id,
            flow_run_run_count=flow.flow_run.run_count,
            task_key=episode.task_key,
            dynamic_key=str(uuid4()),
            empirical_policy=TaskRunPolicy(retries=episode.retries, retry_delay=_RETRY_SECONDS),
            tags=list(TagsContext.get().current_tags),
            task_inputs={"__parents__": [TaskRunResult(id=parent)]} if parent else {},
            state=state,
            run_count=1,
            expected_start_time=state.timestamp,
            start_time=state.timestamp,
        )
        parameters = {"player": player, "cohort": cohort, **slot._asdict()}
        super().__init__(episode, parameters=parameters, task_run=self._begun.model_copy())
        self._task_name_set = self._parameters_resolved = True
        self._flow, self._flow_context = flow, copy_context()

    def play(self) -> Played:
        """Run the task, with its retries."""
        with self.start():
            while self.is_running():
                self.wait_until_ready()
                with self.run_context(), self.transaction_context() as transaction:
                    self.call_task_fn(transaction)
        played = self.result()
        assert isinstance(played, Played)
        self._flow.run_results.pop(id(played), None)  # No other task takes it as an input.
        return played

    def announce(self) -> None:
        """Show the task run as Running. The server ignores this if it knows a later state."""
        assert self._begun.state is not None
        self._flow_context.run(
            emit_task_run_state_change_event, self._begun, None, self._begun.state
        )

    def begin_run(self) -> None:
        """Do nothing, since the task run was made in its Running state."""

    def log_finished_message(self) -> None:
        """Log the end only where the state does not say it all."""
        if not self.state.is_completed():
            super().log_finished_message()
