"""Anyone's agent: a program that runs once for each turn, and writes its answer."""

import asyncio
from dataclasses import dataclass, field, replace

from fairpair.agents.base import Agent, AgentCrash, Endpoints, OutputFlood
from fairpair.agents.program import Launched, Program, ProgramFolder
from fairpair.system import limits, processes


@dataclass
class CommandAgent(Agent):
    """Runs a program to its end. Its answer is its answer file, or else its standard output."""

    program: Program
    _log: bytearray = field(default_factory=bytearray)
    _running: tuple[int, ...] = ()

    @property
    def process_ids(self) -> tuple[int, ...]:
        return self._running

    @property
    def log(self) -> str:
        return processes.tail_of(self._log)

    async def run(self, endpoints: Endpoints) -> str:
        with self.program.prepared(endpoints) as folder:
            return await endpoints.converse(
                lambda text: self._run_once(folder, replace(endpoints, instruction=text))
            )

    async def _run_once(self, folder: ProgramFolder, endpoints: Endpoints) -> str:
        if endpoints.dialogue:
            endpoints.dialogue.restarting()
        async with self.program.launched(folder, endpoints, lambda: self.log) as launched:
            self._running = (launched.process.pid,)
            output, answer_file = await self._wait(launched), launched.answer_file
            # A link would have us read for the agent what its sandbox hides.
            if answer_file.is_file() and not (self.program.sandbox and answer_file.is_symlink()):
                with answer_file.open("rb") as file:
                    output = file.read(limits.AGENT_OUTPUT_BYTES + 1)
        if code := launched.process.returncode:
            last = self.log.rpartition("\n")[2]
            raise AgentCrash(f"exit code {code}{': ' if last else ''}{last}")
        if len(output) > limits.AGENT_OUTPUT_BYTES:
            raise OutputFlood
        return output.decode("utf-8-sig", "replace").strip()

    async def _wait(self, launched: Launched) -> bytes:
        process, output, flooded = launched.process, bytearray(), False

        async def collect(pipe: asyncio.StreamReader | None, kept: bytearray) -> None:
            nonlocal flooded
            while pipe and (chunk := await pipe.read(1 << 16)):
                if self.program.echo:
                    self.program.echo(chunk)
                if len(kept) <= limits.AGENT_OUTPUT_BYTES:
                    kept += chunk
                if len(kept) > limits.AGENT_OUTPUT_BYTES and not flooded:
                    flooded = True
                    launched.terminate()

        ended = asyncio.gather(
            collect(process.stdout, output), collect(process.stderr, self._log), process.wait()
        )
        try:
            await asyncio.shield(ended)
        except asyncio.CancelledError:
            launched.terminate()
            await asyncio.wait([ended], timeout=10)
            raise
        if flooded:
            raise OutputFlood
        return bytes(output)
