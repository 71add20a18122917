"""The conversations of a run: the spend of each turn, and notes on the user."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from fairpair.analysis.checks.evidence import listed
from fairpair.analysis.scores import EpisodeScore
from fairpair.analysis.turn_tax import TurnTax
from fairpair.analysis.user_conduct import WHOLE_BRIEF
from fairpair.results.paired import is_lost
from fairpair.results.summary import Summary, TurnEffect, TurnMeans
from fairpair.results.tables import to_frame, total

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {"case": "string", "mode": "string", "trial": "Int64"}
_COLUMNS |= {name: "Float64" if name == "cost" else "Int64" for name in TurnTax.model_fields}
_COLUMNS |= dict.fromkeys(("lost", "scripted"), "boolean")


class _TurnSpend(NamedTuple):
    """What the totals read of a turn. It takes a tenth of the memory of a `TurnTax`."""

    turn: int
    tokens: int | None
    root_tokens: int | None
    worker_tokens: int | None
    cost: float | None


_Talk = Sequence[_TurnSpend]
_FIGURES = attrgetter(*_TurnSpend._fields)


def turn_table(scores: Sequence[EpisodeScore]) -> "pd.DataFrame":
    """Return the table of `turns.csv`, which has a row for each turn of each conversation."""
    rows = (
        {"case": s.case, "mode": s.mode, "trial": s.trial, "lost": is_lost(s)}
        | {"scripted": s.scripted, **turn.model_dump()}
        for s in scores
        for turn in s.tax.by_turn
    )
    return to_frame(rows, _COLUMNS)


def add_turns(summary: Summary, scores: Sequence[EpisodeScore]) -> None:
    """Give each mode its mean spend in each turn, and each comparison the tax of each turn."""
    talks: dict[str, dict[tuple[str, int], _Talk]] = {mode: {} for mode in summary.modes}
    for score in scores:
        if (turns := score.tax.by_turn) and not is_lost(score):
            talks[score.mode][score.case, score.trial] = [_TurnSpend(*_FIGURES(t)) for t in turns]
    for name, mode in summary.modes.items():
        own = talks[name].values()
        mode.by_turn = [
            _means([talk[at] for talk in own if at < len(talk)])
            for at in range(max(map(len, own), default=0))
        ]
    for c in summary.comparisons:
        theirs = talks[c.baseline]
        pairs = [(talk, theirs[key]) for key, talk in talks[c.mode].items() if key in theirs]
        c.by_turn = list(_effects(pairs))


def _means(turns: _Talk) -> TurnMeans:
    names = ("tokens", "root_tokens", "worker_tokens", "cost")
    means = {name: total([getattr(turn, name) for turn in turns], fmean) for name in names}
    return TurnMeans(turn=turns[0].turn, episodes=len(turns), **means)


def _effects(pairs: Sequence[tuple[_Talk, _Talk]]) -> Iterator[TurnEffect]:
    """A turn is compared only where both talks reached it. The other turns have a row together."""
    known = [pair for pair in pairs if all(t.tokens is not None for talk in pair for t in talk)]

    def effect(turn: int | None, parts: list[tuple[_Talk, ...]]) -> TurnEffect:
        ours, theirs = (sum(t.tokens or 0 for part in parts for t in part[side]) for side in (0, 1))
        return TurnEffect(
            turn=turn,
            pairs=len(parts),
            tokens=ours / len(parts),
            baseline_tokens=theirs / len(parts),
            tax_per_pair=(ours - theirs) / len(known),
        )

    shared = [(pair, min(map(len, pair))) for pair in known]
    for at in range(max((both for _, both in shared), default=0)):
        reached = (pair for pair, both in shared if at < both)
        yield effect(at + 1, [tuple(talk[at : at + 1] for talk in pair) for pair in reached])
    rests = [tuple(talk[both:] for talk in pair) for pair, both in shared]
    if rests := [rest for rest in rests if any(rest)]:
        yield effect(None, rests)


def user_notes(scores: Mapping[str, Sequence[EpisodeScore]]) -> Iterator[str]:
    """Yield what a reader must know of the simulated user."""
    if any(s.user and s.user.scripted for own in scores.values() for s in own):
        yield "The user was played by a scripted model, so its messages and tokens are scripted."
    for mode, own in scores.items():
        talks = [score for score in own if score.user]
        of = f"of {len(talks)} conversations"
        if lost := sum(score.failure_class == "user_error" for score in talks):
            yield (
                f"In {mode}, the simulated user failed or left too early in {lost} {of}. Their "
                "pairs are left out, and the decision counts each as the worst case."
            )
        if cases := [s.case for s in talks if s.user and (s.user.brief_share or 0) >= WHOLE_BRIEF]:
            yield (
                f"In {mode}, the simulated user gave most of its brief in one message in "
                f"{len(cases)} {of} ({listed(set(cases), 5)}), which may make them easier than "
                "they are meant to be. Use a stronger [user] model."
            )
        failed = (score for score in talks if score.outcome.success is False)
        if cases := [s.case for s in failed if s.user and s.user.left_a_question]:
            yield (
                f"{mode} failed {len(cases)} {of} in which the simulated user left without "
                f"answering its question ({listed(set(cases), 5)}). They count, so read some."
            )
        if cut := sum(s.user.stop == "max_turns" for s in talks if s.user):
            yield f"{mode} reached max_turns in {cut} {of}, which were judged as they stood."
        if unknown := sum(score.tax.user_tokens is None for score in talks):
            yield f"In {mode}, the simulated user's tokens are unknown in {unknown} {of}."
