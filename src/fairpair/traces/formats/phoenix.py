"""Phoenix's spans, as its API, its command line and its data frames write them."""

from collections.abc import Iterator
from typing import Any

from fairpair.providers.fields import string, table, tables
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats import otlp
from fairpair.traces.spans import BrokenTrace, Span, Trace
from fairpair.traces.values import first, moment, text

TITLE = "Phoenix's spans"
LISTS = ("data", "spans")
# The conventions keep these whole, as JSON. Phoenix parses some of them.
_WHOLE = (
    *("metadata", "json_schema", "parameters", "arguments", ".value", ".result"),
    *(".messages", ".definitions", "system_instructions"),
)
_CUT = (
    "Some Phoenix traces lack their outer spans, so they may lack calls too. Raise the limit of "
    "the export."
)


def recognises(record: Json) -> bool:
    """Whether the record is a span, or a page or a trace that lists some."""
    span = (_listed(record) or [record])[0]
    as_otlp = "data" in record and {"span_id", "start_time_unix_nano"} <= span.keys()
    return as_otlp or "context.span_id" in span or {"context", "span_kind"} <= span.keys()


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield each span as a part of its trace."""
    for record in records:
        for entry in _listed(record) if record.keys() & set(LISTS) else [record]:
            if "start_time_unix_nano" in entry:
                export = {"resourceSpans": [{"scopeSpans": [{"spans": [entry]}]}]}
                yield from otlp.read(iter([export]), source)
            else:
                yield _part(entry, record if entry is not record else {})


def finish(trace: Trace, tally: RecordTally) -> None:
    """Tell the user if an export's limit has cut a trace."""
    if any(span.parent and span.parent not in trace.spans for span in trace.spans.values()):
        tally.note(_CUT)


def _listed(record: Json) -> list[Json]:
    return [span for key in LISTS for span in tables(record.get(key))]


def _part(entry: Json, around: Json) -> Trace:
    ids = {key: entry.get(f"context.{key}") for key in ("trace_id", "span_id")}
    ids |= table(entry.get("context"))
    name, start = text(entry.get("name")), moment(entry.get("start_time"))
    if not ids["trace_id"] or not ids["span_id"] or start is None:
        raise BrokenTrace(
            f"the span {name[:80]!r} lacks a trace_id, a span_id or a start_time. Export all "
            "its columns."
        )
    # A data frame has a column for each attribute, and nests what is a list.
    columns = {k.removeprefix("attributes."): v for k, v in entry.items() if "attributes." in k}
    attributes = dict(_flat(table(entry.get("attributes")) | columns, ""))
    attributes.setdefault("openinference.span.kind", entry.get("span_kind"))
    failed = entry.get("status_code") == "ERROR"
    span = Span(
        id=text(ids["span_id"]),
        parent=string(entry.get("parent_id")) or None,
        name=name,
        start=start,
        end=moment(entry.get("end_time")),
        attributes=attributes,
        error=(text(entry.get("status_message")) or "error") if failed else None,
    )
    notes = tables(around.get("annotations")) + tables(entry.get("annotations")) * (not span.parent)
    scores = {
        text(note.get("name")): first(table(note.get("result")) or note, "score", "label")
        for note in notes
    }
    return Trace(id=text(ids["trace_id"]), spans={span.id: span}, scores=scores)


def _given(value: Any) -> bool:
    """A data frame fills its gaps with null or NaN."""
    return value is not None and value == value


def _flat(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    nested = not key.endswith(_WHOLE)
    if nested and isinstance(value, dict):
        for name, item in value.items():
            yield from _flat(item, f"{key}.{name}" if key else name)
    elif nested and tables(value):
        for number, item in enumerate(value):
            yield from _flat(item, f"{key}.{number}")
    elif _given(value):
        yield key, value
