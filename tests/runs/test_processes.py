"""Episodes in worker processes, against the same episodes in one."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import psutil
import pytest

import fairpair
from fairpair.episode.stack import Stack
from fairpair.events import load_log
from fairpair.runs.hooks import started_stack
from fairpair.runs.schedule import Slot
from fairpair.runs.tally import Tally, scored
from fairpair.runs.workers import pool as pools
from fairpair.runs.workers.joining import shared_state
from fairpair.runs.workers.shortage import CpuSample, is_short
from fairpair.scripted.server import Turn
from fairpair.spec.load import load_cohort
from fairpair.system import network
from fairpair.system.cores import usable_cores
from fairpair.system.errors import BadInput, Interrupted
from support.cohorts import errands_model, fairpair_json, fairpair_process, timeless, write_cohort
from support.processes import is_alive, wait_until

TWO = "[runner]\nprocesses = 2"


def workers_of(pid=None):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            if child.cmdline()[1:4] == ["-P", "-m", "fairpair.runs.workers.child"]:
                found.append(child)
        except psutil.Error:
            continue
    return found


class Spread:
    """A pool on a started stack, with what it stored and which episodes stayed in this process."""

    def __init__(self, stack, episodes):
        self.stack, self.stored, self.here = stack, {}, []
        self.pool = pools.ProcessPool(stack, "run", self.stored.__setitem__, episodes)
        play = self.pool._player.play
        self.pool._player.play = lambda slot, last: self.here.append(slot) or play(slot, last)

    def slots(self, trials=1):
        cases, modes = self.stack.cases, self.stack.cohort.modes
        return [Slot(c.id, m, n + 1) for n in range(trials) for c in cases for m in modes]

    def play(self, slots):
        with ThreadPoolExecutor(self.stack.concurrency) as threads:
            return list(threads.map(lambda slot: self.pool.play(slot, True).score, slots))


@contextmanager
def spread(cohort, meanwhile=lambda: None, episodes=12):
    with started_stack(load_cohort(cohort)) as stack:
        meanwhile()
        run = Spread(stack, episodes)
        with run.pool:
            yield run
    assert workers_of() == []


def test_a_worker_plays_whole_pairs_on_the_runs_terms_and_its_death_loses_none(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("THE_KEY", key := "sk-a-key-that-a-block-gave-us")
    (tmp_path / "sitecustomize.py").write_text(
        "import logging, os, signal\nwarn = logging.getLogger('fairpair.episode').warning\n"
        "signal.signal(signal.SIGUSR1, lambda *_: warn('100% of ' + os.environ['THE_KEY']))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    up = '[stack]\nup = [["sh", "-c", "echo up >> ups"]]'
    with errands_model(stumble=0) as model:
        more = {"more": f"{TWO}\n{up}", "model": 'api_key_env = "THE_KEY"'}
        cohort = write_cohort(tmp_path, model.base_url, **more)
        with spread(cohort, lambda: cohort.write_text("not a cohort any more")) as run:
            (worker,) = workers_of()
            assert key not in worker.environ().values()
            worker.send_signal(signal.SIGUSR1)
            wait_until(lambda: "100% of " in caplog.text)
            assert key not in caplog.text
            scores = run.play(run.slots())
            assert 0 < len(run.here) < 12 and len({slot.case for slot in run.here}) * 2 == len(
                run.here
            )
            assert sum(score.tax.cap_use.tokens for score in scores) == model.tokens()
            solver, paid = model.policy, model.tokens()

            def killing(request):
                if model.tokens() > 1.3 * paid and is_alive(worker.pid):
                    worker.kill()
                return solver(request)

            model.policy = killing
            scores += run.play(run.slots(2)[12:])
    assert [score.outcome.success for score in scores] == [True] * 24
    tally = Tally()
    for name, log in run.stored.items():
        tally.add(scored(load_log(log), name, ()))
    assert [score.log for score in tally.scores()] == [
        score.log for score in sorted(scores, key=lambda score: score.key)
    ]
    again = [score for score in tally.scores() if score.tax.replays]
    assert 0 < len(again) == len(run.stored) - 24
    assert {(score.second_try, score.tax.replay_tokens) for score in again} == {("process", None)}
    assert {load_log(log)[0].fingerprint for log in run.stored.values()} == {
        run.stack.fingerprint.digest
    }
    assert {line.key for line in model.ledger} == {key}
    assert (tmp_path / "ups").read_text() == "up\n"
    assert "A worker process died (exit code 137)" in caplog.text


def test_processes_share_a_rate_limit_and_a_refusal(tmp_path):
    times = []

    def policy(request):
        times.append(time.monotonic())
        # The others would wait for minutes, and then ask again.
        busy = Turn(status=429, headers={"Retry-After": "280"})
        return Turn("Pay.", status=402) if len(times) == 4 else busy

    with errands_model() as model:
        model.policy = policy
        cohort = write_cohort(tmp_path, model.base_url, more=TWO, model="requests_per_minute = 150")
        with spread(cohort) as run:
            run.pool._player._reset_tests = iter(())
            scores = run.play(run.slots()[:4])
            assert len(run.here) == 2
            scores += run.play(run.slots()[4:])
    assert all(score.outcome.lost for score in scores) and len(times) == 4
    assert times[-1] - times[0] > 0.9  # With a limit each, it would be 0.4.


@pytest.mark.full
@pytest.mark.parametrize(("file", "said"), [("cases.jsonl", "cases"), ("AGENTS.md", "differs")])
def test_a_worker_that_would_play_something_else_is_left_out(tmp_path, caplog, file, said):
    case = '{"id": "a", "instruction": "%s", "effect": "none"}'
    (tmp_path / "cases.jsonl").write_text(case % "Hello.")
    cohort = write_cohort(tmp_path, ids='["a"]\ncases = "cases.jsonl"', more=TWO)
    cohort.write_text(cohort.read_text().replace("[model]", "judge.expectations = true\n[model]"))
    with spread(cohort, lambda: (tmp_path / file).write_text(case % "Goodbye.")) as run:
        run.play(run.slots())
    assert len(run.here) == len(run.stored) == 2
    assert "did not start" in caplog.text and said in caplog.text


@pytest.mark.full
def test_a_shortage_brings_a_worker_and_leaving_ends_its_episodes(tmp_path, monkeypatch):
    short = threading.Event()
    monkeypatch.setattr(pools, "usable_cores", lambda: 2)
    monkeypatch.setattr(pools, "_SAMPLE_SECONDS", 0.01)
    monkeypatch.setattr(pools, "is_short", lambda *_: short.is_set())
    with errands_model() as model, ThreadPoolExecutor(1) as thread:
        with spread(write_cohort(tmp_path, model.base_url)) as run:
            run.play(run.slots()[:4])
            assert workers_of() == []
            short.set()
            wait_until(lambda: any(worker.ready for worker in run.pool._workers))
            asked, model.policy = model.requests, lambda _: Turn("Late.", delay=100)
            late = thread.submit(run.pool.play, run.slots()[4], True)
            wait_until(lambda: model.requests > asked)
        assert isinstance(late.exception(), Interrupted)
    assert len(run.here) == len(run.stored) == 4


@pytest.mark.full
def test_the_reset_is_tested_four_times_in_all(tmp_path):
    cohort = tmp_path / "cohort.toml"
    (tmp_path / "cases.jsonl").write_text(
        "\n".join(f'{{"id": "c{n}", "instruction": "Add.", "effect": "write"}}' for n in range(8))
    )
    server = Path(__file__).parents[1] / "support" / "counter_server.py"
    cohort.write_text(
        f'name = "t"\n{TWO}\n[world]\nkind = "mcp"\ncommand = ["python", "{server}"]\n'
        'cases = "cases.jsonl"\njudge.command = ["echo", "true"]\n'
        '[modes.idle]\nshape = "script"\nagent = "nop"'
    )
    with spread(cohort) as run:
        tested, play = [], run.stack.runner.run
        run.stack.runner.run = lambda episode: tested.append(episode.test_reset) or play(episode)
        run.play(run.slots())
    assert sum(tested) == 4 and len(run.here) < len(run.stored) == 8


@pytest.mark.parametrize(
    ("change", "shared"),
    [
        ({}, None),
        ({"more": "[recorder]\nport = 18999"}, "fixed port"),
        ({"more": '[scoring]\nclasses = ["mine:late"]'}, "failure classes"),
        ({"model": 'api_key_command = ["echo", "token"]'}, "api_key_command"),
        (
            {
                "more": '[modes.own]\nshape = "single"\ncommand = ["true"]\n'
                'service = { protocol = "openai", url = "http://127.0.0.1:{{port}}/v1" }'
            },
            "service",
        ),
    ],
)
def test_what_episodes_share_keeps_them_in_one_process(tmp_path, change, shared):
    found = shared_state(Stack(load_cohort(write_cohort(tmp_path, "http://127.0.0.1:9", **change))))
    assert shared in found if shared else found is None


def test_a_world_of_the_users_own_stays_in_one_process_and_the_log_says_so(tmp_path, caplog):
    cohort = write_cohort(tmp_path, more=TWO)
    cohort.write_text(cohort.read_text().replace('"errands"', '"fairpair.worlds.errands:Errands"'))
    with caplog.at_level(logging.INFO, "fairpair"), spread(cohort):
        assert workers_of() == []
    assert "stays in one process, because its episodes share a World class" in caplog.text


def test_a_cluster_takes_no_number_of_processes(tmp_path):
    with pytest.raises(BadInput, match="dask or processes, not both"):
        load_cohort(write_cohort(tmp_path, more=f'{TWO}\ndask = "tcp://127.0.0.1:9"'))


@pytest.mark.parametrize(
    ("cpu", "episode_cpu", "left", "short"),
    [
        (1.9, 1.5, 1000, True),
        (1.9, 1.5, 56, False),  # It would be over before a worker had paid for its start.
        (1.0, 0.9, 1000, False),  # It mostly waits for the model.
        (1.9, 0.2, 100_000, False),  # Something else keeps it busy.
    ],
)
def test_only_a_lasting_shortage_that_episodes_cause_counts(cpu, episode_cpu, left, short):
    assert is_short(CpuSample(0, 0, 0, 0), CpuSample(2, cpu, episode_cpu, 30), left, 1) is short


@pytest.mark.parametrize(
    ("cgroup", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/a.slice/b", {"a.slice/cpu.max": "300000 100000", "a.slice/b/cpu.max": "max 1000"}, 3),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 8),
        (
            "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_a_cgroups_quota_limits_the_cores(tmp_path, monkeypatch, cgroup, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": cgroup}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


def test_a_port_that_one_process_promised_is_not_given_out_by_another():
    other = (
        "import secrets, sys; from fairpair.system import network\n"
        "wanted, choose = [int(sys.argv[1])], secrets.choice\n"
        "secrets.choice = lambda ports: wanted.pop() if wanted else choose(ports)\n"
        "with network.free_port() as port: print(port)"
    )
    with network.free_port() as port:
        assert int(subprocess.check_output([sys.executable, "-c", other, str(port)])) != port


@pytest.mark.full
@pytest.mark.usefixtures("prefect")
def test_a_script_with_no_main_guard_gets_the_same_tables_from_two_processes(tmp_path):
    top = "trials = 2"
    with errands_model() as model:
        alone = fairpair.run(write_cohort(tmp_path, model.base_url, top=top), tmp_path / "one")
        cohort = write_cohort(tmp_path, model.base_url, top=top, more=TWO)
        (script := tmp_path / "script.py").write_text(
            "import sys, fairpair\nprint(fairpair.run(*sys.argv[1:]).url)"
        )
        with fairpair_process(cohort, tmp_path / "two", program=[script]) as process:
            wait_until(lambda: workers_of(process.pid), pause=0.2)
            out, err = process.communicate()
    (url,) = out.splitlines()
    assert "worker process" not in err
    pd.testing.assert_frame_equal(timeless(fairpair.load(url).episodes), timeless(alone.episodes))


@pytest.mark.full
@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_worker_and_stores_no_unfinished_episode(tmp_path, stop):
    with errands_model() as model:
        solver, waiting = model.policy, []

        def policy(request):
            if len(list(tmp_path.glob("runs/**/events.jsonl"))) < 4:
                return solver(request)
            waiting.append(request)
            return replace(solver(request), delay=100)

        model.policy = policy
        cohort = write_cohort(tmp_path, model.base_url, more=TWO)
        with fairpair_process("run", cohort, "--store", tmp_path / "runs") as process:
            wait_until(lambda: len(waiting) == 4, 400)
            tree = psutil.Process(process.pid).children(recursive=True)
            assert workers_of(process.pid)
            process.send_signal(stop)
            err = process.communicate(timeout=60)[1]
            wait_until(lambda: not any(is_alive(each.pid) for each in tree), 20)
    assert len(list(tmp_path.glob("runs/**/events.jsonl"))) == 4
    assert stop == signal.SIGKILL or ("fairpair resume" in err and "worker process" not in err)


@pytest.mark.full
def test_with_a_worker_the_cap_holds_its_warnings_reach_the_ui_and_its_death_shows(
    prefect, tmp_path, monkeypatch, capsys
):
    from prefect.client.orchestration import get_client

    from fairpair.flows.launch import flush_prefect

    (tmp_path / "sitecustomize.py").write_text(
        "import logging, signal\nwarn = logging.getLogger('fairpair.episode').warning\n"
        "signal.signal(signal.SIGUSR1, lambda *_: warn('said in a worker'))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with errands_model(stumble=0) as model:
        solver, acts = model.policy, [lambda worker: worker.send_signal(signal.SIGUSR1)]

        def policy(request):
            if acts and model.requests > 20:
                acts.pop()(*workers_of())
            return solver(request)

        model.policy = policy
        cohort = write_cohort(tmp_path, model.base_url, top="trials = 4", more=TWO)
        cap = "--max-tokens", 150_000
        code, summary, err = fairpair_json(capsys, "run", cohort, "--store", tmp_path, *cap)
        assert (code, summary["stopped"]) == (1, "spend")
        assert f"{model.tokens():,} tokens are spent" in err
        asked = model.requests

        def killing(request):
            if model.requests > asked + 60:
                for worker in workers_of():
                    worker.kill()
            return solver(request)

        model.policy = killing
        code, summary, err = fairpair_json(capsys, "resume", summary["run"], "--max-tokens", 10**9)
    assert code == 0 and "A worker process died" in err, err
    assert "on a second try" in str(summary) and "an unknown number" in str(summary)
    episodes = fairpair.load(summary["run"]).episodes
    assert len(episodes) == 48 and episodes.success.all() and episodes.replays.sum() > 0
    flush_prefect()
    with get_client(sync_client=True) as client:
        shown = " ".join(line.message for line in client.read_logs())
    assert "said in a worker" in shown and "A worker process died" in shown
