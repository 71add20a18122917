"""OpenAI Agents SDK: one agent, a manager with an agent as a tool, or a handoff."""

import asyncio
import os
import sys
from collections.abc import Callable

from agents import Agent, Runner
from agents.mcp import MCPServer, MCPServerStreamableHttp

MODEL = os.environ["FAIRPAIR_MODEL"]
CLERK = "You are the shop's clerk. Use your tools to do what is asked."
SUPERVISOR = "You supervise a shop. Pass all work to the clerk, then report the result."
CLERK_DOES = "Looks up or changes orders and stock."


def single(shop: MCPServer) -> Agent:
    return Agent(
        name="Clerk",
        instructions=CLERK,
        handoff_description=CLERK_DOES,
        model=MODEL,
        mcp_servers=[shop],
    )


def planner(shop: MCPServer) -> Agent:
    ask_clerk = single(shop).as_tool(tool_name="ask_clerk", tool_description=CLERK_DOES)
    return Agent(name="Supervisor", instructions=SUPERVISOR, model=MODEL, tools=[ask_clerk])


def handoff(shop: MCPServer) -> Agent:
    return Agent(name="Supervisor", instructions=SUPERVISOR, model=MODEL, handoffs=[single(shop)])


async def main(mode: Callable[[MCPServer], Agent]) -> None:
    async with MCPServerStreamableHttp({"url": os.environ["FAIRPAIR_MCP_URL"]}) as shop:
        result = await Runner.run(mode(shop), os.environ["FAIRPAIR_INSTRUCTION"])
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main({"single": single, "planner": planner, "handoff": handoff}[sys.argv[1]]))
