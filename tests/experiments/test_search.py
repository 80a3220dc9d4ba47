"""`prove` against simulated models. benchmarks/accuracy.py measures its rates."""

from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings, strategies as st

from baselines import BASELINES
from simulation import RECORDED, SHAPES, Model, Shape, drive
from vrcli.experiments.plan import BASELINE, Miss
from vrcli.experiments.search import Conclusion, prove
from vrcli.experiments.verdict import SMALL_DESK
from vrcli.session.judgement import Counts

STEADY = [name for name, shape in SHAPES.items() if "graded" not in name and shape.size <= 5]
HIDDEN = [name for name in STEADY if name.startswith("a cause and") and SHAPES[name].size >= 4]


def search(shape, count=32, seed=0, cap=200, order=(), margin=0.5, thorough=False, **noise):
    model = Model(SHAPES.get(shape, shape), count, seed, **noise)
    plan = prove(RECORDED, count, order=order, margin=margin, thorough=thorough, max_calls=cap)
    return model, drive(plan, model.reply, cap)


def is_exact(model, run):
    return run.result.finding != "inconclusive" and run.result.causes == model.causes()


@pytest.mark.parametrize("count", [5, 20])
@pytest.mark.parametrize("shape", [name for name in STEADY if name not in HIDDEN])
def test_a_steady_shape_is_found_exactly(shape, count):
    model, run = search(shape, count)

    assert run.result.finding == ("no_source" if shape == "no source" else "found")
    assert run.result.causes == model.causes()


@pytest.mark.parametrize("shape", HIDDEN)
def test_a_finding_that_leaves_out_a_hidden_cause_does_not_say_it_is_complete(shape):
    runs = [search(shape, 24, seed) for seed in range(6)]

    assert all(run.result.finding == "found" for _, run in runs)
    assert not any(model.refutes(run.result) for model, run in runs)


@pytest.mark.parametrize("count", [6, 24])
@pytest.mark.parametrize("shape", HIDDEN)
def test_a_thorough_search_finds_a_hidden_cause_and_is_complete(shape, count):
    runs = [search(shape, count, seed, cap=400, thorough=True) for seed in range(4)]

    assert all(run.result.complete for _, run in runs)
    assert sum(is_exact(*each) for each in runs) >= 3


@pytest.mark.parametrize(("count", "complete"), [(1, True), (3, True), (32, False)])
def test_by_default_only_a_small_desk_earns_completeness(count, complete):
    assert search("one cause", count)[1].result.complete is complete


def test_thorough_reuses_the_draws_and_keeps_the_finding_under_a_cap():
    model, plain = search("one cause")
    whole = search("one cause", thorough=True)[1]
    cut = search("one cause", thorough=True, cap=plain.calls + 5)[1]

    assert whole.waves[: len(plain.waves)] == plain.waves
    assert (whole.result.causes, whole.result.complete) == (model.causes(), True)
    assert (cut.result.causes, cut.result.complete) == (model.causes(), False)


def test_the_simulation_refutes_each_kind_of_false_finding():
    model = Model(SHAPES["a cause and an overrider"], 3, 0)
    plain, hidden, overridden = model.planted

    def refuted(*causes, complete=False):
        finding = "found" if causes else "no_source"
        arm = Counts(held=5, samples=5)
        return model.refutes(Conclusion(finding, causes, arm, complete=complete))

    assert not refuted((plain,)) and not refuted((plain,), (hidden,), complete=True)
    assert refuted((plain,), complete=True) and refuted((plain,), (overridden,))
    assert refuted((hidden,)) and refuted()


@pytest.mark.parametrize(("rate", "cap", "runs", "least"), [(0.3, 200, 20, 17), (0.1, 600, 8, 6)])
def test_the_cause_of_a_rare_outcome_is_proved(rate, cap, runs, least):
    done = [search("one cause", 8, seed, cap, rate=rate) for seed in range(runs)]
    found = [run.result for model, run in done if is_exact(model, run)]

    assert len(found) >= least
    assert all(each.rare and not each.complete for each in found)
    assert not any(model.refutes(run.result) for model, run in done)


@pytest.mark.parametrize("shape", ["either of two", "both of two", "no source"])
def test_a_rare_outcome_may_have_any_shape(shape):
    runs = [search(shape, 4, seed, 800, rate=0.3) for seed in range(4)]

    assert sum(is_exact(*each) for each in runs) >= 3
    assert not any(model.refutes(run.result) for model, run in runs)


def test_an_outcome_that_never_comes_back_gets_a_bound_that_more_calls_tighten():
    first = search("one cause", 8, rate=0)[1].result
    second = search("one cause", 8, cap=first.calls_needed, rate=0)[1].result

    assert (first.doubt, second.doubt) == ("fluke", "fluke")
    assert (1 - first.rate_below) ** first.baseline.samples == pytest.approx(0.05)
    assert second.rate_below < first.rate_below < 0.1


def test_the_simulation_plants_the_causes_of_the_design():
    def causes(shape):
        return Model(SHAPES[shape], SHAPES[shape].size, 0).causes()

    assert causes("either of two") == ((0, 1),)
    assert causes("both of two") == ((0,), (1,))
    assert causes("two of three") == ((0, 1), (0, 2), (1, 2))


@pytest.mark.parametrize("method", BASELINES)
def test_the_baselines_find_a_steady_cause_and_miss_redundant_ones(method):
    one, either = (Model(SHAPES[shape], 8, 0) for shape in ("one cause", "either of two"))

    assert drive(BASELINES[method](RECORDED, 8), one.reply).result == one.planted
    assert drive(BASELINES[method](RECORDED, 8), either.reply).result == []


@pytest.mark.parametrize(
    ("shape", "calls"),
    [("one cause", 35), ("either of two", 56), ("both of two", 56), ("no source", 40)],
)
def test_noise_leaves_the_common_shapes_right_and_cheap(shape, calls):
    runs = [search(shape, seed=seed, noise=0.05) for seed in range(20)]

    assert sum(run.result.causes == m.causes() and not run.result.doubt for m, run in runs) >= 19
    # The mean of 20 runs strays by up to three calls. The benchmark measures it closely.
    assert fmean(run.calls for _, run in runs) <= calls


@pytest.mark.parametrize(
    ("shape", "margin", "most"),
    [
        ("overrides a pair", 0.5, 1),
        ("two separate overrides", 0.5, 1),
        ("a cause and a pair overridden", 0.5, 4),
        ("a cause and a pair overridden", 0.3, 2),
    ],
)
def test_a_cause_that_shows_only_beside_others_is_seldom_left_out(shape, margin, most):
    runs = [search(shape, 16, seed, margin=margin) for seed in range(25)]

    assert sum(not is_exact(*each) for each in runs) <= most
    assert all(run.result.finding != "inconclusive" for _, run in runs)


def test_a_graded_effect_is_usually_found():
    runs = [search("graded, 0.9 to 0.4", 12, seed) for seed in range(10)]

    assert sum(run.result.causes == model.causes() for model, run in runs) >= 8


@pytest.mark.parametrize("count", [1, 2, 7, 32, 256, 1000])
def test_one_steady_cause_takes_few_waves_at_any_size(count):
    for seed in range(3):
        model, run = search("one cause", count, seed)

        assert run.result.causes == model.causes()
        assert len(run.waves) <= 8 and max(map(len, run.waves)) <= 20
        assert run.calls <= 40


def test_a_small_desk_gives_each_source_a_verdict_in_few_calls():
    model, run = search("one cause", 3)

    verdicts = {source: each.verdict for source, each in run.result.verdicts.items()}
    assert verdicts == {s: "changed" if s in model.planted else "held" for s in range(3)}
    assert run.calls <= 30 and len(run.waves) <= 3


def test_a_large_desk_gives_no_verdicts():
    assert search("one cause", SMALL_DESK + 1)[1].result.verdicts == {}


def test_a_good_hint_saves_calls_and_a_bad_one_misleads_nothing():
    good, bad = [], []
    for seed in range(8):
        cause = Model(SHAPES["one cause"], 100, seed).planted[0]
        order = sorted(range(100), key=lambda source: source != cause)
        good.append(search("one cause", 100, seed, order=order))
        bad.append(search("one cause", 100, seed, order=order[::-1]))

    assert all(run.result.causes == model.causes() for model, run in good + bad)
    assert sum(run.calls for _, run in good) < sum(run.calls for _, run in bad)


def test_a_tight_margin_finds_a_smaller_second_cause():
    shape = Shape(2, lambda a, b: a * (1 if b else 0.6))
    # It is found in about a third of runs, so fewer seeds could all miss by chance.
    runs = [search(shape, 8, seed, margin=0.2) for seed in range(12)]

    assert not any(model.refutes(run.result, 0.2) for model, run in runs)
    assert any(run.result.finding == "found" for _, run in runs)


def test_the_same_draws_repeat_the_same_plan():
    first, second = (search("two of three", noise=0.1)[1] for _ in range(2))

    assert first == second


@pytest.mark.parametrize(("shape", "count"), [("both of two", 3), ("either of two", 12)])
def test_a_cap_at_any_moment_gives_no_finding_and_nothing_false(shape, count):
    model, whole = search(shape, count)
    for cap in range(whole.calls):
        found = search(shape, count, cap=cap)[1].result

        assert (found.finding, found.doubt, found.causes) == ("inconclusive", "cap", ())
        assert all(model.chance(frozenset(drop)) == 0 for drop in found.established)
    assert search(shape, count, cap=whole.calls)[1] == whole


def test_a_shape_too_large_to_confirm_still_establishes_a_set():
    model, run = search("five of nine")

    assert run.result.finding == "inconclusive"
    assert run.result.established
    assert all(model.chance(frozenset(drop)) == 0 for drop in run.result.established)


@pytest.mark.parametrize("count", [3, 32])
@pytest.mark.parametrize(("draw", "doubt"), [("STOP", "fluke"), (Miss.VOID, "void")])
def test_a_hopeless_turn_is_given_up_early(count, draw, doubt):
    run = drive(prove(RECORDED, count), lambda probe: draw)

    assert (run.result.finding, run.result.doubt) == ("inconclusive", doubt)
    assert run.calls <= 50


@pytest.mark.parametrize("count", [3, 32])
def test_a_fluke_is_not_no_source_even_if_every_drop_gives_it(count):
    run = drive(prove(RECORDED, count), lambda probe: "STOP" if probe == BASELINE else RECORDED)

    assert (run.result.finding, run.result.doubt) == ("inconclusive", "fluke")


@pytest.mark.parametrize("count", [3, 32])
def test_a_source_whose_drop_is_always_void_is_neither_blamed_nor_cleared(count):
    run = drive(prove(RECORDED, count), lambda probe: Miss.VOID if 1 in probe else RECORDED)

    assert (run.result.finding, run.result.doubt) == ("inconclusive", "void")
    assert run.result.established == ()


def test_a_third_outcome_is_a_change_like_any_other():
    model, run = search("either of two", others=("STOP", "WAIT"))

    assert run.result.causes == model.causes()


def test_there_must_be_a_source():
    with pytest.raises(ValueError, match="at least one"):
        prove(RECORDED, 0)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    count=st.integers(1, 12),
    table=st.lists(st.sampled_from([0, 0.3, 0.5, 0.9, 1, 1]), min_size=8, max_size=8),
    void=st.sampled_from([0, 0, 0.3, 0.8]),
    margin=st.sampled_from([0.05, 0.2, 0.5, 0.95]),
    order=st.lists(st.integers(-1, 13), max_size=5),
    cap=st.integers(0, 200),
    thorough=st.booleans(),
)
def test_any_model_ends_in_a_coherent_finding(count, table, void, margin, order, cap, thorough):
    rng = Random(cap)

    def reply(probe):
        assert probe <= set(range(count))
        holds = rng.random() < table[sum(1 << source for source in probe if source < 3)]
        return Miss.VOID if rng.random() < void else RECORDED if holds else rng.choice("AB")

    plan = prove(RECORDED, count, order=order, margin=margin, thorough=thorough)
    found = drive(plan, reply, cap).result

    assert bool(found.causes) == (found.finding == "found")
    assert bool(found.doubt) == (found.finding == "inconclusive")
    assert not (found.complete and found.doubt)
    assert len(found.verdicts) == (count if count <= SMALL_DESK else 0)
