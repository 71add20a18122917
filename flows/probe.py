"""The probe alone."""

from pathlib import Path

from prefect import flow

from fairpair.spec.manifest import Overrides
from fairpair.tasks.deployed import probe_alone
from fairpair.tasks.ending import conclude


@flow(name="fairpair-probe", persist_result=False)
def probe(
    cohort: str,
    cases: tuple[str, ...] = (),
    levels: tuple[str, ...] = (),
    modes: tuple[str, ...] = (),
) -> None:
    """Check that every mode's agents get their tools. It costs no tokens and stores nothing.

    Args:
        cohort: The cohort's TOML file, on the worker.
        cases: Probe with the tools of only these cases. Empty means all.
        levels: The same for levels.
        modes: Probe only these modes.
    """
    overrides = Overrides(cases=cases, levels=levels, modes=modes)
    return conclude(Path(cohort).stem, lambda: (None, probe_alone(cohort, overrides)))
