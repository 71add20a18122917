"""Several MCP servers as one: whose tool, prompt or resource a name stands for."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from fairpair.events import Tool
from fairpair.events.content import qualified
from fairpair.spec.world import WorldSpec
from fairpair.system import globs
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.system.threads import LoopThread
from fairpair.worlds.mcp.connection import Connection
from fairpair.worlds.relay import (
    CAPABILITIES,
    INVALID_PARAMS,
    LISTS,
    METHOD_NOT_FOUND,
    TOOLS_CHANGED,
    Relay,
    RequestOptions,
    RpcError,
)
from fairpair.worlds.tool_result import ToolResult

_FOR_ALL = ("logging/setLevel", "resources/subscribe", "resources/unsubscribe")


class ServerGroup(Relay):
    """Open connections by name, or one under "". `tools` lacks the judge and the digest."""

    def __init__(
        self, loop: LoopThread, connections: Mapping[str, Connection], spec: WorldSpec
    ) -> None:
        self.servers = tuple(filter(None, connections))
        self.tools: dict[str, Tool] = {}
        self.process_ids = tuple(pid for each in connections.values() for pid in each.process_ids)
        self._loop = loop
        self._connections = connections
        self._spec = spec
        self._hidden = spec.hidden_tools
        self._names: dict[tuple[str, str], str] = {}
        self._owners: dict[str, str] = {}  # of the resources and templates that were listed
        loop.run(self._join())

    async def _join(self) -> None:
        for server, connection in self._connections.items():
            connection.listener = partial(self._notified, server)
        self._name_tools()

    def _notified(self, server: str, method: str, params: Json) -> None:
        if method == TOOLS_CHANGED:
            self._name_tools()
        if self.listener:
            self.listener(server, method, params)

    def _name_tools(self) -> None:
        """A tool keeps its name for the whole episode, also if a namesake comes later."""
        listed = {
            (server, name): tool
            for server, connection in self._connections.items()
            for name, tool in connection.tools.items()
            if name not in self._hidden and qualified(server, name) not in self._hidden
        }
        self._names |= _apart([key for key in listed if key not in self._names], self._names)
        tools = {}
        for (server, own), tool in listed.items():
            name = self._names[server, own]
            shared = own if name != own else None
            # A lone server has no name, and its tools stay as they are.
            tools[name] = (
                replace(tool, name=name, server=server, own_name=shared) if server else tool
            )
        self.tools = tools

    def current_tools(self) -> Sequence[Tool]:
        return [tool for tool in self.tools.values() if self._spec.wants(tool.names)]

    def only_reads(self, tool: Tool) -> bool:
        """Whether it is sure that the tool changes nothing."""
        writes = self._spec.write_tools
        if writes is None or not self._spec.wants(tool.names):  # They speak only of the pack.
            return tool.read_only is True
        return tool.read_only is not False and not any(globs.matches(n, writes) for n in tool.names)

    def greeting(self, server: str) -> Json:
        if server in self._connections:
            return self._connections[server].greeting
        capabilities: Json = {}
        told = []
        for name, connection in self._connections.items():
            for key, flags in connection.capabilities.items():
                capabilities.setdefault(key, {}).update({f: on for f, on in flags.items() if on})
            if text := connection.greeting.get("instructions"):
                told.append(f"Server {name}: {text}")
        return {"capabilities": capabilities} | (
            {"instructions": "\n\n".join(told)} if told else {}
        )

    def call(
        self, name: str, arguments: Json, options: RequestOptions
    ) -> asyncio.Future[ToolResult]:
        return self._loop.start(self.carry_out(name, arguments, options))

    async def carry_out(self, name: str, arguments: Json, options: RequestOptions) -> ToolResult:
        """Call a tool at its server. Await it on the world's loop."""
        if not (tool := self.tools.get(name)):
            return ToolResult(f"Unknown tool: {name}", is_error=True)
        server, own = tool.server or "", tool.own_name or name
        with naming(server):
            return await self._connections[server].call(
                own, arguments, options, self.only_reads(tool)
            )

    def refresh(self) -> Future[None]:
        async def refresh_all() -> None:
            await asyncio.gather(*(each.refresh() for each in self._connections.values()))

        return self._loop.submit(refresh_all())

    def request(
        self, server: str, method: str, params: Json, options: RequestOptions
    ) -> Future[Json]:
        if server in self._connections:
            return self._loop.submit(self._ask(server, method, params, options))
        return self._loop.submit(self._ask_together(method, params, options))

    async def _ask(self, server: str, method: str, params: Json, options: RequestOptions) -> Json:
        with naming(server):
            return await self._connections[server].request(method, params, options)

    async def _ask_together(self, method: str, params: Json, options: RequestOptions) -> Json:
        if method in LISTS:
            return {LISTS[method]: [item for _, _, item in await self._merged(method, options)]}
        servers = self._offering(method)
        # A completion names its prompt or its template under `ref`.
        ref = params.get("ref") if method == "completion/complete" else params
        ref = ref if isinstance(ref, dict) else {}
        if "name" in ref:
            prompts = await self._merged("prompts/list", options)
            found = [(server, own) for server, own, item in prompts if item["name"] == ref["name"]]
            if not found:
                raise RpcError(INVALID_PARAMS, f"Unknown prompt: {ref['name']}")
            servers, own = [found[0][0]], {**ref, "name": found[0][1]}
            params = own if ref is params else {**params, "ref": own}
        elif owner := self._owners.get(str(ref.get("uri"))):
            servers = [owner]
        results, errors = [], []
        for server in servers:
            try:
                results.append(await self._ask(server, method, params, options))
            except RpcError as error:
                errors.append(error)
            if results and method not in _FOR_ALL:
                break
        if not results:
            raise errors[0] if errors else RpcError(METHOD_NOT_FOUND, f"Method not found: {method}")
        return results[0]

    async def _merged(self, method: str, options: RequestOptions) -> list[tuple[str, str, Json]]:
        """Every server's items, each with the server and its name there."""
        found: list[tuple[str, str, Json]] = []
        for server in self._offering(method):
            try:
                with naming(server):
                    items = await self._connections[server].every(method, options)
            except RpcError as error:
                if error.error["code"] != METHOD_NOT_FOUND:
                    raise
                continue
            found += [(server, item["name"], item) for item in items]
        if method == "prompts/list":
            names = _apart(((server, own) for server, own, _ in found), {})
            return [(at, own, item | {"name": names[at, own]}) for at, own, item in found]
        for server, _, item in found:
            self._owners.setdefault(item.get("uri") or item["uriTemplate"], server)
        return found

    def _offering(self, method: str) -> list[str]:
        needed = CAPABILITIES[method]
        return [name for name, each in self._connections.items() if needed in each.capabilities]


def _apart(
    keys: Iterable[tuple[str, str]], given: Mapping[tuple[str, str], str]
) -> dict[tuple[str, str], str]:
    """A name for each server and name. Only a name that two servers share gets a prefix."""
    names = {key: key[1] for key in keys}
    counts = Counter([*names.values(), *(own for _, own in given), *given.values()])
    for key, own in names.items():
        if key[0] and counts[own] > 1:
            name = qualified(*key)
            while name in counts:
                name = qualified(key[0], name)
            names[key], counts[name] = name, 1
    return names


@contextmanager
def naming(server: str) -> Iterator[None]:
    """Put the server's name before the world's errors."""
    try:
        yield
    except WorldError as error:
        raise (type(error)(f"server {server}: {error}") if server else error) from None
