"""A pack of three tools that reaches any number of others: search, read, call by name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairpair.events import Tool
from fairpair.system import globs, jsontext
from fairpair.worlds.appworld.apis import AppWorldApi
from fairpair.worlds.appworld.pool import Pool
from fairpair.worlds.appworld.session import AppWorldSession
from fairpair.worlds.base import error_result, object_schema
from fairpair.worlds.tool_result import ToolResult

_PAGE_SIZE = 10
_NAME = {"type": "string", "description": "An API's name, as app__api."}
_PAGE = {"type": "integer", "default": 1}
_ARGUMENTS = {"type": "object", "additionalProperties": True}
TOOLS = (
    Tool(
        "search_apis",
        "Search the apps' APIs by keywords. Gives names and descriptions, best first.",
        object_schema({"query": {"type": "string"}, "page": _PAGE}, ["query"]),
        read_only=True,
    ),
    Tool("show_api", "Show an API's arguments.", object_schema({"name": _NAME}, ["name"]), True),
    Tool(
        "call_api",
        "Call an API by its name.",
        object_schema({"name": _NAME, "arguments": _ARGUMENTS}, ["name"]),
        read_only=False,
    ),
)


class DiscoverySession(AppWorldSession):
    """A session whose APIs, less the denied ones, are reached through `TOOLS`."""

    def __init__(
        self, pool: Pool, task_id: str, apis: Sequence[AppWorldApi], denied: Sequence[str]
    ) -> None:
        super().__init__(pool, task_id, apis)
        hidden = [name.casefold() for name in denied]
        tools = super().tools()
        self._denied = {t.name for t in tools if globs.matches(t.name, hidden)}
        self._offered = {t.name: t for t in tools if t.name not in self._denied}

    def tools(self) -> Sequence[Tool]:
        return TOOLS

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name == "search_apis":
            return self._search(str(arguments.get("query", "")), arguments.get("page") or 1)
        wanted = str(arguments.get("name"))
        if (api := self._offered.get(wanted)) is None:
            unknown = error_result(f"There is no API named {wanted!r}. Use search_apis.")
            # The agent cannot tell a denied API from a missing one, but its score can.
            tried = name == "call_api" and wanted in self._denied
            return replace(unknown, target=wanted) if tried else unknown
        if name == "show_api":
            doc = {"name": api.name, "description": api.description, "arguments": api.schema}
            return ToolResult(jsontext.dumps(doc))
        given = arguments.get("arguments") or {}
        # Models that cannot write a free-form object send its JSON text.
        given = jsontext.try_loads(given) if isinstance(given, str) else given
        if not isinstance(given, dict):
            return error_result("arguments must be an object.")
        result = super().call(api.name, given)
        return replace(
            result, target=api.name, target_arguments=given, target_read_only=api.read_only
        )

    def _search(self, query: str, page: Any) -> ToolResult:
        if not isinstance(page, int) or page < 1:
            return error_result("page must be a whole number, from 1.")
        wanted = _words(query)
        scores = {
            name: 3 * len(wanted & _words(name)) + len(wanted & _words(tool.description))
            for name, tool in self._offered.items()
        }
        found = [name for name in scores if scores[name] or not wanted]
        found.sort(key=lambda name: (-scores[name], len(name)))
        end = page * _PAGE_SIZE
        shown = found[end - _PAGE_SIZE : end]
        apis = [{"name": name, "description": self._offered[name].description} for name in shown]
        return ToolResult(
            jsontext.dumps({"apis": apis, "next_page": page + 1 if found[end:] else None})
        )


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z0-9]+", text.lower())}
