"""What a cohort will spend and can show, before it is run."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from fairpair.analysis.score import score_episode
from fairpair.analysis.scores import EpisodeScore, Tax
from fairpair.episode.stack import Stack
from fairpair.providers.prices import prices_of
from fairpair.results import tables
from fairpair.results.decision.projection import deviation_of, smallest_difference, units_to_show
from fairpair.results.decision.rule import READINGS
from fairpair.results.looks import LookPlan
from fairpair.results.paired import Paired, is_lost
from fairpair.runs.forecast.figures import EpisodeForecast, Forecast, Guesses
from fairpair.runs.forecast.wording import on_power, on_spend
from fairpair.runs.hooks import started_stack
from fairpair.runs.parallel import map_on_threads
from fairpair.runs.tally import Tally
from fairpair.spec.case import Case
from fairpair.spec.cohort import Cohort
from fairpair.store import open_folder
from fairpair.store.run_folder import RunFolder
from fairpair.system.errors import FairpairError

__all__ = ["Guesses", "forecast"]

_FIGURES = ("tokens", "cost", "seconds")
_USER_FIGURES = ("user_tokens", "user_cost")
_GRADER_FIGURES = ("grader_tokens", "grader_cost")
_REHEARSED = 16  # cases
_DISAGREEMENT = 0.3  # the share of pairs in which just one mode succeeds, where nothing tells
_OUTPUT_SHARE = 0.1  # of guessed tokens


def forecast(cohort: Cohort, store: str | Path, guesses: Guesses) -> Forecast:
    """Estimate a run from the store's last one, from guesses, or from a free scripted rehearsal."""
    stack, names = Stack(cohort), cohort.compared_modes
    simulated = any(case.user for case in stack.cases)
    user = cohort.user_model if simulated else None
    by_rubric = cohort.judge_has_rubric
    graded = by_rubric or bool(cohort.grader and any(case.rubric for case in stack.cases))
    scripted = all(model.scripted for model in filter(None, map(cohort.model_for, names)))
    paid = any(model and not model.scripted for model in (user, *cohort.providers.values()))
    run, scores = _last_run(cohort, store), []
    if run:
        tally = Tally()
        tally.read(run, (), cohort=cohort)
        scores = tally.scores()
    elif scripted and not (paid or guesses.tokens or by_rubric):
        scores = _rehearsal(cohort, stack.cases)
    usable = [score for score in scores if not is_lost(score)]
    # The cases that are planned say more than others, if the last run had any of them.
    planned = {case.id for case in stack.cases}
    usable = [score for score in usable if score.case in planned] or usable
    each = {name: _per_episode(cohort, name, usable, guesses) for name in names}
    for name, episode in each.items():
        own = [score.tax for score in usable if score.mode == name]
        if simulated:
            episode.user_tokens, episode.user_cost = _means(own, _USER_FIGURES, guesses)
        if graded:  # A rehearsal asks no grader.
            asked = own if run else []
            episode.grader_tokens, episode.grader_cost = _means(asked, _GRADER_FIGURES, guesses)
    pairs, plan = len(stack.cases) * cohort.trials, LookPlan.of(cohort, stack.cases)
    tokens, cost, seconds, user_tokens, user_cost, grader_tokens, grader_cost = (
        tables.total([getattr(mode, figure) for mode in each.values()])
        for figure in (*_FIGURES, *_USER_FIGURES, *_GRADER_FIGURES)
    )
    # Before a first run these parts are unknown, and a sentence says that they are left out.
    for more_tokens, more_cost in ((user_tokens, user_cost), (grader_tokens, grader_cost)):
        if more_tokens is not None:
            tokens, cost = tables.total([tokens, more_tokens]), tables.total([cost, more_cost])
    found = Forecast(
        name=cohort.name,
        source="last run" if run else "rehearsal" if scores else "guesses",
        run=run.url if run else None,
        scripted=scripted or any(score.scripted for score in scores),
        cases=len(stack.cases),
        units=len(plan.units),
        pairs=pairs if len(names) > 1 else 0,
        episodes=pairs * len(cohort.modes),
        tokens=None if tokens is None else round(tokens * pairs),
        cost=None if cost is None else cost * pairs,
        hours=None if seconds is None else seconds * pairs / stack.concurrency / 3600,
        user_tokens=None if user_tokens is None else round(user_tokens * pairs),
        grader_tokens=None if grader_tokens is None else round(grader_tokens * pairs),
        per_episode=each,
        looks=list(plan.sizes),
        difference=guesses.difference,
        margin=cohort.decision.margin,
    )
    found.sentences = list(on_spend(found, cohort, guesses))
    if len(names) > 1:
        size, alpha = pairs / found.units, plan.alpha(len(plan.sizes)) / (len(names) - 1)
        deviation, basis = _deviation(cohort, usable if run else [], guesses, size)
        found.smallest_difference = smallest_difference(deviation, found.units, alpha)
        found.pairs_for_difference, found.pairs_for_margin = (
            (units := units_to_show(gap, deviation, alpha)) and math.ceil(units * size)
            for gap in (found.difference, found.margin)
        )
        found.sentences += [*on_power(found, cohort), basis]
    return found


def _last_run(cohort: Cohort, store: str | Path) -> RunFolder | None:
    """The newest published run that played all of these modes, on the same models."""
    runs = open_folder(store).child(cohort.name)

    def models(of: Cohort) -> set[tuple[str, str | None, bool]]:
        found = ((name, of.model_for(name)) for name in of.compared_modes)
        return {(name, model.name, model.scripted) for name, model in found if model}

    for name in sorted((name for name in runs.children() if name[:8].isdigit()), reverse=True):
        run = RunFolder(runs.child(name))
        with suppress(FairpairError):
            summary = run.summary()
            if summary and summary.gate.open and models(cohort) <= models(run.manifest().cohort):
                return run
    return None


def _rehearsal(cohort: Cohort, cases: list[Case]) -> list[EpisodeScore]:
    """Play cases from all over the cohort on its scripted model, and store nothing."""
    count = min(_REHEARSED, len(cases))
    chosen = [cases[(2 * at + 1) * len(cases) // (2 * count)] for at in range(count)]
    episodes = [(case, mode) for case in chosen for mode in cohort.compared_modes]

    def play(episode: tuple[Case, str]) -> EpisodeScore:
        return score_episode(stack.runner.run(replace(stack.episode(*episode), grader=None)))

    with started_stack(cohort) as stack:
        return map_on_threads(stack, play, episodes)


def _per_episode(
    cohort: Cohort, mode: str, scores: list[EpisodeScore], guesses: Guesses
) -> EpisodeForecast:
    own = [score.tax for score in scores if score.mode == mode]
    tokens, cost, seconds = (
        tables.known_mean(getattr(tax, figure) for tax in own) for figure in _FIGURES
    )
    if any(entry.mode for tax in own for entry in tax.unpriced):
        cost = None
    if guesses.tokens and cost and tokens:
        cost *= guesses.tokens / tokens
    elif guesses.tokens and (model := cohort.model_for(mode)):
        prices = prices_of(model, model.name or "")
        if prices and prices.input is not None and prices.output is not None:
            rate = (1 - _OUTPUT_SHARE) * prices.input + _OUTPUT_SHARE * prices.output
            cost = guesses.tokens * rate / 1e6
    return EpisodeForecast(
        tokens=guesses.tokens or tokens,
        cost=guesses.cost or cost,
        seconds=guesses.seconds or seconds,
    )


def _means(
    own: list[Tax], figures: tuple[str, str], guesses: Guesses
) -> tuple[float | None, float | None]:
    """The mean tokens and cost of a model beside the agent. A guessed cost is for all of them."""
    tokens, cost = (tables.known_mean(getattr(tax, figure) for tax in own) for figure in figures)
    return tokens, 0 if cost is None and guesses.cost else cost


def _deviation(
    cohort: Cohort, scores: list[EpisodeScore], guesses: Guesses, size: float
) -> tuple[float, str]:
    """How much a unit's difference varies, and a sentence on where that comes from."""
    (baseline, *others), read = cohort.compared_modes, READINGS[cohort.decision.metric]
    paired = [Paired.of(scores, mode, baseline, read) for mode in others]
    units = [len(each.known) for each in paired]
    if min(units) >= 10 and not guesses.disagreement:
        # More pairs in a unit than last time are not counted on to help, but fewer do harm.
        thinner = max(1, _kept(size) / _kept(paired[0].pairs / units[0]))
        spread = max(deviation_of(list(map(fmean, each.differences()))) for each in paired)
        return spread * math.sqrt(thinner), "That assumes that the cases vary as in the last run."
    share = guesses.disagreement or _DISAGREEMENT
    return math.sqrt(share * _kept(size)), (
        f"That assumes that exactly one mode succeeds in {share:.0%} of pairs (--disagreement)."
    )


def _kept(size: float) -> float:
    """The share of a pair's variance that a unit's mean keeps, if half of it is the unit's own."""
    return (1 + 1 / size) / 2
