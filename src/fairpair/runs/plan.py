"""What a run is to do, checked before anything starts."""

import secrets
import shlex
from pathlib import Path

import attrs

from fairpair.episode.stack import Stack
from fairpair.runs import preflight
from fairpair.spec.cohort import Cohort, Spend
from fairpair.spec.load import reload_cohort
from fairpair.spec.manifest import Overrides
from fairpair.store import open_folder
from fairpair.store.check import check_store
from fairpair.store.history import History
from fairpair.store.run_folder import RunFolder, timestamp
from fairpair.system.errors import BadInput

# How long a run that has spent tokens waits for its store to come back.
OUTAGE_SECONDS = 600.0


@attrs.frozen
class RunPlan:
    """A cohort, the folder that its run is stored in, and the run's limits."""

    cohort: Cohort
    overrides: Overrides
    url: str
    cap: Spend
    nightly: bool
    episodes: int
    extend: bool = False  # go past an early stop, and take in added cases and trials

    @property
    def run_id(self) -> str:
        """The name of the run's folder."""
        return self.url.rpartition("/")[2]

    @property
    def name(self) -> str:
        """The run's name in Prefect."""
        return f"{self.cohort.name}-{self.run_id}"

    @property
    def resume_command(self) -> str:
        """The command that plays what the run still lacks."""
        return f"fairpair resume {shlex.quote(self.url)}"

    def open_run(self) -> RunFolder:
        """Return the run's folder, which waits for an outage of the store to end."""
        return RunFolder(open_folder(self.url).patient(OUTAGE_SECONDS))

    def open_history(self) -> History:
        """Return the history of the cohort's nightly runs."""
        return History.beside(self.open_run(), OUTAGE_SECONDS)


def plan_run(
    cohort: Cohort,
    store: str | Path,
    overrides: Overrides | None = None,
    cap: Spend | None = None,
    nightly: bool = False,
    tag: str | None = None,
) -> RunPlan:
    """Plan a new run, or the stored one whose id ends in `tag`, which a retried flow run keeps."""
    runs = open_folder(store).child(cohort.name)
    tagged = [name for name in runs.children() if name.endswith(f"-{tag}")] if tag else []
    run_id = tagged[0] if tagged else f"{timestamp()}-{tag or secrets.token_hex(4)}"
    plan = _checked(cohort, overrides or Overrides(), runs.child(run_id).url, cap, nightly)
    check_store(runs)
    return plan


def plan_resume(
    run: RunFolder,
    path: str | Path | None,
    cap: Spend,
    extend: bool = False,
    trials: int | None = None,
) -> RunPlan:
    """Plan what a stored run still lacks. `path` is its cohort's file, if that has moved.

    `trials` extends the run to that many.
    """
    manifest = run.manifest()
    overrides = manifest.overrides.model_copy(update={"trials": trials} if trials else {})
    cohort = reload_cohort(manifest, path, trials=overrides.trials)
    plan = _checked(cohort, overrides, run.url, cap, manifest.nightly)
    if _looks(plan.cohort) != _looks(manifest.cohort):
        raise BadInput(
            f"{run.url} cannot be resumed, because its looks were planned with another seed or "
            "[decision] stop_early. Put that back; --extend plays past an early stop."
        )
    check_store(run.folder)
    return attrs.evolve(plan, extend=extend or bool(trials))


def _looks(cohort: Cohort) -> int | None:
    return cohort.seed if cohort.decision.stop_early else None


def _checked(
    cohort: Cohort, overrides: Overrides, url: str, cap: Spend | None, nightly: bool
) -> RunPlan:
    if nightly and cohort.decision.stop_early:  # A night is compared with others, case by case.
        whole = cohort.decision.model_copy(update={"stop_early": False})
        cohort = cohort.model_copy(update={"decision": whole})
    episodes = len(Stack(cohort).cases) * len(cohort.modes) * cohort.trials
    cap = cohort.spend.overridden(cap or Spend())
    preflight.check_cohort(cohort, cap)
    return RunPlan(cohort, overrides, url, cap, nightly, episodes)
