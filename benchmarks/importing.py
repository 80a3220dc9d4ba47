"""How the time and disk of an import grow with a conversation: `python benchmarks/importing.py`."""

import json
from functools import partial
from pathlib import Path

import vrcli
from timing import scratch, seconds, table


def conversation(length: int) -> list[dict[str, object]]:
    """Rounds of a question, a call, a result of three items, and an answer."""
    messages: list[dict[str, object]] = []
    for n in range(length // 4):
        function = {"name": "search", "arguments": json.dumps({"query": f"order {n}"})}
        hits = [{"id": f"{n}-{k}", "text": "A line about the order. " * 6} for k in range(3)]
        messages += [
            {"role": "user", "content": f"What became of order {n}?"},
            {"role": "assistant", "tool_calls": [{"id": f"c{n}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": json.dumps(hits)},
            {"role": "assistant", "content": f"Order {n} was delivered on time. " * 3},
        ]
    return messages


def main() -> None:
    rows = []
    with scratch():
        for length in (1_000, 10_000, 100_000):
            path = Path(f"{length}.json")
            path.write_text(json.dumps(conversation(length)))
            saved = Path(vrcli.import_conversation(path).path)
            took = seconds(partial(vrcli.import_conversation, path), runs=3)
            sizes = (f"{each.stat().st_size / 1e6:.2f} MB" for each in (path, saved))
            rows.append((f"{length:,}", f"{took:.2f} s", *sizes))
    table(("Messages", "Import, beyond start-up", "Input", "Session file"), rows)


if __name__ == "__main__":
    main()
