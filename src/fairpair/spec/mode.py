"""A mode of a cohort: one way to run an agent."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from fairpair.spec.case import Spec
from fairpair.spec.models import ModelSpec
from fairpair.spec.service import ServiceSpec
from fairpair.spec.values import Command, Count, Pattern, Seconds

Shape = Literal["single", "planner", "script"]
Delegation = Literal["tool", "handoff", "code"]
BUILT_IN_AGENTS = ("single", "planner", "script", "nop")
IMPORT_PATH = re.compile(r"[\w.]+:\w+")


def _inside_folder(files: dict[str, str]) -> dict[str, str]:
    for name in files:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise ValueError(f"{name!r} must be a path inside {{{{dir}}}}, such as config.toml")
    return files


Files = Annotated[dict[str, str], AfterValidator(_inside_folder)]


class Budget(Spec):
    """What one episode may spend."""

    seconds: Seconds = 240
    """The time that an episode may take, from the agent's first request. The provider's retries and
    fairpair's own delays are not counted."""
    model_calls: Count | None = None
    """Model calls of all roles together."""
    tokens: Count | None = None
    """Input and output tokens of all roles together."""
    startup_seconds: Seconds = 120
    """The time that an agent may take from its start to its first request."""


class Roles(Spec):
    """Regular expressions that are matched against a call's system prompt, to say which role made
    the call."""

    root: Pattern | tuple[Pattern, ...] = ()
    """The agent that plans."""
    worker: Pattern | tuple[Pattern, ...] = ()
    """Agents that it delegates to."""
    auxiliary: Pattern | tuple[Pattern, ...] = ()
    """Titles, summaries and guards."""


class Handoff(Spec):
    """The built-in planner's rules for its workers."""

    force_delegation: bool = False
    """The root must call tools until it has spawned a worker. Small models often need it."""
    search: bool = True
    """The root has `search_tools`. Without it, list the pack in its prompt with `{tools}`."""
    force_tool_call: bool | None = None
    """A worker's first reply must call a tool. If unset, only where its model can be forced."""
    idle_worker: Literal["retry", "fail", "accept"] = "retry"
    """What happens to a worker that called none of the world's tools. `retry` also applies to a
    single agent with `tool_search`."""
    max_bytes: Count = 8000
    """The most bytes of a worker's goal, and of its answer. The rest is cut off."""
    unknown_tools: Literal["drop", "fail"] = "drop"
    """What a spawn does with a name that is not a tool."""
    worker_tools: tuple[str, ...] | None = None
    """The only tools that workers may be given. `*` matches any text."""


class Mode(Spec):
    """One way to run an agent. The first mode that is not a `script` is the baseline."""

    shape: Shape
    """What the mode claims to be: one agent, a planner with workers, or a control with no model.
    The gate checks the claim."""
    agent: str | None = None
    """A built-in agent (`single`, `planner`, `script` or `nop`), or a Python function of yours as
    `module:function`."""
    twin: str | None = None
    """The name of a mode to copy, which shows how much two equal modes differ by chance. A twin
    takes no other key."""
    command: Command | None = None
    """The command that starts an agent of your own, in place of `agent`."""
    env: dict[str, str] = {}
    """More environment variables for the program. `${NAME}` is read from your environment."""
    files: Files = {}
    """Files to write into `{{dir}}`, the episode's own folder. Each key is a file's name, and its
    value is the path of a template."""
    service: ServiceSpec | None = None
    """For an agent that takes its instruction over HTTP."""
    delegation: Delegation = "tool"
    """How workers start: in a spawn call, by a handoff, or from code."""
    spawn_tools: tuple[str, ...] = ()
    """The tools that start workers. `*` matches any text."""
    spawn_args: tuple[dict[str, Any], ...] = ()
    """The arguments with which the probe calls the spawn tool, as one table for each worker."""
    hidden_tools: tuple[str, ...] = ()
    """A framework's own tools, taken out of this mode's requests. `*` matches any text."""
    tool_descriptions: str | None = None
    """A TOML file of descriptions by tool name, served to this mode in place of the world's."""
    toolless_workers: bool | tuple[str, ...] = False
    """The names of workers that need none of the world's tools, such as a critic, or `true` for all
    workers."""
    memory: Literal["fresh", "allowed"] = "fresh"
    """`allowed` declares that the agent may remember earlier episodes. The report says so."""
    sandbox: bool | None = None
    """Overrides the cohort's `sandbox` for this mode."""
    roles: Roles = Roles()
    """Patterns that say which agent has which role."""
    prompt: str | None = None
    """The built-in agent's system prompt. The planner's may list the pack with `{tools}`."""
    tool_search: bool = False
    """The built-in `single` sees only the tools' names, and loads a schema when it needs one."""
    worker_prompt: str | None = None
    """The system prompt of the built-in planner's workers."""
    worker_model: str | None = None
    """The model of the built-in planner's workers, if it is not the root's."""
    handoff: Handoff = Handoff()
    """The built-in planner's rules for its workers."""
    model: ModelSpec | None = None
    """Keys that differ from `[model]`."""
    budget: Budget | None = None
    """Keys that differ from `[budget]`."""

    @model_validator(mode="after")
    def _one_agent(self) -> Self:
        if self.service and self.agent:
            raise ValueError("a service is started by command, or by you, so take agent out")
        if self.is_external:
            if self.files or self.env or self.sandbox:
                raise ValueError("files, env and sandbox need a command that starts the service")
            if self.tool_descriptions:  # It may list its tools once, for all modes.
                raise ValueError("tool_descriptions needs a command that starts the service")
        elif bool(self.agent) == bool(self.command):
            raise ValueError('give either agent, such as agent = "single", or command')
        if self.agent and not (self.agent in BUILT_IN_AGENTS or IMPORT_PATH.fullmatch(self.agent)):
            raise ValueError(f"agent is one of {', '.join(BUILT_IN_AGENTS)}, or module:function")
        if self.tool_search and self.agent != "single":
            raise ValueError('tool_search needs agent = "single"')
        if self.files and self.agent in BUILT_IN_AGENTS:
            raise ValueError("a built-in agent reads no files, so take them out")
        return self

    @property
    def is_external(self) -> bool:
        """Whether its agent is a service that the user or `[stack] up` starts."""
        return bool(self.service and not self.command)

    @property
    def known_spawn_tools(self) -> tuple[str, ...]:
        """The declared spawn tools, or else the built-in planner's."""
        return self.spawn_tools or (("create_agent",) if self.agent == "planner" else ())
