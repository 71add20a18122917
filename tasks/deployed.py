"""Turns a deployment's parameters into work."""

from importlib.resources import files
from typing import Any
from uuid import UUID

from coolname.loader import load_config
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext

from fairpair.report import gate_tables, headline, markdown
from fairpair.runs.plan import RunPlan, plan_run
from fairpair.runs.preflight import probe_cohort
from fairpair.runs.result import cause_lines
from fairpair.spec.load import load_cohort
from fairpair.spec.manifest import Overrides
from fairpair.store.run_folder import timestamp
from fairpair.system.errors import GateClosed
from fairpair.system.masking import masked
from fairpair.tasks import blocks, run_log
from fairpair.tasks.artifacts import Artifacts, best_effort
from fairpair.tasks.ending import ui_link
from fairpair.tasks.steps import step


def tag_of(flow_run: UUID) -> str:
    """Return the end of a flow run's id. Nights that are scheduled together share its start."""
    return flow_run.hex[-12:]


def is_made_up(name: str) -> bool:
    """Whether Prefect's server made this name up, which it does from an adjective and an animal."""
    lists: dict[str, Any] = load_config(str(files("coolname") / "data"))
    words = {kind: set(found.get("words", ())) for kind, found in lists.items()}
    first, _, last = name.partition("-")
    animal = any(last in words[kind] for kind in words if kind.startswith("animal"))
    return animal and any(first in each for each in words.values())


@step
def prepare(cohort: str, store: str, overrides: Overrides, nightly: bool = False) -> RunPlan:
    """Plan the run. A retry keeps its flow run's id, and so resumes the same run folder."""
    context = FlowRunContext.get()
    tag = tag_of(context.flow_run.id) if context and context.flow_run else None
    with run_log.forwarding():
        loaded = load_cohort(cohort, overrides)
        _name_run(f"{loaded.name}-{tag}")  # in case it gets no further
        blocks.fill_keys(loaded, store)
        plan = plan_run(loaded, store, overrides, nightly=nightly, tag=tag)
        _name_run(plan.name)
    return plan


@step
def probe_alone(cohort: str, overrides: Overrides) -> str:
    """Probe a cohort, show the result and return it in words. A fault fails the flow run."""
    loaded = load_cohort(cohort, overrides)
    _name_run(f"{loaded.name}-probe-{timestamp()}")
    result = probe_cohort(loaded)
    question = "Do the agents get their tools?"
    shown = Artifacts(loaded.name).put("probe", question, markdown.probe(result))
    link = [f"Details: {ui_link(f'artifacts/artifact/{shown}')}"] if shown else []
    if result.failed_checks:
        failed = f"The probe fails {', '.join(result.failed_checks)}."
        raise GateClosed("\n".join([failed, *cause_lines(gate_tables.probe_causes(result)), *link]))
    line = headline.of_probe(result)
    return masked("\n".join(filter(None, [line.sentence, line.detail, *link])))


def _name_run(name: str) -> None:
    """Name the flow run after its cohort, unless a person has named it."""
    context = FlowRunContext.get()
    if not (context and (run := context.flow_run)):
        return
    with best_effort(), get_client(sync_client=True) as client:
        if run.auto_scheduled or run.name.endswith(f"-{tag_of(run.id)}") or is_made_up(run.name):
            client.set_flow_run_name(run.id, name)
            run.name = name
