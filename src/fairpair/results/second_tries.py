"""Episodes that were played again, and whether a second try can have changed the result.

An attempt is played again only if infrastructure lost it. That is fair as long as the loss had
nothing to do with the mode or with how the attempt was going.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairpair.analysis.scores import EpisodeScore, Finding, SecondTry
from fairpair.results import statistics
from fairpair.results.tables import total

if TYPE_CHECKING:
    from fairpair.results.pairs import Pair

_NEW_RUN = "then start a new run: a resume cannot undo a second try."
_NO_REPLAYS = {"regained_count": 0, "regained_share": 0, "one_sided_replay_p": 1}


def with_replays(counted: EpisodeScore, others: Sequence[EpisodeScore]) -> EpisodeScore:
    """Return the score of the attempt that counts, with what the episode's other attempts add."""
    if not others:
        return counted
    tax = {
        "replays": len(others),
        "replay_tokens": total([None if o.unrecorded else o.tax.tokens for o in others]),
        "replay_cost": total([None if o.unrecorded else o.tax.cost for o in others]),
    }
    # An attempt that never got a reply had no try, and one that did the same got no other.
    tries = [
        other
        for other in others
        if other.outcome.lost and other.tax.tokens_at_least + other.tax.domain_calls
        if other.actions != counted.actions or other.outcome.judge_source != "none"
    ]
    tries += [other for other in others if other.unrecorded]  # It may have had a whole try.
    # A run's stop sets aside whatever is running, pass or fail. But long episodes meet more stops.
    if sum(other.ended == "provider_error" for other in tries) == 1:
        tries = [other for other in tries if other.ended != "provider_error"]
    second_try: SecondTry | None = None
    if tries and not counted.outcome.lost:
        causes = {other.failure_class for other in tries}
        second_try = "user" if "user_error" in causes else "provider"
        second_try = "process" if any(other.unrecorded for other in tries) else second_try
        second_try = "judge" if "judge_error" in causes else second_try
    changes = {"tax": counted.tax.model_copy(update=tax), "second_try": second_try}
    return counted.model_copy(update=changes)


def measure_replays(pairs: Sequence["Pair"]) -> None:
    """Measure each mode's second tries, on the pairs that have one."""
    scores = [side.score for pair in pairs for side in pair.sides]
    judge_can_fail = any(score.outcome.judge_success is False for score in scores)
    for mode in dict.fromkeys(pair.mode for pair in pairs):
        own = [pair for pair in pairs if pair.mode == mode]
        for pair in own:
            pair.measured = _NO_REPLAYS
        _measure_regained(own, judge_can_fail)
        _measure_balance(own)


def _measure_regained(pairs: list["Pair"], judge_can_fail: bool) -> None:
    """A judge that crashes on wrong states loses only failures, and a replay makes them passes."""

    def regained(pair: "Pair") -> list[EpisodeScore]:
        scores = [side.score for side in pair.sides]
        # A judge that is down loses both sides, and says no at other times.
        if judge_can_fail and len(scores) == 2 and all(score.tax.replays for score in scores):
            return []
        return [s for s in scores if s.second_try == "judge" and s.outcome.success]

    found = {pair: scores for pair in pairs if (scores := regained(pair))}
    modes = " and ".join(dict.fromkeys(score.mode for own in found.values() for score in own))
    finding = Finding(
        status="fail",
        reason=f"In {len(found)} of {len(pairs)} pairs, {modes} passed on a second try, with other "
        "actions, after the judge gave the first no verdict. The replays may follow the outcome.",
        fix=f'Make the judge return {{"success": false}} on any wrong state, {_NEW_RUN}',
    )
    for pair in found:
        measured = {"regained_count": len(found), "regained_share": len(found) / len(pairs)}
        pair.measured = {**pair.measured, **measured}
        pair.faults = {**pair.faults, "regained_share": finding}


def _measure_balance(pairs: list["Pair"]) -> None:
    leans = {
        pair: bool(pair.sides[0].score.second_try) - bool(pair.sides[-1].score.second_try)
        for pair in pairs
    }
    if not (leaning := [pair for pair in pairs if leans[pair]]):
        return
    p_value = statistics.sign_flip([leans[pair] for pair in leaning])
    ours, theirs = (side.score.mode for side in leaning[0].sides)
    died = any(side.score.second_try == "process" for pair in leaning for side in pair.sides)
    culprit = "a worker process died" if died else "the provider, the user or the judge fails"
    more = sum(leans[pair] > 0 for pair in leaning)
    finding = Finding(
        status="fail",
        reason=f"Second tries fall on one mode: {ours} alone had one in {more} pairs, and {theirs} "
        f"alone in {len(leaning) - more} (p = {p_value:.2g}).",
        fix=f"Find out why {culprit} on that mode, {_NEW_RUN}",
    )
    for pair in leaning:
        pair.measured = {**pair.measured, "one_sided_replay_p": p_value}
        pair.faults = {**pair.faults, "one_sided_replay_p": finding}
