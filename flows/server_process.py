"""The temporary Prefect server's process. Arguments: its port, and where an empty database is kept.

It is a script, and it owns its folder, so that the folder goes even if fairpair is killed.
"""

import asyncio
import gc
import os
import shutil
import signal
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any


def _serve(listener: socket.socket, kept: Path) -> None:
    database = Path("prefect.db")
    gc.disable()
    import uvicorn
    from prefect.server import api
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface

    if not _copied(kept, database):
        asyncio.run(provide_database_interface().create_db())
        _keep(database, kept)
    app: Any = create_app(ephemeral=True)
    # FastAPI builds each router when a request first passes it, so those of a flow run go first.
    used = [api.flows.router, api.flow_runs.router, api.artifacts.router, api.admin.router]
    app.api_app.routes.sort(
        key=lambda route: getattr(route, "original_router", used[0]) not in used
    )
    config = uvicorn.Config(app, log_level="error")
    config.load()
    gc.freeze()
    gc.set_threshold(50_000)  # FastAPI has yet to build the routes, which it keeps.
    gc.enable()
    server = uvicorn.Server(config)
    # An orderly stop takes a second, and there is nothing to save.
    server.handle_exit = signal.getsignal(signal.SIGTERM)  # type: ignore[assignment,method-assign]
    server.run([listener])


def _copied(kept: Path, database: Path) -> bool:
    """Copy the migrated database that an earlier server kept. False if there is no sound one."""
    with suppress(OSError, sqlite3.Error):
        shutil.copyfile(kept, database)
        with closing(sqlite3.connect(database)) as copy:
            migrated = copy.execute("SELECT * FROM alembic_version").fetchone()
            if migrated and copy.execute("PRAGMA quick_check").fetchone() == ("ok",):
                return True
    database.unlink(missing_ok=True)
    return False


def _keep(database: Path, kept: Path) -> None:
    with suppress(OSError, sqlite3.Error), closing(sqlite3.connect(database)) as migrated:
        migrated.execute("VACUUM INTO 'empty.db'")
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile("empty.db", kept)  # A torn copy is not sound, and so is made again.


def _main(port: str, kept: str) -> None:
    def leave(*_: object) -> None:
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    with tempfile.TemporaryDirectory(prefix="fairpair-prefect-") as home:
        signal.signal(signal.SIGTERM, leave)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        os.environ["PREFECT_HOME"] = home
        os.chdir(home)  # Prefect would read its settings from files in the user's folder.
        # It listens at once, so a request waits for the server and need not be repeated.
        _serve(socket.create_server(("127.0.0.1", int(port))), Path(kept))


if __name__ == "__main__":
    _main(*sys.argv[1:])
