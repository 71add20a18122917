"""Keeping Python's garbage collector from walking through imported libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collect nothing in the block, and freeze what is there at its end.

    Imports make many objects and little garbage, and collections are a quarter of their time.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


@contextmanager
def collector_relaxed() -> Iterator[None]:
    """Collect the young objects less often in the block, so that most of a call's are gone by then.

    The older ones are collected about as often as usual, which keeps memory level.
    """
    before = gc.get_threshold()
    if before[0]:  # Zero says that the program wants no collections.
        gc.set_threshold(10_000, 2, 2)
    try:
        yield
    finally:
        gc.set_threshold(*before)
