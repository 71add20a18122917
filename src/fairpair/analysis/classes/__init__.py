"""Failure classes. Each is a function of its own name, with one line in `CLASSES`."""

from collections.abc import Callable, Iterable
from dataclasses import asdict

from fairpair.analysis.classes import agent, answers, choice, faults, orchestration
from fairpair.analysis.classes.evidence import Evidence, Sign
from fairpair.analysis.provider_faults import is_interrupted, model_failures
from fairpair.analysis.scores import Failure, Layer

# The primary class is the first that applies.
CLASSES: dict[Layer, tuple[Callable[[Evidence], Sign | None], ...]] = {
    "infrastructure": (faults.provider_error, faults.user_error, faults.judge_error),
    "world": (faults.world_error, faults.pii_poison),
    "wiring": (faults.missing_tools, faults.spawn_hard_fail),
    "orchestration": (
        orchestration.clarifying_question,
        orchestration.assistant_asks_clarification,
        orchestration.lost_user_message,
        orchestration.zero_tool_worker,
        orchestration.no_delegation,
        orchestration.omitted_tool,
        orchestration.handoff_loss,
        orchestration.budget_no_eval,
        orchestration.agent_crash,
        orchestration.turn_limit,
    ),
    "agent": (
        agent.auth_loop,
        agent.repeat_loop,
        answers.hallucinated_success,
        choice.api_discovery,
        choice.look_alike_tool,
        agent.wrong_arguments,
        agent.partial_completion,
        agent.collateral_damage,
        agent.trap_call,
        agent.extra_write,
        agent.missing_write,
        answers.wrong_answer,
        choice.wrong_tool,
        answers.no_attempt,
    ),
}
LAYERS: dict[str, Layer] = {
    **{rule.__name__: layer for layer, rules in CLASSES.items() for rule in rules},
    "unclassified": "agent",
}


def classify(evidence: Evidence, extra: Iterable[Failure] = ()) -> tuple[Failure, ...]:
    """Return every class that applies, the primary one first."""
    signs = {rule.__name__: rule(evidence) for rules in CLASSES.values() for rule in rules}
    signs["unclassified"] = agent.unclassified(evidence)
    found = [Failure(name=n, layer=LAYERS[n], **asdict(sign)) for n, sign in signs.items() if sign]
    if is_interrupted(evidence.facts):
        return (found[0],)  # What it had not done yet is no failure of the agent's.
    if signs["user_error"]:
        return tuple(failure for failure in found if failure.name == "user_error")
    first, *rest = ranked([*extra, *found], len(evidence.facts.calls))
    return _with_model_failure(first, evidence), *rest


def _with_model_failure(failure: Failure, evidence: Evidence) -> Failure:
    """A cut or unparsed reply shows as many classes, so the primary one tells of it."""
    found = list(model_failures(evidence.facts.timeline))
    if not found or failure.layer == "infrastructure":
        return failure
    reason, fix, event = found[-1]
    more = {
        "reason": f"{failure.reason} {reason}",
        "fix": f"{fix} {failure.fix}".strip(),
        "events": tuple(dict.fromkeys((*failure.events, event))),
    }
    return failure.model_copy(update=more)


def ranked(failures: Iterable[Failure], domain_calls: int) -> tuple[Failure, ...]:
    """Return the failures in order, with `unclassified` only where no other can be primary."""
    layers, names = list(CLASSES), list(LAYERS)

    def rank(failure: Failure) -> tuple[int, int]:
        # After real work, a false claim is how most failures end, and not why they failed.
        if failure.name == "hallucinated_success" and domain_calls:
            return len(layers), 0
        # A user's class knows the domain, so it leads its layer.
        place = names.index(failure.name) if failure.name in LAYERS else -1
        return layers.index(failure.layer), place

    first, *rest = sorted(failures, key=rank)
    return first, *(failure for failure in rest if failure.name != "unclassified")
