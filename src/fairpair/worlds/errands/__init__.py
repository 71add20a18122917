"""A bundled world of five apps on SQLite, with logins, paging and look-alike names."""

from collections.abc import Sequence
from typing import Any

from fairpair.events import Tool, Verdict
from fairpair.spec.case import Case
from fairpair.spec.manifest import digest_of
from fairpair.system import jsontext
from fairpair.system.errors import BadInput
from fairpair.worlds.base import Refused, Session, World, error_result
from fairpair.worlds.errands.apps import APIS
from fairpair.worlds.errands.database import Database, first_state
from fairpair.worlds.errands.judge import Errand, judge_errand
from fairpair.worlds.errands.scenarios import ERRANDS
from fairpair.worlds.tool_result import ToolResult

TOOLS = tuple(api.tool for api in APIS.values())


class _ErrandsSession(Session):
    def __init__(self, errand: Errand | None) -> None:
        self._errand = errand
        self._db = Database()

    def tools(self) -> Sequence[Tool]:
        return TOOLS

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        try:
            if name not in APIS:
                raise Refused(f"There is no tool named {name}.")
            return ToolResult(jsontext.dumps(APIS[name].run(self._db, arguments)))
        except Refused as error:
            return error_result(error)

    def judge(self, answer: str) -> Verdict:
        if self._errand is None:
            return super().judge(answer)
        return judge_errand(self._errand, first_state(), self._db.state(), answer)

    def digest(self) -> str:
        return digest_of(self._db.state())

    def close(self) -> None:
        self._db.close()


class Errands(World):
    """The bundled errands world, judged by what changed in its database."""

    def cases(self) -> Sequence[Case]:
        return [errand.case for errand in ERRANDS.values()]

    def open(self, case: Case) -> Session:
        return _ErrandsSession(self._errand(case))

    def pack(self, case: Case) -> Sequence[Tool]:
        self._errand(case)
        return TOOLS

    def versions(self) -> dict[str, str]:
        goals = [(errand.changes, errand.case.answer) for errand in ERRANDS.values()]
        return {"errands": digest_of([first_state(), goals])}

    def _errand(self, case: Case) -> Errand | None:
        name = str(case.data.get("errand", case.world_id))
        judge = self.spec.judge
        if name not in ERRANDS and not (judge and (judge.expectations or judge.rubric)):
            raise BadInput(
                f"{self.spec.cases or 'errands'}: case {case.id}: there is no errand {name!r}. "
                'Name one, as in "data": {"errand": "pay_friend_1"}, '
                "or set judge = { expectations = true }."
            )
        return ERRANDS.get(name)
