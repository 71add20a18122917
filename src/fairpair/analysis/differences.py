"""How a call's arguments differ from expected ones: a subset, compared by the tool's schema."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any
from unicodedata import normalize

from fairpair.analysis.facts import Facts
from fairpair.analysis.texts import quoted
from fairpair.analysis.timeline import McpCall
from fairpair.events.redact import is_mask
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

ANY = ...  # an expected value that is not known, and agrees with all
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Difference:
    """An argument, or a part of one, that is not as expected."""

    path: str
    expected: object
    given: object
    reordered: bool = False  # a list with the right items

    def __str__(self) -> str:
        if self.given is _ABSENT:
            return f"no {self.path}, which should be {quoted(self.expected)}"
        if self.reordered:
            return f"{self.path} in another order than {quoted(self.expected)}"
        given, expected = (_shown(value) for value in (self.given, self.expected))
        return f"{self.path} = {given}, not {expected}"


def _shown(value: object) -> str:
    # Two long lists may look the same as far as they are quoted.
    text = quoted(value)
    return f"{text} ({len(value)} items)" if isinstance(value, list) and text[-1] == "…" else text


def differences(facts: Facts, call: McpCall, expected: Json) -> list[Difference]:
    """Return each place, at any depth, where the call's arguments are not the expected ones."""
    tool = facts.timeline.pack.get(call.tool)
    return list(_differences("", expected, call.arguments, _Schema(tool.schema if tool else {})))


class _Schema:
    """A JSON Schema with its references and alternatives laid flat."""

    def __init__(self, node: object, root: Json | None = None) -> None:
        self._root = root if root is not None else node if isinstance(node, dict) else {}
        self._forms: list[Json] = []
        waiting, seen = [node], set()
        while waiting:
            form = waiting.pop()
            if isinstance(form, list):
                waiting += form
            elif isinstance(form, dict) and id(form) not in seen:
                seen.add(id(form))
                self._forms.append(form)
                waiting += [form.get(key) for key in ("anyOf", "oneOf", "allOf")]
                waiting.append(self._target(form.get("$ref")))

    def _target(self, reference: object) -> object:
        found: object = self._root if isinstance(reference, str) else None
        for part in str(reference).split("/")[1:]:
            found = found.get(part) if isinstance(found, dict) else None
        return found

    def get(self, keyword: str) -> list[Any]:
        return [form[keyword] for form in self._forms if keyword in form]

    def allows(self, *types: str) -> bool:
        declared = (t if isinstance(t, list) else [t] for t in self.get("type"))
        return any(name in types for names in declared for name in names)

    def field(self, key: str) -> "_Schema":
        tables = (table for table in self.get("properties") if isinstance(table, dict))
        return _Schema([table.get(key) for table in tables], self._root)

    def items(self) -> "_Schema":
        return _Schema(self.get("items"), self._root)


def _differences(
    path: str, expected: object, given: object, schema: _Schema
) -> Iterator[Difference]:
    if expected is ANY:
        return
    if schema.allows("array", "object") and not schema.allows("string"):
        expected, given = _parsed(expected), _parsed(given)
    if isinstance(expected, dict) and isinstance(given, dict):
        for key, item in expected.items():
            field, inner = schema.field(key), f"{path}.{key}" if path else key
            value = given.get(key, next(iter(field.get("default")), None))
            found = list(_differences(inner, item, value, field))
            yield from [Difference(inner, item, _ABSENT)] if found and key not in given else found
    elif isinstance(expected, list) and isinstance(given, list) and len(expected) == len(given):
        yield from _list_differences(path, expected, given, schema)
    elif not _agrees(expected, given, schema):
        yield Difference(path, expected, given)


def _list_differences(
    path: str, expected: list[Any], given: list[Any], schema: _Schema
) -> Iterator[Difference]:
    """Items that agree are set aside wherever they stand, and the rest are compared in turn."""
    item = schema.items()

    def between(wanted: object, at: int) -> list[Difference]:
        return list(_differences(f"{path}[{at}]", wanted, given[at], item))

    if not any(between(wanted, at) for at, wanted in enumerate(expected)):
        return
    free, unmet = list(range(len(given))), []
    for wanted in sorted(expected, key=lambda value: value is ANY):
        at = next((at for at in free if not between(wanted, at)), None)
        if at is None:
            unmet.append(wanted)
        else:
            free.remove(at)
    for wanted, at in zip(unmet, free, strict=True):
        yield from between(wanted, at)
    if not unmet and not any(schema.get("uniqueItems")):  # a set's order means nothing
        yield Difference(path, expected, given, reordered=True)


def _agrees(expected: object, given: object, schema: _Schema) -> bool:
    if schema.allows("boolean") and str(expected).lower() in ("true", "false"):
        return str(expected).lower() == str(given).lower()
    if schema.allows("integer", "number") and (number := _number(expected)) is not None:
        return number == _number(given)
    if schema.allows("string") and type(expected) in (int, float) and isinstance(given, str):
        expected = str(expected)  # a case file cannot always say that 4 is text
    if isinstance(expected, str) and isinstance(given, str):
        # A secret is masked in the stored call, so it cannot be held against the agent.
        hidden = is_mask(given) and not is_mask(expected)
        return hidden or normalize("NFC", expected) == normalize("NFC", given)
    return isinstance(expected, bool) == isinstance(given, bool) and expected == given


def _parsed(value: object) -> object:
    parsed = jsontext.try_loads(value) if isinstance(value, str) else None
    return value if parsed is None else parsed


def _number(value: object) -> Decimal | None:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
