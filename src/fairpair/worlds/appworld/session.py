"""One episode on a borrowed AppWorld server."""

import threading
from collections.abc import Sequence
from typing import Any

from fairpair.events import Tool, Verdict
from fairpair.system import jsontext
from fairpair.system.errors import WorldError
from fairpair.worlds.appworld.apis import AppWorldApi
from fairpair.worlds.appworld.pool import Pool
from fairpair.worlds.base import Session, error_result
from fairpair.worlds.tool_result import ToolResult


class AppWorldSession(Session):
    """A task's state, held by a server that goes back to the pool on closing."""

    def __init__(self, pool: Pool, task_id: str, apis: Sequence[AppWorldApi]) -> None:
        self._pool = pool
        self._task_id = task_id
        self._apis = {api.tool.name: api for api in apis}
        self._lock = threading.Lock()
        self._unanswered = 0
        self._closed = False
        self.server = pool.borrow(task_id)

    def tools(self) -> Sequence[Tool]:
        return [api.tool for api in self._apis.values()]

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name not in self._apis:
            return error_result(f"There is no tool named {name}.", "message")
        try:
            code = self._apis[name].code(arguments)
        except ValueError as error:
            return error_result(error, "message")
        output: str = self._post("execute", code=code)
        last_line = output.strip().rpartition("\n")[2]
        if output.startswith("Execution failed."):  # The app raised.
            return ToolResult(jsontext.dumps({"message": last_line}), True, world_fault=True)
        status, reply = jsontext.loads(last_line)
        if status == 200:
            return ToolResult(jsontext.dumps(reply))
        details = reply if isinstance(reply, dict) else {"message": reply}
        text = jsontext.dumps({"status": status, **details})
        return ToolResult(text, is_error=True, world_fault=status >= 500)

    def judge(self, answer: str) -> Verdict:
        report = self._post("evaluate", suppress_errors=True)
        if not report["num_tests"]:
            raise WorldError(f"AppWorld has no tests for {self._task_id}")
        share = round(100 * len(report["passes"]) / report["num_tests"], 1)
        failures = tuple(" ".join(test["requirement"].split()) for test in report["failures"])
        return Verdict(report["success"], share, failures)

    def digest(self) -> str:
        return self.server.digest(self._task_id)

    def close(self) -> None:
        with self._lock:
            closed, self._closed = self._closed, True
        if not closed:
            # A request that hangs or failed could still change the next episode's state.
            self._pool.give_back(self.server, sound=not self._unanswered)

    def _post(self, route: str, **body: Any) -> Any:
        with self._lock:
            if self._closed:
                raise WorldError("the episode is over")
            self._unanswered += 1
        output = self.server.post(route, self._task_id, **body)
        with self._lock:
            self._unanswered -= 1
        return output
