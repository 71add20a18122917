"""When bytes reached a socket, which may be long before a busy process reads them."""

import asyncio
import socket
import struct
import sys
import time
from typing import Any

import aiohttp
from aiohttp.abc import AbstractCookieJar
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from fairpair.system.delays import current_wait, note_request
from fairpair.system.network import is_loopback

_LAST_DATA_RECV = struct.Struct("=52xI")  # milliseconds ago, in Linux's `struct tcp_info`
_CLOCK_MONOTONIC_COARSE = 6
_HEADER_BYTES = 100_000  # Gateways send cookies and policies that are past aiohttp's 8 KB.
# The kernel counts in ticks, so an age of one tick may be no time at all.
_TICK = time.clock_getres(_CLOCK_MONOTONIC_COARSE) if sys.platform == "linux" else 0.0


def last_arrival(transport: asyncio.BaseTransport | None) -> float | None:
    """Return when a connection last received data, or None where the system does not say."""
    if sys.platform != "linux" or not transport:
        return None
    try:
        sock = transport.get_extra_info("socket")
        info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECV.size)
    except (OSError, AttributeError):  # It is not TCP, or it has been closed.
        return None
    age: float = _LAST_DATA_RECV.unpack(info)[0] / 1000
    return time.monotonic() - (age if age > 1.5 * _TICK else 0.0)


def dated_session(cookies: AbstractCookieJar, keep_alive: float = 15.0) -> aiohttp.ClientSession:
    """Return a client for providers or worlds, which notes when they have each request."""
    return aiohttp.ClientSession(
        response_class=_DatedResponse,
        connector=_DatedConnector(limit=0, keepalive_timeout=keep_alive),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=cookies,
        max_line_size=_HEADER_BYTES,
        max_field_size=_HEADER_BYTES,
    )


class _DatedConnector(aiohttp.TCPConnector):
    """Counts a handshake as the peer's time, unless it is one that our own kernel answers."""

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        if (wait := current_wait()) and (req.is_ssl() or not is_loopback(req.host)):
            note_request(wait)
            wait.connected = True
        return await super()._create_connection(req, traces, timeout)


class _DatedResponse(aiohttp.ClientResponse):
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
        # The kernel does not date a connection's end, which is all that ends some responses.
        if "Content-Length" in self.headers or "Transfer-Encoding" in self.headers:
            self._arrived = last_arrival(self._transport)
        self._transport = None  # From here on, the connection may serve another request.

    def arrived(self) -> float | None:
        """Return when the latest of its bytes came."""
        return last_arrival(self._transport) if self._transport else self._arrived


def note_answer(response: aiohttp.ClientResponse) -> None:
    """End the current wait for a peer at the time when this response's latest bytes came."""
    if wait := current_wait():
        wait.answered = response.arrived() if isinstance(response, _DatedResponse) else None
