"""Finding the case that a prompt is about."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from fairpair.spec.case import Case

_TOKEN = re.compile(r"\w+|[^\w\s]")


class CaseFinder:
    """Takes time by the length of the text, not by the number of cases."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._cases: dict[str, Case] = {}
        lengths: defaultdict[str, set[int]] = defaultdict(set)
        for case in cases:
            wording = " ".join(case.instruction.split())
            first, twin = _TOKEN.match(wording), self._cases.get(wording)
            if first and (twin is None or twin.solution is None):
                self._cases[wording] = case
                lengths[first[0]].add(len(wording))
        self._lengths = {word: sorted(found, reverse=True) for word, found in lengths.items()}
        # Every request of a conversation repeats its prompt.
        self.find = lru_cache(maxsize=256)(self._find)

    def _find(self, text: str) -> Case | None:
        """The case with the longest instruction in `text`, however that is spaced."""
        text = " ".join(text.split())
        if text in self._cases:
            return self._cases[text]
        best, longest = None, 0
        for token in _TOKEN.finditer(text):
            start = token.start()
            for length in self._lengths.get(token[0], ()):
                if length <= longest:
                    break
                wording = text[start : start + length]
                if len(wording) == length and wording in self._cases:
                    best, longest = self._cases[wording], length
        return best
