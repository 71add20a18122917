import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pytest

from fairpair.results import tables
from fairpair.results.aggregate import aggregate
from fairpair.results.gate import apply_gate
from fairpair.results.parquet import to_parquet
from support.cohorts import fairpair_json
from support.scores import manifest, score, sound

ROOT = Path(__file__).parents[2]
VIEWS, *QUERIES, _ = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/querying.md").read_text(), re.S)
ODD = "=a\x00b\ud800 주문"


def store(root, name, run_id, scores, modes=("single", "planner"), stopped=None, nightly=True):
    plan = manifest(4, modes, name=name).model_copy(update={"run_id": run_id, "nightly": nightly})
    found = aggregate(apply_gate(plan, scores, None, stopped), "run")
    (folder := root / "runs" / name / run_id).mkdir(parents=True)
    for table, batches in ("episodes", found.episode_batches), ("pairs", found.pair_batches):
        (folder / f"{table}.parquet").write_bytes(to_parquet(batches, plan, found.summary))
    return found


def connect(root):
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute(VIEWS.replace("'runs/", f"'{root}/runs/"))
    return db


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root, three = tmp_path_factory.mktemp("store"), ("single", "planner", "other")
    failed = [score(0, "planner", False, 300, measures={"speed": 1.5, "a\0": 2}, split=ODD)]
    unknown = [score(1, "planner", tokens=None)]
    scripted = [each.model_copy(update={"scripted": True}) for each in sound(4, three)]
    good = store(root, "shop", "good", sound(4) + failed + unknown)
    store(root, "shop", "unfair", [*sound(4), score(0, "planner", checks={"shape": "fail"})])
    store(root, "shop", "empty", [], stopped="probe", nightly=False)
    store(root, "bank", "scripted", scripted, three)
    store(root, "bank", "short", sound(2), stopped="spend", nightly=False)
    with connect(root) as db:
        yield db, root, good


def test_the_manuals_queries_count_only_fair_runs_of_real_models(runs):
    listed, success, spend, losses = (runs[0].sql(query).fetchall() for query in QUERIES)
    assert listed == [
        ("bank", "scripted", True, True, True, 12),
        ("bank", "short", False, False, False, 4),
        ("shop", "good", True, True, False, 8),
        ("shop", "unfair", True, False, False, 8),
    ]
    at = datetime(2026, 1, 1, tzinfo=UTC)
    assert success == [("shop", at, "planner", 0.75, 4), ("shop", at, "single", 1, 4)]
    assert spend == [("shop", at, "planner", 500 / 300, 3)]
    assert losses == [("shop", "planner", "c0", 1, None)]


@pytest.mark.parametrize("table", ["episodes", "pairs"])
def test_a_column_has_one_type_in_every_run_and_the_values_of_the_csv(runs, table):
    db, root, good = runs
    files = [db.read_parquet(str(path)) for path in root.glob(f"runs/*/*/{table}.parquet")]
    typed = {column for file in files for column in zip(file.columns, map(str, file.types))}  # noqa: B905
    assert len(files) == 5 and len(dict(typed)) == len(typed)
    assert {("cost", "DOUBLE"), ("tokens", "BIGINT"), ("level", "VARCHAR")} < typed
    csv = tables.from_csv(tables.to_csv(getattr(good, table))).filter(regex=r"^\w+$")
    rows = db.sql(f"FROM {table} WHERE run_id = 'good'").project(*map(duckdb.ColumnExpression, csv))
    assert rows.fetchall() == list(zip(*(tables.values_of(csv, n) for n in csv), strict=True))


def test_odd_text_survives_and_withheld_figures_are_null(runs):
    found = runs[0].sql('SELECT split, "metric_a?" FROM episodes WHERE split IS NOT NULL')
    assert found.fetchall() == [("=a\x00b? 주문", 2)]
    withheld = runs[0].sql("SELECT count(*), count(tax_tokens) FROM pairs WHERE NOT comparable")
    assert withheld.fetchall() == [(6, 0)]


@pytest.mark.full
def test_rescoring_adds_an_old_run_and_no_glob_counts_it_twice(tmp_path, capsys):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "runs/old/1")
    for _ in range(2):
        assert fairpair_json(capsys, "report", folder, "--rescore")[0] == 0
    assert sorted(path.name for path in folder.rglob("*.parquet")) == [
        "episodes.parquet",
        "pairs.parquet",
    ]
    rows = len(tables.from_csv((folder / "episodes.csv").read_bytes()))
    with connect(tmp_path) as db:
        assert db.sql(QUERIES[0]).fetchall()[0][2:] == (False, True, True, rows)
