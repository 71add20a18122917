"""tau2's result files: its set-up, its tasks, and a simulation for each task and trial."""

from collections.abc import Iterator
from typing import Any

from fairpair.events import EndReason, Message, ToolCall, Usage, Verdict
from fairpair.providers.fields import arguments_of, string, table, tables
from fairpair.spec.manifest import digest_of
from fairpair.system.jsontext import Json
from fairpair.traces import conventions
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.formats import tau_bench
from fairpair.traces.formats.builders import payloads
from fairpair.traces.formats.builders.transcript import Transcript
from fairpair.traces.messages import MessageReader
from fairpair.traces.spans import BrokenTrace, Span, Trace, TracedTurn
from fairpair.traces.values import nanoseconds, says_uncached, text, whole

TITLE = "tau2 results"
LISTS = ("simulations",)
_TELECOM_WRITES = ("suspend_line", "resume_line", "*able_roaming", "refuel_data")
_STOPS = ("###STOP###", "###TRANSFER###", "###OUT-OF-SCOPE###")
_ENDINGS: dict[str, tuple[EndReason, str]] = {
    "user_stop": ("finished", ""),
    "agent_stop": ("finished", ""),
    "max_steps": ("budget", "model_calls"),
    "timeout": ("budget", "seconds"),
    "too_many_errors": ("limit", "Too many of its tool calls failed."),
    "agent_error": ("crash", "The agent broke the protocol."),
    "context_window_exceeded": ("crash", "Its context window overflowed."),
    "user_error": ("user_error", "The simulated user broke the protocol."),
    "infrastructure_error": ("provider_error", "tau2 reports an infrastructure error."),
    "unexpected_error": ("world_error", "tau2 reports an unexpected error."),
}


def recognises(record: Json) -> bool:
    """Whether the record is a whole result, or one simulation of a result's folder."""
    return "agent_info" in table(record.get("info")) or _is_simulation(record)


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield a trace for each simulation."""
    for record in records:
        result = table(source.beside("../results.json")) if _is_simulation(record) else record
        simulations = [record] if _is_simulation(record) else record.get("simulations") or []
        if tables(simulations) != simulations:
            raise BrokenTrace("its simulations are not a list of objects. Copy the file again.")
        for entry in tables(record.get("simulation_index")) if not simulations else ():
            if not source.follow(f"simulations/{text(entry.get('id'))}.json"):
                source.skip("simulations whose file is missing")
        tasks = {text(task.get("id")): task for task in tables(result.get("tasks"))}
        for simulation in simulations:
            if not tables(simulation.get("messages")):
                source.skip("simulations with no messages, such as voice runs and failed starts")
            elif simulation.get("id") and not source.is_new(digest_of(simulation)):
                source.merge("simulations that came more than once")
            else:
                task = tasks.get(text(simulation.get("task_id")), {})
                yield _trace(simulation, table(result.get("info")), task, source)


def _is_simulation(record: Json) -> bool:
    return {"task_id", "termination_reason"} <= record.keys()


def _trace(simulation: Json, info: Json, task: Json, source: SourceFile) -> Trace:
    agent, world = table(info.get("agent_info")), table(info.get("environment_info"))
    task_id, trial = text(simulation.get("task_id")), whole(simulation.get("trial"))
    trace = Trace(
        id=f"{source.key} {text(simulation.get('id')) or digest_of(simulation)}",
        attributes={
            "case_id": "-".join(filter(None, (text(world.get("domain_name")), task_id))),
            "task_id": task_id,
            "trial": None if trial is None else trial + 1,
            "model": agent.get("llm"),
            "agent": agent.get("implementation"),
        },
        ending=_ENDINGS.get(text(simulation.get("termination_reason")), ("unknown", "")),
        setup=(text(agent.get("llm") or agent.get("implementation")) or "tau2", digest_of(agent)),
    )
    _talk(trace, simulation, info)
    graded = table(simulation.get("reward_info"))
    checks = tables(graded.get("action_checks"))
    writes = (table(c.get("action")).get("name") for c in checks if c.get("tool_type") == "write")
    trace.write_tools = (*tau_bench.WRITE_TOOLS, *_TELECOM_WRITES, *map(text, writes))
    unsaid = [text(c.get("info")) for c in _unmet(graded, "communicate_checks", "COMMUNICATE")]
    if criteria := table(task.get("evaluation_criteria")):
        actions = [a for a in tables(criteria.get("actions")) if a.get("requestor") != "user"]
        trace.case = tau_bench.case_of(trace, _brief(task), actions, unsaid)
    if type(reward := graded.get("reward")) in (int, float):
        asserted = _unmet(graded, "nl_assertions", "NL_ASSERTION")
        of_state = (
            table(c.get("env_assertion")) for c in _unmet(graded, "env_assertions", "ENV_ASSERTION")
        )
        failures = (
            *tau_bench.unsaid_failures(unsaid),
            *(f"Not met: {text(check.get('nl_assertion'))}" for check in asserted),
            *(f"Not met: {text(c.get('message') or c.get('func_name'))}" for c in of_state),
        )
        trace.verdict = Verdict(abs((reward or 0) - 1) < 1e-6, failures=failures)
    return trace


def _unmet(graded: Json, key: str, basis: str) -> list[Json]:
    """Some checks are recorded although the reward does not rest on them."""
    counts = basis in text(graded.get("reward_basis"))
    return [check for check in tables(graded.get(key)) if counts and check.get("met") is False]


def _brief(task: Json) -> str:
    given = table(task.get("user_scenario")).get("instructions")
    parts = [f"{key}: {text(value)}" for key, value in table(given).items() if value]
    return "\n".join(parts) or string(given)


def _talk(trace: Trace, simulation: Json, info: Json) -> None:
    world = table(info.get("environment_info"))
    defined = table(world.get("tool_defs"))
    tools = MessageReader().tools(list(defined.values())) if defined else None
    agent = Transcript(trace, "agent", at=nanoseconds(simulation.get("start_time")), tools=tools)
    agent.system(text(simulation.get("policy") or world.get("policy")))
    provider, _, model = text(table(info.get("agent_info")).get("llm")).rpartition("/")
    entries = tables(simulation["messages"])
    for entry in (one for each in entries for one in tables(each.get("tool_messages")) or [each]):
        role, said = entry.get("role"), text(entry.get("content"))
        at = nanoseconds(entry.get("timestamp"))
        trace.timed &= at is not None
        if role == "assistant":
            calls = tuple(
                ToolCall(text(c.get("id")), text(c.get("name")), arguments_of(c.get("arguments")))
                for c in tables(entry.get("tool_calls"))
            )
            if entry is entries[0] and not (calls or entry.get("usage")):
                agent.add_reply(Message("assistant", said))  # tau2's own greeting
                continue
            agent.reply(
                Message("assistant", said, calls),
                at,
                model=model or None,
                provider=provider.partition("/")[0] or None,
                usage=_usage(entry),
                cost=entry.get("cost"),
                attributes={conventions.UNCACHED: says_uncached(_counts(entry))},
            )
        elif role == "tool" and entry.get("requestor") != "user":
            agent.result(text(entry.get("id")), said, at, is_error=entry.get("error") is True)
        elif role == "user":
            _user_call(trace, entry, agent.now + 1, table(info.get("user_info")))
            if not entry.get("tool_calls"):  # A user's own tools are not the agent's to see.
                agent.user(said, at, turn=False)
                closes = any(stop in said for stop in _STOPS)
                trace.turns.append(TracedTurn(agent.now, said, simulated=True, closes=closes))


def _user_call(trace: Trace, entry: Json, start: int, user: Json) -> None:
    stated = {
        conventions.ROLE: "user",
        conventions.USAGE: _usage(entry),
        conventions.COST: entry.get("cost"),
        "gen_ai.request.model": user.get("llm"),
    }
    span_id = f"user {len(trace.spans)}"
    trace.add(Span(id=span_id, parent="agent", start=start, end=start, attributes=stated))


def _usage(entry: Json) -> Usage | None:
    return next(filter(None, map(payloads.usage_in, _counts(entry))), None)


def _counts(entry: Json) -> list[Any]:
    """Only the provider's own reply tells what was cached, and older files keep a part of it."""
    return [table(entry.get("raw_data")).get("usage"), entry.get("usage")]
