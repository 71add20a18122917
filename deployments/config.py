"""`prefect.yaml`, made to fit one `fairpair up`."""

import shlex
import sys
from pathlib import Path

import yaml
from pydantic import ValidationError

from fairpair.deployments.options import OFF, Options
from fairpair.system.errors import BadInput
from fairpair.system.jsontext import Json

POOL = "fairpair"
REPORTS = "/reports"  # where the server serves the pages of a folder store
_HERE = Path(__file__).parent


def fitted(options: Options, store: str) -> Json:
    """Return `prefect.yaml` with this machine's paths, and the cohort, store and schedule."""
    config: Json = yaml.safe_load((_HERE / "prefect.yaml").read_text(encoding="utf-8"))
    del config["build"]
    config["pull"] = [
        {"prefect.deployments.steps.set_working_directory": {"directory": str(Path.cwd())}}
    ]
    # Our own interpreter, whatever project the working directory holds.
    command = shlex.join([sys.executable, "-P", "-m", "prefect.engine"])
    for deployment in config["deployments"]:
        parameters = deployment["parameters"]
        parameters["cohort"] = str(options.cohort or _HERE / Path(parameters["cohort"]).name)
        if "store" in parameters:
            parameters["store"] = store
        if options.explain_tokens and deployment["name"] == "nightly":
            parameters["explain_tokens"] = options.explain_tokens
        deployment["work_pool"] = {"name": POOL, "job_variables": {"command": command}}
        if "schedules" in deployment:
            deployment["schedules"] = schedules(options, deployment["schedules"])
    return config


def schedules(options: Options, shipped: list[Json]) -> list[Json]:
    """Return the shipped schedule as the options change it. Raises BadInput."""
    from prefect.client.schemas.schedules import CronSchedule

    if options.schedule == OFF:
        return []
    cron = options.schedule or shipped[0]["cron"]
    timezone = options.timezone or shipped[0]["timezone"]
    try:
        CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("timezone",):
            raise BadInput(f"--timezone {timezone}: give a name such as Asia/Seoul.") from None
        raise BadInput(
            f'--schedule {cron}: give a cron expression such as "0 3 * * *", or "{OFF}".'
        ) from None
    return [shipped[0] | {"cron": cron, "timezone": timezone}]
