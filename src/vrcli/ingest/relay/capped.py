"""A relay under a budget, which does not buy again what an unfinished run was given."""

import math
import time
from contextlib import suppress
from functools import cache

from vrcli.ingest.parsing import Unreadable, first, word
from vrcli.ingest.relay.calls import RelayedCall, step_of, wire_at
from vrcli.ingest.relay.replay import Player, answer
from vrcli.ingest.relay.routes import Route
from vrcli.ingest.relay.server import Incoming, Relay
from vrcli.ingest.relay.tape import Tape
from vrcli.models.budget import Budget, CapReached
from vrcli.models.prices import Quotes, estimate, price
from vrcli.records import replace
from vrcli.session.messages import Request, Setup, Usage, say

_CEILINGS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class CappedRelay(Relay):
    """Answers from `paid` where it can, and forwards the rest while the budget and disk allow.

    `model` is the user's own name for a model that the child may call.
    """

    def __init__(
        self, routes: list[Route], tape: Tape, paid: Player, budget: Budget, model: str
    ) -> None:
        super().__init__(routes, tape)
        self._paid, self._budget, self._model = paid, budget, model
        self._quotes = cache(Quotes)
        self.cap: CapReached | None = None
        self.bought = 0
        """How many calls were forwarded and answered."""

    async def handle(self, incoming: Incoming) -> RelayedCall | None:
        """Answer one request."""
        wire = wire_at(incoming.scope["method"], incoming.path.decode("latin-1"))
        if not (wire or incoming.is_json):
            return await super().handle(incoming)
        asked = await self._paid.read(incoming)
        if call := self._paid.take(asked):
            self._tape.reuse(replace(call, at=time.time()))
            await answer(incoming, call, asked)
            return call
        model = self._stamp(asked, self._routes[incoming.variable].provider)
        request = _request(asked)
        # The request is the child's own, so it is not cut down to fit the cap.
        _, worst, likely = self._quotes(model).quote(request, math.inf, writes=False)
        if not await self._admit(worst, likely):
            await incoming.refuse(400, "vr check: a cap or the disk stopped this recording.")
            return None
        try:
            call = await super().handle(incoming)
        finally:
            self.bought += bool(call and call.succeeded)
            used = _usage(call)
            self._quotes(model).learn(request, used or Usage())
            cost = price(model, used or estimate(model, request))
            self._budget.settle(worst, cost, certain=bool(used), counts=bool(asked.wire))
        return call

    async def _admit(self, worst: float, likely: float) -> bool:
        """Wait for room in the budget. False if there will be none, or nowhere to save."""
        try:
            while not (self.cap or self._tape.failure):
                if self._budget.reserve(worst, likely):
                    return True
                await self._budget.next_settlement()
        except CapReached as cap:
            self.cap = cap
        return False

    def _stamp(self, asked: RelayedCall, provider: str) -> str:
        """The model to charge for: the first with a known price that the request may mean."""
        named = word(asked.request, "model") or self._model.partition(":")[2]
        own = [self._model] * (self._model.partition(":")[2] == named)
        makers = (provider, "openai", "anthropic")
        stamps = [*own, *(f"{each}:{named.rpartition('/')[2]}" for each in makers)]
        return next((each for each in stamps if price(each, Usage()) is not None), stamps[0])


def _request(asked: RelayedCall) -> Request:
    """A request as it is priced. One that is no conversation, as for embeddings, is its JSON."""
    with suppress(Unreadable, RecursionError):
        if asked.wire:
            step, ceiling = step_of(asked, asked.wire), first(asked.request, *_CEILINGS, kind=int)
            setup = replace(step.setup, answer_tokens=ceiling)
            return Request(messages=tuple(step.messages), setup=setup)
    return Request(messages=(say("user", str(asked.request)),), setup=Setup(answer_tokens=1))


def _usage(call: RelayedCall | None) -> Usage | None:
    """What the provider says that a call took, if it does. One that it refused took nothing."""
    if call is None or call.status >= 400:
        return Usage() if call else None
    with suppress(Unreadable, RecursionError):
        reply = step_of(call, call.wire).reply if call.wire else None
        used = first(call.response, "usage/prompt_tokens", kind=int) or 0
        usage = reply.usage if reply else Usage(input=used)
        return usage if usage.input else None
    return None
