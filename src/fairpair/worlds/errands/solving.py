"""Writing down an errand: its solution step by step, and the changes that it must make."""

from typing import Any

from fairpair.spec.case import Case, Step
from fairpair.worlds.errands.apps import APIS
from fairpair.worlds.errands.judge import Change, Errand


class Draft:
    def __init__(self, instruction: str, answer: str | float | None = None) -> None:
        self._instruction = instruction
        self._answer = answer
        self._steps = [Step(tool="supervisor__show_account_passwords", save="accounts")]
        self._changes: list[Change] = []

    def call(self, tool: str, /, **args: Any) -> str:
        """Add a step, after a login if it needs one. Gives the reference to its result."""
        app = APIS[tool].app
        if not any(step.save == app for step in self._steps):
            account = {key: f"$accounts.{app}.{key}" for key in ("username", "password")}
            self._steps.append(Step(tool=f"{app}__login", args=account, save=app))
        name = f"step{len(self._steps) + 1}"
        args = {"access_token": f"${app}.access_token", **args}
        self._steps.append(Step(tool=tool, args=args, save=name))
        return f"${name}"

    def contact(self, query: str) -> str:
        return self.call("phone__search_contacts", query=query) + ".items.0"

    def note(self, title: str) -> str:
        found = self.call("notes__search_notes", query=title)
        return self.call("notes__show_note", note_id=f"{found}.items.0.id")

    def adds(self, table: str, **values: Any) -> None:
        self._changes.append(Change("added", table, values))

    def updates(self, table: str, **values: Any) -> None:
        self._changes.append(Change("updated", table, values))

    def errand(self, scenario: str, number: int, level: str) -> Errand:
        name = f"{scenario}_{number}"
        case = Case(
            id=name,
            instruction=self._instruction,
            scenario=scenario,
            level=level,
            effect="write" if self._changes else "read",
            required_tools=tuple(dict.fromkeys(step.tool for step in self._steps)),
            answer=self._answer,
            solution=tuple(self._steps),
            data={"errand": name},
        )
        return Errand(case, tuple(self._changes))
