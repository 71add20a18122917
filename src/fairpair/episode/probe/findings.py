"""A mode's checks and notes, from the probe's episodes. Only a proven fault fails."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fairpair.analysis.checks.evidence import (
    bypassed,
    failed,
    listed,
    most_telling,
    passed,
    unknown,
)
from fairpair.analysis.checks.frameworks import advised
from fairpair.analysis.checks.functions import different_functions
from fairpair.analysis.checks.parity import nobody_equipped, tool_parity
from fairpair.analysis.checks.toolless import is_declared, planners, toolless, worker_name
from fairpair.analysis.conventions import acknowledges
from fairpair.analysis.function_use import function_use
from fairpair.analysis.names import by_server
from fairpair.analysis.scores import Finding, ModeProbe, ToolReach
from fairpair.analysis.team import Team
from fairpair.analysis.texts import worker_label, worker_names
from fairpair.episode.probe.driver import Driver
from fairpair.episode.probe.episode import ProbeEpisode
from fairpair.episode.probe.obstacles import last_error, never_asked, uncalled_tools, undriven
from fairpair.episode.probe.routes import UNKNOWN_TOOL
from fairpair.results.mode_checks import borrowed
from fairpair.spec.mode import Budget

_HELD_BACK = "The probe held back a reply that could have made the agent run a function."


def conclude(driver: Driver, episodes: Sequence[ProbeEpisode], budget: Budget) -> ModeProbe:
    """Return what the probe's episodes show of one mode, which has that budget in a run."""
    checks = {
        name: most_telling(episode.checks[name] for episode in episodes)
        for name in ("tool_parity", "shape", "spawn_tolerant", "role_split", "unattended")
    }
    checks["tool_parity"] = _tool_parity(driver, episodes)
    checks["spawn_tolerant"] = _spawn_tolerant(driver, episodes, checks["spawn_tolerant"])
    if driver.held_back:  # A spawn that was never sent proves nothing.
        checks = dict.fromkeys(checks, unknown(_HELD_BACK, "The episodes will show it."))
        return ModeProbe(checks=checks, reach=_reach(episodes))
    blocked = _bypass(episodes) or never_asked(episodes[0], budget) or undriven(driver, episodes)
    if blocked and not any(episode.timeline.model_calls for episode in episodes):
        checks = dict.fromkeys(checks, unknown("No model call was seen."))
    doubted = checks["tool_parity"].status == "unknown" and not _bypass(episodes)
    unequipped = doubted and nobody_equipped(episodes[0].timeline, _together(episodes))
    if unequipped:
        also = f" {blocked.reason}" if blocked else ""
        fix = f" {blocked.fix}" if blocked and driver.mode.delegation != "code" else ""
        found = unknown(unequipped.reason + also, unequipped.fix + fix, unequipped.tools)
        checks["tool_parity"] = advised(found, episodes[0].framework)
    elif blocked and checks["tool_parity"].status == "unknown":
        checks["tool_parity"] = blocked.model_copy(update={"tools": checks["tool_parity"].tools})
    notes = list(_notes(driver, episodes))
    bare = [] if unequipped or checks["tool_parity"].status == "fail" else _undeclared(episodes)
    if bare:
        framework = episodes[0].framework
        fix = f" {framework.advice}" if framework else ""
        notes.append(f"{worker_names(bare)} cannot act without the world's tools.{fix}")
    return ModeProbe(
        checks={name: borrowed(found) for name, found in checks.items()},
        reach=_reach(episodes),
        notes=tuple(notes),
        toolless=tuple(bare),
        functions=function_use(*(episode.timeline for episode in episodes)),
    )


def side_by_side(modes: Mapping[str, ModeProbe]) -> dict[str, ModeProbe]:
    """Return the modes, with a fault in each whose functions are not those of the first."""
    (first, baseline), *others = modes.items()
    found = dict(modes)
    for name, mode in others:
        ours, theirs = baseline.functions, mode.functions
        if ours and theirs and (fault := different_functions((first, name), ours, theirs)):
            found[name] = mode.model_copy(update={"checks": mode.checks | {"same_start": fault}})
    return found


def _together(episodes: Sequence[ProbeEpisode]) -> Team:
    """Each episode's calls were judged in that episode; this says only who holds what."""
    holders = [
        replace(agent, asks=[], name=worker_name(agent, episode.team))
        for episode in episodes
        for agent in episode.team.agents
    ]
    return Team(holders, [])


def _tool_parity(driver: Driver, episodes: Sequence[ProbeEpisode]) -> Finding:
    everyone = _every_worker_seen(driver, episodes)
    together = tool_parity(episodes[0].timeline, _together(episodes), everyone)
    found = [episode.checks["tool_parity"] for episode in episodes]
    direct = [finding for finding in found if finding.status == "fail"]
    if faults := [*direct, *_lost_results(episodes)] or [together] * (together.status == "fail"):
        fault = _with_hint(_naming_all(faults, episodes), driver, episodes)
        return advised(fault, episodes[0].framework)
    if bypass := _bypass(episodes):
        return bypass
    best = most_telling([together, *found])
    if episodes[0].timeline.started.calls_seen_in == "messages" and best.status == "pass":
        return passed(f"{best.reason} The probe runs no function, so only episodes show results.")
    return _unshown(episodes) or best if best.status == "pass" else best


def _unshown(episodes: Sequence[ProbeEpisode]) -> Finding | None:
    """A pass must not stand above a row that says `unknown`."""
    rows = [row for row in _reach(episodes) if row.role in ("root", "worker")]
    if not any(row.callable for row in rows):
        reason = "The tools were offered, but the probe saw no call's result come back."
    elif doubted := [r for r in rows if r.delivered != () and not r.callable]:
        names = {worker_label(row.name) if row.name else row.agent for row in doubted}
        reason = f"The probe saw no result come back to {listed(names)}."
    else:
        return None
    return unknown(reason, "The episodes will show it.")


def _every_worker_seen(driver: Driver, episodes: Sequence[ProbeEpisode]) -> bool:
    routes = [route for route in driver.routes.values() if not route.only_concludes]
    if not routes or not all(route.exhausted for route in routes):
        return False
    if not driver.mode.known_spawn_tools and uncalled_tools(driver, episodes):
        return False
    if any(episode.team.with_role("unattributed") for episode in episodes):
        return False
    # Code may go on to further workers after those that were asked for.
    return driver.mode.delegation != "code" or all(
        episode.timeline.ended.reason == "finished" for episode in episodes
    )


def _lost_results(episodes: Sequence[ProbeEpisode]) -> list[Finding]:
    return [
        failed(
            f"Results do not come back: {agent.label}'s call of {ask.tool} reached the "
            f"world, and its model was then shown {(ask.result or '')[:200]!r} instead.",
            "Put each tool's result into the next model request.",
            tools=[ask.tool or ask.call.name],
        )
        for episode in episodes
        for agent, ask in episode.lost_results()
    ]


def _undeclared(episodes: Sequence[ProbeEpisode]) -> list[str]:
    """Workers with no domain tool. One start may show a router that another leaves idle."""
    names = {name for e in episodes for name in toolless(e.timeline, e.team)}
    names -= {name for episode in episodes for name in planners(episode.team)}
    return sorted(name for name in names if not is_declared(name, episodes[0].timeline))


def _naming_all(faults: Sequence[Finding], episodes: Sequence[ProbeEpisode]) -> Finding:
    """The first fault, with every tool that any fault puts out of reach."""
    rows = [row for row in _rows(episodes) if row.callable is False]
    tools = {name for fault in faults for name in fault.tools}
    tools |= {name for row in rows for name in row.delivered or ()}
    more = tools - set(faults[0].tools)
    also = f" Also out of reach: {by_server(more, episodes[0].timeline.pack)}." if more else ""
    reason = faults[0].reason + also
    return faults[0].model_copy(update={"reason": reason, "tools": tuple(sorted(tools))})


def _with_hint(fault: Finding, driver: Driver, episodes: Sequence[ProbeEpisode]) -> Finding:
    """The fault stands on what the cohort says about spawns, so say how that could be wrong."""
    rows = _rows(episodes)
    hint = ""
    if any(row.requested and row.delivered == () for row in rows):
        if driver.mode.command and not driver.mode.spawn_args:
            hint = " If your spawn knows the tools by other names, give those in spawn_args."
    elif not any(row.requested or row.callable is False for row in rows) and driver.routes:
        others = uncalled_tools(driver, episodes)
        hint = f" If {listed(others)} can start workers, add to spawn_tools." if others else ""
    return fault.model_copy(update={"fix": fault.fix + hint})


def _spawn_tolerant(driver: Driver, episodes: Sequence[ProbeEpisode], found: Finding) -> Finding:
    routes = [route for route in driver.routes.values() if route.list_key]
    tried = [attempt for attempt in driver.attempts if attempt.kind == "unknown" and attempt.sent]
    if tried and all(attempt.reached for attempt in tried):
        # A refusal before the retry had another cause, such as a limit on workers.
        shown = [episode.checks["spawn_tolerant"] for episode in episodes]
        found = next((finding for finding in shown if finding.status == "pass"), found)
    for attempt in tried:
        # The same spawn started a worker without that name, and this one failed twice or first.
        if not attempt.reached and not acknowledges(attempt.result):
            ended = episodes[-1].timeline.ended
            if found.status != "fail" and (attempt.result is not None or ended.reason == "crash"):
                said = ended.detail if attempt.result is None else attempt.result
                return failed(
                    f"{attempt.route.tool.name} started a worker, but none once its list of "
                    f"tools also held {UNKNOWN_TOOL}: {said[:200]}",
                    "Make the spawn drop names that it does not know, and start the worker.",
                )
    if found.status == "unknown" and routes and all(d.lists_only_known_names for d in routes):
        return Finding(status="n/a", reason="The spawn's schema allows only known tools.")
    return found


def _reach(episodes: Sequence[ProbeEpisode]) -> tuple[ToolReach, ...]:
    """Each distinct row once, with the workers numbered across the episodes."""
    distinct: dict[str, ToolReach] = {}
    # A worker that is handed a list of tools has whatever name the probe made up.
    found = [
        r if r.requested is None else r.model_copy(update={"name": ""}) for r in _rows(episodes)
    ]
    shown = {(row.role, row.name, row.delivered) for row in found if row.callable}
    for row in found:
        # An agent that has shown its tools to work is not asked again.
        if row.callable is not None or (row.role, row.name, row.delivered) not in shown:
            distinct.setdefault(row.model_dump_json(exclude={"agent", "evidence"}), row)
    rows, number = [], 0
    for row in sorted(distinct.values(), key=lambda row: row.role != "root"):
        number += (numbered := bool(re.match(r"worker \d+", row.agent)))
        rows.append(row.model_copy(update={"agent": f"worker {number}"}) if numbered else row)
    return tuple(rows)


def _rows(episodes: Sequence[ProbeEpisode]) -> list[ToolReach]:
    return [row for episode in episodes for row in episode.reach]


def _bypass(episodes: Sequence[ProbeEpisode]) -> Finding | None:
    return next(filter(None, (bypassed(episode.team) for episode in episodes)), None)


def _notes(driver: Driver, episodes: Sequence[ProbeEpisode]) -> Iterator[str]:
    rows, framework = _rows(episodes), episodes[0].framework
    if any(row.sees_results is False for row in rows):
        fix = (framework and framework.blind_fix) or "Let it go on after a round of tool calls."
        yield f"an agent stopped after its tool call and never saw the result. {fix}"
    held = {name for row in rows if row.role == "worker" for name in row.delivered or ()}
    own = {name for row in rows if row.role == "root" for name in row.delivered or ()} - held
    if held and own:
        named = by_server(own, episodes[0].timeline.pack)
        yield f"only the root holds {named}, so no worker can do that part."
    used = [given for route in driver.routes.values() for given in route.tables]
    for given in driver.mode.spawn_args:
        if given not in used and driver.routes:
            yield f"no spawn tool takes the spawn_args {listed(given)}, so they were not used."
    undeclared = driver.mode.shape == "planner" and not driver.mode.known_spawn_tools
    if undeclared and (others := uncalled_tools(driver, episodes)):
        yield f"the probe did not call {listed(others)}. If any starts a worker, set spawn_tools."
    ended = episodes[-1].timeline.ended
    provoked = any(attempt.kind != "sure" and not attempt.reached for attempt in driver.attempts)
    if episodes[-1].timeline.model_calls and ended.reason == "crash" and not provoked:
        yield f"the agent crashed under the probe: {last_error(ended)}"
