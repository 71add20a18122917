"""One episode on a user's MCP servers: each a process of its own, or a URL after its reset."""

import difflib
import os
import secrets
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

from fairpair.events import Tool, Verdict
from fairpair.events.content import qualified
from fairpair.spec.case import Case
from fairpair.spec.manifest import digest_of
from fairpair.spec.world import OAuthClient, ServerSpec, WorldSpec
from fairpair.system import folders, processes, threads, variables
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.system.masking import masked
from fairpair.system.threads import LoopThread
from fairpair.worlds.base import Session, judge_facts
from fairpair.worlds.hooks import run_hook
from fairpair.worlds.mcp.client import DiscoveryFatal
from fairpair.worlds.mcp.connection import Connection
from fairpair.worlds.mcp.http_client import Authorize
from fairpair.worlds.mcp.http_transports import over_http
from fairpair.worlds.mcp.servers import ServerGroup, naming
from fairpair.worlds.mcp.stdio import StdioTransport, filled
from fairpair.worlds.mcp.transport import Transport
from fairpair.worlds.relay import RequestOptions
from fairpair.worlds.tool_result import ToolResult
from fairpair.worlds.verdicts import read_verdict

_RESULT_CHARS = 2000


def _authorization(client: OAuthClient, url: str) -> Authorize:
    from fairpair.worlds.mcp.oauth import ClientCredentials  # The SDK takes a second to import.

    return ClientCredentials(client, url)


@dataclass(frozen=True, slots=True)
class Shared:
    """What a world's sessions have in common. A lone server's name is ""."""

    spec: WorldSpec
    servers: Mapping[str, ServerSpec]
    folder: Path
    loop: LoopThread
    had_handshake: dict[str, bool] = field(default_factory=dict)  # by server
    # It remembers, so that episodes share a token.
    authorization: Callable[[OAuthClient, str], Authorize] = field(
        default_factory=lambda: lru_cache(64)(_authorization)
    )


class McpSession(Session):
    """A connection to each server, with the judge and digest tools hidden from agents."""

    parallel = True
    mcp_relay: ServerGroup

    def __init__(self, shared: Shared, case: Case, inherited: Mapping[str, str]) -> None:
        self._shared = shared
        self._spec = spec = shared.spec
        self._case = case.world_id
        self._facts = partial(judge_facts, case)
        self._episode = secrets.token_hex(8)
        self._connections: dict[str, Connection] = {}
        with ExitStack() as stack:
            self._own = {
                "FAIRPAIR_CASE": case.world_id,
                "FAIRPAIR_EPISODE": self._episode,
                "FAIRPAIR_EPISODE_DIR": stack.enter_context(folders.episode_folder()),
            }
            given = variables.expanded(spec.env, {**os.environ, **self._own})
            self._env = {**inherited, **given, **self._own}
            self._values = {**os.environ, **given, **self._own}
            self._logs = {
                name: stack.enter_context(tempfile.TemporaryFile("w+")) for name in shared.servers
            }
            stack.callback(self._disconnect)
            self._connect()
            self._check_hidden()
            self.mcp_relay = ServerGroup(shared.loop, self._connections, spec)
            self._stack = stack.pop_all()
        self.instructions = self.mcp_relay.greeting("").get("instructions")
        kinds = {self._freshness(name, server) for name, server in shared.servers.items()}
        self.fresh = "no" if "no" in kinds else "reset" if "reset" in kinds else "process"

    def _connect(self) -> None:
        if self._spec.reset:
            self._reset(self._spec.reset, self._env)
        starts = {n: threads.in_thread(partial(self._start, n)) for n in self._shared.servers}
        wait(starts.values())
        self._connections = {n: s.result() for n, s in starts.items() if not s.exception()}
        for name, start in starts.items():
            with naming(name):
                start.result()

    def _start(self, name: str) -> Connection:
        shared, server = self._shared, self._shared.servers[name]
        given = variables.expanded(server.env, self._values)
        env, values = {**self._env, **given, **self._own}, {**self._values, **given}
        if server.reset:
            self._reset(server.reset, env)

        def connect(had_handshake: bool) -> Connection:
            if server.command:
                # `[world] command` is run as it is written, but for our own variables.
                known, log = values if name else self._own, self._logs[name]
                log.seek(0)
                log.truncate()
                ways: list[Transport] = [StdioTransport(server, shared.folder, known, env, log)]
            else:
                ways = self._over_http(name, values)
            return Connection(shared.loop, ways, self._spec.startup_seconds, had_handshake)

        try:
            try:
                connection = connect(shared.had_handshake.get(name, False))
            except DiscoveryFatal:
                connection = connect(True)
        except WorldError as error:
            where = server.url or " ".join(server.command or ())
            raise WorldError(masked(f"{where}: {self._with_log(error, name)}")) from None
        shared.had_handshake[name] = connection.had_handshake
        return connection

    def _over_http(self, name: str, values: Mapping[str, str]) -> list[Transport]:
        server = self._shared.servers[name]
        token = values.get(self._spec.api_key_env or "")
        headers = {"authorization": f"Bearer {token}"} if token else {}
        for header, text in server.headers.items():
            headers[header.lower()] = self._filled(filled(text, values)).strip()
        url = self._filled(filled(server.url or "", values))
        auth = self._shared.authorization(server.oauth, url) if server.oauth else None
        return over_http(url, headers, auth)

    def _freshness(self, name: str, server: ServerSpec) -> Literal["process", "reset", "no"]:
        if server.command:
            return "process"
        if self._spec.reset or server.reset or server.by_episode:
            return "reset"
        # One of several that only reads, such as a search of documents, has no state to reset.
        own = (tool for tool in self.mcp_relay.current_tools() if tool.server == name)
        return "process" if name and all(map(self.mcp_relay.only_reads, own)) else "no"

    def _check_hidden(self) -> None:
        """A server may keep its judge off the list, but a near miss would hand it to the agents."""
        pairs = [(at, own) for at, each in self._connections.items() for own in each.tools]
        names = [name for at, own in pairs for name in (own, qualified(at, own) if at else own)]
        for name in self._spec.hidden_tools:
            if name not in names and (close := difflib.get_close_matches(name, names, 1, 0.85)):
                raise WorldError(f"the world has no tool {name}. Did you mean {close[0]}?")
        judges = self._listing(str(self._spec.judge and self._spec.judge.tool))
        if len(judges) > 1:
            choices = " or ".join(qualified(*judge) for judge in judges)
            raise WorldError(f"several servers have the judge's tool. Write {choices}.")

    def tools(self) -> Sequence[Tool]:
        return list(self.mcp_relay.tools.values())

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        return self._shared.loop.run(self.mcp_relay.carry_out(name, arguments, RequestOptions()))

    def judge(self, answer: str) -> Verdict:
        return self.judge_with_calls(answer, [])

    def judge_with_calls(self, answer: str, calls: list[Json]) -> Verdict:
        return self.judge_with_messages(answer, calls, [])

    def judge_with_messages(self, answer: str, calls: list[Json], messages: list[Json]) -> Verdict:
        judge = self._spec.judge
        if not judge or not (judge.tool or judge.url or judge.command):
            return super().judge(answer)
        facts = {"case": self._case} | self._facts(answer, list(map(_shortened, calls)), messages)
        if hook := judge.url or judge.command:
            return read_verdict(
                run_hook(hook, facts, self._shared.folder, self._env, judge.seconds)
            )
        (result,) = self._hidden_calls(str(judge.tool), facts)
        structured = (result.raw or {}).get("structuredContent")
        whole = isinstance(structured, dict) and "success" in structured
        return read_verdict(structured if whole else result.text)

    def digest(self) -> str | None:
        if not (tool := self._spec.digest_tool):
            return None
        state = "\n".join(result.text for result in self._hidden_calls(tool, {"case": self._case}))
        return digest_of(folders.without_episode_folder(state))

    def _listing(self, name: str) -> list[tuple[str, str]]:
        """Each server that lists a tool of this name, and its name there."""
        pairs = ((at, own) for at, each in self._connections.items() for own in each.tools)
        return [(at, own) for at, own in pairs if name in (own, qualified(at, own))]

    def _hidden_calls(self, name: str, facts: Json) -> list[ToolResult]:
        places = (
            self._listing(name)
            or [
                (server, name.removeprefix(qualified(server, "")))
                for server in self._connections
                if len(self._connections) == 1 or name.startswith(qualified(server, ""))
            ][:1]
        )
        if not places:
            raise WorldError(f"no server lists {name}. Write {qualified('SERVER', name)}.")
        return [self._hidden_call(server, own, facts) for server, own in places]

    def _hidden_call(self, server: str, name: str, facts: Json) -> ToolResult:
        connection = self._connections[server]
        tool = connection.tools.get(name)
        named = (tool.schema.get("properties") or {}) if tool else ("case", "answer")
        facts = {key: value for key, value in facts.items() if key in named}
        reads = not tool or tool.read_only is not False
        with naming(server):
            try:
                result = self._shared.loop.run(
                    connection.call(name, facts, RequestOptions(), reads)
                )
            except WorldError as error:
                raise WorldError(self._with_log(error, server)) from None
            if result.is_error:
                raise WorldError(f"{name} failed: {masked(result.text)[:500]}")
        return result

    def _with_log(self, error: WorldError, server: str) -> str:
        return f"{error}\n{processes.tail(self._logs[server])}".strip()

    def _reset(self, hook: str | Sequence[str], env: Mapping[str, str]) -> None:
        run_hook(hook, {}, self._shared.folder, env, self._spec.startup_seconds)

    def _filled(self, text: str) -> str:
        return text.replace("{episode}", self._episode)

    def _disconnect(self) -> None:
        wait([threads.in_thread(each.close) for each in self._connections.values()])

    def close(self) -> None:
        self._stack.close()


def _shortened(call: Json) -> Json:
    """A judge can ask the world itself, and its server may refuse a large body."""
    result = call["result"] or ""
    return call | {"result": f"{result[:_RESULT_CHARS]} [cut]"} if result[_RESULT_CHARS:] else call
