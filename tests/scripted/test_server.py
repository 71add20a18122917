import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
import pytest

from fairpair.events import Message, Usage
from fairpair.scripted.server import SCRIPTED_HEADER, Call, ScriptedModel, Turn
from support.official import ask, client_for, converse, endpoint, first_request
from support.streams import CHAT, MESSAGES, RESPONSES, ROUTES

ARGUMENTS = [{"x": 'a "quoted" 안녕\n' * 9}, {}]
every_route = pytest.mark.parametrize("route", ROUTES)
both_ways = pytest.mark.parametrize("stream", [False, True])


def two_calls(seen):
    def policy(request):
        seen.append(request)
        if request.messages[-1].speaker == "tool":
            return Turn("All done.", label="last")
        return Turn("On it.", [Call("f", each) for each in ARGUMENTS], label="first")

    return policy


def post(model, /, **body):
    return httpx.post(f"{model.base_url}/{CHAT}", json=body, trust_env=False)


def test_official_clients_hold_the_same_conversation_at_the_same_price():
    seen = []
    with ScriptedModel(two_calls(seen)) as model:
        for route in ROUTES:
            # Strict validation checks every body and event against the client's own types.
            with client_for(route, model.base_url, _strict_response_validation=True) as client:
                for stream in (False, True):
                    assert converse(route, client, stream) == "All done."
    ids = []
    for request in seen[1::2]:
        _, echo, *results = request.messages
        assert (echo.text, [call.parsed() for call in echo.tool_calls]) == ("On it.", ARGUMENTS)
        assert results == [Message("tool", "ok", (), call.id) for call in echo.tool_calls]
        ids += [call.id for call in echo.tool_calls]
    assert len(set(ids)) == len({line.response_id for line in model.ledger}) == 12
    first, last = model.ledger[:2]
    assert {(line.label, line.usage, line.model, line.key) for line in model.ledger} == {
        ("first", first.usage, "m", "test-key"),
        ("last", last.usage, "m", "test-key"),
    }
    assert last.usage.input > first.usage.input
    assert model.tokens("first") == 6 * first.usage.total


@every_route
@both_ways
def test_clients_read_the_usage_in_their_providers_terms(route, stream):
    turn = Turn("hi", usage=Usage(100, 30, cached=80, reasoning=20))
    request = first_request(route)
    if route == CHAT and stream:
        request["stream_options"] = {"include_usage": True}
    with ScriptedModel(lambda _: turn) as model, client_for(route, model.base_url) as client:
        usage = ask(route, client, request, stream).usage
    if route == CHAT:
        read = (
            usage.prompt_tokens,
            usage.prompt_tokens_details.cached_tokens,
            usage.completion_tokens,
        )
    elif route == RESPONSES:
        read = usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens
    else:
        read = usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens
    assert read == (20 if route == MESSAGES else 100, 80, 30)


def test_a_previous_response_is_resolved_without_its_instructions():
    seen = []
    with ScriptedModel(two_calls(seen)) as model, client_for(RESPONSES, model.base_url) as client:
        first = client.responses.create(model="m", instructions="Plan.", input="Go.")
        result = {
            "type": "function_call_output",
            "call_id": first.output[1].call_id,
            "output": "ok",
        }
        client.responses.create(
            model="m", instructions="Work.", input=[result], previous_response_id=first.id
        )
        with pytest.raises(openai.BadRequestError, match="not found"):
            client.responses.create(model="m", input="Go.", previous_response_id="resp_none")
    assert [message.text for message in seen[1].messages] == ["Work.", "Go.", "On it.", "ok"]


@every_route
def test_an_error_has_its_headers_and_is_not_billed(route):
    turn = Turn("slow down", status=429, headers={"Retry-After": "7"})
    with (
        ScriptedModel(lambda _: turn) as model,
        client_for(route, model.base_url) as client,
        pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="slow") as caught,
    ):
        endpoint(route, client).create(**first_request(route))
    assert caught.value.response.headers["retry-after"] == "7"
    assert (model.requests, model.ledger) == (1, [])


def test_tools_cost_tokens_and_usage_can_be_withheld():
    with ScriptedModel(lambda _: Turn("hi", report_usage=False)) as model:
        for tools in ("", "f", "fg"):
            assert "usage" not in post(model, **first_request(CHAT, tools)).json()
    none, one, two = (line.usage.input for line in model.ledger)
    assert 0 < none < one < two


@pytest.mark.parametrize("announce", [False, True])
def test_it_says_that_it_is_scripted_unless_told_not_to(announce):
    with ScriptedModel(lambda _: Turn(), announce=announce) as model:
        assert (SCRIPTED_HEADER in post(model).headers) == announce
    with pytest.raises(httpx.ConnectError):
        post(model)


def test_a_broken_policy_and_a_broken_body_are_named():
    with ScriptedModel(lambda _: 1 / 0) as model:
        answer = post(model)
        assert answer.status_code == 500 and "ZeroDivisionError" in answer.text
        torn = httpx.post(f"{model.base_url}/{CHAT}", content=b"{", trust_env=False)
        assert torn.status_code == 400


def test_blocking_policies_can_wait_for_each_other():
    meeting = threading.Barrier(3, timeout=30)
    with (
        ScriptedModel(lambda _: Turn(str(meeting.wait())), blocking=True) as model,
        ThreadPoolExecutor(3) as pool,
    ):
        answers = pool.map(lambda _: post(model).json(), range(3))
        assert {answer["choices"][0]["message"]["content"] for answer in answers} == set("012")
