"""The experiments that a stored run calls for, worked out from its logs alone."""

from collections.abc import Sequence
from statistics import median

import attrs

from fairpair.analysis.cost import cap_use, charges_of
from fairpair.analysis.edits import Edit, edits_for
from fairpair.analysis.scores import EpisodeScore
from fairpair.analysis.timeline import ModelCall, Timeline
from fairpair.events import Event, UserCall
from fairpair.results.explanations import Explanation, TriedEdit
from fairpair.results.repair_rule import FEWEST_TRIES, MOST_TRIES
from fairpair.results.summary import Summary
from fairpair.runs.explain.allowance import Amount
from fairpair.runs.explain.options import ExplainOptions
from fairpair.runs.publish import published_scores
from fairpair.spec.cohort import Cohort, Spend
from fairpair.spec.manifest import digest_of
from fairpair.store.explanations import stored_explanations
from fairpair.store.run_folder import RunFolder
from fairpair.system.errors import BadInput


@attrs.frozen
class Candidate:
    """An edit that is still to be settled, with its record and the estimate for one try."""

    edit: Edit
    record: TriedEdit
    estimate: Amount


@attrs.frozen
class PendingFailure:
    """A failure to test. Its explanation is filled in as the tries are played."""

    explanation: Explanation
    candidates: list[Candidate]
    taped_model: str | None

    @property
    def usual(self) -> Amount:
        """The estimate if its first edit is confirmed at once."""
        return self.candidates[0].estimate * (2 * FEWEST_TRIES)

    @property
    def most(self) -> Amount:
        """The estimate if every edit takes every try."""
        return sum((each.estimate * (2 * MOST_TRIES) for each in self.candidates), Amount())


@attrs.frozen
class ExplainPlan:
    """A run's chosen failures, and those of them that are to be played."""

    cohort: Cohort
    cap: Spend
    summary: Summary
    scores: list[EpisodeScore]
    explanations: list[Explanation]
    changed: list[Explanation]  # those that the store does not have in this form
    pending: list[PendingFailure]


def plan_explanations(run: RunFolder, options: ExplainOptions) -> ExplainPlan:
    """Find each chosen failure's edits, less what is paid for already. Raises BadInput."""
    manifest, summary = run.manifest(), run.finished_summary()
    scores = published_scores(run)
    failures = options.failures(scores)
    _check_reset(run, scores)
    cohort = options.cohort_of(manifest)
    stored = {each.log: each for each in stored_explanations(run)}
    explanations, changed = [], []
    pending: list[PendingFailure] = []
    for score in failures:
        if score.mode not in cohort.modes:
            raise BadInput(
                f"{cohort.path} no longer has the mode {score.mode!r}. Put it back, or choose "
                "another with --mode."
            )
        model, before = cohort.model_for(score.mode), manifest.cohort.model_for(score.mode)
        found = Explanation(
            case=score.case,
            mode=score.mode,
            trial=score.trial,
            log=score.log,
            failure_class=score.failure_class or "",
            model=model and model.name,
            other_model=bool(model and before and model.name != before.name),
            scripted=bool(model and model.scripted) or score.any_scripted,
            model_judged=score.model_judged,
        )
        old = stored.get(score.log)
        full = options.limit is not None and len(pending) >= options.limit
        # Tries with one model are no evidence about another, so they are never added up.
        paid = old and old.edits and (old.confirmed or (old.settled and old.model != found.model))
        if old and (full or (paid and not options.again)):
            explanations.append(old)
            continue
        if old and old.model == found.model and not options.again:
            found = old.model_copy(deep=True)
        candidates = _candidates(run.events(score.log), found, options.edits, scores)
        explanations.append(found)
        # An earlier result stands until a new try replaces it.
        changed += [found] * (not old or (not candidates and found != old))
        if candidates and not full:
            pending.append(PendingFailure(found, candidates, before.name if before else None))
    cap = options.cap_for(cohort)
    return ExplainPlan(cohort, cap, summary, scores, explanations, changed, pending)


def _check_reset(run: RunFolder, scores: Sequence[EpisodeScore]) -> None:
    """A try that begins on what another left behind proves nothing."""
    for score in scores:
        found = score.checks.get("same_start")
        if found and found.status == "fail":
            raise BadInput(
                f"{run.url} cannot be explained, because each try needs a fresh world. "
                f"{found.reason} {found.fix} Then start a new run."
            )


def _candidates(
    events: Sequence[Event], explanation: Explanation, most: int, scores: Sequence[EpisodeScore]
) -> list[Candidate]:
    """Give the explanation a record for each edit, and return the edits that are not settled."""
    timeline, candidates = Timeline(events), []
    records = {each.id: each for each in explanation.edits if each.edited or each.void}
    passed = [
        score.tax.cap_use.tokens
        for score in scores
        if score.mode == explanation.mode and score.outcome.success
    ]
    for edit in edits_for(events)[:most]:
        texts = {name: getattr(edit, name) for name in ("cause", "change", "remedy", "subject")}
        name = digest_of([edit.event, repr(edit.reply)])
        record = records.setdefault(
            name, TriedEdit(id=name, event=edit.event, uses=edit.uses, **texts)
        )
        if record.status != "not_confirmed":
            estimate = _estimate(timeline, edit.event, int(median(passed or [0])))
            candidates.append(Candidate(edit, record, estimate))
    explanation.edits = list(records.values())
    return candidates


def _estimate(timeline: Timeline, event: int, of_a_pass: int) -> Amount:
    """What the tape spent after the step and two calls more, or what a pass usually has left."""

    def spent(calls: Sequence[ModelCall]) -> Amount:
        return Amount.of(cap_use(timeline, {c: charges_of(c, timeline.started) for c in calls}))

    calls, others = timeline.model_calls, spent([]).tokens  # the user's and the grader's
    whole, own = spent(calls), spent([c for c in calls if c.replied == event]).tokens - others
    heard = (e.usage or e.estimate for e in timeline.events[:event] if isinstance(e, UserCall))
    taped = spent([call for call in calls if call.event < event]).tokens - others
    taped += sum(usage.total for usage in heard if usage)
    tokens = max(whole.tokens + 2 * own, of_a_pass) - taped
    return Amount(1, tokens, whole.cost and whole.cost * tokens / whole.tokens)
