"""A world whose tools are functions in the agent's own process. Only its hooks run here."""

import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairpair.analysis.function_tools import function_tool
from fairpair.events import Tool, Verdict
from fairpair.spec.case import Case
from fairpair.spec.world import WorldSpec
from fairpair.system import folders, globs, processes, variables
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.worlds.base import Session, World, judge_facts
from fairpair.worlds.hooks import run_hook
from fairpair.worlds.tool_result import ToolResult
from fairpair.worlds.verdicts import read_verdict


class FunctionsWorld(World):
    """The functions that `[world] tools` names, with the cohort's reset and judge."""

    caveat = (
        "The tools are functions in the agents' own processes, so calls and results were seen in "
        "the model's messages and not at a world. That cannot show a call that no model asked "
        "for, what a function really changed, an error that does not read as one, or state that "
        "outlived an episode without showing in a result."
    )

    def __init__(self, spec: WorldSpec, folder: Path) -> None:
        super().__init__(spec, folder)
        # One episode's reset would undo another's work.
        own_state = isinstance(spec.reset, str) and "{episode}" in spec.reset
        self.exclusive = bool(spec.reset) and not own_state
        self._tools = [
            function_tool(name, varies=globs.matches(name, spec.varying_tools))
            for name in dict.fromkeys(spec.tools or ())
        ]

    def pack(self, case: Case) -> Sequence[Tool]:
        return self._tools

    def open(self, case: Case) -> Session:
        return FunctionsSession(self, case, processes.environment(self.key_variables))


class FunctionsSession(Session):
    """An episode's own folder and id, which the agent, the reset and the judge all get."""

    def __init__(self, world: FunctionsWorld, case: Case, inherited: Mapping[str, str]) -> None:
        spec = world.spec
        self.fresh = "reset" if spec.reset else "process"
        self._world = world
        self._case = case
        self._folder = folders.episode_folder()
        self.variables = {
            "FAIRPAIR_CASE": case.world_id,
            "FAIRPAIR_EPISODE": secrets.token_hex(8),
            "FAIRPAIR_EPISODE_DIR": self._folder.name,
        }
        given = variables.expanded(spec.env, {**os.environ, **self.variables})
        self._env = {**inherited, **given, **self.variables}
        try:
            if spec.reset:
                self._run(spec.reset, {}, spec.startup_seconds)
        except BaseException:
            self.close()
            raise

    def tools(self) -> Sequence[Tool]:
        return self._world.pack(self._case)

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        raise WorldError(f'with kind = "functions", the agent runs {name} itself, and not over MCP')

    def judge(self, answer: str) -> Verdict:
        return self.judge_with_calls(answer, [])

    def judge_with_calls(self, answer: str, calls: list[Json]) -> Verdict:
        return self.judge_with_messages(answer, calls, [])

    def judge_with_messages(self, answer: str, calls: list[Json], messages: list[Json]) -> Verdict:
        judge = self._world.spec.judge
        if not judge or not (hook := judge.url or judge.command):
            return super().judge(answer)
        facts = judge_facts(self._case, answer, calls, messages)
        return read_verdict(self._run(hook, facts, judge.seconds))

    def close(self) -> None:
        self._folder.cleanup()

    def _run(self, hook: str | Sequence[str], facts: Json, seconds: float) -> str:
        return run_hook(hook, facts, self._world.folder, self._env, seconds)
