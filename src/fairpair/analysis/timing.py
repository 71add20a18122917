"""Whether an episode's seconds are sure enough to show."""

from fairpair.events import Ended

TOLERANCE = 0.05
_NEGLIGIBLE_SECONDS = 0.1
# An episode this short is mostly a rehearsal on an instant model, and any load would hide its time.
_SHORT_SECONDS, _NEGLIGIBLE_IF_SHORT = 1.0, 0.25


def is_unsure(ended: Ended) -> bool:
    """Whether delays that could not be taken off may have changed its seconds by too much."""
    seconds = ended.seconds or 0.0
    least = _NEGLIGIBLE_IF_SHORT if seconds < _SHORT_SECONDS else _NEGLIGIBLE_SECONDS
    return (ended.unsure_seconds or 0.0) > max(TOLERANCE * seconds, least)
