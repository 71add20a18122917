"""The one place of the services that the user or `[stack] up` starts."""

import asyncio
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from fairpair.agents import environment
from fairpair.agents.prompts import policy_of
from fairpair.episode import addresses, world_calls
from fairpair.episode.prepare.packs import split_pack
from fairpair.episode.services.places import Place
from fairpair.events import Started
from fairpair.recorder.recording import Recording
from fairpair.recorder.server import Recorder
from fairpair.recorder.standby import Standby, listing_like
from fairpair.spec.case import Case
from fairpair.spec.cohort import Cohort
from fairpair.system import network, threads
from fairpair.system.errors import WorldError
from fairpair.worlds import World
from fairpair.worlds.relay import Relay

_RETRY_SECONDS = 0.25


class ExternalPlace:
    """Lists the first case's pack at the fixed URLs, from the moment that the recorder runs."""

    def __init__(
        self,
        cohort: Cohort,
        recorder: Recorder,
        world: World,
        cases: Sequence[Case],
        start_world: Callable[[], object],
    ) -> None:
        self.place = Place()
        self.patient = True  # while hooks run, which may be starting the world's servers too
        self._cohort = cohort
        self._recorder = recorder
        self._world = world
        self._case = cases[0]
        self._start_world = start_world
        self._is_used = bool(addresses.external_modes(cohort))
        self._making = threading.Lock()

    @contextmanager
    def prepared(self) -> Iterator[dict[str, str]]:
        """Stand by at the URLs, write the `[stack]` files, and give the templates' values."""
        cohort, place = self._cohort, self.place
        if self._is_used:
            place.token = addresses.fixed_token(cohort)
        port, model = self._recorder.port, addresses.external_model(cohort)
        endpoints = addresses.endpoints_at(port, place.token, model, self._world.servers)
        endpoints = endpoints.through(cohort.recorder.host)
        self._recorder.standbys[place.token] = Standby(self._listed, endpoints.model, place.refused)
        with tempfile.TemporaryDirectory(prefix="fairpair-") as name, network.free_port() as free:
            place.values = environment.template_values(endpoints, Path(name), free)
            policy = policy_of(cohort, self._world.policy())
            environment.write_files(
                cohort.stack.files, cohort.folder, endpoints, place.values, policy
            )
            try:
                yield place.values
            finally:
                self.patient = False
                self._recorder.standbys.pop(place.token, None)

    def list_now(self) -> None:
        """Read the world's lists before any episode, since opening a session may reset it."""
        if self._is_used:
            self._list()
        else:
            self._recorder.standbys.pop(self.place.token)  # No episode will ever be there.

    async def _listed(self) -> Recording:
        while self.place.listing is None:
            try:
                await asyncio.wrap_future(threads.in_thread(self._list))
            except WorldError:
                if not self.patient:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
        return self.place.listing

    def _list(self) -> None:
        place = self.place
        with self._making, world_calls.blamed("the world did not start"):
            if place.listing is None:
                self._start_world()
                with closing(self._world.open(self._case)) as session:
                    pack = split_pack(self._cohort, session.tools())[0]
                    started = Started(case=self._case, mode="", shape="single", pack=pack)
                    place.listing = listing_like(
                        started, session, place.token, place.refused, self._preview
                    )

    def _preview(self) -> Relay | None:
        """It opens a session, which could reset the world under an episode."""
        return None if self.place.quiet else self._world.mcp_relay(self._case)
