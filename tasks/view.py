"""What Prefect's UI shows of a run. The store is the record, so nothing here may fail one."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from urllib.parse import quote
from uuid import UUID

from prefect import artifacts
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.logging.handlers import APILogHandler

from fairpair.analysis.scores import ProbeResult
from fairpair.report import comparison, escape, markdown
from fairpair.report.explanations import Explained
from fairpair.results.summary import Summary
from fairpair.runs import progress
from fairpair.runs.plan import RunPlan
from fairpair.runs.result import RunResult
from fairpair.spec.manifest import digest_of
from fairpair.store import Folder
from fairpair.store.history import TREND
from fairpair.store.run_folder import REPORT
from fairpair.tasks.steps import step

_PROGRESS_SECONDS = 2.0

log = logging.getLogger(__name__)


def _key(cohort: str, what: str) -> str:
    """The same for every run of a cohort, so that the UI shows its history."""
    slug = re.sub(r"[^a-z0-9]+", "-", cohort.lower()).strip("-")
    return f"{slug if slug and cohort.isascii() else digest_of(cohort)}-{what}"


@contextmanager
def _best_effort() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("Prefect's view of the run is incomplete: %s", error)


@contextmanager
def watched(plan: RunPlan) -> Iterator[None]:
    """Send our log lines and a progress bar to the UI."""
    ours, handler = logging.getLogger("fairpair"), _RunLog()
    if ours.level == logging.NOTSET:
        ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    try:
        with progress.watching(_Progress(_key(plan.cohort.name, "progress"))):
            yield
    finally:
        ours.removeHandler(handler)


def name_run(name: str) -> None:
    """Rename the flow run, which Prefect named before anyone had read its cohort."""
    context = FlowRunContext.get()
    if context and context.flow_run:
        with _best_effort(), get_client(sync_client=True) as client:
            client.set_flow_run_name(context.flow_run.id, name)
            context.flow_run.name = name


@step
def show(result: RunResult, plan: RunPlan) -> None:
    """Show the decision and its scorecard, the tax, the classes and the report's link."""
    name, summary = plan.cohort.name, result.summary
    if summary.closed_for_good:
        checks = ", ".join(summary.gate.failed_checks)
        _announce("gate-closed", plan, summary, f"The gate is closed by {checks}.")
    with _best_effort():
        _page(name, "scorecard", markdown.lead(summary), markdown.scorecard(summary))
        _page(name, "tax", "What does each mode spend?", markdown.tax(summary))
        _page(name, "classes", "Why did episodes fail?", markdown.classes(summary))
        _link(plan.open_run().folder, REPORT, _key(name, "report"))


@step
def show_night(result: RunResult, plan: RunPlan) -> None:
    """Show how a nightly run compares with its reference, and link to the trend."""
    if not result.night:
        return
    name, summary, found = plan.cohort.name, result.summary, result.night.comparison
    if found and found.regressed:
        _announce("regression", plan, summary, comparison.verdict(found))
    with _best_effort():
        if found:
            page = comparison.markdown(found)
            _page(name, "comparison", "What changed since the reference?", page)
        _link(plan.open_history().folder, TREND, _key(name, "trend"))


def show_repairs(plan: RunPlan, explained: Explained) -> None:
    """Show the advice from a run's explanations as an artifact."""
    with _best_effort():
        _page(
            plan.cohort.name, "repairs", "What repairs the failures?", markdown.repairs(explained)
        )


def show_probe(cohort: str, probe: ProbeResult) -> None:
    """Show a probe's result as an artifact."""
    with _best_effort():
        _page(cohort, "probe", "Do the agents get their tools?", markdown.probe(probe))


def _page(cohort: str, what: str, description: str, text: str) -> None:
    artifacts.create_markdown_artifact(text, _key(cohort, what), description)


def _link(folder: Folder, name: str, key: str) -> None:
    # Browsers follow no file: link from a served page, so the path is there to copy.
    where = escape.code_span(f"{folder.url}/{name}")
    link = quote(folder.link(name), safe=":/?=&%#@[]")  # A bracket would end a Markdown link.
    artifacts.create_link_artifact(link, name, key, description=where)


def _announce(what: str, plan: RunPlan, summary: Summary, message: str) -> None:
    """Emit the Prefect event `fairpair.WHAT`."""
    name = plan.cohort.name
    resource = {"prefect.resource.id": f"fairpair.cohort.{name}", "prefect.resource.name": name}
    marks = " (scripted model)" * summary.scripted + " (model-judged)" * summary.model_judged
    payload = {
        "run": summary.run,
        "report": plan.open_run().folder.link(REPORT),
        "scripted": summary.scripted,
        "model_judged": summary.model_judged,
        "text": f"{name}{marks}: {message}",
    }
    with _best_effort():
        emit_event(f"fairpair.{what}", resource, payload=payload)


class _RunLog(APILogHandler):
    def emit(self, record: logging.LogRecord) -> None:
        if FlowRunContext.get():  # Our own background threads belong to no run.
            super().emit(record)


class _Progress:
    def __init__(self, key: str) -> None:
        self._key = key
        self._id: UUID | None = None
        self._due = 0.0

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() < self._due and done < total:
            return
        share, text = 100 * done / total, f"{done} of {total} episodes"
        self._due = time.monotonic() + 300  # If the server is away, do not wait for it each time.
        with _best_effort():
            if self._id:
                artifacts.update_progress_artifact(self._id, share, text)
            else:
                self._id = cast(UUID, artifacts.create_progress_artifact(share, self._key, text))
            self._due = time.monotonic() + _PROGRESS_SECONDS
