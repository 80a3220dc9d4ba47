"""How often verdicts and `--prove` are right, and what they spend, on a simulated model.

    python benchmarks/accuracy.py [--scale 5] [--jobs 1] [--seed NAME] [--plot FILE]

Prints the tables of docs/accuracy.md and draws its plot. The same seed gives the same figures.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from baselines import BASELINES
from simulation import RECORDED, SHAPES, Model, Shape, drive, prove
from vrcli import api
from vrcli.experiments.intervals import wilson
from vrcli.experiments.verdict import judge

PLOT = Path(__file__).parent.parent / "docs" / "img" / "accuracy.svg"
Z = 1.96
VERDICT_RUNS = 4_000
VERDICTS = (
    # The outcome's chance with the source and without it, and the verdict to count.
    (0.5, 0.5, "changed"),
    (0.7, 0.7, "changed"),
    (0.85, 0.15, "changed"),
    (0.9, 0.4, "changed"),
    (1.0, 0.5, "held"),
)


RARE_VERDICTS = (
    # Likewise, with the cap on calls.
    (0.3, 0.0, "changed", 60),
    (0.1, 0.0, "changed", 300),
    (0.3, 0.3, "changed", 300),
    (0.1, 0.1, "changed", 300),
)


class Case(NamedTuple):
    """A row of a table: a shape, the model that it is planted in, and the options of the proof."""

    shape: str
    runs: int
    sources: int = 32
    noise: float = 0.05
    void: float = 0.0
    outcomes: int = 2
    hinted: bool = False
    margin: float = 0.5
    rate: float = 1.0
    cap: int = 200
    thorough: bool = False
    claim: bool = False

    def __str__(self) -> str:
        notes = {
            "sources": f"{self.sources:,} sources",
            "noise": f"{self.noise:.0%} noise",
            "void": f"{self.void:.0%} void",
            "outcomes": f"{self.outcomes} outcomes",
            "hinted": "good hint",
            "margin": f"margin {self.margin}",
            "rate": f"in {self.rate:.0%} of runs",
            "cap": f"cap {self.cap}",
            "claim": "a claim",
        }
        usual = self._field_defaults | ({"cap": self.cap} if self.thorough else {})
        unusual = (note for name, note in notes.items() if getattr(self, name) != usual[name])
        return ", ".join([self.shape, *unusual])


FIRST_THREE = ("one cause", "either of two", "both of two")
HEADLINE = (
    *(Case(shape, 200) for shape in (*FIRST_THREE, "no source", "one overrides another")),
    *(Case(shape, 200, noise=0.15) for shape in FIRST_THREE),
    Case("one cause", 60, sources=256),
)
HALVED = tuple(
    Case("graded, 0.9 to 0.4", 100, noise=0, hinted=hinted, cap=100, claim=True)
    for hinted in (True, False)
)
"""A claim's 200 calls are half readings."""
RARE = (
    Case("one cause", 100, sources=8, noise=0, rate=0.3),
    Case("one cause", 40, sources=8, noise=0, rate=0.1, cap=600),
    Case("one cause", 30, sources=8, noise=0, rate=0.6),
    *(
        Case(shape, 20, sources=8, noise=0, rate=0.3, cap=600)
        for shape in ("either of two", "both of two", "no source")
    ),
)
HIDDEN = [
    name for name, shape in SHAPES.items() if name.startswith("a cause and") and shape.size > 3
]
"""The shapes whose second cause a default search often leaves out."""
FURTHER = (
    *(Case(s, 100) for s in SHAPES if Case(s, 200) not in HEADLINE),
    Case("a cause and either overrides", 30, margin=0.3),
    Case("a cause and either overrides", 60, sources=6),
    Case("a cause and an overrider", 30, noise=0.15),
    Case("one cause", 30, noise=0),
    Case("one cause", 30, noise=0.3),
    Case("no source", 30, noise=0.3),
    Case("one cause", 30, void=0.15),
    Case("either of two", 30, outcomes=3),
    Case("one cause", 30, hinted=True),
    Case("one cause", 30, sources=1000),
)
THOROUGH = (
    *(Case(s, 40, cap=400, thorough=True) for s in HIDDEN),
    *(Case(s, 10, cap=400, thorough=True) for s in SHAPES if s not in HIDDEN),
)


class Trial(NamedTuple):
    """How one run went."""

    exact: bool
    """It named every cause and nothing else."""
    wrong: bool
    """It said something false."""
    complete: bool
    calls: int
    waves: int


def search(case: Case, method: str, seed: str) -> Trial:
    """One planted case, put to `vr` within a cap or to a baseline with none."""
    others, count = ("STOP", "WAIT")[: case.outcomes - 1], case.sources
    behaviour = {"noise": case.noise, "void": case.void, "rate": case.rate, "others": others}
    model = Model(SHAPES[case.shape], count, seed, **behaviour)
    if method in BASELINES:
        plain = drive(BASELINES[method](RECORDED, count), model.reply, cap=sys.maxsize)
        exact = tuple((source,) for source in plain.result) == model.causes()
        return Trial(exact, not exact, True, plain.calls, len(plain.waves))
    terms = {"margin": case.margin, "thorough": case.thorough, "limit": case.cap}
    run = prove(model, model.planted * case.hinted, decision=not case.claim, **terms)
    said = run.result
    causes = tuple(sorted(tuple(sorted(each)) for each in said.causes))
    exact = bool(causes or said.settled == "no_source") and causes == model.causes()
    return Trial(exact, model.refutes(said), said.complete, run.calls, len(run.waves))


def verdict(a: float, b: float, method: str, seed: str, cap: int = 60) -> tuple[str, int]:
    """A method's verdict on one source, and its calls. A baseline says `held` by not blaming."""
    model = Model(Shape(1, lambda kept: a if kept else b), 1, seed)
    if method in BASELINES:
        plain = drive(BASELINES[method](RECORDED, 1), model.reply)
        return "changed" if plain.result else "held", plain.calls
    run = drive(judge(RECORDED, frozenset({0}), rare=True), model.reply, cap)
    return run.result.verdict, run.calls


def share(hits: Sequence[bool]) -> str:
    low, high = wilson(sum(hits), len(hits))
    return f"{fmean(hits):.1%} ({100 * low:.1f}\u2013{100 * high:.1f})"


def mean(values: Sequence[int]) -> str:
    return f"{fmean(values):.1f} ± {Z * stdev(values) / sqrt(len(values)):.1f}"


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(head)} |\n|{'---|' * len(head)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


class Bench:
    def __init__(self, pool: Executor, seed: str, scale: float) -> None:
        self.pool, self.seed, self.scale = pool, seed, scale
        self.trials: dict[tuple[Case, str], list[Trial]] = {}

    def seeds(self, label: object, runs: int) -> list[str]:
        return [f"{self.seed}/{label}/{n}" for n in range(max(2, round(runs * self.scale)))]

    def run(self, case: Case, method: str) -> list[Trial]:
        if (case, method) not in self.trials:
            work, seeds = (
                partial(search, case, method),
                self.seeds((str(case), case.thorough), case.runs),
            )
            self.trials[case, method] = list(self.pool.map(work, seeds, chunksize=10))
        return self.trials[case, method]

    def verdict_row(self, a: float, b: float, counted: str) -> list[str]:
        seeds = self.seeds((a, b), VERDICT_RUNS)
        row = [f"{a:g} → {b:g}: says {counted}"]
        for method in ("vr", *BASELINES):
            work = partial(verdict, a, b, method)
            said, calls = zip(*self.pool.map(work, seeds, chunksize=500), strict=True)
            row += [share([each == counted for each in said]), *[mean(calls)] * (method == "vr")]
        return row

    def rare_verdict_row(self, a: float, b: float, counted: str, cap: int) -> list[str]:
        work, seeds = partial(verdict, a, b, "vr", cap=cap), self.seeds((a, b), VERDICT_RUNS // 2)
        said, calls = zip(*self.pool.map(work, seeds, chunksize=500), strict=True)
        label = f"{a:g} → {b:g}, cap {cap}: says {counted}"
        return [label, share([each == counted for each in said]), mean(calls)]

    def proof_row(self, case: Case) -> list[object]:
        exact, wrong, complete, calls, waves = zip(*self.run(case, "vr"), strict=True)
        rates = share(exact), share(wrong), f"{fmean(complete):.0%}"
        return [case, len(exact), *rates, mean(calls), f"{fmean(waves):.1f}"]

    def baseline_row(self, case: Case) -> list[object]:
        runs = [self.run(case, method) for method in BASELINES]
        return [case, *(f"{share([t.exact for t in r])}, {r[0].calls:,}" for r in runs)]


def steady_desk() -> Iterable[tuple[str, int]]:
    """The calls that real commands send to the sample model, on a desk of three sources."""
    with tempfile.TemporaryDirectory() as folder:
        api.ask(
            "trip", "Should I hike Mission Peak?", model="sample", offline=True, sessions=folder
        )
        for source in ("weather", "place", "crowd", "weather"):
            yield f"`--without {source}`", api.rerun(without=source, sessions=folder).model_calls


def plot(bench: Bench, path: Path) -> None:
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams["svg.hashsalt"] = "accuracy"
    figure, (left, right) = pyplot.subplots(1, 2, sharey=True, figsize=(9, 5), layout="constrained")
    styles = zip(("vr", *BASELINES), "os^D", ("#0072b2", "#d55e00", "#009e73", "#777"), strict=True)
    for at, (method, marker, colour) in enumerate(styles):
        runs = [bench.run(case, method) for case in HEADLINE]
        rows = [row + 0.18 * (at - 1.5) for row in range(len(runs))]
        counts = [(sum(t.exact for t in trials), len(trials)) for trials in runs]
        lows, highs = zip(*(wilson(*each) for each in counts), strict=True)
        left.hlines(rows, lows, highs, color=colour)
        left.plot([hits / n for hits, n in counts], rows, marker, color=colour, ms=5, label=method)
        right.plot([fmean(t.calls for t in r) for r in runs], rows, marker, color=colour, ms=5)
    left.set_yticks(range(len(HEADLINE)), map(str, HEADLINE))
    left.set(xlabel="Exactly right, with 95% interval", ylim=(len(HEADLINE) - 0.5, -0.5))
    left.xaxis.set_major_formatter("{x:.0%}")
    right.set(xlabel="Mean model calls (log scale)", xscale="log")
    right.set_xticks([20, 50, 100, 200, 500, 1000], minor=False)
    right.xaxis.set_major_formatter("{x:,.0f}")
    for axes in (left, right):
        axes.grid(axis="x", color="#eee")
        for row in range(0, len(HEADLINE), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", zorder=0)
    figure.suptitle("Simulated model: 32 sources and 5% noise unless stated")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", default="docs")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of runs")
    parser.add_argument("--jobs", type=int, help="processes; default: one a core")
    parser.add_argument("--plot", type=Path, help="default: the docs' plot, on a default run only")
    args = parser.parse_args()
    usual = (args.seed, args.scale) == (parser.get_default("seed"), 1.0)
    proofs = ("Case", "Runs", "Exactly right", "Wrong", "Complete", "Calls", "Waves")
    with ProcessPoolExecutor(args.jobs) as pool:
        bench = Bench(pool, args.seed, args.scale)
        rows = (bench.verdict_row(*each) for each in VERDICTS)
        table("Verdicts", ("Case", "vr", "vr's calls", *BASELINES), rows)
        table("A steady desk", ("Rerun, in this order", "Calls"), steady_desk())
        table("vr why --prove", proofs, map(bench.proof_row, HEADLINE))
        table("Baselines: right, calls", ("Case", *BASELINES), map(bench.baseline_row, HEADLINE))
        if args.plot or usual:
            plot(bench, args.plot or PLOT)
        table("A claim that is only halved", proofs, map(bench.proof_row, HALVED))
        table("Rare outcomes", proofs, map(bench.proof_row, RARE))
        rows = (bench.rare_verdict_row(*each) for each in RARE_VERDICTS)
        table("Verdicts on rare outcomes", ("Case", "vr rerun", "Calls"), rows)
        table("Further cases", proofs, map(bench.proof_row, FURTHER))
        table("With --thorough", proofs, map(bench.proof_row, THOROUGH))


if __name__ == "__main__":
    main()
