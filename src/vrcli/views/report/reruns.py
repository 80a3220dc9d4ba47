"""The tests made of a turn, by `rerun` or `--prove`, each with its what-if answer."""

from collections.abc import Iterable, Iterator

from vrcli import account, wording
from vrcli.audit.account import TurnFacts
from vrcli.experiments.standings import Units, as_test, standing_after
from vrcli.history.diff import word_diff
from vrcli.naming import called
from vrcli.results import OnRecord, Standing, WordRun
from vrcli.session.judgement import Judgement
from vrcli.session.schema import Fix, Proof, Rerun
from vrcli.session.system_prompt import prompt_places
from vrcli.session.turn import same_outcome
from vrcli.views.report.answer import Replies, ShownReply
from vrcli.views.report.text import Cleaner, unframed

PROVEN: tuple[Standing, ...] = ("changed", "together", "carried")


def badge(facts: TurnFacts, standing: Standing, outcome: str | None, original: str | None) -> str:
    """A standing in words, which name its outcome unless that is the turn's own."""
    own = same_outcome(facts.recorded.turn.outcome or "", outcome or "")
    if own or not original or standing not in ("changed", "held"):
        return wording.STANDINGS[standing]
    watched = wording.watched(outcome, original)
    return f"Leads to {watched}" if standing == "changed" else f"Not needed for {watched}"


class ShownTest:
    """One test on record, as the page shows it. A rerun with no outcome has no verdict."""

    def __init__(
        self,
        tests: "ShownTests",
        anchor: str,
        made: Rerun | Proof,
        test: OnRecord | None,
        reply: ShownReply | None,
    ) -> None:
        self._facts, why = tests.facts, tests.facts.why
        self.anchor, self.made, self.reply = anchor, made, reply
        rerun = made if isinstance(made, Rerun) else None
        without = rerun.without if rerun else test.without if test else ()
        self.fix, self.carriers = (rerun.fix, rerun.carriers) if rerun else (None, ())
        self.change = wording.change(called(without, why.names), self.fix, why.names)
        self.units = frozenset() if self.fix else tests.units.named(without)
        self.verdicts = account.of_test(test, why.names) if test else []
        self.standing = standing_after(test) if test else None
        self.changed = self.standing in ("changed", "carried")
        self.bears = made.outcome in (None, why.outcome)
        """It watched the outcome that the page is about, or none."""
        self.superseded = bool(rerun and test and test not in tests.facts.tests)
        self.words = list(word_diff(tests.answer, reply.text)) if reply else []
        self.edits = list(_edits(self.fix, tests.facts, tests.clean)) if self.fix else []

    @property
    def badge(self) -> str:
        if not self.standing:
            return "No verdict"
        result, made = self.verdicts[0].result, self.made
        if self.fix and result.verdict == "changed":
            return "Lessens it" if result.dropped.held else "Stops it"
        if result.verdict == "held" and self.fix:
            return "Does not stop it"
        if self.standing == "held" and self.reply and self.reply.decision != made.original:
            return "May sway the answer"
        return badge(self._facts, self.standing, made.outcome, made.original)

    @property
    def notes(self) -> list[str]:
        turn, made = self._facts.recorded.turn, self.made
        aside = not self.bears and turn.outcome == self._facts.why.outcome
        notes = [
            f"This test watched {made.outcome}, not the decision." * aside,
            wording.tested_on(made.model, turn.model, self.fix),
            wording.REPLANNED * made.replan,
            *wording.about_the_test(turn.outcome, made),
        ]
        return [each for each in notes if each]


class ShownTests:
    """Gathers a turn's tests."""

    def __init__(self, facts: TurnFacts, replies: Replies, clean: Cleaner) -> None:
        self.facts, self.clean, self.units = facts, clean, Units(facts.recorded)
        self._recorded, self._replies = facts.recorded, replies
        self.answer = clean.clip(replies.own.text)
        self.all = list(self._reruns())
        """Those that still stand come first, and among them fixes and what changed the answer."""
        for at, proof in enumerate(facts.proofs.values()):
            self.all += self._proved(proof, f"p{at}-")
        self.fix = next((each for each in self.all if each.fix and not each.superseded), None)
        """The one that was tried last, however it fared."""
        self.all.sort(key=lambda t: (t.superseded, not t.bears, not (t.changed or t.fix)))

    def _reruns(self) -> Iterator[ShownTest]:
        standing = {test.rerun: test for test in self.facts.tests}
        for number, rerun in reversed(list(enumerate(self._recorded.session.reruns, 1))):
            if rerun.turn == self._recorded.number:
                name, result = f"r{number}", rerun.result
                old = as_test(rerun, result, rerun.without, name) if result else None
                reply = self._replies.sample(rerun.sample, rerun.decision, rerun.replan)
                yield ShownTest(self, name, rerun, standing.get(name, old), reply)

    def _proved(self, proof: Proof, anchor: str) -> Iterator[ShownTest]:
        """The whole sources that a proof dropped, each with a reply that it paid for."""
        arms = {a.sources: a for a in proof.support if a.kind == "without" and not a.narrowed}
        tests = {
            self.units.named(test.without): test
            for test in self.facts.tests
            if (test.model, test.outcome, test.replan) == (proof.model, proof.outcome, proof.replan)
            if not test.fix
        }
        causes = (*proof.causes, *proof.established)
        for at, ids in enumerate(dict.fromkeys([*causes, *zip(proof.verdicts, strict=True)])):
            arm, test = arms.get(ids), tests.get(self.units.of(ids))
            if arm and not test and ids in causes:
                result = Judgement(verdict="changed", baseline=proof.baseline, dropped=arm.counts)
                test = as_test(proof, result, map(self._recorded.selector, ids))
            if test and not test.rerun:
                said = (arm.sample, arm.decision) if arm else ("", None)
                reply = self._replies.sample(*said, proof.replan)
                yield ShownTest(self, f"{anchor}{at}", proof, test, reply)


def _edits(fix: Fix, facts: TurnFacts, clean: Cleaner) -> Iterator[tuple[str, list[WordRun]]]:
    """Each thing that a fix replaced, and how the words differ."""

    def differences(old: Iterable[str], new: str) -> list[WordRun]:
        return list(word_diff(*(clean.clip(clean.read(text)) for text in ("\n".join(old), new))))

    for each in fix.replaced:
        old = (unframed(s.body, s.name) for s in facts.recorded.sources if s.id in each.ids)
        yield called([each.source], facts.why.names)[0], differences(old, each.text)
    if fix.system is not None:
        messages = facts.recorded.request.messages
        old = (messages[at].text for at in prompt_places(messages))
        yield "the system prompt", differences(old, fix.system)
