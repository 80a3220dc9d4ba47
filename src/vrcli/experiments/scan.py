"""`scan`: prove many conversations, or try an edit on them, under one budget."""

import asyncio
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Unpack, cast

from vrcli import wording
from vrcli.errors import ProviderError, UsageError, VrError
from vrcli.experiments.claim_by_claim import NoClaim
from vrcli.experiments.compare import measure
from vrcli.experiments.experiment import TurnPlan
from vrcli.experiments.fixes import NewText, changes_nothing, fix_notes, read_fix, shows
from vrcli.experiments.job import (
    ROOM,
    ExperimentOptions,
    Spent,
    caps_of,
    estimate,
    job_at,
    prices_of_a_call,
    untestable,
    warn_of_cost,
)
from vrcli.experiments.lessons import Lessons
from vrcli.experiments.prove import MAX_CALLS
from vrcli.experiments.rerun import second_arm
from vrcli.experiments.runner import Purchase, Runner
from vrcli.experiments.samples import Samples
from vrcli.experiments.scan_plans import QUOTED, Proving, Trying
from vrcli.experiments.shards import parse_shard
from vrcli.experiments.tallies import (
    Scan,
    ScanEstimate,
    Scanned,
    ScanStatus,
    is_target,
    tally_edit,
    tally_sources,
)
from vrcli.experiments.verdict import MARGIN
from vrcli.files import claimed
from vrcli.inert import one_line
from vrcli.models.choice import normalise
from vrcli.models.interface import Model
from vrcli.models.prices import price
from vrcli.reading.outcomes import UNDECIDED, parse_outcome, typed_outcome
from vrcli.records import replace
from vrcli.results import Estimate, Ref, about
from vrcli.session.messages import Usage
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.store import State, Store, add_to_journal, edit
from vrcli.session.system_prompt import WouldLose
from vrcli.session.writer import merge
from vrcli.watcher import NoticesOnly, Watcher

CALLS_EACH = 100
"""The default cap, for each conversation. They share it, so one may take more than this."""
MOST_UNPRICED = 2000
"""The default cap on the whole scan, where `--max-cost` cannot apply."""
MOST_FAILURES = 5
"""After so many conversations in a row that the provider fails, the rest are not tried."""
MOST_NOTES = 8


class ScanOptions(ExperimentOptions, total=False):
    """The options of `scan`. Each is the command-line flag of the same name."""

    decision: str | None
    shard: str | None
    without: str | Iterable[str]
    replace: Mapping[str, NewText] | None
    system: NewText | None
    against: str | Model | None


def scan(turns: Ref | Iterable[Ref] = None, **options: Unpack[ScanOptions]) -> Scan:
    """Prove the last turn of each session, by default of all, and count the causes by name.

    `decision` keeps the conversations with that outcome, and `shard`, as in "2/4", takes a share.
    With `without`, `replace`, `system` or `against`, that edit is tried on each instead, and
    `decision` says which it should mend. The same call again resumes, and pays for nothing twice.
    """
    scanner = _Scanner(turns, options, dry_run=False)
    scanner.say_the_cost()
    reader = options.get("reader")
    rules = isinstance(reader, str) and reader.strip().lower() == "rules"
    given = [options.get("model"), options.get("against"), None if rules else reader]
    runner = Runner(scanner.caps, scanner.watch, given)
    runner.wait(scanner.run(runner))
    result = scanner.result(runner)
    if failure := runner.unsaved or scanner.failure:
        kept = "The scan stopped there. Its last calls may be lost"
        kept = kept if runner.unsaved else "What was bought is saved"
        failure.args = (f"{failure} {kept}, and the same command resumes.",)
        failure.result = result
        raise failure
    return result


def estimate_scan(
    turns: Ref | Iterable[Ref] = None, **options: Unpack[ScanOptions]
) -> ScanEstimate:
    """The calls and cost that `scan` would spend on a steady model. Sends nothing."""
    return _Scanner(turns, options, dry_run=True).estimate()


class _ReadOnce(Store):
    """A folder whose state is read once, since that grows with the number of sessions."""

    @cached_property
    def _read(self) -> State:
        return super().state()

    @cached_property
    def _names(self) -> list[str]:
        return super().names()

    def state(self) -> State:
        return self._read

    def names(self) -> list[str]:
        return self._names


class _LeftOut(Exception):
    """A conversation is not tested. With no status it has another decision, and is not listed."""

    def __init__(self, status: ScanStatus | None, reason: str = "") -> None:
        self.status, self.reason = status, reason


class _Scanner:
    """One scan. Making it looks over every session, and holds on to none."""

    def __init__(self, turns: Ref | Iterable[Ref], options: ScanOptions, *, dry_run: bool) -> None:
        given: dict[str, Any] = dict(options)
        self._decision = (given.pop("decision", None) or "").strip() or None
        self._shard, without = given.pop("shard", None), given.pop("without", None) or ()
        self._without = (without,) if isinstance(without, str) else tuple(without)
        self._fix = read_fix(*(given.pop(key, None) for key in ("replace", "system", "against")))
        self._edits = bool(self._fix or self._without)
        self._options, self._dry_run = cast(ExperimentOptions, given), dry_run
        _check(self._options)
        self.watch = options.get("watch") or Watcher()
        listed = [turns] if isinstance(turns, Ref | Path) else list(turns)
        named = [str(each) for each in listed if each is not None]
        self._store = _ReadOnce(store_for(next(iter(listed), None), options.get("sessions")).folder)
        self._named = bool(named)
        refs = named or self._store.names()
        self._refs = refs if self._shard is None else sorted(set(refs))[parse_shard(self._shard)]
        self._lessons, self._notes, self._decisions = Lessons(), Counter[str](), Counter[str]()
        self._rows: dict[int, Scanned] = {}
        self._due: dict[int, Scanned] = {}
        self._prices: dict[str, float | None] = {}
        self._illustration, self._done, self._failures, self._read_calls = False, 0, 0, 0
        self._cap: Literal["calls", "cost"] | None = None
        self.failure: VrError | None = None
        self._look_over()
        most = max(MAX_CALLS, CALLS_EACH * len(self._due))
        self._unpriced = [model for model, each in self._prices.items() if each is None]
        self.caps = caps_of(self._options, min(most, MOST_UNPRICED) if self._unpriced else most)

    def _look_over(self) -> None:
        """Settle all that needs no model, and note what is due."""
        met: set[tuple[Path, int]] = set()
        imported: dict[tuple[str, int], str] = {}
        for place, ref in enumerate(self._refs):
            row = Scanned(session=ref, path="", turn=0, ref=ref, status="error")
            try:
                at = locate(self._store, ref)
                if (key := (at.path.resolve(), at.turn)) in met:
                    continue
                met.add(key)
                # A trace that was imported under two names is one witness.
                copy = (at.session.origin, at.turn)
                if copy[0] and not at.session.parent and copy in imported:
                    raise _LeftOut("skipped", f"It is another import of {imported[copy]}.")
                imported[copy] = at.name
                row = _blank(replace(at, prefix=at.prefix or f"{at.name}:"))
                spec = self._options.get("outcome") or row.outcome
                row = replace(row, outcome=spec, decision=self._recorded_decision(at))
                task = self._task(at, row)
                if isinstance(task, Proving) and (proof := task.saved()):
                    self._keep_to(proof.original)
                    self._rows[place] = task.row(row, proof)
                else:
                    self._due[place] = row
                    if not self._prices.keys() >= set(task.job.models):
                        self._prices |= prices_of_a_call(task.job)
                    if (reader := task.job.experiment.reader) and reader not in self._prices:
                        self._prices[reader] = price(reader, Usage())
                self._notes.update(at.recorded().turn.notes)
                if isinstance(task, Trying) and task.second.fix:
                    self._notes.update(fix_notes(task.job.experiment, task.second.fix))
                self._illustration |= task.job.experiment.recorded.illustration
            except WouldLose as error:
                raise WouldLose(f"{row.session}: {error}") from None
            except (_LeftOut, VrError) as error:
                self._leave_out(place, row, error)
        if not (self._due or any(row.status == "tested" for row in self._rows.values())):
            self._refuse()
        rows = [*self._due.values(), *self._rows.values()]
        unread = any(row.decision is None and row.outcome for row in self._due.values())
        if self._edits and not (unread or any(is_target(r.decision, self._decision) for r in rows)):
            self._decisions.update(row.decision or "none" for row in rows)
            self._refuse()

    def _recorded_decision(self, at: Located) -> str | None:
        """What rules read in the answer. None where they cannot, or there is no outcome."""
        recorded, spec = at.recorded(), self._options.get("outcome")
        if not (spec and recorded.reply):
            return recorded.turn.decision
        return parse_outcome(spec).read(recorded.reply, "end", recorded.answer)

    def _keep_to(self, decision: str | None) -> None:
        if not (self._edits or is_target(decision, self._decision)):
            self._decisions[decision or "none"] += 1
            raise _LeftOut(None)

    def _task(self, at: Located, row: Scanned) -> Proving | Trying:
        recorded, origin = at.recorded(), at.session.parent
        if not self._named and origin and at.turn <= origin.turn:
            raise _LeftOut("skipped", "It is a fork with no turn of its own.")
        if reason := untestable(at):
            raise _LeftOut("skipped", reason)
        if row.decision or not (self._options.get("outcome") or recorded.turn.outcome):
            self._keep_to(row.decision)
        if row.decision == UNDECIDED:
            raise _LeftOut("skipped", "Its answer decides nothing.")
        fix = self._fix.fitted(recorded, lenient=True) if self._fix else None
        fix = fix if fix and (fix.edits or fix.against) else None
        without = [name for name in self._without if shows(recorded, name)]
        if self._edits and not (fix or without):
            raise _LeftOut("untouched")
        if not (self._edits or recorded.consulted or len(recorded.request.messages) > 1):
            raise _LeftOut("skipped", "It has no source.")
        job = job_at(
            self._store, at, self._options, MARGIN, lambda _: MAX_CALLS, free=self._dry_run
        )
        if not self._edits:
            if not job.experiment.passages.sentences:
                raise _LeftOut("skipped", "It has no source.")
            return Proving(job, self._lessons)
        if fix and not without and changes_nothing(job.experiment, fix):
            raise _LeftOut("untouched")
        job = job._replace(against=self._fix.against if self._fix else None)
        return Trying(job, second_arm(job.experiment, without, fix))

    def _leave_out(self, place: int, row: Scanned, error: _LeftOut | VrError) -> None:
        if isinstance(error, VrError):
            error = _LeftOut("skipped" if isinstance(error, NoClaim) else "error", str(error))
        if error.status:
            self._rows[place] = replace(row, status=error.status, reason=error.reason)

    def _refuse(self) -> None:
        """Say why there is nothing to test. One shard of several may well be empty."""
        rows = list(self._rows.values())
        faulty = next((row for row in rows if row.status == "error"), None)
        if faulty and not self._due:
            raise UsageError(f"No conversation can be scanned. {faulty.session}: {faulty.reason}")
        if self._shard and (self._named or self._store.names()):
            return
        if self._decisions:
            had = [f"{one_line(said, 40)} ({n:,})" for said, n in self._decisions.most_common()]
            raise UsageError(
                f"No conversation has the decision {self._decision}. They have: "
                f"{wording.some(had, 8)}. Choose one, or say how to read them with --outcome."
            )
        if any(row.status == "untouched" for row in rows):
            raise UsageError(
                "The edit changes none of the conversations. Check its text, and name each source "
                "as `vr sources` shows it."
            )
        if rows:
            raise UsageError(f"No conversation can be scanned. {rows[0].session}: {rows[0].reason}")
        raise UsageError(
            f"There are no sessions in {self._store.folder}. Bring some in with `vr import FOLDER`."
        )

    def _plan(self, task: Proving | Trying, row: Scanned) -> TurnPlan[Any]:
        if task.job.experiment.outcome and row.decision is None:
            measurement = yield from measure(task.job.experiment)
            if measurement.withheld:
                return None
            if measurement.original in (None, UNDECIDED):
                raise _LeftOut("skipped", "The outcome reads nothing in its answer.")
            self._keep_to(measurement.original)
        return (yield from task.plan())

    def estimate(self) -> ScanEstimate:
        """Rehearse every conversation that is due."""
        each: list[Estimate] = []
        rows, decisions = dict(self._rows), Counter(self._decisions)
        for place, row in self._due.items():
            try:
                task = self._task(locate(self._store, row.ref), row)
                # A rehearsal proves nothing, so the scan must not learn from it.
                task = replace(task, lessons=Lessons()) if isinstance(task, Proving) else task
                known = replace(row, decision=row.decision or "unread")
                each.append(estimate(task.job, self._plan(task, known)))
            except (_LeftOut, VrError) as error:
                self._leave_out(place, row, error)
        left = [row for _, row in sorted(self._rows.items()) if row.status != "tested"]
        self._rows, self._decisions = rows, decisions
        priced = all(one.expected_cost is not None for one in each)
        room = sum(one.uncached_cost or 0.0 for one in each)
        return ScanEstimate(
            conversations=len(each) + sum(row.status == "tested" for row in rows.values()),
            left_out=left,
            models=list(self._prices),
            expected_calls=min(sum(one.expected_calls for one in each), self.caps.max_calls),
            max_calls=self.caps.max_calls,
            expected_cost=sum(one.expected_cost or 0.0 for one in each) if priced else None,
            max_cost=self.caps.max_cost if priced else None,
            uncached_cost=room if priced else None,
            cost_to_allow=math.ceil(100 * ROOM * room) / 100 if priced else None,
        )

    def say_the_cost(self) -> None:
        """Before anything is sent, say if the price is unknown or high."""
        if unpriced := self._unpriced:
            self.watch.notice(wording.unpriced(wording.listed(unpriced), self.caps.max_calls))
        elif any(self._prices.values()):
            warn_of_cost(self.estimate(), "scan", self.caps, self._options)

    async def run(self, runner: Runner) -> None:
        """Test what is due, a few conversations at a time, so that a cap leaves few half done."""
        due = iter(self._due.items())
        at_once = max(1, min(self.caps.concurrency // 2, self.caps.max_calls // MAX_CALLS))
        self.watch.scanned(0, len(self._due))
        workers = (self._work(runner, due) for _ in range(at_once))
        for ended in await asyncio.gather(*workers, return_exceptions=True):
            if ended:
                raise ended

    async def _work(self, runner: Runner, due: Iterator[tuple[int, Scanned]]) -> None:
        for place, row in due:
            try:
                if self._failures >= MOST_FAILURES:
                    raise _LeftOut("unfinished", "It was not tried, as others kept failing.")
                if runner.unsaved:
                    raise _LeftOut("unfinished", "It was not tried, as a write had failed.")
                with runner.saving():
                    self._rows[place] = await self._in_turn(runner, row)
            except (_LeftOut, VrError) as error:
                self._leave_out(place, row, error)
                if isinstance(error, ProviderError):
                    self._failures += 1
                    self.failure = self.failure or error
            self._done += 1
            self.watch.scanned(self._done, len(self._due))
            await asyncio.sleep(0)  # Saved samples need no waiting, and Ctrl-C must get through.

    async def _in_turn(self, runner: Runner, row: Scanned) -> Scanned:
        """Test a conversation once no other scan is, and so on the samples that it bought."""
        while True:
            with claimed(Path(row.path)) as ours:
                if ours:
                    return await self._test(runner, row)
            await asyncio.sleep(0.05)

    async def _test(self, runner: Runner, row: Scanned) -> Scanned:
        task: Any = self._task(at := locate(self._store, row.ref), row)
        if isinstance(task, Proving) and (proof := task.saved()):
            self._keep_to(proof.original)
            return task.row(row, proof)
        if row is next(iter(self._due.values())):
            with edit(at.path, at.session.id):
                pass  # A disk that is full already is found before anything is bought.
        samples = Samples(task.job.experiment)
        save = runner.saving()(partial(add_to_journal, at.path))
        feature: Any = "rerun" if self._edits else "prove"
        purchase = Purchase(runner, samples, feature, save, watch=NoticesOnly(self.watch))
        finished = False
        try:
            concluded = await purchase.run(self._plan(task, row))
            finished = not purchase.cap
        finally:
            # Ctrl-C or a full disk may have kept the last wave out of the journal.
            if samples.bought and not finished:
                with suppress(VrError), edit(at.path, at.session.id) as session:
                    merge(session, samples.bought)
            calls = [call for each in samples.bought for call in each.calls]
            self._read_calls += (read := sum(call.feature == "read" for call in calls))
        row = replace(row, model_calls=len(calls))
        if purchase.cap and runner.unsaved:
            return replace(row, status="unfinished", reason="A failed write stopped it.")
        if purchase.cap:
            self._cap = cap = purchase.cap.cap
            return replace(row, status="unfinished", reason=f"--max-{cap} stopped it.")

        def keep() -> object:
            with edit(at.path, at.session.id) as session:
                merge(session, samples.bought)
                return task.keep(concluded, Spent(len(calls), read, 0, None, None), session)

        tested: Scanned = task.row(row, await asyncio.to_thread(keep))
        if calls and self._failures < MOST_FAILURES:
            self._failures = 0
        return tested

    def result(self, runner: Runner) -> Scan:
        """Count it all up. A failure stands only if it stopped the scan, or left it empty."""
        rows = [row for _, row in sorted(self._rows.items())]
        if self._failures < MOST_FAILURES and any(row.status == "tested" for row in rows):
            self.failure = None
        fix = self._fix.fix if self._fix else None
        return Scan(
            sources=tally_sources(rows),
            edit=tally_edit(rows, self._decision, self._without, fix) if self._edits else None,
            counts=dict(Counter(r.finding or r.verdict or r.status for r in rows).most_common()),
            decision=self._decision,
            other_decisions=self._decisions.total(),
            shard=self._shard,
            illustration=self._illustration,
            notes=dict(self._notes.most_common(MOST_NOTES)),
            cap=self._cap,
            model_calls=runner.budget.calls,
            reader_calls=self._read_calls,
            fetches=runner.fetches,
            cost=runner.budget.cost,
            sessions=rows,
        )


def _check(options: ExperimentOptions) -> None:
    """Refuse a bad option once, and not for each conversation."""
    caps_of(options, MAX_CALLS)
    if options.get("replan"):
        raise UsageError("A scan does not replan. Use `vr why --prove --replan` on one turn.")
    if spec := options.get("outcome"):
        typed_outcome(spec)
    if model := options.get("model"):
        normalise(model)


def _blank(at: Located) -> Scanned:
    recorded = at.recorded()
    question = one_line(recorded.question, QUOTED)
    return Scanned(**about(at), status="tested", question=question, outcome=recorded.turn.outcome)
