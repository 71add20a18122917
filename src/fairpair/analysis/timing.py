"""Whether an episode's seconds are sure enough to show."""

from fairpair.events import Ended

TOLERANCE = 0.05
_NEGLIGIBLE_SECONDS = 0.25


def is_unsure(ended: Ended) -> bool:
    """Whether delays that could not be taken off may have changed its seconds by too much."""
    allowed = max(TOLERANCE * (ended.seconds or 0.0), _NEGLIGIBLE_SECONDS)
    return (ended.unsure_seconds or 0.0) > allowed
