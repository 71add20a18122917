"""`fairpair audit`: runs that another tool recorded."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fairpair.system.errors import BadInput

if TYPE_CHECKING:
    from fairpair.results.summary import Summary
    from fairpair.traces.audit import Audit


def audit(
    *files: str,
    json: bool = False,
    pair_by: str | None = None,
    mode_by: str | None = None,
    success_by: str | None = None,
    baseline: str | None = None,
    cases: Path | None = None,
    own_tools: list[str] | None = None,
    waive: list[Literal["tool_parity", "judged"]] | None = None,
    toolless_workers: list[str] | None = None,
) -> int:
    """Tell what each role spent in other tools' logs, and whether a comparison in them was fair.

    Args:
        files: Logs or trace exports, as files, folders, patterns or S3 URLs; or a query such as
            `langfuse:session=ID`.
        json: Print the episodes and the summary as JSON, and the tables on standard error.
        pair_by: The attribute that names a trace's case, or `instruction`.
        mode_by: The attribute that names a trace's mode, or `file` or `folder`.
        success_by: The score or attribute that holds the judge's verdict.
        baseline: The mode that the others are compared with.
        cases: A case file, for what each case expects.
        own_tools: A tool that is the agent's own, not the world's. `*` matches any text.
            Repeatable.
        waive: A check whose `unknown` does not close the gate. Repeatable.
        toolless_workers: A worker that is meant to have no tools, such as a critic. `*` matches
            any text. Repeatable.
    """
    from rich.console import Console

    from fairpair.report.terminal import print_summary
    from fairpair.traces.audit import audit_traces, one_run
    from fairpair.traces.episodes.reading import formats_read
    from fairpair.traces.options import TraceOptions

    if not files:
        raise BadInput(f"Name a file or a folder: fairpair audit PATH. {formats_read()}")
    options = TraceOptions(
        pair_by=pair_by,
        mode_by=mode_by,
        success_by=success_by,
        baseline=baseline,
        cases=cases,
        own_tools=tuple(own_tools or ()),
        toolless_workers=tuple(toolless_workers or ()),
        waive=tuple(waive or ()),
    )
    audited, console = audit_traces(files, options), Console(stderr=json)
    if needs := one_run.comparison_needs(audited, options):
        summary = one_run.summarise_alone(audited)
        one_run.print_alone(audited, summary, needs, console)
    else:
        from fairpair.traces.audit.comparison import summarise

        summary = summarise(audited, options)
        print_summary(summary, console)
    if json:
        _print_json(audited, summary, needs)
    return 0 if summary.gate.open else 3


def _print_json(audited: "Audit", summary: "Summary", needs: list[str]) -> None:
    rest = summary.model_dump(mode="json") | {
        "comparison_needs": needs,
        "spend": {mode: [dict(row) for row in rows] for mode, rows in audited.spend.items()},
        "read": audited.tally.as_json(),
    }
    # There may be very many rows, so they are not held together.
    print('{"episodes": [', end="")
    for number, row in enumerate(audited.each_row()):
        print(", " * bool(number) + dumps(row), end="")
    print(f"], {dumps(rest)[1:]}")
