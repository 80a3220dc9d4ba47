"""What surrounds the answer: its question, the conversation and the session's forks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from vrcli.history.replay import new_messages, standing_reviews
from vrcli.history.sessions import Branch, branch_of, session_tree
from vrcli.markup import ATTRIBUTES
from vrcli.session.messages import Message, Text
from vrcli.session.refs import Located
from vrcli.session.schema import Proof, Review, Session, Turn
from vrcli.session.store import Store
from vrcli.session.turn import RecordedTurn, Shown, sources_in, span_of
from vrcli.views.report.text import Cleaner

TURN_CHARACTERS = 4000

_EMPTIED = re.compile(rf"<([^\W\d][\w:.-]*+)(?:\s{ATTRIBUTES})?>[\s\x00]*+</\1>")


@dataclass(frozen=True, kw_only=True)
class Said:
    """One turn of the conversation as the page shows it."""

    number: int
    turn: Turn
    question: str
    """Empty where the user said nothing new, as between an agent's calls."""
    reply: Message | None
    sources: list[Shown]
    """Those that are new in this turn."""
    proofs: list[Proof]
    review: Review | None


def conversation(session: Session, clean: Cleaner) -> Iterator[Said]:
    """Every turn, with only what it added to the one before."""
    proofs: dict[int, dict[str, Proof]] = {}
    for proof in session.proofs:
        proofs.setdefault(proof.turn, {})[proof.outcome] = proof
    before, reviews = None, standing_reviews(session)
    for number, turn in enumerate(session.turns, 1):
        recorded, new = RecordedTurn(session, number), new_messages(session, number)
        question = question_of(recorded)
        # The same words, sent after a reply, were said again.
        follows = len(new) < sum(stop - start for start, stop in turn.request)
        again = follows and any(each.role == "user" and question in each.text for each in new)
        asked = session.desk or again or question != before
        absent = (Shown(id=s.id, provenance=s.provenance, detail="", text="") for s in turn.absent)
        yield Said(
            number=number,
            turn=turn,
            question=clean.clip(question, TURN_CHARACTERS) if asked else "",
            reply=recorded.reply,
            sources=[*(s for each in new for s in sources_in(each) if not s.whole), *absent],
            proofs=list(proofs.get(number, {}).values()),
            review=reviews.get(number),
        )
        before = question


def question_of(recorded: RecordedTurn) -> str:
    """What the user asked, without any sources that were sent in the same message."""
    if recorded.turn.question is None:
        return ""
    pieces: list[str] = []
    for part in recorded.session.messages[recorded.turn.question].parts:
        if isinstance(part, Text):
            done = 0
            for start, stop in sorted(span_of(mark, part) for mark in part.sources):
                pieces += part.text[done:start], "\x00"
                done = max(done, stop)
            pieces += part.text[done:], "\n"
    text = "".join(pieces)
    for _ in range(3):  # The tags round a source, and those round them.
        text = _EMPTIED.sub(lambda match: "\x00" if "\x00" in match[0] else match[0], text)
    return re.sub(r"\x00[\s\x00]*+", "\n", text).strip()


def date_of(recorded: RecordedTurn) -> str:
    """The day of a turn, if it is known. Format 1 gave an undated import the day of the import."""
    day = recorded.turn.at[:10]
    return "" if recorded.turn.partly_marked and day == recorded.session.created[:10] else day


def family(at: Located, store: Store) -> list[tuple[Branch, bool]]:
    """The sessions that share a root with this one, and which of them it is."""
    if store.holds(at.path):
        tree, root = session_tree(store, at), ""
        for branch in tree.sessions:
            root = root if branch.depth else branch.name
            if branch.name == at.name:
                return [(each, each.name == at.name) for each in tree.below(root)]
    return [(branch_of(at.path, at.session), True)]
