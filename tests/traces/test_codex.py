import pytest
from tests.support.session_logs import (
    Codex,
    audit,
    by_role,
    clock,
    columns,
    spend,
    timed_id,
    write,
)

from fairpair.system.errors import BadInput
from fairpair.traces.files import sources

GOAL, FOUND = "Count the lines of notes.txt.", "The file has three lines."
WHOLE = {"root": (3, 600, 60), "worker": (2, 30, 3)}


def threads(forked=False):
    root = Codex().turn("How long is notes.txt?").call("c1", "spawn_agent", message=GOAL)
    spawn = {"parent_thread_id": root.id, "agent_role": "explorer"}
    about = {"forked_from_id": root.id} if forked else {}
    child = Codex(2, source={"subagent": {"thread_spawn": spawn}}, **about)
    root.tokens(100, 10)
    if forked:
        child.lines += [line | {"timestamp": clock(2)} for line in root.lines]
        child.total = root.total
    child.turn(GOAL).call("w1", "shell", command="wc").tokens(10, 1).result("w1", "3")
    child.say(FOUND).tokens(20, 2)
    root.result("c1", {"agent_id": child.id}).call("c2", "wait_agent").tokens(200, 20)
    root.result("c2", {"status": FOUND}, wait=9).say("Three.").tokens(300, 30)
    return root, child


def saved(folder, *rollouts):
    for rollout in rollouts:
        write(folder / f"rollout-{rollout.id}.jsonl", rollout.lines)
    return folder


@pytest.mark.parametrize("forked", [False, True])
def test_running_totals_and_a_forks_copies_count_once(tmp_path, forked):
    audited = audit(saved(tmp_path, *threads(forked)))
    assert by_role(audited) == WHOLE
    names = ("spawns", "domain_calls", "handoff_bytes_down", "handoff_bytes_up")
    assert columns(audited, *names) == [(1, 1, len(GOAL), len(FOUND))]
    assert [row.name for row in spend(audited, True)] == ["", "explorer"]
    assert audited.rows()[0]["cost"] == pytest.approx((630 * 1.25 + 63 * 10) / 1e6)


@pytest.mark.parametrize("mark", ["pause", "ordinal"])
def test_copies_are_known_without_times_in_turn_ids(tmp_path, mark):
    root, child = threads(forked=True)
    own_from = next(n for n, line in enumerate(child.lines) if timed_id(2) in str(line) and n)
    for number, line in enumerate(child.lines):
        line["payload"] = {k: v for k, v in line["payload"].items() if k != "turn_id"}
        if mark == "ordinal":
            line |= {"ordinal": number, "timestamp": clock(2 + number / 10)}
    child.lines[0]["payload"]["subagent_history_start_ordinal"] = own_from
    assert by_role(audit(saved(tmp_path, root, child))) == WHOLE


def test_a_fork_without_its_parent_has_only_its_own_tokens(tmp_path):
    audited = audit(saved(tmp_path, threads(forked=True)[1]))
    assert columns(audited, "worker_tokens", "root_tokens") == [(33, None)]


def test_a_parent_without_its_child_leaves_the_worker_unknown(tmp_path):
    audited = audit(saved(tmp_path, threads()[0]))
    assert columns(audited, "worker_tokens", "root_tokens", "spawns") == [(None, 660, 1)]


def test_a_packed_copy_counts_once(tmp_path):
    for path in list(saved(tmp_path, *threads()).iterdir()):
        with sources.ZstdFile(path.with_suffix(".jsonl.zst"), "w") as packed:
            packed.write(path.read_bytes())
    audited = audit(tmp_path)
    assert (by_role(audited), audited.tally.files) == (WHOLE, {"codex": 4})


def test_older_versions_count_before_the_reply_and_start_anew_on_resume(tmp_path):
    old = Codex().turn("One.").tokens(100, 1).call("a", "shell").result("a", "x")
    old.call("b", "shell").result("b", "y").line("turn_context").tokens(110, 2).say("Done.")
    old.total = [0, 0]
    old.turn("Two.").tokens(500, 9).say("Done too.")
    audited = audit(saved(tmp_path, old))
    assert by_role(audited) == {"root": (3, 710, 12)}
    assert columns(audited, "domain_calls", "turns", "tokens") == [(2, 2, 722)]


def test_a_replys_own_record_is_not_added_to_the_running_total(tmp_path):
    usage = {"input_tokens": 100, "cached_input_tokens": 80, "output_tokens": 5}
    new = Codex().turn("One.").say("Done.").line("token_usage_record", usage=usage).tokens(100, 5)
    assert columns(audit(saved(tmp_path, new)), "tokens", "cached_tokens") == [(105, 80)]


@pytest.mark.parametrize(("counted", "right"), [(True, 77), (False, None)])
def test_a_compaction_is_auxiliary(tmp_path, counted, right):
    rollout = Codex().turn("One.").say("Done.").tokens(100, 1).turn("Two.")
    if counted:
        rollout.tokens(70, 7)
    rollout.line("compacted", message="So far.").say("Done too.").tokens(20, 2)
    audited = audit(saved(tmp_path, rollout))
    assert columns(audited, "root_tokens", "auxiliary_tokens") == [(123, right)]


def test_a_reply_without_a_count_is_unknown(tmp_path):
    rollout = Codex().turn("One.").say("Half a rep").line("event_msg", type="turn_aborted")
    audited = audit(saved(tmp_path, rollout.turn("Two.").say("Done.").tokens(10, 1)))
    assert columns(audited, "model_calls", "tokens") == [(2, None)]


def test_another_service_tier_has_no_list_price(tmp_path):
    rollout = Codex().turn("One.").line("turn_context", service_tier="priority")
    audited = audit(saved(tmp_path, rollout.say("Done.").tokens(10, 1)))
    assert columns(audited, "tokens", "cost") == [(11, None)]


def test_rollouts_in_one_file_are_refused(tmp_path):
    root, child = threads()
    with pytest.raises(BadInput, match="several rollouts"):
        audit(write(tmp_path / "all.jsonl", root.lines + child.lines))


def test_a_rollout_without_its_first_line_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"cut\.jsonl: its first line is no session_meta"):
        audit(write(tmp_path / "cut.jsonl", threads()[0].lines[1:]))
