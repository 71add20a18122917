"""What a run comes to, in sentences that every format shares."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairpair.analysis.checks.parity import EQUIP_FIX
from fairpair.analysis.checks.toolless import toolless_note
from fairpair.analysis.scores import ProbeResult
from fairpair.report import figures
from fairpair.report.table import Tone
from fairpair.results.summary import PROVIDER_STOP, Comparison, ModeSummary, PairId, Summary

SCRIPTED = "Scripted model: these figures test the harness and say nothing about a real model."
MODEL_JUDGED = "Model-judged: success is a model's opinion by a rubric, and no end state proves it."

_VERDICTS: dict[str, tuple[str, Tone]] = {
    "better": ("{mode} succeeds more often than {baseline}, and {tax}.", "good"),
    "worse": ("{mode} succeeds less often than {baseline}, and {tax}.", "bad"),
    "inconclusive": ("This run cannot tell whether {mode} beats {baseline}; {mode} {tax}.", "warn"),
}
_DECISIONS: dict[str, Tone] = {"ship": "good", "keep": "bad", "undecided": "warn"}
_EARLY_STOPS = {
    "probe": "The probe proved a wiring fault, so the run stopped before it spent a token.",
    "canary": "The canary cases proved a wiring fault, so the other cases did not run.",
}


@dataclass(frozen=True, slots=True)
class Headline:
    """A result as a short label, a sentence, a line of detail and what to do next."""

    label: str
    tone: Tone
    sentence: str
    detail: str = ""
    next_step: str = ""

    @property
    def names_label(self) -> bool:
        """Whether the sentence begins with the label, as a decision's does."""
        return self.sentence.lower().startswith(self.label)

    @property
    def parts(self) -> tuple[str, str]:
        """The sentence up to its figures, and its figures."""
        claim, colon, rest = self.sentence.partition(": ")
        return claim + colon.strip(), rest

    @property
    def advice(self) -> tuple[str, str]:
        """The next step's words, and the command that ends it, which a reader will copy."""
        words, *command = re.split(r"(?<=:) (?=fairpair )", self.next_step, maxsplit=1)
        return words, "".join(command)


def withheld(summary: Summary) -> bool:
    """Whether nothing may set one mode against another: the gate is closed, or the run partial."""
    return not summary.gate.open or bool(summary.stopped)


def shown_comparisons(summary: Summary) -> list[Comparison]:
    """Return the comparisons to show: none if they are withheld, whatever the summary holds."""
    return [] if withheld(summary) else summary.comparisons


def leading_comparisons(summary: Summary) -> list[Comparison]:
    """Return the comparisons that a team acts on, those of planners first. A twin is none."""
    twins = {control.mode for control in summary.controls if control.kind == "twin"}
    shown = [c for c in shown_comparisons(summary) if c.mode not in twins]
    return sorted(shown, key=lambda c: summary.modes[c.mode].shape != "planner")


def shown_modes(summary: Summary) -> dict[str, ModeSummary]:
    """Return the modes to show side by side: no control, and none if they are withheld."""
    modes = {} if withheld(summary) else summary.modes
    return {name: mode for name, mode in modes.items() if mode.shape != "script"}


def spend_basis(summary: Summary) -> str:
    """Return `cost` if the money of every shown mode is known, and otherwise `tokens`."""
    costs = [mode.cost for mode in shown_modes(summary).values()]
    return "cost" if any(costs) and None not in costs else "tokens"


def labelled(title: str, summary: Summary) -> str:
    """Return the title, marked if the run's model was scripted or a model was its judge."""
    return marked(title, summary.scripted, summary.model_judged)


def marked(text: str, scripted: bool, model_judged: bool) -> str:
    """Return the text with those of the two labels that apply."""
    marks = ["scripted"] * scripted + ["model-judged"] * model_judged
    return f"{text} ({', '.join(marks)})" if marks else text


def passed(mode: ModeSummary) -> str:
    """Say how many episodes passed, so that those with no verdict do not read as failures."""
    if not mode.successes and mode.unjudged and mode.unjudged == mode.episodes:
        return f"an {figures.UNKNOWN} number of {mode.episodes:,}"
    return f"{'at least ' if mode.unjudged else ''}{mode.successes:,} of {mode.episodes:,}"


def headlines(summary: Summary) -> list[Headline]:
    """Return a decision for each comparison, or one headline that says why there is none."""
    if summary.stopped == PROVIDER_STOP:
        sentence = "The provider refused to go on, so nothing is compared yet."
        return [Headline("stopped", "warn", sentence)]
    if not summary.gate.open:
        failed = figures.listed(summary.gate.failed_checks)
        sentence = "This run was not shown to be fair, so the comparison is withheld."
        return [Headline("gate closed", "bad", sentence, failed and f"Closed by {failed}.")]
    if comparisons := leading_comparisons(summary):
        return [decision(comparison, summary) for comparison in comparisons]
    if summary.stopped:
        sentence = "The run is not complete, so nothing is compared."
        return [Headline("stopped", "warn", sentence, _spent_so_far(summary))]
    if summary.controls:
        return [Headline("control", "quiet", "This run measures noise alone, and decides nothing.")]
    modes = shown_modes(summary) or summary.modes
    if len(modes) != 1:
        return [Headline("no comparison", "quiet", "This run has no pairs to compare.")]
    ((name, mode),) = modes.items()
    sentence = f"{name} passed {passed(mode)} episodes{' (model-judged)' * summary.model_judged}."
    return [Headline("one mode", "quiet", sentence, "Add a mode to get a comparison.")]


def _spent_so_far(summary: Summary) -> str:
    modes = summary.modes.values()
    episodes = figures.count(sum(mode.episodes for mode in modes), "episode")
    tokens = sum(mode.tokens or mode.tokens_at_least for mode in modes)
    least = "at least " * any(mode.tokens is None for mode in modes)
    costs = [mode.cost for mode in modes if mode.episodes and mode.shape != "script"]
    cost = sum(filter(None, costs)) if None not in costs else 0
    money = f", at a cost of {figures.number(cost)}" if cost else ""
    return f"All modes together have played {episodes} on {least}{tokens:,} tokens{money}."


def of_probe(probe: ProbeResult) -> Headline:
    """Return a probe's headline, which names what it could not prove."""
    if probe.verdict == "failed":
        sentence = f"A run would stop here, on {figures.listed(probe.failed_checks)}."
        return Headline("failed", "bad", sentence)
    if probe.verdict == "unproven":
        where = figures.listed([name for name, mode in probe.modes.items() if not mode.proven])
        where = where or "any mode"
        sentence = f"The probe found no fault, but could not prove the wiring of {where}."
        notes = [toolless_note(name, m.toolless) for name, m in probe.modes.items() if m.toolless]
        detail = " ".join(notes) or "A run's episodes would have to show it."
        fixes = (found.fix for mode in probe.modes.values() for found in mode.checks.values())
        likely = next((fix for fix in fixes if fix.startswith(EQUIP_FIX)), "")
        return Headline("unproven", "warn", sentence, detail, likely)
    rows = (row for mode in probe.modes.values() for row in mode.reach)
    bare = any(row.role == "worker" and row.delivered == () for row in rows)
    detail = "Workers with no tools only start others, or are in toolless_workers." if bare else ""
    sentence = "In every mode, the agents that do the work get their tools and can call them."
    if any(mode.functions for mode in probe.modes.values()):
        sentence = "In every mode, the agents that do the work get their functions. None was run."
    return Headline("passed", "good", sentence, detail)


def decision(comparison: Comparison, summary: Summary) -> Headline:
    """Return a comparison's decision, or its verdict if it was scored before there were any."""
    if choice := comparison.decision:
        return Headline(choice, _DECISIONS[choice], comparison.reason, "", comparison.next_step)
    rescore = f"fairpair report {shlex.quote(summary.run)} --rescore"
    return replace(verdict(comparison), next_step=f"Score it again for a decision: {rescore}")


def findings(summary: Summary) -> list[str]:
    """Return the sentences that qualify the decisions: the look, frontier and controls."""
    if withheld(summary):
        return []
    parts = summary.look, summary.frontier, *summary.controls, summary.no_action
    return [part.sentence for part in parts if part and part.sentence]


def verdict(comparison: Comparison) -> Headline:
    """Return a comparison's headline, with its ratios of tokens and of money."""
    template, tone = _VERDICTS[comparison.verdict]
    ratio, cost, spent = comparison.token_ratio, comparison.cost_ratio.value, []
    if figures.known(cost):
        spent.append(f"{figures.ratio(cost)} the money")
    if figures.known(ratio.value):
        spent.append(
            f"{figures.ratio(ratio.value)} the tokens ({figures.bounds(ratio, figures.ratio)})"
        )
    tax = f"spends {' on '.join(spent)}" if spent else "has an unknown token ratio"
    sentence = template.format(mode=comparison.mode, baseline=comparison.baseline, tax=tax)
    return Headline(comparison.verdict, tone, sentence, comparison.explanation)


def partial_stop(summary: Summary) -> str | None:
    """Return the clause that says why a run that can be resumed stopped, or None."""
    if not summary.stopped or summary.stopped in _EARLY_STOPS:
        return None
    if summary.stopped == PROVIDER_STOP:
        return "The run stopped on the provider's refusal"
    why = "at its spending cap" if summary.stopped == "spend" else f"on its {summary.stopped} rule"
    return f"The run stopped {why}"


def notes(summary: Summary) -> list[str]:
    """Return the caveats, after the run's labels."""
    return labels(summary) + caveats(summary)


def labels(summary: Summary) -> list[str]:
    """Return the sentences that say that the model was scripted, or that a model was the judge."""
    return [SCRIPTED] * summary.scripted + [MODEL_JUDGED] * summary.model_judged


def caveats(summary: Summary) -> list[str]:
    """Return all that a reader must know before trusting the headline, but the run's labels."""
    gate, found = summary.gate, []
    if stop := partial_stop(summary):
        resume = f"fairpair resume {shlex.quote(summary.run)}"
        found.append(f"{stop}, so it is partial. To go on: {resume}")
    elif summary.stopped:
        found.append(_EARLY_STOPS[summary.stopped])
    found += [f"Waived: {name} may be unknown without closing the gate." for name in gate.waived]
    if gate.lost_pairs:
        lost = figures.count(len(gate.lost_pairs), "pair")
        fate = ", and left out on both sides" if gate.open else ""
        found.append(f"{lost} lost to infrastructure{fate}: {pair_names(gate.lost_pairs)}.")
    for comparison in shown_comparisons(summary):
        if 0 < comparison.token_pairs < comparison.pairs:
            found.append(
                f"The token ratio of {comparison.mode} rests on the {comparison.token_pairs:,} of "
                f"{comparison.pairs:,} pairs whose tokens are known."
            )
    found += dict.fromkeys(c.ratio_warning for c in shown_comparisons(summary) if c.ratio_warning)
    found += [f"The modes differ. {difference}" for difference in summary.differences]
    return found + summary.notes


def gate_line(summary: Summary) -> str:
    """Say whether the gate is open, and how many pairs are fair."""
    gate = summary.gate
    state = "Gate open" if gate.open else "Gate closed"
    if not gate.pairs:
        return f"{state}: no pairs"
    return f"{state}: {gate.fair_pairs:,} of {figures.count(gate.pairs, 'pair')} fair"


def pair_names(pairs: Sequence[PairId], most: int = 5) -> str:
    """Name the first pairs by case, mode and trial, and count the rest."""
    return figures.listed([f"{p.case} ({p.mode}, trial {p.trial})" for p in pairs], most)
