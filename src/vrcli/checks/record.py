"""`check --record`: buy what cases lack, side by side and under one budget."""

import asyncio
from collections import Counter
from contextlib import suppress
from pathlib import Path

from vrcli.checks.cases import Examiner
from vrcli.checks.expectations import expect
from vrcli.checks.inputs import versions
from vrcli.checks.results import CaseResult, Due
from vrcli.checks.suite import Case
from vrcli.checks.watch import readings, step_name
from vrcli.desks.frozen import Frozen
from vrcli.desks.turn import AskOptions, DeskTurn, require_rules
from vrcli.errors import DiskError, ProviderError, UsageError, VrError
from vrcli.experiments.compare import SPOTLESS, measure
from vrcli.experiments.rerun import rerun_record
from vrcli.experiments.runner import Purchase, Runner
from vrcli.experiments.samples import Samples
from vrcli.experiments.verdict import rule_for
from vrcli.models import consent, prices
from vrcli.models.budget import CapReached
from vrcli.models.consent import Caps
from vrcli.models.providers import provider_of
from vrcli.records import replace
from vrcli.session.schema import CaseRecord, Session
from vrcli.session.store import save_to_commit
from vrcli.session.turn import last_turn
from vrcli.session.writer import copy_of, merge, new_session
from vrcli.watcher import NoticesOnly, Watcher

CASES_AT_ONCE = 16
"""Few enough that a cap leaves most of the cases that it reached finished."""
READINGS = 3
"""What `grounded` takes where the sources say every claim."""
_OUTAGES = ("auth", "rate_limit", "overloaded", "connection")


class Recorder:
    """Records cases: their turns, and the samples that their expectations need."""

    def __init__(
        self, examiner: Examiner, caps: Caps, watch: Watcher, *, afresh: bool, refetch: bool
    ) -> None:
        self._examiner, self._caps, self._watch = examiner, caps, watch
        self._afresh, self._refetch = afresh, refetch
        self._runner = Runner(caps, watch)
        self._done = 0
        self._live: dict[str, Path] = {}
        """By case, where its command's live calls are, until it has saved them."""
        self.budget = self._runner.budget
        self.fetches = 0
        self.failure: VrError | None = None
        """The first failure of a provider or the disk."""

    def record(self, due: list[tuple[Case, CaseResult]]) -> list[CaseResult]:
        """Takes each case with its result as it stands."""
        models = [self.model(case) for case, _ in due]
        if due:
            self._watch.recorded(0, len(due))
        readers = [consent.for_reader(case.reader or "rules", "") for case, _ in due]
        for model in dict.fromkeys(filter(None, [*models, *readers])):
            self._runner.caller(model)  # a missing key stops the run before any call
        with suppress(DiskError), self._runner.saving():
            self._run_commands([case for case, _ in due])
        results = self._runner.wait(self._all(due, models))
        self.failure = self._runner.unsaved or self.failure
        self.fetches = self._runner.fetches
        return results

    def due(self, case: Case) -> Due:
        """What recording a case would take. Nothing is sent."""
        examiner, model, redone = self._examiner, self.model(case), self._is_redone(case)
        known = (
            examiner.transcript(case) if case.transcript and redone else examiner.recording(case)
        )
        made = Counter(call.feature == "check" for call in known.calls) if known else Counter()
        samples = max(1, _steady_samples(case, model) - (0 if redone else made[True]))
        asking = made[False] or len(case.questions) * (1 if case.consult == "all" else 2)
        calls = samples + (asking if redone and not case.transcript else 0)
        request = last_turn(known).request if known else None
        each = prices.price(model, prices.estimate(model, request)) if request else None
        return Due(
            name=case.name,
            model=model,
            command=case.command if redone else (),
            expected_calls=calls,
            expected_cost=None if each is None else each * calls,
        )

    def _run_commands(self, cases: list[Case]) -> None:
        """One at a time and before any sample, as they may share files and cannot share a cap."""
        for case in cases:
            if case.command and self._is_redone(case):
                self._live[case.name] = self._examiner.commands.unsaved(case)
                self._examiner.commands.run_live(case, self.budget, self._watch.notice)

    def _is_redone(self, case: Case) -> bool:
        refetched = self._refetch and self._examiner.fetched(case)
        return self._afresh or refetched or not self._examiner.stands(case)

    def model(self, case: Case) -> str:
        """The suite is the user's choice of model. A transcript's stamp is not."""
        if case.command and not case.model:
            raise UsageError(
                f"Case {case.name!r} names no model to draw its samples from. Add the one that "
                'its command calls, as in model = "openai:ID" or "compatible:ID".'
            )
        if case.desk:
            try:
                require_rules(self._examiner.basis.desk(case), case.model)
            except UsageError:
                raise UsageError(
                    f"The sample model has no rules for {case.desk}. "
                    f'Give case {case.name!r} a model, as in model = "anthropic".'
                ) from None
        if case.model:
            return case.model
        stamp = self._examiner.transcript(case).turns[-1].model
        if consent.is_allowed(stamp):
            return stamp
        raise UsageError(
            f"Case {case.name!r} names no model, and a transcript cannot choose one for you. "
            f'Add model = "{stamp if ":" in stamp else "PROVIDER:ID"}" to it.'
        )

    async def _all(self, due: list[tuple[Case, CaseResult]], models: list[str]) -> list[CaseResult]:
        slots = asyncio.Semaphore(max(CASES_AT_ONCE, self._caps.concurrency // 2))

        async def one(case: Case, before: CaseResult, model: str) -> CaseResult:
            async with slots:
                result = await self._attempt(case, before, model)
            self._done += 1
            self._watch.recorded(self._done, len(due))
            return result

        async with asyncio.TaskGroup() as group:
            work = zip(due, models, strict=True)
            tasks = [group.create_task(one(*each, model)) for each, model in work]
        return [task.result() for task in tasks]

    async def _attempt(self, case: Case, before: CaseResult, model: str) -> CaseResult:
        examiner = self._examiner
        try:
            # A provider that is down would only be hammered; one bad reply is that case's own.
            if isinstance(self.failure, ProviderError) and self.failure.kind in _OUTAGES:
                return examiner.result(case, "stale", "it was not recorded, as the provider failed")
            if self._runner.unsaved:
                raise CapReached("calls")
            with self._runner.saving():
                return await self._record(case, before, model)
        except CapReached as cap:
            return examiner.result(case, "stale", self._stopped(cap))
        except VrError as error:
            if not isinstance(error, UsageError):
                self.failure = self.failure or error
            return examiner.result(case, "error", str(error))

    def _stopped(self, cap: CapReached) -> str:
        if self._runner.unsaved:
            return f"a failed write stopped its recording: {self._runner.unsaved}"
        return f"--max-{cap.cap} stopped its recording"

    async def _record(self, case: Case, before: CaseResult, model: str) -> CaseResult:
        session = await self._turn(case, before, model)
        experiment = self._examiner.experiment(case, session)
        latest = copy_of(session)

        def save(addition: Session) -> None:
            merge(latest, [addition])
            self._save(case, latest)

        quiet = NoticesOnly(self._watch)
        purchase = Purchase(self._runner, Samples(experiment), "check", save, watch=quiet)
        # The turn is paid for, so it is kept even if an expectation turns out to be misspelt.
        self._save(case, latest)
        self._release(case)
        judged = await purchase.run(expect(case, self._examiner.desk(case), experiment))
        cap = purchase.cap
        if replies := self._examiner.watched(case, experiment):
            for _, each in readings(self._examiner.experiment(case, latest), replies):
                if each:
                    samples = Samples(each)
                    purchase = Purchase(self._runner, samples, "check", save, watch=quiet)
                    await purchase.run(measure(each))
                    cap = cap or purchase.cap
        latest.reruns = [
            rerun_record(each.comparison, each.names, case.margin)
            for each in judged.met
            if each.comparison
        ]
        latest.turns[-1] = replace(latest.turns[-1], decision=judged.decision)
        latest.latest = "turn"
        self._save(case, latest)
        result = self._examiner.conclude(case, self._examiner.experiment(case, latest), judged)
        return replace(result, recorded=True, reasons=(self._stopped(cap),) if cap else ())

    def _release(self, case: Case) -> None:
        """Drop a command's live calls once all its cases have them, so no later run reuses them."""
        if case.name in self._live:
            path = self._live.pop(case.name)
            if path not in self._live.values():
                path.unlink(missing_ok=True)

    async def _turn(self, case: Case, before: CaseResult, model: str) -> Session:
        """The recorded turn if it still stands, so that only what is missing is bought."""
        examiner = self._examiner
        inputs, old = examiner.basis.inputs(case), examiner.recording(case)
        kept = old.case if old and old.case else CaseRecord(inputs={})
        if old and not self._is_redone(case):
            session = old
            session.case = replace(kept, inputs=inputs)
        else:
            if not case.command and self.budget.calls >= self.budget.max_calls:
                raise CapReached("calls")
            desk = examiner.desk(case)
            session = new_session(desk.name) if desk else examiner.transcript(case)
            if case.command:
                examiner.commands.write_tape(case)
                inputs = examiner.basis.inputs(case)
            session.case = CaseRecord(inputs=inputs, was=_was(before, kept))
        if len(session.turns) < len(case.questions):
            sources = versions(examiner.basis.desk(case), inputs, case.offline)
            earlier = None if self._refetch else old
            await self._ask(case, session, model, Frozen(sources, earlier, session.case.fetched))
        if case.transcript and not case.outcome:
            outcome = examiner.transcript(case).turns[-1].outcome
            session.turns[-1] = replace(session.turns[-1], outcome=outcome)
        read = examiner.experiment(case, session)
        # A pinned turn keeps the step that it was first recorded as, until the suite moves it.
        first = old if old and kept.inputs.get("settings") == inputs["settings"] else None
        step = (first and kept.step) or step_name(case, last_turn(first or session))
        spec = read.outcome.spec if read.outcome else None
        session.turns[-1] = replace(session.turns[-1], outcome=spec)
        session.case = replace(
            session.case,
            controlled=True,
            reader=consent.for_reader(case.reader or None, model),
            step=(case.step or step) if case.turn else "",
        )
        return session

    async def _ask(self, case: Case, session: Session, model: str, frozen: Frozen) -> None:
        """Ask the questions that the session lacks. If it is stopped, keep those it has."""
        desk = self._examiner.basis.desk(case)
        options = AskOptions(
            consult=case.consult,
            outcome=case.outcome,
            offline=case.offline,
            max_requests=case.max_requests,
            timeout=self._caps.timeout,
            max_tokens=case.max_tokens,
        )
        watch, shared = NoticesOnly(self._watch), self._runner.caller(model)
        try:
            for question in case.questions[len(session.turns) :]:
                frozen.turn = len(session.turns) + 1
                subject = "" if session.turns else case.subject
                turn = DeskTurn(
                    desk,
                    session,
                    question,
                    subject,
                    case.model,
                    options,
                    watch,
                    caller=shared,
                    frozen=frozen,
                )
                await turn.take()
                turn.write(session)
        except BaseException:
            if session.turns:
                self._save(case, session)
            raise
        if session.turns[-1].status == "clarify":
            raise UsageError("The desk asked which subject is meant. Give the case a `subject`.")

    def _save(self, case: Case, session: Session) -> None:
        with self._runner.saving():
            save_to_commit(self._examiner.suite.recording(case), session)


def _steady_samples(case: Case, model: str) -> int:
    """What a model that never varies needs: the first look shows a change, and a later one none."""
    rule = rule_for(case.margin)
    to_hold = next((n for n in rule.looks if rule.held(n, n, n)), rule.looks[-1])
    changes, holds = len(case.sets("depends_on")), len([*case.sets("independent_of"), *case.labels])
    control = SPOTLESS if changes and provider_of(model).is_ai else 0
    baseline = to_hold if holds else rule.looks[0]
    return baseline + changes * rule.looks[0] + holds * to_hold + control + READINGS * case.grounded


def _was(before: CaseResult, kept: CaseRecord) -> str:
    """Kept with the new recording, so that a failure is not retried away unnoticed."""
    if before.status in ("failed", "inconclusive"):
        return f"It was {before.status} until it was recorded again: {before.problems[0]}."
    return kept.was if before.unfinished and not before.reasons else ""
