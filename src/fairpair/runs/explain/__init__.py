"""Explains a stored run's failures by experiment, and stores what it finds beside the run."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import attrs

from fairpair.report import figures
from fairpair.report.explanations import result_line
from fairpair.results.explanations import Explanation
from fairpair.runs import preflight
from fairpair.runs.explain.allowance import Allowance, Amount
from fairpair.runs.explain.experiment import Experimenter
from fairpair.runs.explain.options import ExplainOptions
from fairpair.runs.explain.plan import ExplainPlan, PendingFailure, plan_explanations
from fairpair.runs.hooks import started_stack
from fairpair.runs.plan import OUTAGE_SECONDS
from fairpair.runs.publish import reports
from fairpair.store.check import check_store
from fairpair.store.explanations import save_explanation
from fairpair.store.lock import locked
from fairpair.store.run_folder import RunFolder

__all__ = ["ExplainOptions", "ExplainResult", "explain_run"]

log = logging.getLogger(__name__)


@attrs.frozen
class ExplainResult:
    """The explanations of the chosen failures, and what this call spent on them."""

    explanations: list[Explanation]
    usual: Amount  # the estimate, if each failure's first edit is confirmed at once
    most: Amount  # and if every edit takes every try
    spent: Amount = attrs.Factory(Amount)
    stopped: str | None = None  # why some experiments were not finished


def explain_run(run: RunFolder, options: ExplainOptions, dry_run: bool = False) -> ExplainResult:
    """Say what it will cost and then, unless `dry_run`, play the experiments and renew the reports.

    Raises BadInput for a run that cannot be played again.
    """
    if dry_run:
        return _announced(plan_explanations(run, options))
    with locked(run.folder):
        plan = plan_explanations(run, options)
        result = _announced(plan)
        if plan.pending:
            preflight.check_cohort(plan.cohort, plan.cap)
            check_store(run.folder)
        run = RunFolder(run.folder.patient(OUTAGE_SECONDS))
        for explanation in plan.changed:
            save_explanation(run, explanation)
        if plan.pending:
            result = _played(run, plan, result)
        if plan.explanations:
            for name, data in reports(run, plan.summary, plan.scores).items():
                run.folder.write(name, data)
    return result


def _announced(plan: ExplainPlan) -> ExplainResult:
    usual = sum((failure.usual for failure in plan.pending), Amount())
    most = sum((failure.most for failure in plan.pending), Amount())
    found = plan.explanations
    log.info(
        "Of %s, %s to test, %s explained before, and %s with no edit that fits.",
        figures.count(len(found), "failure"),
        len(plan.pending),
        sum(each.settled and bool(each.edits) for each in found),
        sum(not each.edits for each in found),
    )
    if plan.pending:
        log.info(
            "By the stored logs, that takes about %s if each first edit is confirmed, and about "
            "%s if every edit takes every try. The cap is %s.%s",
            usual,
            most,
            Allowance(plan.cap),
            " The model is scripted." * all(s.explanation.scripted for s in plan.pending),
        )
    return ExplainResult(found, usual, most)


def _played(run: RunFolder, plan: ExplainPlan, result: ExplainResult) -> ExplainResult:
    allowance = Allowance(plan.cap)
    with started_stack(plan.cohort) as stack, ThreadPoolExecutor(stack.concurrency) as pool:
        experimenter = Experimenter(run, stack, allowance)
        try:
            _await(pool, experimenter, plan.pending)
        finally:
            stack.runner.cancel()  # After an error or Ctrl-C, the pool would wait for them all.
    stopped = experimenter.halt.reason or allowance.refusal
    return attrs.evolve(result, spent=allowance.spent, stopped=stopped)


def _await(
    pool: ThreadPoolExecutor, experimenter: Experimenter, pending: Sequence[PendingFailure]
) -> None:
    running = {pool.submit(experimenter.test, each): each.explanation for each in pending}
    for number, done in enumerate(as_completed(running), 1):
        if done.result():
            log.info("%s of %s: %s", number, len(pending), result_line(running[done]))
