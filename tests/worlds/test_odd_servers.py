"""MCP servers that are within the protocol or common, but unlike the official SDK's."""

import gzip
import json
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from fairpair.episode.stack import Stack
from fairpair.spec.world import ServerSpec
from fairpair.system import limits, processes
from fairpair.system.errors import WorldError
from fairpair.system.threads import LoopThread
from fairpair.worlds.mcp.connection import Connection
from fairpair.worlds.mcp.http_transports import over_http
from fairpair.worlds.mcp.stdio import StdioTransport
from fairpair.worlds.relay import RequestOptions
from support.servers import notes_cohort
from support.wire import EVENTS, certified, mcp_reply, response, wire_server

NOTICE = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info"}}


def looked(transports, **arguments):
    with closing(LoopThread("test")) as loop, closing(Connection(loop, transports, 30)) as opened:
        call = loop.submit(opened.call("look", arguments, RequestOptions(), False))
        return call.result(10).text


def as_event(message):
    return response(f"data: {json.dumps(message)}\n\n".encode(), EVENTS)


def silent_on_the_unknown(reply):
    return response(b"", EVENTS) if "error" in reply else response(reply)


FORMS = {
    "gzip": lambda reply: response(
        gzip.compress(json.dumps(reply).encode()), more="Content-Encoding: gzip\r\n"
    ),
    "a charset": lambda reply: response(reply, "Application/JSON; charset=UTF-8"),
    "no length": lambda reply: response(reply, sized=False),
    "a long header": lambda reply: response(reply, more=f"X-Policy: {'a' * 20_000}\r\n"),
    "a batch": lambda reply: response([reply]),
    "a batch in an event": lambda reply: as_event([NOTICE, reply]),
    "no reply to an unknown method": silent_on_the_unknown,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_reply_of_an_odd_form_is_read(form):
    with wire_server(lambda path, headers, request: FORMS[form](mcp_reply(request))) as url:
        assert looked(over_http(f"{url}/mcp", {}, None)) == "seen"


@pytest.mark.parametrize("write", [response, as_event])
def test_a_server_is_reached_over_https(tmp_path, monkeypatch, write):
    tls, certificate = certified(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    with wire_server(lambda path, headers, request: write(mcp_reply(request)), tls) as url:
        assert looked(over_http(f"{url}/mcp", {}, None)) == "seen"


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer other"}])
def test_a_password_in_the_url_is_sent_also_after_a_redirect(headers):
    def answer(path, headers, request):
        if headers["authorization"] != "Basic bWU6cEBzcw==":
            return response({}, status=401)
        moved = response({}, status=307, more="Location: /mcp/\r\n")
        return moved if path == "/mcp" else response(mcp_reply(request))

    with wire_server(answer) as url:
        assert looked(over_http(f"{url.replace('//', '//me:p%40ss@')}/mcp", headers, None))


def test_an_error_does_not_quote_the_secret_parts_of_a_url():
    with wire_server(lambda *_: b"no HTTP\r\n\r\n") as url, pytest.raises(WorldError) as caught:
        looked(over_http(f"{url}/hush-1/mcp?key=hush-2", {}, None))
    assert "cannot be reached" in str(caught.value)
    assert "hush" not in str(caught.value)


def test_a_reply_past_the_limit_is_not_read_to_its_end(monkeypatch):
    def answer(path, headers, request):
        padding = {"more": "a" * 20_000} if request.get("method") == "tools/call" else {}
        return response(mcp_reply(request) | padding)

    monkeypatch.setattr(limits, "REPLY_BYTES", 10_000)
    with wire_server(answer) as url, pytest.raises(WorldError, match="message of over"):
        looked(over_http(f"{url}/mcp", {}, None))


def command(action, method="tools/call"):
    code = f"""
import json, sys, time
sys.path.insert(0, {str(Path(__file__).parents[1] / "support")!r})
from wire import mcp_reply
for request in map(json.loads, sys.stdin):
    reply = mcp_reply(request)
    if request["method"] == {method!r}:
        {action}
    print(json.dumps(reply), flush=True)
"""
    return [sys.executable, "-S", "-c", code]


@contextmanager
def program(action):
    spec = ServerSpec(command=command(action))
    with tempfile.TemporaryFile("w+") as log:
        yield [StdioTransport(spec, Path.cwd(), {}, processes.environment(), log)]


def test_a_program_may_reply_in_a_batch():
    with program(f"reply = [{NOTICE}, reply]") as transports:
        assert looked(transports) == "seen"


def test_a_program_that_prints_without_end_is_the_worlds_fault(monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 10_000)
    flood = "print('a' * 100_000, end='', flush=True); continue"
    with program(flood) as transports, pytest.raises(WorldError, match="message of over"):
        looked(transports)


@pytest.mark.parametrize(
    "ends", ["sys.exit(1)", "print(json.dumps(reply), flush=True); input(); break"]
)
def test_a_program_that_an_unknown_method_ends_is_started_again_with_a_handshake(tmp_path, ends):
    server = {"command": command(ends, "server/discover")}
    world = {"servers": {"one": server}, "judge": {"expectations": True}}
    case = {"expected_tool": "look", "solution": [{"tool": "look"}]}
    cohort = notes_cohort(tmp_path, world, case)
    with Stack(cohort) as stack, closing(stack.world.open(stack.cases[0])) as session:
        assert session.call("look", {}).text == "seen"
