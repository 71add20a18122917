"""An MCP server that a command starts, and that speaks over its standard input and output."""

import asyncio
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from fairpair.spec.mcp_config import is_shell_line
from fairpair.spec.world import ServerSpec
from fairpair.system import jsontext, processes, threads, variables
from fairpair.system.delays import current_wait, note_request
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.worlds.mcp.transport import SharedStream, check_size

_EXIT_SECONDS = 2.0  # for a server to end by itself, once its input has ended


class StdioTransport(SharedStream, asyncio.Protocol):
    """Making one starts the server, with the `values` filled into its command."""

    def __init__(
        self,
        server: ServerSpec,
        folder: Path,
        values: Mapping[str, str],
        env: Mapping[str, str],
        log: TextIO,
    ) -> None:
        super().__init__()
        written = server.command or ()
        words = [
            word if is_shell_line(written, at) else filled(word, values)
            for at, word in enumerate(written)
        ]
        cwd = folder / filled(server.cwd or ".", values)
        if os.sep in words[0] and not (cwd / words[0]).exists():
            words[0] = str(folder / words[0])
        try:
            # Here and not in `open`, because the event loop would wait for it.
            self._process = subprocess.Popen(
                processes.supervised(words),
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise WorldError(str(error)) from None
        self.process_ids = (self._process.pid,)
        self._input: asyncio.WriteTransport | None = None
        self._output: asyncio.ReadTransport | None = None
        self._line = bytearray()

    async def open(self) -> None:
        loop, process = asyncio.get_running_loop(), self._process
        self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        self._output, _ = await loop.connect_read_pipe(lambda: self, process.stdout)

    async def send(self, message: Json) -> None:
        self._write(message)
        note_request(current_wait())

    def _write(self, message: Json) -> None:
        if self._input and not self._input.is_closing():
            self._input.write(jsontext.encode(message) + b"\n")
        else:
            self.connection_lost(None)

    def data_received(self, data: bytes) -> None:
        """Take each line that these bytes complete. One without an end loses the connection."""
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = b"".join((self._line, end)), bytearray()
            for reply in self.receive(line) if line.strip() else ():
                self._write(reply)
        self._line += rest
        try:
            check_size(len(self._line))
        except WorldError as error:
            self._line.clear()
            self.lose(error)

    def connection_lost(self, exc: Exception | None) -> None:
        """Fail all requests, since the server has closed its output or its input."""
        self.lose(WorldError("its MCP server is gone: Connection closed"))

    async def close(self) -> None:
        await super().close()
        if self._input:
            self._input.close()
        try:
            await asyncio.wrap_future(threads.in_thread(self._stop))
        finally:
            if self._output:
                self._output.close()

    def _stop(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        processes.stop(self._process)


def filled(text: str, values: Mapping[str, str]) -> str:
    """Return the text with each `${NAME}` that `values` holds filled in."""
    return variables.expanded({"": text}, values)[""]
