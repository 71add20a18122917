"""Finds an earlier episode's instruction or answer in a later one's first requests."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import cast

from fairpair.analysis.recall import Recall
from fairpair.analysis.scores import EpisodeScore, Finding, ProbeResult

_FIX = (
    "Keep the agent's memory under its home or temporary folder, which each episode gets anew, or "
    'turn it off. If memory is part of what you compare, set memory = "allowed" on the mode.'
)


def remembered(scores: Sequence[EpisodeScore], probe: ProbeResult | None) -> list[Finding | None]:
    """Return for each episode the proof that it remembers another, if there is one.

    A text that the mode's earliest episode was shown too is part of its prompt, not a memory.
    """
    probed = [(m, r) for m, recalls in (probe.recalls.items() if probe else ()) for r in recalls]

    def record(at: int) -> tuple[str, str, Recall]:
        if at >= len(scores):
            mode, recall = probed[at - len(scores)]
            return mode, "the probe's episode", recall
        score = scores[at]
        return score.mode, f"case {score.case} in {score.mode}", cast(Recall, score.recall)

    places = (at for at in range(len(scores) + len(probed)) if record(at)[2])
    # By a quotation's hash, the place of the first record that has it. The texts stay on disk.
    sources: dict[int, int] = {}
    lengths: set[int] = set()
    earliest: dict[tuple[str, str], Recall] = {}
    fewest: dict[tuple[str, str], int] = {}  # copies of an episode's own instruction
    for at in sorted(places, key=lambda at: record(at)[2].began):
        mode, _, recall = record(at)
        for quote in (*recall.instruction, *recall.answer):
            sources.setdefault(hash(quote), at)
            lengths.add(quote.count(" ") + 1)
        for role, opening in recall.openings.items():
            earliest.setdefault((mode, role), recall)
            fewest[mode, role] = min(_copies(opening), fewest.get((mode, role), _copies(opening)))

    @lru_cache(maxsize=1024)
    def quoted_in(text: str) -> list[str]:
        words = text.split()
        runs = (" ".join(words[at : at + n]) for n in lengths for at in range(len(words) - n + 1))
        return [run for run in runs if hash(run) in sources]

    def held(opening: Iterable[str]) -> set[str]:
        return {quote for text in opening for quote in quoted_in(text)}

    def proof(score: EpisodeScore, recall: Recall) -> Finding | None:
        for role, opening in recall.openings.items():
            first = earliest[score.mode, role]
            always = held(first.openings[role])
            if _copies(first.openings[role]) > fewest[score.mode, role]:
                always.update(first.instruction)  # Its prompt has that very case as an example.
            for quote in sorted(held(opening) - always):
                if quote in recall.instruction:
                    continue
                _, name, source = record(sources[hash(quote)])
                if source.began < recall.began and quote in (*source.instruction, *source.answer):
                    part = "the instruction" if quote in source.instruction else "a reply"
                    reason = (
                        f"It remembers earlier episodes: in case {score.case}, trial "
                        f"{score.trial}, the {role}'s first request holds {part} of {name} "
                        f'("{quote}").'
                    )
                    return Finding(status="fail", reason=reason, fix=_FIX)
        return None

    return [proof(score, score.recall) if score.recall else None for score in scores]


def _copies(opening: Iterable[str]) -> int:
    return sum(text.count("|") for text in opening)
