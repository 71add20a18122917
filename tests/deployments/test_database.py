"""`fairpair up` on Postgres, with a folder store whose reports it serves."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
import pytest

from fairpair.cli import main
from fairpair.deployments import database
from fairpair.scripted.server import Turn
from fairpair.system import processes
from fairpair.system.errors import BadInput, FairpairError
from support.browser import chromium, visit
from support.cohorts import errands_model, write_cohort
from support.deployed import Up, until, webhook
from support.processes import free_port

PASSWORD = "p@ss/w0rd%$#-7f3a9c"
TELLING = "7f3a9c"  # the part that every spelling of it holds


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mysql://127.0.0.1/prefect", "postgresql://USER"),
        ("postgresql://127.0.0.1:9", "postgresql://USER"),
        (f"postgresql://me:{PASSWORD}@127.0.0.1:9/prefect", "write @ as %40"),
        (f"postgresql://me:{TELLING}@127.0.0.1:9/prefect", "Put the URL in FAIRPAIR_DATABASE"),
        (f"postgresql://127.0.0.1:9/prefect?password={TELLING}", "in nothing else"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["up", f"--database={url}"]) == 2
    error = capsys.readouterr().err
    assert words in error and TELLING not in error


def test_a_later_start_does_not_fall_back_to_sqlite_in_silence(tmp_path):
    (tmp_path / "postgres").write_text("postgresql://127.0.0.1:9/prefect")
    with pytest.raises(BadInput, match=r"The last start used postgresql://127\.0\.0\.1:9/prefect"):
        database.server_settings(None, tmp_path)
    assert database.server_settings("sqlite", tmp_path) == database.server_settings(None, tmp_path)


@contextmanager
def postgres():
    debians = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    initdb = shutil.which("initdb") or shutil.which("initdb", path=debians)
    assert initdb, "these tests need Postgres: apt-get install postgresql"
    programs, port = Path(initdb).resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # Postgres does not run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        how = {"cwd": folder, "user": user, "stdout": subprocess.DEVNULL}
        login = ["--username=me", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([programs / "initdb", "data", "-N", "-EUTF8", *login], check=True, **how)
        where = ["-h127.0.0.1", f"-p{port}"]
        with subprocess.Popen([programs / "postgres", "-Ddata", "-k", "", *where], **how) as server:
            try:
                ready = [programs / "pg_isready", "-q", *where]
                until(lambda: subprocess.run(ready).returncode == 0, "Postgres")
                yield f"postgres://me:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
            finally:
                server.terminate()


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    with ExitStack() as stack:
        up = Up(tmp_path_factory.mktemp("up"))
        up.database = stack.enter_context(postgres())
        up.model = stack.enter_context(errands_model(stumble=0))
        url, up.hooked = stack.enter_context(webhook())
        write_cohort(up.folder, up.model.base_url, ids='["send_text_*"]')
        stack.callback(lambda: processes.stop(up.process))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FAIRPAIR_DATABASE", f"{up.database}?sslmode=prefer")
            up.start("--cohort=cohort.toml", "--schedule=off", "--store=runs", f"--webhook={url}")
        yield up


def hooked(up, run_id):
    (body,) = until(lambda: [b for b in up.hooked if run_id in b["flow_run"]], "the webhook")
    return body


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_a_night_outlives_its_server_stops_on_a_refusal_and_is_finished_by_a_retry(up):
    solver, asked, restarted = up.model.policy, threading.Event(), threading.Event()

    def refusing_after_the_restart(request):
        asked.set()
        restarted.wait()
        return Turn(status=401)

    up.model.policy = refusing_after_the_restart
    run_id = up.begin("nightly")
    try:
        until(asked.is_set, "the first model call", 900)
        assert (
            up.get(f"/flow_runs/{run_id}")["state"]["state_details"][
                "deployment_concurrency_lease_id"
            ]
            is None
        )
        tree = psutil.Process(up.process.pid).children(recursive=True)
        [p for p in tree if "fairpair.deployments.app:create" in p.cmdline()][-1].kill()
        until(lambda: "started again" in up.output, "the restart")
        until(up.answers, "the new server")
    finally:
        restarted.set()
    stopped = up.ended(run_id)
    message = stopped["state"]["message"]
    assert stopped["state_type"] == "FAILED"
    assert re.search(r"(?s)The run stopped after 0 of 6.*401.*Report: http.*press Retry", message)
    body = hooked(up, run_id)
    assert body["event"] == "fairpair.failed" and httpx.get(body["report"]).is_success

    up.model.policy = solver
    up.set_state(run_id, "SCHEDULED", "AwaitingRetry")
    up.finished = up.ended(run_id)
    assert up.finished["state"]["message"].startswith("This run is the reference")
    cards = up.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run_id]}})
    assert len(cards) == len({card["key"] for card in cards}) == 6
    assert up.artifacts(run_id)["t-progress"]["description"].endswith("6 of 6 episodes")
    assert "Traceback" not in up.log(run_id)


@pytest.mark.full
def test_a_folder_stores_pages_open_from_the_ui_and_its_other_files_do_not(up):
    trend = re.search(r"Trend: (\S+)", up.finished["state"]["message"])[1]
    with chromium() as browser, visit(browser, trend, offline=False) as seen:
        seen.page.set_default_timeout(180_000)
        seen.page.get_by_role("link", name=up.finished["id"][-12:]).click()
        seen.page.get_by_text("send_text_1").first.wait_for(state="attached")
        assert seen.page.evaluate("window.origin") == "null"  # It cannot use Prefect's API.
        assert seen.errors == []
    assert httpx.get(trend.replace("trend.html", "reference.json")).status_code == 404
    assert httpx.get(trend.replace("trend.html", "none/report.html")).status_code == 404


@pytest.mark.full
def test_the_runs_are_in_postgres_and_its_password_is_with_the_server_alone(up, tmp_path):
    assert not (up.folder / ".fairpair/prefect/prefect.db").exists()
    assert re.search(r"Database +postgresql://127\.0\.0\.1:\d+/postgres\n", up.output)
    tree = psutil.Process(up.process.pid).children(recursive=True)
    assert not [p for p in tree if TELLING in str(p.cmdline())]
    workers = [p for p in tree if "worker" in p.cmdline()]
    assert workers and not [p for p in workers if TELLING in str(p.environ())]
    files = [p for p in up.folder.rglob("*") if p.is_file() and "ui" not in p.parts]
    assert not [path for path in files if TELLING.encode() in path.read_bytes()]
    assert TELLING not in str(up.get("/admin/settings"))
    with pytest.raises(FairpairError, match="password authentication failed") as refused:
        database.server_settings(up.database.replace("w0rd", "wrong"), tmp_path)
    assert TELLING not in str(refused.value)
