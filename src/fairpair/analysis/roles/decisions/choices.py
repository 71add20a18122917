"""Choices: replies that are one of their prompt's own options, and tell who speaks next."""

from collections import defaultdict
from dataclasses import dataclass

from fairpair.analysis.roles.decisions.replies import choices_in, is_on_a_roster, prompt_opening
from fairpair.analysis.roles.decisions.starts import Starts
from fairpair.analysis.roles.turns import Chain, ModelTurn
from fairpair.analysis.timeline import BY_EVENT


@dataclass(frozen=True, slots=True)
class _Pick:
    turn: ModelTurn
    name: str
    speaker: ModelTurn


def follow_choices(starts: Starts) -> None:
    """Record each start that a selector explains."""
    groups: dict[str, list[ModelTurn]] = defaultdict(list)
    for turn, chain in starts.chain_of.items():
        if not (chain.equipped or chain in starts.workers) and choices_in(turn):
            groups[prompt_opening(turn)].append(turn)
    choosers = {turn for turns in groups.values() for turn in turns}
    found = {key: _speakers(starts, turns, choosers) for key, turns in groups.items()}
    # A guard or a checker may precede the same speakers, but its reply does not name them.
    for key in sorted(found, key=lambda key: _telling(found[key]), reverse=True):
        picks = [pick for pick in found[key] if pick.speaker not in starts.explained]
        if not any(_telling(picks)):
            continue
        for pick in picks:
            starts.record(pick.turn, pick.speaker, "choice")
            starts.names.setdefault(starts.chain_of[pick.speaker], pick.name)
        for chain in starts.chains:
            if (
                not (chain.equipped or chain in starts.workers)
                and prompt_opening(chain.first) == key
            ):
                starts.roots.setdefault(chain, f"It picks the next speaker (event {chain.start}).")


def follow_router(starts: Starts) -> None:
    """Where nothing else decides, the one choice before the first worker is what picked it."""
    first = next((chain for chain in starts.chains if chain.equipped), None)
    if starts.roots or not first or any(c.first.declared == "root" for c in starts.chains):
        return
    before = [c.turns[-1] for c in starts.chains if c.turns[-1].replied < first.start]
    before = [turn for turn in before if turn.talk_turn is first.first.talk_turn]
    choosers = [turn for turn in before if choices_in(turn)]
    if len(choosers) == 1 and starts.draft.timeline.started.delegation == "code":
        starts.record(choosers[0], first.first, "choice")


def _speakers(starts: Starts, turns: list[ModelTurn], choosers: set[ModelTurn]) -> list[_Pick]:
    picks = []
    turns = sorted(turns, key=BY_EVENT)
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        names = choices_in(turn)
        ranked = [
            (chain.equipped, _was_heard(starts, chain), named, -later.event, later)
            for later in starts.after(turn)
            if (not following or later.event < following.event)
            and (chain := starts.chain_of[later]) not in starts.roots
            and prompt_opening(later) != prompt_opening(turn)
            and ((named := any(map(later.is_named, names))) or later not in choosers)
        ]
        # The first agent with tools ends the search, since all before it have had their turn.
        best = max(ranked, key=lambda rank: rank[:4], default=None)
        if best and any(best[:3]):
            speaker = best[4]
            name = next(filter(speaker.is_named, names), names[0])
            picks.append(_Pick(turn, name, speaker))
    return picks


def _was_heard(starts: Starts, chain: Chain) -> bool:
    """Whether its reply was passed on, or is the answer less the word that ends the talk."""
    answer = (chain.turns[-1].talk_turn.reply or "").strip()
    closes = bool(answer) and chain.turns[-1].text.strip().startswith(answer)
    return closes or starts.draft.passed_on(chain)


def _telling(picks: list[_Pick]) -> tuple[bool, bool, bool]:
    """Whether the choices are the speakers' names, tell them apart, or come from a roster."""
    speakers: dict[str, ModelTurn] = {}
    if not all(speakers.setdefault(p.name, p.speaker).alike(p.speaker) for p in picks) or not picks:
        return False, False, False
    first = picks[0].speaker
    return (
        any(pick.speaker.is_named(pick.name) for pick in picks),
        any(not speaker.alike(first) for speaker in speakers.values()),
        all(is_on_a_roster(pick.name, pick.turn) for pick in picks),
    )
