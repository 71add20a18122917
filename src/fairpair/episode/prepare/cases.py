"""The cases that a cohort runs."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from fairpair.spec.case import Case
from fairpair.spec.casefile import expand_paraphrases, read_cases
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.system import globs
from fairpair.system.errors import BadInput
from fairpair.worlds import World

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ChosenCases:
    """The cases to run, paraphrases included."""

    cases: list[Case]
    # Where a case id is written; None for a world's own cases.
    place: Callable[[str], str] | None


def choose_cases(cohort: Cohort, world: World) -> ChosenCases:
    """Read the cohort's cases, and keep those that its `ids` and `levels` choose."""
    spec = cohort.world
    if spec.cases and not (cohort.folder / spec.cases).is_file():
        raise BadInput(
            f"{place(cohort, 'world', 'cases')}: there is no file {cohort.folder / spec.cases}. "
            "Paths are relative to the cohort file."
        )
    file = None
    if spec.cases:
        file = read_cases(
            cohort.folder / spec.cases, spec.encoding, spec.columns, bool(cohort.user)
        )
    cases = list(file.cases if file else world.cases())
    if not cases:
        raise BadInput(f'{place(cohort, "world")}: no cases. Add cases = "cases.jsonl".')
    for key, wanted, of in (("ids", spec.ids, "id"), ("levels", spec.levels, "level")):
        present = dict.fromkeys(getattr(case, of) or "" for case in cases)
        for pattern in wanted:
            if pattern not in present and not any(globs.matches(v, [pattern]) for v in present):
                some = ", ".join(list(filter(None, present))[:8]) or "none"
                which = "case that is chosen by id" if spec.ids and key == "levels" else "case"
                raise BadInput(
                    f"{place(cohort, 'world', key)}: no {which} has the {of} {pattern!r}. "
                    f"Some that exist: {some}."
                )
        if wanted:
            cases = [case for case in cases if globs.matches(getattr(case, of) or "", wanted)]
    briefed = next((case for case in cases if case.user), None)
    if briefed and cohort.compared_modes and not cohort.user_model:
        raise BadInput(
            f"{place(cohort, 'world')}: case {briefed.id} has a brief, and no model can play its "
            "user. Add [user.model] with base_url and name."
        )
    if drafts := sum(case.is_draft for case in cases):
        logger.warning("Cases that are drafts, which nobody has reviewed: %d.", drafts)
    return ChosenCases(expand_paraphrases(cases), file.place if file else None)
