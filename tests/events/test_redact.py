import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpair.events import (
    Ended,
    Judged,
    Message,
    ModelRequest,
    ModelResponse,
    Started,
    Tool,
    ToolCall,
    ToolRequest,
    ToolResponse,
    Verdict,
    dump_log,
    load_log,
)
from fairpair.events.redact import is_mask, redact
from fairpair.spec.case import Case, Step


def started(**case):
    case = Case(**{"id": "c", "instruction": "Log in."} | case)
    return Started(case=case, mode="planner", shape="planner", pack=(Tool("mail__login"),))


def episode(secret, key="password"):
    """A secret goes from a result through a handoff into an argument, and into the answer."""
    result = json.dumps({"accounts": [{"app": "mail", key: secret}]})
    goal = f"Log in.\n{key}: {secret}\nAccounts: {result}"
    spawn = ToolCall("1", "create_agent", json.dumps({"goal": goal}))
    return [
        started(solution=[Step(tool="mail__login", args={key: "$accounts.0.password"})]),
        ToolResponse(t=1, id=1, text=result),
        ModelResponse(t=2, id=2, message=Message("assistant", tool_calls=(spawn,))),
        ModelRequest(t=3, id=3, dialect="chat", messages=(Message("user", goal),)),
        ToolRequest(t=4, id=4, name="mail__login", arguments={key: secret}),
        Ended(t=5, reason="finished", answer=f"The {key} is {secret}."),
        Judged(t=6, verdict=Verdict(False, failures=(f"{key}={secret}",))),
    ]


def assert_flows(events, key="password"):
    start, result, reply, worker, call, ended, judged = events
    mask = call.arguments[key]
    assert is_mask(mask)
    assert json.loads(result.text)["accounts"] == [{"app": "mail", key: mask}]
    goal = reply.message.tool_calls[0].parsed()["goal"]
    assert goal == worker.messages[0].text == f"Log in.\n{key}: {mask}\nAccounts: {result.text}"
    assert ended.answer == f"The {key} is {mask}."
    assert judged.verdict.failures == (f"{key}={mask}",)
    assert start.case.solution[0].args == {key: "$accounts.0.password"}
    return mask


@pytest.mark.parametrize(
    "secret", ["hunter2", 'a"b\\c/9<d', "비밀번호1234", "1234", "secret", "password", "x9" * 900]
)
def test_one_mask_of_the_same_size_follows_a_secret_everywhere(secret):
    masked = redact(episode(secret))
    assert len(assert_flows(masked)) == len(secret.encode())
    assert load_log(dump_log(masked)) == masked == redact(masked)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("aZ9\"'\\/\n<&é한😀$~ {"), max_size=12))
def test_any_characters_are_masked_at_every_depth_of_escaping(text):
    assert_flows(redact(episode(f"Q7{text}w3Xy")))


@pytest.mark.parametrize("key", ["access_token", "accessToken", "X-Api-Key", "client_secret"])
def test_usual_keys(key):
    assert_flows(redact(episode("s3cr3t-Value", key)), key)


@pytest.mark.parametrize("key", ["next_page_token", "nextToken", "token_type", "max_tokens", "ssn"])
def test_other_keys_are_left_alone(key):
    assert redact(episode("s3cr3t-Value", key)) == episode("s3cr3t-Value", key)


@pytest.mark.parametrize("secret", ["078-05-1120", "4711"])
def test_a_cohort_adds_keys(secret):
    assert_flows(redact(episode(secret, "ssn"), secret_keys=["SSN"]), "ssn")


@pytest.mark.parametrize("secret", ["1", "mail", "password", "a@example.com", "mail__login"])
def test_a_common_value_is_masked_only_beside_its_key(secret):
    prose = (
        f'Send 1 mail to a@example.com with mail__login. My password. {{"page_token": "{secret}"}}'
    )
    *_, call, _, _, ended = redact([*episode(secret), Ended(t=7, reason="finished", answer=prose)])
    assert is_mask(call.arguments["password"])
    assert (call.name, ended.answer) == ("mail__login", prose)


@pytest.mark.parametrize("text", ["[REDACTED]", "<PASSWORD_1>", "********", "{{password}}", ""])
def test_another_tools_placeholder_stays_visible(text):
    assert redact(episode(text)) == episode(text)
    assert not is_mask(text)


def test_a_secret_number_leaves_json_whole():
    events = [
        ToolResponse(t=1, id=1, text='{"pin": 4711, "room": 4711}'),
        ToolRequest(t=2, id=2, name="open", arguments={"pin": 4711}),
    ]
    result, call = redact(events, secret_keys=["pin"])
    assert json.loads(result.text) == {"pin": call.arguments["pin"], "room": 4711}
    assert call.arguments["pin"] != 4711


def test_real_keys_and_the_stored_case_are_masked(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-live-abc")
    monkeypatch.setenv("VLLM_API_KEY", "EMPTY")
    events = [
        started(
            instruction="Use Tr0ub4dor.",
            solution=[Step(tool="mail__login", args={"password": "Tr0ub4dor"})],
        ),
        ModelResponse(t=1, id=1, status=401, error="Incorrect key: sk-live-abc. EMPTY reply"),
    ]
    stored = dump_log(redact(events))
    assert b"Tr0ub4dor" not in stored and b"sk-live" not in stored and b"EMPTY" in stored


def test_many_secrets_get_masks_of_their_own_and_messages_stay_shared():
    secrets = [f"token-{number}" for number in range(2000)]
    message = Message("tool", json.dumps([{"token": secret} for secret in secrets]))
    first, second = redact(
        [ModelRequest(t=n, id=n, dialect="chat", messages=(message,) * n) for n in (1, 2)]
    )
    masks = {row["token"] for row in json.loads(first.messages[0].text)}
    assert len(masks) == 2000 and all(map(is_mask, masks))
    assert first.messages[0] is second.messages[1]


def test_a_secret_that_starts_like_a_placeholder_is_masked():
    assert_flows(redact(episode("[" + "a b " * 45 + "!")))
