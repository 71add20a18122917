"""Episodes at once, for the commands that play them outside a flow."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fairpair.episode.stack import Stack

T = TypeVar("T")
R = TypeVar("R")


def map_on_threads(
    stack: Stack, play: Callable[[T], R], items: Iterable[T], at_once: int | None = None
) -> list[R]:
    """Return `play` of each item, in order. `at_once` is the stack's concurrency unless given.

    An error or Ctrl-C stops the agents that are still at work, and the stack plays no more.
    """
    with ThreadPoolExecutor(at_once or stack.concurrency) as pool:
        try:
            return list(pool.map(play, items))
        except BaseException:
            stack.runner.cancel()
            raise
