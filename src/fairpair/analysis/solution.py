"""A case's solution, laid beside the calls that an episode made."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fairpair.analysis.differences import ANY, differences
from fairpair.analysis.facts import Facts
from fairpair.analysis.texts import leaves
from fairpair.analysis.timeline import McpCall
from fairpair.events.redact import is_mask
from fairpair.spec.solution import resolve, saved_value


@dataclass(frozen=True, slots=True, eq=False)
class MatchedStep:
    """A step with its references filled in, and the episode's call that made it, if any did."""

    tool: str
    arguments: dict[str, Any]
    made: McpCall | None
    secrets: dict[str, str]  # the masks of those arguments that are `ANY` for being secret


def solution_steps(facts: Facts) -> list[MatchedStep]:
    """Return the solution's steps. A reference that the episode's results cannot fill is `ANY`."""
    saved: dict[str, Any] = {}
    unused = [call for call in facts.calls if call.succeeded or call.unshown]
    steps = []
    for step in facts.case.solution or ():
        arguments, secrets = _filled(step.args, saved), dict(_secrets(step.args, saved))
        same = (c for c in unused if c.tool == step.tool and not differences(facts, c, arguments))
        made = min(same, key=lambda call: len(call.arguments), default=None)
        if made:
            unused.remove(made)
        if step.save:
            saved.pop(step.save, None)
            # With a further filter, or another page, `items.0` would be another item.
            if made and made.response and _says_no_more(facts, made, arguments):
                saved[step.save] = saved_value(made.response.text)
        steps.append(MatchedStep(step.tool, arguments, made, secrets))
    return steps


def is_other_step(
    facts: Facts, call: McpCall, wanted: dict[str, Any], steps: Sequence[MatchedStep]
) -> bool:
    """Whether the call differs from `wanted` because it is right for another of the steps."""
    keys = [key for key, value in wanted.items() if differences(facts, call, {key: value})]
    return any(
        # An unfilled reference agrees with any value, so it excuses none.
        any(key in step.arguments and is_known(step.arguments[key]) for key in keys)
        and not differences(facts, call, step.arguments)
        for step in steps
        if step.tool == call.tool
    )


def is_known(value: object) -> bool:
    """Whether a step's argument has no unfilled reference in it."""
    return not any(leaf is ANY for _, leaf in leaves(value))


def _says_no_more(facts: Facts, call: McpCall, arguments: dict[str, Any]) -> bool:
    tool = facts.timeline.pack.get(call.tool)
    fields = tool.schema.get("properties") if tool else None
    for key, value in call.arguments.items():
        field = fields.get(key) if isinstance(fields, dict) else None
        default = field.get("default") if isinstance(field, dict) else None
        if key not in arguments and value != default:
            return False
        # An unfilled reference agrees with any call, also with one about something else.
        if arguments.get(key) is ANY and not (isinstance(value, str) and is_mask(value)):
            return False
    return True


def _secrets(written: dict[str, Any], saved: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in written.items():
        with suppress(LookupError):
            if isinstance(found := resolve(value, saved), str) and is_mask(found):
                yield key, found


def _filled(value: Any, saved: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, saved) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, saved) for item in value]
    try:
        found = resolve(value, saved)
    except LookupError:
        return ANY
    # Each login gives another token.
    return ANY if isinstance(found, str) and is_mask(found) else found
