"""What a case sees beyond its own turn: the run's other replies, and which step the turn is."""

from collections.abc import Iterable, Iterator

from vrcli import wording
from vrcli.checks.expectations import UNSAMPLED
from vrcli.checks.results import Expectation, Status
from vrcli.checks.suite import Case
from vrcli.experiments.compare import measure
from vrcli.experiments.experiment import Experiment
from vrcli.experiments.samples import Samples
from vrcli.inert import one_line
from vrcli.reading.outcomes import PRESENT
from vrcli.reading.values import contents
from vrcli.records import replace
from vrcli.session.messages import Message, say
from vrcli.session.turn import RecordedTurn, spoken
from vrcli.session.writer import copy_of

Replies = dict[str, Message | None]
"""A run's replies, by where each is. One that could not be read is None."""


def step_name(case: Case, recorded: RecordedTurn) -> str:
    """What tells a turn from the others of a run: what it follows, and what it calls."""

    def called(replies: Iterable[Message | None]) -> str:
        return " + ".join(sorted({c.name for each in replies if each for c in each.tool_calls}))

    question = recorded.question
    for pattern in case.patterns:
        question = pattern.sub("…", question)
    earlier = [each for each in recorded.request.messages if each.role == "assistant"]
    after = called(earlier[-1:]) or one_line(question, 60)
    return f"{after} > {called([recorded.reply]) or 'answer'}"


def same_step(case: Case, recorded: RecordedTurn) -> Iterator[Expectation]:
    """A doubt, if the case's `turn` is another step than the one that it was written for."""
    kept, now = recorded.session.case, step_name(case, recorded)
    if case.turn and (was := case.step or (kept and kept.step) or now) != now:
        message = (
            f"it was the step {was!r}, and is now {now!r}. Correct `turn`, or accept this one "
            f"with step = {now!r}"
        )
        yield Expectation(kind="turn", about=str(case.turn), status="inconclusive", message=message)


def readings(experiment: Experiment, replies: Replies) -> Iterator[tuple[str, Experiment | None]]:
    """For each reply, the experiment with it as the recorded one, so that it is read alike."""
    outcome, number = experiment.outcome, experiment.recorded.number
    for where, reply in replies.items():
        if reply is None:
            yield where, None
        elif said := spoken(reply):
            session = copy_of(experiment.recorded.session)
            # An outcome that reads text must see what a call says too, without JSON's escapes.
            carried = (each for call in reply.tool_calls for each in contents(call))
            said = "\n".join([said, *(each for each in carried if each not in said)])
            session.messages.append(say("assistant", said) if experiment.reads_text else reply)
            session.turns[-1] = replace(session.turns[-1], reply=len(session.messages) - 1)
            recorded = RecordedTurn(session, number)
            yield where, Experiment(recorded, experiment.model, outcome, reader=experiment.reader)


def absent_throughout(case: Case, experiment: Experiment, replies: Replies) -> Expectation:
    """Whether the outcome is absent from all the replies, by the readings that are on hand."""
    found: dict[Status, list[str]] = {"failed": [], "stale": [], "inconclusive": []}
    for where, each in readings(experiment, replies):
        read = each and Samples(each).run(measure(each))
        if each and read and read.original == PRESENT:
            found["failed"].append(f"{where}: {one_line(each.recorded.answer, 120)}")
        elif not (read and read.original):
            found["stale" if read and read.withheld else "inconclusive"].append(where)
    status: Status = next((status for status, places in found.items() if places), "passed")
    message = {
        "failed": f"it is in {wording.some(found['failed'], 3)}",
        "stale": UNSAMPLED,
        "inconclusive": f"{wording.some(found['inconclusive'], 3)} could not be read",
        "passed": f"{wording.count(len(replies), 'recorded turn')} read",
    }[status]
    if case.turn and status == "failed":
        status = "inconclusive"
        message += (
            f". Remove `turn` to guard every step, or confirm that turn {case.turn} is the one "
            f"with step = {step_name(case, experiment.recorded)!r}"
        )
    return Expectation(kind="decision", about="absent throughout", status=status, message=message)
