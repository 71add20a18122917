"""OpenAI Responses."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from fairpair.events import Message, ToolCall
from fairpair.providers import fields, openai, sse
from fairpair.providers.dialect import Dialect, Reply, Request, StreamReader
from fairpair.providers.fields import string, table, tables
from fairpair.providers.sse import EventReader
from fairpair.system.jsontext import Json

_SILENT = frozenset({"reasoning", "additional_tools"})
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")
_LAST_EVENTS = frozenset({"response.completed", "response.incomplete", "response.failed"})
_DELTA_FIELDS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "content",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
}


class Responses(Dialect):
    """The dialect of OpenAI's Responses API."""

    name = "responses"
    route = "responses"

    def read_request(self, body: Json) -> Request:
        instructions, said = string(body.get("instructions")), body.get("input")
        system = [Message("system", instructions)] if instructions else []
        rest = [Message("user", said)] if isinstance(said, str) else _read_items(said)
        choice = body.get("tool_choice")
        offered = (fields.tool_of(_name(each), each, "parameters") for each in _offered(body))
        return Request(
            model=string(body.get("model")) or None,
            messages=(*system, *rest),
            tools=tuple(filter(None, offered)),
            stream=bool(body.get("stream")),
            previous_response_id=string(body.get("previous_response_id")) or None,
            output_schema=table(table(table(body.get("text")).get("format")).get("schema")) or None,
            forced_tool=openai.forced_tool(choice, _name),
            calls_forbidden=choice == "none",
        )

    def remove_tools(self, body: Json, denied: Callable[[str], bool]) -> tuple[str, ...]:
        holders = _tool_holders(body)
        removed = [name for holder in holders for name in _take_out(holder, denied)]
        if removed:
            openai.mend_choice(body, "tool_choice", _name, removed)
            if not any(holder.get("tools") for holder in holders):
                for key in ("tools", "tool_choice", "parallel_tool_calls"):
                    body.pop(key, None)
        return tuple(removed)

    def read_reply(self, body: Json) -> Reply:
        return _read_response(body)

    def stream_reader(self, hide_usage: bool) -> StreamReader:
        return ResponsesReader()

    def write_reply(self, reply: Reply, request: Json) -> Json:
        response_id = reply.response_id or "resp_0"
        cut = reply.finish_reason not in (None, "completed")
        return {
            "id": response_id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "incomplete" if cut else "completed",
            "error": None,
            "incomplete_details": {"reason": reply.finish_reason} if cut else None,
            "model": reply.model or fields.model_of(request),
            "previous_response_id": string(request.get("previous_response_id")) or None,
            "output": list(reply.native)
            or _write_items(reply.message or Message("assistant"), response_id),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": reply.usage and openai.write_usage(reply.usage, "input", "output"),
        }

    def write_stream(self, reply: Reply, request: Json) -> list[bytes]:
        response = self.write_reply(reply, request)
        begun: Json = {**response, "status": "in_progress", "output": [], "usage": None}
        events: list[tuple[str, Json]] = [("created", {"response": begun})]
        for index, item in enumerate(response["output"]):
            events += [(kind, {"output_index": index, **rest}) for kind, rest in _item_events(item)]
        events.append((response["status"], {"response": response}))
        return [
            sse.write_event({"type": f"response.{kind}", "sequence_number": n, **rest}, named=True)
            for n, (kind, rest) in enumerate(events)
        ]


def _tool_holders(body: Json) -> list[Json]:
    """The request, and the items through which a tool search has loaded more tools."""
    loading = ("additional_tools", "tool_search_output")
    return [body, *(item for item in tables(body.get("input")) if item.get("type") in loading)]


def _name(tool: Json) -> str:
    """A provider's own tool, such as `web_search`, has only a type. A namespace is no tool."""
    if _is_namespace(tool):
        return ""
    return string(tool.get("name")) or string(tool.get("type"))


def _is_namespace(tool: Json) -> bool:
    return tool.get("type") == "namespace"


def _offered(body: Json) -> Iterator[Json]:
    for holder in _tool_holders(body):
        for entry in tables(holder.get("tools")):
            yield from tables(entry.get("tools")) if _is_namespace(entry) else (entry,)


def _take_out(holder: Json, denied: Callable[[str], bool]) -> list[str]:
    removed = fields.take_out(holder, "tools", _name, denied)
    for namespace in filter(_is_namespace, tables(holder.get("tools"))):
        inside = fields.take_out(namespace, "tools", _name, denied)
        if inside and not namespace["tools"]:
            holder["tools"] = [entry for entry in holder["tools"] if entry is not namespace]
        removed += inside
    return removed


def _read_items(items: Any) -> Iterator[Message]:
    """A run of the model's items is one message, as it was in the reply."""
    run: list[Message] = []
    answered = False
    for item, message in zip(tables(items), fields.read_each(items, _message), strict=True):
        if message is None:
            continue
        is_words = "role" in item and not message.tool_calls
        if run and (message.speaker != "assistant" or (answered and is_words)):
            yield _merged(run)
            run = []
        # Words after a finished answer come from another reply.
        answered = is_words and item.get("phase") != "commentary"
        if message.speaker == "assistant":
            run.append(message)
        else:
            yield message
    if run:
        yield _merged(run)


def _read_response(body: Json) -> Reply:
    output = body.get("output")
    error = fields.error_of(body)
    status, reason = body.get("status"), string(table(body.get("incomplete_details")).get("reason"))
    if status in ("failed", "cancelled"):
        error = error or f"the response's status is {status}"
    if not isinstance(output, list):
        error = error or "the reply holds no output"
    parts = [part for part in map(_message, tables(output)) if part and part.speaker == "assistant"]
    return Reply(
        message=_merged(parts) if parts or not error else None,
        usage=openai.read_usage(body.get("usage"), "input", "output"),
        response_id=string(body.get("id")) or None,
        error=error,
        error_code=fields.error_code_of(body),
        model=string(body.get("model")) or None,
        finish_reason=reason or string(status) or None,
        charged=fields.charged(body.get("usage")),
    )


def _write_items(message: Message, response_id: str) -> list[Json]:
    items: list[Json] = [
        {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": "completed",
        }
        for call in message.tool_calls
    ]
    if message.text or not items:
        part = {"type": "output_text", "text": message.text, "annotations": [], "logprobs": []}
        words = {"type": "message", "id": f"msg_{response_id}", "role": "assistant"}
        items.insert(0, {**words, "status": "completed", "content": [part]})
    return items


def _message(item: Json) -> Message | None:
    kind = string(item.get("type"))
    if kind in _SILENT:
        return None
    if kind in ("", "message"):
        speaker = fields.speaker_of(item.get("role"))
        return Message(speaker, fields.text_of(item.get("content"), speaker))
    call_id = string(item.get("call_id"))
    if kind.endswith("_output") and call_id:
        return Message("tool", fields.text_of(item.get("output"), "tool"), (), call_id)
    if kind == "function_call" or (kind.endswith("_call") and call_id):
        name = string(item.get("name")) or kind.removesuffix("_call")
        arguments = next((item[key] for key in _ARGUMENT_KEYS if item.get(key) is not None), None)
        return Message("assistant", "", (ToolCall(call_id, name, fields.arguments_of(arguments)),))
    if kind == "item_reference" and string(item.get("id")).startswith("rs_"):
        return None  # It points at reasoning.
    return Message("user" if kind.endswith("_response") else "assistant", fields.placeholder(item))


def _merged(run: list[Message]) -> Message:
    if len(run) == 1:
        return run[0]
    calls = tuple(call for message in run for call in message.tool_calls)
    return Message("assistant", "".join(message.text for message in run), calls)


class ResponsesReader(EventReader):
    """Joins the events of a streamed reply."""

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[int, Json] = {}
        self._deltas: dict[int, tuple[str, list[str]]] = {}
        self._index = -1
        self._last: Json | None = None

    def read(self, event: Json) -> None:
        kind = string(event.get("type"))
        response = table(event.get("response"))
        self.id = string(response.get("id")) or self.id
        self.model = string(response.get("model")) or self.model
        index = fields.position(event.get("output_index"))
        if index is not None:
            self._index = index
        elif kind == "response.output_item.added":
            self._index += 1
        if kind in _LAST_EVENTS:
            self._last = {"status": kind.removeprefix("response."), **response}
        elif kind in _DELTA_FIELDS:
            _, parts = self._deltas.setdefault(self._index, (_DELTA_FIELDS[kind], []))
            parts.append(string(event.get("delta")))
        elif kind.startswith("response.output_item.") and (item := table(event.get("item"))):
            self._items[self._index] = item
            self._deltas.pop(self._index, None)

    def output(self) -> list[Json]:
        """Return the reply's items. Some servers leave them out of the last event."""
        return tables((self._last or {}).get("output")) or list(self._streamed_items())

    def reply(self) -> Reply:
        last, output = self._last or {}, self.output()
        error = self.error or (sse.CUT_SHORT if self._last is None else None)
        reply = _read_response({**last, "id": self.id, "model": self.model, "output": output})
        message = None if error and not output else reply.message
        code = reply.error_code or self.error_code
        return replace(reply, message=message, error=reply.error or error, error_code=code)

    def _streamed_items(self) -> Iterator[Json]:
        for index in sorted(self._items.keys() | self._deltas.keys()):
            item = self._items.get(index, {"role": "assistant"})
            if index in self._deltas:
                key, parts = self._deltas[index]
                item = {**item, key: "".join(parts)}
            yield item


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    place: Json = {"item_id": item.get("id")}
    if item.get("type") == "function_call" and isinstance(item.get("arguments"), str):
        yield "output_item.added", {"item": {**item, "status": "in_progress", "arguments": ""}}
        for piece in sse.pieces(item["arguments"]):
            yield "function_call_arguments.delta", {**place, "delta": piece}
        call = {"name": item.get("name"), "arguments": item["arguments"]}
        yield "function_call_arguments.done", {**place, **call}
    elif item.get("type") == "message":
        yield "output_item.added", {"item": {**item, "status": "in_progress", "content": []}}
        for index, part in enumerate(tables(item.get("content"))):
            yield from _part_events(part, {**place, "content_index": index})
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}


def _part_events(part: Json, place: Json) -> Iterator[tuple[str, Json]]:
    key, kind = ("refusal", "refusal") if "refusal" in part else ("text", "output_text")
    text = string(part.get(key))
    yield "content_part.added", {**place, "part": {**part, key: ""}}
    for piece in sse.pieces(text):
        yield f"{kind}.delta", {**place, "delta": piece, "logprobs": []}
    yield f"{kind}.done", {**place, key: text, "logprobs": []}
    yield "content_part.done", {**place, "part": part}
