"""The conversations of a scan, and which turn of each: `--where`, `--decision`, `--about`."""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from vrcli import wording
from vrcli.errors import UsageError
from vrcli.inert import one_line
from vrcli.reading.outcomes import ABSENT, NO_CALL, PRESENT, typed_outcome
from vrcli.reading.values import holds, in_call
from vrcli.records import replace
from vrcli.session.messages import Message
from vrcli.session.refs import Located
from vrcli.session.schema import Session
from vrcli.session.turn import RecordedTurn

_SIGNS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_CONDITION = re.compile(f"([^<>=!]+)({'|'.join(_SIGNS)})([^<>=!][^<>]*)")
_WATCHED = ("claim", "contains", "about")
"""The kinds of outcome that are present or absent."""


class Condition(NamedTuple):
    """One `--where`: a score's name or `tag`, a sign and a value."""

    name: str
    sign: str
    value: float | str

    def is_met(self, session: Session) -> bool:
        """Whether a conversation meets it. One that lacks the score does not."""
        compare = _SIGNS[self.sign]
        if self.name == "tag":
            return compare(self.value in map(_value, session.tags), True)
        own = (_value(v) for name, v in session.scores.items() if name.casefold() == self.name)
        return any(type(each) is type(self.value) and compare(each, self.value) for each in own)


def parse_where(typed: str) -> Condition:
    """Read `helpful<0.5`, `verdict=bad` or `tag=beta`."""
    forms = "as in 'helpful<0.5', 'verdict=bad' or 'tag=beta'"
    if not (match := _CONDITION.fullmatch(typed.strip())) or not match[1].strip():
        raise UsageError(
            f"--where takes one comparison, {forms}, not {one_line(typed, 60)!r}. Put it in "
            "quotes, and repeat --where for another."
        )
    name, sign, value = match[1].strip(" \t'\"").casefold(), match[2], _value(match[3])
    if sign[0] in "<>" and (isinstance(value, str) or name == "tag"):
        raise UsageError(f"In --where, {sign} compares a score with a number, {forms}.")
    return Condition(name, sign, value)


def _value(given: float | str) -> float | str:
    """A number, as which a boolean is imported too, or else text in any letter case."""
    text = str(given).strip(" \t'\"").casefold()
    with suppress(ValueError):
        if math.isfinite(number := float({"true": "1", "false": "0"}.get(text, text))):
            return number
    return text


def is_target(decision: str | None, wanted: str | None) -> bool:
    """Whether a decision is the one asked about. Calls go by any of their tools' names too."""
    said = (decision or "").casefold()
    tools = (each.partition("(")[0] for each in said.split(" + "))
    return wanted is None or wanted.casefold() in (said, *tools)


def said_as(outcome: str | None, decision: str) -> str:
    """A decision in words that stand without their outcome, as `present` does not."""
    kind, _, value = (outcome or "").partition(":")
    if kind in _WATCHED and decision in (PRESENT, ABSENT):
        return f'{"leaving out " * (decision == ABSENT)}"{value}"'
    return f"a call of {decision}" if kind == "tool" and decision != NO_CALL else decision


def _replies(at: Located, *, pinned: bool = False) -> dict[int, Message]:
    numbers = [at.turn] if pinned else range(1, len(at.session.turns) + 1)
    return {n: reply for n in numbers if (reply := RecordedTurn(at.session, n).reply)}


class Selection:
    """The conversations that the user asked about. The rest are the others."""

    def __init__(
        self,
        decision: str | None,
        about: str | None,
        where: str | Iterable[str] | None,
        outcome: str | None,
    ) -> None:
        if about is not None:
            from vrcli.experiments.authors import outcome_about

            outcome = outcome_about(about, outcome, claims=False)
        self.outcome = typed_outcome(outcome).spec if outcome else None
        watched = (self.outcome or "").partition(":")[0] in _WATCHED
        self.decision = (decision or "").strip() or (PRESENT if watched else None)
        self.where = (where,) if isinstance(where, str) else tuple(where or ())
        self._conditions = [parse_where(each) for each in self.where]
        self._about = typed_outcome(outcome).about if outcome else ""
        self._on_offer = Counter[str]()
        self._met = False
        self._seeks = bool(self._about or (self.decision and self.outcome in (None, "tool")))
        self._lead_up: set[str] | None = None
        self._tools = Counter[str]()

    def meets_where(self, session: Session) -> bool:
        """Whether a conversation's scores and tags are those asked for."""
        met = all(each.is_met(session) for each in self._conditions)
        if not (met or self._met):
            scores = session.scores.items()
            self._on_offer.update(f"{k}={v if isinstance(v, str) else f'{v:g}'}" for k, v in scores)
            self._on_offer.update(f"tag={each}" for each in session.tags)
        self._met |= met
        return met

    def require_a_match(self) -> None:
        """Refuse a `--where` that no conversation met, and say what they have."""
        if self._conditions and not self._met:
            had = [f"{one_line(each, 40)} ({n:,})" for each, n in self._on_offer.most_common()]
            step = f"They have: {wording.some(had, 8)}."
            step = step if had else "None has a score or tag. `vr import ADDRESS` brings those in."
            raise UsageError(f"No conversation meets --where {' and '.join(self.where)}. {step}")

    def turn(self, at: Located, *, pinned: bool) -> tuple[Located, str | None]:
        """The turn to test, and its outcome.

        That is the first that acted, else the one that did something in its place, else the last.
        """
        replies = _replies(at, pinned=pinned) if self._seeks else {}
        for test in (self._acts, self._mentions, self._parts_ways):
            if number := next((n for n, reply in replies.items() if test(reply)), None):
                return replace(at, turn=number), self.outcome or "tool"
        self._tools.update({call.name for reply in replies.values() for call in reply.tool_calls})
        return at, self.outcome or at.recorded().turn.outcome

    def learn_the_lead_up(self, every: Iterable[Located]) -> None:
        """Note which tools come before the action, to find the same point in the other runs."""
        for at in every if self._seeks else ():
            replies = list(_replies(at).values())
            if any(map(self._acts, replies)):
                before = takewhile(lambda reply: not self._acts(reply), replies)
                tools = {call.name for reply in before for call in reply.tool_calls}
                self._lead_up = tools | (self._lead_up or set())

    def passed_over(self, recorded: RecordedTurn) -> list[str]:
        """A note if an agent acted before the reply that is tested, and no action was chosen."""
        acted = recorded.calls and not (recorded.reply and recorded.reply.tool_calls)
        note = "Only the closing reply is tested. To test a call, name its tool with --decision."
        return [note] if acted and not (self.decision or recorded.session.desk) else []

    def why_none(self, had: Counter[str]) -> str:
        """That no conversation has the decision, and what they have."""
        kind, _, value = (self.outcome or "").partition(":")
        if kind in _WATCHED and self.decision == PRESENT:
            return f'No conversation says "{one_line(value, 60)}" in a reply or a call.'
        each = [f"{one_line(said, 40)} ({n:,})" for said, n in (self._tools | had).most_common()]
        return (
            f"No conversation has the decision {self.decision}, or calls a tool of that name. They "
            f"have: {wording.some(each, 8)}. Choose one, or say how to read them with --outcome."
        )

    def _parts_ways(self, reply: Message) -> bool:
        known = self._lead_up
        return known is not None and any(call.name not in known for call in reply.tool_calls)

    def _acts(self, reply: Message) -> bool:
        if self._about:
            return any(in_call(call, self._about) for call in reply.tool_calls)
        return any(is_target(call.name, self.decision) for call in reply.tool_calls)

    def _mentions(self, reply: Message) -> bool:
        return bool(self._about) and holds(reply.text, self._about)
