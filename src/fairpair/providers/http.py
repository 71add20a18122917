"""A provider over HTTP: the real key, shared rate limits, retries and redirects."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import KW_ONLY, dataclass, field, replace

import aiohttp
from yarl import URL

from fairpair.providers import Dialect, dialect_at, dialect_for, sse, upstream
from fairpair.providers.provider import Provider, ProviderReply
from fairpair.providers.refusals import kind_of_reply
from fairpair.providers.retries import retry_delay
from fairpair.providers.streams import ReadTimeout, ReplyStream, Stalled, whole_body
from fairpair.providers.tokens import NoToken, TokenSource
from fairpair.providers.urls import api_of, provider_url
from fairpair.spec.models import ModelSpec
from fairpair.spec.presets import Preset
from fairpair.system import jsontext, variables
from fairpair.system.clock import Clock

_SHORTEST_READ_SECONDS = 30.0
_NOT_SENT = "not sent: the episode has ended"
_NOT_FORWARDED = frozenset(
    {
        *("connection", "keep-alive", "transfer-encoding", "upgrade", "te", "trailer", "expect"),
        *("host", "content-length", "content-encoding", "accept-encoding", "set-cookie"),
        *("authorization", "proxy-authorization", "x-api-key", "api-key", "x-goog-api-key"),
        "x-fairpair-role",
    }
)


@dataclass
class RateLimiter:
    """Spaces out the requests to each provider. `sharers` processes divide each limit."""

    sharers: int = 1
    _next_free: dict[str, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def reserve(self, provider: str, per_minute: float) -> float:
        """Take the provider's next turn, from any thread, and return its `time.monotonic`."""
        with self._lock:
            turn = max(time.monotonic(), self._next_free.get(provider, 0.0))
            self._next_free[provider] = turn + 60 * self.sharers / per_minute
        return turn

    async def turn(self, provider: str, per_minute: float) -> float:
        """Return when this request may be sent. A worker process asks the run's process."""
        return self.reserve(provider, per_minute)

    async def wait(self, provider: str, per_minute: float, clock: Clock) -> None:
        """Wait for this request's turn, off the clock."""
        now = time.monotonic()
        with clock.paused(now):
            turn = await self.turn(provider, per_minute)
            await _pause(clock, now, turn - time.monotonic())


@dataclass(frozen=True, slots=True)
class _Outgoing:
    method: str
    route: str
    url: URL
    headers: Mapping[str, str]
    body: bytes
    dialect: Dialect | None  # if it is a model call
    timeout: ReadTimeout


@dataclass
class HttpProvider(Provider):
    """Sends requests on to `base_url`, and repeats those that fail for a passing reason."""

    model: ModelSpec
    base_url: str
    http: aiohttp.ClientSession
    key: str | None = field(default=None, repr=False)
    limiter: RateLimiter = field(default_factory=RateLimiter)
    _: KW_ONLY
    name: str | None = None  # in `[providers]`
    preset: Preset = field(default_factory=Preset)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    tokens: TokenSource | None = None

    async def send(
        self,
        method: str,
        route: str,
        headers: Mapping[str, str],
        body: bytes,
        clock: Clock,
        awaited: Callable[[], bool] = lambda: True,
    ) -> ProviderReply:
        dialect = dialect_at(route.partition("?")[0]) if method == "POST" else None
        # A reply that takes longer than the whole budget is of no use, however slow the model is.
        silence = clock.limit and (
            self.model.read_seconds or max(clock.limit, _SHORTEST_READ_SECONDS)
        )
        url, timeout = self._url(route, headers, body), ReadTimeout(silence, clock, awaited)
        request = _Outgoing(method, route, url, headers, body, dialect, timeout)
        replies: list[ProviderReply] = []
        waits: list[float] = []
        began = 0.0

        def wanted() -> bool:
            return awaited() and not clock.stopped.is_set()

        async def attempt() -> ProviderReply:
            nonlocal began
            if rate := self.model.requests_per_minute:
                await self.limiter.wait(f"{url.authority} {self.name}", rate, clock)
            began = time.monotonic()
            if not replies or wanted():  # Nobody pays for a reply that nobody will read.
                replies.append(await self._authorized(request))
            return replies[-1]

        def again(reply: ProviderReply) -> bool:
            if not wanted() or (delay := self._delay(reply, dialect, waits)) is None:
                return False
            if reply.stream:  # It holds only an error, which is the answer if no other comes.
                reply.stream.close()
                reply.stream = None
            waits.append(delay)
            return True

        while again(await attempt()):
            await _pause(clock, began, waits[-1])
        if len(replies) == 1:
            return replies[0]
        *failed, reply = replies
        billed = tuple(each.read(dialect).usage for each in failed if each.accepted)
        return replace(reply, retries=len(failed), billed_retries=billed if dialect else ())

    def _delay(
        self, reply: ProviderReply, dialect: Dialect | None, waits: list[float]
    ) -> float | None:
        if not self.model.retries or (reply.stream and not reply.parsed):
            return None
        kind = kind_of_reply(reply.status, reply.read(dialect))
        return retry_delay(self.model, kind, reply, waits) if kind else None

    def _url(self, route: str, headers: Mapping[str, str], body: bytes) -> URL:
        deployment = None
        if self.preset.name == "azure":
            sent = jsontext.try_loads(body)
            model = sent.get("model") if isinstance(sent, dict) else None
            in_url = "/deployments/" in self.base_url and model == self.model.name
            deployment = model if isinstance(model, str) and not in_url else None
        api = api_of(route, headers)
        return URL(provider_url(self.base_url, self.preset, api, route, deployment), encoded=True)

    def _headers(self, request: _Outgoing, key: str | None) -> dict[str, str]:
        own: dict[str, str] = {}
        if key:
            usual = self.preset.key_headers.get(api_of(request.route, request.headers))
            bearer = self.tokens and self.preset.bearer_tokens
            if name := self.model.api_key_header or ("Authorization" if bearer else usual):
                own = {name: f"Bearer {key}" if name.lower() == "authorization" else key}
            else:
                dialect = request.dialect or dialect_for(request.route, request.headers)
                own = dialect.auth_headers(key)
        every = (*_forwarded(request.headers), *own.items(), *self.headers.items())
        return dict({name.lower(): (name, value) for name, value in every}.values())

    async def _authorized(self, request: _Outgoing) -> ProviderReply:
        """Make one attempt, and another with a new token if the first is refused."""
        clock, key, refused = request.timeout.clock, self.key, None
        while True:
            try:
                if self.tokens:
                    with clock.paused(time.monotonic()):
                        key = await self.tokens.get(refused)
            except NoToken as error:
                return _own(401, str(error))
            if clock.stopped.is_set():
                return _own(403, _NOT_SENT)
            reply = await self._attempt(request, self._headers(request, key))
            if reply.status != 401 or refused or not self.tokens:
                break
            refused = key
        if reply.status != 200:  # An error may quote what it was sent, and the agent sees it.
            given = (s for n, v in self.headers.items() for s in variables.secrets_in(f"X_{n}", v))
            for secret in (key or "", *given):
                if len(secret) >= variables.REAL_KEY_LENGTH:
                    reply.body = reply.body.replace(secret.encode(), b"[key]")
        return reply

    async def _attempt(self, request: _Outgoing, headers: dict[str, str]) -> ProviderReply:
        response, reply = None, None
        try:
            async with request.timeout.watching():
                response = await upstream.followed(
                    self.http, request.method, request.url, headers, request.body
                )
                reply = await _received(response, request)
            return reply
        except Stalled as error:
            return replace(_own(0, str(error)), accepted=True)
        except (aiohttp.ClientError, OSError) as error:
            why = upstream.cause_of(error)
            failure = _own(0, f"no answer from {request.url.origin()}: {why}")
            return replace(failure, accepted=response is not None and response.status == 200)
        finally:
            if response is not None and not (reply and reply.stream):
                response.release()


async def _received(response: aiohttp.ClientResponse, request: _Outgoing) -> ProviderReply:
    if where := upstream.unfollowed(response):
        return _own(421, f"the provider redirects to {where}, and its key is not sent there")
    ok = response.status == 200
    reply = ProviderReply(response.status, _forwarded(response.headers), accepted=ok)
    if not ok or response.content_type != "text/event-stream":
        reply.body = await whole_body(response)
        return reply
    reply.stream = ReplyStream(response, request.timeout)
    if request.dialect and request.timeout.seconds:
        first, reader = await reply.stream.first_event(), request.dialect.stream_reader(False)
        reader.feed(first)
        read = reader.finish()[1]
        if read.error and (read.error != sse.CUT_SHORT or b"data:" not in first):
            reply.body, reply.parsed = first, read
    return reply


async def read_body(stream: ReplyStream) -> bytes:
    """Read a whole reply and release its connection. Raises ReplyTooLarge."""
    with closing(stream):
        return b"".join([chunk async for chunk in stream.chunks()])


def _own(status: int, text: str) -> ProviderReply:
    return ProviderReply(status, [], text.encode(errors="replace"), own=True)


def _forwarded(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(key, value) for key, value in headers.items() if key.lower() not in _NOT_FORWARDED]


async def _pause(clock: Clock, since: float, seconds: float) -> None:
    """Wait off the clock, unless the episode ends first."""
    with clock.paused(since), suppress(TimeoutError):
        await asyncio.wait_for(clock.stopped.wait(), seconds)
