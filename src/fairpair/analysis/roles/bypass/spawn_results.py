"""The result of a spawn that has no worker on record: a report, or a refusal."""

from fairpair.analysis import texts
from fairpair.analysis.roles.draft import SpawnCall, TeamDraft
from fairpair.events import ModelResponse
from fairpair.providers.fields import table

_LONGEST_REFUSAL = 60  # bytes, if it names no argument and no tool
_LEAST_SECONDS = 1.0  # a spawn that is refused comes back sooner


def is_report(draft: TeamDraft, call: SpawnCall, result: str) -> bool:
    """Whether a spawn with no worker on record came back with work done, not with a refusal."""
    twins = [c for c in draft.spawn_calls if c.name == call.name and c.spawn.workers]
    strangers = (a for a in draft.turns if a.role == "unattributed")
    if any(c.ask.result == result and c not in call.steps for c in twins) or any(
        call.spawn.event < draft.turns[agent][0].event < draft.end_of(call) for agent in strangers
    ):
        return False  # it is a cached copy, or its worker could not be told
    if not call.alone and not all(step.unserved for step in call.steps):
        return _was_checked(draft, call)
    if _took_a_model_call(draft, call):
        return True
    value = texts.structure(result)
    if isinstance(value, dict) and any(
        isinstance(known := texts.structure(c.ask.result or ""), dict)
        and known.keys() == value.keys()
        for c in twins
        if not c.spawn.background
    ):
        return True
    if texts.holds(result, call.goal):
        return False  # an echo, or the receipt for a worker in the background
    names = " ".join([*(call.tools or ()), call.spawn.name, call.name])
    about_the_goal = len((texts.terms(result) & texts.terms(call.goal)) - texts.terms(names)) > 1
    # A refusal is short or names what was wrong, and one for a limit on workers lasts.
    limited = bool(twins) and all(twin.spawn.event <= call.spawn.event for twin in twins)
    arguments = [call.name, call.spawn.name, *(call.ask.call.parsed() or ()), *(call.tools or ())]
    named = any(texts.holds(result, name) for name in (*arguments, *draft.timeline.pack))
    telling = len(result.encode(errors="replace")) >= _LONGEST_REFUSAL and not named
    return about_the_goal or (not limited and (telling or _cannot_be_refused(call)))


def _was_checked(draft: TeamDraft, call: SpawnCall) -> bool:
    """Whether a step's goal went to a checker, known by its work on the other steps."""
    aside = [turns[0] for agent, turns in draft.turns.items() if agent.role == "auxiliary"]
    said = [
        text
        for step in call.steps
        for w in step.spawn.workers
        for text in draft.turns[w][-1].outputs
    ]
    checkers = [turn for turn in aside if any(map(turn.reads, said))]
    return any(
        call.spawn.event < turn.event < draft.end_of(call)
        and turn not in checkers
        and call.fit(turn)
        and any(map(turn.is_same_agent, checkers))
        for turn in aside
    )


def _cannot_be_refused(call: SpawnCall) -> bool:
    """Whether the spawn gave what its tool asks for, and left nothing to be looked up."""
    tool, given = call.ask.offered, call.ask.call.parsed()
    if not tool or given is None or call.tools is not None or not call.goal:
        return False
    fields = table(tool.schema.get("properties"))
    chosen = [v for key, v in given.items() if v not in table(fields.get(key)).get("enum", ())]
    return given.keys() == fields.keys() and chosen == [call.goal]


def _took_a_model_call(draft: TeamDraft, call: SpawnCall) -> bool:
    """Whether nothing was recorded for as long as the provider takes to reply."""
    timeline, end = draft.timeline, draft.end_of(call)
    replied: ModelResponse | None = call.turn.call.response
    if not replied or replied.scripted or timeline.started.scripted or end != call.spawn.event + 1:
        return False
    took = replied.t - call.turn.call.request.t
    return len(call.turn.asks) == 1 and timeline.events[end].t - replied.t > max(
        took, _LEAST_SECONDS
    )
