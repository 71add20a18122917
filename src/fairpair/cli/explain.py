"""`fairpair explain`."""

from pathlib import Path
from typing import TYPE_CHECKING

from fairpair.cli.options import Cost, Count, Names
from fairpair.system.errors import Unfinished

if TYPE_CHECKING:
    from fairpair.runs.explain import ExplainResult


def explain(
    run: str,
    /,
    *,
    json: bool = False,
    dry_run: bool = False,
    case: Names = (),
    mode: Names = (),
    limit: Count = None,
    edits: Count = None,
    again: bool = False,
    max_tokens: Count = None,
    max_cost: Cost = None,
    model: str | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    cohort: Path | None = None,
) -> int:
    """Find out why episodes failed: edit one step, go on live, and compare with a control.

    Args:
        run: The run folder's path or S3 URL.
        json: Print the explanations as JSON and nothing else.
        dry_run: Show the edits and what they would cost, and play nothing.
        case: Explain only this case. Repeat it for more.
        mode: Explain only this mode. Repeat it for more.
        limit: Test at most this many failures.
        edits: Try at most this many edits for one failure. By default 4.
        again: Also test the failures that are explained already.
        max_tokens: Start no episode that might pass this many tokens in all. With no cap here or in
            the cohort, it is 1,000,000.
        max_cost: Start no episode that might pass this cost in all.
        model: The name of a model to go on live with, in place of the run's.
        base_url: The URL of another provider. It is not sent the cohort's API key.
        api_key_env: The environment variable that holds that provider's API key.
        cohort: The cohort's file, if it has moved.
    """
    from fairpair.cli.console import notes
    from fairpair.runs.explain import ExplainOptions, explain_run
    from fairpair.runs.explain.options import DEFAULT_EDITS
    from fairpair.spec.cohort import Spend
    from fairpair.spec.manifest import Overrides
    from fairpair.store.run_folder import RunFolder
    from fairpair.tasks.blocks import fill_model_keys, fill_store_keys

    overrides = Overrides(
        cases=case, modes=mode, model=model, base_url=base_url, api_key_env=api_key_env
    )
    cap = Spend(tokens=max_tokens, cost=max_cost)
    options = ExplainOptions(overrides, cohort, cap, limit, edits or DEFAULT_EDITS, again)
    with notes():
        fill_store_keys(run)
        folder = RunFolder.existing(run)
        if not dry_run:
            fill_model_keys(options.cohort_of(folder.manifest()))
        result = explain_run(folder, options, dry_run)
    if json:
        _print_json(result, folder.url)
    else:
        _print_text(result, folder.url, dry_run)
    if result.stopped:
        raise Unfinished(
            f"Some experiments are not finished. {result.stopped} The tries so far are kept, so "
            "the command goes on from them when it is run again, without --again."
        )
    return 0


def _print_json(result: "ExplainResult", url: str) -> None:
    import json

    import attrs

    from fairpair.results.explanations import advice_from

    found = result.explanations
    content = {
        "episodes": [each.row() for each in found],
        "advice": [advice.sentence for advice in advice_from(found)],
        "scripted": any(each.scripted for each in found),
        "model_judged": any(each.model_judged for each in found),
        "estimate": {"usual": attrs.asdict(result.usual), "most": attrs.asdict(result.most)},
        "spent": attrs.asdict(result.spent),
        "stopped": result.stopped,
        "run": url,
    }
    print(json.dumps(content, indent=2))


def _print_text(result: "ExplainResult", url: str, dry_run: bool) -> None:
    from rich.console import Console

    from fairpair.report.explanations import Explained
    from fairpair.report.terminal import print_advice, print_experiments

    explained, console = Explained(result.explanations), Console()
    print_experiments(explained, console, dry_run)
    if not result.explanations:
        print("There is no failure of an agent's to explain.")
    elif not dry_run:
        print_advice(explained, console)
        print(f"\nSpent: {result.spent}\nReport: {url}/report.html#causes")
