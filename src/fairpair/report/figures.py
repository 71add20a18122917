"""Figures as every format shows them. None, NaN and infinity all read `unknown`."""

import math
from collections.abc import Callable, Sequence
from typing import TypeGuard

from fairpair.results.statistics import ALPHA
from fairpair.results.summary import Interval, Summary

UNKNOWN = "unknown"
Format = Callable[[float | None], str]


def known(value: float | None) -> TypeGuard[float]:
    """Whether the value is a finite number."""
    return value is not None and math.isfinite(value)


def number(value: float | None) -> str:
    """Format a number: whole from 100 up, and to about three digits below that."""
    if not known(value):
        return UNKNOWN
    if abs(value) >= 100 or value == int(value):
        return f"{round(value):,}"
    decimals = 2 - math.floor(math.log10(abs(value)))
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def signed(value: float | None) -> str:
    """Format a number with its plus or minus sign."""
    if not known(value) or value == 0:
        return number(value)
    return ("+" if value > 0 else "−") + number(abs(value))


def percent(share: float | None) -> str:
    """Format a share as a percentage. Only none is 0%, and only all is 100%."""
    if not known(share):
        return UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def points(difference: float | None) -> str:
    """Format a difference of two shares in percentage points."""
    if not known(difference):
        return UNKNOWN
    return signed(round(difference * 100, 1) or round(difference * 100, 3))


def ratio(value: float | None) -> str:
    """Format a ratio, as in `1.50×`."""
    if not known(value):
        return UNKNOWN
    return f"{value:.2f}×" if 0.01 <= value < 10 else f"{number(value)}×"


def p_value(value: float | None) -> str:
    """Format a p-value, down to `<0.001`."""
    if not known(value):
        return UNKNOWN
    return "<0.001" if value < 0.001 else number(value)


def bounds(estimate: Interval, form: Format) -> str:
    """Format the two ends of an interval, as in `1 to 3`."""
    if not (known(estimate.low) and known(estimate.high)):
        return "no interval"
    return f"{form(estimate.low)} to {form(estimate.high)}"


def interval(estimate: Interval, form: Format, unit: str = "") -> str:
    """Format an estimate with its interval, as in `2 (1 to 3)`."""
    if not known(estimate.value):
        return UNKNOWN
    return f"{form(estimate.value)}{unit} ({bounds(estimate, form)})"


def tokens(total: int | None, at_least: int = 0) -> str:
    """Format a total of tokens, or what is known of an unknown one."""
    if total is None and at_least:
        return f"{UNKNOWN} (at least {at_least:,})"
    return number(total)


def share(passed: int, of: int) -> str:
    """Format a part of a whole, as in `1/4 (25%)`."""
    return f"{passed:,}/{of:,} ({percent(passed / of)})" if of else "n/a"


def count(amount: int, noun: str) -> str:
    """Format an amount with its noun, as in `1 pair` or `2 pairs`."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(names: Sequence[str], most: int = 12) -> str:
    """Join the first names with commas, and count the rest."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def level(summary: Summary) -> str:
    """Return the confidence of a run's intervals, which is above 95% if it was looked at often."""
    return f"{100 * (1 - (summary.look.alpha if summary.look else ALPHA)):.4g}%"
