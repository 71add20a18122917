"""`fairpair run` and `fairpair resume`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fairpair.cli.options import Cost, Count, Names
from fairpair.system.errors import NotShipped

if TYPE_CHECKING:
    from fairpair.results.summary import Summary
    from fairpair.runs.plan import RunPlan

Required = Literal["ship"] | None


def run(
    cohort: Path | None = None,
    /,
    *,
    store: str = "runs",
    json: bool = False,
    require: Required = None,
    nightly: bool = False,
    case: Names = (),
    level: Names = (),
    mode: Names = (),
    trials: int | None = None,
    model: str | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    max_tokens: Count = None,
    max_cost: Cost = None,
) -> int:
    """Run a cohort, gate its pairs and publish the result.

    Args:
        cohort: The cohort's TOML file. With none, the bundled demo runs on a scripted model.
        store: Where to keep the run: a folder, or s3://BUCKET/PREFIX.
        json: Print summary.json and nothing else.
        require: Exit 5 unless the decision of every comparison is this.
        nightly: Compare the run with the store's pinned reference, add it to the history, and exit
            4 on a regression.
        case: Run only this case. Repeat it for more.
        level: Run only cases of this level. Repeat it for more.
        mode: Run only this mode. Repeat it for more.
        trials: How many times each mode attempts each case.
        model: The name of a model to use in place of the cohort's.
        base_url: The URL of another provider. It is not sent the cohort's API key.
        api_key_env: The environment variable that holds that provider's API key.
        max_tokens: Stop between pairs once the run has spent this many tokens.
        max_cost: Stop between pairs once the run has cost this much.
    """
    from fairpair.spec.cohort import Spend
    from fairpair.spec.load import load_cohort
    from fairpair.spec.manifest import Overrides
    from fairpair.system.folders import DEMO_COHORT

    overrides = Overrides(
        cases=case,
        levels=level,
        modes=mode,
        trials=trials,
        model=model,
        base_url=base_url,
        api_key_env=api_key_env,
    )
    loaded = load_cohort(cohort or DEMO_COHORT, overrides)

    def make_plan() -> "RunPlan":
        from fairpair.runs.plan import plan_run
        from fairpair.tasks.blocks import fill_keys

        fill_keys(loaded, store)
        return plan_run(loaded, store, overrides, Spend(tokens=max_tokens, cost=max_cost), nightly)

    return _carry_out(make_plan, json, require)


def resume(
    run: str,
    /,
    *,
    json: bool = False,
    require: Required = None,
    cohort: Path | None = None,
    extend: bool = False,
    trials: Count = None,
    max_tokens: Count = None,
    max_cost: Cost = None,
) -> int:
    """Play only the episodes that a run still lacks, and publish it.

    Args:
        run: The run folder's path or S3 URL.
        json: Print summary.json and nothing else.
        require: Exit 5 unless the decision of every comparison is this.
        cohort: The cohort's file, if it has moved.
        extend: Play past an early stop, and take in cases and trials that the cohort has gained.
        trials: Extend the run to this many episodes for each case and mode.
        max_tokens: A new cap on the whole run's tokens.
        max_cost: A new cap on the whole run's cost.
    """

    def make_plan() -> "RunPlan":
        from fairpair.runs.plan import plan_resume
        from fairpair.spec.cohort import Spend
        from fairpair.store.run_folder import RunFolder
        from fairpair.tasks.blocks import fill_model_keys, fill_store_keys

        fill_store_keys(run)
        folder = RunFolder.existing(run)
        fill_model_keys(folder.manifest().cohort)
        return plan_resume(folder, cohort, Spend(tokens=max_tokens, cost=max_cost), extend, trials)

    return _carry_out(make_plan, json, require)


def _carry_out(make_plan: Callable[[], "RunPlan"], as_json: bool, require: Required) -> int:
    """`make_plan` does the slow imports, so it is called once the other processes have started."""
    from fairpair.cli.console import notes, progress_bar, show_night, show_summary
    from fairpair.flows.launch import Launcher
    from fairpair.runs import progress

    with notes() as console, Launcher() as launcher:
        plan = make_plan()  # It imports the user's code, which may print.
        with progress_bar(console, plan.cohort.name, plan.episodes) as bar, progress.watching(bar):
            result = launcher.launch(plan)
        if result.withheld:
            console.print(result.withheld, markup=False, highlight=False, soft_wrap=True)
    from fairpair.runs.regressions import raise_unless_steady

    code = show_summary(result.summary, as_json)
    if result.night:
        show_night(result.night, plan.open_history().folder.url, as_json)
    raise_unless_steady(result.night)
    return code or check_required(result.summary, require)


def check_required(summary: "Summary", require: Required) -> int:
    """Raise if a decision is required and the run has another, or none. Otherwise return 0."""
    if require and not summary.ships:
        found = [
            f"{c.mode}: {c.decision or 'none yet (add --rescore)'}" for c in summary.comparisons
        ]
        raise NotShipped(f"--require ship is not met: {', '.join(found) or 'nothing is compared'}.")
    return 0
