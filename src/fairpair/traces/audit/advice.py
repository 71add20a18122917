"""The gate's and the decision's advice, for someone who has traces and no cohort file."""

import json
import re
import shlex

from fairpair.analysis.checks.shape import ROLES_FIX_START
from fairpair.results.summary import Summary

_BY_AN_OPTION = {
    f"{ROLES_FIX_START}.*": "Put fairpair.role on the spans of model calls.",
    r'set \[gate\] waive = \["(\w+)"\]': r"add --waive \1",
    r"set toolless_workers = true": "add --toolless-workers '*'",
    r'set shape = "(\w+)"': r"record fairpair.shape as \1",
    r', set delegation = "code" if its own code starts the workers,': "",
    r' If its own code starts them, also set delegation = "code"\.': "",
    r",? or [^.,]* under \[decision\]": "",
    r", then (resume( the run)?|run `fairpair resume`)(?=\.)": "",
    r"Resume the run: comparing": "Give every case and trial in every mode: comparing",
    r"(Play the lost pairs again): fairpair resume .*": r"\1.",
    r"Resume the run(: it repeats these| to repeat lost pairs)": "Play those pairs again",
}
_DECLARATION = re.compile(r'set toolless_workers = (\[".*"\])')
_SENTENCE = re.compile(r"(?<=\.) (?=[A-Z])")
_OF_A_COHORT = re.compile(r"\[(budget|decision|hitl|modes\.NAME\.roles|user|world)\]")


def reword_advice(summary: Summary) -> None:
    """Change the summary's fixes, next steps and notes, so that each can be followed."""
    for check in summary.gate.checks:
        check.fix = _followable(check.fix)
    for comparison in summary.comparisons:
        comparison.next_step = _followable(comparison.next_step)
    summary.notes = list(filter(None, map(_followable, summary.notes)))


def _followable(advice: str) -> str:
    """What no option of the audit can do is left out."""
    advice = _DECLARATION.sub(_as_options, advice)
    for pattern, instead in _BY_AN_OPTION.items():
        advice = re.sub(pattern, instead, advice)
    return " ".join(each for each in _SENTENCE.split(advice) if not _OF_A_COHORT.search(each))


def _as_options(declaration: re.Match[str]) -> str:
    names = (re.sub(r" #\S*$", " #*", name) for name in json.loads(declaration[1]))
    return "add " + " ".join(f"--toolless-workers {shlex.quote(name)}" for name in names)
