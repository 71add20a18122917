"""What Prefect's UI shows of a run: its progress, and an artifact for each part of its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

import attrs

from fairpair.report import comparison, escape, figures, markdown
from fairpair.report.explanations import Explained
from fairpair.runs.plan import RunPlan
from fairpair.runs.result import RunResult, link_note
from fairpair.store import Folder
from fairpair.store.folder import Link
from fairpair.store.history import TREND
from fairpair.store.links import link_to
from fairpair.store.run_folder import REPORT
from fairpair.tasks import ending, run_log
from fairpair.tasks.artifacts import Artifacts, best_effort
from fairpair.tasks.steps import step


class RunView:
    """A run's artifacts. Each of them leads to the report, once there is one."""

    def __init__(self, plan: RunPlan) -> None:
        self.plan = plan
        self._artifacts = Artifacts(plan.cohort.name)
        self.progress = run_log.ProgressCard(self._artifacts)

    def page(self, result: RunResult, name: str, description: str, text: str) -> None:
        """Show Markdown as an artifact, below the way to the report."""
        way = _way_to("report", result.report, f"{self.plan.url}/{REPORT}", result)
        self._artifacts.put(name, _opener(result.report) + description, markdown.join(way, text))

    def link(self, result: RunResult, name: str, link: Link | None, path: str) -> None:
        """Show a stored page's link as an artifact."""
        card = f"**{_anchor(link, f'Open the {name}')}**" if link and link.on_the_web else ""
        if name != "report" and card:
            card = _opener(result.report) + card
        self._artifacts.put(name, card or escape.code_span(path), _way_to(name, link, path, result))


@contextmanager
def watched(plan: RunPlan) -> Iterator[RunView]:
    """Send our log lines to the UI, and give the view that the other artifacts go through."""
    with run_log.forwarding():
        episodes = figures.count(plan.episodes, "episode")
        modes = figures.listed(list(plan.cohort.modes))
        run_log.tell(f"{plan.cohort.name} has {episodes}, for {modes}.")
        yield RunView(plan)


@step
def show(result: RunResult, view: RunView) -> RunResult:
    """Show the decision and its scorecard, the tax and the classes, and add the report's link."""
    plan, summary = view.plan, result.summary
    result = attrs.evolve(result, report=_link(plan.open_run().folder, REPORT))
    if result.failure:
        ending.announce(result)
    with best_effort():
        view.progress.show(_opener(result.report))
        view.page(result, "scorecard", markdown.lead(summary), markdown.scorecard(summary))
        view.page(result, "tax", "What does each mode spend?", markdown.tax(summary))
        view.page(result, "classes", "Why did episodes fail?", markdown.classes(summary))
        view.link(result, "report", result.report, f"{plan.url}/{REPORT}")
    return result


@step
def show_night(result: RunResult, view: RunView) -> RunResult:
    """Show how a nightly run compares with its reference, and add the trend's link."""
    folder = view.plan.open_history().folder
    result = attrs.evolve(result, trend=_link(folder, TREND))
    with best_effort():
        if found := result.night and result.night.comparison:
            if result.failure:
                ending.announce(result)
            page = comparison.markdown(found)
            view.page(result, "comparison", "What changed since the reference?", page)
        view.link(result, "trend", result.trend, f"{folder.url}/{TREND}")
    return result


def show_repairs(result: RunResult, view: RunView, explained: Explained) -> None:
    """Show the advice from a run's explanations as an artifact."""
    with best_effort():
        view.page(result, "repairs", "What repairs the failures?", markdown.repairs(explained))


def _link(folder: Folder, name: str) -> Link | None:
    with best_effort():
        return link_to(folder.patient(0), name)
    return None


def _anchor(link: Link, text: str) -> str:
    # A round bracket would end a Markdown link.
    return f"[{text}]({quote(link.url, safe=':/?=&%#@[]')})"


def _opener(report: Link | None) -> str:
    """The start of a card's description, of which the UI shows only a few words."""
    return f"**{_anchor(report, 'Report')}** · " if report and report.on_the_web else ""


def _way_to(what: str, link: Link | None, path: str, result: RunResult) -> str:
    if not link or not link.on_the_web:
        # A browser follows no file: link from a served page, so the address is there to copy.
        where = escape.code_span(link.url if link else path)
        return f"The {what} is at {where}, on the machine that ran it."
    words, colon, command = link_note(link, result.summary.run).partition(": ")
    note = f"{words}: {escape.code_span(command)}" if colon else words
    return f"**{_anchor(link, f'Open the {what}')}** {note}"
