"""From what the user named to whole traces, one at a time."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import PurePath
from typing import Any

from fairpair.system.errors import BadInput
from fairpair.system.jsontext import Json
from fairpair.traces.files.records import Records
from fairpair.traces.files.sources import SourceFile, files_of, key_of, opened
from fairpair.traces.files.spool import Spool
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats import FORMATS, archive
from fairpair.traces.spans import BrokenTrace, Trace

API_PREFIX = "langfuse:"


def stream_traces(sources: Sequence[str], spool: Spool, tally: RecordTally) -> Iterator[Trace]:
    """Read every source into the spool, and then yield its traces. Raises BadInput."""
    files, broken = _read_all(sources, spool)
    companions = {key for source in files for key in source.companions}
    broken = {source: why for source, why in broken.items() if source.key not in companions}
    for source, why in broken.items():
        if source.named or not files:
            raise BadInput(f"{source.path}: {why} {formats_read()}")
    covered = _covered(files)
    spool.drop([source.path for source in covered])
    tally.unread |= {source.path: why for source, why in (covered | broken).items()}
    for source in files:
        if source not in covered:
            tally.add(source.tally)
    for trace in spool.traces(tally):
        try:
            if finish := getattr(FORMATS[trace.format], "finish", None):
                finish(trace, tally)
        except BrokenTrace as error:
            raise BadInput(f"{trace.file}: trace {trace.id[:80]}: {error}") from None
        trace.pieces = []
        if trace.spans or trace.log:
            yield trace
        else:
            tally.skip("traces with no span")


def formats_read() -> str:
    """Return a sentence that lists the formats."""
    return f"fairpair reads {', '.join(sorted(known.TITLE for known in FORMATS.values()))}."


def _read_all(
    sources: Sequence[str], spool: Spool
) -> tuple[list[SourceFile], dict[SourceFile, str]]:
    """Return the files that were read, and those that could not be, each with the reason."""
    known: dict[str, SourceFile] = {}
    for given in sources:
        found = {given: "."} if given.startswith(API_PREFIX) else files_of(given)
        for path, folder in found.items():
            source = known.setdefault(key_of(path), SourceFile(path, False, folder=folder))
            source.named |= path == given
    queue, broken = list(known.values()), {}
    for source in queue:
        try:
            with spool.all_or_nothing():
                _read_file(source, spool)
        except BrokenTrace as error:
            broken[source] = str(error)
        for path in source.followed:
            if (key := key_of(path)) not in known:
                queue.append(known.setdefault(key, SourceFile(path, False, folder=source.folder)))
    return [source for source in queue if source not in broken], broken


def _covered(files: list[SourceFile]) -> dict[SourceFile, str]:
    """Return the files whose content another holds too, as Harbor keeps an agent's own log."""
    covers = {PurePath(source.key).parent: source for source in files if source.covers_folder}
    found = {}
    for source in files if covers else ():
        above = (covers[folder] for folder in PurePath(source.key).parents if folder in covers)
        if (cover := next(above, None)) and cover.tally.files.keys() != source.tally.files.keys():
            found[source] = f"{cover.path} holds the same run."
    return found


def _read_file(source: SourceFile, spool: Spool) -> None:
    if source.path.startswith(API_PREFIX):
        from fairpair.traces.langfuse_api import fetch

        _read("langfuse", fetch(source.path.removeprefix(API_PREFIX)), source, spool)
        return
    with opened(source.path) as file:
        try:
            if file.peek(2).startswith(b"PK"):
                _read("inspect", archive.logs(file), source, spool)
                return
        except EOFError:
            raise BrokenTrace("its gzip stream is cut off. Copy the file again.") from None
        records = Records(file, source)
        start = [record for record in records.first() if type(record) is dict]
        names = (name for r in start for name, known in FORMATS.items() if known.recognises(r))
        if name := next(names, None):
            _read(name, records.all(FORMATS[name].LISTS), source, spool)
        elif start or any(True for _ in records.all(())):
            raise BrokenTrace("it is JSON, but not in a known trace format.")
        else:
            raise BrokenTrace("it holds no trace.")


def _read(name: str, found: Iterable[Any], source: SourceFile, spool: Spool) -> None:
    known, tally = FORMATS[name], source.tally
    source.is_new = lambda key: spool.is_new(f"{name} {key}")

    def counted() -> Iterator[Json]:
        for record in found:
            if type(record) is dict:
                tally.records += _size(record, known.LISTS)
                yield record
            else:
                tally.records += 1
                tally.skip("records that are no JSON object", place=source.path)

    parts = iter(known.read(counted(), source))
    if (
        (first := next(parts, None)) is None
        and source.named
        and not (tally.skipped or tally.merged or source.followed)
    ):
        raise BrokenTrace("it holds no trace.")
    for part in chain([first], parts) if first else ():
        part.format, part.file, part.folder = name, source.path, source.folder
        spool.add(part)
    tally.files[name] += 1


def _size(record: Any, lists: Collection[str]) -> int:
    """How many records it would be if it were cut, so that a file's size changes no count."""
    inner = (record.get(key) for key in lists) if type(record) is dict else ()
    return sum(_size(item, lists) for items in inner if type(items) is list for item in items) or 1
