"""How a run finds the Prefect server of a `fairpair up` on this machine.

`up` locks its record while it lives, so a record that a kill left behind counts for nothing, even
if another server has taken the port since. Runs share a lock on a file beside it, and `up`
waits for that lock before it stops the server.
"""

import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from fairpair.system.service import health_problem

_RECORD, _RUNS = "url", "runs"


@contextmanager
def announced(api_url: str, note: Callable[[str], object] = print) -> Iterator[None]:
    """Offer a server to this user's runs, and at the block's end wait for those that took it."""
    with ExitStack() as stack:
        runs = None
        with suppress(OSError):  # A read-only home offers none.
            _records().mkdir(mode=0o700, parents=True, exist_ok=True)
            made = tempfile.TemporaryDirectory(dir=_records(), ignore_cleanup_errors=True)
            path = Path(stack.enter_context(made), _RECORD)
            record = stack.enter_context(path.open("w"))
            fcntl.flock(record, fcntl.LOCK_EX)
            print(api_url, file=record, flush=True)
            runs = stack.enter_context(path.with_name(_RUNS).open("w"))
        yield
        if runs:
            record.truncate(0)
            if not _locks(runs, fcntl.LOCK_EX):
                note("Waiting for a `fairpair run` on this server. Ctrl-C again stops at once.")
                fcntl.flock(runs, fcntl.LOCK_EX)


@contextmanager
def announced_server() -> Iterator[str | None]:
    """Give the API's URL of the latest live `fairpair up`, if any, which waits for the block."""
    folders: list[Path] = []
    with suppress(OSError):
        folders = sorted(_records().iterdir(), key=os.path.getmtime, reverse=True)
    for folder in folders:
        with ExitStack() as held:
            url = None
            with suppress(OSError, UnicodeError):
                if _locks(held.enter_context((folder / _RUNS).open("a+")), fcntl.LOCK_SH):
                    url = _live_url(folder)
            if url and not health_problem(f"{url}/health"):
                yield url
                return
    yield None


def _live_url(folder: Path) -> str | None:
    with (folder / _RECORD).open() as record:
        url = record.read().strip()  # It is empty while `up` starts or stops.
        if url and _locks(record, fcntl.LOCK_SH):
            shutil.rmtree(folder)
            return None
    return url


def _locks(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _records() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "fairpair", f"up-{socket.gethostname()}")  # Machines may share a home.
