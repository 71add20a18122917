"""A Prefect server for one run.

Prefect's own would outlive a killed parent, give up after 20 s and write to the user's database.
"""

from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Self

from fairpair.system import network, processes
from fairpair.system.errors import FairpairError
from fairpair.system.folders import cache_folder
from fairpair.system.service import Service, health_problem
from fairpair.system.telemetry import NO_TELEMETRY

_SCRIPT = str(Path(__file__).with_name("server_process.py"))
_START_SECONDS = 300
_SETTINGS = {
    "PREFECT_UI_ENABLED": "false",
    "PREFECT_API_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # It imports every integration.
    # Nobody will look at this server, so it need not keep the episodes' task runs.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
}


class TemporaryServer:
    """Starts when it is entered, and is gone with its database when it is left."""

    def __enter__(self) -> Self:
        kept = cache_folder() / f"prefect-{metadata.version('prefect')}.db"
        env = {k: v for k, v in processes.environment().items() if not k.startswith("PREFECT_")}
        with ExitStack() as held:
            port = held.enter_context(network.free_port())
            self._url = f"http://127.0.0.1:{port}/api"
            command = ["python", "-P", _SCRIPT, str(port), str(kept)]
            self._service = Service(command, Path(), env | NO_TELEMETRY | _SETTINGS)
            self._port = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """End the server now."""
        with self._port:
            self._service.stop()

    def wait(self) -> str:
        """Return the API's URL, once it answers."""
        if not self._service.wait(
            lambda: not health_problem(f"{self._url}/health"), _START_SECONDS
        ):
            log = self._service.log_tail()
            raise FairpairError(f"The temporary Prefect server did not start:\n{log}")
        return self._url
