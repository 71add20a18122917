"""Tests a reset around one episode, for a world that has no digest of its state.

A fresh session is looked at before the episode and another after it. Only tools that read are
called, and the episode's own session is not touched until its verdict is in.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from fairpair.analysis.timeline import Timeline
from fairpair.episode import world_calls
from fairpair.events import Event, ResetTested, Started, Tool
from fairpair.spec.mcp_config import all_servers
from fairpair.spec.world import WorldSpec
from fairpair.system import globs, jsontext
from fairpair.system.errors import WorldError
from fairpair.system.folders import without_episode_folder
from fairpair.worlds import Session, World
from fairpair.worlds.verdicts import read_verdict

_MOST_READS = 10
# A clock that ticks once in the episode would look like a change that outlived the reset.
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d(:\d\d)?(\.\d+)?|\b1\d{9}(\d{3})?(\.\d+)?\b")

# The results of calls, by tool and arguments as JSON.
Reads = dict[tuple[str, str], str]


class ResetTest:
    """Making one looks at a fresh session. Raises WorldError if the world does not start."""

    def __init__(self, world: World, spec: WorldSpec, started: Started) -> None:
        self.applies = False  # With a digest, each pair's starts are compared instead.
        self._world = world
        self._spec = spec
        self._started = started
        self._before: Reads = {}
        self._after: Reads = {}
        self._passed_before: bool | None = None
        with self._fresh_session() as session, suppress(Exception):
            if world_calls.within(spec.startup_seconds, session.digest) is not None:
                return
            self.applies = True
            tools = world_calls.within(spec.startup_seconds, session.tools)
            plain = [t.name for t in tools if self._only_reads(t) and not t.schema.get("required")]
            self._before = self._read(session, [(name, "{}") for name in plain[:_MOST_READS]])
            self._passed_before = self._passes(session)

    def see_end(self, session: Session, events: Sequence[Event]) -> None:
        """Look at the state that the episode left, also as the agent did before it wrote."""
        timeline = Timeline(events)
        for call in timeline.domain_calls:
            if timeline.mutates(call) is not False:
                break
            if call.response and call.succeeded and len(self._before) < 2 * _MOST_READS:
                key = call.request.name, jsontext.dumps(call.request.arguments)
                self._before.setdefault(key, _steady(call.response.text))
        self._after = self._read(session, list(self._before))

    def finish(self, t: float) -> ResetTested:
        """Look at another fresh session, and return what the reset left behind."""
        changed = [key for key, text in self._after.items() if text != self._before[key]]
        again: Reads = {}
        passed_after = None
        with suppress(WorldError), self._fresh_session() as session:
            again, passed_after = self._read(session, changed), self._passes(session)
        servers = all_servers(self._spec, self._world.folder).values()
        return ResetTested(
            t=t,
            undone=tuple({key[0]: None for key in again if again[key] == self._before[key]}),
            kept=tuple({key[0]: None for key in again if again[key] == self._after[key]}),
            passed_before=self._passed_before,
            passed_after=passed_after,
            state_lasts=bool(self._spec.reset) or any(s.reset or s.url for s in servers),
        )

    @contextmanager
    def _fresh_session(self) -> Iterator[Session]:
        case = self._started.case
        with world_calls.blamed(f"the world did not start for case {case.id}"):
            session = world_calls.within(self._spec.startup_seconds, lambda: self._world.open(case))
        try:
            yield session
        finally:
            world_calls.close(session)

    def _only_reads(self, tool: Tool) -> bool:
        if any(globs.matches_in_any_case(name, self._started.denied_tools) for name in tool.names):
            return False
        if self._spec.write_tools is None:
            return tool.read_only is True
        # `write_tools` speaks only of the pack.
        in_pack = self._spec.wants(tool.names)
        return in_pack and not globs.matches(tool.name, self._spec.write_tools)

    def _read(self, session: Session, calls: Sequence[tuple[str, str]]) -> Reads:
        def read_all() -> Reads:
            results = {key: session.call(key[0], jsontext.loads(key[1])) for key in calls}
            return {key: _steady(result.text) for key, result in results.items()}

        with suppress(Exception):  # A read that fails shows nothing.
            return world_calls.within(self._spec.startup_seconds, read_all)
        return {}

    def _passes(self, session: Session) -> bool | None:
        """Whether the judge passes a state that no agent has touched."""
        if not self._started.judge_by_expectations and not self._started.case.needs_no_action:
            seconds = self._spec.judge.seconds if self._spec.judge else self._spec.startup_seconds
            with suppress(Exception):
                return read_verdict(
                    world_calls.within(seconds, lambda: session.judge_with_messages("", [], []))
                ).success
        return None


def _steady(text: str) -> str:
    return _CLOCK.sub("", without_episode_folder(text))
