"""Each folder in fixtures/ is a run as a release stored it, on the scripted model.

Only the folder in its paths was replaced, by `/evals`. Never edit or regenerate one.
"""

import json
import shutil
from pathlib import Path

import pytest

import fairpair
from support.cohorts import fairpair_json

RUNS = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*"))


def holds(now, then):
    """Whether all of `then` is in `now`, which may have gained keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_there_is_a_stored_run():
    assert RUNS


@pytest.mark.parametrize("stored", RUNS, ids=lambda path: path.name)
def test_a_stored_run_opens_whole_compares_and_scores_again(stored, tmp_path, capsys):
    folder = shutil.copytree(stored, tmp_path / "run")
    then = json.loads((stored / "summary.json").read_bytes())
    run = fairpair.load(folder)
    assert holds(run.summary, then | {"run": str(folder)})
    assert len(run.episodes) == sum(mode["episodes"] for mode in then["modes"].values())
    assert fairpair_json(capsys, "compare", stored, folder)[0] == 0

    assert fairpair_json(capsys, "report", folder, "--rescore")[0] == 0
    facts = ["case", "mode", "trial", "success", "root_tokens", "worker_tokens", "domain_calls"]
    assert fairpair.load(folder).episodes[facts].equals(run.episodes[facts])
