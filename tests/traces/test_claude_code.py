import json

import pytest
from tests.support.session_logs import Claude, audit, by_role, columns, spend, use, write

from fairpair.traces.audit import one_run

GOAL, FOUND = "Count the lines of notes.txt.", "The file has three lines."
KEY = "sk-ant-api03-" + "Qw7" * 9
WHOLE = {"root": (2, 2030, 70), "worker": (2, 2003, 11)}


def session(agent="a1", **marks):
    root = Claude().user("How long is notes.txt?")
    root.reply(10, 30, "I will ask.", use("t1", "Agent", prompt=GOAL, subagent_type="Explore"))
    worker = Claude(agent="a1", at=root.at, **marks).user(GOAL)
    worker.reply(1, 5, "Looking.", use("t2", "Bash", command="wc")).result("t2", "3")
    root.at = worker.reply(2, 6, FOUND).at
    return root.result("t1", FOUND, agent).reply(20, 40, "Three."), worker


@pytest.fixture
def folder(tmp_path):
    root, worker = session()
    write(tmp_path / "s.jsonl", root.lines)
    write(tmp_path / "s/subagents/agent-a1.jsonl", worker.lines)
    return tmp_path


@pytest.mark.parametrize("named", ["", "s.jsonl"])
def test_a_reply_counts_once_and_a_worker_by_its_own_log(folder, named):
    audited = audit(folder / named)
    assert by_role(audited) == WHOLE
    assert columns(audited, "trace", "spawns", "domain_calls", "tokens") == [("s", 1, 1, 4114)]
    assert columns(audited, "handoff_bytes_up") == [(len(FOUND),)]
    assert [row.name for row in spend(audited, True)] == ["", "Explore"]
    assert audited.rows()[0]["cost"] == pytest.approx((33 * 3 + 4000 * 0.3 + 81 * 15) / 1e6)
    assert audited.tally.merged.total() == 2


def test_workers_and_warm_ups_whose_prompts_were_not_logged(folder):
    write(folder / "s/subagents/agent-a1.jsonl", session()[1].lines[1:])
    write(folder / "agent-a2.jsonl", Claude(agent="a2").reply(4, 4, "I am ready.").lines)
    audited = audit(folder)
    assert by_role(audited) == WHOLE | {"auxiliary": (1, 1004, 4)}
    assert columns(audited, "spawns", "handoff_bytes_up") == [(1, len(FOUND))]


def test_older_sidechains_are_found_by_their_prompt(tmp_path):
    root, worker = session(None, agentId=None)
    lines = sorted(root.lines + worker.lines, key=lambda line: line["timestamp"])
    audited = audit(write(tmp_path / "s.jsonl", lines))
    assert by_role(audited) == WHOLE
    assert columns(audited, "spawns") == [(1,)]


@pytest.mark.parametrize("name", ["a-first", "z-last"])
def test_a_resumed_session_that_copies_its_lines_is_one_episode(folder, name):
    again = Claude(name, at=100)
    again.lines = [line | {"sessionId": name} for line in session()[0].lines]
    write(folder / f"{name}.jsonl", again.user("And now?").reply(5, 5, "Still three.").lines)
    audited = audit(folder)
    assert by_role(audited) == WHOLE | {"root": (3, 3035, 75)}
    assert columns(audited, "turns") == [(2,)]


def test_a_fork_after_a_compaction_joins_its_session(tmp_path):
    root = Claude().user("One.").reply(1, 1, "Done.")
    root.line("system", subtype="compact_boundary", parentUuid=None)
    root.user("The story so far.", isCompactSummary=True).user("Two.").reply(2, 2, "Done too.")
    fork = Claude("f", at=50)
    fork.lines = [root.lines[2], *(line | {"sessionId": "f"} for line in root.lines[3:])]
    write(tmp_path / "s.jsonl", root.lines)
    write(tmp_path / "f.jsonl", fork.user("Three.").reply(3, 3, "Done again.").lines)
    audited = audit(tmp_path)
    assert by_role(audited) == {"root": (3, 3006, 6), "auxiliary": (1, 0, 0)}
    # The compaction was paid for, and the log does not say how much.
    assert columns(audited, "turns", "tokens", "root_tokens") == [(3, None, 3012)]


def test_a_worker_that_is_compacted_stays_one_worker(tmp_path):
    root = Claude().user("Go.").reply(1, 1, use("t1", "Agent", prompt=GOAL))
    worker = Claude(agent="a1", at=root.at).user(GOAL).reply(1, 1, use("t2", "Bash", command="a"))
    worker.result("t2", "long").line("system", subtype="compact_boundary", parentUuid=None)
    worker.user("So far.", isCompactSummary=True).reply(2, 2, FOUND)
    root.at = worker.at
    write(tmp_path / "s.jsonl", root.result("t1", FOUND, "a1").reply(1, 1, "Three.").lines)
    write(tmp_path / "agent-a1.jsonl", worker.lines)
    (row,) = (row for row in spend(audit(tmp_path)) if row.role == "worker")
    assert (row.agents, row.model_calls, row.handoffs) == (1, 2, 1)


@pytest.mark.parametrize(
    ("gone", "role"), [("s/subagents/agent-a1.jsonl", "worker"), ("s.jsonl", "root")]
)
def test_a_missing_log_is_unknown_and_not_free(folder, gone, role):
    (folder / gone).unlink()
    audited = audit(folder)
    assert columns(audited, "tokens", f"{role}_tokens") == [(None, None)]
    assert any("whole folder" in note for note in audited.notes())


def test_a_reply_logged_before_its_end_gives_a_lower_bound(tmp_path):
    lines = Claude().user("Hello.").reply(10, 99, "Hi.", final=False).lines
    audited = audit(write(tmp_path / "s.jsonl", lines))
    assert columns(audited, "tokens", "output_tokens", "cost") == [(None, None, None)]
    assert "final_usage" in audited.gaps[0]
    assert one_run._tokens(spend(audited)[0]) == "at least 1,011"


@pytest.mark.parametrize(("listed", "right"), [(None, (0, 1)), ([], (1, 0)), (["Read"], (0, 0))])
def test_a_worker_has_no_tools_only_if_the_log_says_so(tmp_path, listed, right):
    def offer(thread, names):
        shape = {"tools": [{"name": name} for name in names]}
        marks = thread.marks | {"shapeHash": thread.name}
        thread.lines += [
            marks | {"type": f"api-request{end}", "shape": shape} for end in ("-shape", "")
        ]
        return thread

    root = offer(Claude().user("Go."), ["Agent", "Read"]).reply(
        1, 1, use("t", "Agent", prompt=GOAL)
    )
    worker = Claude(agent="a1", at=root.at).user(GOAL)
    (worker if listed is None else offer(worker, listed)).reply(1, 1, FOUND)
    root.at = worker.at
    write(tmp_path / "s.jsonl", root.result("t", FOUND, "a1").reply(1, 1, "Three.").lines)
    write(tmp_path / "agent-a1.jsonl", worker.lines)
    (row,) = (row for row in spend(audit(tmp_path)) if row.role == "worker")
    assert (row.had_no_tools, row.tools_unknown) == right


def test_a_side_question_that_replays_the_session_adds_only_its_own_call(folder):
    side = Claude(agent="aside_question-1", at=60)
    side.lines = [line | side.marks for line in session()[0].lines]
    side.user("By the way?").reply(7, 7, "Yes.")
    write(folder / "s/subagents/agent-aside_question-1.jsonl", side.lines)
    assert by_role(audit(folder)) == WHOLE | {"auxiliary": (1, 1007, 7)}


def test_a_gateway_may_give_every_reply_one_id(tmp_path):
    root = Claude().user("One.").reply(1, 3, "A", "B", id="x").user("Two.").reply(2, 4, "C", id="x")
    assert by_role(audit(write(tmp_path / "s.jsonl", root.lines))) == {"root": (2, 2003, 7)}


def test_commands_errors_and_own_tools_are_no_turns_or_calls(tmp_path):
    root = Claude().user("<command-name>/model</command-name>")
    root.user("<local-command-stdout>Set.</local-command-stdout>").user("Plan it.")
    root.reply(1, 1, use("t", "TodoWrite", todos=[])).result("t", "ok")
    root.line("assistant", isApiErrorMessage=True, message={"model": "<synthetic>", "id": "e"})
    audited = audit(write(tmp_path / "s.jsonl", root.lines))
    assert columns(audited, "model_calls", "domain_calls") == [(1, 0)]
    assert audited.scores[0].case.startswith("plan-it-")
    assert (audited.scores[0].ended, audited.tally.skipped.total()) == ("unknown", 1)


@pytest.mark.parametrize("as_json", [True, False])
def test_a_secret_in_a_workers_name_is_masked(folder, capsys, as_json):
    from fairpair.cli.audit import audit as command

    log = folder / "s.jsonl"
    log.write_text(log.read_text().replace("Explore", KEY))
    command(str(folder), json=as_json)
    assert "qw7" not in "".join(capsys.readouterr()).lower()


def test_secrets_do_not_reach_the_report(tmp_path, capsys):
    from fairpair.cli.audit import audit as command

    root = Claude().user(f"{KEY} is my key.").reply(1, 1, use("t", "Agent", prompt=KEY))
    root.result("t", f"Unknown tool: password={KEY}", is_error=True)
    root.reply(1, 1, use("u", "Bash", command=f"echo {KEY}")).result("u", KEY, is_error=True)
    lines = root.reply(1, 1, f"It is {KEY}").lines
    command(str(write(tmp_path / "s.jsonl", lines)), json=True)
    shown = capsys.readouterr()
    assert json.loads(shown.out)["episodes"][0]["model_calls"] == 3
    assert "qw7" not in (shown.out + shown.err).lower()
