"""`single`, `planner`, `script` and `nop`. They use the same two URLs as anyone's agent."""

from typing import Any

import aiohttp

from fairpair.agents.clients import McpClient, ModelClient
from fairpair.agents.conversation import Conversation, DomainCalls
from fairpair.agents.endpoints import AgentCrash, Endpoints
from fairpair.agents.planner import Planner
from fairpair.agents.prompts import Prompts
from fairpair.spec import solution
from fairpair.spec.case import Case
from fairpair.spec.cohort import Mode, ModelSpec


async def run_built_in(
    http: aiohttp.ClientSession,
    endpoints: Endpoints,
    case: Case,
    mode: Mode,
    spec: ModelSpec | None,
    prompts: Prompts,
) -> str:
    mcp = McpClient(http, endpoints.mcp_url)
    if mode.agent == "nop":
        return ""
    if mode.agent == "script":
        return await _play_solution(mcp, case)
    if spec is None:
        raise AgentCrash(f"the {mode.agent} agent needs a model, and shape script has none")
    model, pack = ModelClient(http, endpoints, spec), await mcp.tools()
    if mode.agent == "planner":
        return await Planner(model, mcp, pack, prompts, mode.handoff).run(case.instruction)
    return await Conversation(model, prompts.root, pack, DomainCalls(mcp)).ask(case.instruction)


async def _play_solution(mcp: McpClient, case: Case) -> str:
    if case.solution is None and case.effect != "none":
        return ""
    saved: dict[str, Any] = {}
    try:
        for step in case.solution or ():
            text, _ = await mcp.call(step.tool, solution.resolve(step.args, saved))
            if step.save:
                saved[step.save] = solution.saved_value(text)
        return solution.final_answer(case, saved)
    except LookupError as error:
        raise AgentCrash(f"the solution cannot go on: {error}") from None
