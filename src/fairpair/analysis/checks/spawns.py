"""What became of the tools that a spawn asked for."""

from dataclasses import dataclass

from fairpair.analysis.checks.evidence import failed, listed, passed, stopped, unknown, well_formed
from fairpair.analysis.conventions import LOADS_TOOLS, NO_SUCH_TOOL, acknowledges
from fairpair.analysis.scores import Finding
from fairpair.analysis.team import Member, Spawn, Team
from fairpair.analysis.texts import leaves, mentions, words
from fairpair.analysis.timeline import Timeline
from fairpair.system import jsontext


@dataclass(frozen=True, slots=True)
class Delivery:
    """The requested tools that a spawn's worker did not get, with an error or without one."""

    hard_denied: tuple[str, ...] = ()
    soft_dropped: tuple[str, ...] = ()
    whole: bool = False  # it asked for existing tools, and its worker was offered them all


def loaded_tools(agent: Member) -> bool:
    """Whether the agent's list of tools grew as it worked."""
    lists = [call.request.tools for call in agent.model_calls if call.request.tools]
    first = {tool.name for tool in lists[0]} if lists else set()
    distinct = {id(tools): tools for tools in lists}.values()
    return any(tool.name not in first for tools in distinct for tool in tools)


def can_search(agent: Member) -> bool:
    """Whether the agent has a tool that loads other tools."""
    return any(LOADS_TOOLS.search(" ".join(words(name))) for name in agent.own_tools)


def delivery(spawn: Spawn, timeline: Timeline, team: Team) -> Delivery:
    """Return what became of the pack's tools that the spawn asked for."""
    asked = sorted(timeline.pack.keys() & set(spawn.requested or ()))
    if not asked:
        return Delivery()
    if not spawn.workers:
        if _rejected_names(spawn, timeline, team):
            return Delivery()
        refusal = _refusal(spawn, timeline, team)
        return Delivery(hard_denied=tuple(name for name in asked if mentions(refusal, name)))
    offered = {name for worker in spawn.workers for name in worker.offered or ()}
    absent = [name for name in asked if name not in offered]
    if not absent:
        return Delivery(whole=True)
    if any(map(_may_hold_more, spawn.workers)):
        return Delivery()
    denied = tuple(name for name in absent if mentions(_error_in(spawn.result), name))
    return Delivery(denied, tuple(name for name in absent if name not in denied))


def spawn_tolerant(timeline: Timeline, team: Team) -> Finding:
    """Check that an unknown name in a spawn's list of tools does not stop its worker."""
    with_lists = [spawn for spawn in team.spawns if spawn.requested is not None]
    if not with_lists and (
        team.spawns or timeline.started.shape != "planner" or timeline.started.delegation != "tool"
    ):
        return Finding(status="n/a", reason="No spawn takes a list of tools.")
    for spawn in with_lists:
        if names := _rejected_names(spawn, timeline, team):
            said = timeline.ended.detail if spawn.result is None else spawn.result
            return failed(
                f"A spawn started no worker because its list of tools held {listed(names)}: "
                f"{said[:200]}",
                "Make the spawn drop names that it does not know and start the worker with "
                'the rest. For the built-in planner, set handoff.unknown_tools = "drop".',
                events=[spawn.event],
            )
    if any(spawn.workers and _unknown_names(spawn, timeline, team) for spawn in with_lists):
        return passed("A spawn with an unknown tool still started a worker.")
    return unknown("No spawn was tried with an unknown tool name.")


def _error_in(result: str | None) -> str:
    found = leaves(jsontext.try_loads(result or ""))
    return " ".join(str(value) for key, value in found if key == "error" and value)


def _may_hold_more(worker: Member) -> bool:
    plans = bool(worker.spawn_tools) and not worker.offered
    return worker.offered is None or bool(worker.ambiguous_tools) or can_search(worker) or plans


def _unknown_names(spawn: Spawn, timeline: Timeline, team: Team) -> set[str]:
    if timeline.started.pack is None:
        return set()
    return set(spawn.requested or ()) - timeline.pack.keys() - team.own_tools


def _rejected_names(spawn: Spawn, timeline: Timeline, team: Team) -> set[str]:
    """The unknown names that stopped a spawn. A list with no real tool may well be refused."""
    if spawn.workers or timeline.pack.keys().isdisjoint(spawn.requested or ()):
        return set()
    names, refusal = _unknown_names(spawn, timeline, team), _refusal(spawn, timeline, team)
    if named := {name for name in names if mentions(refusal, name)}:
        return named
    names_another = any(mentions(refusal, name) for name in spawn.requested or ())
    return names if NO_SUCH_TOOL.search(refusal) and not names_another else set()


def _refusal(spawn: Spawn, timeline: Timeline, team: Team) -> str:
    """What a sound spawn with no worker answered; empty if a worker may have run after all."""
    if not (spawn.ask and well_formed(spawn.ask, timeline)):
        return ""
    if any(other.workers for other in team.spawns if other.ask is spawn.ask):
        return _error_in(spawn.result)  # The rest of the result is the other steps' reports.
    until = spawn.ask.result_event or len(timeline.events)
    others = (agent for agent in team.agents if agent is not spawn.parent)
    claimed = {worker for other in team.spawns for worker in other.workers}
    unclaimed = (call for agent in others if agent not in claimed for call in agent.model_calls)
    if any(spawn.event < call.event < until and call.request.tools for call in unclaimed):
        return ""
    if spawn.result is None and timeline.ended.reason == "crash" and not stopped(timeline):
        return f"{timeline.ended.detail} {timeline.ended.log}".strip()
    return "" if acknowledges(spawn.result) else spawn.result or ""
