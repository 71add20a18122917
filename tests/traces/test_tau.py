import json
from pathlib import Path

import pytest

from fairpair.events import UserTurn
from fairpair.traces.audit import audit_traces
from fairpair.traces.drafts import draft_cases
from fairpair.traces.options import TraceOptions
from support.traces import logs_in

SHARED = Path(__file__).parents[3] / "shared" / "traces" / "tau-bench"
CANCEL = {"name": "cancel_order", "kwargs": {"order_id": "7"}}


def run(reward, *calls, outputs=None, trial=0, as_text=False):
    traj = [
        {"role": "system", "content": "Follow the policy."},
        {"role": "user", "content": f"Hello{'!' * trial}"},
        {"role": "assistant", "content": "Which order?"},
        {"role": "user", "content": "Cancel order 7, and not 8."},
    ]
    for name, order, result in calls:
        arguments = {"order_id": order}
        call = {"id": "c", "function": {"name": name, "arguments": json.dumps(arguments)}}
        action = "Action:\n" + json.dumps({"name": name, "arguments": arguments})
        traj += [
            {"role": "assistant", "content": action}
            if as_text
            else {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "user", "content": f"API output: {result}"}
            if as_text
            else {"role": "tool", "tool_call_id": "c", "content": result},
        ]
    traj += [{"role": "assistant", "content": "Bye."}, {"role": "user", "content": "###STOP###"}]
    task = {
        "instruction": "You want 7 cancelled.",
        "actions": [CANCEL],
        "outputs": list(outputs or ()),
    }
    info = {"task": task, "reward_info": {"info": {"outputs": outputs or {}}}}
    return {"task_id": 3, "reward": reward, "info": info, "traj": traj, "trial": trial}


def saved(tmp_path, document, name="results.json"):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return str(path)


RIGHT = ("cancel_order", "7", "Done")


@pytest.mark.parametrize("as_text", [False, True])
def test_failures_get_their_class_from_the_reference(tmp_path, as_text):
    runs = {
        None: run(
            1.0, RIGHT, ("transfer_to_human_agents", "7", "Transfer successful"), as_text=as_text
        ),
        "wrong_arguments": run(0.0, ("cancel_order", "8", "Done"), as_text=as_text),
        "extra_write": run(0.0, RIGHT, ("return_items", "7", "Done"), as_text=as_text),
        "missing_write": run(0.0, ("cancel_order", "7", "Error: locked"), as_text=as_text),
        "wrong_answer": run(0.0, RIGHT, outputs={"12": False}, as_text=as_text),
        "no_attempt": run(0.0),
    }
    failed = {"task_id": 4, "reward": 0.0, "info": {"error": "429"}, "traj": []}
    audited = audit_traces([saved(tmp_path, [*runs.values(), failed])], TraceOptions())
    assert [score.failure_class for score in audited.scores] == list(runs)
    first = audited.scores[0]
    assert (first.mode, first.shape, first.outcome.success) == ("results", "single", True)
    assert (first.tax.model_calls, first.tax.domain_calls, first.tax.mutations) == (4, 2, 1)
    assert first.tax.tokens is None and first.tax.seconds is None
    assert audited.tally.skipped.total() == 1


def test_a_copy_counts_once_and_another_file_of_the_same_name_is_another_mode(tmp_path):
    for folder, reward in (("a", 1.0), ("b", 0.0), ("copy", 1.0)):
        saved(tmp_path, [run(reward, RIGHT)], f"{folder}/results.json")
    audited = audit_traces([str(tmp_path)], TraceOptions())
    found = [(score.mode, score.outcome.success) for score in audited.scores]
    assert found == [("results", True), ("results-2", False)]
    assert audited.tally.merged == {"runs that came more than once": 1}


def test_a_task_becomes_one_draft_with_its_brief_and_its_reference(tmp_path):
    path = saved(tmp_path, [run(0.0, trial=n) for n in range(3)])
    (row,) = draft_cases([path], TraceOptions(), ()).rows
    assert row["user"] == "You want 7 cancelled."
    assert row["solution"] == [{"tool": "cancel_order", "args": {"order_id": "7"}}]


def simulation(name, reward, order="7", ended="user_stop"):
    def said(role, second, content=None, tokens=0, **more):
        usage = tokens and {"usage": {"prompt_tokens": tokens, "completion_tokens": 10}}
        at = {"timestamp": f"2026-01-01T00:00:{second:02}", "cost": tokens / 1e4}
        return {"role": role, "content": content, **at, **(usage or {}), **more}

    cancel = {"id": "c1", "name": "cancel_order", "arguments": {"order_id": order}}
    own = {"id": "u1", "name": "restart_phone", "arguments": {}, "requestor": "user"}
    messages = [
        said("assistant", 0, "Hi! How can I help?"),
        said("user", 1, tokens=1000, tool_calls=[own]),
        said("tool", 2, "Restarted", id="u1", requestor="user"),
        said("user", 3, "Cancel order 7, and not 8.", 1000),
        said("assistant", 5, tokens=90, tool_calls=[cancel]),
        said("tool", 6, "Done", id="c1", requestor="assistant", error=False),
        said("assistant", 8, "Bye.", 190),
        said("user", 20, "###STOP###", 1000),
    ]
    head = {"id": name, "task_id": "3", "trial": 0, "termination_reason": ended}
    return head | {
        "start_time": "2026-01-01T00:00:00",
        "reward_info": {"reward": reward},
        "messages": messages,
    }


def result(*simulations):
    actions = [
        {"name": "cancel_order", "arguments": {"order_id": "7"}, "requestor": "assistant"},
        {"name": "update_phone", "arguments": {}, "requestor": "user"},
    ]
    info = {
        "user_info": {"llm": "small"},
        "agent_info": {"implementation": "llm_agent", "llm": "large"},
        "environment_info": {"domain_name": "retail", "policy": "Be kind.", "tool_defs": None},
    }
    task = {"id": "3", "evaluation_criteria": {"actions": actions}}
    return {"info": info, "tasks": [task], "simulations": list(simulations)}


def test_tau2s_user_and_its_greeting_are_not_the_agents_spend(tmp_path):
    played = (
        simulation("a", 1.0),
        simulation("b", 0.0, "8"),
        simulation("c", 0.0, ended="user_error"),
    )
    path = saved(tmp_path, result(*played))
    passed, failed, lost = audit_traces([path], TraceOptions()).scores
    tax = passed.tax
    assert (passed.case, passed.mode, passed.outcome.success) == ("retail-3", "large", True)
    assert (tax.model_calls, tax.domain_calls, tax.tokens, tax.cost) == (2, 1, 300, 0.028)
    assert (tax.user_tokens, tax.seconds) == (3030, 5)
    assert (
        failed.failure_class == "wrong_arguments"
        and "writes differ" not in failed.failures[0].reason
    )
    assert lost.outcome.lost and lost.outcome.success is None
    turns = [event for event in logs_in(path)[0] if isinstance(event, UserTurn)]
    assert [(turn.turn, turn.stop) for turn in turns] == [(1, None), (2, "done")]


@pytest.mark.parametrize(
    ("raw", "cached"),
    [
        ({"finish_reason": "stop", "index": 0, "message": {}}, 0),
        ({"usage": {"input_tokens": 30, "cache_read_input_tokens": 60, "output_tokens": 10}}, 60),
        (
            {
                "usage": {"prompt_tokens": 90, "completion_tokens": 10}
                | {"prompt_tokens_details": {"cached_tokens": 60}}
            },
            60,
        ),
    ],
)
def test_tau2s_cached_tokens_come_from_the_providers_reply_or_get_a_note(tmp_path, raw, cached):
    played = simulation("a", 1.0)
    played["messages"][4]["raw_data"] = raw
    del played["messages"][6:]
    audited = audit_traces([saved(tmp_path, result(played))], TraceOptions())
    (root,) = audited.spend["large"]
    assert (root.tokens, root.cached_tokens) == (100, cached)
    assert any("Cached tokens were not counted" in note for note in audited.notes()) == (not cached)
    assert audited.scores[0].tax.cached_tokens == (cached or None)


def test_tau2s_folder_of_simulations_reads_like_its_one_file(tmp_path):
    head = saved(tmp_path, result() | {"simulation_index": [{"id": "a"}, {"id": "gone"}]})
    saved(tmp_path, simulation("a", 0.0, "8"), "simulations/a.json")
    for source in (head, str(tmp_path)):
        audited = audit_traces([source], TraceOptions())
        assert [(s.case, s.failure_class) for s in audited.scores] == [
            ("retail-3", "wrong_arguments")
        ]
        assert audited.tally.skipped == {"simulations whose file is missing": 1}


@pytest.mark.full
def test_the_public_runs_give_their_known_totals():
    scores = audit_traces([str(SHARED)], TraceOptions()).scores
    assert (len(scores), sum(score.outcome.success for score in scores)) == (100, 49)
    assert sum(score.tax.model_calls for score in scores) == 1163
    assert sum(score.tax.domain_calls for score in scores) == 577 - 41  # `think` is the agent's own
    assert False not in {row.sees_results for score in scores for row in score.reach}
    classes = [score.failure_class for score in scores if not score.outcome.success]
    assert classes.count("unclassified") <= 0.15 * len(classes) and None not in classes
