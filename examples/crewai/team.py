"""CrewAI: one agent, or a hierarchical crew whose manager delegates to it."""

import os
import sys
from collections.abc import Callable

from crewai import LLM, Agent, Crew, Process, Task
from crewai_tools import MCPServerAdapter

GOAL = "Look up or change orders and stock"
CLERK = "You are the shop's clerk. Use your tools to do what is asked."
SUPERVISOR = "You supervise a shop. Pass all work to the clerk, then report the result."
MCP_URL = os.environ["FAIRPAIR_MCP_URL"]

llm = LLM(model=f"openai/{os.environ['FAIRPAIR_MODEL']}")
task = Task(description=os.environ["FAIRPAIR_INSTRUCTION"], expected_output="A short answer.")


def single(clerk: Agent) -> Crew:
    task.agent = clerk
    return Crew(agents=[clerk], tasks=[task])


def planner(clerk: Agent) -> Crew:
    manager = Agent(
        role="Supervisor",
        goal="Get the work done",
        backstory=SUPERVISOR,
        llm=llm,
        allow_delegation=True,
    )
    return Crew(agents=[clerk], tasks=[task], manager_agent=manager, process=Process.hierarchical)


def main(mode: Callable[[Agent], Crew]) -> None:
    with MCPServerAdapter({"url": MCP_URL, "transport": "streamable-http"}) as tools:
        clerk = Agent(role="Clerk", goal=GOAL, backstory=CLERK, llm=llm, tools=list(tools))
        print(mode(clerk).kickoff())


if __name__ == "__main__":
    main({"single": single, "planner": planner}[sys.argv[1]])
