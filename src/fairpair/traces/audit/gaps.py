"""What a trace leaves unknown, and what to record next time."""

from collections import Counter

from fairpair.analysis.metrics import METRICS
from fairpair.analysis.scores import Axes, EpisodeScore, Failure
from fairpair.traces.episodes import TracedEpisode

GAPS = {
    "usage": "Some model calls have no token counts, so tokens are unknown. Record "
    "gen_ai.usage.input_tokens and gen_ai.usage.output_tokens, also for streams.",
    "final_usage": "Some token counts are incomplete, as when a reply was logged before it was "
    "over. Tokens and cost are then known only as lower bounds.",
    "cache": "Cached tokens were not counted, so they are unknown, and a cost by list prices is as "
    "if none were cached. Record gen_ai.usage.cache_read.input_tokens.",
    "calls": "Tokens were recorded for several calls together, so the peak prompt is unknown.",
    "messages": "Messages were not recorded, so roles come from the nesting of spans, and "
    "handoffs, axes and most classes are unknown. Record gen_ai.input.messages and "
    "gen_ai.output.messages.",
    "arguments": "Tool calls have no arguments, so repeats, axes and most classes are unknown. "
    "Record gen_ai.tool.call.arguments and gen_ai.tool.call.result.",
    "tools": "The tools that each request offered are unknown. Record gen_ai.tool.definitions.",
    "tool_calls": "The model asked for tools, but no span shows them running, so no domain call "
    "is counted. Record an execute_tool span for each call.",
    "verdict": "No judge's verdict was found, so success and the failure class are unknown. "
    "Record a score named success, or name yours with --success-by.",
    "mode": "No attribute names the mode, so it is named after the shape that was seen, and a "
    "planner that never delegates may pass for a single agent. Record fairpair.mode, or use "
    "--mode-by.",
    "pack": "The world's tools were not recorded. The pack is taken to be what the single agent "
    "was offered, and what another mode called. Leave agents' own tools out with --own-tools.",
}
# Formats whose content the user chooses, so that advice on what to record can be followed.
_INSTRUMENTED = {"otlp", "langfuse", "phoenix", "jaeger", "mlflow", "langsmith", "inspect"}
# Classes that rest on how an episode ended and on which calls were made, not on any text.
_WITHOUT_TEXT = (
    "provider_error",
    "missing_tools",
    "zero_tool_worker",
    "no_delegation",
    "budget_no_eval",
    "agent_crash",
)
_UNCLASSIFIED = Failure(
    name="unclassified", layer="agent", reason="The trace holds too little to say why it failed."
)


def gaps_of(episode: TracedEpisode, score: EpisodeScore) -> list[str]:
    """Return the keys of `GAPS` that apply to an episode."""
    calls = episode.calls
    if calls is None:
        return []
    found = {
        "usage": score.tax.tokens is None,
        "final_usage": bool(calls.in_part),
        "cache": calls.lacks_cache,
        "calls": calls.trace.summed,
        "messages": not calls.has_messages,
        "arguments": not calls.has_arguments,
        "tools": any(exchange.tools is None for exchange in calls.exchanges),
        "verdict": score.outcome.success is None,
    }
    return [gap for gap in GAPS if found.get(gap) or gap in episode.outline.gaps]


def gap_notes(lacking: Counter[tuple[str, str]], episodes: int) -> list[str]:
    """Return a note for each gap, given how many episodes of each format have it."""
    notes = []
    for gap, note in GAPS.items():
        if counts := {source: n for (each, source), n in lacking.items() if each == gap}:
            said = note if counts.keys() & _INSTRUMENTED else note.partition(" Record ")[0]
            notes.append(f"In {sum(counts.values()):,} of {episodes:,} traces: {said}")
    return notes


def without_guesses(score: EpisodeScore, gaps: list[str]) -> EpisodeScore:
    """Return the score without what scoring concluded by reading missing text as empty."""
    if "final_usage" in gaps:
        spent = (name for name in METRICS if name.endswith(("tokens", "cost")))
        score.tax = score.tax.model_copy(
            update={name: None for name in spent if getattr(score.tax, name)}
        )
    if "cache" in gaps:
        cache = dict.fromkeys(("cached_tokens", "cache_write_tokens"))
        rows = tuple(row.model_copy(update=cache) for row in score.tax.by_model)
        score.tax = score.tax.model_copy(update=cache | {"by_model": rows})
    if "calls" in gaps:
        peaks = dict.fromkeys(("root_peak_prompt", "worker_peak_prompt"))
        score = score.model_copy(update={"tax": score.tax.model_copy(update=peaks)})
    if not {"messages", "arguments", "tool_calls"} & set(gaps):
        return score
    unknown = ["repeated_tokens"]
    if "messages" in gaps:
        unknown += ["handoff_bytes", "handoff_bytes_down", "handoff_bytes_up", "handoff_tokens"]
    if "tool_calls" in gaps:
        unknown.append("mutations")
    failures = tuple(
        failure
        for failure in score.failures
        if failure.name in _WITHOUT_TEXT
        and not ("tool_calls" in gaps and failure.name == "zero_tool_worker")
    )
    repeats = {"repeated_calls": 0} if "arguments" in gaps else {}
    return score.model_copy(
        update={
            "tax": score.tax.model_copy(update=dict.fromkeys(unknown) | repeats),
            "axes": Axes(),
            "reach": tuple(row.model_copy(update={"sees_results": None}) for row in score.reach),
            "failures": failures or (_UNCLASSIFIED,) * bool(score.failures),
            "needs_tools": score.needs_tools and "tool_calls" not in gaps,
        }
    )
