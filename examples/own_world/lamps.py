"""A world of your own: three lamps, two tools and a judge."""

import json
from typing import Any

from fairpair import Case, Session, Tool, ToolResult, Verdict, World

START = {"hall": False, "kitchen": True, "porch": False}
SWITCH = {
    "type": "object",
    "properties": {"lamp": {"type": "string"}, "on": {"type": "boolean"}},
    "required": ["lamp", "on"],
}


class House(Session):
    def __init__(self, case: Case) -> None:
        self.lamps = dict(START)  # This episode's own copy.
        self.wanted = START | case.data["wanted"]

    def tools(self) -> list[Tool]:
        return [
            Tool("list_lamps", "Show which lamps are on.", read_only=True),
            Tool("switch_lamp", "Turn a lamp on or off.", SWITCH, read_only=False),
        ]

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name == "switch_lamp":
            lamp, on = str(arguments.get("lamp")), arguments.get("on")
            if lamp not in self.lamps or not isinstance(on, bool):
                return ToolResult("Give a listed lamp, and true or false.", is_error=True)
            self.lamps[lamp] = on
        return ToolResult(json.dumps(self.lamps))

    def judge(self, answer: str) -> Verdict:
        return Verdict(success=self.lamps == self.wanted)

    def digest(self) -> str:
        return json.dumps(self.lamps)


class Lamps(World):
    def open(self, case: Case) -> Session:
        return House(case)
