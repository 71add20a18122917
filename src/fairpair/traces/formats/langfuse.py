"""Langfuse: a trace's download, a batch export, or a page of its API."""

from collections.abc import Iterator
from typing import Any

from fairpair.providers.fields import table, tables
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.spans import BrokenTrace, Span, Trace
from fairpair.traces.values import decoded, first, nanoseconds, text

TITLE = "Langfuse exports"
LISTS = ("data",)
_TRACE = ("traceId", "trace_id")
_START = ("startTime", "start_time")


def recognises(record: Json) -> bool:
    """Whether the record is a trace, an observation, a score or a page of them."""
    data = record.get("data")
    if isinstance(data, list) and ("meta" in record or any(map(_is_observation, tables(data)))):
        return True
    return "observations" in record or _is_score(record) or _is_observation(record)


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield each observation and each score as a part of its trace."""
    for record in records:
        yield from _parts(record)


def _parts(document: Json) -> Iterator[Trace]:
    if "observations" in document:
        yield from _whole_trace(document)
    elif _is_observation(document):
        yield _observed(document, "")
    elif _is_score(document):
        yield _scored(document, "")
    elif isinstance(document.get("data"), list):
        for entry in document["data"]:
            yield from _parts(table(entry))
    else:
        raise BrokenTrace("an entry is no trace, observation or score. Export it again.")


def _is_observation(entry: Json) -> bool:
    return "type" in entry and first(entry, *_START) is not None


def _is_score(entry: Json) -> bool:
    return {"name", "value"} <= entry.keys() and bool(entry.keys() & {*_TRACE, "subject"})


def _whole_trace(document: Json) -> Iterator[Trace]:
    head = table(document.get("trace")) or document
    trace_id = text(head.get("id"))
    attributes = _described(head) | {"name": head.get("name")}
    attributes |= {"trace.input": head.get("input"), "trace.output": head.get("output")}
    yield Trace(id=trace_id, attributes=attributes)
    observations = document["observations"]
    if tables(observations) != observations:
        raise BrokenTrace(
            "its observations are not a list of objects. Download the whole trace, or export "
            "the observations table."
        )
    for entry in observations + (tables(head.get("observations")) if head is not document else []):
        yield _observed(entry, trace_id)
    for entry in tables(head.get("scores")) + tables(document.get("scores")):
        yield _scored(entry, trace_id)


def _observed(entry: Json, trace_id: str) -> Trace:
    trace_id = text(first(entry, *_TRACE)) or trace_id
    start, name = nanoseconds(first(entry, *_START)), text(entry.get("name"))
    if not trace_id or not entry.get("id") or start is None:
        raise BrokenTrace(
            f"the observation {name[:80]!r} lacks an id, a traceId or a startTime. Export it again."
        )
    usage = first(entry, "usageDetails", "usage_details") or entry.get("usage")
    older = {key: entry.get(key) for key in ("promptTokens", "completionTokens", "totalTokens")}
    stated = {
        "type": entry.get("type"),
        "input": entry.get("input"),
        "output": entry.get("output"),
        "model.name": first(entry, "model", "providedModelName", "provided_model_name"),
        "usage_details": usage or older,
    }
    status = text(first(entry, "statusMessage", "status_message")) or "error"
    span = Span(
        id=text(entry["id"]),
        parent=text(first(entry, "parentObservationId", "parent_observation_id")) or None,
        name=name,
        start=start,
        end=nanoseconds(first(entry, "endTime", "end_time")),
        attributes=_described(entry)
        | {f"langfuse.observation.{key}": v for key, v in stated.items() if v is not None},
        error=status if entry.get("level") == "ERROR" else None,
    )
    return Trace(id=trace_id, spans={span.id: span})


def _described(entry: Json) -> Json:
    """Metadata, with the OpenTelemetry attributes in it, and tags of the form `key:value`."""
    metadata = table(decoded(entry.get("metadata")))
    found: Json = {key.removeprefix("attributes."): value for key, value in metadata.items()}
    for key in ("resourceAttributes", "attributes"):
        found |= table(decoded(found.pop(key, None)))
    tags: Any = entry.get("tags")
    for tag in map(text, tags if isinstance(tags, list) else ()):
        key, colon, value = tag.partition(":")
        if colon:
            found.setdefault(key, value)
    named = {
        "session.id": first(entry, "sessionId", "session_id"),
        "name": first(entry, "traceName", "trace_name"),
        **{key: entry.get(key) for key in ("release", "version", "environment")},
    }
    return found | {key: value for key, value in named.items() if value}


def _scored(entry: Json, trace_id: str) -> Trace:
    subject = table(entry.get("subject"))
    of_trace = subject.get("id") if subject.get("kind") == "trace" else subject.get("traceId")
    value = first(entry, "stringValue", "string_value", "value")
    trace_id = text(first(entry, *_TRACE) or of_trace) or trace_id
    return Trace(id=trace_id, scores={text(entry.get("name")): value})
