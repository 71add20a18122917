"""Calls in both directions between two of our own processes, from any thread."""

import itertools
import pickle
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from fairpair.system.errors import FairpairError


class ChannelClosed(Exception):
    """The other process ended before it answered."""


class Channel:
    """One end of a pipe. Sending never blocks, so an event loop may use it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._asked: dict[int, Future[Any]] = {}
        self._numbers = itertools.count()
        self._closed = False
        self._lock = threading.Lock()
        self._sender = threading.Thread(target=self._send, name="fairpair-channel", daemon=True)
        self._sender.start()

    def tell(self, name: str, *arguments: object) -> None:
        """Have the other end call a handler, with no answer."""
        self._outgoing.put(pickle.dumps((name, None, arguments)))

    def ask(self, name: str, *arguments: object) -> Future[Any]:
        """Have the other end call a handler, and return the future of its result."""
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                answer.set_exception(ChannelClosed())
            else:
                self._asked[number := next(self._numbers)] = answer
                self._outgoing.put(pickle.dumps((name, number, arguments)))
        return answer

    def serve(self, handlers: Mapping[str, Callable[..., object]]) -> None:
        """Take messages in order until the pipe ends. A slow handler should return a future."""
        try:
            while message := self._receive():
                name, number, arguments = message
                if name is None:
                    self._settle(number, *arguments)
                    continue
                result = handlers[name](*arguments)
                if isinstance(result, Future):
                    result.add_done_callback(partial(self._answer, number))
                elif number is not None:
                    self._outgoing.put(pickle.dumps((None, number, (result, None))))
        finally:
            with self._lock:
                self._closed = True
            while self._asked:
                self._asked.popitem()[1].set_exception(ChannelClosed())

    def close(self) -> None:
        """Send what is left, and close this end. Nobody may be serving it."""
        self._outgoing.put(b"")
        self._sender.join()
        self._connection.close()

    def _receive(self) -> Any:
        try:
            return pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            return None

    def _send(self) -> None:
        for data in iter(self._outgoing.get, b""):
            with suppress(OSError):  # `serve` finds out that the other end is gone.
                self._connection.send_bytes(data)

    def _answer(self, number: int, done: Future[Any]) -> None:
        try:
            data = pickle.dumps((None, number, (done.result(), None)))
        except Exception as error:  # Another's exception may not survive pickling.
            sent = (
                error if isinstance(error, FairpairError) else RuntimeError(traceback.format_exc())
            )
            data = pickle.dumps((None, number, (None, sent)))
        self._outgoing.put(data)

    def _settle(self, number: int, result: object, error: Exception | None) -> None:
        answer = self._asked.pop(number)
        if error:
            answer.set_exception(error)
        else:
            answer.set_result(result)
