"""LangSmith's runs, as its SDKs, its API and its command line write them."""

from collections.abc import Iterator
from typing import Any

from fairpair.providers.fields import table, tables
from fairpair.system.jsontext import Json
from fairpair.traces import conventions
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats.builders import payloads
from fairpair.traces.spans import BrokenTrace, Span, Trace
from fairpair.traces.values import decoded, first, moment, text, whole

TITLE = "LangSmith's runs"
LISTS = ("runs", "traces")
_TOTAL = "langsmith.total_tokens"  # of a run and all the runs below it
_CHILDREN = ("child_runs", "child_run_ids", "direct_child_run_ids")
_CUT = (
    "Some LangSmith traces state more tokens than their runs hold, so runs are missing. Export "
    "every run of each trace."
)


def recognises(record: Json) -> bool:
    """Whether the record is a run, or a list of runs under a key."""
    return any("run_type" in run for run in (record, *_listed(record)[:1]))


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield each run as a part of its trace."""
    for record in records:
        runs = [record] if "run_type" in record else _listed(record)
        if not runs:
            source.skip("records that are no run")
        pending: list[tuple[Json, Trace | None]] = [(run, None) for run in runs]
        for run, above in pending:
            yield (part := _part(run, above))
            pending += [(child, part) for child in tables(run.get("child_runs"))]


def finish(trace: Trace, tally: RecordTally) -> None:
    """Mark the counts of a trace whose outermost run states more than its runs add up to."""
    stated = {span: span.attributes.pop(_TOTAL, 0) for span in trace.spans.values()}
    usages = {span: conventions.usage_of(span) for span in stated}
    models = [span for span in stated if conventions.kind_of(span) in ("model", "embedding")]
    held = sum(max(stated[s], usage.total if (usage := usages[s]) else 0) for s in models)
    if max(stated.values(), default=0) > held:
        tally.note(_CUT)
        for span in models:
            span.attributes[conventions.PARTIAL] = True


def _listed(record: Json) -> list[Json]:
    return [run for key in LISTS for run in tables(record.get(key))]


def _part(run: Json, above: Trace | None) -> Trace:
    """A run that stands inside another need not name its parent or its trace."""
    run_id, name = text(first(run, "id", "run_id")), text(run.get("name"))
    if not run_id or (start := moment(run.get("start_time"))) is None:
        raise BrokenTrace(f"the run {name[:80]!r} lacks an id or a start_time. Export it again.")
    # Each step of a dotted order is a time, "Z" and a run's id, from the outermost run down.
    path = [step.partition("Z")[2] for step in text(run.get("dotted_order")).split(".")]
    parent = text(run.get("parent_run_id")) or "".join(above.spans if above else path[-2:-1])
    trace_id = text(run.get("trace_id")) or path[0] or (above.id if above else "")
    extra = table(decoded(run.get("extra")))
    metadata = table(decoded(extra.get("metadata") or run.get("custom_metadata")))
    attributes, error = _attributes(run, extra, metadata)
    span = Span(
        id=run_id,
        parent=parent or None,
        name=name,
        start=start,
        end=moment(run.get("end_time")),
        attributes=attributes | {"metadata": metadata, _TOTAL: _total(run)},
        error=text(run.get("error")) or ("error" if run.get("status") == "error" else error),
    )
    part = Trace(id=trace_id or run_id, spans={run_id: span})
    if not parent:
        part.attributes, part.scores = _labels(run), _scores(run.get("feedback_stats"))
    elif not trace_id:
        part.part_of = parent
    return part


def _attributes(run: Json, extra: Json, metadata: Json) -> tuple[Json, str | None]:
    kind, inputs, outputs = text(run.get("run_type")).lower(), run.get("inputs"), run.get("outputs")
    if kind == "tool":
        return payloads.of_tool(text(run.get("name")), inputs, outputs)
    if kind != "llm":
        step = payloads.step_kind(text(run.get("name")), metadata)
        return {conventions.KIND: kind if kind == "embedding" else step}, None
    found = payloads.of_model(inputs, outputs, extra.get("invocation_params"), metadata)
    # The server's figures for a run include those of the runs below it.
    if not any(decoded(run.get(key)) for key in _CHILDREN):
        if usage := payloads.usage_in(run.get("token_usage") or run):
            found.setdefault(conventions.USAGE, usage)
        if cost := _amount(table(run.get("costs") or run).get("total_cost")):
            found[conventions.COST] = cost
    return found, None


def _total(run: Json) -> int:
    return whole(table(run.get("token_usage") or run).get("total_tokens")) or 0


def _amount(value: Any) -> float | None:
    try:
        return float(text(value))
    except ValueError:
        return None


def _labels(run: Json) -> Json:
    tags = decoded(run.get("tags"))
    pairs = (text(tag).partition(":") for tag in (tags if isinstance(tags, list) else ()))
    found: Json = {key: value for key, colon, value in pairs if colon}
    found |= {key: run.get(key) for key in ("name", "session_id", "session_name")}
    # An experiment's runs name the example of the data set that they answer.
    named = table(table(decoded(run.get("extra"))).get("metadata")).keys() & {"case", "case_id"}
    found["sample_id"] = None if named else run.get("reference_example_id")
    return found | payloads.of_whole(run.get("inputs"), run.get("outputs"))


def _scores(stats: Any) -> Json:
    """Feedback is a mean of scores, or a count of each label."""
    found = {}
    for key, stat in table(decoded(stats)).items():
        labels = list(table(table(stat).get("values")))
        found[key] = table(stat).get("avg")
        if found[key] is None and len(labels) == 1:
            found[key] = labels[0]
    return found
