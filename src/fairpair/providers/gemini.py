"""Gemini's own API, as Google AI and Vertex AI serve it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from fairpair.events import Message, Tool, Usage
from fairpair.providers import fields, gemini_content, sse
from fairpair.providers.dialect import Dialect, Reply, Request, StreamReader
from fairpair.providers.fields import count, string, table, tables
from fairpair.providers.gemini_content import get, key_of, many, snake_case
from fairpair.providers.sse import EventReader
from fairpair.system.jsontext import Json

# Vertex puts a project, a location and a publisher first.
_CALL = re.compile(
    r"((?:.*/)?(models|tunedModels|endpoints)/)([^/?]+)"
    r"((?::|%3[Aa])(generateContent|streamGenerateContent)/?(?:\?.*)?)"
)
_OTHER_CALL = re.compile(r":(countTokens|computeTokens|embedContent|batchEmbedContents)\b")
_DECLARATIONS = "functionDeclarations"
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Dialect):
    """The dialect of `generateContent` and `streamGenerateContent`."""

    name = "gemini"
    route = "models/{model}:generateContent"
    client_header = "x-goog-api-key"

    def serves(self, route: str) -> bool:
        return _CALL.fullmatch(route) is not None

    def owns(self, route: str) -> bool:
        return self.serves(route) or _OTHER_CALL.search(route) is not None

    def model_in(self, route: str, body: Json) -> str | None:
        call = _CALL.fullmatch(route)
        return unquote(call[3]) if call else None

    def with_model(self, route: str, body: Json, name: str) -> str:
        call = _CALL.fullmatch(route)
        if call is None:
            return route
        body.pop("model", None)  # Some clients repeat the path's name, and the two must agree.
        return f"{call[1]}{quote(name.removeprefix(f'{call[2]}/'), safe='@')}{call[4]}"

    def is_streamed(self, route: str, body: Json) -> bool:
        call = _CALL.fullmatch(route)
        return call is not None and call[5] == "streamGenerateContent"

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def read_request(self, body: Json) -> Request:
        choice = _choice(body)
        mode, names = string(choice.get("mode")).upper(), _allowed(choice)
        forced = names[0] if len(names) == 1 else "*"
        return Request(
            messages=tuple(gemini_content.read_messages(body)),
            tools=tuple(_offered(body)),
            output_schema=_output_schema(table(get(body, "generationConfig"))) or None,
            forced_tool=forced if mode == "ANY" else None,
            calls_forbidden=mode == "NONE",
        )

    def remove_tools(self, body: Json, denied: Callable[[str], bool]) -> tuple[str, ...]:
        groups = many(body.get("tools"))
        removed = [name for group in groups for name in _take_out(group, denied)]
        if not removed:
            return ()
        body["tools"] = [group for group in groups if group]
        choice = _choice(body)
        if names := _allowed(choice):
            key = key_of(choice, "allowedFunctionNames")
            choice[key] = [name for name in names if name not in removed]
            if not choice[key]:
                del choice[key]
                choice["mode"] = "AUTO"
        if not any(get(group, _DECLARATIONS) for group in groups):
            config = table(get(body, "toolConfig"))
            config.pop(key_of(config, "functionCallingConfig"), None)
        fields.drop_emptied(body, "tools", "toolConfig", "tool_config")
        return tuple(removed)

    def read_reply(self, body: Json) -> Reply:
        reader = GeminiReader()
        reader.take(body)
        return reader.whole_reply()

    def read_whole(self, body: Any) -> Reply | None:
        if not isinstance(body, list):
            return self.read_reply(body) if isinstance(body, dict) else None
        reader = GeminiReader()  # Without `alt=sse`, a stream is one JSON array.
        for chunk in tables(body):
            reader.take(chunk)
        return reader.reply()

    def stream_reader(self, hide_usage: bool) -> StreamReader:
        return GeminiReader()

    def write_reply(self, reply: Reply, request: Json) -> Json:
        parts = gemini_content.write_parts(reply.message or Message("assistant"))
        return _write_chunk(reply, request, list(reply.native) or parts, last=True)

    def write_stream(self, reply: Reply, request: Json) -> list[bytes]:
        message = reply.message or Message("assistant")
        *first, last = sse.pieces("" if reply.native else message.text) or [""]
        chunks = [_write_chunk(reply, request, [{"text": piece}], last=False) for piece in first]
        chunks.append(
            self.write_reply(replace(reply, message=replace(message, text=last)), request)
        )
        return [sse.write_event(chunk, named=False) for chunk in chunks]

    def write_error(self, status: int, message: str) -> Json:
        name = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}


def _choice(body: Json) -> Json:
    return table(get(table(get(body, "toolConfig")), "functionCallingConfig"))


def _allowed(choice: Json) -> list[str]:
    names = get(choice, "allowedFunctionNames")
    return list(filter(None, map(string, names))) if isinstance(names, list) else []


def _own_tools(group: Json) -> dict[str, str]:
    """Return the keys of Google's own tools, such as `googleSearch`, by their names."""
    names = {snake_case(key): key for key, value in group.items() if isinstance(value, dict)}
    names.pop("function_declarations", None)
    return names


def _offered(body: Json) -> Iterator[Tool]:
    for group in many(body.get("tools")):
        for entry in many(get(group, _DECLARATIONS)):
            if name := fields.name_of(entry):
                schema = _schema(entry, "parametersJsonSchema", "parameters")
                yield Tool(name, string(entry.get("description")), schema or {"type": "object"})
        yield from map(Tool, _own_tools(group))


def _take_out(group: Json, denied: Callable[[str], bool]) -> list[str]:
    key = key_of(group, _DECLARATIONS)
    holder = {key: many(group.get(key))}
    if removed := fields.take_out(holder, key, fields.name_of, denied):
        group |= holder
        fields.drop_emptied(group, key)
    for name, key in _own_tools(group).items():
        if denied(name):
            del group[key]
            removed.append(name)
    return removed


def _output_schema(config: Json) -> Json:
    texts = (table(entry.get("text")) for entry in many(get(config, "responseFormat")))
    newer = next((table(get(t, "jsonSchema") or t.get("schema")) for t in texts if t), {})
    return newer or _schema(config, "responseJsonSchema", "responseSchema")


def _schema(holder: Json, json_key: str, openapi_key: str) -> Json:
    return table(get(holder, json_key)) or gemini_content.json_schema(get(holder, openapi_key))


class GeminiReader(EventReader):
    """Joins the chunks of a reply. A reply that was not streamed is one chunk."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[Json] = []
        self._begun = False
        self._blocked = False
        self._usage: Usage | None = None
        self._usage_is_final = False

    def read(self, event: Json) -> None:
        self.id = self.id or string(get(event, "responseId"))
        self.model = string(get(event, "modelVersion")) or self.model
        for candidate in tables(event.get("candidates"))[:1]:
            if not candidate.get("index"):  # With several candidates, the first is the reply.
                self._begun = True
                self.parts += many(table(candidate.get("content")).get("parts"))
                self.finish_reason = string(get(candidate, "finishReason")) or self.finish_reason
        feedback = table(get(event, "promptFeedback"))
        if reason := string(get(feedback, "blockReason")):
            self.finish_reason, self._blocked = reason, True
            why = string(get(feedback, "blockReasonMessage")) or reason
            self.fail(f"a content filter blocked the prompt: {why}", f"content_filter {reason}")
        if usage := _read_usage(get(event, "usageMetadata")):
            self._usage, self._usage_is_final = usage, bool(self.finish_reason)

    def reply(self) -> Reply:
        if not self.finish_reason or self.torn:
            self.fail(sse.CUT_SHORT)
        return self._reply(self._usage if self._usage_is_final and not self.torn else None)

    def whole_reply(self) -> Reply:
        """Return the reply of one whole body, which needs no finish reason."""
        if not self._begun:
            self.fail("the reply holds no candidate")
        return self._reply(self._usage)

    def _reply(self, usage: Usage | None) -> Reply:
        answered = self._begun and not self._blocked
        return self.reply_with(gemini_content.read_model(self.parts) if answered else None, usage)


def _read_usage(value: Any) -> Usage | None:
    prompt, from_tools, cached, said, thoughts, total = (
        count(get(table(value), f"{name}TokenCount"))
        for name in ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts", "total")
    )
    # A count of zero is left out, so only the total shows that the output was counted.
    if not prompt or (said is None and total is None):
        return None
    prompt, said, thoughts = prompt + (from_tools or 0), said or 0, thoughts or 0
    # Thoughts stand beside the candidates' tokens, except at gateways whose total says not.
    within = total == prompt + said and thoughts <= said
    output = said if within else max(said + thoughts, (total or 0) - prompt)
    return fields.billed(prompt, output, cached or 0, thoughts)


def _write_chunk(reply: Reply, request: Json, parts: list[Json], last: bool) -> Json:
    candidate: Json = {"content": {"role": "model", "parts": parts}, "index": 0}
    chunk: Json = {
        "candidates": [candidate],
        "modelVersion": reply.model or fields.model_of(request),
        "responseId": reply.response_id or "response_0",
    }
    if last:
        candidate["finishReason"] = reply.finish_reason or "STOP"
    if last and (usage := reply.usage):
        chunk["usageMetadata"] = {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.total,
        }
    return chunk
