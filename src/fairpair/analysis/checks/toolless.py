"""Workers that hold no domain tool. One may be a critic, which only the cohort can say."""

import json
from collections.abc import Collection

from fairpair.analysis.checks.spawns import can_search
from fairpair.analysis.conventions import is_handoff
from fairpair.analysis.team import Member, Spawn, Team
from fairpair.analysis.texts import mentions, plain, text_of, worker_names
from fairpair.analysis.timeline import BY_EVENT, Timeline
from fairpair.system import globs

_NAME_WORDS = 6


def may_act(agent: Member, timeline: Timeline) -> bool:
    """Whether the agent holds a domain tool, or nothing proves that it holds none."""
    if agent.offered != set() or agent.domain_calls or agent.ambiguous_tools:
        return True
    return can_search(agent) or bool(wrapped_tools(agent, timeline))


def wrapped_tools(agent: Member, timeline: Timeline) -> set[str]:
    """Return the pack's tools that are described for use inside an own tool that runs code."""
    own = agent.own_tools - agent.spawn_tools
    if not (own and agent.model_calls):
        return set()
    request = agent.model_calls[0].request
    # A planner's prompt may hold a catalogue of what its workers can do.
    prompt = "" if agent.spawn_tools else text_of(request.messages, "system")
    text = plain(" ".join([prompt, *(t.description for t in request.tools or () if t.name in own)]))
    return {
        name
        for name, tool in timeline.pack.items()
        if mentions(text, name.lower()) and plain(tool.description)[:60] in text
    }


def worker_name(worker: Member, team: Team) -> str:
    """Return a name that is the same in every episode: its own, its spawn's, or its first words."""
    asks = (spawn.ask for spawn in team.spawns if worker in spawn.workers)
    if name := worker.name or next((ask.call.name for ask in asks if ask), ""):
        return name
    if not worker.model_calls:
        return "worker"
    first = worker.model_calls[0]
    roots = (call for root in team.with_role("root") for call in root.model_calls)
    before = max((call for call in roots if call.event < first.event), key=BY_EVENT, default=None)
    said = before.response.message if before and before.response else None
    if said and said.text.isidentifier():  # A selector has just picked it.
        return said.text
    return " ".join(text_of(first.request.messages, "system").split()[:_NAME_WORDS]) or "worker"


def is_declared(name: str, timeline: Timeline) -> bool:
    """Whether the mode's `toolless_workers` covers the worker of that name."""
    declared = timeline.started.toolless_workers
    return declared if isinstance(declared, bool) else globs.matches(name, declared)


def toolless(timeline: Timeline, team: Team) -> set[str]:
    """Return the names of workers that were wired with no domain tool, and plan for nobody."""
    # A model that lists no real tool in its spawn has made a mistake of its own.
    listed = team.handed_tools
    bare = (w for w in team.with_role("worker") if w not in listed and not may_act(w, timeline))
    return {worker_name(w, team) for w in bare} - planners(team) if timeline.pack else set()


def planners(team: Team) -> set[str]:
    """Return the names of workers whose job is to start others."""
    parents = {worker: spawn.parent for spawn in team.spawns for worker in spawn.workers}
    routers = {s.parent for s in team.spawns if s.parent and _leads_on(s, parents.get(s.parent))}
    return {
        worker_name(worker, team)
        for worker in team.with_role("worker")
        if worker in routers or not all(map(is_handoff, worker.spawn_tools))
    }


def _leads_on(spawn: Spawn, above: Member | None) -> bool:
    """Peers can all hand off to each other, so only a worker that `above` cannot reach counts."""
    if not any(worker.role == "worker" for worker in spawn.workers):
        return False
    offered = above.model_calls[0].request.tools if above and above.model_calls else ()
    for tool in offered or ():
        if spawn.ask and tool.name == spawn.ask.call.name:
            schema = json.dumps(tool.schema, ensure_ascii=False)
            return '"enum"' in schema and f'"{spawn.name}"' not in schema
    return True


def toolless_note(mode: str, names: Collection[str]) -> str:
    """Return the sentences that name a mode's undeclared workers without tools."""
    declaration = json.dumps(sorted(names), ensure_ascii=False)
    has, it = ("has", "it") if len(names) == 1 else ("have", "each")
    return (
        f"In {mode}, {worker_names(names)} {has} no domain tool. Give {it} the world's tools. "
        f"Only if {it} is meant to have none, like a critic, "
        f"set toolless_workers = {declaration}."
    )


def toolless_warnings(timeline: Timeline, team: Team) -> tuple[str, ...]:
    """Return a warning for each of the episode's undeclared workers without tools."""
    names = (name for name in sorted(toolless(timeline, team)) if not is_declared(name, timeline))
    return tuple(toolless_note(timeline.started.mode, [name]) for name in names)
