"""AutoGen AgentChat: one agent, a planner with an agent as a tool, or a group chat."""

import asyncio
import os
import sys
from collections.abc import Callable

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import TaskRunner
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import SelectorGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.tools.mcp import McpWorkbench, StreamableHttpServerParams

CLERK = "You are the shop's clerk. Use your tools to do what is asked."
SUPERVISOR = "You supervise a shop. Pass all work to the clerk, then report the result."

model = OpenAIChatCompletionClient(model=os.environ["FAIRPAIR_MODEL"])


def single(shop: McpWorkbench | None) -> AssistantAgent:
    return AssistantAgent(
        "clerk",
        model,
        description="Looks up or changes orders and stock.",
        system_message=CLERK,
        workbench=shop,
        max_tool_iterations=10,  # With the default of 1, it never sees its tool results.
    )


def planner(shop: McpWorkbench | None) -> AssistantAgent:
    clerk = AgentTool(single(shop), return_value_as_last_message=True)
    return AssistantAgent(
        "supervisor", model, system_message=SUPERVISOR, tools=[clerk], max_tool_iterations=10
    )


def group_chat(shop: McpWorkbench | None) -> SelectorGroupChat:
    reporter = AssistantAgent(
        "reporter",
        model,
        description="Reports the result once the work is done.",
        system_message="You report the clerk's result. End your report with TERMINATE.",
    )
    return SelectorGroupChat(
        [single(shop), reporter],
        model,
        termination_condition=TextMentionTermination("TERMINATE"),
        allow_repeated_speaker=True,
        max_turns=10,
    )


async def main(mode: Callable[[McpWorkbench], TaskRunner]) -> None:
    server = StreamableHttpServerParams(url=os.environ["FAIRPAIR_MCP_URL"])
    async with McpWorkbench(server) as shop:
        result = await mode(shop).run(task=os.environ["FAIRPAIR_INSTRUCTION"])
    await model.close()
    print(result.messages[-1].to_text().removesuffix("TERMINATE").strip())


MODES: dict[str, Callable[[McpWorkbench | None], TaskRunner]] = {
    "single": single,
    "planner": planner,
    "group_chat": group_chat,
}

if __name__ == "__main__":
    asyncio.run(main(MODES[sys.argv[1]]))
