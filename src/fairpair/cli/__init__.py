"""The command line. A command's module is imported only when it is needed."""

import atexit
import gc
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fairpair.system.errors import BadInput, FairpairError
from fairpair.system.processes import keep_loopback_direct

if TYPE_CHECKING:
    from cyclopts import App

COMMANDS = {
    "init": "fairpair.cli.init:init",
    "probe": "fairpair.cli.probe:probe",
    "plan": "fairpair.cli.plan:plan",
    "run": "fairpair.cli.run:run",
    "resume": "fairpair.cli.run:resume",
    "report": "fairpair.cli.report:report",
    "explain": "fairpair.cli.explain:explain",
    "replay": "fairpair.cli.replay:replay",
    "compare": "fairpair.cli.compare:compare",
    "tune": "fairpair.cli.tune:tune",
    "up": "fairpair.cli.up:up",
    "audit": "fairpair.cli.audit:audit",
    "export": "fairpair.cli.report:export",
    "mcp": "fairpair.cli.bridge:mcp",
    "check": "fairpair.cli.check:check",
    "urls": "fairpair.cli.urls:urls",
    "cases": "fairpair.cli.cases:cases",
    "setup": "fairpair.cli.setup:setup",
}


def build_app(names: Iterable[str]) -> "App":
    """Return the command line with these commands, whose modules it imports."""
    from cyclopts import App, Parameter

    app = App(
        name="fairpair",
        help="Does a planner with workers beat one agent, and at what cost?",
        help_format="markdown",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for order, name in enumerate(names):
        module, _, function = COMMANDS[name].partition(":")
        command = getattr(__import__(module, fromlist=[function]), function)
        app.command(command, name=name, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    from cyclopts import CycloptsError

    keep_loopback_direct()
    if arguments is None:
        atexit.register(gc.freeze)  # Python's last collections would take a second.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    named = arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS
    app = build_app(named)
    try:
        return int(app(arguments, exit_on_error=False) or 0)
    except CycloptsError:
        return BadInput.exit_code
    except FairpairError as error:
        print(f"fairpair: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return FairpairError.exit_code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FairpairError.exit_code
