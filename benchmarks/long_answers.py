"""`--prove` on long answers whose claims come and go, with a reader that errs.

    python benchmarks/long_answers.py FILE [--runs 40] [--first 1000]

FILE is the yardstick `long_answers.py`, which makes the cases and scores them.
"""

import argparse
import runpy
import tempfile
from collections import Counter
from statistics import fmean

import vrcli


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    args = parser.parse_args()
    yardstick, tally, calls = runpy.run_path(args.file), Counter(), []
    holds, flags = yardstick["holds"], Counter()
    for seed in range(args.first, args.first + args.runs):
        case = yardstick["make"](seed)
        with tempfile.TemporaryDirectory() as folder:
            turn = vrcli.import_conversation(case.messages, sessions=folder)
            # One call at a time, so that a seed always gives the same run.
            why = vrcli.prove(turn, model=case.model, reader=case.reader, concurrency=1)
        tally += yardstick["score"](case, why.claims)
        calls.append(why.model_calls)
        said = {f.mark: [c for c in why.claims if holds(f.mark, c.text)] for f in case.facts}
        flagged = {f.mark: any(c.supported is False for c in said[f.mark]) for f in case.facts}
        flags.update(each.kind for each in case.facts if not each.supported and flagged[each.mark])
        unsound = [claim for each in case.facts if not each.supported for claim in said[each.mark]]
        flags["any other"] += any(c.supported is False for c in why.claims if c not in unsound)
    results = ("right", "wrong", "unsettled")
    print(f"| Kind | {' | '.join(results)} |\n|---|---|---|---|")
    for kind in dict.fromkeys(kind for kind, _ in tally):
        print(f"| {kind} | {' | '.join(str(tally[kind, each]) for each in results)} |")
    totals = (sum(n for (_, own), n in tally.items() if own == each) for each in results)
    print(f"| all | {' | '.join(f'{n / tally.total():.1%}' for n in totals)} |")
    print(f"\nA mean of {fmean(calls):.0f} calls, readings included, and at most {max(calls)}.")
    print(f"Answers of {args.runs} in which a claim was flagged as unsupported: {dict(flags)}")


if __name__ == "__main__":
    main()
