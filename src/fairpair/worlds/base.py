"""What a world is. Methods are plain blocking code; episodes call them from their own threads."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from fairpair.events import Tool, Verdict
from fairpair.spec.case import Case
from fairpair.spec.world import WorldSpec
from fairpair.system import jsontext
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.worlds.relay import Relay
from fairpair.worlds.tool_result import ToolResult

# What a built-in agent puts between a result's text and structured content that says more.
STRUCTURED_CONTENT = "\n\nStructured content: "
# The error of a judge that does not exist. Only then may a rubric decide in its place.
NO_JUDGE = "this world has no judge; set judge = { expectations = true }, or one with a rubric"


class Refused(ValueError):
    """A call that a world will not carry out. The agent reads the message."""


def error_result(problem: object, key: str = "error") -> ToolResult:
    """Return the result of a bad call, as a JSON object that says what was wrong."""
    return ToolResult(jsontext.dumps({key: str(problem)}), is_error=True)


def result_text(result: Json) -> str:
    """Return an MCP result as the log keeps it. Images and the like are named, not stored."""
    parts = []
    for part in result.get("content", ()):
        inner = part.get("resource", part)
        label = f"[{part['type']} {inner.get('uri') or inner.get('mimeType', '')}]"
        parts.append(inner.get("text", label))
    if not parts and "structuredContent" in result:
        return jsontext.dumps(result["structuredContent"])
    return "\n".join(parts)


def judge_facts(case: Case, answer: str, calls: list[Json], messages: list[Json]) -> Json:
    """Return what a user's judge is told. A simulated user's first message is the instruction."""
    first = case.instruction or next((m["content"] for m in messages if m["role"] == "user"), "")
    return {"answer": answer, "instruction": first, "calls": calls, "messages": messages}


def object_schema(properties: Json, required: Iterable[str]) -> Json:
    """Return the schema of a tool's arguments."""
    return {"type": "object", "properties": properties, "required": list(required)}


class Session(ABC):
    """One episode's own state of the world."""

    fresh: Literal["process", "reset", "no"] = "reset"
    # Unless this is set, calls arrive one at a time, though not on one thread.
    parallel = False
    # What an MCP server tells its clients on connecting.
    instructions: str | None = None
    # Its prompts, resources and notifications, if it is itself MCP.
    mcp_relay: Relay | None = None

    @abstractmethod
    def tools(self) -> Sequence[Tool]:
        """Return the tools that agents may see."""

    @abstractmethod
    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        """Run a listed tool. A bad call gives `is_error`; an exception is the world's fault."""

    def judge(self, answer: str) -> Verdict:
        """Return the verdict on the end state and the answer."""
        raise WorldError(NO_JUDGE)

    def judge_with_calls(self, answer: str, calls: list[dict[str, Any]]) -> Verdict:
        """Return the verdict, for a judge that also reads the episode's domain calls."""
        return self.judge(answer)

    def judge_with_messages(
        self, answer: str, calls: list[dict[str, Any]], messages: list[dict[str, Any]]
    ) -> Verdict:
        """Return the verdict, for a judge that also reads every turn, as `{role, content}`."""
        return self.judge_with_calls(answer, calls)

    def digest(self) -> str | None:
        """Return text that is equal for equal states, or None if the world cannot tell."""
        return None

    def close(self) -> None:  # noqa: B027
        """Free the state. It may be called while a call or the judge hangs."""


class World(ABC):
    """The apps behind MCP. Making one and asking for its cases starts nothing."""

    # Shown beside the results, such as why they are not comparable with a leaderboard.
    caveat: str | None = None
    # Whether only one episode can run at a time.
    exclusive = False
    # The cohort's, for a world whose tools call others by name, out of the recorder's sight.
    denied_tools: tuple[str, ...] = ()
    # The variables that hold the cohort's model keys, which the world's programs do not inherit.
    key_variables: Collection[str] = ()
    # Whether it has no judge, so that each case's expectations decide.
    judged_by_expectations = False
    # The names of its MCP servers, if it has several.
    servers: tuple[str, ...] = ()

    def __init__(self, spec: WorldSpec, folder: Path) -> None:
        self.spec = spec
        self.folder = folder
        self._pack: Sequence[Tool] | None = None

    def cases(self) -> Sequence[Case]:
        """Return the world's own cases, for cohorts that name no file."""
        return ()

    def policy(self) -> str:
        """Return the rules that the agents of every mode must be given, if the world has any."""
        return ""

    def start(self, concurrency: int) -> None:  # noqa: B027
        """Get ready for that many sessions at once."""

    @abstractmethod
    def open(self, case: Case) -> Session:
        """Return a session with a fresh state for `case.world_id`."""

    def pack(self, case: Case) -> Sequence[Tool]:
        """Return a case's tools, without an episode. Override it if they differ between cases."""
        if self._pack is None:
            with closing(self.open(case)) as session:
                self._pack = session.tools()
        return self._pack

    def mcp_relay(self, case: Case) -> Relay | None:
        """Return a case's prompts and resources, without an episode, if the world has any."""
        return None

    def versions(self) -> dict[str, str]:
        """Return the versions of packages or data that results depend on, for the fingerprint."""
        return {}

    def stop(self) -> None:  # noqa: B027
        """Undo `start`, also after it failed half-way."""
