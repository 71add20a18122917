"""Mistakes in a cohort's templates, found before anything starts."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from fairpair.agents.environment import read_template, template_names
from fairpair.episode.prepare.keys import Keys
from fairpair.episode.prepare.programs import is_interpreter
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.spec.mode import Mode
from fairpair.system import templates
from fairpair.system.errors import BadInput

_INSTRUCTION = "{{instruction}}"
_SHARED = ("case", "episode", "episode_dir")  # by a world of functions
_RUNS_CODE = re.compile(r"-[a-z]*c|-e|-p|--eval|--print|eval")


def check_templates(cohort: Cohort) -> None:
    """Refuse a template file that is missing, and an instruction that could be run as code."""
    for keys, value in _templated(cohort):
        mode = cohort.modes[keys[1]] if keys[0] == "modes" else None
        if mode and keys[2:] == ("service", "body"):
            continue
        if mode and cohort.world.kind == "functions" and keys[2] != "service":
            _check_shared(cohort, mode, keys, value)
        if mode and keys[2] == "command" and not mode.service:
            value = [word for at, word in enumerate(value) if not _is_argument(value, at)]
        if "instruction" in templates.names_in(value):
            fix = (
                "A service gets the instruction in its request."
                if mode is None or mode.service
                else 'Write "{{instruction}}" as an item of its own, or read $FAIRPAIR_INSTRUCTION.'
            )
            raise BadInput(
                f"{place(cohort, *keys)}: {_INSTRUCTION} may only be a whole argument of a mode's "
                f"command, so that it is never run as code. {fix}"
            )


def near_misses(cohort: Cohort, servers: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each name in double braces that is nearly a template."""
    known = template_names(servers) | {"instruction", "thread"}
    known.update(_SHARED if cohort.world.kind == "functions" else ())
    for keys, value in _templated(cohort):
        for name in dict.fromkeys(templates.names_in(value)):
            if meant := templates.meant_by(name, known):
                yield (
                    f"{place(cohort, *keys)}: {{{{{name}}}}} is no template, so it stays as it "
                    f"is. Did you mean {{{{{meant}}}}}?"
                )


def _check_shared(cohort: Cohort, mode: Mode, keys: Keys, value: Any) -> None:
    """A kept process outlives what the world shares, and a case's id is as free as its text."""
    if mode.service and mode.service.restart == "never":
        if name := next(filter(_SHARED.__contains__, templates.names_in(value)), None):
            raise BadInput(
                f"{place(cohort, *keys)}: {{{{{name}}}}} differs for each episode, and the "
                'process is kept. Send it in the body or headers, or set restart = "episode".'
            )
    elif keys[2] == "command":
        lines = [word for before, word in pairwise(value) if _RUNS_CODE.fullmatch(before)]
        if "case" in templates.names_in(lines):
            raise BadInput(
                f"{place(cohort, *keys)}: {{{{case}}}} could be run as code here. Read "
                "$FAIRPAIR_CASE instead."
            )


def _is_argument(command: Sequence[str], at: int) -> bool:
    """Whether the word is the instruction, in a place where no program takes code."""
    if command[at] != _INSTRUCTION or at == 0:
        return False
    before = [word for word in command[:at] if not word.startswith("-")][-1:] or [""]
    return not (_RUNS_CODE.fullmatch(command[at - 1]) and is_interpreter(Path(before[0])))


def _templated(cohort: Cohort) -> Iterator[tuple[Keys, Any]]:
    """Each value in which templates are filled, with its key."""
    stack = cohort.stack
    yield from ((("stack", key), getattr(stack, key)) for key in ("up", "down", "env", "health"))
    yield from _files(cohort, ("stack",), stack.files)
    for name, mode in cohort.modes.items():
        yield ("modes", name, "command"), mode.command or ()
        yield ("modes", name, "env"), mode.env
        yield from _files(cohort, ("modes", name), mode.files)
        for key in ("url", "health", "headers", "body") if mode.service else ():
            yield ("modes", name, "service", key), getattr(mode.service, key)


def _files(cohort: Cohort, table: Keys, files: dict[str, str]) -> Iterator[tuple[Keys, str]]:
    for name, template in files.items():
        try:
            yield (*table, "files", name), read_template(cohort.folder / template)
        except OSError as error:
            raise BadInput(
                f"{place(cohort, *table, 'files')}: cannot read {cohort.folder / template}: "
                f"{error.strerror}. Write the name to make, then = and its template's path."
            ) from None
