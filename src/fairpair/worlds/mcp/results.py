"""What an MCP server sends, checked against the protocol's types and made ready to pass on."""

import logging
from typing import Any

import mcp_types as types
from pydantic import BaseModel

from fairpair.events import Tool
from fairpair.system import jsontext
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.worlds.mcp.transport import TOO_DEEP
from fairpair.worlds.relay import TOOLS_CHANGED, passed_on

log = logging.getLogger(__name__)

_RESULTS: dict[str, type[BaseModel]] = {
    "tools/list": types.ListToolsResult,
    "tools/call": types.CallToolResult,
    "prompts/list": types.ListPromptsResult,
    "prompts/get": types.GetPromptResult,
    "resources/list": types.ListResourcesResult,
    "resources/templates/list": types.ListResourceTemplatesResult,
    "resources/read": types.ReadResourceResult,
    "completion/complete": types.CompleteResult,
}
_NOTIFICATIONS: dict[str, type[BaseModel]] = {
    TOOLS_CHANGED: types.NotificationParams,
    "notifications/prompts/list_changed": types.NotificationParams,
    "notifications/resources/list_changed": types.NotificationParams,
    "notifications/resources/updated": types.ResourceUpdatedNotificationParams,
    "notifications/message": types.LoggingMessageNotificationParams,
    "notifications/elicitation/complete": types.ElicitCompleteNotificationParams,
}
_OWN_FIELDS = ("name", "description", "inputSchema")
# They speak of one connection's revision of the protocol.
_HOP_FIELDS = ("resultType", "ttlMs", "cacheScope", "_meta")
_HEADER_KEY = "x-mcp-header"


def plain(model: type[BaseModel], value: Any) -> Json:
    """Return a value with only the fields that its type knows, and no nulls. Raises ValueError."""
    checked = model.model_validate(value, by_name=False)
    return checked.model_dump(mode="json", by_alias=True, exclude_none=True)


def checked_result(method: str, result: Json) -> Json:
    """Return a result as an agent may get it. Raises ValueError, or WorldError if too deep."""
    try:
        jsontext.check_depth(result)
    except jsontext.TooDeep:
        if method != "tools/list":
            raise WorldError(TOO_DEEP) from None
        for tool in types.ListToolsResult.model_validate(_onward(result)).tools:
            _check_schemas(tool)
    kept = _onward(plain(_RESULTS.get(method, types.Result), _onward(result)))
    return kept | ({"_meta": meta} if (meta := passed_on(result.get("_meta"))) else {})


def checked_notification(method: str, params: Json) -> Json | None:
    """Return a notification's parameters, or None if agents do not get it. Raises ValueError."""
    return plain(model, params) if (model := _NOTIFICATIONS.get(method)) else None


def tool_of(listing: Json) -> Tool:
    """Return the tool that an entry of `tools/list` describes."""
    return Tool(
        listing["name"],
        listing.get("description", ""),
        listing["inputSchema"],
        listing.get("annotations", {}).get("readOnlyHint"),
        {key: value for key, value in listing.items() if key not in _OWN_FIELDS},
    )


class ArgumentHeaders:
    """The arguments that a stateless server wants repeated as headers, for its gateway to read.

    Few servers do, so only they pay for the import of the MCP SDK, which knows the rules.
    """

    def __init__(self) -> None:
        self._by_tool: dict[str, dict[tuple[str, ...], str]] = {}

    def learn(self, listing: Json) -> bool:
        """Note what a tool asks for. Return False if the protocol forbids it, and so the tool."""
        name, schema = listing["name"], listing["inputSchema"]
        self._by_tool.pop(name, None)
        if _HEADER_KEY not in jsontext.dumps(schema):
            return True
        from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map

        if reason := find_invalid_x_mcp_header(schema):
            log.warning("The world's tool %s is left out: %s.", name, reason)
            return False
        self._by_tool[name] = x_mcp_header_map(schema)
        return True

    def of(self, tool: str, arguments: Json) -> dict[str, str]:
        """Return the headers of a call."""
        if tool not in self._by_tool:
            return {}
        from mcp.shared.inbound import mcp_param_headers

        return mcp_param_headers(self._by_tool[tool], arguments)


def _onward(result: Json) -> Json:
    return {key: value for key, value in result.items() if key not in _HOP_FIELDS}


def _check_schemas(tool: types.Tool) -> None:
    try:
        jsontext.check_depth([tool.input_schema, tool.output_schema, tool.meta])
    except jsontext.TooDeep as error:
        raise ValueError(f"in the schema of {tool.name}, {error}") from None
