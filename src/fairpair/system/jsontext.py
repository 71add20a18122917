"""JSON from outside: bounded in depth, and always encodable."""

import json
from typing import Any

from fairpair.system import limits

Json = dict[str, Any]

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)


class TooDeep(ValueError):
    """JSON is nested past the limit."""

    def __init__(self) -> None:
        super().__init__(f"JSON is nested more than {limits.JSON_DEPTH} levels deep")


def loads(text: str | bytes) -> Any:
    """Parse JSON. Raises ValueError, also past the nesting limit."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise TooDeep from None
    if len(text) > 2 * limits.JSON_DEPTH:  # Each level takes two brackets.
        check_depth(value)
    return value


def check_depth(value: Any) -> None:
    """Raise TooDeep if a parsed value is nested past the limit."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise TooDeep


def try_loads(text: str | bytes) -> Any:
    """Return the parsed value, or None for text that is not JSON."""
    try:
        return loads(text)
    except ValueError:
        return None


def dumps(value: Any) -> str:
    """Return a value as compact JSON text."""
    return _ENCODER.encode(value)


def encode(value: Any) -> bytes:
    """Return a value as compact JSON in UTF-8."""
    # A lone surrogate has no UTF-8 form; its backslash form is the JSON escape for it.
    return dumps(value).encode("utf-8", "backslashreplace")


def encode_request(body: Json) -> bytes:
    """Return a model request as `encode` would, in a fifth of the time.

    It writes some floats in another form, so nothing that is stored or hashed may come from it.
    """
    from pydantic_core import PydanticSerializationError, to_json

    try:
        return to_json(body)
    except (PydanticSerializationError, UnicodeEncodeError):  # It holds a lone surrogate.
        return encode(body)


def encodable(text: str) -> str:
    """Return the text with a question mark for each lone surrogate, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()
