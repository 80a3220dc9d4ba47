"""Rankings, reruns and proofs in the terminal."""

from collections.abc import Iterator, Sequence

from vrcli import wording
from vrcli.inert import one_line
from vrcli.reading.outcomes import FORMS
from vrcli.results import Estimate, OnRecord, Ranked, WhatIf, Why
from vrcli.session.judgement import Judgement
from vrcli.session.messages import UNSEEN
from vrcli.session.schema import CLAIMS, Finding, Fix, Passage, Proof
from vrcli.views.chain import show_chain
from vrcli.views.screen import Piece, Screen
from vrcli.views.turns import provenance

VERDICT_STYLE = {"changed": "bold red", "held": "bold green", "inconclusive": "bold yellow"}
MOST_RANKED = 10
MOST_CARRIERS = 5


def _verdict(verdict: str) -> Piece:
    return (verdict, VERDICT_STYLE[verdict])


def _without(names: Sequence[str]) -> list[str]:
    return [word for name in names for word in ("--without", name)]


def _asked(why: Why) -> str:
    """What the heading asks about, which is what the tests below it watched."""
    kind, _, value = (why.outcome or "").partition(":")
    if kind in wording.PRESENCE and why.decision:
        return f'{"say" if why.decision == "present" else "not say"} "{one_line(value, 60)}"'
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
    if why.hints:
        _show_hints(screen, why)
    elif not why.proof:
        _show_ranking(screen, why)
    elif why.outcome != CLAIMS:
        _show_proof(screen, why.proof, why)
    _show_tests(screen, why)
    if why.outcome == CLAIMS and why.proof:
        _show_claims(screen, why.proof, why)
    elif why.claims and not (why.proof and why.proof.claims):
        screen.line()
        screen.line(("Its claims were traced too, and are shown with --claims.", "dim"))
    if why.proof:
        show_chain(screen, why.proof)
    if why.other_outcomes:
        others = wording.some([one_line(each, 60) for each in why.other_outcomes], 5)
        screen.line()
        screen.line((f"Also tested, and shown with --outcome: {others}", "dim"))
    screen.line()
    _suggest_after(screen, why)


def _show_ranking(screen: Screen, why: Why) -> None:
    basis = "meaning" if why.scorer == "embedding" else "wording"
    screen.line(f"Alignment with the answer's {basis} ", ("(a hint, not proof)", "bold"))
    rows = [each for each in why.sources if each.verdict or not each.has_items]
    shown = [each for at, each in enumerate(rows) if at < MOST_RANKED or each.verdict]
    width = min(24, max((len(each.id) for each in shown), default=0))
    for source in shown:
        _show_rank(screen, source, width)
    if len(shown) < len(rows):
        screen.line((f"and {len(rows) - len(shown):,} more, which --json lists", "dim"), indent=2)
    if not rows:
        screen.line("This turn has no sources.", indent=2)


def _show_hints(screen: Screen, why: Why) -> None:
    screen.line("Each claim, and the sentence most like it ", ("(a hint, not proof)", "bold"))
    for hint in why.hints:
        screen.line((one_line(hint.text, 400), "bold"), hang=2)
        if hint.passage:
            _show_passage(screen, "like ", hint.passage)
        else:
            screen.line(("like no sentence of the request", "dim"), indent=2)
        if hint.unstated:
            screen.line((wording.unstated(hint.unstated), "yellow"), indent=2)


def _show_tests(screen: Screen, why: Why) -> None:
    if why.verdicts:
        screen.line()
        screen.line("Verdicts on record")
        for test in why.verdicts:
            _show_on_record(screen, test, why)
    if why.fixes:
        screen.line()
        screen.line("Fixes tried")
        for test in why.fixes:
            _show_on_record(screen, test, why)


def _show_rank(screen: Screen, source: Ranked, width: int) -> None:
    name = (one_line(source.id, 60).ljust(width), "bold")
    if source.provenance in UNSEEN:
        pieces: list[Piece] = [name, "  ", provenance(source.provenance)]
    else:
        bar = (screen.bar(source.alignment), "cyan")
        pieces = [name, "  ", bar, f" {source.alignment:.2f}  ", provenance(source.provenance)]
    if source.standing in ("together", "carried"):
        pieces += ["  ", (wording.STANDINGS[source.standing].lower(), VERDICT_STYLE["changed"])]
    elif source.standing == "changed":
        pieces += ["  ", _verdict("changed")]
    elif source.verdict:
        pieces += ["  ", _verdict(source.verdict)]
    screen.line(*pieces, indent=2)
    if source.place:
        screen.line((one_line(source.place, 100), "dim"), indent=4)
    if source.phrases:
        phrases = "  ".join(f'"{one_line(phrase, 60)}"' for phrase in source.phrases)
        screen.line((phrases, "dim"), indent=4)


def _counts(result: Judgement, test: OnRecord) -> str:
    first, second = wording.tally(result.baseline), wording.tally(result.dropped)
    arms = f"{first} before, {second} after" if test.fix else f"{first} with, {second} without"
    return f"{one_line(test.original, 60)} in {arms}"


def _show_on_record(screen: Screen, test: OnRecord, why: Why) -> None:
    marks = [test.rerun or "--prove", *["replanned"] * test.replan]
    if test.model != why.model:
        marks.append(f"on {test.model}")
    detail = f" ({', '.join(marks)}): {_counts(test.result, test)}"
    named = {each.selector: each.name for each in why.sources if "(" not in each.name}
    without = [f"{named[each]} ({each})" if named.get(each) else each for each in test.without]
    change = wording.change([*without, *["its carriers"] * test.carried], test.fix)
    screen.line(f"{change}: ", _verdict(test.result.verdict), (detail, "dim"), indent=2)
    if test.covered_by:
        screen.line(f"It {wording.only_because(test.covered_by)}.", indent=4)
    if second := test.without_carriers:
        detail = f": {_counts(second, test)}"
        screen.line("and its carriers: ", _verdict(second.verdict), (detail, "dim"), indent=4)


def _show_claims(screen: Screen, proof: Proof, why: Why) -> None:
    names = {source.id: source.name for source in why.sources}
    for claim in sorted(proof.claims, key=wording.needs_attention, reverse=True):
        screen.line((one_line(claim.statement or claim.text, 400), "bold"), hang=2)
        if said := wording.about_a_claim(claim):
            style = {"no_source": "bold magenta", "inconclusive": "yellow"}.get(claim.finding, "")
            counts = f"   {wording.without_any(claim)}" * (claim.finding == "no_source")
            screen.line((said, style), (counts, "dim"), indent=2, hang=2)
        _show_passages(screen, claim, "prompted by " if claim.supported is False else "from ")
        if said := wording.support(claim):
            screen.line((said, "bold red" if claim.supported is False else "yellow"), indent=2)
        if said := wording.citation(claim, names):
            screen.line((said, "green" if claim.citation == "confirmed" else "bold red"), indent=2)
    if proof.untested_claims:
        screen.line()
        screen.line("Not tested (give one as --outcome 'claim:TEXT'):")
        for text in proof.untested_claims[:MOST_RANKED]:
            screen.line((one_line(text, 100), "dim"), indent=2)
        if (more := len(proof.untested_claims) - MOST_RANKED) > 0:
            screen.line((f"and {more:,} more, which --json lists", "dim"), indent=2)
    screen.line()
    screen.line("Finding: ", (wording.finding(proof), "bold"))
    _show_terms(screen, proof, why, [])


def _show_passages(screen: Screen, found: Finding, label: str = "from ") -> None:
    """Each source of a finding, with its passage where reruns narrowed it to one."""
    for passage, copies in wording.distinct_passages(found)[:MOST_RANKED]:
        _show_passage(screen, label, passage, wording.with_and_without(found, passage), copies)
    for passage in found.suspects[:1]:
        _show_passage(screen, "suspect: ", passage, wording.with_and_without(found, passage))


def _show_passage(
    screen: Screen, label: str, passage: Passage, counts: str = "", copies: int = 0
) -> None:
    name = one_line(wording.source_name(passage), 80)
    name = wording.with_copies(name, copies) if copies else name
    text = f'   "{one_line(passage.text, 300)}"' * bool(passage.text)
    screen.line(label, (name, "cyan"), text, (f"   {counts}".rstrip(), "dim"), indent=2, hang=2)


def _show_proof(screen: Screen, proof: Proof, why: Why) -> None:
    explained = proof.omission and proof.omission.reason
    style = "bold yellow" if proof.finding == "inconclusive" and not explained else "bold"
    screen.line("Finding: ", (wording.finding(proof), style))
    if not explained or proof.passages:
        _show_passages(screen, proof)
    blamed = {source for cause in proof.causes for source in cause}
    lines = [
        f"{each.id} is {each.place}." for each in why.sources if each.place and each.id in blamed
    ]
    if proof.finding != "inconclusive" and not explained:
        watched = one_line(wording.watched(proof.outcome, proof.original), 60)
        bare = wording.without_any(proof)
        lines.append(
            f"With {'no source' if bare else 'that'} in the request, {watched} came up in "
            f"{bare or wording.tally(proof.baseline)} fresh samples. {wording.reach(proof)}"
        )
    _show_terms(screen, proof, why, lines)


def _show_terms(screen: Screen, proof: Proof, why: Why, lines: list[str]) -> None:
    """What limits a proof, and what it cost."""
    lines += wording.limits(proof, why.model)
    read = f" {proof.reader_calls:,} of the calls read replies." if proof.reader_calls else ""
    lines.append(f"It took {wording.spent(proof.model_calls, why.fetches, why.cost)}.{read}")
    for line in lines:
        screen.line((line, "dim"), indent=2)


def _to_finish(proof: Proof) -> int:
    """A cap that should settle what is open. It bounds a proof's samples too, old and new."""
    unsettled = any(each.suspects and each.calls_needed for each in (proof, *proof.claims))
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
            yield [*_without([selectors[each] for each in cause]), *outcome]


def _suggest_after(screen: Screen, why: Why) -> None:
    seen = [each for each in why.sources if not each.has_items and each.provenance not in UNSEEN]
    selectors = {source.id: source.selector for source in why.sources}
    model = why.model_option
    if why.position.startswith("r"):
        screen.suggest("fork", why.ref)
    elif why.proof and (more := _to_finish(why.proof)):
        screen.line(("Next: ", "dim"), f"the same command with --max-calls {more}")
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
    names, outcome = wording.listed(run.without), wording.watched(run.outcome, run.original)
    how = wording.change(run.without, run.fix) + ", replanned from the question" * run.replan
    screen.line((f"Rerun {run.rerun}: {run.session}, turn {run.turn}, {how}", "bold"))
    against = run.fix.against if run.fix else ""
    if run.model != run.recorded_model:
        screen.line((wording.tested_on(run.model, run.recorded_model, run.fix), "yellow"))
    for note in (*[wording.ILLUSTRATION] * run.illustration, *run.notes):
        screen.line((note, "yellow"))
    screen.line()
    if run.verdict:
        result = Judgement(
            verdict=run.verdict,
            baseline=run.baseline,
            dropped=run.dropped,
            bound=run.bound,
            doubt=run.doubt,
        )
        _show_test(screen, "Verdict", result, run.without, outcome, run.fix, run.covered_by)
        other = run.decision not in (None, run.original, "present", "absent")
        if run.fix and run.verdict == "changed" and other:
            screen.line(f"It now most often says {one_line(run.decision or '', 60)}.", indent=2)
    else:
        screen.line(("No verdict: ", "bold"), "there is no outcome to compare.")
        screen.line(f"To get one, add --outcome as {FORMS}.", indent=2)
    if run.carriers:
        screen.line()
        screen.line(f"Carriers, which may still repeat {names}:")
        for carrier in run.carriers[:MOST_CARRIERS]:
            screen.line(f"{carrier.kind}: ", (one_line(carrier.text, 70), "dim"), indent=2)
        if len(run.carriers) > MOST_CARRIERS:
            screen.line((f"and {len(run.carriers) - MOST_CARRIERS} more", "dim"), indent=2)
    if run.without_carriers:
        everything = (*run.without, "its carriers")
        _show_test(screen, "Without them too", run.without_carriers, everything, outcome, run.fix)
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


def _show_test(
    screen: Screen,
    title: str,
    result: Judgement,
    names: Sequence[str],
    outcome: str,
    fix: Fix | None,
    covered_by: Sequence[str] = (),
) -> None:
    said = (
        wording.effect(result, names, fix, outcome)
        if fix
        else wording.claim(result, names, outcome, covered_by)
    )
    screen.line(f"{title}: ", _verdict(result.verdict), f". {said}")
    labels = ("before", "after ") if fix else ("baseline", "dropped ")
    for label, arm in zip(labels, (result.baseline, result.dropped), strict=True):
        bar = screen.bar(arm.held / arm.samples if arm.samples else 0, 10)
        screen.line(f"{label}  ", (bar, "cyan"), f"  {outcome} in {wording.tally(arm)}", indent=2)


def show_estimate(screen: Screen, estimate: Estimate) -> None:
    """Show what a test would send and cost."""
    screen.line(("Dry run: nothing was sent.", "bold"))
    calls = wording.count(estimate.expected_calls, "model call")
    to = f"{estimate.model} if it is"
    if estimate.against:
        to = f"{estimate.model} and {estimate.against} if they are"
    varies = f", and up to the cap of {estimate.most_calls:,} if replies vary or must be read"
    screen.line(f"Expect {calls} to {to} steady{varies * bool(estimate.most_calls)}.")
    if estimate.input_tokens:
        screen.line(wording.tokens(estimate))
    if estimate.expected_cost is None:
        screen.line("Its price is not known, so --max-cost cannot apply.")
    else:
        screen.line(
            wording.cost_and_cap(estimate) if estimate.expected_cost else "That costs nothing."
        )
    screen.line(("Next: ", "dim"), "the same command without --dry-run")
