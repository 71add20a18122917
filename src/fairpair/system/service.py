"""A program that runs beside us: started, waited for, and stopped with all that it started."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from fairpair.system import processes

_POLL_SECONDS = 0.05


class Service:
    """Making one starts the command. Leaving its `with` block stops it.

    Its output is appended to `log`, or else to a temporary file. With a `status_file`, the command
    may exit and leave other processes running until the service is stopped.
    """

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
        status_file: Path | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._log: IO[bytes] = log.open("a+b") if log else tempfile.TemporaryFile()  # noqa: SIM115
        self._status_file = status_file
        self.process = subprocess.Popen(
            processes.supervised(command, status_file),
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=pass_fds,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def exit_code(self) -> int | None:
        """The command's exit code, or None while it runs."""
        status = self._status_file.read_text() if self._status_file else ""
        return int(status) if status else self.process.poll()

    def wait(
        self, is_ready: Callable[[], object], seconds: float, every: float = _POLL_SECONDS
    ) -> bool:
        """Wait until `is_ready()` holds. False if the command exits or the time runs out first."""
        return wait_until(is_ready, seconds, every, give_up=lambda: self.exit_code is not None)

    def log_tail(self) -> str:
        """Return the end of its output, or nothing once it is stopped."""
        return "" if self._log.closed else processes.tail(self._log)

    def stop(self) -> None:
        """End the command and all that it started."""
        processes.stop(self.process)
        self._log.close()


def wait_until(
    condition: Callable[[], object],
    seconds: float,
    every: float = _POLL_SECONDS,
    give_up: Callable[[], bool] = lambda: False,
) -> bool:
    """Ask `condition` again and again, and return whether it held in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if give_up() or time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True


def health_problem(url: str) -> str | None:
    """Return why a GET of `url` fails, or None if it succeeds, directly or through the proxy."""
    from urllib import request

    from fairpair.system import network

    proxy, problem = network.proxy_for(url), None
    secure = [request.HTTPSHandler(context=network.certificates())] if "https:" in url else []
    for proxies in [{}, {"http": proxy, "https": proxy}] if proxy else [{}]:
        try:
            request.build_opener(request.ProxyHandler(proxies), *secure).open(url, None, 5).close()
        except Exception as error:
            problem = f"{url} is not healthy: {error}"
        else:
            return None
    return problem
