"""What `vr record` adds to a request, against a loopback model: `python benchmarks/relay.py`.

A child under the real command sends each request twice, straight and through the relay, in turn.
"""

import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from urllib.parse import urlsplit

from timing import VR, scratch, table

REQUESTS = 200
CASES = [(2, False), (2, True), (200, False)]


def body(messages: int, stream: bool) -> bytes:
    said = [
        {"role": ("assistant", "user")[at % 2], "content": f"Message {at}. " * 40}
        for at in range(messages)
    ]
    return json.dumps({"model": "m", "messages": said, "stream": stream}).encode()


def child(direct: str) -> None:
    urls = [urlsplit(direct), urlsplit(os.environ["OPENAI_BASE_URL"])]
    connections = [http.client.HTTPConnection(url.netloc) for url in urls]
    rows = []
    for messages, stream in CASES:
        data, times = body(messages, stream), ([], [])
        for _ in range(REQUESTS):
            for url, connection, own in zip(urls, connections, times, strict=True):
                began = time.perf_counter()
                connection.request("POST", f"{url.path}/chat/completions", data)
                response = connection.getresponse()
                assert b"choices" in response.read()
                own.append((time.perf_counter() - began) * 1000)
        straight, relayed = map(statistics.median, times)
        case = f"{messages} messages, {len(data) / 1000:.0f} kB" + ", streamed" * stream
        rows.append((case, *(f"{ms:.1f} ms" for ms in (straight, relayed, relayed - straight))))
    table(("Request", "Direct", "Relayed", "Added, median"), rows)


def main() -> None:
    from fake_provider import FakeProvider  # `timing` puts it on the path

    with scratch(), FakeProvider(lambda seen: "A short answer of a few words. " * 8) as provider:
        os.environ.update(provider.env())
        command = [VR, "record", "--", sys.executable, __file__, os.environ["OPENAI_BASE_URL"]]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    child(sys.argv[1]) if sys.argv[1:] else main()
