"""A nightly run's last step: experiments on its new failures."""

import logging

from fairpair.report.explanations import Explained
from fairpair.runs.explain import explain_run
from fairpair.runs.explain.options import for_a_night
from fairpair.runs.result import RunResult
from fairpair.tasks.steps import step
from fairpair.tasks.view import RunView, show_repairs

log = logging.getLogger(__name__)


def explain_new_failures(result: RunResult, view: RunView, tokens: int) -> None:
    """Run the task. The run is published by now, so a failure of the task does not fail it."""
    if result.summary.stopped or not result.summary.gate.open:
        log.info("Failures are explained only in a whole run whose gate is open.")
        return
    try:
        explain(result, view, tokens)
    except Exception as error:
        log.warning("The failures were not explained: %s", error)


@step
def explain(result: RunResult, view: RunView, tokens: int) -> None:
    """Explain the failures that no recent night has explained, within that many tokens."""
    run = view.plan.open_run()
    found = explain_run(run, for_a_night(run, view.plan.open_history(), tokens))
    log.info("Explaining took %s.", found.spent)
    if found.stopped:
        log.warning("%s To go on: fairpair explain %s", found.stopped, result.summary.run)
    if found.explanations:
        show_repairs(result, view, Explained(found.explanations))
