"""What comes out of a run's last step, and the message that tells how the run ended."""

import shlex
from collections.abc import Sequence

import attrs

from fairpair.report import escape, figures, gate_tables, headline
from fairpair.report.gate_tables import Cause
from fairpair.results.summary import Summary
from fairpair.runs.regressions import night_failure, night_sentence
from fairpair.store.folder import Link
from fairpair.store.history import Night
from fairpair.system.errors import GateClosed, Published, Unfinished
from fairpair.system.masking import masked

_MOST_CAUSES = 3
_MOST_TOOLS = 12
_LONGEST_FACT = 600


@attrs.frozen
class RunResult:
    """A published run."""

    summary: Summary
    stop_reason: str = ""
    night: Night | None = None  # how a nightly run compares with its reference
    report: Link | None = None
    trend: Link | None = None

    @property
    def withheld(self) -> str:
        """Why the run has no comparison, in brief, or nothing if it has."""
        if not self.summary.closed_for_good:
            return self.stop_reason if self.summary.stopped else ""
        return f"{self._closed_by} See {self.summary.run}"

    @property
    def failure(self) -> type[Published] | None:
        """The error that fails the flow run: a closed gate, a stop, or a night's comparison."""
        if self.summary.closed_for_good:
            return GateClosed
        return Unfinished if self.summary.stopped else night_failure(self.night)

    @property
    def message(self) -> str:
        """What happened, what to do and where the report is, for someone who sees nothing else."""
        lines = [*self._outcome(), *headline.labels(self.summary), *self._links()]
        return masked("\n".join(filter(None, lines)))

    def raise_for_status(self) -> None:
        """Raise if the gate is closed, the run stopped short, or the night regressed."""
        if failure := self.failure:
            error = failure(self.message)
            error.result = self
            raise error

    @property
    def _closed_by(self) -> str:
        return f"The gate is closed by {', '.join(self.summary.gate.failed_checks)}."

    def _outcome(self) -> list[str]:
        summary = self.summary
        if summary.closed_for_good:
            closed = f"{self._closed_by} The run was not shown to be fair, so nothing is compared."
            return [closed, *cause_lines(gate_tables.causes(summary))]
        if summary.stopped:
            return [escape.printable(self.stop_reason)]
        night = night_sentence(self.night) if self.night else ""
        if self.failure:
            return [night]
        decisions = (
            f"{line.sentence} {line.detail} {line.next_step and f'Next: {line.next_step}'}"
            for line in headline.headlines(summary)
        )
        return [night, *map(escape.one_line, decisions)]

    def _links(self) -> list[str]:
        run = self.summary.run
        if not self.report or not self.report.on_the_web:
            return [f"Report, on the machine that ran it: {run}/report.html"]
        trend = f"Trend: {self.trend.url}" if self.trend else ""
        return [f"Report: {self.report.url}", trend, link_note(self.report, run), f"Run: {run}"]


def link_note(link: Link, run: str) -> str:
    """Say how long a link into a run's store works, or what it needs. A plain one needs no note."""
    if link.expires:
        return (
            f"Links into this private bucket work until {link.expires:%Y-%m-%d %H:%M} UTC. "
            f"For a new one, run: fairpair report {shlex.quote(run)} --link"
        )
    return "The bucket is private, so sign in to it first." * link.needs_login


def cause_lines(causes: Sequence[Cause]) -> list[str]:
    """Return the first failed checks in plain lines, each with its modes, tools and fix."""
    lines: list[str] = []
    for cause in causes[:_MOST_CAUSES]:
        lines += f"{cause.title}.", f"Evidence: {(evidence := _fact(cause.reason))}"
        if any(tool not in evidence for tool in cause.tools[:_MOST_TOOLS]):
            lines.append(f"Tools: {_fact(figures.listed(cause.tools, _MOST_TOOLS))}.")
        if cause.fix:
            lines.append(f"Fix: {_fact(cause.fix)}")
    if rest := causes[_MOST_CAUSES:]:
        lines.append(f"Also: {figures.listed([cause.title for cause in rest])}.")
    return lines


def _fact(text: str) -> str:
    return escape.clip(escape.one_line(text), _LONGEST_FACT)
