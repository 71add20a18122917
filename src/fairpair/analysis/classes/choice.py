"""Classes of an agent that never found the needed tool, or chose another."""

import re

from fairpair.analysis.axes.calls import events_of
from fairpair.analysis.classes.evidence import Evidence, Sign
from fairpair.analysis.conventions import LOOKS_UP_TOOLS
from fairpair.analysis.facts import Attempt, Facts
from fairpair.analysis.texts import joined, name_parts


def look_alike_tool(evidence: Evidence) -> Sign | None:
    """Detect a call of a tool that resembles a needed one, which was never called."""
    facts = evidence.facts
    strays = [call for call in facts.calls if call.tool not in facts.planned]
    for tool in (tool for tool in facts.needed if tool not in facts.called):
        if alike := [call for call in strays if resembles(facts, call.tool, tool)]:
            return Sign(
                f"Called {joined(call.tool for call in alike)} in place of {tool}.",
                events_of(alike),
                "Say in both tools' descriptions what each is for, in the words that users use.",
            )
    return None


def resembles(facts: Facts, called: str, tool: str) -> bool:
    """Whether both read or both write, and they share most of a name or all their parameters."""
    used, needed = facts.timeline.pack.get(called), facts.timeline.pack.get(tool)
    if used and needed:
        if {used.read_only, needed.read_only} == {True, False}:
            return False
        taken, wanted = (set(each.schema.get("properties") or ()) for each in (used, needed))
        # One parameter, such as a token or an id, is shared by tools of every kind.
        if taken == wanted and len(wanted) > 1:
            return True
    one, other = set(name_parts(called)), set(name_parts(tool))
    return 2 * len(one & other) > max(len(one), len(other))


def wrong_tool(evidence: Evidence) -> Sign | None:
    """Detect an agent that finished after using only tools that the case does not use."""
    facts, pack = evidence.facts, evidence.facts.timeline.pack
    if not facts.calls or facts.cut_short or not facts.planned.isdisjoint(facts.called):
        return None
    needed = {pack[name].read_only if name in pack else None for name in facts.needed}
    used = {pack[name].read_only if name in pack else None for name in facts.called}
    # Before a write, any read may be a look-up on the way to it.
    in_its_place = False in used if False in needed else needed == used == {True}
    if not in_its_place or evidence.write_fault or look_alike_tool(evidence):
        return None
    return Sign(
        f"Called {joined(facts.called)}, and never {joined(facts.needed)}.",
        events_of(facts.calls),
        "Put the words that users use into the needed tool's description, or offer fewer tools.",
    )


def api_discovery(evidence: Evidence) -> Sign | None:
    """Detect searches or guesses that never found a needed tool."""
    facts = evidence.facts
    searches = [
        (Attempt(ask.call.name, ask.model_call.replied), ask.result or "") for ask in facts.asks
    ]
    searches += [
        (Attempt(call.tool, call.event), call.response.text if call.response else "")
        for call in facts.calls
    ]
    searches = [search for search in searches if LOOKS_UP_TOOLS.search(search[0].tool[:200])]
    known = {*facts.called}.union(*(spawn.requested or () for spawn in facts.team.spawns))
    unfound = [
        tool
        for tool in facts.needed
        if tool not in known and not any(_names(result, tool) for _, result in searches)
    ]
    guesses = _guesses(facts)
    tries = guesses or [attempt for attempt, _ in searches]
    if not unfound or not tries:
        return None
    how = "Guessed at" if guesses else "Searched with"
    return Sign(
        f"{how} {joined(attempt.tool for attempt in tries)}, and never found {joined(unfound)}.",
        events_of(tries),
        "Put the words that instructions use into the tool's name and description.",
    )


def _names(text: str, tool: str) -> bool:
    return re.search(rf"{re.escape(tool)}(?!\w)", text) is not None


def _guesses(facts: Facts) -> list[Attempt]:
    """Calls of tools that do not exist."""
    refused = facts.timeline.refused_calls
    guesses = [Attempt(c.tool, c.event) for c in refused if c.request.refused == "unknown"]
    guesses += [
        Attempt(ask.call.name, ask.model_call.replied)
        for agent in facts.team.agents
        for ask in agent.asks
        if ask.model_call.request.tools and not (ask.tool or ask.offered)
    ]
    denied = {attempt.tool for attempt in facts.denied}
    return [guess for guess in guesses if guess.tool not in denied]
