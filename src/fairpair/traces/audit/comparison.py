"""An audit of two modes or more: the gate, the comparisons and the decision."""

from fairpair.analysis.checks.shape import ROLES_FIX_START
from fairpair.results.aggregate import aggregate
from fairpair.results.gate import apply_gate
from fairpair.results.summary import CheckResult, Gate, Summary
from fairpair.spec.case import Case
from fairpair.spec.cohort import Cohort, GateSpec
from fairpair.spec.manifest import Fingerprint, Manifest
from fairpair.spec.mode import Mode
from fairpair.spec.models import ModelSpec
from fairpair.spec.world import WorldSpec
from fairpair.system.errors import BadInput
from fairpair.traces.audit import Audit
from fairpair.traces.audit.advice import reword_advice
from fairpair.traces.options import TraceOptions
from fairpair.traces.own import ExportedRun

_UNREAD_ROLES = "The traces do not show whose model calls are whose, so this is unknown."


def summarise(audit: Audit, options: TraceOptions) -> Summary:
    """Return the summary of an audit: the gate, the totals and the comparisons."""
    starts = [outline.started for outline in audit.outlines]
    runs = list(dict.fromkeys(outline.run for outline in audit.outlines))
    # Of several runs together, no one's settings hold.
    run = (runs[0] if len(runs) == 1 else None) or ExportedRun()
    cases = {started.case.id: started.case for started in starts}
    unplayed = [Case(id=unit, instruction="") for unit in run.unplayed]
    manifest = Manifest.model_construct(
        run_id="audit",
        created=starts[0].at,
        cohort_path="",
        cohort=_cohort(audit, options, run),
        cases=[*cases.values(), *unplayed],
        fingerprint=Fingerprint(),
    )
    gated = apply_gate(manifest, audit.scores, None, None, planned=False)
    for each in filter(None, runs):
        _keep_closed(gated.gate, each)
    summary = aggregate(gated, audit.files, run.extensions).summary
    for check in summary.gate.checks:
        _blame_nobody(check, audit)
    reword_advice(summary)
    summary.notes += audit.notes()
    if summary.comparisons:
        summary.notes.append("Traces do not show budgets, so the modes' budgets may differ.")
    return summary


def _keep_closed(gate: Gate, run: ExportedRun) -> None:
    """A run's probe, its replays and its own suites are in no trace."""
    if not gate.open or not run.withheld_by:
        return
    reason = "The run that was exported had no comparison, for a cause that traces do not hold."
    closing = [
        CheckResult(
            name=name, status="fail", closes_gate=True, reason=reason, fix="See its report."
        )
        for name in run.withheld_by
    ]
    gate.checks = [check for check in gate.checks if check.name not in run.withheld_by] + closing
    gate.open, gate.failed_checks, gate.fair_pairs = False, list(run.withheld_by), 0


def _blame_nobody(check: CheckResult, audit: Audit) -> None:
    """Roles that a trace does not show prove no fault. They still keep the gate closed."""
    if check.status != "fail" or check.name not in ("shape", "role_split"):
        return
    theirs = zip(audit.outlines, audit.scores, strict=True)
    scores = [s for o, s in theirs if not o.exported and s.mode in check.modes]
    own = (score.checks[check.name].status for score in scores)
    if any(score.tax.unattributed_tokens for score in scores) and "fail" not in own:
        share = check.reason if check.name == "role_split" else ""
        check.status, check.reason = "unknown", f"{share} {_UNREAD_ROLES}".strip()
        check.fix = ROLES_FIX_START


def _cohort(audit: Audit, options: TraceOptions, run: ExportedRun) -> Cohort:
    """All that the gate asks of a cohort. Traces name no world, agent or provider."""
    shapes = {outline.started.mode: outline.started.shape for outline in audit.outlines}
    compared = sorted(name for name, shape in shapes.items() if shape != "script")
    if options.baseline and options.baseline not in compared:
        raise BadInput(
            f"--baseline {options.baseline} is no mode of these traces. "
            f"Give one of: {', '.join(compared[:20])}."
        )
    told = {outline.run.baseline for outline in audit.outlines if outline.run}
    first = {options.baseline} if options.baseline else told
    order = sorted(shapes, key=lambda name: (name not in first, shapes[name] != "single", name))
    twins = {name: original for name, original in run.twins if original in shapes}
    modes = {
        name: Mode(shape=shapes[name], agent="nop").model_copy(
            update={"twin": twins.get(name), "tool_search": name in run.tool_search}
        )
        for name in order
    }
    return Cohort.model_construct(
        name="audit",
        seed=run.seed,
        world=WorldSpec(kind="traces"),
        model=ModelSpec.model_construct(name="unknown"),
        modes=modes,
        gate=GateSpec.model_validate({"waive": list(dict.fromkeys(options.waive + run.waive))}),
        decision=run.decision,
    )
