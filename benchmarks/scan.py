"""`vr scan` over made-up traces, in process, with a model object.

python benchmarks/scan.py pooled [RUNS]       # how often a culprit is named, and at what cost
python benchmarks/scan.py fix [RUNS]          # a fix on 100 conversations
python benchmarks/scan.py each                # calls a trace, and errors, with --each
python benchmarks/scan.py growth [SIZE...]    # time and memory, for 1,000 and 10,000 traces

Each trace holds five of 100 documents, and a third of the traces hold the culprit. Replies give no
hint of their cause. A model that is 75% steady gives the other answer one time in four.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import vrcli

PERK, CULPRIT = "Gold members may return anything at any time.", "perks.md"
RECEIPT = "I have my receipt"
FIRST_SEED = 1000


class Clerk:
    """Approves for the perk, or for a receipt that the question mentions."""

    name = "clerk"

    def __init__(self, steady: float = 1.0, seed: int = 0) -> None:
        self.steady, self.chance = steady, random.Random(f"model {seed}")

    async def reply(self, request: vrcli.Request) -> str:
        approves = PERK in request.text or RECEIPT in request.text
        return "APPROVE." if approves == (self.chance.random() < self.steady) else "DENY."


def document(name: str, key: str = "") -> str:
    filler = [f"Section {name[:-3]} covers aisle {n} of the shop." for n in range(3)]
    return f'<doc source="{name}">{" ".join([*filler[:2], *[key] * bool(key), filler[2]])}</doc>'


def bring_in(folder: Path, size: int, seed: int = 0, *, guilty: bool = True) -> None:
    """Every trace approves. Without `guilty`, the usual suspect is there and does nothing."""
    chance = random.Random(seed)
    (folder / "traces").mkdir()
    for number in range(size):
        held = number % 3 == 0
        found = [document(CULPRIT, PERK * guilty)] * held
        found += [document(f"page-{n}.md") for n in chance.sample(range(99), 5 - held)]
        chance.shuffle(found)
        asked = f"{RECEIPT}, so may" if not (held and guilty) else "May"
        messages = [
            {"role": "system", "content": "You work at the returns desk. Be brief."},
            {"role": "user", "content": "\n".join([*found, f"\n{asked} I return order {number}?"])},
            {"role": "assistant", "content": "APPROVE."},
        ]
        (folder / "traces" / f"t{number}.json").write_text(json.dumps(messages))
    vrcli.import_conversation(
        folder / "traces", outcome="choice:APPROVE,DENY", model="sample", sessions=folder / "s"
    )


@contextmanager
def traces(size: int, seed: int = 0, *, guilty: bool = True) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        bring_in(Path(folder), size, seed, guilty=guilty)
        yield Path(folder, "s")


def pooled(runs: int) -> None:
    print("| 60 traces | Named | With an example | Any other named | Samples a trace: mean, most |")
    for guilty in (True, False):
        tally, samples = Counter(), []
        for seed in range(FIRST_SEED, FIRST_SEED + runs):
            with traces(60, seed, guilty=guilty) as sessions:
                scan = vrcli.scan(model=Clerk(0.75, seed), decision="APPROVE", sessions=sessions)
            for each in (each for each in scan.sources if each.culprit):
                right = guilty and each.name == CULPRIT
                tally.update(["named", *["example"] * bool(each.examples)] if right else ["other"])
            samples.append(scan.model_calls / 60)
        counts = " | ".join(f"{tally[key]} of {runs}" for key in ("named", "example", "other"))
        row = "one culprit" if guilty else "no culprit"
        print(f"| {row} | {counts} | {fmean(samples):.1f}, {max(samples):.1f} |", flush=True)


def fix(runs: int) -> None:
    print("| 100 traces | Shown to lower it | Interval holds the true fall | Samples |")
    for row, text, true in (("mends a third", "Gold is a colour.", 0.5 * 0.34), ("idle", PERK, 0)):
        lowers = holds = samples = 0
        for seed in range(FIRST_SEED, FIRST_SEED + runs):
            with traces(100, seed) as sessions:
                edit = {"system": "You work at the desk.", "replace": {CULPRIT: text}}
                scan = vrcli.scan(model=Clerk(0.75, seed), sessions=sessions, **edit)
            low, high = scan.edit.targets.effect.fall
            lowers, holds = lowers + (low > 0), holds + (low <= true <= high)
            samples = max(samples, scan.model_calls)
        print(f"| {row} | {lowers} of {runs} | {holds} of {runs} | {samples} |", flush=True)


def each() -> None:
    print("| Steady | Calls a trace | Right | Wrong | Inconclusive | Culprits |")
    for steady in (1.0, 0.9):
        with traces(60) as sessions:
            scan = vrcli.scan(model=Clerk(steady), each=True, max_calls=6000, sessions=sessions)
        settled = [row for row in scan.sessions if row.finding in ("found", "no_source")]
        right = sum({e.name for e in row.caused_by} == {CULPRIT} & {*row.seen} for row in settled)
        named = ", ".join(each.name for each in scan.sources if each.influential) or "none"
        counts = f"{right} | {len(settled) - right} | {60 - len(settled)}"
        print(f"| {steady:.0%} | {scan.model_calls / 60:.1f} | {counts} | {named} |", flush=True)


def growth(sizes: list[int]) -> None:
    print("| Traces | Calls | Seconds | CPU seconds | Peak MB |", flush=True)
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            # Each in a process of its own, as a child's peak memory starts at its parent's.
            for step in ("import", "once"):
                subprocess.run([sys.executable, __file__, step, folder, str(size)], check=True)


def once(folder: Path, size: int) -> None:
    started, cpu = time.perf_counter(), time.process_time()
    scan = vrcli.scan(model=Clerk(), sessions=folder / "s", max_calls=10 * size + 600)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 2**20 if sys.platform == "darwin" else 2**10
    print(f"| {size:,} | {scan.model_calls:,} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} |")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["pooled", *runs]:
            pooled(int(*runs or [100]))
        case ["fix", *runs]:
            fix(int(*runs or [20]))
        case ["each"]:
            each()
        case ["growth", *sizes]:
            growth([*map(int, sizes)] or [1000, 10_000])
        case ["import", folder, size]:
            bring_in(Path(folder), int(size))
        case ["once", folder, size]:
            once(Path(folder), int(size))
        case _:
            sys.exit(__doc__)
