"""A forecast in sentences."""

import math
from collections.abc import Iterator

from fairpair.results.decision import sentences
from fairpair.runs.forecast.figures import Forecast, Guesses
from fairpair.spec.cohort import Cohort


def on_spend(found: Forecast, cohort: Cohort, guesses: Guesses) -> Iterator[str]:
    """Yield what the run will take, and which parts of that are unknown."""
    yield (
        f"{found.name} has {found.pairs:,} pairs for each comparison, in {found.units:,} "
        f"independent cases or scenarios, and {found.episodes:,} episodes in all."
    )
    source = {
        "last run": f"the last run, {found.run}",
        "rehearsal": "a rehearsal of some cases",
        "guesses": "your guesses",
    }[found.source]
    if found.source != "guesses" and (guesses.tokens or guesses.cost or guesses.seconds):
        source = f"your guesses and {source}"
    if spent := sentences.outlay(found.tokens, found.cost, found.hours):
        yield f"By {source}, expect {spent}{sentences.SCRIPTED * found.scripted}."
    for who, part in (("simulated user", found.user_tokens), ("grader", found.grader_tokens)):
        if spent and part:
            yield f"That includes the {who}'s {part:,} tokens."
        elif spent and part is None:
            yield f"That leaves out the {who}, whose spend is unknown before a first run."
    if found.tokens is None and found.cost is None:
        yield "Its spend is unknown. Run a few cases, or guess an episode with --tokens or --cost."
    elif found.cost is None:
        yield "Its cost is unknown. Give the models prices, or guess one episode with --cost."
    if found.hours is None:
        yield "Its time is unknown. Guess one episode with --seconds."
    cap = cohort.spend
    if (found.cost or 0) > (cap.cost or math.inf) or (found.tokens or 0) > (cap.tokens or math.inf):
        yield "That is over the cap in [spend], so the run would stop with no comparison."
    if len(found.looks) > 1:
        looks = ", ".join(f"{size:,}" for size in found.looks[:-1])
        yield f"It may stop early, after {looks} cases or scenarios."
    elif cohort.decision.stop_early:
        yield "It is too small to stop early."


def on_power(found: Forecast, cohort: Cohort) -> Iterator[str]:
    """Yield which differences the run can show, and how many pairs others would take."""
    metric = sentences.METRIC_NAMES[cohort.decision.metric]
    if found.smallest_difference is None:
        yield f"It is too small to show any difference in {metric} reliably."
    else:
        yield (
            f"The smallest difference in {metric} that it would show, four times in five, is "
            f"{100 * found.smallest_difference:.0f} points."
        )
    if pairs := found.pairs_for_difference:
        yield f"Showing a gain of {100 * found.difference:g} points takes about {pairs:,} pairs."
    if pairs := found.pairs_for_margin:
        yield (
            f"Showing that an equal mode is at most {100 * found.margin:g} points worse takes "
            f"about {pairs:,} pairs."
        )
