"""What a kept service finds at its URLs while no episode is there: lists, and no calls."""

from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from fairpair.events import Started, Tool
from fairpair.recorder.recording import Recording
from fairpair.spec.mode import Budget
from fairpair.system.jsontext import Json
from fairpair.worlds.base import Session
from fairpair.worlds.relay import INTERNAL_ERROR, Relay, RequestOptions, RpcError
from fairpair.worlds.tool_result import ToolResult

NO_EPISODE = "no episode is running, so this call was refused"


@dataclass(frozen=True, slots=True)
class Standby:
    """Stands behind a token between its episodes."""

    listing: Callable[[], Awaitable[Recording]]  # answers MCP; raises FairpairError if it cannot
    model: str
    refused: Callable[[str], None]  # is told what was called, from any thread


def listing_like(
    started: Started,
    session: Session,
    token: str,
    refused: Callable[[str], None],
    preview: Callable[[], Relay | None] = lambda: None,
) -> Recording:
    """Return a recording that greets and lists as a session does. Nobody reads its events.

    `preview` gives the world's resources and prompts, if they may be read now.
    """
    idle = _IdleSession(started.pack or (), refused)
    idle.instructions = session.instructions
    idle.mcp_relay = session.mcp_relay and _IdleRelay(session.mcp_relay, preview)
    recording = Recording(started, idle, None, Budget(), ())
    recording.token = token
    recording.clock.held = True
    return recording


class _IdleRelay(Relay):
    def __init__(self, like: Relay, preview: Callable[[], Relay | None]) -> None:
        self.servers = like.servers
        self._greetings = {name: like.greeting(name) for name in ("", *like.servers)}
        self._preview = preview

    def greeting(self, server: str) -> Json:
        return self._greetings[server]

    def request(
        self, server: str, method: str, params: Json, options: RequestOptions
    ) -> Future[Json]:
        if relay := self._preview():
            return relay.request(server, method, params, options)
        raise RpcError(INTERNAL_ERROR, f"fairpair: {NO_EPISODE}")


class _IdleSession(Session):
    parallel = True

    def __init__(self, tools: Sequence[Tool], refused: Callable[[str], None]) -> None:
        self._tools = tools
        self._refused = refused

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        self._refused(f"the tool {name}")
        return ToolResult(f"fairpair: {NO_EPISODE}", is_error=True)
