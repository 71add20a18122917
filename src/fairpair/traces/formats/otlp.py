"""OTLP JSON, as collectors, Tempo and protobuf's own JSON mapping write it."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

from fairpair.providers.fields import table, tables
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.spans import BrokenTrace, Span, Trace
from fairpair.traces.values import first, nanoseconds, text, whole

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
TITLE = "OTLP JSON"
LISTS = (*_RESOURCES, *_SCOPES, "spans")
_HEX = re.compile(r"([0-9a-fA-F]{16}){1,2}")


def recognises(record: Json) -> bool:
    """Whether the record is an OTLP export."""
    return any(key in record for key in _RESOURCES)


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield the spans of each export, by trace."""
    for record in records:
        if not recognises(record):
            raise BrokenTrace("a record in it is no OTLP export. Give each format its own file.")
        yield from _traces(record)


def _traces(document: Json) -> Iterable[Trace]:
    traces: dict[str, Trace] = {}
    for resource in _items(document, *_RESOURCES):
        shared = _attributes(table(resource.get("resource")).get("attributes"))
        for scope in _items(resource, *_SCOPES):
            for entry in _items(scope, "spans"):
                trace_id = _id(first(entry, "traceId", "trace_id"))
                trace = traces.setdefault(trace_id, Trace(id=trace_id, attributes=dict(shared)))
                trace.add(span := _span(entry, trace_id))
                for event in tables(entry.get("events")):
                    read_event(event, span, trace)
    return traces.values()


def _items(holder: Json, *keys: str) -> list[Json]:
    """A list with something else in it would lose calls silently."""
    found = first(holder, *keys) or []
    if tables(found) != found:
        raise BrokenTrace(f"{keys[0]} is not a list of objects. Export the trace again.")
    return tables(found)


def _span(entry: Json, trace_id: str) -> Span:
    span_id, name = _id(first(entry, "spanId", "span_id")), text(entry.get("name"))
    start = nanoseconds(first(entry, "startTimeUnixNano", "start_time_unix_nano"))
    if not trace_id or not span_id or start is None:
        raise BrokenTrace(
            f"the span {name[:80]!r} lacks a traceId, a spanId or a startTimeUnixNano. "
            "Export the trace again."
        )
    parent = _id(first(entry, "parentSpanId", "parent_span_id"))
    status = table(entry.get("status"))
    failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR")
    return Span(
        id=span_id,
        parent=parent if parent.strip("0") else None,
        name=name,
        start=start,
        end=nanoseconds(first(entry, "endTimeUnixNano", "end_time_unix_nano")) or None,
        attributes=_attributes(entry.get("attributes")),
        error=(text(status.get("message")) or "error") if failed else None,
    )


def read_event(event: Json, span: Span, trace: Trace) -> None:
    """Take a score, or a model call's messages, from an event of a span."""
    name, attributes = text(event.get("name")), _attributes(event.get("attributes"))
    if name == "gen_ai.evaluation.result":
        score = first(attributes, "gen_ai.evaluation.score.label", "gen_ai.evaluation.score.value")
        trace.scores[text(attributes.get("gen_ai.evaluation.name"))] = score
    elif name.startswith(("gen_ai.content.", "gen_ai.client.inference.")):
        span.attributes = attributes | span.attributes


def _id(value: Any) -> str:
    """Return an id as hex, from hex or from base64."""
    written = text(value)
    if _HEX.fullmatch(written):
        return written.lower()
    try:
        return base64.b64decode(written, validate=True).hex()
    except ValueError:
        return written


def _attributes(pairs: Any) -> Json:
    if isinstance(pairs, dict):
        return dict(pairs)
    return {text(pair.get("key")): _value(pair.get("value")) for pair in tables(pairs)}


def _value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    kind, value = next(((k, v) for k, v in wrapped.items() if v is not None), ("", None))
    if kind.startswith("array"):
        return [_value(item) for item in tables(table(value).get("values"))]
    if kind.startswith("kvlist"):
        return _attributes(table(value).get("values"))
    number = whole(value, 2**63) if kind.startswith("int") else None
    return value if number is None else number
