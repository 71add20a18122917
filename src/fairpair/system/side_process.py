"""A second Python process, which imports slow libraries on another core and then calls them."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from pkgutil import resolve_name
from typing import IO, Any, ParamSpec, Self, TypeVar, cast

from fairpair.system import processes
from fairpair.system.collector import collector_paused

_P = ParamSpec("_P")
_T = TypeVar("_T")

_current: ContextVar["SideProcess | None"] = ContextVar("side_process", default=None)


class SideProcess:
    """Starts when it is entered, and until it is left, `call_aside` uses it."""

    def __init__(self) -> None:
        self._turn = threading.Lock()

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            processes.supervised(["python", "-P", "-m", __name__]),
            # NumPy's idle threads would spin on the cores that the other imports need.
            env=processes.environment() | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._entered = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._entered)
        self._stop()

    def prepare(self, name: str) -> None:
        """Have it import a `module`, or call a `module:function`, and do not wait."""
        with self._turn, suppress(OSError, ValueError):
            _send(self._requests, name)

    def call(self, function: Callable[[], _T]) -> _T:
        """Return the function's result. If it fails there, in any way, it is called here."""
        with self._turn:
            try:
                _send(self._requests, function)
                return cast(_T, pickle.load(self._replies))
            except BaseException as error:
                self._stop()  # A late reply would be taken for the next call's.
                if not isinstance(error, Exception):
                    raise
        return function()

    def _stop(self) -> None:
        processes.stop(self._process)
        self._replies.close()
        with suppress(OSError):
            self._requests.close()


def call_aside(function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Call a function in the side process, or here if there is none. It must have no effects."""
    bound, side = partial(function, *args, **kwargs), _current.get()
    return side.call(bound) if side else bound()


def _send(pipe: IO[bytes], value: Any) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints is no reply.
    while True:  # until it is stopped, or a call fails
        request = pickle.load(sys.stdin.buffer)
        if callable(request):
            _send(replies, request())
            continue
        with collector_paused():
            if callable(found := resolve_name(request)):
                found()


if __name__ == "__main__":
    _serve()
