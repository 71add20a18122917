"""What one reply holds that could decide who works: steps, or a choice among names."""

import re
from collections.abc import Iterator
from typing import Any

from fairpair.analysis import texts
from fairpair.analysis.roles.jobs import goal_of
from fairpair.analysis.roles.turns import ModelTurn

_SAME_OPENING = 24  # characters, by which a prompt that holds the history is known again
_ITEM = re.compile(r"^[ \t]*(?:[-*•]|(?:\w+ )?\d+[.):])[ \t]+(\S.*)$", re.MULTILINE)
_LITERAL = re.compile(r"""\w[=(]\s*f?["']{1,3}\s*([^"'\\\n{]{20,120})""")
_NAME = re.compile(r"[^\W\d][\w-]{0,40}( [\w-]{1,40}){0,2}")


def is_on_a_roster(name: str, turn: ModelTurn) -> bool:
    """Whether the request lists the name, in a schema or at the start of a line."""
    line = re.compile(rf"^[-*\s]*{re.escape(name)}\s*:", re.MULTILINE)
    return name in _schemas(turn) or any(line.search(m.text) for m in turn.messages)


def _schemas(turn: ModelTurn) -> list[str]:
    request = turn.call.request
    return texts.values([request.output_schema, *(tool.schema for tool in request.tools or ())])


def prompt_opening(turn: ModelTurn) -> str:
    """What the prompts of one selector share, though each holds more of the history."""
    if turn.system and not turn.system.count("\n"):
        return texts.persona(turn.system)
    return texts.persona(turn.messages[0].text if turn.messages else "")[:_SAME_OPENING]


def choices_in(turn: ModelTurn) -> list[str]:
    """The short names in a reply that its own prompt or schema offers."""
    parts = [turn.text] if turn.value is None else texts.values(turn.value)
    names = [name for part in parts if _NAME.fullmatch(name := part.strip(" \n.\"'`*"))]
    if not names:
        return []
    prompt = texts.text_of(turn.messages[:2] + turn.messages[-1:], "system", "user")
    # A later message of one word, such as "billing", may be an option's very name.
    for message in (turn.heard[0], *filter(texts.is_phrase, turn.heard[1:])):
        prompt = prompt.replace(message, "")
    options = "\n".join([prompt, *_schemas(turn)])
    return [name for name in names if texts.holds(options, name)]


def steps_in(turn: ModelTurn) -> list[str]:
    """The items of a reply's lists, and the strings that its code passes on while it waits."""
    if turn.value is not None:
        return list(filter(texts.is_phrase, _items(turn.value)))
    found = _ITEM.findall(turn.text) + (_LITERAL.findall(turn.text) if turn.followed_at else [])
    return [item.strip() for item in found if texts.is_phrase(item)]


def _items(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, list):
        yield from map(goal_of, value)
    elif isinstance(value, dict) and depth < 4:
        for item in value.values():
            yield from _items(item, depth + 1)


def list_keys(turn: ModelTurn) -> set[str]:
    """The keys under which a reply in JSON holds lists."""
    value = turn.value if isinstance(turn.value, dict) else {}
    return {key for key, item in value.items() if isinstance(item, list)}


def tasks_in(turn: ModelTurn) -> list[str]:
    """The parts of a reply that could be a task, and that no prompt holds by chance."""
    instruction = turn.heard[-1]
    return [
        part
        for part in filter(texts.is_phrase, turn.outputs)
        if texts.holds(part, instruction) or not texts.holds(instruction, part)
    ]
