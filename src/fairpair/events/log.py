"""`events.jsonl`: one event a line, with each message, prompt prefix and tool list stored once.

`message` and `tools` lines define content, numbered from 0 in order. A request names an
earlier request (`after`), how many of its messages it keeps (`keep`) and the messages that it
adds (`add`). The `end` line counts the events, which proves that the log is whole.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, get_args

from pydantic.alias_generators import to_snake

from fairpair.events.content import Message, Tool
from fairpair.events.kinds import Event, ModelRequest, ModelResponse, Started, UnknownEvent
from fairpair.spec.stored import adapter, known_part, warn_of
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

FORMAT = 1

_NAMES = {kind: to_snake(kind.__name__) for kind in get_args(Event)}
_KINDS = {name: kind for kind, name in _NAMES.items()}
_TOOL_LISTS = {"started": "pack", "model_request": "tools"}


class BrokenLog(ValueError):
    """The log is torn, or is not one of ours."""


def dump_log(events: Sequence[Event]) -> bytes:
    """Return the events as the bytes of `events.jsonl`."""
    writer = _LogWriter()
    lines = [line for event in events for line in writer.lines(event)]
    lines.append({"kind": "end", "format": FORMAT, "events": len(events)})
    # Lone surrogates become "?", so that every later reader gets valid text.
    return "".join(f"{jsontext.dumps(line)}\n" for line in lines).encode("utf-8", "replace")


def load_log(data: bytes, source: str = "An event log") -> list[Event]:
    """Return the events, with equal messages and tool lists as one object. Raises BrokenLog.

    Unknown kinds and fields are passed over, and a warning names each once for a `source`.
    """
    reader = _LogReader()
    for number, text in enumerate(data.splitlines(), 1):
        try:
            line = json.loads(text)
            if line["kind"] == "end":
                return reader.whole(line, source)
            reader.read(line)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise BrokenLog(f"line {number} is torn or is not an event: {error}") from None
    raise BrokenLog("its last line is missing")


def as_plain(event: Event) -> Json:
    """Return an event as plain data, with its kind, its defaults and its content in place."""
    kind: type = type(event)
    return {"kind": _NAMES[kind], **adapter(kind).dump_python(event, mode="json")}


def _plain(value: Any) -> Json:
    plain: Json = adapter(value.__class__).dump_python(value, exclude_defaults=True, warnings=False)
    return plain


class _LogWriter:
    def __init__(self) -> None:
        self._messages: dict[Message, int] = {}
        self._by_identity: dict[int, int] = {}
        self._tools: dict[tuple[Tool, ...], int] = {}
        # A trie of prompts: (node, message) leads to the next node, first reached by a request.
        self._prefixes: dict[tuple[int, int], tuple[int, int]] = {}
        self._defined: list[Json] = []

    def lines(self, event: Event) -> Iterator[Json]:
        if isinstance(event, ModelRequest):
            line = _plain(replace(event, messages=(), tools=()))
            line |= {"tools": self._tool_list(event.tools), **self._prompt(event)}
        elif isinstance(event, ModelResponse) and event.message:
            line = _plain(replace(event, message=None)) | {"message": self._message(event.message)}
        elif isinstance(event, Started):
            line = _plain(replace(event, pack=None)) | {"pack": self._tool_list(event.pack)}
        else:
            line = _plain(event)
        yield from self._defined
        self._defined = []
        yield {"kind": _NAMES[type(event)], **line}

    def _message(self, message: Message) -> int:
        number = self._by_identity.get(id(message))
        if number is None:
            if message not in self._messages:
                self._messages[message] = len(self._messages)
                self._defined.append({"kind": "message", **_plain(message)})
            number = self._by_identity[id(message)] = self._messages[message]
        return number

    def _tool_list(self, tools: tuple[Tool, ...] | None) -> int | None:
        if tools is None:
            return None
        number = self._by_identity.get(id(tools))
        if number is None:
            known = len(self._tools)
            number = self._by_identity[id(tools)] = self._tools.setdefault(tools, known)
            if number == known:
                self._defined.append({"kind": "tools", "tools": [_plain(tool) for tool in tools]})
        return number

    def _prompt(self, request: ModelRequest) -> Json:
        numbers = [self._message(message) for message in request.messages]
        node, after, keep = 0, None, 0
        while keep < len(numbers) and (node, numbers[keep]) in self._prefixes:
            node, after = self._prefixes[node, numbers[keep]]
            keep += 1
        for number in numbers[keep:]:
            self._prefixes[node, number] = (len(self._prefixes) + 1, request.id)
            node = len(self._prefixes)
        return {"after": after, "keep": keep, "add": numbers[keep:]}


class _LogReader:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._messages: list[Message] = []
        self._tools: list[tuple[Tool, ...]] = []
        self._prompts: dict[int | None, tuple[Message, ...]] = {None: ()}
        self._unknown: set[str] = set()

    def read(self, line: Json) -> None:
        kind = line.pop("kind")
        if kind == "message":
            self._messages.append(known_part(Message, line, kind, self._unknown))
        elif kind == "tools":
            tools = (known_part(Tool, tool, kind, self._unknown) for tool in line["tools"])
            self._tools.append(tuple(tools))
        elif kind in _KINDS:
            shared = self._shared(kind, line)
            event = known_part(_KINDS[kind], line, kind, self._unknown)
            self._events.append(replace(event, **shared) if shared else event)
        else:
            self._unknown.add(f"the event kind {kind!r}")
            self._events.append(UnknownEvent(t=float(line.get("t") or 0), kind=kind))

    def _shared(self, kind: str, line: Json) -> Json:
        """Take the numbers of shared content out of the line, and return that content."""
        shared: Json = {}
        if (key := _TOOL_LISTS.get(kind)) and key in line:
            number = line.pop(key)
            shared[key] = None if number is None else self._tools[number]
        if kind == "model_response" and "message" in line:
            shared["message"] = self._messages[line.pop("message")]
        if kind == "model_request":
            kept = self._prompts[line.pop("after")][: line.pop("keep")]
            added = tuple(self._messages[number] for number in line.pop("add"))
            shared["messages"] = self._prompts[line["id"]] = kept + added
        return shared

    def whole(self, end: Json, source: str) -> list[Event]:
        if end["format"] > FORMAT:
            raise ValueError(f"format {end['format']} needs a newer fairpair")
        # An unknown line may be content and no event, like `message`. The count tells which.
        known: list[Event] = [e for e in self._events if not isinstance(e, UnknownEvent)]
        timed = [e for e in self._events if not isinstance(e, UnknownEvent) or e.t]
        for events in (self._events, timed, known):
            if len(events) == end["events"] and isinstance(events[0], Started):
                warn_of(self._unknown, source)
                return events
        raise ValueError("events are missing")
