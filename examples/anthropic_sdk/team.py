"""The Anthropic SDK's tool runner: one agent, or an orchestrator that picks its workers' tools."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from anthropic import AsyncAnthropic, beta_async_tool
from anthropic.lib.tools import BetaAsyncFunctionTool
from anthropic.lib.tools.mcp import async_mcp_tool
from mcp import Client

Tools = list[BetaAsyncFunctionTool[Any]]

CLERK = "You are the shop's clerk. Use your tools to do what is asked."
SUPERVISOR = "You supervise a shop. Pass all work to the clerk, then report the result."

client = AsyncAnthropic()


async def ask(prompt: str, tools: Tools, question: str) -> str:
    runner = client.beta.messages.tool_runner(
        model=os.environ["FAIRPAIR_MODEL"],
        max_tokens=1024,
        system=prompt,
        messages=[{"role": "user", "content": question}],
        tools=tools,
        stream=True,
    )
    message = await runner.until_done()
    return "".join(block.text for block in message.content if block.type == "text")


async def single(tools: Tools, instruction: str) -> str:
    return await ask(CLERK, tools, instruction)


async def planner(tools: Tools, instruction: str) -> str:
    @beta_async_tool
    async def delegate(task: str, tool_names: list[str]) -> str:
        """Give a task to a clerk.

        Args:
            task: What to do, with every fact that it needs.
            tool_names: The tools that the clerk gets.
        """
        return await ask(CLERK, [tool for tool in tools if tool.name in tool_names], task)

    names = ", ".join(tool.name for tool in tools)
    return await ask(f"{SUPERVISOR} A clerk can be given: {names}.", [delegate], instruction)


async def main(mode: Callable[[Tools, str], Awaitable[str]]) -> None:
    async with Client(os.environ["FAIRPAIR_MCP_URL"]) as shop:
        listed = await shop.list_tools()
        tools = [async_mcp_tool(tool, shop.session) for tool in listed.tools]
        print(await mode(tools, os.environ["FAIRPAIR_INSTRUCTION"]))


if __name__ == "__main__":
    asyncio.run(main({"single": single, "planner": planner}[sys.argv[1]]))
