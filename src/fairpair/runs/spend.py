"""The stop rule for a run's cap on spend."""

from fairpair.results.aggregate.money import unpriced_notes
from fairpair.runs.schedule import Round
from fairpair.runs.state import RunState


def cap_is_reached(state: RunState, upcoming: Round) -> str | None:
    """Stop once all attempts and their grading have spent the run's tokens or its money."""
    cap, tally, resume = state.plan.cap, state.tally, state.plan.resume_command
    if cap.cost and (missing := " ".join(unpriced_notes(state.plan.cohort, tally.unpriced))):
        return f"the cap on cost cannot be kept. {missing} To go on: {resume}"
    if not (limit := cap.reached(tally.tokens, tally.cost)):
        return None
    if limit == "tokens":
        spent = f"{tally.tokens:,} tokens are spent, and the cap is {cap.tokens:,}"
    else:
        spent = f"the cost is {tally.cost:.4g}, and the cap is {cap.cost:g}"
    if tally.estimated_calls:
        spent += (
            f" (with estimates for the calls that reported no usage: {tally.estimated_calls:,})"
        )
    return f"{spent}. Raise [spend] in the cohort, or add --max-tokens or --max-cost to: {resume}"
