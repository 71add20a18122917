"""The steps of a run. Each takes the data that the one before it returned."""

import attrs
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run

from fairpair.results import aggregate as aggregation
from fairpair.results.aggregate import Results
from fairpair.results.gate import GateResult
from fairpair.runs import fan_out as playing
from fairpair.runs import publish as publishing
from fairpair.runs.canary import log_outlook
from fairpair.runs.early_stop import gate_run, with_looks
from fairpair.runs.extension import extend, extension_of
from fairpair.runs.fan_out import Executor
from fairpair.runs.plan import RunPlan
from fairpair.runs.provider_stop import after_canary
from fairpair.runs.regressions import record_night
from fairpair.runs.result import RunResult
from fairpair.runs.state import RunState
from fairpair.runs.workspace import Workspace

# The store is the record, so Prefect neither caches nor keeps results. Time limits are the
# cohort's own: Prefect's could not pause while a provider or the store is waited for.
step = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    task_run_name=lambda: str(task_run.task_name).replace("_", " "),  # with no random ending
)


@step
def rebuild(plan: RunPlan, workspace: Workspace) -> RunState:
    """Start the stack, and read what the run has stored already."""
    if plan.extend:
        extend(plan, workspace.run)
    return with_looks(workspace.rebuild(plan), extension_of(workspace.run))


@step
def probe(state: RunState, workspace: Workspace) -> RunState:
    """Check every mode's wiring, with no tokens."""
    return workspace.probe(state)


@step
def canary(state: RunState, executor: Executor) -> RunState:
    """Play the first two cases, and estimate the rest from them."""
    if state.missing(state.canary):  # A canary that counts already does not stop a resumed run.
        state = after_canary(playing.fan_out(state, state.canary, executor))
    log_outlook(state, executor.concurrency)
    return state


@step
def fan_out(state: RunState, executor: Executor) -> RunState:
    """Play the other episodes, until a stop rule ends the run."""
    return playing.fan_out(state, state.rest, executor)


@step
def gate(state: RunState, workspace: Workspace) -> GateResult:
    """Put every stored pair through the Great Expectations suites."""
    scores = workspace.collect(state).tally.scores()
    return gate_run(state.manifest, scores, state.probe, state.stopped, state.extension)


@step
def aggregate(gated: GateResult, state: RunState) -> Results:
    """Total each mode, and compare the modes if the gate is open."""
    growths = state.extension.growths if state.extension else 0
    return aggregation.aggregate(gated, state.plan.url, growths)


@step
def publish(results: Results, state: RunState) -> RunResult:
    """Write the tables, the reports and, last, the summary."""
    publishing.publish(state.plan.open_run(), results)
    return RunResult(results.summary, state.stop_reason)


@step
def compare(result: RunResult, plan: RunPlan) -> RunResult:
    """Compare a nightly run with the pinned reference, and add it to the history."""
    return attrs.evolve(result, night=record_night(plan.open_run(), plan.open_history()))


@step
def export(results: Results, state: RunState) -> None:
    """Send the traces where the cohort says."""
    publishing.export(state.plan.open_run(), state.manifest, results.summary, results.scores)
