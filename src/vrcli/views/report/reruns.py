"""The tests made of a turn, by `rerun` or `--prove`, each with its what-if answer."""

from collections.abc import Iterator
from dataclasses import dataclass

from vrcli import account, wording
from vrcli.audit.account import TurnFacts
from vrcli.experiments.standings import Pieces, Units, as_test, standing_after
from vrcli.history.diff import word_diff
from vrcli.naming import called
from vrcli.results import OnRecord, Standing, WordRun
from vrcli.session.judgement import Judgement
from vrcli.session.schema import Carrier, Fix, Proof, Rerun
from vrcli.session.system_prompt import prompt_places
from vrcli.session.turn import same_outcome
from vrcli.views.report.answer import Replies, ShownReply
from vrcli.views.report.text import Cleaner, unframed

PROVEN: tuple[Standing, ...] = ("changed", "together", "carried")


@dataclass(frozen=True, kw_only=True)
class ShownTest:
    """One test on record, as the page shows it."""

    anchor: str
    made: Rerun | Proof
    change: str
    units: Pieces
    """What it dropped, if it did nothing else."""
    verdicts: list[account.ToldVerdict]
    standing: Standing | None
    badge: str
    bears: bool
    """It watched the outcome that the page is about, or none."""
    superseded: bool
    reply: ShownReply | None
    words: list[WordRun]
    notes: list[str]
    carriers: tuple[Carrier, ...]
    fix: Fix | None
    edits: list[tuple[str, list[WordRun]]]
    """For a fix: each thing that it replaced, and how the words differ."""

    @property
    def changed(self) -> bool:
        return self.standing in ("changed", "carried")


class ShownTests:
    """Gathers a turn's tests."""

    def __init__(self, facts: TurnFacts, replies: Replies, clean: Cleaner) -> None:
        self._facts, self._recorded, self._replies, self._clean = (
            facts,
            facts.recorded,
            replies,
            clean,
        )
        self.units = Units(facts.recorded)
        found = list(self._reruns())
        for at, proof in enumerate(facts.proofs.values()):
            found += self._proved(proof, f"p{at}-")
        self.fix = next((each for each in found if each.fix and not each.superseded), None)
        """The one that was tried last, however it fared."""
        self.all = sorted(
            found,
            key=lambda t: (t.superseded, not t.bears, not (t.changed or t.fix), not t.verdicts),
        )
        """Those that still stand come first, and among them fixes and what changed the answer."""

    def badge(self, standing: Standing, outcome: str | None, original: str | None) -> str:
        """A standing in words, which name its outcome unless that is the turn's own."""
        own = same_outcome(self._recorded.turn.outcome or "", outcome or "")
        if own or not original or standing not in ("changed", "held"):
            return wording.STANDINGS[standing]
        watched = wording.watched(outcome, original)
        return f"Leads to {watched}" if standing == "changed" else f"Not needed for {watched}"

    def _reruns(self) -> Iterator[ShownTest]:
        standing = {test.rerun: test for test in self._facts.tests}
        for number, rerun in reversed(list(enumerate(self._recorded.session.reruns, 1))):
            if rerun.turn == self._recorded.number:
                name, result = f"r{number}", rerun.result
                old = as_test(rerun, result, rerun.without, name) if result else None
                reply = self._replies.sample(rerun.sample, rerun.decision, rerun.replan)
                yield self._shown(name, rerun, standing.get(name, old), reply)

    def _proved(self, proof: Proof, anchor: str) -> Iterator[ShownTest]:
        """The whole sources that a proof dropped, each with a reply that it paid for."""
        arms = {a.sources: a for a in proof.support if a.kind == "without" and not a.narrowed}
        tests = {
            self.units.named(test.without): test
            for test in self._facts.tests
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
                reply = (
                    self._replies.sample(arm.sample, arm.decision, proof.replan) if arm else None
                )
                yield self._shown(f"{anchor}{at}", proof, test, reply)

    def _shown(
        self,
        anchor: str,
        made: Rerun | Proof,
        test: OnRecord | None,
        reply: ShownReply | None,
    ) -> ShownTest:
        why, turn = self._facts.why, self._recorded.turn
        rerun = made if isinstance(made, Rerun) else None
        fix = rerun.fix if rerun else None
        without = rerun.without if rerun else test.without if test else ()
        verdicts = account.of_test(test, why.names) if test else []
        standing = standing_after(test) if test else None
        badge = self.badge(standing, made.outcome, made.original) if standing else "No verdict"
        if standing == "held" and reply and reply.decision != made.original:
            badge = "May sway the answer"
        elif test and fix and standing != "inconclusive":
            badge = (
                "Does not stop it"
                if standing == "held"
                else "Lessens it"
                if test.result.dropped.held
                else "Stops it"
            )
        bears = made.outcome in (None, why.outcome)
        notes = [
            f"This test watched {made.outcome}, not the decision."
            * (not bears and turn.outcome == why.outcome),
            wording.tested_on(made.model, turn.model, fix),
            wording.REPLANNED * made.replan,
            *wording.about_the_test(turn.outcome, made),
        ]
        return ShownTest(
            anchor=anchor,
            made=made,
            change=verdicts[0].change
            if verdicts
            else wording.change(called(without, why.names), fix, why.names),
            units=frozenset() if fix else self.units.named(without),
            verdicts=verdicts,
            standing=standing,
            badge=badge,
            bears=bears,
            superseded=bool(rerun and test and test not in self._facts.tests),
            reply=reply,
            words=list(word_diff(self._clean.clip(self._replies.own.text), reply.text))
            if reply
            else [],
            notes=[each for each in notes if each],
            carriers=rerun.carriers if rerun else (),
            fix=fix,
            edits=list(self._edits(fix)) if fix else [],
        )

    def _edits(self, fix: Fix) -> Iterator[tuple[str, list[WordRun]]]:
        recorded, clean = self._recorded, self._clean
        changes = [
            (
                wording.listed(called([each.source], self._facts.why.names)),
                [unframed(s.body, s.name) for s in recorded.sources if s.id in each.ids],
                each.text,
            )
            for each in fix.replaced
        ]
        if fix.system is not None:
            messages = recorded.request.messages
            prompt = [messages[at].text for at in prompt_places(messages)]
            changes.append(("the system prompt", prompt, fix.system))
        for name, old, new in changes:
            before, after = (clean.clip(clean.read(text)) for text in ("\n".join(old), new))
            yield name, list(word_diff(before, after))
