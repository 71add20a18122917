"""Making sense of the tools that an unknown agent offers its model."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from fairpair import globs
from fairpair.events import Tool
from fairpair.jsontext import Json
from fairpair.scoring.names import HANDOFF_TOOLS, Names, is_spawn_tool
from fairpair.scripted.plan import is_lookup, words
from fairpair.scripted.turn import Call
from fairpair.wire.fields import string, table, tables

SEARCH_TOOL = "search_tools"
_GOAL_KEYS = ("goal", "task", "input", "request", "prompt", "description", "query", "message")
# Frameworks list their workers in the spawn's description: "- name: ..." or "coworkers: name".
_LISTED_WORKER = re.compile(r"^\s*- ([\w -]+):|coworkers: ([^,\n]+)", re.MULTILINE)
_BLANKS: Json = {"integer": 0, "number": 0, "boolean": False, "null": None}
_SCHEMA_DEPTH = 8


def is_handoff(name: str) -> bool:
    return globs.matches(name, HANDOFF_TOOLS)


def takes_answer(name: str) -> bool:
    """Some frameworks end a run with a tool such as `final_answer`."""
    return not {"final", "answer", "finish", "submit"}.isdisjoint(words(name))


@lru_cache(maxsize=1024)
def _sorted_out(offered: tuple[str, ...], known: Names) -> tuple[dict[str, str], frozenset[str]]:
    """The offered name of each of the world's tools, and the agent's own tools."""
    matched = known.match(tuple(map(Tool, offered)))
    # Of two names that end alike, the shorter wins.
    longest_first = sorted(matched.world, key=len, reverse=True)
    return {matched.world[name]: name for name in longest_first}, matched.own


class Offer:
    """The tools of one request. `known` holds the tools that solutions call."""

    def __init__(self, tools: Sequence[Tool], known: Names) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.offered_as, self._own = _sorted_out(tuple(self.tools), known)

    def spawn_tool(self, needed: Sequence[str]) -> Tool | None:
        """The tool that best hands over work needing those tools, if this is a planner."""
        own = [tool for name, tool in self.tools.items() if name in self._own]
        spawns = [tool for tool in own if is_spawn_tool(tool.name) and _goal_key(tool)]
        if not spawns and not self.offered_as:
            spawns = [tool for tool in own if is_handoff(tool.name)]
            others = [t for t in own if not (is_lookup(t.name) or takes_answer(t.name))]
            spawns = spawns or [tool for tool in others if _goal_key(tool)]
        topic = {word for name in needed for word in words(name)}
        return max(
            spawns,
            key=lambda tool: len(topic.intersection(words(f"{tool.name} {tool.description}"))),
            default=None,
        )


def spawn_call(tool: Tool, goal: str, needed: Sequence[str]) -> Call:
    listed = _LISTED_WORKER.search(tool.description)
    worker = (listed[1] or listed[2]).strip() if listed else "worker"
    arguments = table(example(tool.schema, worker))
    if key := _goal_key(tool):
        arguments[key] = goal
    for key, schema in table(tool.schema.get("properties")).items():
        if "tool" in key and table(schema).get("type") != "string":
            arguments[key] = list(needed)
    return Call(tool.name, arguments)


def _goal_key(tool: Tool) -> str | None:
    properties = table(tool.schema.get("properties")).items()
    texts = [k for k, v in properties if table(v).get("type") == "string" and "enum" not in v]
    return next((key for key in (*_GOAL_KEYS, *texts) if key in texts), None)


def example(schema: Json, text: str, root: Json | None = None, depth: int = 0) -> Any:
    """The least value that fits `schema`, with `text` wherever a string is required."""
    root = root or schema
    if depth > _SCHEMA_DEPTH:
        return None
    if reference := string(schema.get("$ref")):
        target = table(table(root.get("$defs")).get(reference.rpartition("/")[2]))
        return example(target, text, root, depth + 1)
    if options := tables(schema.get("anyOf") or schema.get("oneOf")):
        return example(options[0], text, root, depth + 1)
    if isinstance(values := schema.get("enum"), list) and values:
        return values[0]
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = string(kind[0] if isinstance(kind, list) and kind else kind)
    if kind == "object":
        required = schema.get("required")
        return {
            key: example(table(value), text, root, depth + 1)
            for key, value in table(schema.get("properties")).items()
            if isinstance(required, list) and key in required
        }
    return [] if kind == "array" else schema.get("const", _BLANKS.get(kind, text))
