"""A run's tables as Parquet, with the run's own facts in each row, so that runs can be stacked.

arro3 writes them. pandas would import pyarrow at every start, if that were installed.
"""

import io
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import TYPE_CHECKING, Any

from arro3.core import Array, DataType, RecordBatch, RecordBatchReader
from arro3.io import write_parquet

from fairpair.results.summary import Summary
from fairpair.results.tables import values_of
from fairpair.spec.manifest import Manifest
from fairpair.system.jsontext import encodable

if TYPE_CHECKING:
    import pandas as pd

_TEXT, _WHOLE, _FLAG = DataType.string(), DataType.int64(), DataType.bool()
_TYPES = {"string": _TEXT, "Int64": _WHOLE, "Float64": DataType.float64(), "boolean": _FLAG}
_EPOCH = datetime.fromtimestamp(0, UTC)
_GROUP_ROWS = 10_000  # The writer holds so many in memory.


def to_parquet(batches: Iterable["pd.DataFrame"], manifest: Manifest, summary: Summary) -> bytes:
    """Return the batches of one table as a Parquet file. An unknown is null."""
    created = datetime.fromisoformat(manifest.created).astimezone(UTC)
    facts: dict[str, tuple[object, DataType]] = {
        "cohort": (manifest.cohort.name, _TEXT),
        "run_id": (manifest.run_id, _TEXT),
        "created": ((created - _EPOCH) // timedelta(microseconds=1), _WHOLE),
        "nightly": (manifest.nightly, _FLAG),
        "gate_open": (summary.gate.open, _FLAG),
        "stopped": (summary.stopped, _TEXT),
        "comparable": (summary.gate.open and not summary.stopped, _FLAG),
        "run_scripted": (summary.scripted, _FLAG),
    }

    def converted(batch: "pd.DataFrame") -> RecordBatch:
        columns = {n: _array([value] * len(batch), kind) for n, (value, kind) in facts.items()}
        columns["created"] = columns["created"].cast(DataType.timestamp("us", tz="UTC"))
        for name, dtype in batch.dtypes.items():
            values = _array(values_of(batch, str(name)), _TYPES[str(dtype)])
            columns[str(name).replace("\0", "?")] = values  # Arrow's names are C strings.
        return RecordBatch.from_arrays(list(columns.values()), names=list(columns))

    rest, data = map(converted, batches), io.BytesIO()
    first = next(rest)
    stream = RecordBatchReader.from_batches(first.schema, chain([first], rest))
    write_parquet(stream, data, compression="zstd(3)", max_row_group_size=_GROUP_ROWS)
    return data.getvalue()


def _array(values: list[Any], kind: DataType) -> Array:
    return Array([text and encodable(text) for text in values] if kind == _TEXT else values, kind)
