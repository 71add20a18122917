"""Inspect AI's eval logs. Each sample's epoch is a trace."""

from collections.abc import Iterator
from typing import Any

from fairpair.events import EndReason
from fairpair.providers import fields
from fairpair.providers.fields import string, table, tables
from fairpair.spec.manifest import digest_of
from fairpair.system import limits
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.spans import BrokenTrace, Span, Trace
from fairpair.traces.values import first, nanoseconds, text, whole

TITLE = "Inspect logs"
LISTS = ("samples",)
_TOP = "sample"
_ATTACHMENT = "attachment://"
_SPAN_KINDS = {"agent": "agent", "scorers": "evaluator", "scorer": "evaluator"}
_BUDGETS = {"time": "seconds", "working": "seconds", "token": "tokens", "cost": "tokens"}
_USAGE = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "total_tokens": "total_tokens",
    "input_tokens_cache_read": "cache_read.input_tokens",
    "input_tokens_cache_write": "cache_creation.input_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
}


def recognises(record: Json) -> bool:
    """Whether the record is an Inspect log."""
    return "task" in table(record.get("eval"))


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield a trace for each epoch of each sample."""
    for record in records:
        if not recognises(record):
            raise BrokenTrace("a record in it is no Inspect log. Give each format its own file.")
        yield from _samples(record)


def _samples(document: Json) -> Iterator[Trace]:
    spec = table(document.get("eval"))
    setup = digest_of([document.get("plan"), spec.get("model"), spec.get("task_args")])
    shared = table(spec.get("task_args")) | table(spec.get("metadata"))
    shared |= {key: spec.get(key) for key in ("task", "model", "solver")}
    samples = document.get("samples") or []
    if tables(samples) != samples:
        raise BrokenTrace("its samples are not a list of objects. Copy the log again.")
    for sample in samples:
        key = f"{text(sample.get('id'))}, epoch {text(sample.get('epoch'))}"
        trace = Trace(
            id=f"{text(first(spec, 'task_id', 'run_id'))} {key}",
            attributes=shared | table(sample.get("metadata")),
            scores={name: table(s).get("value") for name, s in table(sample.get("scores")).items()},
            ending=_ending(sample),
            setup=(text(spec.get("task")), setup),
        )
        trace.attributes |= {
            "sample_id": sample.get("id"),
            "epoch": sample.get("epoch"),
            "trace.input": sample.get("input"),
            "trace.output": _answer(table(sample.get("output"))),
            "main_score": next(iter(trace.scores), None),
        }
        try:
            _Sample(sample, trace, text(spec.get("model_base_url"))).read()
        except BrokenTrace as error:
            raise BrokenTrace(f"sample {key[:80]}: {error}") from None
        yield trace


def _ending(sample: Json) -> tuple[EndReason, str]:
    if error := table(sample.get("error")):
        return "crash", text(error.get("message"))
    if kind := string(table(sample.get("limit")).get("type")):
        return "budget", _BUDGETS.get(kind, "model_calls")
    return "finished", ""


def _answer(output: Json) -> str:
    message = table(next(iter(tables(output.get("choices"))), {}).get("message"))
    return string(output.get("completion")) or fields.text_of(message.get("content"), "assistant")


class _Sample:
    def __init__(self, sample: Json, trace: Trace, base_url: str) -> None:
        self._base_url = base_url
        self._sample, self._trace = sample, trace
        self._attachments = table(sample.get("attachments"))
        self._pool = tables(self._attached(table(sample.get("events_data")).get("messages")))
        self._inside_tool: dict[str, str] = {}  # a span of type "tool", and its tool event
        self._referenced = 0

    def read(self) -> None:
        events = self._sample.get("events")
        if not tables(events) or tables(events) != events:
            raise BrokenTrace("it has no list of events. Run the eval with its samples logged.")
        self._events(events, _TOP)
        spans = self._trace.spans.values()
        for span in spans:
            span.parent = self._inside_tool.get(span.parent or "", span.parent)
        graded = [span.start for span in spans if span.attributes == _span_kind("scorer")]
        start = min((span.start for span in spans), default=0)
        end = min(graded, default=max((span.end or span.start for span in spans), default=0))
        self._trace.add(Span(id=_TOP, start=start, end=end))

    def _events(self, events: list[Json], around: str) -> None:
        """Older logs have no spans: they nest a tool's events in it, and mark steps."""
        opened: dict[str, list[str]] = {}
        for event in events:
            kind, own_id = event.get("event"), f"event {len(self._trace.spans)}"
            parent = text(event.get("parent_id" if kind == "span_begin" else "span_id")) or around
            if kind == "span_begin":
                attributes = _span_kind(event.get("type"))
                self._add(event, text(event.get("id")), parent, attributes)
                if event.get("type") == "tool":
                    opened.setdefault(text(event.get("name")), []).append(text(event.get("id")))
            elif kind == "step" and event.get("type") == "scorer":
                around = self._add(event, own_id, _TOP, _span_kind("scorer")).id
            elif kind == "model":
                self._add(event, own_id, parent, self._model(event))
            elif kind == "tool":
                self._add(event, own_id, parent, self._tool(event))
                if waiting := opened.get(text(event.get("function"))):
                    self._inside_tool[waiting.pop()] = own_id
                self._events(tables(event.get("events")), own_id)
            elif kind == "subtask":
                self._events(tables(event.get("events")), parent)

    def _add(self, event: Json, span_id: str, parent: str, attributes: Json) -> Span:
        start, error = nanoseconds(event.get("timestamp")), event.get("error")
        if start is None:
            raise BrokenTrace("an event has no timestamp. Copy the log again.")
        span = Span(
            id=span_id,
            parent=parent,
            name=text(event.get("name")),
            start=start,
            end=None if event.get("pending") else nanoseconds(event.get("completed")) or start,
            attributes=attributes,
            error=text(self._attached(table(error).get("message") or error)) or None,
        )
        self._trace.add(span)
        return span

    def _model(self, event: Json) -> Json:
        output = table(self._attached(event.get("output")))
        usage = table(output.get("usage"))
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": event.get("model"),
            "gen_ai.response.model": output.get("model"),
            "gen_ai.provider.name": text(event.get("model")).rpartition("/")[0].partition("/")[0],
            "url.full": self._base_url,
            "gen_ai.input.messages": self._prompt(event),
            "gen_ai.output.messages": output if output.get("choices") else None,
            "gen_ai.tool.definitions": self._attached(event.get("tools") or []),
            **{f"gen_ai.usage.{ours}": usage.get(theirs) for theirs, ours in _USAGE.items()},
        }

    def _prompt(self, event: Json) -> Any:
        ranges = event.get("input_refs")
        if not isinstance(ranges, list):
            return self._attached(event.get("input"))
        messages: list[Json] = []
        for pair in ranges:
            bounds = [whole(bound) for bound in pair] if isinstance(pair, list) else []
            if len(bounds) != 2 or None in bounds:
                raise BrokenTrace("a model event's input_refs are damaged. Copy the log again.")
            messages += (part := self._pool[bounds[0] : bounds[1]])
            self._referenced += len(part)
            if self._referenced > limits.TRACE_MESSAGES:
                raise BrokenTrace(f"its prompts hold more than {limits.TRACE_MESSAGES:,} messages.")
        return messages

    def _tool(self, event: Json) -> Json:
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": event.get("function"),
            "gen_ai.tool.call.id": event.get("id"),
            "gen_ai.tool.call.arguments": self._attached(event.get("arguments")),
            "gen_ai.tool.call.result": fields.text_of(self._attached(event.get("result")), "tool"),
        }

    def _attached(self, value: Any) -> Any:
        """Return the value with its attachments, which hold long text once, put back."""
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return self._attachments.get(value.removeprefix(_ATTACHMENT), value)
        if isinstance(value, dict):
            return {key: self._attached(item) for key, item in value.items()}
        return [self._attached(item) for item in value] if isinstance(value, list) else value


def _span_kind(kind: Any) -> Json:
    return {"openinference.span.kind": _SPAN_KINDS.get(string(kind), "chain")}
