"""An agent that is a service: each of the user's messages is one request to it."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from functools import partial
from typing import Any

import httpx

from fairpair.agents.base import Agent, AgentCrash, Endpoints, OutputFlood
from fairpair.agents.program import Program
from fairpair.agents.services import client_for
from fairpair.agents.services.client import ServiceAnswer, ServiceClient, WrongReply, WrongRequest
from fairpair.episode.services.lifecycle import EXIT_SECONDS, ServiceLifecycle, describe_exit
from fairpair.episode.services.places import Places
from fairpair.events import InputRequested, ModelRequest
from fairpair.recorder.recording import Recording
from fairpair.spec.cohort import Cohort
from fairpair.system import limits, network, templates


class ServiceAgent(Agent):
    """A mode's service for one episode. `probing` keeps the probe out of a run's processes."""

    def __init__(
        self, cohort: Cohort, name: str, program: Program, places: Places, probing: bool
    ) -> None:
        assert program.mode.service is not None
        self._name = name
        self._spec = program.mode.service
        self._places = places
        self._service = ServiceLifecycle(cohort, name, program, places, probing)
        self._client_class = client_for(self._spec.protocol)
        self._client: ServiceClient | None = None

    @property
    def log(self) -> str:
        return self._service.log

    @property
    def process_ids(self) -> tuple[int, ...]:
        return self._service.process.process_ids if self._service.process else ()

    def placed(self) -> AbstractContextManager[None]:
        """Hold one of the mode's places. It may wait for one, so call it off the event loop."""
        return self._service.placed()

    @asynccontextmanager
    async def attending(self, recording: Recording) -> AsyncIterator[None]:
        """Give the episode its place's URLs, and leave the place fit for the next one."""
        self._recording = recording
        await self._service.enter(recording)
        url = templates.filled(self._spec.url, {"port": "1"})
        verify, proxy = network.certificates(), network.proxy_for(url)
        self._http = httpx.AsyncClient(verify=verify, proxy=proxy, trust_env=False, timeout=None)
        del self._http.headers["Accept"]
        try:
            yield
        finally:
            await self._service.leave(self._client)
            await self._http.aclose()

    async def run(self, endpoints: Endpoints) -> str:
        recording = self._recording
        values = await self._service.ready(endpoints, self._http, str(uuid.uuid4()))
        self._client = self._client_class(self._http, self._spec, values)
        self._service.begin()
        try:
            reply = await self._converse(self._client, endpoints)
        except AgentCrash as crash:
            recording.conclude("crash", str(crash))
            await self._service.await_late_calls()
            raise
        recording.conclude("finished", answer=reply)
        await self._service.await_late_calls()
        return reply

    async def _converse(self, client: ServiceClient, endpoints: Endpoints) -> str:
        """Send each message on the one thread, until it waits for what no message can give."""
        recording, dialogue, spec = self._recording, endpoints.dialogue, self._spec
        sent = templates.names_in([spec.url, spec.headers, spec.body])
        if dialogue and spec.protocol == "http" and self._service.kept and "thread" not in sent:
            self._service.warn_once(
                "add {{thread}} to its body, so that it can tell conversations apart."
            )
        text: str | None = endpoints.instruction
        while text is not None:
            answer = await self._ask(client, text)
            self._places.answered.add(self._name)
            asked = [wait for wait in answer.waits if dialogue and wait.takes_text]
            blocked = [wait for wait in answer.waits if wait not in asked]
            for wait in blocked:
                recording.add(InputRequested(t=recording.now(), text=wait.text, tool=wait.tool))
            questions = (wait.text for wait in asked if wait.text not in answer.text)
            reply = "\n\n".join([answer.text.strip(), *questions]).strip()
            if dialogue and blocked:
                dialogue.close(reply)
            if not dialogue or blocked:
                break
            text = await dialogue.after(reply, partial(self._service.settle, recording.now()))
        return reply

    async def _ask(self, client: ServiceClient, text: str) -> ServiceAnswer:
        asking, process = asyncio.create_task(client.ask(text)), self._service.process
        try:
            ends: list[asyncio.Future[Any]] = [asking, process.exited] if process else [asking]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([asking], timeout=EXIT_SECONDS)
            if process and (not asking.done() or asking.exception()):
                await asyncio.wait([process.exited], timeout=EXIT_SECONDS)
                if process.exit_code is not None:
                    self._service.note(
                        f"in case {self._recording.started.case.id}, {describe_exit(process)}."
                    )
                    raise AgentCrash(describe_exit(process))
            answer = await asking
        except (WrongRequest, WrongReply) as wrong:
            # An agent may pass on a refusal that it met itself.
            reached = isinstance(wrong, WrongRequest) and self._service.calls(ModelRequest)
            if reached or self._name in self._places.answered:
                raise
            raise self._service.unusable(
                f"{wrong}\nCheck its url, protocol, headers and body"
            ) from None
        finally:
            asking.cancel()
            await asyncio.wait([asking])
        if len(answer.text) > limits.AGENT_OUTPUT_BYTES:
            raise OutputFlood
        return answer
