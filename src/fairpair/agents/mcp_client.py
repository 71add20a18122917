"""The built-in agents' MCP client."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import aiohttp

from fairpair.agents.base import AgentCrash
from fairpair.events import Tool
from fairpair.providers.schemas import acceptable_names
from fairpair.system import jsontext
from fairpair.system.jsontext import Json
from fairpair.worlds.base import STRUCTURED_CONTENT, result_text

_JSON = {"Content-Type": "application/json"}
_GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "fairpair", "version": "1"},
}


class McpClient:
    """Lists and calls tools at an episode's MCP URL."""

    def __init__(self, http: aiohttp.ClientSession, url: str) -> None:
        self._http = http
        self._url = url
        self._ids = itertools.count(1)

    async def instructions(self) -> str:
        """Return what the server tells its clients on connecting, if anything."""
        return str((await self._request("initialize", _GREETING)).get("instructions") or "")

    async def tools(self) -> dict[str, Tool]:
        """Return the pack, under names that model APIs accept."""
        listed = (await self._request("tools/list", {}))["tools"]
        return acceptable_names(Tool(t["name"], t["description"], t["inputSchema"]) for t in listed)

    async def call(self, name: str, arguments: Json) -> Json:
        """Call a tool, and return MCP's result."""
        result: Json = await self._request("tools/call", {"name": name, "arguments": arguments})
        return result

    async def _request(self, method: str, params: Json) -> Any:
        body = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        async with self._http.post(self._url, data=jsontext.encode(body), headers=_JSON) as answer:
            reply = json.loads(await answer.read())
        if "error" in reply:
            raise AgentCrash(reply["error"]["message"])
        return reply["result"]


def shown(result: Json) -> str:
    """Return a result as a model reads it: its text, and structured content that says more."""
    text = result_text(result)
    if _says_more(result, text):
        text += STRUCTURED_CONTENT + jsontext.dumps(result["structuredContent"])
    return f"Error: {text}" if result.get("isError") else text


def _says_more(result: Json, text: str) -> bool:
    """Most servers repeat their structured content as text, which would be paid for twice."""
    structured = result.get("structuredContent")
    if structured is None or not result.get("content"):
        return False
    texts = [part["text"] for part in result["content"] if "text" in part]
    told = {*texts, *(leaf for each in texts for leaf in _leaves(jsontext.try_loads(each)))}
    words = set(re.findall(r"[\w.@-]*\w", text))
    return any(
        leaf not in told and leaf not in words and not (" " in leaf and leaf in text)
        for leaf in _leaves(structured)
    )


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    elif value not in (None, ""):
        yield value if isinstance(value, str) else jsontext.dumps(value)
