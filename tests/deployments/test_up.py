"""One real `fairpair up` with SeaweedFS, shared because each flow run is dear.

Its nightly cohort talks to a scripted model here, so that the ledger shows what was paid for.
"""

import json
import re
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise
from pathlib import Path
from uuid import UUID

import httpx
import psutil
import pytest

import fairpair
from fairpair.results.tables import from_csv
from fairpair.scripted.server import Call, ScriptedModel, Turn
from fairpair.scripted.solver import Solver
from fairpair.spec.case import Case
from fairpair.store import open_folder
from fairpair.store.run_folder import RunFolder
from fairpair.store.seaweed import find_weed
from fairpair.system import processes
from fairpair.tasks.deployed import is_made_up, tag_of
from support.browser import chromium, visit
from support.deployed import Up, until, webhook

pytestmark = [pytest.mark.services, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[2]
KEY = "key-from-a-block-0123456789"
MARKUP = "<img src=x onerror=alert(1)> **loud** [press](http://127.0.0.1:9/)"
IDS = ["plain", "{case} {0} %s", "현관 등", "<b>a/b</b>", "long-" * 24, "sixth"]
CASES = [
    {
        "id": name,
        "instruction": f"Turn on the porch lamp for guest {number}.",
        "effect": "write",
        "data": {"wanted": {"porch": True}},
        "solution": [{"tool": "switch_lamp", "args": {"lamp": "porch", "on": True}}],
    }
    for number, name in enumerate(IDS)
]
SOLVER = Solver(map(Case.model_validate, CASES))
COHORT = """
name = "{name}"
world = {{ kind = "{world}", cases = "cases.jsonl" }}
model = {{ base_url = "{url}", name = "m"{key} }}
modes.single = {{ shape = "single", agent = "single" }}
modes.planner = {{ shape = "planner", agent = "planner" }}
"""
BABBLING_JUDGE = f"""
from lamps import House, Lamps
class Babbler(House):
    def judge(self, answer):
        return {MARKUP!r}
class World(Lamps):
    def open(self, case):
        return Babbler(case)
"""
HANGING_AGENT = """
import os, pathlib, subprocess
if pathlib.Path("hang").exists():
    child = subprocess.Popen(["sleep", "900"], start_new_session=True)
    pathlib.Path(f"{os.getpid()}.pid").touch()
    pathlib.Path(f"{child.pid}.pid").touch()
    child.wait()
"""
HANGING = """
modes.hanging = { shape = "script", command = ["python", "-S", "hanging.py"] }
budget.startup_seconds = 900
stack.down = [["touch", "torn-down"]]
"""


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    assert find_weed(), "these tests need SeaweedFS: `weed` on PATH"
    folder = tmp_path_factory.mktemp("up")
    with ExitStack() as stack:
        up = Up(folder)
        up.model = stack.enter_context(ScriptedModel(SOLVER))
        url, up.hooked = stack.enter_context(webhook())
        write_project(folder, up.model.base_url)
        stack.callback(lambda: processes.stop(up.process))
        up.start("--cohort=lamps.toml", "--schedule=* * * * *", f"--webhook={url}")
        for name, value in up.env.items():
            if name.startswith("AWS_"):
                stack.enter_context(pytest.MonkeyPatch.context()).setenv(name, value)
        up.save_secret("lamps-key", KEY)
        up.fired = let_the_schedule_fire_once(up)
        yield up


def write_project(folder, url):
    shutil.copy(CHECKOUT / "examples/own_world/lamps.py", folder)
    block = ', api_key_env = "LAMPS_KEY", api_key_block = "lamps-key"'

    def cohort(name, world="lamps:Lamps", key=""):
        return COHORT.format(name=name, world=world, url=url, key=key)

    files = {
        "cases.jsonl": "\n".join(map(json.dumps, CASES)),
        "babbler.py": BABBLING_JUDGE,
        "hanging.py": HANGING_AGENT,
        "lamps.toml": cohort("lamps"),
        "keyed.toml": cohort("lamps", key=block),
        "babbling.toml": cohort("babbling", "babbler:World"),
        "hanging.toml": cohort("hanging") + HANGING,
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def let_the_schedule_fire_once(up):
    nightly = up.deployment("nightly")
    up.planned = until(lambda: up.post("/flow_runs/filter"), "the scheduler")
    taken = {"state": {"type": {"not_any_": ["SCHEDULED"]}}}
    run = until(lambda: up.post("/flow_runs/filter", flow_runs=taken), "the schedule")[0]
    path = f"/deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}"
    up.http.patch(path, json={"active": False}).raise_for_status()
    return up.ended(run["id"])


def folder_of(run):
    name, _, run_id = run["name"].partition("-")
    return f"s3://fairpair/{name}/{run_id}"


def hooked(up, event, run):
    def bodies():
        return [body for body in up.hooked if (body["event"], body["run"]) == (event, run)]

    (body,) = until(bodies, f"{event} at the webhook")
    return body


@contextmanager
def ui(up, path):
    with chromium() as browser, visit(browser, "about:blank", offline=False) as seen:
        seen.page.set_default_timeout(180_000)
        seen.page.goto(f"{up.url}/v2/{path}")
        yield seen.page


def assert_whole(up, run, episodes):
    assert run["state_type"] == "COMPLETED", run["state"]["message"]
    assert re.fullmatch(rf"lamps-\d{{8}}T\d{{6}}Z-{run['id'][-12:]}", run["name"])
    assert fairpair.load(folder_of(run)).episodes["success"].tolist() == [True] * episodes
    done = ["COMPLETED"] * episodes
    until(lambda: list(up.episodes(run["id"]).values()) == done, "every episode's task run")


def told(up, run):
    """Return a run's last words, which its state and its log both hold, with no traceback."""
    message = run["state"]["message"]
    until(lambda: message in up.log(run["id"]), "the last line of the log", 60)
    assert "Traceback" not in up.log(run["id"])
    return message


def hang(up):
    """Start a nightly run, and wait until the canary has only its hanging agents left."""
    for old in (*up.folder.glob("*.pid"), *up.folder.glob("torn-down")):
        old.unlink()
    (up.folder / "hang").touch()
    run_id = up.begin("nightly", cohort="hanging.toml", cases=["plain", "sixth"])
    until(lambda: list(up.episodes(run_id).values()).count("COMPLETED") == 4, "four episodes")
    until(lambda: len(list(up.folder.glob("*.pid"))) == 4, "two hanging agents")
    return run_id, [psutil.Process(int(file.stem)) for file in up.folder.glob("*.pid")]


def test_the_schedule_fires_a_run_that_lands_in_the_bucket(up):
    assert up.fired["auto_scheduled"]
    assert_whole(up, up.fired, 12)
    names = up.episodes(up.fired["id"])
    assert {f"lamps / {case} / planner / trial 1" for case in IDS[:4]} <= names.keys()
    assert max(map(len, names)) < 120
    reference = json.loads(open_folder("s3://fairpair/lamps").read("reference.json"))
    assert folder_of(up.fired).endswith(reference["run_id"])
    assert "hook-secret" not in up.output


def test_the_state_and_the_log_tell_the_story(up):
    story = r"(?s)This run is the reference.*Keep single.*Scripted.*Report: http.*Trend: http"
    assert re.match(story, told(up, up.fired))
    log = up.log(up.fired["id"])
    assert "12 of 12 episodes are done." in log and "Finished in state" not in log


def test_the_form_waits_for_another_writer_instead_of_failing(up):
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2099-01-01T00:00:00Z"}}
    path = f"/deployments/{up.deployment('ad-hoc')['id']}/create_flow_run"
    file = up.folder / ".fairpair/prefect/prefect.db"
    with closing(sqlite3.connect(file, timeout=120)) as other, ThreadPoolExecutor(1) as pool:
        other.execute("BEGIN IMMEDIATE")
        submitted = pool.submit(up.post, path, state=later)
        time.sleep(1)
        other.commit()
        assert is_made_up(submitted.result()["name"])


def test_the_graph_shows_which_step_feeds_which(up):
    steps = ["prepare", "rebuild", "probe", "canary", "fan out", "gate", "aggregate", "publish"]

    def missing_edges():
        nodes = dict(up.get(f"/flow_runs/{up.fired['id']}/graph-v2")["nodes"])
        edges = {
            (nodes[parent["id"]]["label"], node["label"])
            for node in nodes.values()
            for parent in node["parents"]
        }
        return set(pairwise(steps)) - edges

    until(lambda: not missing_edges(), "the graph's edges", 60)


def test_no_scheduled_night_would_resume_another(up):
    assert len({tag_of(UUID(run["id"])) for run in up.planned}) == len(up.planned) > 1


def test_prefects_own_command_starts_a_run_whose_key_is_in_a_block(up):
    paid = len(up.model.ledger)
    parameters = json.dumps({"cohort": "keyed.toml", "cases": ["plain"], "trials": 2})
    started = up.command(
        "prefect", "deployment", "run", "fairpair-ad-hoc/ad-hoc", f"--params={parameters}"
    )
    run = up.ended(re.search(r"UUID: (\S+)", started.stdout)[1])
    assert_whole(up, run, 4)
    assert {line.key for line in up.model.ledger[paid:]} == {KEY}
    stored = open_folder(folder_of(run))
    shown = json.dumps([run, up.artifacts(run["id"]), up.log(run["id"])]).encode()
    assert not any(KEY.encode() in data for data in (shown, *map(stored.read, stored.files(""))))
    assert run["id"][-12:].encode() not in open_folder("s3://fairpair/lamps").read("history.csv")


def test_the_form_has_typed_parameters_and_no_keys(up):
    form = up.deployment("nightly")["parameter_openapi_schema"]["properties"]
    names = {"cohort", "cases", "levels", "modes", "trials", "model", "store", "explain_tokens"}
    assert set(form) == names
    with pytest.raises(httpx.HTTPStatusError):
        up.begin("ad-hoc", trials=0)


def test_everything_listens_on_loopback_only(up):
    tree = psutil.Process(up.process.pid).children(recursive=True)
    sockets = [each for process in tree for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    answer = up.http.get("/health", headers={"Origin": "http://127.0.0.1:9"})
    assert "access-control-allow-origin" not in answer.headers


def test_chromium_sees_the_artifacts(up):
    artifacts = up.artifacts(up.fired["id"])
    kinds = ("progress", "scorecard", "tax", "classes", "report", "trend")
    assert artifacts.keys() == {f"lamps-{kind}" for kind in kinds}
    assert artifacts["lamps-progress"]["data"] == 100
    link = re.search(r"\((.*)\)", artifacts.pop("lamps-report")["data"])[1]
    assert "[Open the trend](http" in artifacts["lamps-trend"]["description"]
    assert all(link in artifact["description"] for artifact in artifacts.values())
    assert "<html" in httpx.get(link, trust_env=False).text
    with ui(up, f"runs/flow-run/{up.fired['id']}?tab=Artifacts") as page:
        page.get_by_text("lamps-tax").first.wait_for()
        page.get_by_text("lamps-scorecard").first.click()
        page.get_by_text("tool_parity").first.wait_for()
        page.get_by_test_id("markdown-display").get_by_text("Open the report").click()
        page.wait_for_url(link)


def test_a_closed_gate_fails_the_run_reaches_the_webhook_and_shows_markup_as_text(up):
    path = f"/deployments/{up.deployment('ad-hoc')['id']}/create_flow_run"
    parameters = {"cohort": "babbling.toml", "cases": ["plain"]}
    run = up.ended(up.post(path, name="before-fix", parameters=parameters)["id"])
    assert (run["state_type"], run["name"]) == ("FAILED", "before-fix")
    message = told(up, run)
    assert re.match(r"(?s)The gate is closed by judged\..*\nFix: .*\nReport: http", message)
    body = hooked(up, "fairpair.gate-closed", re.search(r"Run: (\S+)", message)[1])
    assert body["text"] == f"babbling (scripted model): {message}"
    assert body["flow_run"].endswith(run["id"])
    assert "<html" in httpx.get(body["report"], trust_env=False).text
    scorecard = up.artifacts(run["id"])["babbling-scorecard"]
    with ui(up, f"artifacts/artifact/{scorecard['id']}") as page:
        page.get_by_text(MARKUP[:40]).first.wait_for()
        assert page.locator("img[src=x], a[href*='127.0.0.1:9/']").count() == 0


def test_a_bad_cohort_says_where_it_is_wrong_and_reaches_the_webhook(up):
    run = up.ended(up.begin("ad-hoc", cases=["palin"]))
    assert run["state_type"] == "FAILED"
    assert re.search(r"(?s)lamps.toml.*no case has the id 'palin'.*plain.*http", told(up, run))
    assert "'palin'" in hooked(up, "fairpair.failed", None)["text"]


def test_a_planted_regression_fails_the_night_exits_4_and_reaches_the_webhook(up, monkeypatch):
    def single_errs(request):
        turn = SOLVER(request)
        if turn.label == "root" and any(call.name == "switch_lamp" for call in turn.calls):
            return Turn(calls=[Call("switch_lamp", {"lamp": "hall", "on": True})], label="root")
        return turn

    monkeypatch.setattr(up.model, "policy", single_errs)
    run = up.ended(up.begin("nightly"))
    fell = "single: success fell from 100% to 0%"
    assert run["state_type"] == "FAILED" and fell in told(up, run)
    assert fell in hooked(up, "fairpair.regression", folder_of(run))["text"]
    assert "lamps-comparison" in up.artifacts(run["id"])

    # The same from cron, with both kinds of key in blocks.
    keys = {name: value for name, value in up.env.items() if name.startswith("AWS_")}
    up.save_secret("fairpair-s3", keys)
    arguments = "run", "keyed.toml", "--nightly", "--store=s3://fairpair", "--json"
    cron = up.command("fairpair", *arguments, without=set(keys) - {"AWS_ENDPOINT_URL"})
    assert cron.returncode == 4, cron.stderr
    assert fell in hooked(up, "fairpair.regression", json.loads(cron.stdout)["run"])["text"]
    history = from_csv(open_folder("s3://fairpair/lamps").read("history.csv"))
    assert history["regressed"].tolist()[-4:] == ["True", "False"] * 2
    assert not [body for body in up.hooked if body["run"] == folder_of(up.fired)]


@pytest.mark.full
def test_nights_never_overlap_a_cancel_leaves_nothing_and_a_retry_plays_the_rest(up):
    paid = up.model.tokens()
    run_id, agents = hang(up)
    second = up.ended(up.begin("nightly", cohort="hanging.toml"))
    assert second["state_type"] == "CANCELLED" and "Another nightly run" in told(up, second)

    up.set_state(run_id, "CANCELLING", "Cancelling")
    run = up.ended(run_id)
    assert run["state_type"] == "CANCELLED"
    assert psutil.wait_procs(agents, 60)[1] == []
    assert (up.folder / "torn-down").exists()
    until(lambda: f"fairpair resume {folder_of(run)}" in up.log(run_id), "the resume command", 60)

    (up.folder / "hang").unlink()
    up.set_state(run_id, "SCHEDULED", "AwaitingRetry")
    retried = up.ended(run_id)
    assert (retried["state_type"], retried["name"]) == ("COMPLETED", run["name"])
    assert len(RunFolder.existing(folder_of(run)).attempts()) == 6
    assert up.model.tokens() - paid == fairpair.load(folder_of(run)).episodes["tokens"].sum()


@pytest.mark.full
def test_a_stop_ends_every_process_and_a_restart_finds_the_data(up):
    run_id, _ = hang(up)
    up.http.patch("/work_pools/fairpair", json={"is_paused": True}).raise_for_status()
    long_ago = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2020-01-01T03:00:00Z"}}
    # Prefect itself would cancel a late nightly run, since one is under way.
    ad_hoc = up.deployment("ad-hoc")["id"]
    missed = up.post(f"/deployments/{ad_hoc}/create_flow_run", state=long_ago)
    (main,) = psutil.Process(up.process.pid).children()
    tree = main.children(recursive=True)
    (up.folder / "hang").unlink()
    main.send_signal(signal.SIGTERM)
    assert up.process.wait(200) == 0
    assert [process for process in tree if process.is_running()] == []
    assert (up.folder / "torn-down").exists()

    up.start("--cohort=lamps.toml")
    up.http.patch("/work_pools/fairpair", json={"is_paused": False}).raise_for_status()
    assert up.get(f"/flow_runs/{run_id}")["state_type"] == "CANCELLED"
    assert "was not running" in up.get(f"/flow_runs/{missed['id']}")["state"]["message"]
    assert fairpair.load(folder_of(up.fired)).summary["gate"]["open"]
    assert re.search(r"Nightly +not scheduled\nWebhook +on", up.output)  # as it was left


@pytest.mark.full
def test_a_killed_night_does_not_block_the_next(up):
    run_id, agents = hang(up)
    (main,) = psutil.Process(up.process.pid).children()
    for process in (main, *main.children(recursive=True)):
        process.kill()
    up.process.wait(60)
    assert psutil.wait_procs(agents, 60)[1] == []
    up.start("--cohort=lamps.toml")
    assert up.get(f"/flow_runs/{run_id}")["state_type"] == "CRASHED"
    assert up.ended(up.begin("nightly"))["state_type"] == "COMPLETED"


def test_the_checkouts_own_prefect_yaml_deploys_and_its_probe_runs(up):
    deployed = up.command("prefect", "deploy", "--all", cwd=CHECKOUT)
    assert deployed.returncode == 0, deployed.stdout + deployed.stderr
    assert up.deployment("nightly")["schedules"][0]["schedule"]["cron"] == "0 3 * * *"
    (step,) = up.deployment("probe")["pull_steps"]
    assert list(step.values()) == [{"directory": str(CHECKOUT.resolve())}]
    run = up.ended(up.begin("probe", cohort="src/fairpair/demo/unfair.toml"))
    assert run["state_type"] == "FAILED"
    story = "(?s)The probe fails tool_parity.* in planner.*payments__login.*Fix: .*Details: http"
    assert re.match(story, told(up, run))
    assert "payments" in up.artifacts(run["id"])["demo-unfair-probe"]["data"]
