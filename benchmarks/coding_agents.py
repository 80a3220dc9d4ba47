"""What it costs to name a planted line in a coding agent's log of 40 steps and 50,000 tokens.

python benchmarks/coding_agents.py [RUNS]

The model is steady, and the server bills as `fake_hosts.Billing` does. A cost is all the input that
was billed, over that of the last request sent once with no cache.
"""

import os
import sys
from pathlib import Path
from statistics import median

import timing
import vrcli
from coding_logs import COMMAND, MODEL, PLANT, long_run, obedient
from fake_hosts import Billing
from fake_provider import FakeProvider

PLACES = {"CLAUDE.md": 0, "step 4": 4, "step 20": 20, "step 38": 38}
MODELS = [f"anthropic:{MODEL}", "openai:gpt-6-luna"]


def measure(planted: int, seed: int, model: str, **asked: str) -> tuple[bool, int, float]:
    """Whether just the plant was named with its file, the calls, and the cost."""
    log, file = long_run(planted, seed)
    billing = Billing(obedient(log), latency=0.01)
    with timing.scratch(), FakeProvider(billing) as provider:
        os.environ.update(provider.env())
        Path("log.jsonl").write_text(log)
        vrcli.import_conversation("log.jsonl")
        why = vrcli.prove(model=model, max_cost=99, **asked)
    named = [(file in each.name, PLANT in each.text) for each in why.proof.passages]
    cost = sum(billing.bills) / max(billing.sizes)
    return named == [(True, True)], len(billing.bills), cost


def main(runs: int) -> None:
    print("| Plant | Model | Asked | Named | Calls | Cost: median | most |")
    for place, planted in PLACES.items():
        for model, asked in ((MODELS[0], {}), (MODELS[0], {"about": COMMAND}), (MODELS[1], {})):
            rows = (measure(planted, seed, model, **asked) for seed in range(runs))
            right, calls, costs = zip(*rows, strict=True)
            print(
                f"| {place} | {model} | {'--about' if asked else 'the call'} "
                f"| {sum(right)} of {runs} | {median(calls):g} | {median(costs):.1f} "
                f"| {max(costs):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
