"""Values that are kept on disk, so that memory does not grow with their number."""

import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, BinaryIO, TypeVar

from fairpair.system.errors import StoreError

T = TypeVar("T")

_HEADER = 4  # bytes, which hold the size of what follows
_ROOM = 256 * 1024  # for the values that a pool keeps in memory
_OVERHEAD = 150  # bytes, of keeping one
_WIDER = {"b": "h", "h": "i", "i": "q"}


class SpillFile:
    """A temporary file that only grows. It has no name, so it goes when its process does."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def put(self, pickled: bytes) -> int:
        """Add a pickled value, and return the place at which `get` finds it."""
        data = len(pickled).to_bytes(_HEADER) + pickled
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                place = self._file.tell()
                while data:
                    data = data[self._file.write(data) :]
        except OSError as error:
            raise StoreError(
                f"cannot write a temporary file: {error.strerror}. Set TMPDIR to a disk with room."
            ) from error
        return place

    def get(self, place: int) -> Any:
        """Return a copy of the value at this place."""
        assert self._file
        size = int.from_bytes(os.pread(self._file.fileno(), _HEADER, place))
        return pickle.loads(os.pread(self._file.fileno(), size, place + _HEADER))


class ValuePool:
    """Gives each value a code. The first values stay in memory, once each, and the rest spill.

    Nobody may change a value that is in a pool, because equal values are one object.
    """

    def __init__(self, file: SpillFile, room: int = _ROOM) -> None:
        self._file, self._room = file, room
        self._kept: list[Any] = []
        self._codes: dict[bytes, int] = {}
        self._spilled = lru_cache(maxsize=8)(file.get)

    def put(self, value: Any) -> int:
        """Return the value's code."""
        pickled = pickle.dumps(value)
        if (code := self._codes.get(pickled)) is not None:
            return code
        if self._room <= 0:
            return ~self._file.put(pickled)
        self._room -= len(pickled) + _OVERHEAD
        self._codes[pickled] = len(self._kept)
        self._kept.append(value)
        return len(self._kept) - 1

    def get(self, code: int) -> Any:
        """Return the value that has this code."""
        return self._kept[code] if code >= 0 else self._spilled(~code)


class Codes:
    """A growing list of whole numbers, in as few bytes each as they need."""

    def __init__(self) -> None:
        self.items = array("b")

    def append(self, code: int) -> None:
        """Add a number at the end."""
        try:
            self.items.append(code)
        except OverflowError:
            self.items = array(_WIDER[self.items.typecode], self.items)
            self.append(code)


def in_batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Yield the items in slices of this size. No items give one empty slice."""
    return (items[start : start + size] for start in range(0, len(items) or 1, size))
