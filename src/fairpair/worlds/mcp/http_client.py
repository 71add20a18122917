"""The HTTP client that reaches a world by its URL."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager

import aiohttp
from yarl import URL

from fairpair.providers import sse, upstream
from fairpair.system.arrivals import dated_session
from fairpair.worlds.mcp.transport import HttpFault, check_size

_DOWN = "it is down or overloaded"
_MEANINGS = {
    401: "it refuses our credentials. Check its headers, api_key_env or oauth",
    408: "it timed out",
    429: "it limits our rate. Lower concurrency, or raise its limit",
    **dict.fromkeys((502, 503, 504), _DOWN),
}
_FORBIDDEN = "our credentials lack a permission. Check their scopes"
_NOT_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
# Uvicorn and Node close an idle connection after 5 s, and a call that is lost then may be a write.
_KEEP_ALIVE_SECONDS = 4.0

# Sends a request with these headers added.
Send = Callable[[Mapping[str, str]], Awaitable[aiohttp.ClientResponse]]
# Sends a request with a token, and again if that is refused.
Authorize = Callable[[Send], Awaitable[aiohttp.ClientResponse]]


class WorldClient:
    """One connection's requests, with its cookies. It waits for replies without a limit."""

    def __init__(self, headers: Mapping[str, str], authorize: Authorize | None) -> None:
        self._headers = headers
        self._authorize = authorize
        self._admitted = False
        cookies = aiohttp.CookieJar(unsafe=True, quote_cookie=False)
        self._http = dated_session(cookies, _KEEP_ALIVE_SECONDS)

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes = b""
    ) -> aiohttp.ClientResponse:
        """Return the open response. Raises HttpFault if it is one that no MCP server wrote."""

        async def send(more: Mapping[str, str]) -> aiohttp.ClientResponse:
            every = {**self._headers, **headers, **more}
            return await upstream.followed(self._http, method, url, every, body)

        with _as_fault():
            response = await (self._authorize(send) if self._authorize else send({}))
        status = response.status
        self._admitted |= status < 300
        # Later on, a 403 is about one call, and is the agent's to read.
        meaning = _FORBIDDEN if status == 403 and not self._admitted else _MEANINGS.get(status)
        if where := upstream.unfollowed(response):
            meaning = f"it redirects to {where}. If that is the server, write that URL"
        if meaning:
            raise refusal(response, meaning)
        return response

    async def close(self) -> None:
        """Close the connections."""
        await self._http.close()


def refusal(response: aiohttp.ClientResponse, meaning: str | None) -> HttpFault:
    """Release a response, and return the fault that its status stands for."""
    response.release()
    status = response.status
    fault = HttpFault(f"it answered {status}: {meaning}.")
    fault.status, fault.undone = status, status == 429
    fault.passing = status in _MEANINGS and status != 401
    asked = response.headers.get("retry-after", "")
    fault.wait = float(asked) if asked.isdecimal() else 0.0
    return fault


@contextmanager
def _as_fault() -> Iterator[None]:
    """Turn a network's error into HttpFault."""
    try:
        yield
    except (aiohttp.ClientError, OSError) as error:
        fault = HttpFault(f"it cannot be reached: {upstream.cause_of(error)}.")
        fault.undone = isinstance(error, _NOT_SENT)
        raise fault from None


async def body_of(response: aiohttp.ClientResponse) -> bytes:
    """Read a response to its end, and release it. Raises HttpFault, or WorldError if too large."""
    chunks, size = [], 0
    try:
        with _as_fault():
            while chunk := await response.content.readany():
                check_size(size := size + len(chunk))
                chunks.append(chunk)
    finally:
        response.release()
    return b"".join(chunks)


async def events_of(response: aiohttp.ClientResponse) -> AsyncGenerator[sse.Frame, None]:
    """Yield a response's server-sent events, until the stream ends or is cut."""
    splitter, size = sse.Splitter(), 0
    while True:
        try:
            chunk = await response.content.readany()
        except (aiohttp.ClientError, OSError):
            return
        if not chunk:
            return
        check_size(size := size + len(chunk))
        for frame in splitter.feed(chunk):
            size = 0
            yield frame
