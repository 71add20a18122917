"""What each role and each kind of worker spent, over all the episodes of an audit."""

import re
from collections.abc import Container, Iterable

from pydantic import BaseModel

from fairpair.analysis.checks.toolless import may_act, planners, worker_name
from fairpair.analysis.cost import billed, charges_of, total_cost
from fairpair.analysis.team import Member, Role, Team
from fairpair.analysis.timeline import Timeline
from fairpair.traces.values import without_secrets

_INSTANCE = re.compile(r" ?#\S*$")


class RoleSpend(BaseModel):
    """The totals of a role, or of the workers of one name. They hold only what is known."""

    role: Role
    name: str = ""
    agents: int = 0
    model_calls: int = 0
    domain_calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    calls_without_usage: int = 0
    calls_without_cost: int = 0
    calls_without_cached: int = 0  # whose log does not say how many tokens were cached
    calls_in_part: int = 0  # whose tokens may be more than the log states
    had_no_tools: int = 0  # workers that were offered no domain tool, and plan for nobody
    tools_unknown: int = 0  # workers whose offers were not recorded, and that called no tool
    handoffs: int = 0
    bytes_down: int = 0
    bytes_up: int = 0

    @property
    def tokens(self) -> int:
        """Input and output tokens together."""
        return self.input_tokens + self.output_tokens


def spend_of(
    timeline: Timeline, team: Team, in_part: Container[int], lacks_cache: bool
) -> list[RoleSpend]:
    """Return a row for each agent of an episode."""
    leading = planners(team)
    rows = [_row(agent, timeline, team, leading) for agent in team.agents]
    for row, agent in zip(rows, team.agents, strict=True):
        row.calls_in_part = sum(call.request.id in in_part for call in agent.model_calls)
        row.calls_without_cached = row.model_calls if lacks_cache else row.calls_without_usage
    return rows


def added(rows: Iterable[RoleSpend], by_name: bool = True) -> list[RoleSpend]:
    """Add up the rows of each role, or of each role and name."""
    totals: dict[tuple[str, str], RoleSpend] = {}
    for row in rows:
        name = row.name if by_name else ""
        total = totals.setdefault((row.role, name), RoleSpend(role=row.role, name=name))
        for field, value in row:
            if not isinstance(value, str):
                setattr(total, field, round(getattr(total, field) + value, 12))
    return list(totals.values())


def _row(agent: Member, timeline: Timeline, team: Team, leading: set[str]) -> RoleSpend:
    usages = [usage for usage in map(billed, agent.model_calls) if usage]
    charges = (charges_of(call, timeline.started) for call in agent.model_calls)
    costs = [total_cost(charge.cost for charge in each) for each in charges]
    row = RoleSpend(
        role=agent.role,
        agents=1,
        model_calls=len(agent.model_calls),
        domain_calls=len(agent.domain_calls),
        input_tokens=sum(usage.input for usage in usages),
        cached_tokens=sum(usage.cached for usage in usages),
        output_tokens=sum(usage.output for usage in usages),
        cost=sum(filter(None, costs)),
        calls_without_usage=len(agent.model_calls) - len(usages),
        calls_without_cost=costs.count(None),
    )
    if agent.role != "worker":
        return row
    name = worker_name(agent, team)
    row.name = _INSTANCE.sub("", without_secrets(name)) or "unnamed"
    if any(call.request.tools is None for call in agent.model_calls):
        row.tools_unknown = int(not (agent.asks or agent.domain_calls))
    else:
        row.had_no_tools = int(name not in leading and not may_act(agent, timeline))
    for spawn in (spawn for spawn in team.spawns if spawn.workers[:1] == [agent]):
        row.handoffs += 1
        row.bytes_down += len(spawn.payload.encode("utf-8", "replace"))
        row.bytes_up += len((spawn.result or "").encode("utf-8", "replace"))
    return row
