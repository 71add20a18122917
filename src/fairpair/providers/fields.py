"""Reading fields of a body that may have any form."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from fairpair.events import Tool, Usage
from fairpair.events.content import Speaker
from fairpair.providers.prefixes import SharedList
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

T = TypeVar("T")

_SPEAKERS: dict[str, Speaker] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TEXT_PARTS = frozenset({"", "text", "input_text", "output_text"})
_REASONING_PARTS = frozenset({"thinking", "redacted_thinking", "reasoning", "reasoning_text"})
_CACHED_ARGUMENT_CHARS = 2048
_MOST_TOKENS = 10**12


def table(value: Any) -> Json:
    """Return `value` if it is an object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Json]:
    """Return the objects in `value`, if it is a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def read_each(value: Any, read: Callable[[Json], T]) -> list[T]:
    """Return what a pure function makes of each object in `value`, if it is a list."""
    return value.read_each(read) if isinstance(value, SharedList) else [*map(read, tables(value))]


def string(value: Any) -> str:
    """Return `value` if it is text, or else empty text."""
    return value if isinstance(value, str) else ""


def position(value: Any) -> int | None:
    """Return `value` if it can be an index."""
    return value if isinstance(value, int) else None


def speaker_of(role: Any) -> Speaker:
    """Return the speaker for a message's role. An unknown role is the user."""
    return _SPEAKERS.get(string(role), "user")


def text_of(content: Any, speaker: Speaker) -> str:
    """Return content as text. A model's parts are cut from one text, so nothing separates them."""
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if not isinstance(content, list):
        return _part_text(content)
    return ("" if speaker == "assistant" else "\n").join(filter(None, map(_part_text, content)))


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else jsontext.dumps(part)
    kind = string(part.get("type"))
    if kind in _TEXT_PARTS:
        return string(part.get("text")) if kind or "text" in part else jsontext.dumps(part)
    if kind == "refusal":
        return string(part.get("refusal"))
    return "" if kind in _REASONING_PARTS else placeholder(part)


def placeholder(part: Json) -> str:
    """Return text that stands for an image, a file or a provider's own tool, and for its echo."""
    identity = string(part.get("id")) or string(part.get("tool_use_id"))
    kept = [(k, v) for k, v in sorted(part.items()) if v is not None and k != "cache_control"]
    digest = hashlib.sha256(jsontext.encode(identity or kept)).hexdigest()[:12]
    return f"[{string(part.get('type'))[:40]} {digest}]"


def arguments_of(value: Any) -> str:
    """Return arguments as compact JSON, since clients respace them before they send them back."""
    if value is None:
        return "{}"
    if not isinstance(value, str):
        return jsontext.dumps(value)
    # Every request repeats all earlier calls.
    return _compact_cached(value) if len(value) <= _CACHED_ARGUMENT_CHARS else _compact(value)


def _compact(text: str) -> str:
    value = jsontext.try_loads(text.strip() or "{}")
    return jsontext.dumps(value) if isinstance(value, dict) else text


_compact_cached = lru_cache(maxsize=8192)(_compact)


def model_of(request: Json) -> str:
    """Return the model's name for a scripted reply to `request`."""
    return string(request.get("model")) or "scripted"


def name_of(tool: Json) -> str:
    """Return a tool's name, or empty text."""
    return string(tool.get("name"))


def tool_of(name: str, entry: Json, schema_key: str) -> Tool | None:
    """Return the tool that an entry defines, unless it has no name."""
    schema = table(entry.get(schema_key)) or {"type": "object"}
    return Tool(name, string(entry.get("description")), schema) if name else None


def error_of(body: Json) -> str | None:
    """Return the message of an error body, in any form that providers use."""
    if not (error := _error(body)):
        return None
    return string(error) or string(table(error).get("message")) or jsontext.dumps(error)


def error_code_of(body: Json) -> str | None:
    """Return an error body's type, code and status, and any reasons that it lists."""
    error = table(_error(body))
    words = [error.get(key) for key in ("type", "code", "status")]
    words += [detail.get("reason") for detail in tables(error.get("details"))]
    words.append(table(error.get("metadata")).get("error_type"))
    named = (str(word) for word in words if type(word) in (str, int) and word not in ("", "error"))
    return " ".join(dict.fromkeys(named)) or None


def _error(body: Json) -> Any:
    return body.get("error") or ("error" in (body.get("type"), body.get("object")) and body)


def take_out(
    holder: Json, key: str, name_of: Callable[[Json], str], denied: Callable[[str], bool]
) -> list[str]:
    """Remove denied tools from the list `holder[key]`, and return their names."""
    entries = holder.get(key)
    if not isinstance(entries, list):
        return []
    kept, removed = [], []
    for entry in entries:
        name = name_of(table(entry))
        if name and denied(name):
            removed.append(name)
        else:
            kept.append(entry)
    if removed:
        holder[key] = kept
    return removed


def drop_emptied(body: Json, key: str, *dependents: str) -> None:
    """Remove an empty list of tools and the options that need one, which providers refuse."""
    if body.get(key) == []:
        for name in (key, *dependents):
            body.pop(name, None)


def billed(
    prompt: int, output: int, cached: int, reasoning: int, written: int = 0, written_1h: int = 0
) -> Usage | None:
    """Return the counts as a usage, or None if they cannot be true."""
    # No prompt is free: servers that do not count it fill in a zero.
    if not prompt:
        return None
    cached = min(cached, prompt)
    written = min(written, prompt - cached)
    return Usage(prompt, output, cached, min(reasoning, output), written, min(written_1h, written))


def charged(value: Any) -> float | None:
    """Return the cost that a gateway such as OpenRouter puts into a usage."""
    usage = table(value)
    costs = [usage.get("cost")]
    if usage.get("is_byok") is True:  # Then `cost` is only the gateway's fee.
        costs.append(table(usage.get("cost_details")).get("upstream_inference_cost"))
    amounts = [
        float(c) for c in costs if type(c) in (int, float) and c is not None and 0 <= c < 1e9
    ]
    return sum(amounts) if len(amounts) == len(costs) else None


def detail_count(usage: Json, group: str, key: str) -> int:
    """Return a count from a usage's group of details, or from the usage itself, or else 0."""
    return count(table(usage.get(group)).get(key)) or count(usage.get(key)) or 0


def count(value: Any) -> int | None:
    """Return `value` if it is a possible number of tokens."""
    is_count = type(value) in (int, float) and 0 <= value <= _MOST_TOKENS and value == int(value)
    return int(value) if is_count else None
