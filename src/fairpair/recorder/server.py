"""One server for all of a process's episodes, each behind a token of its own."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from aiohttp import web

from fairpair.providers import dialect_for
from fairpair.providers.urls import read_path
from fairpair.recorder import mcp_proxy, model_proxy
from fairpair.recorder.recording import Recording
from fairpair.recorder.standby import NO_EPISODE, Standby
from fairpair.system import jsontext, limits
from fairpair.system.arrivals import last_arrival
from fairpair.system.errors import FairpairError

Refuse = Callable[[int, str], web.Response]
Handle = Callable[[bytes, Recording], Awaitable[web.StreamResponse]]

_NOT_RUNNING = "this episode has ended, or never began"


class Recorder:
    """Serves the model URL and the MCP URL. Start it, use it and close it on one event loop.

    No tool result hands an agent one of the `keys`. It listens on loopback, and also on `bind`.
    """

    def __init__(self, keys: Sequence[str] = (), port: int = 0, bind: str | None = None) -> None:
        self.standbys: dict[str, Standby] = {}  # by token
        self._keys = keys
        self._recordings: dict[str, Recording] = {}
        self._sockets = _listeners(port, bind)
        self.port: int = self._sockets[0].getsockname()[1]
        app = web.Application(client_max_size=limits.REQUEST_BYTES)
        app.router.add_route("*", "/e/{token}/{path:.*}", self._model)
        app.router.add_route("*", "/mcp{rest:(/.*)?}", self._mcp)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start(self) -> None:
        """Start serving."""
        await self._runner.setup()
        for listener in self._sockets:
            await web.SockSite(self._runner, listener, backlog=1024).start()

    async def also_serve(self, listener: socket.socket) -> asyncio.AbstractServer:
        """Answer on one more socket, such as a sandbox's, until the returned server is closed."""
        assert self._runner.server is not None
        loop = asyncio.get_running_loop()
        return await loop.create_server(self._runner.server, sock=listener, backlog=1024)

    async def close(self) -> None:
        """Stop serving."""
        await self._runner.cleanup()

    @contextmanager
    def serving(self, recording: Recording) -> Iterator[None]:
        """Accept an episode's requests for as long as the block runs."""
        self._recordings[recording.token] = recording
        try:
            yield
        finally:
            del self._recordings[recording.token]

    async def _model(self, request: web.Request) -> web.StreamResponse:
        path = read_path(request.raw_path.split("/", 3)[3])
        if path is None:
            return model_proxy.refusal(None, 404, "a path must start with /v1, /v1beta or /openai")
        refuse = partial(model_proxy.refusal, dialect_for(path.route, request.headers))
        token = request.match_info["token"]
        if standby := self._standby(token):
            if request.method == "GET" and path.route == "models":  # a usual check at start-up
                model = {"id": standby.model, "object": "model", "created": 0, "owned_by": ""}
                return web.json_response({"object": "list", "data": [model]})
            if request.method != "GET":
                standby.refused("the model")
            return refuse(403, NO_EPISODE)
        handle = partial(model_proxy.forward, request, path)
        return await self._admit(request, self._recordings.get(token), handle, refuse)

    async def _mcp(self, request: web.Request) -> web.StreamResponse:
        token = request.query.get("e", "")
        handle = partial(mcp_proxy.serve, request, keys=self._keys)
        standby = self._standby(token)
        try:
            recording = await standby.listing() if standby else self._recordings.get(token)
        except FairpairError as error:
            return mcp_proxy.refusal(503, str(error))
        return await self._admit(request, recording, handle, mcp_proxy.refusal)

    def _standby(self, token: str) -> Standby | None:
        recording = self._recordings.get(token)
        return None if recording and not recording.ended else self.standbys.get(token)

    async def _admit(
        self, request: web.Request, recording: Recording | None, handle: Handle, refuse: Refuse
    ) -> web.StreamResponse:
        if recording is None:
            return refuse(403, _NOT_RUNNING)
        with recording.clock.delays.serving(last_arrival(request.transport)):
            return await self._serve(request, recording, handle, refuse)

    async def _serve(
        self, request: web.Request, recording: Recording, handle: Handle, refuse: Refuse
    ) -> web.StreamResponse:
        recording.check_time()
        if recording.ended:
            return refuse(403, _NOT_RUNNING)
        if request.method != "GET" or not request.path.startswith("/mcp"):
            recording.clock.start()  # A stream of notifications is no work of the agent's.
        handler = asyncio.current_task()
        assert handler is not None
        recording.handlers.add(handler)
        try:
            was_whole, raw = request.content.is_eof(), await request.read()
            if not was_whole:
                recording.clock.delays.completed(last_arrival(request.transport))
            return await handle(raw, recording)
        except web.HTTPRequestEntityTooLarge:
            message = f"a request was over {limits.REQUEST_BYTES // limits.MIB} MiB"
            recording.end("limit", message)
            return refuse(413, message)
        except ValueError as error:
            if isinstance(error, jsontext.TooDeep):
                recording.end("limit", f"in a request, {error}")
            return refuse(400, f"unreadable request: {error}")
        except ConnectionError:
            return refuse(400, "the request was cut short")
        finally:
            recording.handlers.discard(handler)


def _listeners(port: int, bind: str | None) -> list[socket.socket]:
    hosts = [bind] if bind == "0.0.0.0" else ["127.0.0.1", bind]
    found: list[socket.socket] = []
    with ExitStack() as opened:
        for host in dict.fromkeys(filter(None, hosts)):
            found.append(opened.enter_context(socket.create_server((host, port), backlog=1024)))
            port = found[0].getsockname()[1]
        opened.pop_all()
    return found
