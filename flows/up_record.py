"""How a run finds the Prefect server of a `fairpair up` on this machine.

`up` locks its record while it lives, so a record that a kill left behind counts for nothing, even
if another server has taken the port since.
"""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fairpair.system.service import health_problem


@contextmanager
def announced(api_url: str) -> Iterator[None]:
    """Offer a server to this user's runs, during the block. A read-only home offers none."""
    path = _folder() / str(os.getpid())
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            record = stack.enter_context(path.open("w"))
            stack.callback(path.unlink, missing_ok=True)
            fcntl.flock(record, fcntl.LOCK_EX)
            print(api_url, file=record, flush=True)
        yield


def announced_server() -> str | None:
    """Return the API's URL of the latest `fairpair up` that is still running, if there is one."""
    live: list[tuple[float, str]] = []
    with suppress(OSError):
        for path in _folder().iterdir():
            with suppress(OSError, UnicodeError), path.open() as record:
                url = record.read().strip()
                try:
                    fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    live.append((path.stat().st_mtime, url))
                else:
                    if url:  # An empty one is about to be locked.
                        path.unlink()
    urls = (url for _, url in sorted(live, reverse=True))
    return next((url for url in urls if url and not health_problem(f"{url}/health")), None)


def _folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "fairpair", f"up-{socket.gethostname()}")  # Machines may share a home.
