"""Episodes on a Dask cluster, where each worker starts a stack of its own."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import attrs

from fairpair.providers.http import RateLimiter
from fairpair.runs.player import Played, Player
from fairpair.runs.schedule import Slot
from fairpair.runs.tally import Tally
from fairpair.runs.workers.joining import joined_stack
from fairpair.spec.load import load_cohort
from fairpair.store.run_folder import RunFolder, episode_folder
from fairpair.system import network
from fairpair.system.errors import FairpairError, StoreError, WorldError

_NEEDS = (
    "Each Dask worker needs the same fairpair, the cohort's folder at the same path, the key "
    "variables, the store and the Prefect server."
)


@attrs.frozen
class RemotePlayer:
    """Names a run to a Dask worker. `workers` of them divide the providers' rate limits."""

    url: str
    workers: int

    def play(self, slot: Slot, last_try: bool) -> Played:
        """Play one episode on the worker that this runs on, unless it is stored already."""
        from distributed import get_client, get_worker

        run, player = self._stack_on(worker := get_worker()).start()
        # Dask repeats a task whose worker died, even after the episode was stored.
        tally = Tally()
        with suppress(StoreError):
            tally.read(run, player.classes, episode_folder(*slot))
        if tally.is_done(slot):
            return Played(tally.counted[slot])
        # The scheduler outlives a worker, so it keeps the name of the one that plays each episode.
        scheduler: Any = get_client()
        key = [self.url, episode_folder(*slot)]
        if scheduler.get_metadata(key, None) is not None:
            with suppress(StoreError):
                player.store_unrecorded(slot)
        scheduler.set_metadata(key, worker.id)
        try:
            return player.play(slot, last_try)
        except WorldError:  # No agent has acted, and the task's retry may go to any worker.
            scheduler.set_metadata(key, None)
            raise

    async def prepare(self, api: str, dask_worker: Any) -> str | None:
        """Start a worker's stack, and return what the worker lacks, if anything."""
        await self.release(dask_worker)  # A killed flow may have left one.
        try:
            await asyncio.to_thread(self._stack_on(dask_worker).start)
        except FairpairError as error:
            return str(error)
        return await asyncio.to_thread(_server_problem, api)

    async def halt(self, reason: str, dask_worker: Any) -> None:
        """End the episodes that run on a worker."""
        stack = self._stack_on(dask_worker)
        await asyncio.to_thread(lambda: stack.start()[1].halt(reason))

    async def release(self, dask_worker: Any) -> None:
        """Stop a worker's stack."""
        if stack := dask_worker.extensions.pop(self.url, None):
            await asyncio.to_thread(stack.cleanup.close)

    def _stack_on(self, worker: Any) -> "_WorkerStack":
        stack: _WorkerStack = worker.extensions.setdefault(self.url, _WorkerStack(self))
        return stack


class _WorkerStack:
    """Starts on first use, since a worker may join in the middle of a run."""

    def __init__(self, remote: RemotePlayer) -> None:
        self.cleanup = ExitStack()
        self._remote = remote
        self._started: tuple[RunFolder, Player] | None = None
        self._lock = threading.Lock()

    def start(self) -> tuple[RunFolder, Player]:
        with self._lock:
            if self._started is None:
                run = RunFolder.existing(self._remote.url)
                manifest = run.manifest()
                cohort = load_cohort(manifest.cohort_path, manifest.overrides)
                limiter = RateLimiter(self._remote.workers)
                joining = joined_stack(cohort, run.url, manifest.fingerprint, limiter)
                stack = self.cleanup.enter_context(joining)
                self._started = run, Player(stack, run.folder.write)
            return self._started


@contextmanager
def dask_cluster(
    address: str, run: str
) -> Iterator[tuple[Any, RemotePlayer, Callable[[str], None]]]:
    """Connect to a cluster whose workers all have what the run needs, and give its task runner."""
    from prefect.settings import get_current_settings
    from prefect_dask.task_runners import DaskTaskRunner

    with DaskTaskRunner(address=address, client_kwargs={"timeout": 15}) as runner:
        try:
            client: Any = runner.client
            client.wait_for_workers(1, timeout=60)
        except (OSError, TimeoutError) as error:
            raise FairpairError(f"[runner] dask: no worker at {address}: {error}") from None
        player = RemotePlayer(run, len(client.nthreads()))
        try:
            client.set_metadata(run, {})  # A killed flow may have left some.
            _check_workers(client, player, str(get_current_settings().api.url))
            yield runner, player, lambda why: client.run(player.halt, why, on_error="ignore")
        finally:
            with suppress(Exception):  # The cluster may be what failed.
                client.run(player.release, on_error="ignore")
                client.set_metadata(run, {})


def _check_workers(client: Any, player: RemotePlayer, api: str) -> None:
    try:
        problems = client.run(player.prepare, api)
    except Exception as error:
        raise FairpairError(f"A Dask worker cannot run fairpair: {error}. {_NEEDS}") from None
    for worker, problem in problems.items():
        if problem:
            raise FairpairError(f"The Dask worker {worker} is not ready: {problem}\n{_NEEDS}")


def _server_problem(api: str) -> str | None:
    import httpx

    try:
        with httpx.Client(mounts=network.DIRECT) as client:
            client.get(f"{api}/health")
    except httpx.HTTPError as error:
        return f"it cannot reach the Prefect server at {api}: {error}. Set PREFECT_API_URL."
    return None
