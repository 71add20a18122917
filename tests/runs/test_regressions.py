"""`fairpair compare`, the pinned reference and the history, on stored runs."""

import json
import shutil
import subprocess
import sys
from functools import cache

import pytest

from fairpair.cli import main
from fairpair.results.aggregate import aggregate
from fairpair.results.gate import apply_gate
from fairpair.results.tables import from_csv, to_csv
from fairpair.runs.regressions import raise_unless_steady, record_night
from fairpair.store import open_folder
from fairpair.store.history import History
from fairpair.store.run_folder import EPISODES, MANIFEST, SUMMARY, RunFolder
from fairpair.system.errors import FairpairError, NotCompared, Regressed
from support import scores

CASES = 10


@cache
def results(failing, closed):
    checks = {"tool_parity": "fail"} if closed else {}
    played = [scores.score(case, "single") for case in range(CASES)]
    played += [scores.score(n, "planner", n >= failing, checks=checks) for n in range(CASES)]
    return aggregate(apply_gate(scores.manifest(CASES), played, None, None), "run")


@pytest.fixture
def stored(tmp_path):
    """Stores the run of one day, in which the planner fails its first `failing` cases."""

    def store(day, failing=0, closed=False, stopped=None, cases=CASES, **cohort):
        run_id = f"202601{day:02}T030000Z-0000"
        run = RunFolder(open_folder(tmp_path / "test" / run_id))
        own = {"run_id": run_id, "created": f"2026-01-{day:02}T03:00:00+00:00"}
        run.save(MANIFEST, scores.manifest(cases, **cohort).model_copy(update=own), lean=True)
        found = results(failing, closed)
        run.folder.write(EPISODES, to_csv(found.episodes))
        run.save(SUMMARY, found.summary.model_copy(update={"stopped": stopped}))
        return run

    return store


def night(run):
    return record_night(run, History.beside(run))


def column(run, name):
    table = from_csv(History.beside(run).folder.read("history.csv"))
    return table[table["mode"] == "planner"][name].astype(object).fillna("").tolist()


def trend(run):
    return History.beside(run).folder.read("trend.html").decode()


@pytest.mark.parametrize(
    ("before", "after", "code", "words"),
    [
        ({}, {}, 0, "No regression"),
        ({"failing": 7}, {}, 0, "No regression"),
        ({}, {"failing": 3}, 0, "No regression"),
        ({}, {"failing": 3, "regression": {"success_drop": 0.3}}, 4, "success_drop"),
        ({}, {"failing": 7}, 4, "planner: success fell from 100% to 30%"),
        ({"closed": True}, {}, 3, "earlier run's gate is closed"),
        ({}, {"closed": True}, 3, "later run's gate is closed"),
        ({}, {"stopped": "spend"}, 1, "incomplete"),
        ({}, {"cases": 0}, 2, "no case in common"),
    ],
)
def test_the_exit_code_of_compare(stored, capsys, before, after, code, words):
    assert main(["compare", stored(1, **before).url, stored(2, **after).url]) == code
    assert words in capsys.readouterr().out


def test_compare_prints_json_alone_and_imports_neither_prefect_nor_gx(stored):
    program = (
        "import sys; from fairpair.cli import main; code = main(); "
        "assert not {'prefect', 'great_expectations'} & set(sys.modules); sys.exit(code)"
    )
    arguments = ["compare", stored(1).url, stored(2, failing=7).url, "--json"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert done.returncode == 4, done.stderr
    assert len(json.loads(done.stdout)["modes"][1]["flips"]) == 7


def test_compare_refuses_what_is_not_a_whole_run(stored, capsys):
    first, second = stored(1), stored(2)
    night(first)
    assert main(["compare", first.url, History.beside(first).folder.url]) == 2
    assert f"Did you mean {second.url}?" in capsys.readouterr().err
    lines = second.folder.read(EPISODES).splitlines(keepends=True)
    second.folder.write(EPISODES, b"".join(lines[:5]))
    assert main(["compare", first.url, second.url]) == 2
    assert "episodes.csv cannot be used" in capsys.readouterr().err
    second.folder.delete(SUMMARY)
    assert main(["compare", first.url, second.url]) == 1


def test_the_first_open_and_whole_run_is_pinned_so_slow_drift_is_caught(stored):
    runs = [stored(1, closed=True), stored(2, stopped="spend"), stored(3), stored(4, failing=3)]
    for run in runs:
        raise_unless_steady(night(run))
    drifted = stored(5, failing=7)
    assert main(["compare", runs[-1].url, drifted.url]) == 0
    with pytest.raises(Regressed, match=f"fairpair compare {runs[2].url} {drifted.url} --accept"):
        raise_unless_steady(night(drifted))
    assert column(drifted, "reference") == ["False", "False", "True", "False", "False"]
    assert column(drifted, "regressed") == ["", "", "", "False", "True"]
    assert column(drifted, "successes") == ["", "", "10", "7", "3"]
    assert column(drifted, "partial") == ["", "stopped", "", "", ""]
    assert "In the latest run, planner regressed." in trend(drifted)


def test_a_repeat_changes_nothing(stored):
    runs = stored(1), stored(2, failing=7)
    nights = list(map(night, runs))
    table = History.beside(runs[0]).folder.read("history.csv")
    assert list(map(night, reversed(runs))) == nights[::-1]
    assert History.beside(runs[0]).folder.read("history.csv") == table


def test_accept_moves_the_reference_but_never_to_an_unsound_run(stored, tmp_path):
    first, worse = stored(1), stored(2, failing=7)
    night(first), night(worse)
    elsewhere = shutil.copytree(worse.url, tmp_path / "copy")
    refused = {stored(8, closed=True).url: 3, stored(9, stopped="spend").url: 1, str(elsewhere): 2}
    for url, code in refused.items():
        assert main(["compare", first.url, url, "--accept"]) == code
    assert column(first, "reference") == ["True", "False"]
    assert main(["compare", first.url, worse.url, "--accept"]) == 0
    raise_unless_steady(night(stored(3, failing=7)))
    assert column(first, "reference") == ["False", "True", "False"]
    assert column(first, "regressed") == ["", "True", "False"]


@pytest.mark.parametrize("harm", ["deleted", "damaged"])
def test_a_lost_reference_fails_the_night_until_another_is_accepted(stored, harm):
    first, second = stored(1), stored(2)
    night(first)
    if harm == "deleted":
        shutil.rmtree(first.url)
    else:
        History.beside(first).folder.write("reference.json", b"{")
    with pytest.raises(NotCompared) as raised:
        raise_unless_steady(night(second))
    assert "could not be compared" in trend(second)
    assert main(str(raised.value).rpartition(": fairpair ")[2].split()) == 0
    assert night(stored(3)).comparison.before == second.url


def test_a_moved_store_keeps_its_reference(stored, tmp_path):
    night(stored(1))
    later = stored(2, failing=7).url.rpartition("/")[2]
    (tmp_path / "moved").mkdir()
    moved = (tmp_path / "test").rename(tmp_path / "moved" / "test")
    assert night(RunFolder.existing(moved / later)).comparison.regressed


def test_two_nights_of_a_cohort_never_overlap(stored):
    history = History.beside(stored(1))
    with history.alone(), pytest.raises(FairpairError, match="Another nightly"), history.alone():
        pass
    with history.alone():
        assert history.nights() == []


@pytest.mark.full
def test_steady_nights_are_pooled_so_a_small_loss_shows_even_if_one_is_deleted(stored):
    runs = [stored(day) for day in range(1, 10)]
    assert not any(found.comparison.regressed for found in list(map(night, runs))[1:])
    shutil.rmtree(runs[2].url)
    tonight = stored(10, failing=4)
    assert main(["compare", runs[0].url, tonight.url]) == 0
    found = night(tonight).comparison
    assert (found.regressed, found.notes[-1][-3:]) == (True, " 7.")


def test_a_run_that_stopped_early_is_no_reference(stored, capsys):
    first, early = stored(1), stored(2)
    early.save(SUMMARY, early.summary().model_copy(update={"stopped_early": True}))
    assert main(["compare", first.url, early.url, "--accept"]) == 1
    out, err = capsys.readouterr()
    assert "stopped early" in out and "--extend" in err
