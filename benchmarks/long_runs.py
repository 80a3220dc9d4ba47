"""`chat`, `scan` and `record`, short and long, through the CLI and the API.

    python benchmarks/long_runs.py

The model answers at once, so the time is all vr's own. The API has no chat, so it asks in a loop.
"""

import os
import shutil
import subprocess
import sys
from functools import partial

import vrcli
from timing import VR, command, scratch, seconds, table
from fake_provider import FakeProvider

AGENT = """
import json, os, sys, urllib.request
for number in range(int(sys.argv[1])):
    if number % 10 == 0:
        messages = []
    messages.append({"role": "user", "content": f"Question {number}. " * 40})
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "m", "messages": messages}).encode(),
    )
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
"""


def questions(size: int) -> list[str]:
    return [f"Should I hike Mission Peak with {party} friends?" for party in range(size)]


def clear() -> None:
    shutil.rmtree("sessions", ignore_errors=True)


def chat(size: int) -> tuple[float, float]:
    typed = "\n".join(questions(size)).encode()
    cli = partial(
        subprocess.run, [VR, "chat", "trip"], input=typed, capture_output=True, check=True
    )

    def api() -> None:
        for question in questions(size):
            vrcli.ask("trip", question)

    return seconds(cli, 3, clear), seconds(api, 3, clear)


def scan(size: int) -> tuple[float, float]:
    clear()
    for question in questions(size):
        vrcli.ask("trip", question, new=True)
    shutil.copytree("sessions", f"unproved-{size}")

    def unprove() -> None:
        clear()
        shutil.copytree(f"unproved-{size}", "sessions")

    return seconds(partial(command, VR, "scan"), 3, unprove), seconds(vrcli.scan, 3, unprove)


def record(size: int) -> tuple[float, float]:
    """What recording adds to the program's own time. Each conversation has ten turns."""
    agent = [sys.executable, "-c", AGENT, str(size)]
    with FakeProvider(lambda seen: "A short answer of a few words. " * 8) as provider:
        os.environ.update(provider.env())
        alone = seconds(partial(command, *agent), 3)
        cli = seconds(partial(command, VR, "record", "--", *agent), 3, clear)
        return cli - alone, seconds(partial(vrcli.record, agent), 3, clear) - alone


def main() -> None:
    runs = [
        (chat, "questions", (3, 300)),
        (scan, "conversations", (3, 300)),
        (record, "calls", (3, 1000)),
    ]
    with scratch():
        rows = [
            [work.__name__, f"{size:,} {unit}", *(f"{each:.2f}" for each in work(size))]
            for work, unit, sizes in runs
            for size in sizes
        ]
    table(["Command", "Size", "CLI, s", "API, s"], rows)


if __name__ == "__main__":
    main()
