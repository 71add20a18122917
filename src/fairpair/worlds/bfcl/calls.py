"""Converting between tool calls and the call strings that BFCL passes to `eval`."""

import ast
import json
from collections.abc import Mapping
from typing import Any

from fairpair.events import Tool
from fairpair.spec.case import Step
from fairpair.spec.solution import escaped
from fairpair.system.jsontext import Json

# These set the size of a computation, which would hold up every episode in the process.
_SIZES = ("exponent", "precision", "decimal_places")
_LARGEST_SIZE = 1000


def call_string(tool: Tool, arguments: Json) -> str:
    """Return a call made of the tool's own names and of literals, or raise ValueError."""
    known = tool.schema["properties"]
    if unknown := [name for name in arguments if name not in known]:
        raise ValueError(f"{tool.name} has no argument {unknown[0]!r}. It takes {list(known)}.")
    for name in _SIZES:
        size = arguments.get(name, 0)
        if not isinstance(size, int | float) or abs(size) > _LARGEST_SIZE:
            raise ValueError(f"{name} must be a number from -{_LARGEST_SIZE} to {_LARGEST_SIZE}.")
    given = ", ".join(f"{name}={_literal(arguments[name])}" for name in known if name in arguments)
    return f"{tool.name}({given})"


def step_of(gold: str, tools: Mapping[str, Tool]) -> Step:
    """Return a gold call as a step of a solution, with every argument named."""
    match ast.parse(gold, mode="eval").body:
        case ast.Call(func=ast.Name(id=name), args=by_place, keywords=by_name):
            nodes = dict(zip(tools[name].schema["properties"], by_place, strict=False))
            nodes |= {keyword.arg: keyword.value for keyword in by_name}
            args = {key: escaped(ast.literal_eval(node)) for key, node in nodes.items()}
            return Step(tool=name, args=args)
    raise ValueError(f"not a call: {gold}")


def _literal(value: Any) -> str:
    plain = json.loads(json.dumps(value, allow_nan=False))
    # BFCL rewrites whatever looks like a call, even inside a string. In the text of JSON data a
    # bracket can only be inside a string, where its escape means the same.
    return ascii(plain).replace("(", r"\x28")
