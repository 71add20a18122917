"""The tables `episodes.csv` and `pairs.csv`: their columns, their totals and their files."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any

from fairpair.analysis.metrics import METRICS, Metrics
from fairpair.analysis.scores import AXES, EpisodeScore
from fairpair.results.measurements import MEASUREMENTS
from fairpair.spec.cohort import CHECKS

if TYPE_CHECKING:
    import pandas as pd

_TEXT, _WHOLE, _REAL, _FLAG = "string", "Int64", "Float64", "boolean"


def _typed(dtype: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), dtype)


_SPENT = {
    name: _REAL if field.annotation in (float, float | None) else _WHOLE
    for name, field in Metrics.model_fields.items()
}
TAX_COLUMNS = {name: dtype for name, dtype in _SPENT.items() if METRICS[name].pairs != "no"}
_KEY = {"case": _TEXT, "mode": _TEXT, "trial": _WHOLE}
_GROUPS = _typed(_TEXT, "unit scenario level split")
EPISODE_COLUMNS = (
    _KEY
    | {"success": _FLAG, "judge_source": _TEXT, "failure_class": _TEXT}
    | _SPENT
    | _typed(_TEXT, " ".join(AXES))
    | _typed(_FLAG, "first_call_right judge_success lost scripted")
    | {"pass_percentage": _REAL, "workers": _WHOLE}
    | _typed(_TEXT, "failure_layer other_classes ended mode_shape paraphrase_of")
    | _GROUPS
    | _typed(_TEXT, " ".join(CHECKS))
    | {"log": _TEXT}
    | _typed(_FLAG, "model_judged rubric_pass")
)
SIDE_COLUMNS = {"success": _FLAG, "judge_source": _TEXT, "failure_class": _TEXT} | TAX_COLUMNS
# These are empty behind a closed gate.
COMPARED_COLUMNS = {"success_difference": _WHOLE, "token_ratio": _REAL} | {
    f"tax_{name}": dtype for name, dtype in TAX_COLUMNS.items()
}
PAIR_COLUMNS = (
    _KEY
    | {"baseline": _TEXT}
    | _GROUPS
    | _typed(_FLAG, "fair lost scripted model_judged")
    | dict.fromkeys((*CHECKS, "lost_pairs"), _TEXT)
    | SIDE_COLUMNS
    | {f"baseline_{name}": dtype for name, dtype in SIDE_COLUMNS.items()}
    | COMPARED_COLUMNS
    | {name: _REAL if name.endswith(("_share", "_p")) else _WHOLE for name in MEASUREMENTS}
)
MEASURE_PREFIX = "metric_"  # of the columns for the judge's own numbers
_DTYPES = EPISODE_COLUMNS | PAIR_COLUMNS
# A spreadsheet reads these as a formula's start. The apostrophe is here so that reading undoes it.
_RISKY = ("=", "+", "-", "@", "'", "＝", "＋", "－", "＠")


def side_row(score: EpisodeScore) -> dict[str, Any]:
    """Return the part of an episode's row that `pairs.csv` has for each side."""
    outcome, tax = score.outcome, score.tax
    return {
        "success": outcome.success,
        "judge_source": outcome.judge_source,
        "failure_class": score.failure_class,
        **{name: getattr(tax, name) for name in TAX_COLUMNS},
    }


def episode_row(score: EpisodeScore) -> dict[str, Any]:
    """Return one row of `episodes.csv`, in plain values. None is unknown."""
    outcome, tax, checks, findings = score.outcome, score.tax, score.checks, score.axes.findings
    values: dict[str, Any] = {
        **{name: getattr(tax, name) for name in _SPENT},
        "mode_shape": score.shape,
        "log": score.log or None,
        "success": outcome.success,
        "judge_success": outcome.judge_success,
        "judge_source": outcome.judge_source,
        "pass_percentage": outcome.pass_percentage,
        "lost": outcome.lost,
        "first_call_right": score.axes.first_call_right,
        "workers": len(tax.workers),
        "failure_layer": score.failures[0].layer if score.failures else None,
        "other_classes": " ".join(failure.name for failure in score.failures[1:]) or None,
    }
    for axis in AXES:
        known = axis in findings and findings[axis].status != "unknown"
        values[axis] = findings[axis].status if known else None
    for check in CHECKS:
        values[check] = checks[check].status if check in checks else None
    return {
        name: values[name] if name in values else getattr(score, name) for name in EPISODE_COLUMNS
    }


def episode_table(scores: Iterable[EpisodeScore]) -> "pd.DataFrame":
    """Return the table of `episodes.csv`."""
    return to_frame(map(episode_row, scores), EPISODE_COLUMNS)


def to_frame(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, str]) -> "pd.DataFrame":
    """Return the rows as a table with these columns and types."""
    import pandas as pd

    values: dict[str, list[Any]] = {name: [] for name in columns}
    for row in rows:
        for name, column in values.items():
            column.append(row.get(name))
    # Where pyarrow is installed, pandas would hold text in it, and that refuses a lone surrogate.
    types = {name: "string[python]" if dtype == _TEXT else dtype for name, dtype in columns.items()}
    return pd.DataFrame(values, dtype=object).astype(types)


def values_of(frame: "pd.DataFrame", name: str) -> list[Any]:
    """Return a column as plain values, with None for what is unknown."""
    column: Any = frame[name]  # The stubs allow no None for na_value.
    return list(column.to_numpy(object, na_value=None))


def grouped(frame: "pd.DataFrame", by: list[str], *names: str) -> list[list[list[Any]]]:
    """Return for each named column its plain values by group, in the order of first appearance.

    pandas' own sums pass over an unknown and round differently, so totals start from these.
    """
    groups = frame.groupby(by, sort=False, dropna=False)
    places = groups.ngroup().tolist()
    columns: list[list[list[Any]]] = [[[] for _ in range(groups.ngroups)] for _ in names]
    for name, column in zip(names, columns, strict=True):
        for place, value in zip(places, values_of(frame, name), strict=True):
            column[place].append(value)
    return columns


def total(values: list[Any], how: Callable[[list[Any]], Any] = sum) -> Any:
    """Return the total of the values, which is unknown if any of them is."""
    return None if None in values else how(values)


def known_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are known, if any is."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def to_csv(frame: "pd.DataFrame") -> bytes:
    """Return the table as CSV that is safe to open in a spreadsheet."""
    return batches_to_csv([frame])


def batches_to_csv(batches: Iterable["pd.DataFrame"]) -> bytes:
    """Return the batches of one table as CSV: UTF-8 with a BOM, by which Excel knows it."""
    data = io.BytesIO()
    text = io.TextIOWrapper(data, "utf-8-sig", "replace", newline="")
    writer = csv.writer(text)
    for number, batch in enumerate(batches):
        if not number:
            writer.writerow(map(_cell, batch.columns))
        columns = (values_of(batch, name) for name in batch.columns)
        writer.writerows(map(_cell, row) for row in zip(*columns, strict=True))
    text.flush()
    return data.getvalue()


def from_csv(data: bytes) -> "pd.DataFrame":
    """Read back what `to_csv` wrote. Raise ValueError on a table that is not one of ours."""
    try:
        lines = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), strict=True)
        columns = {name: _dtype(name) for name in next(lines, [])}
        rows = (
            {name: _value(cell, columns[name]) for name, cell in zip(columns, line, strict=True)}
            for line in lines
        )
        return to_frame(rows, columns)
    except (csv.Error, KeyError) as error:
        raise ValueError(f"the table is damaged: {error}") from None


def _dtype(column: str) -> str:
    own = column.removeprefix("baseline_").startswith(MEASURE_PREFIX)
    return _DTYPES.get(column, _REAL if own else _TEXT)


def _cell(value: object) -> object:
    if isinstance(value, str) and (value[:1].isspace() or value.startswith(_RISKY)):
        return f"'{value}"
    return value


def _value(cell: str, dtype: str) -> object:
    if not cell:
        return None
    if dtype == _TEXT:
        return cell.removeprefix("'")
    if dtype == _FLAG:
        return {"true": True, "false": False}[cell.lower()]
    return int(cell) if dtype == _WHOLE else float(cell)
