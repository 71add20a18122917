"""One agent's model calls and domain calls, as ATIF steps."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

from fairpair.analysis.cost import billed, charges_of, total_cost
from fairpair.analysis.team import Ask, Member, Team
from fairpair.analysis.timeline import McpCall, ModelCall
from fairpair.events import Message, Tool, ToolCall
from fairpair.spec.stored import adapter
from fairpair.system import jsontext
from fairpair.system.jsontext import Json
from fairpair.traces.export.episode import EpisodeTrace
from fairpair.traces.formats.atif import atif_log, atif_steps
from fairpair.traces.formats.atif.atif_steps import OURS
from fairpair.traces.values import iso

_DISPATCH: Json = {"source": "agent", "llm_call_count": 0}  # a step that code took, and no model


class StepWriter:
    """Writes the steps of one agent, and notes which events of the log they hold."""

    def __init__(
        self,
        trace: EpisodeTrace,
        agent: Member,
        team: Team,
        children: Collection[Member],
        is_root: bool,
    ) -> None:
        self.written: set[int] = set()
        self._trace, self._agent, self._is_root = trace, agent, is_root
        self._steps: list[Json] = []
        self._earlier: list[Message] = []  # the messages that the steps so far hold
        self._places: dict[Hashable, int] = {}
        offered = (tool for call in agent.model_calls for tool in call.request.tools or ())
        self._tools = list({_key(tool): tool for tool in offered}.values())
        self._started: dict[Ask, list[Member]] = {}
        left = dict.fromkeys(children)
        for spawn in team.spawns:
            for worker in (w for w in spawn.workers if w in left and spawn.parent is agent):
                if spawn.ask and _is_in_reply(spawn.ask):
                    self._started.setdefault(spawn.ask, []).append(worker)
                    del left[worker]
        self._from_code = list(left)
        asked = {ask.domain_call for a in team.agents for ask in a.asks if _is_in_reply(ask)}
        others = {call for a in team.agents if a is not agent for call in a.domain_calls}
        mine = trace.timeline.domain_calls if is_root else agent.domain_calls
        self._dispatched = [call for call in mine if call not in asked and call not in others]

    def id_of(self, agent: Member) -> str:
        """Return the id of an agent's trajectory."""
        return f"{self._trace.id}/{agent.label}"

    def described(self) -> Json:
        """Return the agent's model, and every tool that it was ever offered."""
        calls = self._agent.model_calls
        tools = [{"type": "function", "function": _definition(tool)} for tool in self._tools]
        model = {"model_name": calls[0].request.model} if calls and calls[0].request.model else {}
        return model | ({"tool_definitions": tools} if calls else {})

    def steps(self) -> list[Json]:
        """Return the steps in the order of the log."""
        if self._is_root and not self._agent.model_calls:
            self._add({"source": "user", "message": self._trace.timeline.case.instruction}, 0)
        entries: list[tuple[int, ModelCall | McpCall | Member]] = [
            *((call.event, call) for call in self._agent.model_calls),
            *((call.event, call) for call in self._dispatched),
            *((child.model_calls[0].event, child) for child in self._from_code),
        ]
        for at, entry in sorted(entries, key=lambda pair: pair[0]):
            if isinstance(entry, ModelCall):
                self._model(entry)
            elif isinstance(entry, McpCall):
                call = ToolCall(
                    f"call_{at}", entry.request.name, jsontext.dumps(entry.request.arguments)
                )
                step = _said(Message("assistant", "", (call,))) | _DISPATCH
                self._result(step, step["tool_calls"][0], entry)
                self._add(step, at)
            else:
                observation = {"results": [self._refs([entry])]}
                said = f"Code started {entry.label}."
                source: Json = {"source": "system"} if entry.role == "auxiliary" else _DISPATCH
                self._add(source | {"message": said, "observation": observation}, at)
        return self._steps

    def _model(self, call: ModelCall) -> None:
        request, response = call.request, call.response
        for message in request.messages:
            # A result goes with its call, so one that is left over is written out in `extra`.
            if message not in self._places and message.speaker != "tool":
                copied = {"is_copied_context": True, "llm_call_count": 0}
                self._add(
                    _said(message) | (copied if message.speaker == "assistant" else {}), call.event
                )
        reply = (response and response.message) or Message("assistant")
        step: Json = (
            _said(replace(reply, speaker="assistant")) | {"llm_call_count": 1} | self._metrics(call)
        )
        step |= {"model_name": request.model} if request.model else {}
        asks = (ask for ask in self._agent.asks if ask.model_call is call)
        for asked_for, ask in zip(step.get("tool_calls", ()), asks, strict=False):
            self._result(step, asked_for, ask.domain_call, ask)
        tools = {_key(tool): place for place, tool in enumerate(self._tools)}
        plain = tuple(
            Tool(t.name, t.description, t.schema or {"type": "object"}) for t in request.tools or ()
        )
        asked, got = atif_log.model_events(step, request.messages, plain)
        own = {
            "prompt": _ranges(request.messages, self._earlier, self._places),
            "tools": _ranges([_key(tool) for tool in request.tools or ()], list(tools), tools),
            "request": atif_log.difference(request, asked, call.event),
            "response": response and atif_log.difference(response, got, call.replied),
        }
        self.written |= {call.event, call.replied}
        step["extra"] = {OURS: {key: value for key, value in own.items() if value is not None}}
        self._add(step, call.replied)

    def _metrics(self, call: ModelCall) -> Json:
        if (usage := billed(call)) is None:
            return {}
        hour = usage.cache_write_1h
        extra = {
            "reasoning_tokens": usage.reasoning,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_creation": hour and {"ephemeral_1h_input_tokens": hour},
        }
        charges = charges_of(call, self._trace.timeline.started)
        metrics = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "cached_tokens": usage.cached,
            "cost_usd": total_cost(charge.cost for charge in charges),
            "extra": {key: value for key, value in extra.items() if value} or None,
        }
        return {"metrics": {key: value for key, value in metrics.items() if value is not None}}

    def _result(self, step: Json, call: Json, made: McpCall | None, ask: Ask | None = None) -> None:
        """Add a call's result to the step, and to the call what the world saw of it."""
        answer = made.response if made else None
        shown = ask.result if ask and not (ask.shares_result and answer) else None
        content = answer.text if shown is None and answer else shown
        result: Json = {} if content is None else {"content": content}
        result |= self._refs(self._started[ask]) if ask and ask in self._started else {}
        extra: Json = {"is_error": True} if answer and answer.is_error else {}
        extra |= {OURS: {"id": ask.call.id}} if ask and ask.call.id != call["tool_call_id"] else {}
        if result:
            result = {"source_call_id": call["tool_call_id"], **result}
            results = step.setdefault("observation", {"results": []})["results"]
            results.append(result | ({"extra": extra} if extra else {}))
        if made:
            asked, got = atif_log.tool_events(call, step)
            own = call.setdefault("extra", {}).setdefault(OURS, {})
            own["request"] = atif_log.difference(made.request, asked, made.event)
            self.written.add(made.event)
            if answer and made.response_event:
                own["response"] = atif_log.difference(answer, got, made.response_event)
                self.written.add(made.response_event)

    def _refs(self, agents: Sequence[Member]) -> Json:
        return {"subagent_trajectory_ref": [{"trajectory_id": self.id_of(a)} for a in agents]}

    def _add(self, step: Json, event: int) -> None:
        at = iso(self._trace.time_of(event))
        self._steps.append({"step_id": len(self._steps) + 1, "timestamp": at, **step})
        for message in atif_steps.messages_of(step):
            self._places[message] = len(self._earlier)
            self._earlier.append(message)


def _is_in_reply(ask: Ask) -> bool:
    """A call that a model wrote as text or code is none of its reply's tool calls."""
    reply = ask.model_call.response and ask.model_call.response.message
    return bool(reply and reply.tool_calls)


def _said(message: Message) -> Json:
    source = "agent" if message.speaker == "assistant" else message.speaker
    calls: list[Json] = []
    for number, call in enumerate(message.tool_calls if source == "agent" else ()):
        taken = not call.id or any(other["tool_call_id"] == call.id for other in calls)
        written: Json = {
            "tool_call_id": f"{call.id}_{number}" if taken else call.id,
            "function_name": call.name,
            "arguments": call.parsed() or {},
        }
        own = {"id": call.id} if taken else {}
        if jsontext.dumps(written["arguments"]) != call.arguments:
            own["arguments"] = call.arguments  # with its spaces, or not JSON at all
        calls.append(written | ({"extra": {OURS: own}} if own else {}))
    return {"source": source, "message": message.text} | ({"tool_calls": calls} if calls else {})


def _definition(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def _key(tool: Tool) -> str:
    return jsontext.dumps(_definition(tool))


def _ranges(items: Sequence[Any], pool: Sequence[Any], places: dict[Any, int]) -> list[Any] | None:
    """Return the items as ranges of the pool, or None if they are all of it."""
    if list(items) == list(pool):
        return None
    parts: list[Any] = []
    for item in items:
        last = parts[-1] if parts and isinstance(parts[-1], list) else None
        if last and pool[last[1] : last[1] + 1] == [item]:
            last[1] += 1
        elif item in places:
            parts.append([places[item], places[item] + 1])
        else:
            parts.append(adapter(Message).dump_python(item, mode="json", exclude_defaults=True))
    return parts
