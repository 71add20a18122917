"""What the gate finds and measures over a whole mode, or over a pair."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from fairpair.analysis import thresholds
from fairpair.analysis.checks.evidence import listed, most_telling
from fairpair.analysis.checks.functions import different_functions, different_results
from fairpair.analysis.checks.parity import REACHED
from fairpair.analysis.checks.shape import ROLES_FIX, roles_known, unattributed_limit
from fairpair.analysis.scores import (
    EpisodeScore,
    Finding,
    ModeProbe,
    ProbeResult,
    closes_gate,
)
from fairpair.results.checked import CheckedEpisode, checked_episodes
from fairpair.results.memory import remembered
from fairpair.spec.cohort import CHECKS

_NO_EVIDENCE = Finding(status="unknown", reason="No episode gave evidence.")
# These describe how a mode is wired, so what one episode shows holds for the others.
_OF_THE_MODE = ("tool_parity", "shape", "spawn_tolerant")


def proven_faults(scores: Sequence[EpisodeScore], probe: ProbeResult | None = None) -> list[str]:
    """Return the checks that these episodes prove to fail, whatever the rest of the run shows."""
    failed = {n for score in scores for n, found in score.checks.items() if closes_gate(n, found)}
    # One judge error is bad luck, and the run may lose a pair to it.
    always = all(score.checks.get("judged", _NO_EVIDENCE).status == "fail" for score in scores)
    if not (always and len({score.case for score in scores}) > 1):
        failed.discard("judged")
    first: dict[tuple[str, int], EpisodeScore] = {}
    for score in (score for score in scores if score.shape != "script"):
        differences = start_differences(first.setdefault((score.case, score.trial), score), score)
        if differences and thresholds.must_fail("start_differences", len(differences)):
            failed.add("same_start")
    if any(_undeclared_memory(scores, probe)) and thresholds.must_fail("remembers", 1):
        failed.add("same_start")
    return [name for name in CHECKS if name in failed]


def start_differences(one: EpisodeScore, other: EpisodeScore) -> list[Finding]:
    """Return a finding for each of stack, pack, state and user in which two episodes differ."""
    parts = (
        (one.fingerprint, other.fingerprint, "stacks", "Run both modes in one run, on one build."),
        (one.pack_digest, other.pack_digest, "packs", "Make the world list the same tools always."),
        (
            one.state_digest,
            other.state_digest,
            "states",
            "Make the reset undo everything, and keep clocks and random ids out of the digest.",
        ),
    )
    found = [
        Finding(
            status="fail",
            reason=f"The episodes began on different {what}: {ours[:32]} and {theirs[:32]}.",
            fix=fix,
            events=(0,),
        )
        for ours, theirs, what, fix in parts
        if ours is not None and theirs is not None and ours != theirs
    ]
    if one.user and other.user:
        users = (one.user.script, other.user.script), (one.user.model, other.user.model)
        if any(ours and theirs and ours != theirs for ours, theirs in users):
            reason = "The episodes had different users: another brief, script or model."
            fix = "Run both modes in one run, on the same cases."
            found.append(Finding(status="fail", reason=reason, fix=fix, events=(0,)))
    if one.functions and other.functions:
        differ = different_functions((one.mode, other.mode), one.functions, other.functions)
        found += filter(None, [differ or different_results(one.functions, other.functions)])
    return found


def reworded_functions(scores: Mapping[str, Sequence[EpisodeScore]]) -> Iterator[str]:
    """Yield a note on each mode whose functions are described unlike the baseline's."""
    users = {
        mode: {(s.case, s.trial): s for s in own if s.functions}
        for mode, own in scores.items()
        if own and own[0].shape != "script"
    }
    baseline, *others = users or [""]
    for mode in others:
        pairs = users[mode].keys() & users[baseline].keys()
        uses = ((users[mode][at].functions, users[baseline][at].functions) for at in pairs)
        if names := {n for one, other in uses if one and other for n in one.other_wording(other)}:
            yield (
                f"{mode} describes {listed(names)} to its model in other words than {baseline} "
                "does, so a difference may come from the descriptions."
            )


def check_modes(
    scores: Sequence[EpisodeScore], probe: ProbeResult | None, whole: bool
) -> list[CheckedEpisode]:
    """Measure each episode in the light of its mode. Shares are measured only in a `whole` run."""
    episodes = checked_episodes(
        (score, {name: score.checks.get(name, _NO_EVIDENCE) for name in CHECKS}) for score in scores
    )
    modes: dict[str, list[CheckedEpisode]] = defaultdict(list)
    for episode in episodes:
        modes[episode.score.mode].append(episode)
    for episode, leak in zip(episodes, _state_between_trials(scores), strict=True):
        if leak:
            episode.find("same_start", leak)
    for mode, own in modes.items():
        control = own[0].score.shape == "script"
        if not control:
            _share_evidence(own, (probe and probe.modes.get(mode)) or ModeProbe())
        for episode in own:
            episode.count_faults()
        if whole and not control:
            _measure_idleness(own)
            _measure_unattributed(own)
    for episode, proof in zip(episodes, _undeclared_memory(scores, probe), strict=True):
        episode.measure("same_start", "remembers", int(bool(proof)), proof or _NO_EVIDENCE)
    return episodes


def _state_between_trials(scores: Sequence[EpisodeScore]) -> Iterator[Finding | None]:
    """Each mode's kept process may gather the same state as the other's, so that pairs agree."""
    first: dict[tuple[str, str], EpisodeScore] = {}
    for score in scores:
        use = score.functions
        earlier = first.setdefault((score.case, score.mode), score).functions if use else None
        yield different_results(earlier, use) if earlier and use else None


def _undeclared_memory(
    scores: Sequence[EpisodeScore], probe: ProbeResult | None
) -> list[Finding | None]:
    proofs = zip(scores, remembered(scores, probe), strict=True)
    return [None if score.may_remember else proof for score, proof in proofs]


def _share_evidence(episodes: list[CheckedEpisode], probe: ModeProbe) -> None:
    """Give each episode what the mode's other episodes and the probe have shown."""
    rows = chain(probe.reach, (row for each in episodes for row in each.score.reach))
    seen = {name for row in rows for name in row.delivered or ()}
    for each in episodes:
        parity = each.checks["tool_parity"]
        if parity.status == "unknown" and parity.tools and seen.issuperset(parity.tools):
            each.find("tool_parity", REACHED)
    for name in _OF_THE_MODE:
        shown = chain([probe.checks.get(name)], (each.checks[name] for each in episodes))
        of_mode = most_telling(filter(None, shown))
        for each in episodes if of_mode.status != "unknown" else ():
            # The probe saw another path than an agent that goes round the recorder takes.
            if each.checks[name].status == "unknown" and not each.score.tax.bypassed:
                each.find(name, borrowed(of_mode))
    for name, found in probe.checks.items():
        for each in episodes if name in CHECKS and found.status == "fail" else ():
            own = each.checks[name]
            if own.status != "fail" or closes_gate(name, found) > closes_gate(name, own):
                each.find(name, borrowed(found))


def borrowed(finding: Finding) -> Finding:
    """Return another log's finding without its events, which mean nothing in this one."""
    return finding.model_copy(update={"events": ()}) if finding.events else finding


def _measure_idleness(episodes: list[CheckedEpisode]) -> None:
    counted = [
        each
        for each in episodes
        if each.score.needs_tools
        and not each.score.outcome.lost
        and each.score.ended != "world_error"
    ]
    idle = [each for each in counted if not each.score.tax.domain_calls]
    alone = [
        each
        for each in counted
        if each.score.shape == "planner"
        and not each.score.tax.workers
        and not each.score.tax.bypassed
    ]
    for column, group, did in (
        ("idle_share", idle, "made no domain call"),
        ("undelegated_share", alone, "started no worker"),
    ):
        for each in episodes:
            each.record(column, 0)
        if not group:
            continue
        blame, fix = _blame(group, group is alone)
        finding = Finding(
            status="fail",
            reason=f"It {did} in {len(group)} of {len(counted)} episodes that need tools, so it "
            f"did not run the benchmark. {blame}",
            fix=fix,
        )
        share = len(group) / len(counted)
        for each in group:
            each.measure("shape", column, share, finding)
        if thresholds.must_fail(column, share):
            return  # One cause, one name: of a mode that does nothing, delegation is unknown.


def _blame(episodes: list[CheckedEpisode], alone: bool) -> tuple[str, str]:
    faults = {n for each in episodes for n, found in each.checks.items() if closes_gate(n, found)}
    if faults := faults & {"tool_parity", "spawn_tolerant", "role_split", "unattended"}:
        return f"The wiring is to blame: see {listed(faults)}.", f"Fix {listed(faults)} first."
    cause = Counter(_cause(each.score, alone) for each in episodes).most_common(1)[0][0]
    scripted = all(each.score.scripted for each in episodes)
    return _CAUSES["scripted" if scripted and cause in _OF_THE_MODEL else cause]


def _cause(score: EpisodeScore, alone: bool) -> str:
    if not score.tax.model_calls or score.ended == "crash":
        return "start"
    if score.ended == "budget":
        return "budget"
    if alone:
        return "roles" if score.tax.unattributed_tokens or score.tax.spawns else "undelegated"
    if score.shape == "planner" and not score.tax.workers:
        return "undelegated"
    # A root that holds tools and delegates leaves the work to its workers.
    rows = [row for row in score.reach if row.role == "worker"] or score.reach
    if any(row.delivered for row in rows):
        return "model"
    return "unasked" if any(row.requested is not None for row in rows) else "tools"


_OF_THE_MODEL = ("unasked", "undelegated", "model")
_CAUSES = {
    "scripted": (
        "The scripted model could not drive this agent, which shows no fault in the agent.",
        "Go on with a real model in [model]. The scripted one needs a solution or an "
        "expected_tool in each case, and cannot drive every plan loop.",
    ),
    "start": (
        "The wiring is to blame: the agent crashed, or never asked its model anything.",
        "Read the agent's log at the end of one of these episodes.",
    ),
    "budget": ("The budget is to blame: it ran out first.", "Raise [budget]."),
    "roles": (
        "The wiring is to blame: it seems to delegate, but no model call is known as a worker's.",
        f"Read a spawn's result for an error. {ROLES_FIX}",
    ),
    "tools": (
        "The wiring is to blame: the agents that do the work were offered no domain tool.",
        "Give them the world's tools. Workers do not inherit the root's.",
    ),
    "unasked": (
        "The model is to blame: its spawns asked for no tool that exists.",
        "Use a stronger model, or a prompt that tells it to look up the tools' names first.",
    ),
    "undelegated": (
        "The model is to blame: it had the means to delegate and did not.",
        "Use a stronger model, or a prompt that tells it to delegate.",
    ),
    "model": (
        "The model is to blame: it was offered domain tools and made no valid call.",
        "Use a model and a chat template that can call tools, or a prompt that asks for them.",
    ),
}


def _measure_unattributed(episodes: list[CheckedEpisode]) -> None:
    total = sum(each.score.tax.tokens_at_least for each in episodes)
    if not total:
        return
    share = sum(each.score.tax.unattributed_tokens or 0 for each in episodes) / total
    limit, within = unattributed_limit(), roles_known()
    reason = f"{share:.1%} of its tokens have no role, and the limit is {100 * limit:g}%."
    for each in episodes:
        own, tokens = each.checks["role_split"], each.score.tax.unattributed_tokens
        if tokens is None or each.score.tax.bypassed:
            continue
        each.record("unattributed_share", 0)
        if tokens:
            fault = Finding(status="fail", reason=reason, fix=ROLES_FIX, events=own.events)
            each.measure("role_split", "unattributed_share", share, fault)
        if share <= limit and own.status != "fail" and own != within:
            each.find("role_split", within)
