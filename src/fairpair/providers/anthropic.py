"""Anthropic Messages."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, replace
from itertools import groupby
from typing import Any

from fairpair.events import Iteration, Message, Tool, ToolCall, Usage
from fairpair.providers import fields, sse
from fairpair.providers.dialect import Dialect, Reply, Request, StreamReader
from fairpair.providers.fields import count, string, table, tables
from fairpair.providers.sse import EventReader
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class AnthropicMessages(Dialect):
    """The dialect of Anthropic's Messages API."""

    name = "messages"
    route = "messages"
    client_header = "anthropic-version"

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def read_request(self, body: Json) -> Request:
        system = fields.text_of(body.get("system"), "system")
        messages = [Message("system", system)] if system else []
        for each in fields.read_each(body.get("messages"), _entry_messages):
            messages += each
        choice = table(body.get("tool_choice"))
        output_format = table(body.get("output_config")).get("format") or body.get("output_format")
        thread = table(body.get("thread"))
        return Request(
            model=string(body.get("model")) or None,
            messages=tuple(messages),
            tools=tuple(filter(None, fields.read_each(body.get("tools"), _tool))),
            stream=bool(body.get("stream")),
            previous_response_id=string(thread.get("previous_message_id")) or None,
            output_schema=table(table(output_format).get("schema")) or None,
            forced_tool="*" if choice.get("type") == "any" else fields.name_of(choice) or None,
            calls_forbidden=choice.get("type") == "none",
        )

    def remove_tools(self, body: Json, denied: Callable[[str], bool]) -> tuple[str, ...]:
        removed = fields.take_out(body, "tools", fields.name_of, denied)
        if removed:
            choice = table(body.get("tool_choice"))
            if fields.name_of(choice) in removed:
                del choice["name"]
                choice["type"] = "auto"
            fields.drop_emptied(body, "tools", "tool_choice")
        return tuple(removed)

    def read_reply(self, body: Json) -> Reply:
        content = body.get("content")
        message = None if content is None else _assistant(content)
        reply = Reply(
            message=message,
            response_id=string(body.get("id")) or None,
            error=fields.error_of(body) or (None if message else "the reply holds no content"),
            error_code=fields.error_code_of(body),
            model=string(body.get("model")) or None,
            finish_reason=string(body.get("stop_reason")) or None,
        )
        return _with_usage(reply, table(body.get("usage")))

    def stream_reader(self, hide_usage: bool) -> StreamReader:
        return AnthropicReader()

    def write_reply(self, reply: Reply, request: Json) -> Json:
        message = reply.message or Message("assistant")
        body: Json = {
            "id": reply.response_id or "msg_0",
            "type": "message",
            "role": "assistant",
            "model": reply.model or fields.model_of(request),
            "content": list(reply.native) or _write_blocks(message),
            "stop_reason": reply.finish_reason
            or ("tool_use" if message.tool_calls else "end_turn"),
            "stop_sequence": None,
        }
        if reply.usage:
            body["usage"] = _write_usage(reply.usage)
        return body

    def write_stream(self, reply: Reply, request: Json) -> list[bytes]:
        message = self.write_reply(reply, request)
        usage = message.get("usage", {})
        begun: Json = {**message, "content": [], "stop_reason": None}
        if usage:
            begun["usage"] = {**usage, "output_tokens": 1, "output_tokens_details": None}
        events: list[Json] = [{"type": "message_start", "message": begun}]
        for index, block in enumerate(message["content"]):
            events += [{**event, "index": index} for event in _block_events(block)]
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        output = {key: value for key, value in usage.items() if key.startswith("output")}
        events += [
            {"type": "message_delta", "delta": delta, "usage": output},
            {"type": "message_stop"},
        ]
        return [sse.write_event(event, named=True) for event in events]

    def write_error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _tool(entry: Json) -> Tool | None:
    return fields.tool_of(fields.name_of(entry), entry, "input_schema")


def _entry_messages(entry: Json) -> tuple[Message, ...]:
    return tuple(_messages(entry))


def _messages(entry: Json) -> Iterator[Message]:
    speaker, content = fields.speaker_of(entry.get("role")), entry.get("content")
    if speaker == "assistant":
        yield _assistant(content)
        return
    blocks = content if isinstance(content, list) and content else [content]
    for are_results, run in groupby(blocks, lambda block: _is(block, "tool_result")):
        if not are_results:
            yield Message(speaker, fields.text_of([b for b in run if b is not None], speaker))
            continue
        for block in map(table, run):
            text = fields.text_of(block.get("content"), "tool")
            call_id = string(block.get("tool_use_id")) or None
            yield Message("tool", text, (), call_id, block.get("is_error") is True)


def _assistant(content: Any) -> Message:
    if not isinstance(content, list):
        return Message("assistant", fields.text_of(content, "assistant"))
    calls = tuple(
        ToolCall(string(b.get("id")), string(b.get("name")), fields.arguments_of(b.get("input")))
        for b in content
        if _is(b, "tool_use")
    )
    words = [block for block in content if not _is(block, "tool_use")]
    return Message("assistant", fields.text_of(words, "assistant"), calls)


def _write_blocks(message: Message) -> list[Json]:
    calls: list[Json] = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed() or {}}
        for call in message.tool_calls
    ]
    return [{"type": "text", "text": message.text}, *calls] if message.text or not calls else calls


def _is(block: Any, kind: str) -> bool:
    return isinstance(block, dict) and block.get("type") == kind


class AnthropicReader(EventReader):
    """Joins the events of a streamed reply."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[tuple[Json, list[str]]] = []
        self._by_index: dict[int | None, list[str]] = {}
        self._usage: Json = {}
        self._usage_is_final = False
        self._begun = False
        self._stopped = False

    def read(self, event: Json) -> None:
        index, delta = fields.position(event.get("index")), table(event.get("delta"))
        match event.get("type"):
            case "message_start":
                message = table(event.get("message"))
                self._begun, self.id = True, string(message.get("id"))
                self.model = string(message.get("model"))
                self._blocks += [(block, []) for block in tables(message.get("content"))]
                self._count(message.get("usage"))
            case "content_block_start":
                self._start(index, table(event.get("content_block")))
            case "content_block_delta":
                if index not in self._by_index and "text" in delta:
                    self._start(index, {"type": "text"})
                piece = string(delta.get("text")) or string(delta.get("partial_json"))
                self._by_index.get(index, []).append(piece)
            case "message_delta":
                self.finish_reason = string(delta.get("stop_reason")) or self.finish_reason
                self._count(event.get("usage"))
                if table(event.get("usage")).get("output_tokens") is not None:
                    self._usage_is_final = True
            case "message_stop":
                self._stopped = True

    def _start(self, index: int | None, block: Json) -> None:
        parts: list[str] = []
        self._begun = True
        if block.get("type") == "fallback":  # Another model takes over.
            self.model = string(table(block.get("to")).get("model")) or self.model
        self._blocks.append((block, parts))
        self._by_index[index] = self._by_index[None] = parts

    def _count(self, usage: Any) -> None:
        # Counts are cumulative, and one that is left out keeps its value.
        self._usage |= {key: value for key, value in table(usage).items() if value is not None}

    def reply(self) -> Reply:
        blocks = [_filled(block, "".join(parts)) for block, parts in self._blocks if block]
        if not (self._begun and self._stopped):
            self.fail(sse.CUT_SHORT)
        reply = self.reply_with(_assistant(blocks) if self._begun else None, None)
        return _with_usage(reply, self._usage) if self._usage_is_final else reply


def _filled(block: Json, streamed: str) -> Json:
    if block.get("type") == "text":
        return {**block, "text": string(block.get("text")) + streamed}
    return {**block, "input": streamed} if streamed else block


def _block_events(block: Json) -> Iterator[Json]:
    empty, deltas = block, []
    if block.get("type") in ("text", "thinking"):
        keys = [key for key in ("text", "thinking", "signature") if string(block.get(key))]
        empty = {**block, **dict.fromkeys(keys, "")}
        for key in keys:
            pieces = [block[key]] if key == "signature" else sse.pieces(block[key])
            deltas += [{"type": f"{key}_delta", key: piece} for piece in pieces]
    elif "input" in block:
        empty = {**block, "input": {}}
        parts = sse.pieces(jsontext.dumps(block["input"]))
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in parts]
    yield {"type": "content_block_start", "content_block": empty}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}


def usage_of(reported: Json) -> tuple[Usage | None, tuple[Iteration, ...]]:
    """Return the tokens that a reply's `usage` bills, and the model runs that they are of."""
    reply = _with_usage(Reply(), reported)
    return reply.usage, reply.iterations


def _with_usage(reply: Reply, reported: Json) -> Reply:
    """Add the billed tokens. The top level leaves out compactions, advisors and declined runs."""
    usage = _read_usage(reported)
    reply = replace(reply, usage=usage, charged=fields.charged(reported))
    entries = tables(reported.get("iterations"))
    if not entries or (usage and [entry.get("type") for entry in entries] == ["message"]):
        return reply
    parts = []
    for entry in entries:
        if billed := _read_usage(entry):
            parts.append(Iteration(billed, string(entry.get("model")) or None))
        elif (entry.get("input_tokens"), entry.get("output_tokens")) != (0, 0):
            return replace(reply, usage=None)
    if not parts:
        return reply
    total = Usage(*map(sum, zip(*(astuple(part.usage) for part in parts), strict=True)))
    reasoning = min(usage.reasoning, total.output) if usage else 0  # told only at the top level
    return replace(reply, usage=replace(total, reasoning=reasoning), iterations=tuple(parts))


def _read_usage(usage: Json) -> Usage | None:
    fresh, output = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
    if fresh is None or output is None:
        return None
    cached = count(usage.get("cache_read_input_tokens")) or 0
    written = count(usage.get("cache_creation_input_tokens")) or 0
    reasoning = fields.detail_count(usage, "output_tokens_details", "thinking_tokens")
    for_an_hour = fields.detail_count(usage, "cache_creation", "ephemeral_1h_input_tokens")
    return fields.billed(fresh + cached + written, output, cached, reasoning, written, for_an_hour)


def _write_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input - usage.cached - usage.cache_write,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write - usage.cache_write_1h,
            "ephemeral_1h_input_tokens": usage.cache_write_1h,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
    }
