"""`check --record`: buy what cases lack, side by side and under one budget."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vrcli.checks.cases import Checker
from vrcli.checks.expectations import expect
from vrcli.checks.inputs import versions
from vrcli.checks.results import CaseResult, Due
from vrcli.checks.suite import Case
from vrcli.checks.watch import readings, step_name
from vrcli.desks.frozen import RecordedResults
from vrcli.desks.turn import AskOptions, DeskTurn, require_rules
from vrcli.errors import DiskError, UsageError, VrError
from vrcli.experiments.compare import SPOTLESS, measure
from vrcli.experiments.rerun import rerun_record
from vrcli.experiments.runner import Purchase, Runner, Untried
from vrcli.experiments.samples import Samples
from vrcli.experiments.verdict import rule_for
from vrcli.models import consent, prices
from vrcli.models.budget import CapReached
from vrcli.models.providers import provider_of
from vrcli.records import replace
from vrcli.session.schema import CaseRecord, Session
from vrcli.session.store import save_to_commit
from vrcli.session.turn import last_turn
from vrcli.session.writer import copy_of, merge, new_session
from vrcli.watcher import NoticesOnly

CASES_AT_ONCE = 16
"""Few enough that a cap leaves most of the cases that it reached finished."""
READINGS = 3
"""What `grounded` takes where the sources say every claim."""


class Recorder:
    """Records cases: their turns, and the samples that their expectations need."""

    def __init__(self, checker: Checker, runner: Runner, *, afresh: bool, refetch: bool) -> None:
        self._checker, self._runner, self._watch = checker, runner, runner.watch
        self._afresh, self._refetch = afresh, refetch
        self._live: dict[str, Path] = {}
        """By case, where its command's live calls are, until it has saved them."""

    def record(self, due: dict[Case, CaseResult]) -> dict[Case, CaseResult]:
        """Take some cases with their results as they stand, and give their new results."""
        runner, results = self._runner, dict[Case, CaseResult]()
        models = {case: self.model(case) for case in due}
        if due:
            self._watch.recorded(0, len(due))
        readers = [consent.for_reader(case.reader or "rules", "") for case in due]
        for model in dict.fromkeys(filter(None, [*models.values(), *readers])):
            runner.caller(model)  # a missing key stops the run before any call
        with suppress(DiskError), runner.saving():
            self._run_commands(due)

        async def work(case: Case) -> int:
            calls = runner.budget.calls
            try:
                results[case] = await self._record(case, due[case], models[case])
            except CapReached as cap:
                results[case] = self._checker.result(case, "stale", self._stopped(cap))
            return runner.budget.calls - calls

        def ended(case: Case, error: VrError | None) -> None:
            if isinstance(error, Untried):
                results[case] = self._checker.result(case, "stale", f"{error} {runner.stopped}")
            elif error:
                results[case] = self._checker.result(case, "error", str(error))
            self._watch.recorded(len(results), len(due))

        runner.wait(runner.each(due, work, ended, max(CASES_AT_ONCE, runner.caps.concurrency // 2)))
        return results

    def due(self, case: Case) -> Due:
        """What recording a case would take. Nothing is sent."""
        checker, model, redone = self._checker, self.model(case), self._is_redone(case)
        known = checker.transcript(case) if case.transcript and redone else checker.recording(case)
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

    def _run_commands(self, cases: Iterable[Case]) -> None:
        """One at a time and before any sample, as they may share files and cannot share a cap."""
        for case in cases:
            if case.command and self._is_redone(case):
                self._live[case.name] = self._checker.commands.unsaved(case)
                self._checker.commands.run_live(case, self._runner.budget, self._watch.notice)

    def _is_redone(self, case: Case) -> bool:
        refetched = self._refetch and self._checker.fetched(case)
        return self._afresh or refetched or not self._checker.stands(case)

    def model(self, case: Case) -> str:
        """The suite is the user's choice of model. A transcript's stamp is not."""
        if case.command and not case.model:
            raise UsageError(
                f"Case {case.name!r} names no model to draw its samples from. Add the one that "
                'its command calls, as in model = "openai:ID" or "compatible:ID".'
            )
        if case.desk:
            try:
                require_rules(self._checker.inputs.desk(case), case.model)
            except UsageError:
                raise UsageError(
                    f"The sample model has no rules for {case.desk}. "
                    f'Give case {case.name!r} a model, as in model = "anthropic".'
                ) from None
        if case.model:
            return case.model
        stamp = self._checker.transcript(case).turns[-1].model
        if consent.is_allowed(stamp):
            return stamp
        raise UsageError(
            f"Case {case.name!r} names no model, and a transcript cannot choose one for you. "
            f'Add model = "{stamp if ":" in stamp else "PROVIDER:ID"}" to it.'
        )

    def _stopped(self, cap: CapReached) -> str:
        if self._runner.unsaved:
            return f"a failed write stopped its recording: {self._runner.unsaved}"
        return f"--max-{cap.cap} stopped its recording"

    async def _record(self, case: Case, before: CaseResult, model: str) -> CaseResult:
        session = await self._turn(case, before, model)
        experiment = self._checker.experiment(case, session)
        latest = copy_of(session)

        def save(addition: Session) -> None:
            merge(latest, [addition])
            self._save(case, latest)

        quiet = NoticesOnly(self._watch)
        purchase = Purchase(self._runner, Samples(experiment), "check", save, watch=quiet)
        # The turn is paid for, so it is kept even if an expectation turns out to be misspelt.
        self._save(case, latest)
        self._release(case)
        judged = await purchase.run(expect(case, self._checker.desk(case), experiment))
        cap = purchase.cap
        if replies := self._checker.watched(case, experiment):
            for _, each in readings(self._checker.experiment(case, latest), replies):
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
        result = self._checker.conclude(case, self._checker.experiment(case, latest), judged)
        return replace(result, recorded=True, reasons=(self._stopped(cap),) if cap else ())

    def _release(self, case: Case) -> None:
        """Drop a command's live calls once all its cases have them, so no later run reuses them."""
        if case.name in self._live:
            path = self._live.pop(case.name)
            if path not in self._live.values():
                path.unlink(missing_ok=True)

    async def _turn(self, case: Case, before: CaseResult, model: str) -> Session:
        """The recorded turn if it still stands, so that only what is missing is bought."""
        checker, budget = self._checker, self._runner.budget
        inputs, old = checker.inputs.of(case), checker.recording(case)
        kept = old.case if old and old.case else CaseRecord(inputs={})
        if old and not self._is_redone(case):
            session = old
            session.case = replace(kept, inputs=inputs)
        else:
            if not case.command and budget.calls >= budget.max_calls:
                raise CapReached("calls")
            desk = checker.desk(case)
            session = new_session(desk.name) if desk else checker.transcript(case)
            if case.command:
                checker.commands.write_tape(case)
                inputs = checker.inputs.of(case)
            session.case = CaseRecord(inputs=inputs, was=_was(before, kept))
        if len(session.turns) < len(case.questions):
            sources = versions(checker.inputs.desk(case), inputs, case.offline)
            earlier = None if self._refetch else old
            await self._ask(
                case, session, model, RecordedResults(sources, earlier, session.case.fetched)
            )
        self._note_how_it_is_read(case, session, model, old)
        return session

    def _note_how_it_is_read(
        self, case: Case, session: Session, model: str, old: Session | None
    ) -> None:
        """Record the turn's outcome, its reader and which step it is."""
        assert session.case  # `_turn` has set it
        checker, kept = self._checker, old.case if old and old.case else CaseRecord(inputs={})
        if case.transcript and not case.outcome:
            outcome = checker.transcript(case).turns[-1].outcome
            session.turns[-1] = replace(session.turns[-1], outcome=outcome)
        read = checker.experiment(case, session)
        # A pinned turn keeps the step that it was first recorded as, until the suite moves it.
        first = old if kept.inputs.get("settings") == session.case.inputs["settings"] else None
        step = (first and kept.step) or step_name(case, last_turn(first or session))
        spec = read.outcome.spec if read.outcome else None
        session.turns[-1] = replace(session.turns[-1], outcome=spec)
        session.case = replace(
            session.case,
            controlled=True,
            reader=consent.for_reader(case.reader or None, model),
            step=(case.step or step) if case.turn else "",
        )

    async def _ask(self, case: Case, session: Session, model: str, frozen: RecordedResults) -> None:
        """Ask the questions that the session lacks. If it is stopped, keep those it has."""
        desk = self._checker.inputs.desk(case)
        options = AskOptions(
            consult=case.consult,
            outcome=case.outcome,
            offline=case.offline,
            max_requests=case.max_requests,
            timeout=self._runner.caps.timeout,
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
            save_to_commit(self._checker.suite.recording(case), session)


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
