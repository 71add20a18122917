"""The tables of success, tax and failure classes. A withheld run has only the classes."""

from collections.abc import Callable

from fairpair.analysis.classes import LAYERS
from fairpair.analysis.cost import ModelSpend
from fairpair.analysis.metrics import METRICS
from fairpair.analysis.scores import AXES
from fairpair.report import figures
from fairpair.report.figures import number, percent
from fairpair.report.headline import labelled, passed, shown_modes, withheld
from fairpair.report.table import Cell, Table
from fairpair.results.summary import ModeSummary, Share, Summary
from fairpair.spec.prices import PRICE_LIST


class _ByMode:
    """A table with a column for each mode."""

    def __init__(self, title: str, summary: Summary) -> None:
        self.modes = shown_modes(summary)
        self.table = Table(labelled(title, summary), ["", *self.modes], labels=1)

    def row(
        self,
        label: str | Cell,
        cell: Callable[[ModeSummary], str],
        when: Callable[[ModeSummary], object] = lambda mode: True,
    ) -> None:
        """Add a row with a cell for each mode, if `when` holds for any of them."""
        if any(map(when, self.modes.values())):
            self.table.add(label, *map(cell, self.modes.values()))

    def figure(self, label: str | Cell, field: str, when: str) -> None:
        """Add a row for a field of the modes, when `Metric.row` says that it appears."""
        values = [getattr(mode, field) for mode in self.modes.values()]
        if when == "workers":
            self.row(
                label, lambda m: number(getattr(m, field)) if _delegates(m) else "n/a", _delegates
            )
        elif any(value or when == "always" or (when == "known" and value == 0) for value in values):
            self.table.add(label, *map(number, values))


def _delegates(mode: ModeSummary) -> bool:
    return bool(mode.spawns or mode.worker_tokens)


def _lost(mode: ModeSummary) -> int:
    return sum(n for c, n in mode.failure_classes.items() if LAYERS.get(c) == "infrastructure")


def _part(label: str) -> Cell:
    return Cell(label, "part")


def success(summary: Summary) -> Table:
    """Return the table of each mode's success rates."""
    by_mode = _ByMode("Success", summary)
    row, modes = by_mode.row, by_mode.modes
    row("episodes passed", passed)
    row(_part("lost, so in no rate"), lambda m: number(_lost(m)), _lost)
    if apart := summary.no_action:
        for label, shares in (("no action", apart.passed), ("action", apart.others_passed)):
            counts = (f"{shares[name].passed:,} of {shares[name].of:,}" for name in modes)
            by_mode.table.add(_part(f"on cases that need {label}"), *counts)
    row("success rate", lambda m: percent(m.success_rate.value))
    row(
        _part(f"{figures.level(summary)} interval"),
        lambda m: figures.bounds(m.success_rate, percent),
    )
    row(
        "passed the judge, conduct aside",
        lambda m: f"{m.judge_successes:,} of {m.episodes:,}",
        lambda m: m.judge_successes > m.successes,
    )
    row("model-judged episodes", lambda m: number(m.model_judged), lambda m: m.model_judged)
    row("episodes with no verdict", lambda m: number(m.unjudged), lambda m: m.unjudged)
    row("task goal completion (TGC)", lambda m: percent(m.tgc), lambda m: m.tgc is not None)
    row("scenario goal completion (SGC)", lambda m: percent(m.sgc), lambda m: m.sgc is not None)
    row(
        "mean pass percentage",
        lambda m: percent(None if (mean := m.mean_pass_percentage) is None else mean / 100),
        lambda m: m.mean_pass_percentage is not None,
    )
    trials = sorted({k for mode in modes.values() for k in mode.pass_k if k > 1})
    for k in trials if len(trials) <= 4 else [*trials[:3], trials[-1]]:
        rates = (percent(mode.pass_k.get(k)) for mode in modes.values())
        by_mode.table.add(f"all of {k} trials (pass^{k})", *rates)
    by_mode.table.notes += [
        f"Control {name} passed {passed(mode)}."
        for name, mode in summary.modes.items()
        if modes and name not in modes
    ]
    return by_mode.table


def tax(summary: Summary) -> Table:
    """Return the table of each mode's totals. Metrics that are not placed here come last."""
    by_mode = _ByMode("Spend, in total", summary)
    row, left = by_mode.row, {name: metric for name, metric in METRICS.items() if metric.label}

    def label(name: str) -> str | Cell:
        metric = left.pop(name)
        return _part(str(metric.label)) if metric.part else str(metric.label)

    def totals(*names: str) -> None:
        for name in names:
            by_mode.figure(label(name), name, METRICS[name].row)

    row(label("tokens"), lambda m: figures.tokens(m.tokens, m.tokens_at_least))
    totals("root_tokens")
    row(label("worker_tokens"), lambda m: number(m.worker_tokens), _delegates)
    totals("auxiliary_tokens", "unattributed_tokens", "cached_tokens", "cache_write_tokens")
    totals("reasoning_tokens")
    row("tokens per success", lambda m: number(m.tokens_per_success) if m.successes else "n/a")
    priced = is_priced(summary)
    row(label("cost"), lambda m: number(m.cost), lambda m: priced or not summary.scripted)
    for name in ("root_cost", "worker_cost", "auxiliary_cost", "unattributed_cost"):
        spent = [getattr(mode, name) for mode in by_mode.modes.values()]
        tokens = any(getattr(m, name.replace("cost", "tokens")) for m in by_mode.modes.values())
        part = label(name)
        if priced and (any(spent) or (tokens and any(m.by_model for m in by_mode.modes.values()))):
            by_mode.table.add(part, *map(number, spent))
    row(
        "cost per success",
        lambda m: number(m.cost_per_success) if m.successes else "n/a",
        lambda m: m.cost_per_success,
    )
    row(
        label("uncached_cost"),
        lambda m: number(m.uncached_cost),
        lambda m: m.by_model and m.uncached_cost != m.cost,
    )
    totals("seconds", "model_calls", "other_requests", "domain_calls", "repeated_calls")
    totals("spawns")
    by_mode.figure("domain calls per worker", "domain_calls_per_worker", "workers")
    by_mode.figure("mutations per worker", "mutations_per_worker", "workers")
    totals("turns")
    talked = any(
        mode.user or mode.user_tokens is None for mode in by_mode.modes.values() if mode.turns
    )
    row(label("user_tokens"), lambda m: number(m.user_tokens), lambda m: talked)
    row(label("user_cost"), lambda m: number(m.user_cost), lambda m: talked and priced)
    if talked:
        by_mode.table.notes.append(
            "The simulated user counts against the cap, and in no other row."
        )
    totals(*left)
    return by_mode.table


def is_priced(summary: Summary) -> bool:
    """Whether the cost of any call of the shown modes is known."""
    return any(
        mode.cost or any(row.price_source for row in mode.by_model)
        for mode in shown_modes(summary).values()
    )


def models(summary: Summary) -> Table:
    """Return the table of what each model spent in each mode, with its prices and their source."""
    columns = ["mode", "model", "input", "cached", "output", "cost"]
    table = Table(labelled("Spend by model", summary), columns, labels=2)
    modes = shown_modes(summary).items()
    rows = [
        (name, row) for name, mode in modes for row in (*mode.by_model, *mode.grader, *mode.user)
    ]
    if len({_served(row) for _, row in rows}) < 2 and not any(row.price_source for _, row in rows):
        return table
    for name, row in rows:
        spent = row.input_tokens, row.cached_tokens, row.output_tokens, row.cost
        table.add(name, f"{_served(row)}: {', '.join(row.roles)}", *map(number, spent))
    table.notes += dict.fromkeys(
        f"{_served(row)} is priced by {row.price_source}"
        + (f": {row.prices}." if row.prices else ".")
        for _, row in rows
        if row.price_source
    )
    if any(row.prices for _, row in rows):
        public = any((row.price_source or "").startswith(PRICE_LIST) for _, row in rows)
        table.notes.append(
            f"Prices are per million tokens{f', and {PRICE_LIST} has US dollars' * public}."
        )
    if any(mode.grader for _, mode in modes):
        table.notes.append("The grader counts against the run's cap, and in no mode's totals.")
    return table


def _served(row: ModelSpend) -> str:
    return (row.model or "unnamed") + (f" at {row.provider}" if row.provider else "")


def classes(summary: Summary) -> Table:
    """Return the table of primary failure classes.

    Where the comparison is withheld no mode is named, since its failures would read as a score.
    """
    title, modes = labelled("Failure classes", summary), summary.modes
    names = sorted(
        {name for mode in modes.values() for name in mode.failure_classes},
        key=lambda name: (-sum(m.failure_classes.get(name, 0) for m in modes.values()), name),
    )
    if not withheld(summary):
        table = Table(title, ["class", *modes], labels=1)
        for name in names:
            table.add(name, *(number(m.failure_classes.get(name, 0)) for m in modes.values()))
        return table
    table = Table(title, ["class", "episodes"], labels=1)
    for name in names:
        table.add(name, number(sum(m.failure_classes.get(name, 0) for m in modes.values())))
    return table


def axes(summary: Summary, level: str | None = None) -> Table:
    """Return the table of the six axes, over all cases or over those of one level."""
    by_mode = _ByMode("Axes" if level is None else f"Axes, level {level}", summary)
    modes, table = by_mode.modes, by_mode.table
    found = [
        m.scores.axes if level is None else m.scores.by_level.get(level, {}) for m in modes.values()
    ]
    if not any(share.of for shares in found for share in shares.values()):
        return table
    for axis in AXES:
        shares = [each.get(axis, Share()) for each in found]
        if level is None or any(share.of for share in shares):
            table.add(axis.replace("_", " "), *map(_share, shares))
        if axis == "selection" and level is None:
            first = _part("first call only")
            by_mode.row(
                first, lambda m: _share(m.scores.first_call), lambda m: m.scores.first_call.of
            )
        if axis == "final_answer" and level is None:
            grounded = _part("grounded figures")
            by_mode.row(
                grounded, lambda m: _share(m.scores.grounded), lambda m: m.scores.grounded.of
            )
    if level is None:
        by_mode.row(
            "mean extra steps",
            lambda m: number(m.scores.steps_over_minimum),
            lambda m: m.scores.steps_over_minimum is not None,
        )
        table.notes += [note for name, mode in modes.items() for note in _axis_notes(name, mode)]
    return table


def levels(summary: Summary) -> list[str]:
    """Return the levels that the shown modes have results for."""
    return sorted(
        {level for mode in shown_modes(summary).values() for level in mode.scores.by_level}
    )


def _share(share: Share) -> str:
    return figures.share(share.passed, share.of)


def _axis_notes(name: str, mode: ModeSummary) -> list[str]:
    scores = mode.scores
    confused = [f"{picked} for {expected} ({n})" for expected, picked, n in scores.confused_tools]
    notes = [
        f"{name}, {what}: {figures.listed(names, 6)}."
        for what, names in (
            ("first call and whole trajectory disagree", scores.first_call_disagrees),
            ("outcome changes with the wording", scores.wording_sensitive),
            ("tools confused", confused),
        )
        if names
    ]
    if scores.graded_by:
        notes.append(
            f"{name}: rubrics were graded by the model {scores.graded_by}, whose tokens "
            f"({number(scores.grader_tokens)}) are not the agent's."
        )
    return notes
