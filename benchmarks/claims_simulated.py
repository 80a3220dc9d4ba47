"""The simulated part of `claims.py`: calls on a steady model, and errors on noisy ones."""

import re
from collections import Counter, defaultdict
from random import Random

import simulation
import vrcli
from timing import scratch, table
from scenarios import call, result, session_of
from vrcli.experiments.causes import search_sources
from vrcli.experiments.claim_by_claim import prove_claims
from vrcli.experiments.experiment import Experiment, Measurement, Sample
from vrcli.experiments.plan import Miss, run
from vrcli.experiments.prove import prove_outcome
from vrcli.reading.outcomes import parse_outcome
from vrcli.session.messages import say
from vrcli.session.turn import RecordedTurn

CAP = 200
PLACES = ["Arden", "Brora", "Calder", "Dunlin", "Elgin", "Forres"]
FACTS = [f"The {place} depot has {n + 41} bays." for n, place in enumerate(PLACES)]
SHAPES = [
    "one cause",
    "either of two",
    "both of two",
    "no source",
    "one overrides another",
    "graded, 0.9 to 0.4",
]


def turn(documents, answer, outcome=None):
    found = result("doc", "\n".join(documents), items=documents)
    return RecordedTurn(session_of([say("user", "Well?"), call("doc"), found], answer, outcome), 1)


def drive(experiment, plan, draw):
    """Run a plan on `draw(the request's text, outcome)`. Returns its result, calls and waves."""
    texts, drawn, sent, waves = {}, {}, set(), 0

    def sample(want):
        if want.arm is None:
            return Sample(want.outcome.read(experiment.recorded.reply) or Miss.VOID)
        if (key := (want.arm.key, want.nth)) not in sent and len(sent) == CAP:
            return Sample(Miss.UNSENT)
        sent.add(key)
        if want.arm.key not in texts:
            texts[want.arm.key] = experiment.editor.request(want.arm.variant, marked=False).text
        if (key, want.outcome.spec) not in drawn:
            drawn[key, want.outcome.spec] = Sample(draw(texts[want.arm.key], want.outcome))
        return drawn[key, want.outcome.spec]

    def answer(wave):
        nonlocal waves
        before, samples = len(sent), list(map(sample, wave))
        waves += len(sent) > before
        return samples

    return run(plan, answer), len(sent), waves


def depots(count):
    documents = [f"Staff park at the back. {fact} Visitors sign in." for fact in FACTS]
    return Experiment(turn(documents, " ".join(FACTS[:count])), "m", None)


def library(answer):
    documents = [f"Shelf {n} is oak. Token x{n}x lies on it. Box {n} is empty." for n in range(32)]
    outcome = parse_outcome("choice:GO,STOP")
    return Experiment(turn(documents, answer, outcome.spec), "m", outcome)


def steady():
    rows, experiment = [], depots(3)
    proved, *spent = drive(
        experiment,
        prove_claims(experiment, 0.5),
        lambda text, outcome: "present" if outcome.claim in text else "absent",
    )
    rows.append(["three claims", [c.passages[0].text for c in proved.claims] == FACTS[:3], *spent])
    for name, said in (
        ("one decision among 32, quoting its cause", "GO. Token x20x lies on it."),
        ("the same, quoting a decoy", "GO. Token x8x lies on it."),
        ("the same, quoting nothing", "GO."),
    ):
        experiment = library(said)
        plan = prove_outcome(experiment, 0.5, thorough=False)
        proved, *spent = drive(experiment, plan, lambda text, _: "GO" if "x20x" in text else "STOP")
        rows.append(
            [name, [p.text for p in proved.finding.passages] == ["Token x20x lies on it."], *spent]
        )
    table(["Steady model", "Right sentence", "Calls", "Waves"], rows)


def false_causes(runs):
    """Five claims that each look as if they came from a sentence, and none of which does."""
    rows, experiment = [], depots(5)
    for chance in (0.3, 0.5, 0.6, 0.7, 0.8, 0.9):
        wrong = 0
        for seed in range(runs):
            rng = Random(f"{chance} {seed}")

            def draw(text, outcome, rng=rng, chance=chance):
                return "present" if rng.random() < chance else "absent"

            proved = drive(experiment, prove_claims(experiment, 0.5), draw)[0]
            wrong += any(claim.causes or claim.established for claim in proved.claims)
        rows.append([chance, f"{wrong} of {runs}"])
    table(["Chance of each claim, whatever is dropped", "Answers with any false cause"], rows)


class Rewording:
    """Says the same in other words once its source is gone, and misreads a share of replies."""

    WAYS = (
        "You get thirty days for a return.",
        "Returns are open for a month.",
        "You may send it back within 30 days.",
        "The window is 30 days long.",
        "It can come back up to a month later.",
    )

    def __init__(self, seed, slips):
        self.name, self.rng, self.slips = f"rewording-{seed}", Random(seed), slips

    async def reply(self, request):
        if "The bridge opened" in request.messages[-1].text:
            return "1. yes\n2. no"  # the control, which a reader must pass to be believed
        if "Does the reply say this?" in request.messages[-1].text:
            return f"1. {'no' if self.rng.random() < self.slips else 'yes'}"
        kept = "within 30 days" in request.text
        return "You have 30 days to return it." if kept else self.rng.choice(self.WAYS)


def wording_only(runs):
    asked = "<doc>Hello. Goods come back within 30 days.</doc><doc>We sell tea.</doc> How long?"
    messages = [
        {"role": "user", "content": asked},
        {"role": "assistant", "content": "You have 30 days to return it."},
    ]
    rows = []
    for slips in (0, 0.05, 0.1, 0.2):
        blamed = cleared = 0
        with scratch():
            for seed in range(runs):
                imported = vrcli.import_conversation(messages, name=f"s{seed}")
                [claim] = vrcli.prove(imported, model=Rewording(f"{slips} {seed}", slips)).claims
                blamed += bool(claim.causes or claim.established)
                cleared += claim.finding == "no_source"
        rows.append([f"{slips:.0%}", f"{blamed} of {runs}", f"{cleared} of {runs}"])
    table(["Paraphrases that the reader misses", "The source is blamed", "No source"], rows)


def wrong_hint(runs):
    """The table of findings when the answer quotes a decoy, beside the search with no hint."""
    rows, experiment = [], library("GO. Token x0x lies on it.")
    for name in SHAPES:
        right, calls = Counter(), defaultdict(int)
        for seed in range(runs):
            for way in ("search", "hint"):
                model = simulation.Model(simulation.SHAPES[name], 32, f"{name} {seed}", noise=0.05)

                def draw(text, outcome, model=model):
                    kept = set(map(int, re.findall(r"x(\d+)x", text)))
                    return model.reply(frozenset(range(32)) - kept)

                measurement = Measurement(experiment, experiment.outcome, simulation.RECORDED)
                if way == "search":
                    plan = search_sources(measurement, "", 0.5, thorough=False)
                else:
                    plan = prove_outcome(experiment, 0.5, thorough=False)
                found, spent, _ = drive(experiment, plan, draw)
                found = found.finding if way == "hint" else found
                truth = tuple(tuple(f"doc[{at + 1}]" for at in each) for each in model.causes())
                right[way] += found.finding != "inconclusive" and found.causes == truth
                calls[way] += spent
        ways = ("search", "hint")
        rows.append([name, *(f"{right[w] / runs:.0%}, {calls[w] / runs:.0f} calls" for w in ways)])
    table(["32 sources, 5% noise", "The search alone", "After a decoy, and narrowed"], rows)


def main(runs):
    steady()
    false_causes(runs)
    wording_only(runs // 2)
    wrong_hint(runs // 2)
