"""Samples how busy the harness and the machine are while an episode runs."""

import asyncio
import time
from collections.abc import Callable, Sequence

from fairpair.agents.base import Agent
from fairpair.recorder.recording import Recording
from fairpair.system.delays import CpuWait
from fairpair.system.run_queue import RunQueue

_PERIOD_SECONDS = 0.1


async def watch_load(agent: Agent, recording: Recording) -> None:
    """Give the episode's clock the lateness of our timers, and its processes' waits for a core."""
    clock, relay = recording.clock, recording.session.mcp_relay
    clock.delays.agent_is_ours = agent.in_process
    own = _Side(lambda: agent.process_ids, clock.delays.agent_cpu)
    world = _Side(lambda: relay.process_ids if relay else (), clock.delays.world_cpu)
    while True:
        due = time.monotonic() + _PERIOD_SECONDS
        await asyncio.sleep(_PERIOD_SECONDS)
        if clock.ticking:
            clock.delays.woke_late(max(time.monotonic() - due, 0.0))
        own.sample(clock.ticking, at_work=not recording.busy)
        world.sample(clock.ticking, at_work=bool(recording.calls_in_flight))


class _Side:
    """The agent's processes, or the world's."""

    def __init__(self, roots: Callable[[], Sequence[int]], total: CpuWait) -> None:
        self._roots = roots
        self._total = total
        self._queue = RunQueue()
        self._counting = False

    def sample(self, on_clock: bool, at_work: bool) -> None:
        # The kernel's counts add up, so a side that only waits can be read later, for less CPU.
        if on_clock == self._counting and not (on_clock and at_work):
            return
        found = self._queue.since_last(self._roots())
        if self._counting:
            self._total.ran += found.ran
            self._total.longest += found.longest
            self._total.total += found.total
        self._counting = on_clock
