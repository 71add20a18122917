"""The cohort's `[decision]` table."""

import math
from typing import Literal, cast

from pydantic import Field, field_validator

from fairpair.spec.case import Spec

DecisionMetric = Literal["success", "partial_credit"]


class DecisionSpec(Spec):
    """When a mode should ship in place of the baseline."""

    margin: float = Field(default=0.05, ge=0, lt=1)
    """The largest loss of success that you accept in return for a saving, such as 0.05 for five
    points."""
    max_cost_ratio: Literal[False] | float = 1.5
    """The most that a better mode may cost, as a multiple of the baseline's cost, or `false` for no
    limit. With no prices, tokens are compared."""
    stop_early: bool = False
    """Examine the results at a few planned points, and stop once the rest of the run would tell
    little."""
    metric: DecisionMetric = "success"
    """`partial_credit` decides on the judge's `pass_percentage`."""

    @field_validator("max_cost_ratio", mode="before")
    @classmethod
    def _a_ratio_or_false(cls, value: object) -> object:
        """Pydantic would take 0 for `false`, which lifts the limit."""
        if value is False or (type(value) in (int, float) and 1 <= cast(float, value) < math.inf):
            return value
        raise ValueError("give a ratio of at least 1, such as 1.5, or false for no limit")
