"""A table of plain text, which the terminal, Markdown and HTML each draw in their own way."""

from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["", "good", "bad", "warn", "quiet", "part"]  # a part belongs to the row above
_PHONE_CHARACTERS = 38


@dataclass(frozen=True, slots=True)
class Cell:
    """The text of one cell, and how to stress it."""

    text: str
    tone: Tone = ""
    link: str = ""  # where it leads, in HTML


@dataclass(slots=True)
class Table:
    """A titled table, with notes below it."""

    title: str
    columns: list[str]
    labels: int  # the leading columns that hold words; figures fill the rest
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def wide(self) -> bool:
        """Whether a phone has no room for its figures beside its labels."""
        widths = [max(map(len, name.split()), default=0) for name in self.columns]
        for row in self.rows:
            for index, cell in enumerate(row):
                # A label may break between its words, and a figure should not.
                parts = cell.text.split() if index < self.labels else [cell.text]
                widths[index] = max([widths[index], *map(len, parts)])
        return self.labels < len(widths) and sum(widths) + 2 * len(widths) > _PHONE_CHARACTERS

    def add(self, *cells: str | Cell) -> None:
        """Add a row."""
        self.rows.append([cell if isinstance(cell, Cell) else Cell(cell) for cell in cells])
