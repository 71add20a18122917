"""`fairpair up`: a store, a Prefect server, a worker and the deployments, on loopback."""

import fcntl
import os
import secrets
import shlex
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from fairpair.deployments import config, database
from fairpair.deployments.options import Options
from fairpair.deployments.services import PREFECT, Services, point_prefect_here
from fairpair.flows.up_record import announced
from fairpair.store.links import WEB_STORE, WEB_URL
from fairpair.store.seaweed import find_weed, running_seaweed
from fairpair.system import processes
from fairpair.system.errors import BadInput, FairpairError
from fairpair.system.service import health_problem

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

_DEPLOY_SECONDS = 300
_CANCEL_SECONDS = 60


def serve(options: Options) -> None:
    """Start everything, and keep it running until Ctrl-C or SIGTERM."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(_only_owner(options.data))
        _check_free(options.port)
        point_prefect_here(options)
        config.fitted(options, "")  # A mistyped schedule should not wait for the server.
        _note("Starting the server, the store and the worker.")
        services = Services(stack, options.data)
        folder = _folder_store(options)
        served = _start_server(options, services, folder)
        given = folder or options.store
        store, store_keys = (given, {}) if given else _start_bucket(options, stack)

        from prefect.client.orchestration import get_client

        client = stack.enter_context(get_client(sync_client=True))
        services.wait("server", lambda: client.api_healthcheck() is None)
        _deploy(client, options, store)
        _start_worker(client, services)
        _write_env(options, store_keys | served)
        stack.enter_context(announced(f"{options.url}/api", _note))
        print(_overview(client, options, store, store_keys), flush=True)
        _watch(client, services)
    _note(f"Stopped. The data stays in {options.data}")


@contextmanager
def _only_owner(data: Path) -> Iterator[None]:
    try:
        if not data.exists():
            data.mkdir(mode=0o700, parents=True)
            (data / ".gitignore").write_text("*\n")
        (data / "prefect").mkdir(mode=0o700, exist_ok=True)
        lock = (data / "up.lock").open("w")
    except OSError as error:
        raise BadInput(f"Cannot write in {data}: {error.strerror}. Give another --data.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FairpairError(
                f"Another `fairpair up` is using {data}. Stop it, or give another --data."
            ) from None
        yield


def _check_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise FairpairError(f"Cannot use port {port}: {reason}. Give another --port.") from None


def _folder_store(options: Options) -> str | None:
    """The store's path, unless the store is a bucket."""
    if options.store:
        return None if options.store.startswith("s3://") else options.store
    folder, bucket = options.data / "runs", options.data / "seaweedfs"
    # The store of the first start stays, because it holds the reference and the history.
    if folder.exists() or not (bucket.exists() or find_weed()):
        folder.mkdir(exist_ok=True)
        return str(folder)
    return None


def _start_server(options: Options, services: Services, folder: str | None) -> dict[str, str]:
    """Return the variables that make runs link to the reports which it serves."""
    served = {}
    if folder and not os.environ.get(WEB_URL):
        served = {WEB_STORE: folder, WEB_URL: f"{options.url}{config.REPORTS}"}
        os.environ.update(served)
    command = ["python", "-P", "-m", "uvicorn", "fairpair.deployments.app:create", "--factory"]
    command += ["--host=127.0.0.1", f"--port={options.port}", "--log-level=warning"]
    services.start("server", command, database.server_settings(options.database, options.data))
    return served


def _start_bucket(options: Options, stack: ExitStack) -> tuple[str, dict[str, str]]:
    """Its location, and the variables that reach it."""
    seaweed = stack.enter_context(running_seaweed(options.data / "seaweedfs"))
    for name in ("AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_ENDPOINT_URL_S3"):
        os.environ.pop(name, None)
    os.environ.update(seaweed.env)
    return seaweed.store, seaweed.env


def _deploy(client: "SyncPrefectClient", options: Options, store: str) -> None:
    from fairpair.deployments import server, webhook

    server.make_pool(client)
    server.clear_dead_runs(client)
    server.cancel_missed_runs(client)
    fitted = config.fitted(options, store)
    server.keep_pauses(client, fitted)
    path = options.data / "prefect" / "prefect.yaml"
    path.write_text(yaml.safe_dump(fitted, sort_keys=False), encoding="utf-8")
    processes.output_of([*PREFECT, "deploy", "--all"], path.parent, os.environ, _DEPLOY_SECONDS)
    if options.webhook:
        webhook.send_to(options.webhook)


def _start_worker(client: "SyncPrefectClient", services: Services) -> None:
    name = f"up-{secrets.token_hex(3)}"  # The last start's worker may still count as online.
    flags = [f"--pool={config.POOL}", f"--name={name}", "--install-policy=never"]
    services.start("worker", [*PREFECT, "worker", "start", *flags])
    services.wait(
        "worker",
        lambda: any(w.name == name for w in client.read_workers_for_work_pool(config.POOL)),
    )


def _write_env(options: Options, store_keys: dict[str, str]) -> None:
    variables = {"PREFECT_API_URL": f"{options.url}/api", **store_keys}
    path = options.data / "env"
    path.touch(mode=0o600)
    path.write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in variables.items()))


def _overview(
    client: "SyncPrefectClient", options: Options, store: str, store_keys: dict[str, str]
) -> str:
    from fairpair.deployments import server, webhook

    nightly = next(found for found in server.deployments(client) if found.name == "nightly")
    times = [
        "{cron} ({timezone})".format_map({"cron": "as set in the UI"} | each.schedule.model_dump())
        for each in nightly.schedules
        if each.active and not nightly.paused
    ]
    endpoint = store_keys.get("AWS_ENDPOINT_URL")
    lines = {
        "Prefect UI": options.url,
        "Prefect API": f"{options.url}/api",
        "Store": f"{store} at {endpoint}" if endpoint else store,
        "Database": database.shown(options.database),
        "Cohort": str(options.cohort or "the bundled ones, on a scripted model"),
        "Nightly": ", ".join(times) or "not scheduled",
        "Webhook": "on" if webhook.is_set() else "off",
        "Logs": str(options.data),
    }
    table = "\n".join(f"{label:<12} {value}" for label, value in lines.items())
    return (
        f"{table}\n\nTo start a run from another shell:\n"
        f"  . {shlex.quote(str(options.data / 'env'))}\n"
        "  prefect deployment run fairpair-ad-hoc/ad-hoc\n\nReady. Ctrl-C stops everything."
    )


def _watch(client: "SyncPrefectClient", services: Services) -> None:
    import httpx

    from fairpair.deployments import server

    try:
        while True:
            if services.revive("server"):  # Runs go on meanwhile, since the store is their record.
                _note("The Prefect server stopped, so it is started again. See server.log.")
                services.wait("server", lambda: not health_problem(f"{client.api_url}health"))
            services.check()
            time.sleep(1)
    except KeyboardInterrupt:
        with suppress(httpx.HTTPError):
            if server.active_runs(client):
                _note("Cancelling the runs under way. Press Ctrl-C again to stop at once.")
                server.cancel_runs(client, _CANCEL_SECONDS)


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
