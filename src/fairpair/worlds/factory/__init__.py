"""Production lines and their energy, asked about in English and Korean."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairpair.events import Tool
from fairpair.spec.case import Case
from fairpair.spec.casefile import read_cases
from fairpair.system import jsontext
from fairpair.worlds.base import Refused, Session, World, error_result, object_schema
from fairpair.worlds.factory.plant import Plant
from fairpair.worlds.tool_result import ToolResult

_ARGUMENTS = {
    "line_id": {"type": "string", "description": "A line's id, not its name."},
    "line_ids": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    "month": {"type": "integer", "description": "1 to 12"},
}


def _tool(name: str) -> Tool:
    method = getattr(Plant, name)
    _, *keys = inspect.signature(method).parameters
    schema = object_schema({key: _ARGUMENTS[key] for key in keys}, keys)
    return Tool(name, method.__doc__, schema, read_only=name != "stop_line")


TOOLS = tuple(_tool(name) for name in vars(Plant) if not name.startswith("_"))


class FactorySession(Session):
    """One episode's own plant."""

    def __init__(self) -> None:
        self._plant = Plant()

    def tools(self) -> Sequence[Tool]:
        return TOOLS

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        keys = next(tool.schema["required"] for tool in TOOLS if tool.name == name)
        try:
            if set(arguments) != set(keys):
                raise Refused(f"{name} takes {' and '.join(keys) or 'no arguments'}")
            return ToolResult(jsontext.dumps(getattr(self._plant, name)(**arguments)))
        except Refused as refusal:
            return error_result(refusal)

    def digest(self) -> str:
        return f"stopped: {sorted(self._plant.stopped)}"


class Factory(World):
    """The bundled factory world, judged by its cases' expectations."""

    judged_by_expectations = True

    def cases(self) -> Sequence[Case]:
        return read_cases(Path(__file__).with_name("cases.jsonl")).cases

    def open(self, case: Case) -> Session:
        return FactorySession()
