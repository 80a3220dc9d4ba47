"""The facts of a turn, and the plain account that rules write from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from vrcli import wording
from vrcli.experiments.standings import fixes_on_record, on_record
from vrcli.history.replay import consulted, steps_of
from vrcli.inert import one_line
from vrcli.reading.outcomes import UNDECIDED
from vrcli.records import Value, replace
from vrcli.results import OnRecord, Why
from vrcli.session.schema import CLAIMS, ClaimFinding, Finding, Proof
from vrcli.session.turn import RecordedTurn, Shown

MOST_NAMED = 8
MOST_QUOTED = 2
ORIGINS = {
    "live": "the real service answered",
    "fallback": "the service was not reached, and stand-in data was used",
    "unavailable": "it was not reached or had nothing, and the model was told only that",
    "synthetic": "modelled or fictional by design, never measured",
    "local": "the user's own file or command",
    "imported": "recorded by another program, so its origin is unknown",
    "edited": "text that the user put in its place for a test, which the source never said",
}


class Figures(Value, frozen=True):
    """The four figures that a walkthrough must repeat."""

    sources_consulted: int
    sources_not_live: int
    model_calls: int
    """Made for the answer itself, failed attempts included, and not for any rerun."""
    answer_step: int | None


class TurnFacts:
    """Everything that an explanation may rest on, read from the record."""

    def __init__(self, recorded: RecordedTurn, why: Why) -> None:
        self.recorded = recorded
        self.steps = steps_of(recorded)
        self.consulted = consulted(recorded)
        self.tests = list(_each_verdict(on_record(recorded)))
        """Oldest first, whatever outcome they watched."""
        self.fixes = fixes_on_record(recorded)
        proofs = [each for each in recorded.session.proofs if each.turn == recorded.number]
        self.proofs = {proof.outcome: proof for proof in proofs}
        """The latest for each outcome."""
        watched = [*(test.outcome for test in self.tests), *(each.outcome for each in proofs)]
        self.outcome = _main_outcome(recorded.turn.outcome, watched)
        self.own_tests = [test for test in self.tests if test.outcome == self.outcome]
        self.proof = self.proofs.get(self.outcome or "")
        aligned = (each.id for each in why.sources if each.alignment and not each.has_items)
        self.closest = next(aligned, None)
        """The source worded most like the answer."""

    @property
    def figures(self) -> Figures:
        """Count the sources, calls and steps of the turn."""
        recorded = self.recorded
        own = [
            c for c in recorded.session.calls if c.turn == recorded.number and c.feature == "ask"
        ]
        requests = sum(step.kind == "request" for step in self.steps)
        return Figures(
            sources_consulted=len(self.consulted),
            sources_not_live=sum(source.provenance != "live" for source in self.consulted),
            model_calls=len(own) or requests,
            answer_step=next((step.number for step in self.steps if step.kind == "answer"), None),
        )

    @property
    def decisive(self) -> list[str]:
        """The sources whose removal alone is shown to change `outcome`."""
        settled = [
            (test.without[0], test.model, test.result.verdict)
            for test in self.own_tests
            if len(test.without) == 1 and test.result.verdict != "inconclusive"
        ]
        if proof := self.proof:
            # Among many sources a proof confirms its causes, and keeps no verdict for each.
            alone = (cause[0] for cause in (*proof.causes, *proof.established) if len(cause) == 1)
            settled += [(self.recorded.selector(name), proof.model, "changed") for name in alone]
        # Another model speaks for the turn's own only where that was not tested.
        own = self.recorded.turn.model
        on_own = {name for name, model, _ in settled if model == own}
        changed = ((name, model) for name, model, verdict in settled if verdict == "changed")
        return [*dict.fromkeys(name for name, by in changed if by == own or name not in on_own)]


def _each_verdict(tests: Sequence[OnRecord]) -> Iterator[OnRecord]:
    """A test that was repeated without the carriers has two verdicts."""
    for test in tests:
        yield test
        if test.without_carriers:
            yield replace(test, result=test.without_carriers, carried=True)


def _main_outcome(own: str | None, watched: list[str]) -> str | None:
    """The turn's own outcome. Where it has none, or only a tool's name, the one last tested."""
    if own in watched or own not in (None, "tool"):
        return own
    return next((each for each in reversed(watched) if each.startswith(own or "")), own)


class Account(Value, frozen=True):
    """What rules can say of a turn, as lists of sentences."""

    summary: str
    consulted: list[str]
    """What was consulted, and where that came from."""
    proven: list[str]
    hints: list[str]
    unknown: list[str]


def account_of(facts: TurnFacts) -> Account:
    """Write the account, keeping what is proven apart from what is only a hint."""
    return Account(
        summary=_summary(facts),
        consulted=list(_consulted(facts)),
        proven=list(_proven(facts)) or [_nothing_proven(facts)],
        hints=[_hint(facts)],
        unknown=list(dict.fromkeys(_unknown(facts))),
    )


def _some(names: Sequence[str]) -> str:
    shown = [one_line(name, 60) for name in names[:MOST_NAMED]]
    rest = len(names) - len(shown)
    return wording.listed([*shown, f"{rest:,} more"] if rest else shown)


def _summary(facts: TurnFacts) -> str:
    turn, figures = facts.recorded.turn, facts.figures
    if turn.status == "clarify":
        return "The desk asked what was meant, and gave no answer."
    what = {
        "refused": "The model refused to answer",
        "partial": "The turn stopped before it had a complete answer",
    }.get(turn.status, "The model answered")
    if turn.status == "complete" and turn.decision:
        undecided = turn.decision == UNDECIDED
        said = wording.reading(turn.outcome, turn.decision)
        plain = not wording.named_outcome(turn.outcome)
        what += " without deciding" if undecided else f" {said}" if plain else f" ({said})"
    sources = wording.count(figures.sources_consulted, "source")
    if figures.sources_consulted:
        sources += f" ({figures.sources_consulted - figures.sources_not_live:,} live)"
    return f"{what}, after {wording.count(figures.model_calls, 'model call')} and {sources}."


def _consulted(facts: TurnFacts) -> Iterator[str]:
    groups: dict[str, list[Shown]] = defaultdict(list)
    for source in facts.consulted:
        groups[source.provenance].append(source)
    items = {step.source: step.items for step in facts.steps if step.items}
    for label, sources in groups.items():
        names = [
            each.id + (f" ({wording.count(items[each.id], 'item')})" if each.id in items else "")
            for each in sources
        ]
        details = list(dict.fromkeys(each.detail for each in sources if each.detail))
        noted = "; ".join(one_line(each, 100).rstrip(".") for each in details[:3])
        noted = f" Recorded as: {noted}{'; and more' * (len(details) > 3)}." if details else ""
        yield f"{_some(names)} ({label}): {ORIGINS.get(label, label)}.{noted}"
    if not groups:
        yield "Nothing."
    for label, lead in (("not_consulted", "Offered but not used"), ("ignored", "Left out")):
        if names := [each.id for each in facts.recorded.sources if each.provenance == label]:
            yield f"{lead}: {_some(names)}."


def _proven(facts: TurnFacts) -> Iterator[str]:
    """What is settled about the main outcome, and then about each other one."""
    for outcome in dict.fromkeys([facts.outcome, *facts.proofs, *(t.outcome for t in facts.tests)]):
        yield from (_about(facts, outcome) + each for each in _settled(facts, outcome or ""))
    settled = [test for test in facts.fixes if test.result.verdict != "inconclusive"]
    yield from (_fix_tried(facts, test) for test in settled[-MOST_NAMED:])


def _fix_tried(facts: TurnFacts, test: OnRecord) -> str:
    assert test.fix  # `fixes` holds no other
    result, outcome = test.result, one_line(test.original, 60)
    tried = f"{test.rerun} tried a fix"
    if result.verdict == "inconclusive":
        tried += f", {wording.change(test.without, test.fix)}"
    return (
        f"{_about(facts, test.outcome)}{tried}. "
        f"{wording.effect(result, test.without, test.fix, outcome)} It came up in "
        f"{wording.tally(result.baseline)} before, and {wording.tally(result.dropped)} after."
    )


def _settled(facts: TurnFacts, outcome: str) -> Iterator[str]:
    proof = facts.proofs.get(outcome)
    if proof and proof.claims:
        found = [each for each in proof.claims if each.finding in ("found", "no_source")]
        yield from (_origin_of(each) + _tested_on(facts, proof.model) for each in found)
    elif proof and proof.finding != "inconclusive":
        how = " Each was dropped with what may repeat it." * proof.without_carriers
        yield wording.finding(proof) + how + _quoted(proof) + _tested_on(facts, proof.model)
    if proof and (root := proof.root) and len(proof.chain) > 1:
        said = f'{one_line(root.source, 60)}, which says "{one_line(root.text)}"'
        yield f"The root cause is {said} It got in at {wording.turn_in(root.session, root.turn)}."
    for cause in proof.established if proof and proof.finding == "inconclusive" else ():
        yield f"Dropping {_some(cause)} changes the outcome, though that may not be all of it."
    tests = [test for test in facts.tests if test.outcome == outcome]
    settled = [test for test in tests if test.result.verdict != "inconclusive"]
    settled.sort(key=lambda test: test.result.verdict != "changed")
    for test in settled[:MOST_NAMED]:
        result = test.result
        said = wording.claim(result, _dropped(test), one_line(test.original, 60), test.covered_by)
        yield (
            f"{said} It came up in "
            f"{wording.tally(result.baseline)} with, and {wording.tally(result.dropped)} without."
            + _tested_on(facts, test.model)
        )
    if len(settled) > MOST_NAMED:
        yield f"`vr why` lists {wording.count(len(settled) - MOST_NAMED, 'more verdict')}."


def _origin_of(claim: ClaimFinding) -> str:
    causes = [wording.listed(cause, "or") for cause in wording.named_causes(claim)]
    causes = causes or list(dict.fromkeys(each.source for each in claim.passages))
    origin = _some(causes) or "no source: it says this with every source gone"
    miscited = claim.citation == "not_the_cause"
    cited = f" It cites {_some(claim.cited)}, which is not the cause." * miscited
    said = f'"{one_line(claim.text)}" comes from {origin}.{_quoted(claim)}{cited}'
    return f"{said} {wording.support(claim)}".strip()


def _quoted(found: Finding) -> str:
    passages = found.passages[:MOST_QUOTED]
    return "".join(
        f' {one_line(p.name or p.source, 60)} says "{one_line(p.text)}"' for p in passages
    )


def _about(facts: TurnFacts, outcome: str | None) -> str:
    """The words that open a sentence about any outcome but the turn's own."""
    turn = facts.recorded.turn
    if not outcome or outcome == turn.outcome:
        return ""
    if outcome == CLAIMS:
        return ""  # Each sentence quotes its claim.
    apart = ", not the decision" if outcome != facts.outcome and turn.outcome else ""
    return f"For the outcome {one_line(outcome, 80)}{apart}: "


def _dropped(test: OnRecord) -> list[str]:
    return [*test.without, *["what may repeat it"] * test.carried]


def _tested_on(facts: TurnFacts, model: str) -> str:
    return f" {wording.tested_on(model, facts.recorded.turn.model)}".rstrip()


def _nothing_proven(facts: TurnFacts) -> str:
    if facts.tests or facts.proofs:
        return "Nothing yet: every test so far was inconclusive."
    return "Nothing yet: no source has been dropped to see whether the outcome changes."


def _hint(facts: TurnFacts) -> str:
    if facts.closest is None:
        return "No source shares any wording with the answer. One may still have decided it."
    return (
        f"The answer's wording is closest to {one_line(facts.closest, 60)}. "
        "Shared words do not show that a source mattered."
    )


def _unknown(facts: TurnFacts) -> Iterator[str]:
    recorded, turn = facts.recorded, facts.recorded.turn
    yield from recorded.notes
    if turn.status != "complete":
        yield "What a complete answer would have been."
        return
    doubts = [test for test in facts.tests if test.result.verdict == "inconclusive"]
    for test in doubts[:MOST_NAMED]:
        reason = wording.doubt(test.result.doubt, one_line(test.original, 60))
        yield f"{_about(facts, test.outcome)}What dropping {_some(_dropped(test))} does. {reason}"
    unsettled = [test for test in facts.fixes if test.result.verdict == "inconclusive"]
    yield from (_fix_tried(facts, test) for test in unsettled[-MOST_NAMED:])
    if not facts.proof and (untested := _untested(facts)):
        about = _about(facts, facts.outcome)
        # They may have been shown to matter to a claim, or to another outcome.
        others = facts.proofs or len(facts.tests) > len(facts.own_tests)
        to = " to the decision" if others and not about else ""
        yield f"{about}Whether {_some(untested)} mattered{to}: not tested alone."
    for proof in facts.proofs.values():
        yield from (_about(facts, proof.outcome) + each for each in _left_open(proof))
    if turn.decision is None and not facts.tests and not facts.proofs and facts.consulted:
        yield (
            "What it decided: no outcome could be read, so a test needs --outcome."
            if turn.outcome
            else "Where each of its claims comes from. `vr why --prove` traces them."
        )
    if turn.history:
        yield "How much came from earlier replies, which the model also saw."
    if recorded.illustration:
        yield "What it would say on live data, as this rests on stand-ins."
    yield "Whether the answer is right, or how the model reasoned: reruns show only what moves it."


def _untested(facts: TurnFacts) -> list[str]:
    """The sources that were never dropped alone. A list goes by item once any item has been."""
    recorded = facts.recorded
    alone = {test.without[0] for test in facts.own_tests if len(test.without) == 1}
    units = [recorded.sources[at] for at in recorded.units]
    begun = {each.whole for each in units if each.whole and recorded.selector(each.id) in alone}
    names = [each.id for each in facts.consulted if each.id not in begun]
    names += [each.id for each in units if each.whole in begun]
    return [name for name in dict.fromkeys(names) if recorded.selector(name) not in alone]


def _left_open(proof: Proof) -> Iterator[str]:
    for claim in proof.claims:
        if claim.finding in ("inconclusive", "not_repeated"):
            reason = wording.doubt(claim.doubt, "that claim")
            yield f'Where "{one_line(claim.text)}" comes from. {reason}'
    if proof.gap:
        yield f"The root cause. {wording.gap(proof.gap)}"
    if proof.untested_claims:
        yield f"Where {wording.count(len(proof.untested_claims), 'more claim')} came from."
    if proof.finding == "inconclusive" and not proof.claims:
        yield f"Which sources decided it. {wording.doubt(proof.doubt, one_line(proof.original))}"
    elif not proof.complete:
        claims = " --claims" * (proof.outcome == CLAIMS)
        yield f"Whether anything else matters too. `vr why --prove{claims} --thorough` tests that."
    elif all(each.verdict != "held" for each in proof.verdicts.values()):
        # Each `held` gives its own bound, which may be tighter.
        yield f"Any effect on fewer than {proof.margin * 100:.0f} answers in 100: it may go unseen."
    if proof.untested:
        stayed = _some([f'"{one_line(each, 50)}"' for each in proof.untested])
        yield f"What the text outside every source does, since it was never dropped: {stayed}."
