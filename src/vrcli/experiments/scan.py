"""`scan`: find what drives many conversations, or try an edit on them, under one budget."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Unpack, cast

from vrcli import wording
from vrcli.errors import UsageError, VrError
from vrcli.experiments.claim_by_claim import NoClaim
from vrcli.experiments.experiment import TurnPlan, Want
from vrcli.experiments.fixes import NewText, changes_nothing, fix_notes, read_fix, shows
from vrcli.experiments.job import (
    ExperimentOptions,
    Job,
    buy,
    caps_of,
    estimate,
    in_turn,
    job_at,
    keep,
    prices_of_a_call,
    runner_for,
    untestable,
    warn_of_cost,
)
from vrcli.experiments.passages import Passages
from vrcli.experiments.plan import Miss
from vrcli.experiments.pool import Candidate, Pool
from vrcli.experiments.prove import MAX_CALLS
from vrcli.experiments.rerun import SecondArm, second_arm
from vrcli.experiments.runner import Runner, Untried
from vrcli.experiments.samples import Samples
from vrcli.experiments.scan_choice import Selection, is_target
from vrcli.experiments.scan_names import documents_of
from vrcli.experiments.scan_plans import (
    QUOTED,
    EarlierCauses,
    Exemplifying,
    Pairing,
    Proving,
    Rating,
    Task,
    Trying,
)
from vrcli.experiments.scan_quote import PoolQuote, in_all
from vrcli.experiments.shards import parse_shard
from vrcli.experiments.tallies import (
    Scan,
    ScanEstimate,
    Scanned,
    ScanStatus,
    tally_edit,
    tally_sources,
)
from vrcli.experiments.verdict import MARGIN
from vrcli.inert import one_line
from vrcli.models import prices
from vrcli.models.choice import normalise
from vrcli.models.interface import Model
from vrcli.reading.outcomes import UNDECIDED, parse_outcome
from vrcli.records import replace
from vrcli.results import Ref, about
from vrcli.session.edits import Editor
from vrcli.session.messages import Usage
from vrcli.session.refs import Located, is_numbered, locate, store_for
from vrcli.session.store import State, Store, edit
from vrcli.session.system_prompt import WouldLose
from vrcli.watcher import NoticesOnly, Watcher

CALLS_EACH, POOLED_CALLS_EACH = 100, 20
"""The default cap, for each conversation. They share it, so one may take more than this."""
LEAST_POOLED_CALLS = 600
MOST_UNPRICED = 2000
"""The default cap on the whole scan, where `--max-cost` cannot apply."""
RATED, LEAST_RATED = 3, 20
"""A pooled edit's samples of each arm: so many a conversation, or at least so many in all."""
MOST_NOTES = 8
NO_SOURCE = "It has no source or rule that could be left out."

MakeTask = Callable[[int, Job], Task]


class ScanOptions(ExperimentOptions, total=False):
    """The options of `scan`. Each is the command-line flag of the same name."""

    decision: str | None
    about: str | None
    where: str | Iterable[str] | None
    each: bool
    shard: str | None
    without: str | Iterable[str]
    replace: Mapping[str, NewText] | None
    system: NewText | None
    against: str | Model | None


def scan(turns: Ref | Iterable[Ref] = None, **options: Unpack[ScanOptions]) -> Scan:
    """Find the documents and rules that drive some sessions' answers, by default those of all.

    `where` chooses conversations by a score or tag, `decision` by their outcome or a tool that they
    called, and `about` by a text in a call or reply. The evidence is pooled, unless `each` asks
    for a proof of every one. With `without`, `replace`, `system` or `against`, that edit is tried
    instead. The same call again resumes, and pays for nothing twice.
    """
    scanner = _Scanner(turns, options, dry_run=False)
    scanner.say_the_cost()
    runner = runner_for(scanner.caps, scanner.options, options.get("against"))
    runner.wait(scanner.run(runner))
    result = scanner.result(runner)
    tested = any(row.status == "tested" for row in result.sessions)
    if failure := runner.stopped or (None if tested else runner.failure):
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


class _LeftOut(VrError):
    """A conversation is not tested. With no status it was not chosen, and is not listed."""

    def __init__(self, status: ScanStatus | None, reason: str = "") -> None:
        super().__init__(reason)
        self.status = status


class _Scanner:
    """One scan. Making it looks over every session, and holds on to none."""

    def __init__(self, turns: Ref | Iterable[Ref], options: ScanOptions, *, dry_run: bool) -> None:
        given: dict[str, Any] = dict(options)
        choice = [given.pop(key, None) for key in ("decision", "about", "where")]
        self._selection = Selection(choice[0], choice[1], choice[2], given.get("outcome"))
        self._each, self._shard = given.pop("each", False), given.pop("shard", None)
        without = given.pop("without", None) or ()
        self._without = (without,) if isinstance(without, str) else tuple(without)
        self._fix = read_fix(*(given.pop(key, None) for key in ("replace", "system", "against")))
        self._edits = bool(self._fix or self._without)
        replaced = self._fix.fix.replaced if self._fix else ()
        self._unmet = [*self._without, *(each.source for each in replaced)]
        self._pool = None if self._each or self._edits else Pool()
        self.options, self._dry_run = cast(ExperimentOptions, given), dry_run
        _check(self.options)
        self._watch = options.get("watch") or Watcher()
        listed = [turns] if isinstance(turns, Ref | Path) else list(turns)
        named = [str(each) for each in listed if each is not None]
        self._store = _ReadOnce(store_for(next(iter(listed), None), options.get("sessions")).folder)
        self._named = bool(named)
        refs = named or self._store.names()
        self._rows: dict[int, Scanned] = {}
        self._due: list[int] = []
        self._earlier, self._drawn = EarlierCauses(), defaultdict[int, Counter[str]](Counter)
        self._notes, self._decisions, self._others = Counter[str](), Counter[str](), Counter[str]()
        self._prices: dict[str, float | None] = {}
        self._quote = PoolQuote()
        self._illustration, self._read_calls = False, 0
        self._cap: Literal["calls", "cost"] | None = None
        if self._edits:
            self._selection.learn_the_lead_up(self._readable(refs))
        self._look_over(sorted(set(refs))[parse_shard(self._shard)] if self._shard else refs)
        self._refuse_if_empty()
        most = max(LEAST_POOLED_CALLS, POOLED_CALLS_EACH * len(self._due))
        most = max(MAX_CALLS, CALLS_EACH * len(self._due)) if self._each else most
        self._unpriced = [model for model, each in self._prices.items() if each is None]
        self.caps = caps_of(self.options, min(most, MOST_UNPRICED) if self._unpriced else most)

    def _readable(self, refs: Iterable[str]) -> Iterator[Located]:
        for ref in refs:
            with suppress(VrError):
                yield locate(self._store, ref)

    def _look_over(self, refs: Sequence[str]) -> None:
        """Settle all that needs no model, and note what is due."""
        met: set[tuple[Path, int]] = set()
        imported: dict[tuple[str, int], str] = {}
        for place, ref in enumerate(refs):
            self._rows[place] = Scanned(session=ref, path="", turn=0, ref=ref, status="error")
            try:
                pinned = self._named and is_numbered(ref)
                at, outcome = self._selection.turn(locate(self._store, ref), pinned=pinned)
                if (key := (at.path.resolve(), at.turn)) in met:
                    del self._rows[place]
                    continue
                met.add(key)
                at = replace(at, prefix=at.prefix or f"{at.name}:")
                self._rows[place] = self._blank(at, outcome)
                # A trace that was imported under two names is one witness.
                copy = (at.session.origin, at.turn)
                if copy[0] and not at.session.parent and copy in imported:
                    raise _LeftOut("skipped", f"It is another import of {imported[copy]}.")
                imported[copy] = at.name
                self._admit(place, at)
            except WouldLose as error:
                raise WouldLose(f"{self._rows[place].session}: {error}") from None
            except VrError as error:
                self._leave_out(place, error)

    def _blank(self, at: Located, outcome: str | None) -> Scanned:
        """A conversation's row, with what rules read in its answer."""
        recorded = at.recorded()
        decision = recorded.turn.decision
        if outcome and outcome != recorded.turn.outcome and recorded.reply:
            decision = parse_outcome(outcome).read(recorded.reply, "end", recorded.answer)
        chosen = self._selection.meets_where(at.session)
        if decision or not outcome:
            chosen = chosen and is_target(decision, self._selection.decision)
        return Scanned(
            **about(at),
            status="tested",
            chosen=chosen,
            link=at.session.link,
            question=one_line(recorded.question, QUOTED),
            outcome=outcome,
            decision=decision,
        )

    def _admit(self, place: int, at: Located) -> None:
        """Make a conversation due, unless it is not to be tested or has its proof already."""
        row, recorded, origin = self._rows[place], at.recorded(), at.session.parent
        if not self._named and origin and at.turn <= origin.turn:
            raise _LeftOut("skipped", "It is a fork with no turn of its own.")
        if reason := untestable(at):
            raise _LeftOut("skipped", reason)
        if not (row.chosen or self._edits):
            seen = tuple(documents_of(recorded, Passages(Editor(recorded))))
            self._rows[place] = replace(row, seen=seen)
            raise _LeftOut(None)
        if row.decision == UNDECIDED:
            raise _LeftOut("skipped", f"The outcome {row.outcome} finds nothing in its answer.")
        if not (self._edits or recorded.consulted or len(recorded.request.messages) > 1):
            raise _LeftOut("skipped", NO_SOURCE)
        job = self._job(row, at)
        self._rows[place] = row = replace(row, model=job.experiment.model)
        task = self._task(place, job)
        if not self._edits:
            self._rows[place] = task.row = replace(row, seen=tuple(task.documents))
            if not (task.stakes() if isinstance(task, Pairing) else task.documents):
                raise _LeftOut("skipped", NO_SOURCE)
        self._notes.update([*recorded.turn.notes, *self._selection.passed_over(recorded)])
        if isinstance(task, Trying | Rating) and task.second.fix:
            self._notes.update(fix_notes(job.experiment, task.second.fix))
        self._illustration |= recorded.illustration
        if isinstance(task, Proving) and (proof := task.saved()):
            self._decided(place, proof.original)
            self._rows[place] = task.result(proof)
            return
        if isinstance(task, Pairing):
            task.pool.enter(place, task.stakes())
            self._quote.add(job)
        self._due.append(place)
        if not self._prices.keys() >= set(job.models):
            self._prices |= prices_of_a_call(job)
        if (reader := job.experiment.reader) and reader not in self._prices:
            self._prices[reader] = prices.price(reader, Usage())

    def _job(self, row: Scanned, at: Located) -> Job:
        # Only a proof of its own can afford to find which of a call's arguments repeat.
        own = self._each and not self._selection.decision and not self._selection.outcome
        options = self.options if own else self.options | {"outcome": row.outcome}
        job = job_at(self._store, at, options, MARGIN, lambda _: MAX_CALLS, free=self._dry_run)
        return job._replace(against=self._fix.against if self._fix else None)

    def _task(self, place: int, job: Job) -> Task:
        row = self._rows[place]
        if self._pool:
            return Pairing(job, row, self._pool, place, self._drawn[place])
        if not self._edits:
            return Proving(job, row, self._earlier)
        if self._each:
            return Trying(job, row, self._second_arm(job))
        size = max(RATED, math.ceil(LEAST_RATED / max(1, len(self._due))))
        return Rating(job, row, self._second_arm(job), size)

    def _example(self, pool: Pool, candidate: Candidate, place: int, job: Job) -> Task:
        return Exemplifying(
            job, self._rows[place], EarlierCauses(), pool, candidate, self._drawn[place]
        )

    def _second_arm(self, job: Job) -> SecondArm:
        recorded = job.experiment.recorded
        self._unmet = [name for name in self._unmet if not shows(recorded, name)]
        fix = self._fix.fitted(recorded, lenient=True) if self._fix else None
        fix = fix if fix and (fix.edits or fix.against) else None
        without = [name for name in self._without if shows(recorded, name)]
        if not without and (not fix or changes_nothing(job.experiment, fix)):
            raise _LeftOut("untouched")
        return second_arm(job.experiment, without, fix)

    def _decided(self, place: int, decision: str) -> Scanned:
        """Note what the reader read in a recorded answer, which may not be what was asked for."""
        row = self._rows[place]
        chosen = row.chosen and is_target(decision, self._selection.decision)
        self._rows[place] = replace(row, decision=decision, chosen=chosen)
        if not (chosen or self._edits):
            raise _LeftOut(None)
        return self._rows[place]

    def _leave_out(self, place: int, error: VrError) -> None:
        row = self._rows.pop(place)
        statuses: dict[type, ScanStatus] = {NoClaim: "skipped", Untried: "unfinished"}
        status = error.status if isinstance(error, _LeftOut) else statuses.get(type(error), "error")
        if not status:
            self._decisions[row.decision or "none"] += 1
            self._others.update(row.seen)
        # Its pairs count all the same, and the scan says why it stopped.
        elif status == "unfinished" and self._pool and self._pool.has_sampled(place):
            self._rows[place] = row
        else:
            self._rows[place] = replace(row, status=status, reason=str(error))

    def _refuse_if_empty(self) -> None:
        """Say why there is nothing to test. One shard of several may well be empty."""
        rows = list(self._rows.values())
        tested = [row for row in rows if row.status == "tested"]
        if tested and any(row.chosen for row in rows if row.status in ("tested", "untouched")):
            if self._unmet and not self._shard:
                raise UsageError(
                    f"No conversation has a source named {wording.listed(self._unmet, 'or')}. Name "
                    "each as `vr sources` shows it."
                )
            return
        faulty = next((row for row in rows if row.status == "error"), None)
        if faulty and not tested:
            raise UsageError(f"No conversation can be scanned. {faulty.session}: {faulty.reason}")
        if self._shard and (self._named or self._store.names()):
            return
        if not (rows or self._decisions):
            raise UsageError(
                f"There are no sessions in {self._store.folder}. Bring some in with "
                "`vr import FOLDER`."
            )
        self._selection.require_a_match()
        if not tested and any(row.status == "untouched" for row in rows):
            raise UsageError(
                "The edit changes none of the conversations. Check its text, and name each source "
                "as `vr sources` shows it."
            )
        skipped = next((row for row in rows if row.chosen or not self._decisions), None)
        if skipped and not tested:
            raise UsageError(f"No conversation can be scanned. {skipped.session}: {skipped.reason}")
        decisions = self._decisions + Counter(row.decision or "none" for row in tested)
        raise UsageError(self._selection.why_none(decisions))

    def _plan(self, place: int, task: Task) -> TurnPlan[Any]:
        if (outcome := task.job.experiment.outcome) and task.row.decision is None:
            [read] = yield [Want(None, 0, outcome)]
            if read.draw is Miss.UNSENT:
                return None
            if not isinstance(read.draw, str) or read.draw == UNDECIDED:
                raise _LeftOut("skipped", _unread(task.job, outcome.spec))
            task.row = self._decided(place, read.draw)
        return (yield from task.plan())

    def estimate(self) -> ScanEstimate:
        """Rehearse every conversation that is due. A pool is quoted all that it may take."""
        left = {place: row for place, row in self._rows.items() if row.status != "tested"}
        each = [self._quote.spending(len(self._due))] if self._pool else []
        for place in () if self._pool else self._due:
            row = self._rows[place]
            try:
                task = self._task(place, self._job(row, locate(self._store, row.ref)))
                task.row = replace(row, decision=row.decision or "as recorded")
                each.append(estimate(task.job, task.plan()))
            except VrError as error:
                status: ScanStatus = "skipped" if isinstance(error, NoClaim) else "error"
                left[place] = replace(row, status=status, reason=str(error))
        return ScanEstimate(
            conversations=len(self._rows) - len(left),
            adaptive=bool(self._pool),
            left_out=[row for _, row in sorted(left.items())],
            models=list(self._prices),
            **dict(in_all(each, self.caps)),
        )

    def say_the_cost(self) -> None:
        """Before anything is sent, say if the price is unknown or high."""
        if unpriced := self._unpriced:
            self._watch.notice(wording.unpriced(wording.listed(unpriced), self.caps.max_calls))
        elif any(self._prices.values()):
            warn_of_cost(self.estimate(), "scan", self.caps, self.options)

    def _rounds(self) -> Iterator[tuple[Sequence[int], MakeTask]]:
        """The conversations to visit side by side, and what to do with each."""
        if not self._pool:
            yield self._due, self._task
            return
        yield from ((places, self._task) for places in self._pool.rounds())
        for candidate in self._pool.candidates():
            yield [candidate.place], partial(self._example, self._pool, candidate)

    async def run(self, runner: Runner) -> None:
        """Test what is due, until a cap or a failure ends that."""
        share = MAX_CALLS if self._each else POOLED_CALLS_EACH
        at_once = max(1, min(self.caps.concurrency // 2, self.caps.max_calls // share))
        visited: set[int] = set()

        def ended(place: int, error: VrError | None) -> None:
            if error:
                self._leave_out(place, error)
            if self._pool and place in visited:
                self._watch.sampled(self._pool.samples, self._pool.samples + self._pool.left)
            else:
                visited.add(place)
                self._watch.scanned(len(visited), len(self._due))

        self._watch.begin(next(iter(self._prices), ""))
        self._watch.scanned(0, len(self._due))
        for places, make in self._rounds():
            await runner.each(places, partial(self._visit, runner, make), ended, at_once)
            if self._cap or runner.stopped:
                break
        if self._pool:
            self._pool.review()

    async def _visit(self, runner: Runner, make: MakeTask, place: int) -> int:
        """Test a conversation once no other command is, and so on the samples that it bought."""
        row, quiet = self._rows[place], NoticesOnly(self._watch)
        async with in_turn(Path(row.path), Watcher()):
            at = locate(self._store, row.ref)
            task = make(place, self._job(row, at))
            if place == self._due[0] and not runner.budget.calls:
                with edit(at.path, at.session.id):
                    pass  # A disk that is full already is found before anything is bought.
            samples, plan = Samples(task.job.experiment), self._plan(place, task)
            feature: Any = "rerun" if self._edits else "prove"
            concluded, spent = await buy(runner, at, samples, plan, feature, quiet)
            self._read_calls += spent.reader_calls
            task.row = replace(task.row, model_calls=row.model_calls + spent.model_calls)
            self._rows[place] = task.row
            if spent.cap:
                await asyncio.to_thread(keep, at.path, samples, lambda _: None)
                self._cap = None if runner.unsaved else spent.cap
                cause = "A failed write" if runner.unsaved else f"--max-{spent.cap}"
                raise _LeftOut("unfinished", f"{cause} stopped it.")
            record = partial(task.keep, concluded, spent)
            self._rows[place] = task.result(await asyncio.to_thread(keep, at.path, samples, record))
            return spent.model_calls

    def result(self, runner: Runner) -> Scan:
        """Count it all up."""
        rows, selection = [row for _, row in sorted(self._rows.items())], self._selection
        fix, pooled = self._fix.fix if self._fix else None, not self._each
        sources = tally_sources(rows, self._others, self._pool, bad=bool(selection.decision))
        return Scan(
            sources=sources,
            edit=tally_edit(rows, self._without, fix, pooled=pooled) if self._edits else None,
            counts=dict(Counter(r.finding or r.verdict or r.status for r in rows).most_common()),
            pooled=pooled,
            repeated=self._pool.replies.counts if self._pool else None,
            decision=selection.decision,
            where=selection.where,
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


def _unread(job: Job, outcome: str) -> str:
    """Why an outcome reads nothing in a recorded answer."""
    reply = job.experiment.recorded.reply
    if reply and reply.tool_calls and not reply.text:
        return f"Its last reply only calls a tool, so {outcome} has nothing to read."
    if not job.experiment.reader:
        return f"Rules cannot read {outcome} in its answer. Name a model with --reader."
    return f"The reader finds no {outcome} in its answer."


def _check(options: ExperimentOptions) -> None:
    """Refuse a bad option once, and not for each conversation."""
    caps_of(options, MAX_CALLS)
    if options.get("replan"):
        raise UsageError("A scan does not replan. Use `vr why --prove --replan` on one turn.")
    if model := options.get("model"):
        normalise(model)
