"""The scorecard, the causes of a closed gate, and the table of tools by role."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fairpair.analysis.scores import ProbeResult, Status, ToolReach, closes_gate, tolerated
from fairpair.analysis.texts import worker_label
from fairpair.report import figures, headline
from fairpair.report.table import Cell, Table, Tone
from fairpair.results.summary import CheckResult, PairId, Summary

_TONES: dict[Status, Tone] = {"pass": "good", "fail": "bad", "unknown": "warn", "n/a": "quiet"}
_ROWS_PER_MODE = 8


@dataclass(frozen=True, slots=True)
class Cause:
    """A check that needs fixing."""

    check: str
    title: str
    reason: str
    fix: str
    tools: Sequence[str] = ()
    pairs: Sequence[PairId] = ()

    def facts(self) -> list[tuple[str, str]]:
        """Return the evidence, the fix, the tools and the pairs, each with its label."""
        found = [
            ("Evidence", self.reason),
            ("Fix", self.fix),
            ("Tools", figures.listed(self.tools, 40)),
            ("Pairs", headline.pair_names(self.pairs)),
        ]
        return [(label, text) for label, text in found if text]


def causes(summary: Summary) -> list[Cause]:
    """Return the checks that close the gate."""
    return [
        Cause(c.name, _title(c.name, c.status, c.modes), c.reason, c.fix, c.tools, c.pairs)
        for c in summary.gate.checks
        if c.closes_gate
    ]


def probe_causes(probe: ProbeResult) -> list[Cause]:
    """Return the probe's faults, with the modes that share one named together."""
    alike: dict[tuple[str, str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for mode, result in probe.modes.items():
        for name, found in result.checks.items():
            if closes_gate(name, found):
                alike[name, found.reason, found.fix, found.tools].append(mode)
    return [
        Cause(name, _title(name, "fail", modes), reason, fix, missing)
        for (name, reason, fix, missing), modes in alike.items()
    ]


def _title(check: str, status: Status, modes: Sequence[str]) -> str:
    where = f" in {figures.listed(modes)}" if modes else ""
    return f"{check} {'failed' if status == 'fail' else f'is {status}'}{where}"


def scorecard(summary: Summary) -> Table:
    """Return the table of the gate's checks."""
    table = Table(headline.gate_line(summary), ["check", "result", "evidence"], labels=3)
    unit = "pair" if summary.gate.pairs else "episode"
    for check in summary.gate.checks:
        result = f"{check.status}, waived" if check.waived else check.status
        table.add(check.name, Cell(result, _TONES[check.status]), _evidence(check, unit))
    return table


def _evidence(check: CheckResult, unit: str) -> str:
    if check.closes_gate:
        pairs = f" ({figures.count(len(check.pairs), unit)})" if check.pairs else ""
        return f"Closes the gate{pairs}."
    if check.fix and check.status in ("fail", "unknown"):
        return f"{check.reason} Fix: {check.fix}"
    return check.reason


def probe_scorecard(probe: ProbeResult) -> Table:
    """Return the table of the probe's checks, for each mode."""
    table = Table("Probe", ["mode", "check", "result", "evidence"], labels=4)
    for mode, result in probe.modes.items():
        for row, (name, probed) in enumerate(result.checks.items()):
            found = probed if closes_gate(name, probed) else tolerated(probed)
            evidence = "See below." if found.status == "fail" else found.reason
            if found.status == "unknown" and found.fix:
                evidence += f" Fix: {found.fix}"
            table.add("" if row else mode, name, Cell(found.status, _TONES[found.status]), evidence)
        table.notes += [f"{mode}: {note}" for note in result.notes]
    return table


def tools(reach: Mapping[str, Sequence[ToolReach]]) -> Table:
    """Return the table of tools by role."""
    columns = ["mode", "agent", "available", "requested", "delivered", "callable"]
    table = Table("Tools by role", columns, labels=2)
    for mode, agents in reach.items():
        alike: dict[tuple[object, ...], list[ToolReach]] = defaultdict(list)
        # A faulty row must never be the one that is left out.
        for agent in sorted(agents, key=lambda agent: (agent.role != "root", not agent.faulty)):
            # Specialists differ by their tools; workers that are handed a list, only in number.
            held = agent.delivered if agent.requested is None else None
            alike[agent.role, agent.name, held, *_reach_cells(agent)].append(agent)
        groups = list(alike.values())
        shown = groups[:_ROWS_PER_MODE]
        for row, (label, group) in enumerate(zip(_labels(shown), shown, strict=True)):
            table.add("" if row else mode, label, *_reach_cells(group[0]))
        if rest := sum(map(len, groups[_ROWS_PER_MODE:])):
            table.notes.append(f"{mode}: {figures.count(rest, 'more row')} not shown.")
        for how, lost in (
            ("hard-denied (an error)", {n for agent in agents for n in agent.hard_denied}),
            ("soft-dropped (silence)", {n for agent in agents for n in agent.soft_dropped}),
        ):
            if lost:
                table.notes.append(f"{mode}, {how}: {figures.listed(sorted(lost), 40)}")
    return table


def _labels(groups: Sequence[Sequence[ToolReach]]) -> Iterator[str]:
    """Rows come from many episodes, each with its own "worker 1", so they are numbered anew."""
    numbers: Counter[str] = Counter()
    for group in groups:
        first, role = group[0], group[0].role
        if role == "root" or not first.agent.startswith(role):
            yield role if role == "root" else f"{first.agent} ({role})"
            continue
        start = numbers[role] + 1
        numbers[role] += 1 if first.requested is None else len(group)
        label = (
            f"{role} {start}" if start == numbers[role] else f"{role}s {start} to {numbers[role]}"
        )
        yield f"{label} ({worker_label(first.name)})" if first.name else label


def _reach_cells(agent: ToolReach) -> list[str | Cell]:
    delivered = figures.UNKNOWN if agent.delivered is None else f"{len(agent.delivered):,}"
    missing = len({*agent.hard_denied, *agent.soft_dropped})
    if agent.callable is not None:
        called = Cell("yes", "good") if agent.callable else Cell("no", "bad")
    else:
        called = Cell("n/a", "quiet") if agent.delivered == () else Cell(figures.UNKNOWN, "warn")
    return [
        figures.number(agent.available),
        Cell("n/a", "quiet") if agent.requested is None else f"{len(agent.requested):,}",
        Cell(f"{delivered} ({missing:,} missing)", "bad") if missing else delivered,
        called,
    ]
