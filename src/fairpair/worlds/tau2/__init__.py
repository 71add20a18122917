"""The airline and retail tasks of Sierra's tau2-bench (MIT), as `inspect-evals` ships them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairpair.events import Tool, Verdict
from fairpair.spec.case import Answer, Case, Step
from fairpair.spec.manifest import digest_of
from fairpair.spec.world import WorldSpec
from fairpair.system.errors import BadInput
from fairpair.system.jsontext import Json
from fairpair.worlds.base import Session, World
from fairpair.worlds.tau2.domain import Domain, DomainState, domain_named, policy_text
from fairpair.worlds.tau2.judge import Call, reference_state, verdict_on
from fairpair.worlds.tau2.package import ENVIRONMENT, VERSION
from fairpair.worlds.tool_result import ToolResult

__all__ = ["ENVIRONMENT", "Tau2"]

_LEVELS = ("no_write", "one_write", "several_writes")


class _Tau2Session(Session):
    def __init__(self, domain: Domain, task: Any, policy: str) -> None:
        self.instructions = policy
        self._domain = domain
        self._task = task
        self._state = DomainState(domain)
        self._made: list[Call] = []

    def tools(self) -> Sequence[Tool]:
        return tuple(self._domain.tools.values())

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        result = self._state.call(name, arguments)
        if not result.is_error:
            self._made.append((name, arguments))
        return result

    def judge(self, answer: str) -> Verdict:
        return self.judge_with_messages(answer, [], [])

    def judge_with_messages(self, answer: str, calls: list[Json], messages: list[Json]) -> Verdict:
        replies = [message["content"] for message in messages if message["role"] == "assistant"]
        return verdict_on(self._domain, self._task, self._state, self._made, [*replies, answer])

    def digest(self) -> str:
        return digest_of(self._state.changes())


class Tau2(World):
    """One of tau2's domains as a world, with its policy, its user briefs and its reward."""

    caveat = (
        "The tasks are from tau2-bench, by Sierra Research, as inspect-evals ships them. They "
        "predate the benchmark's corrections, and the prompts, the simulated user and the limits "
        "are fairpair's, so these scores are not comparable with its leaderboard."
    )

    def __init__(self, spec: WorldSpec, folder: Path) -> None:
        super().__init__(spec, folder)
        self._name = str(spec.domain)

    def policy(self) -> str:
        return policy_text(self._name)

    def cases(self) -> Sequence[Case]:
        domain = domain_named(self._name)
        return [_case(domain, name) for name in domain.tasks]

    def open(self, case: Case) -> Session:
        return _Tau2Session(domain_named(self._name), self._task(case), self.policy())

    def pack(self, case: Case) -> Sequence[Tool]:
        self._task(case)
        return super().pack(case)

    def versions(self) -> dict[str, str]:
        return {"inspect-evals": VERSION}

    def _task(self, case: Case) -> Any:
        name, tasks = str(case.data.get("tau2_id", case.world_id)), domain_named(self._name).tasks
        if name not in tasks:
            raise BadInput(
                f"{self.spec.cases or 'tau2'}: case {case.id}: tau2's {self._name} domain has no "
                f'task {name!r}. Name one, as in "data": {{"tau2_id": "{self._name}_0"}}.'
            )
        return tasks[name]


def _case(domain: Domain, name: str) -> Case:
    task = domain.tasks[name]
    criteria, reference = task.evaluation_criteria, reference_state(domain, task)
    solution = tuple(Step(tool=action.name, args=action.arguments) for action in criteria.actions)
    writes = sum(not domain.tools[step.tool].read_only for step in solution)
    changed, told = bool(reference.changes()), criteria.communicate_info or ()
    rubric = "\n".join(criteria.nl_assertions or ())
    return Case(
        id=name,
        instruction="",
        user=str(task.user_scenario),
        # Tasks of one customer are often near copies, so they are no independent evidence.
        scenario=reference.customer(),
        level=_LEVELS[min(writes, 2) if changed else 0],
        effect="write" if changed else "read" if told else "unchanged",
        answer=Answer(rubric=rubric) if rubric else None,
        solution=solution,
        solution_answer="; ".join(told) or None,
        split="holdout" if task.id in domain.test_ids else None,
        data={"tau2_id": name},
    )
