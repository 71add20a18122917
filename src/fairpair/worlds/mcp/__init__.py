"""A user's own MCP servers as a world."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from fairpair.events import Tool
from fairpair.spec.case import Case
from fairpair.spec.mcp_config import EPISODE_VARIABLES, all_servers, texts_of
from fairpair.spec.world import ServerSpec, WorldSpec
from fairpair.system import processes, threads, variables
from fairpair.system.errors import BadInput
from fairpair.system.jsontext import Json
from fairpair.system.threads import LoopThread
from fairpair.worlds.base import World
from fairpair.worlds.relay import Relay, RequestOptions

if TYPE_CHECKING:
    from fairpair.worlds.mcp.session import McpSession


class McpWorld(World):
    """Servers that commands start for each episode, or that URLs reach."""

    def __init__(self, spec: WorldSpec, folder: Path) -> None:
        super().__init__(spec, folder)
        self._servers = all_servers(spec, folder)
        self.servers = tuple(filter(None, self._servers))
        self.exclusive = any(each.url and not each.by_episode for each in self._servers.values())
        self.recorder_loop: LoopThread | None = None  # to be set before `start`
        self._greetings: dict[str, Json] = {}
        self._spare: McpSession | None = None
        self._opening = threading.Lock()
        self._stack = ExitStack()

    def start(self, concurrency: int) -> None:
        for name, server in self._servers.items():
            self._check_variables(name, server)
        # Only a run that starts this world pays for the import of MCP's types.
        from fairpair.worlds.mcp.session import Shared

        # On the recorder's loop, a call does not wait for another thread's turn, twice.
        loop = self.recorder_loop or self._stack.enter_context(
            closing(LoopThread("fairpair-world"))
        )
        self._shared = Shared(self.spec, self._servers, self.folder, loop)

    def _check_variables(self, name: str, server: ServerSpec) -> None:
        if server.command and not name:
            return
        wanted = [w for _, text in texts_of(server) for w in variables.REFERENCE.findall(text)]
        wanted += [server.oauth.client_secret_env] if server.oauth else []
        own = {key for key, text in server.env.items() if f"${{{key}}}" not in text}
        known = {*os.environ, *EPISODE_VARIABLES, *self.spec.env, *own}
        if unset := [variable for variable in wanted if variable not in known]:
            at = f"world.servers.{name}" if name else "world"
            if name and name not in self.spec.servers:
                at = f"{self.spec.mcp_config}: server {name}"
            raise BadInput(f"{at}: the variable {unset[0]} is not set. Export it, or take it out.")

    def open(self, case: Case) -> "McpSession":
        from fairpair.worlds.mcp.session import McpSession

        return McpSession(self._shared, case, processes.environment(self.key_variables))

    def pack(self, case: Case) -> Sequence[Tool]:
        if self._pack is None:
            with closing(self.open(case)) as session:
                self._greetings = {n: session.mcp_relay.greeting(n) for n in ("", *self.servers)}
                self._pack = session.tools()
        return self._pack

    def mcp_relay(self, case: Case) -> Relay:
        self.pack(case)
        return _Preview(self, case)

    def stop(self) -> None:
        self._stack.close()

    def _spare_session(self, case: Case) -> "McpSession":
        with self._opening:
            if self._spare is None:
                self._spare = self._stack.enter_context(closing(self.open(case)))
            return self._spare


class _Preview(Relay):
    """The world's prompts and resources, from a session that is opened once one is asked for."""

    def __init__(self, world: McpWorld, case: Case) -> None:
        self.servers = world.servers
        self._world = world
        self._case = case

    def greeting(self, server: str) -> Json:
        return self._world._greetings[server]

    def request(
        self, server: str, method: str, params: Json, options: RequestOptions
    ) -> Future[Json]:
        def ask() -> Json:
            relay = self._world._spare_session(self._case).mcp_relay
            return relay.request(server, method, params, options).result()

        return threads.in_thread(ask)
