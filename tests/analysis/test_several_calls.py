"""A case that needs one tool several times: a call that is right for one step is not wrong."""

import pytest

from fairpair.analysis.edits import edits_for
from fairpair.analysis.score import score_episode
from support.logs import Log, tool

FIRST, SECOND, WRONG = ({"room": room} for room in ("attic", "hall", "cellar"))
STEPS = [{"tool": "heat", "args": args} for args in (FIRST, SECOND)]
CASES = {
    "both": {"required_tools": ["heat", "heat"], "solution": STEPS},
    "solution": {"solution": STEPS},
    "required": {"required_tools": ["heat", "heat"]},
}


def played(case, calls, read_only=None, refused=False):
    pack = (tool("heat", "Heat a room.", "room", read_only=read_only),)
    expected = {"expected_tool": "heat", "expected_args": SECOND}
    log = Log(pack=pack, instruction="Heat the attic and the hall.", **expected, **case)
    root = log.root()
    for arguments in calls:
        root.call("heat", arguments, is_error=refused)
    root.say("That is all.")
    events = log.end(success=False)
    score = score_episode(events)
    classes = [failure.name for failure in score.failures]
    return score.axes.findings["arguments"], classes, [edit.cause for edit in edits_for(events)]


@pytest.mark.parametrize("read_only", [None, False])
@pytest.mark.parametrize("case", CASES)
def test_stopping_after_the_first_call_is_work_left_undone(case, read_only):
    axis, classes, causes = played(CASES[case], [FIRST], read_only)
    writes = read_only is False and case != "required"
    assert classes[0] == ("missing_write" if writes else "partial_completion")
    assert (axis.status, causes[0]) == ("n/a", "early_stop")
    assert "wrong_arguments" not in classes + causes


@pytest.mark.parametrize("read_only", [None, False])
@pytest.mark.parametrize("refused", [False, True])
def test_a_step_that_is_made_twice_or_refused_is_not_wrong(read_only, refused):
    axis, classes, causes = played(CASES["both"], [FIRST, FIRST], read_only, refused)
    assert axis.status == "n/a" and "wrong_arguments" not in classes + causes


@pytest.mark.parametrize("case", CASES)
def test_a_call_that_fits_no_step_is_wrong(case):
    axis, classes, causes = played(CASES[case], [FIRST, WRONG])
    assert "cellar" in axis.reason and classes[0] == causes[0] == "wrong_arguments"


def test_an_unfilled_reference_excuses_no_call():
    steps = [{"tool": "look", "save": "cold"}, {"tool": "heat", "args": {"room": "$cold.room"}}]
    assert played({"solution": steps}, [WRONG])[0].status == "fail"
