"""The samples that `--prove` takes on a model that never varies, through the Python API.

python benchmarks/steady.py [--runs 30]
"""

import argparse
import hashlib
import tempfile
import time
from random import Random
from statistics import fmean

import vrcli
from timing import table

RULE = "Gold members may return goods at any time."
CHOICE = "choice:APPROVE,DENY"


class Rules:
    """Says each sentence whose reason is in the request, and reads by exact matches."""

    def __init__(self, reasons, otherwise):
        self.name, self.reasons, self.otherwise = "rules", reasons, otherwise

    def reply(self, request):
        text = request.text
        return " ".join(s for s, why in self.reasons.items() if why in text) or self.otherwise

    def says(self, text, statements, question=""):
        return [each in text or self.reasons.get(each, "\0") in text for each in statements]


def imported(pages, answer, folder, **settings):
    asked = "\n".join(f"<doc>{each}</doc>" for each in pages) + "\n\nWhat do you say?"
    said = [("system", "You work in a shop."), ("user", asked), ("assistant", answer)]
    messages = [{"role": role, "content": text} for role, text in said]
    return vrcli.import_conversation({"messages": messages, **settings}, sessions=folder)


def filler(rng, count, sentences=3):
    shelves = iter(rng.sample(range(1000, 99999), count * sentences))
    return [
        " ".join(f"Shelf {next(shelves)} is dusted weekly." for _ in range(sentences))
        for _ in range(count)
    ]


def claims(count, rng, folder):
    prices = rng.sample(range(101, 999), count)
    reasons = {
        f"Model {n} costs {p} euros.": f"Type {n} is priced at {p}." for n, p in enumerate(prices)
    }
    pages = [
        f"{each} {page}" for each, page in zip(reasons.values(), filler(rng, count, 2), strict=True)
    ]
    model = Rules(reasons, "I do not know.")
    why = vrcli.prove(imported(pages, " ".join(reasons), folder), model=model, reader=model)
    return why, [[p.text for p in c.passages] for c in why.claims] == [
        [r] for r in reasons.values()
    ]


def decision(answer, count, rng, folder):
    pages = filler(rng, count)
    pages[rng.randrange(count)] += f" {RULE}"
    turn = imported(pages, answer, folder)
    why = vrcli.prove(turn, model=Rules({answer: RULE}, "DENY"), outcome=CHOICE)
    return why, [each.text for each in why.proof.passages] == [RULE]


class OnTheFence:
    """At temperature 0, with a decision that any change to the prompt may tip."""

    name = "on-the-fence"

    def reply(self, request):
        return ("APPROVE", "DENY")[hashlib.sha256(request.text.encode()).digest()[0] % 2]


def rows(runs):
    works = {
        "3 claims": lambda *given: claims(3, *given),
        "60 claims": lambda *given: claims(60, *given),
        "a decision that quotes its cause, 32 sources": lambda *g: decision(
            f"APPROVE. {RULE}", 32, *g
        ),
        "a decision with no hint, 32 sources": lambda *given: decision("APPROVE", 32, *given),
        "the same, 1,000 sources": lambda *given: decision("APPROVE", 1000, *given),
    }
    for title, work in works.items():
        samples, right, began = [], 0, time.perf_counter()
        for seed in range(runs):
            with tempfile.TemporaryDirectory() as folder:
                why, exact = work(Random(seed), folder)
            samples.append(why.model_calls - why.proof.reader_calls)
            right += exact
        seconds = (time.perf_counter() - began) / runs
        yield title, f"{right} of {runs}", f"{fmean(samples):.1f}", max(samples), f"{seconds:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    table(["Work", "Right", "Mean samples", "Most", "Seconds"], rows(runs))
    changed = 0
    for seed in range(5 * runs):
        with tempfile.TemporaryDirectory() as folder:
            turn = imported(filler(Random(seed), 3), "APPROVE", folder, temperature=0)
            run = vrcli.rerun(turn, without="doc[2]", model=OnTheFence(), outcome=CHOICE)
        changed += run.verdict == "changed"
    print(f"At temperature 0, a harmless drop was `changed` in {changed} of {5 * runs} runs.")


if __name__ == "__main__":
    main()
