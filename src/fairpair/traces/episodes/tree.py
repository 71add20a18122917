"""A trace's span tree, reduced to its model calls and tool calls, each counted once."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from fairpair.traces import conventions
from fairpair.traces.spans import BrokenTrace, Span, Trace


@dataclass(eq=False, slots=True)
class Scope:
    """An agent's span or a tool's, or the trace itself, with the calls made right inside it."""

    name: str = ""
    span: Span | None = None
    parent: "Scope | None" = None
    is_tool: bool = False
    in_tool: bool = False
    models: list[Span] = field(default_factory=list)
    holds_agent: bool = False
    holds_model: bool = False


@dataclass(slots=True)
class Tree:
    """The scopes of a trace, and the model calls that are not the agent's."""

    top: Span  # the longest span with no parent
    whole: bool  # whether `top` is the trace's real root, and ended
    scopes: list[Scope]  # parents first
    graders: list[Span]
    embeddings: list[Span]
    users: list[Span]  # a simulated user's calls


def tree_of(trace: Trace) -> Tree:
    """Sort a trace's spans into scopes. Raises BrokenTrace if they form a circle."""
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in trace.spans.values():
        children[span.parent if span.parent in trace.spans else None].append(span)
    if not children[None]:
        raise BrokenTrace("every span has a parent in it, so they form a circle")
    top = max(children[None], key=lambda span: (span.end or span.start) - span.start)
    ended = len(children[None]) == 1 and top.parent is None and top.end is not None
    tree = Tree(top, ended, [Scope()], [], [], [])
    wrapped: dict[Span, list[Span]] = defaultdict(list)
    # Each entry: a span, its scope, the model span around it, and whether a grader made it.
    pending: list[tuple[Span, Scope, Span | None, bool]] = [
        (span, tree.scopes[0], None, False) for span in children[None]
    ]
    for span, scope, around, grading in pending:
        kind = conventions.kind_of(span)
        grading |= kind == "grader"
        if grading:
            tree.graders += [span] * (kind == "model")
        elif kind == "embedding":
            tree.embeddings.append(span)
        elif kind == "user":
            tree.users.append(span)
        elif kind == "model":
            scope.models.append(span)
            if around:
                wrapped[around].append(span)
            around = span
        elif kind in ("tool", "agent"):
            scope, around = _entered(tree, scope, span, kind == "tool"), None
        pending += [(child, scope, around, grading) for child in children.get(span.id, ())]
    if len(pending) < len(trace.spans):
        raise BrokenTrace("some spans are their own ancestors")
    for scope in reversed(tree.scopes):
        scope.models = _innermost(scope.models, wrapped)
        scope.holds_model |= bool(scope.models)
        if scope.parent:
            scope.parent.holds_model |= scope.holds_model
            scope.parent.holds_agent |= scope.holds_agent or not scope.is_tool
    return tree


def _entered(tree: Tree, scope: Scope, span: Span, is_tool: bool) -> Scope:
    name = conventions.tool_name(span) if is_tool else conventions.agent_name(span)
    # A framework and a library under it may each open a span for the same agent or call.
    same = name == scope.name or (is_tool and bool(name) and scope.name.endswith(name))
    if scope.span and scope.is_tool == is_tool and same:
        return scope
    tree.scopes.append(Scope(name, span, scope, is_tool, is_tool or scope.in_tool))
    return tree.scopes[-1]


def _innermost(models: list[Span], wrapped: dict[Span, list[Span]]) -> list[Span]:
    """Keep the innermost span of each model call, with the attributes of the one around it."""
    outer = {inner[0]: span for span in models if len(inner := wrapped.get(span, [])) == 1}
    return [
        replace(span, attributes=outer[span].attributes | span.attributes)
        if span in outer
        else span
        for span in models
        if span not in wrapped
    ]
