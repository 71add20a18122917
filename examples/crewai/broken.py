"""The planner with a wiring mistake: its worker has no tools."""

from crewai import Agent
from crewai.mcp import MCPServerHTTP
from team import CLERK, GOAL, MCP_URL, llm, planner

if __name__ == "__main__":
    # The mistake: `mcps` is read for an agent that owns a task, not for one that is delegated to.
    shop = MCPServerHTTP(url=MCP_URL)
    clerk = Agent(role="Clerk", goal=GOAL, backstory=CLERK, llm=llm, mcps=[shop])
    print(planner(clerk).kickoff())
