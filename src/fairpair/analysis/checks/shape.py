"""The checks `shape` and `role_split`: who the agents are, and whose calls are whose."""

from fairpair.analysis import thresholds
from fairpair.analysis.checks import evidence
from fairpair.analysis.checks.evidence import listed
from fairpair.analysis.conventions import ends_run
from fairpair.analysis.scores import Finding
from fairpair.analysis.team import Spawn, Team
from fairpair.analysis.timeline import ModelCall, Timeline
from fairpair.events import Started
from fairpair.system import limits

ROLES_FIX_START = "Say whose calls are whose:"
ROLES_FIX = (
    f"{ROLES_FIX_START} give [modes.NAME.roles] patterns that each fit one role's system prompt, "
    "or send an x-fairpair-role header."
)


def roles_fix(started: Started) -> str:
    """Return the ways to say whose calls are whose, without those that the mode already uses."""
    if started.delegation != "tool" or started.spawn_tools:
        return ROLES_FIX
    return ROLES_FIX.replace(" give ", " set spawn_tools or delegation, give ")


def shape(timeline: Timeline, team: Team) -> Finding:
    """Check that the episode has the agents that its mode claims."""
    if not timeline.model_calls or team.bypassed == "root":
        return _no_model_call(team)
    workers = team.with_role("worker")
    spawn_tools = team.spawn_tools
    if timeline.started.shape == "single":
        if not workers and not spawn_tools:
            return Finding(status="pass", reason="Each mode has the shape that it claims.")
        # A tool that only hands in a plan starts nobody: the code that reads the plan does.
        spawn_tools = {name for name in spawn_tools if not ends_run(name)}
        found = f"was offered {listed(spawn_tools)}" if spawn_tools else "started a worker"
        fix = (
            'If it is meant to have workers, set shape = "planner". If its own code starts them, '
            'also set delegation = "code". Otherwise, take delegation out of this agent.'
        )
        if not spawn_tools and not any(worker.asks or worker.domain_calls for worker in workers):
            fix += " If that call is only a check, list it in [modes.NAME.roles] auxiliary."
        return Finding(
            status="fail",
            reason=f"A single mode has one agent and no spawn tool, but this one {found}.",
            fix=fix,
            events=tuple(spawn.event for spawn in team.spawns) or (timeline.model_calls[0].event,),
        )
    if workers:
        return Finding(status="pass", reason="Each mode has the shape that it claims.")
    if _cannot_delegate(timeline, team):
        return Finding(
            status="fail",
            reason="The wiring is to blame: this planner was offered no tool that starts a worker.",
            fix='Give it a spawn tool, set delegation = "code" if its own code starts the '
            'workers, or set shape = "single".',
            events=(timeline.model_calls[0].event,),
        )
    return evidence.bypassed(team) or Finding(
        status="unknown", reason="The planner started no worker."
    )


def role_split(timeline: Timeline, team: Team) -> Finding:
    """Check that each model call has the right role.

    The limit on unattributed tokens is for a whole mode, so one episode cannot fail it.
    """
    if not timeline.model_calls or team.bypassed == "root":
        return _no_model_call(team)
    for spawn in team.spawns:
        if calls := _worker_calls_as_root(spawn, timeline, team):
            return Finding(
                status="fail",
                reason="A worker's model calls are counted as the root's: they came during a "
                "spawn, with another prompt and other tools.",
                fix=roles_fix(timeline.started),
                events=tuple(call.event for call in calls),
            )
    stray = [call for agent in team.with_role("unattributed") for call in agent.model_calls]
    if not stray or (
        all(call.response and call.response.usage for call in stray)
        and _tokens(stray) <= unattributed_limit() * _tokens(timeline.model_calls)
    ):
        return roles_known()
    too_deep = any(agent.depth >= limits.WORKER_DEPTH for agent in team.agents)
    why = f" Workers are nested past the limit of {limits.WORKER_DEPTH}." if too_deep else ""
    why += f" The first: {team.with_role('unattributed')[0].evidence}"
    return Finding(
        status="unknown",
        reason=f"{len(stray)} of {len(timeline.model_calls)} model calls have no role.{why}",
        fix=roles_fix(timeline.started),
        events=tuple(call.event for call in stray),
    )


def unattributed_limit() -> float:
    """Return the largest share of tokens that may have no role."""
    return min(1.0, thresholds.limit("unattributed_share"))


def roles_known() -> Finding:
    """Return the finding for tokens that are within `unattributed_limit`."""
    least = 100 - 100 * unattributed_limit()
    return Finding(status="pass", reason=f"At least {least:g}% of tokens have a role.")


def _no_model_call(team: Team) -> Finding:
    return evidence.bypassed(team) or Finding(
        status="unknown", reason="The agent made no model call."
    )


def _cannot_delegate(timeline: Timeline, team: Team) -> bool:
    return (
        timeline.started.delegation != "code"
        and evidence.ran_its_course(timeline)
        and not team.spawns
        and not team.with_role("unattributed")
        and all(call.request.tools is not None for call in timeline.model_calls)
        and not any(agent.own_tools or agent.spawn_tools for agent in team.agents)
        # With no tools at all, it may have them in its prompt.
        and any(call.request.tools for call in timeline.model_calls)
    )


def _worker_calls_as_root(spawn: Spawn, timeline: Timeline, team: Team) -> list[ModelCall]:
    if spawn.workers or spawn.ask is None:
        return []
    until = spawn.ask.result_event or len(timeline.events)
    # After a handoff, the request that shows the result is already the worker's.
    until += timeline.started.delegation == "handoff"
    asking = spawn.ask.model_call
    return [
        call
        for root in team.with_role("root")
        for call in root.model_calls
        if asking.event < call.event < until
        and call.request.tools
        and call.request.tools != asking.request.tools
        and call.request.messages[:1] != asking.request.messages[:1]
    ]


def _tokens(calls: list[ModelCall]) -> int:
    return sum(call.response.usage.total for call in calls if call.response and call.response.usage)
