"""An exported ATIF trajectory, as the log that it was.

Messages, tools, usage, arguments and results are read from ATIF's own fields. Each part's `extra`
holds the fields of its events that ATIF has no name for, and any that differ from those fields.
"""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from fairpair.events import (
    Event,
    Message,
    ModelRequest,
    ModelResponse,
    Tool,
    ToolRequest,
    ToolResponse,
    load_log,
)
from fairpair.providers.fields import string, table, tables
from fairpair.spec.stored import adapter
from fairpair.system import jsontext, limits
from fairpair.system.jsontext import Json
from fairpair.traces.formats.atif import atif_steps
from fairpair.traces.formats.atif.atif_steps import ours
from fairpair.traces.spans import BrokenTrace
from fairpair.traces.values import text

_BLANK: Json = {"t": 0.0, "id": 0, "dialect": "", "name": "", "arguments": {}, "text": ""}


def model_events(
    step: Json, prompt: Sequence[Message], tools: Sequence[Tool]
) -> tuple[Event, Event]:
    """Return the request and the response that a step's standard fields describe."""
    model = string(step.get("model_name")) or None
    request = ModelRequest(
        t=0.0, id=0, dialect="", model=model, messages=tuple(prompt), tools=tuple(tools)
    )
    message, usage = atif_steps.message_of(step), atif_steps.usage_of(step)
    return request, ModelResponse(t=0.0, id=0, message=message, usage=usage)


def tool_events(call: Json, step: Json) -> tuple[Event, Event]:
    """Return the request and the response that a tool call's standard fields describe."""
    results = atif_steps.results_of(step)
    result = next((r for r in results if r.get("source_call_id") == call["tool_call_id"]), {})
    shown = atif_steps.result_message(result)
    name, arguments = text(call["function_name"]), table(call["arguments"])
    request = ToolRequest(t=0.0, id=0, name=name, arguments=arguments)
    return request, ToolResponse(t=0.0, id=0, text=shown.text, is_error=shown.is_error)


def difference(event: Event, described: Event, at: int) -> Json:
    """Return an event's place in the log, and the fields in which it is not as described."""
    names = {f.name for f in fields(event) if getattr(event, f.name) != getattr(described, f.name)}
    kind: type = type(event)
    return {"event": at, **adapter(kind).dump_python(event, include=names, mode="json")}


def restore(top: Json) -> list[Event]:
    """Return the log that was exported. Raises BrokenTrace."""
    try:
        rest = load_log(b"\n".join(map(jsontext.encode, ours(top)["log"])))
        placed = {at: event for each in atif_steps.embedded(top) for at, event in _events(each)}
        count = len(rest) + len(placed)
        whole = count == ours(top)["events"] and all(0 < at < count for at in placed)
    except (ValueError, LookupError, TypeError) as error:
        raise BrokenTrace(f"its fairpair fields are damaged: {str(error)[:200]}") from None
    if not whole:
        raise BrokenTrace("some of its steps are missing. Export the run again.")
    others = iter(rest)
    return [placed.get(at) or next(others) for at in range(count)]


def _events(trajectory: Json) -> Iterator[tuple[int, Event]]:
    earlier: list[Message] = []
    tools, held = atif_steps.tools_of(trajectory) or (), 0
    for step in trajectory["steps"]:
        if "request" in (own := ours(step)):
            prompt = _chosen(own.get("prompt"), earlier, Message)
            if (held := held + len(prompt)) > limits.TRACE_MESSAGES:
                raise ValueError(f"its prompts hold more than {limits.TRACE_MESSAGES:,} messages")
            offered = tuple(_chosen(own.get("tools"), tools, Tool)) if "tools" in own else tools
            yield from _changed(own, *model_events(step, prompt, offered))
        for call in tables(step.get("tool_calls")):
            yield from _changed(ours(call), *tool_events(call, step))
        earlier += atif_steps.messages_of(step)


def _chosen(choice: Any, pool: Sequence[Any], kind: type) -> list[Any]:
    """Return all of the pool, or the stated ranges of it with any items that are written out."""
    if choice is None:
        return list(pool)
    parts = (
        pool[part[0] : part[1]] if isinstance(part, list) else [adapter(kind).validate_python(part)]
        for part in choice
    )
    return [item for part in parts for item in part]


def _changed(own: Json, *described: Event) -> Iterator[tuple[int, Event]]:
    for key, event in zip(("request", "response"), described, strict=True):
        if key in own:
            changes = {name: value for name, value in table(own[key]).items() if name != "event"}
            kind: type = type(event)
            typed = adapter(kind).validate_python(_BLANK | changes)
            known = {f.name: getattr(typed, f.name) for f in fields(event) if f.name in changes}
            yield int(text(own[key]["event"])), replace(event, **known)
