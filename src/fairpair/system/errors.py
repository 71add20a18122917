"""Errors that end a command with a message instead of a traceback."""

from typing import Any

from fairpair.system.masking import masked


class FairpairError(Exception):
    """The run failed. The message says why, and what to do."""

    exit_code = 1

    def __init__(self, *args: object) -> None:
        # Messages quote users' programs, which may print their settings.
        super().__init__(*(masked(arg) if isinstance(arg, str) else arg for arg in args))


class BadInput(FairpairError):
    """A file or an argument is wrong. The message names the file, the place and the fix."""

    exit_code = 2


class WorldError(FairpairError):
    """The world did not start, died, or its judge gave no verdict."""


class Interrupted(FairpairError):
    """The run was told to stop."""


class StoreError(FairpairError):
    """The store cannot be read or written."""


class StoreRefused(StoreError):
    """The store said no, and would say so again."""


class Busy(FairpairError):
    """Another process holds the lock."""


class Published(FairpairError):
    """The run was published, and its flow fails all the same. `result` is its `RunResult`."""

    result: Any = None


class NotShipped(FairpairError):
    """`--require ship` was given, and the decision is another."""

    exit_code = 5


class GateClosed(Published):
    """The run was published, with no comparison."""

    exit_code = 3


class Regressed(Published):
    """The run was published, and is worse than its reference."""

    exit_code = 4


class NotCompared(Published):
    """The run was published, and could not be compared with its reference."""


class Unfinished(Published):
    """The run was published as far as a stop rule let it go."""
