"""A large run spills its scores and is read in batches. Small limits make a small run do so."""

import errno
import json
import pickle
import random
import tempfile
import tracemalloc

import pytest

from fairpair.analysis.scores import EpisodeScore, Failure, Finding
from fairpair.report import explorer, html, junit, markdown
from fairpair.results import aggregate, gate, tables
from fairpair.results.score_table import ScoreTable
from fairpair.runs.tally import Tally
from fairpair.system import spill
from fairpair.system.errors import StoreError
from support.scores import manifest, score

MODES = ("single", "planner", "script", "other")


def varied(cases, modes=MODES):
    """No two episodes are alike."""
    draw = random.Random(cases)
    for case in range(cases):
        for mode in modes:
            passed, said = draw.random() < 0.7, f"<{draw.random()}> é " * 10
            failures = () if passed else (Failure(name="wrong", layer="agent", reason=said),)
            yield score(
                *(case, mode, passed, 100 + case),
                checks={"unattended": Finding(status="pass", reason=said)},
                tax={"seconds": draw.random()},
                log=f"episodes/c{case}/{mode}",
                measures={"speed": draw.random()} if case > 4 else {},
                failures=failures,
            )


def published(plan, scores):
    found = aggregate.aggregate(gate.apply_gate(plan, scores, None, None), "run")
    files = map(tables.batches_to_csv, (found.episode_batches, found.pair_batches))
    return found.summary, *files, junit.junit(found.summary, found.scores)


@pytest.mark.parametrize(("mostly", "is_open"), [(0.75, True), (0.76, False)])
def test_batches_from_disk_give_what_one_table_gives(tmp_path, monkeypatch, mostly, is_open):
    # Only the last batch of each mode breaks the first rule, and no batch alone meets the second.
    rules = {
        "expect_column_values_to_be_between": {"max_value": 108, "mostly": mostly},
        "expect_column_unique_value_count_to_be_between": {"min_value": 12},
    }
    suite = [{"type": name, "kwargs": {"column": "tokens", **rules[name]}} for name in rules]
    (path := tmp_path / "own.json").write_text(json.dumps({"expectations": suite}))
    plan, scores = manifest(12, MODES, gate={"suites": [str(path)]}), list(varied(12))
    whole = published(plan, scores)
    monkeypatch.setattr(spill.ValuePool.__init__, "__defaults__", (200,))
    for module in (aggregate, gate, junit):
        monkeypatch.setattr(module, "BATCH_ROWS", 9)
    assert published(plan, list(map(ScoreTable().add, scores))) == whole
    assert whole[0].gate.open == is_open


def test_a_stored_score_reads_copies_and_travels_like_the_score():
    scores = list(varied(400, ["planner"]))
    stored = list(map(ScoreTable().add, scores))
    assert stored == scores and stored[0] != scores[1]
    last = stored[-1]
    assert (last.key, last.tax.paid_tokens) == (("c399", "planner", 1), 499)
    changed = last.model_copy(update={"tax": last.tax.model_copy(update={"replays": 2})})
    assert (changed.tax.replays, changed.tax.tokens, last.tax.replays) == (2, 499, 0)
    sent = pickle.loads(pickle.dumps(last))
    assert type(sent) is EpisodeScore and sent.model_dump() == scores[-1].model_dump()


def test_a_tally_keeps_under_a_kilobyte_of_an_episode_and_no_named_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spill.ValuePool.__init__, "__defaults__", (2000,))
    tally, scores = Tally(), varied(100)
    tally.add(next(scores))
    tracemalloc.start()
    for each in scores:
        tally.add(each)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept / len(tally.counted) < 1000 and not list(tmp_path.iterdir())


def test_a_full_temporary_disk_is_named(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(StoreError, match=r"No space left on device\. Set TMPDIR"):
        spill.SpillFile().put(b"x")


def test_a_page_says_how_many_pairs_it_leaves_out(monkeypatch):
    scores = list(varied(6, MODES[:2]))
    scores[-1].checks["shape"] = Finding(status="fail", reason="It has no worker.")
    summary = published(manifest(6), scores)[0]
    monkeypatch.setattr(explorer, "MOST_LISTED", 2)
    monkeypatch.setattr(explorer, "MOST_TIMELINES", 0)
    page = html.render(summary, scores, None)
    assert "leaves out 4 pairs" in page and "lists 4 episodes" in page and '"c5"' in page


@pytest.mark.full
@pytest.mark.parametrize(("withheld", "ratio"), [(1, 2), (3, None), (40, None)])
def test_withheld_seconds_are_unknown_and_a_note_says_why(monkeypatch, withheld, ratio):
    monkeypatch.setattr(explorer, "MOST_TIMELINES", 0)
    unknown = {"seconds": None, "seconds_withheld": True}
    scores = [score(case, "single", tax={"seconds": 5.0}) for case in range(40)]
    for case in range(40):
        scores.append(score(case, "planner", tax=unknown if case < withheld else {"seconds": 10.0}))
    scores = list(map(ScoreTable().add, scores))
    summary, episodes, pairs, cases = published(manifest(40), scores)
    assert (summary.comparisons[0].seconds_ratio.value, summary.modes["planner"].seconds) == (
        ratio,
        None,
    )
    assert tables.from_csv(episodes)["seconds"].isna().sum() == withheld
    assert tables.from_csv(pairs)["tax_seconds"].isna().sum() == withheld
    assert cases.count(b'time="10.000"') == 40 - withheld
    for text in html.render(summary, scores, None), markdown.pull_request(summary):
        assert f"withheld in {withheld} of 40 episodes" in text
