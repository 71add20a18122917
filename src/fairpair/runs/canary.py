"""The canary, which is a run's first two cases: its stop rule, and what it says of the rest."""

import logging
from statistics import fmean

from fairpair.analysis.scores import EpisodeScore
from fairpair.report import figures
from fairpair.report.escape import one_line
from fairpair.results.mode_checks import proven_faults
from fairpair.runs.schedule import Round
from fairpair.runs.state import RunState

log = logging.getLogger(__name__)


def found_a_fault(state: RunState, upcoming: Round) -> str | None:
    """Stop after the canary if its episodes prove a wiring fault."""
    faults = [] if upcoming in state.canary else proven_faults(_scores(state), state.probe)
    return f"the canary fails {', '.join(faults)}." if faults else None


def log_outlook(state: RunState, concurrency: int) -> None:
    """Log what the rest of the run will spend, or that infrastructure lost the canary."""
    scores, modes = _scores(state), [slot.mode for slot in state.missing(state.rest)]
    if state.stopped or not modes or proven_faults(scores, state.probe):
        return
    if scores and all(score.outcome.lost for score in scores):
        log.warning(
            "Every episode so far was lost to infrastructure: %s\n"
            "The run goes on in case that passes. To mend it first, press Ctrl-C.",
            one_line(scores[0].failures[0].reason),
        )
        return
    scores = state.tally.scores()
    tokens, cost, seconds = (
        _estimate(scores, modes, name) for name in ("paid_tokens", "paid_cost", "paid_seconds")
    )
    parts = ["an unknown number of tokens" if tokens is None else f"about {tokens:,.0f} tokens"]
    if cost:
        parts.append(f"a cost of {figures.number(cost)}")
    if seconds and (minutes := round(seconds / concurrency / 60)):
        parts.append(f"{minutes:,} min")
    label = " (scripted model)" if any(score.scripted for score in scores) else ""
    rest = figures.count(len(modes), "episode")
    sooner = " The run may stop sooner." if len(set(state.looks.values())) > 1 else ""
    log.info("Estimate for the other %s%s: %s.%s", rest, label, ", ".join(parts), sooner)


def _scores(state: RunState) -> list[EpisodeScore]:
    counted = state.tally.counted
    return [counted[slot] for slots in state.canary for slot in slots if slot in counted]


def _estimate(scores: list[EpisodeScore], modes: list[str], metric: str) -> float | None:
    """The metric's total over one episode for each item of `modes`, at that mode's mean."""
    means = {}
    for mode in set(modes):
        values = (getattr(s.tax, metric) for s in scores if s.mode == mode and not s.outcome.lost)
        if not (known := [value for value in values if value is not None]):
            return None
        means[mode] = fmean(known)
    return sum(means[mode] for mode in modes)
