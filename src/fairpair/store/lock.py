"""One process at a time works on a run.

The holder rewrites its lock every few seconds. One that stops changing is a dead process's, and
is succeeded by the next number, which only one contender can create. No clocks are compared.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fairpair.store.folder import Folder
from fairpair.system import jsontext
from fairpair.system.errors import Busy, StoreError

_BEAT_SECONDS = 3.0
_SILENT_BEATS = 5


@contextmanager
def locked(folder: Folder, busy: str = "") -> Iterator[None]:
    """Hold the folder's lock. If another process has it, raise an error that says `busy`."""
    busy = busy or f"Another process is working on {folder.url}"
    earlier = folder.files("locks")
    name = f"locks/{int(earlier[-1].removeprefix('locks/')) + 1 if earlier else 1:06}"
    if (earlier and _is_held(folder, earlier[-1])) or not folder.create(name, _beat()):
        raise Busy(f"{busy}. Wait for it, or stop it.")
    released, hasty = threading.Event(), folder.patient(0)

    def keep_beating() -> None:
        while not released.wait(_BEAT_SECONDS):
            with suppress(StoreError):
                hasty.write(name, _beat())

    beating = threading.Thread(target=keep_beating, name="fairpair-lock", daemon=True)
    beating.start()
    try:
        yield
    finally:
        released.set()
        beating.join(10)
        with suppress(StoreError):
            for lock in (*earlier, name):
                hasty.delete(lock)


def _beat() -> bytes:
    holder = {"host": socket.gethostname(), "pid": os.getpid(), "beat": secrets.token_hex(8)}
    return jsontext.encode(holder)


def _is_held(folder: Folder, name: str) -> bool:
    seen = folder.read(name)
    holder = jsontext.try_loads(seen or b"")
    for _ in range(int(_SILENT_BEATS * _BEAT_SECONDS * 2)):
        if not isinstance(holder, dict) or _died_here(holder):
            return False
        time.sleep(0.5)
        if (now := folder.read(name)) != seen:
            return now is not None
    return False


def _died_here(holder: jsontext.Json) -> bool:
    if holder.get("host") != socket.gethostname():
        return False
    try:
        os.kill(int(holder["pid"]), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False
