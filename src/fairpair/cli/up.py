"""`fairpair up`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from fairpair.cli.options import Count

Port = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))]


def up(
    *,
    cohort: Path | None = None,
    schedule: str | None = None,
    timezone: str | None = None,
    webhook: Annotated[str | None, Parameter(env_var="FAIRPAIR_WEBHOOK")] = None,
    store: str | None = None,
    explain_tokens: Count = None,
    database: str | None = None,
    port: Port = 4200,
    data: Path = Path(".fairpair"),
) -> int:
    """Start a Prefect server, a worker, the deployments and a local S3, until Ctrl-C.

    Args:
        cohort: Your cohort's TOML file, for all three deployments. With none, bundled ones run on a
            scripted model.
        schedule: When the nightly run starts, as a cron expression, or "off". By default at 03:00.
        timezone: The schedule's time zone, such as Asia/Seoul. By default UTC.
        webhook: A URL that gets a POST for each closed gate, regression or other failed run, or
            "off". It is kept between starts.
        store: A folder or s3://BUCKET/PREFIX of your own, in place of the local store.
        explain_tokens: Let each nightly run explain its new failures, within this many tokens.
        database: postgresql://USER@HOST/NAME for Prefect's database, or "sqlite", the default. Put
            a URL with a password in FAIRPAIR_DATABASE instead.
        port: The port of Prefect's UI and API, on 127.0.0.1.
        data: The folder that keeps Prefect's database, the local store and the logs.
    """
    from fairpair.deployments.options import Options
    from fairpair.deployments.up import serve

    given = cohort, schedule, timezone, webhook, store, explain_tokens, database
    serve(Options(data, port, *given).checked())
    return 0
