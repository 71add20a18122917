"""Sentences about an agent's work that no recorded reply wrote.

An agent whose record ends on a tool call was either stopped by its framework, or went on with a
model that is not on record. The message of a limit is fixed, and knows nothing of the work.
"""

import re
from collections.abc import Iterator, Sequence

from fairpair.analysis import texts
from fairpair.analysis.conventions import FAILURE
from fairpair.analysis.roles.draft import TeamDraft
from fairpair.analysis.roles.turns import ModelTurn
from fairpair.analysis.team import Member

_AHEAD = 32  # how many later requests are read
_FIGURE = 4  # characters; a shorter one may be a count of steps
_WORD = re.compile(r"(?<![\w-])[^\W\d_]{2,}(?![\w-])")


def unrecorded_report(draft: TeamDraft, agent: Member, turns: Sequence[ModelTurn]) -> int | None:
    """Return the event that shows a report on work whose record ends on a call, if there is one."""
    own = draft.turns[agent]
    last = own[-1]
    # Code may compute the report, and a tool of its own may carry it.
    if last.indirect or not last.asks or not all(a.domain_call and a.call.id for a in last.asks):
        return None
    results = [call.response.text for t in own for call in t.domain_calls if call.response]
    values = [value for t in own for ask in t.asks for value in texts.values(ask.call.parsed())]
    used = texts.terms(" ".join(values))
    opening = " ".join(message.text for message in own[0].messages)
    found = texts.terms(" ".join(map(texts.flattened, results))) - texts.terms(opening)
    learned = {term for term in found if _is_figure(term) or (term in used and term.isalpha())}
    reports = {call.ask.result for call in draft.served.get(agent, ())}
    for event, text in _later_texts(draft, last, turns):
        for part in _parts(text):
            said = texts.terms(part)
            # Any prompt may restate the task, so its words count only in the worker's own report.
            knows = said & learned or (text in reports and len(said & used) > 1)
            if knows and _is_sentence(draft, part) and not _is_known(draft, part, event, turns):
                return event
    return None


def _is_figure(term: str) -> bool:
    return len(term) >= _FIGURE and any(map(str.isdigit, term))


def _later_texts(
    draft: TeamDraft, last: ModelTurn, turns: Sequence[ModelTurn]
) -> Iterator[tuple[int, str]]:
    done = max(call.event for call in last.domain_calls)
    for turn in [turn for turn in turns if turn.event > done][:_AHEAD]:
        yield from ((turn.event, m.text) for m in turn.fresh if m.speaker != "system")
    yield last.talk_turn.reply_event or draft.timeline.ended_event, last.talk_turn.reply or ""


def _parts(text: str) -> list[str]:
    return texts.flattened(text).splitlines()


def _is_sentence(draft: TeamDraft, part: str) -> bool:
    """Whether it is prose, and neither an error nor a framework's list of the calls."""
    listed = any(texts.mentions(part, name) for name in draft.timeline.pack)
    return len(_WORD.findall(part)) > 2 and not listed and not FAILURE.search(part)


def _is_known(draft: TeamDraft, part: str, event: int, turns: Sequence[ModelTurn]) -> bool:
    """Whether it quotes, or is quoted from, the instruction, a recorded reply or a result."""
    timeline = draft.timeline
    replies = [turn.reply for turn in turns if turn.reply and turn.replied < event]
    results = [call.response.text for call in timeline.domain_calls if call.response]
    sources = [*timeline.transcript.said_by(event), *map(texts.said, replies), *results]
    return any(
        texts.holds(source, part)
        or texts.carries(part, source)
        or any(texts.is_distinct(line) and texts.carries(part, line) for line in _parts(source))
        for source in sources
    )
