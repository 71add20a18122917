"""Calls that a service makes after its answer: waiting for them, and knowing those that we missed.

No protocol says when a service has finished such work, so silence has to stand for it.
"""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fairpair.analysis import texts
from fairpair.events import Event, Message, ModelRequest, ModelResponse, ToolResponse, UserTurn
from fairpair.recorder.recording import Recording

FIRST_WATCH_SECONDS = 5.0
LEAST_SECONDS = 1.0
_MOST_SECONDS = 30.0
_POLL_SECONDS = 0.02
_EPISODES_KNOWN = 8
_WORDS = 4  # A shorter text may recur by chance.


@dataclass
class QuietWindow:
    """What one mode's service has shown of its pauses. `fixed` is its `quiet_seconds`."""

    fixed: float | None
    longest: float = 0.0  # pause that a call followed
    # Why its counts cannot be trusted, until an episode's log takes that up.
    missed: list[str] = field(default_factory=list)
    _watched: set[bool] = field(default_factory=set)

    def window(self, probing: bool) -> float:
        """Return the pause that ends an episode. The probe may not set off every late call."""
        least = LEAST_SECONDS if probing in self._watched else FIRST_WATCH_SECONDS
        return self.fixed or min(max(least, 2 * self.longest), _MOST_SECONDS)

    async def wait_for_quiet(
        self, recording: Recording, probing: bool, since: float | None = None
    ) -> None:
        """Return once nothing is in flight, and nothing has been for a window after `since`."""
        window, since = self.window(probing), since or recording.now()
        idle = 0.0
        while idle < window:
            await asyncio.sleep(_POLL_SECONDS)
            if recording.busy or recording.last_call > since:
                self.longest = max(self.longest, idle)
                window, since = max(window, self.window(probing)), recording.now()
            idle = recording.now() - since
        self._watched.add(probing)


class EarlierEpisodes:
    """Texts that arose in a process's last episodes, by which their late calls are known."""

    def __init__(self) -> None:
        self._marks: deque[tuple[str, set[str]]] = deque(maxlen=_EPISODES_KNOWN)

    def add(self, recording: Recording) -> None:
        """Keep an episode's instruction, and what its models said that no prompt had held."""
        case = recording.started.case
        marks, shown = set(_asked(recording)), dict[Message, str]()
        for event in recording.events():
            if isinstance(event, ModelRequest):
                shown |= {m: texts.wording(m.text) for m in event.messages if m not in shown}
            elif isinstance(event, ModelResponse) and event.message:
                said = texts.wording(event.message.text)
                if not any(said in text for text in shown.values()):
                    marks.add(said)
                marks.update(_call_ids(event.message))
        distinct = {mark for mark in marks if mark.count(" ") > _WORDS or mark.startswith("#")}
        self._marks.append((case.id, distinct))

    def continued_by(self, messages: Sequence[Message], recording: Recording) -> str | None:
        """Return the earlier case that a request is about, if it is not about this episode's.

        One that holds both is a memory, which the gate looks for elsewhere.
        """
        asked = _asked(recording)
        is_own = asked and any(asked[0] in texts.wording(m.text) for m in messages)
        if not self._marks or is_own:
            return None
        # A system prompt may have any case as an example.
        held = "\n".join(_marked(m) for m in messages if m.speaker != "system")
        found = [(case, mark) for case, marks in self._marks for mark in marks if mark in held]
        own = "\n".join([*asked, *_arisen(recording.events())]) if found else ""
        return next((case for case, mark in reversed(found) if mark not in own), None)


def _asked(recording: Recording) -> list[str]:
    """The user's messages so far."""
    turns = [event.text for event in recording.events() if isinstance(event, UserTurn)]
    return list(map(texts.wording, turns or recording.started.case.written_messages[:1]))


def _call_ids(message: Message) -> list[str]:
    return [f"#{call.id}#" for call in message.tool_calls if call.id]


def _marked(message: Message) -> str:
    return "".join([texts.wording(message.text), *_call_ids(message)])


def _arisen(events: Iterable[Event]) -> Iterable[str]:
    for event in events:
        if isinstance(event, ModelResponse) and event.message:
            yield _marked(event.message) + texts.wording(texts.said(event.message))
        elif isinstance(event, ToolResponse):
            yield texts.wording(event.text)
