"""Why the probe could not drive a mode, with advice that fits what the mode already sets."""

import re
from collections.abc import Sequence

from fairpair.analysis.checks.evidence import BYPASS_FIX, failed, listed, unknown
from fairpair.analysis.conventions import ends_run
from fairpair.analysis.scores import Finding
from fairpair.episode.probe.driver import Driver
from fairpair.episode.probe.episode import ProbeEpisode
from fairpair.events import Ended
from fairpair.spec.mode import Budget

_QUOTED = 300
_ERROR_LINE = re.compile(r"^[ |]*([\w.]*(?:Error|Exception): .*)", re.MULTILINE)


def never_asked(episode: ProbeEpisode, budget: Budget) -> Finding | None:
    """Return why the agent made no model call. It fails if every episode would end that way."""
    timeline, ended = episode.timeline, episode.timeline.ended
    if timeline.model_calls:
        return None
    if ended.reason == "budget" or ended.detail.startswith("no request in its start-up time"):
        # Once it has connected, an episode's own time runs.
        short = ended.reason == "budget" and budget.seconds <= (ended.seconds or 0)
        key = "seconds" if short else "startup_seconds"
        reason = f"The agent made no model call within {key} = {getattr(budget, key):g}."
        fix = f"Raise [budget] {key}, or find what it waits for."
        # A run would give an agent that has connected more time than the probe does.
        return failed(reason, fix) if short or ended.reason == "crash" else unknown(reason, fix)
    if ended.reason == "crash" and not timeline.domain_calls:
        return failed(
            f"The agent crashed before its first model call: {last_error(ended)}",
            "Run its command in the cohort's folder, and mend that error.",
        )
    return unknown(
        f"The agent made no model call: {last_error(ended) or 'it exited with code 0'}",
        f"Check that its command runs. {BYPASS_FIX}",
    )


def undriven(driver: Driver, episodes: Sequence[ProbeEpisode]) -> Finding | None:
    """Return why a planner's workers could not be started, if some could not."""
    if driver.mode.shape != "planner":
        return None
    if not driver.routes:
        return _no_route(driver, episodes)
    for route in driver.routes.values():
        if route.attempts and not any(attempt.reached for attempt in route.attempts):
            results = (attempt.result for attempt in route.attempts if attempt.result)
            said = next(results, episodes[-1].timeline.ended.detail)[:_QUOTED]
            return unknown(
                f"{route.tool.name or 'The answer to its plan or selector'} started no worker"
                + (f": {said}" if said else "."),
                "Correct the values in spawn_args."
                if route.tables
                else "Give spawn_args, a table of arguments for each worker.",
            )
    return None


def uncalled_tools(driver: Driver, episodes: Sequence[ProbeEpisode]) -> set[str]:
    """Return the agents' own tools that could start a worker, and that were left alone."""
    agents = (agent for episode in episodes for agent in episode.team.agents)
    own = {name for agent in agents for name in agent.own_tools - agent.spawn_tools}
    framework = episodes[0].framework
    known = {route.tool.name for route in driver.routes.values()}
    known.update(framework.built_in if framework else ())
    return {name for name in own - known if not ends_run(name)}


def last_error(ended: Ended) -> str:
    """Return the error that ended an agent, which need not be its traceback's last line."""
    named: list[str] = _ERROR_LINE.findall(ended.log)
    return (named[-1] if named else ended.detail or ended.log[-_QUOTED:])[:_QUOTED]


def _no_route(driver: Driver, episodes: Sequence[ProbeEpisode]) -> Finding:
    if driver.mode.delegation == "code":
        reason = "The probe found no output schema or list of speakers, so it chose no worker."
        return unknown(reason, "The episodes will supply the evidence.")
    declared, others = listed(driver.mode.known_spawn_tools), uncalled_tools(driver, episodes)
    fix = "Correct the names in spawn_tools" if declared else "Name its spawn tools in spawn_tools"
    return unknown(
        f"No agent was offered {declared or 'a usual spawn tool'}."
        + (f" Candidates: {listed(others)}." if others else ""),
        f'{fix}, or set delegation = "code" if its own code starts the workers.',
    )
