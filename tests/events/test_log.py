import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpair.events import BrokenLog, Message, ModelRequest, Started, Tool, dump_log, load_log
from fairpair.spec.case import Case

STARTED = Started(case=Case(id="a", instruction="Go."), mode="m", shape="single")
TOOLS = (Tool("look", "Looks.", {"type": "object", "properties": {}}, True),)


def log_of(prompts):
    requests = [
        ModelRequest(t=n, id=n, dialect="chat", messages=tuple(prompt), tools=TOOLS)
        for n, prompt in enumerate(prompts)
    ]
    return [STARTED, *requests]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "\n\u2028\x85", "한"]), max_size=6), max_size=8)
)
def test_any_branching_or_trimmed_history_comes_back_whole(prompts):
    events = log_of([[Message("user", text) for text in prompt] for prompt in prompts])
    assert load_log(dump_log(events)) == events


def test_a_prefix_and_a_tool_list_are_stored_once():
    history = [Message("user", f"turn {n} " + "x" * 100) for n in range(200)]
    data = dump_log(log_of([history[:n] for n in range(1, 201)]))
    assert (data.count(b"turn 7 "), data.count(b"Looks.")) == (1, 1)
    assert len(data) < 200 * 300


def test_a_log_cut_anywhere_is_never_taken_for_whole():
    data = dump_log(log_of([[Message("user", "한")]]))
    for size in range(len(data) - 1):
        with pytest.raises(BrokenLog):
            load_log(data[:size])


def test_a_lone_surrogate_does_not_lose_the_log():
    assert load_log(dump_log(log_of([[Message("user", "a\ud800")]])))[1].messages[0].text == "a?"


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(BrokenLog, match="newer fairpair"):
        load_log(dump_log([STARTED]).replace(b'"format":1', b'"format":2'))
