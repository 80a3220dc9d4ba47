"""Each source with its hint and its standing, which are never merged into one score."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

from vrcli import wording
from vrcli.audit.account import TurnFacts
from vrcli.experiments.standings import Pieces, Standings
from vrcli.naming import plain_name
from vrcli.results import Ranked
from vrcli.session.messages import UNSEEN
from vrcli.session.schema import CLAIMS
from vrcli.views.report.reruns import PROVEN, ShownTest, ShownTests, badge
from vrcli.views.report.text import Cleaner, Stretch, unframed


@dataclass(frozen=True, kw_only=True)
class SourceRow:
    """One source as the page lists it."""

    anchor: str
    source: Ranked
    name: str
    badge: str
    roles: list[str]
    """What it is shown to cause apart from the page's outcome, and which claims it causes."""
    detail: str
    call: str
    """The tool call that it answered, with the arguments."""
    stretches: list[Stretch]
    phrases: list[str]
    test: ShownTest | None
    """The test of this source alone."""
    units: Pieces
    flag: str
    """`--without NAME`, quoted. Empty where no rerun can be offered."""

    @property
    def seen(self) -> bool:
        return self.source.provenance not in UNSEEN

    @property
    def proven(self) -> bool:
        return self.source.standing in PROVEN

    @property
    def peek(self) -> str:
        """Its deciding sentence, or else its start."""
        return max(self.stretches, key=lambda each: bool(each.mark), default=Stretch("")).text


def rows_of(facts: TurnFacts, tests: ShownTests, clean: Cleaner) -> list[SourceRow]:
    """What is proven first, then by hint. A list follows the items, as it only repeats them."""
    recorded, why, roles = facts.recorded, facts.why, _roles(facts)
    shown, calls = {source.id: source for source in recorded.sources}, recorded.calls
    alone = {test.units: test for test in reversed(tests.all) if test.bears and test.units}
    found = (*facts.proofs.values(), *(claim for claim, _ in facts.claims))
    quoted = [(each.source, each.text) for own in found for each in own.passages]
    chains = (*facts.proofs.values(), *facts.chains)
    quoted += ((k.source, k.text) for p in chains for k in p.chain if not k.session)
    answer = " ".join(clean(recorded.answer).split())
    rows = []
    for number, source in enumerate(why.sources, 1):
        said, units = shown[source.id], tests.units.of([source.id])
        call = calls.get(source.id) or calls.get(said.whole)
        offer = why.testable and source.provenance not in UNSEEN
        test, words = alone.get(units), badge(facts, source.standing, why.outcome, why.decision)
        if roles[source.id] and source.standing in ("untested", "cleared"):
            words = ""
        row = SourceRow(
            name=plain_name(source.id, source.name),
            badge=test.badge if test and test.standing == source.standing else words,
            roles=roles[source.id],
            anchor=f"s{number}",
            source=source,
            detail=clean.remark(said.detail),
            call=clean.clip(clean.call(call.name, call.arguments), 1000) if call else "",
            stretches=clean.marked(
                unframed(said.text, said.name), [text for name, text in quoted if name == source.id]
            ),
            # A phrase that cleaning took out of the answer is part of a path.
            phrases=[phrase for phrase in source.phrases if clean(phrase) in answer],
            test=test,
            units=units,
            flag=clean.command("--without", source.selector).removeprefix("vr ") if offer else "",
        )
        rows.append(row)
    return sorted(
        rows, key=lambda r: (not r.proven, not r.roles, not r.seen, not r.test, r.source.has_items)
    )


def _roles(facts: TurnFacts) -> dict[str, list[str]]:
    roles, claims = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for number, (claim, _) in enumerate(facts.claims, 1):
        for source in {*(each.source for each in claim.passages), *chain(*claim.causes)}:
            claims[source].append(str(number))
    for source, numbers in claims.items():
        roles[source].append(f"Behind claim{'s' * bool(numbers[1:])} {wording.some(numbers, 6)}")
    own = [each for each in facts.tests if not each.fix]
    others = {e.outcome: e.original for e in own} | {o: p.original for o, p in facts.proofs.items()}
    for outcome in sorted(
        others.keys() - {facts.why.outcome, CLAIMS, *(p.outcome for _, p in facts.claims)}
    ):
        standings = Standings(facts.recorded, outcome, [t for t in own if t.outcome == outcome])
        for source in (e.id for e in facts.recorded.sources if standings.of(e) in PROVEN):
            roles[source].append(badge(facts, "changed", outcome, others[outcome]))
    for source in {s for each in facts.chains for s in each.linked}:
        roles[source].append("A link of the chain")
    return roles
