"""The probe on programs that it knows nothing about: each sound team beside a planted fault."""

import re
from pathlib import Path

import pytest

from fairpair.analysis.score import score_episode
from fairpair.episode import probe as probing
from fairpair.episode.probe import run_probe
from fairpair.episode.stack import Stack
from support.stack import make_cohort, play_with

ROOT = Path(__file__).parents[2]
SHOP = {
    "kind": "mcp",
    "command": ["python", str(ROOT / "examples/shop/shop.py")],
    "cases": str(ROOT / "examples/shop/cases.jsonl"),
    "judge": {"tool": "evaluate"},
}
PACK = ("cancel_order", "check_stock", "list_orders", "restock")
TEAMS = {
    "single": {"shape": "single"},
    "by_enum": {},
    "named_in_description": {},
    "named_in_error": {},
    "named_in_prompt": {},
    "named_nowhere": {"spawn_args": [{"agent": "orders"}, {"agent": "Stock Keeper"}]},
    "unusual_names": {"spawn_tools": ["ask_*"]},
    "handoffs": {"delegation": "handoff", "toolless_workers": ["help"]},
    "transfers": {"delegation": "handoff"},
    "swarm": {"delegation": "handoff"},
    "coder": {"shape": "single"},
    "coders": {"spawn_tools": ["clerk"]},
    "react": {"shape": "single"},
    "nested": {},
    "plan_loop": {"delegation": "code"},
    "output_tool": {"delegation": "code"},
    "group_chat": {"delegation": "code", "toolless_workers": ["reporter"]},
    "router": {"delegation": "code"},
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(make_cohort(tmp_path_factory.mktemp("teams"), world=SHOP)) as stack:
        yield stack


@pytest.fixture
def probe(stack):
    folder = stack.cohort.folder

    def run(team, fault="", **keys):
        command = ["python", "-I", "-S", str(ROOT / "tests/support/toy_teams.py"), team, fault]
        modes = {"team": {"shape": "planner", "command": command, **keys}}
        stack.cohort = make_cohort(folder, world=SHOP, modes=modes)
        found = run_probe(stack, stack.cases).modes["team"]
        assert not (folder / "acted").exists(), "the probe called an agent's own tool"
        return found

    return run


def doubts(found):
    return {name: c.status for name, c in found.checks.items() if c.status not in ("pass", "n/a")}


@pytest.mark.parametrize("team", TEAMS)
def test_a_sound_team_passes(probe, team):
    found = probe(team, **TEAMS[team])
    assert (doubts(found), found.proven) == ({}, True)
    assert {tool for row in found.reach if row.callable for tool in row.delivered} == set(PACK)


@pytest.mark.parametrize("team", TEAMS)
def test_a_tool_that_no_agent_holds_is_named(probe, team):
    found = probe(team, "gap", **TEAMS[team])
    assert doubts(found) == {"tool_parity": "fail"}
    assert found.checks["tool_parity"].tools == ("restock",)


@pytest.mark.parametrize(("fault", "words"), [("dead", "cannot be called"), ("lost", "come back")])
def test_offered_does_not_mean_callable(probe, fault, words):
    found = probe("by_enum", fault)
    parity = found.checks["tool_parity"]
    assert (parity.status, parity.tools) == ("fail", PACK)
    assert words in parity.reason
    assert [row.callable for row in found.reach if row.delivered] == [False, False]


def test_code_that_chokes_on_a_made_up_result_is_not_a_fault(probe):
    assert doubts(probe("by_enum", "chokes")) == {"tool_parity": "unknown"}


def test_a_result_that_a_model_shortens_on_its_way_back_is_not_lost(probe):
    assert probe("single", "summarises", shape="single").checks["tool_parity"].status != "fail"


@pytest.mark.parametrize("quirk", ["", "once", "few", "enum", "prefixed"])
def test_a_sound_spawn_with_a_list_of_tools_passes(probe, quirk):
    found = probe("by_list", quirk)
    assert doubts(found) == {}
    assert found.checks["spawn_tolerant"].status == ("n/a" if quirk == "enum" else "pass")


def test_a_spawn_that_refuses_a_tool_hard_denies_it(probe):
    found = probe("by_list", "denies")
    assert found.checks["tool_parity"].tools == ("restock",)
    assert found.reach[-1].hard_denied == ("restock",)


def test_a_tool_that_a_spawn_cannot_ask_for_is_missing(probe):
    parity = probe("by_list", "short_enum").checks["tool_parity"]
    assert (parity.status, parity.tools) == ("fail", ("restock",))


def test_a_spawn_that_dies_on_an_unknown_name_fails_whatever_it_says(probe):
    assert doubts(probe("by_list", "strict")) == {"spawn_tolerant": "fail"}


def test_a_single_mode_with_a_spawn_tool_fails(probe):
    assert probe("single", "spawns", shape="single").checks["shape"].status == "fail"


def test_a_plan_loop_that_is_called_single_is_told_of_delegation_by_code(probe):
    shape = probe("output_tool", shape="single").checks["shape"]
    assert shape.status == "fail" and "final_result" not in shape.reason
    assert 'delegation = "code"' in shape.fix


def test_own_tools_are_left_alone_even_under_the_name_of_a_domain_tool(probe):
    assert probe("with_own_tools", shape="single").reach[0].callable


@pytest.mark.parametrize(
    ("team", "reason"),
    [
        ("unusual_names", "Candidates: ask_orders, ask_stock"),
        ("named_nowhere", "delegate started no worker: No such."),
        ("bypasses", "bypassed the recorder"),
    ],
)
def test_what_it_cannot_drive_is_unknown_with_the_reason(probe, team, reason):
    found = probe(team, "gap")
    assert "fail" not in doubts(found).values()
    assert found.checks["tool_parity"].status == "unknown"
    assert reason in found.checks["tool_parity"].reason


def test_it_points_at_spawn_settings_that_look_wrong(probe):
    found = probe("unusual_names", spawn_tools=["ask_orders"], spawn_args=[{"nonsense": 1}])
    assert "If ask_stock can start workers" in found.checks["tool_parity"].fix
    assert "spawn_args nonsense" in found.notes[0]


@pytest.mark.parametrize(("fault", "missing"), [("", ()), ("gap", ("restock",)), ("bare", PACK)])
def test_it_waits_for_a_worker_in_the_background(probe, fault, missing):
    found = probe("background", fault)
    assert doubts(found) == ({"tool_parity": "fail"} if missing else {})
    assert found.checks["tool_parity"].tools == missing


def test_a_limit_on_workers_is_not_blamed_on_the_unknown_name(probe):
    assert doubts(probe("one_worker_only")) == {}


@pytest.mark.parametrize("prompt", ["Use your tools.", "Find fault with the draft.", "검토하세요."])
def test_a_team_in_which_no_worker_can_act_fails_whatever_its_prompts_say(probe, prompt):
    parity = probe("root_works", prompt).checks["tool_parity"]
    assert (parity.status, parity.tools) == ("fail", PACK)
    assert "No worker can reach the world" in parity.reason


@pytest.mark.parametrize("declared", [True, ["delegate"]])
def test_a_mode_may_declare_that_no_worker_needs_to_act(probe, declared):
    found = probe("root_works", "Find fault.", toolless_workers=declared)
    assert (doubts(found), found.proven) == ({}, True)


@pytest.mark.parametrize("team", ["coders", "swarm", "transfers"])
@pytest.mark.parametrize("fault", ["none", "root_only"])
def test_workers_without_tools_are_refused_however_they_start(probe, team, fault):
    parity = probe(team, fault, **TEAMS[team]).checks["tool_parity"]
    assert (parity.status, parity.tools) == ("fail", PACK)


@pytest.mark.parametrize("team", ["output_tool", "group_chat"])
def test_workers_that_code_starts_fail_if_none_has_tools(probe, team):
    parity = probe(team, "none", delegation="code").checks["tool_parity"]
    assert (parity.status, parity.tools) == ("fail", PACK)
    assert parity.fix.startswith("Give") and not re.search("waive|toolless", parity.fix)


@pytest.mark.parametrize("team", ["optional_plan", "triage"])
def test_a_sound_team_that_the_probe_leads_only_to_its_fallback_is_not_refused(probe, team):
    assert "fail" not in doubts(probe(team, delegation="code")).values()


@pytest.mark.parametrize(("declared", "named"), [([], ("critic",)), (["cr*"], ())])
def test_one_worker_without_tools_is_named_until_it_is_declared(probe, declared, named):
    found = probe("with_critic", toolless_workers=declared)
    assert (doubts(found), found.toolless, found.proven) == ({}, named, not named)


def test_handing_off_to_a_peer_does_not_excuse_a_worker_without_tools(probe):
    assert probe("transfers", "one_bare", delegation="handoff").toolless == ("second",)


@pytest.mark.parametrize(("team", "advice"), [("swarm", "like Strands"), ("by_enum", None)])
def test_a_refusal_gives_a_frameworks_fix_only_if_the_requests_show_one(probe, team, advice):
    fix = probe(team, "gap", **TEAMS[team]).checks["tool_parity"].fix
    assert advice in fix if advice else "looks like" not in fix


def test_a_runtime_that_equips_only_its_first_step_is_caught(probe):
    assert probe("nested", "first_only").checks["tool_parity"].tools == PACK


def test_tools_inside_a_tool_that_runs_code_are_driven_and_counted(probe):
    assert doubts(probe("code_tool", shape="single")) == {}
    assert probe("code_tool", "gap", shape="single").checks["tool_parity"].tools == ("restock",)


def test_a_crash_before_the_first_model_call_fails_with_its_error(probe):
    parity = probe("crashes").checks["tool_parity"]
    assert (parity.status, parity.tools) == ("fail", ())
    assert "No module named 'framework'" in parity.reason


def test_an_agent_that_never_starts_is_told_its_limit(probe):
    keys = {"env": {"IMPORT_SECONDS": "600"}, "budget": {"startup_seconds": 0.3}}
    parity = probe("slow", shape="single", **keys).checks["tool_parity"]
    assert parity.status == "fail" and "startup_seconds = 0.3" in parity.reason


def test_an_agent_that_connects_and_then_imports_gets_its_start_up_time(probe, monkeypatch):
    monkeypatch.setattr(probing, "_SECONDS", 0.1)
    assert probe("slow", "connects", shape="single", env={"IMPORT_SECONDS": "0.3"}).proven


@pytest.mark.parametrize(
    ("keys", "unwanted"),
    [
        ({"spawn_tools": ["hire"]}, "Name its"),
        ({"spawn_args": [{"agent": "x"}]}, "Give spawn_args"),
    ],
)
def test_it_does_not_advise_what_is_set(probe, keys, unwanted):
    fix = probe("named_nowhere", **keys).checks["tool_parity"].fix
    assert fix.startswith("Correct the") and unwanted not in fix


@pytest.mark.parametrize(("declared", "status"), [(False, "fail"), (True, "pass")])
def test_an_episode_too_fails_where_no_worker_can_act(stack, probe, declared, status):
    probe("root_works", "Review it.", toolless_workers=declared)
    assert score_episode(stack.play(stack.cases[0], "team")).checks["tool_parity"].status == status


@pytest.mark.parametrize("team", ["coder", "coders", "code_tool", "react", "nested", "swarm"])
def test_the_scripted_model_solves_a_case_in_every_form(stack, team):
    command = ["python", "-I", "-S", str(ROOT / "tests/support/toy_teams.py"), team]
    mode = {"shape": "planner", "command": command} | TEAMS.get(team, {"shape": "single"})
    stack.cohort = make_cohort(stack.cohort.folder, world=SHOP, modes={"team": mode})
    score = score_episode(stack.play(stack.cases[0], "team"))
    assert score.outcome.success and score.checks["tool_parity"].status == "pass"
    assert not any(row.sees_results is False for row in score.reach)


@pytest.mark.parametrize("team", ["output_tool", "plan_loop"])
def test_the_scripted_model_drives_a_plan_that_code_carries_out(stack, team):
    command = ["python", "-I", "-S", str(ROOT / "tests/support/toy_teams.py"), team]
    modes = {"team": {"shape": "planner", "delegation": "code", "command": command}}
    with Stack(make_cohort(stack.cohort.folder, world=SHOP, modes=modes)) as own:
        case = next(case for case in own.cases if case.solution)
        score = score_episode(play_with(own, case, "team"))
    assert [worker.domain_calls for worker in score.tax.workers] == [len(case.solution)]
