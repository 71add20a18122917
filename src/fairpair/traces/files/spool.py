"""Traces on disk, so that only one is in memory however its parts were scattered."""

import json
import pickle
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from fairpair.traces.files.tally import RecordTally
from fairpair.traces.spans import Trace

_TABLES = """
create table parts (format, id, file, part);
create index by_trace on parts (format, id);
create table links (format, id, whole, primary key (format, id, whole));
create table seen (key primary key) without rowid;
create table kept (value);
"""


class Spool:
    """A temporary database, which SQLite removes when it is closed or the process ends."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)

    def close(self) -> None:
        """Remove the database."""
        self._db.close()

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Take back what was added in the block, if it raises."""
        with self._db:
            yield

    def add(self, part: Trace) -> None:
        """Add a part of a trace."""
        key, data = (part.format, part.id), pickle.dumps(part)
        self._db.execute("insert into parts values (?, ?, ?, ?)", (*key, part.file, data))
        if part.part_of:
            self._db.execute("insert or ignore into links values (?, ?, ?)", (*key, part.part_of))

    def is_new(self, key: str) -> bool:
        """Whether the key is given for the first time."""
        return bool(self._db.execute("insert or ignore into seen values (?)", (key,)).rowcount)

    def holds(self, key: str) -> bool:
        """Whether `is_new` has been given the key."""
        return bool(self._db.execute("select 1 from seen where key = ?", (key,)).fetchone())

    def drop(self, files: Collection[str]) -> None:
        """Take out the parts that came from these files."""
        query = "delete from parts where file in (select value from json_each(?))"
        self._db.execute(query, (json.dumps(list(files)),))

    def keep(self, value: Any) -> int:
        """Put a value aside, and return the number by which `take` finds it."""
        added = self._db.execute("insert into kept values (?)", (pickle.dumps(value),))
        return added.lastrowid or 0

    def take(self, number: int) -> Any:
        """Return a value that was put aside."""
        (data,) = self._db.execute("select value from kept where rowid = ?", (number,)).fetchone()
        return pickle.loads(data)

    def traces(self, tally: RecordTally) -> Iterator[Trace]:
        """Yield each trace once, with its parts merged, in the order in which they first came."""
        order = "select format, id from parts group by format, id order by min(rowid)"
        keys: list[tuple[str, str]] = self._db.execute(order).fetchall()
        known, links = set(keys), self._db.execute("select * from links")
        above: dict[tuple[str, str], tuple[str, str]] = {}

        def top(key: tuple[str, str]) -> tuple[str, str]:
            while key in above:
                key = above[key]
            return key

        # A trace may be a part of several, which are then one, and links may form a circle.
        for form, id_, whole in links:
            if (form, whole) in known and (low := top((form, id_))) != top((form, whole)):
                above[low] = top((form, whole))
        groups: dict[tuple[str, str], list[tuple[str, str]]] = {}
        for key in keys:
            group = groups.setdefault(head := top(key), [head])
            group += [key] * (key != head)
        for group in groups.values():
            parts = (part for key in group for part in self._parts(key))
            trace = next(parts)
            for part in parts:
                trace.merge(part)
            tally.merge("spans that came more than once", trace.repeats)
            yield trace

    def _parts(self, key: tuple[str, str]) -> Iterator[Trace]:
        query = "select part from parts where format = ? and id = ? order by rowid"
        for (data,) in self._db.execute(query, key).fetchall():
            yield pickle.loads(data)
        # Their pages are used again for what is kept.
        self._db.execute("delete from parts where format = ? and id = ?", key)
