"""What a desk's sources add to a turn: slow ones side by side, and a large folder.

python benchmarks/desks.py
"""

import os
import random
import statistics
import sys
import time

import vrcli
from timing import scratch
from fake_provider import FakeProvider
from fake_services import FakeServices
from own_desks import desk, reader, source, write

RUNS = 5
DELAY = 0.5


def turn(*sources):
    """The median seconds for a whole recorded turn, and how many sources the model saw."""
    path, times = desk(*sources), []
    for _ in range(RUNS + 1):
        began = time.perf_counter()
        answer = vrcli.ask(path, "Is the kettle covered?", model="compatible:local", new=True)
        times.append(time.perf_counter() - began)
        assert all(each.provenance in ("live", "local") for each in answer.sources), answer.sources
    return statistics.median(times[1:]), len(answer.sources)


def folder(name, files, words):
    draw = random.Random(0)
    vocabulary = ["the", "kettle", *(f"word{number}" for number in range(2000))]
    for number in range(files):
        write(f"{name}/{number // 100}/{number}.md", " ".join(draw.choices(vocabulary, k=words)))
    return name


def main():
    with FakeProvider(reader("")) as provider, FakeServices(latency=DELAY) as server:
        os.environ.update(provider.env())
        server.reply("/", "A fact.")
        pages = [source(name, kind="http", url=f"{server.url}/{name}") for name in "abc"]
        nap = [sys.executable, "-S", "-c", f"import time; time.sleep({DELAY}); print('A fact.')"]
        commands = [source(name, kind="command", command=nap) for name in "abc"]
        small, large = folder("small", 1000, 6), folder("large", 1000, 450)
        rows = {
            "one line of text": [source(kind="text", text="A fact.")],
            f"1 URL that takes {DELAY} s": pages[:1],
            "3 such URLs": pages,
            f"1 command that takes {DELAY} s": commands[:1],
            "3 such commands": commands,
            "1,000 files of 50 B, all sent": [source(kind="files", path=small)],
            "1,000 files of 4 KB, ranked": [source(kind="files", path=large)],
            "1,000 files of 4 KB, all sent": [source(kind="files", path=large, max_bytes=10**7)],
        }
        print(f"{'Sources':<32}{'turn s':>8}{'adds s':>8}{'shown':>7}")
        base = None
        for name, sources in rows.items():
            seconds, shown = turn(*sources)
            base = base or seconds
            print(f"{name:<32}{seconds:>8.2f}{seconds - base:>8.2f}{shown:>7}", flush=True)


if __name__ == "__main__":
    with scratch():
        main()
