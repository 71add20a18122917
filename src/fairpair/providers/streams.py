"""Reading from a provider that may go silent."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from fairpair.system import limits
from fairpair.system.arrivals import note_answer
from fairpair.system.clock import Clock

_KEEP_ALIVE = re.compile(
    rb'(?:\s|:[^\r\n]*+|event: ?(?:ping|keep-?alive)|data: ?\{"type": ?"(?:ping|keep-?alive)".*+)*+'
)
_EVENT_END = re.compile(rb"\n\n|\r\r|\r\n\r")


class ReplyTooLarge(Exception):
    """A reply was over the limit on its size."""


class Stalled(TimeoutError):
    """The provider said nothing for too long."""


@dataclass(frozen=True, slots=True)
class ReadTimeout:
    """How long a provider may be silent, and the clock that a stall is taken off."""

    seconds: float | None
    clock: Clock
    awaited: Callable[[], bool]

    @asynccontextmanager
    async def watching(self, since: float | None = None) -> AsyncIterator[None]:
        """Run a block that waits for a provider, silent from now or `since`. Raises Stalled."""
        began = since or time.monotonic()
        left = self.seconds and self.seconds - (time.monotonic() - began)
        try:
            with self.clock.waiting():
                async with asyncio.timeout(left) as timeout:
                    yield
        except TimeoutError:
            if not timeout.expired():
                raise
            if self.awaited():
                self.clock.excuse_idle(began)
            raise Stalled(f"the provider said nothing for {self.seconds:g} s") from None


class ReplyStream:
    """A streamed reply, whose first event can be read before any of it is passed on."""

    def __init__(
        self, response: aiohttp.ClientResponse, timeout: ReadTimeout | None = None
    ) -> None:
        self._response = response
        self._timeout = timeout or ReadTimeout(None, Clock(), lambda: True)
        self._held = bytearray()
        self._size = 0
        self.silent_since: float | None = None  # if only keep-alives have come since then

    async def first_event(self) -> bytes:
        """Return the bytes up to the end of the first event that is no keep-alive, or all."""
        start = 0
        while True:
            while end := _EVENT_END.search(self._held, start):
                if not _KEEP_ALIVE.fullmatch(self._held, start, end.end()):
                    return bytes(self._held[: end.end()])
                start = end.end()
            if not (chunk := await self._read()):
                return bytes(self._held)
            self._held += chunk

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yield the whole stream. Raises Stalled, ReplyTooLarge or a connection's error."""
        if self._held:
            yield bytes(self._held)
        while True:
            since = self.silent_since or time.monotonic()
            async with self._timeout.watching(since):
                chunk = await self._read()
            if not chunk:
                return
            self.silent_since = since if _KEEP_ALIVE.fullmatch(chunk) else None
            yield chunk

    def close(self) -> None:
        """Release the connection."""
        self._response.release()

    async def _read(self) -> bytes:
        chunk = await _next_chunk(self._response, self._size)
        self._size += len(chunk)
        return chunk


async def whole_body(response: aiohttp.ClientResponse) -> bytes:
    """Read a reply that is no stream of events. Raises ReplyTooLarge or a connection's error."""
    chunks, size = [], 0
    while chunk := await _next_chunk(response, size):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


async def _next_chunk(response: aiohttp.ClientResponse, size_so_far: int) -> bytes:
    chunk = await response.content.readany()
    if not chunk:
        note_answer(response)
    if size_so_far + len(chunk) > limits.REPLY_BYTES:
        raise ReplyTooLarge
    return chunk
