"""Edits that call the needed tool in place of one that resembles it."""

from collections.abc import Iterator

from fairpair.analysis.classes.choice import resembles
from fairpair.analysis.edits.edit import Edit
from fairpair.analysis.edits.replies import name_in, with_call
from fairpair.analysis.edits.undone import Need, Undone, tool_of
from fairpair.analysis.team import Ask, Member
from fairpair.events import Tool
from fairpair.system.jsontext import Json

_MOST_CALLS = 2  # tried for one tool


def look_alike_tool(undone: Undone) -> Iterator[Edit]:
    """Rename a call. It keeps its arguments, as far as the needed tool takes them."""
    facts = undone.facts
    for need in undone.needs:
        tool = facts.timeline.pack.get(need.tool)
        if not tool or undone.tries(need):
            continue
        for rank, (agent, ask) in enumerate(mistaken_for(undone, need)[:_MOST_CALLS]):
            name, used = name_in(facts, agent, ask.model_call, need.tool), _called(ask)
            kept, added = _arguments(ask.call.parsed() or {}, tool, need)
            if name and (reply := with_call(ask, name, kept | added)):
                given = f", with the expected {', '.join(added)}" if added else ""
                yield Edit(
                    cause="look_alike_tool",
                    event=ask.model_call.replied,
                    reply=reply,
                    change=f"It calls {need.tool} in place of {used}{given}.",
                    remedy="calling {}",
                    subject=f"{need.tool} in place of {used}",
                    uses=need.source if added else undone.source_of(need.tool),
                    guess=rank > 0,
                )


def mistaken_for(undone: Undone, need: Need) -> list[tuple[Member, Ask]]:
    """Return the calls of a like tool that serve no step, also of one that does not exist."""
    facts, found = undone.facts, []
    asks = set(facts.asks)
    for agent in facts.team.agents:
        for ask in (ask for ask in agent.asks if ask in asks):
            used = _called(ask)
            spare = facts.case.solution and ask.domain_call not in undone.right
            if used in agent.own_tools or (used in facts.planned and not spare):
                continue
            if resembles(facts, used, need.tool):
                found.append((agent, ask))
    return sorted(found, key=lambda pair: pair[1].model_call.replied)


def _called(ask: Ask) -> str:
    return tool_of(ask) or ask.call.name


def _arguments(asked: Json, tool: Tool, need: Need) -> tuple[Json, Json]:
    """Those of the call that the tool takes, and the expected values of those that it lacks."""
    fields = tool.schema.get("properties")
    kept = {key: value for key, value in asked.items() if fields is None or key in fields}
    required = tool.schema.get("required") or ()
    return kept, {k: v for k, v in need.arguments.items() if k in required and k not in kept}
