"""The table of how often a rubric's model agrees with the end state."""

from collections.abc import Callable

from fairpair.report import figures
from fairpair.report.headline import labelled, withheld
from fairpair.report.table import Table
from fairpair.results.summary import Agreement, Summary

_ROWS: dict[str, Callable[[Agreement], str]] = {
    "verdicts that agree": lambda a: f"{a.agreed:,} of {a.episodes:,}",
    "agreement": lambda a: figures.percent(a.rate.value),
    "{level} interval": lambda a: figures.bounds(a.rate, figures.percent),
    "false passes": lambda a: f"{a.false_passes:,} of {a.fails:,}",
    "false fails": lambda a: f"{a.false_fails:,} of {a.passes:,}",
    "no grade": lambda a: f"{a.ungraded:,}",
}


def agreement(summary: Summary) -> Table:
    """Return the table, with a column for each mode or control that had both verdicts."""
    modes = {} if withheld(summary) else summary.modes
    found = {name: mode.agreement for name, mode in modes.items() if mode.agreement}
    title = labelled("The rubric's model against the end state", summary)
    table = Table(title, ["", *found], labels=1)
    if found:
        for label, cell in _ROWS.items():
            table.add(label.format(level=figures.level(summary)), *map(cell, found.values()))
        table.notes.append(
            "The end state decided these episodes. False passes are counted among those that it "
            "failed, and false fails among those that it passed."
        )
    return table
