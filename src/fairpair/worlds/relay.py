"""What a world that is itself MCP offers beyond tools, and how the recorder reaches it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from fairpair.events import Tool
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.worlds.tool_result import ToolResult

INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32600, -32601, -32602, -32603
TOOLS_CHANGED = "notifications/tools/list_changed"
# The key of each list's items.
LISTS = {
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
# The capability that a server needs for each request that is passed on.
CAPABILITIES = {
    **{method: method.partition("/")[0] for method in LISTS},
    **dict.fromkeys(("resources/read", "resources/subscribe"), "resources"),
    "resources/unsubscribe": "resources",
    "prompts/get": "prompts",
    "completion/complete": "completions",
    "logging/setLevel": "logging",
}
# These keys of `_meta` describe one connection, so they end with it.
_HOP = "io.modelcontextprotocol/"

# Takes the server's name, and a notification's method and parameters.
Listener = Callable[[str, str, Json], None]


class RpcError(Exception):
    """A JSON-RPC error, for the agent to read."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message} | ({} if data is None else {"data": data})


class Outage(WorldError):
    """A server could not be reached or turned us away, which is not the agent's doing."""


@dataclass(frozen=True, slots=True)
class RequestOptions:
    """What goes with one request. Its functions are called from the world's thread."""

    meta: Json | None = None
    progress: Callable[[Json], None] | None = None
    # Takes the monotonic times at which a failed attempt began, and the next one will.
    retrying: Callable[[float, float], None] | None = None


class Relay(ABC):
    """A session's MCP servers. `server` is one's name, or "" for all together."""

    servers: tuple[str, ...] = ()  # the names, if there are several
    listener: Listener | None = None
    process_ids: tuple[int, ...] = ()  # of the servers that were started for this session

    @abstractmethod
    def greeting(self, server: str) -> Json:
        """Return the `capabilities`, and any `instructions` and `serverInfo`."""

    @abstractmethod
    def request(
        self, server: str, method: str, params: Json, options: RequestOptions
    ) -> Future[Json]:
        """Send a request of `CAPABILITIES`. It may fail with RpcError or WorldError."""

    def call(
        self, name: str, arguments: Json, options: RequestOptions
    ) -> asyncio.Future[ToolResult] | None:
        """Call a tool so that it can be cancelled, or return None to leave it to the session."""
        return None

    def current_tools(self) -> Sequence[Tool] | None:
        """Return the tools that `[world] tools` lets through now, or None if they never change."""
        return None

    def refresh(self) -> Future[None] | None:
        """List the tools again, if they may have changed unannounced."""
        return None


def passed_on(meta: Any) -> Json:
    """Return the part of a `_meta` that is meant for the other end."""
    items = meta.items() if isinstance(meta, dict) else ()
    return {k: value for k, value in items if k != "progressToken" and not k.startswith(_HOP)}
