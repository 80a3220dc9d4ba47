"""Finding the turn that wrote something: a value, an earlier message or a sub-agent's answer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from vrcli.errors import UsageError, VrError
from vrcli.files import read_bytes
from vrcli.inert import one_line
from vrcli.reading.outcomes import answer_text, typed_outcome
from vrcli.reading.sentences import sentences
from vrcli.reading.values import flat, holds, in_call, leaves
from vrcli.records import replace
from vrcli.session.codec import MAX_BYTES
from vrcli.session.messages import Message, ToolCall
from vrcli.session.refs import Located, is_numbered, locate
from vrcli.session.schema import Session
from vrcli.session.store import Store, load
from vrcli.session.turn import RecordedTurn
from vrcli.words import WORD


def outcome_about(value: str, outcome: str | None, claims: bool) -> str:
    """The outcome that `--about` stands for."""
    if outcome or claims:
        other = "--outcome" if outcome else "--claims"
        raise UsageError(f"--about and {other} each say what to look for. Give one of them.")
    if not value.strip():
        raise UsageError("--about needs some text, such as an address that the agent used.")
    return typed_outcome(f"about:{value}").spec


def turn_about(store: Store, turn: object, value: str) -> tuple[Located, int]:
    """The first turn that holds a value, and the number of the last that used it in a call.

    A turn that is named by its number is both.
    """
    at = locate(store, turn)
    named = isinstance(turn, str | int) and is_numbered(str(turn))
    numbers = [at.turn] if named else range(1, len(at.session.turns) + 1)
    replies = ((n, reply) for n in numbers if (reply := RecordedTurn(at.session, n).reply))
    called = {n: any(in_call(c, value) for c in reply.tool_calls) or None for n, reply in replies}
    holding = [n for n in called if called[n] or holds(_said(at.session, n), value)]
    if not holding:
        where = f"turn {at.turn}" if named else f"any turn of {at.name}"
        step = "Leave the turn out to search them all." if named else "`vr replay` shows them."
        raise UsageError(f'No reply or call in {where} holds "{one_line(value, 60)}". {step}')
    acts = (n for n in holding if called[n] and _testable(at.session, n))
    first = replace(at, turn=holding[0], rerun_number=at.rerun_number if named else None)
    return first, max(acts, default=holding[0])


def writer_of(recorded: RecordedTurn, position: int) -> int | None:
    """The earlier turn whose reply is the message at this position, if it can be rerun."""
    session, message = recorded.session, recorded.request.messages[position]
    same = [
        number
        for number in range(1, recorded.number)
        if (reply := RecordedTurn(session, number).reply) and _same(reply, message)
    ]
    # An agent may say the same thing twice. Unless its history was cut, the length tells which.
    exact = [n for n in same if sum(b - a for a, b in session.turns[n - 1].request) == position]
    number = max(exact or same, default=None)
    return number if number and _testable(session, number) else None


def call_behind(recorded: RecordedTurn, name: str) -> tuple[ToolCall, int] | None:
    """The call that a source answered, and the position of the message that made it."""
    whole = next((each.whole for each in recorded.sources if each.id == name), "")
    call, messages = recorded.calls.get(whole or name), enumerate(recorded.request.messages)
    return next(((c, at) for at, each in messages for c in each.tool_calls if c is call), None)


def sub_agent(store: Store, at: Located, name: str, text: str) -> Located | None:
    """The turn of another conversation whose answer is this text of a source.

    The call must have given that conversation its task, and its result must hold the whole answer.
    """
    recorded = at.recorded()
    made, sources = call_behind(recorded, name), {each.id: each for each in recorded.sources}
    if not made or not (given := [flat(each) for each in leaves(made[0]) if " " in each.strip()]):
        return None
    whole = sources[sources[name].whole or name]
    result = flat(" ".join(each for _, _, each in sentences(whole.text)))
    found = []
    for other in _sessions_with(store, at, max(given, key=len)):
        for number in range(1, len(other.session.turns) + 1):
            turn = RecordedTurn(other.session, number)
            if not (turn.reply and not turn.reply.tool_calls and _testable(other.session, number)):
                continue
            answer = [flat(each) for _, _, each in sentences(answer_text(turn.reply))]
            if flat(text) in " ".join(answer) and all(each in result for each in answer):
                asked = [flat(m.text) for m in turn.request.messages if m.role == "user"]
                if any(task in each for task in given for each in asked):
                    found.append(replace(other, turn=number))
    # A run that was recorded twice has two such conversations, and the nearer in time is its own.
    return min(found, key=lambda each: _apart(each.session, at.session), default=None)


def _sessions_with(store: Store, at: Located, task: str) -> Iterator[Located]:
    """The other conversations beside this one. One that lacks a word of the task is not parsed."""
    plain = (each for each in re.findall(WORD, task) if each.isascii())
    word = max(plain, key=len, default="").encode()
    for path in sorted(at.path.parent.glob("*.json")) if store.holds(at.path) else ():
        with suppress(VrError):
            if path != at.path and word in read_bytes(path, MAX_BYTES).lower():
                session = load(path)
                if not session.parent and not session.desk:
                    yield Located(path, session, 1, prefix=f"{path.stem}:")


def _apart(one: Session, other: Session) -> float:
    with suppress(ValueError, TypeError):
        times = [datetime.fromisoformat(each.created) for each in (one, other)]
        return abs((times[0] - times[1]).total_seconds())
    return float("inf")


def _said(session: Session, number: int) -> str:
    reply = RecordedTurn(session, number).reply
    return reply.text if reply else ""


def _same(reply: Message, message: Message) -> bool:
    """Whether a reply is this message, which a framework may have reformatted."""
    calls = [[(c.name, list(leaves(c))) for c in each.tool_calls] for each in (reply, message)]
    return calls[0] == calls[1] and (bool(calls[0]) or flat(reply.text) == flat(message.text))


def _testable(session: Session, number: int) -> bool:
    turn = session.turns[number - 1]
    return turn.status == "complete" and not (turn.error and not session.desk)
