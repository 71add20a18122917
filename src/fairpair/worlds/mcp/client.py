"""The client's side of MCP, in the versions with a handshake and in the stateless one."""

import asyncio
import base64
import itertools
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp_types import version as versions

from fairpair.system import jsontext
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.worlds.mcp.results import plain
from fairpair.worlds.mcp.transport import NoReply, Transport
from fairpair.worlds.relay import INTERNAL_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, RpcError

_DISCOVER_SECONDS = 10.0  # An older server may pass over a method that it does not know.
_INPUT_ROUNDS = 10
_INPUT_PAUSE_SECONDS = 0.25
_INFO = {"name": "fairpair", "version": "1"}
_CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}}
_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_NEVER_CANCELLED = ("initialize", "server/discover")
# The parameter that the stateless protocol repeats in a header.
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN_HEADER = re.compile(r"(?!=\?base64\?)[!-~]([ -~]*[!-~])?")

Progress = Callable[[Json], None]


class DiscoveryFatal(WorldError):
    """The server ended after it was asked for the stateless protocol, as some older ones do."""


class ProtocolClient:
    """Speaks to one server, and declines its questions. `notified` gets its notifications."""

    def __init__(self, transport: Transport, notified: Callable[[str, Json], None]) -> None:
        self.transport = transport
        self.stateless: str | None = None  # the version, if it is of that kind
        self.elicitations = 0
        self._notified = notified
        self._ids = itertools.count(1)
        self._progress: dict[str, Progress] = {}
        self._subscribing: dict[str, asyncio.Future[None]] = {}
        transport.handle = self._handle

    async def greet(self, handshake_first: bool) -> Json:
        """Agree on a version. Return `capabilities`, and any `instructions` and `serverInfo`."""
        if handshake_first:
            return await self._shake_hands()
        try:
            with suppress(RpcError, NoReply, TimeoutError, ValueError):
                async with asyncio.timeout(_DISCOVER_SECONDS):
                    return await self._discover()
            return await self._shake_hands()
        except WorldError as error:  # Some end only when they read the next line.
            raise DiscoveryFatal(str(error)) from None

    async def _shake_hands(self) -> Json:
        try:
            return await self._initialize()
        except RpcError as error:
            # A server that was slow to start has seen the first request, and holds us to it.
            if error.error["code"] != types.UNSUPPORTED_PROTOCOL_VERSION:
                raise
        return await self._discover()

    async def _discover(self) -> Json:
        self.stateless = versions.LATEST_MODERN_VERSION
        found = await self.request("server/discover", {})
        told = plain(types.DiscoverResult, found)
        if self.stateless not in (offered := told["supportedVersions"]):
            raise ValueError(f"it speaks only these versions of MCP: {', '.join(offered)}")
        with suppress(ValueError, KeyError):
            about = told["_meta"][types.SERVER_INFO_META_KEY]
            told["serverInfo"] = plain(types.Implementation, about)
        return told

    async def _initialize(self) -> Json:
        self.stateless = None
        asked = {"capabilities": _CAPABILITIES, "clientInfo": _INFO}
        asked_for: Json = {"protocolVersion": versions.LATEST_HANDSHAKE_VERSION, **asked}
        told = plain(types.InitializeResult, await self.request("initialize", asked_for))
        if (version := told["protocolVersion"]) not in versions.HANDSHAKE_PROTOCOL_VERSIONS:
            raise ValueError(f"it speaks a version of MCP that is not known: {version}")
        self.transport.version = version
        await self.transport.try_send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return told

    async def request(
        self,
        method: str,
        params: Json,
        progress: Progress | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        """Return a request's result, unchecked. Raises RpcError, or what the transport does."""
        given: Json = {}
        for _ in range(_INPUT_ROUNDS + 1):
            result = await self._once(next(self._ids), method, params | given, progress, headers)
            if not (self.stateless and result.get("resultType") == "input_required"):
                return result
            # A stateless server asks its questions in a result, and is then asked again.
            asked = plain(types.InputRequiredResult, result)
            given = {"requestState": asked["requestState"]} if "requestState" in asked else {}
            if questions := asked.get("inputRequests"):
                answers = {key: self._answer(each["method"]) for key, each in questions.items()}
                given["inputResponses"] = answers
            else:
                await asyncio.sleep(_INPUT_PAUSE_SECONDS)
        raise WorldError(f"{method} still asked for input after {_INPUT_ROUNDS} rounds")

    def listen(self, wanted: Json) -> tuple[asyncio.Task[None], asyncio.Future[None]]:
        """Open a stateless server's stream of changes. Return its task, and its acknowledgement."""
        number = next(self._ids)
        opened = self._subscribing[str(number)] = asyncio.get_running_loop().create_future()

        async def listen() -> None:
            why = "the stream of changes ended at once"
            try:
                await self._once(number, "subscriptions/listen", {"notifications": wanted})
            except Exception as error:
                why = str(error)
            finally:
                del self._subscribing[str(number)]
                if not opened.done():
                    opened.set_exception(RpcError(INTERNAL_ERROR, why))

        return self.transport.spawn(listen()), opened

    async def _once(
        self,
        number: int,
        method: str,
        params: Json,
        progress: Progress | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        meta, sent = dict(params.get("_meta") or {}), {}
        if progress:
            meta["progressToken"], self._progress[str(number)] = number, progress
        if self.stateless:
            meta[types.PROTOCOL_VERSION_META_KEY] = self.stateless
            meta[types.CLIENT_INFO_META_KEY] = _INFO
            meta[types.CLIENT_CAPABILITIES_META_KEY] = _CAPABILITIES
            sent = {"mcp-protocol-version": self.stateless, "mcp-method": method, **(headers or {})}
            if key := _NAMED_BY.get(method):
                sent["mcp-name"] = _header_value(params[key])
        params = params | {"_meta": meta} if meta else params
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        try:
            return _result_of(await self.transport.exchange(request, sent))
        except asyncio.CancelledError:
            hung_up = self.stateless and self.transport.has_request_streams
            if not hung_up and method not in _NEVER_CANCELLED:
                notice = {"method": "notifications/cancelled", "params": {"requestId": number}}
                self.transport.spawn(self.transport.try_send({"jsonrpc": "2.0", **notice}))
            raise
        finally:
            self._progress.pop(str(number), None)

    def _handle(self, message: Json) -> Json | None:
        method = message["method"]
        if message.get("id") is not None:
            head = {"jsonrpc": "2.0", "id": message["id"]}
            try:
                return head | {"result": self._answer(method)}
            except RpcError as refused:
                return head | {"error": refused.error}
        params = given if isinstance(given := message.get("params"), dict) else {}
        with suppress(ValueError):  # A notification that is malformed is dropped.
            jsontext.check_depth(params)
            self._take_notification(method, params)
        return None

    def _take_notification(self, method: str, params: Json) -> None:
        if method == "notifications/progress":
            if report := self._progress.get(str(params.get("progressToken"))):
                told = plain(types.ProgressNotificationParams, params)
                report({key: told[key] for key in ("progress", "total", "message") if key in told})
        elif method == "notifications/subscriptions/acknowledged":
            meta = plain(types.NotificationParams, params).get("_meta", {})
            opened = self._subscribing.get(str(meta.get(_SUBSCRIPTION)))
            if opened and not opened.done():
                opened.set_result(None)
        else:
            self._notified(method, params)

    def _answer(self, method: str) -> Json:
        """Return the result of a server's own request. No person and no model is here to ask."""
        if method == "ping":
            return {}
        if method == "elicitation/create":
            self.elicitations += 1
            return {"action": "decline"}
        if method == "sampling/createMessage":
            raise RpcError(INVALID_REQUEST, "Sampling not supported")
        if method == "roots/list":
            raise RpcError(INVALID_REQUEST, "List roots not supported")
        raise RpcError(METHOD_NOT_FOUND, f"Method not found: {method}")


def _result_of(reply: Json) -> Json:
    result: Any = reply.get("result")
    if isinstance(result, dict):
        return result
    if not reply.get("error"):
        raise ValueError("the server's reply holds neither a result nor an error")
    jsontext.check_depth(reply["error"])
    error = plain(types.ErrorData, reply["error"])
    raise RpcError(error["code"], error["message"], error.get("data"))


def _header_value(text: str) -> str:
    if _PLAIN_HEADER.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
