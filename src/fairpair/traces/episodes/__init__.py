"""Traces, as event logs with cases, modes and trials that pair them.

Each trace is gone through twice: for its outline, which pairing needs of all traces at once, and
then for its events. In between it waits on disk.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from operator import itemgetter

from fairpair.analysis.roles import attribute
from fairpair.analysis.timeline import Timeline
from fairpair.events import Event, Judged, Started, ToolRequest
from fairpair.spec.case import Case
from fairpair.spec.mode import Shape
from fairpair.system.errors import BadInput
from fairpair.traces import conventions, own
from fairpair.traces.episodes import labels, pairing, repeats, turns
from fairpair.traces.episodes.calls import USUAL_OWN_TOOLS, Calls
from fairpair.traces.episodes.pairing import SHAPES, Outline
from fairpair.traces.episodes.reading import stream_traces
from fairpair.traces.episodes.sharing import SharedParts
from fairpair.traces.files.spool import Spool
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.options import TraceOptions
from fairpair.traces.spans import BrokenTrace, Trace
from fairpair.traces.values import iso, text, whole

NO_CALL = "traces with no model call and no tool call"


@dataclass(eq=False, slots=True)
class TracedEpisode:
    """The event log that was made from a trace."""

    outline: Outline
    events: list[Event]
    calls: Calls | None = None  # None for an episode that fairpair exported


def episodes_of(
    sources: Sequence[str], options: TraceOptions, tally: RecordTally
) -> Iterator[TracedEpisode]:
    """Yield an episode for each trace that has a model call or a tool call, oldest first."""
    cases = _case_file(options)
    with closing(Spool()) as spool:
        outlines = _outlines(stream_traces(sources, spool, tally), spool, options, cases, tally)
        outlines.sort(key=lambda outline: outline.started.at)
        own_tools = pairing.pair(outlines, options)
        for outline in outlines:
            kept = spool.take(outline.number)
            if isinstance(kept, Calls):
                rest = _events(kept, outline, own_tools, options)
                yield TracedEpisode(outline, [outline.started, *rest], kept)
            else:
                yield TracedEpisode(outline, [outline.started, *kept[1:]])


def _outlines(
    traces: Iterator[Trace],
    spool: Spool,
    options: TraceOptions,
    cases: dict[str, Case],
    tally: RecordTally,
) -> list[Outline]:
    found, lone, shared = [], [], SharedParts()
    for trace in traces:
        try:
            if log := trace.log or own.restore(trace):
                found.append(_own_outline(trace, log, spool.keep(log), options))
                continue
            repeats.count_once(trace, tally)
            calls = Calls(trace)
        except BrokenTrace as error:
            raise BadInput(f"{trace.file}: trace {trace.id[:80]}: {error}") from None
        if not (calls.exchanges or calls.tool_spans):
            tally.skip(NO_CALL)
            continue
        keys = _response_keys(calls)
        if keys and len(trace.spans) == 1:
            lone.append((spool.keep(calls), keys[0]))
            continue
        for key in keys:
            spool.is_new(key)
        found.append(_outline(calls, spool.keep(calls), options, cases, shared))
    # A client's instrumentation that does not see the framework's spans starts traces of its own.
    for number, key in lone:
        if spool.holds(key):
            tally.merge(repeats.TWICE)
        else:
            found.append(_outline(spool.take(number), number, options, cases, shared))
    return found


def _response_keys(calls: Calls) -> list[str]:
    spans = (exchange.span for exchange in calls.exchanges)
    marks = ((repeats.response_id(span), conventions.usage_of(span)) for span in spans)
    return [f"reply {id_} {usage.input} {usage.output}" for id_, usage in marks if id_ and usage]


def _own_outline(trace: Trace, log: list[Event], number: int, options: TraceOptions) -> Outline:
    started = Timeline(log).started
    if options.mode_by:
        started = replace(started, mode=labels.mode_name(trace, options) or started.mode)
    if options.toolless_workers and started.toolless_workers is not True:
        declared = (*(started.toolless_workers or ()), *options.toolless_workers)
        started = replace(started, toolless_workers="*" in declared or declared)
    outline = Outline(number, trace.file, trace.id, started, exported=True, names_case=True)
    outline.called = {event.name for event in log if isinstance(event, ToolRequest)}
    outline.run = labels.exported_run(trace)
    return outline


def _outline(
    calls: Calls, number: int, options: TraceOptions, cases: dict[str, Case], shared: SharedParts
) -> Outline:
    trace, instruction = calls.trace, labels.instruction(calls)
    case_id = labels.case_id(calls, options)
    scenario, level = (text(labels.stated(trace, key)) or None for key in ("scenario", "level"))
    plain = Case(id=case_id, instruction=instruction, scenario=scenario, level=level)
    stated = trace.case and trace.case.model_copy(update={"id": case_id})
    spawns, told = calls.spawn_tools(), labels.stated(trace, "fairpair.shape")
    started = Started(
        at=iso(calls.start),
        case=cases.get(case_id) or cases.get(instruction.strip()) or stated or plain,
        mode=labels.mode_name(trace, options) or "",
        trial=whole(labels.stated(trace, "fairpair.trial", "trial", "epoch")) or 0,
        shape="single",
        spawn_tools=tuple(sorted(spawns)),
        toolless_workers="*" in options.toolless_workers or options.toolless_workers or False,
        write_tools=trace.write_tools,
        source=trace.format,
    )
    outline = Outline(
        number,
        trace.file,
        trace.id,
        started,
        names_case=labels.names_case(trace),
        run=labels.exported_run(trace),
        setup=trace.setup,
        told_shape=told if told in SHAPES else None,
        offered={
            name: shared.one((name, tool.description), tool) for name, tool in calls.offered.items()
        },
        asked=calls.asked,
        called={scope.name for _, scope in calls.tool_spans},
        model_tools=calls.model_tools() | set(trace.own_tools),
    )
    outline.restate(shape=outline.told_shape or _seen_shape(calls, outline, options))
    return outline


def _seen_shape(calls: Calls, outline: Outline, options: TraceOptions) -> Shape:
    stated = {text(e.span.attributes.get(conventions.ROLE)) for e in calls.exchanges}
    if outline.started.spawn_tools or any(role.startswith("worker") for role in stated):
        return "planner"
    if "" not in stated:
        return "single"
    own_tools = (*outline.model_tools, *USUAL_OWN_TOOLS, *options.own_tools)
    team = attribute(Timeline([outline.started, *_events(calls, outline, own_tools, options)]))
    delegates = any(agent.role == "worker" or agent.spawn_tools for agent in team.agents)
    return "planner" if delegates or team.spawns else "single"


def _events(
    calls: Calls, outline: Outline, own_tools: Sequence[str], options: TraceOptions
) -> list[Event]:
    """Return all the events after the first."""
    timed = [*calls.events(own_tools, outline.told_shape == "single"), *turns.turn_events(calls)]
    names = outline.renamed
    events = [
        replace(e, name=names[e.name]) if isinstance(e, ToolRequest) and e.name in names else e
        for _, e in sorted(timed, key=itemgetter(0))
    ]
    events.append(ended := labels.ending(calls))
    if verdict := labels.verdict(calls.trace, options):
        events.append(Judged(t=ended.t, verdict=verdict))
    return [*events, *calls.gradings()]


def _case_file(options: TraceOptions) -> dict[str, Case]:
    """Return the user's cases, by id and by instruction."""
    if options.cases is None:
        return {}
    from fairpair.spec.casefile import read_cases

    cases = read_cases(options.cases).cases
    return {case.instruction.strip(): case for case in cases} | {case.id: case for case in cases}
