"""What passes over the wire, in one form for every dialect."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from fairpair.system import jsontext

Speaker = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool as a world lists it, or as a model is offered it."""

    name: str
    description: str = ""
    schema: dict[str, Any] = field(default_factory=lambda: {"type": "object"}, hash=False)
    read_only: bool | None = None
    # The rest of an MCP listing (title, outputSchema, annotations), passed on to agents.
    extra: dict[str, Any] = field(default_factory=dict, hash=False)
    server: str | None = None  # which of a world's several servers has it
    own_name: str | None = None  # at that server, if `name` has a prefix to tell it from another

    @property
    def names(self) -> tuple[str, ...]:
        """What a cohort may call it: also its name at its server, and `SERVER__NAME`."""
        own = self.own_name or self.name
        return (self.name, own, qualified(self.server, own)) if self.server else (self.name,)

    def described(self, descriptions: Mapping[str, str]) -> Self:
        """Return the tool with its description from this table, if one of its names is there."""
        given = [descriptions[name] for name in self.names if name in descriptions]
        return replace(self, description=given[0]) if given else self


def qualified(server: str, name: str) -> str:
    """Return the name that tells one server's tool or prompt from another's."""
    return f"{server}__{name}"


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that a model asked for. `arguments` is its text, which need not be JSON."""

    id: str
    name: str
    arguments: str = "{}"

    def parsed(self) -> dict[str, Any] | None:
        """Return the arguments, or None if they are not a JSON object."""
        value = jsontext.try_loads(self.arguments or "{}")
        return value if isinstance(value, dict) else None


@dataclass(frozen=True, slots=True)
class Message:
    """One message. Each tool result is a message of its own, whatever the dialect."""

    speaker: Speaker
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False  # of a tool result, in a dialect that has such a flag


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as billed. `reasoning` is part of `output`, and the cache's counts of `input`."""

    input: int
    output: int
    cached: int = 0
    reasoning: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # the part of `cache_write` that is kept for an hour, which costs more

    @property
    def total(self) -> int:
        """Input and output tokens together."""
        return self.input + self.output


@dataclass(frozen=True, slots=True)
class Iteration:
    """One of several model runs that a provider made, and billed, for one request."""

    usage: Usage
    model: str | None = None  # if it is not the request's


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's decision on an episode."""

    success: bool
    pass_percentage: float | None = None
    failures: tuple[str, ...] = ()
    # Changes that the instruction did not ask for, where the judge tells them apart.
    collateral: tuple[str, ...] = ()
    reason: str = ""
    # The judge's own numbers, by name. They are paired and totalled as fairpair's are.
    metrics: dict[str, float] = field(default_factory=dict, hash=False)
