"""A trace's conversation, as the events of its turns."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import zip_longest
from operator import attrgetter

from fairpair.events import AgentTurn, Event, UserCall, UserTurn
from fairpair.traces import conventions
from fairpair.traces.episodes.calls import Calls, ModelSpan, Timed
from fairpair.traces.episodes.pricing import stated_cost
from fairpair.traces.spans import TracedTurn


def turn_events(calls: Calls) -> Iterator[Timed]:
    """Yield the user's messages, the replies that end its turns, and its own model calls."""
    turns = _turns(calls)
    for number, (turn, reply, until) in enumerate(_exchanges(calls), 1):
        asked = UserTurn(
            t=calls.seconds(turn.at),
            turn=number,
            text=turn.text,
            simulated=turn.simulated,
            stop="done" if turn.closes else None,
        )
        yield (turn.at, -1), asked
        if reply and reply.reply:
            yield (until, -2), AgentTurn(t=calls.seconds(until), turn=number, text=reply.reply.text)
    for span in calls.tree.users:
        spent: Event = UserCall(
            t=calls.seconds(span.start),
            turn=1 + bisect_left(turns, span.start, key=attrgetter("at")),
            model=conventions.model_of(span) or "unknown",
            usage=conventions.usage_of(span),
            charged=stated_cost(span),
        )
        yield (span.start, -1.5), spent


def working_seconds(calls: Calls) -> float | None:
    """Return how long the agent worked in a conversation, without its user's pauses."""
    ends = [(turn, reply.span.end) for turn, reply, _ in _exchanges(calls) if reply]
    return sum(max((end or turn.at) - turn.at, 0) for turn, end in ends) / 1e9 if ends else None


def _turns(calls: Calls) -> list[TracedTurn]:
    turns = sorted(calls.trace.turns, key=attrgetter("at"))
    return turns if len(turns) > 1 or any(turn.simulated for turn in turns) else []


def _exchanges(calls: Calls) -> Iterator[tuple[TracedTurn, ModelSpan | None, int]]:
    """Yield each turn with the root's last reply in it, and the time at which it is over."""
    turns, replies = _turns(calls), calls.root_replies
    starts = [reply.span.start for reply in replies]
    for turn, following in zip_longest(turns, turns[1:]):
        until = following.at if following else calls.end + 1
        at = bisect_left(starts, until)
        yield turn, replies[at - 1] if at and starts[at - 1] >= turn.at else None, until
