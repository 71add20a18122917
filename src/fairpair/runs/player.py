"""Plays, stores and scores one episode of a run."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import length_hint

import attrs

from fairpair.analysis.scores import EpisodeScore
from fairpair.episode.stack import Stack
from fairpair.events import Started, dump_log
from fairpair.recorder.recording import Halt
from fairpair.runs.preflight import user_classes
from fairpair.runs.schedule import Slot
from fairpair.runs.tally import scored
from fairpair.store.run_folder import new_attempt
from fairpair.system.errors import StoreError, WorldError

# How many of the first episodes that may write also test the reset. Each costs two more starts.
_RESET_TESTS = 4


@attrs.frozen
class Played:
    """An episode's score, with its log if this process could not store that."""

    score: EpisodeScore
    unstored: bytes | None = None


class _TellingHalt(Halt):
    """Passes its reason on at once, for the episodes of other processes."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        super().__init__()
        self._tell = tell

    def stop_all(self, reason: str) -> None:
        is_first = self.reason is None
        super().stop_all(reason)
        if is_first:
            self._tell(reason)


class Player:
    """Plays episodes on a started stack, and hands each log to `store` with its name.

    With no `store`, each log is returned. `on_halt` is called on the stack's event loop.
    """

    def __init__(
        self,
        stack: Stack,
        store: Callable[[str, bytes], None] | None,
        *,
        tests_reset: bool = True,
        on_halt: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._stack = stack
        self._store = store
        self._halt = _TellingHalt(on_halt)
        self.classes = user_classes(stack.cohort)
        self._cases = {case.id: case for case in stack.cases}
        needed = tests_reset and not stack.cohort.world.digest_tool
        self._reset_tests = iter(range(_RESET_TESTS if needed else 0))

    @property
    def halted(self) -> bool:
        """Whether a refusal or `halt` has ended its episodes."""
        return self._halt.reason is not None

    def halt(self, reason: str) -> None:
        """End the episodes that are running, and any that start later."""
        self._stack.runner.halt(self._halt, reason)

    def would_test_reset(self, slot: Slot) -> bool:
        """Whether the episode would also test the world's reset, if it were played here now."""
        may_write = self._cases[slot.case].effect in ("write", None)
        return may_write and length_hint(self._reset_tests) > 0

    def play(self, slot: Slot, last_try: bool) -> Played:
        """Play one episode. Raises WorldError if the world does not start, unless `last_try`."""
        episode = self._stack.episode(self._cases[slot.case], slot.mode, slot.trial)
        testing = self.would_test_reset(slot) and next(self._reset_tests, None) is not None
        episode = replace(episode, halt=self._halt, test_reset=testing)
        try:
            events = self._stack.runner.run(episode)
        except WorldError as error:
            if not last_try:
                raise
            events = self._stack.runner.unstarted(episode, error)
        if isinstance(events[0], Started) and events[0].state_digest is not None:
            self._reset_tests = iter(range(0))
        attempt = new_attempt(*slot)
        unstored = self.store(attempt, dump_log(events))
        return Played(scored(events, attempt, self.classes), unstored)

    def store_unrecorded(self, slot: Slot) -> None:
        """Store a lost attempt for an episode whose process died, so that its replay is counted."""
        assert self._store is not None
        episode = self._stack.episode(self._cases[slot.case], slot.mode, slot.trial)
        self._store(new_attempt(*slot), dump_log(self._stack.runner.unrecorded(episode)))

    def store(self, attempt: str, data: bytes) -> bytes | None:
        """Store an attempt's log, or return it if that cannot be done here."""
        if self._store:
            with suppress(StoreError):
                self._store(attempt, data)
                return None
        return data
