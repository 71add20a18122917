"""One mode's totals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from fairpair.analysis.cost import by_model
from fairpair.analysis.metrics import METRICS
from fairpair.analysis.scores import EpisodeScore
from fairpair.results import statistics
from fairpair.results.aggregate.agreement import agreement_of
from fairpair.results.aggregate.axes import summarise_axes
from fairpair.results.summary import ModeSummary
from fairpair.results.tables import known_mean, total


def summarise_mode(
    shape: str,
    scores: Sequence[EpisodeScore],
    alpha: float = statistics.ALPHA,
) -> ModeSummary:
    """Total one mode's episodes. Rates leave out lost and unjudged episodes."""
    rated = [s for s in scores if s.outcome.success is not None and not s.outcome.lost]
    successes = sum(bool(score.outcome.success) for score in scores)
    rate = statistics.success_rate(_outcomes(rated, lambda s: s.unit), alpha)
    scenarios = _outcomes((s for s in scores if s.scenario), lambda s: (s.scenario, s.trial))
    workers = [(w.domain_calls, w.mutations) for score in scores for w in score.tax.workers]
    models: dict[str, set[str]] = defaultdict(set)
    for score in scores:
        for role, names in score.tax.models.items():
            models[role].update(names)
    # An episode that could not count as a success must not add to the price of one.
    tokens, cost = (total([getattr(s.tax, name) for s in rated]) for name in ("tokens", "cost"))
    taxes = [score.tax for score in scores]
    ambiguous = any(score.outcome.ambiguous_percentage for score in scores)
    return ModeSummary(
        shape=shape,
        episodes=len(scores),
        successes=successes,
        judge_successes=sum(bool(score.outcome.judge_success) for score in scores),
        unjudged=sum(score.outcome.judge_source == "none" for score in scores),
        model_judged=sum(score.model_judged for score in scores),
        agreement=agreement_of(scores, alpha),
        success_rate=rate,
        tgc=rate.value,
        sgc=known_mean(total(outcomes, all) for outcomes in scenarios),
        mean_pass_percentage=None
        if ambiguous
        else known_mean(s.outcome.pass_percentage for s in rated),
        pass_k=statistics.pass_k(_outcomes(rated, lambda s: s.case)),
        tokens_per_success=tokens / successes if tokens is not None and successes else None,
        cost_per_success=cost / successes if cost is not None and successes else None,
        domain_calls_per_worker=known_mean(calls for calls, _ in workers),
        mutations_per_worker=total([mutations for _, mutations in workers], known_mean),
        models={role: sorted(names) for role, names in models.items()},
        by_model=by_model(row for score in scores for row in score.tax.by_model),
        grader=by_model(score.tax.grader for score in scores if score.tax.grader),
        user=by_model(row for score in scores for row in score.tax.user),
        failure_classes=dict(
            Counter(s.failures[0].name for s in scores if s.failures).most_common()
        ),
        scores=summarise_axes(scores),
        **{
            name: total([getattr(tax, name) for tax in taxes], metric.total)
            for name, metric in METRICS.items()
        },
    )


def _outcomes(
    scores: Iterable[EpisodeScore], key: Callable[[EpisodeScore], Hashable]
) -> list[list[Any]]:
    """Each group's successes and failures, with None for an episode that is lost or unjudged."""
    groups: dict[Hashable, list[bool | None]] = defaultdict(list)
    for score in scores:
        groups[key(score)].append(None if score.outcome.lost else score.outcome.success)
    return list(groups.values())
