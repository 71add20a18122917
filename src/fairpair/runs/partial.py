"""The ways in which a run can hold only a part of its cohort."""

import shlex
from collections.abc import Iterator

from fairpair.report import figures, headline
from fairpair.results.summary import Summary
from fairpair.spec.load import load_cohort
from fairpair.spec.manifest import Manifest, Overrides
from fairpair.store.history import Shortfall
from fairpair.system.errors import FairpairError

_WHOLE = (
    "For a whole run, give no cases, levels, modes or trials. To follow only a part every night, "
    "choose that part in the cohort's file."
)


def shortfall(manifest: Manifest, summary: Summary) -> Shortfall | None:
    """Return why a run cannot stand for its cohort, or None if it can."""
    resume = f"fairpair resume {shlex.quote(summary.run)}"
    if stop := headline.partial_stop(summary):
        return Shortfall(kind="stopped", reason=f"{stop}.", fix=f"Resume it first: {resume}")
    if left_out := " and ".join(_left_out(manifest)):
        return Shortfall(kind="chosen", reason=f"It played {left_out}.", fix=_WHOLE)
    if summary.stopped_early:
        reason = "It stopped early, so it lacks cases."
        return Shortfall(kind="stopped", reason=reason, fix=f"Play them with: {resume} --extend")
    if lost := len(summary.gate.lost_pairs):
        reason = f"It lost {figures.count(lost, 'pair')} to infrastructure."
        return Shortfall(kind="lost", reason=reason, fix=f"Play what was lost with: {resume}")
    return None


def pinned(own: Shortfall | None) -> Shortfall | None:
    """Return a shortfall that the reference has too. It is still shown, but needs no fix."""
    return own and Shortfall(kind="pinned", reason=own.reason, fix="")


def without_reference(own: Shortfall, accept: str) -> Shortfall:
    """Return the shortfall of a night that found no reference. The command `accept` pins it."""
    if own.kind == "stopped":
        return own
    fix = f"{own.fix}\nOr make this run the reference as it is: {accept}"
    return own.model_copy(update={"fix": fix})


def beside_reference(
    own: Shortfall | None, manifest: Manifest, reference: Manifest, accept: str
) -> Shortfall | None:
    """Return a night's shortfall as its reference shows it. The command `accept` pins the night."""
    if own and own.kind == "chosen" and manifest.overrides == reference.overrides:
        own = pinned(own)
    had = {case.id for case in reference.cases}
    if (own and own.kind not in ("lost", "pinned")) or not (
        gone := had - {case.id for case in manifest.cases}
    ):
        return own
    return Shortfall(
        kind="dropped",
        reason=f"It lacks {len(gone):,} of the reference's {figures.count(len(had), 'case')}.",
        fix=f"If that is meant, make this run the reference: {accept}",
    )


def _left_out(manifest: Manifest) -> Iterator[str]:
    """What the command line or the form took away from the cohort's file."""
    given, played = manifest.overrides, manifest.cohort
    if not (given.cases or given.levels or given.modes or given.trials):
        return
    from fairpair.episode.stack import Stack

    provider = Overrides(model=given.model, base_url=given.base_url, api_key_env=given.api_key_env)
    try:
        whole = load_cohort(manifest.cohort_path, provider)
        cases = Stack(whole).cases if given.cases or given.levels else manifest.cases
    except FairpairError:
        yield "a chosen part of a cohort whose file cannot be read now"
        return
    wanted = {case.id for case in cases}
    if (kept := len(wanted & {case.id for case in manifest.cases})) < len(wanted):
        yield f"{kept:,} of the cohort's {figures.count(len(wanted), 'case')}"
    if len(played.modes) < len(whole.modes):
        yield f"{len(played.modes)} of the cohort's {len(whole.modes)} modes"
    if given.trials and given.trials < whole.trials:
        yield f"{given.trials} of the cohort's {whole.trials} trials"
