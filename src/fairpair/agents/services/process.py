"""A service's process, and how to tell that a service is ready."""

import asyncio
from contextlib import AsyncExitStack, suppress

import httpx

from fairpair.agents.base import Endpoints
from fairpair.agents.program import Launched, Program
from fairpair.system import network, processes

_KEPT_BYTES = 1 << 16
# Docker's proxy, and a sandbox's, accept a connection and then drop it while nothing listens.
_HELD_SECONDS = 0.1


class ServiceProcess:
    """One start of a service's command. Stop it even if starting it failed."""

    def __init__(self, program: Program) -> None:
        self.values: dict[str, str] = {}  # of its templates
        self._program = program
        self._output = bytearray()
        self._cleanup = AsyncExitStack()
        self._launched: Launched | None = None
        self._stopping: asyncio.Task[None] | None = None

    @property
    def log(self) -> str:
        """The end of its standard output and error."""
        return processes.tail_of(self._output)

    @property
    def exit_code(self) -> int | None:
        """Its exit code, or None while it runs."""
        return self._launched.process.returncode if self._launched else None

    @property
    def process_ids(self) -> tuple[int, ...]:
        """Its supervisor's id, once it is started."""
        return (self._launched.process.pid,) if self._launched else ()

    async def start(self, endpoints: Endpoints) -> None:
        """Start the command, without waiting until it is ready."""
        folder = self._cleanup.enter_context(self._program.prepared(endpoints))
        launching = self._program.launched(folder, endpoints, lambda: self.log)
        launched = self._launched = await self._cleanup.enter_async_context(launching)
        process, self.values = launched.process, dict(folder.values)
        pipes = map(self._collect, (process.stdout, process.stderr))
        self.exited = asyncio.gather(*pipes, process.wait())

    def clear_log(self) -> None:
        """Drop what it has logged so far."""
        self._output.clear()

    async def stop(self) -> None:
        """End it and all that it started, even if the caller is cancelled meanwhile."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    async def _stop(self) -> None:
        if self._launched:
            self._launched.terminate()
            await asyncio.wait([self.exited], timeout=10)
        await self._cleanup.aclose()

    async def _collect(self, pipe: asyncio.StreamReader | None) -> None:
        while pipe and (chunk := await pipe.read(_KEPT_BYTES)):
            if self._program.echo:
                self._program.echo(chunk)
            self._output += chunk
            del self._output[:-_KEPT_BYTES]


async def not_ready(http: httpx.AsyncClient, url: str, health: str | None) -> str | None:
    """Return why a service is not ready, or None once `health` answers, or else its port."""
    if not health:
        return None if network.proxy_for(url) or await listens(url) else f"nothing answers at {url}"
    try:
        async with http.stream("GET", health, timeout=5, follow_redirects=True) as response:
            return None if response.is_success else f"{health} answers HTTP {response.status_code}"
    except httpx.HTTPError:
        return f"nothing answers at {health}"


async def listens(url: str) -> bool:
    """Whether a connection to the URL's port is accepted and held."""
    try:
        async with asyncio.timeout(5):
            reader, writer = await asyncio.open_connection(*network.address_of(url))
    except OSError:
        return False
    try:
        async with asyncio.timeout(_HELD_SECONDS):
            with suppress(ConnectionError):
                await reader.read(1)
    except TimeoutError:
        return True
    finally:
        writer.close()
    return False
