"""One small episode, single or planned, written down by each convention."""

import json

from fairpair.traces.episodes import episodes_of
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.options import TraceOptions

GET = {"name": "get_order", "description": "Read one order by its id.", "parameters": {}}
CLERK = {"name": "clerk", "description": "Ask the clerk.", "parameters": {}}
QUESTION = "What does order 7 come to?"


def logs_in(path):
    return [episode.events for episode in episodes_of([str(path)], TraceOptions(), RecordTally())]


def steps(planner, equipped=True):
    """(id, parent, kind, start, end, facts), with messages as Chat Completions has them."""

    def run(agent, at, user, tool, arguments, until):
        call = {"id": f"c{at}", "function": {"name": tool["name"], "arguments": arguments}}
        prompt = [{"role": "system", "content": agent}, {"role": "user", "content": user}]
        asked = {"role": "assistant", "content": "", "tool_calls": [call]}
        shown = {"role": "tool", "content": "30", "tool_call_id": call["id"]}
        answer = {"role": "assistant", "content": "30"}
        if tool is GET and not equipped:
            return [(f"m{at}", agent, "model", at, at + 1, (prompt, answer, []))]
        return [
            (f"m{at}", agent, "model", at, at + 1, (prompt, asked, [tool])),
            (f"t{at}", agent, "tool", at + 1, until, (tool["name"], arguments)),
            (f"n{at}", agent, "model", until, until + 1, ([*prompt, asked, shown], answer, [tool])),
        ]

    top = [("boss", None, "agent", 0, 20, None)]
    if not planner:
        return top + run("boss", 1, QUESTION, GET, '{"id": 7}', 3)
    top += run("boss", 1, QUESTION, CLERK, '{"input": "Read order 7"}', 10)
    return [
        *top,
        ("clerk", "t1", "agent", 2, 9, None),
        *run("clerk", 3, "Read order 7", GET, '{"id": 7}', 5),
    ]


def _parts(message):
    if message["role"] == "tool":
        part = {"type": "tool_call_response", "id": message["tool_call_id"], "response": "30"}
        return {"role": "tool", "parts": [part]}
    calls = [
        {"type": "tool_call", "id": c["id"], **c["function"]} for c in message.get("tool_calls", [])
    ]
    return {
        "role": message["role"],
        "parts": calls or [{"type": "text", "content": message["content"]}],
    }


def gen_ai(name, kind, facts, content=True):
    if kind == "agent":
        usage = {"gen_ai.usage.input_tokens": 999, "gen_ai.usage.output_tokens": 999}
        return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **usage}
    if kind == "tool":
        said = {"gen_ai.tool.call.arguments": facts[1], "gen_ai.tool.call.result": "30"}
        found = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": facts[0]}
        return found | (said if content else {})
    said = {
        "gen_ai.system_instructions": json.dumps(_parts(facts[0][0])["parts"]),
        "gen_ai.input.messages": json.dumps([_parts(message) for message in facts[0][1:]]),
        "gen_ai.output.messages": json.dumps([_parts(facts[1])]),
        "gen_ai.tool.definitions": json.dumps(facts[2]),
    }
    usage = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    return {"gen_ai.operation.name": "chat", **usage} | (said if content else {})


def bare(name, kind, facts):
    return gen_ai(name, kind, facts, content=False)


def open_inference(name, kind, facts):
    found = {"openinference.span.kind": {"model": "LLM"}.get(kind, kind.upper())}
    if kind == "tool":
        found |= {"tool.name": facts[0], "input.value": facts[1], "output.value": "30"}
    if kind != "model":
        return found
    for side, messages in (("input", facts[0]), ("output", [facts[1]])):
        for at, message in enumerate(messages):
            head = f"llm.{side}_messages.{at}.message"
            found |= {f"{head}.{key}": v for key, v in message.items() if key != "tool_calls"}
            for call in message.get("tool_calls", []):
                inner = {"id": call["id"]} | {
                    f"function.{k}": v for k, v in call["function"].items()
                }
                found |= {f"{head}.tool_calls.0.tool_call.{key}": v for key, v in inner.items()}
    for tool in facts[2]:
        found["llm.tools.0.tool.json_schema"] = json.dumps({"type": "function", "function": tool})
    return found | {"llm.token_count.prompt": 100, "llm.token_count.completion": 10}


def otlp(trace, found, convention=gen_ai, **top):
    def pairs(values):
        kinds = {str: "stringValue", int: "intValue", bool: "boolValue"}
        return [
            {"key": key, "value": {kinds[type(v)]: str(v) if type(v) is int else v}}
            for key, v in values.items()
        ]

    def span_id(name):
        return name.encode().hex().rjust(16, "0") if name else ""

    spans = [
        {
            "traceId": span_id(trace) * 2,
            "spanId": span_id(name),
            "parentSpanId": span_id(parent),
            "name": name,
            "startTimeUnixNano": str((1_700_000_000 + start) * 10**9),
            "endTimeUnixNano": str((1_700_000_000 + end) * 10**9),
            "attributes": pairs(convention(name, kind, facts) | ({} if parent else top)),
        }
        for name, parent, kind, start, end, facts in found
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def langfuse(trace, found, success=None, **metadata):
    def observation(name, parent, kind, start, end, facts):
        entry = {"id": name, "traceId": trace, "parentObservationId": parent}
        entry |= {
            "startTime": f"2026-01-01T00:00:{start:02}Z",
            "endTime": f"2026-01-01T00:00:{end:02}Z",
        }
        if kind == "agent":
            return entry | {"type": "SPAN", "name": f"{name} run"}
        if kind == "tool":
            return entry | {"type": "TOOL", "name": facts[0], "input": facts[1], "output": "30"}
        usage = {"input": 20, "input_cached_tokens": 80, "output": 10, "total": 110}
        body = json.dumps({"messages": facts[0], "tools": facts[2]})
        return entry | {
            "type": "GENERATION",
            "input": body,
            "output": facts[1],
            "usageDetails": usage,
        }

    observations = [observation(*step) for step in found]
    scores = [] if success is None else [{"name": "success", "value": float(success)}]
    head = {"id": trace, "metadata": json.dumps(metadata), "scores": scores}
    return {"trace": head | {"observations": observations}, "observations": observations}


def older_inspect(found):
    """A log from before spans, which nests a worker's events in its tool call."""

    def events(agent):
        for name, _, kind, start, end, facts in (step for step in found if step[1] == agent):
            times = {
                "timestamp": f"2026-01-01T00:00:{start:02}",
                "completed": f"2026-01-01T00:00:{end:02}",
            }
            if kind == "tool":
                inner = list(events("clerk")) if facts[0] == "clerk" else []
                call = {"id": name, "function": facts[0], "arguments": json.loads(facts[1])}
                yield {
                    "event": "tool",
                    **times,
                    **call,
                    "result": "attachment://a",
                    "events": inner,
                }
            else:
                usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
                usage["input_tokens_cache_read"] = 80
                output = {"choices": [{"message": facts[1]}], "usage": usage}
                yield {
                    "event": "model",
                    **times,
                    "input": facts[0],
                    "tools": facts[2],
                    "output": output,
                }

    sample = {"id": 1, "epoch": 1, "input": QUESTION, "events": list(events("boss"))}
    sample |= {"attachments": {"a": "30"}, "scores": {"match": {"value": "C"}}}
    return {
        "eval": {"task": "orders", "task_id": str(len(found))},
        "plan": len(found),
        "samples": [sample],
    }
