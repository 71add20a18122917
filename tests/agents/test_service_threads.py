"""Each protocol keeps its thread through a conversation, and takes an answer to its question."""

import asyncio
import json
from dataclasses import replace

import httpx
import pytest
from ag_ui import core
from ag_ui.encoder import EventEncoder

from fairpair.agents.services import client_for
from fairpair.agents.services.client import ServiceAnswer, ServiceClient, Wait
from fairpair.episode.services import agent as service_agent
from fairpair.episode.stack import Stack
from fairpair.events import Ended, InputRequested, Judged, ModelRequest, UserTurn
from fairpair.runs.hooks import started_stack
from fairpair.spec.service import ServiceSpec
from support.conversations import FIXED, TEAM, said, shop
from support.stack import of_kind, only

URL = "http://127.0.0.1:9/"
IDS = {"thread_id": "t", "run_id": "r"}


def converse(protocol, transport, *texts, **keys):
    async def asking():
        async with httpx.AsyncClient(transport=transport) as http:
            spec = ServiceSpec(protocol=protocol, url=URL, **keys)
            client = client_for(protocol)(http, spec, {"thread": "t", "model": "m"})
            return [await client.ask(text) for text in texts]

    return asyncio.run(asking())


def second_run(*events, outcome=None, **keys):
    """The first answer of an AG-UI server that sends these events, and its next request."""
    sent = []

    def handler(request):
        core.RunAgentInput.model_validate_json(request.content)
        sent.append(json.loads(request.content))
        run = [*events, core.RunFinishedEvent(**IDS, outcome=outcome)]
        text = "".join(map(EventEncoder().encode, run))
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, text=text)

    return converse("ag-ui", httpx.MockTransport(handler), "Hi", "A-1014", **keys)[0], sent[1]


def test_ag_ui_sends_back_calls_results_and_state():
    _, body = second_run(
        core.ToolCallStartEvent(tool_call_id="c", tool_call_name="find", parent_message_id="a"),
        *(core.ToolCallArgsEvent(tool_call_id="c", delta=part) for part in ('{"n"', ": 1}")),
        core.ToolCallResultEvent(message_id="b", tool_call_id="c", content="two orders"),
        core.ToolCallChunkEvent(tool_call_id="d", tool_call_name="never_answered", delta="{}"),
        core.TextMessageChunkEvent(message_id="w", delta="a worker's", subagent_run_id="s"),
        core.TextMessageChunkEvent(message_id="e", delta="Which?"),
        core.StateDeltaEvent(delta=[{"op": "add", "path": "/step", "value": 2}]),
        body={"state": {"shop": "north"}},
    )
    assert [(m["role"], m.get("content")) for m in body["messages"]] == [
        *[("user", "Hi"), ("assistant", None), ("tool", "two orders")],
        *[("assistant", "Which?"), ("user", "A-1014")],
    ]
    assert body["messages"][1]["toolCalls"][0]["function"]["arguments"] == '{"n": 1}'
    assert body["state"] == {"shop": "north", "step": 2} and "resume" not in body


@pytest.mark.parametrize(
    ("keys", "payload"),
    [
        ({}, "A-1014"),
        ({"response_schema": {"properties": {"id": {"type": "string"}}}}, {"id": "A-1014"}),
        ({"response_schema": {"properties": {"approved": {"type": "boolean"}}}}, None),
        ({"tool_call_id": "c"}, None),
    ],
)
def test_ag_ui_resumes_an_interrupt_that_takes_text(keys, payload):
    asked = core.Interrupt(id="i", reason="input_required", message="Which?", **keys)
    answer, body = second_run(outcome={"type": "interrupt", "interrupts": [asked]})
    assert answer.waits == (Wait("Which?", takes_text=bool(payload)),)
    if payload:
        assert body["resume"] == [{"interruptId": "i", "status": "resolved", "payload": payload}]


def test_langgraphs_older_interrupt_is_resumed_by_a_command():
    _, body = second_run(core.CustomEvent(name="on_interrupt", value="Which?"))
    assert body["forwardedProps"] == {"command": {"resume": "A-1014"}}


@pytest.mark.full
@pytest.mark.parametrize("streaming", [True, False])
def test_the_a2a_sdks_server_goes_on_with_a_task_that_asked(streaming):
    from a2a import helpers, types
    from a2a.server import agent_execution, request_handlers, routes, tasks
    from starlette.applications import Starlette

    seen = []

    class Asking(agent_execution.AgentExecutor):
        async def execute(self, context, event_queue):
            task = context.current_task or helpers.new_task_from_user_message(context.message)
            await event_queue.enqueue_event(task)
            seen.append((task.context_id, task.id))
            updater = tasks.TaskUpdater(event_queue, task.id, task.context_id)
            parts = [helpers.new_text_part(f"{context.get_user_input()}!")]
            if len(seen) < 3:
                return await updater.requires_input(updater.new_agent_message(parts))
            await updater.add_artifact(parts)
            return await updater.complete()

        async def cancel(self, context, event_queue):
            raise NotImplementedError

    interface = types.AgentInterface(url=URL, protocol_binding="JSONRPC", protocol_version="1.0")
    able = types.AgentCapabilities(streaming=streaming)
    card = types.AgentCard(name="n", supported_interfaces=[interface], capabilities=able)
    handler = request_handlers.DefaultRequestHandler(Asking(), tasks.InMemoryTaskStore(), card)
    paths = [*routes.create_agent_card_routes(card), *routes.create_jsonrpc_routes(handler, "/")]
    answers = converse("a2a", httpx.ASGITransport(Starlette(routes=paths)), *"abcd")
    assert [(a.text, len(a.waits)) for a in answers] == [("a!", 1), ("b!", 1), ("c!", 0), ("d!", 0)]
    assert seen[0] == seen[1] == seen[2] != seen[3] and seen[3][0] == "t"


def test_a_question_goes_to_the_user_and_an_approval_ends_the_talk(monkeypatch):
    question = ServiceAnswer("Well.", (Wait("Which?", takes_text=True),))
    answers = [question, replace(question, waits=(Wait("Sure?", "cancel_order"),)), question]

    class Waiting(ServiceClient):
        async def ask(self, text):
            return answers.pop(0)

    monkeypatch.setattr(service_agent, "client_for", lambda _: Waiting)
    service = {"protocol": "openai", "url": "http://127.0.0.1:{{port}}/", "quiet_seconds": 0.01}
    command = ["python", "-S", TEAM, "serve", "{{port}}"]
    mode = {"shape": "single", "command": command, "service": service | {"restart": "never"}}
    with Stack(shop(modes={"single": mode})) as stack:
        events = stack.play(FIXED, "single")
        alone = stack.play(FIXED.model_copy(update={"turns": ()}), "single")
    assert said(events) == [FIXED.instruction, "Well.\n\nWhich?", FIXED.turns[0], "Well."]
    assert [wait.tool for wait in of_kind(events, InputRequested)] == ["cancel_order"]
    assert [wait.text for wait in of_kind(alone, InputRequested)] == ["Which?"]


@pytest.mark.full
@pytest.mark.parametrize("started", ["sandboxed", "by the stack"])
def test_a_late_call_comes_before_the_next_message(started):
    url = "http://127.0.0.1:{{port}}/"
    command = ["python", "-S", TEAM, "serve", "{{port}}"]
    mode = {"shape": "planner", "service": {"protocol": "openai", "url": url, "quiet_seconds": 2}}
    if started == "sandboxed":
        cohort = shop(modes={"planner": mode | {"command": command, "sandbox": True}})
    else:
        env = {"OPENAI_BASE_URL": "{{model_url}}", "FAIRPAIR_MCP_URL": "{{mcp_url}}"}
        up = {"up": [command], "health": url, "env": env | {"FAIRPAIR_MODEL": "m"}}
        cohort = shop(modes={"planner": mode}, stack=up)
    with started_stack(cohort) as stack:
        events = stack.play(FIXED, "planner")
    titles = [e for e in of_kind(events, ModelRequest) if e.messages[0].text == "Write a title."]
    order = [e for e in events if isinstance(e, UserTurn) or e in titles]
    assert [type(event) for event in order] == [UserTurn, ModelRequest] * 3
    assert only(events, Judged).verdict.success
    assert only(events, Ended).seconds < only(events, Ended).t - 2 * 1.9  # two waits
