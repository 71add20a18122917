"""Great Expectations suites: reading them, and running them on a table."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpair.analysis import thresholds
from fairpair.results.measurements import MEASUREMENTS
from fairpair.results.tables import PAIR_COLUMNS, values_of
from fairpair.results.validation import run_suites
from fairpair.spec.cohort import CHECKS, Cohort
from fairpair.system import jsontext, limits
from fairpair.system.errors import BadInput
from fairpair.system.jsontext import Json

if TYPE_CHECKING:
    import pandas as pd

_BUILT_IN = ("complete", "fairness")
_TAKEN = {*_BUILT_IN, *CHECKS, "lost_pairs", *(f"unpaired_{name}" for name in _BUILT_IN)}
_FORM = 'write {"name": ..., "expectations": [{"type": "expect_...", "kwargs": {...}}]}'


@dataclass(frozen=True, slots=True)
class Unmet:
    """An expectation that the table did not meet."""

    suite: str
    check: str
    text: str
    column: str | None = None
    rows: tuple[int, ...] = ()  # empty if it is about the whole table


def built_in_suites() -> dict[str, Json]:
    """Return the suites in `expectations/`, by name. They may read only the measurements."""
    paths = {name: thresholds.FOLDER / f"{name}.json" for name in _BUILT_IN}
    return {name: _read(path, str(path), MEASUREMENTS) for name, path in paths.items()}


def check_suites(cohort: Cohort) -> dict[str, Json]:
    """Return the cohort's own suites, named for their files. Raise BadInput on any bad suite."""
    fairness = built_in_suites()["fairness"]["expectations"]
    taken = _TAKEN | {_check_of("fairness", expectation) for expectation in fairness}
    suites: dict[str, Json] = {}
    for entry in cohort.gate.suites:
        path = cohort.folder / entry
        place = f"{cohort.path}: gate.suites: {path}"
        if path.stem in suites or path.stem in taken:
            raise BadInput(f"{place}: a check or a suite is already named {path.stem}; rename it")
        suites[path.stem] = _read(path, place, PAIR_COLUMNS)
    return suites


def _read(path: Path, place: str, allowed: Collection[str]) -> Json:
    try:
        if not path.is_file():
            raise BadInput(f"{place}: no such file; paths are relative to the cohort's file")
        if path.stat().st_size > limits.COHORT_FILE_BYTES:
            raise BadInput(f"{place}: larger than {limits.COHORT_FILE_BYTES} bytes; split it")
        suite: Json = jsontext.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BadInput(f"{place}: not readable as JSON ({error}); {_FORM}") from None
    expectations = suite.get("expectations") if isinstance(suite, dict) else None
    if not isinstance(expectations, list) or not expectations:
        raise BadInput(f"{place}: it holds no expectations; {_FORM}")
    for number, expectation in enumerate(expectations, 1):
        if problem := _problem(expectation, allowed):
            raise BadInput(f"{place}: expectation {number}: {problem}")
    return suite


def validate(
    table: "pd.DataFrame", suites: dict[str, Json], planned_rows: int
) -> tuple[dict[str, Json], list[Unmet]]:
    """Run the suites. Return each one's result as Great Expectations gives it, and what failed."""
    results = run_suites(_plain(table), suites, {"planned_rows": planned_rows})
    unmet: list[Unmet] = []
    for name, suite in suites.items():
        if "error" in (result := results[name]):
            text = f"The suite could not run: {result['error'][:300]}"
            checks = dict.fromkeys(_check_of(name, each) for each in suite["expectations"])
            unmet += [Unmet(name, check, text) for check in checks]
            continue
        unmet += [_unmet(name, each) for each in result["results"] if not each["success"]]
        if not result["success"] and all(each["success"] for each in result["results"]):
            unmet.append(Unmet(name, name, "The suite did not succeed."))
    return results, unmet


def _problem(expectation: Any, allowed: Collection[str]) -> str | None:
    if not isinstance(expectation, dict) or not isinstance(expectation.get("type"), str):
        return f"it has no type; {_FORM}"
    kwargs = expectation.get("kwargs", {})
    if not isinstance(kwargs, dict):
        return f"its kwargs are not an object; {_FORM}"
    if expectation["type"] not in _expectation_types():
        return f"Great Expectations has no {expectation['type']}; see its gallery for the names"
    listed = kwargs.get("column_list")
    columns = [kwargs[key] for key in ("column", "column_A", "column_B") if key in kwargs]
    for column in columns + (listed if isinstance(listed, list) else []):
        if not isinstance(column, str) or column not in allowed:
            return f"pairs have no column {column}; use one of {', '.join(allowed)}"
    return None


@cache
def _expectation_types() -> set[str]:
    """Each expectation has a module of its name, and looking for those imports nothing."""
    spec = find_spec("great_expectations")
    folders = spec.submodule_search_locations if spec else None
    core = [Path(folder, "expectations", "core") for folder in folders or ()]
    return {path.stem for folder in core for path in folder.glob("expect_*.py")}


def _plain(table: "pd.DataFrame") -> "pd.DataFrame":
    """Great Expectations is made for pandas' plain types, not for its nullable ones."""
    import pandas as pd

    def column(name: str) -> "pd.Series[Any]":
        values = values_of(table, name)
        if table[name].dtype == "string":
            values = [text and jsontext.encodable(text) for text in values]
        return pd.DataFrame({name: values})[name]  # One column's objects at a time.

    return pd.DataFrame({name: column(name) for name in table.columns}, copy=False)


def _check_of(suite: str, expectation: Json) -> str:
    meta = expectation.get("meta") if suite in _BUILT_IN else None
    return str((meta or {}).get("check", suite))


def _unmet(suite: str, result: Json) -> Unmet:
    config = result["expectation_config"]
    kwargs = {key: value for key, value in config["kwargs"].items() if key != "batch_id"}
    text = config.get("description") or f"{config['type']} {jsontext.dumps(kwargs)}"
    info = result.get("exception_info") or {}
    errors = (
        each.get("exception_message") for each in (info, *info.values()) if type(each) is dict
    )
    if error := next(filter(None, errors), None):
        text = f"{text} ({error[:200]})"
    rows = tuple(result["result"].get("unexpected_index_list") or ())
    return Unmet(suite, _check_of(suite, config), text, kwargs.get("column"), rows)
