"""`fairpair tune`: a model rewrites tool descriptions, and held-out cases say whether it helped."""

import logging
import secrets
from pathlib import Path

import tomli_w

from fairpair.episode.probe import run_probe
from fairpair.episode.stack import Stack
from fairpair.runs.hooks import started_stack
from fairpair.runs.preflight import check_keys, check_prices, check_programs
from fairpair.runs.tune.experiments import LiveExperiments
from fairpair.runs.tune.holdout import LEAST_UNITS, split
from fairpair.runs.tune.result import Tuning
from fairpair.runs.tune.search import search
from fairpair.spec.case import Case
from fairpair.spec.cohort import Cohort, Spend
from fairpair.spec.load import place
from fairpair.store import open_folder
from fairpair.store.check import check_store
from fairpair.store.run_folder import timestamp
from fairpair.system.errors import BadInput, FairpairError, GateClosed

log = logging.getLogger(__name__)


def tune_mode(
    cohort: Cohort, mode: str, out: Path, store: str, rounds: int, rewriter: str | None, cap: Spend
) -> Tuning:
    """Search for better descriptions, and write them to `out` if they hold on unseen cases."""
    _check_tunable(cohort, mode, out)
    check_keys(cohort)
    check_programs(cohort)
    if cap.cost:
        check_prices(cohort, rewriter)
    model = cohort.model_named(mode, rewriter)
    assert model is not None
    folder = open_folder(store).child(f"{cohort.name}/tuning/{timestamp()}-{secrets.token_hex(3)}")
    with started_stack(cohort) as stack:
        tuning, held_out = _split(stack)
        check_store(folder)
        if failed := run_probe(stack, tuning).failed_checks:
            raise GateClosed(
                f"Nothing is tuned while {failed[0]} fails. See: fairpair probe {cohort.path}"
            )
        most = ((rounds + 1) * len(tuning) + 2 * len(held_out)) * cohort.trials
        log.info(
            "Tuning on %d cases, with %d held out. That takes at most %d episodes and %d rewrites.",
            *(len(tuning), len(held_out), most, rounds),
        )
        experiments = LiveExperiments(stack, mode, model, cap, folder)
        found = search(experiments, tuning, held_out, rounds)
        earlier = stack.descriptions[mode]
    tally = experiments.tally
    result = Tuning(
        **dict(found),
        mode=mode,
        scripted=experiments.scripted,
        model_judged=experiments.model_judged,
        file=str(out.absolute()) if found.outcome == "gain" else None,
        folder=folder.url,
        held_out=[case.id for case in held_out],
        tokens=tally.tokens,
        cost=None if tally.unpriced or not tally.cost else tally.cost,
        estimated_calls=tally.estimated_calls,
    )
    folder.write("tuning.json", result.model_dump_json(indent=2).encode())
    if result.file:
        _write(out, earlier | found.descriptions, folder.url)
    return result


def _write(out: Path, descriptions: dict[str, str], folder: str) -> None:
    try:
        with out.open("x", encoding="utf-8") as file:  # One may have been made meanwhile.
            file.write(tomli_w.dumps(descriptions))
    except OSError as error:
        raise FairpairError(
            f"The new descriptions hold, but {out} cannot be written: {error.strerror}. "
            f"They are in {folder}/tuning.json."
        ) from None


def _check_tunable(cohort: Cohort, name: str, out: Path) -> None:
    mode = cohort.modes[name]
    obstacles = {
        "is a control, and has no model": mode.shape == "script",
        "remembers earlier episodes, so no case would stay unseen": mode.memory == "allowed",
        "has no command, so it may keep the descriptions that it first read": mode.is_external,
        "describes its own functions, so it is served none": cohort.world.kind == "functions",
    }
    if why := next((why for why, applies in obstacles.items() if applies), None):
        raise BadInput(f"{place(cohort, 'modes', name)}: this mode {why}. It cannot be tuned.")
    if out.exists():
        raise BadInput(f"{out} exists already. Move it away, or name another file with --out.")
    if not out.absolute().parent.is_dir():
        raise BadInput(f"{out}: there is no folder {out.parent}. Make it, or change --out.")


def _split(stack: Stack) -> tuple[list[Case], list[Case]]:
    tuning, held_out = split(stack.cases, stack.cohort.seed)
    at = place(stack.cohort, "world")
    if not tuning:
        raise BadInput(f"{at}: every case is held out. Take the split off some, to tune on them.")
    if (units := len({case.unit for case in held_out})) < LEAST_UNITS:
        raise BadInput(
            f"{at}: only {units} cases or scenarios are held out, and it takes {LEAST_UNITS} to "
            'show any gain. Add cases, or give more of them split = "holdout".'
        )
    return tuning, held_out
