"""A run started by hand."""

from pathlib import Path

from prefect import flow
from pydantic import PositiveInt

from fairpair.flows.cohort import run_steps
from fairpair.spec.manifest import Overrides
from fairpair.tasks.deployed import prepare
from fairpair.tasks.ending import conclude


@flow(name="fairpair-ad-hoc", persist_result=False)
def ad_hoc(
    cohort: str,
    cases: tuple[str, ...] = (),
    levels: tuple[str, ...] = (),
    modes: tuple[str, ...] = (),
    trials: PositiveInt | None = None,
    model: str | None = None,
    store: str = "runs",
) -> None:
    """Run a cohort, gate its pairs and publish the result. A closed gate fails the run.

    Args:
        cohort: The cohort's TOML file, on the worker.
        cases: Run only the cases with these ids, whatever their level. Empty means all.
        levels: Run only cases of these levels.
        modes: Run only these modes.
        trials: Episodes for each case and mode, in place of the cohort's.
        model: Another model of the cohort's provider.
        store: A folder on the worker, or s3://BUCKET/PREFIX.
    """
    overrides = Overrides(cases=cases, levels=levels, modes=modes, trials=trials, model=model)

    def work() -> tuple[None, str]:
        return None, run_steps(prepare(cohort, store, overrides)).message

    return conclude(Path(cohort).stem, work)
