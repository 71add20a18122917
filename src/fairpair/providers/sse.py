"""Server-sent events: split wherever the chunks fall, and passed on byte for byte."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from fairpair.events import Message, Usage
from fairpair.providers import fields
from fairpair.providers.dialect import Reply, StreamReader
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

CUT_SHORT = "the stream ended before the reply did"
DONE = b"data: [DONE]\n\n"
_PIECE_CHARS = 48


@dataclass(frozen=True, slots=True)
class Frame:
    """One event's bytes, and its fields."""

    raw: bytes
    data: bytes = b""
    name: bytes = b""
    id: bytes = b""
    retry: bytes = b""
    late_newline: bool = False  # only the LF of a CRLF whose CR ended the frame before


class Splitter:
    """Cuts a stream into its events."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._lines: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        """Yield the frames that `chunk` completes."""
        if not chunk:
            return
        after_cr, self._after_cr = self._after_cr, chunk.endswith(b"\r")
        if after_cr and chunk.startswith(b"\n"):
            chunk = chunk[1:]
            if self._lines:
                self._lines[-1] += b"\n"
            else:
                yield Frame(b"\n", late_newline=True)
        for line in chunk.splitlines(keepends=True):
            if not line.endswith((b"\n", b"\r")):
                self._partial.append(line)
                continue
            if self._partial:
                line = b"".join((*self._partial, line))
                self._partial.clear()
            self._lines.append(line)
            if line[0] in b"\r\n":
                yield self._frame()

    def finish(self) -> Frame:
        """Return what is left: nothing, a torn event, or one with no blank line after it."""
        self._lines.append(b"".join(self._partial))
        self._partial.clear()
        return self._frame()

    def _frame(self) -> Frame:
        lines, self._lines = self._lines, []
        data, other = [], {}
        for line in lines:
            key, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            if key == b"data":
                data.append(value.removeprefix(b" ").rstrip(b"\r\n"))
            else:
                other[key] = value.strip()
        raw = b"".join(lines)
        # Gemini ends a stream that fails with a bare JSON error.
        whole = b"\n".join(data) or (raw if raw.startswith(b"{") else b"")
        return Frame(
            raw, whole, other.get(b"event", b""), other.get(b"id", b""), other.get(b"retry", b"")
        )


class EventReader(StreamReader):
    """A `StreamReader` that leaves only the meaning of events to a dialect."""

    def __init__(self, hiding: bool = False) -> None:
        self._splitter = Splitter()
        self._hiding = hiding
        self._hid_last = False
        self.id = ""
        self.model = ""
        self.finish_reason = ""
        self.charged: float | None = None
        self.error: str | None = None
        self.error_code: str | None = None
        self.saw_done = False
        self.torn = False

    @abstractmethod
    def read(self, event: Json) -> None:
        """Add an event to the reply."""

    @abstractmethod
    def reply(self) -> Reply:
        """Return the reply that the events so far make up."""

    def take(self, event: Json) -> None:
        """Add an event to the reply, with any error that it carries."""
        self.fail_on(event)
        self.read(event)

    def fail(self, error: str, code: str | None = None) -> None:
        """Note an error. The first one stands."""
        if self.error is None:
            self.error, self.error_code = error, code

    def fail_on(self, body: Json) -> None:
        """Note the error that `body` holds, if it holds one."""
        if error := fields.error_of(body):
            self.fail(error, fields.error_code_of(body))

    def reply_with(self, message: Message | None, usage: Usage | None) -> Reply:
        """Return a reply with what has been noted."""
        return Reply(
            message=message,
            usage=usage,
            response_id=self.id or None,
            error=self.error,
            error_code=self.error_code,
            model=self.model or None,
            finish_reason=self.finish_reason or None,
            charged=self.charged,
        )

    def hides(self, event: Json) -> bool:
        """Whether an event is kept from the agent."""
        return False

    def feed(self, chunk: bytes) -> bytes:
        shown = [frame.raw for frame in self._splitter.feed(chunk) if self._take(frame)]
        # An event can only be judged whole, so a part of one waits while we are hiding.
        return b"".join(shown) if self._hiding else chunk

    def finish(self) -> tuple[bytes, Reply]:
        frame = self._splitter.finish()
        shown = self._take(frame)
        return frame.raw if self._hiding and shown else b"", self.reply()

    def _take(self, frame: Frame) -> bool:
        """Read a frame, and say whether the agent gets it."""
        if frame.late_newline:
            return not self._hid_last
        self._hid_last = False
        if frame.data.startswith(b"[DONE]"):
            self.saw_done = True
        elif frame.data:
            event = jsontext.try_loads(frame.data.decode("utf-8", "replace"))
            self.torn = not isinstance(event, dict)
            if self.torn and frame.name == b"error":
                event = {"error": frame.data.decode("utf-8", "replace")}
            if isinstance(event, dict):
                if frame.name:
                    event.setdefault("type", frame.name.decode("utf-8", "replace"))
                self.take(event)
                self._hid_last = self._hiding and self.hides(event)
        return not self._hid_last


def write_event(event: Json, *, named: bool) -> bytes:
    """Return an event's bytes. With `named`, its type is also the event's name."""
    name = f"event: {event['type']}\n".encode() if named else b""
    return b"%bdata: %b\n\n" % (name, jsontext.encode(event))


def pieces(text: str) -> list[str]:
    """Cut text into deltas, at most about 16 of them."""
    size = max(_PIECE_CHARS, len(text) // 16)
    return [text[start : start + size] for start in range(0, len(text), size)]
