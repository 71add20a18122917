"""A user's own MCP server as a world."""

from fairpair.worlds.mcp.world import McpWorld

__all__ = ["McpWorld"]
