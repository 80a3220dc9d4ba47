"""Rankings, reruns and proofs in the terminal."""

from collections.abc import Iterator

from vrcli import account, wording
from vrcli.inert import command, one_line
from vrcli.naming import called, source_name
from vrcli.reading.outcomes import FORMS
from vrcli.results import Estimate, OnRecord, Ranked, Spending, WhatIf, Why
from vrcli.session.messages import UNSEEN
from vrcli.session.schema import CLAIMS, Finding, Proof
from vrcli.views.screen import Piece, Screen
from vrcli.views.turns import provenance

VERDICT_STYLE = {"changed": "bold red", "held": "bold green", "inconclusive": "bold yellow"}
TONES = {"good": "green", "doubt": "yellow", "bad": "bold red"}
FINDING_STYLE = {"no_source": "bold magenta", "inconclusive": "yellow"}
MOST_RANKED = 10
MOST_CARRIERS = 5


def _verdict(verdict: str) -> Piece:
    return (verdict, VERDICT_STYLE[verdict])


def _asked(why: Why) -> str:
    """What the heading asks about, which is what the tests below it watched."""
    kind, _, value = (why.outcome or "").partition(":")
    if kind in wording.PRESENCE and why.decision:
        verb = "not " * (why.decision != "present") + ("call" if kind == "call" else "say")
        return f'{verb} "{one_line(value, 60)}"'
    return f"say {one_line(why.decision, 60) if why.decision else 'that'}"


def show_why(screen: Screen, why: Why) -> None:
    """Show a turn's ranked sources, its verdicts and any proof."""
    label = wording.model_label(why.model, why.answered_by)
    screen.line((f"Why did {why.session}:{why.position} {_asked(why)}?", "bold"))
    screen.line((f"[{label}]", "dim"))
    if any(source.provenance == "fallback" for source in why.sources):
        screen.line((wording.ILLUSTRATION, "yellow"))
    for note in why.notes:
        screen.line((note, "yellow"))
    screen.line()
    traced = why.outcome == CLAIMS and why.claims
    borrowed = None if why.proof or traced else next(iter(why.chains), None)
    if why.proof:
        _show_proof(screen, why.proof, why)
    elif borrowed:
        _show_other_chain(screen, borrowed)
    elif traced:
        _show_claims(screen, why)
    elif why.hints:
        _show_hints(screen, why)
    else:
        _show_ranking(screen, why)
    for title, tests in (("Verdicts on record", why.verdicts), ("Fixes tried", why.fixes)):
        if tests:
            screen.line(f"\n{title}")
        for test in tests:
            _show_on_record(screen, test, why)
    for said in _elsewhere(why, [each for each in why.chains if each is not borrowed]):
        screen.line((f"\n{said}", "dim"))
    screen.line()
    _suggest_after(screen, why)


def _elsewhere(why: Why, chains: list[Proof]) -> Iterator[str]:
    """What else is on record, and where to see it."""
    for each in chains:
        yield f"A chain from turn {each.turn} passes through here. {account.sentence(each)}"
    if why.outcome != CLAIMS and why.claims and not (why.proof and why.claims == why.proof.claims):
        yield "Its claims were traced too, and are shown with --claims."
    if others := [one_line(each, 60) for each in why.other_outcomes]:
        yield f"Also tested, and shown with --outcome: {wording.some(others, 5)}"
    if turn := why.proved_turn:
        yield f"The latest proof is of turn {turn}: {command('why', why.beside(turn))}"


def _show_ranking(screen: Screen, why: Why) -> None:
    basis = "meaning" if why.scorer == "embedding" else "wording"
    screen.line(f"Alignment with the answer's {basis} ", ("(a hint, not proof)", "bold"))
    rows = [each for each in why.sources if each.verdict or not each.has_items]
    shown = [each for at, each in enumerate(rows) if at < MOST_RANKED or each.verdict]
    for source in shown:
        _show_rank(screen, source, one_line(called([source.selector], why.names)[0], 120))
    if len(shown) < len(rows):
        screen.line((f"and {len(rows) - len(shown):,} more, which --json lists", "dim"), indent=2)
    if not rows:
        screen.line("This turn has no sources.", indent=2)


def _show_hints(screen: Screen, why: Why) -> None:
    screen.line("Each claim, and the sentence most like it ", ("(a hint, not proof)", "bold"))
    for hint in why.hints:
        screen.line((one_line(hint.text, 400), "bold"), hang=2)
        if hint.passage:
            _show_quote(screen, account.Quote("like", source_name(hint.passage), hint.passage))
        else:
            screen.line(("like no sentence of the request", "dim"), indent=2)
        if hint.unstated:
            screen.line((wording.unstated(hint.unstated), "yellow"), indent=2)


def _show_rank(screen: Screen, source: Ranked, name: str) -> None:
    bar: list[Piece] = [(screen.bar(source.alignment), "cyan"), f" {source.alignment:.2f}  "]
    pieces: list[Piece] = [*bar * (source.provenance not in UNSEEN), (name, "bold"), "  "]
    pieces.append(provenance(source.provenance))
    if source.standing in ("together", "carried"):
        pieces += ["  ", (wording.STANDINGS[source.standing].lower(), VERDICT_STYLE["changed"])]
    elif verdict := "changed" if source.standing == "changed" else source.verdict:
        pieces += ["  ", _verdict(verdict)]
    screen.line(*pieces, indent=2)
    if source.place:
        screen.line((one_line(source.place, 100), "dim"), indent=4)
    if source.phrases:
        phrases = "  ".join(f'"{one_line(phrase, 60)}"' for phrase in source.phrases)
        screen.line((phrases, "dim"), indent=4)


def _show_on_record(screen: Screen, test: OnRecord, why: Why) -> None:
    marks = [test.rerun or "--prove", *["replanned"] * test.replan]
    marks += [f"on {test.model}"] * (test.model != why.model)
    for told in account.of_test(test, why.names):
        detail = (f" ({', '.join(marks)}): {told.watched} in {told.counts}", "dim")
        screen.line(f"{told.change}: ", _verdict(told.result.verdict), detail, indent=2, hang=2)
        if test.covered_by:
            screen.line(told.sentence, indent=4)


def _show_proof(screen: Screen, proof: Proof, why: Why) -> None:
    if chain := account.of_chain(proof, why.names):
        _show_chain(screen, chain)
    if proof.outcome == CLAIMS:
        _show_claims(screen, why)
    elif not (chain and chain.whole):
        told = account.of_proof(proof, why.names)
        lead = f"\nIn turn {proof.turn} alone: " if chain else "Finding: "
        screen.line(lead, (told.headline, "bold"), f" {told.reason}", hang=2)
        for quote in told.quotes:
            _show_quote(screen, quote, counted=not told.counted)
    blamed = {source for cause in proof.causes for source in cause if not proof.claims}
    places = (each for each in why.sources if each.name and each.place and each.id in blamed)
    read = f" {proof.reader_calls:,} of the calls read replies." if proof.reader_calls else ""
    spent = f"It took {wording.spent(proof.model_calls, why.fetches, why.cost)}.{read}"
    for line in (
        *(f"That is {e.place}." for e in places),
        *account.limits(proof, why.model),
        spent,
    ):
        screen.line((line, "dim"), indent=2)


def _show_other_chain(screen: Screen, proof: Proof) -> None:
    if chain := account.of_chain(proof):
        _show_chain(screen, chain)
    watched = wording.watched(proof.outcome, proof.original) if proof.outcome != CLAIMS else ""
    said = f"That is from the proof of {watched or 'the claims'} in turn {proof.turn}."
    screen.line((said, "dim"), indent=2)


def _show_claims(screen: Screen, why: Why) -> None:
    claims = [(claim, account.of_claim(claim, why.names)) for claim in why.claims]
    for claim, told in sorted(claims, key=lambda each: -each[1].urgency):
        screen.line((one_line(claim.statement or claim.text, 400), "bold"), hang=2)
        if said := told.before_quotes:
            screen.line((said, FINDING_STYLE.get(claim.finding, "")), indent=2, hang=2)
        for quote in told.quotes:
            _show_quote(screen, quote)
        for remark in told.remarks:
            screen.line((remark.text, TONES[remark.tone]), indent=2)
    screen.line("\nFinding: ", (account.of_claims(why.claims), "bold"))


def _show_quote(screen: Screen, quote: account.Quote, *, counted: bool = True) -> None:
    text = f'   "{one_line(quote.passage.text, 300)}"' * bool(quote.passage.text)
    counts = (f"   {quote.counts}".rstrip() * counted, "dim")
    screen.line(
        f"{quote.role} ", (one_line(quote.name, 120), "cyan"), text, counts, indent=2, hang=2
    )


def _show_chain(screen: Screen, chain: account.ToldChain) -> None:
    screen.line((f"{one_line(chain.headline)}.", "bold red"), f" {chain.reason}")
    if chain.stop:
        screen.line(chain.stop, indent=4, hang=2)
    for each in chain.links:
        said = f' {each.verb} "{one_line(each.link.text, 300)}"'
        counts = (f"   {each.counts}".rstrip(), "dim")
        screen.line((one_line(each.name, 120), "cyan"), said, counts, indent=2, hang=4)
        for note in each.notes:
            screen.line(note, indent=4, hang=2)
        if each.turn:
            screen.line(
                f"so {each.turn}: ", (one_line(each.link.effect, 160), "bold"), indent=4, hang=2
            )
    if chain.note:
        screen.line((chain.note, "dim"), indent=2)


def _to_finish(proof: Proof) -> int:
    """A cap that should settle what is open. It bounds a proof's samples too, old and new."""
    unsettled = any(each.suspects and each.calls_needed for each in (proof, *proof.claims))
    unsettled |= bool(proof.gap and proof.gap.reason == "cap")
    if not unsettled or (proof.omission and proof.omission.reason):
        return 0
    return max(400, 100 * -(-(proof.model_calls + (proof.calls_needed or 0)) // 100))


def _what_ifs(proof: Proof, selectors: dict[str, str]) -> Iterator[list[str]]:
    """The options of a rerun without each cause that is made of sources."""
    named = ["--outcome", proof.outcome] * bool(wording.named_outcome(proof.outcome))
    claims: list[tuple[Finding, list[str]]] = [
        (e, ["--outcome", f"claim:{e.statement or e.text}"]) for e in proof.claims
    ]
    for found, outcome in claims or [(proof, named)]:
        for cause in (each for each in found.causes if selectors.keys() >= set(each)):
            yield [*(word for each in cause for word in ("--without", selectors[each])), *outcome]


def _suggest_after(screen: Screen, why: Why) -> None:
    seen = [each for each in why.sources if not each.has_items and each.provenance not in UNSEEN]
    selectors = {source.id: source.selector for source in why.sources}
    model, chained = why.model_option, why.proof or next(iter(why.chains), None)
    if why.position.startswith("r"):
        screen.suggest("fork", why.ref)
    elif why.proof and (more := _to_finish(why.proof)):
        screen.line(("Next: ", "dim"), f"the same command with --max-calls {more}")
    elif chained and (root := chained.root) and account.of_chain(chained):
        # Later turns still hold what the root led to, so only its own turn can test it.
        if why.root_selectors and root.outcome:
            test = [word for each in why.root_selectors for word in ("--without", each)]
            test += ["--outcome", root.outcome]
            screen.suggest("rerun", why.beside(root.turn), *test, *model)
        else:
            screen.suggest("report", why.ref)
    elif why.proof and why.proof.doubt == "rebuilt":
        screen.line(("Next: ", "dim"), "run the program again under vr record")
    elif why.proof and (drop := next(_what_ifs(why.proof, selectors), None)):
        screen.suggest("rerun", why.ref, *drop, *model)
    elif not why.testable or (why.proof and (why.proof.finding != "inconclusive" or not seen)):
        screen.suggest("report" if why.proof and why.proof.passages else "sources", why.ref)
    elif not why.proof:
        kind, _, value = (why.outcome or "").partition(":")
        asked = (
            (*filter(None, [why.beside("").removesuffix(":")]), "--about", value)
            if kind == "about"
            else (why.ref,)
        )
        screen.suggest("why", *asked, "--prove", *model)
        for source in seen[:1]:
            screen.suggest("rerun", why.ref, "--without", source.selector, *model, label="  or")
        if wording.ANY_MODEL in model:
            screen.line((wording.NAME_A_MODEL, "dim"))
    else:
        screen.suggest("rerun", why.ref, "--without", seen[0].selector, *model)


def show_rerun(screen: Screen, run: WhatIf) -> None:
    """Show a rerun's verdict, its counts and its what-if answer."""
    dropped = called(run.without, run.names)
    how = wording.change(dropped, run.fix, run.names) + ", replanned from the question" * run.replan
    screen.line((f"Rerun {run.rerun}: {run.session}, turn {run.turn}, {how}", "bold"))
    against = run.fix.against if run.fix else ""
    stand_in = wording.tested_on(run.model, run.recorded_model, run.fix)
    for note in filter(None, (stand_in, wording.ILLUSTRATION * run.illustration, *run.notes)):
        screen.line((note, "yellow"))
    screen.line()
    verdicts = []
    if run.verdict:
        test = OnRecord.model_validate(dict(run) | {"result": dict(run)})
        verdicts = account.of_test(test, run.names)
        _show_verdict(screen, "Verdict", verdicts[0], bool(run.fix))
        other = run.decision not in (None, run.original, "present", "absent")
        if run.fix and run.verdict == "changed" and other:
            screen.line(f"It now most often says {one_line(run.decision or '', 60)}.", indent=2)
    else:
        screen.line(("No verdict: ", "bold"), "there is no outcome to compare.")
        screen.line(f"To get one, add --outcome as {FORMS}.", indent=2)
    if run.carriers:
        screen.line(f"\nCarriers, which may still repeat {wording.listed(dropped)}:")
        for carrier in run.carriers[:MOST_CARRIERS]:
            screen.line(f"{carrier.kind}: ", (one_line(carrier.text, 70), "dim"), indent=2)
        if len(run.carriers) > MOST_CARRIERS:
            screen.line((f"and {len(run.carriers) - MOST_CARRIERS} more", "dim"), indent=2)
    for told in verdicts[1:]:
        _show_verdict(screen, "Without them too", told, bool(run.fix))
    screen.line()
    if run.answer is None:
        screen.line("There is no what-if answer: no sample could be read.")
    else:
        label = wording.model_label(against or run.model, run.answered_by)
        screen.line("New answer " if run.fix else "What-if answer ", (f"[{label}]", "dim"))
        screen.line(run.answer, indent=2)
    screen.line()
    if run.expectation:
        screen.line(("Expectation: ", "bold"), run.expectation)
    screen.line((f"{wording.spent(run.model_calls, run.fetches, run.cost)}.", "dim"))
    if run.answer is None:
        screen.suggest("why", run.beside(str(run.turn)))
    else:
        screen.suggest("diff", run.ref)


def _show_verdict(screen: Screen, title: str, told: account.ToldVerdict, fix: bool) -> None:
    screen.line(f"{title}: ", _verdict(told.result.verdict), f". {told.sentence}")
    labels = ("before", "after ") if fix else ("baseline", "dropped ")
    for label, arm in zip(labels, (told.result.baseline, told.result.dropped), strict=True):
        bar = (screen.bar(arm.held / arm.samples if arm.samples else 0, 10), "cyan")
        screen.line(f"{label}  ", bar, f"  {told.watched} in {wording.tally(arm)}", indent=2)


def show_estimate(screen: Screen, estimate: Estimate) -> None:
    """Show what a test would send and cost."""
    calls = wording.count(estimate.expected_calls, "model call")
    to = f"{estimate.model} if it is"
    if estimate.against:
        to = f"{estimate.model} and {estimate.against} if they are"
    varies = f", and up to the cap of {estimate.most_calls:,} if replies vary or must be read"
    said = f"Expect {calls} to {to} steady{varies * bool(estimate.most_calls)}."
    show_dry_run(screen, estimate, said, "test")
    screen.line(("Next: ", "dim"), "the same command without --dry-run")


def show_dry_run(screen: Screen, estimate: Spending, calls: str, what: str) -> None:
    """Show the sentence on the `calls` of a test or scan, and then its tokens and cost."""
    screen.line(("Dry run: nothing was sent.", "bold"))
    screen.line(calls)
    if estimate.input_tokens:
        screen.line(wording.tokens(estimate))
    if estimate.expected_cost is None:
        screen.line("Its price is not known, so --max-cost cannot apply.")
    else:
        free = not estimate.expected_cost
        screen.line("That costs nothing." if free else wording.cost_and_cap(estimate, what))
