"""What a model API must offer to be recorded, and to be played by the scripted model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from fairpair.events import Iteration, Message, Tool, Usage
from fairpair.system.jsontext import Json

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """A model request, in one form for all dialects."""

    model: str | None = None
    messages: tuple[Message, ...] = ()  # the system prompt first, wherever the dialect has it
    tools: tuple[Tool, ...] = ()
    stream: bool = False
    previous_response_id: str | None = None
    output_schema: Json | None = None
    forced_tool: str | None = None  # a tool's name, or "*" for any
    calls_forbidden: bool = False  # the tool choice is "none"


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """A model's reply, in one form for all dialects."""

    message: Message | None = None
    usage: Usage | None = None
    response_id: str | None = None
    error: str | None = None  # an error in the body, or a stream that stopped short
    error_code: str | None = None  # that error's type, code and status, with spaces between
    model: str | None = None
    finish_reason: str | None = None  # in the provider's own word
    iterations: tuple[Iteration, ...] = ()  # what `usage` is the sum of, if of several
    charged: float | None = None  # the cost, where the provider reports it
    native: tuple[Json, ...] = ()  # to write in the place of `message`; see `native.py`


class StreamReader(Protocol):
    """Reads a streamed reply as it passes from the provider to the agent."""

    def feed(self, chunk: bytes) -> bytes:
        """Take the provider's next bytes, and return those that the agent gets now."""

    def finish(self) -> tuple[bytes, Reply]:
        """Return any bytes held back, and the whole reply."""


class Dialect(Protocol):
    """One model API: its route, its auth and its bodies. The defaults are OpenAI's.

    No method raises on a body of an unexpected form: it reads what it can.
    """

    name: str
    route: str  # the path after the version, such as /v1/
    client_header: str | None = None  # in lower case; only this API's clients send it

    def serves(self, route: str) -> bool:
        """Whether a POST to this path, after the version and with no query, is a model call."""
        return route.rstrip("/") == self.route

    def owns(self, route: str) -> bool:
        """Whether a path belongs to this API, as a model call or as another."""
        return route.startswith(self.route)

    def is_streamed(self, route: str, body: Json) -> bool:
        """Whether a request asks for a streamed reply."""
        return bool(body.get("stream"))

    def model_in(self, route: str, body: Json) -> str | None:
        """Return the model that a request names."""
        return name if isinstance(name := body.get("model"), str) else None

    def with_model(self, route: str, body: Json, name: str) -> str:
        """Make a request name another model: change `body`, and return the route."""
        body["model"] = name
        return route

    def auth_headers(self, key: str) -> dict[str, str]:
        """Return the headers that carry `key` to the provider."""
        return {"Authorization": f"Bearer {key}"}

    def read_request(self, body: Json) -> Request:
        """Return what a request's body asks for."""

    def remove_tools(self, body: Json, denied: Callable[[str], bool]) -> tuple[str, ...]:
        """Take denied tools out of `body`, leaving a valid request, and return their names."""

    def ask_for_usage(self, body: Json) -> bool:
        """Make a stream carry usage. True if `body` changed, so the agent must not see it."""
        return False

    def read_reply(self, body: Json) -> Reply:
        """Return the reply in a body that was not streamed."""

    def read_whole(self, body: Any) -> Reply | None:
        """Return the reply in any JSON that was not an event stream, or None if it holds none."""
        return self.read_reply(body) if isinstance(body, dict) else None

    def stream_reader(self, hide_usage: bool) -> StreamReader:
        """Return a reader for one streamed reply."""

    def write_reply(self, reply: Reply, request: Json) -> Json:
        """Return the body that answers `request` with `reply`."""

    def write_stream(self, reply: Reply, request: Json) -> list[bytes]:
        """Return the events that answer `request` with `reply`."""

    def write_error(self, status: int, message: str) -> Json:
        """Return the body of an error."""
        kind = _ERROR_TYPES.get(
            status, "server_error" if status >= 500 else "invalid_request_error"
        )
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}
