"""Jaeger's traces, as its page downloads them and its API returns them."""

from collections.abc import Iterator
from typing import Any

from fairpair.providers.fields import table, tables
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.formats import otlp
from fairpair.traces.spans import BrokenTrace, Span, Trace
from fairpair.traces.values import first, text, whole

TITLE = "Jaeger's traces"
LISTS = ("data", "spans")
_LATEST = 2**63 // 1000  # microseconds


def recognises(record: Json) -> bool:
    """Whether the record is a trace, a list of traces, or a reply of the API's version 3."""
    trace = (tables(record.get("data")) or [record])[0]
    return "traceID" in trace or otlp.recognises(table(record.get("result")))


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield the spans of each trace."""
    for record in records:
        if "result" in record:
            yield from otlp.read(iter([table(record["result"])]), source)
            continue
        for entry in tables(record.get("data")) if "data" in record else [record]:
            spans = entry.get("spans") or ([entry] if "spanID" in entry else [])
            if tables(spans) != spans:
                raise BrokenTrace("spans is not a list of objects. Download the trace again.")
            if not spans:
                source.skip("traces that were exported without their spans")
            yield from (_part(span, table(entry.get("processes"))) for span in spans)


def _part(entry: Json, processes: Json) -> Trace:
    trace_id, span_id = _id(entry.get("traceID")), _id(entry.get("spanID"))
    name, start = text(entry.get("operationName")), whole(entry.get("startTime"), _LATEST)
    if not trace_id or not span_id or start is None:
        raise BrokenTrace(
            f"the span {name[:80]!r} lacks a traceID, a spanID or a startTime. Download the "
            "trace again."
        )
    tags, duration = _tags(entry.get("tags")), whole(entry.get("duration"), _LATEST - start)
    # OpenTelemetry's links are references too, and may lead to another trace.
    links = [
        link for link in tables(entry.get("references")) if _id(link.get("traceID")) == trace_id
    ]
    links.sort(key=lambda link: link.get("refType") != "CHILD_OF")
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    span = Span(
        id=span_id,
        parent=_id(links[0].get("spanID") if links else entry.get("parentSpanID")) or None,
        name=name,
        start=start * 1000,
        end=None if duration is None else (start + duration) * 1000,
        attributes=tags,
        error=(text(tags.get("otel.status_description")) or "error") if failed else None,
    )
    process = table(entry.get("process") or processes.get(text(entry.get("processID"))))
    labels = _tags(process.get("tags")) | {"service.name": process.get("serviceName")}
    trace = Trace(id=trace_id, spans={span_id: span}, attributes=labels)
    for fields in (_tags(log.get("fields")) for log in tables(entry.get("logs"))):
        event = {"name": first(fields, "event", "message"), "attributes": fields}
        otlp.read_event(event, span, trace)
    return trace


def _id(value: Any) -> str:
    """Jaeger writes some ids without their leading zeros."""
    return text(value).lower().lstrip("0")


def _tags(pairs: Any) -> Json:
    return {text(pair.get("key")): pair.get("value") for pair in tables(pairs)}
