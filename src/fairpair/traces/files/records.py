"""A file of JSON or JSON Lines, as a stream of records.

Python's own decoder reads each record, because exporters write NaN and huge integers, which
streaming parsers refuse.
"""

import codecs
import io
import json
import marshal
import re
from collections.abc import Collection, Iterator
from itertools import count
from tempfile import SpooledTemporaryFile
from typing import Any

from pydantic_core import from_json

from fairpair.system import jsontext, limits
from fairpair.traces import values
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.spans import BrokenTrace

WHOLE = 4 * limits.MIB  # a text up to this length is parsed in one piece
_FIRST_RECORDS = 50
_LINES = re.compile(r"\s*[{\[].*[}\]][ \t\r]*\n\s*[{\[]")
_MARK = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()
_HALF_WRITTEN = "last lines that are half written"


class Records:
    """The records of one open file. Raises BrokenTrace, with the place, where it is not JSON."""

    def __init__(self, file: io.BufferedReader, source: SourceFile) -> None:
        head = file.peek(4)
        encoding = json.detect_encoding(head)
        try:
            codecs.getincrementaldecoder(encoding)().decode(head)
        except UnicodeDecodeError:
            raise BrokenTrace("it is not UTF-8 text.") from None
        self._file, self._source = file, source
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._text, self._at = "", 0
        self._line = self._column = 0  # how much came before `_text`
        self._ended = self._cut_off = False
        while len(self._text) <= WHOLE and self._more():
            pass
        self._by_line = bool(_LINES.match(self._text))

    def first(self) -> list[Any]:
        """Return the first records, of which the last may be only a start."""
        found: list[Any] = []
        for text in self._text.split("\n", _FIRST_RECORDS)[:-1] if self._by_line else [self._text]:
            try:
                value = from_json(text[:WHOLE], allow_partial=True)
            except ValueError:
                value = jsontext.try_loads(text)
            found += value[:_FIRST_RECORDS] if isinstance(value, list) else [value]
        return found

    def all(self, lists: Collection[str]) -> Iterator[Any]:
        """Yield every record. A large object is cut at the lists with these keys."""
        if self._by_line:
            for value in self._lines():
                yield from value if isinstance(value, list) else [value]
            return
        if not self._peek():
            raise BrokenTrace("it is empty.")
        lists = () if self._ended else lists
        while self._peek():
            for _ in self._items("]") if self._peek() == "[" else [None]:
                yield from self._cut(lists, 0)
        if self._cut_off:
            raise BrokenTrace("its gzip stream is cut off. Copy the file again.")

    def _lines(self) -> Iterator[Any]:
        for number in count(1):
            while (end := self._text.find("\n", self._at)) < 0 and self._more():
                pass
            line = self._text[self._at : end if end >= 0 else None]
            self._at += len(line) + (end >= 0)
            place = f"{self._source.path}, line {number}"
            try:
                if line.strip():
                    yield values.parse(line)
                elif end < 0 and self._cut_off:
                    self._source.tally.skip(_HALF_WRITTEN, place=place)
            except json.JSONDecodeError as error:
                if self._is_at_end():
                    self._source.tally.skip(_HALF_WRITTEN, place=place)
                    return
                if self._source.named:
                    raise _not_json(number, error.colno, error.msg) from None
                self._source.tally.skip("lines that are not JSON", place=place)
            except ValueError as error:
                raise BrokenTrace(f"line {number}: {str(error)[:200]}.") from None
            if end < 0:
                return

    def _is_at_end(self) -> bool:
        while not self._text[self._at :].strip():
            if not self._more():
                return True
        return False

    def _cut(self, lists: Collection[str], depth: int) -> Iterator[Any]:
        """Yield the next value, once for each item of its list. Keys may follow that list."""
        if not lists or self._peek() != "{" or depth > len(lists):
            yield self._value()
            return
        rest, waiting = {}, 0
        with SpooledTemporaryFile(WHOLE) as spill:
            for _ in self._items("}"):
                if self._peek() != '"':
                    raise self._broken(self._at, "Expecting a key")
                key = self._value()
                self._take(":")
                if key not in lists or self._peek() != "[":
                    rest[key] = self._value()
                    continue
                rest[key] = []
                for _ in self._items("]"):
                    for item in self._cut(lists, depth + 1):
                        data = marshal.dumps({key: [item]})
                        spill.write(len(data).to_bytes(8) + data)
                        waiting += 1
            spill.seek(0)
            for _ in range(waiting):
                yield rest | marshal.loads(spill.read(int.from_bytes(spill.read(8))))
        if not waiting:
            yield rest

    def _items(self, closer: str) -> Iterator[None]:
        """Step into a list or an object, and yield before each of its items."""
        self._at += 1
        if self._peek() != closer:
            yield None
            while self._peek() != closer:
                self._take(",")
                yield None
        self._at += 1

    def _take(self, mark: str) -> None:
        if self._peek() != mark:
            raise self._broken(self._at, f"Expecting {mark!r}")
        self._at += 1

    def _peek(self) -> str:
        while True:
            mark = _MARK.search(self._text, self._at)
            self._at = mark.start() if mark else len(self._text)
            if mark or not self._more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                # A number may go on in the text that is not read yet.
                if end + 8 < len(self._text) or self._ended:
                    start, self._at = self._at, end
                    return values.checked(value, self._text[start:end])
            except json.JSONDecodeError as error:
                short = error.pos + 16 > len(self._text) or error.msg.startswith("Unterminated")
                if self._ended or not short:
                    raise self._broken(error.pos, error.msg) from None
            except RecursionError:
                raise BrokenTrace(f"{jsontext.TooDeep()}.") from None
            except ValueError as error:
                raise BrokenTrace(f"{str(error)[:200]}.") from None
            self._more()

    def _more(self) -> bool:
        """Drop the text that is done with, and read on. False at the end of the file."""
        if self._ended:
            return False
        held, most = len(self._text) - self._at, limits.TRACE_FILE_BYTES
        if held > most:
            raise BrokenTrace(f"one record in it is larger than {most // limits.MIB} MiB.")
        self._line, self._column = self._place(self._at)
        blocks, wanted = [], min(max(held, WHOLE // 4), most + 1 - held)
        while wanted > 0 and not self._ended:
            try:
                blocks.append(self._file.read1(wanted))
            except EOFError:
                blocks.append(b"")
                self._cut_off = True
            wanted, self._ended = wanted - len(blocks[-1]), not blocks[-1]
        self._text = self._text[self._at :] + self._decoder.decode(b"".join(blocks), self._ended)
        self._at = 0
        return True

    def _place(self, at: int) -> tuple[int, int]:
        """The line and the column of a position in the text, from 0."""
        lines = self._text.count("\n", 0, at)
        column = at - self._text.rfind("\n", 0, at) - 1
        return self._line + lines, column + (0 if lines else self._column)

    def _broken(self, at: int, why: str) -> BrokenTrace:
        line, column = self._place(at)
        return _not_json(line + 1, column + 1, why)


def _not_json(line: int, column: int, why: str) -> BrokenTrace:
    return BrokenTrace(f"line {line}, column {column} is not JSON ({why}).")
