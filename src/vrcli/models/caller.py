"""The one way to call a model: capped, retried, timed, redacted and logged."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from copy import copy
from typing import NamedTuple

from vrcli import defaults
from vrcli.errors import ProviderError
from vrcli.models import tokens
from vrcli.models.budget import Budget, CapReached, Pace, back_off, clock
from vrcli.models.interface import Connection, Discarded, OnText, Sampling
from vrcli.models.prices import Quotes, price
from vrcli.models.providers import provider_of
from vrcli.redaction import Redactor
from vrcli.session.messages import Exchange, Reply, Request, Usage
from vrcli.session.schema import new_id, now

ATTEMPTS = 4
"""How many times one call may get the same kind of unusable reply."""
PATIENCE = {"rate_limit": 1.0, "overloaded": 1 / 6, "timeout": 1 / 6}
"""How long a failure is retried while no call succeeds, as a share of the deadline."""
LEAST_PATIENCE = 1 / 20
"""For the other failures, such as a server that is not running."""

Log = Callable[[Exchange], None]


class Halted(Exception):
    """The caller was halted before this call was sent."""


class _Pending(NamedTuple):
    """What all the attempts at one call share."""

    log: Log
    on_text: OnText | None
    sampling: Sampling | None
    known: ProviderError | None
    """The caller's latest failure when the call began. Only a newer one stops it."""


class Caller:
    """Calls one model within a budget, at most `concurrency` calls at once."""

    def __init__(
        self,
        model: Connection,
        budget: Budget,
        *,
        concurrency: int = defaults.CONCURRENCY,
        timeout: float = defaults.TIMEOUT,
    ) -> None:
        self.model = model
        self.budget = budget
        self._timeout = timeout
        self._slots = asyncio.Semaphore(concurrency)
        self._provider = provider_of(model.name)
        self._pace = budget.paces.setdefault(model.name, Pace(self._provider.first_calls))
        self._quotes = Quotes(model.name)
        self._redact = Redactor()
        self._halted = False
        self._failure: ProviderError | None = None
        self._waits: set[asyncio.Timeout] = set()

    async def call(
        self,
        request: Request,
        log: Log,
        *,
        on_text: OnText | None = None,
        sampling: Sampling | None = None,
    ) -> Reply:
        """Get one reply, or raise `ProviderError`, `CapReached` or `Halted`.

        Every attempt that is sent goes to `log` exactly once. It counts against the budget unless
        it was turned away by a rate limit, for its form, or with a copy from a cache.
        """
        call = _Pending(log, on_text, sampling, self._failure)
        self._check(call)
        await self._wait(self._slots.acquire(), call)
        try:
            return await self._persist(request, call)
        except ProviderError as error:
            # The calls that are waiting would meet the same failure, so they share this one.
            if self._failure is call.known:
                self._failure = error
                self._interrupt()
            raise
        finally:
            self._slots.release()

    def sibling(self) -> "Caller":
        """A caller on the same model, budget and slots, whose failures are its own."""
        other = copy(self)
        other._halted, other._failure, other._waits = False, None, set()
        return other

    def halt(self) -> None:
        """Send nothing more. Calls in flight finish, and the others raise `Halted`."""
        self._halted = True
        self._interrupt()

    async def _persist(self, request: Request, call: _Pending) -> Reply:
        retries = _Retries(self._pace, self._timeout)
        fitted, worst = await self._admit(request, 0.0, call)
        while True:
            listener = _Listener(self._redact, call.on_text, self._pace, self._timeout)
            try:
                return await self._attempt(fitted, worst, listener, call)
            except ProviderError as error:
                if not error.retry or listener.shown:
                    raise
                at = retries.next_try(error, listener.sent)
                if isinstance(error, Discarded):
                    request = error.instead or request
                try:
                    fitted, worst = await self._admit(request, at, call)
                except CapReached:
                    if self._pace.replies:
                        raise
                    # Failures alone used up the cap, so they are what the user must hear of.
                    raise error from None

    async def _admit(
        self, request: Request, not_before: float, call: _Pending
    ) -> tuple[Request, float]:
        """Wait until the call may go. Gives it as it fits the cap, and the dollars reserved."""
        pace, budget = self._pace, self.budget
        writes = bool(call.sampling and call.sampling.breakpoints)
        while True:
            self._check(call)
            delay = max(not_before, pace.paused_until) - clock()
            if delay > 0 and budget.calls - pace.in_flight < budget.max_calls:
                await self._wait(asyncio.sleep(delay), call)
                continue
            if pace.in_flight + 1 <= pace.level:
                fitted, worst, likely = self._quotes.quote(request, budget.left, writes=writes)
                if budget.reserve(worst, likely):
                    return fitted, worst
            await self._wait(budget.next_settlement(), call)

    async def _attempt(
        self, request: Request, worst: float, listener: "_Listener", call: _Pending
    ) -> Reply:
        at = now()
        reply, problem = None, "Interrupted before the reply was complete."
        reported: Usage | None = None
        counts = True
        try:
            sent = await self._send(request, listener, call)
            if sent.stop == "length" and 0 < (request.setup.most_output or 0) <= sent.usage.output:
                message = "The reply needed more tokens than --max-cost had left. Raise it."
                raise Discarded(message, "ceiling", usage=sent.usage, counts=True)
            reply, problem = self._redact.reply(sent), ""
            if reply.usage.input and (reply.usage.output or reply.stop == "refusal"):
                reported = reply.usage
            self._quotes.learn(request, reply.usage)
            listener.finish(reply)
            return reply
        except ProviderError as error:
            problem = self._redact(str(error))
            error.args = (problem,)
            if isinstance(error, Discarded):
                counts = error.counts
                reported = error.usage if error.usage.input or not counts else None
                if counts:
                    listener.answered()
            elif not (listener.begun or error.kind in ("timeout", "cut_off")):
                counts, reported = error.kind != "rate_limit", Usage()
            raise error from None
        finally:
            ms = round((clock() - listener.sent) * 1000)
            usage = reported or self._guess(request, reply, listener)
            cost = price(self.model.name, usage)
            self.budget.settle(worst, cost, certain=reported is not None, counts=counts)
            call.log(Exchange(id=new_id(), at=at, ms=ms, reply=reply, error=problem, cost=cost))

    def _guess(self, request: Request, reply: Reply | None, listener: "_Listener") -> Usage:
        """What to charge for where the provider did not say, as after a broken stream."""
        streamed = listener.characters // tokens.CHARACTERS_PER_TOKEN
        output = tokens.likely_size(reply.message) if reply else streamed
        return Usage(input=tokens.likely_input(request, self.model.name), output=output)

    async def _send(self, request: Request, listener: "_Listener", call: _Pending) -> Reply:
        pace = self._pace
        alone = not pace.in_flight
        try:
            async with pace.deadline(self._timeout):
                return await self.model.send(request, listener, call.sampling)
        except TimeoutError:
            message = (
                f"{self.model.name} did not finish its reply within {self._timeout:g} seconds. "
                "Try again, or allow longer with --timeout."
            )
            if self._provider.self_hosted and (pace.in_flight or not alone):
                # A small machine that works on many calls at once may finish none of them.
                pace.level = 1
                raise _Crowded(message, "timeout", retry=True) from None
            raise ProviderError(message, "timeout") from None

    def _check(self, call: _Pending) -> None:
        """Stop a call after a halt, or after a failure that came since it began."""
        if self._halted:
            raise Halted
        if self._failure is not None and self._failure is not call.known:
            raise ProviderError(str(self._failure), self._failure.kind)

    async def _wait(self, event: Awaitable[object], call: _Pending) -> None:
        """Await something, unless `_interrupt` comes first."""
        try:
            async with asyncio.timeout(None) as wait:
                self._waits.add(wait)
                try:
                    await event
                finally:
                    self._waits.discard(wait)
        except TimeoutError:
            self._check(call)
            raise

    def _interrupt(self) -> None:
        while self._waits:
            self._waits.pop().reschedule(0)


class _Crowded(ProviderError):
    """A deadline that passed while the server had other calls, so one call alone may yet do."""


class _Retries:
    """Decides when one call is tried again, and when it is given up."""

    def __init__(self, pace: Pace, timeout: float) -> None:
        self._pace, self._timeout = pace, timeout
        self._failures = 0
        self._discarded: Counter[str] = Counter()
        self._since: float | None = None

    def next_try(self, error: ProviderError, sent: float) -> float:
        """The time of the next attempt. Raises the error if there should be none."""
        if isinstance(error, Discarded | _Crowded):
            self._discarded[error.kind] += 1
            # A request may need to be mended in several ways, one after another.
            if self._discarded[error.kind] >= ATTEMPTS * (3 if error.kind == "rejected" else 1):
                raise error
            return 0.0
        asked = error.wait or 0.0
        if asked > self._timeout:
            message = f"{error} It asked for a wait of {asked:.0f} seconds."
            raise ProviderError(message, error.kind, wait=asked)
        self._failures += 1
        limited = error.kind == "rate_limit"
        if limited:
            at = self._pace.limited(sent, asked)
        else:
            at = clock() + max(asked, back_off(self._failures))
        self._since = max(clock() if self._since is None else self._since, self._pace.last_reply)
        patience = self._timeout * PATIENCE.get(error.kind, LEAST_PATIENCE)
        if at > self._since + max(patience, asked + self._timeout * LEAST_PATIENCE):
            raise error
        if limited:
            self._pace.paused_until = at
        return at


class _Listener:
    """Passes on one attempt's text, redacted, and remembers how far it got and when."""

    def __init__(self, redact: Redactor, on_text: OnText | None, pace: Pace, timeout: float):
        self._stream = redact.stream()
        self._on_text, self._pace, self._timeout = on_text, pace, timeout
        self._replies_before = pace.replies
        self._queued: tuple[float, int] | None = None
        self.sent = clock()
        self.begun = False
        self.shown = False
        self.characters = 0

    def __call__(self, text: str) -> None:
        self.begun = True
        self.characters += len(text)
        self._queued = self._queued or self._wait_so_far()
        if self._on_text is None:
            return
        if not text:
            self._on_text("")
        elif safe := self._stream.feed(text):
            self.shown = True
            self._on_text(safe)

    def _wait_so_far(self) -> tuple[float, int]:
        return clock() - self.sent, self._pace.replies - self._replies_before

    def answered(self) -> None:
        self._pace.answered(*(self._queued or self._wait_so_far()), self._timeout)

    def finish(self, reply: Reply) -> None:
        self.answered()
        rest = self._stream.flush(cut_short=reply.stop == "length")
        if self._on_text is not None and rest:
            self._on_text(rest)
