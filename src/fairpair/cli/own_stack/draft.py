"""What is known of a user's stack so far, and the cohort file that says it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fairpair.spec.mode import Shape
from fairpair.system.jsontext import Json

CASES = "cases.jsonl"
_COMMENTS = {
    "judge": "or { command = [...] }, for a judge that reads the state",
    "scripted": "for a real model, give base_url, name and api_key_env instead",
    "shape": '"single", or "planner" if it starts workers',
    "protocol": "ag-ui, a2a, openai or http",
    "tools": "the functions that do the work, and no spawn tool",
}


@dataclass
class AgentDraft:
    """One of the user's agents: a command, a service, or a command that starts a service."""

    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    service: Json = field(default_factory=dict)
    other_protocols: list[str] = field(default_factory=list)  # while its own is a guess
    shape: Shape = "single"
    spawn_tools: list[str] = field(default_factory=list)
    delegation: str | None = None
    unsure: bool = False  # it was taken for one agent, but showed several prompts

    def table(self) -> Json:
        """Return its table in `[modes]`."""
        keys = ("shape", "command", "env", "delegation", "spawn_tools", "service")
        return {key: value for key in keys if (value := getattr(self, key))}


@dataclass
class CohortDraft:
    """A cohort in the making. With neither servers nor functions, its world is a bundled one."""

    name: str
    servers: Json = field(default_factory=dict)  # `mcp_config` and `servers` of `[world]`
    functions: list[str] = field(default_factory=list)
    agents: list[AgentDraft] = field(default_factory=list)
    secrets: dict[str, str] = field(default_factory=dict)  # kept out, by their variables
    steps: list[str] = field(default_factory=list)  # what the user has still to do

    @property
    def own_modes(self) -> dict[str, AgentDraft]:
        """The user's agents by the names of their modes, the single ones first."""
        named: dict[str, AgentDraft] = {}
        for agent in sorted(self.agents, key=lambda agent: agent.shape != "single"):
            number = sum(other.shape == agent.shape for other in named.values()) + 1
            named[f"{agent.shape}-{number}" if number > 1 else agent.shape] = agent
        return named

    def data(self, cases: str = CASES) -> Json:
        """Return the cohort as its file's tables."""
        judged = {"cases": cases, "judge": {"expectations": True}}
        modes = {name: agent.table() for name, agent in self.own_modes.items()}
        if self.functions:
            world = {"kind": "functions", "tools": self.functions, **judged}
        else:
            world = (
                {"kind": "mcp", **self.servers, **judged} if self.servers else {"kind": "errands"}
            )
            if len(modes) < 2:  # A built-in agent is the other side of the comparison.
                modes = {
                    name: {"shape": name, "agent": name} for name in ("single", "planner")
                } | modes
        ports = (agent.service.get("url", "{{port}}") for agent in self.agents if agent.command)
        pace = {} if all("{{port}}" in url for url in ports) else {"concurrency": 1}
        return {
            "name": self.name,
            **pace,
            "world": world,
            "model": {"scripted": True},
            "modes": modes,
        }

    def text(self) -> str:
        """Return the cohort's file."""
        return _section("", self.data()).lstrip()

    def next_steps(self, cohort: str) -> Iterator[str]:
        """Yield what the user has to do, in order. `cohort` is the file, as a shell takes it."""
        yield from dict.fromkeys(self.steps)
        for url in (agent.service["url"] for agent in self.agents if agent.other_protocols):
            yield f"{url} did not say what it speaks. If that is not AG-UI, change its protocol."
        planners = any(agent.shape == "planner" for agent in self.agents)
        for name, agent in self.own_modes.items():
            # Of two agents to compare, one is likely to be a planner.
            if agent.command and (agent.unsure or (name != "single" and not planners)):
                yield (
                    f"It is not sure that {name} is one agent. If it starts workers, set shape = "
                    '"planner". Add delegation = "code" if your code starts them, as in a plan '
                    "loop, or spawn_tools if a tool does."
                )
        if any(not agent.command for agent in self.agents):
            yield f"Start your service with the URLs that this prints: fairpair urls {cohort}"
            yield 'If the service starts workers, set its shape to "planner".'
        yield f"Check the wiring: fairpair probe {cohort}"
        if self.functions:
            yield "A run really calls your functions. If they keep state outside memory, set reset."
        elif self.servers:
            yield "A run really calls your servers. If one keeps state between starts, set reset."
        else:
            yield "The world is a bundled one. For your own, add --from with an mcpServers file."
        if len(self.data()["modes"]) < 2:
            yield "Add the agent to compare it with, as a second table in [modes]."
        if self.functions or self.servers:
            yield f"Write your cases in {CASES}, or draft them: fairpair cases TRACES"
        yield f"Name a real model in [model], then compare: fairpair run {cohort}"


def _section(name: str, table: Json) -> str:
    def is_section(key: str) -> bool:
        holds_tables = name in ("", "modes", "world.servers") or key in ("servers", "service")
        return holds_tables and isinstance(table[key], dict)

    lines = [
        f"{key} = {_value(value)}" + (f"  # {_COMMENTS[key]}" if key in _COMMENTS else "")
        for key, value in table.items()
        if not is_section(key)
    ]
    own = "\n".join([f"\n[{name}]" if name else "", *lines, ""]) if lines else ""
    inner = (_section(f"{name}.{key}".lstrip("."), table[key]) for key in filter(is_section, table))
    return own + "".join(inner)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key) for key in value)
        pairs = zip(keys, map(_value, value.values()), strict=True)
        return f"{{ {', '.join(f'{key} = {item}' for key, item in pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
