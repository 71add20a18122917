"""`tool_parity`: the agents of a mode, together, can reach the pack."""

from fairpair.analysis.checks import evidence
from fairpair.analysis.checks.evidence import failed, listed, passed, unknown
from fairpair.analysis.checks.frameworks import PAYLOAD_KEYS, advised, recognise
from fairpair.analysis.checks.reach import dead_calls
from fairpair.analysis.checks.spawns import can_search, delivery, loaded_tools
from fairpair.analysis.checks.toolless import (
    is_declared,
    may_act,
    planners,
    worker_name,
    wrapped_tools,
)
from fairpair.analysis.conventions import WORKER_WORDS
from fairpair.analysis.names import by_server, names_of
from fairpair.analysis.scores import Finding
from fairpair.analysis.team import Spawn, Team
from fairpair.analysis.texts import text_of, words, worker_names
from fairpair.analysis.timeline import Timeline
from fairpair.events import ToolsChanged
from fairpair.providers.fields import table

REACHED = passed("The agents together were offered the whole pack.")
EQUIP_FIX = "Give the world's tools to the workers."
_WAIVE = 'set [gate] waive = ["tool_parity"] to compare without this proof.'


def tool_parity(timeline: Timeline, team: Team, every_worker_seen: bool) -> Finding:
    """Check that the pack's tools were offered, passed on to workers and callable."""
    found = _parity(timeline, team, every_worker_seen)
    if found.status == "pass":
        return _not_followed(timeline) or found
    return advised(found, recognise(timeline)) if found.status == "fail" else found


def _parity(timeline: Timeline, team: Team, every_worker_seen: bool) -> Finding:
    if bypass := evidence.bypassed(team):
        return bypass
    if timeline.started.pack is None:
        fix = f"Record the world's tools and each request's tools, or {_WAIVE}"
        return unknown("The world's tools were not recorded.", fix)
    if not timeline.model_calls:
        fix = "Read the agent's log in this episode: it ended before it asked its model anything."
        return unknown("The agent made no model call.", fix)
    if fault := _undelivered(timeline, team) or _uncallable(timeline, team):
        return fault
    offered = {name for agent in team.agents for name in agent.offered or ()}
    changes = [event for event in timeline.events if isinstance(event, ToolsChanged)]
    withdrawn = {name for change in changes for name in change.removed}
    unseen = {tool.name for tool in timeline.started.pack} - withdrawn - offered
    if not unseen:
        return _nobody_acts(timeline, team, every_worker_seen) or REACHED
    if any(delivery(spawn, timeline, team).whole for spawn in team.spawns):
        return passed("Each worker was offered what its spawn asked for.")
    called = {call.request.name for call in timeline.domain_calls if call.response}
    searchers = [agent for agent in team.agents if can_search(agent) and not agent.spawn_tools]
    if any(agent.domain_calls or (agent.offered and loaded_tools(agent)) for agent in searchers):
        return passed("The agent loads the pack's tools by search.")
    wrapped = {a: wrapped_tools(a, timeline) for a in team.agents if a.role != "auxiliary"}
    if unseen <= {name for agent, names in wrapped.items() if agent.domain_calls for name in names}:
        reason = "The pack is offered inside one of the agent's own tools."
        return _nobody_acts(timeline, team, every_worker_seen) or passed(reason)
    unseen -= {name for names in wrapped.values() for name in names}
    if not unseen:
        return unknown("The pack is described to an agent in text, and none of it was called.")
    blurred = bool(searchers or called - offered) or any(
        agent.offered is None or agent.ambiguous_tools or (agent.offered and loaded_tools(agent))
        for agent in team.agents
        if agent.role != "auxiliary"
    )
    if not blurred and (every_worker_seen or _everyone_seen(timeline, team, bool(offered))):
        who = "The agent was not" if timeline.started.shape == "single" else "No agent was"
        return failed(
            f"{who} offered {len(unseen)} of the pack's {len(timeline.pack)} tools, "
            f"which were soft-dropped: {by_server(unseen, timeline.pack)}.",
            "Give the agents that do the work the world's tools, and check any filter "
            "by name. To leave tools out for every mode, narrow [world] tools.",
            events=(agent.model_calls[0].event for agent in team.agents if agent.model_calls),
            tools=unseen,
        )
    if not blurred and (found := nobody_equipped(timeline, team)):
        return advised(found, recognise(timeline))
    unclear = {name for agent in team.agents for name in agent.ambiguous_tools}
    return unknown(
        f"No agent was seen with {by_server(unseen, timeline.pack)}, but one that was not seen "
        "may hold them."
        + (f" These names fit several tools: {listed(unclear)}." if unclear else ""),
        "Give these tools to an agent, and check any filter by name. If one holds them already, "
        f"{_show(timeline)}. If that cannot be done, {_WAIVE}",
        tools=unseen,
    )


def nobody_equipped(timeline: Timeline, team: Team) -> Finding | None:
    """Return the doubt about a planner that showed several agents, and none with a domain tool."""
    if timeline.started.shape != "planner" or any(may_act(a, timeline) for a in team.agents):
        return None
    names = {worker_name(worker, team) for worker in team.with_role("worker")}
    # Without tools, an agent that code has started is often not known for a worker.
    calls = timeline.model_calls if timeline.started.delegation == "code" else ()
    several = len({text_of(call.request.messages, "system") for call in calls}) > 1
    if not (timeline.pack and (names or several)):
        return None
    return unknown(
        f"Neither the root nor {worker_names(names) or 'any agent after it'} was offered any of "
        "the world's tools. Only a worker that was not seen could hold them.",
        EQUIP_FIX,
        tools=timeline.pack,
    )


def _not_followed(timeline: Timeline) -> Finding | None:
    """The world added tools, and the models that were asked afterwards never had them."""
    pack = {tool.name: tool for tool in timeline.started.pack or ()}
    since: dict[str, int] = {}
    for index, event in enumerate(timeline.events):
        if isinstance(event, ToolsChanged):
            since = {name: at for name, at in since.items() if name not in event.removed}
            since |= {tool.name: index for tool in event.added if tool.name not in pack}
            pack |= {tool.name: tool for tool in event.added}
    later = [c for c in timeline.model_calls if since and c.event > min(since.values())]
    if not later:
        return None
    match = names_of(tuple(pack.values())).match
    held = {name for call in later for name in match(call.request.tools or ()).world.values()}
    held |= {call.request.name for call in timeline.domain_calls}
    if missed := {name for name, at in since.items() if at < later[-1].event} - held:
        return unknown(
            f"The world added {by_server(missed, pack)} during the episode, and no agent was "
            "seen with that.",
            "Make the agents list the tools again on notifications/tools/list_changed, or leave "
            "these tools out with [world] tools.",
            tools=missed,
        )
    return None


def _show(timeline: Timeline) -> str:
    """How to bring a worker that was not seen into view."""
    if timeline.started.delegation == "code" or timeline.started.spawn_tools:
        return "add a case that needs it"
    return "name the tool that starts it in spawn_tools"


def _nobody_acts(timeline: Timeline, team: Team, every_worker_seen: bool) -> Finding | None:
    """A planner whose workers cannot reach the world is one agent with a dearer prompt."""
    started, workers = timeline.started, team.with_role("worker")
    if started.shape != "planner" or started.toolless_workers is True or not timeline.pack:
        return None
    if any(may_act(worker, timeline) for worker in workers):
        return None
    if not workers:
        return unknown("The root holds the pack, but no worker was seen.")
    names = {worker_name(worker, team) for worker in workers}
    names = names - planners(team) or names
    if all(is_declared(name, timeline) for name in names):
        return None
    named = worker_names(names)
    fix = (
        "Give the world's tools to the workers: they do not inherit the root's. If no worker "
        "needs to act, set toolless_workers = true."
    )
    if not (every_worker_seen or _everyone_seen(timeline, team, holds_tools=True)):
        reason = f"Only the root was seen with domain tools, and {named} had none."
        return unknown(f"{reason} A worker that was not seen may hold them.", fix)
    return failed(
        f"No worker can reach the world. Only the root was offered the pack, and {named} "
        f"got none of it: {by_server(timeline.pack, timeline.pack)}.",
        fix,
        events=(worker.model_calls[0].event for worker in workers if worker.model_calls),
        tools=timeline.pack,
    )


def _undelivered(timeline: Timeline, team: Team) -> Finding | None:
    deliveries = [(spawn, delivery(spawn, timeline, team)) for spawn in team.spawns]
    denied = {name for _, found in deliveries for name in found.hard_denied}
    dropped = {name for _, found in deliveries for name in found.soft_dropped} - denied
    if not denied and not dropped:
        return None
    kinds = (("hard-denied (an error)", denied), ("soft-dropped (no error)", dropped))
    parts = "; ".join(
        f"{kind}: {by_server(names, timeline.pack)}" for kind, names in kinds if names
    )
    return failed(
        f"Workers were not offered tools that their spawns asked for. They were {parts}.",
        "Pass every requested tool on to the worker: check the allow-list or filter between "
        "the spawn and the worker (handoff.worker_tools, for the built-in planner).",
        events=(s.event for s, found in deliveries if found.hard_denied or found.soft_dropped),
        tools=denied | dropped,
    )


def _uncallable(timeline: Timeline, team: Team) -> Finding | None:
    for agent in team.agents:
        if dead := dead_calls(agent, timeline, team):
            tools = {ask.tool for ask in dead if ask.tool}
            answer = f" It was told {dead[0].result[:200]!r}." if dead[0].result else ""
            return failed(
                f"Tools were offered but cannot be called: {agent.label} called "
                f"{by_server(tools, timeline.pack)} with valid arguments, and nothing reached the "
                f"world.{answer}",
                "Keep the MCP client connected while the agent runs, and run agents with "
                "asynchronous tools asynchronously.",
                events=(ask.model_call.replied for ask in dead),
                tools=tools,
            )
    return None


def _everyone_seen(timeline: Timeline, team: Team, holds_tools: bool) -> bool:
    """Whether the episode itself shows that no further agent could hold a tool."""
    if not (holds_tools or evidence.ran_its_course(timeline)) or team.with_role("unattributed"):
        return False
    spawn_tools = team.spawn_tools
    if timeline.started.shape == "single":
        return not spawn_tools
    if timeline.started.delegation == "code" or not team.spawns:
        return False
    if not timeline.started.spawn_tools:
        # Any tool of its own that it never called could start another worker.
        used = {ask.call.name for agent in team.agents for ask in agent.asks}
        spawn_tools |= team.own_tools - used
    worked = [spawn for spawn in team.spawns if spawn.workers]
    started = {s.ask.call.name for s in worked if s.ask and _no_other_worker(s, worked)}
    return bool(started) and spawn_tools <= started


def _no_other_worker(spawn: Spawn, worked: list[Spawn]) -> bool:
    """Whether its tool takes at most a goal, or a choice of workers that were all started."""
    tool = spawn.ask.offered if spawn.ask and spawn.requested is None else None
    fields = (tool.schema.get("properties") or {}) if tool else None
    if not isinstance(fields, dict) or len(fields.keys() - PAYLOAD_KEYS) > 1:
        return False
    names = [other.name for other in worked]
    for key in fields.keys() - PAYLOAD_KEYS:
        field = table(fields[key])
        if isinstance(choices := field.get("enum"), list):
            return all(choice in names for choice in choices)
        return WORKER_WORDS.isdisjoint(words(key)) and field.get("type") == "string"
    return True
