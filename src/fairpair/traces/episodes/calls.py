"""Another tool's trace, as the model calls and domain calls of an event log."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from fairpair.analysis.conventions import is_spawn_tool
from fairpair.events import (
    Event,
    Graded,
    Message,
    ModelRequest,
    ModelResponse,
    OtherRequest,
    Tool,
    ToolCall,
    ToolRequest,
    ToolResponse,
)
from fairpair.system import globs, jsontext
from fairpair.traces import conventions
from fairpair.traces.episodes.nodes import node_roles
from fairpair.traces.episodes.pricing import priced, stated_cost
from fairpair.traces.episodes.tree import Scope, tree_of
from fairpair.traces.messages import MessageReader
from fairpair.traces.spans import Span, Trace
from fairpair.traces.values import first, text, whole

# Tools with which frameworks end a run or look for tools. They never reach a world.
USUAL_OWN_TOOLS = (
    "submit",
    "final_answer",
    "final_result*",
    "search_tools",
    "write_todos",
    "think",
)
# A world may well have a tool of such a name, so one in which no model ran is no spawn.
_OR_THE_WORLDS = ("task", "Task", "Agent", "delegate", "transfer_to_human*")

Timed = tuple[tuple[int, float], Event]  # an event after its time and its rank in a tie


@dataclass(eq=False, slots=True)
class ModelSpan:
    """A model call's span, with the messages and tools that it recorded."""

    span: Span
    scope: Scope
    prompt: tuple[Message, ...]
    reply: Message | None
    tools: tuple[Tool, ...] | None


class Calls:
    """The model calls and tool calls of one trace, in order of time."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.tree = trace, tree_of(trace)
        self.start = min(span.start for span in trace.spans.values())
        self.end = max(span.end or span.start for span in trace.spans.values())
        reader = MessageReader()
        self.exchanges = [
            ModelSpan(
                span,
                scope,
                conventions.prompt_of(span, reader),
                conventions.reply_of(span, reader),
                conventions.tools_of(span, reader),
            )
            for scope in self.tree.scopes
            for span in scope.models
        ]
        self.exchanges.sort(key=lambda call: call.span.start)
        self.tool_spans = [(s.span, s) for s in self.tree.scopes if s.is_tool and s.span]
        self.tool_spans.sort(key=lambda pair: pair[0].start)
        self.has_messages = all(
            e.prompt and (e.reply or e.span.error) for e in self.exchanges if e.span.end
        )
        self.has_arguments = all(
            conventions.tool_arguments(span) is not None for span, _ in self.tool_spans
        )
        # Instrumentations that record tools leave the attribute out when there are none.
        if any(exchange.tools for exchange in self.exchanges):
            for exchange in self.exchanges:
                unknown = exchange.span.attributes.get(conventions.TOOLS_UNKNOWN)
                asks = exchange.reply and exchange.reply.tool_calls
                if exchange.tools is None and not (asks or unknown):
                    exchange.tools = ()
        self._infer_replies()
        self._name_nodes()

    @property
    def root_replies(self) -> list[ModelSpan]:
        """The calls that were answered, apart from those stated to be another role's."""
        answered = (e for e in self.exchanges if e.reply and not e.span.error)
        return [e for e in answered if e.span.attributes.get(conventions.ROLE, "root") == "root"]

    @property
    def in_part(self) -> set[int]:
        """The ids of the model calls whose tokens may be more than their spans state."""
        spans = enumerate(exchange.span for exchange in self.exchanges)
        return {number for number, span in spans if span.attributes.get(conventions.PARTIAL)}

    @property
    def lacks_cache(self) -> bool:
        """Whether tokens are counted, and no call says how many were cached.

        Instrumentations that count them may leave the figure out of a call in which it is 0.
        """
        counted = [e.span for e in self.exchanges if conventions.usage_of(e.span)]
        return bool(counted) and not any(map(conventions.states_cache, counted))

    @property
    def offered(self) -> dict[str, Tool]:
        """The tools that any model call was offered, by name."""
        lists = {id(exchange.tools): exchange.tools or () for exchange in self.exchanges}
        return {tool.name: tool for tools in lists.values() for tool in tools}

    @property
    def asked(self) -> set[str]:
        """The names of the tools that any reply asked for."""
        replies = (exchange.reply for exchange in self.exchanges if exchange.reply)
        return {call.name for reply in replies for call in reply.tool_calls}

    def spawn_tools(self) -> set[str]:
        """Return the tools that have a spawn tool's usual name, or in which an agent ran."""
        equipped = {exchange.scope for exchange in self.exchanges if exchange.tools}
        equipped |= {scope.parent for _, scope in self.tool_spans if scope.parent}
        ran = {
            scope.name
            for _, scope in self.tool_spans
            if scope.holds_agent or (scope.holds_model and scope in equipped)
        }
        # With nothing else to work with, a tool that asks a model is a worker that lost its tools.
        inner = self.model_tools()
        if self.offered and all(globs.matches(n, (*inner, *USUAL_OWN_TOOLS)) for n in self.offered):
            ran |= inner
        called = {scope.name for _, scope in self.tool_spans}
        plain = {scope.name for _, scope in self.tool_spans if not scope.holds_model}
        usual = set(filter(is_spawn_tool, self.offered.keys() | self.asked | called))
        return ran | (usual - {name for name in plain if globs.matches(name, _OR_THE_WORLDS)})

    def model_tools(self) -> set[str]:
        """Return the tools that call a model, and so are the agent's own."""
        return {scope.name for _, scope in self.tool_spans if scope.holds_model}

    def seconds(self, moment: int) -> float:
        """Return a moment in nanoseconds as seconds since the trace began."""
        return (moment - self.start) / 1e9

    def events(self, own_tools: Collection[str], single: bool) -> list[Timed]:
        """Return the calls as events, each with its time. In a tie, an end precedes a start."""
        roles = self._roles(single)
        timed: list[Timed] = []
        pairs = [(e.span, self._model(n, e, roles[e.scope])) for n, e in enumerate(self.exchanges)]
        pairs += [
            (span, self._tool(number, span, scope.name))
            for number, (span, scope) in enumerate(self.tool_spans)
            if not globs.matches(scope.name, own_tools)
        ]
        for span, (request, response) in pairs:
            instant = span.end is not None and span.end <= span.start
            rank = 1 if isinstance(request, ToolRequest) else 2
            timed.append(((span.start, rank), request))
            if span.end is not None:
                timed.append(((span.start, rank) if instant else (span.end, 0), response))
        for span in self.tree.embeddings:
            at = self.seconds(span.start)
            other = OtherRequest(t=at, method="POST", path="embeddings", status=200)
            timed.append(((span.start, 1), other))
        return timed

    def gradings(self) -> Iterator[Graded]:
        """Yield an event for each model call that a grader made."""
        for span in self.tree.graders:
            model, usage = conventions.model_of(span) or "unknown", conventions.usage_of(span)
            yield Graded(t=self.seconds(span.start), model=model, usage=usage)

    def _model(self, number: int, exchange: ModelSpan, role: str | None) -> tuple[Event, Event]:
        span = exchange.span
        status = whole(first(span.attributes, "http.response.status_code", "error.type"), 599)
        request = ModelRequest(
            t=self.seconds(span.start),
            id=number,
            dialect=self.trace.format,
            model=conventions.model_of(span),
            messages=exchange.prompt,
            tools=exchange.tools,
            previous_response_id=conventions.previous_response_id(span),
            role=text(span.attributes.get(conventions.ROLE)) or role,
        )
        response = ModelResponse(
            t=self.seconds(span.end or span.start),
            id=number,
            status=(status or 0) if span.error else 200,
            message=None if span.error else exchange.reply,
            usage=conventions.usage_of(span),
            response_id=text(span.attributes.get("gen_ai.response.id")) or None,
            error=span.error,
            provider_fault=bool(span.error and status and (status == 429 or status >= 500)),
            model=text(span.attributes.get("gen_ai.response.model")) or None,
            charged=stated_cost(span),
        )
        return priced(span, request, response, self.trace.timed)

    def _tool(self, number: int, span: Span, name: str) -> tuple[Event, Event]:
        start, end = self.seconds(span.start), self.seconds(span.end or span.start)
        arguments = conventions.tool_arguments(span) or {}
        result = conventions.tool_result(span) or span.error or ""
        request = ToolRequest(t=start, id=number, name=name, arguments=arguments)
        return request, ToolResponse(t=end, id=number, text=result, is_error=span.error is not None)

    def _roles(self, single: bool) -> dict[Scope, str | None]:
        """What the nesting of spans proves. Messages say more, so they decide where they can."""
        leader: dict[Scope | None, Scope | None] = {None: None}
        for scope in self.tree.scopes:
            leads = scope.models and scope.span and not scope.in_tool
            leader[scope] = leader[scope.parent] or (scope if leads else None)
        outer = (scope for scope in self.tree.scopes if scope.models and not scope.in_tool)
        tops = {scope.name for scope in outer if not leader[scope.parent]}
        # Outside every agent's span, calls could be anyone's, unless workers have spans.
        framed = single or len(self.exchanges) == 1 or bool(self.model_tools())
        roles: dict[Scope, str | None] = {}
        for number, scope in enumerate(self.tree.scopes):
            nested = leader[scope.parent] is not None and not scope.in_tool
            if self.has_messages and not nested:
                roles[scope] = None
            elif nested or (scope.in_tool and (not scope.is_tool or is_spawn_tool(scope.name))):
                roles[scope] = f"worker:{scope.name[:50]} #{number}"
            else:
                alone = len(tops) == 1 and not scope.in_tool and (framed or scope.span)
                roles[scope] = "root" if alone else "unattributed"
        return roles

    def _name_nodes(self) -> None:
        outer = [exchange for exchange in self.exchanges if not exchange.scope.in_tool]
        # A plan may come as a call of a tool that only carries its schema, and never runs.
        ran = {scope.name for _, scope in self.tool_spans if not is_spawn_tool(scope.name)}
        acting = [e.span for e in outer if e.reply and ran & {c.name for c in e.reply.tool_calls}]
        for span, role in node_roles(self.trace, [e.span for e in outer], acting).items():
            span.attributes = {conventions.ROLE: role} | span.attributes

    def _infer_replies(self) -> None:
        """Where replies were not recorded, a tool's span shows what the one before it asked for."""
        by_scope: dict[Scope | None, list[ModelSpan]] = {}
        for exchange in self.exchanges:
            by_scope.setdefault(exchange.scope, []).append(exchange)
        asked: dict[ModelSpan, list[ToolCall]] = {e: [] for e in self.exchanges if e.reply is None}
        for span, scope in self.tool_spans:
            earlier = by_scope.get(scope.parent, [])
            at = bisect_right(earlier, span.start, key=lambda e: e.span.end or e.span.start)
            if at and earlier[at - 1] in asked:
                arguments = jsontext.dumps(conventions.tool_arguments(span) or {})
                asked[earlier[at - 1]].append(ToolCall(span.id, scope.name, arguments))
        for exchange, calls in asked.items():
            exchange.reply = Message("assistant", tool_calls=tuple(calls))
