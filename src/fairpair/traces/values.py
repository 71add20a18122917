"""Values as exporters write them: JSON in strings, numbers as text, nested keys made flat."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from fairpair.events import Usage
from fairpair.system import jsontext
from fairpair.system.jsontext import Json
from fairpair.system.secret_forms import secrets_in_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = 2**63
_MOST_TOKENS = 10**12
_CACHE_READ = re.compile(r"cached|cache_?read", re.IGNORECASE)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse(source: str) -> Any:
    """Parse JSON, and replace half a surrogate pair with "?". Raises ValueError."""
    return _encodable(jsontext.loads(source), source)


def checked(value: Any, source: str) -> Any:
    """Return a value that was parsed from the text elsewhere, as `parse` would have."""
    jsontext.check_depth(value)
    return _encodable(value, source)


def _encodable(value: Any, source: str) -> Any:
    if _SURROGATE.search(source):
        return jsontext.loads(jsontext.dumps(value).encode("utf-8", "replace"))
    return value


def decoded(value: Any) -> Any:
    """Return the value, parsed as often as it was encoded as a string of JSON."""
    while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            value = parse(value)
        except ValueError:
            break
    return value


def text(value: Any) -> str:
    """Return a string as it is, None as the empty string, and anything else as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else jsontext.dumps(value)


def first(holder: Json, *keys: str) -> Any:
    """Return the value of the first of these keys that is not None."""
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def whole(value: Any, most: int = _MOST_TOKENS) -> int | None:
    """Return a number or a numeral as an integer from 0 to `most`, or None if it is not one."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,20}(\.0+)?", value):
        value = int(value.partition(".")[0])
    is_whole = type(value) in (int, float) and 0 <= value <= most and value == int(value)
    return int(value) if is_whole else None


def nanoseconds(value: Any) -> int | None:
    """Return nanoseconds since 1970, from such a count or from ISO 8601 (UTC by default)."""
    if not isinstance(value, str) or value.isdigit():
        return whole(value, _LATEST)
    try:
        moment = datetime.fromisoformat(value)
        since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    except ValueError:
        return None
    return whole(since // timedelta(microseconds=1) * 1000, _LATEST)


def moment(value: Any) -> int | None:
    """Return nanoseconds since 1970, from ISO 8601 or from a count in any usual unit."""
    if type(value) not in (int, float) or not 0 < value < _LATEST:
        return nanoseconds(value) or None
    # In the right unit, any time since 1973 has 18 digits or more.
    scale = next((scale for scale in (1, 10**3, 10**6) if value * scale >= 10**17), 10**9)
    return whole(int(value * scale), _LATEST)


def without_secrets(said: str) -> str:
    """Return the text with whatever looks like a key or a password masked."""
    for secret in sorted(secrets_in_text(said), key=len, reverse=True):
        said = said.replace(secret, "***")
    return said


def iso(since: int) -> str:
    """Return nanoseconds since 1970 as an ISO 8601 time in UTC."""
    return (_EPOCH + timedelta(microseconds=since // 1000)).isoformat()


def listed(attributes: Json, prefix: str) -> list[Json]:
    """Return the list that was flattened into `prefix.0.key`, `prefix.1.key` and so on."""
    items: dict[int, Json] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and key[len(prefix) : len(prefix) + 1] == ".":
            place, _, rest = key[len(prefix) + 1 :].partition(".")
            if (number := whole(place)) is not None:
                items.setdefault(number, {})[rest] = value
    return [items[number] for number in sorted(items)]


def says_uncached(counts: Any) -> bool:
    """Whether token counts, at any depth, state that 0 tokens were read from a cache."""
    found = decoded(counts)
    if isinstance(found, list):
        return any(map(says_uncached, found))
    return isinstance(found, dict) and any(
        says_uncached(value) or (whole(value) == 0 and _CACHE_READ.search(key))
        for key, value in found.items()
    )


def billed(
    prompt: Any, output: Any, total: Any, cached: Any, written: Any, reasoning: Any
) -> Usage | None:
    """Return the usage that these token counts describe, or None if they describe none.

    Some count cached and reasoning tokens inside, and some beside. The total tells which.
    """
    read, wrote, everything = whole(prompt), whole(output), whole(total)
    cached, thought = whole(cached) or 0, whole(reasoning) or 0
    caching = cached + (whole(written) or 0)
    if read is None or wrote is None or not read + caching:
        return None
    beside = (read + caching + wrote, read + caching + wrote + thought)
    if caching > read or (everything in beside and everything != read + wrote):
        read += caching
    wrote = max(wrote + thought if thought > wrote else wrote, (everything or 0) - read)
    return Usage(read, wrote, cached, thought, caching - cached)
