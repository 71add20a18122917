"""What the harness and a busy machine add to an episode's time. See docs/time.md."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

Span = tuple[float, float]  # in `time.monotonic`
Peer = Literal["provider", "world"]

# An arrival that the kernel did not date waits for about this many turns of the event loop.
_TURNS = 3
_HANDSHAKE_ARRIVALS = 2  # one for TCP, and one for TLS
_UNREAD_WAITS = 3  # as a multiple of those that were read


@dataclass(frozen=True, slots=True)
class Timing:
    """An episode's own seconds, those that were taken off, and how far the first may be out."""

    seconds: float = 0.0
    harness: float = 0.0
    unsure: float = 0.0


@dataclass(slots=True)
class CpuWait:
    """The seconds for which some processes ran, and for which they waited for a core."""

    ran: float = 0.0
    longest: float = 0.0  # of any one thread, which is taken to hold up the rest
    total: float = 0.0

    def within(self, seconds: float) -> tuple[float, float]:
        """Return how much of their `seconds` at work was waiting, and how much more may be."""
        # Threads that only wait for each other are as slow on an idle machine.
        sure = min(self.longest, max(seconds - self.ran, 0.0))
        # A thread's last waits end with it unread, so the time that is left may be more of them.
        unread = min(max(seconds - self.ran - sure, 0.0), _UNREAD_WAITS * self.total)
        return sure, min(self.total + unread, seconds) - sure


@dataclass(slots=True)
class PeerWait:
    """A wait for a provider or a world. Whoever knows when the peer had the call fills that in."""

    peer: Peer
    began: float
    ended: float | None = None
    sent: float | None = None
    answered: float | None = None
    connected: bool = False  # It began with a handshake, whose steps have no times of arrival.

    def at_peer(self, now: float) -> Span:
        """Return the part of the wait that is not known to be ours."""
        ended = self.ended or now
        sent = min(max(self.sent or self.began, self.began), ended)
        return sent, max(min(self.answered or ended, ended), sent) if self.ended else now


@dataclass(slots=True)
class _Served:
    arrived: float
    seen: float
    dated: bool
    done: float | None = None
    wait: PeerWait | None = None


_request: ContextVar[_Served | None] = ContextVar("request", default=None)


@contextmanager
def waiting_for(peer: Peer) -> Iterator[PeerWait]:
    """Mark the part of the request being served in which a provider or a world is at work.

    A second block, such as the one that reads a stream to its end, prolongs the first.
    """
    request = _request.get() or _Served(0.0, 0.0, False)
    if wait := request.wait:
        wait.sent, wait.ended, wait.answered = wait.sent or wait.began, None, None
    else:
        wait = request.wait = PeerWait(peer, time.monotonic())
    try:
        yield wait
    finally:
        wait.ended = time.monotonic()


def current_wait() -> PeerWait | None:
    """Return the wait that the request being served is in, if any."""
    request = _request.get()
    return request.wait if request and request.wait and not request.wait.ended else None


def note_request(wait: PeerWait | None) -> None:
    """Note that a request has just left for the peer. An earlier answer no longer ends the wait."""
    if wait and not wait.ended:
        wait.sent, wait.answered = wait.sent or time.monotonic(), None


def note_done() -> None:
    """Note that the request being served waits for us no longer, though it stays open."""
    if request := _request.get():
        request.done = time.monotonic()


class Delays:
    """Keeps the times of an episode's requests, and works out which part of them was ours."""

    def __init__(self) -> None:
        self.agent_is_ours = False  # A built-in agent's work between two calls is the harness's.
        self.agent_cpu, self.world_cpu = CpuWait(), CpuWait()
        self._requests: list[_Served] = []
        self._last_reply: float | None = None
        self._lateness = self._worst_lateness = 0.0
        self._wakes = 0

    @contextmanager
    def serving(self, arrived: float | None) -> Iterator[None]:
        """Mark the serving of a request, with the time at which it reached us if that is known."""
        now = time.monotonic()
        arrived = (self._last_reply or now) if self.agent_is_ours else arrived
        self._requests.append(request := _Served(arrived or now, now, arrived is not None))
        token = _request.set(request)
        try:
            yield
        finally:
            _request.reset(token)
            self._last_reply = time.monotonic()
            request.done = request.done or self._last_reply

    def completed(self, arrived: float | None) -> None:
        """Date the request being served by the end of its body, which came after its head."""
        if (request := _request.get()) and not self.agent_is_ours:
            request.seen = time.monotonic()
            # Its sender may have been waiting for us to read, so it counts as undated.
            request.arrived, request.dated = arrived or request.seen, False

    def woke_late(self, seconds: float) -> None:
        """Note how late a timer fired. The mean stands in for delays that cannot be dated."""
        self._lateness += seconds
        self._worst_lateness = max(self._worst_lateness, seconds)
        self._wakes += 1

    def timing(self, started: float, pauses: Iterable[Span]) -> Timing:
        """Return the episode's time from `started` until now, outside the `pauses`."""
        now = time.monotonic()
        spans = [*(("paused", pause) for pause in pauses), *self._spans(now)]
        total = ours = unsure = at_agent = at_world = 0.0
        for seconds, active in _stretches(spans, started, now):
            if active["paused"]:
                continue
            total += seconds
            at_peers = active["provider"] + active["world"]
            if not (active["ours"] or at_peers):
                at_agent += seconds
                continue
            # Of calls that run side by side, any one may be the one that the episode waits for.
            share = seconds * active["ours"] / (active["ours"] + at_peers)
            ours += share
            unsure += share if at_peers else 0.0
            at_world += (seconds - share) if active["world"] else 0.0
        agent = (at_agent, 0.0) if self.agent_is_ours else self.agent_cpu.within(at_agent)
        world = self.world_cpu.within(at_world)
        ours += agent[0] + world[0]
        unsure += agent[1] + world[1] + self._undated(now, at_agent)
        return Timing(max(total - ours, 0.0), ours, unsure)

    def _spans(self, now: float) -> Iterator[tuple[str, Span]]:
        for request in self._requests:
            if request.wait:
                sent, answered = request.wait.at_peer(now)
                yield "ours", (request.arrived, sent)
                yield request.wait.peer, (sent, answered)
                yield "ours", (answered, request.done or now)
            else:  # It may be a stream of notifications, which stays open and delays nothing.
                yield "ours", (request.arrived, request.seen)

    def _undated(self, now: float, at_agent: float) -> float:
        """A bound on how late we saw what has no time of arrival, the agent's end included."""
        late = _TURNS * self._lateness / max(self._wakes, 1)
        # Stalls come in bursts, and the one that hides the agent's end may be the longest.
        end = min(max(late, self._worst_lateness), now - (self._last_reply or now))
        unseen = end + late * sum(not request.dated for request in self._requests)
        bound = 0.0 if self.agent_is_ours else min(unseen, at_agent)
        for wait in filter(None, (request.wait for request in self._requests)):
            sent, answered = wait.at_peer(now)
            undated = (not wait.answered) + _HANDSHAKE_ARRIVALS * wait.connected
            bound += min(late * undated, answered - sent)
        return bound


def _stretches(
    spans: Sequence[tuple[str, Span]], start: float, end: float
) -> Iterator[tuple[float, Counter[str]]]:
    """Cut the time at every span's ends, and yield each length with the spans open in it."""
    edges = [(start, "", 0), (end, "", 0)]
    for kind, (since, until) in spans:
        if (since := max(since, start)) < (until := min(until, end)):
            edges += [(since, kind, 1), (until, kind, -1)]
    active: Counter[str] = Counter()
    for (at, kind, step), (following, _, _) in pairwise(sorted(edges)):
        active[kind] += step
        if following > at:
            yield following - at, active
