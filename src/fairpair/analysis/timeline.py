"""An event log with each request beside its response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from fairpair.analysis.function_tools import definitions
from fairpair.analysis.transcript import EpisodeTranscript
from fairpair.events import (
    ContentRead,
    Ended,
    Event,
    Graded,
    Judged,
    ModelRequest,
    ModelResponse,
    Started,
    Tool,
    ToolRequest,
    ToolResponse,
    ToolsChanged,
)
from fairpair.system import globs

BY_EVENT = attrgetter("event")


@dataclass(eq=False, slots=True)
class ModelCall:
    """A request to a model and its response, each with its position in the log."""

    event: int
    request: ModelRequest
    response: ModelResponse | None = None
    response_event: int | None = None

    @property
    def replied(self) -> int:
        """The event of its response, or of its request if it has none."""
        return self.response_event or self.event


@dataclass(eq=False, slots=True)
class McpCall:
    """A request to the world and its response, each with its position in the log."""

    event: int
    request: ToolRequest
    response: ToolResponse | None = None
    response_event: int | None = None

    @property
    def tool(self) -> str:
        """The tool that ran, seen through a discovery pack."""
        return (self.response and self.response.target) or self.request.name

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the tool that ran."""
        if self.response and self.response.target:
            return self.response.target_arguments or {}
        return self.request.arguments

    @property
    def succeeded(self) -> bool:
        """Whether it was answered without an error."""
        return self.response is not None and not self.response.is_error

    @property
    def unshown(self) -> bool:
        """Whether it is a function's call whose result no request showed, so it may have worked."""
        return self.response is None and self.request.seen_in == "messages"


class Timeline:
    """An episode's events, sorted into calls, its end and its verdict."""

    def __init__(self, events: Sequence[Event]) -> None:
        if not events or not isinstance(events[0], Started):
            raise ValueError("an event log begins with Started")
        self.events = events
        self.started: Started = events[0]
        self.case = self.started.case
        self.pack: dict[str, Tool] = {tool.name: tool for tool in self.started.pack or ()}
        self.ended = Ended(t=events[-1].t, reason="unknown")
        self.ended_event = len(events) - 1
        self.judged: Judged | None = None
        self.judged_event: int | None = None
        self.graded: Graded | None = None
        self.reads: list[tuple[int, ContentRead]] = []  # those that worked
        model_calls: dict[int, ModelCall] = {}
        mcp_calls: dict[int, McpCall] = {}
        for index, event in enumerate(events):
            match event:
                case ModelRequest():
                    model_calls[event.id] = ModelCall(index, event)
                case ModelResponse() if call := model_calls.get(event.id):
                    call.response, call.response_event = event, index
                case ToolRequest():
                    mcp_calls[event.id] = McpCall(index, event)
                case ToolResponse() if mcp_call := mcp_calls.get(event.id):
                    mcp_call.response, mcp_call.response_event = event, index
                case ToolsChanged():
                    self.pack |= {tool.name: tool for tool in event.added}
                case ContentRead(is_error=False):
                    self.reads.append((index, event))
                case Ended():
                    self.ended, self.ended_event = event, index
                case Judged():
                    self.judged, self.judged_event = event, index
                case Graded():
                    self.graded = event
        self.transcript = EpisodeTranscript(events, self.case.instruction, self.ended.answer)
        self.model_calls = list(model_calls.values())
        _continue_threads(self.model_calls)
        if self.started.calls_seen_in == "messages":
            offered = definitions(self.pack.values(), (call.request for call in self.model_calls))
            self.pack |= {name: forms[0] for name, forms in offered.items()}
        self.domain_calls = [call for call in mcp_calls.values() if not call.request.refused]
        self.refused_calls = [call for call in mcp_calls.values() if call.request.refused]

    def mutates(self, call: McpCall) -> bool | None:
        """Whether the call's tool changes the world; None if nothing tells."""
        if self.started.write_tools is None and call.response and call.response.target:
            read_only = call.response.target_read_only
            return None if read_only is None else not read_only
        return self.writes(call.tool)

    def writes(self, tool: str) -> bool | None:
        """Whether a tool of that name changes the world; None if nothing tells."""
        if self.started.write_tools is not None:
            return globs.matches(tool, self.started.write_tools)
        read_only = self.pack[tool].read_only if tool in self.pack else None
        return None if read_only is None else not read_only


def _continue_threads(calls: Sequence[ModelCall]) -> None:
    """An Anthropic thread is sent its system prompt and tools once, and they hold for each turn."""
    by_response: dict[str | None, ModelRequest] = {}
    for call in calls:
        request = call.request
        if request.dialect == "messages" and request.previous_response_id and not request.tools:
            earlier = by_response.get(request.previous_response_id)
            head = [m for m in earlier.messages[:1] if m.speaker == "system"] if earlier else []
            tools = earlier.tools if earlier else None
            call.request = replace(request, messages=(*head, *request.messages), tools=tools)
        if call.response:
            by_response[call.response.response_id] = call.request
