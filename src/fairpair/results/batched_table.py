"""A table that is made and read a batch of rows at a time, and rests on disk in between."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from fairpair.system.spill import SpillFile

if TYPE_CHECKING:
    import pandas as pd

BATCH_ROWS = 1000


class BatchedTable:
    """Iterating gives its batches, which all have the same columns. There is at least one."""

    def __init__(self, batches: Iterable["pd.DataFrame"]) -> None:
        self._file = SpillFile()
        self._places = [self._file.put(pickle.dumps(batch)) for batch in batches]

    def __iter__(self) -> Iterator["pd.DataFrame"]:
        return map(self._file.get, self._places)

    def whole(self, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """Return every row in one frame, with only these columns if any are named."""
        import pandas as pd

        batches = (batch if columns is None else batch[list(columns)] for batch in self)
        return pd.concat(batches, ignore_index=True)
