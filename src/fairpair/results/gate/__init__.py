"""The gate: each pair is measured, and the suites' result on those measurements decides."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from fairpair.analysis.score import with_controls
from fairpair.analysis.scores import EpisodeScore, ProbeResult
from fairpair.results import tables
from fairpair.results.batched_table import BATCH_ROWS, BatchedTable
from fairpair.results.gate import scorecard
from fairpair.results.gate.suites import Unmet, built_in_suites, check_suites, validate
from fairpair.results.measurements import MEASUREMENTS
from fairpair.results.mode_checks import check_modes, proven_faults
from fairpair.results.pairs import Pair, pair_table, pairs_of
from fairpair.results.second_tries import measure_replays
from fairpair.results.summary import PROVIDER_STOP, Gate
from fairpair.spec.cohort import CHECKS
from fairpair.spec.manifest import Manifest
from fairpair.system.jsontext import Json
from fairpair.system.spill import in_batches

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["GateResult", "apply_gate", "check_suites"]


@attrs.frozen
class GateResult:
    """The gate's decision on a run, with all that aggregation needs."""

    manifest: Manifest
    scores: list[EpisodeScore]
    probe: ProbeResult | None
    stopped: str | None
    gate: Gate
    ordered: list[EpisodeScore]  # as the rows of `episodes.csv`
    pairs: BatchedTable
    validations: dict[str, Json]


def apply_gate(
    manifest: Manifest,
    scores: Sequence[EpisodeScore],
    probe: ProbeResult | None,
    stopped: str | None,
    planned: bool = True,
) -> GateResult:
    """Decide whether the run's pairs may be compared.

    Turn `planned` off for episodes from elsewhere, whose cases need not all have every trial.
    """
    import pandas as pd

    cohort, early = manifest.cohort, stopped in ("probe", "canary")
    own_suites, scores = check_suites(cohort), with_controls(scores)
    ordered = _in_order(manifest, scores)
    found = list(pairs_of(cohort, check_modes(ordered, probe, whole=not early)))
    if stopped and not early:
        # What a provider's refusal lost is still to be played, like what is missing.
        found = [p for p in found if p.whole and not (p.lost and stopped == PROVIDER_STOP)]
    measure_replays(found)
    pairs, unpaired = ([p for p in found if bool(p.baseline) == paired] for paired in (True, False))
    measured = _measured(pairs)

    paired_modes = max(len(cohort.compared_modes) - 1, 0)
    unpaired_modes = len(cohort.modes) - (paired_modes + 1 if paired_modes else 0)
    per_mode = len(manifest.cases) * cohort.trials if planned and not stopped else 0
    validations: dict[str, Json] = {}
    unmet: list[Unmet] = []

    def run(
        frame: "pd.DataFrame", suites: dict[str, Json], modes: int, prefix: str = ""
    ) -> list[Unmet]:
        results, failures = validate(frame, suites, max(1, modes * per_mode))
        validations.update({prefix + name: result for name, result in results.items()})
        unmet.extend(failures)
        return failures

    if paired_modes:
        _mark(pairs, run(measured, built_in_suites(), paired_modes))
    table = BatchedTable(_batches(pairs, measured))
    own_suites = own_suites if paired_modes and not early else {}
    own_unmet = run(table.whole(), own_suites, paired_modes) if own_suites else []
    if unpaired or (unpaired_modes and not stopped):
        _mark(unpaired, run(_measured(unpaired), built_in_suites(), unpaired_modes, "unpaired_"))

    names = dict.fromkeys(each.check for each in unmet)
    unfair = {name: [pair for pair in found if pair.fails(name)] for name in (*CHECKS, *names)}
    for name in own_suites:
        places = (row for each in own_unmet if each.check == name for row in each.rows)
        unfair[name] = [pairs[row] for row in dict.fromkeys(places)]
    failed: list[str]
    if early:
        proven = {*(probe.failed_checks if probe else ()), *proven_faults(ordered, probe)}
        failed = [name for name in CHECKS if name in proven]
    elif stopped == PROVIDER_STOP and not found:
        failed = []
    else:
        known = (*CHECKS, "lost_pairs", "complete", *own_suites)
        failed = [name for name in dict.fromkeys((*known, *names)) if name in names]
        if "judged" in failed and set(unfair.get("lost_pairs", ())) <= set(unfair["judged"]):
            failed = [name for name in failed if name != "lost_pairs"]  # one cause, one name

    wanted = max(1, (paired_modes + unpaired_modes) * per_mode)
    checks = [
        scorecard.row_of(name, found, probe, [each for each in unmet if each.check == name], wanted)
        for name in dict.fromkeys(
            (*CHECKS, *(n for n in failed if n not in own_suites), *own_suites)
        )
    ]
    for check in checks:
        check.closes_gate = check.name in failed
        check.waived = check.status == "unknown" and check.name in cohort.gate.waive
        if check.closes_gate:
            check.pairs = [pair.id for pair in unfair[check.name]]
            check.modes = check.modes or list(dict.fromkeys(pair.mode for pair in check.pairs))
        elif check.status == "fail":
            check.status = "unknown"  # The run stopped before this could be decided.

    flawed = {pair for name in failed for pair in unfair[name]}
    fair = [pair.whole and not pair.lost and pair not in flawed for pair in pairs]
    table = BatchedTable(
        batch.assign(fair=pd.array(flags, "boolean"))
        for batch, flags in zip(table, in_batches(fair, BATCH_ROWS), strict=True)
    )
    gate = Gate(
        open=not early and not failed and all(result["success"] for result in validations.values()),
        pairs=len(pairs),
        fair_pairs=sum(fair),
        failed_checks=failed,
        checks=checks,
        missing_tools=checks[0].tools if checks[0].status == "fail" else [],
        waived=[check.name for check in checks if check.waived],
        lost_pairs=[pair.id for pair in pairs if pair.lost],
        reach={mode: scorecard.reach_table(mode, ordered, probe) for mode in cohort.compared_modes},
    )
    return GateResult(manifest, scores, probe, stopped, gate, ordered, table, validations)


def _in_order(manifest: Manifest, scores: Sequence[EpisodeScore]) -> list[EpisodeScore]:
    cases = {case.id: place for place, case in enumerate(manifest.cases)}
    modes = {mode: place for place, mode in enumerate(manifest.cohort.modes)}
    return sorted(
        {score.key: score for score in scores}.values(),
        key=lambda s: (cases.get(s.case, len(cases)), s.case, s.trial, modes[s.mode]),
    )


def _measured(pairs: Sequence[Pair]) -> "pd.DataFrame":
    """Return the measurements, which are small enough for a suite to see all rows at once."""
    import pandas as pd

    def of(batch: Sequence[Pair]) -> "pd.DataFrame":
        rows = ({name: measure(pair) for name, measure in MEASUREMENTS.items()} for pair in batch)
        return tables.to_frame(rows, {name: tables.PAIR_COLUMNS[name] for name in MEASUREMENTS})

    return pd.concat(map(of, in_batches(pairs, BATCH_ROWS)), ignore_index=True)


def _batches(pairs: Sequence[Pair], measured: "pd.DataFrame") -> Iterator["pd.DataFrame"]:
    """Yield the rows of `pairs.csv`, with `fair` still empty."""
    import pandas as pd

    def statuses(pair: Pair) -> dict[str, str | None]:
        lost = "fail" if pair.fails("lost_pairs") else "pass"
        return {check: pair.status(check) for check in CHECKS} | {"lost_pairs": lost}

    columns = {name: tables.PAIR_COLUMNS[name] for name in (*CHECKS, "lost_pairs", "fair")}
    for number, batch in enumerate(in_batches(pairs, BATCH_ROWS)):
        own = measured.iloc[number * BATCH_ROWS :].head(BATCH_ROWS).reset_index(drop=True)
        parts = [pair_table(batch), tables.to_frame(map(statuses, batch), columns), own]
        yield pd.concat(parts, axis=1)[list(tables.PAIR_COLUMNS)]


def _mark(pairs: list[Pair], unmet: list[Unmet]) -> None:
    """Tell each pair which expectations it fails."""
    for each in unmet:
        # A threshold that fails on the table as a whole, or cannot be applied, clears no pair.
        rows = each.rows or range(0 if each.check == "complete" else len(pairs))
        for row in rows:
            pairs[row].mark(each.check, each.column)
    for pair in pairs:
        pair.excused = pair.lost and not pair.fails("lost_pairs")
