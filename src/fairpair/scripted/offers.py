"""Making sense of the tools that an unknown agent offers its model."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from fairpair.events import Tool
from fairpair.jsontext import Json
from fairpair.scripted.plan import words
from fairpair.scripted.turn import Call
from fairpair.wire.fields import string, table, tables

SEARCH_TOOL = "search_tools"
HANDOFF_PREFIX = "transfer_to_"
_SPAWN_NAME = re.compile(r"create_agent|task|(spawn|delegate)(_\w+)?|(\w+_)?(worker|subagent)")
_GOAL_KEYS = ("goal", "task", "input", "request", "prompt", "description", "query", "message")
# Frameworks list their workers in the spawn's description: "- name: ..." or "coworkers: name".
_LISTED_WORKER = re.compile(r"^\s*- ([\w -]+):|coworkers: ([^,\n]+)", re.MULTILINE)
_BLANKS: Json = {"integer": 0, "number": 0, "boolean": False, "null": None}
_SCHEMA_DEPTH = 8


@lru_cache(maxsize=8192)
def _plain(name: str) -> str:
    return "_" + "_".join(words(name))


class Offer:
    """The tools of one request. `known` holds the world's names for its tools."""

    def __init__(self, tools: Sequence[Tool], known: Collection[str]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self._known = known

    def name_for(self, wanted: str) -> str | None:
        """The offered name of a world's tool, which may have a prefix or another case."""
        if wanted in self.tools:
            return wanted
        ending = _plain(wanted)
        renamed = [n for n in self.tools if n not in self._known and _plain(n).endswith(ending)]
        return min(renamed, key=len, default=None)

    def spawn_tool(self, needed: Sequence[str]) -> Tool | None:
        """The tool that best hands over work needing those tools, if this is a planner."""
        others = [t for t in self.tools.values() if t.name not in self._known]
        spawns = [t for t in others if _SPAWN_NAME.fullmatch(t.name) and _goal_key(t)]
        holds_world = len(others) < len(self.tools) or any(map(self.name_for, needed))
        if not spawns and not holds_world:
            spawns = [t for t in others if t.name.startswith(HANDOFF_PREFIX)]
            spawns = spawns or [t for t in others if t.name != SEARCH_TOOL and _goal_key(t)]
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
