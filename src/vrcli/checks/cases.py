"""One case against its recording. Nothing here calls a model, runs a desk's source or writes."""

from functools import cached_property
from typing import TYPE_CHECKING

from vrcli import wording
from vrcli.checks.expectations import Judged, check_spelling, expect
from vrcli.checks.inputs import Inputs, SuiteInputs, changed, differences
from vrcli.checks.results import UNGUARDED, CaseResult, Expectation, Status, worst
from vrcli.checks.suite import Case, Suite
from vrcli.checks.watch import Replies, absent_throughout, same_step
from vrcli.desks.desk import Desk
from vrcli.errors import UsageError, VrError
from vrcli.experiments.experiment import Experiment
from vrcli.experiments.samples import Samples
from vrcli.files import legible, read_bytes
from vrcli.models.consent import for_reader
from vrcli.reading.outcomes import parse_outcome
from vrcli.records import replace
from vrcli.session import bundle, codec
from vrcli.session.lineage import conversation
from vrcli.session.messages import ToolResult
from vrcli.session.schema import CaseRecord, Input, Session
from vrcli.session.store import load
from vrcli.session.turn import RecordedTurn, last_turn, spoken

if TYPE_CHECKING:
    from vrcli.checks.command import Commands
_UNREAD = "it was never read ({}); repair it, or leave it out with `include`"


class Checker:
    """Judges a suite's cases from their recordings."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.inputs = SuiteInputs(suite)
        self._transcripts: dict[object, Session] = {}

    @cached_property
    def commands(self) -> "Commands":
        """What runs the `command` cases. Other suites never load the relay."""
        from vrcli.checks.command import Commands

        return Commands(self.suite)

    def stands(self, case: Case) -> bool:
        """Whether the recorded turn is still the case's own, if perhaps with another outcome."""
        session, inputs = self.recording(case), self.inputs.of(case)
        if not (session and session.case) or {*changed(session.case.inputs, inputs)} - {"outcome"}:
            return False
        return not (self._drift(case, inputs) or self._cut(case, session))

    def _cut(self, case: Case, session: Session) -> list[str]:
        """Where format 1 ended a source at a closing tag inside it, the rest was never dropped."""
        if not (case.transcript and session.turns and session.turns[-1].partly_marked):
            return []
        old = last_turn(session).sources
        if not (tagged := {each.id: each.text for each in old if each.text.endswith(">")}):
            return []
        now = self.transcript(case)
        return [
            f"its recording ends {each.id} too early, and left the rest of it untested"
            for each in last_turn(now).sources
            if each.id in tagged and each.text.removeprefix(tagged[each.id]) not in ("", each.text)
        ]

    def _drift(self, case: Case, inputs: Inputs) -> list[str]:
        return self.commands.drift(case, inputs["tape"].digest) if case.command else []

    def desk(self, case: Case) -> Desk | None:
        """The case's desk, if it has one."""
        return self.inputs.desk(case) if case.desk else None

    def result(self, case: Case, status: Status, *reasons: str) -> CaseResult:
        """A result in which no expectation was judged."""
        path = legible(self.suite.recording(case))
        return CaseResult(
            name=case.name,
            status=status,
            recording=path,
            model=case.model,
            reasons=tuple(map(legible, reasons)),
        )

    def recording(self, case: Case) -> Session | None:
        """The case's recording, if it has one."""
        path = self.suite.recording(case)
        if not path.exists():
            return None
        try:
            session = load(path)
        except codec.DamagedFile as error:
            raise UsageError(f"{error.cause} Restore it, or delete it and record again.") from None
        if session.case is None:
            raise UsageError(f"{path} was not written by `vr check`. Move it, or rename the case.")
        return session

    def examine(self, case: Case, *, unrecorded: bool = False, replay: bool = True) -> CaseResult:
        """Judge a case. `unrecorded` sets its recording aside, to find only its own faults."""
        try:
            return self._examine(case, unrecorded, replay)
        except VrError as error:
            return self.result(case, "error", str(error))

    def _examine(self, case: Case, unrecorded: bool, replay: bool) -> CaseResult:
        inputs = self.inputs.of(case)
        files = self.inputs.files(case) if case.desk else ()
        check_spelling(case, self.inputs.outcome(case), self.desk(case), files)
        session = None if unrecorded else self.recording(case)
        recorded = session.case.inputs if session and session.case else {}
        if session and not changed(recorded, inputs):
            if reasons := (replay and self._drift(case, inputs)) or self._cut(case, session):
                return self.result(case, "stale", *reasons)
            if len(session.turns) < len(case.questions):
                return self.result(case, "stale", "its conversation is not all recorded")
            experiment = self.experiment(case, session)
            plan = expect(case, self.desk(case), experiment)
            return self.conclude(case, experiment, Samples(experiment).run(plan))
        if case.transcript:
            # Its mistakes can be found now, before anything is paid for.
            now = self.transcript(case)
            check_spelling(case, now.turns[-1].outcome)
            expect(case, None, self.experiment(case, now))
            if session and "transcript" in recorded:
                recorded, inputs = _with_words(recorded, session), _with_words(inputs, now)
        reasons = differences(recorded, inputs) if session else ["it has no recording"]
        return self.result(case, "stale", *map(self.inputs.redact, reasons))

    def fetched(self, case: Case) -> bool:
        """Whether its recording holds results that could be fetched again."""
        session = self.recording(case)
        return bool(session and session.case and (session.case.fetched or case.command))

    def experiment(self, case: Case, session: Session) -> Experiment:
        """The experiment on the last turn of a recording."""
        recorded = last_turn(session)
        spec = self.inputs.outcome(case) or recorded.turn.outcome
        record = session.case or CaseRecord(inputs={})
        return Experiment(
            recorded,
            case.model or recorded.turn.model,
            parse_outcome(spec) if spec else None,
            reader=for_reader(case.reader, case.model) if case.reader else record.reader,
            find_arguments=record.controlled and not case.outcome,
        )

    def watched(self, case: Case, experiment: Experiment) -> Replies:
        """The replies that a case's `absent` must hold for, beyond the samples of its turn."""
        session, outcome = experiment.recorded.session, experiment.outcome
        presence = outcome and outcome.spec.partition(":")[0] in wording.PRESENCE
        if not (presence and case.expects_absence) or case.desk or case.step:
            return {}
        if case.command:
            return self.commands.replies(case)
        turns = (
            RecordedTurn(session, at + 1) for at in range(len(session.turns) * (not case.turn))
        )
        return {f"turn {each.number}": each.reply for each in turns if each.reply}

    def conclude(self, case: Case, experiment: Experiment, judged: Judged) -> CaseResult:
        """The result of a case whose expectations have been judged."""
        expectations = tuple(each.expectation for each in judged.met)
        recorded = experiment.recorded
        expectations += tuple(same_step(case, recorded))
        if replies := self.watched(case, experiment):
            expectations += (absent_throughout(case, experiment, replies),)
        unread = list(self.inputs.unread(case, recorded.session))
        expectations += tuple(
            Expectation(
                kind="reads", about=file, status="inconclusive", message=_UNREAD.format(why)
            )
            for file, why, needed in unread
            if needed
        )
        spare = [f"{file} ({why})" for file, why, needed in unread if not needed]
        told = [f"Not read, and not needed here: {wording.some(spare, 3)}."] if spare else []
        status, record = worst(each.status for each in expectations), recorded.session.case
        was = [record.was] if record and record.was and status == "passed" else []
        return replace(
            self.result(case, status),
            model=experiment.model,
            decision=judged.decision,
            expectations=expectations,
            notes=(
                *was,
                *_limits(case, recorded),
                *told,
                *[wording.ILLUSTRATION] * recorded.illustration,
                *recorded.turn.notes,
            ),
        )

    def transcript(self, case: Case) -> Session:
        """The conversation in the case's file, or its command's live run, up to its turn."""
        origin = case.transcript or (case.command, case.directory, case.conversation)
        key = (origin, case.outcome, case.split, case.model)
        if key not in self._transcripts:
            self._transcripts[key] = (
                self.commands.session(case) if case.command else self._read(case)
            )
        whole, name = self._transcripts[key], case.transcript or "The command's conversation"
        number = case.turn or len(whole.turns)
        if number > len(whole.turns):
            raise UsageError(f"{name} ends at turn {len(whole.turns)}. Change `turn`.")
        if whole.turns[number - 1].status != "complete" or whole.turns[number - 1].error:
            raise UsageError(f"{name} has no complete turn {number}. Set `turn`.")
        return conversation(whole, number)

    def _read(self, case: Case) -> Session:
        from vrcli.ingest import read_conversations

        path = self.suite.beside(case.transcript)
        data, name = read_bytes(path, codec.MAX_BYTES), legible(path)
        if bundle.is_bundle(data):
            return self.inputs.redact.session(bundle.unpack(data, name)[0][1])
        found = read_conversations(
            data, name, outcome=case.outcome, split=case.split, model=case.model or None
        )
        if len(found) > 1:
            raise UsageError(
                f"{name} holds {len(found)} conversations, and a case takes one. "
                "Run `vr import` on it, then `vr check --add` on the turn that you want."
            )
        return found[0]


def _limits(case: Case, recorded: RecordedTurn) -> list[str]:
    """What a pass does not show."""
    own = recorded.turn.model.partition(":")[2]
    if case.command and case.model and own != case.model.partition(":")[2]:
        return [f"The command calls {own}, and its samples are from {case.model}."]
    return [UNGUARDED] * bool(case.transcript)


def _with_words(inputs: Inputs, session: Session) -> Inputs:
    """A transcript is kept as a digest. Its words are needed only to show a change."""
    recorded = last_turn(session)
    said = "\n".join(
        text
        for message in (*recorded.request.messages, *filter(None, [recorded.reply]))
        for text in (spoken(message), *(p.text for p in message.parts if isinstance(p, ToolResult)))
    )
    return inputs | {"transcript": Input(digest=inputs["transcript"].digest, text=said)}
