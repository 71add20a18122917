"""LangSmith, MLflow, Phoenix and Jaeger, on one small episode that each writes in its way."""

import json

import pytest
from tests.support.session_logs import audit, by_role, clock, columns, spend, write
from tests.support.traces import open_inference, steps

from fairpair.events import Usage
from fairpair.system.errors import BadInput
from fairpair.traces.formats.builders.payloads import usage_in

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
PLANNED = {"root": (2, 200, 20), "worker": (2, 200, 20)}
EPOCH = 1_772_359_200


def call(name, kind, facts):
    """The name, the inputs and the outputs of a step."""
    if kind == "tool":
        return facts[0], json.loads(facts[1]), "30"
    if kind == "agent":
        return name, None, None
    request = {"model": "gpt-4o", "messages": facts[0]} | ({"tools": facts[2]} if facts[2] else {})
    return name, request, {"choices": [{"message": facts[1]}], "usage": USAGE}


def langsmith(found):
    runs = []
    for step, parent, kind, start, end, facts in found:
        name, inputs, outputs = call(step, kind, facts)
        run = {"id": step, "trace_id": "boss", "parent_run_id": parent, "name": name}
        run |= {"run_type": {"model": "llm", "agent": "chain"}.get(kind, kind), "inputs": inputs}
        run |= {"start_time": clock(start), "end_time": clock(end), "total_tokens": 110}
        runs.append(run | {"outputs": outputs if kind == "model" else {"output": outputs}})
    runs[0] |= {"total_tokens": 110 * sum(step[2] == "model" for step in found)}
    runs[0] |= {"feedback_stats": {"success": {"n": 1, "avg": 1.0}}}
    return runs


def langsmith_tree(found):
    runs = langsmith(found)
    for run in runs:
        run["child_runs"] = [child for child in runs if child.get("parent_run_id") == run["id"]]
    for run in runs:
        del run["trace_id"], run["parent_run_id"]
    return [{"runs": runs[:1]}]


def langsmith_cli(found):
    runs = langsmith(found)
    for run in runs:
        run |= {"run_id": run.pop("id"), "token_usage": {"total_tokens": run.pop("total_tokens")}}
        if run["outputs"].pop("usage", None):
            run["token_usage"] = USAGE
    return runs


def mlflow(found, version=3):
    spans = []
    for step, parent, kind, start, end, facts in found:
        name, inputs, outputs = call(step, kind, facts)
        stated = {"spanType": {"model": "CHAT_MODEL"}.get(kind, kind.upper())}
        stated |= {"spanInputs": inputs, "spanOutputs": outputs, "traceRequestId": "tr"}
        stated |= {"chat.tokenUsage": USAGE} if kind == "agent" else {}
        span = {
            "name": name,
            "attributes": {f"mlflow.{k}": json.dumps(v) for k, v in stated.items()},
        }
        start, end = ((EPOCH + at) * 10**9 for at in (start, end))
        if version == 2:
            span |= {"context": {"span_id": step}, "parent_id": parent}
            spans.append(span | {"start_time": start, "end_time": end})
        else:
            span |= {"span_id": step, "parent_span_id": parent}
            spans.append(span | {"start_time_unix_nano": start, "end_time_unix_nano": end})
    said = [("1", False, True), ("2", True, True), ("3", False, False)]
    notes = [
        {"assessment_name": "success", "create_time": at, "feedback": {"value": v}, "valid": valid}
        for at, v, valid in said
    ]
    return [{"info": {"trace_id": "tr", "assessments": notes}, "data": {"spans": spans}}]


def phoenix(found):
    spans = []
    for step, parent, kind, start, end, facts in found:
        attributes = open_inference(step, kind, facts)
        span = {"name": step, "span_kind": attributes.pop("openinference.span.kind")}
        span |= {"context": {"trace_id": "t", "span_id": step}, "parent_id": parent}
        spans.append(span | {"start_time": clock(start), "end_time": clock(end)})
        spans[-1]["attributes"] = attributes
    return [{"spans": spans, "annotations": [{"name": "success", "result": {"score": 1}}]}]


def phoenix_frame(found):
    rows = []
    for span, (*_, start, end, _) in zip(phoenix(found)[0]["spans"], found, strict=True):
        row = {
            f"{key}.{k}": v for key in ("context", "attributes") for k, v in span.pop(key).items()
        }
        row |= {"attributes.fairpair": {"success": True}, "attributes.tool.id": float("nan")}
        times = {"start_time": (EPOCH + start) * 1000, "end_time": (EPOCH + end) * 1000}
        rows.append(span | row | times)
    return rows


def jaeger(found):
    def tags(values):
        return [{"key": key, "value": value} for key, value in values.items()]

    spans = []
    for step, parent, kind, start, end, facts in found:
        links = [{"refType": "FOLLOWS_FROM", "traceID": "other", "spanID": "t1"}]
        links += [{"refType": "CHILD_OF", "traceID": "00a", "spanID": parent}] * bool(parent)
        span = {"traceID": "a", "spanID": step, "operationName": step, "references": links}
        span |= {"startTime": (EPOCH + start) * 10**6, "duration": (end - start) * 10**6}
        spans.append(span | {"tags": tags(open_inference(step, kind, facts)), "processID": "p"})
    processes = {"p": {"serviceName": "orders", "tags": tags({"fairpair.success": True})}}
    return [{"data": [{"traceID": "a", "spans": spans, "processes": processes}]}]


WRITERS = {
    "langsmith": langsmith,
    "langsmith tree": langsmith_tree,
    "langsmith cli": langsmith_cli,
    "mlflow 3": mlflow,
    "mlflow 2": lambda found: mlflow(found, 2),
    "mlflow frame": lambda found: [{"trace": json.dumps(mlflow(found)[0]), "trace_metadata": {}}],
    "phoenix": phoenix,
    "phoenix frame": phoenix_frame,
    "jaeger": jaeger,
}


@pytest.fixture
def audited(tmp_path):
    return lambda records: audit(write(tmp_path / "export.jsonl", records))


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_episode_however_often_it_comes(audited, name):
    found = audited(WRITERS[name](steps(True)) * 2)
    assert (by_role(found), found.tally.files) == (PLANNED, {name.split()[0]: 1})
    names = ("domain_calls", "spawns", "handoff_bytes", "success", "seconds", "tokens")
    assert columns(found, *names) == [(1, 1, 14, True, 20, 440)]


@pytest.mark.parametrize("writer", [langsmith, mlflow])
def test_a_wrapper_around_a_call_is_no_second_call(audited, writer):
    found = steps(False)
    inner = ("inner", found[1][0], *found[1][2:])
    records = writer([*found, inner])
    records[0]["total_tokens"] = 220
    assert by_role(audited(records)) == {"root": (2, 200, 20)}


@pytest.mark.parametrize(("request_seen", "right"), [(True, (1, 0)), (False, (0, 1))])
def test_a_worker_has_no_tools_only_if_its_whole_request_shows_none(audited, request_seen, right):
    runs = langsmith(steps(True, equipped=False))
    if not request_seen:
        del runs[-1]["inputs"]["model"]
    (row,) = (row for row in spend(audited(runs)) if row.role == "worker")
    assert (row.had_no_tools, row.tools_unknown) == right


def test_langchains_objects_are_messages(audited):
    def made(name, **arguments):
        return {"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": arguments}

    ask = [{"name": "get_order", "args": {"id": 7}, "id": "c1"}]
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    runs = langsmith(steps(False)[:3])
    runs[1]["inputs"] = {"messages": [[made("HumanMessage", content="Order 7?")]]}
    reply = made("AIMessageChunk", content="", tool_calls=ask, usage_metadata=usage)
    runs[1]["outputs"] = {"generations": [[{"text": "", "message": reply}]]}
    runs[2]["outputs"] = {"output": made("ToolMessage", content="No such order", status="error")}
    found = audited(runs)
    assert columns(found, "tokens", "domain_calls") == [(10, 1)]
    assert found.scores[0].case.startswith("order-7-")
    assert found.outlines[0].asked == {"get_order"}


def test_an_experiment_in_a_bulk_export_whose_objects_are_text(audited):
    runs = langsmith(steps(False))
    runs[0] |= {"reference_example_id": "example-1"}
    del runs[1]["outputs"]["usage"]
    runs[1] |= USAGE | {"prompt_token_details": {"cache_read": 60}, "total_cost": "0.25"}
    runs[1] |= {"prompt_cost_details": {"cache_read": 1}}
    runs[3] |= {"extra": {"metadata": {"fairpair.role": "auxiliary"}}, "total_cost": 0.5}
    rows = [{k: json.dumps(v) if type(v) is dict else v for k, v in run.items()} for run in runs]
    names = ("case", "success", "root_tokens", "auxiliary_tokens", "cached_tokens", "cost")
    assert columns(audited(rows), *names) == [("example-1", True, 110, 110, 60, 0.75)]


def test_a_reason_that_quotes_a_key_masks_it(audited):
    runs = langsmith(steps(False))
    runs[0] |= {"error": "Wrong key sk-" + "Qw7" * 9, "feedback_stats": {"success": {"avg": 0}}}
    assert "Wrong key ***" in audited(runs).rows()[0]["failure_reason"]


def test_a_langsmith_trace_that_lacks_runs_has_no_total(audited):
    found = audited(langsmith(steps(True))[:-1])
    assert columns(found, "tokens") == [(None,)]
    assert any("runs are missing" in note for note in found.notes())


def test_the_cost_that_mlflow_states_is_taken(audited):
    cost = json.dumps({"input_cost": 0.1, "output_cost": 0.15, "total_cost": 0.25})
    stated = json.dumps({"mlflow.llm.cost": cost})[1:-1]
    key = '"mlflow.spanType"'
    written = json.dumps(mlflow(steps(False))).replace(key, f"{stated}, {key}")
    assert audited(json.loads(written)).scores[0].tax.cost == 0.5


def test_mlflow_2_numbers_the_calls_of_one_tool(audited):
    found = steps(False)
    calls = [(f"t{n}", "boss", "tool", 2, 3, (f"get_order_{n}", "{}")) for n in (1, 2)]
    calls.append(("t3", "boss", "tool", 2, 3, ("sha_256", "{}")))
    assert audited(mlflow(found[:2] + calls, 2)).outlines[0].called == {"get_order", "sha_256"}


@pytest.mark.parametrize(
    "written",
    [
        {"input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 5},
        {
            "input_tokens": 900,
            "cache_read_input_tokens": 100,
            "output_tokens": 5,
            "total_tokens": 1005,
        },
        {"input_tokens": 1000, "output_tokens": 5, "input_token_details": {"flex_cache_read": 100}},
        {
            "prompt_tokens": 1000,
            "completion_tokens": 5,
            "prompt_tokens_details": {"cached_tokens": 100},
        },
    ],
)
def test_cached_tokens_are_inside_the_input_however_they_were_written(written):
    assert usage_in(written) == Usage(1000, 5, 100)


@pytest.mark.parametrize("name", ["langsmith", "mlflow 3", "phoenix", "jaeger"])
def test_a_span_without_a_start_is_refused_by_name(audited, name):
    text = json.dumps(WRITERS[name](steps(False))).replace('"start', '"begin')
    with pytest.raises(BadInput, match=r"export\.jsonl: the (span|run) 'boss' lacks"):
        audited(json.loads(text))
