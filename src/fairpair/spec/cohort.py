"""A cohort, as its TOML file describes it."""

from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field, PrivateAttr, model_validator

from fairpair.spec.case import Spec
from fairpair.spec.decision import DecisionSpec
from fairpair.spec.inheritance import with_inherited_keys
from fairpair.spec.mode import Budget, Files, Mode
from fairpair.spec.models import ModelSpec, ProviderSpec
from fairpair.spec.prices import Prices
from fairpair.spec.service import RecorderSpec, ServiceUrl
from fairpair.spec.user import UserSpec
from fairpair.spec.values import CohortName, Command, Count, Name, Seconds, Url
from fairpair.spec.world import WorldSpec
from fairpair.system import globs, variables

CheckName = Literal[
    "tool_parity", "shape", "spawn_tolerant", "role_split", "unattended", "judged", "same_start"
]
CHECKS: tuple[CheckName, ...] = get_args(CheckName)


class StackSpec(Spec):
    """Commands that bring your own servers up before every run, and down after it."""

    up: tuple[Command, ...] = ()
    """Commands that run in order before the first episode. With `health` set, the last one may keep
    running."""
    health: ServiceUrl | None = None
    """A URL that answers 2xx once the stack is ready."""
    down: tuple[Command, ...] = ()
    """Commands that run when the run ends, however it ends."""
    env: dict[str, str] = {}
    """More environment variables for these commands. `${NAME}` is read from your environment."""
    files: Files = {}
    """Files to write into these commands' `{{dir}}`, each with the path of its template."""
    seconds: Seconds = 600
    """The time that each command may take."""
    health_seconds: Seconds = 60
    """The time that `health` may take to answer."""


class Hitl(Spec):
    """Tools that need a human in the loop. Nobody is there to answer them during a run."""

    denied_tools: tuple[str, ...] = ()
    """Tools to take out of tool lists and model requests. Calling one fails the episode."""


class GateSpec(Spec):
    """Waivers for the gate, and checks of your own."""

    waive: tuple[Literal["tool_parity", "judged"], ...] = ()
    """Checks whose `unknown` does not close the gate. A `fail` always does."""
    suites: tuple[str, ...] = ()
    """Great Expectations suites of your own, as JSON files, for the table of pairs."""


class Scoring(Spec):
    """Failure classes of your own, and a model that grades answers."""

    classes: tuple[str, ...] = ()
    """Failure classes of your own, as `module:function`."""
    grader: ModelSpec | None = None
    """A model that grades by rubrics. It never overrides a judge of the end state."""


class Spend(Spec):
    """A cap on the whole run. It stops between pairs, and the run can be resumed."""

    tokens: Count | None = None
    """Tokens of all episodes together."""
    cost: Seconds | None = None
    """The cost of all episodes together."""

    def overridden(self, by: "Spend") -> "Spend":
        """Return this cap with the limits that the other one sets."""
        return Spend(tokens=by.tokens or self.tokens, cost=by.cost or self.cost)

    def reached(self, tokens: float, cost: float) -> Literal["tokens", "cost"] | None:
        """Return the limit that this much spend has reached, if any."""
        if self.tokens and tokens >= self.tokens:
            return "tokens"
        return "cost" if self.cost and cost >= self.cost else None


class Regression(Spec):
    """Losses that count as a regression even when they are not significant."""

    success_drop: float | None = Field(default=None, gt=0, le=1)
    """A fall of a mode's success rate, such as 0.1 for ten points."""
    token_rise: Seconds | None = None
    """A rise of a mode's tokens, such as 0.25 for a quarter more."""


class Runner(Spec):
    """Where episodes run."""

    dask: str | None = None
    """A Dask scheduler's address, such as `tcp://scheduler:8786`."""
    processes: Count | None = None
    """Processes that play episodes here. If left out, there is one until it is short of CPU."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.dask and self.processes:
            raise ValueError("give dask or processes, not both: a cluster has its own workers")
        return self


class Export(Spec):
    """Where traces go after a run."""

    langfuse: bool | Url = False
    """`true`, or the server's URL. Keys come from `LANGFUSE_*` variables."""
    otlp: Url | None = None
    """An OTLP/HTTP endpoint for traces."""


class Cohort(Spec):
    """These keys stand before the first table.

    A run plays every case in every mode, once for each trial.
    """

    name: CohortName
    """The name of the cohort's folder in the store. It may be in any alphabet, and hold spaces."""
    trials: Count = 1
    """How many times each mode attempts each case."""
    concurrency: Count = 4
    """How many episodes may run at the same time."""
    seed: int = 0
    """The seed that shuffles the order of episodes."""
    policy: str | None = None
    """A file of rules for every agent. Built-in agents get it in their prompts, and programs in
    `FAIRPAIR_POLICY_FILE`. If unset, an `AGENTS.md` beside the cohort file is used."""
    sandbox: bool = False
    """Run agents under bubblewrap, where they reach only the recorder and see no case file."""
    stack: StackSpec = StackSpec()
    recorder: RecorderSpec = RecorderSpec()
    world: WorldSpec
    model: ModelSpec | None = None
    providers: dict[Name, ProviderSpec] = {}
    budget: Budget = Budget()
    hitl: Hitl = Hitl()
    user: UserSpec | None = None
    modes: dict[Name, Mode] = Field(min_length=1)
    gate: GateSpec = GateSpec()
    scoring: Scoring = Scoring()
    decision: DecisionSpec = DecisionSpec()
    spend: Spend = Spend()
    regression: Regression = Regression()
    runner: Runner = Runner()
    export: Export = Export()

    _path: Path = PrivateAttr(default=Path("cohort.toml"))

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, data: Any) -> Any:
        return with_inherited_keys(data)

    @model_validator(mode="after")
    def _models_given(self) -> Self:
        for name in self.compared_modes:
            if not self.model_for(name):
                raise ValueError(f"mode {name} needs a model: add [model] with base_url and name")
        if self.user and self.compared_modes and not self.user_model:
            raise ValueError("the simulated user needs a model: add [model] or [user.model]")
        return self

    @model_validator(mode="after")
    def _rubric_has_a_model(self) -> Self:
        judge = self.world.judge
        if judge and judge.model and self.scoring.grader:
            raise ValueError("give [world.judge.model] or [scoring.grader], not both")
        if judge and judge.rubric and not (self.grader and self.grader.base_url):
            raise ValueError(
                "the judge's rubric needs a model: add [scoring.grader] with base_url and name"
            )
        return self

    @model_validator(mode="after")
    def _functions_have_agents(self) -> Self:
        for name, mode in self.modes.items() if self.world.kind == "functions" else ():
            if mode.agent in ("single", "planner", "script"):
                raise ValueError(
                    f"mode {name} is a built-in agent, which cannot run your functions. With kind "
                    '= "functions", give each mode a command of your own'
                )
            if mode.tool_descriptions:
                raise ValueError(
                    f'mode {name} has tool_descriptions, but with kind = "functions" the agent '
                    "describes its own tools. Let its env choose the descriptions"
                )
        return self

    @property
    def path(self) -> Path:
        """The cohort's file."""
        return self._path

    @property
    def folder(self) -> Path:
        """What the cohort's paths and commands are relative to."""
        return self._path.parent

    def located(self, path: Path) -> Self:
        """Set the cohort's file, and return the cohort."""
        self._path = path.absolute()
        return self

    @property
    def compared_modes(self) -> list[str]:
        """Every mode but the controls, the baseline first."""
        return [name for name, mode in self.modes.items() if mode.shape != "script"]

    def model_for(self, mode: str) -> ModelSpec | None:
        """Return a mode's model, or None for a `script`."""
        return None if self.modes[mode].shape == "script" else self.modes[mode].model or self.model

    def worker_model_for(self, mode: str) -> ModelSpec | None:
        """Return the model of a mode's built-in workers, with the keys of its provider."""
        return self.model_named(mode, self.modes[mode].worker_model)

    def providers_of(self, model: str) -> dict[str, ProviderSpec]:
        """Return the `[providers]` that serve a model's name. A request goes to the first."""
        return {n: spec for n, spec in self.providers.items() if globs.matches(model, spec.models)}

    def model_named(self, mode: str, name: str | None) -> ModelSpec | None:
        """Return another model than the mode's own, at the provider that would serve it."""
        model = self.model_for(mode)
        if model is None or name is None:
            return model
        found = next(iter(self.providers_of(name).values()), model)
        if found is model and name not in (model.name, model.alias):
            # The mode's own prices are not this model's.
            others = model.prices and model.prices.models
            found = model.model_copy(
                update={"prices": Prices(models=others) if others else None, "priced_as": None}
            )
        return found.model_copy(update={"name": name, "alias": None})

    @property
    def user_model(self) -> ModelSpec | None:
        """The model that plays briefs, in every mode."""
        return (self.user and self.user.model) or self.model

    @property
    def grader(self) -> ModelSpec | None:
        """The model that reads rubrics: the judge's own, or `[scoring.grader]`."""
        return (self.world.judge and self.world.judge.model) or self.scoring.grader

    @property
    def judge_has_rubric(self) -> bool:
        """Whether a model judges episodes by a rubric."""
        return bool(self.world.judge and self.world.judge.rubric)

    @property
    def grader_table(self) -> tuple[str, ...]:
        """The table that the grader is written in."""
        return ("scoring", "grader") if self.scoring.grader else ("world", "judge", "model")

    def with_grader(self, grader: ModelSpec | None) -> Self:
        """Return the cohort with another grader, or none, in the table that has one."""
        if not (judge := self.world.judge) or not judge.model:
            scoring = self.scoring.model_copy(update={"grader": grader})
            return self.model_copy(update={"scoring": scoring})
        world = self.world.model_copy(update={"judge": judge.model_copy(update={"model": grader})})
        return self.model_copy(update={"world": world})

    @property
    def key_variables(self) -> set[str]:
        """The variables that hold its models' keys, and the secrets in their headers."""
        own = (self.user_model, *(mode.model for mode in self.modes.values()))
        models = [*filter(None, (self.model, self.grader, *own)), *self.providers.values()]
        in_headers = (variables.secret_references(model.headers) for model in models)
        return {model.api_key_env for model in models if model.api_key_env}.union(*in_headers)

    def is_sandboxed(self, mode: str) -> bool:
        """Whether a mode's agent runs in the sandbox."""
        own = self.modes[mode].sandbox
        return self.sandbox if own is None else own

    def budget_for(self, mode: str) -> Budget:
        """Return a mode's budget."""
        return self.modes[mode].budget or self.budget
