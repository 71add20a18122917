"""Calls that a trace holds more than once, in spans that are not inside each other."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from fairpair.providers.fields import string, table
from fairpair.traces import conventions
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.spans import Span, Trace
from fairpair.traces.values import decoded, first, text

TWICE = "spans of a model call that another instrumentation recorded too"
_PHASES = "spans that only mark a call's start, success or finish"
# Some frameworks make a span of each event that they emit, such as `openai.chat.start-3`.
_PHASE = re.compile(r"(.+)\.(start|success|error|retry|finish|end|(?:partial_)?update)(?:-\d+)?")
_MOST_INSTRUMENTATIONS = 4


def count_once(trace: Trace, tally: RecordTally) -> None:
    """Leave one span for each call in the trace, and count the others as merged."""
    for reason, groups in ((_PHASES, _by_phase(trace)), (TWICE, _by_response(trace))):
        gone = {span.id: (span, group[0]) for group in groups for span in group[1:]}
        for span, kept in gone.values():
            said = {key: value for key, value in span.attributes.items() if _says(value)}
            if reason == TWICE:
                kept.attributes = said | {k: v for k, v in kept.attributes.items() if _says(v)}
            else:
                kept.attributes |= said
                kept.end = span.start  # An event's span is closed whenever it is sent.
            kept.error = kept.error or span.error
            # It stays, so that what is below it keeps its place.
            span.attributes = {}
            span.name = ""
        tally.merge(reason, len(gone))


def response_id(span: Span) -> str:
    """Return the provider's id of a model call's reply, or "" if the span does not hold it."""
    if stated := text(span.attributes.get("gen_ai.response.id")):
        return stated
    body = table(decoded(first(span.attributes, *conventions.OUTPUT)))
    holders = (table(body.get("llm_output")), table(body.get("response_metadata")))
    is_reply = "choices" in body or "usage" in body
    return next(
        filter(None, (string(h.get("id")) for h in (*holders, body if is_reply else {}))), ""
    )


def _says(value: object) -> bool:
    """Langfuse writes counts of zero for an observation that has none."""
    return any(value.values()) if isinstance(value, dict) else value not in (None, "", [])


def _by_phase(trace: Trace) -> Iterator[list[Span]]:
    """Yield each call's start with its later events. A call that was broken off has none."""
    calls: dict[tuple[str, str], list[dict[str, Span]]] = defaultdict(list)
    phased = [
        (span, found) for span in trace.spans.values() if (found := _PHASE.fullmatch(span.name))
    ]
    starts = {found[1] for _, found in phased if found[2] == "start"}
    for span, found in sorted(phased, key=lambda pair: (pair[0].start, pair[1][2] != "start")):
        kind, (stem, phase) = conventions.kind_of(span), found.groups()
        if kind == "agent" and stem in starts:
            span.attributes = span.attributes | {conventions.KIND: "chain"}  # a step, no agent
        elif kind in ("model", "tool") and phase == "start":
            calls[kind, stem].append({phase: span})
        elif kind in ("model", "tool"):
            waiting = [call for call in reversed(calls[kind, stem]) if _awaits(call, phase)]
            beside = [call for call in waiting if call["start"].parent == span.parent]
            next(iter(beside or waiting), {})[phase if phase != "retry" else span.id] = span
    yield from (list(call.values()) for group in calls.values() for call in group)


def _awaits(call: dict[str, Span], phase: str) -> bool:
    over = {"finish", "end"} if phase in ("finish", "end") else {"finish", "end", "success", phase}
    return not over & call.keys()


def _by_response(trace: Trace) -> Iterator[list[Span]]:
    """Yield the spans of each call that has several, with the one inside the agent first."""
    by_id: dict[str, list[Span]] = defaultdict(list)
    for span in trace.spans.values():
        if conventions.kind_of(span) == "model" and (found := response_id(span)):
            by_id[found].append(span)
    for spans in by_id.values():
        # Some servers give every reply one id.
        if 1 < len(spans) <= _MOST_INSTRUMENTATIONS:
            above = {span: _ancestors(span, trace) for span in spans}
            inner = [s for s in spans if not any(s.id in ids for ids in above.values())]
            if len(inner) > 1 and all(_is_same_call(*pair) for pair in combinations(inner, 2)):
                kept = max(inner, key=lambda span: len(above[span]))
                yield [kept, *(s for s in spans if s is not kept and s.id not in above[kept])]


def _ancestors(span: Span, trace: Trace) -> set[str]:
    found: set[str] = set()
    while span.parent and span.parent in trace.spans and span.parent not in found:
        found.add(span.parent)
        span = trace.spans[span.parent]
    return found


def _is_same_call(one: Span, other: Span) -> bool:
    totals = {usage.total for span in (one, other) if (usage := conventions.usage_of(span))}
    overlap = one.start < (other.end or other.start) and other.start < (one.end or one.start)
    return overlap and len(totals) < 2
