"""`fairpair tune`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from fairpair.cli.options import Cost, Count, Names


def tune(
    cohort: Path,
    /,
    *,
    mode: str,
    out: Path | None = None,
    store: str = "runs",
    json: bool = False,
    rounds: Annotated[int, Parameter(validator=validators.Number(gt=0))] = 3,
    rewriter: str | None = None,
    case: Names = (),
    level: Names = (),
    trials: int | None = None,
    model: str | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    max_tokens: Count = None,
    max_cost: Cost = None,
) -> int:
    """Have a model rewrite the tool descriptions behind a mode's failures, and test the result.

    Args:
        cohort: The cohort's TOML file.
        mode: The mode to tune.
        out: The file to write if the rewrite holds. By default it is MODE.descriptions.toml,
            beside the cohort.
        store: The folder or s3://BUCKET/PREFIX for the episodes' logs.
        json: Print the result as JSON and nothing else.
        rounds: The most rewrites to try.
        rewriter: The name of the model that rewrites, if it is not the mode's own.
        case: Use only this case. Repeat it for more.
        level: Use only cases of this level. Repeat it for more.
        trials: Episodes for each case and set of descriptions.
        model: The name of a model to use in place of the cohort's.
        base_url: The URL of another provider. It is not sent the cohort's API key.
        api_key_env: The environment variable that holds that provider's API key.
        max_tokens: Stop once this many tokens are spent.
        max_cost: Stop once the cost has reached this much.
    """
    from fairpair.spec.load import load_cohort
    from fairpair.spec.manifest import Overrides

    overrides = Overrides(
        cases=case,
        levels=level,
        modes=(mode,),
        trials=trials,
        model=model,
        base_url=base_url,
        api_key_env=api_key_env,
    )
    loaded = load_cohort(cohort, overrides)

    from fairpair.cli.console import notes
    from fairpair.report.escape import one_line
    from fairpair.runs.tune import tune_mode
    from fairpair.spec.cohort import Spend
    from fairpair.tasks.blocks import fill_keys

    fill_keys(loaded, store)
    cap = loaded.spend.overridden(Spend(tokens=max_tokens, cost=max_cost))
    out = out or loaded.folder / f"{mode}.descriptions.toml"
    with notes():
        found = tune_mode(loaded, mode, out, store, rounds, rewriter, cap)
    print(found.model_dump_json(indent=2) if json else "\n".join(map(one_line, found.sentences())))
    return 0
