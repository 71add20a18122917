"""A connection to one MCP server: its greeting, its current tools, and the requests to it."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import mcp_types as types

from fairpair.events import Tool
from fairpair.system import limits
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.system.threads import LoopThread
from fairpair.worlds.base import result_text
from fairpair.worlds.mcp.client import ProtocolClient
from fairpair.worlds.mcp.results import (
    ArgumentHeaders,
    checked_notification,
    checked_result,
    tool_of,
)
from fairpair.worlds.mcp.retries import retried
from fairpair.worlds.mcp.transport import Transport
from fairpair.worlds.relay import (
    CAPABILITIES,
    INTERNAL_ERROR,
    LISTS,
    TOOLS_CHANGED,
    Outage,
    RequestOptions,
    RpcError,
)
from fairpair.worlds.tool_result import ToolResult

_MOST_PAGES = limits.TOOLS_PER_WORLD
_CLOSE_SECONDS = 15.0


class Connection:
    """An MCP client on `loop`. Making one connects and lists the tools, or raises WorldError.

    It tries the `transports` in order. `had_handshake` says that the server's last connection
    needed one, which saves asking it for the stateless protocol again.
    """

    def __init__(
        self,
        loop: LoopThread,
        transports: Sequence[Transport],
        seconds: float,
        had_handshake: bool = False,
    ) -> None:
        self.had_handshake = had_handshake
        self.tools: dict[str, Tool] = {}
        self.listener: Callable[[str, Json], None] = lambda method, params: None
        self.process_ids = tuple(pid for each in transports for pid in each.process_ids)
        self._loop = loop
        self._log_level = "debug"
        self._stale = self._called = False
        self._headers = ArgumentHeaders()
        self._listing = asyncio.Lock()
        self._subscriptions: dict[str, asyncio.Task[None]] = {}
        self._closing = asyncio.Event()
        self._connected: Future[None] = Future()
        self._held = loop.submit(self._hold(transports))
        try:
            self._connected.result(seconds)
        except TimeoutError:
            self._held.cancel()
            raise WorldError(f"no MCP answer in {seconds:g} s") from None

    async def _hold(self, transports: Sequence[Transport]) -> None:
        errors = []
        for transport in transports:
            try:
                await retried(partial(self._serve, transport), RequestOptions(), True, False)
                return
            except WorldError as error:
                errors.append(error)
                break
            except Exception as error:  # The server may speak the other transport.
                errors.append(WorldError(str(error) or type(error).__name__))
        if not self._connected.done():
            self._connected.set_exception(errors[-1 if isinstance(errors[-1], Outage) else 0])

    async def _serve(self, transport: Transport) -> None:
        """Keep the transport open until `close`, or until the loop ends."""
        self._client = ProtocolClient(transport, self._notified)
        try:
            await transport.open()
            await self._begin(await self._client.greet(self.had_handshake))
            self.had_handshake = not self._client.stateless
            self._connected.set_result(None)
            await self._closing.wait()
        finally:
            await transport.close()

    async def _begin(self, told: Json) -> None:
        known = ("tools", *CAPABILITIES.values())
        self.capabilities = {k: value for k, value in told["capabilities"].items() if k in known}
        self.greeting = {key: told[key] for key in ("instructions", "serverInfo") if told.get(key)}
        self.greeting["capabilities"] = self.capabilities
        changing = [key for key, value in self.capabilities.items() if value.get("listChanged")]
        if self._client.stateless and changing:  # It tells of changes only when asked.
            self._client.listen({f"{key}ListChanged": True for key in changing})[1].cancel()
        self._stale = True
        try:
            while self._stale:  # Some servers add tools as soon as they know their client.
                await self._list_tools()
        except (RpcError, ValueError) as error:
            if "tools" in self.capabilities or not self.capabilities:
                raise WorldError(f"tools/list failed: {error}") from None

    def _notified(self, method: str, params: Json) -> None:
        if method == TOOLS_CHANGED:
            self._stale = True
            if self._connected.done():
                self._client.transport.spawn(self.refresh())
        elif (checked := checked_notification(method, params)) is not None:
            self.listener(method, checked)

    async def refresh(self) -> None:
        """List the tools again if a call may have changed them, and its notice may be late."""
        changes = bool(self.capabilities.get("tools", {}).get("listChanged"))
        self._stale |= self._called and changes
        with suppress(RpcError, WorldError, ValueError):
            await self._list_tools()

    async def _list_tools(self) -> None:
        async with self._listing:
            if not self._stale:
                return
            self._stale = self._called = False
            listed = await self.every("tools/list", RequestOptions())
            usable = filter(self._headers.learn, listed) if self._client.stateless else listed
            tools = {listing["name"]: tool_of(listing) for listing in usable}
            if tools != self.tools:
                self.tools = tools
                self.listener(TOOLS_CHANGED, {})

    async def every(self, method: str, options: RequestOptions) -> list[Json]:
        """Return a list's items, from all pages."""
        items: list[Json] = []
        cursors: set[str] = set()
        params: Json = {}
        while True:
            page = await self.request(method, params, options)
            items += page.get(LISTS.get(method, "tools"), ())
            if method == "tools/list" and len(items) > limits.TOOLS_PER_WORLD:
                raise WorldError(f"it lists over {limits.TOOLS_PER_WORLD:,} tools, the limit")
            if not (cursor := page.get("nextCursor")):
                return items
            if cursor in cursors or len(cursors) > _MOST_PAGES:
                raise WorldError(f"{method} never ends: its cursor {cursor!r} does not advance")
            cursors.add(cursor)
            params = {"cursor": cursor}

    async def request(self, method: str, params: Json, options: RequestOptions) -> Json:
        """Send a request that changes nothing. Raises RpcError, or WorldError if no reply comes."""
        if self._client.stateless and await self._stand_in(method, params):
            return {}
        send = partial(self._client.request, method, self._with_meta(params, options))
        return checked_result(method, await retried(send, options, True, self._connected.done()))

    async def _stand_in(self, method: str, params: Json) -> bool:
        """Carry out a request that the stateless protocol no longer has, if this is one."""
        uri = str(params.get("uri"))
        if method == "logging/setLevel":
            self._log_level = str(params.get("level"))
        elif method == "resources/subscribe":
            if uri not in self._subscriptions or self._subscriptions[uri].done():
                wanted = {"resourceSubscriptions": [uri]}
                self._subscriptions[uri], acknowledged = self._client.listen(wanted)
                await acknowledged
        elif method != "resources/unsubscribe":
            return False
        elif stream := self._subscriptions.pop(uri, None):
            stream.cancel()
        return True

    def _with_meta(self, params: Json, options: RequestOptions) -> Json:
        meta = options.meta or {}
        if self._client.stateless and "logging" in self.capabilities:
            meta = meta | {types.LOG_LEVEL_META_KEY: self._log_level}
        return params | {"_meta": meta} if meta else params

    async def call(
        self, name: str, arguments: Json, options: RequestOptions, reads: bool
    ) -> ToolResult:
        """Call a tool, again after a fault if it only `reads`. No reply raises WorldError."""
        before = self._client.elicitations
        try:
            send = partial(self._call, name, arguments, options)
            result = checked_result("tools/call", await retried(send, options, reads, True))
        except RpcError as error:
            code = error.error["code"]
            return ToolResult(
                str(error),
                is_error=True,
                world_fault=code == INTERNAL_ERROR,
                elicited=code == types.URL_ELICITATION_REQUIRED,
            )
        finally:
            self._called = True
        if self._stale or self._listing.locked():  # The agent may next call a tool that is new.
            await self.refresh()
        return ToolResult(
            result_text(result),
            is_error=bool(result.get("isError")),
            raw=result,
            elicited=self._client.elicitations > before,
        )

    async def _call(self, name: str, arguments: Json, options: RequestOptions) -> Json:
        params = self._with_meta({"name": name, "arguments": arguments}, options)
        send = partial(self._client.request, "tools/call", params, options.progress)
        try:
            return await send(self._headers.of(name, arguments))
        except RpcError as error:
            if error.error["code"] != types.HEADER_MISMATCH or not self._client.stateless:
                raise
        self._stale = True  # The tool has changed its headers, and the call was turned away.
        await self.refresh()
        return await send(self._headers.of(name, arguments))

    def close(self) -> None:
        """Disconnect, which ends a server that a command started."""
        self._loop.call(self._closing.set)
        with suppress(TimeoutError):
            self._held.result(_CLOSE_SECONDS)
        self._held.cancel()
