"""Values that satisfy a JSON Schema, since frameworks validate a call before they make it."""

import math
from typing import Any

from fairpair.jsontext import Json

_DEPTH = 8
_MOST_ITEMS = 1000
_FORMATS = {
    "date": "2024-01-15",
    "date-time": "2024-01-15T12:00:00Z",
    "time": "12:00:00Z",
    "duration": "PT1H",
    "email": "probe@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}


def fill(schema: Json, text: str = "probe") -> Json:
    """An object with every required property. Free strings are `text`, and lists have one item."""
    value = _value(schema, schema, text, 0)
    return value if isinstance(value, dict) else {}


def properties(schema: Json) -> dict[str, Json]:
    """An object's properties, each with its references and `null` alternatives resolved."""
    return {name: plain(part, schema) for name, part in _parts(plain(schema, schema)).items()}


def plain(schema: Any, root: Json) -> Json:
    """`schema` without indirection. Of several alternatives, the first that is not `null`."""
    found: Json = dict(schema) if isinstance(schema, dict) else {}
    for _ in range(_DEPTH):
        if "$ref" in found:
            found = _referenced(found.pop("$ref"), root) | found
        elif "allOf" in found:
            for part in _tables(found.pop("allOf")):
                found = part | found
        elif key := next((k for k in ("anyOf", "oneOf") if k in found), None):
            options = [part for part in _tables(found.pop(key)) if part.get("type") != "null"]
            found = (options[0] if options else {}) | found
            if len(options) > 1 and all("const" in part for part in options):
                del found["const"]
                found["enum"] = [part["const"] for part in options]
    if isinstance(kinds := found.get("type"), list):
        found["type"] = next((kind for kind in kinds if kind != "null"), "null")
    return found


def choices(schema: Json) -> list[Any]:
    """The only values that a plain schema allows; empty if it does not list them."""
    if "const" in schema:
        return [schema["const"]]
    return [value for value in _listed(schema.get("enum")) if value is not None]


def required(schema: Json) -> list[str]:
    return [name for name in _listed(schema.get("required")) if isinstance(name, str)]


def _value(schema: Any, root: Json, text: str, depth: int) -> Any:
    schema = plain(schema, root)
    if given := choices(schema):
        return given[0]
    match schema.get("type") or ("object" if "properties" in schema else "string"):
        case "object":
            parts = _parts(schema)
            names = required(schema) if depth < _DEPTH else []
            return {name: _value(parts.get(name), root, text, depth + 1) for name in names}
        case "array":
            return _list(schema, root, text, depth + 1) if depth < _DEPTH else []
        case "integer":
            return int(_number(schema, whole=True))
        case "number":
            return _number(schema, whole=False)
        case "boolean":
            return False
        case "null":
            return None
    return _string(schema, text)


def _list(schema: Json, root: Json, text: str, depth: int) -> list[Any]:
    if fixed := _tables(schema.get("prefixItems")):
        return [_value(part, root, text, depth) for part in fixed]
    most = int(_bound(schema, "maxItems", _MOST_ITEMS))
    if given := choices(plain(schema.get("items"), root)):
        return given[:most]  # All of them: a step that selects tools must not drop any.
    count = min(max(int(_bound(schema, "minItems", 1)), 1), most, _MOST_ITEMS)
    return [_value(schema.get("items"), root, text, depth)] * count


def _number(schema: Json, whole: bool) -> float:
    low = _bound(schema, "minimum", -math.inf)
    high = _bound(schema, "maximum", math.inf)
    above = _bound(schema, "exclusiveMinimum", -math.inf)
    below = _bound(schema, "exclusiveMaximum", math.inf)
    step = _bound(schema, "multipleOf", 0) or 1
    start, end = max(low, above), min(high, below)
    tries = [step]
    if math.isfinite(start):
        tries += [(start // step + more) * step for more in (0, 1)]
    if math.isfinite(end):
        tries += [(end // step - less) * step for less in (0, 1)]
    if not whole:
        tries.append((start + end) / 2)
    return next((n for n in tries if low <= n <= high and above < n < below), 1)


def _string(schema: Json, text: str) -> str:
    if formatted := _FORMATS.get(str(schema.get("format"))):
        return formatted
    if "pattern" in schema:
        shown = [*_listed(schema.get("examples")), schema.get("default")]
        text = next((value for value in shown if isinstance(value, str)), text)
    shortest = min(int(_bound(schema, "minLength", 0)), _MOST_ITEMS)
    return text.ljust(shortest, "x")[: int(_bound(schema, "maxLength", len(text) + shortest))]


def _bound(schema: Json, key: str, default: float) -> float:
    value = schema.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return default
    return value if abs(value) < 1e300 else default


def _referenced(reference: Any, root: Json) -> Json:
    found: Any = root
    for part in str(reference).split("/")[1:]:
        found = found.get(part) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def _parts(schema: Json) -> Json:
    parts = schema.get("properties")
    return parts if isinstance(parts, dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _tables(value: Any) -> list[Json]:
    return [part for part in _listed(value) if isinstance(part, dict)]
