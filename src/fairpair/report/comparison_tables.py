"""The tables that set each mode against the baseline. A withheld run leaves them empty."""

from collections.abc import Callable

from fairpair.analysis.metrics import SHOWN_TAX
from fairpair.report import figures
from fairpair.report.figures import Format, number
from fairpair.report.headline import labelled, leading_comparisons, shown_comparisons, shown_modes
from fairpair.report.table import Cell, Table, Tone
from fairpair.results.summary import (
    Comparison,
    Interval,
    MeasureEffect,
    MeasureMean,
    ModeSummary,
    Summary,
)

_VERDICTS: dict[str, Tone] = {"better": "good", "worse": "bad"}
_MOST_GROUPS = 20  # of one comparison


def comparison(summary: Summary, full: bool = False) -> Table:
    """Return the table of estimates, with a column for each mode but the baseline."""
    shown = shown_comparisons(summary)
    title = labelled(f"Against {shown[0].baseline}" if shown else "Comparison", summary)
    table = Table(title, ["", *(c.mode for c in shown)], labels=1)
    if not shown:
        return table

    def row(label: str | Cell, cell: Callable[[Comparison], str]) -> None:
        table.add(label, *map(cell, shown))

    def estimate(label: str | Cell, field: str, form: Format, always: bool = False) -> None:
        found: list[Interval] = [getattr(c, field) for c in shown]
        if always or any(figures.known(each.value) for each in found):
            table.add(label, *(figures.interval(each, form) for each in found))

    estimate("success, points", "success_difference", figures.points, always=True)
    row(Cell("verdict", "part"), lambda c: c.verdict)
    estimate("partial credit, points", "partial_credit_difference", figures.points)
    estimate("cost ratio", "cost_ratio", figures.ratio)
    if any(c.uncached_cost_ratio.value != c.cost_ratio.value for c in shown):
        estimate(Cell("with no caching", "part"), "uncached_cost_ratio", figures.ratio)
    estimate("token ratio", "token_ratio", figures.ratio, always=True)
    if full:
        estimate(Cell("geometric mean", "part"), "token_ratio_geometric", figures.ratio)
    estimate("seconds ratio", "seconds_ratio", figures.ratio)
    if any(c.lost_pairs for c in shown):
        row("lost pairs, worst to best case", _lost_range)
    wider = " The decision holds them to wider ones." * any(c.grounds for c in shown)
    table.notes.append(f"Brackets hold {figures.level(summary)} intervals.{wider}")
    if full:
        row("pairs", lambda c: number(c.pairs))
        if any(c.token_pairs != c.pairs for c in shown):
            row(Cell("with known tokens", "part"), lambda c: number(c.token_pairs))
        # The next step says how many pairs to add, and unlike an explanation keeps the error rate.
        table.notes += [c.finding or c.explanation for c in shown if c.explanation]
        used = (i for c in shown for i in (c.success_difference, c.token_ratio))
        if methods := list(dict.fromkeys(i.method for i in used if i.method)):
            table.notes.append(f"Methods: {'; '.join(methods)}. The p-value is a sign-flip test's.")
    return table


def _lost_range(c: Comparison) -> str:
    if not c.lost_pairs:
        return "n/a"
    return f"{figures.points(c.worst_case)} to {figures.points(c.best_case)}"


def pair_tax(summary: Summary) -> Table:
    """Return the table of what each mode spends per pair beyond the baseline."""
    shown = shown_comparisons(summary)
    title = f"Tax per pair, beyond {shown[0].baseline}" if shown else "Tax per pair"
    table = Table(labelled(title, summary), ["", *(c.mode for c in shown)], labels=1)
    for key in SHOWN_TAX:
        values = [c.tax.get(key) for c in shown]
        if any(value is not None for value in values):
            table.add(key.replace("_", " "), *map(figures.signed, values))
    return table


def measures(summary: Summary) -> Table:
    """Return the table of the judge's own numbers: each mode's mean, and the paired difference."""
    modes = shown_modes(summary)
    table = Table(labelled("The judge’s own measures", summary), ["", *modes], labels=1)
    effects = {c.mode: c.measures for c in shown_comparisons(summary)}
    for name in dict.fromkeys(name for mode in modes.values() for name in mode.measures):
        table.add(name, *(_mean(mode, name) for mode in modes.values()))
        if any(name in found for found in effects.values()):
            paired = (effects.get(mode, {}).get(name) for mode in modes)
            table.add(Cell("paired difference", "part"), *map(_effect, paired))
    if table.rows:
        table.notes.append("Means per episode. No decision rests on them.")
    return table


def _mean(mode: ModeSummary, name: str) -> str:
    found = mode.measures.get(name, MeasureMean())
    some = f", in {found.episodes:,} of {mode.episodes:,}" * (0 < found.episodes < mode.episodes)
    return number(found.mean) + some


def _effect(effect: MeasureEffect | None) -> str:
    if effect is None:
        return ""
    some = f", in {figures.count(effect.pairs, 'pair')}" * bool(effect.missing and effect.pairs)
    return figures.interval(effect.difference, figures.signed) + some


def groups(summary: Summary) -> list[Table]:
    """Return, for each comparison that has them, its levels and tags and what routing gives."""
    tables = []
    for c in leading_comparisons(summary):
        if not (c.groups and c.grounds):
            continue
        gain = f"{c.grounds.metric.replace('_', ' ')}, points"
        spend = f"{c.grounds.basis.removesuffix('s')} ratio"
        title = labelled(f"Where {c.mode} helps", summary)
        table = Table(title, ["", "pairs", gain, spend], labels=1)
        # A group with a verdict must never be the one that is left out.
        kept = sorted(c.groups, key=lambda group: group.verdict == "inconclusive")[:_MOST_GROUPS]
        for group in (group for group in c.groups if group in kept):
            name, tone = f"{group.kind} {group.name}", _VERDICTS.get(group.verdict)
            table.add(
                Cell(f"{name}: {group.verdict}", tone) if tone else name,
                number(group.pairs),
                figures.interval(group.difference, figures.points),
                figures.interval(group.spend_ratio, figures.ratio),
            )
        table.notes += [routing.sentence for routing in c.routing]
        table.notes.append(
            "A group with no verdict is inconclusive. The intervals allow for the number of groups."
        )
        if rest := len(c.groups) - len(kept):
            table.notes.append(f"{figures.count(rest, 'more group')}: see summary.json.")
        tables.append(table)
    return tables
