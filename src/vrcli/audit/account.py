"""The facts of a turn, and the plain account that rules write from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from vrcli import account, wording
from vrcli.experiments.standings import (
    chains_through,
    claims_on_record,
    fixes_on_record,
    links_at,
    on_record,
    proofs_on_record,
)
from vrcli.history.replay import consulted, steps_of
from vrcli.inert import one_line
from vrcli.naming import called
from vrcli.reading.outcomes import UNDECIDED
from vrcli.records import Value
from vrcli.results import OnRecord, Why
from vrcli.session.schema import CLAIMS, Proof
from vrcli.session.turn import RecordedTurn, Shown

MOST_NAMED = 8
MOST_QUOTED = 2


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
        self.recorded, self.why = recorded, why
        self.steps = steps_of(recorded)
        self.consulted = consulted(recorded)
        self.tests = [*on_record(recorded), *reversed(fixes_on_record(recorded))]
        """Whatever outcome they watched. The latest fix is the first of the fixes."""
        self.proofs = proofs_on_record(recorded)
        self.chains = chains_through(recorded)
        self.claims = claims_on_record(recorded)
        self.links = [link for each in self.chains for link in links_at(recorded, each)]
        """What those chains confirmed of this turn."""

    def named(self, ids: Iterable[str]) -> str:
        """Some of the turn's sources, as a phrase."""
        names = [one_line(name, 80) for name in called(ids, self.why.names, ids=True)]
        return (
            wording.listed(names) if len(names) <= MOST_NAMED else wording.some(names, MOST_NAMED)
        )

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
        """The sources whose removal alone is shown to change the outcome."""
        settled = [
            (test.without[0], test.model, result.verdict)
            for test in self.why.verdicts
            for result in (test.result, test.without_carriers)
            if len(test.without) == 1 and result and result.verdict != "inconclusive"
        ]
        if proof := self.why.proof:
            # Among many sources a proof confirms its causes, and keeps no verdict for each.
            alone = (cause[0] for cause in (*proof.causes, *proof.established) if len(cause) == 1)
            settled += [(self.recorded.selector(name), proof.model, "changed") for name in alone]
        # Another model speaks for the turn's own only where that was not tested.
        own = self.recorded.turn.model
        on_own = {name for name, model, _ in settled if model == own}
        changed = ((name, model) for name, model, verdict in settled if verdict == "changed")
        return [*dict.fromkeys(name for name, by in changed if by == own or name not in on_own)]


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
    known = list(_known(facts))
    nothing = (
        "every test so far was inconclusive"
        if known
        else "no source has been dropped to see whether the outcome changes"
    )
    if not known and (other := facts.why.proved_turn):
        nothing = f"the latest proof is of turn {other}, and this turn has none"
    best = next((e.id for e in facts.why.sources if e.alignment and not e.has_items), None)
    hint = "No source shares any wording with the answer. One may still have decided it."
    if best:
        hint = f"The answer's wording is closest to {facts.named([best])}, which proves nothing."
    return Account(
        summary=_summary(facts),
        consulted=list(_consulted(facts)),
        proven=[said for said, settled in known if settled] or [f"Nothing yet: {nothing}."],
        hints=[hint],
        unknown=list(
            dict.fromkeys(_unknown(facts, [said for said, settled in known if not settled]))
        ),
    )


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
    for label, sources in groups.items():
        details = list(dict.fromkeys(each.detail for each in sources if each.detail))
        noted = "; ".join(one_line(each, 100).rstrip(".") for each in details[:3])
        noted = f" Recorded as: {noted}{'; and more' * (len(details) > 3)}." if details else ""
        yield f"{facts.named(e.id for e in sources)}: {wording.PROVENANCES[label][1]}.{noted}"
    if not groups:
        yield "Nothing."
    for label, lead in (("not_consulted", "Offered but not used"), ("ignored", "Left out")):
        if names := [each.id for each in facts.recorded.sources if each.provenance == label]:
            yield f"{lead}: {facts.named(names)}."


def _known(facts: TurnFacts) -> Iterator[tuple[str, bool]]:
    """Each finding and verdict, and whether it is settled. The main outcome's come first."""
    why, turn = facts.why, facts.recorded.turn
    for outcome in dict.fromkeys([why.outcome, *facts.proofs, *(t.outcome for t in facts.tests)]):
        apart = ", not the decision" * bool(outcome != why.outcome and turn.outcome)
        about = f"For the outcome {one_line(outcome or '', 80)}{apart}: "
        about *= outcome not in (turn.outcome, CLAIMS)
        tests = [each for each in facts.tests if each.outcome == outcome]
        found = _found(facts, facts.proofs[outcome]) if outcome in facts.proofs else ()
        for said, settled in (*found, *_tested(facts, tests)):
            yield about + said, settled
            about *= outcome != why.outcome
    for proof in facts.chains:
        yield from _chain(proof, account.of_chain(proof))


def _chain(proof: Proof, chain: account.ToldChain | None) -> Iterator[tuple[str, bool]]:
    if chain:
        yield f"{chain.headline}. {chain.reason}", bool(proof.root)
        for step in (each for each in chain.links if each.counts):
            said = f'{step.name} {step.verb} "{one_line(step.link.text)}"'
            yield f"{said} That led to {one_line(step.link.effect)} ({step.counts}).", True


def _found(facts: TurnFacts, proof: Proof) -> Iterator[tuple[str, bool]]:
    names, own = facts.why.names, facts.recorded.turn.model
    yield from _chain(proof, chain := account.of_chain(proof, names))
    claims = [
        (f'"{one_line(c.text)}"', account.of_claim(c, names))
        for c, by in facts.claims
        if by is proof
    ]
    whole = [(f"In turn {proof.turn} alone:" * bool(chain), account.of_proof(proof, names))]
    for lead, told in claims if proof.claims else [] if chain and chain.whole else whole:
        said = told.before_quotes
        parts = [lead, said[:1].upper() + said[1:] if proof.claims else said]
        for each in (each for each in told.quotes[:MOST_QUOTED] if each.passage.text):
            parts.append(f'{each.role.capitalize()} {each.name}: "{one_line(each.passage.text)}"')
            parts += [f"({each.counts})."] * bool(each.counts and not told.counted)
        parts += (each.text for each in told.remarks)
        yield " ".join(filter(None, parts)), told.settled
    if proof.finding != "inconclusive":
        yield account.reach(proof), False
    yield from ((each, False) for each in account.limits(proof, own))


def _tested(facts: TurnFacts, tests: list[OnRecord]) -> Iterator[tuple[str, bool]]:
    tests = sorted(tests, key=lambda test: (not test.fix, test.result.verdict != "changed"))
    for test in tests[:MOST_NAMED]:
        stand_in = wording.tested_on(test.model, facts.recorded.turn.model, test.fix)
        stand_in *= bool(test.rerun)  # A proof says so once.
        for told in account.of_test(test, facts.why.names):
            settled = told.result.verdict != "inconclusive"
            lead = f"{test.rerun} tried a fix. " * bool(test.fix)
            lead += f"What it does {told.change}. " * (not settled)
            yield f"{lead}{told.sentence} ({told.counts}). {stand_in}".strip(), settled
    if len(tests) > MOST_NAMED:
        yield f"`vr why` lists {wording.count(len(tests) - MOST_NAMED, 'more test')}.", False


def _unknown(facts: TurnFacts, unsettled: list[str]) -> Iterator[str]:
    recorded, turn = facts.recorded, facts.recorded.turn
    yield from recorded.notes
    if turn.status != "complete":
        yield "What a complete answer would have been."
        return
    if not facts.why.proof and (untested := _untested(facts)):
        # They may have been shown to matter to a claim, or to another outcome.
        others = facts.proofs or any(each.outcome != facts.why.outcome for each in facts.tests)
        to = f" to {wording.watched(facts.why.outcome, facts.why.decision) or 'the decision'}"
        yield f"Whether {facts.named(untested)} mattered{to * bool(others)}: not tested alone."
    yield from unsettled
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
    alone = {test.without[0] for test in facts.why.verdicts if len(test.without) == 1}
    alone |= {recorded.selector(each.source) for each in facts.links}
    units = [recorded.sources[at] for at in recorded.units]
    begun = {each.whole for each in units if each.whole and recorded.selector(each.id) in alone}
    names = [each.id for each in facts.consulted if each.id not in begun]
    names += [each.id for each in units if each.whole in begun]
    return [name for name in dict.fromkeys(names) if recorded.selector(name) not in alone]
