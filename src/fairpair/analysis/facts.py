"""What the outcome, the axes and the classes all ask of an episode, worked out once."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairpair.analysis.mentions import Mentions, atoms
from fairpair.analysis.team import Member, Team
from fairpair.analysis.texts import leaves, quoted
from fairpair.analysis.timeline import McpCall, Timeline
from fairpair.events import Message, ToolResponse
from fairpair.spec.case import Case
from fairpair.system import globs

LOOP = 3
_ID_KEY = re.compile(r"(?i:(?:^|[_-])(?:uu)?ids?(?:_?[a-z\d])?)$|[a-z](?:Id|ID)s?$")
_ID_VALUE = re.compile(r"[A-Za-z]+_\d+")
_PREFIX = re.compile(r"[_.:/-]+")


@dataclass(frozen=True, slots=True)
class Attempt:
    """A call that an agent tried, whether or not it reached the world."""

    tool: str
    event: int


@dataclass(frozen=True, slots=True)
class InventedId:
    """An id in a call's arguments that the agent was never given."""

    call: McpCall
    key: str
    value: object

    def __str__(self) -> str:
        return (
            f"{self.call.tool} got {self.key} = {quoted(self.value)}, which is in no earlier "
            "result and not in the instruction."
        )


def needed_tools(case: Case) -> tuple[str, ...]:
    """Return the required tools, then the expected one unless it is among them."""
    if case.expected_tool and case.expected_tool not in case.required_tools:
        return (*case.required_tools, case.expected_tool)
    return case.required_tools


def planned_tools(case: Case) -> tuple[str, ...]:
    """Return the needed tools, then the others that the case's solution calls."""
    return tuple(dict.fromkeys([*needed_tools(case), *(s.tool for s in case.solution or ())]))


class Facts:
    """One episode's calls, measured against its case."""

    def __init__(self, timeline: Timeline, team: Team) -> None:
        self.timeline = timeline
        self.team = team
        self.case = timeline.case
        self.ended = timeline.ended
        self.transcript = timeline.transcript
        self.calls = timeline.domain_calls
        asks = (ask for agent in team.agents for ask in agent.asks)
        # A reply that came after the end is billed, but the agent never acted on it.
        self.asks = [ask for ask in asks if ask.model_call.replied <= timeline.ended_event]
        self.needed = needed_tools(self.case)
        # The tools that the case itself uses, such as a login that counts as a write.
        self.planned = set(planned_tools(self.case))
        self.called = Counter(call.tool for call in self.calls)
        self.trap = self.case.effect == "none"
        self.cut_short = self.ended.reason not in ("finished", "unknown")
        self.owner = {call: agent for agent in team.agents for call in agent.domain_calls}
        self._asked = {
            ask.domain_call: ask.model_call.replied for ask in self.asks if ask.domain_call
        }

    def decided(self, call: McpCall) -> int:
        """Return the event at which the call was decided. One reply's calls share it."""
        return self._asked.get(call, call.event)

    @cached_property
    def attempts(self) -> list[Attempt]:
        """Every call that was tried, in order."""
        made = [Attempt(c.tool, c.event) for c in (*self.calls, *self.timeline.refused_calls)]
        only_asked = (ask for ask in self.asks if not ask.domain_call)
        made += [Attempt(ask.tool or ask.call.name, ask.model_call.replied) for ask in only_asked]
        return sorted(made, key=lambda attempt: attempt.event)

    @cached_property
    def denied(self) -> list[Attempt]:
        """The attempts on tools that the cohort denies."""
        timeline = self.timeline
        refused = {c.event for c in timeline.refused_calls if c.request.refused == "denied"}
        removed = {name for c in timeline.model_calls for name in c.request.removed_tools}
        patterns = tuple(name.casefold() for name in timeline.started.denied_tools)
        return [
            attempt
            for attempt in self.attempts
            if attempt.event in refused
            or attempt.tool in removed
            or self._named(attempt.tool, patterns, fold=True)
        ]

    @cached_property
    def forbidden(self) -> list[Attempt]:
        """The attempts on tools that the case forbids."""
        return [a for a in self.attempts if self._named(a.tool, self.case.forbidden_tools)]

    def _named(self, tool: str, patterns: tuple[str, ...], fold: bool = False) -> bool:
        if not patterns:
            return False
        name = tool.casefold() if fold else tool
        if globs.matches(name, patterns):
            return True
        # A tool outside the pack cannot be matched back, but `mcp__shop__ask_user` is plain.
        renamed = tool not in self.timeline.pack and tool not in self.called
        return renamed and any(
            globs.matches(name[prefix.end() :], patterns)
            for prefix in _PREFIX.finditer(name[:200])
            if prefix[0] not in ("_", "-")
        )

    @cached_property
    def mutations(self) -> list[McpCall] | None:
        """The calls that changed the world; None if there are none only as far as we can tell."""
        # A call with no response was cut off by a stop, and may well have gone through.
        through = [call for call in self.calls if call.succeeded or call.response is None]
        kinds = [self.timeline.mutates(call) for call in through]
        found = [call for call, mutates in zip(through, kinds, strict=True) if mutates]
        return found if found or None not in kinds else None

    @property
    def worked(self) -> set[str]:
        """The tools of which a call succeeded, or may have with its result never shown."""
        return {call.tool for call in self.calls if call.succeeded or call.unshown}

    @property
    def wrote_nothing(self) -> bool:
        """Whether the case asks for a change, and it is known that none was made."""
        return self.case.effect == "write" and self.mutations == []

    @cached_property
    def results(self) -> list[tuple[int, str]]:
        """What the world and the agents' own tools answered. A worker's word is no result."""
        spawning = {spawn.ask for spawn in self.team.spawns}
        found = [(c.response_event or c.event, c.response.text) for c in self.calls if c.response]
        found += [(event, read.text) for event, read in self.timeline.reads]
        # The model may be shown more than the text, such as structured content.
        return found + [
            (ask.result_event or ask.model_call.replied, ask.result)
            for ask in self.asks
            if ask.result and ask not in spawning
        ]

    @cached_property
    def opening(self) -> list[tuple[int, Message]]:
        """The messages of the root's first request, which no model wrote, with its event."""
        first = (call for root in self.team.with_role("root") for call in root.model_calls[:1])
        return [(call.event, message) for call in first for message in call.request.messages]

    @cached_property
    def known(self) -> list[tuple[int, str]]:
        """All that an id or a figure may come from: the user, the prompt and results."""
        prompts = ((0, message.text) for _, message in self.opening if message.speaker == "system")
        return [*self.transcript.said, *prompts, *self.results]

    @cached_property
    def lasting_errors(self) -> list[tuple[McpCall, ToolResponse]]:
        """The answered calls of each tool since it last worked, with their responses."""
        worked = {call.tool: call.event for call in self.calls if call.succeeded}
        later = (call for call in self.calls if worked.get(call.tool, 0) < call.event)
        return [(call, call.response) for call in later if call.response]

    @cached_property
    def invented_ids(self) -> list[InventedId]:
        """The ids that were used before any prompt or result held them."""
        used = [InventedId(call, *item) for call in self.calls for item in self._ids(call)]
        if not used:
            return []
        # Without an earlier call's result, as in some traces, an id may have come from it.
        blind = min((c.event for c in self.calls if not c.response), default=None)
        if self.timeline.started.source == "recorder":
            blind = None
        known = Mentions(self.known)
        return [
            use
            for use in used
            if not known.before(use.value, use.call.event)
            and (blind is None or use.call.event <= blind)
        ]

    def _ids(self, call: McpCall) -> Iterator[tuple[str, object]]:
        tool = self.timeline.pack.get(call.tool)
        for key, value in leaves(call.arguments):
            if isinstance(value, bool) or not isinstance(value, str | int) or not atoms(value):
                continue
            # A call that writes may coin a name that only looks like an id.
            shaped = _ID_VALUE.fullmatch(str(value)) and self.timeline.mutates(call) is False
            if (_ID_KEY.search(key) or shaped) and not (tool and _offers(tool.schema, value)):
                yield key, value

    @cached_property
    def loop(self) -> list[Attempt]:
        """The first call that one agent made three times in one turn, with each repeat."""
        planned = Counter(_same(step.tool, step.args) for step in self.case.solution or ())
        repeats: dict[tuple[Member | None, int, str], list[Attempt]] = {}
        for agent, arguments, attempt in self._own_calls():
            turn = self.transcript.turn_at(attempt.event).number
            repeats.setdefault((agent, turn, _same(attempt.tool, arguments)), []).append(attempt)
        loops = (
            made
            for (*_, call), made in repeats.items()
            if len(made) >= max(LOOP, planned[call] + 1)
        )
        return min(loops, key=lambda made: made[LOOP - 1].event, default=[])

    def _own_calls(self) -> Iterator[tuple[Member | None, object, Attempt]]:
        """Calls that are known to be one agent's."""
        alone = self.timeline.started.shape != "planner"
        for call in self.calls:
            agent = None if alone else self.owner.get(call)
            if alone or (agent and agent.role != "unattributed"):
                yield agent, call.arguments, Attempt(call.tool, call.event)
        # A handoff's tool takes no task, so using it again is not the same call again.
        handoffs = self.timeline.started.delegation == "handoff"
        counted = set(self.asks) - {spawn.ask for spawn in self.team.spawns if handoffs}
        for agent in (*self.team.with_role("root"), *self.team.with_role("worker")):
            for ask in agent.asks:
                if not ask.domain_call and ask in counted:
                    attempt = Attempt(ask.tool or ask.call.name, ask.model_call.replied)
                    yield agent, ask.call.parsed() or ask.call.arguments, attempt


def _same(tool: str, arguments: object) -> str:
    return json.dumps([tool, arguments], sort_keys=True, default=str)


def _offers(schema: dict[str, Any], value: object) -> bool:
    return any(
        key in ("enum", "const", "default") and item == value for key, item in leaves(schema)
    )
