"""The MCP URL, as plain JSON-RPC: half the SDK's CPU, and no state in any MCP session."""

import asyncio
import secrets
from collections.abc import Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from aiohttp import web

from fairpair.events import Tool, ToolsListed
from fairpair.recorder.mcp_calls import (
    SESSION_HEADER,
    VERSION_KEY,
    Caller,
    RequestCancelled,
    call_tool,
    meta_of,
    pass_on,
)
from fairpair.recorder.mcp_streams import (
    LOG,
    POLL_SECONDS,
    EventStream,
    Reader,
    encoded,
    has_hung_up,
    notices_of,
)
from fairpair.recorder.recording import Recording
from fairpair.system import jsontext
from fairpair.system.delays import note_done, waiting_for
from fairpair.system.jsontext import Json
from fairpair.worlds.relay import CAPABILITIES, LISTS, METHOD_NOT_FOUND, RpcError

_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS_VERSION = "2026-07-28"
_LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
_SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_SERVER = {"name": "fairpair", "version": "1"}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_LISTEN = "subscriptions/listen"


async def serve(
    request: web.Request, raw: bytes, recording: Recording, keys: Sequence[str]
) -> web.StreamResponse:
    """Answer one JSON-RPC message, a batch of them or a GET, with the `keys` masked."""
    server, relay = request.match_info.get("rest", "").strip("/"), recording.session.mcp_relay
    if server and relay and relay.servers and server not in relay.servers:
        return refusal(404, f"there is no server {server}, only {', '.join(relay.servers)}")
    if server and not (relay.servers if relay else any(t.server for t in recording.pack.values())):
        server = ""
    caller = Caller(request, recording, server, notices_of(recording))
    if request.method == "GET" and caller.notices and _takes_events(request):
        caller.stream = EventStream(request, keys)
        return await _streamed(caller, _follow(caller, caller.stream.notify), endless=True)
    if request.method == "DELETE" and caller.notices:
        return web.Response()
    if request.method != "POST":
        return web.Response(status=405, headers={"Allow": "POST"})
    body = jsontext.loads(raw)
    reply: Any
    if isinstance(body, list):
        reply = [item for message in body if (item := await _answer(message, caller))]
    elif caller.notices and _wants_stream(body, request):
        caller.stream = EventStream(request, keys)
        return await _streamed(caller, _answer(body, caller), endless=body["method"] == _LISTEN)
    else:
        reply = await _answer(body, caller)
    if not reply:
        return web.Response(status=202)
    response = web.Response(body=encoded(reply, keys), content_type="application/json")
    if caller.notices and isinstance(body, dict) and body["method"] == "initialize":
        # Clients open their GET stream only with an id. Any id is good, in any episode.
        response.headers[SESSION_HEADER] = secrets.token_hex(8)
    return response


def refusal(status: int, message: str) -> web.Response:
    """Return an error of fairpair's own, as JSON-RPC."""
    error = {"code": -32600, "message": f"fairpair: {message}"}
    return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=status)


def _wants_stream(message: Any, request: web.Request) -> bool:
    if not (isinstance(message, dict) and "id" in message and "method" in message):
        return False
    meta = meta_of(_params(message))
    reports = "progressToken" in meta or _LOG_LEVEL_KEY in meta
    wanted = message["method"] == _LISTEN or (reports and message["method"] != "initialize")
    return wanted and _takes_events(request)


def _takes_events(request: web.Request) -> bool:
    return "text/event-stream" in request.headers.get("Accept", "")


async def _streamed(
    caller: Caller, work: Coroutine[Any, Any, Json | None], endless: bool
) -> web.StreamResponse:
    stream, task = caller.stream, asyncio.create_task(work)
    assert stream
    task.add_done_callback(
        lambda _: stream.finish(None if task.cancelled() or task.exception() else task.result())
    )
    if endless:  # It ends with the episode, and is then closed properly and not cut.
        caller.recording.handlers.discard(asyncio.current_task())
    try:
        response = await stream.send()
        await task  # A call goes on after its client has hung up, unless that cancels it.
        return response
    finally:
        task.cancel()


async def _follow(caller: Caller, reader: Reader, request_id: Any = None) -> None:
    """Pass notifications on until the client or the episode ends, which does not wait for this."""
    assert caller.notices
    note_done()
    ended = asyncio.ensure_future(caller.recording.clock.stopped.wait())
    if request_id is not None:
        caller.notices.cancellable[caller.key(request_id)] = ended
    try:
        with caller.notices.reading(caller.server, reader):
            while not (ended.done() or has_hung_up(caller.request)):
                await asyncio.wait([ended], timeout=POLL_SECONDS)
    finally:
        ended.cancel()


def _params(message: Json) -> Json:
    return params if isinstance(params := message.get("params"), dict) else {}


async def _answer(message: Any, caller: Caller) -> Json | None:
    if not isinstance(message, dict):
        raise ValueError("a JSON-RPC message is an object")
    method, params = str(message.get("method")), _params(message)
    if method == "notifications/cancelled" and caller.notices:
        if call := caller.notices.cancellable.get(caller.key(params.get("requestId"))):
            call.cancel()
        return None
    if "id" not in message or "method" not in message:
        return None
    try:
        with _logging(caller, meta_of(params).get(_LOG_LEVEL_KEY)):
            result = await _result(caller, message["id"], method, params)
    except RequestCancelled:
        return None
    except RpcError as refused:
        return {"jsonrpc": "2.0", "id": message["id"], "error": refused.error}
    if VERSION_KEY in meta_of(params):
        cacheable = method.endswith(("/list", "/discover", "/read"))
        result = {**result, "resultType": "complete", **(_UNCACHED if cacheable else {})}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def _logging(caller: Caller, level: Any) -> AbstractContextManager[None]:
    """In the stateless protocol, a request's own stream carries the log that it asks for."""
    if not (caller.stream and caller.notices and level in _LEVELS):
        return nullcontext()
    stream, wanted = caller.stream, _LEVELS[_LEVELS.index(level) :]

    def read(method: str, params: Json) -> None:
        if method == LOG and params.get("level") in wanted:
            stream.notify(method, params)

    return caller.notices.reading(caller.server, read)


async def _result(caller: Caller, request_id: Any, method: str, params: Json) -> Json:
    if method == "tools/call":
        return await call_tool(caller, request_id, params)
    if method == "tools/list":
        return await _list_tools(caller)
    greeting = _greeting(caller)
    if CAPABILITIES.get(method) in greeting["capabilities"]:
        return await pass_on(caller, request_id, method, params)
    if method == _LISTEN and caller.stream:
        return await _listen(caller, request_id, params, greeting["capabilities"])
    if method in ("ping", "logging/setLevel"):
        return {}
    if method in LISTS:  # Adapters ask for these without looking at the capabilities.
        return {LISTS[method]: []}
    if method == "initialize":
        asked = params.get("protocolVersion")
        version = asked if asked in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[-1]
        return {**greeting, "protocolVersion": version}
    if method == "server/discover":
        meta = {"io.modelcontextprotocol/serverInfo": greeting.pop("serverInfo")}
        return {**greeting, "supportedVersions": [_STATELESS_VERSION], "_meta": meta}
    raise RpcError(METHOD_NOT_FOUND, f"Method not found: {method}")


def _greeting(caller: Caller) -> Json:
    session = caller.recording.session
    told = {"instructions": session.instructions} if session.instructions else {}
    told = session.mcp_relay.greeting(caller.server) if session.mcp_relay else told
    offered: Any = told.get("capabilities", {})
    return {"serverInfo": _SERVER, **told, "capabilities": {"tools": {}, **offered}}


async def _list_tools(caller: Caller) -> Json:
    recording, relay = caller.recording, caller.recording.session.mcp_relay
    if relay:
        with waiting_for("world") as wait:
            if refreshing := relay.refresh():
                await asyncio.wrap_future(refreshing)
            if not wait.sent:  # The tools were known, so the world was not asked.
                wait.answered = wait.began
    recording.add(ToolsListed(t=recording.now(), removed_tools=recording.removed_tools))
    tools = (tool for tool in recording.pack.values() if caller.server in ("", tool.server))
    return {"tools": [_listing(tool, caller.server) for tool in tools]}


def _listing(tool: Tool, server: str) -> Json:
    name = (server and tool.own_name) or tool.name
    listing = {"name": name, "description": tool.description, "inputSchema": tool.schema}
    if tool.read_only is not None:
        listing["annotations"] = {"readOnlyHint": tool.read_only}
    return listing | tool.extra


async def _listen(caller: Caller, request_id: Any, params: Json, offered: Json) -> Json:
    """Serve the stateless protocol's stream of changes."""
    stream, tag = caller.stream, {_SUBSCRIPTION_KEY: request_id}
    assert stream
    asked = given if isinstance(given := params.get("notifications"), dict) else {}
    kinds = [k for k in offered if asked.get(f"{k}ListChanged") and offered[k].get("listChanged")]
    honored: Json = {f"{kind}ListChanged": True for kind in kinds}
    methods = {f"notifications/{kind}/list_changed" for kind in kinds}
    uris = asked.get("resourceSubscriptions")
    if isinstance(uris, list) and offered.get("resources", {}).get("subscribe"):
        for uri in uris:
            await pass_on(caller, request_id, "resources/subscribe", {"uri": uri})
        honored["resourceSubscriptions"] = uris

    def read(method: str, told: Json) -> None:
        watched = honored.get("resourceSubscriptions", ())
        if method in methods or str(told.get("uri")).startswith(tuple(map(str, watched))):
            stream.notify(method, told | {"_meta": meta_of(told) | tag})

    acknowledged = {"notifications": honored, "_meta": tag}
    stream.notify("notifications/subscriptions/acknowledged", acknowledged)
    await _follow(caller, read, request_id)
    return {"_meta": tag}
