"""Executors that make a Prefect task of each episode, on this machine or on a Dask cluster."""

import gc
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

from prefect.context import TaskRunContext
from prefect.futures import PrefectFuture
from prefect.task_runners import TaskRunner

from fairpair.analysis.scores import EpisodeScore
from fairpair.runs.fan_out import Executor
from fairpair.runs.player import Played
from fairpair.runs.schedule import Slot
from fairpair.runs.workers.pool import ProcessPool
from fairpair.runs.workspace import Workspace
from fairpair.tasks.dask import dask_cluster
from fairpair.tasks.episode import EpisodeTaskRun, Plays, episode

# An episode that ends sooner reaches the UI when it has ended, which halves the server's work.
_ANNOUNCE_SECONDS = 5.0


@contextmanager
def executor_for(workspace: Workspace) -> Iterator[Executor]:
    """Start the executor that the cohort asks for."""
    stack = workspace.stack
    if address := stack.cohort.runner.dask:
        with dask_cluster(address, workspace.run.url) as (cluster, player, halt):
            yield _DaskExecutor(cluster, player, workspace, halt)
        return
    gc.freeze()  # A full collection of what Prefect and Great Expectations loaded stalls agents.
    pool = ProcessPool(stack, workspace.run.url, workspace.outbox.put, workspace.episodes_left)
    with ThreadPoolExecutor(stack.concurrency) as threads, pool:
        try:
            yield _LocalExecutor(threads, pool, workspace, pool.halt)
        except BaseException:
            stack.runner.cancel()  # Or leaving the threads would wait for every agent.
            raise
        finally:
            gc.unfreeze()


class _TaskExecutor(Executor):
    def __init__(self, player: Plays, workspace: Workspace, halt: Callable[[str], None]) -> None:
        self.concurrency = workspace.stack.concurrency
        self._player = player
        self._cohort = workspace.stack.cohort.name
        self._outbox = workspace.outbox
        self._halt = halt
        # Under the calling task, Prefect would keep each result, and send Dask its parameters.
        self._flow_context = copy_context()
        self._finished: SimpleQueue[Future[Played] | PrefectFuture[Played]] = SimpleQueue()

    def play(self, slots: Iterator[Slot]) -> Iterator[EpisodeScore]:
        in_flight = 0
        for slot in slots:
            self._submit(slot).add_done_callback(self._finished.put)
            if (in_flight := in_flight + 1) == self.concurrency:
                yield self._stored(self._next())
                in_flight -= 1
        for _ in range(in_flight):
            yield self._stored(self._next())

    def halt(self, reason: str) -> None:
        self._halt(reason)

    def _submit(self, slot: Slot) -> Future[Played] | PrefectFuture[Played]:
        raise NotImplementedError

    def _next(self) -> Played:
        return self._finished.get().result()

    def _stored(self, played: Played) -> EpisodeScore:
        if played.unstored:
            self._outbox.put(played.score.log, played.unstored)
        return played.score


class _DaskExecutor(_TaskExecutor):
    def __init__(self, runner: TaskRunner[Any], *common: Any) -> None:
        super().__init__(*common)
        self._runner = runner

    def _submit(self, slot: Slot) -> PrefectFuture[Played]:
        parameters = {"player": self._player, "cohort": self._cohort, **slot._asdict()}
        future: PrefectFuture[Played] = self._flow_context.run(
            self._runner.submit, episode, parameters
        )
        return future


class _LocalExecutor(_TaskExecutor):
    """Prefect's own thread pool keeps a record of every task that it ever ran."""

    def __init__(self, threads: ThreadPoolExecutor, *common: Any) -> None:
        super().__init__(*common)
        self._threads = threads
        self._unannounced: dict[Future[Played], tuple[float, EpisodeTaskRun]] = {}

    def _submit(self, slot: Slot) -> Future[Played]:
        step, context = TaskRunContext.get(), self._flow_context.copy()
        parent = step.task_run.id if step else None
        run = context.run(EpisodeTaskRun, self._player, self._cohort, slot, parent)
        future = self._threads.submit(context.run, run.play)
        self._unannounced[future] = time.monotonic() + _ANNOUNCE_SECONDS, run
        return future

    def _next(self) -> Played:
        while self._unannounced:
            oldest, (due, run) = next(iter(self._unannounced.items()))
            if (left := due - time.monotonic()) <= 0:
                del self._unannounced[oldest]
                run.announce()
                continue
            with suppress(Empty):
                future = self._finished.get(timeout=left)
                self._unannounced.pop(future, None)  # type: ignore[arg-type]
                return future.result()
        return super()._next()
