"""A cohort's world, providers and recorder, started once for all its episodes."""

import logging
import secrets
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Self

from fairpair.agents.base import Agent
from fairpair.agents.built_in import BuiltInAgent
from fairpair.agents.command import CommandAgent
from fairpair.agents.program import Program
from fairpair.agents.prompts import policy_of, prompts_for
from fairpair.agents.sandbox import Sandbox
from fairpair.episode import world_calls
from fairpair.episode.addresses import external_modes, recorder_port
from fairpair.episode.prepare import keys
from fairpair.episode.prepare.cases import choose_cases
from fairpair.episode.prepare.fingerprint import IN_CONVERSATION, fingerprint
from fairpair.episode.prepare.packs import check_descriptions, check_packs
from fairpair.episode.prepare.sandbox_paths import hidden_paths, needed_paths
from fairpair.episode.prepare.template_checks import check_templates, near_misses
from fairpair.episode.providers import Providers
from fairpair.episode.runner import Episode, EpisodeRunner
from fairpair.episode.services.agent import ServiceAgent
from fairpair.episode.services.checks import check_services
from fairpair.episode.services.external import ExternalPlace
from fairpair.episode.services.places import Places
from fairpair.episode.side_call import SideReply, ask_about
from fairpair.episode.simulated_user import user_for
from fairpair.events import Event, Started, Tool
from fairpair.providers.http import RateLimiter
from fairpair.providers.prices import load_prices
from fairpair.recorder.server import Recorder
from fairpair.spec.case import Case
from fairpair.spec.cohort import Cohort
from fairpair.spec.descriptions import descriptions_of
from fairpair.spec.load import place
from fairpair.spec.manifest import Fingerprint, digest_of
from fairpair.spec.mode import BUILT_IN_AGENTS
from fairpair.spec.models import ModelSpec
from fairpair.spec.pricing import model_tables
from fairpair.system.collector import collector_relaxed
from fairpair.system.errors import FairpairError
from fairpair.system.folders import cache_folder
from fairpair.system.threads import LoopThread
from fairpair.worlds import make_world
from fairpair.worlds.mcp import McpWorld

log = logging.getLogger(__name__)


class Stack:
    """Builds a cohort's episodes. Making one only reads files; entering it starts everything.

    `limiter` keeps the providers' rate limits, where other processes share them. `run` is the URL
    of the run's folder, and `earlier` the fingerprint that is stored there already. `hooks` takes
    the values of the templates, and runs after the recorder has started and before the world.
    """

    def __init__(
        self,
        cohort: Cohort,
        limiter: RateLimiter | None = None,
        run: str | None = None,
        earlier: Fingerprint | None = None,
        hooks: Callable[[Mapping[str, str]], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        keys.read_variables(cohort)
        check_templates(cohort)
        check_services(cohort)
        self.cohort = cohort
        self.echo: Callable[[bytes], None] | None = None  # gets the output of agents' programs
        self._hooks = hooks
        self._world_lock = threading.Lock()
        self._tools: dict[str, Tool] | None = None
        self._run = run
        self._earlier = earlier
        # Named after the run, so that a resumed run finds what its agents remembered.
        self._memories = cache_folder() / "memory" / digest_of(run or secrets.token_hex())
        self.world = make_world(cohort)
        self._chosen = choose_cases(cohort, self.world)
        self.cases = self._chosen.cases
        self.concurrency = (
            1 if self.world.exclusive or external_modes(cohort) else cohort.concurrency
        )
        self._world_policy = self.world.policy()
        policy = self.policy = policy_of(cohort, self._world_policy)
        self._prompts = {name: prompts_for(mode, policy) for name, mode in cohort.modes.items()}
        given = {name: descriptions_of(cohort, name) for name in cohort.modes}
        self.descriptions = defaultdict[str, dict[str, str]](dict, given)
        talking = cohort.modes if any(case.is_conversation for case in self.cases) else {}
        for name, mode in talking.items():
            self._prompts[name + IN_CONVERSATION] = prompts_for(mode, policy, talking=True)
        self.limiter = limiter or RateLimiter()
        self._providers = Providers(self.cases, self.limiter, cohort.folder)

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            for warning in near_misses(self.cohort, self.world.servers):
                log.warning("%s", warning)
            load_prices(model_tables(self.cohort).values())
            cleanup.enter_context(collector_relaxed())
            loop = self._loop = LoopThread("fairpair-recorder")
            cleanup.callback(loop.close)
            if isinstance(self.world, McpWorld):
                self.world.recorder_loop = loop
            if not self._run:
                cleanup.callback(self.forget)
            for mode in filter(self.cohort.is_sandboxed, self.cohort.modes):
                self._hidden(mode)  # It refuses a mode that cannot work in the sandbox.
            recorder = self._recorder = self._listening()
            loop.run(recorder.start())
            cleanup.callback(lambda: loop.run(recorder.close()))
            # A service that a hook starts may ask for its tools, and so for the world, at once.
            cleanup.callback(self._stop_world)
            external = ExternalPlace(
                self.cohort, recorder, self.world, self.cases, self._start_world
            )
            cleanup.enter_context(self._hooks(cleanup.enter_context(external.prepared())))
            cleanup.callback(self._stop_world)
            external.patient = False
            self.fingerprint = fingerprint(
                self.cohort,
                self.world,
                self.cases,
                self._start_world(),
                self._prompts,
                self._earlier,
            )
            self._digest = self.fingerprint.digest
            external.list_now()
            places = self._places = Places(self.cohort, recorder, external.place)
            cleanup.callback(lambda: loop.run(places.close()))
            loop.run(self._providers.start())
            cleanup.callback(lambda: loop.run(self._providers.close()))
            self.runner = EpisodeRunner(self.cohort, loop, recorder, self.world.servers)
            cleanup.callback(self.runner.cancel)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _listening(self) -> Recorder:
        cohort = self.cohort
        port, bind = recorder_port(cohort), cohort.recorder.bind
        try:
            return Recorder(keys.provider_keys(cohort), port, bind)
        except OSError as error:
            raise FairpairError(
                f"{place(cohort, 'recorder')}: the recorder cannot listen: {error.strerror}. Stop "
                "any other run of this cohort and `fairpair urls --serve`, or change [recorder] "
                "port or bind."
            ) from None

    def _start_world(self) -> dict[str, Tool]:
        """Start the world unless it runs, and return every tool of any case's pack."""
        with self._world_lock, world_calls.blamed("the world did not start"):
            if self._tools is None:
                try:
                    self.world.start(self.concurrency)
                    self._tools = self._checked_tools()
                except BaseException:
                    self.world.stop()
                    raise
            return self._tools

    def _checked_tools(self) -> dict[str, Tool]:
        cohort = self.cohort
        tools = check_packs(cohort, self.world, self._chosen)
        for mode, descriptions in self.descriptions.items():
            check_descriptions(cohort, mode, descriptions, tools)
        return tools

    def _stop_world(self) -> None:
        with self._world_lock:
            if self._tools is not None:
                self._tools = None
                self.world.stop()

    def forget(self) -> None:
        """Delete the folders of the modes with a memory, once no episode is left to play."""
        shutil.rmtree(self._memories, ignore_errors=True)

    def loop_cpu(self) -> float:
        """Return the CPU-seconds that the recorder and the built-in agents have used."""

        async def used() -> float:
            return time.thread_time()

        return self._loop.run(used())

    def play(self, case: Case, mode: str, trial: int = 1) -> list[Event]:
        """Run an episode as the cohort describes it, and return its log."""
        return self.runner.run(self.episode(case, mode, trial))

    def ask(self, model: ModelSpec, prompt: str, record: str, seconds: float) -> SideReply:
        """Ask the model that rewrites descriptions about a record, outside any episode."""
        provider = self._providers.for_agents(model)
        return self._loop.run(ask_about(provider, prompt, record, seconds, "the rewriter"))

    def episode(
        self, case: Case, mode: str, trial: int = 1, model: ModelSpec | None = None
    ) -> Episode:
        """Return an episode as the cohort describes it, or with another model and no memory."""
        cohort, spec = self.cohort, self.cohort.modes[mode]
        memory = self._memories / mode if spec.memory == "allowed" and model is None else None
        probing = model is not None
        model, grader = model or cohort.model_for(mode), cohort.grader
        started = Started(
            case=case,
            mode=mode,
            trial=trial,
            shape=spec.shape,
            delegation=spec.delegation,
            spawn_tools=spec.known_spawn_tools,
            roles=spec.roles,
            toolless_workers=spec.toolless_workers,
            hidden_tools=spec.hidden_tools,
            memory=spec.memory,
            sandbox=cohort.is_sandboxed(mode),
            denied_tools=cohort.hitl.denied_tools,
            write_tools=cohort.world.write_tools,
            model=model.name if model else None,
            prices=model.prices if model else None,
            scripted=bool(model and model.scripted),
            fingerprint=self._digest,
            policy=self._world_policy,
            judge_by_expectations=world_calls.judged_by_expectations(cohort, self.world),
        )
        return Episode(
            started,
            agent=self._agent(case, mode, model, memory, probing),
            world=self.world,
            provider=self._providers.for_agents(model) if model else None,
            budget=cohort.budget_for(mode),
            descriptions=self.descriptions[mode],
            grader=self._providers.for_grader(grader) if grader else None,
            other_providers={
                name: self._providers.for_agents(other, name)
                for name, other in cohort.providers.items()
            },
            user=user_for(cohort, case, mode, trial, self._providers),
        )

    def _agent(
        self, case: Case, name: str, model: ModelSpec | None, memory: Path | None, probing: bool
    ) -> Agent:
        cohort, mode = self.cohort, self.cohort.modes[name]
        if mode.agent in BUILT_IN_AGENTS:
            workers = cohort.worker_model_for(name) if mode.worker_model else None
            own = self._prompts[name]
            prompts = (
                self._prompts.get(name + IN_CONVERSATION, own) if case.is_conversation else own
            )
            return BuiltInAgent(self._providers.http, case, mode, model, prompts, workers)
        sandbox = self._sandbox(name) if cohort.is_sandboxed(name) else None
        withheld, host = keys.agents_withheld(cohort), cohort.recorder.host
        program = Program(
            mode, cohort.folder, withheld, memory, sandbox, host, self.echo, self.policy
        )
        if mode.service:
            return ServiceAgent(cohort, name, program, self._places, probing)
        return CommandAgent(program)

    def _sandbox(self, mode: str) -> Sandbox:
        return Sandbox(
            folder=self.cohort.folder.resolve(),
            needed=needed_paths(self.cohort, mode),
            hidden=self._hidden(mode),
            port=self._recorder.port,
            serve=self._recorder.also_serve,
        )

    def _hidden(self, mode: str) -> list[Path]:
        run = Path(self._run) if self._run and "://" not in self._run else None
        return hidden_paths(self.cohort, mode, self.world, run)
