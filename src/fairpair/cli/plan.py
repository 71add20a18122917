"""`fairpair plan`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from fairpair.cli.options import Names

Amount = Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=1e12))]
_SHARE = Parameter(validator=validators.Number(gt=0, lte=1))


def plan(
    cohort: Path | None = None,
    /,
    *,
    store: str = "runs",
    json: bool = False,
    case: Names = (),
    level: Names = (),
    mode: Names = (),
    trials: int | None = None,
    tokens: Amount = None,
    cost: Amount = None,
    seconds: Amount = None,
    disagreement: Annotated[float | None, _SHARE] = None,
    difference: Annotated[float, _SHARE] = 0.1,
) -> int:
    """Say what a run would spend and could show. It pays for no model call.

    Args:
        cohort: The cohort's TOML file. With none, the bundled demo.
        store: The folder or s3://BUCKET/PREFIX that holds the cohort's last run, if there is one.
        json: Print the plan as JSON and nothing else.
        case: Plan only this case. Repeat it for more.
        level: Plan only cases of this level. Repeat it for more.
        mode: Plan only this mode. Repeat it for more.
        trials: How many times each mode attempts each case.
        tokens: Your guess at the tokens of one episode.
        cost: Your guess at the cost of one episode.
        seconds: Your guess at the seconds of one episode.
        disagreement: Your guess at the share of pairs in which just one mode succeeds.
        difference: The gain that you hope to show, such as 0.1 for ten points.
    """
    from fairpair.spec.load import load_cohort
    from fairpair.spec.manifest import Overrides
    from fairpair.system.folders import DEMO_COHORT

    overrides = Overrides(cases=case, levels=level, modes=mode, trials=trials)
    loaded = load_cohort(cohort or DEMO_COHORT, overrides)

    from fairpair.cli.console import notes
    from fairpair.report.escape import printable
    from fairpair.runs.forecast import Guesses, forecast

    with notes():
        found = forecast(loaded, store, Guesses(tokens, cost, seconds, disagreement, difference))
    print(found.model_dump_json(indent=2) if json else "\n".join(map(printable, found.sentences)))
    return 0
