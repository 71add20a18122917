"""A service around one episode: started or kept, made ready, and waited for until it is quiet."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import httpx

from fairpair.agents import environment
from fairpair.agents.base import Endpoints
from fairpair.agents.program import Program
from fairpair.agents.services.client import ServiceClient
from fairpair.agents.services.process import ServiceProcess, listens, not_ready
from fairpair.analysis.checks.unattended import OUTSIDE_EPISODE
from fairpair.episode.services.late_calls import EarlierEpisodes
from fairpair.episode.services.places import Places
from fairpair.events import Message, ModelRequest, OtherRequest, ToolRequest
from fairpair.recorder.recording import Recording
from fairpair.recorder.standby import Standby, listing_like
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.system import templates, variables
from fairpair.system.errors import FairpairError, WorldError

_POLL_SECONDS = 0.05
EXIT_SECONDS = 0.5  # from a broken connection to the exit of the process
_USERS_OWN_SECONDS = 30.0  # The user has started it already, so it needs no start-up time.

log = logging.getLogger(__name__)


class ServiceLifecycle:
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
        self._quiet = places.quiet_windows[name]
        self._external = program.mode.is_external
        self.kept = self._external or self._spec.restart == "never"
        self.process: ServiceProcess | None = None
        self._notes: list[str] = []
        self._output = ""

    @property
    def log(self) -> str:
        """Our notes on the service, and its own output."""
        return "\n".join([*(f"fairpair: {note}" for note in self._notes), self._output]).strip()

    @contextmanager
    def placed(self) -> Iterator[None]:
        """Hold one of the mode's places. It may wait for one, so call it off the event loop."""
        with self._places.taken(self._name) as self._place:
            yield

    async def enter(self, recording: Recording) -> None:
        """Give the episode its place's URLs, and hold its clock until `begin`."""
        self._recording, here = recording, self._place
        await (self._await_idle() if self._external else self._choose_process())
        if self.kept:
            recording.token = here.token
            if self._program.mode.memory == "fresh":
                recording.is_foreign = self._is_foreign
        if here.listing:  # Its client opens a stream that has ended again, and finds the episode.
            here.listing.clock.stopped.set()
            here.listing.clock.stopped.clear()
        recording.clock.held = True

    async def ready(
        self, endpoints: Endpoints, http: httpx.AsyncClient, thread: str
    ) -> dict[str, str]:
        """Start the service if need be, wait until it answers, and return its templates' values."""
        here, spec = self._place, self._spec
        if not self._external and not here.process:
            await self._start(endpoints)
        self.process = here.process
        # What the world shares differs for each episode, so a kept service gets it in requests.
        own = {**environment.shared_values(endpoints), "model": endpoints.model}
        values = {**here.values, **own, "thread": thread}
        headers = variables.expanded(templates.filled(spec.headers, values), os.environ)
        http.headers.update({name: text.strip() for name, text in headers.items()})
        await self._wait_until_ready(http, *templates.filled([spec.url, spec.health], values))
        while self._recording.busy:
            await asyncio.sleep(_POLL_SECONDS)
        self._note_start_up_calls()
        return values

    def begin(self) -> None:
        """Start the episode's clock, just before the first message is sent."""
        here, recording = self._place, self._recording
        here.settled, here.quiet, here.case = False, self._quiet, recording.started.case.id
        recording.clock.release()

    async def settle(self, since: float) -> None:
        """Let a turn's late calls end, as they would while a person reads and types."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._recording.budget.seconds):
                await self._quiet.wait_for_quiet(self._recording, self._probing, since)

    async def await_late_calls(self) -> None:
        """Wait for its late calls. One that is stopped now may make its last ones as it exits."""
        here, process = self._place, self.process
        if not process or process.exit_code is None:
            await self._quiet.wait_for_quiet(self._recording, self._probing)
        here.settled = True
        here.last_call = time.monotonic() - (self._recording.now() - self._recording.last_call)
        if process and process.exit_code is not None:
            if not self._notes:
                self.note(f"after its answer, {describe_exit(process)}.")
            await self._places.stop_process(here)
        elif process and not self.kept:
            self._output = process.log  # What it says on being stopped would hide its last error.
            await self._places.stop_process(here)

    async def leave(self, client: ServiceClient | None) -> None:
        """Leave the place fit for the next episode."""
        here, recording = self._place, self._recording
        self._output = self._output or (self.process.log if self.process else "")
        if not here.settled:
            here.last_call = time.monotonic()
            if recording.concluded and recording.ended and recording.ended.detail == "seconds":
                here.missed(f"was still calling {recording.budget.seconds:g} s after its answer")
            if self._external and client:
                with suppress(TimeoutError):
                    await asyncio.wait_for(client.cancel(), 5)
            await self._places.stop_process(here)
        if tuple(recording.pack.values()) != recording.started.pack:
            here.listed = None  # It may have taken up the change.
        if self._external or here.process:
            here.earlier.add(recording)
        while self._quiet.missed:
            what, at = self._quiet.missed.pop(), recording.now()
            recording.add(
                OtherRequest(t=at, method="call", path=OUTSIDE_EPISODE, status=403, error=what)
            )

    def calls(self, kind: type) -> int:
        """Count the episode's events of one kind so far."""
        return sum(isinstance(event, kind) for event in self._recording.events())

    def note(self, text: str) -> None:
        """Put a line into the episode's log and into ours."""
        self._notes.append(text)
        log.warning("Mode %s: %s", self._name, text)

    def warn_once(self, text: str) -> None:
        """Log a warning about the mode, unless it has been given."""
        if (line := f"Mode {self._name}: {text}") not in self._places.warned:
            self._places.warned.add(line)
            log.warning("%s", line)

    def unusable(self, why: str) -> FairpairError:
        """A service that has worked before may only have stumbled, so its start is tried again."""
        kind = WorldError if self._name in self._places.answered else FairpairError
        said = f"\nIts log:\n{self.process.log or '(empty)'}" if self.process else ""
        at = place(self._cohort, "modes", self._name, "service")
        return kind(f"{at}: the service cannot be used: {why}.{said}")

    async def _choose_process(self) -> None:
        """Keep the place's process if it lives, and has listed this very pack to this mode."""
        here, started = self._place, self._recording.started
        owner = (self._name, self._probing)
        listed = (started.pack, self._recording.session.instructions)
        if (process := here.process) and here.owner == owner:
            url = templates.filled(self._spec.url, here.values)
            if process.exit_code is not None or not await listens(url):
                await asyncio.wait([process.exited], timeout=EXIT_SECONDS)
                self.note(f"between episodes, {describe_exit(process)}. It is started again.")
            elif here.listed != listed:
                self.warn_once("its kept service is started again whenever the tools change.")
            else:
                process.clear_log()
                return
        await self._places.stop_process(here)
        here.owner, here.listed = owner, listed
        here.token, here.earlier = self._recording.token, EarlierEpisodes()

    async def _await_idle(self) -> None:
        """Wait until a service that we cannot stop has given up an episode that was cut short."""
        here, limit = self._place, self._recording.budget.startup_seconds
        began = time.monotonic()
        while here.quiet and not here.settled:
            if time.monotonic() - began > limit:
                here.missed(f"went on calling for {limit:g} s after case {here.case} was stopped")
                return
            here.settled = time.monotonic() - here.last_call > here.quiet.window(self._probing)
            await asyncio.sleep(_POLL_SECONDS)

    async def _start(self, endpoints: Endpoints) -> None:
        here, recording, url = self._place, self._recording, self._spec.url
        if "port" not in templates.names_in(url) and await listens(url):
            raise self.unusable(
                f"something already answers at {url}. Stop it, use {{{{port}}}}, or take command "
                "out to measure what runs there"
            )
        if self.kept:
            listing = listing_like(recording.started, recording.session, here.token, here.refused)
            here.listing = listing
            standby = Standby(lambda: asyncio.sleep(0, listing), endpoints.model, here.refused)
            self._places.recorder.standbys[here.token] = standby
        self.process = here.process = ServiceProcess(self._program)
        here.settled = False
        await here.process.start(replace(endpoints, variables={}) if self.kept else endpoints)
        here.values = here.process.values

    async def _wait_until_ready(
        self, http: httpx.AsyncClient, url: str, health: str | None
    ) -> None:
        process, limit = self.process, self._recording.budget.startup_seconds
        advice = "Check url and health, or raise [budget] startup_seconds"
        if self._external and not self._cohort.stack.up:
            limit = min(limit, _USERS_OWN_SECONDS)
            advice = f"Start it with the URLs that `fairpair urls {self._cohort.path.name}` prints"
        began = time.monotonic()
        if process and self._place.settled:
            return
        while problem := await not_ready(http, url, health):
            if process and process.exit_code is not None:
                await asyncio.wait([process.exited], timeout=EXIT_SECONDS)
                raise self.unusable(f"it exited with code {process.exit_code} before it was ready")
            if time.monotonic() - began > limit:
                raise self.unusable(f"after {limit:g} s, {problem}. {advice}")
            if self._external:
                self.warn_once(f"{problem}. Waiting for up to {limit:g} s.")
            await asyncio.sleep(_POLL_SECONDS)

    def _is_foreign(self, messages: Sequence[Message]) -> bool:
        if case := self._place.earlier.continued_by(messages, self._recording):
            self._place.missed(f"called the model about case {case} during a later episode")
        return case is not None

    def _note_start_up_calls(self) -> None:
        models, tools = self.calls(ModelRequest), self.calls(ToolRequest)
        if models or tools:
            self._notes.append(f"as it started, it made {models} model and {tools} tool calls.")
            self.warn_once(
                "its service makes calls as it starts. They count in the episode that starts it, "
                "and the model calls are auxiliary."
            )


def describe_exit(process: ServiceProcess) -> str:
    """Say how a process ended, with its last line of output."""
    last = process.log.rpartition("\n")[2]
    how = (
        "closed its port" if process.exit_code is None else f"exited with code {process.exit_code}"
    )
    return f"the service {how}{': ' if last else ''}{last}"
