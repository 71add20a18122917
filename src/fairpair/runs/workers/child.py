"""A worker process's program. It plays and scores episodes, and the run's process stores them."""

import asyncio
import gc
import logging
import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from multiprocessing.connection import Connection

from fairpair.episode.stack import Stack
from fairpair.providers.http import RateLimiter
from fairpair.runs.player import Played, Player
from fairpair.runs.schedule import Slot
from fairpair.runs.workers.joining import joined_stack
from fairpair.system.channel import Channel
from fairpair.system.errors import FairpairError


class _AskingLimiter(RateLimiter):
    """Takes each turn from the limiter of the run's process, whose clock is ours too."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    async def turn(self, provider: str, per_minute: float) -> float:
        turn: float = await asyncio.wrap_future(self._channel.ask("reserve", provider, per_minute))
        return turn


class _LogForwarder(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        self._channel.tell("log", record.name, record.levelno, self.format(record))


class _Stop(Exception):
    pass


def _serve(channel: Channel, stack: Stack) -> None:
    player = Player(stack, None, tests_reset=False, on_halt=partial(channel.tell, "halt"))

    def play(slot: Slot, last_try: bool) -> Future[Played]:
        return threads.submit(player.play, slot, last_try)

    def stop() -> None:
        stack.runner.cancel()  # First, or an agent could fail for want of a turn.
        raise _Stop

    with ThreadPoolExecutor(stack.concurrency) as threads, suppress(_Stop):
        channel.tell("ready")
        channel.serve({"play": play, "halt": player.halt, "stop": stop})
        stop()  # The run's process is gone.


def _main(connection: Connection) -> None:
    with closing(Channel(connection)) as channel, ExitStack() as cleanup:
        environment, cohort, run, fingerprint, policy = connection.recv()
        os.environ.clear()
        os.environ.update(environment)
        logging.getLogger().addHandler(logging.NullHandler())  # The run has said all this.
        try:
            joining = joined_stack(cohort, run, fingerprint, _AskingLimiter(channel))
            stack = cleanup.enter_context(joining)
        except FairpairError as error:
            sys.exit(str(error))
        if stack.policy != policy:  # The fingerprint has it only for built-in agents.
            sys.exit("the policy file has changed since the run started")
        logging.getLogger().addHandler(_LogForwarder(channel))
        logging.getLogger("fairpair").setLevel(logging.INFO)
        logging.captureWarnings(True)
        gc.freeze()
        _serve(channel, stack)


if __name__ == "__main__":
    os.set_inheritable(descriptor := int(sys.argv[1]), False)
    _main(Connection(descriptor))
