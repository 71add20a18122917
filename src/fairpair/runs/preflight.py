"""What can be found wrong with a cohort before any token is spent."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairpair.agents.sandbox import sandbox_problem
from fairpair.analysis.classes.custom import UserClass
from fairpair.analysis.scores import ProbeResult
from fairpair.episode.prepare.keys import Keys, check_headers, key_of, models_of
from fairpair.episode.probe import run_probe
from fairpair.providers.prices import prices_of, public_provider
from fairpair.results.gate import check_suites
from fairpair.runs.hooks import started_stack
from fairpair.spec.cohort import Cohort, Spend
from fairpair.spec.load import place
from fairpair.spec.mode import BUILT_IN_AGENTS
from fairpair.spec.pricing import USER, how_to_price, model_tables, table_of
from fairpair.system import globs, processes
from fairpair.system.errors import BadInput
from fairpair.system.imports import import_object

_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".sh")
# Their replies name the model behind a deployment, or give the charge.
_PRICED_BY_REPLY = ("azure", "openrouter")


def check_cohort(cohort: Cohort, cap: Spend) -> None:
    """Refuse a cohort whose keys, programs, suites, classes or prices are missing."""
    check_keys(cohort)
    check_programs(cohort)
    check_suites(cohort)
    user_classes(cohort)
    if cap.cost:
        check_prices(cohort)


def probe_cohort(cohort: Cohort) -> ProbeResult:
    """Probe a cohort outside any run. It needs no key and stores nothing."""
    check_programs(cohort)
    with started_stack(cohort) as stack:
        return run_probe(stack, stack.cases)


def check_keys(cohort: Cohort) -> None:
    """Refuse a cohort that names a key's variable which is not set."""
    check_headers(cohort)
    variables = {keys: model.api_key_env for keys, model in models_of(cohort)}
    for keys, variable in (variables | {("world",): cohort.world.api_key_env}).items():
        if variable and not key_of(variable):
            raise BadInput(
                f"{place(cohort, *keys, 'api_key_env')}: the variable {variable} is not set. "
                "Export it, or remove api_key_env if no key is needed."
            )


def check_programs(cohort: Cohort) -> None:
    """Refuse a cohort that names a missing program, or a sandbox that cannot start.

    With `[stack] up`, only its first command is checked: the rest may be built by then.
    """
    _check_sandbox(cohort)
    for keys, command in _commands(cohort):
        if problem := _missing(command, cohort.folder):
            raise BadInput(f"{place(cohort, *keys)}: {problem}")
        if cohort.stack.up:
            return
    for name, mode in cohort.modes.items():
        if mode.agent and mode.agent not in BUILT_IN_AGENTS:
            _check_module(cohort, name, mode.agent.partition(":")[0].partition(".")[0])


def user_classes(cohort: Cohort) -> list[UserClass]:
    """Import the cohort's own failure classes."""
    try:
        return [import_object(path, cohort.folder) for path in cohort.scoring.classes]
    except BadInput as error:
        raise BadInput(f"{place(cohort, 'scoring', 'classes')}: {error}") from error


def check_prices(cohort: Cohort, also: str | None = None) -> None:
    """Refuse a cap on cost if a model that the cohort names, or the model `also`, has no price.

    The stop rule sees to the models that only an agent names.
    """
    called = [(cohort.grader_table, grader.name)] if (grader := cohort.grader) else []
    if cohort.user and cohort.user.model:
        called.append((USER, cohort.user.model.name))
    for mode in cohort.compared_modes:
        names = (None, cohort.modes[mode].worker_model, also)
        for model in filter(None, (cohort.model_named(mode, name) for name in names)):
            serving = (
                n for n, p in cohort.providers.items() if globs.matches(model.name, p.models)
            )
            called.append((table_of(cohort, mode, next(serving, None)), model.name))
    for table, name in called:
        spec = model_tables(cohort)[table]
        if not prices_of(spec, name) and public_provider(spec) not in _PRICED_BY_REPLY:
            raise BadInput(
                f"{place(cohort, 'spend', 'cost')}: a cap on cost needs prices, and there is none "
                f"for {name}. {how_to_price(cohort, table, [name])}"
            )


def _check_sandbox(cohort: Cohort) -> None:
    mode = next(filter(cohort.is_sandboxed, cohort.modes), None)
    if mode and (problem := sandbox_problem()):
        table = ("modes", mode) if cohort.modes[mode].sandbox else ()
        raise BadInput(f"{place(cohort, *table, 'sandbox')}: {problem}")


def _commands(cohort: Cohort) -> Iterator[tuple[Keys, Sequence[str]]]:
    world = cohort.world
    found: dict[Keys, str | Sequence[str] | None] = {
        ("stack", "up"): cohort.stack.up[0] if cohort.stack.up else None,
        ("world", "command"): world.command,
        ("world", "reset"): world.reset,
        ("world", "judge"): world.judge.command if world.judge else None,
        **{("modes", name, "command"): mode.command for name, mode in cohort.modes.items()},
    }
    return ((keys, item) for keys, item in found.items() if item and not isinstance(item, str))


def _missing(command: Sequence[str], folder: Path) -> str | None:
    program = command[0]
    if "{{" in program:
        return None
    wanted = str(folder / program) if os.sep in program else program
    if program != "python" and not shutil.which(wanted, path=processes.search_path()):
        if " " in program and len(command) == 1:
            return f"there is no program {program!r}. Write each word as an item of the list."
        return f"there is no program {wanted} that can be run. Install it, or mend the path."
    script = command[1] if len(command) > 1 and "{{" not in command[1] else ""
    interpreter = Path(program).name.startswith(("python", "node", "bash", "sh"))
    if interpreter and script.endswith(_SCRIPTS) and not (folder / script).is_file():
        return f"there is no file {folder / script}. Paths are relative to the cohort file."
    return None


def _check_module(cohort: Cohort, mode: str, module: str) -> None:
    from importlib.machinery import PathFinder
    from importlib.util import find_spec

    if not PathFinder.find_spec(module, [str(cohort.folder)]) and not find_spec(module):
        raise BadInput(
            f"{place(cohort, 'modes', mode, 'agent')}: there is no module {module}. "
            f"Put {module}.py in {cohort.folder}, or install it."
        )
