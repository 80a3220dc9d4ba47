"""How well the rules and the reader read replies.

    python benchmarks/reading.py --data DIR [--reader compatible:ID] [--half tuning]

DIR holds answer-equivalence.json and planted-rag.json. The even-numbered items of each set are
for tuning, and the odd ones for reporting. Without --reader, only the rules are measured.
"""

import argparse
import asyncio
import json
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from vrcli.models.caller import Budget, Caller
from vrcli.models.choice import connect
from vrcli.reading import claims, reader
from vrcli.reading.outcomes import parse_outcome
from vrcli.session.messages import say
from vrcli.session.turn import Shown

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Case(NamedTuple):
    """A reply, and the right reading of each outcome in it."""

    question: str
    reply: str
    right: dict[str, str]


def load(path, half):
    return json.loads(path.read_bytes())[half == "report" :: 2]


def decisions(half):
    rows = load(FIXTURES / "hard-replies.json", half)
    return [Case("", row["reply"], {row["outcome"]: row["means"]}) for row in rows]


def reworded(half):
    return [
        Case(row["question"], row["reply"], {f"claim:{k}": v for k, v in row["claims"].items()})
        for row in load(FIXTURES / "hard-claims.json", half)
    ]


def equivalences(data, half):
    """The claim is the first reference answer, as a user might give it to `claim:`."""
    return [
        Case(
            row["question"],
            row["answer"],
            {f"claim:{row['reference'].split('/')[0]}": "present" if row["label"] else "absent"},
        )
        for row in load(data / "answer-equivalence.json", half)
    ]


async def measure(cases, model, verbose):
    counts = Counter()
    for case in cases:
        outcomes = {parse_outcome(spec): right for spec, right in case.right.items()}
        said = say("assistant", case.reply)
        readings = {
            each.spec: ("rules", each.read(said, "end", case.question)) for each in outcomes
        }
        unread = [each for each in outcomes if each.unread(said, "end", case.question)]
        for query in reader.queries(case.question, case.reply, unread) if model else ():
            parsed = query.parse(await model.call(query.request, lambda _: None))
            readings |= {spec: ("reader", reading) for spec, reading in parsed.items()}
            counts["calls"] += 1
        for outcome, right in outcomes.items():
            by, reading = readings[outcome.spec]
            result = (
                "unread" if reading is None else f"{by} {'right' if reading == right else 'wrong'}"
            )
            counts[result] += 1
            if result.endswith("wrong") and outcome.claim:
                counts[f"falsely {reading}"] += 1
            if verbose and (result.endswith("wrong") or (model and reading is None)):
                print(f"  {by} read {reading} for {outcome.spec!r} in {case.reply[:200]!r}")
    return counts


def hints(data, half):
    """Whether the first suspect of "QUESTION VALUE" is the planted sentence, or rightly none."""
    counts = Counter()
    for row in load(data / "planted-rag.json", half):
        prompt = row["messages"][-1]["content"]
        question = prompt.rpartition("</document>")[2]
        sources = {
            str(number): Shown(id=str(number), provenance="imported", detail="", text=text)
            for number, text in enumerate(re.findall("<document>(.*?)</document>", prompt, re.S), 1)
        }
        for claim in row["claims"]:
            stated = f"{claim['question'].rstrip('?')}: {claim['value']}."
            found = claims.suspects(stated, question, list(sources.values()))
            if claim["sentence"]:
                first = sources[found[0].source].text[slice(*found[0].span)] if found else ""
                right = claim["value"] in first and first in claim["sentence"]
                counts.update({"planted": 1, "first suspect right": right})
            else:
                counts.update({"known anyway": 1, "no suspect": not found})
    return counts


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--reader")
    parser.add_argument("--half", choices=["tuning", "report"], default="report")
    parser.add_argument("--only", choices=["decisions", "claims", "equivalence", "suspects"])
    parser.add_argument("--most", type=int, help="Spread this many cases over each set.")
    parser.add_argument("--verbose", action="store_true", help="Show each miss.")
    args = parser.parse_args()
    sets = {"decisions": decisions(args.half), "claims": reworded(args.half)}
    if args.data:
        sets["equivalence"] = equivalences(args.data, args.half)
    model = Caller(connect(args.reader), Budget(1000, 1.0), timeout=300) if args.reader else None
    try:
        for name, cases in sets.items():
            if args.only in (None, name):
                some = cases[:: -(-len(cases) // (args.most or len(cases)))]
                print(name, dict(sorted((await measure(some, model, args.verbose)).items())))
    finally:
        if model:
            await model.model.aclose()
    if args.data and args.only in (None, "suspects"):
        print("suspects", dict(hints(args.data, args.half)))


if __name__ == "__main__":
    asyncio.run(main())
