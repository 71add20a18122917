"""An agent's requests that reach the world: tool calls, and reads of resources and prompts."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from aiohttp import web

from fairpair.events import CallCancelled, ContentRead, ToolRequest, ToolResponse
from fairpair.events.content import qualified
from fairpair.recorder.mcp_streams import POLL_SECONDS, EventStream, Notices, has_hung_up
from fairpair.recorder.recording import Recording
from fairpair.system import jsontext, limits, threads
from fairpair.system.clock import in_flight
from fairpair.system.delays import PeerWait, note_request, waiting_for
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.worlds.base import result_text
from fairpair.worlds.relay import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    Outage,
    Relay,
    RequestOptions,
    RpcError,
    passed_on,
)
from fairpair.worlds.tool_result import ToolResult

T = TypeVar("T")

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
SESSION_HEADER = "Mcp-Session-Id"
# The parameter that says what is read.
_READS = {"resources/read": "uri", "prompts/get": "name"}


@dataclass(slots=True)
class Caller:
    """One HTTP request of an agent. `server` is the one that its URL names, or ""."""

    request: web.Request
    recording: Recording
    server: str
    notices: Notices | None
    stream: EventStream | None = None

    def key(self, request_id: Any) -> tuple[str, str, str]:
        """Return what tells a request from those of other clients, which count from 1 too."""
        return self.request.headers.get(SESSION_HEADER, ""), self.server, repr(request_id)


class RequestCancelled(Exception):
    """The agent gave up on a request, which must then get no reply."""


def meta_of(params: Json) -> Json:
    """Return a request's `_meta`."""
    return meta if isinstance(meta := params.get("_meta"), dict) else {}


async def call_tool(caller: Caller, request_id: Any, params: Json) -> Json:
    """Record a `tools/call`, carry it out if the tool is in the pack, and return its result."""
    recording = caller.recording
    asked, arguments = params.get("name"), params.get("arguments") or {}
    if not isinstance(asked, str) or not isinstance(arguments, dict):
        raise RpcError(INVALID_PARAMS, "tools/call needs a name, and arguments as an object")
    if recording.ended:
        raise RpcError(INVALID_REQUEST, "this episode has ended")
    name = _in_pack(caller, asked)
    request = ToolRequest(
        t=recording.now(),
        id=recording.next_id(),
        name=name or asked,
        arguments=arguments,
        refused=None if name else "denied" if _is_denied(caller, asked) else "unknown",
    )
    recording.add(request)
    with in_flight(recording.calls_in_flight):
        if recording.playback:
            await recording.playback.before_call(recording, request)
            if recording.ended:
                raise RpcError(INVALID_REQUEST, "this episode has ended")
        # Hidden and denied tools get the same answer as names that never existed.
        unknown = ToolResult(f"Unknown tool: {asked}", is_error=True)
        result = await _reach_world(caller, request, request_id, params) if name else unknown
        recording.add(
            ToolResponse(
                t=recording.now(),
                id=request.id,
                text=result.text,
                is_error=result.is_error,
                world_fault=result.world_fault,
                elicited=result.elicited,
                target=result.target,
                target_arguments=result.target_arguments,
                target_read_only=result.target_read_only,
            )
        )
    plain = {"content": [{"type": "text", "text": result.text}], "isError": result.is_error}
    return result.raw or plain


def _in_pack(caller: Caller, asked: str) -> str | None:
    pack = caller.recording.pack
    if not caller.server:
        return asked if asked in pack else None
    own = (tool for tool in pack.values() if tool.server == caller.server)
    return next((tool.name for tool in own if (tool.own_name or tool.name) == asked), None)


def _is_denied(caller: Caller, asked: str) -> bool:
    recording = caller.recording
    names = (asked, qualified(caller.server, asked)) if caller.server else (asked,)
    return any(recording.is_denied(name) or name in recording.removed_tools for name in names)


async def _reach_world(
    caller: Caller, request: ToolRequest, request_id: Any, params: Json
) -> ToolResult:
    recording, session = caller.recording, caller.recording.session
    # The world gets a copy, so that nothing it does can alter the log.
    arguments = jsontext.loads(jsontext.encode(request.arguments))
    try:
        passage = _Passage(caller, request_id, params) if session.mcp_relay else None
        with waiting_for("world") as wait:
            sent = passage and passage.relay.call(request.name, arguments, passage.options)
            if passage and sent:
                result = await passage.reply(sent)
            else:
                result = await _call_in_thread(recording, request.name, arguments, wait)
        too_large = _too_large(recording, request.name, result.raw or result.text)
    except RequestCancelled:
        recording.add(CallCancelled(t=recording.now(), id=request.id))
        raise
    except Exception as error:
        text = f"The world failed: {type(error).__name__}: {error}"
        return ToolResult(text, is_error=True, world_fault=True)
    return ToolResult(too_large, is_error=True) if too_large else result


async def _call_in_thread(
    recording: Recording, name: str, arguments: Json, wait: PeerWait
) -> ToolResult:
    def call() -> ToolResult:
        if not queued:  # A world's own queue is its time.
            note_request(wait)
        result = recording.session.call(name, arguments)
        wait.answered = time.monotonic()
        return result

    queued = recording.one_call_at_a_time.locked()
    async with nullcontext() if recording.session.parallel else recording.one_call_at_a_time:
        return await asyncio.wrap_future(threads.in_thread(call))


def _too_large(recording: Recording, name: str, result: Any) -> str | None:
    if len(jsontext.encode(result)) <= limits.TOOL_RESULT_BYTES:
        return None
    text = f"a result of {name} was over {limits.TOOL_RESULT_BYTES // limits.MIB} MiB"
    recording.end("limit", text)
    return text


async def pass_on(caller: Caller, request_id: Any, method: str, params: Json) -> Json:
    """Send the world a request about resources, prompts or logging, and record what is read."""
    recording, key = caller.recording, _READS.get(method)
    if key and not isinstance(params.get(key), str):
        raise RpcError(INVALID_PARAMS, f"{method} needs a {key}")

    def record(text: str, is_error: bool) -> None:
        if key:
            read = ContentRead(t=recording.now(), method=method, name=params[key], text=text)
            recording.add(replace(read, is_error=is_error, server=caller.server or None))

    passage = _Passage(caller, request_id, params)
    bare = {name: value for name, value in params.items() if name != "_meta"}
    try:
        with in_flight(recording.calls_in_flight), waiting_for("world"):
            sent = passage.relay.request(caller.server, method, bare, passage.options)
            result = await passage.reply(sent)
        if too_large := _too_large(recording, method, result):
            raise RpcError(INTERNAL_ERROR, too_large)
    except (RpcError, WorldError, ValueError) as error:
        record(str(error), is_error=True)
        if isinstance(error, RpcError):
            raise
        raise RpcError(INTERNAL_ERROR, f"The world failed: {error}") from None
    parts = [{"type": "resource", "resource": each} for each in result.get("contents", ())]
    parts += [message["content"] for message in result.get("messages", ())]
    record(result_text({"content": parts}), is_error=False)
    return result


class _Passage:
    """One request on its way to an MCP server, with its progress, retries and cancellation."""

    def __init__(self, caller: Caller, request_id: Any, params: Json) -> None:
        assert caller.notices and caller.recording.session.mcp_relay
        self.relay: Relay = caller.recording.session.mcp_relay
        self._caller = caller
        self._notices = caller.notices
        self._key = caller.key(request_id)
        self._meta = meta = meta_of(params)
        self._loop = asyncio.get_running_loop()
        self._retried = False
        reports = caller.stream and "progressToken" in meta
        progress = self._on_our_loop(self._progress) if reports else None
        self.options = RequestOptions(passed_on(meta), progress, self._on_our_loop(self._retrying))

    def _on_our_loop(self, function: Callable[..., None]) -> Callable[..., None]:
        def schedule(*arguments: Any) -> None:
            self._loop.call_soon_threadsafe(function, *arguments)

        return schedule

    def _progress(self, params: Json) -> None:
        assert self._caller.stream
        token = {"progressToken": self._meta["progressToken"]}
        self._caller.stream.notify("notifications/progress", token | params)

    def _retrying(self, since: float, until: float) -> None:
        self._retried = True
        pause = ExitStack()
        pause.enter_context(self._caller.recording.clock.paused(since))
        self._loop.call_later(until - time.monotonic(), pause.close)

    async def reply(self, sent: Future[T] | asyncio.Future[T]) -> T:
        """Await the reply. An outage ends the episode before the agent can act on it."""
        recording, reply = self._caller.recording, asyncio.wrap_future(sent)
        self._notices.cancellable[self._key] = reply
        try:
            while not (await asyncio.wait([reply], timeout=POLL_SECONDS))[0]:
                # In the stateless protocol, a client cancels by hanging up.
                heeded = self._retried or (VERSION_KEY in self._meta and not recording.ended)
                if heeded and has_hung_up(self._caller.request):
                    reply.cancel()
            if reply.cancelled():
                raise RequestCancelled
            return reply.result()
        except Outage as outage:
            if self._retried or not recording.ended:
                self._lose(str(outage))
            raise
        finally:
            self._notices.cancellable.pop(self._key, None)
            reply.cancel()
            if self._retried and (reply.cancelled() or recording.ended):
                self._lose("the agent stopped waiting while a call was being tried again.")

    def _lose(self, detail: str) -> None:
        recording = self._caller.recording
        recording.end("world_error", detail)
        assert recording.ended
        if recording.ended.reason in ("finished", "crash") or recording.ended.detail == "seconds":
            recording.ended = replace(recording.ended, reason="world_error", detail=detail)
