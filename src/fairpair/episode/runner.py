"""Runs one episode: opens the world, lets the agent act through the recorder, asks the judge."""

import asyncio
import threading
import time
from collections.abc import Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Self

from fairpair.agents.base import Agent, AgentCrash, Endpoints, OutputFlood
from fairpair.episode import world_calls
from fairpair.episode.addresses import endpoints_at
from fairpair.episode.dialogue import RecordedDialogue, User
from fairpair.episode.load_watch import watch_load
from fairpair.episode.prepare.packs import described, split_pack
from fairpair.episode.resets import ResetTest
from fairpair.episode.rubric import with_grade
from fairpair.episode.services.agent import ServiceAgent
from fairpair.events import Ended, Event, Started, dump_log, load_log
from fairpair.events.redact import redact
from fairpair.providers.client import ModelError
from fairpair.providers.provider import Provider
from fairpair.recorder.playback import Playback
from fairpair.recorder.recording import Halt, Recording
from fairpair.recorder.server import Recorder
from fairpair.spec.cohort import Cohort
from fairpair.spec.mode import Budget
from fairpair.system.errors import FairpairError, Interrupted, WorldError
from fairpair.system.threads import LoopThread
from fairpair.worlds import Session, World


@dataclass(frozen=True, slots=True)
class Episode:
    """One case, mode and trial, with the agent, the world and the provider that play it."""

    started: Started  # the log's first event, less what only the world can tell
    agent: Agent
    world: World
    provider: Provider | None  # None for a control, which has no model
    budget: Budget
    grader: Provider | None = None
    test_reset: bool = False
    other_providers: Mapping[str, Provider] = field(default_factory=dict)  # `[providers]`
    descriptions: Mapping[str, str] = field(default_factory=dict)  # served for the world's
    halt: Halt = field(default_factory=Halt)  # A run's episodes share one.
    playback: Playback | None = None  # answers in the providers' place, in a replay
    user: User | None = None  # None unless it is a conversation

    def on_session(self, session: Session) -> Self:
        """Return the same episode on a session that is already open, with no grader."""
        return replace(self, world=world_calls.OpenedWorld(session), grader=None)


class EpisodeRunner:
    """Runs episodes from any number of threads. Agents and the recorder share `loop`."""

    def __init__(
        self, cohort: Cohort, loop: LoopThread, recorder: Recorder, servers: tuple[str, ...] = ()
    ) -> None:
        self._servers = servers
        self._cohort = cohort
        self._loop = loop
        self._recorder = recorder
        self._exclusive = threading.Lock()
        self._acting: set[asyncio.Task[object]] = set()
        self._cancelled = False

    def run(self, episode: Episode) -> list[Event]:
        """Return the episode's log, as it is stored. Raises WorldError if the world won't start."""
        world, spec = episode.world, self._cohort.world
        with (
            self._exclusive if world.exclusive else nullcontext(),
            episode.agent.placed() if isinstance(episode.agent, ServiceAgent) else nullcontext(),
        ):
            self._check_running()
            reset = ResetTest(world, spec, episode.started) if episode.test_reset else None
            with ExitStack() as cleanup:
                recording = self._open(episode, cleanup)
                recording.playback = episode.playback
                try:
                    answer = self._loop.run(self._act(episode, recording))
                except CancelledError:
                    raise Interrupted from None
                events = world_calls.events_of(recording)
                if not episode.started.judge_by_expectations:
                    events.append(world_calls.judge(recording, events, answer, spec.judge))
                if reset and reset.applies:
                    reset.see_end(recording.session, events)
            if reset and reset.applies:
                events.append(reset.finish(recording.now()))
        self._check_running()  # A judge that our own teardown broke has found nothing.
        on_tape = episode.playback and not episode.playback.live
        # An episode that finished before a halt is still owed its verdict.
        due = not episode.halt.reason or (spec.judge and spec.judge.rubric)
        if episode.grader and due and not on_tape:
            # Masked first, since the grader may be at a provider that the agent never calls.
            shown = self._as_stored(events)
            events = self._loop.run(with_grade(shown, spec.judge, episode.grader, recording.now()))
        return self._as_stored(events)

    def unstarted(self, episode: Episode, error: WorldError) -> list[Event]:
        """Return the log of an episode whose world never came up."""
        ended = Ended(t=0.0, reason="world_error", detail=str(error))
        return self._as_stored([_dated(episode.started), ended])

    def unrecorded(self, episode: Episode) -> list[Event]:
        """Return the log of an episode that was being played in a process which died."""
        detail = "The worker process that played it died."
        ended = Ended(t=0.0, reason="world_error", detail=detail, unrecorded=True)
        return self._as_stored([_dated(episode.started), ended])

    def halt(self, halt: Halt, reason: str) -> None:
        """Set off a halt from any thread."""

        async def stop_all() -> None:
            halt.stop_all(reason)

        self._loop.run(stop_all())

    def cancel(self) -> None:
        """Stop every agent. Their episodes, and later ones, raise Interrupted."""

        async def stop_all() -> None:
            for task in self._acting:
                task.cancel()
            await asyncio.gather(*self._acting, return_exceptions=True)

        if not self._cancelled:
            self._cancelled = True
            self._loop.run(stop_all())

    def _open(self, episode: Episode, cleanup: ExitStack) -> Recording:
        case, seconds = episode.started.case, self._cohort.world.startup_seconds
        with world_calls.blamed(f"the world did not start for case {case.id}"):
            session = world_calls.within(seconds, lambda: episode.world.open(case))
            cleanup.callback(world_calls.close, session)
            tools, digest = world_calls.within(seconds, lambda: (session.tools(), session.digest()))
            pack, denied = split_pack(self._cohort, tools)
        started = replace(episode.started, pack=pack, fresh=session.fresh, state_digest=digest)
        started = _dated(described(started, episode.descriptions))
        provider, others, halt = episode.provider, episode.other_providers, episode.halt
        recording = Recording(started, session, provider, episode.budget, denied, others, halt)
        recording.descriptions = episode.descriptions
        return recording

    async def _act(self, episode: Episode, recording: Recording) -> str:
        """Run the agent until it answers, fails, or the recorder ends the episode."""
        self._check_running()
        task = asyncio.current_task()
        assert task is not None
        self._acting.add(task)
        task.add_done_callback(self._acting.discard)
        agent = episode.agent
        async with agent.attending(recording) if isinstance(agent, ServiceAgent) else nullcontext():
            answer = await self._record(episode, recording)
        assert recording.ended is not None
        answer = answer or recording.ended.answer  # A budget may end a service's late calls.
        recording.ended = replace(recording.ended, answer=answer, log=agent.log)
        return answer

    async def _record(self, episode: Episode, recording: Recording) -> str:
        model = episode.provider.model if episode.provider else None
        dialogue = RecordedDialogue(episode.user, recording) if episode.user else None
        endpoints = replace(
            endpoints_at(self._recorder.port, recording.token, model, self._servers),
            instruction=episode.started.case.instruction,
            variables=world_calls.shared_variables(recording.session),
            dialogue=dialogue,
        )
        with self._recorder.serving(recording), episode.halt.watching(recording):
            watch = asyncio.create_task(watch_load(episode.agent, recording))
            agent = asyncio.create_task(_run(episode.agent, endpoints, dialogue))
            tasks = [agent, asyncio.create_task(recording.until_ended()), watch]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                recording.check_time()
                answer = "" if recording.ended else _answer(agent, recording)
            finally:
                for each in tasks:
                    each.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            await recording.drain()
        return answer or (dialogue.last_reply if dialogue else "")

    def _check_running(self) -> None:
        if self._cancelled:
            raise Interrupted

    def _as_stored(self, events: list[Event]) -> list[Event]:
        masked = redact(events, self._cohort.world.secret_keys)
        return load_log(dump_log(masked))


async def _run(agent: Agent, endpoints: Endpoints, dialogue: RecordedDialogue | None) -> str:
    first = await dialogue.opening() if dialogue else endpoints.instruction
    return "" if first is None else await agent.run(replace(endpoints, instruction=first))


def _dated(started: Started) -> Started:
    return replace(started, at=datetime.now(UTC).isoformat(), utc_offset=time.localtime().tm_gmtoff)


def _answer(agent: asyncio.Task[str], recording: Recording) -> str:
    """End the episode as the finished agent did, and return its answer if it gave one."""
    error = agent.exception()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if error is None:
        recording.end("finished")
        return agent.result()
    if isinstance(
        error, FairpairError
    ):  # Its sandbox or its service never came up, so the agent did not run.
        raise error
    if isinstance(error, OutputFlood):
        recording.end("limit", str(error))
    else:
        kind = "" if isinstance(error, AgentCrash | ModelError) else f"{type(error).__name__}: "
        recording.end("crash", f"{kind}{error}")
    return ""
