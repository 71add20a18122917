"""The count of what was read, so that nothing is dropped in silence."""

from collections import Counter
from dataclasses import dataclass, field

from fairpair.system.jsontext import Json

_NAMED = 5  # how many files or places a note names


@dataclass(slots=True)
class RecordTally:
    """How many records were read, skipped and merged. A reason reads well after a number."""

    files: Counter[str] = field(default_factory=Counter)  # by format
    records: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    merged: Counter[str] = field(default_factory=Counter)
    places: dict[str, list[str]] = field(default_factory=dict)  # the first few, by reason
    unread: dict[str, str] = field(default_factory=dict)  # files that were left out, and why
    remarks: dict[str, None] = field(default_factory=dict)

    def skip(self, reason: str, count: int = 1, place: str = "") -> None:
        """Count records that are left out, such as "lines that hold no message"."""
        self.skipped += {reason: count}
        if place and len(named := self.places.setdefault(reason, [])) < _NAMED:
            named.append(place)

    def merge(self, reason: str, count: int = 1) -> None:
        """Count records that are part of another, such as "lines that repeat a call's usage"."""
        self.merged += {reason: count}

    def note(self, sentence: str) -> None:
        """Tell the user something about the files, once however often it is said."""
        self.remarks[sentence] = None

    def add(self, other: "RecordTally") -> None:
        """Add another tally's counts to this one."""
        self.files += other.files
        self.records += other.records
        self.skipped += other.skipped
        self.merged += other.merged
        for reason, places in other.places.items():
            self.places[reason] = [*self.places.get(reason, ()), *places][:_NAMED]
        self.unread |= other.unread
        self.remarks |= other.remarks

    def as_json(self) -> Json:
        """Return the counts, as `--json` prints them."""
        return {
            "files": dict(self.files),
            "records": self.records,
            "skipped": dict(self.skipped),
            "merged": dict(self.merged),
            "unread_files": self.unread,
        }

    def notes(self) -> list[str]:
        """Return the counts as sentences."""
        formats = ", ".join(f"{name} {count:,}" for name, count in self.files.most_common())
        found = [
            f"Files read: {formats}. Records read: {self.records:,}; "
            f"skipped: {self.skipped.total():,}; merged: {self.merged.total():,}."
        ]
        for verb, counts in (("Skipped", self.skipped), ("Merged", self.merged)):
            for reason, count in counts.most_common():
                places = "; ".join(self.places.get(reason, ()))
                found.append(f"{verb}, {reason}: {count:,}{f' ({places})' if places else ''}.")
        found += [f"Not read: {name}: {why}" for name, why in list(self.unread.items())[:_NAMED]]
        if (more := len(self.unread) - _NAMED) > 0:
            found.append(f"Other files not read: {more:,}. --json names them all.")
        return [*found, *self.remarks]
