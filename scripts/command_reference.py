"""Writes docs/commands.md from the command line's own definitions.

An argument names another folder to write it to.
"""

import re
import sys
from pathlib import Path

from fairpair.cli import COMMANDS, build_app

DOCS = Path(__file__).parent.parent / "docs"
INTRODUCTION = """\
# Commands

<!-- Written by scripts/command_reference.py; `make docs` writes it again. -->

This page lists every command with its arguments and options, in the words that \
`fairpair COMMAND --help` prints. Use it to look up an option. \
[The public surface](public-surface.md#commands) says which page explains each command, and lists \
the [exit codes](public-surface.md#exit-codes).

A *cohort* is the [TOML file](cohort.md) that describes an experiment, and a *run* is one \
execution of it. The [glossary](glossary.md) has the other words. An option whose value ends in \
`...` may be given several times.

"""


def page() -> str:
    text = build_app(COMMANDS).generate_docs()
    sections = text[text.index("## fairpair ") :]
    # That a flag is off, or a list empty, unless it is given goes without saying.
    return INTRODUCTION + re.sub(r" \*\[default: (False|\(\))\]\*", "", sections).rstrip() + "\n"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else DOCS
    (folder / "commands.md").write_text(page(), "utf-8")
