"""Parsing requests that repeat earlier ones: a conversation's old messages are read only once."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fairpair.system import jsontext
from fairpair.system.jsontext import Json

T = TypeVar("T")

# The lists that one request repeats from another, in any dialect.
_REPEATED = frozenset({"messages", "input", "contents", "tools"})
_CONVERSATIONS = 16  # that may take turns, such as a planner's workers
_OLDER_CHARS = 2_000_000  # that are kept of all but the latest, to bound the memory
_SPACE = r"[ \t\n\r]*"
_OPENING = re.compile(rf"{_SPACE}\{{{_SPACE}")
_COLON = re.compile(rf"{_SPACE}:{_SPACE}")
_LIST_OF_OBJECTS = re.compile(rf"\[{_SPACE}(?=\{{)")
_AFTER_ITEM = re.compile(rf"{_SPACE}(?:(,){_SPACE}(?=\{{)|\])")
_AFTER_FIELD = re.compile(rf"{_SPACE}(?:(,){_SPACE}|\}}{_SPACE}\Z)")
_value_at = json.JSONDecoder().raw_decode


class SharedList(list[Json]):
    """A list of objects that other requests hold too, so none of them may be changed."""

    def __init__(self, items: list[Json], readings: dict[object, list[Any]]) -> None:
        super().__init__(items)
        self.readings = readings  # what each function made of the first so many objects

    def read_each(self, read: Callable[[Json], T]) -> list[T]:
        """Return what a pure function makes of each object. It is called for the new ones."""
        done = self.readings.setdefault(read, [])
        done += map(read, self[len(done) :])
        return done.copy()


@dataclass(slots=True, eq=False)
class _Seen:
    """A list's text up to the end of its last object, and where in it each object ends."""

    text: str = ""
    ends: list[int] = field(default_factory=list)
    items: SharedList = field(default_factory=lambda: SharedList([], {}))

    def repeated_at(self, text: str, start: int) -> int:
        """Return how many of its objects open the list at `start`."""
        if text.startswith(self.text, start):
            return len(self.ends)

        def differs(end: int) -> bool:
            return not text.startswith(self.text[:end], start)

        return 0 if differs(self.ends[0]) else bisect_left(self.ends, True, key=differs)


class PrefixParser:
    """Parses one episode's requests, with the same values and errors as `jsontext.loads`."""

    def __init__(self) -> None:
        self._seen: dict[str, list[_Seen]] = {key: [] for key in _REPEATED}

    def loads(self, data: bytes) -> Any:
        """Return a request's body. Change only the body itself, and no `SharedList` in it."""
        try:
            return self._object(data.decode())
        except (ValueError, RecursionError):  # It has an unusual form, or it is no JSON at all.
            return jsontext.loads(data)

    def _object(self, text: str) -> Json:
        body: Json = {}
        at = _matched(_OPENING, text, 0).end()
        while True:
            key, at = _value_at(text, at)
            if not isinstance(key, str):
                raise ValueError
            at = _matched(_COLON, text, at).end()
            if key in _REPEATED and _LIST_OF_OBJECTS.match(text, at):
                body[key], at = _list_at(text, at, self._seen[key])
            else:
                body[key], at = _value_at(text, at)
                jsontext.check_depth([body[key]])
            after = _matched(_AFTER_FIELD, text, at)
            if not after[1]:
                return body
            at = after.end()


def _list_at(text: str, start: int, seen: list[_Seen]) -> tuple[SharedList, int]:
    """Return the list at `start` and its end, and add it to those `seen`."""
    counts = [each.repeated_at(text, start) for each in seen]
    kept = max(counts, default=0)
    like = seen[counts.index(kept)] if kept else _Seen()
    ends, added = like.ends[:kept], []
    if kept:
        step = _matched(_AFTER_ITEM, text, start + ends[-1])
    else:
        step = _matched(_LIST_OF_OBJECTS, text, start)
    while not ends or step[1]:
        item, at = _value_at(text, step.end())
        added.append(item)
        ends.append(at - start)
        step = _matched(_AFTER_ITEM, text, at)
    jsontext.check_depth([added])
    readings = {read: done[:kept] for read, done in like.items.readings.items()}
    items = SharedList(like.items[:kept] + added, readings)
    # A conversation replaces its own last request, even if a cache's mark has moved in it.
    if kept and ends[kept - 1] > len(like.text) / 2:
        seen.remove(like)
    seen.append(_Seen(text[start : start + ends[-1]], ends, items))
    del seen[:-_CONVERSATIONS]
    while len(seen) > 1 and sum(len(each.text) for each in seen[:-1]) > _OLDER_CHARS:
        del seen[0]
    return items, step.end()


def _matched(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    if not (found := pattern.match(text, at)):
        raise ValueError
    return found
