"""LangGraph agents: one alone, or a supervisor that calls a subagent as a tool."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable

from langchain.agents import create_agent
from langchain.tools import BaseTool, tool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI

CLERK = "You are the shop's clerk. Use your tools to do what is asked."
SUPERVISOR = "You supervise a shop. Pass all work to the clerk, then report the result."

model = ChatOpenAI(model=os.environ["FAIRPAIR_MODEL"])


async def ask(prompt: str, tools: list[BaseTool], question: str) -> str:
    agent = create_agent(model, tools=tools, system_prompt=prompt)
    result = await agent.ainvoke({"messages": [{"role": "user", "content": question}]})
    return str(result["messages"][-1].text)


async def single(tools: list[BaseTool], instruction: str) -> str:
    return await ask(CLERK, tools, instruction)


async def planner(tools: list[BaseTool], instruction: str) -> str:
    @tool
    async def ask_clerk(query: str) -> str:
        """Have the clerk look up or change orders and stock."""
        return await ask(CLERK, tools, query)

    return await ask(SUPERVISOR, [ask_clerk], instruction)


async def main(mode: Callable[[list[BaseTool], str], Awaitable[str]]) -> None:
    url = os.environ["FAIRPAIR_MCP_URL"]
    client = MultiServerMCPClient({"shop": {"transport": "streamable_http", "url": url}})
    print(await mode(await client.get_tools(), os.environ["FAIRPAIR_INSTRUCTION"]))


if __name__ == "__main__":
    asyncio.run(main({"single": single, "planner": planner}[sys.argv[1]]))
