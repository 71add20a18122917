"""What carries JSON-RPC messages to one MCP server and back."""

import asyncio
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

from fairpair.system import limits
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json

log = logging.getLogger(__name__)

TOO_DEEP = f"its reply is nested more than {limits.JSON_DEPTH} levels deep, the limit"

# Takes a server's own request or notification, and returns the reply to a request.
Handler = Callable[[Json], Json | None]


class HttpFault(Exception):
    """A request that got no MCP reply."""

    status: int | None = None
    passing = True  # Trying again may help.
    undone = False  # The server surely did not act on it.
    wait = 0.0  # the seconds that the server asked us to wait


class NoReply(HttpFault):
    """The server took a request, and ended its stream without a reply."""


class Transport(ABC):
    """One way to reach a server. Open it, use it and close it on one event loop."""

    # Whether each request has an HTTP response of its own, which the client can hang up on.
    has_request_streams = False
    version: str | None = None  # of the protocol, once a handshake has settled it
    process_ids: tuple[int, ...] = ()  # of the server, if it was started for this transport

    def __init__(self) -> None:
        self.handle: Handler = lambda message: None
        self._tasks: set[asyncio.Task[Any]] = set()

    @abstractmethod
    async def open(self) -> None:
        """Get ready for the first message."""

    @abstractmethod
    async def exchange(self, request: Json, headers: Mapping[str, str]) -> Json:
        """Send a request, and return its reply. Raises HttpFault or WorldError if none comes."""

    @abstractmethod
    async def send(self, message: Json) -> None:
        """Send a notification or a reply."""

    async def close(self) -> None:
        """Disconnect, also after `open` has failed."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run work that nobody waits for, until it ends or the transport closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def answers_to(self, messages: list[Json]) -> list[Json]:
        """Hand on the server's own requests and notifications, and return the replies to them."""
        return [*filter(None, (self.handle(each) for each in messages if "method" in each))]

    async def try_send(self, message: Json) -> None:
        """Send a message whose loss the next request will show, if it matters."""
        with suppress(HttpFault, WorldError):
            await self.send(message)


class SharedStream(Transport):
    """A transport on which all replies arrive in one stream, and are told apart by their ids."""

    def __init__(self) -> None:
        super().__init__()
        self._pending: dict[str, asyncio.Future[Json]] = {}
        self._lost: Exception | None = None

    async def exchange(self, request: Json, headers: Mapping[str, str]) -> Json:
        if self._lost:
            raise copy(self._lost)
        key = str(request["id"])
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._pending[key] = reply
        try:
            await self.send(request)
            return await reply
        finally:
            del self._pending[key]
            reply.cancel()

    def receive(self, data: bytes) -> list[Json]:
        """Take a message or a batch from the stream, and return the replies that it needs."""
        try:
            messages = read_messages(data)
        except WorldError as error:  # Nothing tells whose reply it was.
            self._fail_pending(error)
            return []
        if not messages:
            log.warning("The world printed a line that is not MCP; it was skipped.")
        for message in replies_in(messages):
            if (reply := self._pending.get(str(message.get("id")))) and not reply.done():
                reply.set_result(message)
        return self.answers_to(messages)

    def lose(self, error: Exception) -> None:
        """Fail the requests in flight, and all later ones."""
        self._lost = self._lost or error
        self._fail_pending(self._lost)

    def _fail_pending(self, error: Exception) -> None:
        for reply in self._pending.values():
            if not reply.done():
                reply.set_exception(copy(error))


def check_size(size: int) -> None:
    """Raise WorldError if a message of so many bytes is past the limit."""
    if size > limits.REPLY_BYTES:
        raise WorldError(f"it sent a message of over {limits.REPLY_BYTES // limits.MIB} MiB")


def read_messages(data: bytes) -> list[Json]:
    """Return the JSON-RPC messages in these bytes. Raises WorldError if they are too deep."""
    try:
        # The limit on nesting is applied later, where an error can name the tool.
        value = json.loads(data.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise WorldError(TOO_DEEP) from None
    except ValueError:
        return []
    return [*filter(_is_message, value if isinstance(value, list) else [value])]


def replies_in(messages: list[Json]) -> list[Json]:
    """Return the messages that answer a request of ours."""
    return [message for message in messages if "method" not in message]


def _is_message(value: Any) -> bool:
    if not (isinstance(value, dict) and "jsonrpc" in value):
        return False
    if "method" in value:
        return isinstance(value["method"], str)
    return "result" in value or "error" in value
