"""The one agent loop, for ask, chat and `--replan`."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from vrcli.models.caller import Caller
from vrcli.models.interface import OnText, Sampling
from vrcli.records import replace
from vrcli.session.messages import Exchange, Message, Reply, Request
from vrcli.session.schema import Event


class Draft:
    """A turn in progress. Whenever the loop stops, this holds all that it had."""

    def __init__(self, request: Request, on_event: Callable[[Event], None] | None = None) -> None:
        self.request = request
        self.reply: Reply | None = None
        self.exchanges: list[tuple[Request, Exchange]] = []
        self.events: list[Event] = []
        self._on_event = on_event
        self._began = time.monotonic()

    def add(self, *messages: Message) -> None:
        """Add messages to the request."""
        self.request = replace(self.request, messages=self.request.messages + messages)

    def note(self, kind: Any, source: str = "", text: str = "") -> None:
        """Record an event, timed from the start of the turn."""
        ms = round((time.monotonic() - self._began) * 1000)
        self.events.append(Event(kind=kind, ms=ms, source=source, text=text))
        if self._on_event:
            self._on_event(self.events[-1])

    def log(self, request: Request, exchange: Exchange) -> None:
        """Record an exchange, with the request that it sent."""
        self.exchanges.append((request, exchange))


Serve = Callable[[Message], Awaitable[bool]]
"""Adds a reply and the results of its calls to the draft, or says that it cannot."""


async def converse(
    draft: Draft,
    caller: Caller,
    serve: Serve,
    *,
    requests: int,
    must_answer: bool = True,
    on_text: OnText | None = None,
    sampling: Sampling | None = None,
) -> None:
    """Let the model call tools until it answers, or until `requests` have been made."""
    for left in reversed(range(requests)):
        if not left and must_answer and draft.request.setup.tools:
            draft.request = replace(
                draft.request, setup=replace(draft.request.setup, tools_off=True)
            )
        draft.note("request")
        log = partial(draft.log, draft.request)
        reply = await caller.call(draft.request, log, on_text=on_text, sampling=sampling)
        wants_tools = reply.stop == "end" and reply.message.tool_calls
        if not (wants_tools and left and await serve(reply.message)):
            draft.reply = reply
            return
