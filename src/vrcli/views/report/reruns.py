"""The tests made of a turn, by `rerun` or `--prove`, each with its what-if answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from vrcli import wording
from vrcli.experiments.standings import Pieces, Units, fixes_on_record, on_record, standing_after
from vrcli.history.diff import word_diff
from vrcli.results import OnRecord, Standing, Why, WordRun
from vrcli.session.judgement import Counts, Judgement
from vrcli.session.schema import Carrier, Fix, Proof, Rerun
from vrcli.session.system_prompt import prompt_places
from vrcli.session.turn import RecordedTurn
from vrcli.views.report.answer import Replies, ShownReply
from vrcli.views.report.text import Cleaner

PROVEN: tuple[Standing, ...] = ("changed", "together", "carried")


@dataclass(frozen=True, kw_only=True)
class ShownTest:
    """One test on record, as the page shows it."""

    anchor: str
    rerun: str = ""
    """Empty where `--prove` made it."""
    without: tuple[str, ...]
    units: Pieces
    outcome: str | None
    original: str | None
    bears: bool
    """It watched the outcome that the page is about, or none."""
    standing: Standing | None
    result: Judgement | None = None
    counts: tuple[Counts, Counts] | None
    """With the sources, and without. A proof may have these and no verdict."""
    reply: ShownReply | None
    words: list[WordRun]
    notes: list[str]
    covered_by: tuple[str, ...] = ()
    carriers: tuple[Carrier, ...] = ()
    without_carriers: Judgement | None = None
    carried: bool = False
    """`result` itself is for the sources and their carriers together."""
    superseded: bool = False
    fix: Fix | None = None
    edits: tuple[tuple[str, list[WordRun]], ...] = ()
    """For a fix: each thing that it replaced, and how the words differ."""

    @property
    def changed(self) -> bool:
        return self.standing in ("changed", "carried")

    @property
    def watched(self) -> str:
        return wording.watched(self.outcome, self.original)

    @property
    def title(self) -> str:
        """How the test differs from the recording."""
        names = self.dropped if len(self.dropped) <= 6 else [wording.some(self.dropped, 5)]
        change = wording.change(names, self.fix)
        return change[:1].upper() + change[1:]

    def sentence(self, result: Judgement, dropped: tuple[str, ...]) -> str:
        """What one of its verdicts establishes."""
        if self.fix:
            return wording.effect(result, dropped, self.fix, self.watched)
        return wording.claim(result, dropped, self.watched, self.covered_by)

    @property
    def with_carriers(self) -> tuple[str, ...]:
        return (*self.without, "what repeats it")

    @property
    def dropped(self) -> tuple[str, ...]:
        """What `result` and `reply` did without, in words."""
        return self.with_carriers if self.carried else self.without


class ShownTests:
    """Gathers a turn's tests."""

    def __init__(self, recorded: RecordedTurn, why: Why, replies: Replies, clean: Cleaner) -> None:
        self._recorded, self._replies, self._outcome = recorded, replies, why.outcome
        self._clean = clean
        self._answer, self._numbers = clean.clip(replies.own.text), count(1)
        self._on_record = on_record(recorded)
        self.units = Units(recorded)
        own = (p for p in recorded.session.proofs if p.turn == recorded.number)
        self.proofs = {proof.outcome: proof for proof in own}
        """The latest for each outcome."""
        found = [*self._reruns(), *(t for p in self.proofs.values() for t in self._proved(p))]
        self.all = sorted(
            found, key=lambda t: (t.superseded, not t.bears, not t.changed, not t.counts)
        )
        """Those that still stand come first, and among them those that changed the answer."""

    def _reruns(self) -> Iterator[ShownTest]:
        standing = {t.rerun: t for t in (*self._on_record, *fixes_on_record(self._recorded))}
        for number, rerun in reversed(list(enumerate(self._recorded.session.reruns, 1))):
            if rerun.turn != self._recorded.number:
                continue
            name, result = f"r{number}", rerun.result
            reply = self._replies.sample(rerun.sample, rerun.decision, rerun.replan)
            test = standing.get(name)
            yield ShownTest(
                anchor=name,
                rerun=name,
                without=rerun.without,
                units=frozenset() if rerun.fix else self.units.of(rerun.dropped),
                outcome=rerun.outcome,
                original=rerun.original,
                bears=rerun.outcome in (None, self._outcome),
                standing=standing_after(test) if test else result.verdict if result else None,
                result=result,
                counts=(result.baseline, result.dropped) if result else None,
                reply=reply,
                words=self._diff(reply),
                notes=self._notes(rerun),
                covered_by=test.covered_by if test else (),
                carriers=rerun.carriers,
                without_carriers=rerun.without_carriers,
                superseded=bool(result) and not test,
                fix=rerun.fix,
                edits=tuple(self._edits(rerun.fix)) if rerun.fix else (),
            )

    def _proved(self, proof: Proof) -> Iterator[ShownTest]:
        """The whole sources that a proof dropped, each with a reply that it paid for."""
        arms = {a.sources: a for a in proof.support if a.kind == "without" and not a.narrowed}
        tests: dict[Pieces, OnRecord] = {
            self.units.named(test.without): test
            for test in self._on_record
            if (test.model, test.outcome, test.replan) == (proof.model, proof.outcome, proof.replan)
        }
        sets = [*proof.causes, *proof.established, *((source,) for source in proof.verdicts)]
        for names in dict.fromkeys(sets):
            units, arm = self.units.of(names), arms.get(names)
            if test := tests.get(units):
                if test.rerun:
                    continue
                standing, counts = standing_after(test), (test.result.baseline, test.result.dropped)
            elif arm and names in (*proof.causes, *proof.established):
                standing = "carried" if proof.without_carriers else "changed"
                counts = (proof.baseline, arm.counts)
            else:
                continue
            reply = self._replies.sample(arm.sample, arm.decision, proof.replan) if arm else None
            yield ShownTest(
                anchor=f"p{next(self._numbers)}",
                without=names,
                units=units,
                outcome=proof.outcome,
                original=proof.original,
                bears=proof.outcome == self._outcome,
                standing=standing,
                result=test.result if test else None,
                counts=counts,
                reply=reply,
                words=self._diff(reply),
                notes=self._notes(proof),
                covered_by=test.covered_by if test else (),
                carried=proof.without_carriers,
            )

    def _edits(self, fix: Fix) -> Iterator[tuple[str, list[WordRun]]]:
        recorded, clean = self._recorded, self._clean
        changes = [
            (each.source, [s.body for s in recorded.sources if s.id in each.ids], each.text)
            for each in fix.replaced
        ]
        if fix.system is not None:
            messages = recorded.request.messages
            prompt = [messages[at].text for at in prompt_places(messages)]
            changes.append(("the system prompt", prompt, fix.system))
        for name, old, new in changes:
            before, after = (clean.clip(clean.read(text)) for text in ("\n".join(old), new))
            yield name, list(word_diff(before, after))

    def _diff(self, reply: ShownReply | None) -> list[WordRun]:
        return list(word_diff(self._answer, reply.text)) if reply else []

    def _notes(self, test: Rerun | Proof) -> list[str]:
        turn = self._recorded.turn
        aside = test.outcome not in (None, self._outcome) and turn.outcome == self._outcome
        notes = [
            f"This test watched {test.outcome}, not the decision." * aside,
            wording.tested_on(
                test.model, turn.model, test.fix if isinstance(test, Rerun) else None
            ),
            wording.REPLANNED * test.replan,
            *wording.about_the_test(turn.outcome, test),
        ]
        return [each for each in notes if each]
