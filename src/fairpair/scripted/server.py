"""A model server whose replies come from a function, in every dialect."""

import asyncio
import itertools
import logging
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Self

from aiohttp import web

from fairpair.events import Message, Tool, ToolCall, Usage
from fairpair.providers import Dialect, Reply, Request, dialect_at
from fairpair.system import jsontext, limits
from fairpair.system.jsontext import Json

_CHARS_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4

SCRIPTED_HEADER = "x-fairpair-scripted"
_CLIENT_HEADERS = ("user-agent", "x-stainless-helper", "x-stainless-raw-response")
_STORED_RESPONSES = 4096
_BLOCKED_POLICIES = 64

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. Arguments given as text are sent as they are, JSON or not."""

    name: str
    arguments: Json | str = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Turn:
    """What a scripted model does with one request."""

    text: str = ""
    calls: Sequence[Call] = ()
    label: str = ""  # for the ledger, such as the caller's true role
    delay: float = 0.0  # seconds before the answer
    status: int = 200  # any other is an error with `text` as its message, and is not billed
    headers: Mapping[str, str] = field(default_factory=dict)
    usage: Usage | None = None  # in place of the counted tokens
    report_usage: bool = True  # False: billed, but the reply does not say so
    finish_reason: str | None = None  # in place of the dialect's word for a plain stop


Policy = Callable[[Request], Turn]


@dataclass(frozen=True, slots=True)
class Billed:
    """One line of the ledger."""

    label: str
    usage: Usage
    model: str | None
    key: str | None
    response_id: str


def _count_tokens(request: Request, reply: Message) -> Usage:
    """Count alike for every dialect, and whatever the ids are."""
    prompt = sum(map(_tokens, request.messages)) or _TOKENS_PER_MESSAGE
    if request.tools:
        offered = [(tool.name, tool.description, tool.schema) for tool in request.tools]
        prompt += len(jsontext.dumps(offered)) // _CHARS_PER_TOKEN
    return Usage(prompt, _tokens(reply))


def _tokens(message: Message) -> int:
    calls = sum(len(call.name) + len(call.arguments) for call in message.tool_calls)
    return _TOKENS_PER_MESSAGE + (len(message.text) + calls) // _CHARS_PER_TOKEN


class ScriptedModel:
    """A context manager that serves `policy` on 127.0.0.1, from a thread of its own.

    `announce=False` leaves out the header that labels results as scripted. With
    `blocking=True` the policy runs in worker threads, so it may wait for other requests.
    """

    def __init__(
        self, policy: Policy, *, announce: bool = True, blocking: bool = False, port: int = 0
    ) -> None:
        self.policy = policy
        self.ledger: list[Billed] = []
        self.keeps_ledger = True
        self.requests = 0  # billed or not
        self.clients: set[str] = set()  # the headers by which callers named their software
        self._headers = {SCRIPTED_HEADER: "1"} if announce else {}
        self._pool = ThreadPoolExecutor(_BLOCKED_POLICIES) if blocking else None
        self._port = port
        self._numbers = itertools.count(1)
        self._histories: dict[str, tuple[tuple[Message, ...], tuple[Tool, ...]]] = {}
        self._closing: Future[None] = Future()

    @property
    def base_url(self) -> str:
        """The URL to give a client, ending in /v1."""
        return f"http://127.0.0.1:{self._port}/v1"

    def tokens(self, label: str | None = None) -> int:
        """Return the ledger's total, for one label or for all."""
        return sum(line.usage.total for line in self.ledger if label in (None, line.label))

    def __enter__(self) -> Self:
        # The socket listens from here on, so nobody has to wait for the thread.
        listener = socket.create_server(("127.0.0.1", self._port), backlog=1024)
        self._port = listener.getsockname()[1]
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener)), name="scripted-model", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set_result(None)
        self._thread.join()
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=2 * limits.REQUEST_BYTES)
        app.router.add_post(r"/{version:v1\w*}/{route:.+}", self._answer)
        app.router.add_get("/v1/models", self._models)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=1024).start()
            await asyncio.wrap_future(self._closing)
        finally:
            await runner.cleanup()

    async def _models(self, _: web.Request) -> web.Response:
        model = {"id": "scripted", "object": "model", "created": 0, "owned_by": "fairpair"}
        return web.json_response({"object": "list", "data": [model]}, headers=self._headers)

    async def _answer(self, http: web.Request) -> web.Response:
        route = http.match_info["route"]
        if (dialect := dialect_at(route)) is None:
            raise web.HTTPNotFound
        self.requests += 1
        named = (name for name in _CLIENT_HEADERS if name in http.headers)
        self.clients.update(f"{name}: {http.headers[name]}" for name in named)
        body = jsontext.try_loads(await http.read())
        if not isinstance(body, dict):
            return self._refuse(dialect, Turn("The body is not a JSON object.", status=400))
        model, stream = dialect.model_in(route, body), dialect.is_streamed(route, body)
        request = replace(dialect.read_request(body), model=model, stream=stream)
        instructions = int(dialect.route == "responses" and bool(body.get("instructions")))
        if previous := request.previous_response_id:
            if previous not in self._histories:
                return self._refuse(dialect, Turn(f"Response {previous} not found.", status=400))
            own, rest = request.messages[:instructions], request.messages[instructions:]
            history, tools = self._histories[previous]
            request = replace(request, messages=own + history + rest, tools=request.tools or tools)
        turn = await self._turn(request)
        if turn.delay:
            await asyncio.sleep(turn.delay)
        if turn.status != 200:
            return self._refuse(dialect, turn)
        message = Message("assistant", turn.text, tuple(map(self._tool_call, turn.calls)))
        usage = turn.usage or _count_tokens(request, message)
        response_id = f"resp_{next(self._numbers):08d}"
        if self.keeps_ledger:
            self.ledger.append(Billed(turn.label, usage, request.model, _key(http), response_id))
        if dialect.route == "responses" and body.get("store") is not False:
            # As at OpenAI, instructions are not carried over to the next request.
            self._store(response_id, (*request.messages[instructions:], message), ())
        elif dialect.route == "messages" and body.get("thread"):
            # An Anthropic thread keeps the system prompt and the tools too.
            self._store(response_id, (*request.messages, message), request.tools)
        reported = usage if turn.report_usage else None
        reply = Reply(
            message=message,
            usage=reported,
            response_id=response_id,
            model=model,
            finish_reason=turn.finish_reason,
        )
        if not stream:
            return self._send(turn, jsontext.encode(dialect.write_reply(reply, body)))
        events = dialect.write_stream(reply, body)
        if dialect.name == "gemini" and http.query.get("alt") != "sse":
            return self._send(turn, b"[%b]" % b",".join(e.removeprefix(b"data: ") for e in events))
        return self._send(turn, b"".join(events), "text/event-stream")

    async def _turn(self, request: Request) -> Turn:
        try:
            if self._pool:
                return await asyncio.wrap_future(self._pool.submit(self.policy, request))
            return self.policy(request)
        except Exception as error:
            logger.exception("The scripted model's policy failed")
            return Turn(f"The scripted model's policy failed: {error!r}", status=500)

    def _tool_call(self, call: Call) -> ToolCall:
        text = call.arguments if isinstance(call.arguments, str) else jsontext.dumps(call.arguments)
        return ToolCall(f"call_{next(self._numbers):08d}", call.name, text)

    def _store(
        self, response_id: str, history: tuple[Message, ...], tools: tuple[Tool, ...]
    ) -> None:
        self._histories[response_id] = history, tools
        if len(self._histories) > _STORED_RESPONSES:
            del self._histories[next(iter(self._histories))]

    def _refuse(self, dialect: Dialect, turn: Turn) -> web.Response:
        message = turn.text or f"A scripted HTTP {turn.status}."
        return self._send(turn, jsontext.encode(dialect.write_error(turn.status, message)))

    def _send(self, turn: Turn, body: bytes, kind: str = "application/json") -> web.Response:
        headers = {"content-type": kind, **self._headers, **turn.headers}
        return web.Response(status=turn.status, body=body, headers=headers)


def _key(http: web.Request) -> str | None:
    bearer = http.headers.get("authorization", "").removeprefix("Bearer ")
    return bearer or http.headers.get("x-api-key") or http.headers.get("x-goog-api-key")
