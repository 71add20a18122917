"""Edits that bring a needed tool within an agent's reach."""

from collections.abc import Iterator
from itertools import islice

from fairpair.analysis.conventions import HAND_BACK_PREFIX, LOADS_TOOLS, names_worker
from fairpair.analysis.edits.edit import Edit
from fairpair.analysis.edits.replies import offered_tools, with_call
from fairpair.analysis.edits.spawn_text import SpawnText, spawn_text
from fairpair.analysis.edits.undone import Undone, holds, worker_holds
from fairpair.analysis.team import Ask
from fairpair.analysis.texts import leaves, words
from fairpair.events import Message

_MOST_PLACES = 2  # tried for one tool


def omitted_tool(undone: Undone) -> Iterator[Edit]:
    """Add a tool that was never called to the list of the spawn whose goal is nearest to it."""
    for tool, texts in _lacking(undone):
        held = any(worker_holds(spawn, tool) for spawn in undone.facts.team.spawns)
        texts = [text for text in texts if not held or undone.is_about(text.spawn, tool)]
        replies = [(text, reply) for text in texts if (reply := text.with_tool(tool))]
        for rank, (text, reply) in enumerate(replies[:_MOST_PLACES]):
            yield Edit(
                cause="omitted_tool",
                event=text.call.replied,
                reply=reply,
                change=f"The spawn also asks for {tool}.",
                remedy="giving workers {}",
                subject=tool,
                uses=undone.source_of(tool),
                guess=held or rank > 0,
            )


def other_worker(undone: Undone) -> Iterator[Edit]:
    """Where workers have fixed tools, send the job to the one whose description fits the tool."""
    spawns = undone.facts.team.spawns
    for tool, texts in _lacking(undone):
        if any(worker_holds(spawn, tool) for spawn in spawns):
            continue
        # Those that ran are known not to have it.
        ran = {spawn.name for spawn in spawns} | {s.ask.call.name for s in spawns if s.ask}
        choices = [
            (undone.fit(about, tool), text, name, reply)
            for text in [text for text in texts if text.spawn.requested is None][:1]
            if text.spawn.ask
            for name, about, reply in _other_workers(text, text.spawn.ask)
            if reply and name not in ran
        ]
        choices.sort(key=lambda choice: -choice[0])
        for rank, (fit, text, name, reply) in enumerate(choices[:_MOST_PLACES]):
            yield Edit(
                cause="omitted_tool",
                event=text.call.replied,
                reply=reply,
                change=f"The job goes to {name}, since no worker that ran had {tool}.",
                remedy="sending the job to {}",
                subject=name,
                uses=undone.source_of(tool),
                guess=rank > 0 or not fit,
            )


def unloaded_tool(undone: Undone) -> Iterator[Edit]:
    """Where an agent loads its tools by name, add one that it never had to its first load."""
    facts = undone.facts
    for tool in dict.fromkeys(n.tool for n in undone.needs if n.tool in facts.timeline.pack):
        if any(holds(agent, tool) for agent in facts.team.agents):
            continue
        loads = (
            (ask, key)
            for ask in facts.asks
            if not ask.tool and is_loader(ask.call.name)
            for key, names in (ask.call.parsed() or {}).items()
            if isinstance(names, list)
        )
        for ask, key in islice(loads, 1):
            arguments = ask.call.parsed() or {}
            arguments[key].append(tool)
            if reply := with_call(ask, ask.call.name, arguments):
                yield Edit(
                    cause="api_discovery",
                    event=ask.model_call.replied,
                    reply=reply,
                    change=f"It also loads {tool}.",
                    remedy="loading {}",
                    subject=tool,
                    uses=undone.source_of(tool),
                )


def is_loader(name: str) -> bool:
    """Whether an agent's own tool is named as one that loads others."""
    return bool(LOADS_TOOLS.search(" ".join(words(name))))


def _lacking(undone: Undone) -> Iterator[tuple[str, list[SpawnText]]]:
    """Each needed tool that reached the world in no try, with the spawns that lack it."""
    facts = undone.facts
    untried = (n for n in undone.needs if not any(ask.domain_call for ask in undone.tries(n)))
    # Behind a discovery pack, tools are not asked for by name.
    for tool in dict.fromkeys(need.tool for need in untried if need.tool in facts.timeline.pack):
        spawns = [
            spawn
            for spawn in facts.team.spawns
            if tool not in (spawn.requested or ()) and not worker_holds(spawn, tool)
        ]
        spawns.sort(key=lambda spawn: (not spawn.workers, -undone.fit(spawn.payload, tool)))
        yield tool, [text for spawn in spawns if (text := spawn_text(facts, spawn))]


def _other_workers(text: SpawnText, ask: Ask) -> Iterator[tuple[str, str, Message | None]]:
    """The name and description of each worker that the parent could have picked, with the reply."""
    parent, used = text.spawn.parent, ask.offered
    path = text.nearest(lambda key, value: names_worker(key) and isinstance(value, str))
    if path and used:
        lines = used.description.splitlines()
        for name in _choices(used.schema, str(path[-1])):
            about = " ".join((name, *(line for line in lines if name in line)))
            yield name, about, text.with_value(path, name)
    for tool in offered_tools(ask.model_call):
        fields = (tool.schema.get("properties") or {}).keys()
        # A specialist that never ran is known only by taking what a spawn tool takes.
        alike = used and fields == (used.schema.get("properties") or {}).keys()
        own = (
            parent and tool.name in parent.own_tools and not tool.name.startswith(HAND_BACK_PREFIX)
        )
        if own and alike:
            about = f"{tool.name} {tool.description}"
            yield tool.name, about, with_call(ask, tool.name, ask.call.arguments)


def _choices(schema: object, key: str) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from (str(value) for name, value in leaves(schema.get(key)) if name == "enum")
        for inner in schema.values():
            yield from _choices(inner, key)
