"""The model URL: requests go on untranslated, and both directions become events."""

from contextlib import closing, suppress
from dataclasses import replace

import aiohttp
from aiohttp import web

from fairpair.events import ModelRequest, ModelResponse, OtherRequest
from fairpair.providers import DIALECTS, dialect_at
from fairpair.providers.dialect import Dialect, Reply, StreamReader
from fairpair.providers.native import native_parts, settings_of, token_count, whole_reader
from fairpair.providers.prices import priced_request, priced_response
from fairpair.providers.provider import Provider, ProviderReply
from fairpair.providers.refusals import RefusalKind, kind_of_reply, stop_message
from fairpair.providers.routing import destination
from fairpair.providers.sse import CUT_SHORT
from fairpair.providers.streams import ReplyStream, ReplyTooLarge, Stalled
from fairpair.providers.urls import ClientPath, model_in_path
from fairpair.recorder.barred_tools import without_barred_tools
from fairpair.recorder.playback import WireRequest
from fairpair.recorder.recording import Recording
from fairpair.system import jsontext, limits, masking
from fairpair.system.clock import in_flight
from fairpair.system.delays import waiting_for
from fairpair.system.jsontext import Json

_ERROR_CHARS = 2000
_ONE_WRITE_BYTES = 32_000  # A connection takes this much without making its writer wait.
_SLOW_WRITE_SECONDS = 0.1  # A write that takes longer has waited for the agent to read.
_ROLE = "x-fairpair-role"
_TOO_LARGE = f"a model reply was over {limits.REPLY_BYTES // limits.MIB} MiB"


async def forward(
    request: web.Request, path: ClientPath, raw: bytes, recording: Recording
) -> web.StreamResponse:
    """Send a request on to the provider of its model, and record both directions."""
    dialect = dialect_at(path.route)
    if recording.provider is None:
        return refusal(dialect, 403, "a mode of shape script has no model")
    if ".." in request.match_info["path"].split("/"):
        return refusal(dialect, 400, "the path leaves the provider's API")
    exchange = _Exchange(request, path, recording, recording.provider)
    with in_flight(recording.replies_in_flight):
        try:
            if dialect is None or request.method != "POST":
                return await exchange.pass_on(raw)
            return await exchange.record(dialect, raw)
        except ReplyTooLarge:
            recording.end("limit", _TOO_LARGE)
            return refusal(dialect, 400, _TOO_LARGE)


def refusal(dialect: Dialect | None, status: int, message: str) -> web.Response:
    """Return an error of fairpair's own, in the dialect's form."""
    body = (dialect or DIALECTS["chat/completions"]).write_error(status, f"fairpair: {message}")
    return web.Response(status=status, body=jsontext.encode(body), content_type="application/json")


class _Exchange:
    def __init__(
        self, request: web.Request, path: ClientPath, recording: Recording, provider: Provider
    ) -> None:
        self._request = request
        self._path = path
        self._route = path.route
        self._provider_name: str | None = None
        self._recording = recording
        self._provider = provider
        self._last_byte: float | None = None
        self._agent_lagged = False

    async def pass_on(self, raw: bytes) -> web.StreamResponse:
        if playback := self._recording.playback:
            taped = playback.other(self._recording, self._request.method, self._route)
            if taped is not None:
                return taped
        body = jsontext.try_loads(raw)
        named = body.get("model") if isinstance(body, dict) else None
        if isinstance(named, str):
            if (model := self._choose_provider(named)) != named:
                raw = jsontext.encode({**body, "model": model})
        elif (model := self._choose_provider(named := model_in_path(self._route))) and named:
            self._route = self._route.replace(f"models/{named}", f"models/{model}", 1)
        answer = await self._send(raw)
        request, recording, path = self._request, self._recording, self._route
        reply = answer.read(None)
        kind = kind_of_reply(answer.status, reply)
        event = OtherRequest(
            t=recording.now(),
            method=request.method,
            path=path,
            status=answer.status,
            error=reply.error and reply.error[:_ERROR_CHARS],
            refusal=kind.name if kind else None,
            token_count=None if reply.error else token_count(path, answer.body),
        )
        recording.add(event)
        # A key may be barred from such a route, and a server may lack it, while the model works.
        if kind and kind.name == "no_credit":
            self._halt(kind, answer, reply)
        if answer.stream is None:
            return _whole(answer, None)
        return (await self._relay(answer, answer.stream, _Unread()))[0]

    async def record(self, dialect: Dialect, raw: bytes) -> web.StreamResponse:
        recording = self._recording
        # A replay edits the body.
        body = jsontext.loads(raw) if recording.playback else recording.requests.loads(raw)
        if not isinstance(body, dict):
            raise ValueError("the body is not a JSON object")
        if recording.is_foreign and recording.is_foreign(dialect.read_request(body).messages):
            return refusal(dialect, 403, "this call belongs to an episode that has ended")
        if not recording.admit_model_call():
            return refusal(dialect, 403, "this episode's budget is spent")
        body, removed, hidden = without_barred_tools(recording, dialect, raw, body)
        named = dialect.model_in(self._route, body)
        model = self._choose_provider(named)
        if aliased := model != named:
            self._route = dialect.with_model(self._route, body, str(model))
        hide_usage = self._provider.model.stream_options and dialect.ask_for_usage(body)
        request = self._record_request(dialect, body, removed, hidden)
        if recording.playback:
            wire = WireRequest(dialect, self._route, self._path.query, body, hide_usage)
            if (taped := await recording.playback.reply(recording, request, wire)) is not None:
                return taped
            raw = jsontext.encode_request(body)
        answer = await self._send(
            jsontext.encode_request(body) if removed or hidden or hide_usage or aliased else raw
        )
        response: web.StreamResponse
        if answer.stream is None:
            response, reply = _whole(answer, dialect), answer.read(dialect)
            said = answer.json
            if not reply.error and len(answer.body) <= _ONE_WRITE_BYTES:
                await self._answer_now(response)
        else:
            reader = whole_reader(dialect, hide_usage)
            response, reply = await self._relay(answer, answer.stream, reader)
            said = reader.body()
        self._record_reply(request, answer, reply, native_parts(dialect, said, reply))
        return response

    async def _answer_now(self, response: web.StreamResponse) -> None:
        """Let the agent go on while its reply is recorded. No other request is served between."""
        self._last_byte = self._recording.now()
        with suppress(ConnectionError):
            await response.prepare(self._request)
            await response.write_eof()

    def _choose_provider(self, named: str | None) -> str | None:
        """Take the provider that serves the request's model, and return that model's name."""
        others = self._recording.other_providers
        found = destination(self._path.deployment or named, self._provider, others)
        self._provider, self._provider_name = found.provider, found.name
        return found.model

    async def _send(self, body: bytes) -> ProviderReply:
        request = self._request
        route = "?".join(filter(None, [self._route, self._path.query]))
        clock = self._recording.clock
        with waiting_for("provider"):
            answer = await self._provider.send(
                request.method, route, request.headers, body, clock, self._is_awaited
            )
        self._recording.check_time()
        return answer

    def _is_awaited(self) -> bool:
        transport = self._request.transport
        return transport is not None and not transport.is_closing()

    def _halt(self, kind: RefusalKind, answer: ProviderReply, reply: Reply) -> None:
        message = stop_message(kind, answer.status, reply.error or "", self._provider_name)
        self._recording.halt.stop_all(masking.masked(message))

    def _record_request(
        self, dialect: Dialect, body: Json, removed: tuple[str, ...], hidden: tuple[str, ...]
    ) -> ModelRequest:
        recording, seen = self._recording, dialect.read_request(body)
        event = ModelRequest(
            t=recording.now(),
            id=recording.next_id(),
            dialect=dialect.name,
            model=dialect.model_in(self._route, body),
            messages=tuple(map(recording.shared, seen.messages)),
            tools=recording.shared(seen.tools),
            removed_tools=removed,
            hidden_tools=hidden,
            previous_response_id=seen.previous_response_id,
            output_schema=seen.output_schema,
            role="auxiliary" if recording.clock.held else self._request.headers.get(_ROLE),
            provider=self._provider_name,
            settings=settings_of(body),
        )
        event = priced_request(self._provider.model, event)
        recording.add(event)
        return event

    def _record_reply(
        self, request: ModelRequest, answer: ProviderReply, reply: Reply, native: tuple[Json, ...]
    ) -> None:
        recording = self._recording
        recording.tokens += reply.usage.total if reply.usage else 0
        kind = kind_of_reply(answer.status, reply)
        event = ModelResponse(
            t=self._last_byte or recording.now(),
            id=request.id,
            status=answer.status,
            message=recording.shared(reply.message),
            usage=reply.usage,
            response_id=reply.response_id,
            error=reply.error and reply.error[:_ERROR_CHARS],
            provider_fault=kind is not None and kind.fault != "agent",
            refusal=kind.name if kind else None,
            billed_retries=answer.billed_retries,
            retries=answer.retries,
            scripted=answer.header("x-fairpair-scripted") is not None
            or bool(self._provider_name and self._provider.model.scripted),
            model=reply.model,
            finish_reason=reply.finish_reason,
            iterations=reply.iterations,
            charged=reply.charged,
            native=native,
        )
        recording.add(priced_response(self._provider.model, request, event))
        if not kind:
            recording.clock.start()
        # A framework may do without a side model of its own choice, such as one for titles.
        needed = request.tools or request.model == self._provider.model.name
        if kind and (kind.fault == "account" or (kind.name == "unknown_model" and needed)):
            self._halt(kind, answer, reply)

    async def _relay(
        self, answer: ProviderReply, stream: ReplyStream, reader: StreamReader
    ) -> tuple[web.StreamResponse, Reply]:
        """Pass a stream on chunk by chunk. If the agent leaves, read on: the usage comes last."""
        response = web.StreamResponse(status=answer.status, headers=answer.headers)
        cut: Exception | None = None
        with closing(stream), waiting_for("provider") as wait:
            with suppress(ConnectionError):
                await response.prepare(self._request)
            try:
                async for chunk in stream.chunks():
                    if not stream.silent_since:
                        self._recording.check_time()
                    await self._write(response, reader.feed(chunk))
            except (aiohttp.ClientError, OSError) as error:
                cut = error
            if self._agent_lagged:  # The reply's last bytes waited for the agent, and not for us.
                wait.answered = None
        rest, reply = reader.finish()
        if isinstance(cut, Stalled) and reply.error == CUT_SHORT:
            reply, self._last_byte = replace(reply, error=str(cut)), None
        await self._write(response, rest)
        if cut and self._request.transport:
            self._request.transport.close()  # A clean end would hide the cut from the agent.
        return response, reply

    async def _write(self, response: web.StreamResponse, data: bytes) -> None:
        if data:
            self._last_byte = self._recording.now()
            with suppress(ConnectionError):
                await response.write(data)
            self._agent_lagged |= self._recording.now() - self._last_byte > _SLOW_WRITE_SECONDS


class _Unread:
    def feed(self, chunk: bytes) -> bytes:
        return chunk

    def finish(self) -> tuple[bytes, Reply]:
        return b"", Reply()


def _whole(answer: ProviderReply, dialect: Dialect | None) -> web.Response:
    if answer.own:
        return refusal(dialect, answer.status or 502, answer.body.decode())
    return web.Response(status=answer.status, headers=answer.headers, body=answer.body)
