"""Several MCP servers as one world."""

import json
import sys

import pytest

from fairpair.analysis.names import match_tools
from fairpair.analysis.score import score_episode
from fairpair.episode.prepare.keys import agents_withheld
from fairpair.episode.prepare.sandbox_paths import hidden_paths
from fairpair.episode.probe import run_probe
from fairpair.episode.stack import Stack
from fairpair.events import Judged, Tool, ToolRequest, ToolResponse, dump_log
from fairpair.runs.world_check import check_world
from fairpair.spec.manifest import Manifest
from fairpair.system.errors import BadInput, WorldError
from support.servers import NOTES, notes, notes_cohort
from support.stack import MODES, call_tool, of_kind, only, play_one, play_with, rpc


def names(url):
    return [tool["name"] for tool in rpc(url, "tools/list").json()["result"]["tools"]]


def call(url, name, **arguments):
    result = rpc(url, "tools/call", name=name, arguments=arguments).json()["result"]
    return result["content"][0]["text"]


def test_shared_names_stay_apart_and_each_url_shows_its_servers_own(tmp_path):
    seen = {}

    def agent(endpoints):
        a, b = endpoints.mcp_servers.values()
        seen["names"] = [names(url) for url in (endpoints.mcp_url, a, b)]
        seen["texts"] = [call(a, "write", text="1"), call(endpoints.mcp_url, "b__write", text="2")]
        seen["refused"] = [call(a, "read_b"), call(b, "evaluate"), call(b, "b__evaluate")]
        seen["stray"] = rpc(a.replace("/a?", "/c?"), "tools/list").status_code

    events = play_one(notes_cohort(tmp_path), agent=agent)
    assert seen["names"] == [
        ["a__write", "read_a", "b__write", "read_b"],
        ["write", "read_a"],
        ["write", "read_b"],
    ]
    assert (seen["texts"], seen["stray"]) == (["a: 1", "b: 2"], 404)
    assert all(text.startswith("Unknown tool") for text in seen["refused"])
    assert [r.name for r in of_kind(events, ToolRequest)][:2] == ["a__write", "b__write"]
    assert only(events, Judged).verdict.success


def test_servers_start_side_by_side_in_one_folder_and_a_planner_uses_both(tmp_path):
    servers = {"a": notes("a", "together"), "b": notes("b", "together", "evaluate")}
    cohort = notes_cohort(tmp_path, {"servers": servers, "startup_seconds": 20})
    score = score_episode(play_one(cohort, "planner"))
    assert (score.outcome.success, score.checks["tool_parity"].status) == (True, "pass")


def test_a_worker_that_lacks_a_server_is_refused_by_its_name(tmp_path):
    broken = MODES["planner"] | {"handoff": {"worker_tools": ["a__*", "read_a"]}}
    with Stack(notes_cohort(tmp_path, modes={"planner": broken})) as stack:
        parity = run_probe(stack, stack.cases).modes["planner"].checks["tool_parity"]
    assert parity.status == "fail"
    assert "all of server b (b__write, read_b)" in parity.reason
    assert "server a" not in parity.reason


@pytest.mark.full
def test_check_passes_with_a_digest_from_every_server(tmp_path):
    servers = {"a": notes("a", "state"), "b": notes("b", "state", "evaluate")}
    found = check_world(notes_cohort(tmp_path, {"servers": servers, "digest_tool": "state"}))
    assert {finding.status for finding in found.checks.values()} == {"pass"}


def test_a_denied_name_is_denied_on_every_server_and_tools_can_pick_a_server(tmp_path):
    seen = []

    def agent(endpoints):
        seen.extend(names(endpoints.mcp_url))
        call(endpoints.mcp_url, "a__write")
        call(endpoints.mcp_servers["b"], "write")

    denied = {"denied_tools": ["write"]}
    cohort = notes_cohort(tmp_path, {"tools": ["b__*"]}, {"solution": []}, hitl=denied)
    events = play_one(cohort, agent=agent)
    assert seen == ["read_b"]
    assert [request.refused for request in of_kind(events, ToolRequest)] == ["denied", "denied"]


@pytest.mark.parametrize(
    ("world", "case", "message"),
    [
        ({"servers": {n: notes(n, "evaluate") for n in "ab"}}, {}, "a__evaluate or b__evaluate"),
        ({"judge": {"tool": "b__evalute"}}, {}, "Did you mean b__evaluate"),
        ({}, {"expected_tool": "write"}, "Write a__write or b__write"),
        ({}, {"forbidden_tools": ["write"]}, "named a__write in the pack"),
        ({"write_tools": ["wri*", "read_a"]}, {}, "named a__write in the pack"),
        ({"servers": {"a": notes("a"), "b": {"command": ["no-such"]}}}, {}, "server b: no-such"),
        ({"servers": {"a": notes("${NO_SUCH}")}}, {}, "servers.a: the variable NO_SUCH is not"),
    ],
)
def test_a_mistake_names_the_server(tmp_path, world, case, message):
    with pytest.raises((BadInput, WorldError), match=message):
        play_one(notes_cohort(tmp_path, world, case))


def test_a_files_servers_run_and_their_secrets_stay_out_of_all_that_is_stored(tmp_path):
    def cohort(token, *more):
        command, *args = notes("b", "evaluate", "setting", *more)["command"]
        entry = {"command": command, "args": args, "cwd": "${FAIRPAIR_EPISODE_DIR}"}
        servers = {"b": entry | {"env": {"SERVICE_TOKEN": token}}}
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        own = {"a": notes("a", env={"DB_PASSWORD": f"{token}-db"})}
        return notes_cohort(tmp_path, {"mcp_config": "mcp.json", "servers": own})

    def agent(endpoints):
        return call_tool(endpoints, "setting")["content"][0]["text"]

    with Stack(cohort("tok-4f9a1c77e0")) as stack:
        events = play_with(stack, stack.cases[0], "single", agent=agent)
        kept = {"cohort": stack.cohort, "cases": [], "fingerprint": stack.fingerprint}
        manifest = Manifest(run_id="r", created="", cohort_path="", **kept)
        hidden = hidden_paths(stack.cohort, "single", stack.world, None)
    assert "~masked" in only(events, ToolResponse).text
    assert "fairpair-episode-" in only(events, ToolResponse).text
    assert "4f9a1c77e0" not in dump_log(events).decode() + manifest.model_dump_json()
    assert {str(tmp_path / "mcp.json"), NOTES} <= set(map(str, hidden))
    with Stack(cohort("tok-rotated-81b2")) as rotated, Stack(cohort("x", "state")) as changed:
        assert stack.fingerprint.changes(rotated.fingerprint) == {}
        assert "world" in stack.fingerprint.changes(changed.fingerprint)
    assert NOTES in stack.fingerprint.parts["files"]


def test_a_variable_never_becomes_shell_syntax(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "x; exit")
    line = f'exec "$0" -S {NOTES} b "$FAIRPAIR_EPISODE_DIR" evaluate ${{WORD}}'
    servers = {
        "a": notes("a", "-c", "${WORD}"),
        "b": {"command": ["sh", "-c", line, sys.executable]},
    }
    with Stack(notes_cohort(tmp_path, {"servers": servers})) as stack:
        assert {"x; exit", "x;", "exit"} <= {tool.name for tool in stack.world.pack(stack.cases[0])}


def test_the_secret_in_a_servers_header_is_withheld_from_agents(tmp_path, monkeypatch):
    monkeypatch.setenv("CRM", "crm-77a0b3c9d1e2")
    server = {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer ${CRM}"}}
    assert "CRM" in agents_withheld(notes_cohort(tmp_path, {"servers": {"crm": server}}))


PACK = [
    Tool("docs__search", "Search.", server="docs", own_name="search"),
    Tool("tickets__search", "Search.", server="tickets", own_name="search"),
    Tool("close_ticket", "Close a ticket.", server="tickets"),
]


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        (["docs_search", "tickets_search"], ["docs__search", "tickets__search"]),
        (["mcp__docs__search", "mcp__tickets__search"], ["docs__search", "tickets__search"]),
        (["search", "close_ticket"], ["tickets__search", "close_ticket"]),
        (["search"], [None]),
    ],
)
def test_a_shared_name_is_traced_to_its_server_or_left_open(offered, expected):
    described = [Tool(name, "Search." if "search" in name else "") for name in offered]
    matched = match_tools(described, PACK)
    assert [matched.world.get(name) for name in offered] == expected
    assert not matched.own
