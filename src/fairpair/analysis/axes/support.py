"""Whether a right answer has a source, or may have been read from the case file."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from fairpair.analysis.axes.answer import answer_of, matchers, mismatch
from fairpair.analysis.axes.figures import MONTH, figures_in, readable, values_in_data
from fairpair.analysis.differences import differences
from fairpair.analysis.facts import Facts
from fairpair.analysis.mentions import Mentions, atoms
from fairpair.analysis.solution import solution_steps
from fairpair.analysis.texts import leaves, structure, unescaped
from fairpair.spec.case import Answer

_MOST_ADDENDS = 12
_SCALES = (1, 100, 1000, 0.01, 0.001, 60, 1 / 60)
# A judgement, a date or a time is worked out, and need stand in no result.
_WORKED_OUT = re.compile(
    r"yes|no|true|false|none|예|네|아니[요오]|\w+day|.요일|(?:\d+[년월일시분] ?)+|"
    rf"\d+[-/.]\d\d?[-/.]\d+|\d\d?:\d\d(?: ?[ap]m)?|[\d ]*{MONTH}[\d ,]*",
    re.IGNORECASE,
)


def unsupported_answer(facts: Facts, passed: bool | None) -> bool:
    """Whether the answer is right, though nothing that the agent was shown leads to it."""
    wanted, answer = matchers(facts.case), answer_of(facts)
    unrecorded = facts.timeline.started.source != "recorder" and not facts.results
    if facts.trap or unrecorded or _read_what_the_case_reads(facts):
        return False
    results = _results(facts)
    prompts = (message.text for _, message in facts.opening if message.speaker == "system")
    given = [facts.transcript.text, *(text for text in prompts if not _holds_case(facts, text))]
    if wanted:
        return not mismatch(wanted, answer) and not _supported(wanted, answer, given, results)
    # Only the judge knows the answer, so it is one of the figures that the question lacks.
    if not passed or facts.case.effect == "write" or facts.mutations:
        return False
    asked = values_in_data(facts.transcript.text)
    stated = [f for f in figures_in(readable(answer)) if abs(f.value) not in asked][:20]
    return bool(stated) and not any(_follows(f.value, f.rounding, given, results) for f in stated)


def _read_what_the_case_reads(facts: Facts) -> bool:
    """An agent that made the known calls had the data, whatever it then worked out."""
    case = facts.case
    if case.solution:
        return all(step.made for step in solution_steps(facts))
    return bool(case.expected_args) and any(
        call.tool == case.expected_tool
        and (call.succeeded or call.unshown)
        and not differences(facts, call, case.expected_args or {})
        for call in facts.calls
    )


def _results(facts: Facts) -> list[str]:
    """The world's results, and what the agent's own tools, such as a calculator, made of them."""
    if not (facts.timeline.reads or any(call.succeeded for call in facts.calls)):
        return []
    failed = {call.response.text for call in facts.calls if call.response and not call.succeeded}
    texts = dict.fromkeys(text for _, text in facts.results if text not in failed)
    return [text for text in texts if not _holds_case(facts, text)]


def _holds_case(facts: Facts, text: str) -> bool:
    text = unescaped(text).replace("\\", "")
    case = facts.case
    return case.world_id in text and (case.instruction or case.user or "") in text


def _supported(wanted: Answer, answer: str, given: list[str], results: list[str]) -> bool:
    if wanted.number is not None:
        decimals = len(f"{wanted.number:.15g}".partition(".")[2])
        slack = max(wanted.tolerance, 0.5000001 * 10.0**-decimals)
        return _follows(wanted.number, slack, given, results)
    found = re.search(wanted.pattern, answer) if wanted.pattern else None
    text = wanted.exact or wanted.contains or (found[0] if found else "")
    if results and _WORKED_OUT.fullmatch(text.strip(" .")):
        return True
    # The pattern may take another language's word for it, as the result has it.
    if wanted.pattern and any(re.search(wanted.pattern, unescaped(each)) for each in results):
        return True
    known = Mentions((0, each) for each in (*given, *results))
    figures = figures_in(readable(text))
    if figures and all(_follows(f.value, f.rounding, given, results) for f in figures):
        return True
    return all(known.first(atom) is not None for atom in atoms(text))


def _follows(value: float, slack: float, given: list[str], results: list[str]) -> bool:
    """Whether the figure was shown, or is one step of arithmetic from what was."""
    size = abs(value)
    shown = sorted({each for text in (*given, *results) for each in values_in_data(text)})

    def near(low: float, high: float, other_than: float | None = None) -> bool:
        at = bisect_left(shown, low)
        return any(each <= high and each != other_than for each in shown[at : at + 2])

    low, high = size - slack, size + slack
    if near(low, high):
        return True
    # Without a result there is only the instruction to compute from.
    shown = shown if results else sorted(values_in_data(given[0]))
    if any(near(low * scale, high * scale) for scale in _SCALES if size > slack):
        return True
    for one in filter(None, shown):
        others = (
            (low - one, high - one),
            (low + one, high + one),
            (low / one, high / one),
            (low * one, high * one),
            (low * one / 100, high * one / 100),
            (one * (1 + low / 100), one * (1 + high / 100)),
            (one * (1 - high / 100), one * (1 - low / 100)),
        )
        # A percentage is rounded, but a large figure hit by one is mostly chance.
        if any(near(*other, one) for other in others[: None if size <= 1000 else 3]):
            return True
    return any(low <= abs(total) <= high for total in _aggregates(results))


def _aggregates(results: list[str]) -> Iterator[float]:
    """The counts of rows, and each column's sums and mean, over all results."""
    columns: dict[str, list[float]] = {}
    rows: Counter[str] = Counter()
    for text in results:
        data = structure(text)
        if data is None:
            rows[""] += len(re.split(r"[\n,;]", text))
            columns.setdefault("", []).extend(f.value for f in figures_in(text))
        for key, value in leaves(data or []):
            rows[key] += 1
            if type(value) in (int, float) and abs(value) < 1e300:
                columns.setdefault(key, []).append(value)
    if results:
        yield from range(max(rows.values(), default=0) + 1)
    for column in filter(None, columns.values()):
        yield from (sum(column), sum(column) / len(column))
        sums = {0.0}
        for value in column if len(column) <= _MOST_ADDENDS else ():
            sums |= {total + value for total in sums}
        yield from sums
