"""Which paths a sandbox hides from a mode's agent, and which it must leave."""

import inspect
import os
import sys
from collections.abc import Iterable, Iterator
from glob import escape
from pathlib import Path

from fairpair.episode.prepare import programs
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.store import DEFAULT_STORE
from fairpair.store.run_folder import MANIFEST
from fairpair.system import variables
from fairpair.system.errors import BadInput
from fairpair.system.folders import cache_folder
from fairpair.worlds import World


def needed_paths(cohort: Cohort, mode: str) -> list[Path]:
    """Return where the mode's code, its interpreter and the files in its environment lie."""
    spec = cohort.modes[mode]
    given = variables.expanded(spec.env, os.environ).values()
    inherited = [
        value
        for name, value in os.environ.items()
        if name.endswith("PATH") or os.path.isfile(value)  # noqa: PTH113
    ]
    named = [part for value in (*given, *inherited) for part in value.split(os.pathsep)]
    paths = [*_code(cohort, mode), *(Path(name) for name in named if name.startswith("/"))]
    # A link's own place is needed as well as its target's.
    return [each for p in paths for each in (p.parent.resolve() / p.name, p.resolve())]


def hidden_paths(cohort: Cohort, mode: str, world: World, run: Path | None) -> list[Path]:
    """Return the paths that would tell an agent the answers, or how it is judged.

    `run` is the run's folder, if that is on this machine. Raises BadInput if the agent's own
    command names such a file.
    """
    code = {path.resolve() for path in _code(cohort, mode)}
    above_code = code | {parent for path in code for parent in path.parents}
    secret = _existing([*_judging(cohort, world), *_records(cohort, run, above_code)])
    if shared := sorted(path for path in secret & code if path.is_file()):
        raise BadInput(
            f"{place(cohort, 'modes', mode)}: the sandbox hides {shared[0]}, which belongs to the "
            "cases, the world or the judge, and this mode names it too. Give the agent a file of "
            "its own, or set sandbox = false."
        )
    # Hooks also build the agents, so of what they name only the programs go.
    hooks = _existing(filter(programs.is_program, programs.of_hooks(cohort).values()))
    hidden = (secret | hooks) - above_code
    hidden |= _existing(found for path in hidden for found in _compiled(path))
    return sorted(path for path in hidden if hidden.isdisjoint(path.parents))


def _code(cohort: Cohort, mode: str) -> list[Path]:
    ours = (sys.executable, sys.prefix, sys.base_prefix, __file__)
    named = programs.of_mode(cohort.modes[mode], cohort.folder).values()
    return [cohort.folder, *map(Path, ours), *named]


def _judging(cohort: Cohort, world: World) -> Iterator[Path]:
    spec = cohort.world
    yield cohort.path
    yield from (cohort.folder / name for name in (spec.cases, spec.root, spec.mcp_config) if name)
    yield from (p for p in programs.of_world(cohort).values() if not programs.is_interpreter(p))
    source = Path(inspect.getfile(type(world)))
    yield source.parent if source.name == "__init__.py" else source
    yield from map(Path, filter(None, [os.getenv("APPWORLD_ROOT")]))


def _records(cohort: Cohort, run: Path | None, above_code: set[Path]) -> Iterator[Path]:
    """Where copies of the cases lie: stores, Git's history, benchmarks' data and Prefect's."""
    near = (cohort.folder, Path.cwd())
    yield from (folder / ".fairpair" for folder in near)  # what `fairpair up` keeps
    stores = [at / DEFAULT_STORE for at in near if any(at.glob(f"{DEFAULT_STORE}/*/*/{MANIFEST}"))]
    for store in (*stores, *(run.parents[1:2] if run else ())):
        if store.resolve() in above_code:
            yield from (manifest.parent for manifest in store.glob(f"*/*/{MANIFEST}"))
        else:
            yield store
    yield from filter(None, [run])
    folder = cohort.folder.resolve()
    yield from (above / ".git" for above in (folder, *folder.parents))
    yield cache_folder()
    yield Path(os.getenv("PREFECT_HOME") or "~/.prefect").expanduser()


def _compiled(path: Path) -> Iterable[Path]:
    return path.parent.glob(f"__pycache__/{escape(path.stem)}.*.pyc") if path.is_file() else ()


def _existing(paths: Iterable[Path]) -> set[Path]:
    return {path.resolve() for path in paths if path.exists()}
