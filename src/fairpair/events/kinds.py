"""The events of an episode. An event is known by its index in the log.

`t` is seconds since the episode began. Stored logs must keep opening, so a new field needs a
default, and no field or class is renamed: `ToolRequest` is stored as the kind `tool_request`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from fairpair.events.content import Iteration, Message, Tool, Usage, Verdict
from fairpair.spec.case import Case
from fairpair.spec.mode import Delegation, Roles, Shape
from fairpair.spec.prices import Prices

EndReason = Literal[
    "finished",  # the agent stopped by itself
    "budget",  # we stopped it; `Ended.detail` is seconds, model_calls or tokens
    "crash",  # it exited with an error, or made no request in its start-up time
    "limit",  # it passed one of `limits`
    "world_error",  # the world never started, or had an outage that we kept from the agent
    "provider_error",  # we stopped it, with the whole run, on a fault of the account or the set-up
    "user_error",  # the simulated user failed, which is not the agent's failure
    "unknown",  # an imported trace does not say
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Started:
    """The first event. It holds all that scoring needs, so a log stands on its own."""

    t: float = 0.0
    at: str = ""  # ISO 8601, UTC
    utc_offset: float | None = None  # of the machine's clock, in seconds; None in older logs
    case: Case
    mode: str
    trial: int = 1
    shape: Shape
    delegation: Delegation = "tool"
    spawn_tools: tuple[str, ...] = ()  # may hold `*`
    roles: Roles = field(default_factory=Roles)
    toolless_workers: bool | tuple[str, ...] = False  # names may hold `*`
    hidden_tools: tuple[str, ...] = ()  # may hold `*`
    memory: Literal["fresh", "allowed"] = "fresh"
    sandbox: bool = False
    pack: tuple[Tool, ...] | None = None  # None when an imported trace does not say
    # The world's own description of each tool that `pack` describes as the mode's file does.
    replaced_descriptions: dict[str, str] = field(default_factory=dict, hash=False)
    denied_tools: tuple[str, ...] = ()
    write_tools: tuple[str, ...] | None = None  # may hold `*`
    model: str | None = None
    prices: Prices | None = None
    scripted: bool = False
    fingerprint: str | None = None
    fresh: Literal["process", "reset", "no"] | None = None
    state_digest: str | None = None
    policy: str = ""  # the world's, which every mode must be given
    judge_by_expectations: bool = False  # then no `Judged` follows: scoring gives the verdict
    calls_seen_in: Literal["world", "messages"] = "world"  # as in `ToolRequest.seen_in`
    source: str = "recorder"  # or the trace format that it was imported from


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """A request as it went to the provider. The system prompt is among its messages."""

    t: float
    id: int
    dialect: str
    model: str | None = None
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] | None = ()  # None when an imported trace does not say
    removed_tools: tuple[str, ...] = ()  # denied tools that the recorder took out
    hidden_tools: tuple[str, ...] = ()  # the mode's `hidden_tools` that it took out
    previous_response_id: str | None = None
    output_schema: dict[str, Any] | None = None
    role: str | None = None  # the x-fairpair-role header: "root", "auxiliary", "worker[:NAME]"
    provider: str | None = None  # its name in `[providers]`, unless it went to `[model]`
    prices: Prices | None = None  # of its model, at the time
    settings: dict[str, Any] | None = None  # such as `temperature`; None in older logs


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelResponse:
    """The provider's final reply to a request, after the recorder's retries."""

    t: float
    id: int
    status: int = 200  # 0: no answer at all
    message: Message | None = None
    usage: Usage | None = None
    response_id: str | None = None
    error: str | None = None
    # The provider's failure (429, 5xx, a bad key, a cut stream), not the request's.
    provider_fault: bool = False
    refusal: str | None = None  # its entry in `providers/refusals.toml`, if it is no usable reply
    retries: int = 0
    # The retried attempts that the provider may have billed, each with its usage if that is known.
    billed_retries: tuple[Usage | None, ...] = ()
    scripted: bool = False
    model: str | None = None  # as the reply names it
    finish_reason: str | None = None  # in the provider's own word
    iterations: tuple[Iteration, ...] = ()  # what `usage` is the sum of, if of several
    charged: float | None = None  # the cost, where the provider reports it
    prices: Prices | None = None  # if they are not the request's
    # The reply as its provider wrote it, if `message` leaves something out, such as reasoning.
    native: tuple[dict[str, Any], ...] = ()
    taped: int | None = None  # in a replay: the stored episode's event that it was served from


@dataclass(frozen=True, slots=True, kw_only=True)
class OtherRequest:
    """A forwarded request to a model route that no dialect parses."""

    t: float
    method: str
    path: str
    status: int
    error: str | None = None
    refusal: str | None = None  # as in `ModelResponse`
    token_count: dict[str, Any] | None = None  # the reply, if the route counts tokens


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolsListed:
    """The agent's request for the pack."""

    t: float
    removed_tools: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolsChanged:
    """The world changed the pack during the episode."""

    t: float
    added: tuple[Tool, ...] = ()  # or listed differently
    removed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class ContentRead:
    """The agent read one of the world's resources or prompts. It is no domain call."""

    t: float
    method: str  # "resources/read" or "prompts/get"
    name: str  # the resource's URI, or the prompt's name
    text: str
    is_error: bool = False
    server: str | None = None  # if it was asked for at one server's URL


@dataclass(frozen=True, slots=True, kw_only=True)
class CallCancelled:
    """The agent gave up on the `ToolRequest` with this id, which gets no response."""

    t: float
    id: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolRequest:
    """An MCP `tools/call`. Unless it was refused, it is a domain call."""

    t: float
    id: int
    name: str
    arguments: dict[str, Any]
    refused: Literal["denied", "unknown"] | None = None
    # "messages": no world saw it. A reply asked for it, and a later request held its result.
    seen_in: Literal["world", "messages"] = "world"


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolResponse:
    """The result of a `ToolRequest` with the same id."""

    t: float
    id: int
    text: str
    is_error: bool = False
    world_fault: bool = False  # the world died, or its apps answered 5xx
    elicited: bool = False  # the world asked for a person's input
    # For a call by name through a discovery pack: what was really called.
    target: str | None = None
    target_arguments: dict[str, Any] | None = None
    target_read_only: bool | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class InputRequested:
    """A service asked a person for approval or input, in its own protocol."""

    t: float
    text: str = ""
    tool: str | None = None  # the call that waits for approval


@dataclass(frozen=True, slots=True, kw_only=True)
class UserTurn:
    """The user's message that begins a turn. Only a conversation has these, from turn 1 on."""

    t: float
    turn: int
    text: str = ""
    simulated: bool = False  # a model wrote it, from the case's brief
    # Why the talk ends here, so that the agent never gets this message.
    stop: Literal["done", "max_turns", "failed"] | None = None
    error: str | None = None  # why a simulated user failed
    last: bool = False  # it came with the token that ends the talk, and the agent still got it


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentTurn:
    """The agent's reply that ends a turn of a conversation."""

    t: float
    turn: int
    text: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class UserCall:
    """A simulated user's model call. Its spend is not the agent's. Fields are as in `Graded`."""

    t: float
    turn: int  # of the message that it was asked for
    model: str
    scripted: bool = False
    usage: Usage | None = None
    prices: Prices | None = None
    charged: float | None = None
    estimate: Usage | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Ended:
    """The end of the agent's work. Replies that were in flight may still follow it."""

    t: float
    reason: EndReason
    detail: str = ""
    answer: str = ""
    seconds: float | None = None  # on the episode's own clock
    harness_seconds: float | None = None  # of delay, taken off `seconds`; None in older logs
    unsure_seconds: float | None = None  # how far `seconds` may still be out
    log: str = ""  # the end of the agent's standard error
    unrecorded: bool = False  # Its process died, with the record of what the agent did and spent.


@dataclass(frozen=True, slots=True, kw_only=True)
class Judged:
    """The judge's verdict, or why it gave none."""

    t: float
    verdict: Verdict | None = None
    error: str | None = None
    model: str | None = None  # that judged by a rubric, as in `Graded`


@dataclass(frozen=True, slots=True, kw_only=True)
class ResetTested:
    """What fresh sessions showed before and after the episode. None: the judge did not say."""

    t: float
    undone: tuple[str, ...] = ()  # tools whose results the episode changed and the reset restored
    kept: tuple[str, ...] = ()  # those that still showed the change after the reset
    passed_before: bool | None = None  # by the judge, with no agent having acted
    passed_after: bool | None = None
    state_lasts: bool = False  # the state outlives a session, so only a reset makes it fresh


@dataclass(frozen=True, slots=True, kw_only=True)
class Graded:
    """A model grader's opinion of the answer. Its tokens are not the agent's."""

    t: float
    model: str
    passed: bool | None = None
    reason: str = ""
    usage: Usage | None = None
    name: str | None = None  # of the model at its provider; `model` may carry a label
    prices: Prices | None = None
    charged: float | None = None  # the cost, where the provider reports it
    estimate: Usage | None = None  # for the spend cap, if it may be billed and `usage` is unknown
    as_judge: bool = False  # it read the whole episode, by the judge's rubric
    refusal: str | None = None  # as in `ModelResponse`
    retried: tuple[Usage, ...] = ()  # for the spend cap: earlier attempts that may be billed


@dataclass(frozen=True, slots=True, kw_only=True)
class UnknownEvent:
    """An event of a newer fairpair. It keeps its place, so that later events keep their index."""

    t: float = 0.0
    kind: str


Event = (
    Started
    | ModelRequest
    | ModelResponse
    | OtherRequest
    | ToolsListed
    | ToolsChanged
    | ContentRead
    | CallCancelled
    | ToolRequest
    | ToolResponse
    | InputRequested
    | UserTurn
    | AgentTurn
    | UserCall
    | Ended
    | Judged
    | Graded
    | ResetTested
    | UnknownEvent
)
