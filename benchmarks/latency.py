"""How long users wait for a verdict, against a loopback model that takes one second a call."""

import os
import random
import statistics
import time

import vrcli
from timing import VR, command, scratch, seconds, table
from fake_provider import FakeProvider
from scenarios import HIKE, documents, hiker, saved

MODELS = ("anthropic", "openai", "compatible:local")


def rerun(provider: FakeProvider, model: str) -> tuple[float, float]:
    def ask() -> None:
        provider.respond, provider.latency = hiker, 0
        vrcli.ask("trip", HIKE, model=model, new=True)
        provider.latency = 1

    cli = seconds(lambda: command(VR, "rerun", "--without", "weather"), 3, ask)
    return cli, seconds(lambda: vrcli.rerun(without="weather"), 3, ask)


def prove(provider: FakeProvider, model: str, cause: int, cli: bool) -> tuple[float, int]:
    provider.respond = lambda seen: "YES" if f"fact-{cause}." in seen.text else "NO"
    provider.seen.clear()
    path = saved(documents(32, model))
    began = time.perf_counter()
    if cli:
        command(VR, "why", path, "--prove", "--model", model)
    else:
        vrcli.prove(path, model=model)
    took, proof = time.perf_counter() - began, vrcli.why(path).proof
    assert proof and proof.causes == ((f"doc[{cause}]",),), proof
    return took, len(provider.seen)


def main() -> None:
    with scratch(), FakeProvider(hiker) as provider:
        os.environ.update(provider.env())
        start_up, rows, chance = seconds(lambda: command(VR, "--help")), [], random.Random(1)
        for model in MODELS:
            cli, api = rerun(provider, model)
            proofs = [prove(provider, model, chance.randint(1, 32), True) for _ in range(3)]
            times, calls = zip(*proofs, strict=True)
            in_process = prove(provider, model, chance.randint(1, 32), False)[0]
            figures = (cli - start_up, api, statistics.median(times) - start_up)
            figures += (max(times) - start_up, in_process)
            rows.append([model, *(f"{each:.2f}" for each in figures), statistics.median(calls)])
    print(f"Seconds beyond start-up (`vr --help`: {start_up:.2f} s)\n")
    heading = ["rerun, CLI", "rerun, API", "prove 32, CLI", "its slowest", "prove 32, API", "calls"]
    table(["Model", *heading], rows)


if __name__ == "__main__":
    main()
