"""From the scores of episodes to the results of a run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from fairpair.analysis.scores import EpisodeScore
from fairpair.results import tables
from fairpair.results.aggregate import notes
from fairpair.results.aggregate.comparisons import READ_COLUMNS, compare_modes
from fairpair.results.aggregate.controls import add_controls
from fairpair.results.aggregate.measures import add_measures, measure_adder
from fairpair.results.aggregate.modes import summarise_mode
from fairpair.results.aggregate.money import cost_notes
from fairpair.results.aggregate.no_action import add_no_action
from fairpair.results.aggregate.turns import add_turns, user_notes
from fairpair.results.batched_table import BATCH_ROWS, BatchedTable
from fairpair.results.decision import add_decisions
from fairpair.results.gate import GateResult
from fairpair.results.looks import LookPlan
from fairpair.results.statistics import ALPHA
from fairpair.results.summary import Summary
from fairpair.spec.manifest import Manifest
from fairpair.system.jsontext import Json
from fairpair.system.spill import in_batches

if TYPE_CHECKING:
    import pandas as pd


@attrs.frozen
class Results:
    """Everything that a run publishes."""

    manifest: Manifest
    summary: Summary
    episode_batches: BatchedTable
    pair_batches: BatchedTable
    validations: dict[str, Json]
    scores: list[EpisodeScore]

    @property
    def episodes(self) -> "pd.DataFrame":
        """The table of `episodes.csv`, all in memory."""
        return self.episode_batches.whole()

    @property
    def pairs(self) -> "pd.DataFrame":
        """The table of `pairs.csv`, all in memory."""
        return self.pair_batches.whole()


def aggregate(gated: GateResult, run_url: str, extensions: int = 0) -> Results:
    """Total each mode and, if the gate is open and the run complete, compare the modes.

    `extensions` is how many times the run has grown since it was planned.
    """
    manifest, scores, probe, stopped = gated.manifest, gated.ordered, gated.probe, gated.stopped
    cohort = manifest.cohort
    comparable = gated.gate.open and not stopped
    plan = LookPlan.of(cohort, manifest.cases, extensions)
    look = None if stopped else plan.look(plan.reached(manifest.cases, (s.case for s in scores)))
    alpha = look.alpha if look else ALPHA
    by_mode = {mode: [score for score in scores if score.mode == mode] for mode in cohort.modes}
    modes = {
        name: summarise_mode(mode.shape, by_mode[name], alpha)
        for name, mode in cohort.modes.items()
    }
    models = filter(None, map(cohort.model_for, cohort.modes))
    scripted = any(model.scripted for model in models) or any(score.scripted for score in scores)
    comparisons = compare_modes(gated.pairs.whole(READ_COLUMNS), alpha) if comparable else []
    summary = Summary(
        run=run_url,
        name=cohort.name,
        scripted=scripted,
        model_judged=any(score.model_judged for score in scores),
        stopped=stopped,
        stopped_early=look is not None and look.number < look.planned,
        look=look,
        gate=gated.gate,
        modes=modes,
        comparisons=comparisons,
        differences=notes.differences(cohort, modes, by_mode),
        notes=[
            *([manifest.caveat] if manifest.caveat else []),
            *notes.moved_limits(manifest),
            *user_notes(by_mode),
            *notes.mode_notes(by_mode, probe),
            *cost_notes(cohort, scores, comparisons, run_url),
        ],
    )
    add_decisions(summary, manifest, scores)
    add_measures(summary, scores)
    add_turns(summary, scores)
    add_controls(summary, cohort, scores)
    add_no_action(summary, manifest, scores)
    with_measures = measure_adder(scores)
    episodes = map(tables.episode_table, in_batches(scores, BATCH_ROWS))
    pairs = gated.pairs if comparable else _withheld(gated.pairs)
    return Results(
        manifest,
        summary,
        BatchedTable(map(with_measures, episodes)),
        BatchedTable(map(with_measures, pairs)),
        gated.validations,
        gated.scores,
    )


def _withheld(pairs: BatchedTable) -> Iterator["pd.DataFrame"]:
    for batch in pairs:
        batch.loc[:, list(tables.COMPARED_COLUMNS)] = None
        yield batch
