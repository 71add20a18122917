"""MCP's two transports over HTTP: the streamable one, and the older SSE."""

import asyncio
import base64
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass

import aiohttp
from yarl import URL

from fairpair.providers import sse, upstream
from fairpair.system import jsontext, masking
from fairpair.system.arrivals import note_answer
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.worlds.mcp.http_client import Authorize, WorldClient, body_of, events_of, refusal
from fairpair.worlds.mcp.transport import (
    HttpFault,
    NoReply,
    SharedStream,
    Transport,
    read_messages,
    replies_in,
)
from fairpair.worlds.relay import INTERNAL_ERROR, METHOD_NOT_FOUND, RpcError

_JSON, _EVENTS = "application/json", "text/event-stream"
_SESSION = "mcp-session-id"
_MESSAGE_EVENTS = (b"", b"message")
_RECONNECTIONS = 2  # that fail, in a row
_CLOSE_SECONDS = 5.0


def over_http(url: str, headers: Mapping[str, str], authorize: Authorize | None) -> list[Transport]:
    """Return both transports, the likelier one first."""
    # A URL that needs no escapes goes out as it was written, since it may be signed.
    address = URL(url, encoded=url.isascii() and " " not in url)
    if address.user or address.password:  # As a header, it also follows redirects.
        pair = f"{address.user or ''}:{address.password or ''}".encode()
        basic = f"Basic {base64.b64encode(pair).decode()}"
        masking.declare({"TOKEN": basic})
        address, headers = address.with_user(None), {**headers, "authorization": basic}
    both = [StreamableHttp(address, headers, authorize), OldSse(address, headers, authorize)]
    return both[::-1] if address.path.rstrip("/").endswith("/sse") else both


@dataclass(slots=True)
class _Resumption:
    """Where a stream of events can be taken up again, and after how long."""

    last_id: str | None = None
    seconds: float = 1.0


class StreamableHttp(Transport):
    """Each message is a POST, and a request's reply comes as JSON or as events."""

    has_request_streams = True

    def __init__(self, url: URL, headers: Mapping[str, str], authorize: Authorize | None) -> None:
        super().__init__()
        self._url = url
        self._client_options = headers, authorize

    async def open(self) -> None:
        self._client = WorldClient(*self._client_options)
        self._session: str | None = None
        self.version = None

    async def exchange(self, request: Json, headers: Mapping[str, str]) -> Json:
        response = await self._send("POST", headers, jsontext.encode(request))
        if request["method"] == "initialize" and response.ok:
            self._session = response.headers.get(_SESSION)
        if response.ok and response.content_type == _EVENTS:
            return await self._streamed_reply(response)
        messages = read_messages(await body_of(response))
        note_answer(response)
        if response.status == 404 and self._session:
            # A session that is lost may have taken the episode's state with it.
            raise refusal(response, "its MCP server is gone: it no longer knows our session")
        self.answers_to(messages)  # for its notifications: a request of the server's comes too late
        for reply in replies_in(messages):
            if response.ok or "error" in reply:
                return reply
        said = f"the server answered {response.status} with no MCP reply"
        raise RpcError(METHOD_NOT_FOUND if response.status == 404 else INTERNAL_ERROR, said)

    async def send(self, message: Json) -> None:
        if message.get("method") == "notifications/initialized" and self._session:
            self.spawn(self._follow_notices())
        (await self._send("POST", {}, jsontext.encode(message))).release()

    async def close(self) -> None:
        await super().close()
        try:
            if self._session:
                with suppress(HttpFault, TimeoutError):
                    async with asyncio.timeout(_CLOSE_SECONDS):
                        (await self._send("DELETE", {})).release()
        finally:
            await self._client.close()

    async def _send(
        self, method: str, more: Mapping[str, str], body: bytes = b""
    ) -> aiohttp.ClientResponse:
        headers = {"accept": f"{_JSON}, {_EVENTS}", "content-type": _JSON}
        if self._session:
            headers[_SESSION] = self._session
        if self.version:
            headers["mcp-protocol-version"] = self.version
        return await self._client.request(method, self._url, {**headers, **more}, body)

    async def _streamed_reply(self, response: aiohttp.ClientResponse) -> Json:
        at = _Resumption()
        stream: aiohttp.ClientResponse | None = response
        while stream:
            if reply := await self._read_events(stream, at):
                return reply
            stream = await self._reopened(at) if at.last_id else None
        raise NoReply("its MCP server is gone: a stream ended before its reply.")

    async def _follow_notices(self) -> None:
        """Read what the server sends outside any request, if it offers a stream for that."""
        at = _Resumption()
        with suppress(HttpFault, WorldError):
            stream = await self._reopened(at, at_once=True)
            while stream:
                await self._read_events(stream, at)
                stream = await self._reopened(at)

    async def _reopened(
        self, at: _Resumption, at_once: bool = False
    ) -> aiohttp.ClientResponse | None:
        for attempt in range(_RECONNECTIONS):
            if attempt or not at_once:
                await asyncio.sleep(at.seconds)
            with suppress(HttpFault):
                after = {"last-event-id": at.last_id} if at.last_id else {}
                response = await self._send("GET", after)
                if response.ok and response.content_type == _EVENTS:
                    return response
                response.release()
                if response.status == 405:
                    break
        return None

    async def _read_events(self, response: aiohttp.ClientResponse, at: _Resumption) -> Json | None:
        """Hand on a stream's messages, up to the reply. Return None if it ends without one."""
        reply = None
        try:
            async with aclosing(events_of(response)) as events:
                async for event in events:
                    at.last_id = event.id.decode(errors="replace") or at.last_id
                    at.seconds = int(event.retry) / 1000 if event.retry.isdigit() else at.seconds
                    if event.name not in _MESSAGE_EVENTS or not event.data:
                        continue
                    for answer in self.answers_to(messages := read_messages(event.data)):
                        await self._answer(answer)
                    if replies := replies_in(messages):
                        note_answer(response)
                        return (reply := replies[0])
            return None
        finally:
            if reply and not response.closed:
                # The stream's end is on its way, and with it the connection can be used again.
                asyncio.get_running_loop().call_later(1.0, response.release)
            else:
                response.release()

    async def _answer(self, answer: Json) -> None:
        try:
            await self.send(answer)
        except HttpFault as fault:
            fault.undone = False  # The call that asked has begun.
            raise


class OldSse(SharedStream):
    """One stream of events carries all replies. Its first event says where to send messages."""

    def __init__(self, url: URL, headers: Mapping[str, str], authorize: Authorize | None) -> None:
        super().__init__()
        self._url = url
        self._client_options = headers, authorize

    async def open(self) -> None:
        self._client, self._lost = WorldClient(*self._client_options), None
        self._stream: aiohttp.ClientResponse | None = None
        response = self._stream = await self._client.request("GET", self._url, {"accept": _EVENTS})
        if not response.ok or response.content_type != _EVENTS:
            raise ValueError(f"the server answered {response.status} with no stream of events")
        events = events_of(response)
        async for event in events:
            if event.name == b"endpoint":
                self._endpoint = self._url.join(URL(event.data.decode(errors="replace")))
                if not upstream.stays(self._url, self._endpoint):
                    raise ValueError("the server asks for its messages at another host")
                self.spawn(self._read(events))
                return
        raise ValueError("the server's stream of events names no endpoint")

    async def _read(self, events: AsyncIterator[sse.Frame]) -> None:
        why = "its stream of events ended."
        try:
            async for event in events:
                if event.name in _MESSAGE_EVENTS and event.data:
                    for answer in self.receive(event.data):
                        await self.send(answer)
        except (HttpFault, WorldError) as error:
            why = str(error)
        finally:
            gone = HttpFault(f"its MCP server is gone: {why}")
            gone.passing = False  # The stream was the session.
            self.lose(gone)

    async def send(self, message: Json) -> None:
        body = jsontext.encode(message)
        response = await self._client.request("POST", self._endpoint, {"content-type": _JSON}, body)
        if not response.ok:
            raise refusal(response, response.reason)
        await body_of(response)

    async def close(self) -> None:
        await super().close()
        if self._stream:
            self._stream.close()
        await self._client.close()
