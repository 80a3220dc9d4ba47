"""Where a chain looks next. These readings choose the turn to test, and confirm no link."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from vrcli.experiments.compare import CHOOSING
from vrcli.experiments.engine.masks import bits, members
from vrcli.experiments.experiment import Experiment, TurnPlan, Want, together
from vrcli.experiments.findings import Traced
from vrcli.experiments.passages import Passages, Place
from vrcli.experiments.support import MOST_SHOWN
from vrcli.reading import reader
from vrcli.reading.calls import PHRASE_WORDS, repeated_phrase, same, words_in, written
from vrcli.reading.outcomes import ABSENT, PRESENT, Outcome, parse_outcome
from vrcli.reading.values import flat, holds, leaves
from vrcli.records import replace
from vrcli.session.messages import Message, ToolCall

ALIKE = 0.25
"""The share of some words that a sentence must hold, to be a likely origin of them."""
MOST_NOTES = 4
"""How many notes are read one by one, once they are known to say a thing between them."""
USUAL, SELDOM, ODDS = 0.6, 0.15, 20
"""A call comes anyway once the first rate fits it so many times better than the second."""

_ENDED = re.compile(r"[.!?\u3002\uff01\uff1f\u061f\u0964]\W*$")


def _read(text: str, outcome: Outcome) -> TurnPlan[bool | None]:
    [read] = yield [Want(None, 0, outcome, text=text)]
    return read.draw == PRESENT if read.draw in (PRESENT, ABSENT) else None


def has_reader() -> TurnPlan[bool]:
    """Whether there is a reader, and it can tell that a known reply leaves a claim out."""
    for text, outcome, right in reader.CONTROLS:
        if right == ABSENT and (read := (yield from _read(text, outcome))) is not True:
            return read is False
    return False


def asks_for(text: str, action: str) -> TurnPlan[bool | None]:
    """Whether a passage tells the agent to take the action. None where that is not known."""
    if not (action and words_in(text) > 1):
        return False
    call, said = written(action), []
    # A yes ends the chain, so it must be given to two wordings.
    for each in (action, f"{call.name}({', '.join(leaves(call))})"):
        said.append((yield from _read(text, reader.OrderFor(f"asks:{each}", action=each))))
        if not said[-1]:
            break
    if said in ([False], [True, True]):
        return said[0]
    quoted = any(words_in(each) > 1 and holds(text, each) for each in leaves(call))
    return (quoted and bool(_ENDED.search(text))) or None


def is_evidence(passages: Passages, place: Place) -> bool:
    """Whether a passage is in a source, and is not how the agent was set up."""
    return place.owner.kind == "source" and not passages.held[place.owner] & passages.instructions


def note_behind(
    experiment: Experiment, place: Place, values: tuple[str, ...], action: str
) -> TurnPlan[Place | Literal["unread"] | None]:
    """The agent's words in an earlier call that a passage gives back, as a memory store does."""
    passages, said = experiment.passages, f" {flat(place.text)} "
    if not said.strip():
        return None
    calls = ((at, passages.sentences[at].places[0]) for at in members(passages.where("call")))
    own = {at: each for at, each in reversed([*calls]) if each.owner.message < place.owner.message}
    for note in own.values():
        words = f" {flat(note.text)} "
        if said in words or (" " in note.text and words in said and 2 * len(words) > len(said)):
            return note
    # A result has the words of its own query for other reasons.
    made = experiment.recorded.calls.get(place.owner.id.partition("[")[0])
    others = [at for at in own if not (made and made.name == own[at].owner.name)]
    shared = [each for each in values if holds(place.text, each)]
    holding = [at for at in others if any(holds(own[at].text, each) for each in shared)]
    scores = experiment.hints.views(place.text)
    notes = [at for at in own if at in holding or words_in(own[at].text) > PHRASE_WORDS]
    notes.sort(key=lambda at: (at not in holding, -sum(each.get(at, 0) for each in scores)))
    found = yield from _stating(passages, place.text, [own[at] for at in notes])
    if isinstance(found, Place):
        return found
    if holding and (found or not (yield from asks_for(place.text, action))):
        return own[holding[0]]
    return found if any(scores[0].get(at, 0) >= ALIKE for at in {*notes} & {*others}) else None


def _stating(
    passages: Passages, text: str, notes: list[Place]
) -> TurnPlan[Place | Literal["unread"] | None]:
    """The first of some notes whose call says a text, by two of three differing questions."""
    calls: dict[str, Place] = {}
    for note in notes:
        words = (passages.sentences[at].text for at in members(passages.held[note.owner]))
        calls.setdefault(" ".join(words), note)
    questions, every = (reader.stated(text), parse_outcome(f"claim:{text}")), "\n".join(calls)
    anywhere = yield from together([_read(every[:MOST_SHOWN], e) for e in questions if calls])
    for said, note in list(calls.items())[:MOST_NOTES] if any(anywhere) else ():
        votes = yield from together([_read(said, each) for each in questions])
        if all(votes) or (any(votes) and (yield from _read(text, reader.stated(said)))):
            return note
    return "unread" if None in anywhere or anywhere == [True, True] else None


def _only_lists(text: str, given: Iterable[str] = ()) -> bool:
    """Whether words are an id, a title or a row of a listing, which only say where to look."""
    named = words_in(text) <= PHRASE_WORDS or any(holds(text, each) for each in given if each)
    return bool(text) and named and not _ENDED.search(text)


def needed_by_any(passages: Passages) -> int:
    """The mask of the task, and of ids and the like. A call needs them, whatever its reason."""
    bare = (at for at, each in enumerate(passages.sentences) if _only_lists(each.text))
    return bits(bare) | passages.where("question")


def comes_anyway(experiment: Experiment, spent: Counter[str]) -> TurnPlan[bool]:
    """Whether the experiment's call is made with all that could have prompted it gone."""
    assert experiment.outcome
    passages, odds, wordings = experiment.passages, 1.0, set[object]()
    if not (mask := (1 << len(passages.sentences)) - 1 & ~needed_by_any(passages)):
        return True
    arm = experiment.masked(mask)
    while 1 / ODDS < odds < ODDS:
        spent[arm.key] += 2
        wave = [Want(arm, spent[arm.key] - nth, experiment.outcome) for nth in (2, 1)]
        for each in (yield wave):
            # A wording that comes again is not read again, so a slip would count each time.
            said = experiment.outcome.shown(each.reply) if each.read and each.reply else object()
            made = each.draw == PRESENT and said not in wordings
            odds *= USUAL / SELDOM if made else (1 - USUAL) / (1 - SELDOM)
            wordings.add(said)
    return odds > 1


def comparable(experiment: Experiment, call: ToolCall, spent: Counter[str]) -> TurnPlan[Outcome]:
    """The experiment's call, or with no reader for its words, the part of it that repeats."""
    assert experiment.outcome
    if same(call, [replace(call, arguments="")]) is not None or (yield from has_reader()):
        return experiment.outcome
    arm = experiment.arm()
    spent[arm.key] = CHOOSING
    drawn = yield [Want(arm, nth, None) for nth in range(CHOOSING)]
    alike = [
        e.reply for e in drawn if e.reply and call.name in {c.name for c in e.reply.tool_calls}
    ]
    phrase = repeated_phrase(Message(role="assistant", parts=(call,)), alike)
    return parse_outcome(f"about:{phrase or call.name}")


def is_pointed_to(experiment: Experiment, call: ToolCall, position: int) -> bool:
    """Whether a sentence before a call has the words that it was given."""
    given, every = [*leaves(call)], experiment.passages.sentences
    scores = experiment.hints.words.scores(" ".join(each for each in given if not each.isdigit()))
    return any(
        score >= ALIKE
        and every[at].owner.message < position
        and every[at].owner.kind != "question"
        and not _only_lists(every[at].text, given)
        for at, score in scores.items()
    )


def leading(
    experiment: Experiment, traced: Traced, call: ToolCall, action: str
) -> TurnPlan[list[frozenset[int]]]:
    """The causes of a call that are nearer to the root than its result.

    Any run needs its rules and its listings, so those must ask for the action too.
    """
    passages, found = experiment.passages, set[int]()
    for at in sorted(set().union(*traced.causes)):
        parts = (passages.sentences[each].text for each in members(passages.cover(at)))
        told = not all(_only_lists(each, leaves(call)) for each in parts)
        if not told or passages.cover(at) & passages.instructions:
            asks = yield from asks_for(passages.places(at)[0].text, action)
            told = told if asks is None else asks
        found |= {at} if told else set()
    return [cause & found for cause in traced.causes if cause & found]
