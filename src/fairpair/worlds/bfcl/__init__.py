"""The multi-turn base set of the Berkeley Function Calling Leaderboard (Apache-2.0)."""

import decimal
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairpair.events import Tool, Verdict
from fairpair.spec.case import Case
from fairpair.spec.manifest import digest_of
from fairpair.spec.world import WorldSpec
from fairpair.system import jsontext
from fairpair.system.errors import BadInput
from fairpair.worlds.base import Session, World, error_result
from fairpair.worlds.bfcl.calls import call_string, step_of
from fairpair.worlds.bfcl.package import ENVIRONMENT, Entry, entries, module
from fairpair.worlds.tool_result import ToolResult

__all__ = ["ENVIRONMENT", "Bfcl"]

_EXECUTOR = "eval_checker.multi_turn_eval.multi_turn_utils"
_CHECKER = "eval_checker.multi_turn_eval.multi_turn_checker"
_LOCK = threading.Lock()
_TURNS = {
    "merged": "Each BFCL case's turns are merged into one instruction",
    "first": "Only the first turn of each BFCL case is played",
}


class _BfclSession(Session):
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        # BFCL keeps instances in module globals, under the name that it is given for the model.
        self._name = f"session_{uuid.uuid4().hex}"
        self._calls: list[str] = []

    def tools(self) -> Sequence[Tool]:
        return tuple(self._entry.tools.values())

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name not in self._entry.tools:
            return error_result(f"There is no tool named {name}.")
        try:
            call = call_string(self._entry.tools[name], arguments)
        except ValueError as error:
            return error_result(error)
        self._calls.append(call)
        (text,), _ = self._execute([call])
        result = jsontext.try_loads(text)
        refused = isinstance(result, dict) and "error" in result
        return ToolResult(text, is_error=refused or text.startswith("Error during execution:"))

    def judge(self, answer: str) -> Verdict:
        name = f"judge_{uuid.uuid4().hex}"
        # One turn, of one step, of all the calls.
        turns = [[self._calls]] if self._calls else [[]]
        try:
            with _alone():
                found = module(_CHECKER).multi_turn_checker(
                    turns, [self._entry.gold], self._entry.record, "multi_turn_base", name
                )
        finally:
            _forget(name)
        return Verdict(True) if found["valid"] else Verdict(False, failures=_failures(found))

    def digest(self) -> str:
        _, instances = self._execute([])
        public = [
            [(key, value) for key, value in vars(instance).items() if not key.startswith("_")]
            for instance in instances.values()
        ]
        return digest_of(repr(public))

    def close(self) -> None:
        _forget(self._name)

    def _execute(self, calls: list[str]) -> tuple[list[str], dict[str, Any]]:
        record = self._entry.record
        with _alone():
            results, instances = module(_EXECUTOR).execute_multi_turn_func_call(
                calls,
                record["initial_config"],
                record["involved_classes"],
                self._name,
                record["id"],
            )
        return results, instances


class Bfcl(World):
    """BFCL's classes as a world, with its own checker as the judge."""

    def __init__(self, spec: WorldSpec, folder: Path) -> None:
        super().__init__(spec, folder)
        self._turns = spec.options.get("turns", "merged")
        if self._turns not in list(_TURNS):
            raise BadInput(f"world.options.turns is {self._turns!r}. Use {' or '.join(_TURNS)}.")
        self.caveat = (
            f"{_TURNS[self._turns]}, so these scores are not comparable with BFCL's leaderboard."
        )

    def cases(self) -> Sequence[Case]:
        played = map(self._played, entries().values())
        return [_case(entry) for entry in played if entry.gold]

    def open(self, case: Case) -> Session:
        return _BfclSession(self._entry(case))

    def pack(self, case: Case) -> Sequence[Tool]:
        return tuple(self._entry(case).tools.values())

    def versions(self) -> dict[str, str]:
        entries()
        return {name: version(name) for name in ("bfcl-eval", "mpmath")}

    def _entry(self, case: Case) -> Entry:
        name = str(case.data.get("bfcl_id", case.world_id))
        if name not in entries():
            raise BadInput(
                f"{self.spec.cases or 'bfcl'}: case {case.id}: BFCL has no case {name!r}. "
                'Name one, as in "data": {"bfcl_id": "multi_turn_base_0"}.'
            )
        return self._played(entries()[name])

    def _played(self, entry: Entry) -> Entry:
        return entry.first_turn() if self._turns == "first" else entry


def _case(entry: Entry) -> Case:
    turns = entry.messages
    numbered = (f"{number}. {turn}" for number, turn in enumerate(turns, 1))
    solution = tuple(step_of(call, entry.tools) for call in entry.gold)
    return Case(
        id=entry.record["id"],
        instruction="\n".join(["Do these in order.", *numbered]) if turns[1:] else turns[0],
        level="multi_class" if entry.record["involved_classes"][1:] else "one_class",
        required_tools=tuple(dict.fromkeys(step.tool for step in solution)),
        solution=solution,
        data={"bfcl_id": entry.record["id"]},
    )


def _failures(found: dict[str, Any]) -> tuple[str, ...]:
    details = found.get("details", {})
    differences = [f"differs: {name}" for name in details.get("differences", ())]
    missing = [f"no call gave: {result}" for result in details.get("missing_items", ())]
    return (found["error_message"], *differences, *missing)


@contextmanager
def _alone() -> Iterator[None]:
    """Run BFCL alone: its maths sets mpmath's precision for the process, and decimal's too."""
    with _LOCK, decimal.localcontext():
        yield


def _forget(name: str) -> None:
    kept = vars(module(_EXECUTOR))
    with _LOCK:
        for key in [key for key in kept if key.startswith(name)]:
            del kept[key]
