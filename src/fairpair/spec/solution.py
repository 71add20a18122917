"""Reading saved results while a solution is played."""

import re
from collections.abc import Mapping
from typing import Any

from fairpair.spec.case import Answer, Case
from fairpair.system import jsontext

_REFERENCE = re.compile(r"\$([^\W\d]\w*)((?:\.[^.{}\s]+)*)")
_IN_TEXT = re.compile(r"\{(" + _REFERENCE.pattern + r")\}")


def saved_value(result: str) -> Any:
    """Return a tool result as later steps read it: parsed if it is JSON, else its text."""
    value = jsontext.try_loads(result)
    return result if value is None else value


def resolve(value: Any, saved: Mapping[str, Any]) -> Any:
    """Replace each "$name.path" in `value`. Raises LookupError on a path that leads nowhere."""
    if isinstance(value, dict):
        return {key: resolve(item, saved) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve(item, saved) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith("$$"):
        return value[1:]
    match = _REFERENCE.fullmatch(value)
    if not match:
        return value
    try:
        found = saved[match[1]]
        for part in match[2].split(".")[1:]:
            found = found[int(part)] if isinstance(found, list) else found[part]
    except (LookupError, TypeError, ValueError):
        raise LookupError(f"{value} is not in the saved results") from None
    return found


def escaped(value: Any) -> Any:
    """Return arguments as a solution writes them, so that `resolve` takes none for a reference."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(escaped, value))
    return f"${value}" if isinstance(value, str) and value.startswith("$") else value


def final_answer(case: Case, saved: Mapping[str, Any]) -> str:
    """Return what an agent that played the solution says."""
    if case.solution_answer is not None:
        return _IN_TEXT.sub(lambda match: str(resolve(match[1], saved)), case.solution_answer)
    answer = case.answer
    if isinstance(answer, Answer):
        answer = answer.exact or answer.contains or answer.number
    if isinstance(answer, float) and answer.is_integer():
        return str(int(answer))
    return "Done." if answer is None else str(answer)
