"""The planner with a wiring mistake: a filter by name silently drops two of its workers' tools."""

import asyncio

from team import Tools, main, planner

# The mistake: the server calls the last two `cancel_order` and `restock`.
WORKER_TOOLS = {"list_orders", "check_stock", "cancel", "add_stock"}


async def filtered_planner(tools: Tools, instruction: str) -> str:
    return await planner([tool for tool in tools if tool.name in WORKER_TOOLS], instruction)


if __name__ == "__main__":
    asyncio.run(main(filtered_planner))
