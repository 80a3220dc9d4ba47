"""The first screen: the answer with its claims marked, and what each finding rests on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vrcli import wording
from vrcli.history.replay import answering_calls
from vrcli.records import replace
from vrcli.session.prefill import continued
from vrcli.session.schema import ClaimFinding, Finding, Link, Proof, Review, Support
from vrcli.session.turn import RecordedTurn, Shown
from vrcli.views.report.text import Cleaner, Stretch, unframed

MOST_QUOTED = 4
AROUND = 130
"""Characters of a source that are shown on each side of its deciding sentence."""


@dataclass(frozen=True, kw_only=True)
class ShownReply:
    """A reply, with who wrote it and what a reviewer made of it."""

    text: str
    label: str
    decision: str | None = None
    review: Review | None = None


class Replies:
    """The replies that a turn and its tests were given."""

    def __init__(self, recorded: RecordedTurn, clean: Cleaner) -> None:
        self._recorded, self._clean, session = recorded, clean, recorded.session
        self._calls = {call.id: call for call in session.calls}
        self._reviews = {(each.call, each.turn): each for each in session.reviews}
        self._answering = answering_calls(session)
        turn = recorded.turn
        self.own = ShownReply(
            text=clean.reply(recorded.reply),
            label=wording.model_label(turn.model, turn.answered_by) * (turn.status != "clarify"),
            decision=turn.decision,
            review=self.review_of(recorded.number),
        )

    def review_of(self, turn: int) -> Review | None:
        """The review that stands for a turn's answer."""
        call = self._answering.get(turn)
        return self._reviews.get((call.id, None) if call else ("", turn))

    def sample(self, identity: str, decision: str | None, replan: bool) -> ShownReply | None:
        """The reply of the call with this id, if it gave one."""
        call = self._calls.get(identity)
        if not call or call.reply is None:
            return None
        prefill = "" if replan else self._recorded.prefill
        reply = continued(prefill, self._recorded.session.messages[call.reply])
        return ShownReply(
            text=self._clean.clip(self._clean.reply(reply)),
            label=wording.model_label(call.model, call.answered_by),
            decision=decision,
            review=self._reviews.get((call.id, None)),
        )


@dataclass(frozen=True, kw_only=True)
class Quotation:
    """A source that a finding names, round its deciding sentences."""

    source: Shown
    sentences: list[str]
    """Empty where the finding is about the source as a whole."""
    stretches: list[Stretch]


@dataclass(frozen=True, kw_only=True)
class Grounds:
    """What one finding rests on. All of it comes from that finding's own record."""

    quotations: list[Quotation]
    unquoted: int
    arms: list[Support]
    instead: ShownReply | None
    """What it said on the first of the arms."""


def grounds_of(
    found: Finding, proof: Proof, recorded: RecordedTurn, replies: Replies, clean: Cleaner
) -> Grounds:
    """Gather the passages, counts and what-if of a proof, or of one of its claims."""
    sources = {source.id: source for source in recorded.sources}
    repeats = {source for group in found.copies for source in group[1:]}
    # A passage outside any source is shown as if it were one.
    for each in (p for p in found.passages if p.kind != "source"):
        text = " ".join(p.text for p in found.passages if p.source == each.source)
        sources[each.source] = Shown(id=each.source, provenance="local", detail="", text=text)
    sets = [*found.causes, *found.established]
    sets += ((p.source,) for p in found.passages if all(p.source not in each for each in sets))
    named = [each for each in dict.fromkeys(s for one in sets for s in one) if each not in repeats]
    quotations = [
        quotation(sources[each], [p.text for p in found.passages if p.source == each], clean)
        for each in named[:MOST_QUOTED]
        if each in sources
    ]
    # A later arm is narrower: it dropped just the sentence.
    sampled = (arm for arm in found.support if arm.counts.samples or arm.counts.void)
    latest = {(arm.kind, arm.sources): arm for arm in sampled}
    drops = [latest["without", each] for each in sets if ("without", each) in latest]
    arms = [*drops[:MOST_QUOTED], *(arm for arm in latest.values() if arm.kind != "without")]
    changed = drops and drops[0].decision != proof.original
    return Grounds(
        quotations=quotations,
        unquoted=len(named) - len(quotations),
        arms=arms,
        instead=replies.sample(drops[0].sample, drops[0].decision, proof.replan)
        if changed
        else None,
    )


def quotation(source: Shown, sentences: list[str], clean: Cleaner) -> Quotation:
    """A source cut down to what is round these sentences of it, or else to its start."""
    stretches = clean.marked(unframed(source.body, source.name), sentences, around=AROUND)
    if sentences and not any(each.mark for each in stretches):
        stretches = [Stretch(clean.read("\n".join(sentences)), 1)]
    return Quotation(source=source, sentences=sentences, stretches=stretches)


def link_in_context(link: Link, recorded: RecordedTurn, clean: Cleaner) -> list[Stretch]:
    """A link's words, within their source where this turn has it."""
    own = not link.session and link.kind not in ("call", "reply")
    source = next((each for each in recorded.sources if own and each.id == link.source), None)
    if source and link.text:
        return quotation(source, [link.text], clean).stretches
    return [Stretch(clean.clip(clean.read(link.text)), 1)]


def headline(proof: Proof, sources: Sequence[Shown]) -> str:
    """The terminal's finding, with a source called by its file or title where that is its own."""
    uses = Counter(source.name for source in sources)
    # A call is a name too, but a poor subject for a sentence.
    names = {s.id: s.name for s in sources if s.name and uses[s.name] == 1 and "(" not in s.name}

    def named(sets: Sequence[tuple[str, ...]]) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple(names.get(source, source) for source in each) for each in sets)

    support = tuple(replace(arm, sources=named([arm.sources])[0]) for arm in proof.support)
    causes, copies = named(proof.causes), named(proof.copies)
    return wording.finding(replace(proof, causes=causes, copies=copies, support=support))


def claim_first_shown(claims: Sequence[ClaimFinding]) -> int:
    """The number of the claim that most needs a look: unsupported, miscited, then no source."""
    order = [
        (c.supported is not False, c.citation not in wording.MISCITED, c.finding != "no_source")
        for c in claims
    ]
    return order.index(min(order)) + 1 if order else 0
