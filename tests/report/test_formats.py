"""What every format must say, and must not."""

import io
import re
from html import unescape
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console

from fairpair.analysis.scores import Failure, Finding, ModeProbe, ProbeResult, ToolReach
from fairpair.report import figures, html, junit, markdown, terminal
from fairpair.results.aggregate import aggregate
from fairpair.results.gate import apply_gate
from fairpair.results.summary import Look, PairId, Summary
from support import scores as made
from support.reports import CONTROLS, MARKUP, closed_run, open_run, priced_run, with_text
from support.stack import MODES, make_cohort

ARTIFACTS = (markdown.scorecard, markdown.tax, markdown.classes, markdown.pull_request)
RESUME = f"fairpair resume s3://bucket/{'long_name/' * 9} --extend"
PROBE = ProbeResult(
    modes={
        "planner": ModeProbe(
            checks={"tool_parity": Finding(status="fail", fix="Pass them.", tools=("refund",))},
            reach=(
                ToolReach(role="root", agent="root"),
                ToolReach(
                    role="worker",
                    agent="worker 1",
                    available=3,
                    requested=("refund", "get_order"),
                    delivered=("get_order",),
                    soft_dropped=("refund",),
                    callable=False,
                ),
            ),
        )
    }
)


def printed(value, show=terminal.print_summary, encoding="utf-8", width=80):
    file = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    show(value, Console(file=file, width=width, force_terminal=False))
    return file.buffer.getvalue().decode(encoding)


def no_log(score):
    raise FileNotFoundError(score.log)


def page_text(summary, scores=()):
    page = html.render(summary, scores, no_log)
    return unescape(re.sub(r"<(script|style).*?</\1>|<[^>]+>", " ", page, flags=re.DOTALL))


def shown(summary, scores=()):
    """The run's text in the terminal, Markdown, JUnit and HTML."""
    markdowns = "".join(artifact(summary) for artifact in ARTIFACTS)
    xml = junit.junit(summary, scores).decode()
    texts = printed(summary), plain(markdowns), xml, page_text(summary, scores)
    return [" ".join(text.split()) for text in texts]


def plain(text):
    rendered = MarkdownIt("commonmark").enable("table").render(text)
    return " ".join(unescape(re.sub("<[^>]+>", " ", rendered)).split())


def readable(summary):
    """The run's text in the formats that people read. The terminal is too wide to wrap a cell."""
    with patch("fairpair.report.charts.svg", return_value=""):  # Charts are slow, and no text.
        page = page_text(summary)
    texts = printed(summary, width=200), plain(markdown.pull_request(summary)), page
    return [" ".join(text.split()) for text in texts]


def summed(scores, modes=("single", "planner"), probe=None, stopped=None, **cohort):
    manifest = made.manifest(len({score.case for score in scores}) or 1, modes, **cohort)
    return aggregate(apply_gate(manifest, scores, probe, stopped), "runs/test/r").summary


def test_the_decision_and_its_next_step_lead_every_format():
    summary = open_run().summary
    (comparison,) = summary.comparisons
    assert comparison.decision == "ship"
    for text in shown(summary, open_run().scores):
        assert comparison.reason in text
        assert comparison.next_step in text
        assert "Scripted model" in text
    for draw in (printed, page_text, markdown.lead, *set(ARTIFACTS) - {markdown.classes}):
        before, found, _ = draw(summary).partition("Ship planner")
        assert found
        assert not re.search(r"\d of|%|×", before)
    assert markdown.lead(summary).startswith("Scripted: Ship planner")


def test_a_command_in_the_next_step_can_be_copied():
    summary = summed(made.sound(3))
    summary.comparisons[0].next_step = f"Add cases, then run: {RESUME}"
    assert f"`{RESUME}`" in markdown.pull_request(summary)
    assert f"\n  {RESUME}\n" in printed(summary)
    assert f"<code>{RESUME}</code>" in html.render(summary, (), no_log)


def test_a_summary_from_before_decisions_shows_its_verdict_and_how_to_get_one():
    stored = Path(__file__).parents[1] / "fixtures" / "format-1" / "summary.json"
    summary = Summary.model_validate_json(stored.read_bytes())
    terminal_text, markdowns, xml, page = shown(summary)
    for text in (terminal_text, markdowns, xml, page):
        assert "cannot tell whether planner beats single" in text
    for text in (terminal_text, markdowns, page):
        assert "--rescore" in text


def test_a_run_that_stopped_early_on_a_decision_shows_it():
    said = "The run stopped early, at look 2 of 5."
    look = Look(number=2, planned=5, alpha=0.001, units=10, all_units=25, sentence=said)
    summary = open_run().summary.model_copy(update={"stopped_early": True, "look": look})
    for text in readable(summary):
        assert "Ship planner" in text
        assert said in text
        assert "partial." not in text


def test_intervals_measures_the_frontier_and_where_it_helps_are_shown():
    summary = priced_run().summary
    comparison = summary.comparisons[0]
    (hard,) = (group for group in comparison.groups if group.name == "hard")
    wanted = (
        figures.interval(comparison.cost_ratio, figures.ratio),
        figures.interval(comparison.seconds_ratio, figures.ratio),
        figures.interval(comparison.partial_credit_difference, figures.points),
        f"cost per success {figures.number(summary.modes[comparison.baseline].cost_per_success)}",
        summary.frontier.sentence,
        "tone 3 4 5 paired difference +1",
        f"level hard: better 30 {figures.interval(hard.difference, figures.points)}",
        comparison.routing[0].sentence,
    )
    for text in readable(summary):
        assert [part for part in wanted if part not in text] == []


def test_controls_are_told_and_a_twin_gets_no_decision():
    modes = {**MODES, "copy": {"twin": "single"}, "search": MODES["single"] | {"tool_search": True}}
    spent = {"single": 100, "planner": 40, "copy": 100, "search": 70}
    scores = [made.score(n, mode, tokens=spent[mode] + n) for n in range(8) for mode in modes]
    manifest = made.manifest(8).model_copy(update={"cohort": make_cohort(modes=modes)})
    for score in scores:
        score.shape = manifest.cohort.modes[score.mode].shape
    summary = aggregate(apply_gate(manifest, scores, None, None), "runs/test/r").summary
    for text in readable(summary):
        assert "copy is a copy of single" in text
        assert "50% of that saving needs no planner" in text
        assert [c.mode for c in summary.comparisons if c.reason in text] == ["planner", "search"]


def test_the_pull_request_summary_is_short_whatever_the_run_holds():
    assert len(markdown.pull_request(open_run().summary)) < 5_000
    summary = priced_run().summary.model_copy(deep=True)
    summary.notes = [f"{n} {'<&>' * 400}" for n in range(300)]
    summary.comparisons *= 40
    text = markdown.pull_request(summary)
    assert len(text) < markdown.MOST_CHARACTERS + 1_000
    assert summary.comparisons[0].reason in plain(text)
    assert "did not fit" in text


def test_a_real_model_is_not_called_scripted():
    for text in shown(summed(made.sound(3))):
        assert "(scripted)" not in text


def test_a_closed_gate_shows_the_cause_and_no_comparison_even_if_handed_one():
    run = closed_run()
    summary = run.summary.model_copy(update={"comparisons": open_run().summary.comparisons})
    (check,) = (check for check in summary.gate.checks if check.name == "tool_parity")
    totals = [f"{mode.tokens:,}" for mode in summary.modes.values()]
    for text in shown(summary, run.scores):
        for part in ("tool_parity failed in planner", "refund", check.fix[:30], "missing_tools"):
            assert part in text
        for part in ("Ship", "more often", "×", "+80", "2 of 10", "20%", "90%", *totals):
            assert part not in text


def test_caveats_stand_beside_the_headline():
    summary = open_run().summary.model_copy(deep=True)
    summary.gate.waived = ["judged"]
    summary.gate.lost_pairs = [PairId(case="c77", mode="planner", trial=1)]
    summary.differences, summary.notes = ["The budgets are unlike."], ["Not the leaderboard."]
    for text in shown(summary):
        for part in (
            "Waived: judged",
            "1 pair lost",
            "c77",
            "budgets are unlike",
            "the leaderboard",
        ):
            assert part in text


def test_a_run_stopped_by_the_probe():
    for text in shown(summed([], probe=PROBE, stopped="probe")):
        assert "before it spent a token" in text
        assert "refund" in text


@pytest.mark.parametrize(
    ("rule", "why"), [("spend", "at its spending cap"), ("deadline", "on its deadline rule")]
)
def test_a_run_stopped_part_way_says_why_and_how_to_go_on(rule, why):
    summary = summed(made.sound(3), stopped="spend").model_copy(update={"stopped": rule})
    for text in shown(summary, made.sound(3)):
        assert f"The run stopped {why}, so it is partial" in text
        assert "fairpair resume runs/test/r" in text
        assert not re.search("×|3 of 3 [^p]|100%|tokens 300 ", text)
    assert "All modes together have played 6 episodes on 600 tokens." in printed(summary)


@pytest.mark.parametrize(("rule", "errors"), [("spend", "1"), ("deadline", "1"), ("canary", "0")])
def test_junit_errs_on_a_partial_run(rule, errors):
    summary = open_run().summary.model_copy(update={"stopped": rule})
    assert suites_of(summary, [])["gate"].get("errors") == errors


def test_every_mode_gets_a_decision():
    modes = ("single", "planner", "other", "script")
    scores = [made.score(n, mode, mode != "other") for n in range(8) for mode in modes]
    for text in shown(summed(scores, modes), scores):
        assert "Undecided between planner and single" in text
        assert "Keep single, because other is worse" in text


@pytest.mark.parametrize("draw", [printed, markdown.pull_request, page_text])
@pytest.mark.parametrize("mode", ["single", "script"])
def test_one_mode(draw, mode):
    assert f"{mode} passed 3 of 3 episodes" in draw(summed(made.sound(3, [mode]), [mode]))


def test_unknown_tokens_are_not_zero():
    scores = [made.score(n, "single") for n in range(3)]
    scores += [made.score(n, "planner", tokens=None, tax={"tokens_at_least": 40}) for n in range(3)]
    summary = summed(scores)
    assert "| tokens | 300 | unknown (at least 120) |" in markdown.tax(summary)
    assert "| token ratio | unknown |" in markdown.tax(summary)
    assert "for unknown tokens" in page_text(summary, scores)


def test_unjudged_episodes_do_not_read_as_failures():
    unjudged = {"success": None, "checks": {"judged": "unknown"}}
    scores = [made.score(n, mode, **unjudged) for n in range(3) for mode in ("single", "planner")]
    summary = summed(scores, gate={"waive": ["judged"]})
    assert summary.gate.open
    for text in (printed(summary), page_text(summary, scores)):
        assert "an unknown number of 3" in text
        assert "0 of 3" not in text


@pytest.mark.parametrize("run", [open_run, closed_run])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp949"])
def test_the_terminal_keeps_text_as_text_in_80_columns(run, encoding):
    text = printed(with_text(run().summary, MARKUP + CONTROLS), encoding=encoding)
    assert "[red]rich[/red]" in text
    assert "\\x1b[2J" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\x9b\u202e]", text)
    assert max(map(cell_len, text.splitlines())) <= 80


def test_the_terminal_never_cuts_a_figure_to_fit_many_modes():
    modes = ["single", *(f"planner-number-{n}" for n in range(6))]
    scores = [made.score(n, mode, tokens=411_111_111) for n in range(3) for mode in modes]
    assert printed(summed(scores, modes)).count("1,233,333,333") == len(modes)


def test_the_probe_table():
    text = printed(PROBE, terminal.print_probe)
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "mode agent available requested delivered callable" in rows
    assert "planner root unknown n/a unknown unknown" in rows
    assert "worker 1 3 2 1 (1 missing) no" in rows
    assert "planner, soft-dropped (silence): refund" in rows
    assert "Fix Pass them." in rows


def test_a_faulty_worker_is_never_among_the_rows_left_out():
    sound = [ToolReach(role="worker", agent=f"worker {n}", available=n) for n in range(20)]
    faulty = ToolReach(role="worker", agent="worker 20", name="last", callable=False)
    probe = ProbeResult(modes={"planner": ModeProbe(reach=(*sound, faulty))})
    assert "worker 1 (last)" in printed(probe, terminal.print_probe)


@pytest.mark.parametrize("run", [open_run, closed_run])
@pytest.mark.parametrize("artifact", ARTIFACTS)
def test_markdown_keeps_text_as_text(run, artifact):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    hostile, harmless = (
        parser.render(artifact(with_text(run().summary, text))) for text in (MARKUP + CONTROLS, "x")
    )
    assert re.findall("<[^>]+>", hostile) == re.findall("<[^>]+>", harmless)
    assert "&lt;b&gt;bold&lt;/b&gt; **bold**" in hostile


def suites_of(summary, scores):
    root = ElementTree.fromstring(junit.junit(summary, scores))
    assert int(root.get("tests")) == sum(int(suite.get("tests")) for suite in root)
    return {suite.get("name").removesuffix(" (scripted)"): suite for suite in root}


def test_junit_counts_episodes_by_mode():
    suites = suites_of(open_run().summary, open_run().scores)
    failures = {name: suite.get("failures") for name, suite in suites.items()}
    assert failures == {"gate": "0", "verdicts": "0", "modes.single": "8", "modes.planner": "0"}
    assert "no refund was made" in suites["modes.single"].find("testcase/failure").text


def test_junit_fails_a_worse_mode_and_errs_on_a_lost_episode():
    scores = [made.score(n, mode, mode == "single") for n in range(12) for mode in ("single", "x")]
    scores[1] = made.score(0, "x", None, lost=True)
    suites = suites_of(summed(scores, ("single", "x")), scores)
    assert suites["verdicts"].get("failures") == "1"
    assert (suites["modes.x"].get("failures"), suites["modes.x"].get("errors")) == ("11", "1")


def test_junit_behind_a_closed_gate_fails_only_the_gate():
    suites = suites_of(with_text(closed_run().summary, MARKUP + CONTROLS), closed_run().scores)
    assert MARKUP in suites.pop("gate").find("testcase/failure").text
    assert len({each.get("message") for each in suites["modes.single"].iter("skipped")}) == 1
    assert {name: suite.get("skipped") for name, suite in suites.items()} == {
        "modes.single": "10",
        "modes.planner": "10",
    }


def test_specialists_get_a_row_each_and_no_label_comes_twice():
    def worker(tool, **more):
        return ToolReach(role="worker", agent="worker 1", delivered=(tool,), **more)

    handed = [worker(tool, requested=(tool,)) for tool in "xyz"]
    reach = [worker("a", name="ask_orders"), worker("b", name="ask_stock"), worker("c"), *handed]
    text = printed(ProbeResult(modes={"planner": ModeProbe(reach=reach)}), terminal.print_probe)
    labels = ["worker 1 (ask_orders)", "worker 2 (ask_stock)", "worker 3", "workers 4 to 6"]
    assert re.findall(r"(worker.*?) +unknown", text) == labels


def test_a_fault_that_modes_share_is_told_once():
    probe = ProbeResult(modes=dict.fromkeys(("one", "two"), PROBE.modes["planner"]))
    text = printed(probe, terminal.print_probe)
    assert "tool_parity failed in one, two" in text
    assert text.count("Pass them.") == 1


def test_a_lost_episode_explains_the_gap_between_the_count_and_the_rate():
    cause = Failure(name="provider_error", layer="infrastructure", reason="Down.")
    lost = made.score(0, "planner", success=False, lost=True, failures=(cause,))
    text = printed(summed([*made.sound(3), lost], ["single", "planner"]))
    assert re.search(r"lost, so in no rate +0 +1", text)


@pytest.mark.parametrize(
    ("status", "label"), [("pass", "PASSED"), ("unknown", "UNPROVEN"), ("fail", "FAILED")]
)
def test_a_probe_ends_with_what_it_proved(status, label):
    probe = ProbeResult(modes={"team": ModeProbe(checks={"shape": Finding(status=status)})})
    assert f"\n{label}: " in printed(probe, terminal.print_probe)
