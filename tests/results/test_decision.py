"""Ship, keep or undecided: the rule, its looks, its groups, and its error rates."""

import random

import pytest
from pydantic import ValidationError

from fairpair.report import result_tables
from fairpair.results.aggregate import aggregate
from fairpair.results.decision import add_decisions
from fairpair.results.gate import apply_gate
from fairpair.results.looks import boundaries, look_sizes
from fairpair.results.paired import Paired
from fairpair.results.summary import Comparison, Gate, Interval, Summary
from fairpair.spec.decision import DecisionSpec
from support.benchmarks import benchmark
from support.scores import manifest, score


def side(mode, cases, fails=(), tokens=100, **tax):
    return [score(n, mode, n not in fails, tokens, tax=tax) for n in range(cases)]


def decided(scores, plan=None, **decision):
    """The summary with its decisions, without the cost of the gate."""
    modes, cases = list(dict.fromkeys(s.mode for s in scores)), len({s.case for s in scores})
    blank = {"verdict": "inconclusive", "success_difference": Interval(), "token_ratio": Interval()}
    lost = sum(s.outcome.lost for s in scores)
    summary = Summary(
        run="runs/r",
        scripted=False,
        gate=Gate(open=True, pairs=0, fair_pairs=0, failed_checks=[]),
        modes={},
        comparisons=[
            Comparison(mode=mode, baseline="single", pairs=cases, lost_pairs=lost, **blank)
            for mode in modes[1:]
        ],
    )
    add_decisions(summary, plan or manifest(cases, modes, decision=decision), scores)
    return summary


def one(scores, plan=None, **decision):
    return decided(scores, plan, **decision).comparisons[0]


@pytest.mark.parametrize(
    ("cases", "theirs", "ours", "tokens", "keys", "choice", "words"),
    [
        (20, 10, 0, 140, {}, "ship", "better than single and within the limit of 1.5×"),
        (20, 10, 0, 160, {}, "keep", "more than the limit of 1.5×"),
        (20, 10, 0, 160, {"max_cost_ratio": 2}, "ship", "limit of 2×"),
        (20, 10, 0, None, {}, "undecided", "spend of too many pairs is unknown"),
        (20, 10, 0, None, {"max_cost_ratio": False}, "ship", "unknown tokens"),
        (20, 0, 10, 50, {}, "keep", "planner is worse"),
        (80, 0, 0, 50, {}, "ship", "cheaper than single and at most 5 points worse"),
        (60, 0, 0, 50, {}, "undecided", "may be more than 5 points worse"),
        (60, 0, 0, 50, {"margin": 0.1}, "ship", "at most 10 points worse"),
        (80, 0, 0, 120, {}, "keep", "dearer and gains less than 5 points"),
        (80, 0, 0, 100, {}, "undecided", "neither is shown to be better"),
        (5, 5, 0, 100, {}, "undecided", "neither is shown to be better"),
    ],
)
def test_the_rule(cases, theirs, ours, tokens, keys, choice, words):
    scores = side("single", cases, range(theirs)) + side("planner", cases, range(ours), tokens)
    found = one(scores, **keys)
    assert (found.decision, words in found.reason) == (choice, True), found.reason
    assert found.next_step


@pytest.mark.parametrize(
    "keys", [{"margin": 5}, {"max_cost_ratio": 0.5}, {"max_cost_ratio": 0}, {"metric": "speed"}]
)
def test_bad_limits_are_refused(keys):
    with pytest.raises(ValidationError):
        DecisionSpec(**keys)


@pytest.mark.parametrize(("withheld", "ratio"), [(1, 1.5), (2, None)])
def test_the_seconds_are_compared_only_if_nearly_all_pairs_have_them(withheld, ratio):
    scores = side("single", 20, seconds=4.0) + side("planner", 20, seconds=6.0)
    for each in scores[-withheld:]:
        each.tax.seconds, each.tax.seconds_withheld = None, True
    summary = aggregate(apply_gate(manifest(20), scores, None, None), "run").summary
    (c,) = summary.comparisons
    assert (c.seconds_ratio.value, c.tax["seconds"]) == (ratio, ratio and 2.0)
    assert ("unknown seconds" in c.reason) is (ratio is None)
    assert summary.modes["planner"].seconds is None
    assert any(f"planner are withheld in {withheld} of 20" in note for note in summary.notes)


@pytest.mark.parametrize(("cases", "decision"), [(2, "undecided"), (4, "undecided"), (5, "keep")])
def test_a_few_cases_that_agree_on_spend_decide_nothing(cases, decision):
    c = one(side("single", cases) + side("planner", cases, tokens=300))
    assert c.decision == decision
    assert decision == "keep" or "cases too few" in c.next_step


def test_a_limit_that_was_moved_is_noted_until_it_is_put_back():
    first, scores = manifest(6), side("single", 6) + side("planner", 6)
    moved = manifest(6, decision={"max_cost_ratio": 2.5}).following(first)
    again = manifest(6, decision={"max_cost_ratio": False}).following(moved)
    (note,) = aggregate(apply_gate(again, scores, None, None), "run").summary.notes
    assert "(max_cost_ratio from 1.5 to false)" in note
    assert manifest(6).following(again).first_decision is None


def test_an_extended_run_names_the_level_of_its_intervals():
    scores = side("single", 22) + side("planner", 22)
    summary = aggregate(apply_gate(manifest(22), scores, None, None), "run", 1).summary
    assert "99% interval" in str(result_tables.success(summary).rows)


def test_the_time_of_more_pairs_includes_the_agents_start():
    def hours(**tax):
        return one(side("single", 12, [0], **tax) + side("planner", 12, (), 50, **tax)).needed.hours

    assert hours(seconds=1.0, wall_seconds=10.0) == pytest.approx(10 * hours(seconds=1.0))


def test_the_summary_has_money_and_seconds_paired_by_unit():
    scores = side("single", 20, range(10), cost=0.02, uncached_cost=0.02, seconds=4.0)
    scores += side("planner", 20, (), 300, cost=0.01, uncached_cost=0.01, seconds=6.0)
    summary = aggregate(apply_gate(manifest(20), scores, None, None), "run").summary
    (c,) = summary.comparisons
    assert c.reason == (
        "Ship planner, which is better than single and within the limit of 1.5×: "
        "+50 points (+21.1 to +70.1) of success, "
        "for 0.50× the cost (0.50 to 0.50) and 1.50× the seconds."
    )
    assert (c.cost_ratio.high, c.seconds_ratio.low) == pytest.approx((0.5, 1.5))
    assert [mode.cost_per_success for mode in summary.modes.values()] == pytest.approx([0.04, 0.01])
    assert summary.ships and not summary.stopped_early and summary.frontier is None


@pytest.mark.parametrize(("billed", "plain"), [(1.2, 1.8), (1.8, 1.2)])
def test_caching_cannot_decide(billed, plain):
    scores = side("single", 20, range(10), cost=1.0, uncached_cost=1.0)
    found = one(scores + side("planner", 20, cost=billed, uncached_cost=plain))
    assert (found.decision, found.needed) == ("undecided", None)
    assert "depends on caching" in found.reason


def test_a_decision_must_survive_the_worst_case_of_lost_pairs():
    scores = side("single", 10, range(6)) + side("planner", 10)
    assert one(scores).decision == "ship"
    found = one([*scores[:-1], score(9, "planner", False, lost=True)])
    assert (found.decision, found.next_step[-22:]) == ("undecided", "fairpair resume runs/r")


def credited(mode, percentages, fails):
    scores = side(mode, len(percentages), fails)
    for each, percentage in zip(scores, percentages, strict=True):
        each.outcome.pass_percentage = percentage
    return scores


def test_partial_credit_decides_only_if_asked_and_never_over_lost_successes():
    every, low, high = range(30), [30, 40] * 15, [55, 60] * 15
    scores = credited("single", low, every) + credited("planner", high, every)
    assert one(scores).partial_credit_difference.value == pytest.approx(0.225)
    assert one(scores).decision == "undecided"
    assert one(scores, metric="partial_credit").decision == "ship"
    scores = credited("single", [100] * 12 + [0] * 18, range(12, 30))
    found = one(scores + credited("planner", [95] * 30, every), metric="partial_credit")
    assert found.decision == "undecided" and "success of planner is worse" in found.reason
    found = one(side("single", 30) + side("planner", 30), metric="partial_credit")
    assert "pass_percentage" in found.next_step


def test_the_advised_extension_settles_the_same_pattern():
    def pattern(cases):
        theirs, ours = range(0, cases, 4), range(1, cases, 12)
        return side("single", cases, theirs, seconds=9.0) + side(
            "planner", cases, ours, seconds=9.0
        )

    found = one(pattern(24))
    needed = found.needed
    assert (needed.tokens, needed.hours) == (200 * needed.pairs, needed.pairs * 18 / 4 / 3600)
    assert found.next_step.endswith("fairpair resume runs/r --extend")
    total = 24 + needed.cases
    gated = apply_gate(manifest(total), pattern(total), None, None)
    extended = aggregate(gated, "run", extensions=1).summary
    assert (extended.ships, extended.look.alpha) == (True, 0.01)
    plain = aggregate(gated, "run").summary.comparisons[0]
    assert extended.comparisons[0].success_difference.low < plain.success_difference.low


def test_two_pairs_are_too_few_to_say_how_many_would_settle_it():
    ours = [score(0, "planner", True, 180), score(1, "planner", True, 210)]
    found = one(side("single", 2) + ours)
    assert (found.decision, found.needed) == ("undecided", None)
    assert "the cases too few" in found.next_step


def test_more_modes_raise_the_bar_and_get_a_frontier():
    scores = side("single", 20, range(6)) + side("planner", 20)
    assert one(scores).decision == "ship"
    summary = decided(scores + side("team", 20, range(15), 300))
    assert [c.decision for c in summary.comparisons] == ["undecided", "keep"]
    frontier = summary.frontier
    assert (frontier.modes, frontier.leading) == (["single", "planner"], ["planner"])
    assert frontier.beaten_by == {"team": ["single", "planner"]}


def grouped(cases):
    plan = manifest(cases)
    plan.cases = [
        case.model_copy(
            update={"level": ("easy", "hard")[n % 2], "data": {"tags": f"all, t{n % 3}"}}
        )
        for n, case in enumerate(plan.cases)
    ]
    return plan


def test_where_it_helps_and_what_routing_would_give():
    found = one(side("single", 40, range(1, 40, 2)) + side("planner", 40, (), 300), grouped(40))
    levels = [(g.name, g.pairs, g.verdict) for g in found.groups if g.kind == "level"]
    assert levels == [("easy", 20, "inconclusive"), ("hard", 20, "better")]
    assert [g.name for g in found.groups if g.kind == "tag"] == ["t0", "t1", "t2"]
    route = found.routing[0]
    assert (route.groups, route.estimated_on, route.share) == (["hard"], 20, 0.5)
    assert (route.difference.value, route.spend_ratio.value) == (0.5, 2)


def test_a_route_that_luck_chose_shows_no_gain_on_the_other_cases():
    rng, gains, claims = random.Random(3), [], 0
    for _ in range(60):
        theirs, ours = ({n for n in range(30) if rng.random() < 0.5} for _ in range(2))
        found = one(side("single", 30, theirs) + side("planner", 30, ours), grouped(30))
        gains += [route.difference.value for route in found.routing]
        claims += any(group.verdict != "inconclusive" for group in found.groups)
    assert len(gains) > 50 and abs(sum(gains) / len(gains)) < 0.04 and claims <= 3


def test_any_number_is_paired_by_case_and_clustered_by_unit():
    scores = [score(n, "single", unit=f"s{n // 2}") for n in range(7)]
    scores += [score(n, "planner", True, 110 + n, lost=n == 6, unit=f"s{n // 2}") for n in range(7)]
    paired = Paired.of(scores, "planner", "single", lambda each: each.tax.tokens)
    found = paired.difference()
    assert (paired.pairs, paired.missing, paired.means) == (6, 1, (112.5, 100))
    assert (found.value, found.high) == pytest.approx((12.5, 12.5 + 4.302653 * 2 / 3**0.5))


# By the h1 and hupdate of gsdesign 0.1.5, solved for the same spending function.
@pytest.mark.parametrize(
    ("units", "bounds"),
    [
        (100, [3.09024, 2.71411, 2.47278, 2.27986, 2.11403]),
        (24, [2.62439, 2.43380, 2.24336, 2.12484]),
        (12, [2.11158, 2.08921]),
    ],
)
def test_the_boundaries_are_those_of_gsdesign(units, bounds):
    assert boundaries(look_sizes(units)) == pytest.approx(bounds, abs=2e-5)


def test_stopping_and_verdicts_in_small_simulations():
    simulated = benchmark("decisions")
    truth, stopping = simulated["Truth"], simulated["stopping"]
    # The margins allow for the noise of so few runs.
    shares, pairs = stopping(truth("better", 0.2, 1), 100)
    assert shares["ship"] > 0.75 and pairs < 75
    shares, pairs = stopping(truth("dearer", 0, 1.2), 100)
    assert shares["ship"] <= 0.05 and pairs < 60
    assert stopping(truth("runaways", 0.3, 1.51, 30, runaways=0.05), 100)[0]["ship"] <= 0.07
    alone, _, extended = simulated["verdicts"](simulated["EQUAL"][0], 300)
    assert extended <= 0.05 < alone


def test_a_skew_that_fools_the_sign_flip_test_is_no_verdict():
    scores = [
        score(case, mode, mode == "planner" or trial > 1, trial=trial)
        for case in range(8)
        for mode in ("single", "planner")
        for trial in range(1, 6)
    ]
    (c,) = aggregate(
        apply_gate(manifest(8, trials=5), scores, None, None), "run"
    ).summary.comparisons
    assert (c.p_value < 0.01, c.verdict, c.decision) == (True, "inconclusive", "undecided")
