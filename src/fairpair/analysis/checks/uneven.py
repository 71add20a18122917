"""Workers that look the same and hold different tools, which may be a slip or a choice."""

from collections import defaultdict

from fairpair.analysis import texts
from fairpair.analysis.checks.spawns import can_search
from fairpair.analysis.team import Team
from fairpair.analysis.timeline import Timeline


def uneven_warnings(timeline: Timeline, team: Team) -> tuple[str, ...]:
    """Return a warning if one of several like workers lacks a tool, and no spawn chose that."""
    chosen = team.handed_tools
    alike: dict[tuple[str, str], list[set[str]]] = defaultdict(list)
    for worker in team.with_role("worker"):
        if worker.offered and worker.model_calls and not (worker in chosen or can_search(worker)):
            prompt = texts.text_of(worker.model_calls[0].request.messages, "system")
            alike[worker.name, texts.persona(prompt)].append(set(worker.offered))
    lacking = {
        name
        for (_, prompt), held in alike.items()
        for one in held
        for other in held
        if prompt and one < other
        for name in other - one
    }
    if not lacking:
        return ()
    return (
        f"In {timeline.started.mode}, some workers lack {texts.joined(sorted(lacking))}, which "
        "others with the same prompt hold. Unless your code chooses tools for each job, that is a "
        "wiring fault, and it counts against the planner.",
    )
