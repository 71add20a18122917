"""Importing the objects that a cohort names as `module:name`, and slow libraries."""

import importlib
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from fairpair.system.errors import BadInput


def import_object(path: str, folder: Path) -> Any:
    """Import `module:name`, looking in the cohort's folder too."""
    module, _, name = path.partition(":")
    if not module.startswith("fairpair.") and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        return getattr(importlib.import_module(module), name)
    except Exception as error:
        raise BadInput(
            f"cannot load {path}: {type(error).__name__}: {error}. "
            f"The module must be in {folder} or installed."
        ) from error


def import_uninterrupted(module: str) -> None:
    """Import a module, and act on Ctrl-C or SIGTERM only afterwards.

    Within an import, Python may lose a KeyboardInterrupt, or turn it into another error.
    """
    received: list[int] = []

    def deliver() -> None:
        if received:
            signal.raise_signal(received[0])

    with ExitStack() as held:
        held.callback(deliver)
        with suppress(ValueError):  # Only the main thread has handlers.
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(signal.getsignal(number)):
                    before = signal.signal(number, lambda got, _: received.append(got))
                    held.callback(signal.signal, number, before)
        importlib.import_module(module)
