"""The runner: it buys what plans want, a concurrent wave at a time, and loses none of it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from vrcli.errors import DiskError, ProviderError, VrError
from vrcli.experiments.experiment import Arm, OtherTurn, TurnPlan, Want
from vrcli.experiments.samples import Samples
from vrcli.meter import Meter, metering
from vrcli.models.budget import Budget, CapReached
from vrcli.models.caller import Caller, Halted
from vrcli.models.choice import connect, normalise
from vrcli.models.consent import Caps
from vrcli.models.interface import Model, Reader, Sampling
from vrcli.models.loop import Draft, converse
from vrcli.models.waves import Waves
from vrcli.reading.outcomes import Outcome
from vrcli.running import run
from vrcli.session.edits import varied
from vrcli.session.messages import Message
from vrcli.session.schema import Feature, Reading, Session
from vrcli.session.store import add_to_journal
from vrcli.session.writer import Writer, new_session
from vrcli.watcher import Watcher

T = TypeVar("T")
Save = Callable[[Session], None]
"""Puts one wave's calls somewhere durable. It runs off the event loop."""

REPLAN_REQUESTS = 6
"""What a replanned sample may take, beyond the steps that the recorded turn took."""
LEAST_GRACE = 8.0
MOST_FAILURES = 5
"""After so many jobs in a row that the provider fails, the rest are not tried."""


class Untried(VrError):
    """A job was not begun, because of what had happened to others."""


class Runner:
    """One command's budget and connections, which all of its experiments share.

    `given` are the models as the user gave them, since an object cannot be found by its name.
    """

    def __init__(
        self, caps: Caps, watch: Watcher, given: Iterable[str | Model | Reader | None] = ()
    ) -> None:
        self.caps, self.watch = caps, watch
        self.budget = Budget(caps.max_calls, caps.max_cost)
        self._meter = Meter()
        self.unsaved: DiskError | None = None
        """The failed write that ended the buying, if one did."""
        self.failure: ProviderError | None = None
        """The first failure of a provider in `each`."""
        self._failures = 0
        self.waves: dict[str, Waves] = {}
        """By model, once it is connected."""
        self._given = {normalise(model): model for model in given if model}
        self._callers: dict[str, Caller] = {}

    def caller(self, model: str) -> Caller:
        """A caller whose failures are its own. A model is connected when it is first wanted."""
        if model not in self._callers:
            connection, caps = connect(self._given.get(model, model)), self.caps
            self._callers[model] = Caller(
                connection, self.budget, concurrency=caps.concurrency, timeout=caps.timeout
            )
            self.waves[model] = Waves(connection)
        return self._callers[model].sibling()

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Send nothing more once a write in this block, or decorated function, has failed."""
        try:
            yield
        except DiskError as error:
            self.unsaved, self.budget.max_calls = self.unsaved or error, 0
            raise

    @property
    def fetches(self) -> int:
        """How many times a source was fetched."""
        return self._meter.fetches

    @property
    def stopped(self) -> VrError | None:
        """The failure after which no more jobs are begun, if there was one."""
        return self.unsaved or (self.failure if self._failures >= MOST_FAILURES else None)

    async def each(
        self,
        jobs: Iterable[T],
        work: Callable[[T], Awaitable[int]],
        ended: Callable[[T, VrError | None], None],
        at_once: int,
    ) -> None:
        """Do some jobs, a few at a time, so that a cap leaves few half done.

        `work` returns how many calls it made. `ended` hears of every job, with any error.
        """
        waiting = iter(jobs)

        async def worker() -> None:
            for job in waiting:
                ended(job, await self._attempt(partial(work, job)))
                # Saved samples need no waiting, and Ctrl-C must get through.
                await asyncio.sleep(0)

        await _all_of(worker() for _ in range(at_once))

    async def _attempt(self, work: Callable[[], Awaitable[int]]) -> VrError | None:
        if self.stopped:
            cause = "a write had failed" if self.unsaved else "others kept failing"
            return Untried(f"It was not tried, as {cause}.")
        try:
            with self.saving():
                calls = await work()
        except VrError as error:
            if isinstance(error, ProviderError):
                self._failures, self.failure = self._failures + 1, self.failure or error
            return error
        if calls and not self.stopped:
            self._failures = 0
        return None

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each recorded setting that a model could not be sent."""
        return tuple(note for each in self._callers.values() for note in each.model.notes)

    def wait(self, work: Awaitable[T]) -> T:
        """Do the command's work, and then close its connections."""

        async def closing() -> T:
            try:
                return await work
            finally:
                for caller in self._callers.values():
                    for note in caller.model.notes:
                        self.watch.notice(note)
                    await caller.model.aclose()

        with metering() as self._meter:
            return run(closing())


async def _all_of(parts: Iterable[Awaitable[None]]) -> None:
    """Every part winds down before a failure is raised, so that nothing paid for is lost."""
    for ended in await asyncio.gather(*parts, return_exceptions=True):
        if ended:
            raise ended


class Purchase:
    """The buying for one experiment. `first` is called just before anything is sent."""

    def __init__(
        self,
        runner: Runner,
        samples: Samples,
        feature: Feature,
        save: Save,
        *,
        watch: Watcher | None = None,
        first: Callable[[], None] | None = None,
    ) -> None:
        self.cap: CapReached | None = None
        """The cap that stopped it, if one did."""
        self._runner, self._samples, self._feature, self._save = runner, samples, feature, save
        self._experiment, self._watch = samples.experiment, watch or runner.watch
        self._first = first
        self._callers: dict[str, Caller] = {}
        self._wanted = self._done = 0
        self._main = self
        self._other_turns: dict[OtherTurn, Purchase] = {}

    async def run(self, plan: TurnPlan[T]) -> T:
        """Drive a plan to its end, buying the replies and readings that are not on hand."""
        try:
            wave = next(plan)
            while True:
                parts: dict[OtherTurn | None, list[Want]] = {}
                for want in wave:
                    parts.setdefault(want.other_turn, []).append(want)
                await _all_of(
                    self._for(other_turn)._buy(wants) for other_turn, wants in parts.items()
                )
                wave = plan.send(self._samples.answer(wave))
        except StopIteration as end:
            result: T = end.value
            return result

    def _for(self, other_turn: OtherTurn | None) -> "Purchase":
        """The buying for another turn, which counts towards this one's progress and cap."""
        if other_turn and other_turn not in self._other_turns:
            samples, save = self._samples.of(other_turn), partial(add_to_journal, other_turn.path)
            other = Purchase(self._runner, samples, self._feature, save, watch=self._watch)
            other._main = self
            self._other_turns[other_turn] = other
        return self._other_turns[other_turn] if other_turn else self

    async def _buy(self, wave: list[Want]) -> None:
        if missing := self._samples.missing(wave):
            await self._sample(missing)
        # A first reading may call for a second look.
        for _ in range(2):
            if unread := self._samples.unread(wave):
                await self._read(unread)

    async def _sample(self, arms: list[Arm]) -> None:
        experiment = self._experiment
        distinct = {arm.key: arm for arm in arms}
        requests = {
            key: experiment.replanned(arm).start
            if experiment.replan
            else experiment.editor.request(arm.variant, marked=False)
            for key, arm in distinct.items()
        }
        draws = [self._samples.next_draw(arm) for arm in arms]
        drafts = [
            Draft(varied(requests[arm.key], arm.variant, draw))
            for arm, draw in zip(arms, draws, strict=True)
        ]
        started: dict[int, asyncio.Task[None]] = {}
        # Every model is connected before any call starts, since connecting may fail.
        callers = {arm.model: self._caller(arm.model) for arm in arms}
        for model in callers:
            places = [at for at, arm in enumerate(arms) if arm.model == model]
            for each in self._runner.waves[model].order([drafts[at].request for at in places]):
                at = places[each.index]
                leader = None if each.after is None else started[places[each.after]]
                started[at] = self._start(self._ask(arms[at], drafts[at], each.sampling, leader))

        def record(writer: Writer) -> None:
            sent = {
                arm.key: arm for arm, draft in zip(arms, drafts, strict=True) if draft.exchanges
            }
            writer.session.variants += [arm.variant for arm in sent.values()]
            # In the order sent, not answered: quick replies may lean towards one outcome.
            for arm, draft, draw in zip(arms, drafts, draws, strict=True):
                for request, exchange in draft.exchanges:
                    # Only the last call of a replan is its sample, and none follows from the arm.
                    last = draft.reply and exchange.reply is draft.reply
                    writer.call(
                        exchange,
                        self._feature,
                        experiment.recorded.number,
                        arm.model,
                        request=request if experiment.replan else None,
                        probe=arm.key if last or not experiment.replan else "",
                        draw=draw,
                    )

        await self._finish(list(started.values()), record)

    async def _ask(
        self, arm: Arm, draft: Draft, sampling: Sampling, leader: asyncio.Task[None] | None
    ) -> None:
        if leader:
            await asyncio.wait([leader])
            leader.result()
        experiment = self._experiment
        replan = experiment.replanned(arm) if experiment.replan else None

        async def serve(reply: Message) -> bool:
            results = replan.serve(reply) if replan else None
            if results:
                draft.add(reply, results)
            return results is not None

        await converse(
            draft,
            self._caller(arm.model),
            serve,
            requests=REPLAN_REQUESTS + replan.steps if replan else 1,
            must_answer=experiment.reads_text,
            sampling=sampling,
        )

    async def _read(self, unread: dict[tuple[str, int], list[Outcome]]) -> None:
        from vrcli.reading import reader

        recorded, model = self._experiment.recorded, self._experiment.reader
        caller, own = self._caller(model), self._experiment.own_reader
        asked = [
            (self._samples.digest(text, nth), query, Draft(query.request))
            for (text, nth), outcomes in unread.items()
            for query in reader.queries(recorded.question, text, outcomes, own=own)
        ]

        async def ask(draft: Draft) -> None:
            request = draft.request
            draft.reply = await caller.call(request, lambda each: draft.log(request, each))

        def record(writer: Writer) -> None:
            for digest, query, draft in asked:
                for request, exchange in draft.exchanges:
                    writer.call(exchange, "read", recorded.number, model, request=request)
                if draft.reply:
                    values, call = query.parse(draft.reply), draft.exchanges[-1][1].id
                    writer.session.readings += [
                        Reading(
                            reply=digest, outcome=each, reader=model, value=values[each], call=call
                        )
                        for each in query.specs
                    ]

        await self._finish([self._start(ask(draft)) for _, _, draft in asked], record)

    def _caller(self, model: str) -> Caller:
        if model not in self._callers:
            self._callers[model] = self._runner.caller(model)
            self._runner.waves[model].recall(self._experiment.recorded.session.calls)
            if self._main._first:
                self._main._first()
                self._main._first = None
        return self._callers[model]

    def _start(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def counted() -> None:
            try:
                await call
            except CapReached as cap:
                self._main.cap = cap
            except Halted:
                return
            else:
                self._main._done += 1
                self._watch.sampled(self._main._done, self._main._wanted)

        self._main._wanted += 1
        return asyncio.create_task(counted())

    async def _finish(
        self, tasks: list[asyncio.Task[None]], record: Callable[[Writer], None]
    ) -> None:
        """Wait for a wave, and keep what came back however it ends."""
        self._watch.sampled(self._main._done, self._main._wanted)
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            await self._wind_down(tasks)
            raise
        finally:
            addition = new_session()
            addition.id = self._experiment.recorded.session.id
            record(Writer(addition))
            failures = [task.exception() for task in tasks if task.done() and not task.cancelled()]
            if addition.calls:
                self._samples.add(addition)
                # The command's last write takes these too, and reports a disk that still refuses.
                with suppress(DiskError):
                    await asyncio.to_thread(self._save, addition)
        if failure := next(filter(None, failures), None):
            raise failure

    async def _wind_down(self, tasks: list[asyncio.Task[None]]) -> None:
        """Calls in flight are paid for, so wait as long as one has been known to take."""
        for caller in self._callers.values():
            caller.halt()
        self._watch.notice("Keeping the calls already sent. Press Ctrl-C again to abandon them.")
        sessions = (self._experiment.recorded.session, *self._samples.bought)
        seen = [call.ms or 0 for each in sessions for call in each.calls if not call.error]
        try:
            await asyncio.wait(tasks, timeout=max(LEAST_GRACE, 2 * max(seen, default=0) / 1000))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
