"""The probe alone."""

from prefect import flow

from fairpair.spec.manifest import Overrides
from fairpair.tasks.deployed import probe_alone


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
    probe_alone(cohort, Overrides(cases=cases, levels=levels, modes=modes))
