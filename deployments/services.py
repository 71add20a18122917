"""Prefect's programs as children of `fairpair up`."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from fairpair.deployments import database
from fairpair.deployments.options import Options
from fairpair.system import processes
from fairpair.system.errors import FairpairError
from fairpair.system.service import Service
from fairpair.system.telemetry import NO_TELEMETRY

PREFECT = ["python", "-P", "-m", "prefect"]
# By default each state of each task run is a transaction of its own.
TASK_RUN_BATCHES = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
_START_SECONDS = 300
# Any other setting might name another server or database.
_TUNABLE = ("PREFECT_LOGGING_", "PREFECT_WORKER_", "PREFECT_SERVER_SERVICES_")


def point_prefect_here(options: Options) -> None:
    """Point this process and its children at our server, before Prefect is imported."""
    for name in list(os.environ):
        if name.startswith("PREFECT_") and not name.startswith(_TUNABLE):
            del os.environ[name]
    for name in ("FAIRPAIR_WEBHOOK", database.VARIABLE):
        os.environ.pop(name, None)  # Agents inherit the worker's environment.
    home = options.data / "prefect"
    os.environ.update(
        NO_TELEMETRY | processes.no_proxy_for_loopback(),
        PREFECT_HOME=str(home),
        PREFECT_API_URL=f"{options.url}/api",
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "ui"),
        # By default any page in the user's browser could start a run, which is any command.
        PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=f"{options.url},http://localhost:{options.port}",
        PREFECT_CLI_PROMPT="false",
    )
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "3")
    os.environ.update(TASK_RUN_BATCHES | os.environ)


class Services:
    """Prefect's server and worker. Each is stopped, with its children, when `stack` closes."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self._stack = stack
        self._folder = folder
        self._running: dict[str, Service] = {}
        self._starters: dict[str, Callable[[], Service]] = {}

    def start(self, name: str, command: Sequence[str], env: Mapping[str, str] = {}) -> None:
        """Start a program with some variables of its own, and a fresh log in `NAME.log`."""
        (log := self._folder / f"{name}.log").unlink(missing_ok=True)
        self._starters[name] = lambda: Service(command, self._folder, {**os.environ, **env}, log)
        self._running[name] = self._starters[name]()
        self._stack.callback(lambda: self._running[name].stop())

    def revive(self, name: str) -> bool:
        """Start a program again if it has stopped, and return whether it had."""
        if stopped := self._running[name].exit_code is not None:
            self._running[name].stop()
            self._running[name] = self._starters[name]()
        return stopped

    def check(self) -> None:
        """Raise if any of them has stopped."""
        for name, service in self._running.items():
            if service.exit_code is not None:
                raise FairpairError(f"The Prefect {name} stopped:\n{service.log_tail()}")

    def wait(self, name: str, is_ready: Callable[[], bool]) -> None:
        """Wait until one of them is ready, or raise."""
        service = self._running[name]
        if not service.wait(is_ready, _START_SECONDS, every=0.3):
            self.check()
            raise FairpairError(f"The Prefect {name} did not start:\n{service.log_tail()}")
