"""The replies that a page shows, and the words round each passage that a finding names."""

from dataclasses import dataclass

from vrcli import wording
from vrcli.history.replay import standing_reviews
from vrcli.session.messages import Message
from vrcli.session.prefill import continued
from vrcli.session.schema import Finding, Link, Passage, Proof, Review
from vrcli.session.turn import RecordedTurn
from vrcli.views.report.text import Cleaner, Stretch, find, unframed

AROUND = 130
"""Characters of a source that are shown on each side of its deciding sentence."""


@dataclass(frozen=True, kw_only=True)
class ShownReply:
    """A reply, with who wrote it and what a reviewer made of it."""

    message: Message | None
    text: str
    """With its calls."""
    label: str
    decision: str | None = None
    review: Review | None = None


class Replies:
    """The replies that a turn and its tests were given."""

    def __init__(self, recorded: RecordedTurn, clean: Cleaner) -> None:
        self._recorded, self._clean, session = recorded, clean, recorded.session
        self._calls = {call.id: call for call in session.calls}
        self._reviews = {each.call: each for each in session.reviews}
        turn = recorded.turn
        self.own = ShownReply(
            message=recorded.reply,
            text=clean.reply(recorded.reply),
            label=wording.model_label(turn.model, turn.answered_by) * (turn.status != "clarify"),
            decision=turn.decision,
            review=standing_reviews(session).get(recorded.number),
        )

    def sample(self, identity: str, decision: str | None, replan: bool) -> ShownReply | None:
        """The reply of the call with this id, if it gave one."""
        call = self._calls.get(identity)
        if not call or call.reply is None:
            return None
        prefill = "" if replan else self._recorded.prefill
        reply = continued(prefill, self._recorded.session.messages[call.reply])
        return ShownReply(
            message=reply,
            text=self._clean.clip(self._clean.reply(reply)),
            label=wording.model_label(call.model, call.answered_by),
            decision=decision,
            review=self._reviews.get(call.id),
        )

    def instead(self, found: Finding, proof: Proof) -> ShownReply | None:
        """What the model said without a finding's first cause, if that was something else."""
        first = (*found.causes, *((each.source,) for each in found.passages))[:1]
        # A later arm is narrower: it dropped just the sentence.
        arms = (e for e in found.support[::-1] if e.kind == "without" and e.sources in first)
        arm = next((each for each in arms if each.sample), None)
        differs = arm and arm.decision != proof.original
        return self.sample(arm.sample, arm.decision, proof.replan) if arm and differs else None


def in_context(passage: Passage | Link, recorded: RecordedTurn, clean: Cleaner) -> list[Stretch]:
    """A passage marked among the words round it. One with no text gives its source's start."""
    stretches = clean.marked(_home(passage, recorded, clean), [passage.text], around=AROUND)
    found = not passage.text or any(each.mark for each in stretches)
    return stretches if found else [Stretch(clean.clip(clean.read(passage.text)), 1)]


def in_full(link: Link, recorded: RecordedTurn, clean: Cleaner) -> list[Stretch]:
    """All of the source, call or reply that a link's words are in."""
    return clean.marked(_home(link, recorded, clean) or link.text, [link.text])


def _home(passage: Passage | Link, recorded: RecordedTurn, clean: Cleaner) -> str:
    if isinstance(passage, Link):
        if passage.session or passage.turn > len(recorded.session.turns):
            return ""
        recorded = RecordedTurn(recorded.session, passage.turn)
    if passage.kind in ("call", "reply"):
        own = (clean.reply(e) for e in recorded.request.messages[::-1] if e.role == "assistant")
        return next((each for each in own if find(each, clean(passage.text))), "")
    sources = (each for each in recorded.sources if each.id == passage.source)
    return next((unframed(each.body, each.name) for each in sources), "")
