"""The planner with a wiring mistake: its worker has no tools."""

import asyncio

from agents import Agent
from agents.mcp import MCPServer
from team import CLERK, CLERK_DOES, MODEL, SUPERVISOR, main


def planner(shop: MCPServer) -> Agent:
    clerk = Agent(name="Clerk", instructions=CLERK, model=MODEL)
    return Agent(
        name="Supervisor",
        instructions=SUPERVISOR,
        model=MODEL,
        tools=[clerk.as_tool(tool_name="ask_clerk", tool_description=CLERK_DOES)],
        # The mistake: an agent used as a tool does not inherit its caller's servers.
        mcp_servers=[shop],
    )


if __name__ == "__main__":
    asyncio.run(main(planner))
