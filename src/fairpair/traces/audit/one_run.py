"""An audit with nothing to compare: what each role spent, and what a comparison would need."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from rich.console import Console

from fairpair.analysis.scores import EpisodeScore
from fairpair.analysis.team import Role
from fairpair.analysis.texts import worker_label
from fairpair.report import figures, headline, result_tables, terminal
from fairpair.report.figures import count, number, percent
from fairpair.report.table import Table
from fairpair.results.aggregate.modes import summarise_mode
from fairpair.results.summary import CheckResult, Gate, Summary
from fairpair.spec.cohort import CHECKS
from fairpair.traces.audit import Audit
from fairpair.traces.audit.spend import RoleSpend, added
from fairpair.traces.options import TraceOptions

_WORKERS_SHOWN = 15
_NEEDS = {
    "modes": "the same cases in a second mode, told apart by fairpair.mode or --mode-by",
    "cases": "the same cases in both modes, named by case_id or --pair-by",
    "verdicts": "a judge's verdict on each episode, as a score named success or by --success-by",
}


def comparison_needs(audit: Audit, options: TraceOptions) -> list[str]:
    """Return what a comparison lacks: `modes`, `cases` or `verdicts`. With none, it is made."""
    scores = [score for score in audit.scores if score.shape != "script"]
    modes_of_case = Counter(case for case, _ in {(score.case, score.mode) for score in scores})
    several = len({score.mode for score in scores}) > 1
    judged = any(score.outcome.success is not None or score.outcome.lost for score in scores)
    lacks = {
        "modes": not several,
        # Sessions that happened to delegate and sessions that did not are no experiment.
        "cases": several
        and max(modes_of_case.values()) < 2
        and all("mode" in gaps for gaps in audit.gaps),
        "verdicts": not (judged or "judged" in options.waive),
    }
    # Whoever names a baseline, or a verdict that is not there, has asked for the gate's word.
    asked = options.baseline or (options.success_by and not judged)
    return [] if asked else [need for need, lacking in lacks.items() if lacking]


def summarise_alone(audit: Audit) -> Summary:
    """Return each mode's totals. With no comparison to withhold, the gate is not applied."""
    by_mode: dict[str, list[EpisodeScore]] = {}
    for score in audit.scores:
        by_mode.setdefault(score.mode, []).append(score)
    checks = [_check(name, audit.scores) for name in CHECKS]
    unpriced = {entry.model for score in audit.scores for entry in score.tax.unpriced}
    notes = audit.notes(without=("verdict", "mode"))
    if unpriced and any(row.tokens for rows in audit.spend.values() for row in rows):
        names = figures.listed(sorted(unpriced), 6)
        notes.insert(0, f"Cost is unknown for {names}: no provider with a price for it is named.")
    return Summary(
        run=audit.files,
        name="audit",
        scripted=any(score.scripted for score in audit.scores),
        gate=Gate(open=True, pairs=0, fair_pairs=0, failed_checks=[], checks=checks),
        modes={mode: summarise_mode(scores[0].shape, scores) for mode, scores in by_mode.items()},
        comparisons=[],
        notes=notes,
    )


def print_alone(audit: Audit, summary: Summary, needs: Sequence[str], console: Console) -> None:
    """Print the tables, and then what they come to."""
    rows = [row for rows in audit.spend.values() for row in rows]
    tables = [_roles(audit, summary), *_workers(rows, summary), result_tables.models(summary)]
    if "verdicts" not in needs:
        tables += [result_tables.success(summary)] * (len(summary.modes) == 1)
        tables.append(result_tables.classes(summary))
    for table in tables:
        terminal.print_table(table, console)
    next_step = f"A comparison would need {'; and '.join(_NEEDS[need] for need in needs)}."
    faults = (c.reason for c in summary.gate.checks if c.status == "fail" and c.name != "shape")
    detail = " ".join([*_toolless(rows), *faults])
    line = headline.Headline("no comparison", "", _sentence(rows, summary), detail, next_step)
    terminal.print_ending(line, headline.notes(summary), console)


def _check(name: str, scores: Sequence[EpisodeScore]) -> CheckResult:
    """The worst that any one episode shows."""
    found = [score.checks[name] for score in scores if name in score.checks]
    worst = min(
        found, key=lambda f: ("fail", "unknown", "pass", "n/a").index(f.status), default=None
    )
    return CheckResult(
        name=name, status=worst.status if worst else "n/a", reason=worst.reason if worst else ""
    )


def _known(value: float, row: RoleSpend, missing: int) -> str:
    if not (missing or row.calls_in_part):
        return number(value)
    return f"at least {number(value)}" if missing < row.model_calls else figures.UNKNOWN


def _tokens(row: RoleSpend, value: int | None = None) -> str:
    return _known(row.tokens if value is None else value, row, row.calls_without_usage)


def _cost(row: RoleSpend) -> str:
    return _known(row.cost, row, row.calls_without_cost)


def _sentence(rows: list[RoleSpend], summary: Summary) -> str:
    modes = summary.modes.values()
    episodes = count(sum(mode.episodes for mode in modes), "episode")
    (whole,) = added(
        [RoleSpend(role="root"), *(r.model_copy(update={"role": "root"}) for r in rows)], False
    )
    said = f"{episodes} made {count(whole.model_calls, 'model call')}"
    if whole.tokens:
        said += f" and used {_tokens(whole)} tokens"
    said += f", at a cost of {_cost(whole)}." if whole.cost else "."
    if judged := sum(mode.episodes - mode.unjudged for mode in modes):
        said += f" {sum(mode.successes for mode in modes):,} of {judged:,} passed."
    workers = next((row for row in added(rows, False) if row.role == "worker"), None)
    if not workers:
        unsure = any(row.role == "unattributed" for row in rows)
        return f"{said} {'No worker could be told apart' if unsure else 'No worker ran'}."
    said += f" {count(workers.agents, 'worker')} ran"
    if whole.tokens and workers.calls_without_usage < workers.model_calls:
        known = "known " * bool(whole.calls_without_usage)
        said += f", with {percent(workers.tokens / whole.tokens)} of the {known}tokens"
    if whole.cost and workers.calls_without_cost < workers.model_calls:
        known = "known " * bool(whole.calls_without_cost)
        said += f" and {percent(workers.cost / whole.cost)} of the {known}cost"
    return f"{said}."


def _toolless(rows: list[RoleSpend]) -> Iterator[str]:
    for field, what in (
        ("had_no_tools", "had no tools"),
        ("tools_unknown", "called no tool, and whose log does not show whether they had any"),
    ):
        found = [(row, getattr(row, field)) for row in added(rows) if getattr(row, field)]
        if found:
            names = [
                f"{worker_label(row.name)} ({some:,} of {row.agents:,})" for row, some in found
            ]
            yield f"Workers that {what}: {figures.listed(names, 6)}."


def _roles(audit: Audit, summary: Summary) -> Table:
    several = len(audit.spend) > 1
    columns = ["role", "model calls", "tokens", "cached", "output", "cost"]
    table = Table(
        headline.labelled("Spend by role", summary), ["mode"] * several + columns, 1 + several
    )
    for mode, rows in audit.spend.items():
        for row in sorted(added(rows, False), key=lambda row: get_args(Role).index(row.role)):
            cached = _known(row.cached_tokens, row, row.calls_without_cached)
            parts = _tokens(row), cached, _tokens(row, row.output_tokens)
            table.add(*[mode] * several, row.role, number(row.model_calls), *parts, _cost(row))
    if several:
        table.notes.append("No gate has checked these modes, so their totals are no comparison.")
    return table


def _workers(rows: list[RoleSpend], summary: Summary) -> tuple[Table, Table]:
    workers = sorted(
        added(r for r in rows if r.role == "worker"), key=lambda r: (-r.tokens, r.name)
    )
    columns = ["worker", "runs", "model calls", "domain calls", "tokens", "cost"]
    spend = Table(headline.labelled("Workers", summary), columns, 1)
    columns = ["to", "handoffs", "bytes down", "bytes up"]
    handoffs = Table(headline.labelled("Handoffs", summary), columns, 1)
    seen = all(mode.handoff_bytes is not None for mode in summary.modes.values())
    for row in workers[:_WORKERS_SHOWN]:
        counts = map(number, (row.agents, row.model_calls, row.domain_calls))
        spend.add(worker_label(row.name), *counts, _tokens(row), _cost(row))
        sizes = (number(size if seen else None) for size in (row.bytes_down, row.bytes_up))
        handoffs.add(worker_label(row.name), number(row.handoffs), *sizes)
    if (more := len(workers) - _WORKERS_SHOWN) > 0:
        spend.notes.append(f"--json has the other {more:,}.")
    if lost := sum(m.spawns for m in summary.modes.values()) - sum(r.handoffs for r in workers):
        handoffs.notes.append(f"Spawn calls whose worker is not in these logs: {lost:,}.")
    return spend, handoffs
