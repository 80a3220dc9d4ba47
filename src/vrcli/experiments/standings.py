"""The tests on record for a turn, and where they leave each source. Every view uses these."""

from collections.abc import Iterable, Iterator, Sequence

from vrcli.records import replace
from vrcli.results import OnRecord, Standing
from vrcli.session.judgement import Judgement
from vrcli.session.messages import UNSEEN
from vrcli.session.schema import CLAIMS, ClaimFinding, Finding, Link, Proof, Rerun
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


def proofs_on_record(recorded: RecordedTurn) -> dict[str, Proof]:
    """The latest proof of each of a turn's outcomes, the newest first."""
    latest: dict[str, Proof] = {}
    for proof in reversed(recorded.session.proofs):
        if proof.turn == recorded.number:
            latest.setdefault(proof.outcome, proof)
    return latest


def chains_through(recorded: RecordedTurn) -> list[Proof]:
    """The latest proofs of other turns whose chains tested this one, the newest first."""
    latest: dict[tuple[int, str], Proof] = {}
    for proof in reversed(recorded.session.proofs):
        latest.setdefault((proof.turn, proof.outcome), proof)
    return [p for p in latest.values() if p.turn != recorded.number and links_at(recorded, p)]


def links_at(recorded: RecordedTurn, proof: Proof) -> list[Link]:
    """The links of a proof's chain that reruns of this turn confirmed."""
    return [each for each in proof.chain if (each.session, each.turn) == ("", recorded.number)]


def claims_on_record(recorded: RecordedTurn) -> list[tuple[ClaimFinding, Proof]]:
    """The latest finding on each claim, whether it was proved with the others or by itself."""
    proofs = proofs_on_record(recorded)
    whole = proofs.get(CLAIMS)
    found = {each.statement or each.text: (each, whole) for each in whole.claims} if whole else {}
    singles = [each for each in proofs.values() if each.claims and each is not whole]
    if not singles:
        return list(found.values())
    from vrcli.reading.claims import claims_in, makes

    own, order = claims_in(recorded.answer), list(proofs.values())
    for proof in reversed(singles):
        [claim] = proof.claims
        said = next((e for e in own for t in (e.statement, e.text) if makes(claim.text, t)), None)
        key = said.statement if said else claim.text
        old, by = found.get(key, (replace(claim, text=said.text) if said else claim, proof))
        unsettled = [each.finding == "inconclusive" for each in (claim, old)]
        if (unsettled[0], order.index(proof)) <= (unsettled[1], order.index(by)):
            # A claim by itself is traced and not read, so its support stays as it was.
            traced = {name: getattr(claim, name) for name in Finding.model_fields}
            stale = old.citation != "unsupported" and claim.causes != old.causes
            found[key] = replace(old, **traced, citation=None if stale else old.citation), proof
    places = {each.statement: at for at, each in enumerate(own)}
    return [found[key] for key in sorted(found, key=lambda key: places.get(key, len(own)))]


def on_record(recorded: RecordedTurn) -> list[OnRecord]:
    """The verdicts that stand for a turn, of every outcome, oldest first."""
    return _with_cover(recorded, [test for test in _latest(_verdicts(recorded)) if not test.fix])


def fixes_on_record(recorded: RecordedTurn) -> list[OnRecord]:
    """The same for fixes, which say nothing of what the recorded sources did."""
    return [test for test in _latest(_verdicts(recorded)) if test.fix]


def as_test(
    made: Rerun | Proof, result: Judgement, without: Iterable[str], rerun: str = ""
) -> OnRecord:
    """One verdict of a rerun or a proof."""
    return OnRecord(
        without=tuple(without),
        model=made.model,
        outcome=made.outcome or "",
        original=made.original or "",
        result=result,
        rerun=rerun or None,
        replan=made.replan,
        carried=isinstance(made, Proof) and made.without_carriers,
        without_carriers=made.without_carriers if isinstance(made, Rerun) else None,
        fix=made.fix if isinstance(made, Rerun) else None,
    )


def _verdicts(recorded: RecordedTurn) -> Iterator[tuple[str, OnRecord]]:
    for proof in (each for each in recorded.session.proofs if each.turn == recorded.number):
        for source, result in proof.verdicts.items():
            yield proof.at, as_test(proof, result, [recorded.selector(source)])
    for number, rerun in enumerate(recorded.session.reruns, 1):
        if rerun.turn == recorded.number and rerun.result:
            yield rerun.at, as_test(rerun, rerun.result, rerun.without, f"r{number}")


def _latest(tests: Iterator[tuple[str, OnRecord]]) -> list[OnRecord]:
    """One for each distinct test, oldest first. A test cut short does not hide a settled one."""
    kept: dict[object, tuple[int, OnRecord]] = {}
    for at, (_, test) in enumerate(sorted(tests, key=lambda each: each[0])):
        fix = test.fix and (frozenset(test.fix.edits), test.fix.against)
        key = (frozenset(test.without), fix, test.model, test.outcome, test.replan)
        if test.result.doubt != "cap" or key not in kept or kept[key][1].result.doubt == "cap":
            kept[key] = at, test
    return [test for _, test in sorted(kept.values())]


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
    """The standing of each of a turn's sources, given all that is on record of one outcome."""

    def __init__(
        self, recorded: RecordedTurn, outcome: str | None, tests: Sequence[OnRecord]
    ) -> None:
        self._recorded, self._proof = recorded, proofs_on_record(recorded).get(outcome or "")
        self._units = Units(recorded) if tests else None
        self._alone = {self._units.named(t.without): t for t in tests} if self._units else {}
        found: list[Finding] = [self._proof] if self._proof else []
        if outcome == CLAIMS:
            found = [claim for claim, _ in claims_on_record(recorded)]
        self._settled = self._proof and all(e.finding in ("found", "no_source") for e in found)
        self._named: dict[str, Standing] = {}
        causes = [(each, cause) for each in found for cause in each.causes]
        causes += ((each, one) for each in found for one in each.established if len(one) == 1)
        causes += ((each, (one.source, "")) for each in found for one in each.passages)
        # Being the only member of one cause outranks sharing another.
        for each, cause in sorted(causes, key=lambda pair: -len(pair[1])):
            own: Standing = "changed" if len(cause) == 1 else "together"
            self._named |= dict.fromkeys(cause, "carried" if each.without_carriers else own)

    def of(self, source: Shown) -> Standing:
        """Where one source stands."""
        test = self._alone.get(self._units.of([source.id])) if self._units else None
        tested = standing_after(test) if test else None
        if tested == "changed":
            return "carried" if source.provenance in UNSEEN else "changed"
        if source.id in self._named:
            return self._named[source.id]
        # A source that later steps repeat is spare in this turn, and is the cause all the same.
        if self._proof and source.id in self._proof.linked:
            return "carried"
        searched = source.provenance not in UNSEEN and source.id not in self._recorded.wholes
        return tested or ("cleared" if searched and self._settled else "untested")
