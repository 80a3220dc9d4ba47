"""What the timing benchmarks share: a scratch world, a stopwatch and a table."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VR = str(Path(sys.executable).with_name("vr"))
sys.path.insert(0, str(ROOT / "tests"))  # for the loopback provider and the scenarios


@contextmanager
def scratch() -> Iterator[None]:
    """An empty working folder, offline, with no key and with bytecode cached as users have it."""
    for name in list(os.environ):
        if name.startswith(("VR_", "ANTHROPIC_", "OPENAI_", "AZURE_", "PYTHONDONTWRITE")):
            del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(VR_OFFLINE="1", VR_CONFIG_DIR=folder, LLM_USER_PATH=folder)
        yield


def command(*words: str) -> None:
    ran = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if ran.returncode:
        raise SystemExit(f"{' '.join(words)} exited with {ran.returncode}: {ran.stderr}")


def seconds(work: Callable[[], object], runs: int = 5, before: Callable[[], object] = int) -> float:
    """The median of `runs`, each after an untimed `before`."""
    times = []
    for _ in range(runs):
        before()
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
