"""The tests on record for a turn, and where they leave each source. Every view uses these."""

from collections.abc import Iterable, Iterator, Sequence

from vrcli.records import replace
from vrcli.results import OnRecord, Standing
from vrcli.session.messages import UNSEEN
from vrcli.session.schema import Proof
from vrcli.session.turn import RecordedTurn, Shown, split_id

Pieces = frozenset[int]


class Units:
    """Names a set of sources by its smallest pieces, so that a list equals all its items."""

    def __init__(self, recorded: RecordedTurn) -> None:
        self._pieces: dict[str, set[int]] = {}
        seen = set(recorded.consulted)
        for at, source in enumerate(recorded.sources):
            if at in seen and source.id in recorded.wholes:
                continue
            for each in filter(None, (source.id, source.whole)):
                name, call, item = split_id(each)
                numbered = f"{name}#{call or 1}" + ("" if item is None else f"[{item}]")
                for spelling in (name, numbered, each):
                    self._pieces.setdefault(spelling, set()).add(at)
        self._selector = recorded.selector

    def named(self, names: Iterable[str]) -> Pieces:
        """The positions that these names cover, as `--without` reads them."""
        return frozenset(at for name in names for at in self._pieces.get(name, ()))

    def of(self, ids: Iterable[str]) -> Pieces:
        """The positions that the sources with these ids cover."""
        return self.named(map(self._selector, ids))


def on_record(recorded: RecordedTurn) -> list[OnRecord]:
    """The verdicts that stand for a turn, of every outcome, oldest first."""
    return _with_cover(recorded, [test for test in _latest(_verdicts(recorded)) if not test.fix])


def fixes_on_record(recorded: RecordedTurn) -> list[OnRecord]:
    """The same for fixes, which say nothing of what the recorded sources did."""
    return [test for test in _latest(_verdicts(recorded)) if test.fix]


def _verdicts(recorded: RecordedTurn) -> Iterator[tuple[str, OnRecord]]:
    for proof in recorded.session.proofs:
        if proof.turn == recorded.number:
            for source, result in proof.verdicts.items():
                names = (recorded.selector(source),)
                test = OnRecord(
                    without=names,
                    model=proof.model,
                    outcome=proof.outcome,
                    original=proof.original,
                    result=result,
                    replan=proof.replan,
                    carried=proof.without_carriers,
                )
                yield proof.at, test
    for number, rerun in enumerate(recorded.session.reruns, 1):
        if rerun.turn == recorded.number and rerun.result:
            yield (
                rerun.at,
                OnRecord(
                    without=rerun.without,
                    model=rerun.model,
                    outcome=rerun.outcome or "",
                    original=rerun.original or "",
                    result=rerun.result,
                    without_carriers=rerun.without_carriers,
                    rerun=f"r{number}",
                    replan=rerun.replan,
                    fix=rerun.fix,
                ),
            )


def _latest(tests: Iterator[tuple[str, OnRecord]]) -> list[OnRecord]:
    """One for each distinct test, oldest first. A test cut short does not hide a settled one."""
    kept: dict[object, OnRecord] = {}
    for _, test in sorted(tests, key=lambda each: (each[1].result.doubt != "cap", each[0])):
        fix = test.fix and (frozenset(test.fix.edits), test.fix.against)
        key = (frozenset(test.without), fix, test.model, test.outcome, test.replan)
        kept.pop(key, None)
        kept[key] = test
    return list(kept.values())


def _with_cover(recorded: RecordedTurn, tests: Sequence[OnRecord]) -> list[OnRecord]:
    """The tests, with `covered_by` on each that held only because other sources stayed."""
    if all(test.result.verdict != "held" for test in tests):
        return list(tests)
    units = Units(recorded)
    proofs = {(p.model, p.outcome): p for p in recorded.session.proofs if p.turn == recorded.number}
    dropped = [(test, units.named(test.without)) for test in tests]

    def cover(test: OnRecord, gone: Pieces) -> Pieces:
        key = (test.model, test.outcome)
        alike = [(t.result.verdict, its) for t, its in dropped if (t.model, t.outcome) == key]
        causes = [units.of(cause) for cause in proofs[key].causes] if key in proofs else []
        # A rerun's set need not be minimal: the rest may decide alone, unless it held too.
        causes += (its for v, its in alike if v == "changed" and ("held", its - gone) in alike)
        return next((cause - gone for cause in causes if gone and gone < cause), frozenset())

    return [
        replace(test, covered_by=tuple(recorded.sources[at].id for at in sorted(cover(test, gone))))
        if test.result.verdict == "held"
        else test
        for test, gone in dropped
    ]


def standing_after(test: OnRecord) -> Standing:
    """Where one test leaves the sources that it dropped."""
    verdict = (test.without_carriers or test.result).verdict
    if verdict == "changed":
        return "carried" if test.carried or test.without_carriers else "changed"
    return "together" if test.covered_by else verdict


class Standings:
    """The standing of each of a turn's sources, given one outcome's tests and proof."""

    def __init__(
        self, recorded: RecordedTurn, tests: Sequence[OnRecord], proof: Proof | None
    ) -> None:
        self._recorded, self._proof = recorded, proof
        self._units = Units(recorded) if tests else None
        self._alone = {self._units.named(t.without): t for t in tests} if self._units else {}
        self._causes: dict[str, tuple[str, ...]] = {}
        # Being the only member of one cause outranks sharing another.
        for cause in sorted(proof.causes if proof else (), key=len, reverse=True):
            self._causes |= dict.fromkeys(cause, cause)
        if proof:
            swaying = (each.source for each in proof.passages if proof.finding == "found")
            self._causes = {source: (source, "") for source in swaying} | self._causes
            self._causes |= {each[0]: each for each in proof.established if len(each) == 1}

    def of(self, source: Shown) -> Standing:
        """Where one source stands."""
        test = self._alone.get(self._units.of([source.id])) if self._units else None
        proof, tested = self._proof, standing_after(test) if test else None
        if tested == "changed":
            return "carried" if source.provenance in UNSEEN else "changed"
        if proof and (cause := self._causes.get(source.id)):
            if proof.without_carriers:
                return "carried"
            return "changed" if len(cause) == 1 else "together"
        # A source that later steps repeat is spare in this turn, and is the cause all the same.
        if proof and source.id in proof.linked:
            return "carried"
        if tested:
            return tested
        searched = source.provenance not in UNSEEN and source.id not in self._recorded.wholes
        findings = (proof, *proof.claims) if proof else ()
        settled = findings and all(each.finding in ("found", "no_source") for each in findings)
        return "cleared" if searched and settled else "untested"
