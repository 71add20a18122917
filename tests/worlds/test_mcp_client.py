"""The client of users' MCP servers, against the official SDK's server in each of its forms."""

import asyncio
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
import uvicorn

from fairpair.episode.stack import Stack
from fairpair.events import ToolResponse
from fairpair.spec.world import ServerSpec
from fairpair.system import processes
from fairpair.system.delays import Delays, waiting_for
from fairpair.system.errors import WorldError
from fairpair.system.threads import LoopThread
from fairpair.worlds.hooks import run_hook
from fairpair.worlds.mcp.connection import Connection
from fairpair.worlds.mcp.http_transports import over_http
from fairpair.worlds.mcp.results import checked_result
from fairpair.worlds.mcp.stdio import StdioTransport
from fairpair.worlds.mcp.transport import read_messages
from fairpair.worlds.relay import Outage, RequestOptions
from support import sdk_server
from support.processes import free_port, wait_until
from support.servers import notes_cohort
from support.stack import only

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")

STATELESS = "2026-07-28"
HANDSHAKES = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
STREAMING = [
    *(("events", version) for version in (*HANDSHAKES, STATELESS)),
    ("resumable", "2025-11-25"),
    ("sse", "2024-11-05"),
    ("stdio", "2025-06-18"),
    ("stdio", STATELESS),
]
WAYS = [*STREAMING, ("json", "2025-06-18"), ("json", STATELESS), ("sessionless", "2025-11-25")]


class Client:
    def __init__(self, loop, transports):
        self.loop, self.connection = loop, Connection(loop, transports, 120)

    def start(self, tool, progress=None, **arguments):
        options = RequestOptions(progress=progress)
        return self.loop.submit(self.connection.call(tool, arguments, options, False))

    def call(self, tool, progress=None, **arguments):
        return self.start(tool, progress, **arguments).result(60)


@pytest.fixture(scope="module")
def site():
    site, port = sdk_server.Site(), free_port()
    site.base = f"http://127.0.0.1:{port}"
    config = uvicorn.Config(site, port=port, log_level="critical", timeout_graceful_shutdown=1)
    web = uvicorn.Server(config)
    thread = threading.Thread(target=web.run)
    thread.start()
    wait_until(lambda: web.started)
    yield site
    web.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def loop():
    with closing(LoopThread("test")) as loop:
        yield loop


@contextmanager
def connected(site, loop, form, version, path="mcp"):
    with ExitStack() as stack:
        if form == "stdio":
            spec = ServerSpec(command=["python", "-P", sdk_server.__file__, version])
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            transports = [StdioTransport(spec, Path.cwd(), {}, processes.environment(), log)]
        else:
            transports = over_http(f"{site.base}/{form}/{path}", {"x-version": version}, None)
        client = Client(loop, transports)
        stack.callback(client.connection.close)
        yield client


def with_marks(way):
    is_slow = way[0] == "stdio" or (way[0] == "events" and way[1] in HANDSHAKES[:-1])
    return pytest.param(way, marks=[pytest.mark.full] * is_slow, id="-".join(way))


@pytest.fixture(scope="module", params=[with_marks(way) for way in WAYS])
def client(request, site, loop):
    with connected(site, loop, *request.param) as client:
        client.version, client.streams = request.param[1], request.param in STREAMING
        client.form = request.param[0]
        yield client


def test_the_version_is_agreed_and_results_and_errors_come_back(client):
    assert client.connection.greeting["serverInfo"]["name"] == "official"
    assert client.call("version").text == client.version
    text = "안녕\u2028\r\n" * 30_000
    assert client.call("echo", text=text).text == text
    assert client.call("인사").text == "hello"
    failed, broken = client.call("fail"), client.call("break_down")
    assert (failed.is_error, failed.world_fault, "no such order" in failed.text) == (
        True,
        False,
        True,
    )
    assert (broken.is_error, broken.world_fault, broken.text) == (True, True, "the disk is full")


def test_calls_in_flight_together_get_their_own_replies(client):
    calls = [client.start("echo", text=str(n), seconds=(5 - n) / 500) for n in range(5)]
    assert [call.result(60).text for call in calls] == list("01234")


def test_progress_comes_wherever_the_server_streams(client):
    steps = []
    assert client.call("work", steps.append).text == "worked"
    assert steps == [{"progress": 1, "total": 2, "message": "half"}] * client.streams


def test_a_servers_questions_are_declined(client):
    if not client.streams and client.version != STATELESS:
        assert client.call("confirm").is_error  # It has no way to ask, and must not hang.
        return
    asked = client.call("confirm")
    assert (asked.text, asked.elicited) == ("decline", True)
    assert client.call("roots").is_error


def test_a_cancelled_call_is_cancelled_at_the_server(client):
    waiting = client.start("wait")
    wait_until(lambda: client.call("waiting").text == "1")
    waiting.cancel()
    if client.form == "sessionless":  # Nothing tells such a server whose request it was.
        client.call("release")
    wait_until(lambda: client.call("waiting").text == "0")


def test_a_new_tool_is_listed_if_the_server_can_tell_of_it(client):
    name = f"new_{client.form}_{client.version}"
    assert client.call("grow", name=name).text == name
    if client.form != "sessionless":  # The stream of notices opens in the background.
        wait_until(lambda: name in client.connection.tools or not client.call("grow", name=name))


def test_a_stream_that_the_server_closes_is_taken_up_and_the_call_is_not_repeated(site, loop):
    with connected(site, loop, "resumable", "2025-11-25") as client:
        site.requests.clear()
        assert client.call("hang_up").text == "back"
    assert [method for method, _ in site.requests].count("POST") == 1
    assert any("last-event-id" in headers for _, headers in site.requests)


def test_arguments_go_into_the_headers_that_a_stateless_server_asks_for(site, loop):
    with connected(site, loop, "events", STATELESS) as client:
        assert client.call("locate", region="eu-1").text == "eu-1"
        client.connection._headers._by_tool.clear()  # as if the tool had changed since its listing
        assert client.call("locate", region="us-2").text == "us-2"


def test_a_session_keeps_its_cookie_and_its_socket_and_is_ended(site, loop):
    with connected(site, loop, "events", "2025-11-25", path="moved") as client:
        site.requests.clear()
        ports = {client.call("port").text for _ in range(12)}
    assert len(ports) < 6
    assert {headers.get("cookie") for _, headers in site.requests} == {"node=7"}
    assert site.requests[-1][0] == "DELETE"


def test_a_session_that_the_server_has_lost_is_an_outage(site, loop):
    with connected(site, loop, "events", "2025-11-25") as client:
        transport = client.connection._client.transport
        loop.run(transport._send("DELETE", {})).release()
        with pytest.raises(Outage, match="no longer knows our session"):
            client.call("version")


@pytest.mark.parametrize(("version", "asked"), [("2025-11-25", 1), (STATELESS, 3)])
def test_a_server_with_a_handshake_is_asked_only_once_for_the_stateless_protocol(
    site, tmp_path, version, asked
):
    server = {"url": f"{site.base}/json/mcp", "headers": {"x-version": version}}
    world = {"servers": {"one": server}, "judge": {"expectations": True}}
    site.requests.clear()
    with Stack(
        notes_cohort(
            tmp_path, world, {"expected_tool": "version", "solution": [{"tool": "version"}]}
        )
    ) as stack:
        for _ in range(2):
            assert only(stack.play(stack.cases[0], "single"), ToolResponse).text == version
    methods = [headers.get("mcp-method") for _, headers in site.requests]
    assert methods.count("server/discover") == asked


def test_a_redirect_to_another_origin_is_not_followed(site, loop):
    with (
        pytest.raises(WorldError, match="redirects to http://localhost"),
        connected(site, loop, "events", STATELESS, path="away"),
    ):
        pass


def read_result(text):
    return checked_result(
        "tools/call", read_messages(b'{"jsonrpc":"2.0","result":%b}' % text)[0]["result"]
    )


def test_odd_json_in_a_result_reaches_the_agent_as_valid_json():
    odd = rb'{"nan":NaN,"big":123456789012345678901234567890,"half":"\ud83d","a":1,"a":2}'
    result = read_result(
        b'{"content":[{"type":"text","text":"\xff"}],"structuredContent":%b}' % odd
    )
    assert result["content"] == [{"type": "text", "text": "\ufffd"}]
    big = 123456789012345678901234567890
    assert result["structuredContent"] == {"nan": None, "big": big, "half": "\ud83d", "a": 2}


@pytest.mark.parametrize("text", [b"{}", b'{"content":"a"}', b'{"content":[{"type":"text"}]}'])
def test_a_result_of_the_wrong_form_is_not_passed_on(text):
    with pytest.raises(ValueError, match="content"):
        read_result(text)


def test_url_hooks_share_a_connection_and_no_cookies(site, tmp_path):
    env = {"FAIRPAIR_EPISODE": "e", "FAIRPAIR_CASE": "c"}
    site.requests.clear()
    ports = [run_hook(f"{site.base}/events/hook", {}, tmp_path, env, 60) for _ in range(5)]
    assert len(set(ports)) < 5
    assert not any("cookie" in headers for _, headers in site.requests)


@pytest.mark.full
def test_a_world_without_oauth_does_not_import_the_sdk():
    code = "import sys, fairpair.worlds.mcp.session; sys.exit('mcp' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0


@pytest.mark.parametrize(
    ("form", "version"), [("events", "2025-11-25"), ("json", STATELESS), ("sse", "2024-11-05")]
)
def test_a_reply_that_waits_unread_is_dated_by_its_arrival_or_not_at_all(site, loop, form, version):
    async def call_while_blocked(connection):
        with Delays().serving(None), waiting_for("world") as wait:
            arguments = {"text": "hi", "seconds": 0.3}
            call = asyncio.create_task(connection.call("echo", arguments, RequestOptions(), False))
            while not wait.sent:
                await asyncio.sleep(0)
            time.sleep(1.5)
            await call
        return wait

    with connected(site, loop, form, version) as client:
        wait = loop.run(call_while_blocked(client.connection))
    if form == "sse":  # The answer to its POST is not the tool's.
        assert wait.answered is None
    else:
        assert wait.sent + 0.28 < wait.answered < wait.ended - 0.1
