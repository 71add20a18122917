"""The planner with a wiring mistake: its worker is offered every tool, and can call none."""

import asyncio

from langchain.agents import create_agent
from langchain.tools import BaseTool, tool
from team import CLERK, SUPERVISOR, ask, main, model


async def planner(tools: list[BaseTool], instruction: str) -> str:
    clerk = create_agent(model, tools=tools, system_prompt=CLERK)

    @tool
    def ask_clerk(query: str) -> str:
        """Have the clerk look up or change orders and stock."""
        # The mistake: MCP tools are async only, so this needs `await clerk.ainvoke(...)`.
        result = clerk.invoke({"messages": [{"role": "user", "content": query}]})
        return str(result["messages"][-1].text)

    return await ask(SUPERVISOR, [ask_clerk], instruction)


if __name__ == "__main__":
    asyncio.run(main(planner))
