"""The `measured` strategy, on invented results."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tierdown
from tests.decide.deciding import decided, model
from tests.evidence import add, rows
from tierdown.config.settings import shipped_ladders
from tierdown.decide.decision import Decision
from tierdown.decide.inputs import Definition, LaunchRequest
from tierdown.decide.measured import planner
from tierdown.decide.models.catalogue import ListPrice
from tierdown.decide.models.evidence import Evidence, Match, Measure, MeasuredOption, Source, Totals

OPUS, SONNET, HAIKU = (f"claude-{tier}-9" for tier in ("opus", "sonnet", "haiku"))


def seen(name, level, rate, cost, *, trials=400, price=None):
    return Measure(name, level, price, {"0": Totals(100, trials, rate, cost)})


PARENT = seen(OPUS, "high", 0.7, 10)


def measured(*measures, checked=True, models=(OPUS, SONNET, HAIKU), parent=OPUS, sources=(), asks=None, **options):
    evidence = Evidence([Source("s", measures), *sources], shipped_ladders())
    request = LaunchRequest(checked=checked, **asks or {})
    return decided(parent, models, request=request, **{"strategy": "measured", "evidence": evidence} | options)


def plan(decision):
    return [(step.model.removeprefix("p/"), step.thinking) for step in decision.plan]


def test_a_check_allows_a_weaker_start_and_no_check_does_not():
    measures = (PARENT, seen(HAIKU, "high", 0.65, 1), seen(SONNET, "high", 0.7, 5))
    checked, unchecked = measured(*measures), measured(*measures, checked=False)
    assert plan(checked) == [(HAIKU, "high"), (HAIKU, "high"), (OPUS, "high")]
    assert checked.evidence.pass_rate >= 0.7
    assert checked.evidence.cost_ratio < 0.4
    assert plan(unchecked) == plan(checked.unchecked) == [(SONNET, "high"), (OPUS, "high")]
    assert unchecked.evidence == ("s", 100, 0.5, 0.7, 0.7)
    assert (checked.model_reason, checked.thinking_reason) == ("measured", "measured")
    assert "about 50% of the parent's cost per passed task, on s's 100 tasks" in unchecked.note
    assert Decision.from_json(checked.to_json()) == checked


def test_a_figure_from_few_trials_is_trusted_less():
    assert measured(PARENT, seen(HAIKU, "low", 0.7, 1), checked=False).model == f"p/{HAIKU}"
    kept = measured(PARENT, seen(HAIKU, "low", 0.7, 1, trials=20), checked=False)
    assert plan(kept) == [(OPUS, "high")]
    assert "nothing cheaper that it may use can be counted on to pass as much" in kept.note


@pytest.mark.parametrize(("trials", "repeats"), [(100, False), (400, True)])
def test_an_option_repeats_only_with_several_trials_a_task(trials, repeats):
    steps = plan(measured(PARENT, seen(HAIKU, "low", 0.68, 1, trials=trials)))
    assert (steps.count((HAIKU, "low")) > 1) == repeats


@pytest.mark.parametrize(
    ("name", "level", "options", "chosen"),
    [
        (HAIKU, "high", {}, True),
        (HAIKU, "high", {"effort": "low"}, True),  # a lower model may think more
        (OPUS, "high", {"effort": "low"}, False),
        ("claude-fable-9", "low", {}, False),
        ("claude-haiku-8", "low", {}, False),
        ("claude-haiku-8", "low", {"cross_versions": True}, True),
        ("eu.claude-haiku-9", "low", {"models": [OPUS, "eu.claude-haiku-9"]}, False),
        ("gpt-9-luna", "low", {}, False),
        ("gpt-9-luna", "low", {"candidates": ("p/gpt-9-luna",)}, True),
        (HAIKU, "low", {"routing": False}, False),
        (HAIKU, "low", {"allow_lists": (("*opus*",),)}, False),
        (HAIKU, "low", {"unavailable": frozenset({f"p/{HAIKU}"})}, False),
        (HAIKU, "low", {"asks": {"thinking": "high"}}, False),
        (HAIKU, "low", {"asks": {"model": f"p/{OPUS}"}}, False),
        (OPUS, "low", {"asks": {"model": f"p/{OPUS}"}}, True),
    ],
)
def test_which_options_a_launch_may_use(name, level, options, chosen):
    parent = PARENT._replace(thinking=options.get("effort", "high"))
    decision = measured(parent, seen(name, level, 0.9, 1), **{"models": [OPUS, name]} | options)
    assert plan(decision)[0] == ((name, level) if chosen else (OPUS, parent.thinking))


@pytest.mark.parametrize(
    ("written", "model_id", "matches"),
    [
        ("gpt-5-6-luna", "openai/GPT-5.6-luna", True),
        ("claude-haiku-9", "eu.anthropic.claude-haiku-9-20260101-v1:0", True),
        ("claude-haiku-9", "claude-haiku-9-1", False),
        ("gpt-9-luna", "gpt-9-mini", False),
        ("gpt-9-codex", "gpt-9", False),
        ("claude-haiku-latest", "claude-haiku-9", False),
        ("q/claude-haiku-9", "claude-haiku-9", False),
        ("tiny:1b", "Tiny:1b", True),
    ],
)
def test_which_model_a_name_speaks_for(written, model_id, matches):
    source = Source("s", (seen(written, None, 1, 1),))
    assert bool(Evidence([source], shipped_ladders()).measures_of(source, model(model_id))) == matches


def test_an_unknown_level_keeps_the_parents_and_costs_follow_todays_prices():
    measures = (seen(OPUS, None, 0.7, 10), seen(HAIKU, None, 0.8, 12, price=ListPrice(4, 20)))
    decision = measured(*measures, models=[OPUS, model(HAIKU, 1)], effort="medium", checked=False)
    assert plan(decision)[0] == (HAIKU, "medium")
    assert decision.parent_cost_factor == pytest.approx(10 / 3)


def test_the_users_source_comes_first_and_then_the_one_with_more_options():
    wide = (PARENT, seen(HAIKU, "low", 0.9, 1), seen(SONNET, "low", 0.9, 2))
    for shipped, name in ((True, "s"), (False, "wide")):
        assert measured(*wide[:2], sources=[Source("wide", wide, shipped=shipped)]).evidence.source == name
    assert measured(*wide[:2], sources=[Source("wide", wide, tasks_are_counted=False)]).evidence.source == "s"


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"tier": "small"}, "no source has results for child"),
        ({"effort": "low"}, "no source has the parent's model at low"),
        ({"effort": None}, "the parent's effort is unknown"),
        ({"parent": SONNET}, "no source has the parent's model"),
        ({"asks": {"model": f"p/{SONNET}"}}, "on s no cheaper option that this launch may use"),
    ],
)
def test_with_no_usable_source_the_ladder_decides_and_says_so(options, why):
    measures = (PARENT, seen(HAIKU, "low", 0.9, 1))
    decision = measured(*measures, **options)
    assert plan(decision) == plan(measured(*measures, **options, strategy="ladder"))
    assert f"measured results were not used, since {why}" in decision.note


def test_a_source_that_names_an_agent_speaks_for_it_alone():
    source = Source("look-ups", (PARENT, seen(SONNET, "low", 0.9, 1)), agent="explore")
    assert measured(sources=[source], agent=Definition("Explore", tier="small")).is_measured
    assert not measured(sources=[source]).is_measured


def test_the_planner_expects_a_check_to_accept_half_of_the_wrong_answers():
    # The first attempt passes nothing, so the half that the check rejects is all that the second can pass.
    never, always = (MeasuredOption(Match(model("m"), None, PARENT), Totals(100, 100, rate, 2)) for rate in (0, 1))
    assert planner.outlook([never, always]) == pytest.approx((0.5, 3), abs=1e-3)


def test_a_check_that_always_tells_needs_no_second_plan():
    measures = (PARENT, seen(HAIKU, "high", 0.65, 1))
    assert measured(*measures).unchecked
    assert measured(*measures, asks={"check_always_tells": True}).unchecked is None


def test_a_launch_that_may_not_climb_gets_one_attempt_and_can_still_fall_back():
    decision = measured(PARENT, seen(HAIKU, "high", 0.65, 1), seen(SONNET, "high", 0.72, 5), escalate=False)
    assert plan(decision) == [(SONNET, "high")]
    assert decision.fall_back_from(decision).model == f"p/{OPUS}"


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(
    ("shipped", "elsewhere", "start"),
    [(True, 0.3, SONNET), (True, 0.67, HAIKU), (True, None, HAIKU), (False, 0.3, HAIKU)],
)
def test_a_shipped_plan_must_hold_on_every_other_source_that_has_it(checked, shipped, elsewhere, start):
    flattering = (PARENT, seen(HAIKU, "high", 0.72, 1), seen(SONNET, "high", 0.72, 5))
    sober = (PARENT, seen(HAIKU, "high" if elsewhere else "low", elsewhere or 0.1, 1))
    sources = [Source("wide", flattering, shipped=shipped), Source("sober", sober, shipped=True)]
    decision = measured(sources=sources, checked=checked)
    assert (decision.evidence.source, plan(decision)[0][0]) == ("wide", start)


def test_options_are_compared_on_the_tasks_that_they_share():
    opus, sonnet = "anthropic/claude-opus-5-6", "anthropic/claude-sonnet-5-6"
    add(rows(opus, "high", 50, 1), rows(sonnet, "low", 19, 0.1, tasks=19))
    asked = {"parent": tierdown.Parent(opus, "high"), "strategy": "measured"}
    assert "no source compares the parent with another option on 20 tasks" in tierdown.route(**asked).note
    # The smaller one's 70% is on easy tasks, of which the parent passed all.
    add(rows(sonnet, "low", 9, 0.1, tasks=21, first=19))
    decision = tierdown.route(**asked)
    assert (decision.model, decision.evidence) == (opus, ("mine", 40, 1, 1, 1))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 100), st.sampled_from([100, 400])), max_size=6))
def test_the_search_finds_the_best_of_every_plan(figures):
    def option(rate, cost, trials):
        measure = seen("m", None, rate / 20, cost, trials=trials)
        return MeasuredOption(Match(model("m"), None, measure), measure.totals())

    def lowered(each):
        rate = each.totals.pass_rate - (0 if each is parent else (0.25 / each.totals.trials) ** 0.5 / 2)
        return each._replace(totals=each.totals._replace(pass_rate=max(0, rate)))

    def cost_per_pass(steps):
        cautious = planner.outlook([*map(lowered, steps)])
        is_enough = cautious.pass_rate >= 0.69 - 1e-6 and planner.outlook(steps).pass_rate >= 0.7 - 1e-6
        return cautious.cost / cautious.pass_rate if is_enough else 1e9

    parent = option(14, 100, 100)
    others = sorted((option(*each) for each in figures), key=lambda o: (o.totals.cost, -lowered(o).totals.pass_rate))
    every = [
        (*steps, parent)
        for length in (0, 1, 2)
        for steps in itertools.combinations_with_replacement(others, length)
        if all(one is not other or one.totals.trials > 100 for one, other in itertools.pairwise(steps))
    ]
    found = planner.checked_plans([parent, *others], parent, last=parent, most_attempts=3)[0]
    assert found[-1] is parent
    assert cost_per_pass(found) == pytest.approx(min(map(cost_per_pass, every)), rel=1e-4)
