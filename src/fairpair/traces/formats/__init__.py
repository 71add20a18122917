"""Trace formats. A new one is a module that fits `Format`, and one line in `FORMATS`.

How a file is read:

1. It is streamed as *records*, which are JSON objects: the lines of JSON Lines, the items of a
   list, or the one object that the file is. A large object comes as several records of the same
   shape, each with one item of the lists that `LISTS` names and with all its other keys.
   Folders, gzip, S3, encodings and a half-written last line are dealt with before a reader runs.
2. The file's format is the first in `FORMATS` that recognises one of its first records. Of a
   large object, `recognises` sees only the start, so its lists and its last keys may be cut off.
3. `read` gets all the file's records in order, and yields *parts* of traces. It may keep state
   from record to record, but should hold no more than one episode at a time.
4. Parts wait on disk until every file is read. Those of one format with the same `id` are then
   merged, whatever their file or order, and so is a trace whose `part_of` names another. A span's
   parent may be in another part. Spans with the same id count once.
5. If the module has a function `finish(trace, tally)`, it is called with each merged trace, and
   may change it. What it needs from the parts, it finds in `Trace.pieces`.

What a reader states:

- Spans with the attributes that `traces/conventions.py` reads. A log of messages needs no spans
  of its own making: `builders/transcript.py` builds them, with the roles, the worker's place under
  its spawn call, and the user's turns.
- `fairpair.role` on a model span, where the format tells it: `root`, `worker:NAME`, `auxiliary`,
  or `user` for a simulated user's call, whose spend is not the agent's.
- `Trace.turns`, `scores`, `ending` and `attributes`, such as `case_id`, `trial` and `trace.input`.
- Whatever it leaves out or counts once, with `source.skip(reason)` and `source.merge(reason)`.
  Records that were read are counted for it.

A reader raises `BrokenTrace` for a file that it cannot make sense of, and imports nothing heavy.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.formats import (
    atif,
    claude_code,
    codex,
    inspect_log,
    jaeger,
    langfuse,
    langsmith,
    mlflow,
    otlp,
    phoenix,
    tau2,
    tau_bench,
)
from fairpair.traces.spans import Trace


class Format(Protocol):
    """A module that turns one tool's records into traces."""

    @property
    def TITLE(self) -> str:
        """What users call it, such as "Inspect logs"."""

    @property
    def LISTS(self) -> tuple[str, ...]:
        """The keys of the lists that can make one object huge, at the top or in each other."""

    def recognises(self, record: Json) -> bool:
        """Whether the record shows that its file is in this format."""

    def read(self, records: Iterator[Json], source: SourceFile) -> Iterable[Trace]:
        """Yield the traces of one file, or parts of them. Raises BrokenTrace."""


# Langfuse's records have the fewest marks of their own, so it stays last.
FORMATS: dict[str, Format] = {
    "otlp": otlp,
    "inspect": inspect_log,
    "atif": atif,
    "tau-bench": tau_bench,
    "tau2": tau2,
    "claude-code": claude_code,
    "codex": codex,
    "langsmith": langsmith,
    "mlflow": mlflow,
    "phoenix": phoenix,
    "jaeger": jaeger,
    "langfuse": langfuse,
}
