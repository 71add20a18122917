"""An agent's turn: it runs until it answers, fails, or the recorder ends the episode."""

import asyncio
from collections.abc import Awaitable

from fairpair.agents.endpoints import AgentCrash, OutputFlood
from fairpair.recorder.recording import Recording


async def act(recording: Recording, agent: Awaitable[str]) -> str:
    """The agent's answer, or "" if it gave none. Nothing of it runs afterwards."""
    running = asyncio.ensure_future(agent)
    watchers = [asyncio.create_task(c) for c in (recording.watch_clock(), recording.over.wait())]
    try:
        await asyncio.wait([running, *watchers], return_when=asyncio.FIRST_COMPLETED)
        return "" if recording.ended else _answer(running, recording)
    finally:
        for task in (running, *watchers):
            task.cancel()
        await asyncio.gather(running, *watchers, return_exceptions=True)


def _answer(finished: asyncio.Future[str], recording: Recording) -> str:
    error = finished.exception()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if error is None:
        recording.end("finished")
        return finished.result()
    if isinstance(error, OutputFlood):
        recording.end("limit", str(error))
    else:
        kind = "" if isinstance(error, AgentCrash) else f"{type(error).__name__}: "
        recording.end("crash", f"{kind}{error}")
    return ""
