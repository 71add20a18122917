"""Runs recorded elsewhere, through the same scoring and the same gate as ours."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fairpair.analysis.cost import CHARGED
from fairpair.analysis.roles import attribute
from fairpair.analysis.score import score_attributed, with_controls
from fairpair.analysis.scores import EpisodeScore
from fairpair.analysis.timeline import Timeline
from fairpair.results.tables import episode_row
from fairpair.system.errors import BadInput
from fairpair.system.jsontext import Json
from fairpair.traces.audit.gaps import gap_notes, gaps_of, without_guesses
from fairpair.traces.audit.spend import RoleSpend, added, spend_of
from fairpair.traces.episodes import episodes_of
from fairpair.traces.episodes.pairing import Outline
from fairpair.traces.episodes.sharing import SharedParts
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.options import TraceOptions
from fairpair.traces.values import without_secrets


@dataclass(frozen=True, slots=True)
class Audit:
    """The episodes that were read from traces, with their scores and what each lacks."""

    outlines: list[Outline]
    scores: list[EpisodeScore]
    gaps: list[list[str]]
    spend: dict[str, list[RoleSpend]]  # by mode
    tally: RecordTally

    @property
    def files(self) -> str:
        """The first few files that episodes came from."""
        files = list(dict.fromkeys(outline.file for outline in self.outlines))
        return ", ".join(files[:20]) + f" and {len(files) - 20:,} more" * (len(files) > 20)

    def rows(self) -> list[Json]:
        """Return the rows of `episodes.csv`, with each episode's trace and what it lacks."""
        return list(self.each_row())

    def each_row(self) -> Iterator[Json]:
        """Yield the same rows, one at a time."""
        for outline, score, gaps in zip(self.outlines, self.scores, self.gaps, strict=True):
            first = score.failures[0] if score.failures else None
            yield (
                episode_row(score)
                | ({"repeated_calls": None} if "arguments" in gaps else {})
                | {"file": outline.file, "trace": outline.trace, "lacks": gaps}
                | {"failure_reason": first and first.reason}
            )

    def notes(self, without: Sequence[str] = ()) -> list[str]:
        """Return what the traces lack, apart from these gaps, and what became of the records."""
        lacking = (
            (gap, outline.started.source)
            for outline, gaps in zip(self.outlines, self.gaps, strict=True)
            for gap in gaps
            if gap not in without
        )
        found = gap_notes(Counter(lacking), len(self.scores))
        theirs = (s for o, s in zip(self.outlines, self.scores, strict=True) if not o.exported)
        if any(row.price_source == CHARGED for score in theirs for row in score.tax.by_model):
            found.append("Where a log states a call's cost, that figure is taken as it stands.")
        return [*found, *self.tally.notes()]


def audit_traces(sources: Sequence[str], options: TraceOptions) -> Audit:
    """Read traces, and score each one that holds a model call or a tool call."""
    outlines, scores, gaps, tally = [], [], [], RecordTally()
    spend: dict[str, dict[tuple[str, str], RoleSpend]] = defaultdict(dict)
    shared = SharedParts()
    for episode in episodes_of(sources, options, tally):
        timeline = Timeline(episode.events)
        score = score_attributed(timeline, team := attribute(timeline))
        gaps.append(gaps_of(episode, score))
        scores.append(_without_secrets(without_guesses(score, gaps[-1])))
        shared.share(scores[-1])
        outlines.append(episode.outline)
        totals = spend[score.mode]
        in_part = episode.calls.in_part if episode.calls else ()
        for row in spend_of(timeline, team, in_part, "cache" in gaps[-1]):
            key = row.role, row.name
            totals[key] = added([totals[key], row])[0] if key in totals else row
    if not outlines:
        raise BadInput(
            f"{', '.join(sources[:5])}: no span is a model call or a tool call. Record spans with "
            f"GenAI or OpenInference attributes, or Langfuse generations. {' '.join(tally.notes())}"
        )
    # Nothing else tells that another tool's case needs any tool.
    worked = {outline.started.case.id for outline in outlines if outline.called}
    for outline, score in zip(outlines, scores, strict=True):
        if not (outline.exported or options.cases) and score.case not in worked:
            score.needs_tools = False
    by_mode = {mode: list(totals.values()) for mode, totals in spend.items()}
    return Audit(outlines, with_controls(scores), gaps, by_mode, tally)


def _without_secrets(score: EpisodeScore) -> EpisodeScore:
    """Reasons and names quote the log, and nobody has masked another tool's."""

    def masked(found: Any) -> Any:
        texts = {key: without_secrets(value) for key, value in found if isinstance(value, str)}
        return found.model_copy(update=texts)

    score.reach = tuple(map(masked, score.reach))
    score.warnings = tuple(map(without_secrets, score.warnings))
    score.checks = {name: masked(finding) for name, finding in score.checks.items()}
    score.failures = tuple(map(masked, score.failures))
    return score
