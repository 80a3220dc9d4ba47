"""Answering a command from its tape, and saying how its requests differ. It forwards nothing."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import to_json

from vrcli.inert import one_line
from vrcli.ingest.bodies import response_wire
from vrcli.ingest.parsing import Unreadable
from vrcli.ingest.relay.calls import CallReader, RelayedCall, digest
from vrcli.ingest.relay.server import Incoming
from vrcli.ingest.relay.streams import streamed
from vrcli.wording import count
from vrcli.words import excerpt

Fields = dict[str, str]
"""A request's values, by their paths, as in `messages[0].content`."""

MOST_CHANGES = 4
NEARBY = 20
"""How many unused calls a changed one is compared with. Concurrent calls swap places."""
_UNCOMPARED = ("stream", "stream_options")
"""They change how a reply travels, and not what it says."""


class Player:
    """Gives each recorded response once, to the request that had it, in any order."""

    def __init__(self, calls: Sequence[RelayedCall], ignore: Sequence[re.Pattern[str]]) -> None:
        self.reader = CallReader()
        self.requests = 0
        self._ignore = ignore
        self._calls = dict(enumerate(calls, 1))
        self._waiting: dict[bytes, deque[int]] = defaultdict(deque)
        self._changes: list[str] = []
        keys = {number: self._key(call) for number, call in self._calls.items()}
        answered = {keys[number] for number, call in self._calls.items() if call.succeeded}
        for number, key in keys.items():
            # A failure that a retry got past is no part of what the command does.
            if self._calls[number].succeeded or key not in answered:
                self._waiting[key].append(number)

    def differences(self) -> list[str]:
        """How the run differed from the recorded one, once it has ended. Empty if it did not."""
        if self._changes or not (left := self._unused()):
            return self._changes
        return [
            f"it did not make {count(len(left), 'recorded call')}, starting with call {left[0]}"
        ]

    @property
    def refused(self) -> bool:
        """Whether a request had no recorded response, which may well end the command."""
        return bool(self._changes)

    async def handle(self, incoming: Incoming) -> None:
        """Answer one request."""
        asked = await self.read(incoming)
        if call := self.take(asked):
            await answer(incoming, call, asked)
            return
        # What follows the first difference follows from it.
        self._changes = self._changes or self._explain(asked)
        await incoming.refuse(400, "vr check: this request is not in the recording.")

    async def read(self, incoming: Incoming) -> RelayedCall:
        """A request, as a tape would hold it."""
        scope, data = incoming.scope, await incoming.body()
        self.requests += 1
        self.reader.learn_from(scope["headers"])
        path = self.reader.redact(incoming.path.decode("latin-1"))
        try:
            body, _ = self.reader.request([data], scope["headers"])
        except (Unreadable, RecursionError):
            body = {"body": "not JSON, so it cannot be recorded"}
        return RelayedCall(provider="", method=scope["method"], path=path, request=body)

    def take(self, asked: RelayedCall) -> RelayedCall | None:
        """The recorded call that had this request, if one is left."""
        waiting = self._waiting.get(self._key(asked))
        return self._calls[waiting.popleft()] if waiting else None

    async def aclose(self) -> None:
        """It has no connection to close."""

    def _unused(self) -> list[int]:
        return sorted(number for numbers in self._waiting.values() for number in numbers)

    def _key(self, call: RelayedCall) -> bytes:
        return digest(self._fields(call))

    def _fields(self, call: RelayedCall) -> Fields:
        fields = {"its address": f"{call.method} {call.path}"}
        for name, value in call.request.items():
            if name not in _UNCOMPARED:
                fields.update(self._leaves(name, value))
        return fields

    def _leaves(self, path: str, value: Any) -> Iterator[tuple[str, str]]:
        if any(pattern.fullmatch(path) for pattern in self._ignore):
            return
        if value and isinstance(value, dict):
            for name, each in value.items():
                yield from self._leaves(f"{path}.{name}", each)
        elif value and isinstance(value, list):
            for at, each in enumerate(value):
                yield from self._leaves(f"{path}[{at}]", each)
        else:
            text = value if isinstance(value, str) else to_json(value).decode()
            for pattern in self._ignore:
                text = pattern.sub("…", text)
            yield path, text

    def _explain(self, asked: RelayedCall) -> list[str]:
        """Compare a request with the unused one that is most like it."""
        new = self._fields(asked)
        alike = [number for number in self._unused() if self._calls[number].path == asked.path]
        olds = {number: self._fields(self._calls[number]) for number in alike[:NEARBY]}
        if not olds:
            return [f"it made a call that is not recorded: {new['its address']}"]
        number = min(olds, key=lambda number: len(olds[number].items() ^ new.items()))
        old = olds[number]
        paths = [path for path in new | old if old.get(path) != new.get(path)]
        lines = [f"call {number}: {_change(path, old, new)}" for path in paths[:MOST_CHANGES]]
        return lines + [f"and {len(paths) - MOST_CHANGES:,} more"] * (len(paths) > MOST_CHANGES)


def _change(path: str, old: Fields, new: Fields) -> str:
    if path not in old or path not in new:
        return f"{path} is {'new' if path in new else 'gone'}: {one_line((old | new)[path], 160)}"
    return f"{path} changed: {excerpt(old[path], new[path]) or 'only in its spacing'}"


async def answer(incoming: Incoming, call: RelayedCall, asked: RelayedCall) -> None:
    """Send a recorded response, as a stream if that was asked for."""
    stream = asked.request.get("stream")
    if call.response is None:
        await incoming.refuse(call.status if call.status >= 400 else 502, call.error)
    elif stream and call.wire and call.succeeded and response_wire(call.response) == call.wire:
        await incoming.respond(
            call.status, streamed(call.response, call.wire), b"text/event-stream"
        )
    else:
        await incoming.respond(call.status, to_json(call.response))
