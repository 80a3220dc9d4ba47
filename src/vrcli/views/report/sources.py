"""Each source with its hint and its standing, which are never merged into one score."""

from dataclasses import dataclass

from vrcli.audit.account import ORIGINS
from vrcli.experiments.standings import Pieces
from vrcli.results import Ranked, Why
from vrcli.session.messages import UNSEEN
from vrcli.session.turn import RecordedTurn
from vrcli.views.report.reruns import PROVEN, ShownTest, ShownTests
from vrcli.views.report.text import Cleaner, Stretch, unframed

PROVENANCES = {
    **ORIGINS,
    "not_consulted": "the model did not use it for this reply",
    "ignored": "left out on purpose",
    "edited": "replaced for a test, and not what the source said",
}


@dataclass(frozen=True, kw_only=True)
class SourceRow:
    """One source as the page lists it."""

    anchor: str
    source: Ranked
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
        marked = (each.text for each in self.stretches if each.mark)
        return next(marked, "") or unframed("".join(each.text for each in self.stretches))


def rows_of(recorded: RecordedTurn, why: Why, tests: ShownTests, clean: Cleaner) -> list[SourceRow]:
    """What is proven first, then by hint. A list follows the items, as it only repeats them."""
    shown, calls = {source.id: source for source in recorded.sources}, recorded.calls
    alone = {test.units: test for test in reversed(tests.all) if test.bears and test.units}
    found = [each for each in (why.proof, *why.claims) if each and each.causes]
    passages = (passage for each in found for passage in each.passages)
    links = (k for k in why.proof.chain if not k.session) if why.proof else ()
    quoted = [*((p.source, p.text) for p in passages), *((k.source, k.text) for k in links)]
    answer = " ".join(clean(recorded.answer).split())
    rows = []
    for number, source in enumerate(why.sources, 1):
        said, units = shown[source.id], tests.units.of([source.id])
        call = calls.get(source.id) or calls.get(said.whole)
        offer = why.testable and source.provenance not in UNSEEN
        row = SourceRow(
            anchor=f"s{number}",
            source=source,
            detail=clean.remark(said.detail),
            call=clean.clip(clean.call(call.name, call.arguments), 1000) if call else "",
            stretches=clean.marked(said.text, [text for name, text in quoted if name == source.id]),
            # A phrase that cleaning took out of the answer is part of a path.
            phrases=[phrase for phrase in source.phrases if clean(phrase) in answer],
            test=alone.get(units),
            units=units,
            flag=clean.command("--without", source.selector).removeprefix("vr ") if offer else "",
        )
        rows.append(row)
    return sorted(rows, key=lambda r: (not r.proven, not r.seen, not r.test, r.source.has_items))
