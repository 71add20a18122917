"""`single`, `planner`, `script` and `nop`. They use the same two URLs as anyone's agent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp

from fairpair.agents.base import Agent, AgentCrash, Endpoints
from fairpair.agents.conversation import Conversation, DomainCalls
from fairpair.agents.mcp_client import McpClient
from fairpair.agents.planner import Planner
from fairpair.agents.prompts import Prompts
from fairpair.agents.tool_search import searching_agent
from fairpair.providers.provider import Provider, ProviderReply
from fairpair.providers.streams import ReplyStream
from fairpair.spec import solution
from fairpair.spec.case import Case
from fairpair.spec.mode import Mode
from fairpair.spec.models import ModelSpec
from fairpair.system.clock import Clock
from fairpair.worlds.base import result_text


@dataclass
class BuiltInAgent(Agent):
    """The built-in agent that `mode` names, run on the recorder's event loop."""

    http: aiohttp.ClientSession
    case: Case
    mode: Mode
    model: ModelSpec | None
    prompts: Prompts
    worker_model: ModelSpec | None = None  # if the planner's workers have their own
    in_process: bool = True

    async def run(self, endpoints: Endpoints) -> str:
        kind, mcp = self.mode.agent, McpClient(self.http, endpoints.mcp_url)
        if kind == "nop":
            return ""
        if kind == "script":
            return await _play_solution(mcp, self.case)
        if self.model is None:
            raise AgentCrash(f"the {kind} agent needs a model, and shape script has none")
        root = workers = _ModelUrl(self.model, endpoints.openai_url, self.http)
        if self.worker_model:
            workers = _ModelUrl(self.worker_model, endpoints.openai_url, self.http)
        prompts, pack = self.prompts.followed_by(await mcp.instructions()), await mcp.tools()
        if kind == "planner":
            talking = endpoints.dialogue is not None
            planner = Planner(root, workers, mcp, pack, prompts, self.mode.handoff, talking)
            return await endpoints.converse(planner.run)
        single = searching_agent if self.mode.tool_search else Conversation
        agent = single(root, prompts.root, pack, calls := DomainCalls(mcp))
        answer = await endpoints.converse(agent.ask)
        # A small model takes the loading for the work. It gets the reminder that a worker gets.
        is_idle = self.mode.tool_search and len(agent.tools) > 1 and not calls.count
        if is_idle and self.mode.handoff.idle_worker == "retry" and endpoints.dialogue is None:
            return await agent.ask(prompts.idle_worker)
        return answer


@dataclass
class _ModelUrl(Provider):
    """A model behind the recorder, whose business keys, retries and time limits are."""

    model: ModelSpec
    url: str
    http: aiohttp.ClientSession

    async def send(
        self,
        method: str,
        route: str,
        headers: Mapping[str, str],
        body: bytes,
        clock: Clock,
        awaited: Callable[[], bool] = lambda: True,
    ) -> ProviderReply:
        answer = await self.http.request(method, f"{self.url}/{route}", headers=headers, data=body)
        if answer.status == 200 and answer.content_type == "text/event-stream":
            return ProviderReply(200, [], stream=ReplyStream(answer))
        return ProviderReply(answer.status, [], await answer.read())


async def _play_solution(mcp: McpClient, case: Case) -> str:
    if case.solution is None and not case.needs_no_action:
        return ""
    saved: dict[str, Any] = {}
    try:
        for step in case.solution or ():
            result = await mcp.call(step.tool, solution.resolve(step.args, saved))
            if step.save:
                saved[step.save] = solution.saved_value(result_text(result))
        return solution.final_answer(case, saved)
    except LookupError as error:
        raise AgentCrash(f"the solution cannot go on: {error}") from None
