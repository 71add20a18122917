"""A run as JUnit XML: a suite for the gate, one for the verdicts, and one for each mode."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fairpair.analysis.scores import EpisodeScore
from fairpair.report import escape, figures, gate_tables, headline
from fairpair.report.lanes import AGENT_LAYERS
from fairpair.results.batched_table import BATCH_ROWS
from fairpair.results.summary import Summary
from fairpair.system.spill import in_batches

_GAP = "episodes"
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_LONGEST_TEXT = 4000


def junit(summary: Summary, scores: Sequence[EpisodeScore]) -> bytes:
    """Return `junit.xml`."""
    root = Element("testsuites", name=_text(headline.labelled(summary.name or "fairpair", summary)))
    _gate(_suite(root, "gate", summary), summary)
    if headline.shown_comparisons(summary):
        _verdicts(_suite(root, "verdicts", summary), summary)
    counts = [_counts(suite) for suite in root]
    by_mode: dict[str, list[EpisodeScore]] = {}
    for score in sorted(scores, key=lambda score: score.key):
        by_mode.setdefault(score.mode, []).append(score)
    for mode, own in by_mode.items():
        SubElement(suite := _suite(root, f"modes.{mode}", summary), _GAP)
        counts.append(sum(map(_counts, _episodes(suite, own, summary)), Counter()))
    for element, found in zip((root, *root), (sum(counts, Counter()), *counts), strict=True):
        element.attrib |= {name: str(found[tag]) for name, tag in _COUNTED.items()}
    indent(root)
    # The episodes are written into their gaps a batch at a time, and never are one tree.
    first, *rests = _xml(root).split(f"\n    <{_GAP} />".encode())
    data = io.BytesIO()
    data.write(b'<?xml version="1.0" encoding="UTF-8"?>\n' + first)
    suites = root.iterfind(f"*[{_GAP}]")
    for suite, own, rest in zip(suites, by_mode.values(), rests, strict=True):
        for batch in _episodes(suite, own, summary):
            indent(batch, level=1)
            data.write(_xml(batch).partition(b">")[2].rpartition(b"\n")[0])
        data.write(rest)
    data.write(b"\n")
    return data.getvalue()


def _episodes(
    suite: Element, scores: Sequence[EpisodeScore], summary: Summary
) -> Iterator[Element]:
    """Yield the suite's test cases in batches, each under an element of the suite's name."""
    for batch in in_batches(scores, BATCH_ROWS):
        element = Element("batch", name=suite.attrib["name"])
        for score in batch:
            _episode(element, score, headline.withheld(summary))
        yield element


def _counts(element: Element) -> Counter[str]:
    return Counter(each.tag for each in element.iter())


def _xml(element: Element) -> bytes:
    return tostring(element, encoding="unicode").encode(errors="replace")


def _gate(suite: Element, summary: Summary) -> None:
    causes = {cause.check: cause for cause in gate_tables.causes(summary)}
    for check in summary.gate.checks:
        case = _case(suite, check.name)
        if cause := causes.get(check.name):
            facts = "\n".join(f"{label}: {text}" for label, text in cause.facts())
            _result(case, "failure", cause.title, facts, type=check.name)
        elif check.status != "pass":
            waived = ", waived" if check.waived else ""
            _result(case, "skipped", f"{check.status}{waived}: {check.reason}")
    if not summary.gate.open and not causes:
        _result(_case(suite, "open"), "failure", headline.headlines(summary)[0].sentence)
    if stop := headline.partial_stop(summary):
        _result(_case(suite, "complete"), "error", f"{stop}.")
    if notes := headline.notes(summary):
        SubElement(suite, "system-out").text = _text("\n".join(notes))


def _verdicts(suite: Element, summary: Summary) -> None:
    for comparison in headline.shown_comparisons(summary):
        line = headline.verdict(comparison)
        case = _case(suite, f"{comparison.mode} against {comparison.baseline}")
        if comparison.verdict != "better":
            _result(case, "failure" if comparison.verdict == "worse" else "skipped", line.sentence)
        difference = figures.interval(comparison.success_difference, figures.points, " points")
        ratio = figures.interval(comparison.token_ratio, figures.ratio)
        lines = [line.sentence, f"Success: {difference}", f"Tokens: {ratio}", line.detail]
        if comparison.decision:
            lines[:0] = [comparison.reason, comparison.next_step]
        SubElement(case, "system-out").text = _text("\n".join(lines))


def _episode(suite: Element, score: EpisodeScore, withheld: bool) -> None:
    case = _case(suite, f"{score.case} (trial {score.trial})")
    failure = score.failures[0] if score.failures else None
    cause = f"{failure.name}: {failure.reason}" if failure else ""
    if withheld:
        # A mode's passes could be counted from its failures, so only others' faults are named.
        cause = cause if failure and failure.layer not in AGENT_LAYERS else ""
        _result(case, "skipped", f"The comparison is withheld. {cause}".strip())
        return
    if figures.known(score.tax.seconds):
        case.set("time", f"{score.tax.seconds:.3f}")
    outcome = score.outcome
    if outcome.lost or outcome.success is False:
        fix = f"Fix: {failure.fix}" if failure and failure.fix else ""
        log = score.log and f"Events: {score.log}"
        detail = "\n".join(
            filter(None, (*outcome.conduct, score.judge_reason, *outcome.judge_failures, fix, log))
        )
        tag = "error" if outcome.lost else "failure"
        _result(case, tag, cause or "failed", detail, type=score.failure_class or "unclassified")
    elif outcome.success is None:
        _result(case, "skipped", "The outcome is unknown: there is no verdict.")


def _suite(root: Element, name: str, summary: Summary) -> Element:
    suite = SubElement(root, "testsuite", name=_text(headline.labelled(name, summary)))
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="run", value=_text(summary.run))
    SubElement(properties, "property", name="scripted", value=str(summary.scripted).lower())
    if summary.model_judged:
        SubElement(properties, "property", name="model_judged", value="true")
    return suite


def _case(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=_text(name))


def _result(case: Element, tag: str, message: str, detail: str = "", **more: str) -> None:
    attributes = {key: _text(value) for key, value in {"message": message, **more}.items()}
    SubElement(case, tag, attributes).text = _text(detail) or None


def _text(text: str) -> str:
    return escape.printable(escape.clip(text, _LONGEST_TEXT))
