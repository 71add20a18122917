"""Samples how busy the harness and the machine are while an episode runs."""

import asyncio
import math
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
        began, last_call = time.monotonic(), recording.last_call
        await asyncio.sleep(_PERIOD_SECONDS)
        period = time.monotonic() - began
        if clock.ticking:
            clock.delays.woke_late(max(period - _PERIOD_SECONDS, 0.0))
        replied = recording.last_call != last_call
        own.sample(period, clock.ticking, not recording.busy, replied)
        world.sample(period, clock.ticking, bool(recording.calls_in_flight), replied)


class _Side:
    """The agent's processes, or the world's."""

    def __init__(self, roots: Callable[[], Sequence[int]], total: CpuWait) -> None:
        self._roots = roots
        self._total = total
        self._queue = RunQueue()
        self._counting = self._at_work = False
        # Since the last reading: whether it has only waited for a whole period, and the others.
        self._rested, self._may_have_worked = False, 0.0

    def sample(self, period: float, on_clock: bool, at_work: bool, replied: bool) -> None:
        """Take in a period: whether it ended with this side at work, and any call ended in it."""
        worked, self._at_work = at_work or self._at_work, at_work
        if worked or replied:
            self._may_have_worked += period
        else:
            self._rested = True
        # The kernel's counts add up, so a side that only waits can be read later, for less CPU.
        if on_clock == self._counting and not (on_clock and worked):
            return
        found = self._queue.since_last(self._roots())
        if self._counting:
            # A wait for a core while the other side is at work holds nothing up.
            most = self._may_have_worked if self._rested else math.inf
            self._total.ran += found.ran
            self._total.longest += min(found.longest, most)
            self._total.total += min(found.total, most)
        self._counting, self._rested, self._may_have_worked = on_clock, False, 0.0
