"""A request that repeats earlier ones reads exactly as it would alone, whatever its form."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpair.providers import DIALECTS
from fairpair.providers.prefixes import PrefixParser
from fairpair.system import jsontext

ODD = [
    b'{"messages":[{"a":NaN,"b":-Infinity,"c":1e999,"d":123456789012345678901234567890123}]}',
    rb'{"messages":[{"a":"\ud83d","\udc00":1e-7}]}',
    b'{"messages":[{"a":"\xed\xa0\xbd"}]}',
    b'{"messages":[{"a":"\xff"}]}',
    b'{"messages":[{"a":1,"a":2}],"model":"x","messages":[{"a":1}],"model":"y"}',
    b'\xef\xbb\xbf{"messages":[{"a":1}]}',
    '{"messages":[{"a":1}]}'.encode("utf-16"),
    b'{"messages":[{"a":1},]}',
    b'{"messages":[{"a":1}],}',
    b'{"messages":[{"a":1},2,{"b":1}]}',
    b'{"messages":[{"a":1}{"b":1}]}',
    b'{"messages":[{"a":1}]} x',
    b'{"messages":[{"a":1}',
    b'{"messages":[{"a":1}\x0c]}',
    b'{1:[{"a":1}]}',
    b'[{"messages":[{"a":1}]}]',
    b"{}",
    b"",
    *(
        form % (b"[" * depth + b"]" * depth)
        for form in (b'{"messages":[{"a":1},{"b":%b}]}', b'{"other":%b}')
        for depth in (97, 98, 99, 100, 5000)
    ),
]


def outcome(loads, data):
    try:
        return json.dumps(loads(data))
    except ValueError as error:
        return type(error), str(error)


@pytest.mark.parametrize("data", ODD, ids=range(len(ODD)))
def test_odd_json_gives_the_same_value_or_error_each_time(data):
    parser = PrefixParser()
    parser.loads(b'{"messages":[{"a":1}]}')
    expected = outcome(jsontext.loads, data)
    assert [outcome(parser.loads, data) for _ in range(2)] == [expected] * 2
    if isinstance(expected, str):
        assert outcome(json.loads, jsontext.encode_request(parser.loads(data))) == expected


ENTRIES = [
    {"role": "user", "content": "a"},
    {"role": "user", "content": 'a"}],{ 안녕'},
    {"role": "user", "content": [{"type": "text", "text": "a", "cache_control": {}}]},
    {"role": "assistant", "content": "b", "parts": [{"text": "b"}]},
    {"role": "tool", "tool_call_id": "c", "content": "d"},
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{ }"},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}, "e"]},
    {"name": "f", "description": "one"},
    {"name": "f", "description": "two"},
]
steps = st.tuples(
    st.integers(0, 5),  # the earlier request that it goes on from
    st.integers(0, 2),  # how many of that one's entries it drops
    st.lists(st.sampled_from(ENTRIES), max_size=3),
    st.sampled_from([None, None, None, 1]),
    st.sampled_from(list(DIALECTS.values())),
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(steps, max_size=8))
def test_conversations_that_branch_shrink_and_take_turns_read_as_they_do_alone(steps):
    parser, sent = PrefixParser(), [ENTRIES[:4]]
    for earlier, dropped, added, indent, dialect in steps:
        entries = sent[earlier % len(sent)][: -dropped or None] + added
        sent.append(entries)
        body = dict.fromkeys(("messages", "input", "contents", "tools"), entries) | {"model": "m"}
        shared = parser.loads(json.dumps(body, indent=indent, ensure_ascii=False).encode())
        assert shared == body
        assert dialect.read_request(shared) == dialect.read_request(body)


@pytest.mark.parametrize("route", ["chat/completions", "messages"])
def test_what_was_seen_is_not_read_again_while_workers_take_turns(route):
    parser, last = PrefixParser(), {}
    for turn in range(2, 25):
        for worker in "abc":
            said = [{"role": "user", "content": f"{worker}{n}"} for n in range(turn + 3)]
            said[-1]["cache_control"] = {}  # It moves, as Claude Code's does.
            body = parser.loads(json.dumps({"messages": said, "tools": [{"name": "f"}]}).encode())
            read = DIALECTS[route].read_request(body)
            if before := last.get(worker):
                old = zip(
                    before.messages[:-1] + before.tools,
                    read.messages[:-2] + read.tools,
                    strict=True,
                )
                assert all(one is other for one, other in old)
            last[worker] = read
