"""The gate in words: which check failed, for which pairs, on what evidence, and what to fix."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fairpair.analysis.scores import (
    EpisodeScore,
    Finding,
    ProbeResult,
    Status,
    ToolReach,
    closes_gate,
    tolerated,
)
from fairpair.results.gate.suites import Unmet
from fairpair.results.pairs import WORST_FIRST, Pair, lost_allowance
from fairpair.results.summary import CheckResult
from fairpair.spec.cohort import CHECKS

_REACH_ROWS = 20


def row_of(
    name: str,
    pairs: Sequence[Pair],
    probe: ProbeResult | None,
    unmet: Sequence[Unmet],
    planned: int,
) -> CheckResult:
    """Return a check's row: from the episodes' evidence, or else from its unmet expectations."""
    if name in CHECKS:
        row = _check_row(name, pairs, probe)
        if not unmet or row.status in ("fail", "unknown"):
            return row
    if name == "lost_pairs" and any(pair.lost and not pair.excused for pair in pairs):
        return _lost_row(pairs)
    if name == "complete":
        return _complete_row(pairs, planned, unmet)
    faults = {
        fault.reason: fault.fix
        for pair in pairs
        for column, fault in pair.faults.items()
        if (name, column) in pair.unmet
    }
    if faults:
        fixes = " ".join(dict.fromkeys(faults.values()))
        return CheckResult(name=name, status="fail", reason=" ".join(faults), fix=fixes)
    return _suite_row(name, unmet)


def _evidence(
    name: str, pairs: Sequence[Pair], probe: ProbeResult | None
) -> Iterator[tuple[str, EpisodeScore | None, Finding]]:
    for mode, probed in reversed(probe.modes.items()) if probe else ():
        finding = probed.checks.get(name)
        if finding and closes_gate(name, finding):
            yield mode, None, finding
        elif finding and not pairs:
            yield mode, None, tolerated(finding)
    for pair in pairs:
        yield from ((score.mode, score, finding) for score, finding in pair.findings(name))


def _check_row(name: str, pairs: Sequence[Pair], probe: ProbeResult | None) -> CheckResult:
    """The worst that episodes, or failing them the probe, showed of one check."""
    reasons: dict[Status, Counter[str]] = defaultdict(Counter)
    tools: dict[Status, set[str]] = defaultdict(set)
    # Each mode's first finding that says where to look, and its first that does not.
    firsts: dict[tuple[Status, str, bool], tuple[EpisodeScore | None, Finding]] = {}
    for mode, score, finding in _evidence(name, pairs, probe):
        reasons[finding.status][finding.reason] += 1
        tools[finding.status].update(finding.tools)
        vague = score is not None and not finding.events
        firsts.setdefault((finding.status, mode, vague), (score, finding))
    if not reasons:
        return CheckResult(name=name, status="unknown", reason="No episode gave evidence.")
    status = min(reasons, key=WORST_FIRST.index)
    if status in ("pass", "n/a"):
        reason = reasons[status].most_common(1)[0][0]
        if unjudged := sum(pair.excused and pair.unjudged for pair in pairs if name == "judged"):
            reason = f"{reason.removesuffix('.')}, except in {unjudged} left out as lost."
        return CheckResult(name=name, status=status, reason=reason)
    examples: dict[str, tuple[EpisodeScore | None, Finding]] = {}
    for key in sorted((key for key in firsts if key[0] == status), key=lambda key: key[2]):
        examples.setdefault(key[1], firsts[key])
    places: dict[str, list[str]] = defaultdict(list)
    for mode, (score, finding) in examples.items():
        places[finding.reason].append(_place(mode, score, finding))
    return CheckResult(
        name=name,
        status=status,
        reason=" ".join(f"{', '.join(where)}: {reason}" for reason, where in places.items()),
        fix=" ".join(dict.fromkeys(finding.fix for _, finding in examples.values() if finding.fix)),
        modes=list(examples),
        tools=sorted(tools[status]),
    )


def _lost_row(pairs: Sequence[Pair]) -> CheckResult:
    lost = Counter(pair.mode for pair in pairs if pair.lost and not pair.excused)
    totals = Counter(pair.mode for pair in pairs)
    reasons = [
        f"{mode}: {count} of {totals[mode]} were lost to infrastructure, and at most "
        f"{lost_allowance(totals[mode])} may be left out."
        for mode, count in lost.items()
    ]
    scores = (side.score for pair in pairs if pair.lost for side in pair.sides)
    cause = next((s.failures[0] for s in scores if s.outcome.lost and s.failures), None)
    return CheckResult(
        name="lost_pairs",
        status="fail",
        reason=" ".join([*reasons, cause.reason] if cause else reasons),
        fix=(cause and cause.fix) or "Resume the run: it repeats these.",
        modes=list(lost),
    )


def _complete_row(pairs: Sequence[Pair], planned: int, unmet: Sequence[Unmet]) -> CheckResult:
    whole = sum(pair.whole for pair in pairs)
    short = f"Only {whole} of {planned} planned rows have all their episodes."
    return CheckResult(
        name="complete",
        status="fail",
        reason=short if whole < planned else f"Not met: {unmet[0].text}",
        fix="Resume the run: comparing only the pairs that finished can reverse the winner.",
    )


def _suite_row(name: str, unmet: Sequence[Unmet]) -> CheckResult:
    if not unmet:
        return CheckResult(name=name, status="pass", reason="Every expectation was met.")
    return CheckResult(
        name=name,
        status="fail",
        reason="Not met: " + "; ".join(each.text for each in unmet),
        fix=f"See gate/{unmet[0].suite}.json for the values, then change the set-up or the suite.",
    )


def reach_table(
    mode: str, scores: Sequence[EpisodeScore], probe: ProbeResult | None
) -> list[ToolReach]:
    """Return a mode's tools by role: the probe's rows, then new ones, the faulty ones first."""

    def kind(row: ToolReach) -> tuple[object, ...]:
        return row.role, row.name, row.requested, row.delivered, row.hard_denied, row.faulty

    rows = list(probe.modes[mode].reach) if probe and mode in probe.modes else []
    known = {kind(row) for row in rows}
    fresh: dict[tuple[object, ...], ToolReach] = {}
    for row in (row for score in scores if score.mode == mode for row in score.reach):
        key = kind(row)
        if key in known or (rows and not row.faulty and row.requested is not None):
            continue
        if key not in fresh or fresh[key].callable is None:
            fresh[key] = row
    ranked = sorted(fresh.values(), key=lambda row: (row.role != "root", not row.faulty))
    return rows + ranked[:_REACH_ROWS]


def _place(mode: str, score: EpisodeScore | None, finding: Finding) -> str:
    if score is None:
        return f"{mode} (in the probe)"
    if not finding.events:
        return mode
    return f"{mode} (case {score.case}, trial {score.trial}, event {finding.events[0]})"
