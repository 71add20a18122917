"""Which server a run uses, the side process, and what a start leaves behind."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

from fairpair.flows.launch import Launcher
from fairpair.flows.temporary_server import TemporaryServer
from fairpair.flows.up_record import announced, announced_server
from fairpair.system.imports import import_uninterrupted
from fairpair.system.service import wait_until
from fairpair.system.side_process import SideProcess, call_aside
from support.cohorts import fairpair_json, fairpair_process, write_cohort

ONE_CASE = '["send_text_1"]'


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Our children's temporary files and `up`'s records are this test's alone."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def started(text, parent=None):
    children = psutil.Process(parent).children(True)
    return [each for each in children if text in str(each.as_dict(["cmdline"]))]


def gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_until(lambda: not any(map(alive, processes)), 60)


def test_a_call_is_made_in_the_side_process_only_while_there_is_one():
    with SideProcess() as side:
        side.prepare("this")  # It prints as it is imported.
        there = call_aside(os.getpid)
        assert there != os.getpid() and call_aside(os.getpid) == there
        assert call_aside(bytes, 1_000_000) == bytes(1_000_000)
    assert call_aside(os.getpid) == os.getpid() and not psutil.pid_exists(there)


@pytest.mark.parametrize("fault", ["killed", "bad import", "unpicklable"])
def test_a_side_process_that_fails_costs_no_result(fault):
    with SideProcess() as side:
        if fault == "killed":
            os.kill(call_aside(os.getpid), signal.SIGKILL)
        elif fault == "bad import":
            side.prepare("no_such_module")
        else:
            assert call_aside(lambda: 7) == 7
        assert [call_aside(os.getpid), call_aside(os.getpid)] == [os.getpid()] * 2
        side.prepare("json")


def test_an_error_in_the_side_process_reaches_the_caller_as_itself():
    with SideProcess(), pytest.raises(ValueError, match="invalid literal"):
        call_aside(int, "x")


@contextmanager
def healthy_server():
    class Healthy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/api/health" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Healthy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/api"
        finally:
            server.shutdown()


def found():
    with announced_server() as url:
        return url


def test_up_waits_for_a_run_that_took_its_server_and_offers_it_to_no_other():
    ready, stop, waiting = threading.Event(), threading.Event(), threading.Event()

    def up(url):
        with announced(url, lambda _: waiting.set()):
            ready.set()
            stop.wait()

    with healthy_server() as url:
        (thread := threading.Thread(target=up, args=[url], daemon=True)).start()
        ready.wait()
        with announced_server() as taken:
            stop.set()
            assert taken == url and waiting.wait(60) and found() is None
            thread.join(0.2)
            assert thread.is_alive()
        thread.join(60)
        assert not thread.is_alive()


def test_a_server_is_found_only_while_it_is_announced_and_answers():
    assert found() is None
    with healthy_server() as url:
        with announced(url):
            assert found() == found() == url
        assert found() is None
    with announced(url):
        assert found() is None


def test_the_record_of_a_killed_up_is_stale_though_its_port_answers(tmp_path):
    program = (
        "import sys; from fairpair.flows.up_record import announced\n"
        "with announced(sys.argv[1]): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with healthy_server() as url:
        with subprocess.Popen([sys.executable, "-c", program, url], **pipes) as up:
            up.stdout.readline()
            assert found() == url
            up.kill()
        assert found() is None
    assert not list(tmp_path.glob("state/fairpair/*/*"))


def test_up_works_with_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "state").write_text("not a folder")
    with healthy_server() as url, announced(url):
        assert found() is None


@pytest.mark.parametrize(("variable", "temporary"), [(None, False), ("", True)])
def test_an_empty_variable_asks_for_a_temporary_server_beside_up(monkeypatch, variable, temporary):
    from prefect.settings import get_current_settings

    monkeypatch.setattr(Launcher, "_first", False)
    if variable is not None:
        monkeypatch.setenv("PREFECT_API_URL", variable)
    before = set(started("server_process"))
    with healthy_server() as url, announced(url), Launcher():
        assert (get_current_settings().api.url == url) != temporary
        assert bool(set(started("server_process")) - before) == temporary
    assert not get_current_settings().api.url


def test_a_configured_server_comes_before_ups(monkeypatch):
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    monkeypatch.setattr(Launcher, "_first", False)
    with healthy_server() as url, healthy_server() as configured, announced(url):  # noqa: SIM117
        with temporary_settings({PREFECT_API_URL: configured}), Launcher():
            assert get_current_settings().api.url == configured


def test_a_plan_that_fails_leaves_nothing_behind(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Launcher, "_first", True)
    before = set(psutil.Process().children(True))
    cohort = write_cohort(tmp_path, ids='["no_such_case"]')
    code, _, err = fairpair_json(capsys, "run", cohort, "--store", tmp_path)
    assert code == 2 and "no_such_case" in err
    assert set(psutil.Process().children(True)) <= before and not any((tmp_path / "tmp").iterdir())
    assert gc.isenabled() and gc.get_freeze_count() == 0


def test_an_import_that_would_swallow_ctrl_c_does_not(tmp_path, monkeypatch):
    (tmp_path / "swallowing.py").write_text(
        "import signal\ntry: signal.raise_signal(signal.SIGINT)\nexcept BaseException: pass"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        import_uninterrupted("swallowing")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_the_start_leaves_nothing_behind(tmp_path, stop):
    with fairpair_process("run", "--store", tmp_path) as run:
        assert wait_until(lambda: any((tmp_path / "tmp").glob("fairpair-prefect-*")), 60)
        assert wait_until(lambda: len(started("side_process", run.pid)) == 2, 60)
        children = psutil.Process(run.pid).children(True)
        run.send_signal(stop)
        err = run.communicate()[1]
    assert "Traceback" not in err, err
    assert gone(children) and not any((tmp_path / "tmp").iterdir())


@pytest.mark.full
def test_a_run_shows_on_ups_server_and_says_so(tmp_path, prefect_url):
    cohort = write_cohort(tmp_path, ids=ONE_CASE)
    with announced(prefect_url), fairpair_process("run", cohort, "--json", cwd=tmp_path) as run:
        out, err = run.communicate()
    assert f"server of `fairpair up`: {prefect_url.removesuffix('/api')}\n" in err
    names = [each["name"] for each in httpx.post(f"{prefect_url}/flow_runs/filter").json()]
    assert f"t-{Path(json.loads(out)['run']).name}" in names and "temporary" not in err


@pytest.mark.full
def test_a_server_that_a_settings_file_names_is_used(tmp_path, prefect_url):
    (tmp_path / "prefect.toml").write_text(f'api.url = "{prefect_url}"')
    cohort = write_cohort(tmp_path, ids=ONE_CASE)
    with fairpair_process("run", cohort, "--json", cwd=tmp_path) as run:
        out, err = run.communicate()
    names = [each["name"] for each in httpx.post(f"{prefect_url}/flow_runs/filter").json()]
    assert f"t-{Path(json.loads(out)['run']).name}" in names and "temporary" not in err


@pytest.mark.full
def test_a_program_runs_twice_with_the_same_gate_in_the_side_process_and_in_its_own(tmp_path):
    suite = {"type": "expect_table_row_count_to_equal", "kwargs": {"value": 1}}
    (tmp_path / "mine.json").write_text(json.dumps({"name": "mine", "expectations": [suite]}))
    write_cohort(tmp_path, ids=ONE_CASE, more='[gate]\nsuites = ["mine.json"]')
    (tmp_path / "program.py").write_text(
        "import json, sys, psutil, fairpair\n"
        "for _ in range(2):\n"
        "    run = fairpair.run('cohort.toml')\n"
        "    here, left = 'great_expectations' in sys.modules, len(psutil.Process().children())\n"
        "    charts = open(run.url + '/report.html').read().count('<svg')\n"
        "    print(json.dumps([here, left, charts, run.summary['gate']]))\n"
    )
    with fairpair_process(program=["program.py"], cwd=tmp_path) as program:
        out, err = program.communicate()
    assert program.returncode == 0, err
    first, second = map(json.loads, out.splitlines())
    assert (first[:2], second[:2]) == ([False, 0], [True, 0]) and first[2:] == second[2:]
    assert first[2] > 0 and first[3]["open"] and first[3]["checks"][-1]["name"] == "mine"
    assert not any((tmp_path / "tmp").iterdir())


@pytest.mark.full
def test_a_kept_database_that_is_damaged_is_made_again(tmp_path, monkeypatch):
    from importlib.metadata import version

    monkeypatch.setenv("FAIRPAIR_CACHE", str(tmp_path))
    kept = tmp_path / f"prefect-{version('prefect')}.db"

    def start():
        with TemporaryServer() as server:
            made = httpx.post(f"{server.wait()}/flows/", json={"name": "a"}, timeout=60)
            assert made.status_code == 201  # and not 200, as for a flow that was there
            assert made.url.port < 32_768  # Above, the system may give it away before it is bound.
        return kept.stat().st_mtime_ns, kept.stat().st_size

    first = start()
    assert start() == first
    os.truncate(kept, first[1] // 2)
    assert start()[1] == first[1]
