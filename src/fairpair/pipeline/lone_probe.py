"""The probe outside a run, for the command and for the deployment."""

from fairpair.episode.stage import Stage
from fairpair.pipeline.preflight import check_programs
from fairpair.pipeline.stack import running_stack
from fairpair.probe import run_probe
from fairpair.scoring.results import ProbeResult
from fairpair.spec.cohort import Cohort


def probe_cohort(cohort: Cohort) -> ProbeResult:
    check_programs(cohort)
    stage = Stage(cohort)
    with running_stack(cohort), stage:
        return run_probe(stage, stage.cases)
