"""Who did what in an episode, as `roles.attribute` works it out."""

from dataclasses import dataclass, field
from typing import Literal

from fairpair.analysis.timeline import McpCall, ModelCall
from fairpair.events import Tool, ToolCall

Role = Literal["root", "worker", "auxiliary", "unattributed"]
Bypassed = Literal["root", "worker"]


@dataclass(eq=False, slots=True)
class Ask:
    """A tool call in a model's reply, whether or not it reached the world."""

    call: ToolCall
    model_call: ModelCall
    tool: str | None = None  # the world's name for it; None for the agent's own tools
    domain_call: McpCall | None = None
    result: str | None = None  # what a later request showed the model; None if none did
    result_event: int | None = None
    shares_result: bool = False  # one message held the results of all its reply's calls

    @property
    def offered(self) -> Tool | None:
        """The tool as the request offered it; None if it did not."""
        tools = self.model_call.request.tools or ()
        return next((tool for tool in tools if tool.name == self.call.name), None)


@dataclass(eq=False, slots=True)
class Member:
    """One agent of an episode: a chain of model calls, or several that are plainly its own."""

    role: Role
    label: str  # "root", "worker 1", ...
    depth: int = 0
    name: str = ""  # from the role header, or from the spawn or the transfer that names it
    evidence: str = ""  # why it has its role, in words, with the positions of events
    model_calls: list[ModelCall] = field(default_factory=list)
    asks: list[Ask] = field(default_factory=list)
    domain_calls: list[McpCall] = field(default_factory=list)
    # The pack's tools that it was ever offered, by the world's names; None without evidence.
    offered: set[str] | None = None
    own_tools: set[str] = field(default_factory=set)  # offered, and not the world's
    spawn_tools: set[str] = field(default_factory=set)  # those of them that start workers
    ambiguous_tools: set[str] = field(default_factory=set)  # fit several of the pack's


@dataclass(eq=False, slots=True)
class Spawn:
    """One delegation: a spawn call or one of its steps, a handoff, or a start from code."""

    event: int
    parent: Member | None
    ask: Ask | None = None  # None for a start from code; the steps of one call share it
    workers: list[Member] = field(default_factory=list)  # empty if none started
    # The tools that it asked for, by the world's names where they match; None with no such list.
    requested: tuple[str, ...] | None = None
    payload: str = ""  # what went down
    result: str | None = None  # what came up; the steps of one call share it
    name: str = ""  # the worker that it names
    background: bool = False  # its worker went on after the spawn call had returned


@dataclass(frozen=True, slots=True)
class Bypass:
    """The sign that an agent's model calls went round the recorder."""

    who: Bypassed  # "root" also where it is not known whose they were
    reason: str  # a sentence without its full stop
    events: tuple[int, ...]


@dataclass(slots=True)
class Team:
    """Agents and spawns. Each model call is in one agent, and a domain call in at most one."""

    agents: list[Member]
    spawns: list[Spawn]
    bypass: Bypass | None = None

    @property
    def bypassed(self) -> Bypassed | None:
        """Whose model calls went round the recorder, if anyone's did."""
        return self.bypass.who if self.bypass else None

    @property
    def own_tools(self) -> set[str]:
        """The tools that any agent was offered, and that are not the world's."""
        return {name for agent in self.agents for name in agent.own_tools}

    @property
    def spawn_tools(self) -> set[str]:
        """Those of the agents' own tools that start workers."""
        return {name for agent in self.agents for name in agent.spawn_tools}

    @property
    def handed_tools(self) -> set[Member]:
        """The workers whose spawn listed the tools that they were to have."""
        return {w for spawn in self.spawns if spawn.requested is not None for w in spawn.workers}

    def with_role(self, role: Role) -> list[Member]:
        """Return the agents that have the role."""
        return [agent for agent in self.agents if agent.role == role]
