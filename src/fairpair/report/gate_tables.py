"""The scorecard, the causes of a closed gate, and the table of tools by role."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairpair.report import figures, headline
from fairpair.report.table import Cell, Table, Tone
from fairpair.scoring.results import ProbeResult, Status, ToolReach
from fairpair.scoring.summary import CheckResult, PairId, Summary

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
        found = [
            ("Evidence", self.reason),
            ("Fix", self.fix),
            ("Tools", figures.listed(self.tools, 40)),
            ("Pairs", headline.pair_names(self.pairs)),
        ]
        return [(label, text) for label, text in found if text]


def causes(summary: Summary) -> list[Cause]:
    return [
        Cause(c.name, _title(c.name, c.status, c.modes), c.reason, c.fix, c.tools, c.pairs)
        for c in summary.gate.checks
        if c.closes_gate
    ]


def probe_causes(probe: ProbeResult) -> list[Cause]:
    return [
        Cause(name, _title(name, found.status, [mode]), found.reason, found.fix, found.tools)
        for mode, result in probe.modes.items()
        for name, found in result.checks.items()
        if found.status == "fail"
    ]


def _title(check: str, status: Status, modes: Sequence[str]) -> str:
    where = f" in {figures.listed(modes)}" if modes else ""
    return f"{check} {'failed' if status == 'fail' else f'is {status}'}{where}"


def scorecard(summary: Summary) -> Table:
    table = Table(headline.gate_line(summary), ["check", "result", "evidence"], labels=3)
    for check in summary.gate.checks:
        result = f"{check.status}, waived" if check.waived else check.status
        table.add(check.name, Cell(result, _TONES[check.status]), _evidence(check))
    return table


def _evidence(check: CheckResult) -> str:
    if check.closes_gate:
        pairs = f" ({figures.count(len(check.pairs), 'pair')})" if check.pairs else ""
        return f"Closes the gate{pairs}."
    if check.fix and check.status in ("fail", "unknown"):
        return f"{check.reason} Fix: {check.fix}"
    return check.reason


def probe_scorecard(probe: ProbeResult) -> Table:
    table = Table("Probe", ["mode", "check", "result", "evidence"], labels=4)
    for mode, result in probe.modes.items():
        for row, (name, found) in enumerate(result.checks.items()):
            evidence = "See below." if found.status == "fail" else found.reason
            if found.status == "unknown" and found.fix:
                evidence += f" Fix: {found.fix}"
            table.add("" if row else mode, name, Cell(found.status, _TONES[found.status]), evidence)
        table.notes += [f"{mode}: {note}" for note in result.notes]
    return table


def tools(reach: Mapping[str, Sequence[ToolReach]]) -> Table:
    columns = ["mode", "agent", "available", "requested", "delivered", "callable"]
    table = Table("Tools by role", columns, labels=2)
    for mode, agents in reach.items():
        alike: dict[tuple[object, ...], list[ToolReach]] = defaultdict(list)
        # A faulty row must never be the one that is left out.
        for agent in sorted(agents, key=lambda agent: (agent.role != "root", _sound(agent))):
            alike[agent.role, *_reach_cells(agent)].append(agent)
        groups = list(alike.values())
        names = Counter(agent.agent for agent in agents)
        for row, group in enumerate(groups[:_ROWS_PER_MODE]):
            table.add("" if row else mode, _who(group, names), *_reach_cells(group[0]))
        if rest := sum(map(len, groups[_ROWS_PER_MODE:])):
            table.notes.append(f"{mode}: {figures.count(rest, 'more row')} not shown.")
        for how, lost in (
            ("hard-denied (an error)", {n for agent in agents for n in agent.hard_denied}),
            ("soft-dropped (silence)", {n for agent in agents for n in agent.soft_dropped}),
        ):
            if lost:
                table.notes.append(f"{mode}, {how}: {figures.listed(sorted(lost), 40)}")
    return table


def _sound(agent: ToolReach) -> bool:
    return not (agent.hard_denied or agent.soft_dropped or agent.callable is False)


def _who(group: Sequence[ToolReach], names: Counter[str]) -> str:
    """Rows come from many episodes, so a label such as "worker 1" may not name one agent."""
    role, name = group[0].role, group[0].agent
    if group[1:]:
        return f"{role} ({len(group):,} samples)"
    if names[name] > 1:
        return role
    return name if name.startswith(role) else f"{name} ({role})"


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
