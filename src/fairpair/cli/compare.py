"""`fairpair compare`."""

import sys


def compare(before: str, after: str, /, *, json: bool = False, accept: bool = False) -> int:
    """Pair two runs by case. Exit 4 on a regression, and 3 if either gate is closed.

    Args:
        before: The earlier run's folder or S3 URL.
        after: The later run's folder or S3 URL.
        json: Print the comparison as JSON and nothing else.
        accept: Make AFTER the reference for nightly runs, and exit 0 whatever changed.
    """
    from fairpair.cli.stored_run import stored_run

    runs = stored_run(before), stored_run(after)

    from json import dumps

    from rich.console import Console

    from fairpair.report.comparison import print_comparison
    from fairpair.runs import regressions
    from fairpair.system.errors import BadInput, GateClosed, Regressed, Unfinished

    comparison = regressions.compare(*runs)
    if json:
        print(dumps(comparison.model_dump(mode="json"), indent=2))
    else:
        print_comparison(comparison, Console())
    if accept:
        part = regressions.accept(runs[1]).partial
        print(f"The reference is now {runs[1].url}", file=sys.stderr)
        if part:
            only = "Later nights are compared only on what it has."
            print(f"That run is partial. {part.reason} {only}", file=sys.stderr)
        return 0
    if comparison.compared:
        return Regressed.exit_code if comparison.regressed else 0
    summaries = [run.finished_summary() for run in runs]
    if not all(summary.gate.open for summary in summaries):
        return GateClosed.exit_code
    return (Unfinished if any(summary.stopped for summary in summaries) else BadInput).exit_code
