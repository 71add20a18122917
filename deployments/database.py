"""The database of `fairpair up`'s server: SQLite in its data folder, or the user's Postgres."""

import asyncio
import os
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from fairpair.system import masking
from fairpair.system.errors import BadInput, FairpairError

VARIABLE = "FAIRPAIR_DATABASE"
SQLITE = "sqlite"
_SCHEMES = ("postgres", "postgresql", "postgresql+asyncpg")
_CONNECT_SECONDS = 20


def chosen(flag: str | None) -> str | None:
    """Return the database that the flag or else the variable names. Raises BadInput."""
    url = flag or os.environ.get(VARIABLE, "").strip() or None
    if url is None or url == SQLITE:
        return url
    try:
        parts = urlsplit(url)
        whole = parts.scheme in _SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole or not parts.path.strip("/") or "@" in parts.path + parts.query + parts.fragment:
        raise BadInput(
            f'The database is "{SQLITE}" or postgresql://USER:PASSWORD@HOST:PORT/NAME. '
            "In a password, write @ as %40, / as %2F, ? as %3F and # as %23."
        )
    if {key for key, _ in parse_qsl(parts.query)} - {"sslmode", "ssl"}:
        raise BadInput("The database's URL may end in ?sslmode=MODE, and in nothing else.")
    if flag and parts.password:
        raise BadInput(
            f"Everyone on this machine can read a command line. Put the URL in {VARIABLE}, or "
            "give --database a URL with no password."
        )
    masking.declare({"DATABASE_PASSWORD": unquote(parts.password or "")})
    return url


def shown(url: str | None) -> str:
    """Return a database's name for people, with no password."""
    if url in (None, SQLITE):
        return "SQLite"
    parts = urlsplit(url or "")
    return f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}"


def server_settings(url: str | None, data: Path) -> dict[str, str]:
    """Return the variables that give the server its database, once that has let us in."""
    last = data / "postgres"
    if url is None and last.exists():
        # Another database would not know that the schedule was paused.
        raise BadInput(
            f"The last start used {last.read_text()}. Set {VARIABLE} to it again, "
            f"or give --database {SQLITE}."
        )
    if url is None or url == SQLITE:
        last.unlink(missing_ok=True)
        return {}
    parts = urlsplit(url)
    user, at, host = parts.netloc.rpartition("@")
    parts = parts._replace(netloc=f"{user.replace('@', '%40')}{at}{host}")

    def spelled(scheme: str, ssl_key: str) -> str:
        query = urlencode([(ssl_key, mode) for _, mode in parse_qsl(parts.query)])
        return parts._replace(scheme=scheme, query=query).geturl()

    try:
        asyncio.run(_connect(spelled("postgresql", "sslmode")))
    except Exception as error:  # asyncpg's own kinds, and those of sockets and TLS
        raise FairpairError(
            f"Cannot use {shown(url)}: {str(error).rstrip('.') or type(error).__name__}. Check "
            f"that Postgres runs and has that database, and the user and password in {VARIABLE}."
        ) from None
    last.write_text(shown(url))
    return {"PREFECT_SERVER_DATABASE_CONNECTION_URL": spelled("postgresql+asyncpg", "ssl")}


async def _connect(url: str) -> None:
    import asyncpg

    await (await asyncpg.connect(url, timeout=_CONNECT_SECONDS)).close()
