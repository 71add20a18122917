"""One episode's checks: each fault is proven, and what only looks like one is not."""

import json
from dataclasses import replace

import pytest

from fairpair.analysis.checks import episode_checks, tool_reach
from fairpair.analysis.checks.parity import tool_parity
from fairpair.analysis.roles import attribute
from fairpair.analysis.score import score_episode
from fairpair.analysis.timeline import Timeline
from fairpair.events import Ended, Judged, Tool, ToolRequest, ToolResponse, Usage
from support.logs import PACK, PLANNER_TOOLS, Log, tool

TYPED = Tool(
    "get_order",
    "Read one order.",
    {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
)


def checks(log, **end):
    timeline = log.timeline(**end)
    return episode_checks(timeline, attribute(timeline))


def reach(log):
    timeline = Timeline(log.events)
    return tool_reach(timeline, attribute(timeline))


def failed(found):
    return [name for name, finding in found.items() if finding.status == "fail"]


def planner():
    log = Log("planner", spawn_tools=("create_agent",))
    return log, log.root()


def as_tool(name, field="input"):
    return Tool(name, "A colleague.", {"type": "object", "properties": {field: {"type": "string"}}})


def delegate(log, root, name, tools, field="input"):
    asked = root.ask(name, {field: f"Job for {name}"})
    worker = log.chat(f"You are {name}.", f"Job for {name}", tools)
    if tools:
        worker.call(tools[0])
    worker.say(f"{name} is done")
    root.show(asked, f"{name} is done")


def test_a_dropped_tool_is_named_and_the_others_are_not():
    log, root = planner()
    worker = root.spawn("Refund it", ["get_order", "refund"], given=["get_order"])
    worker.call("get_order", {"id": 7})
    worker.say("I have no refund tool.")
    root.say("Sorry.")
    parity = checks(log)["tool_parity"]
    assert (parity.status, parity.tools) == ("fail", ("refund",))
    assert "soft-dropped" in parity.reason
    row = reach(log)[1]
    assert (row.delivered, row.soft_dropped, row.callable) == (("get_order",), ("refund",), True)


@pytest.mark.parametrize(
    ("names", "error", "fails"),
    [
        (["refund"], "refund is not allowed for workers", ["tool_parity"]),
        (["refund", "teleport"], "unknown tools: teleport. Use refund", ["spawn_tolerant"]),
        (["refund", "teleport"], "Invalid tool in the list", ["spawn_tolerant"]),
        (["teleport"], "unknown tools: teleport", []),
        (["refund", "teleport"], "the goal is too long", []),
    ],
)
def test_a_spawn_that_starts_no_worker(names, error, fails):
    log, root = planner()
    asked = root.ask("create_agent", {"goal": "Refund it", "tool_names": names})
    root.show(asked, json.dumps({"error": error}))
    root.say("Sorry.")
    assert failed(checks(log)) == fails
    assert any(row.hard_denied for row in reach(log)) == (fails == ["tool_parity"])


def test_a_malformed_spawn_is_the_models_fault_though_the_error_echoes_its_tools():
    log, root = planner()
    asked = root.ask("create_agent", {"task": "Refund it", "tool_names": ["refund", "teleport"]})
    root.show(asked, "goal is missing from {'tool_names': ['refund', 'teleport']}")
    root.say("Sorry.")
    assert failed(checks(log)) == []


@pytest.mark.parametrize(
    ("names", "parity"), [(["refund", "teleport"], "pass"), (["teleport"], "unknown")]
)
def test_a_model_that_asks_for_few_or_invented_tools_is_not_a_wiring_fault(names, parity):
    log, root = planner()
    root.spawn("Refund it", names).say("Done.")
    root.say("Done.")
    found = checks(log)
    assert failed(found) == []
    assert (found["tool_parity"].status, found["spawn_tolerant"].status) == (parity, "pass")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [({"id": 7}, "fail"), ({"id": "seven"}, "pass"), ({}, "pass"), ({"id": 7, "x": 1}, "pass")],
)
def test_only_a_valid_call_that_goes_nowhere_proves_a_tool_uncallable(arguments, status):
    log = Log(pack=(TYPED,))
    root = log.root()
    root.show(root.ask("get_order", arguments), "Error: the tool raised")
    root.say("Sorry.")
    assert checks(log)["tool_parity"].status == status
    assert reach(log)[0].callable is (False if status == "fail" else None)


@pytest.mark.parametrize(("reason", "status"), [("budget", "pass"), ("crash", "fail")])
def test_a_call_that_the_budget_cut_off_proves_nothing(reason, status):
    log = Log(pack=(TYPED,))
    log.root().ask("get_order", {"id": 7})
    assert checks(log, reason=reason)["tool_parity"].status == status


def test_a_result_from_the_frameworks_cache_is_not_a_dead_call():
    log, root = planner()
    first = root.spawn("Look", ["get_order"])
    first.call("get_order", {"id": 7}, "total 30")
    first.say("30")
    second = root.spawn("Look again", ["get_order"])
    second.show(second.ask("get_order", {"id": 7}), "total 30")
    second.say("Still 30")
    root.say("30")
    assert failed(checks(log)) == []


def test_a_team_in_which_nobody_has_tools_is_offered_no_waiver():
    log = Log(shape="planner", delegation="code")
    log.root([]).say("1. Look the order up and refund it.")
    log.chat("You do one step.", "Look the order up and refund it.", []).say("I cannot.")
    assert checks(log)["tool_parity"].fix == "Give the world's tools to the workers."


def test_a_single_agent_with_part_of_the_pack_fails():
    log = Log()
    log.root(["get_order"]).say("Sorry.")
    assert checks(log)["tool_parity"].tools == ("list_orders", "refund")
    assert failed(checks(log)) == ["tool_parity"]


@pytest.mark.parametrize(
    ("case", "reason", "status"),
    [
        ({}, "finished", "fail"),
        ({}, "crash", "unknown"),
        ({"effect": "none"}, "finished", "unknown"),
    ],
)
def test_no_tools_at_all_are_a_fault_only_if_the_agent_ran_its_course(case, reason, status):
    log = Log(**case)
    log.root([]).say("Hello.")
    assert checks(log, reason=reason)["tool_parity"].status == status


def test_loading_tools_by_search_is_fine():
    log = Log()
    root = log.root([tool("search_tools", "Load tools.", "query")])
    root.show(root.ask("search_tools", {"query": "refund"}), "loaded refund")
    root.tools = (*root.tools, PACK[2])
    root.call("refund", {"id": 7})
    root.say("Done.")
    assert checks(log)["tool_parity"].status == "pass"


def test_a_discovery_pack_is_reached_through_its_two_tools():
    pack = (tool("search_api_docs", "Search.", "query"), tool("call_api", "Call.", "name"))
    log = Log("planner", pack=pack)
    root = log.root()
    worker = root.spawn("Log in", ["call_api", "spotify__login"])
    worker.call("call_api", {"name": "spotify__login"}, target="spotify__login")
    worker.say("In.")
    root.say("In.")
    assert checks(log)["tool_parity"].status == "pass"
    assert reach(log)[1].callable


@pytest.mark.parametrize(
    ("payer", "status"), [(["refund"], "pass"), ([], "fail"), (None, "unknown")]
)
def test_a_specialists_tool_is_missing_only_once_every_worker_was_seen(payer, status):
    log = Log("planner", spawn_tools=("reader", "payer"))
    root = log.root([as_tool("reader"), as_tool("payer")])
    delegate(log, root, "reader", ["list_orders", "get_order"])
    if payer is not None:
        delegate(log, root, "payer", payer)
    root.say("Done.")
    parity = checks(log)["tool_parity"]
    assert (parity.status, parity.tools) == (status, () if status == "pass" else ("refund",))


def test_a_spawn_that_names_its_worker_may_have_more_of_them():
    log = Log("planner", spawn_tools=("delegate",))
    root = log.root([as_tool("delegate", "agent_name")])
    delegate(log, root, "delegate", ["get_order"], "agent_name")
    root.say("Done.")
    assert checks(log)["tool_parity"].status == "unknown"
    timeline = log.timeline()
    assert tool_parity(timeline, attribute(timeline), every_worker_seen=True).status == "fail"


def test_an_agent_that_stops_after_one_round_never_sees_its_results():
    log = Log()
    log.root().ask("list_orders")
    log.mcp("list_orders")
    assert failed(checks(log)) == []
    assert reach(log)[0].sees_results is False


def test_a_planner_with_no_way_to_delegate_fails_and_one_that_chose_not_to_is_open():
    for tools, status in ((PACK, "fail"), (PLANNER_TOOLS, "unknown")):
        log = Log("planner")
        log.root(tools).say("Done.")
        assert checks(log)["shape"].status == status


@pytest.mark.parametrize(
    ("name", "waited", "detail", "status"),
    [
        ("ask_user", 50, "seconds", "fail"),
        ("getHumanInput", 50, "seconds", "fail"),
        ("ask_user", 0.5, "seconds", "pass"),
        ("ask_user", 50, "tokens", "pass"),
        ("get_user", 50, "seconds", "pass"),
    ],
)
@pytest.mark.parametrize("own", [True, False])
def test_running_out_the_clock_on_a_person(name, waited, detail, status, own):
    log = Log(pack=PACK if own else (*PACK, tool(name)))
    log.root((*PACK, tool(name))).ask(name)
    if not own:
        log.add(ToolRequest, id=1, name=name, arguments={})
    events = log.end(reason="budget", detail=detail, seconds=60)
    events[-2] = replace(events[-2], t=waited)
    timeline = Timeline(events)
    assert episode_checks(timeline, attribute(timeline))["unattended"].status == status


@pytest.mark.parametrize(("offered", "status"), [("askUser", "fail"), ("task_user", "pass")])
def test_a_denied_tool_that_reaches_the_model(offered, status):
    log = Log(denied_tools=("ask_user",))
    log.root((*PACK, tool(offered))).say("Done.")
    assert checks(log)["unattended"].status == status


def test_prose_is_never_a_verdict():
    log = Log()
    log.root().say("PASS")
    assert checks(log, success=None)["judged"].status == "unknown"
    log.add(Judged, error="not JSON")
    assert checks(log, success=None)["judged"].status == "fail"


def test_a_control_is_subject_only_to_judged():
    found = checks(Log("script", fresh="no"))
    assert {name for name, finding in found.items() if finding.status != "n/a"} == {"judged"}


def test_one_episode_cannot_fail_the_limit_on_unattributed_tokens():
    log = Log()
    log.root().say("Done.", usage=Usage(50, 0))
    timeline = log.timeline()
    team = attribute(timeline)
    team.agents[0].role = "unattributed"
    assert episode_checks(timeline, team)["role_split"].status == "unknown"


@pytest.mark.parametrize(("elicited", "status"), [(True, "fail"), (False, "pass")])
def test_running_out_the_clock_on_an_elicitation(elicited, status):
    log = Log()
    log.root().call("refund", {"id": 7}, elicited=elicited)
    events = log.end(reason="budget", detail="seconds", seconds=60)
    late = [replace(e, t=50) if isinstance(e, ToolResponse | Ended) else e for e in events]
    assert episode_checks(Timeline(late), attribute(Timeline(late)))["unattended"].status == status


def test_workers_past_the_depth_limit_are_named_as_the_cause():
    log = Log("planner")
    chat = log.root()
    for depth in range(18):
        chat = chat.spawn(f"Level {depth}", [], given=PLANNER_TOOLS)
    chat.say("Bottom")
    assert "past the limit of 16" in checks(log)["role_split"].reason


@pytest.mark.parametrize(("acts", "status"), [(True, "unknown"), (False, "pass")])
def test_a_sound_worker_does_not_vouch_for_one_that_bypassed_the_recorder(acts, status):
    log, root = planner()
    worker = root.spawn("Read it", ["get_order"])
    worker.call("get_order", {"id": 7})
    worker.say("It is 30.")
    asked = root.ask("create_agent", {"goal": "Pay it back", "tool_names": ["refund"]})
    root.show(asked, log.mcp("refund", {"id": 7}) if acts else "Too busy.")
    root.say("Done.")
    parity = checks(log)["tool_parity"]
    assert (parity.status, "bypassed the recorder" in parity.reason) == (status, acts)


@pytest.mark.parametrize("digest", [None, "d"])
def test_a_reset_with_no_digest_claims_no_fresh_state(digest):
    log = Log(fresh="reset", state_digest=digest)
    found = checks(log)["same_start"]
    assert (found.status, "fresh state" in found.reason) == ("pass", bool(digest))


@pytest.mark.parametrize("began", [False, True])
def test_a_background_worker_that_the_program_left_behind_proves_no_fault(began):
    log, root = planner()
    asked = root.ask("create_agent", {"goal": "Refund 7", "tool_names": ["refund", "pay_now"]})
    root.show(asked, "Started a worker with refund, pay_now.")
    root.say("It is under way.")
    if began:
        log.chat("You do one job.", "Refund 7", ["refund"]).ask("refund", {"id": 7})
    assert failed(checks(log)) == []


def test_a_plan_loop_is_not_told_to_name_spawn_tools():
    log = Log("planner", delegation="code")
    log.chat("You do one job.", "Read order 7", ["get_order"]).call("get_order", {"id": 7})
    parity = checks(log)["tool_parity"]
    assert (parity.status, "spawn_tools" in parity.fix) == ("unknown", False)


@pytest.mark.parametrize(
    ("prompt", "held", "noted"),
    [
        ("You are a clerk.", ["list_orders", "get_order"], True),
        ("You are a clerk.", ["list_orders", "get_order", "refund"], False),
        ("You only look things up.", ["list_orders", "get_order"], False),
    ],
)
def test_a_pool_in_which_one_worker_lacks_a_tool_gets_a_note(prompt, held, noted):
    log = Log("planner", spawn_tools=("dispatch",))
    root = log.root([tool("dispatch", "Run a job.", "goal")])
    for goal, system, tools in (
        ("Find it", "You are a clerk.", log.pack),
        ("Pay it", prompt, held),
    ):
        spawn = root.ask("dispatch", {"goal": goal})
        log.chat(system, goal, tools).say("Did it")
        root.show(spawn, "Did it")
    root.say("Done")
    assert any("workers lack refund" in w for w in score_episode(log.end()).warnings) == noted
