"""The files that the user named: on disk or in S3, one by one or by folder or pattern."""

import glob
import gzip
import io
import os
import posixpath
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from fairpair.system import limits
from fairpair.system.errors import BadInput
from fairpair.traces import values
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.spans import BrokenTrace

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError, ZstdFile
else:
    from backports.zstd import ZstdError, ZstdFile

_S3 = "s3://"
_PACKED = (".gz", ".zst")
_GZIP = b"\x1f\x8b"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"  # as Codex packs its older rollouts


@dataclass(eq=False, slots=True)
class SourceFile:
    """One file, as its reader sees it."""

    path: str  # or its URL
    named: bool = True  # by the user, and not found in a folder or by a pattern
    tally: RecordTally = field(default_factory=RecordTally)
    # Whether no file of this audit has given the key before, such as a copied reply's id.
    is_new: Callable[[str], bool] = lambda _: True
    companions: list[str] = field(default_factory=list)
    followed: list[str] = field(default_factory=list)
    folder: str = ""  # that the user named, or else its own
    # Whether it holds all that logs of other formats in and below its folder hold.
    covers_folder: bool = False

    @property
    def key(self) -> str:
        """What tells the file from every other, however its path was written."""
        return key_of(self.path)

    def skip(self, reason: str, count: int = 1) -> None:
        """Count records that are left out, such as "lines that hold no message"."""
        self.tally.skip(reason, count)

    def merge(self, reason: str, count: int = 1) -> None:
        """Count records that are part of another, such as "lines that repeat a call's usage"."""
        self.tally.merge(reason, count)

    def beside(self, name: str) -> Any:
        """Return a small JSON file, named from this one's folder, or None if there is none."""
        if not (path := self._near(name)):
            return None
        try:
            with opened(path) as file:
                found = values.parse(file.read(limits.TRACE_FILE_BYTES).decode("utf-8-sig"))
        except (ValueError, EOFError):
            return None
        self.companions.append(key_of(path))
        return found

    def follow(self, name: str) -> str | None:
        """Have a file in or below this one's folder read too. Returns its `key`, if it is there."""
        if posixpath.isabs(name) or ".." in name.split("/") or "\0" in name:
            return None
        if not (path := self._near(name)):
            return None
        self.followed.append(path)
        return key_of(path)

    def _near(self, name: str) -> str | None:
        """The files of a folder that was packed still name each other as they did before."""
        scheme = _S3 * self.path.startswith(_S3)
        folder = posixpath.dirname(self.path.removeprefix(scheme))
        path = scheme + posixpath.normpath(posixpath.join(folder, name))
        endings = ("", *(ending for ending in _PACKED if self.path.endswith(ending)))
        is_file = _bucket().isfile if scheme else os.path.isfile
        return next((path + ending for ending in endings if is_file(path + ending)), None)


def key_of(path: str) -> str:
    """Return one name for all the ways to write a file's path."""
    return path if path.startswith(_S3) else os.path.realpath(path)


def stem_of(path: str) -> str:
    """Return a file's name without its ending, or that of its packing."""
    name = PurePath(path)
    return PurePath(name.stem).stem if name.suffix in _PACKED else name.stem


def files_of(given: str) -> dict[str, str]:
    """Return the files that a path, a folder, a pattern or an S3 URL stands for.

    Each comes with the folder that was named or matched, or else with its own.
    """
    found = _in_bucket(given) if given.startswith(_S3) else _on_disk(given)
    if not found:
        raise BadInput(f"{given}: no file is there. Name a file, a folder or a pattern.")
    return found


@contextmanager
def opened(path: str) -> Iterator[io.BufferedReader]:
    """Open a file to be read once, unpacked if it is gzip or Zstandard. Raises BrokenTrace."""
    try:
        with ExitStack() as stack:
            raw: Any = _bucket().open(path) if path.startswith(_S3) else io.FileIO(path)
            file = stack.enter_context(io.BufferedReader(raw))
            if file.peek(2).startswith(_GZIP):
                raw = _Unpacked(fileobj=file)
                file = stack.enter_context(io.BufferedReader(raw))
            elif file.peek(4).startswith(_ZSTANDARD):
                file = stack.enter_context(io.BufferedReader(ZstdFile(file)))
            yield file
    except (OSError, zlib.error, ZstdError) as error:
        reason = getattr(error, "strerror", "") or error
        raise BrokenTrace(f"it cannot be read: {reason}.") from None


class _Unpacked(gzip.GzipFile):
    def readinto(self, buffer: Any) -> int:
        """Hand on what there is, so that a file that is cut off loses only its end."""
        data = self.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _on_disk(given: str) -> dict[str, str]:
    # Unlike `Path`, these two take any text that a user may type.
    pattern = os.path.expanduser(given)  # noqa: PTH111
    matches = glob.glob(glob.escape(pattern)) or glob.glob(pattern, recursive=True)  # noqa: PTH207
    found: dict[str, str] = {}
    for match in sorted(matches):
        if Path(match).is_dir():
            inside = sorted(str(file) for file in Path(match).rglob("*") if file.is_file())
            found.update({file: match for file in inside if file not in found})
        else:
            found.setdefault(match, str(Path(match).parent))
    return found


def _in_bucket(url: str) -> dict[str, str]:
    try:
        matches = _bucket().glob(url) if "*" in url else [url]
        keys = {key: match for match in matches[::-1] for key in _bucket().find(match)}
    except Exception as error:  # botocore, aiohttp and s3fs each have their own kinds
        raise BadInput(
            f"{url} cannot be listed: {error or type(error).__name__}. Check the bucket, the keys "
            "and AWS_ENDPOINT_URL."
        ) from None
    return {
        _S3 + key: posixpath.dirname(key) if key == match.removeprefix(_S3) else match
        for key, match in sorted(keys.items())
        if not key.endswith("/")
    }


@cache
def _bucket() -> Any:
    import s3fs

    return s3fs.S3FileSystem(
        config_kwargs={"connect_timeout": 5, "response_checksum_validation": "when_required"},
        default_block_size=8 * limits.MIB,
        use_listings_cache=False,
        skip_instance_cache=True,
    )
