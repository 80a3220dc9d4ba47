"""One account of a finding, a chain and a verdict, for the terminal, the page and `explain`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from vrcli import wording
from vrcli.inert import one_line
from vrcli.naming import Names, called, plain_name, source_name, with_opening
from vrcli.results import OnRecord
from vrcli.session.judgement import Counts, Judgement
from vrcli.session.schema import CLAIMS, ClaimFinding, Finding, Link, Omission, Passage, Proof
from vrcli.wording import count, listed, share, some, tally

MOST_QUOTED = 10
KINDS = {
    "found": "from a source",
    "no_source": "from no source",
    "not_repeated": "not said again",
    "inconclusive": "not settled",
}
VERBS = {
    "source": "said",
    "call": "was given, by the agent itself,",
    "reply": "of the agent's own said",
    "result": "returned",
    "echo": "gave that back:",
    "answer": "returned the sub-agent's answer:",
}
MISCITED = ("not_the_cause", "unsupported")


class Quote(NamedTuple):
    """A passage that a finding names."""

    role: str
    """The words that lead to its name, such as `from` or `suspect:`."""
    name: str
    passage: Passage
    kept: Counts | None = None
    dropped: Counts | None = None
    """The samples that lacked it, and any backup of it."""
    backed: bool = False
    lacking: bool = False
    """What was counted is the replies that left something out."""

    @property
    def counts(self) -> str:
        if not (self.kept and self.dropped):
            return ""
        if self.lacking:
            return (
                f"left out of {tally(self.kept)} replies with this, {tally(self.dropped)} without"
            )
        return _arms(self.kept, self.dropped)


class Remark(NamedTuple):
    """A word on what a claim's sources say, or on what it cites."""

    text: str
    tone: Literal["good", "doubt", "bad"]
    flag: str = ""
    """The same in two or three words, to stand beside the claim."""


class Told(NamedTuple):
    """What was found about an outcome or a claim."""

    found: Finding
    headline: str
    """A sentence for an outcome, and for a claim a phrase such as `from plans.md`."""
    reason: str
    """How sure that is, or why nothing is."""
    quotes: Sequence[Quote] = ()
    remarks: Sequence[Remark] = ()
    counted: bool = False
    """`reason` gives the counts of the quotes."""

    @property
    def sentence(self) -> str:
        if not isinstance(self.found, ClaimFinding):
            return f"{self.headline} {self.reason}".strip()
        return self.headline + f": {self.reason[:1].lower()}{self.reason[1:]}" * bool(self.reason)

    @property
    def before_quotes(self) -> str:
        """The sentence, less what its quotes will say."""
        repeats = isinstance(self.found, ClaimFinding) and self.found.finding == "found"
        return self.reason if repeats else self.sentence

    @property
    def settled(self) -> bool:
        omission = self.found.omission if isinstance(self.found, Proof) else None
        return self.found.finding != "inconclusive" or bool(omission and omission.reason)

    @property
    def urgency(self) -> int:
        """2 for a claim that is unsupported or miscited, 1 for one that may be invented, else 0."""
        invented = self.found.finding == "no_source" and not getattr(self.found, "supported", True)
        return 2 if any(each.tone == "bad" for each in self.remarks) else invented


def _arms(kept: Counts, dropped: Counts) -> str:
    return f"{tally(kept)} with, {tally(dropped)} without"


def sentence(proof: Proof) -> str:
    """What a proof found and how sure that is, in plain words."""
    chain = of_chain(proof)
    return f"{chain.headline}. {chain.reason}".strip() if chain else of_proof(proof).sentence


def of_proof(proof: Proof, names: Names | None = None) -> Told:
    """What decides a proof's outcome in its own turn. For claims, how many have each finding."""
    if proof.outcome == CLAIMS:
        return Told(proof, of_claims(proof.claims), "")
    watched = wording.watched(proof.outcome, proof.original)
    absent = proof.original == "absent" and proof.outcome.partition(":")[0] in wording.PRESENCE
    quotes = [each._replace(lacking=absent) for each in _quotes(proof, "from")]
    if proof.omission and proof.omission.reason:
        causes = quotes * (proof.omission.reason == "suppressed")
        return Told(proof, *_left_out(proof.omission, proof), causes)
    if proof.finding == "inconclusive":
        opening = "What else it needs is not settled." if proof.root else "Inconclusive."
        return Told(proof, opening, _unsettled(proof, watched, names or {}), quotes)
    if proof.finding == "no_source":
        headline = f"No source: it {'leaves this out' if absent else 'says this'} anyway."
        reason = f"With every source gone, {watched} came up in {tally(bare(proof))} answers."
        if proof.outcome == "tool":
            headline = "No source decides which tool is called."
            reason += " No argument was compared: `vr why --prove --about TEXT` traces one."
        return Told(proof, headline, reason)
    arms = {(each.kept, each.dropped) for each in quotes}
    kept, dropped = arms.pop() if len(arms) == 1 else (None, None)
    reason = "Dropping that changed the answer too often to be luck."
    if kept and dropped:
        reason = (
            f"Asked again, {watched} came up in {tally(kept)} answers with that and "
            f"{tally(dropped)} without, which is unlikely to be luck."
        )
    reason += f" It does this in {share(proof.baseline)} of runs." * proof.rare
    headline = _causes(proof, "this absence" if absent else "this")
    return Told(proof, headline, reason, quotes, counted=bool(dropped))


def of_claims(claims: Sequence[ClaimFinding]) -> str:
    """How many claims have each finding, and how many have something wrong."""
    kinds = Counter[str](claim.finding for claim in claims)
    parts = [f"{kinds[kind]} {words}" for kind, words in KINDS.items() if kinds[kind]]
    wrong = sum(claim.citation in MISCITED or bool(claim.unresolved) for claim in claims)
    unsaid = sum(claim.supported is False for claim in claims)
    more = f" The sources do not say {unsaid:,} of them." * bool(unsaid)
    more += f" {count(wrong, 'citation is', 'citations are')} wrong." * bool(wrong)
    return f"{count(len(claims), 'claim')}: {listed(parts) or 'nothing to trace'}.{more}"


def of_claim(claim: ClaimFinding, names: Names | None = None) -> Told:
    """Where a claim comes from, whether the sources say it, and whether it cites the right one."""
    role = "prompted by" if claim.supported is False else "from"
    quotes, remarks = _quotes(claim, role), list(_remarks(claim, names or {}))
    if claim.finding == "found":
        headline = f"{role} {some(list(dict.fromkeys(each.name for each in quotes)), 4)}"
        reason = "" if [*map(len, _named_causes(claim))] == [1] else _causes(claim, "this")
    elif claim.finding == "no_source":
        headline = "the model knows this" if claim.agrees else "from no source"
        reason = f"It says this with every source gone ({tally(bare(claim))})."
        quotes = [Quote("also in", source_name(e), e) for e in filter(None, [claim.agrees])]
    elif claim.finding == "not_repeated":
        headline = "a one-off"
        reason = f"Asked again, the model seldom says this ({tally(claim.baseline)})."
    else:
        headline, reason = "not settled", _unsettled(claim, "that claim", names or {})
    return Told(claim, headline, reason, quotes, remarks)


def bare(found: Finding) -> Counts:
    """The counts behind `no_source`."""
    return next((each.counts for each in found.support if each.kind == "nothing"), found.baseline)


def _quotes(found: Finding, role: str) -> list[Quote]:
    """Each passage, each source that was named whole, and the best suspect."""
    repeats = {source for group in found.copies for source in group[1:]}
    quoted = {each.source for each in found.passages} | repeats
    whole = dict.fromkeys(s for cause in found.causes for s in cause if s not in quoted)
    passages = [*found.passages, *(Passage(source=source, text="") for source in whole)]
    same: dict[object, list[Passage]] = {}
    for each in passages:
        same.setdefault(each.text if found.copies and each.text else each, []).append(each)

    def quote(role: str, first: Passage, *copies: Passage) -> Quote:
        # Older proofs have counts for each arm, and none for a passage.
        arms = (e for e in found.support[::-1] if e.kind == "without" and first.source in e.sources)
        dropped = first.dropped or next((each.counts for each in arms), None)
        backed = any(first.source in cause and cause[1:] for cause in found.causes)
        name = _with_copies(source_name(first), len(copies))
        return Quote(role, name, first, first.kept or found.baseline, dropped, backed)

    named = [quote(role, *each) for each in same.values()][:MOST_QUOTED]
    return named + [quote("suspect:", each) for each in found.suspects[:1]]


def _with_copies(name: str, copies: int) -> str:
    return name + f" (with {count(copies, 'identical copy', 'identical copies')})" * bool(copies)


def _named_causes(found: Finding) -> list[list[str]]:
    """The causes by name, with each group of identical sources as one."""
    passages = {each.source: each for each in reversed(found.passages)}
    repeats = {source for group in found.copies for source in group[1:]}
    uses = Counter(source_name(each) for source, each in passages.items() if source not in repeats)
    copies = {first: len(rest) for first, *rest in found.copies}

    def name(source: str) -> str:
        passage = passages.get(source) or Passage(source=source, text="")
        own = source_name(passage)
        own = with_opening(own, passage.text) if uses[own] > 1 else own
        return _with_copies(own, copies.get(source, 0))

    return [[name(source) for source in cause if source not in repeats] for cause in found.causes]


def _causes(found: Finding, what: str) -> str:
    """Which sources a finding names, and how they combine."""
    causes = _named_causes(found)
    if not causes:
        swaying = listed(list(dict.fromkeys(map(source_name, found.passages))))
        said = f"{swaying} can sway {what}, but other passages may stand in."
        return said if swaying else "The agent's own earlier words decided this."
    if len(causes) == 1 and len(causes[0]) == 1:
        return f"{causes[0][0]} decided {what}."
    if len(causes) == 1:
        which = "Either" if len(causes[0]) == 2 else "Any of"
        return f"{which} {listed(causes[0], 'or')} is enough: each is a backup."
    needs = [c[0] if len(c) == 1 else f"at least one of {listed(c, 'or')}" for c in causes]
    if any(cause[1:] for cause in causes):
        return f"It needs {'; and '.join(needs)}."
    return f"It needs {'both' if len(needs) == 2 else 'all of'} {listed(needs)}."


def _unsettled(found: Finding, outcome: str, names: Names) -> str:
    """Why a finding is inconclusive, what finishing would cost, and what is known all the same."""
    said = wording.doubt(found.doubt, outcome, found.baseline)
    if found.suspects and found.calls_needed:
        said = f"About {found.calls_needed:,} more calls would settle it."
    elif found.rare and found.calls_needed:
        said += f" To prove an outcome that rare, allow --max-calls {found.calls_needed}."
    known = (listed(called(each, names, ids=True)) for each in found.established)
    return said + "".join(f" Dropping {each} does change it." for each in known)


def _left_out(omission: Omission, proof: Proof) -> tuple[str, str]:
    if omission.reason == "not_given" or not omission.full:
        return "It was never in the request.", "Look at what was retrieved."
    came = f"Asked again, the model says it in {tally(omission.full)}."
    if omission.reason == "unlucky":
        return "This reply was unlucky.", came
    if omission.reason == "suppressed":
        keepers = listed(list(dict.fromkeys(map(source_name, proof.passages))))
        return f"It is kept out by {keepers}.", came
    came += " No one passage was found to keep it out." * (proof.finding != "no_source")
    for how, counts, step in (
        ("stands alone", omission.alone, "retrieve less"),
        ("comes first", omission.first, "rerank"),
    ):
        if counts:
            helps = f", so {step}" * (2 * counts.held > counts.samples)
            came += f" When its document {how}, it comes in {tally(counts)}{helps}."
    return "It was in the request, but the model passes over it.", came


def _remarks(claim: ClaimFinding, names: Names) -> Iterator[Remark]:
    unstated = wording.unstated(claim.unstated)
    if claim.supported is False:
        causes = list(dict.fromkeys(map(source_name, claim.passages)))
        who = f"{listed(causes)} {_does(causes)} not say it" if causes else "no source says this"
        said = f"As a model reads it, {who}. {unstated}"
        yield Remark(said.strip(), "bad", "not in the sources")
    elif unstated:
        yield Remark(unstated, "doubt")
    cited = called(claim.cited, names, ids=True)
    if claim.citation in MISCITED:
        fault = f"{'is' if len(cited) == 1 else 'are'} not the cause"
        fault = f"{_does(cited)} not say it" if claim.citation == "unsupported" else fault
        yield Remark(f"It cites {listed(cited)}, which {fault}.", "bad", "wrong citation")
    elif claim.unresolved:
        said = f"It cites {some(claim.unresolved, 3)}, which points at no one source."
        yield Remark(said, "bad", "unknown citation")
    elif claim.citation:
        yield Remark("Its citation is confirmed.", "good")


def _does(names: Sequence[str]) -> str:
    return "does" if len(names) == 1 else "do"


def limits(proof: Proof, own: str) -> list[str]:
    """What a proof left outside its test, or did differently. `own` is the model that answered."""

    def quoted(texts: Sequence[str]) -> str:
        return some([f'"{one_line(text, 50)}"' for text in texts], 3)

    lines = [wording.tested_on(proof.model, own), wording.REPLANNED * proof.replan]
    if proof.untested and any(each.finding == "no_source" for each in (proof, *proof.claims)):
        lines.append(f"The question stayed, and so did {quoted(proof.untested)}.")
    if proof.unsorted:
        lines.append(f"These may be only courtesies, but were tested: {quoted(proof.unsorted)}.")
    if proof.untested_claims:
        lines.append(f"Not tested: {quoted(proof.untested_claims)}.")
    if proof.without_carriers:
        lines.append("Each source was dropped with what repeats it.")
    elif proof.carriers:
        lines.append("An earlier reply or call may repeat a source that is not named here.")
    return [line for line in lines if line]


def reach(proof: Proof) -> str:
    """How far a finding goes: whether "and nothing else matters" was earned too."""
    if proof.complete:
        return f"A further cause would have to change under {proof.margin:.0%} of answers."
    claims = " --claims" * (proof.outcome == CLAIMS)
    return f"Something else may matter too. `vr why --prove{claims} --thorough` tests that."


class ToldLink(NamedTuple):
    """A link of a chain."""

    link: Link
    name: str
    verb: str
    counts: str
    notes: list[str]
    turn: str
    """Where it is the last link to a turn's reply: which turn that is."""


class ToldChain(NamedTuple):
    """A chain, from its root or from where it stops short, down to the action."""

    headline: str
    reason: str
    stop: str
    """With no root: the earliest step that it reached."""
    links: list[ToldLink]
    note: str
    whole: bool
    """It has every passage of the proof's own finding, which would only repeat it."""


def of_chain(proof: Proof, names: Names | None = None) -> ToldChain | None:
    """A proof's chain, if that says more than its finding, which a direct cause does not."""
    chain, gap = proof.chain, proof.gap
    direct = [(each.turn, ((each.source,),)) for each in chain] == [(proof.turn, proof.causes)]
    if not gap and (direct or not chain):
        return None
    links = [_link(proof, *each) for each in zip_longest(chain, chain[1:])]
    relayed = any(each.kind in ("result", "echo", "answer") for each in chain)
    note = "What a tool gave back is read from the record: none was run." * relayed
    whole = {e.text for e in proof.passages} <= {e.text for e in chain} and bool(proof.passages)
    whole &= any((each.session, each.turn) == ("", proof.turn) for each in chain)
    if not gap:
        where = wording.turn_in(chain[0].session, chain[0].turn)
        reason = f"It got in at {where}, and asking again confirmed each step from there."
        if others := list(dict.fromkeys(map(source_name, _backups(proof, chain[0])))):
            reason += f" Removing it alone may not help: {some(others, 4)} would do it too."
        return ToldChain(f"Root cause: {links[0].name}", reason, "", links, note, whole)
    reason = wording.gap(gap, called(gap.sources, {} if gap.session else names or {}, ids=True))
    stop = f"it stops at {wording.turn_in(gap.session, gap.turn)}: {one_line(gap.effect, 160)}"
    return ToldChain("No root is confirmed", reason, stop * bool(gap.effect), links, note, whole)


def _backups(proof: Proof, link: Link) -> list[Passage]:
    """What would stand in for a link, other than the rest of its own chain."""
    return [each for each in link.backups if each.text not in {k.text for k in proof.chain}]


def _link(proof: Proof, link: Link, after: Link | None) -> ToldLink:
    notes = [f'together with {source_name(e)} "{one_line(e.text)}"' for e in link.needs]
    alone = ["It is needed, but was not shown to be enough alone."] * (not link.alone)
    spare = (
        f'or else {source_name(e)} "{one_line(e.text)}", which was taken away with it'
        for e in _backups(proof, link)[:MOST_QUOTED]
    )
    last = not after or (after.session, after.turn) != (link.session, link.turn)
    return ToldLink(
        link,
        "A reply" if link.kind == "reply" else plain_name(link.source, link.name),
        VERBS[link.kind],
        _arms(link.kept, link.dropped) * bool(link.kept.samples),
        [*(notes or alone), *spare],
        wording.turn_in(link.session, link.turn) * last,
    )


class ToldVerdict(NamedTuple):
    """What one change to a request did to one outcome."""

    result: Judgement
    change: str
    """Such as `without weather`."""
    watched: str
    sentence: str
    counts: str


def of_test(test: OnRecord, names: Names) -> list[ToldVerdict]:
    """A test's verdict, and then any that it got without the carriers too."""
    dropped, carriers = called(test.without, names), "what repeats it"
    first = _verdict(test, test.result, [*dropped, *[carriers] * test.carried], names)
    second = filter(None, [test.without_carriers])
    return [first, *(_verdict(test, each, [*dropped, carriers], names) for each in second)]


def _verdict(test: OnRecord, result: Judgement, dropped: list[str], names: Names) -> ToldVerdict:
    change = wording.change(dropped, test.fix, names)
    watched = wording.watched(test.outcome, test.original)
    before, after = result.baseline, result.dropped
    shares = f"It does this in {share(before)} of runs, and in {share(after)} {change}."
    shares *= 2 * before.held < before.samples
    said = f"{change[:1].upper()}{change[1:]}, {watched} "
    if result.verdict == "changed":
        said += "is less likely, but still comes up." if after.held else "never came up."
        said = f"{said} {shares}".strip()
    elif result.verdict == "held" and test.covered_by:
        others = called(test.covered_by, names, ids=True)
        said += f"holds only because {some(others, 4)} {'are' if others[1:] else 'is'} there."
    elif result.verdict == "held":
        smaller = f"on fewer than {(result.bound or 0) * 100:.0f} answers in 100"
        said += f"still comes up. A smaller effect, {smaller}, is not ruled out."
    elif result.doubt == "unclear" and shares:
        said = f"{shares} That shows no fall, and so rare an outcome is never called held."
    else:
        said = wording.doubt(result.doubt, watched, before)
    counts = f"{tally(before)} before, {tally(after)} after"
    return ToldVerdict(result, change, watched, said, counts if test.fix else _arms(before, after))
