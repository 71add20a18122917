"""Work that no recorded model call explains, which means that some went round the recorder."""

import re
from collections.abc import Iterable, Iterator, Sequence

from fairpair.analysis import texts
from fairpair.analysis.conventions import FAILURE, HAND_BACK_PREFIX, is_handoff, takes_answer
from fairpair.analysis.roles.bypass.lost_endings import unrecorded_report
from fairpair.analysis.roles.bypass.spawn_results import is_report
from fairpair.analysis.roles.draft import SpawnCall, TeamDraft
from fairpair.analysis.roles.turns import ModelTurn
from fairpair.analysis.team import Bypass, Bypassed, Member
from fairpair.analysis.timeline import McpCall
from fairpair.events import Message

_FILLER = 24  # characters; frameworks put shorter assistant messages between others
_PROSE = re.compile(r"(?<!\w)[^\W\d_]+(?:['’]\w+)?(?: [^\W\d_]+(?:['’]\w+)?){2,}")


def find_bypass(
    draft: TeamDraft, turns: Sequence[ModelTurn], inferred: dict[McpCall, ModelTurn]
) -> Bypass | None:
    """Return a sign of a model call that is not on record, or None if there is none.

    `inferred` holds the domain calls that were put down to a reply which did not ask for them.
    """
    found = list(_unexplained_calls(draft, turns, inferred))
    # Another tool's trace may simply leave calls and messages out.
    if draft.timeline.started.source == "recorder":
        found += [
            *_missing_root(draft),
            *_foreign_messages(draft, turns),
            *_foreign_reports(draft, turns),
            *_foreign_answers(draft, turns),
            *_lost_workers(draft, turns),
            *_lost_endings(draft, turns),
        ]
    return min(found, key=lambda bypass: bypass.who != "root", default=None)


def _who(agent: Member) -> Bypassed:
    return "worker" if agent.role == "worker" else "root"


def _missing_root(draft: TeamDraft) -> Iterator[Bypass]:
    if draft.rootless:
        why = "The first agent on record works on a task that no recorded reply handed to it"
        yield Bypass("root", why, (draft.rootless,))


def _unexplained_calls(
    draft: TeamDraft, turns: Sequence[ModelTurn], inferred: dict[McpCall, ModelTurn]
) -> Iterator[Bypass]:
    started = draft.timeline.started
    for call in draft.timeline.domain_calls:
        if call not in draft.unasked and call not in inferred:
            continue
        unasked = call in draft.unasked or not _could_have_made(draft, inferred[call], call)
        spawns = draft.open_calls(call.event) + draft.open_handoffs(call.event)
        if (spawn := next((s for s in spawns if _ran_unseen(s, call)), None)) and (
            unasked or started.source == "recorder"
        ):
            why = f"During {spawn}, {call.tool} was called, and no recorded reply asked for that"
            yield Bypass("worker", why, (spawn.spawn.event, call.event))
        elif unasked and started.source == "recorder" and not _is_context(draft, call, turns):
            delegated = spawns or started.delegation == "code" or _follows_handoff(draft, call)
            why = f"{call.tool} was called, and no recorded reply asked for that"
            yield Bypass("worker" if delegated else "root", why, (call.event,))


def _could_have_made(draft: TeamDraft, turn: ModelTurn, call: McpCall) -> bool:
    """Whether the reply's own tools made the call, and not a worker that it was waiting for."""
    if not turn.asks or not all(ask.call.id for ask in turn.asks):
        return True  # it wrote the call
    if all(ask.call.name in draft.spawn_tools for ask in turn.asks):
        return False
    lasts = (draft.turns[worker][-1] for worker in draft.detached)
    return not any(t is not turn and t.replied < call.event and _is_midway(t) for t in lasts)


def _is_midway(turn: ModelTurn) -> bool:
    """Whether the reply calls tools whose results its agent would go on to read."""
    names = [ask.call.name for ask in turn.asks if ask.tool is None]
    return bool(turn.asks) and not any(takes_answer(name) or is_handoff(name) for name in names)


def _ran_unseen(spawn: SpawnCall, call: McpCall) -> bool:
    """Whether the spawn was running at the call with nobody on record at work for it."""
    own = call in spawn.turn.domain_calls and not spawn.ask.call.id  # code may call both
    served = [step for step in spawn.steps if not step.unserved]
    if own or not served:
        return not own
    # A step may have been skipped, so beside steps on record the call must be this step's own.
    given = texts.terms(" ".join(texts.values(call.request.arguments)))
    others = texts.terms(" ".join(step.goal for step in served))
    return spawn.unserved and bool(given & texts.terms(spawn.goal) - others)


def _follows_handoff(draft: TeamDraft, call: McpCall) -> bool:
    earlier = [c for c in draft.spawn_calls if c.handoff and c.spawn.event < call.event]
    return bool(earlier) and not earlier[-1].returned


def _is_context(draft: TeamDraft, call: McpCall, turns: Sequence[ModelTurn]) -> bool:
    """Whether the program read the world before any model call, to put that into a prompt."""
    if call.event > turns[0].event or draft.timeline.mutates(call) or not call.response:
        return False
    shown = (message.text for turn in turns[:4] for message in turn.messages)
    return any(texts.holds(text, call.response.text) for text in shown)


def _foreign_messages(draft: TeamDraft, turns: Sequence[ModelTurn]) -> Iterator[Bypass]:
    """Assistant messages that a conversation gained between two of its recorded requests."""
    owners = {turn: agent for agent, own in draft.turns.items() for turn in own}
    for turn in turns:
        previous = turn.previous
        if not previous or owners[turn].role == "auxiliary":
            continue  # what a first request holds may be examples
        messages = turn.fresh
        spoken = [at for at, message in enumerate(messages) if message.speaker == "assistant"]
        # The first stands for the recorded reply, however the framework rewrote it.
        stored = turn.call.request.previous_response_id
        for at in spoken[bool(previous.reply and not stored) :]:
            message = messages[at]
            if message not in previous.messages and _is_foreign(draft, turn, at, turns):
                why = "A request shows an assistant message that no recorded reply produced"
                yield Bypass(_who(owners[previous]), why, (turn.event,))


def _is_foreign(draft: TeamDraft, turn: ModelTurn, at: int, turns: Sequence[ModelTurn]) -> bool:
    message = turn.fresh[at]
    earlier = [other for other in reversed(turns) if other.event < turn.event]
    if message.tool_calls:
        offered = turn.tool_names | (turn.previous.tool_names if turn.previous else frozenset())
        return any(
            (call.name in offered or is_handoff(call.name))
            and not call.name.startswith(HAND_BACK_PREFIX)
            and not any(
                ask.call.name == call.name
                and (ask.call.id == call.id or ask.call.parsed() == call.parsed())
                for other in earlier
                for ask in other.asks
            )
            for call in message.tool_calls
        )
    # A model's reply is answered. A prefill is not, and a framework's note joins another message.
    beside = [m.speaker for m in turn.fresh[max(0, at - 1) : at + 2]]
    if at + 1 == len(turn.fresh) or beside.count("assistant") > 1 or len(message.text) < _FILLER:
        return False
    return not _is_on_record(draft, message, earlier)


def _is_on_record(draft: TeamDraft, message: Message, turns: Sequence[ModelTurn]) -> bool:
    said = (part for turn in turns for part in (*turn.outputs, *(a.call.id for a in turn.asks)))
    results = (call.response.text for call in draft.timeline.domain_calls if call.response)
    return any(
        texts.carries(message.text, text) or texts.holds(text, message.text)
        for source in (said, results)
        for text in source
    )


def _foreign_reports(draft: TeamDraft, turns: Sequence[ModelTurn]) -> Iterator[Bypass]:
    """Results of spawns that no recorded reply produced."""
    for call in draft.spawn_calls:
        report, workers, end = call.ask.result, call.spawn.workers, draft.end_of(call)
        if not report or call.handoff or call.spawn.background or FAILURE.search(report):
            continue
        if workers:
            own = [t for t in draft.turns[workers[-1]] if call.spawn.event < t.event < end]
            foreign = bool(own) and _goes_further(own, report)
        else:
            foreign = is_report(draft, call, report)
        during = (turn for turn in turns if call.spawn.event < turn.event < end)
        if foreign and not (call.alone and _repeats_a_reply(report, during)):
            why = f"No recorded reply produced the report that came back from {call}"
            yield Bypass("worker", why, (call.spawn.event, end))


def _foreign_answers(draft: TeamDraft, turns: Sequence[ModelTurn]) -> Iterator[Bypass]:
    """The agent's replies to the user that no recorded reply produced."""
    timeline = draft.timeline
    speakers = [agent for agent in draft.turns if agent.role in ("root", "worker")]
    for talk_turn in timeline.transcript.turns:
        answer, end = talk_turn.reply or "", talk_turn.reply_event or timeline.ended_event
        whole = talk_turn.reply_event or timeline.ended.reason == "finished"
        calls = {a: [t for t in draft.turns[a] if t.talk_turn is talk_turn] for a in speakers}
        if not (whole and answer.strip() and any(calls.values())) or FAILURE.search(answer):
            continue
        last, own = max(((a, own) for a, own in calls.items() if own), key=lambda p: p[1][-1].event)
        handed = any(call.turn is own[-1] for call in draft.open_handoffs(end))
        if (handed or _goes_further(own, answer)) and not _repeats_a_reply(answer, turns):
            why = "No recorded reply produced the answer"
            yield Bypass("worker" if handed else _who(last), why, (end,))


def _lost_workers(draft: TeamDraft, turns: Sequence[ModelTurn]) -> Iterator[Bypass]:
    """Workers with no spawn result to check, whose one reply's tool results nobody was shown."""
    ended = draft.timeline.ended
    for worker in draft.detached if ended.reason == "finished" else ():
        first, *more = draft.turns[worker]
        calls = [call for call in first.domain_calls if call.response]
        if more or not calls or first.indirect or not _is_midway(first):
            continue
        later = [turn for turn in turns if turn.event > (calls[-1].response_event or 0)]
        shown = [first.talk_turn.reply, *(message.text for turn in later for message in turn.fresh)]
        results = [call.response.text for call in calls if call.response]
        # With no later call, the program may have ended before the worker could go on.
        if later and not any(texts.carries(text, result) for text in shown for result in results):
            why = f"The work went on, and no recorded request shows what {calls[-1].tool} returned"
            yield Bypass("worker", why, (first.event, calls[-1].event))


def _lost_endings(draft: TeamDraft, turns: Sequence[ModelTurn]) -> Iterator[Bypass]:
    """Agents whose record ends on a tool call, though someone then told of their work."""
    for agent, own in draft.turns.items() if draft.timeline.ended.reason == "finished" else ():
        if agent.role in ("root", "worker") and (event := unrecorded_report(draft, agent, turns)):
            why = "An agent's record ends on a tool call, and no recorded reply wrote its report"
            yield Bypass(_who(agent), why, (own[-1].event, event))


def _repeats_a_reply(report: str, turns: Iterable[ModelTurn]) -> bool:
    """Whether a recorded reply makes up most of the report, as a checker's verdict does not."""
    said = (text for turn in turns for text in turn.outputs if texts.carries(report, text))
    return any(2 * len(text) > len(texts.flattened(report)) for text in said)


def _goes_further(turns: Sequence[ModelTurn], report: str) -> bool:
    """Whether an agent's record ends on a tool call, and the report is more than its result."""
    last = turns[-1]
    results = [call.response.text for call in last.domain_calls if call.response]
    # Code may compute the report, and a tool of its own may carry it.
    if not results or last.indirect or not all(ask.tool and ask.call.id for ask in last.asks):
        return False
    shown = " ".join(message.text for message in last.messages)
    value = texts.structure(report)
    parts = report.splitlines() if value is None else texts.values(value)
    if any(texts.carries(report, text) for text in (*results, *last.outputs)):
        # A framework may hand the bare result back, or a model may have put it into a sentence.
        around = (part for part in parts if any(texts.carries(part, text) for text in results))
        known = " ".join([shown, last.text, *results])
        prose = (found[0] for part in around for found in _PROSE.finditer(texts.unescaped(part)))
        return len(turns) == 1 and not all(texts.holds(known, words) for words in prose)
    # A limit on steps ends an agent so too, but its message knows nothing of the last result.
    unseen = texts.terms(" ".join(results)) - texts.terms(shown)
    return len(turns) == 1 or not unseen.isdisjoint(texts.terms(report))
