"""Reading and quoting the text of names, prompts, arguments and results."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from fairpair.events import Message
from fairpair.system import jsontext

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrtbf]")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+")
_NUMBER = re.compile(r"\d+")
_DISTINCT = 16  # a shorter reply, such as "ok", is found in any text
_START = 160  # characters, by which a text that was cut short is still known
_CUT = 48  # and of a reply, which may be cut shorter on its way back
_WORD = re.compile(r"[^\W_]+")
_FENCE = re.compile(r"^```\w*\s*|```$")


def quoted(value: object, limit: int = 120) -> str:
    """Return the value as JSON for a message, cut to `limit` characters."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= limit else f"{text[:limit]}…"


def joined(names: Iterable[str], limit: int = 8) -> str:
    """Return the distinct names for a message, in their own order and cut short."""
    unique = [name[:80] for name in dict.fromkeys(names)]
    more = f" and {len(unique) - limit} more" if len(unique) > limit else ""
    return ", ".join(unique[:limit]) + more


def worker_label(name: str) -> str:
    """Return a worker's name for a message. Any but one plain word may be a prompt's start."""
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else quoted(name[:72])


def worker_names(names: Iterable[str]) -> str:
    """Return workers' names for a message, sorted and cut short."""
    return joined(map(worker_label, sorted(names)))


def plain(text: str) -> str:
    """Return the text in lower case, with single spaces."""
    return " ".join(text.lower().split())


def words(name: str) -> list[str]:
    """Split a name into words: `askUser`, `ask-user` and `ASK_USER` all give ask and user."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return [word.lower() for word in re.findall(r"[^\W_]+", spaced)]


@lru_cache(maxsize=8192)
def name_parts(name: str) -> tuple[str, ...]:
    """Split a name more finely than `words`: digits and acronyms stand apart too."""
    return tuple(part.lower() for part in _PART.findall(name)) or (name,)


def mentions(text: str, name: str) -> bool:
    """Whether the text holds the name as a whole word."""
    return bool(name) and name in text and bool(re.search(rf"\b{re.escape(name)}(?!\w)", text))


def unescaped(text: str) -> str:
    """Return any text with its JSON escapes undone, so that "\\nline_4" holds line_4."""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " ", text)


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain value in nested arguments, with the nearest key above it."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value


def values(value: Any) -> list[str]:
    """Return each value in parsed JSON as text, nulls aside."""
    found = (leaf for _, leaf in leaves(value) if leaf is not None)
    return [leaf if isinstance(leaf, str) else jsontext.dumps(leaf) for leaf in found]


def structure(text: str) -> Any:
    """Return the JSON object or list that the text is, else None."""
    text = text.strip()
    if text.startswith("```"):
        text = _FENCE.sub("", text)
    return jsontext.try_loads(text) if text.startswith(("{", "[")) else None


def flattened(text: str) -> str:
    """Return the values of a JSON text, one to a line, and any other text as it is."""
    value = structure(text)
    return text if value is None else "\n".join(values(value))


def said(message: Message) -> str:
    """Return a message's text and its calls' arguments, free of JSON escapes."""
    parts = [message.text, *(call.arguments for call in message.tool_calls)]
    return "\n".join(filter(None, map(flattened, parts)))


@lru_cache(maxsize=2048)
def wording(text: str) -> str:
    """Return the text's words in lower case, each between spaces, whatever quoted or escaped it."""
    return f" {' '.join(_WORD.findall(unescaped(text).lower()))} "


def times_held(text: str, part: str) -> int:
    """Return how often the text holds the part, or the start of a long one."""
    wanted = wording(part)[:_START]
    if len(wanted) > _DISTINCT and not wanted[-2].isdigit():
        wanted = wanted.strip()  # some languages join a particle to the last word
    return wording(text).count(wanted) if wanted.strip() else 0


def holds(text: str, part: str) -> bool:
    """Whether the text holds the part's words, in their order."""
    return times_held(text, part) > 0


def is_distinct(text: str) -> bool:
    """Whether the text is too long to be found in another by chance."""
    return len(text.strip()) >= _DISTINCT


def is_phrase(text: str) -> bool:
    """Whether the text says more than a name or a figure."""
    return any(map(str.isalpha, text)) and (len(text.split()) > 1 or len(text) >= 12)


def terms(text: str) -> set[str]:
    """Return the text's words, without the shortest, which any text may hold."""
    found = wording(text).split()
    return {w for w in found if len(w) > (3 if w.isascii() and w.isalpha() else 1)}


def carries(text: str | None, reply: str) -> bool:
    """Whether the text passes on the reply, perhaps cut short or wrapped in JSON."""
    start = reply.rpartition("Final Answer:")[2].strip()
    if not (text and start):
        return False
    if is_distinct(start):
        said = wording(start).strip()
        return bool(said) and said[: min(_CUT, max(_CUT // 2, len(said) // 2))] in wording(text)
    quoted_whole = any(f"{quote}{start}{quote}" in text for quote in "'\"")
    return quoted_whole or any(ln.strip().endswith(start) for ln in flattened(text).splitlines())


def same_prompt(one: str, other: str) -> bool:
    """Whether two system prompts are the same but for a clock or a counter."""
    return one == other or persona(one) == persona(other)


@lru_cache(maxsize=256)
def persona(prompt: str) -> str:
    """Return what stays of a system prompt from call to call: all but its numbers."""
    return _NUMBER.sub("", prompt)


def text_of(messages: Iterable[Message], *speakers: str) -> str:
    """Return the text of those speakers' messages, one after another."""
    return "\n".join(message.text for message in messages if message.speaker in speakers)
