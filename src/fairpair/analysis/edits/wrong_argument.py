"""Edits that correct one argument of a call."""

from collections.abc import Iterator
from typing import Any

from fairpair.analysis.differences import differences
from fairpair.analysis.edits.edit import Edit
from fairpair.analysis.edits.replies import with_call
from fairpair.analysis.edits.undone import Need, Undone
from fairpair.analysis.facts import Facts
from fairpair.analysis.team import Ask
from fairpair.analysis.texts import quoted, structure
from fairpair.analysis.timeline import McpCall
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

_MOST_ARGUMENTS = 2  # tried for one call


def wrong_argument(undone: Undone) -> Iterator[Edit]:
    """Give the try that came closest to a needed call one right argument, or one fewer."""
    facts = undone.facts
    tries = [
        (_wrong_keys(facts, call, need), need, ask, call)
        for need in undone.needs
        for ask in undone.tries(need)
        if (call := ask.domain_call)
    ]
    paired: set[Need | Ask] = set()
    # A write that went through has done its harm, so it is the one to correct.
    tries.sort(key=lambda t: (not (t[3].succeeded and facts.timeline.mutates(t[3])), len(t[0])))
    for wrong, need, ask, call in tries:
        if need in paired or ask in paired:
            continue
        paired |= {need, ask}
        # A worker that was never told the value is not the one at fault.
        lost = (loss for loss in undone.losses if loss.need is need)
        if any(facts.owner.get(call) in loss.spawn.workers for loss in lost):
            continue
        unknown = [] if call.succeeded else _unknown_keys(facts, call)
        for key in [*wrong, *unknown][:_MOST_ARGUMENTS]:
            if reply := with_call(ask, ask.call.name, _corrected(ask, call, need, key)):
                yield Edit(
                    cause="wrong_arguments",
                    event=ask.model_call.replied,
                    reply=reply,
                    change=_change(call, need, key),
                    remedy="correcting the argument {}",
                    subject=f"{key} of {call.tool}",
                    uses=need.source if key in wrong else None,
                    guess=len(wrong) + len(unknown) > 1,
                )


def _wrong_keys(facts: Facts, call: McpCall, need: Need) -> list[str]:
    return [key for key, value in need.arguments.items() if differences(facts, call, {key: value})]


def _unknown_keys(facts: Facts, call: McpCall) -> list[str]:
    tool = facts.timeline.pack.get(call.tool)
    fields = tool.schema.get("properties") if tool else None
    return [key for key in call.arguments if key not in fields] if isinstance(fields, dict) else []


def _corrected(ask: Ask, call: McpCall, need: Need, key: str) -> Json:
    def corrected(arguments: Json) -> Json:
        if key in need.arguments:
            return arguments | {key: need.arguments[key]}
        return {name: value for name, value in arguments.items() if name != key}

    def within(value: Any) -> Any:
        if isinstance(value, str) and structure(value) == call.arguments:
            return jsontext.dumps(corrected(call.arguments))
        return corrected(value) if value == call.arguments else value

    asked = ask.call.parsed() or {}
    if call.response and call.response.target:  # A discovery pack wraps the real arguments.
        return {name: within(value) for name, value in asked.items()}
    return corrected(asked)


def _change(call: McpCall, need: Need, key: str) -> str:
    if key not in need.arguments:
        return f"{call.tool} does not get {key}, which it does not take."
    was = f"in place of {quoted(call.arguments[key])}" if key in call.arguments else "too"
    return f"{call.tool} gets {key} = {quoted(need.arguments[key])} {was}."
