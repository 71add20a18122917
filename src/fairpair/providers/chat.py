"""OpenAI Chat Completions."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from fairpair.events import Message, Tool, ToolCall, Usage
from fairpair.events.content import Speaker
from fairpair.providers import fields, openai, sse
from fairpair.providers.dialect import Dialect, Reply, Request, StreamReader
from fairpair.providers.fields import string, table, tables
from fairpair.providers.sse import EventReader
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

# A finish reason that says that the server failed, and not that the model stopped.
_FAILED = re.compile(
    r"^error$|(network|connection|upstream|server|internal|provider).?error|timeout"
    r"|insufficient_system_resource",
    re.IGNORECASE,
)


class ChatCompletions(Dialect):
    """The dialect of OpenAI's Chat Completions API."""

    name = "chat"
    route = "chat/completions"

    def read_request(self, body: Json) -> Request:
        offered = fields.read_each(body.get("tools"), _tool)
        offered += fields.read_each(body.get("functions"), _tool)
        choice = body.get("tool_choice") or body.get("function_call")
        output_format = table(table(body.get("response_format")).get("json_schema"))
        return Request(
            model=string(body.get("model")) or None,
            messages=tuple(fields.read_each(body.get("messages"), _request_message)),
            tools=tuple(filter(None, offered)),
            stream=bool(body.get("stream")),
            output_schema=table(output_format.get("schema")) or None,
            forced_tool=openai.forced_tool(choice, _name),
            calls_forbidden=choice == "none",
        )

    def remove_tools(self, body: Json, denied: Callable[[str], bool]) -> tuple[str, ...]:
        names: list[str] = []
        for key, choice in (("tools", "tool_choice"), ("functions", "function_call")):
            if removed := fields.take_out(body, key, _name, denied):
                openai.mend_choice(body, choice, _name, removed)
                fields.drop_emptied(body, key, choice, "parallel_tool_calls")
                names += removed
        return tuple(names)

    def ask_for_usage(self, body: Json) -> bool:
        options = table(body.get("stream_options"))
        if not body.get("stream") or options.get("include_usage"):
            return False
        body["stream_options"] = {**options, "include_usage": True}
        return True

    def read_reply(self, body: Json) -> Reply:
        choice = next(iter(tables(body.get("choices"))), {})
        entry = choice.get("message")
        message = _message(entry, "assistant") if isinstance(entry, dict) else None
        error, code = _failure(body) or _failure(choice) or (None, None)
        return Reply(
            message=message,
            usage=openai.read_usage(body.get("usage"), "prompt", "completion"),
            response_id=string(body.get("id")) or None,
            error=error or (None if message else "the reply holds no message"),
            error_code=code,
            model=string(body.get("model")) or None,
            finish_reason=_finish_reason(choice) or None,
            charged=fields.charged(body.get("usage")),
        )

    def stream_reader(self, hide_usage: bool) -> StreamReader:
        return ChatReader(hide_usage)

    def write_reply(self, reply: Reply, request: Json) -> Json:
        message = reply.message or Message("assistant")
        entry: Json = {"role": "assistant", "content": message.text}
        if message.tool_calls:
            entry["content"] = message.text or None
            entry["tool_calls"] = [write_call(call, call.arguments) for call in message.tool_calls]
        entry = {"role": "assistant", "content": None, **reply.native[0]} if reply.native else entry
        body = _head(reply, request, "chat.completion")
        body["choices"] = [{"index": 0, "message": entry, "finish_reason": _finish(reply)}]
        if reply.usage:
            body["usage"] = openai.write_usage(reply.usage, "prompt", "completion")
        return body

    def write_stream(self, reply: Reply, request: Json) -> list[bytes]:
        message = reply.message or Message("assistant")
        deltas: list[Json] = [{"role": "assistant", "content": ""}]
        deltas += [{"content": piece} for piece in sse.pieces(message.text)]
        for index, call in enumerate(message.tool_calls):
            deltas.append({"tool_calls": [{"index": index, **write_call(call, "")}]})
            deltas += [
                {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
                for piece in sse.pieces(call.arguments)
            ]
        for entry in reply.native:
            calls = [call | {"index": n} for n, call in enumerate(tables(entry.get("tool_calls")))]
            deltas = [{"role": "assistant", **entry} | ({"tool_calls": calls} if calls else {})]
        choices: list[Json] = [{"index": 0, "delta": d, "finish_reason": None} for d in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": _finish(reply)})
        head = _head(reply, request, "chat.completion.chunk")
        chunks = [{**head, "choices": [choice]} for choice in choices]
        if reply.usage and table(request.get("stream_options")).get("include_usage"):
            usage = openai.write_usage(reply.usage, "prompt", "completion")
            chunks.append({**head, "choices": [], "usage": usage})
        return [*(sse.write_event(chunk, named=False) for chunk in chunks), sse.DONE]


def _definition(tool: Json) -> Json:
    return table(tool.get("function")) or table(tool.get("custom")) or tool


def _name(tool: Json) -> str:
    return fields.name_of(_definition(tool))


def _tool(entry: Json) -> Tool | None:
    return fields.tool_of(_name(entry), _definition(entry), "parameters")


def _request_message(entry: Json) -> Message:
    return _message(entry, fields.speaker_of(entry.get("role")))


def _message(entry: Json, speaker: Speaker) -> Message:
    text = fields.text_of(entry.get("content"), speaker)
    if speaker == "tool":
        return Message(speaker, text, (), string(entry.get("tool_call_id")) or None)
    if speaker != "assistant":
        return Message(speaker, text)
    calls = tuple(
        ToolCall(call_id, name, fields.arguments_of(arguments))
        for call_id, name, arguments in map(_call_fields, _call_entries(entry))
    )
    return Message(speaker, text or string(entry.get("refusal")), calls)


def _head(reply: Reply, request: Json, kind: str) -> Json:
    return {
        "id": reply.response_id or "chatcmpl-0",
        "object": kind,
        "created": int(time.time()),
        "model": reply.model or fields.model_of(request),
    }


def write_call(call: ToolCall, arguments: str) -> Json:
    """Return an entry of `tool_calls`."""
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _finish(reply: Reply) -> str:
    calls = reply.message and reply.message.tool_calls
    return reply.finish_reason or ("tool_calls" if calls else "stop")


def _finish_reason(choice: Json) -> str:
    """A gateway says "stop" for any reason that it does not know, a filter's among them."""
    reason = string(choice.get("finish_reason"))
    native = string(choice.get("native_finish_reason"))
    return native if native and reason in ("", "stop") else reason


def _failure(holder: Json) -> tuple[str, str | None] | None:
    """Return the error and its code, if a body or a choice holds one or finished with one."""
    if error := fields.error_of(holder):
        return error, fields.error_code_of(holder)
    reasons = [string(holder.get(key)) for key in ("finish_reason", "native_finish_reason")]
    if not any(map(_FAILED.search, reasons)):
        return None
    code = reasons[1] if reasons[1].lower() not in ("", "stop") else reasons[0]
    return f"the provider ended the reply with an error ({code})", code


def _call_entries(message: Json) -> list[Json]:
    """Return a message's or a delta's calls, the older `function_call` among them."""
    entries = tables(message.get("tool_calls"))
    older = table(message.get("function_call"))
    return entries or ([{"function": older}] if older else [])


def _call_fields(entry: Json) -> tuple[str, str, str]:
    """Return a call's id, name and arguments, each empty where it is left out."""
    body = table(entry.get("function")) or table(entry.get("custom"))
    arguments = body.get("arguments", body.get("input"))
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else jsontext.dumps(arguments)
    return string(entry.get("id")), string(body.get("name")), arguments


@dataclass(slots=True)
class _StreamedCall:
    number: int
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        """Whether the arguments so far are a complete JSON object."""
        if not self.arguments or not self.arguments[-1].rstrip().endswith("}"):
            return False
        return jsontext.try_loads("".join(self.arguments)) is not None


class ChatReader(EventReader):
    """Joins the events of a streamed reply."""

    def __init__(self, hide_usage: bool) -> None:
        super().__init__(hide_usage)
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[_StreamedCall] = []
        self._by_index: dict[int | None, _StreamedCall] = {}
        self._by_id: dict[tuple[int | None, str], _StreamedCall] = {}
        self._usage: Usage | None = None
        self._usage_is_final = False
        self._begun = False
        self._finished = False

    def hides(self, event: Json) -> bool:
        return bool(event.get("usage")) and not event.get("choices") and not event.get("error")

    def read(self, event: Json) -> None:
        self.id = self.id or string(event.get("id"))
        self.model = string(event.get("model")) or self.model
        for choice in tables(event.get("choices")):
            if not choice.get("index"):  # With n > 1, the first choice is the reply.
                self._read_choice(choice)
        reported = event.get("usage") or table(event.get("x_groq")).get("usage")
        if usage := openai.read_usage(reported, "prompt", "completion"):
            # Some servers send a running count with every chunk.
            self._usage, self.charged = usage, fields.charged(reported)
            self._usage_is_final = self._finished or (self._begun and not event.get("choices"))

    def _read_choice(self, choice: Json) -> None:
        self._begun = True
        self.read_delta(table(choice.get("delta")))
        if failure := _failure(choice):
            self.fail(*failure)
        if reason := _finish_reason(choice):
            # A gateway repeats the choice with its usage, and may then say only "stop".
            self.finish_reason = (
                self.finish_reason if self._finished and reason == "stop" else reason
            )
            self._finished = self._finished or reason != "error"

    def read_delta(self, delta: Json) -> None:
        """Add a piece of the message."""
        self._text.append(fields.text_of(delta.get("content"), "assistant"))
        self._refusal.append(string(delta.get("refusal")))
        for entry in _call_entries(delta):
            self.read_call(entry)

    def read_call(self, entry: Json) -> int | None:
        """Add a piece of a call, and return that call's place in the reply."""
        index, (call_id, name, arguments) = fields.position(entry.get("index")), _call_fields(entry)
        if not (call_id or name or arguments):
            return self._by_index[index].number if index in self._by_index else None
        call = self._continued(index, call_id, name, arguments)
        if call is None:
            call = _StreamedCall(len(self._calls))
            self._calls.append(call)
        call.id = call.id or call_id
        if name != call.name:  # A name comes once, in pieces, or again with every delta.
            call.name += name
        if arguments:
            call.arguments.append(arguments)
        self._by_index[index] = self._by_index[None] = call
        if call_id:
            self._by_id[index, call_id] = self._by_id[None, call_id] = call
        return call.number

    def _continued(
        self, index: int | None, call_id: str, name: str, arguments: str
    ) -> _StreamedCall | None:
        """Return the call that a delta adds to. Servers omit or repeat both indexes and ids."""
        call = self._by_id.get((index, call_id)) or self._by_index.get(index)
        if call is None:
            return None if name or call_id else self._by_index.get(None)
        if not name or not call.name:
            return call
        if call_id and call.id and call_id != call.id:
            return None
        return None if (arguments or name != call.name) and call.is_whole() else call

    def reply(self) -> Reply:
        whole = self._begun and (self.saw_done or (self._finished and not self.torn))
        if not whole:
            self.fail(sse.CUT_SHORT)
        calls = tuple(
            ToolCall(call.id, call.name, fields.arguments_of("".join(call.arguments)))
            for call in self._calls
        )
        text = "".join(self._text) or "".join(self._refusal)
        if not (self._usage_is_final or (self.saw_done and not self.error)):
            self._usage = self.charged = None
        message = Message("assistant", text, calls) if self._begun else None
        return self.reply_with(message, self._usage)
