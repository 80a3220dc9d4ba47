"""How often `explain --ai` is valid on a real model, and its grounding scores.

    python benchmarks/walkthrough.py compatible:MODEL

The turns are answered and tested by the sample model, so the calls are the walkthrough's own. Its
sentences are printed too, and those that the reader did not find in the record are marked.
"""

import os
import sys

import vrcli
from timing import scratch
from scenarios import HIKE

TURNS = {
    "proved": ("trip", HIKE, vrcli.prove),
    "untested": ("trip", HIKE, str),
    "one source held": ("trip", HIKE, lambda turn: vrcli.rerun(turn, without="crowd")),
    "a pair changed": ("trip", HIKE, lambda turn: vrcli.rerun(turn, without=["crowd", "weather"])),
    "another desk": ("support", vrcli.get_desk("support").starters[0], vrcli.prove),
}

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    settings = dict(os.environ)
    with scratch():
        os.environ.update(settings)  # The model's address and key.
        for name, (desk, question, test) in TURNS.items():
            turn = vrcli.ask(desk, question, model="sample", new=True, offline=True)
            test(turn)
            try:
                told = vrcli.explain(turn, ai=True, model=sys.argv[1], timeout=300).walkthrough
            except vrcli.ProviderError as error:
                print(f"{name}: {error}", flush=True)
                continue
            sentences = "".join(f"\n  {point.text}" for point in told.points)
            marked = "".join(f"\n  Not in the record: {each}" for each in told.unsupported)
            print(f"{name}: valid, {told.score}/{told.out_of}{sentences}{marked}", flush=True)
