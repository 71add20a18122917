import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import JSONResponse

from fairpair.analysis.score import score_episode
from fairpair.episode.stack import Stack
from fairpair.events import Ended, Judged, ToolResponse
from fairpair.recorder import recording
from fairpair.system.errors import BadInput, WorldError
from support.processes import free_port, wait_until
from support.stack import call_tool, counter_world, make_cohort, only, play_one, play_with, rpc

DYING_SERVER = """
import os, sys, uvicorn
from mcp.server import MCPServer
server = MCPServer("dying")
@server.tool()
def add() -> int:
    os._exit(1)
uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="error")
"""


def counter(folder, *quirks, budget=None, **keys):
    return make_cohort(folder, world=counter_world(folder, *quirks, **keys), budget=budget or {})


def calling(name, results=None):
    def agent(endpoints):
        (results if results is not None else []).append(call_tool(endpoints, name))
        return "done"

    return agent


def test_every_page_is_listed_and_the_judge_is_hidden(tmp_path):
    seen = {}

    def agent(endpoints):
        seen["tools"] = rpc(endpoints.mcp_url, "tools/list").json()["result"]["tools"]
        seen["judge"] = call_tool(endpoints, "evaluate")
        seen["greeting"] = rpc(endpoints.mcp_url, "initialize").json()["result"]
        call_tool(endpoints, "add")
        return "added"

    events = play_one(counter(tmp_path, "noisy"), agent=agent)
    names = [tool["name"] for tool in seen["tools"]]
    assert (len(names), "evaluate" in names) == (13, False)
    assert seen["tools"][0]["annotations"] == {"readOnlyHint": False}
    assert seen["judge"]["isError"]
    assert seen["greeting"]["instructions"] == "Count."
    assert only(events, Judged).verdict.success


def test_a_judge_tool_gets_the_case_and_the_answer(tmp_path):
    verdict = only(play_one(counter(tmp_path), agent=lambda _: "added"), Judged).verdict
    assert (verdict.success, verdict.failures) == (False, ("one|one|added",))


def test_errors_images_and_structured_results_pass_through(tmp_path):
    results = []
    with Stack(counter(tmp_path)) as stack:
        stored = [
            only(
                play_with(stack, stack.cases[0], "single", agent=calling(name, results)),
                ToolResponse,
            )
            for name in ("fail", "picture", "structured", "confirm")
        ]
    assert (results[0]["isError"], stored[0].is_error, stored[0].text) == (
        True,
        True,
        "no such order",
    )
    assert results[1]["content"] == [{"type": "image", "data": "aGk=", "mimeType": "image/png"}]
    assert stored[1].text == "[image image/png]"
    assert results[2]["structuredContent"] == {"total": 3, "none": None}
    assert json.loads(stored[2].text)["total"] == 3
    assert (stored[3].elicited, stored[3].text) == (True, "decline")
    assert not any(response.world_fault for response in stored)


@pytest.mark.parametrize(
    ("quirk", "message"),
    [
        ("stuck", "does not advance"),
        ("broken", "the database is missing"),
        ("crowded", "2,000"),
        ("deep-150", "the schema of add, JSON is nested more than 100 levels"),
        ("deep-300", "nested more than 100 levels"),
    ],
)
def test_a_world_that_cannot_list_its_tools_says_why(tmp_path, quirk, message):
    with pytest.raises(WorldError, match=message):
        play_one(counter(tmp_path, quirk))


def test_a_result_too_deep_to_parse_is_the_worlds_fault(tmp_path):
    response = only(play_one(counter(tmp_path, "deep-result"), agent=calling("read")), ToolResponse)
    assert response.world_fault and "nested more than 100 levels" in response.text


@pytest.mark.parametrize("streamed", [False, True])
def test_a_schema_too_deep_to_parse_names_the_limit_over_http(tmp_path, streamed):
    class Deep(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            schema = json.loads('{"type": "object", "not": ' * 300 + "{}" + "}" * 300)
            about = {"serverInfo": {"name": "deep", "version": "1"}, "capabilities": {"tools": {}}}
            answer = {
                "initialize": {"result": {"protocolVersion": "2025-06-18", **about}},
                "tools/list": {"result": {"tools": [{"name": "add", "inputSchema": schema}]}},
            }.get(request["method"], {"error": {"code": -32601, "message": "Method not found"}})
            body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **answer})
            self.send_response(200 if "id" in request else 202)
            self.send_header(
                "Content-Type", "text/event-stream" if streamed else "application/json"
            )
            self.end_headers()
            self.wfile.write((f"data: {body}\n\n" if streamed else body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Deep) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/{{episode}}"
        with pytest.raises(WorldError, match="nested more than 100 levels"):
            play_one(counter(tmp_path, command=None, url=url))
        web.shutdown()


def test_a_mistyped_judge_is_not_handed_to_agents(tmp_path):
    with pytest.raises(WorldError, match="Did you mean evaluate"):
        play_one(counter(tmp_path, judge={"tool": "evalute"}))


def test_a_case_that_names_a_tool_the_world_lacks_is_refused_with_its_row(tmp_path):
    cohort = counter(tmp_path)
    (tmp_path / "cases.jsonl").write_text(
        '{"id": "a", "instruction": "A"}\n{"id": "b", "instruction": "B", "expected_tool": "reed"}'
    )
    with pytest.raises(BadInput, match=r"cases.jsonl.* 2.*no tool reed. Did you mean read"):
        play_one(cohort)


def test_a_pack_over_the_providers_limit_is_refused():
    with pytest.raises(BadInput, match=r"35 tools.*takes 20"):
        play_one(make_cohort(model={"scripted": True, "max_tools": 20}))


def test_a_world_that_dies_mid_call_leaves_a_lost_episode(tmp_path):
    events = play_one(counter(tmp_path), agent=calling("die"))
    assert only(events, ToolResponse).world_fault
    score = score_episode(events)
    assert (score.outcome.success, score.outcome.lost) == (None, True)
    assert [failure.name for failure in score.failures][:2] == ["judge_error", "world_error"]


@pytest.mark.parametrize(("quirk", "why"), [("judge-hangs", "took over"), ("judge-prose", "PASS")])
def test_a_judge_that_hangs_or_talks_gives_no_verdict(tmp_path, quirk, why):
    judge = {"tool": "evaluate", "seconds": 0.5 if quirk == "judge-hangs" else 60}
    events = play_one(counter(tmp_path, quirk, judge=judge))
    assert why in only(events, Judged).error
    score = score_episode(events)
    assert (score.outcome.judge_source, score.failure_class) == ("none", "judge_error")


def test_a_result_past_the_limit_ends_only_its_episode(tmp_path):
    with Stack(counter(tmp_path)) as stack:
        ended = only(play_with(stack, stack.cases[0], "single", agent=calling("huge")), Ended)
        after = stack.play(stack.cases[0], "single")
    assert (ended.reason, ended.detail) == ("limit", "a result of huge was over 8 MiB")
    assert only(after, Judged).verdict.success


def test_a_judge_gets_the_instruction_and_the_calls_and_its_numbers_are_kept(tmp_path):
    (tmp_path / "judge.py").write_text(
        "import json, sys\n"
        "given = json.load(sys.stdin)\n"
        "metrics = {call['tool']: call['is_error'] for call in given['calls']}\n"
        "print(json.dumps({'success': True, 'reason': given['instruction'], 'metrics': metrics}))"
    )
    cohort = counter(tmp_path, judge={"command": ["python", "judge.py"]})
    score = score_episode(play_one(cohort, agent=lambda to: str(call_tool(to, "add"))))
    assert (score.judge_reason, score.measures) == ("Add one.", {"add": 0})


def test_a_command_judge_sees_the_state_while_a_call_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "CALL_GRACE_SECONDS", 0.1)
    (tmp_path / "judge.py").write_text(
        "import json, os, sys\n"
        "print('judging')\n"
        "done = os.path.exists(os.environ['FAIRPAIR_EPISODE_DIR'] + '/count')\n"
        "print(json.dumps({'success': done and json.load(sys.stdin)['case'] == 'one'}))"
    )

    def agent(endpoints):
        call_tool(endpoints, "add")
        return call_tool(endpoints, "hang")

    cohort = counter(tmp_path, budget={"seconds": 2}, judge={"command": ["python", "judge.py"]})
    events = play_one(cohort, agent=agent)
    outcome = score_episode(events).outcome
    assert (outcome.success, outcome.judge_source) == (True, "fallback")


@contextmanager
def http_world(reset_status=200):
    """The SDK's own server with one global state, a reset and a judge."""
    server, log = MCPServer("counter", log_level="ERROR"), []

    @server.tool()
    def add() -> int:
        log.append("add")
        return 1

    @server.custom_route("/reset", ["POST"])
    async def reset(request):
        log.append("reset")
        return JSONResponse(await request.json(), reset_status)

    @server.custom_route("/judge", ["POST"])
    async def judge(request):
        log.append("judge")
        return JSONResponse({"success": log[-3:-1] == ["reset", "add"], "pass_percentage": 100})

    port = free_port()
    web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), port=port, log_level="error"))
    thread = threading.Thread(target=web.run)
    thread.start()
    wait_until(lambda: web.started)
    base = f"http://127.0.0.1:{port}"
    keys = {"url": f"{base}/mcp", "reset": f"{base}/reset", "judge": {"url": f"{base}/judge"}}
    try:
        yield {"command": None, **keys}, log
    finally:
        web.should_exit = True
        thread.join()


def test_a_url_world_runs_one_episode_at_a_time_from_reset_to_judge(tmp_path):
    with http_world() as (keys, log), Stack(counter(tmp_path, **keys)) as stack:
        log.clear()
        with ThreadPoolExecutor(4) as pool:
            logs = list(pool.map(lambda n: stack.play(stack.cases[0], "single", n), range(4)))
    assert log == ["reset", "add", "judge"] * 4
    assert all(only(events, Judged).verdict.success for events in logs)
    assert (stack.concurrency, logs[0][0].fresh) == (1, "reset")


def test_a_url_with_an_episode_in_it_runs_side_by_side(tmp_path):
    with http_world() as (keys, _):
        cohort = counter(tmp_path, **keys | {"url": keys["url"] + "?episode={episode}"})
        assert only(play_one(cohort), Judged).verdict.success
    assert Stack(cohort).concurrency == 4


def test_a_url_where_nothing_listens_is_named(tmp_path):
    url = f"http://127.0.0.1:{free_port()}/mcp"
    with pytest.raises(WorldError, match=url):
        play_one(counter(tmp_path, command=None, url=url))


def test_a_url_world_that_dies_mid_call_leaves_a_lost_episode(tmp_path, monkeypatch):
    monkeypatch.setattr("fairpair.worlds.mcp.retries.RETRY_SECONDS", (0.01,))
    port = free_port()
    with subprocess.Popen([sys.executable, "-c", DYING_SERVER, str(port)]) as server:
        try:
            wait_until(lambda: psutil.Process(server.pid).net_connections())
            url = f"http://127.0.0.1:{port}/mcp"
            events = play_one(counter(tmp_path, command=None, url=url))
        finally:
            server.kill()
    assert only(events, ToolResponse).world_fault and only(events, Judged).error


def test_a_failed_reset_starts_no_episode(tmp_path):
    with http_world(500) as (keys, _), pytest.raises(WorldError, match="answered 500"):
        play_one(counter(tmp_path, **keys))
