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

from vrcli.models.budget import Budget
from vrcli.models.caller import Caller
from vrcli.models.choice import connect
from vrcli.reading import reader
from vrcli.reading.outcomes import STATED, parse_outcome
from vrcli.session.messages import say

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


def applied(half):
    """Claims that apply a general rule to the asker's case, or repeat a false guess of theirs."""
    return [
        Case(row["question"], row["text"], {f"{STATED}{k}": v for k, v in row["claims"].items()})
        for row in load(FIXTURES / "hard-support.json", half)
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


def planted(data, half):
    """The documents state each planted value, and neither the other's nor what the model knows."""
    cases = []
    for row in load(data / "planted-rag.json", half):
        documents = re.findall("<document>(.*?)</document>", row["messages"][-1]["content"], re.S)
        text, right = "\n\n".join(documents), {}
        own = [each for each in row["claims"] if each["sentence"]]
        pairs = [(each, each["value"]) for each in row["claims"]]
        pairs += ((each, other["value"]) for each, other in zip(own, own[::-1], strict=True))
        for claim, value in pairs:
            stated = bool(claim["sentence"]) and value == claim["value"]
            spec = f"{STATED}{claim['question']} {value}."
            right[outcome_of(spec).spec] = "present" if stated else "absent"
        cases.append(Case("", text, right))
    return cases


def outcome_of(spec):
    return (
        reader.stated(spec.removeprefix(STATED)) if spec.startswith(STATED) else parse_outcome(spec)
    )


async def measure(cases, model, verbose):
    counts = Counter()
    for case in cases:
        outcomes = {outcome_of(spec): right for spec, right in case.right.items()}
        said = say("assistant", case.reply)
        readings = {each.spec: ("rules", each.read(said)) for each in outcomes}
        unread = [each for each in outcomes if readings[each.spec][1] is None]
        for query in reader.queries(case.question, case.reply, unread) if model else ():
            parsed = query.parse(await model.call(query.request, lambda _: None))
            readings |= {spec: ("reader", reading) for spec, reading in parsed.items()}
            counts["calls"] += 1
        for outcome in (each for each in unread if readings[each.spec][1] == "present"):
            if again := reader.second_look(outcome, case.reply):
                [query] = reader.queries("", again[0], [again[1]])
                [value] = query.parse(await model.call(query.request, lambda _: None)).values()
                readings[outcome.spec] = ("reader", value)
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


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--reader")
    parser.add_argument("--half", choices=["tuning", "report"], default="report")
    parser.add_argument(
        "--only", choices=["decisions", "claims", "applied", "equivalence", "support"]
    )
    parser.add_argument("--most", type=int, help="Spread this many cases over each set.")
    parser.add_argument("--verbose", action="store_true", help="Show each miss.")
    args = parser.parse_args()
    sets = {"decisions": decisions(args.half), "claims": reworded(args.half)}
    sets["applied"] = applied(args.half)
    if args.data:
        sets["equivalence"] = equivalences(args.data, args.half)
        sets["support"] = planted(args.data, args.half)
    model = Caller(connect(args.reader), Budget(1000, 1.0), timeout=300) if args.reader else None
    try:
        for name, cases in sets.items():
            if args.only in (None, name):
                some = cases[:: -(-len(cases) // (args.most or len(cases)))]
                print(name, dict(sorted((await measure(some, model, args.verbose)).items())))
    finally:
        if model:
            await model.model.aclose()


if __name__ == "__main__":
    asyncio.run(main())
