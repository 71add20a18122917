"""The data behind the page's list of pairs: the pairs and the timelines that fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from fairpair.analysis.scores import EpisodeScore
from fairpair.events import Event
from fairpair.report import escape, figures, headline
from fairpair.report.explanations import Explained
from fairpair.report.pairs import OUTCOMES, ListedPair, by_variety, status
from fairpair.results.summary import Summary
from fairpair.system.errors import FairpairError
from fairpair.system.limits import MIB

EventsOf = Callable[[EpisodeScore], list[Event]]

MOST_LISTED = 10_000  # pairs; more would make the page slow to open
MOST_TIMELINES = 300  # each is a read from the store
TIMELINE_BYTES = 6 * MIB
_MOST_UNREADABLE = 5  # then the store is taken to be down
_LONGEST_REASON = 240


@dataclass(frozen=True, slots=True)
class Explorer:
    """JSON for script elements. Each timeline has its own, so none is parsed until it is opened."""

    listing: Markup
    timelines: list[Markup]
    episodes: int
    unlisted: int  # pairs
    unreadable: int


def explorer(
    summary: Summary,
    pairs: Sequence[ListedPair],
    events_of: EventsOf,
    explained: Explained | None = None,
) -> Explorer:
    """Return the listing of the pairs, and as many timelines as fit in the page."""
    measured = not headline.withheld(summary)
    priced = headline.spend_basis(summary) == "cost"
    measures = [*["cost"] * priced, "tokens", "seconds"] if measured else []
    explained, total = explained or Explained(), len(pairs)
    linked = set(explained.featured)
    chosen = sorted(by_variety(pairs), key=lambda p: linked.isdisjoint(s.key for s in p.episodes))
    listed = set(chosen[:MOST_LISTED])
    pairs = [pair for pair in pairs if pair in listed]
    timelines, unreadable = _timelines(chosen[:MOST_LISTED], events_of, measured, explained)
    places = {key: place for place, key in enumerate(timelines)}
    texts: dict[str, int] = {}

    def shared(text: str | None) -> int | None:
        return None if text is None else texts.setdefault(escape.printable(text), len(texts))

    def side(mode: str, score: EpisodeScore | None) -> list[object]:
        if score is None:
            return [shared(mode), None, None, shared(status(score))]
        found: list[object] = [shared(mode), shared(score.log), places.get(score.key)]
        if not measured:  # Even a side's classes would let a reader count its passes.
            return found
        spent, failures = (getattr(score.tax, name) for name in measures), score.failures
        return [
            *found,
            shared(status(score)),
            [round(value, 9) if figures.known(value) else None for value in spent],
            [shared(failure.name) for failure in failures],
            shared(escape.clip(failures[0].reason, _LONGEST_REASON) if failures else None),
        ]

    rows = [
        [
            shared(pair.case),
            pair.trial,
            shared(pair.episodes[0].level),
            pair.outcome,
            [shared(check) for check in pair.failed_checks],
            [
                shared(name)
                for name in sorted({s.failure_class or "" for s in pair.episodes} - {""})
            ],
            [side(mode, score) for mode, score in pair.sides.items()],
        ]
        # Whatever the filter, its first rows then have timelines.
        for pair in sorted(pairs, key=lambda p: any(s.key not in places for s in p.episodes))
    ]
    listing = {
        "run": escape.printable(summary.run),
        "outcomes": OUTCOMES if measured else {},
        "measures": measures,
        "texts": list(texts),
        "pairs": rows,
    }
    return Explorer(
        listing=Markup(escape.script_json(listing)),
        timelines=[Markup(text) for text in timelines.values()],
        episodes=len({score.key for pair in pairs for score in pair.episodes}),
        unlisted=total - len(pairs),
        unreadable=unreadable,
    )


def _timelines(
    pairs: Sequence[ListedPair], events_of: EventsOf, measured: bool, explained: Explained
) -> tuple[dict[tuple[str, str, int], str], int]:
    found: dict[tuple[str, str, int], str] = {}
    unreadable: set[tuple[str, str, int]] = set()
    size = 0
    for pair in pairs:
        wanted = [s for s in pair.episodes if s.key not in found and s.key not in unreadable]
        full = len(found) + len(wanted) > MOST_TIMELINES or size >= TIMELINE_BYTES
        if full or len(unreadable) >= _MOST_UNREADABLE:
            break
        for score in wanted:
            try:
                events = events_of(score)
            except (OSError, ValueError, FairpairError):
                unreadable.add(score.key)  # The verdict does not need this log; the page says so.
                continue
            found[score.key] = escape.script_json(explained.timeline(score, events, measured))
            size += len(found[score.key].encode())
    return found, len(unreadable)
