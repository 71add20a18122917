"""The result of a tool call, from a session or from a world's MCP server."""

from dataclasses import dataclass

from fairpair.system.jsontext import Json


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool call gives back."""

    text: str
    is_error: bool = False
    # The whole MCP result, where there is more to it than the text.
    raw: Json | None = None
    # As in `events.ToolResponse`.
    world_fault: bool = False
    elicited: bool = False
    target: str | None = None
    target_arguments: Json | None = None
    target_read_only: bool | None = None
