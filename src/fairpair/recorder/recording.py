"""One episode as the recorder holds it: its events, its budget and its end."""

import asyncio
import itertools
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from fairpair.events import (
    Ended,
    EndReason,
    Event,
    Message,
    ModelResponse,
    OtherRequest,
    Started,
    Tool,
    ToolResponse,
)
from fairpair.providers.prefixes import PrefixParser
from fairpair.providers.provider import Provider
from fairpair.recorder.playback import Playback
from fairpair.spec.mode import Budget
from fairpair.system import globs
from fairpair.system.clock import Clock
from fairpair.worlds.base import Session

T = TypeVar("T")

REPLY_GRACE_SECONDS = 30.0
CALL_GRACE_SECONDS = 5.0


class Recording:
    """Collects one episode's events. Once the agent runs, only the recorder's loop touches it."""

    def __init__(
        self,
        started: Started,
        session: Session,
        provider: Provider | None,
        budget: Budget,
        removed_tools: tuple[str, ...],
        other_providers: Mapping[str, Provider] | None = None,
        halt: "Halt | None" = None,
    ) -> None:
        self.token = secrets.token_hex(16)
        self.started = started
        self.session = session
        self.provider = provider
        self.other_providers = other_providers or {}
        self.budget = budget
        self.halt = halt or Halt()
        self.clock = Clock(budget.seconds)
        self.pack: dict[str, Tool] = {tool.name: tool for tool in started.pack or ()}
        self.descriptions: Mapping[str, str] = {}  # for the tools that the world lists later
        self.denied = started.denied_tools
        self.hidden = started.hidden_tools
        self.removed_tools = removed_tools  # denied, and so left out of the pack
        self.tokens = 0
        self.ended: Ended | None = None
        self.concluded: Ended | None = None  # how a service answered, while its late calls go on
        self.last_call = 0.0  # when a model or a tool last replied
        # Whether a request with these messages is a kept service's work on an earlier episode.
        self.is_foreign: Callable[[Sequence[Message]], bool] | None = None
        self.playback: Playback | None = None  # in a replay
        self.requests = PrefixParser()
        self.one_call_at_a_time = asyncio.Lock()
        self.replies_in_flight: set[asyncio.Future[None]] = set()
        self.calls_in_flight: set[asyncio.Future[None]] = set()
        self.handlers: set[asyncio.Task[object]] = set()
        self._events: list[Event] = [started]
        self._began = time.monotonic()
        self._turn_began: float | None = 0.0  # None while the user is writing
        self._ids = itertools.count(1)
        self._model_calls = 0
        self._given_back = 0.0  # seconds of delay, as last worked out
        self._seen: dict[object, object] = {}

    def now(self) -> float:
        """Return the seconds since the episode began."""
        return round(time.monotonic() - self._began, 6)

    def next_id(self) -> int:
        """Return an id that joins a request to its response."""
        return next(self._ids)

    def add(self, event: Event) -> None:
        """Add an event to the log."""
        self._events.append(event)
        sent = isinstance(event, OtherRequest) and event.method != "GET"  # no health check
        if sent or isinstance(event, ModelResponse | ToolResponse):
            self.last_call = event.t

    @property
    def busy(self) -> bool:
        """Whether a call of a model or a tool is in flight."""
        return bool(self.replies_in_flight or self.calls_in_flight)

    def events(self) -> list[Event]:
        """Return the log so far, in order of time."""
        # A stream is dated by its last byte, which may come before its connection closes.
        events = [*self._events, *filter(None, [self.ended])]
        return sorted(events, key=lambda event: event.t)

    def shared(self, value: T) -> T:
        """Return the first value that equals this one, so that a long history is held once."""
        return self._seen.setdefault(value, value)  # type: ignore[return-value]

    def is_denied(self, tool: str) -> bool:
        """Whether the cohort denies a tool of this name."""
        return globs.matches_in_any_case(tool, self.denied)

    def is_hidden(self, tool: str) -> bool:
        """Whether the mode hides a tool of this name from its model."""
        return globs.matches_in_any_case(tool, self.hidden)

    @contextmanager
    def between_turns(self) -> Iterator[None]:
        """Mark a wait for the user, after which the agent's start-up time begins anew."""
        self._turn_began = None
        try:
            yield
        finally:
            self._turn_began = self.now()

    def conclude(self, reason: EndReason, detail: str = "", answer: str = "") -> None:
        """Note that a service has answered or failed. Its time stops, and its calls still count."""
        if self.ended is None:
            self.check_time()
            self.concluded = (
                None if self.ended else replace(self._end(reason, detail), answer=answer)
            )

    def end(self, reason: EndReason, detail: str = "") -> None:
        """End the episode, unless it has ended already."""
        if self.ended is None:
            self.ended = self._end(reason, detail)
            if done := self.concluded:
                cut = replace(done, t=self.ended.t, reason=reason, detail=detail)
                self.ended = done if reason == done.reason else cut
            self.clock.stopped.set()

    def _end(self, reason: EndReason, detail: str) -> Ended:
        timing = self.clock.timing()
        if detail == "seconds":  # It had at least its budget, whatever is unsure.
            timing = replace(timing, seconds=min(timing.seconds, self.budget.seconds), unsure=0.0)
        return Ended(
            t=self.now(),
            reason=reason,
            detail=detail,
            seconds=round(timing.seconds, 6),
            harness_seconds=round(timing.harness, 6),
            unsure_seconds=round(timing.unsure, 6),
        )

    def check_time(self) -> None:
        """End the episode if its time is up. Call it before serving the agent anything.

        A service has as long again for its late calls, and a wait for its silence is ours.
        """
        if self.concluded and not self.busy:
            return
        if self._seconds_left() <= 0:
            self.end("budget", "seconds")

    def _seconds_left(self) -> float:
        before = (self.concluded and self.concluded.seconds) or 0.0
        left = before + self.budget.seconds - self.clock.seconds()
        if left + self._given_back <= 0:
            # The agent has the benefit of the doubt, up to its budget again.
            timing = self.clock.timing()
            self._given_back = timing.harness + min(timing.unsure, self.budget.seconds)
        return left + self._given_back

    def admit_model_call(self) -> bool:
        """Count a model call, or end the episode if its budget is spent."""
        if self.budget.model_calls and self._model_calls >= self.budget.model_calls:
            self.end("budget", "model_calls")
        elif self.budget.tokens and self.tokens >= self.budget.tokens:
            self.end("budget", "tokens")
        self._model_calls += 1
        return self.ended is None

    async def until_ended(self) -> None:
        """Wait until the episode has ended, and end it when its time is up.

        While a provider is silent, that is left open: a stall gives the agent its time back.
        """
        while self.ended is None:
            if self.clock.held or self._turn_began is None:
                left = 0.05
            elif self.clock.running:
                left = self._seconds_left()
                if not self.clock.waits:
                    self.check_time()
            elif (left := self._turn_began + self.budget.startup_seconds - self.now()) <= 0:
                limit = self.budget.startup_seconds
                self.end("crash", f"no request in its start-up time of {limit:g} s")
            with suppress(TimeoutError):
                async with asyncio.timeout(min(max(left, 0.02), self.budget.seconds, 1.0)):
                    await self.clock.stopped.wait()

    async def drain(self) -> None:
        """Let what is in flight finish, since usage comes with the reply; then drop the rest."""
        assert self.ended is not None
        # Only the end of a silence tells a slow model from a stall, which the agent gave up on.
        undecided = self.ended.reason in ("finished", "crash") or self.ended.detail == "seconds"
        if undecided and self.clock.waits:
            await asyncio.wait(self.clock.waits)
        if self.replies_in_flight:
            await asyncio.wait(self.replies_in_flight, timeout=REPLY_GRACE_SECONDS)
        if self.calls_in_flight:
            await asyncio.wait(self.calls_in_flight, timeout=CALL_GRACE_SECONDS)
        for handler in self.handlers:
            handler.cancel()


class Halt:
    """Ends all the episodes that share it, once an account or a set-up is found to be wrong."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._recordings: set[Recording] = set()

    def stop_all(self, reason: str) -> None:
        """End the episodes that are running, and those that start later. The first reason holds."""
        self.reason = self.reason or reason
        for recording in self._recordings:
            recording.end("provider_error", self.reason)

    @contextmanager
    def watching(self, recording: Recording) -> Iterator[None]:
        """Include an episode for as long as the block runs, unless it has no model."""
        if recording.provider:
            self._recordings.add(recording)
        if self.reason:
            self.stop_all(self.reason)
        try:
            yield
        finally:
            self._recordings.discard(recording)
