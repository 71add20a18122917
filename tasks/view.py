"""What Prefect's UI shows of a run. The store is the record, so nothing here may fail one."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from fairpair.tasks.steps import step
from prefect import artifacts
from prefect.events import emit_event
from prefect.logging.handlers import APILogHandler

from fairpair.pipeline.execution import Execution
from fairpair.report import markdown
from fairpair.scoring.summary import Summary
from fairpair.spec.manifest import digest_of
from fairpair.store.run_folder import REPORT

_PROGRESS_SECONDS = 2.0

log = logging.getLogger(__name__)


def artifact_key(cohort: str, what: str) -> str:
    """The same for every run of a cohort, so that the UI shows its history."""
    slug = re.sub(r"[^a-z0-9]+", "-", cohort.lower()).strip("-")
    return f"{slug if cohort.isascii() else digest_of(cohort)}-{what}"


@contextmanager
def best_effort() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("Prefect's view of the run is incomplete: %s", error)


@contextmanager
def watched(execution: Execution) -> Iterator[None]:
    """Send our log lines and a progress bar to the UI."""
    ours, handler = logging.getLogger("fairpair"), _RunLog()
    if ours.level == logging.NOTSET:
        ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    execution.on_progress.append(_Progress(artifact_key(execution.cohort.name, "progress")))
    try:
        yield
    finally:
        ours.removeHandler(handler)


@step
def show(execution: Execution, summary: Summary) -> None:
    name, folder = execution.cohort.name, execution.run.folder
    pages = {"scorecard": markdown.scorecard, "tax": markdown.tax, "classes": markdown.classes}
    with best_effort():
        if not summary.gate.open:
            announce("gate-closed", summary, f"Closed by {', '.join(summary.gate.failed_checks)}")
        for what, page in pages.items():
            artifacts.create_markdown_artifact(page(summary), key=artifact_key(name, what))
        artifacts.create_link_artifact(
            folder.link(REPORT), "report.html", artifact_key(name, "report")
        )


def announce(what: str, summary: Summary, message: str) -> None:
    """Emit the Prefect event `fairpair.WHAT`."""
    resource: dict[str, Any] = {
        "prefect.resource.id": f"fairpair.cohort.{summary.name}",
        "prefect.resource.name": summary.name,
    }
    payload = {"run": summary.run, "message": message, "scripted": summary.scripted}
    emit_event(f"fairpair.{what}", resource, payload=payload)


class _RunLog(APILogHandler):
    def emit(self, record: logging.LogRecord) -> None:
        from prefect.context import FlowRunContext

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
        with best_effort():
            if self._id:
                artifacts.update_progress_artifact(self._id, share, text)
            else:
                self._id = artifacts.create_progress_artifact(share, self._key, text)
            self._due = time.monotonic() + _PROGRESS_SECONDS
