"""When bytes reached a socket, which may be long before a busy process reads them."""

import asyncio
import socket
import struct
import sys
import time

import aiohttp
from aiohttp.connector import Connection

from fairpair.system.delays import current_wait, note_request

_LAST_DATA_RECV = struct.Struct("=52xI")  # milliseconds ago, in Linux's `struct tcp_info`
_CLOCK_MONOTONIC_COARSE = 6
# The kernel counts in ticks, so an age of one tick may be no time at all.
_TICK = time.clock_getres(_CLOCK_MONOTONIC_COARSE) if sys.platform == "linux" else 0.0


def last_arrival(transport: asyncio.BaseTransport | None) -> float | None:
    """Return when a connection last received data, or None where the system does not say."""
    if sys.platform != "linux" or not transport or not (sock := transport.get_extra_info("socket")):
        return None
    try:
        info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECV.size)
    except OSError:
        return None
    age: float = _LAST_DATA_RECV.unpack(info)[0] / 1000
    return time.monotonic() - (age if age > 1.5 * _TICK else 0.0)


class DatedResponse(aiohttp.ClientResponse):
    """A response that knows when its bytes came. It notes when its request left, too."""

    _transport: asyncio.BaseTransport | None = None
    _arrived: float | None = None

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        self._transport = connection.transport
        if wait := current_wait():  # The task that writes the body has its turn first.
            asyncio.get_running_loop().call_soon(note_request, wait)
        await super().start(connection)
        self.content.on_eof(self._complete)
        return self

    def _complete(self) -> None:
        # From here on, the connection may serve another request.
        self._arrived, self._transport = last_arrival(self._transport), None

    def arrived(self) -> float | None:
        """Return when the latest of its bytes came."""
        return last_arrival(self._transport) if self._transport else self._arrived


def note_answer(response: aiohttp.ClientResponse) -> None:
    """End the current wait for a peer at the time when this response's latest bytes came."""
    if wait := current_wait():
        wait.answered = response.arrived() if isinstance(response, DatedResponse) else None
