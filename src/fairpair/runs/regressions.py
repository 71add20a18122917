"""Stored runs compared with each other, and a nightly run with its pinned reference."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from fairpair.report.comparison import verdict
from fairpair.results.compare import RunComparison, RunSide, compare_runs
from fairpair.results.night_tests import MOST_POOLED
from fairpair.results.tables import from_csv, to_csv, to_frame
from fairpair.runs.partial import beside_reference, pinned, shortfall, without_reference
from fairpair.store.history import TABLE, TREND, History, Night, Totals
from fairpair.store.links import href
from fairpair.store.run_folder import EPISODES, REPORT, RunFolder
from fairpair.system.errors import (
    BadInput,
    FairpairError,
    GateClosed,
    NotCompared,
    Published,
    Regressed,
    Unfinished,
)

_NO_REFERENCE = (
    "Nothing was compared, so a regression would go unseen: there is no reference, and a partial "
    "night does not become one by itself."
)
_COLUMNS = {
    **dict.fromkeys(("run_id", "created", "mode"), "string"),
    **dict.fromkeys(("gate_open", "scripted", "reference", "compared", "regressed"), "boolean"),
    **dict.fromkeys(("episodes", "successes", "tokens"), "Int64"),
    "cost": "Float64",
    "model_judged": "boolean",
    **dict.fromkeys(("partial", "partial_reason"), "string"),
}


def compare(before: RunFolder, after: RunFolder) -> RunComparison:
    """Compare two stored runs, by the thresholds of the later one's cohort."""
    earlier, later = _side(before), _side(after)
    return compare_runs(earlier, later, later.manifest.cohort.regression)


def record_night(run: RunFolder, history: History) -> Night | None:
    """Compare a published run with the reference, and add it to the history.

    A run that its cap on spend or its provider stopped is only marked there, until it is resumed.
    """
    summary, night = run.finished_summary(), _night(run)
    stopped = summary.stopped and not summary.closed_for_good
    if summary.gate.open and not stopped:
        _compare_with_reference(night, run, history)
    history.record(night)
    _publish(history, summary.name)
    return None if stopped else night


def night_failure(night: Night | None) -> type[Published] | None:
    """Return the error of a night that regressed, or that could not be compared."""
    if not night or not (comparison := night.comparison):
        return None
    return Regressed if comparison.regressed else None if comparison.compared else NotCompared


def night_sentence(night: Night) -> str:
    """Say how a night whose gate is open stands to the reference, and what to do about it."""
    comparison, part = night.comparison, night.partial
    said = verdict(comparison) if comparison else "This run is the reference for later ones."
    if part:
        if comparison:
            said = f"As far as it goes: {said}"
        elif part.kind != "pinned":
            said = _NO_REFERENCE
        said = f"This night is partial. {part.reason} {said}"
        if part.fix:
            return f"{said} {part.fix}"
    if comparison and night_failure(night):
        before = comparison.before if comparison.compared else comparison.after
        look = " The comparison shows which cases flipped, and what changed in the stack."
        command = _accept_command(before, comparison.after)
        return f"{said}{look * comparison.regressed} To make this run the reference: {command}"
    return said


def raise_unless_steady(night: Night | None) -> None:
    """Raise if a night regressed, or could not be compared, which nobody would else notice."""
    if night and (failure := night_failure(night)):
        raise failure(night_sentence(night))


def accept(run: RunFolder) -> Night:
    """Make a run the reference of the cohort's folder that holds it, and return its record."""
    summary, history = run.finished_summary(), History.beside(run)
    if not summary.gate.open:
        raise GateClosed(f"{run.url} cannot be the reference: its gate is closed.")
    night = _night(run)
    if (part := night.partial) and part.kind == "stopped":
        raise Unfinished(f"{run.url} cannot be the reference. {part.reason} {part.fix}")
    if not run.url.endswith(f"/{summary.name}/{run.manifest().run_id}"):
        raise BadInput(
            f"{run.url} cannot be the reference where it is. "
            f"Put it back in STORE/{summary.name}/{run.manifest().run_id}."
        )
    history.pin(night.run_id)
    earlier = history.night(night.run_id)
    night.comparison, night.partial = earlier.comparison if earlier else None, pinned(part)
    history.record(night)
    _publish(history, summary.name)
    return night


def _accept_command(before: str, after: str) -> str:
    return shlex.join(["fairpair", "compare", before, after, "--accept"])


def _side(run: RunFolder) -> RunSide:
    summary = run.finished_summary()
    try:
        episodes = from_csv(run.required(EPISODES))
        if int(episodes["success"].eq(True).sum()) < sum(
            m.successes for m in summary.modes.values()
        ):
            raise ValueError("it lacks episodes that summary.json counts")
    except (ValueError, KeyError) as error:
        raise BadInput(
            f"{run.url}/{EPISODES} cannot be used: {error}. `fairpair report --rescore` mends it."
        ) from None
    return RunSide(run.manifest(), summary, episodes)


def _night(run: RunFolder) -> Night:
    manifest, summary = run.manifest(), run.finished_summary()
    totals = {mode: Totals() for mode in manifest.cohort.modes}
    if summary.gate.open and not summary.stopped:
        totals = {n: Totals.model_validate(m.model_dump()) for n, m in summary.modes.items()}
    return Night(
        run_id=run.url.rpartition("/")[2],
        created=manifest.created,
        gate_open=summary.gate.open,
        scripted=summary.scripted,
        model_judged=summary.model_judged,
        modes=totals,
        partial=None if summary.closed_for_good else shortfall(manifest, summary),
    )


def _compare_with_reference(night: Night, run: RunFolder, history: History) -> None:
    before = history.folder.url
    try:
        reference = history.reference() if night.partial else history.pin_if_first(night.run_id)
        if reference is None and night.partial:
            night.partial = without_reference(night.partial, _accept_command(run.url, run.url))
            return
        if reference is None or reference == night.run_id:
            night.partial = pinned(night.partial)
            return
        before = f"{before}/{reference}"
        earlier, later = _side(RunFolder(history.folder.child(reference))), _side(run)
        command = _accept_command(before, run.url)
        night.partial = beside_reference(night.partial, later.manifest, earlier.manifest, command)
        steady = _steady_nights(history, reference, later.manifest.created)
        pooled = list(islice(_readable(history, steady), MOST_POOLED))
        limits = later.manifest.cohort.regression
        night.comparison = compare_runs(earlier, later, limits, pooled, len(steady))
    except FairpairError as error:
        refusal = f"The reference cannot be read: {error}"
        night.comparison = RunComparison(before=before, after=run.url, refusal=refusal)


def _steady_nights(history: History, reference: str, until: str) -> list[str]:
    """The earlier nights that were compared with this reference and did not regress."""
    return [
        night.run_id
        for night in history.nights()
        if night.created < until
        and not (night.partial and night.partial.kind == "chosen")
        and (found := night.comparison)
        and found.compared
        and not found.regressed
        and found.before.rpartition("/")[2] == reference
    ]


def _readable(history: History, run_ids: list[str]) -> Iterator[RunSide]:
    for run_id in run_ids:
        with suppress(FairpairError):  # Old runs get deleted.
            yield _side(RunFolder(history.folder.child(run_id)))


def _publish(history: History, name: str) -> None:
    from fairpair.report.trend import render_trend

    try:
        reference = history.reference()
    except FairpairError:
        reference = None  # The night's own record says so.
    rows = (
        {
            **night.model_dump(exclude={"modes", "comparison"}),
            "partial": night.partial and night.partial.kind,
            "partial_reason": night.partial and night.partial.reason,
            **totals.model_dump(),
            "mode": mode,
            "reference": night.run_id == reference,
            "compared": night.comparison and night.comparison.compared,
            "regressed": _regressed(night.comparison, mode),
        }
        for night in history.nights()
        for mode, totals in night.modes.items()
    )
    table = to_frame(rows, _COLUMNS)
    history.folder.write(TABLE, to_csv(table))
    stored = set(history.folder.children())  # Old runs get deleted.

    def report_of(run_id: str) -> str:
        return href(history.folder, f"{run_id}/{REPORT}") if run_id in stored else ""

    history.folder.write(TREND, render_trend(table, name, report_of).encode(errors="replace"))


def _regressed(comparison: RunComparison | None, mode: str) -> bool | None:
    if not comparison or mode not in (change.mode for change in comparison.modes):
        return None
    return any(reason.startswith(f"{mode}: ") for reason in comparison.reasons)
