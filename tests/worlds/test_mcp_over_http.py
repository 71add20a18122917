"""A world at a URL: the SDK's own server, behind a gateway that checks keys and has bad moments."""

import base64
import json
import threading
from urllib.parse import parse_qs

import pytest
import uvicorn
from mcp import Client, types
from mcp.server.mcpserver import Context, MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from fairpair.analysis.score import score_episode
from fairpair.episode.stack import Stack
from fairpair.events import Ended, Judged, ToolResponse, dump_log
from fairpair.spec.mode import Budget
from fairpair.system.errors import WorldError
from fairpair.worlds.mcp import retries
from support.processes import free_port, wait_until
from support.servers import Inbox, notes, notes_cohort, talked
from support.stack import _http, call_tool, only, play_one

SECRET = "s3cret-0d41c9a7"


class Gateway:
    """`faults` holds a status for each next request of a method, and `late` lets it act first."""

    def __init__(self):
        self.base = f"http://127.0.0.1:{free_port()}"
        self.clear()
        server = MCPServer("ledger", log_level="ERROR")

        @server.tool(annotations=types.ToolAnnotations(read_only_hint=False))
        async def pay(ctx: Context) -> str:
            self.paid += 1
            await ctx.notify_resource_updated("ledger://total")
            return "paid"

        @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
        def total() -> str:
            return f"{self.paid} with {self.headers.get('authorization')}"

        @server.tool()
        def evaluate() -> dict[str, bool]:
            return {"success": self.paid == 1}

        server.resource("ledger://total", name="total")(lambda: str(self.paid))
        self._mcp, self._sse = server.streamable_http_app(), server.sse_app(sse_path="/events")

    def clear(self):
        self.faults, self.late, self.wait, self.paid, self.tokens = {}, False, None, 0, None

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._mcp(scope, receive, send)
        request = Request(scope, receive)
        body, self.headers, replayed = await request.body(), request.headers, []

        async def again():
            replayed.append(True)
            return await receive() if replayed[1:] else {"type": "http.request", "body": body}

        async def nowhere(message):
            pass

        app = self._mcp if scope["path"] == "/mcp" else self._sse
        own = self._authorize(request, body)
        if not own and body and (faults := self.faults.get(json.loads(body).get("method"))):
            own = Response("Sorry.", faults.pop(0), self.wait and {"Retry-After": self.wait})
            if self.late:
                await app(scope, again, nowhere)
        return await (own or app)(scope, again, send)

    def _authorize(self, request, body):
        if self.tokens is None:
            return None
        if request.url.path == "/.well-known/oauth-authorization-server":
            places = {"token_endpoint": f"{self.base}/token", "issuer": self.base}
            grants = {"grant_types_supported": ["client_credentials"]}
            return JSONResponse(places | grants | {"response_types_supported": []})
        if request.url.path.startswith("/.well-known"):
            return Response(status_code=404)
        given = request.headers.get("authorization", "")
        if request.url.path != "/token":
            valid = self.tokens and given == f"Bearer {self.tokens[-1]}"
            return None if valid else Response("", 401, {"WWW-Authenticate": "Bearer"})
        if given != f"Basic {base64.b64encode(f'ci:{SECRET}'.encode()).decode()}":
            return JSONResponse({"error": "invalid_client"}, 401)
        form = parse_qs(body.decode())
        assert (form["grant_type"], form["scope"]) == (["client_credentials"], ["pay"])
        self.tokens.append(f"access-7be19c0{len(self.tokens)}")
        return JSONResponse({"access_token": self.tokens[-1], "token_type": "Bearer"})


@pytest.fixture(scope="module")
def serving():
    gateway = Gateway()
    port = int(gateway.base.rpartition(":")[2])
    config = uvicorn.Config(gateway, port=port, log_level="critical", timeout_graceful_shutdown=1)
    web = uvicorn.Server(config)
    thread = threading.Thread(target=web.run)
    thread.start()
    wait_until(lambda: web.started)
    yield gateway
    web.should_exit = True
    thread.join()


@pytest.fixture
def gateway(serving, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", (0.0, 0.0))
    serving.clear()
    return serving


def ledger(folder, gateway, path="/mcp", **keys):
    servers = {"ledger": {"url": gateway.base + path, **keys}}
    return notes_cohort(folder, {"servers": servers}, {"solution": [{"tool": "pay"}]})


def calling(*tools):
    return lambda endpoints: str([call_tool(endpoints, tool) for tool in tools])


@pytest.mark.parametrize("path", ["/mcp", "/events"])
def test_both_transports_carry_headers_and_survive_a_passing_fault(
    tmp_path, gateway, monkeypatch, path
):
    monkeypatch.setenv("LEDGER", SECRET)
    headers = {"Authorization": "Bearer ${LEDGER}", "X-Tenant": "t-{episode}"}
    gateway.faults = {"tools/list": [503], "tools/call": [502, 503]}
    cohort = ledger(tmp_path, gateway, path, headers=headers)
    events = play_one(cohort, agent=calling("total", "pay"))
    assert only(events, Judged).verdict.success and events[0].fresh == "reset"
    assert len(gateway.headers["x-tenant"]) == len("t-") + 16
    assert "0 with Bearer ~masked" in only(events, Ended).answer
    assert SECRET.encode() not in dump_log(events)


def test_a_stateless_servers_changes_reach_a_client_that_subscribes(tmp_path, gateway):
    async def talk(endpoints):
        inbox = Inbox()
        async with Client(endpoints.mcp_url, message_handler=inbox) as client:
            async with client.listen(resource_subscriptions=["ledger://total"]):
                await client.call_tool("pay")
                uri = (await inbox.next("resources/updated")).uri
            return (await client.read_resource(uri)).contents[0].text

    with Stack(ledger(tmp_path, gateway)) as stack:
        assert talked(stack, talk)[0] == "1"


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (401, "401: it refuses our credentials[^3]*$"),
        (403, "403: our credentials lack"),
        (429, "429: it limits our rate.* tried 3 times"),
        (503, "503: it is down.* tried 3 times"),
    ],
)
def test_each_refusal_at_the_start_has_its_own_message(tmp_path, gateway, status, message):
    gateway.faults = {"server/discover": [status] * 3}
    with pytest.raises(WorldError, match=f"server ledger: .*{message}"):
        play_one(ledger(tmp_path, gateway))


def test_a_rate_limit_is_waited_out_off_the_agents_clock(tmp_path, gateway):
    gateway.faults, gateway.wait = {"tools/call": [429]}, "2"
    cohort = ledger(tmp_path, gateway)
    events = play_one(cohort, agent=calling("pay"), budget=Budget(seconds=1.5))
    assert (only(events, Ended).reason, gateway.paid) == ("finished", 1)
    assert only(events, ToolResponse).t > 2 and not only(events, ToolResponse).is_error


@pytest.mark.parametrize(
    ("tool", "faults", "paid", "why"),
    [
        ("pay", [504], 1, "not sent again"),
        ("total", [503] * 3, 0, "tried 3 times"),
        ("total", [401], 0, "refuses our credentials"),
    ],
)
def test_an_outage_loses_the_episode_and_no_write_is_sent_twice(
    tmp_path, gateway, tool, faults, paid, why
):
    gateway.faults, gateway.late = {"tools/call": [*faults]}, True
    score = score_episode(play_one(ledger(tmp_path, gateway), agent=calling(tool)))
    assert (score.outcome.success, score.outcome.lost, gateway.paid) == (None, True, paid)
    assert [failure.name for failure in score.failures] == ["world_error"]
    assert why in score.failures[0].reason


def test_an_agent_that_gives_up_during_the_retries_has_not_failed(tmp_path, gateway):
    def agent(endpoints):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay"}}
        _http.post(endpoints.mcp_url, json=body, timeout=0.5)

    gateway.faults, gateway.wait = {"tools/call": [429]}, "30"
    outcome = score_episode(play_one(ledger(tmp_path, gateway), agent=agent)).outcome
    assert (outcome.success, outcome.lost, gateway.paid) == (None, True, 0)


def test_client_credentials_get_one_token_and_another_when_it_is_revoked(
    tmp_path, gateway, monkeypatch
):
    def agent(endpoints):
        gateway.tokens.append("somebody else's")
        return calling("pay", "total")(endpoints)

    gateway.tokens = []
    oauth = {"issuer": gateway.base, "client_id": "ci", "client_secret_env": "S", "scopes": ["pay"]}
    monkeypatch.setenv("S", SECRET)
    events = play_one(ledger(tmp_path, gateway, oauth=oauth), agent=agent)
    assert only(events, Judged).verdict.success and len(gateway.tokens) == 3
    assert "1 with Bearer ~masked" in only(events, Ended).answer
    monkeypatch.setenv("S", "wrong-secret-1")
    with pytest.raises(WorldError, match=r"no OAuth token.*invalid_client"):
        play_one(ledger(tmp_path, gateway, oauth=oauth))


@pytest.mark.parametrize(("tools", "fresh"), [(["a__*", "total"], "process"), (None, "no")])
def test_a_url_needs_no_reset_only_if_its_tools_in_the_pack_just_read(
    tmp_path, gateway, tools, fresh
):
    servers = {"a": notes("a"), "ledger": {"url": f"{gateway.base}/mcp"}}
    cohort = notes_cohort(tmp_path, {"servers": servers, "tools": tools}, {"solution": []})
    assert play_one(cohort, agent=calling())[0].fresh == fresh
