"""An episode of a service: it is made ready, asked, and heard out until it is quiet."""

import asyncio
import logging
import os
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import httpx

from fairpair.agents import environment
from fairpair.agents.base import Agent, AgentCrash, Endpoints, OutputFlood
from fairpair.agents.program import Program
from fairpair.agents.services import LIBRARIES, client_for
from fairpair.agents.services.client import ServiceAnswer, ServiceClient, WrongReply, WrongRequest
from fairpair.agents.services.process import ServiceProcess, listens, not_ready
from fairpair.analysis.checks.unattended import OUTSIDE_EPISODE
from fairpair.episode.services.late_calls import EarlierEpisodes
from fairpair.episode.services.places import Places
from fairpair.events import InputRequested, Message, ModelRequest, OtherRequest, ToolRequest
from fairpair.recorder.recording import Recording
from fairpair.recorder.standby import Standby, listing_like
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.system import limits, network, templates, variables
from fairpair.system.errors import BadInput, FairpairError, WorldError

_POLL_SECONDS = 0.05
_LAST_WORDS_SECONDS = 0.5  # from a broken connection to the exit of the process
_USERS_OWN_SECONDS = 30.0  # The user has started it already, so it needs no start-up time.

log = logging.getLogger(__name__)


def check_services(cohort: Cohort) -> None:
    """Refuse a service that cannot work as the cohort describes it."""
    for name, mode in cohort.modes.items():
        if not (spec := mode.service):
            continue
        problem = None
        if spec.protocol in LIBRARIES and not find_spec(LIBRARIES[spec.protocol]):
            problem = f"{spec.protocol} needs an extra: pip install 'fairpair[services]'."
        elif mode.is_external and cohort.runner.dask:
            problem = "a Dask worker starts services of its own, so give this mode a command."
        elif mode.is_external and cohort.is_sandboxed(name):
            problem = "the sandbox needs a command to run. Give one, or set sandbox = false here."
        elif mode.is_external and "port" in templates.names_in(spec.url) and not cohort.stack.up:
            problem = "nothing starts this service on {{port}}. Write its port, or give a command."
        if problem:
            raise BadInput(f"{place(cohort, 'modes', name, 'service')}: {problem}")


class ServiceAgent(Agent):
    """A mode's service for one episode. `probing` keeps the probe out of a run's processes."""

    def __init__(
        self, cohort: Cohort, name: str, program: Program, places: Places, probing: bool
    ) -> None:
        assert program.mode.service is not None
        self._cohort = cohort
        self._name = name
        self._spec = program.mode.service
        self._program = program
        self._places = places
        self._probing = probing
        self._pace = places.paces[name]
        self._external = program.mode.is_external
        self._kept = self._external or self._spec.restart == "never"
        self._client_class = client_for(self._spec.protocol)
        self._client: ServiceClient | None = None
        self._process: ServiceProcess | None = None
        self._notes: list[str] = []
        self._output = ""
        self.thread = str(uuid.uuid4())

    @property
    def log(self) -> str:
        return "\n".join([*(f"fairpair: {note}" for note in self._notes), self._output]).strip()

    @property
    def process_ids(self) -> tuple[int, ...]:
        return self._process.process_ids if self._process else ()

    @contextmanager
    def placed(self) -> Iterator[None]:
        """Hold one of the mode's places. It may wait for one, so call it off the event loop."""
        with self._places.taken(self._name) as self._place:
            yield

    @asynccontextmanager
    async def attending(self, recording: Recording) -> AsyncIterator[None]:
        """Give the episode its place's URLs, and leave the place fit for the next one."""
        self._recording, here = recording, self._place
        await (self._outwait() if self._external else self._choose_process())
        if self._kept:
            recording.token = here.token
            if self._program.mode.memory == "fresh":
                recording.is_foreign = self._is_foreign
        if here.listing:  # Its client opens a stream that has ended again, and finds the episode.
            here.listing.clock.stopped.set()
            here.listing.clock.stopped.clear()
        recording.clock.held = True
        url = templates.filled(self._spec.url, {"port": "1"})
        verify, proxy = network.certificates(), network.proxy_for(url)
        self._http = httpx.AsyncClient(verify=verify, proxy=proxy, trust_env=False, timeout=None)
        del self._http.headers["Accept"]
        try:
            yield
        finally:
            await self._leave()

    async def run(self, endpoints: Endpoints) -> str:
        recording, here = self._recording, self._place
        self._client = await self._ready(endpoints)
        here.settled, here.pace, here.case = False, self._pace, recording.started.case.id
        recording.clock.release()
        try:
            reply = await self._converse(self._client, endpoints)
        except AgentCrash as crash:
            recording.conclude("crash", str(crash))
            await self._hear_out()
            raise
        recording.conclude("finished", answer=reply)
        await self._hear_out()
        return reply

    async def _converse(self, client: ServiceClient, endpoints: Endpoints) -> str:
        """Send each message on the one thread, until it waits for what no message can give."""
        recording, dialogue, spec = self._recording, endpoints.dialogue, self._spec
        sent = templates.names_in([spec.url, spec.headers, spec.body])
        if dialogue and spec.protocol == "http" and self._kept and "thread" not in sent:
            self._warn_once("add {{thread}} to its body, so that it can tell conversations apart.")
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
            text = await dialogue.after(reply, partial(self._settle, recording.now()))
        return reply

    async def _settle(self, since: float) -> None:
        """Let a turn's late calls end, as they would while a person reads and types."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._recording.budget.seconds):
                await self._pace.wait_for_quiet(self._recording, self._probing, since)

    async def _choose_process(self) -> None:
        """Keep the place's process if it lives, and has listed this very pack to this mode."""
        here, started = self._place, self._recording.started
        owner = (self._name, self._probing)
        listed = (started.pack, self._recording.session.instructions)
        if (process := here.process) and here.owner == owner:
            url = templates.filled(self._spec.url, here.values)
            if process.exit_code is not None or not await listens(url):
                await asyncio.wait([process.exited], timeout=_LAST_WORDS_SECONDS)
                self._note(f"between episodes, {_death(process)}. It is started again.")
            elif here.listed != listed:
                self._warn_once("its kept service is started again whenever the tools change.")
            else:
                process.clear_log()
                return
        await self._places.vacate(here)
        here.owner, here.listed = owner, listed
        here.token, here.earlier = self._recording.token, EarlierEpisodes()

    async def _outwait(self) -> None:
        """Wait until a service that we cannot stop has given up an episode that was cut short."""
        here, limit = self._place, self._recording.budget.startup_seconds
        began = time.monotonic()
        while here.pace and not here.settled:
            if time.monotonic() - began > limit:
                here.missed(f"went on calling for {limit:g} s after case {here.case} was stopped")
                return
            here.settled = time.monotonic() - here.last_call > here.pace.window(self._probing)
            await asyncio.sleep(_POLL_SECONDS)

    async def _ready(self, endpoints: Endpoints) -> ServiceClient:
        here, spec = self._place, self._spec
        if not self._external and not here.process:
            await self._start(endpoints)
        self._process = here.process
        # What the world shares differs for each episode, so a kept service gets it in requests.
        own = {**environment.shared_values(endpoints), "model": endpoints.model}
        values = {**here.values, **own, "thread": self.thread}
        headers = variables.expanded(templates.filled(spec.headers, values), os.environ)
        self._http.headers.update({name: text.strip() for name, text in headers.items()})
        await self._wait_until_ready(*templates.filled([spec.url, spec.health], values))
        while self._recording.busy:
            await asyncio.sleep(_POLL_SECONDS)
        self._note_start_up_calls()
        return self._client_class(self._http, spec, values)

    async def _start(self, endpoints: Endpoints) -> None:
        here, recording, url = self._place, self._recording, self._spec.url
        if "port" not in templates.names_in(url) and await listens(url):
            raise self._unusable(
                f"something already answers at {url}. Stop it, use {{{{port}}}}, or take command "
                "out to measure what runs there"
            )
        if self._kept:
            listing = listing_like(recording.started, recording.session, here.token, here.refused)
            here.listing = listing
            standby = Standby(lambda: asyncio.sleep(0, listing), endpoints.model, here.refused)
            self._places.recorder.standbys[here.token] = standby
        self._process = here.process = ServiceProcess(self._program)
        here.settled = False
        await here.process.start(replace(endpoints, variables={}) if self._kept else endpoints)
        here.values = here.process.values

    async def _wait_until_ready(self, url: str, health: str | None) -> None:
        process, limit = self._process, self._recording.budget.startup_seconds
        advice = "Check url and health, or raise [budget] startup_seconds"
        if self._external and not self._cohort.stack.up:
            limit = min(limit, _USERS_OWN_SECONDS)
            advice = f"Start it with the URLs that `fairpair urls {self._cohort.path.name}` prints"
        began = time.monotonic()
        if process and self._place.settled:
            return
        while problem := await not_ready(self._http, url, health):
            if process and process.exit_code is not None:
                await asyncio.wait([process.exited], timeout=_LAST_WORDS_SECONDS)
                raise self._unusable(f"it exited with code {process.exit_code} before it was ready")
            if time.monotonic() - began > limit:
                raise self._unusable(f"after {limit:g} s, {problem}. {advice}")
            if self._external:
                self._warn_once(f"{problem}. Waiting for up to {limit:g} s.")
            await asyncio.sleep(_POLL_SECONDS)

    async def _ask(self, client: ServiceClient, text: str) -> ServiceAnswer:
        asking, process = asyncio.create_task(client.ask(text)), self._process
        try:
            ends: list[asyncio.Future[Any]] = [asking, process.exited] if process else [asking]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([asking], timeout=_LAST_WORDS_SECONDS)
            if process and (not asking.done() or asking.exception()):
                await asyncio.wait([process.exited], timeout=_LAST_WORDS_SECONDS)
                if process.exit_code is not None:
                    self._note(f"in case {self._place.case}, {_death(process)}.")
                    raise AgentCrash(_death(process))
            answer = await asking
        except (WrongRequest, WrongReply) as wrong:
            # An agent may pass on a refusal that it met itself.
            reached = isinstance(wrong, WrongRequest) and self._calls(ModelRequest)
            if reached or self._name in self._places.answered:
                raise
            raise self._unusable(f"{wrong}\nCheck its url, protocol, headers and body") from None
        finally:
            asking.cancel()
            await asyncio.wait([asking])
        if len(answer.text) > limits.AGENT_OUTPUT_BYTES:
            raise OutputFlood
        return answer

    async def _hear_out(self) -> None:
        """Wait for its late calls. One that is stopped now may make its last ones as it exits."""
        here, process = self._place, self._process
        if not process or process.exit_code is None:
            await self._pace.wait_for_quiet(self._recording, self._probing)
        here.settled = True
        here.last_call = time.monotonic() - (self._recording.now() - self._recording.last_call)
        if process and process.exit_code is not None:
            if not self._notes:
                self._note(f"after its answer, {_death(process)}.")
            await self._places.vacate(here)
        elif process and not self._kept:
            self._output = process.log  # What it says on being stopped would hide its last error.
            await self._places.vacate(here)

    async def _leave(self) -> None:
        here, recording = self._place, self._recording
        self._output = self._output or (self._process.log if self._process else "")
        if not here.settled:
            here.last_call = time.monotonic()
            if recording.concluded and recording.ended and recording.ended.detail == "seconds":
                here.missed(f"was still calling {recording.budget.seconds:g} s after its answer")
            if self._external and self._client:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._client.cancel(), 5)
            await self._places.vacate(here)
        if tuple(recording.pack.values()) != recording.started.pack:
            here.listed = None  # It may have taken up the change.
        if self._external or here.process:
            here.earlier.add(recording)
        while self._pace.missed:
            what, at = self._pace.missed.pop(), recording.now()
            recording.add(
                OtherRequest(t=at, method="call", path=OUTSIDE_EPISODE, status=403, error=what)
            )
        await self._http.aclose()

    def _is_foreign(self, messages: Sequence[Message]) -> bool:
        if case := self._place.earlier.continued_by(messages, self._recording):
            self._place.missed(f"called the model about case {case} during a later episode")
        return case is not None

    def _note_start_up_calls(self) -> None:
        models, tools = self._calls(ModelRequest), self._calls(ToolRequest)
        if models or tools:
            self._notes.append(f"as it started, it made {models} model and {tools} tool calls.")
            self._warn_once(
                "its service makes calls as it starts. They count in the episode that starts it, "
                "and the model calls are auxiliary."
            )

    def _calls(self, kind: type) -> int:
        return sum(isinstance(event, kind) for event in self._recording.events())

    def _note(self, text: str) -> None:
        self._notes.append(text)
        log.warning("Mode %s: %s", self._name, text)

    def _warn_once(self, text: str) -> None:
        if (line := f"Mode {self._name}: {text}") not in self._places.warned:
            self._places.warned.add(line)
            log.warning("%s", line)

    def _unusable(self, why: str) -> FairpairError:
        """A service that has worked before may only have stumbled, so its start is tried again."""
        kind = WorldError if self._name in self._places.answered else FairpairError
        said = f"\nIts log:\n{self._process.log or '(empty)'}" if self._process else ""
        at = place(self._cohort, "modes", self._name, "service")
        return kind(f"{at}: the service cannot be used: {why}.{said}")


def _death(process: ServiceProcess) -> str:
    last = process.log.rpartition("\n")[2]
    how = (
        "closed its port" if process.exit_code is None else f"exited with code {process.exit_code}"
    )
    return f"the service {how}{': ' if last else ''}{last}"
