"""Each way in which a night can be partial: it is marked, and is the reference only on request."""

import json
import re
import shutil
from functools import cache

import pytest

from fairpair.cli import main
from fairpair.episode.stack import Stack
from fairpair.results.aggregate import aggregate
from fairpair.results.gate import apply_gate
from fairpair.results.summary import PairId
from fairpair.results.tables import from_csv, to_csv
from fairpair.runs import regressions
from fairpair.spec.load import load_cohort
from fairpair.spec.manifest import Overrides
from fairpair.store import open_folder
from fairpair.store.history import History
from fairpair.store.run_folder import EPISODES, MANIFEST, SUMMARY, RunFolder
from fairpair.system.errors import BadInput, Unfinished
from support import scores

COHORT = """
name = "test"
trials = 2
world = {{ kind = "errands", cases = "cases.jsonl", levels = {levels} }}
model.scripted = true
modes.single = {{ shape = "single", agent = "single" }}
modes.planner = {{ shape = "planner", agent = "planner" }}
"""
LOST = [PairId(case="c0", mode="planner", trial=1)]


@cache
def results(cases, failing, modes):
    played = [scores.score(n, "single") for n in range(cases)]
    played += [scores.score(n, "planner", n >= failing) for n in range(cases)]
    played, manifest = [score for score in played if score.mode in modes], scores.manifest(cases)
    kept = {mode: manifest.cohort.modes[mode] for mode in modes}
    manifest.cohort = manifest.cohort.model_copy(update={"modes": kept})
    return aggregate(apply_gate(manifest, played, None, None), "run")


def write_cohort(folder, levels="[]"):
    cases = [
        {"id": f"c{n}", "instruction": "Do it.", "level": "hard" if n else "easy"} for n in range(4)
    ]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (path := folder / "cohort.toml").write_text(COHORT.format(levels=levels))
    return path


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Stores one day's run. The charts, which are most of a page's cost, are left out."""
    monkeypatch.setattr("fairpair.report.drawing.svg", lambda chart, **_: chart.to_json(None))

    def store(day, levels="[]", failing=0, lost=(), stopped=None, **given):
        path, overrides = write_cohort(tmp_path, levels), Overrides(**given)
        cohort, run_id = load_cohort(path, overrides), f"202601{day:02}T030000Z-0000"
        cases, run = Stack(cohort).cases, RunFolder(open_folder(tmp_path / "test" / run_id))
        own = {"run_id": run_id, "created": f"2026-01-{day:02}T03:00:00+00:00", "cases": cases}
        own |= {"cohort": cohort, "cohort_path": str(path), "overrides": overrides}
        run.save(MANIFEST, scores.manifest(0).model_copy(update=own), lean=True)
        found = results(len(cases), failing, tuple(cohort.modes))
        gate = found.summary.gate.model_copy(update={"lost_pairs": list(lost)})
        run.folder.write(EPISODES, to_csv(found.episodes))
        run.save(SUMMARY, found.summary.model_copy(update={"stopped": stopped, "gate": gate}))
        return run

    return store


@pytest.fixture
def history(tmp_path):
    return History(open_folder(tmp_path / "test"))


def night(run):
    return regressions.record_night(run, History.beside(run))


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"cases": ["c0"]}, "It played 1 of the cohort's 4 cases."),
        ({"modes": ["single"]}, "It played 1 of the cohort's 2 modes."),
        ({"trials": 1}, "It played 1 of the cohort's 2 trials."),
        ({"lost": LOST}, "It lost 1 pair to infrastructure."),
        ({"stopped": "spend"}, "The run stopped at its spending cap."),
        ({"stopped": "provider"}, "The run stopped on the provider's refusal."),
    ],
)
def test_a_partial_night_is_marked_and_is_the_reference_only_on_request(
    stored, history, how, reason
):
    first = night(run := stored(1, **how))
    assert history.reference() is None
    assert set(from_csv(history.folder.read("history.csv"))["partial_reason"]) == {reason}
    assert "The latest run is partial" in history.folder.read("trend.html").decode()
    if "stopped" in how:
        with pytest.raises(Unfinished, match=reason):
            regressions.accept(run)
        assert history.reference() is None
        return
    said = regressions.night_sentence(first)
    assert "Nothing was compared" in said
    assert main(said.rpartition(": fairpair ")[2].split()) == 0
    assert run.url.endswith(history.reference())
    assert "reference, partial" in history.folder.read("trend.html").decode()
    again = regressions.night_sentence(night(run))  # as after a resume
    assert reason in again and "is the reference" in again and "Nothing was" not in again


def test_choosing_all_that_the_cohort_has_is_no_part(stored, history):
    whole = stored(1, cases=["c*"], modes=["planner", "single"], trials=3)
    assert night(whole).partial is None and whole.url.endswith(history.reference())


def test_one_failed_case_is_no_fall_on_the_trend_and_no_steady_night(stored, history):
    night(stored(1))
    one = night(stored(2, cases=["c0"], failing=1))
    assert "This night is partial. It played 1 of" in regressions.night_sentence(one)
    page = history.folder.read("trend.html").decode()
    assert "steady" not in page and "0/1" in page
    plotted = set(re.findall(r"value&#34;: ([\d.]+)", page))
    assert "1.0" in plotted and "0.0" not in plotted
    assert not [note for note in night(stored(3)).comparison.notes if "steady" in note]


def test_a_cohort_that_dropped_cases_is_partial_until_it_is_accepted(stored, history):
    night(stored(1))
    part = night(smaller := stored(2, levels='["easy"]')).partial
    assert part.reason == "It lacks 3 of the reference's 4 cases."
    assert main(part.fix.rpartition(": fairpair ")[2].split()) == 0
    assert history.night(smaller.url.rpartition("/")[2]).partial is None
    assert night(stored(3, levels='["easy"]')).partial is None


def test_a_pinned_part_is_followed_and_charted_and_never_looks_whole(stored, history):
    history.pin(stored(1, cases=["c0"]).url.rpartition("/")[2])  # as an older release did
    later = night(stored(2, cases=["c0"]))
    assert later.partial.kind == "pinned" and later.comparison.compared
    assert "It played 1 of the cohort's 4 cases." in regressions.night_sentence(later)
    page = history.folder.read("trend.html").decode()
    assert "no regression, partial" in page and "value&#34;: 1.0" in page
    assert night(stored(3, cases=["c1"])).partial.kind == "chosen"


def test_the_trend_links_to_each_report_that_is_still_stored(stored, history):
    night(deleted := stored(1, stopped="spend"))
    shutil.rmtree(deleted.url)
    night(stored(2))
    links = re.findall(r'<a href="(.*?)"', history.folder.read("trend.html").decode())
    assert links == ["20260102T030000Z-0000/report.html"] * 2


def test_a_case_that_is_asked_for_by_id_runs_whatever_levels_the_cohort_has(tmp_path):
    def chosen(**given):
        cohort = load_cohort(write_cohort(tmp_path, '["easy"]'), Overrides(**given))
        return [case.id for case in Stack(cohort).cases]

    assert chosen(cases=["c2"]) == ["c2"]
    assert chosen(cases=["c0", "c2"]) == ["c0", "c2"]
    assert chosen(cases=["c*"]) == ["c0"]
    with pytest.raises(BadInput, match="no case that is chosen by id has the level 'easy'"):
        chosen(cases=["c2"], levels=["easy"])
