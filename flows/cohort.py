"""A run: rebuild, fan out, gate, aggregate, publish."""

from prefect import flow

from fairpair.runs.plan import RunPlan
from fairpair.runs.result import RunResult
from fairpair.runs.workspace import Workspace
from fairpair.tasks import steps, view
from fairpair.tasks.ending import conclude
from fairpair.tasks.executors import executor_for
from fairpair.tasks.explaining import explain_new_failures


def run_steps(plan: RunPlan, explain_tokens: int | None = None) -> RunResult:
    """Carry out a plan inside any flow. A closed gate, a stop or a regression then fails it.

    With `explain_tokens`, its new failures are explained last, within that many.
    """
    with view.watched(plan) as shown:
        with shown.progress.updating(), Workspace(plan) as workspace:
            state = steps.rebuild(plan, workspace)
            state = steps.probe(state, workspace)
            with executor_for(workspace) as executor:
                state = steps.canary(state, executor)
                state = steps.fan_out(state, executor)
            workspace.tear_down()
            gated = steps.gate(state, workspace)
            results = steps.aggregate(gated, state)
            result = steps.publish(results, state)
        result = view.show(result, shown)
        if plan.nightly:
            result = steps.compare(result, plan)
            result = view.show_night(result, shown)
        steps.export(results, state)
        if explain_tokens:
            explain_new_failures(result, shown, explain_tokens)
    result.raise_for_status()
    return result


@flow(
    name="fairpair-run",
    flow_run_name="{plan.name}",
    validate_parameters=False,
    persist_result=False,
)
def run_plan(plan: RunPlan) -> RunResult:
    """Carry out a run that was started from the command line or from Python."""

    def work() -> tuple[RunResult, str]:
        result = run_steps(plan)
        return result, result.message

    return conclude(plan.cohort.name, work)
