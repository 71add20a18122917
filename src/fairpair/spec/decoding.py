"""Text files as editors save them. A code page is never guessed."""

import codecs
import re

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class Undecodable(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def decode(data: bytes, declared: str | None = None) -> str:
    """The text, with plain line ends and no byte order marks."""
    try:
        b"a".decode(declared or "utf-8", "ignore")
    except (LookupError, ValueError):
        raise Undecodable(f"the encoding {declared!r} is unknown") from None
    encoding = _evident(data) or declared or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Undecodable(f"the text is not in the encoding {encoding}", line) from None
    if "\0" in text:
        raise Undecodable("it holds NUL bytes", text.count("\n", 0, text.index("\0")) + 1)
    # Files that were joined have a mark at the start of each part.
    text = re.sub("\r\n?", "\n", text).removesuffix("\x1a")
    return re.sub("(?m)^\ufeff+", "", text)


def _evident(data: bytes) -> str | None:
    """The encoding that the bytes themselves prove, which outranks a declared one."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) * 20 > len(data[:4096]):
        return "utf-16-be" if even > odd else "utf-16-le"
    # A file saved again as UTF-8 would read as nonsense under its old code page, with no error.
    try:
        return None if data.decode("utf-8").isascii() else "utf-8"
    except UnicodeDecodeError:
        return None
