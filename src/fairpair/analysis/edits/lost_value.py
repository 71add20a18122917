"""Edits that pass on what a parent knew and its worker was not told."""

from collections.abc import Iterator

from fairpair.analysis.edits.edit import Edit
from fairpair.analysis.edits.spawn_text import spawn_text
from fairpair.analysis.edits.undone import Undone, seen_by, worker_holds
from fairpair.analysis.texts import quoted, terms

_LONGEST_MESSAGE = 2000
_MOST_MESSAGES = 2  # tried for one spawn


def lost_value(undone: Undone) -> Iterator[Edit]:
    """Add one value that a needed call takes to the goal of a worker that had the tool."""
    later = {event for event, _ in undone.said if event}
    for loss in undone.losses:
        text, note = spawn_text(undone.facts, loss.spawn), quoted(loss.value, _LONGEST_MESSAGE)
        if text and (reply := text.with_note(f"({loss.key}: {note})")):
            yield Edit(
                cause="lost_user_message" if loss.event in later else "handoff_loss",
                event=text.call.replied,
                reply=reply,
                change=f"The goal also gives {loss.key} = {quoted(loss.value)}.",
                remedy="passing {} to workers",
                subject=loss.key,
                uses=loss.need.source,
            )


def lost_message(undone: Undone) -> Iterator[Edit]:
    """Add one message of the user's, or one earlier report, to a goal. It needs no solution."""
    facts, from_user = undone.facts, dict(undone.said)
    spawns = [spawn for spawn in facts.team.spawns if spawn.workers]
    charged = [s for s in spawns if any(worker_holds(s, need.tool) for need in undone.needs)]
    # Where the solution gives every argument, `lost_value` finds what a report should have carried.
    known = undone.needs and all(need.whole for need in undone.needs)
    reports = set() if known else {spawn.result for spawn in spawns}
    for spawn in charged if undone.needs else spawns[::-1]:
        if not (text := spawn_text(facts, spawn)):
            continue
        told = terms("\n".join(seen for _, seen in seen_by(spawn)))
        untold = [
            (event, message)
            for event, message in undone.held(spawn)
            if (event in from_user or message in reports)
            and len(message) <= _LONGEST_MESSAGE
            and terms(message) - told
        ]
        # What the user said last comes first.
        untold.sort(key=lambda item: (item[0] not in from_user, -item[0]))
        for event, message in untold[:_MOST_MESSAGES]:
            source = "the user’s own words" if event in from_user else "an earlier worker’s report"
            label = "The user said" if event in from_user else "An earlier worker reported"
            if reply := text.with_note(f"({label}: {' '.join(message.split())})"):
                yield Edit(
                    cause="lost_user_message" if event and event in from_user else "handoff_loss",
                    event=text.call.replied,
                    reply=reply,
                    change=f"The goal also gives {source}: {quoted(message)}",
                    remedy="passing {} to workers",
                    subject=source,
                    guess=True,
                )
