"""The official SDK's MCP server, held to one version of the protocol.

As a program it speaks over stdio, and its argument is the version. `Site` serves each HTTP form.
"""

import asyncio
import json
import os
import sys
import threading
from contextlib import AsyncExitStack
from typing import Annotated

from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse

STATELESS = "2026-07-28"


class Consent(BaseModel):
    sure: bool


def make_server():
    server, waits = MCPServer("official", log_level="CRITICAL", warn_on_duplicate_tools=False), []

    @server.tool()
    def version(ctx: Context) -> str:
        return ctx.protocol_version

    @server.tool()
    async def echo(text: str, seconds: float = 0) -> str:
        await asyncio.sleep(seconds)
        return text

    server.tool(name="인사")(lambda: "hello")

    @server.tool()
    def fail() -> str:
        raise ToolError("no such order")

    @server.tool()
    def break_down() -> str:
        raise MCPError(types.INTERNAL_ERROR, "the disk is full")

    @server.tool()
    async def work(ctx: Context) -> str:
        await ctx.report_progress(1, 2, "half")
        return "worked"

    @server.tool()
    async def confirm(ctx: Context) -> str | types.InputRequiredResult:
        if ctx.protocol_version != STATELESS:
            if ctx.headers is None:  # Over HTTP, a ping needs a stream that may not be open yet.
                await ctx.session.send_ping()
            return (await ctx.elicit("Sure?", Consent)).action
        if ctx.request_state == "asked":
            return ctx.input_responses["q"].action
        schema = Consent.model_json_schema()
        form = types.ElicitRequestFormParams(message="Sure?", requested_schema=schema)
        question = types.ElicitRequest(params=form)
        return types.InputRequiredResult(input_requests={"q": question}, request_state="asked")

    @server.tool()
    async def roots(ctx: Context) -> str | types.InputRequiredResult:
        if ctx.protocol_version != STATELESS:
            return str(await ctx.session.list_roots())
        return types.InputRequiredResult(input_requests={"q": types.ListRootsRequest()})

    @server.tool()
    async def wait() -> str:
        waits.append(released := asyncio.Event())
        try:
            await released.wait()
        finally:
            waits.remove(released)
        return "released"

    @server.tool()
    async def waiting() -> str:
        return str(len(waits))

    @server.tool()
    async def release() -> None:
        for released in waits:
            released.set()

    @server.tool()
    async def grow(name: str, ctx: Context) -> str:
        server.tool(name=name)(lambda: "new")
        stateless = ctx.protocol_version == STATELESS
        await (ctx.notify_tools_changed() if stateless else ctx.session.send_tool_list_changed())
        return name

    @server.tool()
    async def hang_up(ctx: Context) -> str:
        await ctx.close_sse_stream()
        return "back"

    @server.tool()
    def locate(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
    ) -> str:
        return ctx.headers["mcp-param-region"]

    @server.tool()
    def port(ctx: Context) -> str:
        return str(ctx.request_context.request.client.port)

    return server


def held_to(version, data):
    """Return a client's message as a server of this version would understand it."""
    if version == STATELESS or not data.strip():
        return data
    message = json.loads(data)
    if message.get("method") == "server/discover":
        message = {"jsonrpc": "2.0", "id": message["id"], "method": "unknown/method"}
    elif message.get("method") == "initialize":
        message["params"]["protocolVersion"] = version
    return json.dumps(message).encode()


class Tape(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.events[int(last_event_id)][0]
        for number, (at, message) in enumerate(self.events):
            if number > int(last_event_id) and at == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


class Site:
    """Serves `/FORM/mcp` behind a load balancer. The header `x-version` gives the version."""

    def __init__(self):
        self.requests = []
        forms = {
            "events": {},
            "json": {"json_response": True, "json_cancel_on_disconnect": True},
            "sessionless": {"json_response": True, "stateless_http": True},
            "resumable": {"event_store": Tape(), "retry_interval": 10},
        }
        self._apps = {
            form: make_server().streamable_http_app(streamable_http_path=f"/{form}/mcp", **options)
            for form, options in forms.items()
        }
        self._apps["sse"] = make_server().sse_app(sse_path="/sse/mcp", message_path="/sse/post/")

    async def __call__(self, scope, receive, send):
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        request = Request(scope, receive)
        self.requests.append((request.method, request.headers))
        version = request.headers.get("x-version", STATELESS)
        bodies = [held_to(version, await request.body())]
        if b"unknown/method" in bodies[0]:
            scope["headers"] = [pair for pair in scope["headers"] if b"mcp-" not in pair[0]]
        _, form, path = scope["path"].split("/", 2)

        async def again():
            return {"type": "http.request", "body": bodies.pop()} if bodies else await receive()

        async def with_cookie(message):
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"set-cookie", b"node=7; Path=/")]
            await send(message)

        app = {
            "moved": RedirectResponse(f"/{form}/mcp"),
            "away": RedirectResponse(f"http://localhost:{request.url.port}/{form}/mcp"),
            "hook": PlainTextResponse(str(request.client.port)),
        }.get(path, self._apps[form])
        return await app(scope, again, with_cookie)

    async def _live(self, receive, send):
        async with AsyncExitStack() as stack:
            await receive()
            for app in self._apps.values():
                await stack.enter_async_context(app.router.lifespan_context(app))
            await send({"type": "lifespan.startup.complete"})
            await receive()
        await send({"type": "lifespan.shutdown.complete"})


if __name__ == "__main__":
    given, (reading, writing) = os.fdopen(os.dup(0), "rb"), os.pipe()
    os.dup2(reading, 0)

    def pass_on():
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            for line in given:
                pipe.write(held_to(sys.argv[1], line).strip() + b"\n")

    threading.Thread(target=pass_on, daemon=True).start()
    make_server().run()
