"""MLflow's traces, in the forms of its versions 2 and 3. Each attribute's value is JSON text."""

import re
from collections.abc import Iterator
from typing import Any

from fairpair.providers.fields import string, table, tables
from fairpair.system.jsontext import Json
from fairpair.traces import conventions
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.formats.builders import payloads
from fairpair.traces.messages import MessageReader
from fairpair.traces.spans import BrokenTrace, Span, Trace
from fairpair.traces.values import decoded, first, nanoseconds, parse, text

TITLE = "MLflow's traces"
LISTS = ("traces",)
_KINDS = {"AGENT": "agent", "EMBEDDING": "embedding", "EVALUATOR": "evaluator"}
_NUMBERED = re.compile(r"(.+)_\d+")
_USAGE = "mlflow.chat.tokenUsage"


def recognises(record: Json) -> bool:
    """Whether the record is a trace, a row of `search_traces`, or a list of them under a key."""
    record = (tables(record.get("traces")) or [record])[0]
    if record.keys() & {"trace_metadata", "request_metadata"}:
        return True
    if table(record.get("info")).keys() & {"trace_location", "request_metadata", "experiment_id"}:
        return True
    spans = tables(table(record.get("data") or record).get("spans"))
    return any("mlflow.traceRequestId" in table(span.get("attributes")) for span in spans[:1])


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield each trace. The usage that a trace states for all its spans is not read."""
    for record in records:
        for entry in tables(record["traces"]) if "traces" in record else [record]:
            inner = table(decoded(entry.get("trace")))
            whole_trace = inner if "data" in inner else entry
            spans = decoded(table(whole_trace.get("data") or whole_trace).get("spans")) or []
            if tables(spans) != spans:
                raise BrokenTrace("a trace's spans are not objects. Write it with trace.to_json().")
            if spans:
                yield _trace(table(whole_trace.get("info")) or entry, spans)
            else:
                source.skip("traces that were exported without their spans")


def _trace(info: Json, entries: list[Json]) -> Trace:
    stated = [{k: _value(v) for k, v in table(e.get("attributes")).items()} for e in entries]
    trace_id = text(first(info, "trace_id", "request_id") or stated[0].get("mlflow.traceRequestId"))
    if not trace_id:
        raise BrokenTrace("a trace has no trace_id. Write it with trace.to_json().")
    labels = table(first(info, "trace_metadata", "request_metadata")) | table(info.get("tags"))
    trace = Trace(id=trace_id, attributes=labels, scores=_scores(info))
    names = {text(entry.get("name")) for entry in entries}
    parents = {text(first(entry, "parent_span_id", "parent_id")) for entry in entries}
    for entry, attributes in zip(entries, stated, strict=True):
        span = _span(entry, names)
        inputs, outputs = (attributes.pop(f"mlflow.span{k}", None) for k in ("Inputs", "Outputs"))
        kind = text(attributes.get("mlflow.spanType")).upper()
        # A span of the user's own making may hold a model's tokens under any type.
        counted = _USAGE in attributes and span.id not in parents and kind != "EMBEDDING"
        if kind == "TOOL":
            found, error = payloads.of_tool(span.name, inputs, outputs)
            span.error = span.error or error
        elif kind in ("LLM", "CHAT_MODEL") or counted:
            found = _of_model(inputs, outputs, attributes)
        else:
            step = payloads.step_kind(span.name, table(attributes.get("metadata")))
            found = {conventions.KIND: _KINDS.get(kind, step)}
        span.attributes = attributes | found
        if not span.parent:
            trace.attributes |= payloads.of_whole(inputs, outputs)
        trace.add(span)
    return trace


def _span(entry: Json, names: set[str]) -> Span:
    span_id = text(entry.get("span_id") or table(entry.get("context")).get("span_id"))
    start = nanoseconds(first(entry, "start_time_unix_nano", "start_time", "start_time_ns"))
    name, status = text(entry.get("name")), table(entry.get("status"))
    if not span_id or start is None:
        raise BrokenTrace(f"the span {name[:80]!r} lacks an id or a start. Export it again.")
    # Older versions number the spans of one name, from 1.
    if (numbered := _NUMBERED.fullmatch(name)) and {f"{numbered[1]}_{n}" for n in (1, 2)} <= names:
        name = numbered[1]
    failed = text(status.get("code") or entry.get("status_code")).endswith("ERROR")
    why = text(status.get("message") or entry.get("status_message")) or "error"
    return Span(
        id=span_id,
        parent=text(first(entry, "parent_span_id", "parent_id")) or None,
        name=name,
        start=start,
        end=nanoseconds(first(entry, "end_time_unix_nano", "end_time", "end_time_ns")) or None,
        error=why if failed else None,
    )


def _of_model(inputs: Any, outputs: Any, attributes: Json) -> Json:
    metadata, reader = table(attributes.get("metadata")), MessageReader()
    found = payloads.of_model(inputs, outputs, attributes.get("invocation_params"), metadata)
    # MLflow's own list ends with the reply. It loses parts, so it only fills in.
    chat = tables(attributes.pop("mlflow.chat.messages", None))
    answered = bool(chat) and chat[-1].get("role") == "assistant"
    others = {
        "gen_ai.input.messages": reader.prompt(chat[:-1] if answered else chat),
        "gen_ai.output.messages": answered and reader.reply(chat[-1]),
        "gen_ai.tool.definitions": reader.tools(attributes.get("mlflow.chat.tools")),
        "gen_ai.request.model": string(attributes.get("mlflow.llm.model")),
        conventions.USAGE: payloads.usage_in(attributes.get(_USAGE)),
        conventions.COST: table(attributes.get("mlflow.llm.cost")).get("total_cost"),
    }
    found |= {key: value for key, value in others.items() if value and not found.get(key)}
    provider = string(attributes.get("mlflow.llm.provider"))
    return found | ({"gen_ai.provider.name": provider} if provider else {})


def _value(written: Any) -> Any:
    try:
        return parse(written) if isinstance(written, str) else written
    except ValueError:
        return written


def _scores(info: Json) -> Json:
    """The latest feedback of each name. An expectation is no verdict."""
    given = sorted(tables(info.get("assessments")), key=lambda a: text(a.get("create_time")))
    return {
        text(first(entry, "assessment_name", "name")): table(entry.get("feedback")).get("value")
        for entry in given
        if entry.get("feedback") and entry.get("valid") is not False
    }
