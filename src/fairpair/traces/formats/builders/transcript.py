"""A log of messages, as the spans of a trace."""

from collections.abc import Iterable
from typing import Literal

from fairpair.events import Message, Tool, Usage
from fairpair.system.jsontext import Json
from fairpair.traces import conventions
from fairpair.traces.spans import Span, Trace, TracedTurn

NOT_LOGGED = "(not logged)"
_TICK = 1000  # nanoseconds between two entries that have no times of their own


class Transcript:
    """One agent's messages, given in order. Each reply is a model call on all that came before.

    `at` is nanoseconds since 1970, or None where the log has no time: then set `Trace.timed` to
    False, and start a worker at its parent's `now`. The agent's span has the id `agent_id`, and a
    tool call's span has the call's id, so a worker's `parent` is the id of its spawn call. That
    call may be in another part of the trace, and a worker whose call is unknown needs none.
    """

    def __init__(
        self,
        trace: Trace,
        agent_id: str,
        *,
        role: Literal["root", "worker", "auxiliary"] = "root",
        name: str = "",
        parent: str | None = None,
        at: int | None = None,
        tools: Iterable[Tool] | None = None,
    ) -> None:
        self.tools = None if tools is None else tuple(tools)  # None: the log does not say
        self.history: list[Message] = []  # replace it where the agent's context was compacted
        self.now = at or 0
        self._trace, self._is_root = trace, role == "root"
        # Two workers of one kind are told apart by what follows the "#".
        self._role = f"worker:{name[:50]} #{agent_id[-8:]}" if role == "worker" else role
        self._open: dict[str, list[Span]] = {}
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name or role}
        self.span = Span(id=agent_id, parent=parent, start=self.now, attributes=attributes)
        trace.add(self.span)

    def system(self, text: str) -> None:
        """Add a system message."""
        self.history.append(Message("system", text))

    def user(self, text: str, at: int | None = None, *, turn: bool = True) -> None:
        """Add a user message. `turn` is False for one that the runtime wrote, and no person."""
        self.history.append(Message("user", text))
        self.advance(at)
        if turn and self._is_root:
            self._trace.turns.append(TracedTurn(self.now, text))

    def reply(
        self,
        message: Message,
        at: int | None = None,
        *,
        id: str | None = None,
        model: str | None = None,
        usage: Usage | None = None,
        provider: str | None = None,
        cost: float | None = None,
        attributes: Json | None = None,
    ) -> Span:
        """Add a model call that ended at `at`, and open a span for each tool that it asks for.

        `id` is the response's, `provider` gives it a public price, and `cost` is the log's own.
        """
        start = self.now + 1 if self.now or not at else at
        stated = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model,
            "gen_ai.response.id": id,
            "gen_ai.provider.name": provider,
            "gen_ai.input.messages": tuple(self.history),
            "gen_ai.output.messages": message,
            "gen_ai.tool.definitions": self.tools,
            conventions.TOOLS_UNKNOWN: self.tools is None or None,
            conventions.USAGE: usage,
            conventions.COST: cost,
            conventions.ROLE: self._role,
        }
        stated = {key: value for key, value in stated.items() if value is not None}
        span = self._add(id, start, stated | (attributes or {}))
        span.end = self.advance(at)
        self.add_reply(message)
        return span

    def unlogged(self, goal: str = "", answer: str = "") -> None:
        """Add one model call of unknown size, so that spend in no log does not pass for none."""
        self.user(goal or NOT_LOGGED, turn=False)
        self.reply(Message("assistant", answer or NOT_LOGGED))

    def add_reply(self, message: Message) -> None:
        """Add a reply that no model call gave, and open a span for each tool that it asks for."""
        self.history.append(message)
        for call in message.tool_calls:
            parsed = call.parsed()
            stated = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call.name,
                "gen_ai.tool.call.arguments": call.arguments if parsed is None else parsed,
            }
            self._open.setdefault(call.id, []).append(self._add(call.id, self.now + 1, stated))

    def result(
        self, call_id: str, text: str, at: int | None = None, *, is_error: bool = False
    ) -> Span | None:
        """Add a tool's result. Returns its call's span, or None if no such call is open."""
        self.history.append(Message("tool", text, (), call_id, is_error))
        self.advance(at)
        if not self._open.get(call_id):
            return None
        span = self._open[call_id].pop(0)
        span.end, span.error = self.now, (text or "error") if is_error else None
        span.attributes["gen_ai.tool.call.result"] = text
        return span

    def span_of(self, call_id: str | None) -> str:
        """Return the id of an open call's span, or else that of the agent's own."""
        return next((span.id for span in self._open.get(call_id or "", ())), self.span.id)

    def advance(self, at: int | None = None) -> int:
        """Move the clock on to `at`, or by a tick if that is no later, and return it."""
        if at and not self.span.start:
            self.span.start = at
        self.span.end = self.now = max(at or 0, self.now + _TICK)
        return self.now

    def _add(self, wanted: str | None, start: int, attributes: Json) -> Span:
        """Some providers use one id for many calls, so a taken one is made unique."""
        free = wanted and wanted not in self._trace.spans
        span_id = wanted if wanted and free else f"{self.span.id} {len(self._trace.spans)}"
        span = Span(id=span_id, parent=self.span.id, start=start, attributes=attributes)
        self._trace.add(span)
        return span
