"""Progress on standard error, and results on standard output."""

import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    from fairpair.results.explanations import Explanation
    from fairpair.results.summary import Summary
    from fairpair.store.history import Night

_LINE_SECONDS = 5.0


class _Notes(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        from fairpair.report.escape import printable

        self._console.print(
            printable(record.getMessage()), markup=False, highlight=False, soft_wrap=True
        )


@contextmanager
def notes() -> Iterator[Console]:
    """Show our log lines, keep users' own prints off standard output, and stop on SIGTERM."""
    console = Console(file=sys.stderr, emoji=False)
    ours, handler = logging.getLogger("fairpair"), _Notes(console)
    ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    ours.propagate = False
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with redirect_stdout(sys.stderr):
            yield console
    finally:
        signal.signal(signal.SIGTERM, before)
        ours.propagate = True
        ours.removeHandler(handler)


@contextmanager
def progress_bar(console: Console, name: str, total: int) -> Iterator[Callable[[int, int], None]]:
    """Show progress as a bar in a terminal, and as a line now and then in a log."""
    if console.is_terminal:
        columns = TextColumn(name), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, refresh_per_second=4) as progress:
            bar = progress.add_task(name, total=total)
            yield lambda done, _: progress.update(bar, completed=done)
        return
    due = 0.0

    def line(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due or done == total:
            due = time.monotonic() + _LINE_SECONDS
            console.print(f"{name}: {done} of {total} episodes", markup=False, highlight=False)

    line(0, total)
    yield line


def show_summary(
    summary: "Summary", as_json: bool, explanations: Sequence["Explanation"] = ()
) -> int:
    """Print a run's result, and give its exit code."""
    import json

    from fairpair.report.explanations import Explained
    from fairpair.report.headline import withheld
    from fairpair.report.terminal import print_advice, print_summary
    from fairpair.system.errors import GateClosed, Unfinished

    if as_json:
        print(json.dumps(summary.model_dump(mode="json"), indent=2))
    else:
        print_summary(summary, Console())
        print_advice(Explained(explanations), Console(), not withheld(summary))
        print(f"\nReport: {summary.run}/report.html")
    if summary.closed_for_good:
        return GateClosed.exit_code
    return Unfinished.exit_code if summary.stopped else 0


def show_night(night: "Night", history: str, to_stderr: bool) -> None:
    """Print how a nightly run compares with the reference."""
    from fairpair.report.comparison import print_comparison
    from fairpair.runs.regressions import night_sentence
    from fairpair.store.history import TREND

    out = sys.stderr if to_stderr else sys.stdout
    print(f"Trend: {history}/{TREND}", file=out)
    if night.comparison:
        print(file=out)
        print_comparison(night.comparison, Console(file=out))
    if night.gate_open and (night.partial or not night.comparison):
        print(night_sentence(night), file=out)
