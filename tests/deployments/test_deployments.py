"""What the deployments and `fairpair up` settle before any server starts."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from prefect.utilities.names import generate_slug

from fairpair.cli import main
from fairpair.deployments.config import fitted
from fairpair.deployments.options import Options
from fairpair.episode.stack import Stack
from fairpair.flows.ad_hoc import ad_hoc
from fairpair.flows.probe import probe
from fairpair.spec.load import load_cohort
from fairpair.system.errors import BadInput, GateClosed
from fairpair.system.folders import DEMO_COHORT
from fairpair.tasks.blocks import fill_keys
from fairpair.tasks.deployed import is_made_up
from support.stack import make_cohort

KEYED = {"base_url": "http://127.0.0.1:9/v1", "name": "m", "api_key_env": "TEST_MODEL_KEY"}


def test_each_deployment_has_a_bundled_cohort_that_can_run(tmp_path):
    deployments = fitted(Options(tmp_path, 4200), "s3://bucket")["deployments"]
    assert [deployment["name"] for deployment in deployments] == ["nightly", "ad-hoc", "probe"]
    for deployment in deployments:
        assert Stack(load_cohort(deployment["parameters"]["cohort"])).cases
    assert [d["parameters"].get("store") for d in deployments] == ["s3://bucket"] * 2 + [None]


def test_only_the_nightly_run_is_asked_to_explain(tmp_path):
    deployments = fitted(Options(tmp_path, 4200, explain_tokens=9), "runs")["deployments"]
    assert [d["parameters"].get("explain_tokens") for d in deployments] == [9, None, None]


def test_the_schedule_can_be_changed_or_turned_off(tmp_path):
    def schedules(**chosen):
        return fitted(Options(tmp_path, 4200, **chosen), "runs")["deployments"][0]["schedules"]

    assert schedules(schedule="30 1 * * 1-5", timezone="Asia/Seoul") == [
        {"slug": "nightly", "cron": "30 1 * * 1-5", "timezone": "Asia/Seoul"}
    ]
    assert schedules(schedule="off") == []
    with pytest.raises(BadInput, match="--schedule at three: give a cron"):
        schedules(schedule="at three")
    with pytest.raises(BadInput, match="--timezone Seoul"):
        schedules(timezone="Seoul")


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--cohort=missing.toml", "cannot read the cohort file"),
        ("--cohort=keyed.toml", "TEST_MODEL_KEY is not set"),
        ("--webhook=127.0.0.1:9/hook", "a whole URL"),
        ("--store=gs://bucket", "a store is a folder"),
    ],
)
def test_up_refuses_bad_input_before_it_makes_anything(
    option, words, tmp_path, monkeypatch, capsys
):
    model = ", ".join(f'{key} = "{value}"' for key, value in KEYED.items())
    (tmp_path / "keyed.toml").write_text(
        f'name = "k"\nworld.kind = "errands"\nmodel = {{ {model} }}\n'
        'modes.single = { shape = "single", agent = "single" }'
    )
    monkeypatch.chdir(tmp_path)
    assert main(["up", option]) == 2
    assert words in capsys.readouterr().err
    assert not Path(".fairpair").exists()


def test_up_names_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [sys.executable, "-m", "fairpair", "up", f"--port={port}"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"Cannot use port {port}" in done.stderr


def test_the_environment_comes_before_a_block_which_needs_a_server(monkeypatch):
    cohort = make_cohort(model=KEYED | {"api_key_block": "model-key"})
    with pytest.raises(BadInput, match=r"api_key_block: TEST_MODEL_KEY is not set, .* no Prefect"):
        fill_keys(cohort, "runs")
    monkeypatch.setenv("TEST_MODEL_KEY", "from-the-environment")
    fill_keys(cohort, "runs")
    assert os.environ["TEST_MODEL_KEY"] == "from-the-environment"


def test_only_names_that_the_server_made_up_are_replaced():
    assert all(is_made_up(generate_slug(2)) for _ in range(30))
    assert not any(map(is_made_up, ["before-fix", "new-model", "Sleek-Dorkie", "try 2", "otter"]))


@pytest.mark.services
def test_a_program_that_calls_a_flow_gets_its_value_or_its_error(prefect, tmp_path):
    assert probe(str(DEMO_COHORT), cases=("send_text_1",)) is None
    with pytest.raises(GateClosed, match="The probe fails tool_parity"):
        probe(str(DEMO_COHORT.with_name("unfair.toml")))
    missing = str(tmp_path / "missing.toml")
    with pytest.raises(BadInput, match="cannot read the cohort file"):
        ad_hoc(missing)
    assert ad_hoc(missing, return_state=True).message.startswith(missing)


@pytest.mark.full
def test_only_the_stores_own_pages_are_served(tmp_path):
    from starlette.testclient import TestClient

    from fairpair.deployments.app import Reports

    (run := tmp_path / "store" / "run").mkdir(parents=True)
    for file in (run / "report.html", run / "summary.json", tmp_path / "report.html"):
        file.write_text("text")
    (run / "link").symlink_to(tmp_path)
    (run / "trend.html").mkdir()
    client = TestClient(Reports(directory=run.parent))
    assert "sandbox" in client.get("/run/report.html").headers["Content-Security-Policy"]
    others = [f"{at}/report.html" for at in ("%2e%2e", "run/link", "gone", "a%00", "a" * 400)]
    for path in (*others, "run/summary.json", "run/trend.html", "run/"):
        assert client.get(f"/{path}").status_code == 404, path
