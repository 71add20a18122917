"""The files and folders that a cohort's commands name."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fairpair.spec.cohort import Cohort
from fairpair.spec.mcp_config import named_servers
from fairpair.spec.mode import IMPORT_PATH, Mode

_PROGRAMS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")
_INTERPRETER = re.compile(
    r"(python|pypy|node|deno|bun|ruby|perl|php|java|dotnet|go|(ba|da|z)?sh|env|make|docker"
    r"|uvx?|np[mx]|pnpm|yarn|tsx|poetry)[\d.]*"
)


def of_mode(mode: Mode, folder: Path) -> dict[str, Path]:
    """Return what a mode's command or function names, by its name there."""
    return _existing([*_words(mode.command or ()), *_modules(mode.agent or "")], folder)


def of_world(cohort: Cohort) -> dict[str, Path]:
    """Return what the world's class, server, reset and judge name, by its name there."""
    world = cohort.world
    commands = (world.command, world.reset, world.judge and world.judge.command)
    words = [word for command in commands if isinstance(command, tuple) for word in _words(command)]
    for server in named_servers(world, cohort.folder).values():
        own = [*filter(None, _words(server.command or ()))]
        words += [*own, *(f"{server.cwd}/{word}" for word in own if server.cwd)]
        words += _words(server.reset) if isinstance(server.reset, tuple) else ()
    return _existing([*words, *_modules(world.kind)], cohort.folder)


def of_hooks(cohort: Cohort) -> dict[str, Path]:
    """Return what the `[stack]` commands name, by its name there."""
    commands = (*cohort.stack.up, *cohort.stack.down)
    return _existing([word for command in commands for word in _words(command)], cohort.folder)


def is_interpreter(path: Path) -> bool:
    """Whether it is a program that runs others, and so nobody's own code."""
    return bool(_INTERPRETER.fullmatch(path.name))


def is_program(path: Path) -> bool:
    """Whether it is a script or an executable file, and no interpreter."""
    runs = path.suffix in _PROGRAMS or os.access(path, os.X_OK)
    return runs and path.is_file() and not is_interpreter(path)


def _words(command: Sequence[str]) -> Iterator[str]:
    """Each word that may be a path, also in `--option=PATH`, a module's name and `sh -c LINE`."""
    for before, word in zip(("", *command), command, strict=False):
        yield from (word, word.partition("=")[2], *_modules(word))
        if before == "-m":
            yield from _modules(f"{word}:main")
        elif re.fullmatch(r"-\w*c", before):
            with suppress(ValueError):
                line = shlex.shlex(word, posix=True, punctuation_chars=True)
                line.whitespace_split = True
                yield from _words(list(line))


def _modules(import_path: str) -> list[str]:
    if not IMPORT_PATH.fullmatch(import_path):
        return []
    stem = import_path.partition(":")[0].replace(".", "/")
    return [f"{stem}.py", stem, f"{stem}/__init__.py", f"{stem}/__main__.py"]


def _existing(names: Iterable[str], folder: Path) -> dict[str, Path]:
    found = {}
    for name in filter(None, names):
        with suppress(OSError, ValueError):  # A word may be too long for a path.
            if (path := folder / name).is_file() or path.is_dir():
                found[name] = path
    return found
