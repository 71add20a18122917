"""Gemini's dialect, on the bytes that Google's own client sends and reads."""

import httpx
import pytest
from google.genai import errors, types

from fairpair.events import Message, Tool, ToolCall, Usage
from fairpair.providers import DIALECTS, dialect_at, dialect_for
from fairpair.scripted.server import Call, ScriptedModel, Turn
from support.official import gemini_client
from support.streams import GEMINI, candidate, data, read

DIALECT = DIALECTS[GEMINI]
VERTEX = "projects/p/locations/global/publishers/google/"


def look_up(city: str, days: list[int] | None = None) -> str:
    """Gives the weather."""
    return f"Rain in {city}."


def weather(seen):
    def policy(request):
        seen.append(request)
        if request.messages[-1].speaker == "tool":
            return Turn("It rains everywhere. " * 9, usage=Usage(100, 30, 80, 20))
        return Turn("On it. " * 20, [Call("look_up", {"city": city}) for city in ("서울", "Oslo")])

    return policy


@pytest.mark.parametrize("vertex", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_googles_client_runs_its_own_tool_loop(stream, vertex):
    seen = []
    config = {"tools": [look_up], "system_instruction": "Be brief."}
    with ScriptedModel(weather(seen)) as model, gemini_client(model.base_url, vertex) as client:
        chat = client.chats.create(model="gemini-x", config=config)
        last = [*chat.send_message_stream("Go.")][-1] if stream else chat.send_message("Go.")
    system, asked, echo, *results = seen[1].messages
    assert (system, asked) == (Message("system", "Be brief."), Message("user", "Go."))
    assert echo.text == "On it. " * 20
    assert [call.parsed() for call in echo.tool_calls] == [{"city": "서울"}, {"city": "Oslo"}]
    assert results == [
        Message("tool", f"Rain in {call.parsed()['city']}.", (), call.id)
        for call in echo.tool_calls
    ]
    (tool,) = seen[0].tools
    assert tool.schema["type"] == "object" and tool.schema["properties"]["city"]["type"] == "string"
    usage = last.usage_metadata
    assert (usage.prompt_token_count, usage.cached_content_token_count) == (100, 80)
    assert (usage.candidates_token_count, usage.thoughts_token_count) == (10, 20)
    assert {(line.model, line.key) for line in model.ledger} == {("gemini-x", "test-key")}
    assert seen[0].stream == stream


def test_googles_client_forces_a_tool_asks_for_a_schema_and_reads_an_error():
    seen = []
    schema = types.Schema(type="ARRAY", items=types.Schema(type="STRING"), max_items=2)
    choice = {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["f"]}}
    config = {"response_schema": schema, "tool_config": choice, "tools": [{"google_search": {}}]}
    with (
        ScriptedModel(lambda r: seen.append(r) or Turn("slow down", status=429)) as model,
        gemini_client(model.base_url) as client,
        pytest.raises(errors.ClientError, match=r"429 RESOURCE_EXHAUSTED.*slow down"),
    ):
        client.models.generate_content(model="m", contents="Go.", config=config)
    assert seen[0].output_schema == {"type": "array", "items": {"type": "string"}, "maxItems": 2}
    assert (seen[0].forced_tool, seen[0].tools) == ("f", (Tool("google_search"),))


def test_a_stream_without_alt_sse_is_one_array():
    with ScriptedModel(lambda _: Turn("word " * 40, usage=Usage(9, 5))) as model:
        url = f"{model.base_url}/models/m:streamGenerateContent"
        answer = httpx.post(url, json={}, trust_env=False)
    chunks = [types.GenerateContentResponse.model_validate(chunk) for chunk in answer.json()]
    reply = DIALECT.read_whole(answer.json())
    assert len(chunks) > 1 and reply.message.text == "".join(c.text for c in chunks) == "word " * 40
    assert (reply.usage, reply.error) == (Usage(9, 5), None)
    failed = DIALECT.read_whole([answer.json()[0], DIALECT.write_error(503, "no")])
    assert (failed.error, failed.error_code, failed.usage) == ("no", "503 UNAVAILABLE", None)


@pytest.mark.parametrize("start", ["", VERTEX])
@pytest.mark.parametrize("verb", [":generateContent", ":streamGenerateContent?alt=sse"])
def test_the_model_is_in_the_path(start, verb):
    route, body = f"{start}models/gemini-2.5-pro{verb}", {"model": "models/gemini-2.5-pro"}
    assert dialect_at(route) is dialect_for(route, {}) is DIALECT
    assert DIALECT.model_in(route, body) == "gemini-2.5-pro"
    assert DIALECT.with_model(route, body, "models/b") == f"{start}models/b{verb}" and not body
    assert DIALECT.with_model(route, {}, "../a?b") == f"{start}models/..%2Fa%3Fb{verb}"


def test_other_routes_are_no_model_calls_but_carry_its_key():
    assert dialect_at("models/m:countTokens") is dialect_at("models") is None
    assert dialect_for("models/m:countTokens", {}).auth_headers("k") == {"x-goog-api-key": "k"}
    assert dialect_for("models", {"X-Goog-Api-Key": "dummy"}) is DIALECT
    assert dialect_for("models/llama3:8b", {}) is not DIALECT


def asks(name, **args):
    return {"functionCall": {"name": name, "args": args}}


def test_calls_without_ids_are_joined_to_their_results_and_equal_their_echo():
    thought = {"text": "Hm.", "thought": True}
    image = {"inlineData": {"mimeType": "image/png", "data": "+/+/"}}
    parts = [
        thought,
        image,
        asks("f", x=1) | {"thoughtSignature": "c2ln"},
        asks("g"),
        asks("f", x=1),
    ]
    reply = read(GEMINI, [*map(candidate, parts), candidate(finish="STOP")])[1].message
    echo = [types.Part.model_validate(p).model_dump(mode="json", exclude_none=True) for p in parts]
    answers = [
        {"function_response": {"name": name, "response": response}}
        for name, response in [
            ("g", {"output": "G"}),
            ("f", {"result": [1]}),
            ("f", {"error": "E"}),
        ]
    ]
    contents = [{"role": "model", "parts": echo}, {"role": "user", "parts": answers}]
    echoed, *results = DIALECT.read_request({"contents": contents}).messages
    first, other, again = (call.id for call in reply.tool_calls)
    assert echoed == reply and reply.text.startswith("[inline_data ")
    assert len({first, other, again}) == 3
    assert [(m.tool_call_id, m.text) for m in results] == [
        (other, "G"),
        (first, "[1]"),
        (again, '{"error":"E"}'),
    ]


def test_results_with_ids_may_come_in_any_order_and_one_content_needs_no_list():
    calls = [{"functionCall": {"id": i, "name": "f"}} for i in "ab"]
    answers = [
        {"functionResponse": {"id": i, "name": "f", "response": {"output": i}}} for i in "ba"
    ]
    body = {"contents": [{"role": "model", "parts": calls}, {"parts": answers}]}
    results = DIALECT.read_request(body).messages[1:]
    assert [(m.tool_call_id, m.text) for m in results] == [("b", "b"), ("a", "a")]
    alone = {"contents": {"parts": {"text": "Go."}}}
    assert DIALECT.read_request(alone).messages == (Message("user", "Go."),)


def test_arguments_that_vertex_streams_in_pieces():
    def piece(path, **value):
        call = {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}
        return candidate({"functionCall": call})

    chunks = [
        candidate({"functionCall": {"id": "a", "name": "f", "willContinue": True}}),
        piece("$.to[0].city", stringValue="Os", willContinue=True),
        piece("$.to[0].city", stringValue="lo"),
        piece("$['at once']", boolValue=False),
        candidate({"functionCall": {}}, finish="STOP"),
    ]
    expected = ToolCall("a", "f", '{"to":[{"city":"Oslo"}],"at once":false}')
    assert read(GEMINI, chunks)[1].message.tool_calls == (expected,)


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"candidates": 5, "thoughts": 30, "total": 135}, Usage(100, 35, reasoning=30)),
        ({"candidates": 35, "thoughts": 30, "total": 135}, Usage(100, 35, reasoning=30)),
        ({"thoughts": 30, "total": 130}, Usage(100, 30, reasoning=30)),
        ({"candidates": 5, "toolUsePrompt": 40, "total": 145}, Usage(140, 5)),
        ({"candidates": 5, "cachedContent": 80, "total": 105}, Usage(100, 5, cached=80)),
        ({}, None),
    ],
)
def test_tokens_are_as_billed(counts, usage):
    named = {f"{name}TokenCount": n for name, n in {"prompt": 100, **counts}.items()}
    assert read(GEMINI, [candidate(finish="MAX_TOKENS", **named)])[1].usage == usage


def test_a_blocked_prompt_is_named_as_a_filters_and_still_counted():
    body = {
        "promptFeedback": {"blockReason": "PROHIBITED_CONTENT"},
        "usageMetadata": {"promptTokenCount": 12, "totalTokenCount": 12},
    }
    reply = DIALECT.read_reply(body)
    assert reply == read(GEMINI, [data(body)])[1]
    assert (reply.message, reply.usage) == (None, Usage(12, 0))
    assert reply.finish_reason == "PROHIBITED_CONTENT"
    assert reply.error_code == "content_filter PROHIBITED_CONTENT"


@pytest.mark.parametrize("by_alias", [False, True])
def test_denied_tools_leave_a_valid_request(by_alias):
    def without(*denied):
        functions = [{"name": name} for name in ("ask", "f", "g")]
        tools = [types.Tool(function_declarations=functions), types.Tool(google_search={})]
        choice = {"mode": "ANY", "allowed_function_names": ["ask", "f"]}
        how = {"mode": "json", "exclude_none": True, "by_alias": by_alias}
        config = types.GenerateContentConfig(
            tools=tools, tool_config={"function_calling_config": choice}
        )
        body = config.model_dump(**how)
        assert DIALECT.remove_tools(body, denied.__contains__) == denied
        request = DIALECT.read_request(body)
        left = types.GenerateContentConfig.model_validate(body)
        return [tool.name for tool in request.tools], request.forced_tool, left

    assert without()[:2] == (["ask", "f", "g", "google_search"], "*")
    assert without("ask")[:2] == (["f", "g", "google_search"], "f")
    assert without("ask", "f")[:2] == (["g", "google_search"], None)
    left = without("ask", "f", "g")[2]
    assert len(left.tools) == 1 and left.tool_config.function_calling_config is None
    assert without("ask", "f", "g", "google_search")[2] == types.GenerateContentConfig()
