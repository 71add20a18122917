"""What the standard fields of an ATIF step say, for the reader and for the export alike."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fairpair.events import Message, Tool, ToolCall, Usage
from fairpair.providers.fields import string, table, tables
from fairpair.system import jsontext
from fairpair.system.jsontext import Json
from fairpair.traces.messages import MessageReader
from fairpair.traces.values import first, text, whole

OURS = "fairpair"  # our key in each `extra`


def ours(holder: Json) -> Json:
    """Return what fairpair's export put into the `extra` of a trajectory or of one of its parts."""
    return table(table(holder.get("extra")).get(OURS))


def content_of(value: Any) -> str:
    """Return a message or a result as text. Since version 1.6 it may be a list of parts."""
    if not isinstance(value, list):
        return text(value)
    parts = tables(value)
    return "\n".join(text(p.get("text")) or f"[{text(p.get('type'))}]" for p in parts)


def message_of(step: Json) -> Message:
    """Return what a step's source said."""
    said = content_of(step.get("message"))
    if step.get("source") != "agent":
        return Message("system" if step.get("source") == "system" else "user", said)
    calls = (
        ToolCall(
            text(ours(call).get("id", call.get("tool_call_id"))),
            text(call.get("function_name")),
            text(ours(call).get("arguments", jsontext.dumps(call.get("arguments") or {}))),
        )
        for call in tables(step.get("tool_calls"))
    )
    return Message("assistant", said, tuple(calls))


def is_copy(step: Json) -> bool:
    """Whether a step only repeats one of another trajectory."""
    return step.get("is_copied_context") is True


def results_of(step: Json) -> list[Json]:
    """Return the results in a step's observation."""
    return tables(table(step.get("observation")).get("results"))


def refs_of(step: Json) -> list[Json]:
    """Return a step's references to the trajectories of subagents."""
    return [ref for r in results_of(step) for ref in tables(r.get("subagent_trajectory_ref"))]


def result_message(result: Json) -> Message:
    """Return a result as the model is shown it."""
    extra = table(result.get("extra"))
    call_id = text(ours(result).get("id", result.get("source_call_id"))) or None
    failed = first(extra, "is_error", "tool_result_is_error") is True
    return Message("tool", content_of(result.get("content")), (), call_id, failed)


def messages_of(step: Json) -> Iterator[Message]:
    """Yield a step's own message, and then the results of its calls."""
    yield message_of(step)
    yield from (result_message(r) for r in results_of(step) if r.get("source_call_id"))


def usage_of(step: Json) -> Usage | None:
    """Return a step's tokens. `prompt_tokens` holds those that a cache was read for or given."""
    metrics = table(step.get("metrics"))
    extra = table(metrics.get("extra"))
    prompt, output = whole(metrics.get("prompt_tokens")), whole(metrics.get("completion_tokens"))
    if prompt is None or output is None:
        return None
    usage = Usage(
        prompt,
        output,
        whole(metrics.get("cached_tokens")) or 0,
        whole(first(extra, "reasoning_tokens", "reasoning_output_tokens")) or 0,
        whole(extra.get("cache_creation_input_tokens")) or 0,
        whole(table(extra.get("cache_creation")).get("ephemeral_1h_input_tokens")) or 0,
    )
    # Some writers of the first versions left the cached tokens out of the prompt's.
    return replace(usage, input=prompt + usage.cached) if usage.cached > prompt else usage


def tools_of(trajectory: Json) -> tuple[Tool, ...] | None:
    """Return the tools that the agent is said to have, if the trajectory lists them."""
    return MessageReader().tools(table(trajectory.get("agent")).get("tool_definitions"))


def model_of(step: Json, trajectory: Json) -> str | None:
    """Return a step's model, which is the agent's unless the step names another."""
    return (
        string(step.get("model_name") or table(trajectory.get("agent")).get("model_name")) or None
    )


def embedded(trajectory: Json) -> Iterator[Json]:
    """Yield a trajectory, and all that are embedded in it."""
    yield trajectory
    for child in tables(trajectory.get("subagent_trajectories")):
        yield from embedded(child)
