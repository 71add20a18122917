"""The nodes of a LangGraph graph, as its agents."""

import re
from collections.abc import Collection, Sequence

from fairpair.providers.fields import table
from fairpair.traces.spans import Span, Trace
from fairpair.traces.values import decoded, first, text

_HOLDERS = ("", "metadata.", "langfuse.observation.metadata.", "traceloop.association.properties.")
# Middleware and hooks are nodes too, and serve the agent that they stand around.
_HOOK = re.compile(
    r".*\.(before|after)_(model|agent)|(pre|post)_model_hook|generate_structured_\w+"
)


def node_roles(trace: Trace, models: Sequence[Span], acting: Collection[Span]) -> dict[Span, str]:
    """Return a role for each of these model calls, in order of time, if nodes tell them all.

    The node that speaks first is the root and the others are workers, unless the first is the
    only one that acts: the others may then be checks, which the messages tell better.
    """
    paths: dict[Span, list[str]] = {}
    for span in models:
        if not (path := _path(span, trace)):
            return {}
        if not _HOOK.fullmatch(path[-1]):
            paths[span] = path
    depth = min(map(len, paths.values()), default=0)
    level = next((n for n in range(depth) if len({path[n] for path in paths.values()}) > 1), None)
    if level is None:
        return {}
    names = {span: path[level] for span, path in paths.items()}
    root = next(iter(names.values()))
    if {names[span] for span in acting if span in names} == {root}:
        return {}
    roles = {span: "root" if name == root else f"worker:{name}" for span, name in names.items()}
    return dict.fromkeys(models, "auxiliary") | roles


def _path(span: Span, trace: Trace) -> list[str]:
    """The node that a span ran in, after those of the graphs around it."""
    for _ in range(3):  # A client's own span has it only on the framework's span above.
        holder = table(decoded(span.attributes.get("metadata"))) | span.attributes
        for key in ("langgraph_checkpoint_ns", "langgraph_node"):
            if found := text(first(holder, *(prefix + key for prefix in _HOLDERS))):
                return [part.partition(":")[0] for part in found.split("|") if not part.isdigit()]
        span = trace.spans.get(span.parent or "", span)
    return []
