"""The scheduled run."""

from pathlib import Path

from prefect import flow
from pydantic import PositiveInt

from fairpair.flows.cohort import run_steps
from fairpair.spec.manifest import Overrides
from fairpair.tasks.deployed import prepare
from fairpair.tasks.ending import conclude


@flow(name="fairpair-nightly", persist_result=False)
def nightly(
    cohort: str,
    cases: tuple[str, ...] = (),
    levels: tuple[str, ...] = (),
    modes: tuple[str, ...] = (),
    trials: PositiveInt | None = None,
    model: str | None = None,
    store: str = "runs",
    explain_tokens: PositiveInt | None = None,
) -> None:
    """Run a cohort and compare it with the pinned reference. A regression fails the run.

    Args:
        cohort: The cohort's TOML file, on the worker.
        cases: Run only these cases, which makes the night partial. Empty means all.
        levels: Run only cases of these levels.
        modes: Run only these modes.
        trials: Episodes for each case and mode, in place of the cohort's.
        model: Another model of the cohort's provider.
        store: A folder on the worker, or s3://BUCKET/PREFIX.
        explain_tokens: Explain the new failures by experiment, within this many tokens.
    """
    overrides = Overrides(cases=cases, levels=levels, modes=modes, trials=trials, model=model)

    def work() -> tuple[None, str]:
        plan = prepare(cohort, store, overrides, nightly=True)
        return None, run_steps(plan, explain_tokens).message

    return conclude(Path(cohort).stem, work)
