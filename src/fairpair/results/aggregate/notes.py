"""What a reader must know beside the headline."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from fairpair.analysis.checks.evidence import BYPASS_FIX, listed
from fairpair.analysis.checks.toolless import toolless_note
from fairpair.analysis.scores import EpisodeScore, ProbeResult
from fairpair.analysis.texts import quoted
from fairpair.analysis.timing import TOLERANCE
from fairpair.results.mode_checks import reworded_functions
from fairpair.results.summary import ModeSummary
from fairpair.results.tables import total
from fairpair.spec.cohort import Cohort
from fairpair.spec.manifest import Manifest, digest_of

_PROMPT_CHARACTERS = 80

ByMode = Mapping[str, Sequence[EpisodeScore]]


def differences(cohort: Cohort, modes: Mapping[str, ModeSummary], scores: ByMode) -> list[str]:
    """Return the settings, models and own tools in which a mode differs from the baseline."""

    def traits(mode: str) -> dict[str, str]:
        model, budget = cohort.model_for(mode), cohort.budget_for(mode)
        seen = {name for names in modes[mode].models.values() for name in names}
        found = {
            "models": listed(seen) or (model.name if model else "none"),
            "provider": (model and model.base_url and model.base_url.split("?")[0]) or "bundled",
            "model parameters": listed([f"{k} = {v}" for k, v in model.parameters.items()])
            if model
            else "",
            **{
                f"budget of {name.replace('_', ' ')}": f"{limit:,.10g}" if limit else "no limit"
                for name in ("seconds", "model_calls", "tokens")
                for limit in [getattr(budget, name)]
            },
        }
        found |= _settings(cohort, mode)
        if scores[mode]:
            own = {tool for score in scores[mode] for tool in score.own_tools}
            # The built-in planner's search only shows the pack, so it is no advantage.
            found["own tools"] = "" if cohort.modes[mode].agent == "planner" else listed(own)
            found["tool descriptions"] = _described(cohort, mode, scores[mode])
        return found

    compared = {mode: traits(mode) for mode in cohort.compared_modes}
    baseline, *others = compared or [""]
    return [
        f"{name.capitalize()}: {mode} has {ours or 'none'}; {baseline} has {theirs or 'none'}."
        for mode in others
        for name, ours in compared[mode].items()
        if (theirs := compared[baseline].get(name, ours)) != ours
    ]


def _settings(cohort: Cohort, name: str) -> dict[str, str]:
    mode, model = cohort.modes[name], cohort.model_for(name)
    found = {
        "prices": model.prices.written()[2:-2] if model and model.prices else "",
        "prompt": _shown(mode.prompt),
        "hidden tools": listed(mode.hidden_tools),
        "memory": "a memory of earlier episodes" if mode.memory == "allowed" else "",
        "service": f'restart = "{mode.service.restart}"' if mode.service else "",
        "sandbox": "one" if (cohort.sandbox if mode.sandbox is None else mode.sandbox) else "",
        # Values are left out, since they may be secret.
        "environment": listed([f"{key} ({digest_of(mode.env[key])[:4]})" for key in mode.env]),
    }
    # Modes of two shapes differ in these by design, so only those of one shape are compared.
    alike = {
        "program": shlex.join(mode.command) if mode.command else str(mode.agent),
        "files": listed([f"{key} from {path}" for key, path in mode.files.items()]),
        "worker prompt": _shown(mode.worker_prompt),
        "handoff rules": listed(
            [f"{k} = {v}" for k, v in mode.handoff.model_dump(exclude_defaults=True).items()]
        ),
    }
    return found | {f"{key} of a {mode.shape} mode": value for key, value in alike.items()}


def _described(cohort: Cohort, mode: str, scores: Sequence[EpisodeScore]) -> str:
    if not (file := cohort.modes[mode].tool_descriptions):
        return "the world's own"
    tools = {tool for score in scores for tool in score.described}
    return f"those of {file}, for {listed(tools) or 'no tool'}"


def _shown(prompt: str | None) -> str:
    if prompt is None:
        return "its agent's own"
    text = quoted(prompt, _PROMPT_CHARACTERS)
    return text if len(prompt) < _PROMPT_CHARACTERS - 8 else f"{text} ({digest_of(prompt)[:4]})"


def moved_limits(manifest: Manifest) -> Iterator[str]:
    """Yield a warning if the decision's limits are not those that the run began with."""
    if first := manifest.first_decision:
        now = manifest.cohort.decision.model_dump()
        moved = [
            f"{key} from {json.dumps(was)} to {json.dumps(now[key])}"
            for key, was in first.model_dump().items()
            if was != now[key]
        ]
        yield (
            f"The decision's limits were changed after the run began ({', '.join(moved)}). If "
            "they were chosen to suit its results, the stated error rates do not hold."
        )


def mode_notes(scores: ByMode, probe: ProbeResult | None) -> Iterator[str]:
    """Yield the warnings about each mode's evidence, such as calls with no usage."""
    drafts = {s.paraphrase_of or s.case: s.draft for own in scores.values() for s in own}
    if any(drafts.values()):
        yield (
            f"Drafts that nobody has reviewed make up {sum(drafts.values())} of the {len(drafts)} "
            "cases, so what they expect may be wrong. Review each, and delete its draft mark."
        )
    probes = probe.modes.items() if probe else ()
    warnings = [toolless_note(mode, [name]) for mode, found in probes for name in found.toolless]
    own_warnings = (text for own in scores.values() for score in own for text in score.warnings)
    yield from list(dict.fromkeys(chain(warnings, own_warnings)))[:10]
    yield from reworded_functions(scores)
    for mode, own in scores.items():
        of = f"of {len(own)} episodes"
        yield from _doubts(mode, own)
        if bypassed := sum(score.tax.bypassed for score in own):
            yield (
                f"{mode} bypassed the recorder in {bypassed} {of}: an agent made domain calls but "
                "no model call, so its tokens are unknown and its count of model calls is too low. "
                + BYPASS_FIX
            )
        seen = (s for s in own if s.shape != "script" and not s.tax.bypassed)
        if unasked := sum(score.tax.unasked_calls for score in seen):
            yield (
                f"In {mode}, no model reply asked for {unasked} of the domain calls. That is fine "
                "if the program makes them by itself. If an agent with a model URL of its own "
                "does, the tokens are too low."
            )
        if unknown := sum(s.tax.tokens is None and not s.tax.bypassed for s in own):
            yield f"{mode} has calls with no usage in {unknown} {of}, so its tokens are unknown."
        if untimed := sum(score.tax.seconds_withheld for score in own):
            yield (
                f"The seconds of {mode} are withheld in {untimed} {of}, because the machine was "
                f"too busy to measure them within {TOLERANCE:.0%}. Lower concurrency, or use a "
                "machine with more cores. Success, tokens and cost stand."
            )
        probed = probe.modes[mode].reach if probe and mode in probe.modes else ()
        blind = sum(any(row.sees_results is False for row in score.reach) for score in own)
        if blind or any(row.sees_results is False for row in probed):
            yield (
                f"In {mode}, an agent never saw its tool results "
                f"({f'{blind} {of}' if blind else 'in the probe'}): it stops after one round of "
                "calls. Let it go on, for example with a higher limit on tool iterations."
            )
        if other := sum(score.tax.other_requests for score in own):
            yield f"{mode} made {other} requests to other model routes; no tokens count for them."


def _doubts(mode: str, scores: Sequence[EpisodeScore]) -> Iterator[str]:
    """What may make a mode's passes or its spend read better than they are."""
    of = f"of {len(scores)} episodes"
    if any(score.may_remember for score in scores):
        yield (
            f"{mode} may remember earlier episodes, as its mode declares. Its results depend on "
            "their order, and its episodes are less independent than the intervals assume."
        )
    if replayed := [score for score in scores if score.tax.replays]:
        tokens = total([score.tax.replay_tokens for score in replayed])
        spent = "an unknown number of" if tokens is None else f"{tokens:,}"
        passes = sum(bool(score.second_try and score.outcome.success) for score in replayed)
        yield (
            f"{mode} was played again in {len(replayed)} {of}, and passed {passes} on a second "
            f"try. The attempts that do not count spent {spent} more tokens."
        )
    if cases := [score.case for score in scores if score.unsupported_answer]:
        yield (
            f"{mode} gave a right answer that no tool result supports in {len(cases)} {of} "
            f"({listed(set(cases), 5)}). It may have read the case file; sandbox = true hides it."
        )
    if shares := [share for score in scores if (share := score.outcome.ambiguous_percentage)]:
        yield (
            f"The judge gave {mode} a pass_percentage of {shares[0]:g}, which may mean "
            f"{shares[0]:g}% or {shares[0]:.0%}, so it is unknown in {len(shares)} {of}. "
            "Make the judge give 0 to 100."
        )
