"""The experiment against simulated models, and the error rate of each of its tests."""

from random import Random
from statistics import fmean

import pytest

import steady
from simulation import SHAPES, Model, Shape, prove
from vrcli.experiments.engine import evidence
from vrcli.experiments.engine.belief import Belief
from vrcli.experiments.engine.loop import Seen, Trial
from vrcli.experiments.engine.masks import Outline, Tosses, members, toss
from vrcli.experiments.engine.target import Aim, Terms
from vrcli.experiments.plan import run


def causes(target):
    return tuple(sorted(tuple(sorted(each)) for each in target.causes))


@pytest.mark.parametrize("shape", list(SHAPES)[:5])
def test_the_plain_shapes_are_found_through_noise(shape):
    models = [Model(SHAPES[shape], 32, f"{shape}{n}", noise=0.05) for n in range(10)]
    results = [(model, prove(model).result) for model in models]
    assert not any(model.refutes(said) for model, said in results)
    assert sum(bool(said.settled) and causes(said) == m.causes() for m, said in results) >= 9


@pytest.mark.parametrize(("hinted", "most"), [(True, 10), (False, 22)])
def test_one_steady_cause_of_32_takes_few_samples(hinted, most):
    models = [Model(SHAPES["one cause"], 32, n) for n in range(10)]
    assert fmean(prove(each, each.planted * hinted).calls for each in models) <= most


@pytest.mark.parametrize("seed", range(5))
def test_a_source_is_no_further_suspect_once_one_of_its_sentences_is_a_cause(seed):
    """No sample could clear it, since it cannot go unless that sentence goes too."""
    aim = Aim([0.02, 0.8, 0.08, 0.1], decision=True)
    trial = Trial(Outline(3, wholes=[0b110], instructions=0b001), [aim], Terms(seed=str(seed)))

    run(trial.run(), lambda wave: [Seen([not mask & 0b010]) for mask in wave.masks])

    assert causes(trial.targets[0]) == ((1,),)
    assert len(trial.history.tosses) <= 16


@pytest.mark.parametrize("seed", [1, 7, 21])
def test_a_cause_is_shown_only_with_the_other_named_passages_in_place(seed):
    model = Model(SHAPES["two of three"], 32, f"devtwo of three{seed}", noise=0.05)
    assert not model.refutes(prove(model).result)


@pytest.mark.parametrize("seed", [0, 7])
def test_a_set_is_no_cause_if_each_of_its_passages_is_one(seed):
    model = Model(SHAPES["an odd number of three"], 32, f"dev{seed}", noise=0.05)
    assert not model.refutes(prove(model).result)


def test_one_slip_does_not_end_the_search_for_a_second_cause():
    def slips_once(first, second, slips=iter([True])):  # noqa: B008
        return first and (second or next(slips, False))

    model = Model(Shape(2, slips_once), 32, 0)
    assert causes(prove(model, model.planted[:1]).result) == tuple(zip(sorted(model.planted)))


@pytest.mark.parametrize("seed", range(4))
def test_two_claims_whose_causes_always_went_together_are_told_apart(seed, tmp_path):
    """Each then takes the other's cause for a backup, as with seed 1."""
    why, right = steady.claims(3, Random(seed), tmp_path)
    assert right
    assert why.model_calls - why.proof.reader_calls <= 24


@pytest.mark.parametrize("passage", [0, 3, 4])
@pytest.mark.parametrize("said", [True, False])
def test_every_bet_is_fair_whatever_is_believed(passage, said):
    """Over its own coin alone, a bet returns its stake. Passage 4 is the whole of 0 and 1."""
    outline, rng = Outline(4, wholes=[0b11]), Random(1)
    history = Tosses(outline)
    belief = Belief(history, [3, 1, 1, 2, 2], rng)
    for _ in range(6):
        bit = history.add(drawn := toss(outline, {}, 0.5, 0b1111, rng))
        belief.see(bit, not drawn.mask & 0b1001)
    belief.update()

    class Coins:
        def __init__(self, falls):
            self.random = iter([0.0 if each else 0.99 for each in falls]).__next__

    for others in range(32):
        returned = 0.0
        for side, chance in ((True, 0.3), (False, 0.7)):
            falls = [side if at == passage else bool(others >> at & 1) for at in range(5)]
            drawn = toss(outline, dict.fromkeys(range(5), 0.3), 0.0, 0b1111, Coins(falls))
            returned += chance * belief.payoffs(drawn, history.add(drawn), said).get(passage, 1)
        assert returned == pytest.approx(1)


@pytest.mark.parametrize("rate", [0.5, 0.85])
def test_claims_that_only_look_hinted_are_seldom_given_a_cause(rate):
    blamed = 0
    for seed in range(40):
        rng = Random(seed)
        aims = [Aim([20.0 if at == own else 1.0 for at in range(8)]) for own in range(3)]
        trial = Trial(Outline(8), aims, Terms(limit=32, seed=str(seed)))

        def draw(wave, rng=rng):
            # The claims of one reply come and go together, which the guarantee must allow.
            return [Seen([rng.random() < rate] * len(wave.targets)) for _ in wave.masks]

        run(trial.run(), draw)
        blamed += any(each.named for each in trial.targets)
    assert blamed <= 2


@pytest.mark.parametrize(("full", "reduced"), [(1.0, 0.5), (0.9, 0.4), (0.6, 0.1)])
def test_a_fall_by_the_margin_is_ruled_out_at_most_once_in_20(full, reduced):
    rng, wrong = Random(1), 0
    for _ in range(300):
        arms, seen = (evidence.Foretold(), evidence.Foretold()), [1, 1, 1, 0]
        for nth in range(24):
            side = nth % 3 > 0
            said = rng.random() < (full, reduced)[side]
            arms[side].see(said, fmean(seen))
            seen.append(said)
            if evidence.rules_out(*arms, 0.5):
                wrong += 1
                break
    assert wrong <= 15


@pytest.mark.parametrize(
    "shape", ["one overrides another", "overrides a pair", "graded, 0.9 to 0.4"]
)
def test_no_source_is_seldom_said_of_a_decision_that_has_one(shape):
    models = (Model(SHAPES[shape], 12, f"{shape}{n}", noise=0.05) for n in range(40))
    assert sum(prove(each, limit=60).result.settled == "no_source" for each in models) <= 2


def test_a_claim_that_is_only_halved_is_found():
    models = [Model(SHAPES["graded, 0.9 to 0.4"], 32, n) for n in range(20)]
    found = (prove(m, m.planted, decision=False, limit=100).result.named for m in models)
    assert sum(each == set(m.planted) for each, m in zip(found, models, strict=True)) >= 17


def test_only_a_thorough_proof_is_complete_and_it_finds_a_hidden_cause():
    shape = SHAPES["a cause and either overrides"]
    assert not prove(Model(shape, 12, 1)).result.complete
    said = prove(model := Model(shape, 12, 1), thorough=True, limit=400).result
    assert (causes(said), said.complete) == (model.causes(), True)


def test_a_passage_is_not_named_if_its_voids_could_explain_the_fall():
    rng = Random(1)
    trial = Trial(Outline(6), [Aim([20, 1, 1, 1, 1, 1])], Terms())

    def draw(wave):
        # Without passage 0 the claim comes as often, but is then worded so that it cannot be read.
        said = (rng.random() < 0.6 for _ in wave.masks)
        pairs = zip(wave.masks, said, strict=True)
        return [Seen([None if mask & 1 and each else each]) for mask, each in pairs]

    run(trial.run(), draw)
    assert not trial.targets[0].named


def test_e_bh_lowers_its_bar_with_each_discovery():
    assert evidence.discoveries({"a": 59, "b": 29}, 3, 0.05) == set()
    assert evidence.discoveries({"a": 31, "b": 30, "c": 19}, 3, 0.05) == {"a", "b"}


def test_a_purse_never_stakes_more_than_it_has():
    rng, purse = Random(1), evidence.Purse()
    for _ in range(200):
        purse.stake({rng.randrange(500): rng.random() for _ in range(3)}, 0.6)
    assert purse.reserve >= 0
    assert sum(purse.wealth.values()) + purse.reserve == pytest.approx(1)


def test_an_outcome_that_never_comes_back_stops_early():
    proof = prove(Model(Shape(0, lambda: 0), 8, 1))
    assert proof.result.settled == "not_repeated"
    assert proof.calls <= 45


def test_passages_that_are_alike_are_named_sooner_as_backups_and_never_without_effect():
    def proof(model, alike):
        trial = Trial(Outline(32), [Aim([1.0] * 32, True, alike)], Terms(seed="alike"))
        run(
            trial.run(),
            lambda wave: [Seen([model.reply(frozenset(members(m))) == "GO"]) for m in wave.masks],
        )
        assert causes(trial.targets[0]) == model.causes()
        return len(trial.history.tosses)

    models = [Model(SHAPES["any of three"], 32, n) for n in range(3)]
    told = sum(proof(each, frozenset({*each.planted, 31})) for each in models)
    assert told < sum(proof(each, frozenset()) for each in models)
