import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import psutil
import pytest

import fairpair
from fairpair.scripted.server import Turn
from support.cluster import cluster
from support.cohorts import errands_model, fairpair_json, timeless, write_cohort

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("prefect")]


def test_a_cluster_gives_the_same_tables_although_a_worker_is_killed(tmp_path, capsys, monkeypatch):
    with errands_model() as model, cluster(2) as (address, workers):
        local = fairpair.run(write_cohort(tmp_path, model.base_url, top="trials = 2"), tmp_path)
        paid, solver, killed = model.tokens(), model.policy, []

        class KillingLedger(list):
            """A call is billed before it is answered, so its worker is never an idle one."""

            def append(self, line):
                super().append(line)
                if model.tokens() > 1.4 * paid and not killed:
                    killed.append(workers[int(line.key[-1])])
                    killed[0].kill()

        model.ledger = KillingLedger(model.ledger)
        model.policy = lambda request: replace(solver(request), delay=0.05)
        monkeypatch.setenv("WORKER_KEY", "dummy-key-of-the-flow")
        runner, key = f'[runner]\ndask = "{address}"', 'api_key_env = "WORKER_KEY"'
        cohort = write_cohort(tmp_path, model.base_url, top="trials = 2", more=runner, model=key)
        code, summary, err = fairpair_json(capsys, "run", cohort, "--store", tmp_path)
        assert (code, killed[0].poll()) == (0, -9), err
    run = fairpair.load(summary["run"])
    same = [column for column in timeless(local.episodes) if "replay" not in column]
    pd.testing.assert_frame_equal(run.episodes[same], local.episodes[same])
    logs = list(Path(run.url).glob("episodes/**/events.jsonl"))
    assert 0 < run.episodes.replays.sum() == len(logs) - 24 <= 4


def test_one_workers_refusal_ends_the_episodes_of_the_other(tmp_path, capsys):
    def policy(request):
        # The others would wait for minutes, and then ask again.
        busy = Turn(status=429, headers={"Retry-After": "280"})
        return Turn("Pay.", status=402) if model.requests == 4 else busy

    with errands_model() as model, cluster(2) as (address, _):
        model.policy = policy
        cohort = write_cohort(tmp_path, model.base_url, more=f'[runner]\ndask = "{address}"')
        code, summary, err = fairpair_json(capsys, "run", cohort, "--store", tmp_path)
    assert (code, summary["stopped"], model.requests) == (1, "provider", 4), err


def test_a_worker_that_lacks_something_is_named_before_any_token(tmp_path, capsys, monkeypatch):
    with errands_model() as model, cluster(1) as (address, _):
        monkeypatch.setenv("ONLY_HERE", "a-key-for-this-machine")
        runner, key = f'[runner]\ndask = "{address}"', 'api_key_env = "ONLY_HERE"'
        cohort = write_cohort(tmp_path, model.base_url, more=runner, model=key)
        code, _, err = fairpair_json(capsys, "run", cohort, "--store", tmp_path)
    assert (code, model.ledger) == (1, [])
    assert "is not ready" in err and "ONLY_HERE is not set" in err


@pytest.mark.full
def test_each_worker_keeps_services_of_its_own_and_stops_them(tmp_path, capsys):
    examples = Path(__file__).parents[2] / "examples"
    for name in ("runtime", "shop"):
        shutil.copytree(examples / name, tmp_path / name)
    cohort = tmp_path / "runtime" / "service.toml"
    with cluster(2) as (address, workers):
        cohort.write_text(f'{cohort.read_text()}\n[runner]\ndask = "{address}"\n')
        code, summary, err = fairpair_json(capsys, "run", cohort, "--store", tmp_path / "runs")
        left = [child for w in workers for child in psutil.Process(w.pid).children()]
    assert (code, summary["gate"]["open"], left) == (0, True, []), err
