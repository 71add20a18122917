"""`fairpair explain` as a user runs it, on a stored run."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from fairpair.analysis.score import score_episode
from fairpair.analysis.timeline import Timeline
from fairpair.cli import main
from fairpair.events import Graded, Usage
from fairpair.report import markdown
from fairpair.report.explanations import Explained
from fairpair.results.explanations import Explanation
from fairpair.runs.explain import explain_run
from fairpair.runs.explain.options import for_a_night
from fairpair.runs.explain.plan import _estimate
from fairpair.scripted.server import ScriptedModel, Turn
from fairpair.store.history import History, Night
from fairpair.store.run_folder import RunFolder
from support.browser import chromium, visit
from support.club import Clerk, Desk, club_cohort
from support.cohorts import fairpair_json
from support.runs import stored_run
from support.talks import talk

HABITS = {(100, "planner"): ["handoff_loss"], (101, "single"): ["wrong_arguments"]}
ONE = ("--case", "r101")
full = pytest.mark.full


@contextmanager
def club_run(folder, **more):
    with ScriptedModel(Clerk(HABITS)) as model:
        yield model, stored_run(club_cohort(folder, model.base_url, 2, **more))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    with club_run(tmp_path_factory.mktemp("club")) as found:
        yield found


@pytest.fixture
def club(recorded, tmp_path, capsys):
    model, original = recorded
    model.policy, model.requests = Clerk(HABITS), 0
    model.ledger.clear()
    path = Path(shutil.copytree(original.url, tmp_path / "t" / Path(original.url).name))

    def explain(*flags):
        return fairpair_json(capsys, "explain", path, *flags)

    return SimpleNamespace(model=model, path=path, explain=explain, run=RunFolder.existing(path))


def contents(path):
    return {str(f.relative_to(path)): f.read_bytes() for f in path.rglob("*") if f.is_file()}


def test_causes_are_confirmed_stored_beside_the_run_and_not_paid_for_twice(club):
    before = contents(club.path)
    code, found, notes = club.explain()
    keys = ("case", "mode", "trial", "cause", "confirmed", "repaired", "control", "uses_answer")
    assert code == 0
    assert [tuple(row[key] for key in keys) for row in found["episodes"]] == [
        ("r100", "planner", 1, "handoff_loss", True, 3, 0, True),
        ("r101", "single", 1, "wrong_arguments", True, 3, 0, True),
    ]
    assert found["scripted"] and notes.index("The cap is") < notes.index("1 of 2")
    assert found["spent"] == {"episodes": 12, "tokens": club.model.tokens(), "cost": None}
    assert 0.5 < found["estimate"]["usual"]["tokens"] / club.model.tokens() < 3

    after = contents(club.path)
    changed = {name.partition("/")[0] for name in after if after[name] != before.get(name)}
    assert changed == {"explanations", "report.html", "report.md"}
    assert not any(b"hunter2" in data for data in after.values())
    assert score_episode(club.run.events(found["episodes"][0]["repaired_log"])).outcome.success
    advice = (
        "Passing member_id to workers repairs 1 of 1 failure of planner (the edit uses the case"
    )
    for name in ("report.md", "report.html"):
        assert advice in after[name].decode() and b"(scripted)" in after[name]

    paid = club.model.requests
    assert club.explain()[1]["episodes"] == found["episodes"]
    assert club.model.requests == paid


def test_a_dry_run_lists_the_edits_and_touches_nothing(club):
    before = contents(club.path)
    code, found, _ = club.explain("--dry-run", "--mode", "planner")
    (row,) = found["episodes"]
    assert (code, row["status"], row["confirmed"]) == (0, "untried", False)
    assert row["edits"][0]["cause"] == "handoff_loss"
    assert (club.model.requests, contents(club.path)) == (0, before)


def test_an_estimate_counts_the_grader_once_and_the_user_from_the_step_on():
    graded = Graded(t=9, model="umpire", passed=True, usage=Usage(5000, 0))
    timeline = Timeline([*talk("c", "single", 2), graded])
    last = timeline.model_calls[-1]
    assert _estimate(timeline, last.replied, 0).tokens == 2 * last.response.usage.total + 730 + 5000


def test_repairs_that_a_rubric_judged_say_so():
    found = Explanation(case="c", mode="m", trial=1, log="l", failure_class="x", model_judged=True)
    assert "failures (model-judged)" in markdown.repairs(Explained([found]))


@pytest.mark.parametrize("flag", ["--case", "--mode"])
def test_a_name_that_the_run_lacks_is_refused(club, flag):
    code, _, error = club.explain(flag, "nope")
    assert code == 2 and f"{flag} nope: the run has no such" in error


def test_a_mode_that_the_cohort_has_lost_is_named(club, tmp_path):
    cohort = club_cohort(tmp_path, club.model.base_url, 2)
    cohort.write_text(cohort.read_text().replace("modes.single", "modes.solo"))
    code, _, error = club.explain("--cohort", cohort, "--dry-run")
    assert code == 2 and "no longer has the mode 'single'" in error


@full
def test_the_cap_is_kept_and_a_second_call_goes_on_from_the_tries_so_far(club):
    code, found, error = club.explain(*ONE, "--max-tokens", 5000)
    assert (code, found["episodes"][0]["status"]) == (1, "untried")
    assert 0 < club.model.tokens() <= 5000 and "The cap is 5,000 tokens" in error
    code, found, _ = club.explain(*ONE)
    assert (code, found["episodes"][0]["confirmed"], found["episodes"][0]["episodes"]) == (
        0,
        True,
        6,
    )


@full
def test_a_cap_on_cost_needs_prices_and_is_kept(club, tmp_path, capsys):
    code, _, error = club.explain("--max-cost", 1)
    assert code == 2 and "a cap on cost needs prices" in error
    with club_run(tmp_path, model="prices = { input = 100, output = 100 }") as (model, run):
        model.ledger.clear()
        code, found, _ = fairpair_json(capsys, "explain", run.url, "--max-cost", 0.5)
    assert code == 1 and 0 < found["spent"]["cost"] == pytest.approx(model.tokens() / 1e4)
    assert found["spent"]["cost"] <= 0.5


@full
def test_a_limit_leaves_the_rest_for_the_next_call_and_again_pays_again(club):
    for wanted in (["confirmed", "untried"], ["confirmed", "confirmed"]):
        code, found, _ = club.explain("--limit", 1)
        assert (code, [row["status"] for row in found["episodes"]]) == (0, wanted)
    assert club.explain(*ONE, "--again")[1]["spent"]["episodes"] == 6


@full
def test_an_edit_is_not_confirmed_where_the_control_passes_too(club):
    club.model.policy.recover = 1
    (row,) = club.explain(*ONE)[1]["episodes"]
    assert (row["status"], row["repaired"] > 2, row["control"]) == ("not_confirmed", True, 3)


@full
def test_controls_that_the_provider_fails_are_no_evidence(club):
    clerk = club.model.policy

    def failing(request):
        calls = (call.parsed() for m in request.messages for call in m.tool_calls)
        unedited = any(arguments.get("hours") == 5 for arguments in calls)
        return Turn("A refusal that nobody knows.", status=418) if unedited else clerk(request)

    club.model.policy = failing
    (row,) = club.explain(*ONE)[1]["episodes"]
    assert (row["status"], row["repaired"], row["control_tries"]) == ("unknown", 3, 0)
    assert "The provider failed" in row["void"][0]
    club.model.policy = clerk
    assert club.explain(*ONE)[1]["episodes"][0]["confirmed"]


@full
def test_a_bad_key_stops_everything_at_once(club):
    club.model.policy = lambda _: Turn("Incorrect API key provided.", status=401)
    code, found, error = club.explain()
    assert code == 1 and "Incorrect API key" in error and club.model.requests <= 2
    assert not any(row["tries"] for row in found["episodes"])


@full
@pytest.mark.parametrize("tool", ["find_member", "charge_fee"])
def test_a_world_that_has_changed_or_breaks_is_no_evidence(club, monkeypatch, tool):
    works = Desk.call

    def call(self, name, arguments):
        if name == tool:
            raise ConnectionError("down")
        return works(self, name, arguments)

    monkeypatch.setattr(Desk, "call", call)
    (row,) = club.explain(*ONE)[1]["episodes"]
    assert (row["status"], row["tries"]) == ("unknown", 0)
    assert ("differs from the log" if tool == "find_member" else "world") in row["void"][0]


@full
def test_another_model_goes_on_live_and_the_report_says_so(club):
    with ScriptedModel(Clerk(HABITS)) as other:
        (row,) = club.explain(*ONE, "--base-url", other.base_url, "--model", "big")[1]["episodes"]
    assert row["confirmed"] and {line.model for line in other.ledger} == {"big"}
    assert club.model.requests == 0
    assert "went on live: big" in (club.path / "report.md").read_text()


@full
def test_the_experiments_of_a_rubric_are_labelled_wherever_they_show(tmp_path, capsys, monkeypatch):
    def umpire(request):
        return Turn(json.dumps({"pass": '"hours": 5' not in request.messages[-1].text}))

    monkeypatch.delattr(Desk, "judge")
    with ScriptedModel(umpire) as judge:
        table = f'{{ base_url = "{judge.base_url}", name = "umpire" }}'
        more = f'[world.judge]\nrubric = "The hours are right."\nmodel = {table}'
        with club_run(tmp_path, more=more) as (_, run):
            _, found, _ = fairpair_json(capsys, "explain", run.url, *ONE)
    (row,) = found["episodes"]
    assert (row["confirmed"], row["model_judged"], found["model_judged"]) == (True, True, True)
    assert b"failures (scripted, model-judged)" in run.folder.read("report.md")
    assert b"Confirmed causes (scripted, model-judged)" in run.folder.read("report.html")


@full
def test_a_world_that_cannot_be_reset_is_refused(tmp_path, capsys):
    with club_run(tmp_path, options=', fresh = "no"') as (model, run):
        model.requests = 0
        code, _, error = fairpair_json(capsys, "explain", run.url)
    assert (code, model.requests) == (2, 0) and "Set [world] reset" in error


@full
def test_scoring_again_keeps_the_explanations_and_ignores_their_episodes(club, capsys):
    before = json.loads((club.path / "summary.json").read_text())["modes"]
    club.explain(*ONE)
    assert main(["report", str(club.path), "--rescore"]) == 0
    assert "What repairs the failures (scripted)" in capsys.readouterr().out
    assert json.loads((club.path / "summary.json").read_text())["modes"] == before
    assert "Confirmed cause" in (club.path / "report.html").read_text()


@full
def test_a_night_skips_what_an_earlier_night_has_explained(club):
    club.explain(*ONE)
    earlier = shutil.move(club.path, club.path.with_name("20251231-030000"))
    shutil.copytree(earlier, club.path, ignore=shutil.ignore_patterns("explanations"))
    history = History.beside(club.run)
    history.record(
        Night(run_id=earlier.name, created="2025", gate_open=True, scripted=True, modes={})
    )
    found = explain_run(club.run, for_a_night(club.run, history, 10**6))
    assert [(each.case, each.status) for each in found.explanations] == [("r100", "confirmed")]


@full
def test_the_page_puts_a_cause_on_its_step_beside_the_repaired_episode(club):
    club.explain()
    with chromium() as browser, visit(browser, (club.path / "report.html").as_uri()) as seen:
        page = seen.page
        page.click("#causes a:has-text('r100')")
        failed, repaired = page.locator(".side").all()
        assert "confirmed cause" in failed.locator(".step.target.model").inner_text()
        assert "uses the case’s answer" in failed.locator(".finding").first.inner_text()
        assert "passed" in repaired.locator("h2").inner_text()
        repaired.locator(".finding a").first.click()
        assert "(member_id: " in repaired.locator(".step.target.model").inner_text()
        page.click("text=Back to the pair")
        assert page.locator(".side h2 span:first-child").all_inner_texts() == ["single", "planner"]
        page.click("text=Show the repaired episode")
        assert "repaired" in page.locator(".side h2").last.inner_text()
        assert seen.errors == seen.requests == []
