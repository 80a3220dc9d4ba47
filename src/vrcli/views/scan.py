"""A scan in the terminal, and as CSV. Its page uses the same sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from vrcli import wording
from vrcli.experiments.scan_choice import said_as
from vrcli.experiments.tallies import (
    EditEffect,
    EditTally,
    Effect,
    Scan,
    ScanEstimate,
    Scanned,
    SourceTally,
)
from vrcli.inert import one_line
from vrcli.models.providers import provider_of
from vrcli.session.judgement import Counts
from vrcli.views.screen import Screen
from vrcli.views.spreadsheet import Columns, fields, table
from vrcli.views.verdicts import show_dry_run

MOST_SOURCES, MOST_LISTED = 10, 5
SELDOM = 0.1
UNREAD = "`vr log` shows them: they may be broken, or need another --reader."
SAME_MODEL = "Check that --model is the one that answered."
FINDINGS = {
    "found": "traced to a source",
    "no_source": "to no source",
    "inconclusive": "inconclusive",
}
UNSUPPORTED = "Claims that no source says, as a model reads them"
LEFT_OUT = {"error": "Could not test", "skipped": "Skipped", "unfinished": "Unfinished"}


def counted(scan: Scan) -> list[Scanned]:
    """The conversations that the figures are of."""
    return [row for row in scan.sessions if row.status in ("tested", "untouched")]


def what(scan: Scan) -> str:
    """The outcome that the user chose, or nothing if they chose none."""
    outcome = next((row.outcome for row in scan.sessions if row.chosen and row.decision), None)
    return one_line(said_as(outcome, scan.decision), 80) if scan.decision else ""


def chosen_by(scan: Scan) -> str:
    """How the conversations were chosen, as in " with APPROVE and helpful<0.5"."""
    terms = [*filter(None, [what(scan)]), *scan.where]
    return f" with {wording.listed(terms)}" if terms else ""


def title(scan: Scan) -> str:
    """What was scanned."""
    number = len(counted(scan))
    said = f"Scanned {wording.count(number, 'conversation')}"
    if scan.edit:
        said += f" {wording.change(scan.edit.without, scan.edit.fix)}"
    elif chosen_by(scan):
        said += f"{chosen_by(scan)}, of {len(scan.sessions) + scan.other_decisions:,}"
    return said + (f" (shard {scan.shard})" if scan.shard else "")


def models_asked(scan: Scan) -> str:
    """The models that its tests asked."""
    models = dict.fromkeys(row.model for row in counted(scan) if row.model)
    labels = [m if provider_of(m).is_ai else wording.model_label(m) for m in models]
    return wording.some(labels, MOST_LISTED)


def likely(interval: tuple[float, float]) -> str:
    """An interval in percentages."""
    return f"{interval[0]:.0%} to {interval[1]:.0%}"


def findings(scan: Scan) -> str:
    """What was found, in a sentence."""
    if not scan.pooled:
        counts = [f"{scan.counts[k]:,} {said}" for k, said in FINDINGS.items() if k in scan.counts]
        return f"{wording.listed(counts) or 'None was finished'}."
    named = sum(each.influential for each in scan.sources)
    among = f"of their {wording.count(len(scan.sources), 'source')}"
    sways = f"{'sways' if named < 2 else 'sway'} {what(scan) or 'the answers'}"
    if named:
        return f"{named:,} {among} {sways}."
    return f"None {among} is shown to sway the answers. {_blind(scan.repeated)}".strip()


def _blind(counts: Counts | None) -> str:
    """Why the samples could have shown no cause, if they could not."""
    if counts and counts.void > counts.samples:
        total = counts.void + counts.samples
        return (
            f"That says little, as {counts.void:,} of {total:,} replies could not be read. {UNREAD}"
        )
    if counts and counts.held < SELDOM * counts.samples:
        return (
            f"That says little, as the recorded answers came back in {wording.tally(counts)} "
            f"replies. {SAME_MODEL}"
        )
    return ""


def ranked(scan: Scan) -> list[tuple[str, list[SourceTally]]]:
    """The sources to show, under headings that keep those that are named apart from hints."""
    named = [each for each in scan.sources if each.influential]
    rest = [each for each in scan.sources if each.suspect]
    groups = (
        ("Culprits" if scan.decision else "Influential", named),
        ("Suspects, which may be chance", rest),
    )
    return [group for group in groups if group[1]]


def is_idle(source: SourceTally) -> bool:
    """Whether nothing points at a source."""
    return not (source.influential or source.suspect)


def idle(scan: Scan) -> str:
    """How many sources nothing points at, and what that does not mean."""
    number = wording.count(sum(map(is_idle, scan.sources)), "other source")
    return (
        f"Nothing points at {number}. That does not make them safe to delete: a scan can miss an "
        "effect, and other answers may need them."
    )


def share(source: SourceTally) -> float:
    """What a source's bar shows: its estimated effect, or the share that it caused."""
    effect = source.effect
    return max(0.0, effect.before - effect.after) if effect else source.caused / source.seen


def headline(scan: Scan, source: SourceTally) -> str:
    """What a source does, with its true denominator."""
    if effect := source.effect:
        if effect.before <= effect.after:
            return "Its effect is too small, or in too few answers, for this scan to measure."
        subject = what(scan) or "what the answers said"
        return f"Without it, {subject} came {_rates(effect, 'with it', sways=source.influential)}."
    names = [one_line(e, 40) if e != "claims" else "a claim" for e in source.decisions]
    caused = what(scan) or wording.listed(names[:3], "or") or "nothing"
    among = wording.count(source.seen, "conversation")
    return (
        f"It caused {caused} in {source.caused:,} of the {among} that it was in "
        f"({likely(source.interval)})."
    )


def _rates(effect: Effect, before: str, *, sways: bool = False) -> str:
    """Both rates and their likely difference. If a source `sways`, a rise is ruled out."""
    low, high = (round(100 * each) for each in effect.fall)
    size = f"a fall of {low} to {high}" if low >= 0 else f"a rise of {-high} to {-low}"
    if low < 0 < high:
        size = f"a fall of up to {high}" if sways else f"from a rise of {-low} to a fall of {high}"
    return f"{effect.after:.0%} of the time, against {effect.before:.0%} {before} ({size} points)"


def presence(scan: Scan, source: SourceTally) -> str:
    """How often a source is in the chosen conversations, and in the others."""
    said = f"It is in {source.chosen:,} of these {len(counted(scan)):,}"
    others = f", and {source.seen - source.chosen:,} of the {scan.other_decisions:,} others"
    proven = f" It was proved a cause in {source.caused:,}." * bool(source.effect and source.caused)
    return f"{said}{others * bool(scan.other_decisions)}.{proven}"


def doubts(scan: Scan) -> Iterator[str]:
    """Why some conversations were inconclusive, in a sentence for each reason."""
    refs: dict[str | None, list[str]] = defaultdict(list)
    for row in (row for row in scan.sessions if "inconclusive" in (row.finding, row.verdict)):
        refs[row.doubt].append(row.rerun or row.ref)
    for doubt, each in refs.items():
        why = wording.doubt(doubt, "the recorded one")
        if doubt == "cap":
            why = (
                "It needs more calls than a scan gives one conversation: `vr why --prove` goes on."
            )
        yield f"Inconclusive, {wording.some(each, 3)}: {why}"


def effects(scan: Scan, edit: EditEffect) -> Iterator[tuple[str, EditTally]]:
    """What an edit did to the chosen conversations and to the others, in a sentence for each."""
    groups = [(edit.targets, chosen_by(scan)), (edit.others, " others")]
    for group, which in (each for each in groups if each[0].conversations):
        among, first = f"the {group.conversations:,}{which}", group is edit.targets
        if not scan.pooled:
            mends = first and scan.decision
            did = f"mends {edit.mended:,}" if mends else f"changes {group.changed:,}"
            yield f"It {did} of {among}.", group
        elif effect := group.effect:
            touched = group.conversations - group.untouched
            among = f"the {touched:,} that it touches of {among}" if group.untouched else among
            subject = (first and what(scan)) or "the recorded answer"
            shown = "lowers" if effect.fall[0] > 0 else "is not shown to lower"
            shown = "raises" if effect.fall[1] < 0 else shown
            rates = _rates(effect, "before")
            yield f"In {among}, it {shown} {subject}: that now comes {rates}.", group
        else:
            unknown = f"In {among}, too many replies could not be read to give a rate."
            yield unknown if group.unread else f"It touches none of {among}.", group


def detail(group: EditTally) -> str:
    """How many of a group had each verdict, or in a pooled scan which of them seem to change."""
    unread = ""
    if group.unread:
        before, after = map(wording.tally, group.unread)
        unread = f" With it, {after} replies could not be read, against {before} before."
    if effect := group.effect:
        hint = f" As a hint, these changed: {wording.some(group.seem_changed, MOST_LISTED)}."
        blind = f" That says little, as it seldom came even before. {SAME_MODEL}"
        more = blind if effect.before < SELDOM else hint * bool(group.seem_changed)
        return f"That is from {effect.samples:,} samples.{unread}{more}"
    if unread:
        return f"{unread.strip()} {UNREAD}"
    parts = {
        f"changed ({likely(group.interval)})": group.changed,
        "held": group.held,
        "inconclusive": group.inconclusive,
        "untouched by the edit": group.untouched,
    }
    return ", ".join(f"{number:,} {what}" for what, number in parts.items() if number)


def unsupported(scan: Scan) -> list[tuple[str, str]]:
    """Each claim that no source says, the commonest first, after its conversations."""
    refs = defaultdict[str, list[str]](list)
    for row in scan.sessions:
        for claim in dict.fromkeys(row.unsupported):
            refs[claim].append(row.ref)
    return [(wording.some(refs[c], 2), c) for c in sorted(refs, key=lambda c: -len(refs[c]))]


def show_scan(screen: Screen, scan: Scan) -> None:
    """Show the sources that matter most, or what an edit did, and then what was left out."""
    screen.line((title(scan), "bold"))
    if models := models_asked(scan):
        screen.line((f"[tested on {models}]", "dim"))
    if scan.illustration:
        screen.line((wording.ILLUSTRATION, "yellow"))
    for note, number in scan.notes.items():
        screen.line((f"In {wording.count(number, 'conversation')}: {note}", "yellow"))
    screen.line()
    if scan.edit:
        _show_edit(screen, scan, scan.edit)
    else:
        _show_sources(screen, scan)
        _show_unsupported(screen, scan)
    show_left_out(screen, scan.sessions)
    screen.line()
    screen.line((f"{wording.spent(scan.model_calls, scan.fetches, scan.cost)}.", "dim"))
    _suggest_after(screen, scan)


def _show_sources(screen: Screen, scan: Scan) -> None:
    screen.line(findings(scan))
    _show_doubts(screen, scan)
    for heading, sources in ranked(scan):
        screen.line()
        screen.line((heading, "bold"))
        for source in sources[:MOST_SOURCES]:
            _show_source(screen, scan, source)
        if len(sources) > MOST_SOURCES:
            screen.line((f"and {len(sources) - MOST_SOURCES:,} more, in --csv", "dim"), indent=2)
    if ranked(scan) and any(map(is_idle, scan.sources)):
        screen.line()
        screen.line(idle(scan))


def _show_unsupported(screen: Screen, scan: Scan) -> None:
    if claims := unsupported(scan):
        screen.line()
        screen.line((UNSUPPORTED, "bold"))
    for refs, claim in claims[:MOST_SOURCES]:
        screen.line(one_line(claim, 140), (f"  {refs}", "dim"), indent=2, hang=2)
    if len(claims) > MOST_SOURCES:
        screen.line((f"and {len(claims) - MOST_SOURCES:,} more, in --json", "dim"), indent=2)


def _show_doubts(screen: Screen, scan: Scan) -> None:
    for said in doubts(scan):
        screen.line((said, "dim"), indent=2, hang=2)


def _show_source(screen: Screen, scan: Scan, source: SourceTally) -> None:
    name = (f"  {one_line(source.name, 90)}", "bold")
    screen.line((screen.bar(share(source), 10), "cyan"), name, indent=2, hang=12)
    screen.line(headline(scan, source), indent=14)
    if scan.pooled or scan.other_decisions:
        screen.line((presence(scan, source), "dim"), indent=14)
    for first in source.examples[:1]:
        passage = f'{"the whole of " * first.whole}"{one_line(first.passage, 120)}"'
        mark = '"' * ("claims" in source.decisions)
        said = f"In {first.ref}, {mark}{one_line(first.said, 80)}{mark} came from {passage}"
        screen.line((said, "dim"), indent=14)


def _show_edit(screen: Screen, scan: Scan, edit: EditEffect) -> None:
    for said, group in effects(scan, edit):
        screen.line((said, "bold"))
        if more := detail(group):
            screen.line((more, "dim"), indent=2)
    if not chosen_by(scan):
        screen.line("Name the bad outcome with --decision to count what it mends apart.", indent=2)
    _show_doubts(screen, scan)
    changed = [row for row in scan.sessions if row.verdict == "changed"]
    for move in edit.moves[:MOST_LISTED]:
        rows = (r for r in changed if (r.decision, r.new_decision) == (move.before, move.after))
        row = next(rows, changed[0])
        claim = f" ({one_line(row.outcome or '', 70)})" * (move.before == "present")
        screen.line()
        screen.line(
            f"{one_line(move.before, 40)} -> {one_line(move.after, 40)}: {move.conversations:,}",
            (f", as in {row.rerun}{claim}", "dim"),
        )


def show_left_out(screen: Screen, rows: Iterable[Scanned]) -> None:
    """Name the conversations that were not tested, grouped by the reason."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in (row for row in rows if row.status in LEFT_OUT):
        groups[row.status, row.reason].append(row.session)
    ordered = sorted(groups.items(), key=lambda each: (each[0][0] != "error", -len(each[1])))
    if ordered:
        screen.line()
    for (status, reason), names in ordered[:MOST_SOURCES]:
        which = wording.some([one_line(name, 60) for name in names], 3)
        screen.line((f"{LEFT_OUT[status]} {which}: {reason}", "yellow"), hang=2)
    if rest := sum(len(names) for _, names in ordered[MOST_SOURCES:]):
        screen.line((f"{rest:,} more were left out, which --json lists.", "yellow"))


def _suggest_after(screen: Screen, scan: Scan) -> None:
    changed = [row for row in scan.sessions if row.verdict == "changed"]
    if scan.cap:
        screen.line(("Next: ", "dim"), f"the same command resumes; --max-{scan.cap} raises its cap")
    elif changed:
        surprise = min(changed, key=lambda row: row.chosen)
        screen.suggest("diff", surprise.rerun or surprise.ref)
    elif scan.edit and scan.pooled:
        screen.line(("Next: ", "dim"), "add --each, and name a conversation, for its own verdict")
    elif example := next((each for source in scan.sources for each in source.examples), None):
        screen.suggest("why", example.ref)
    elif scan.pooled:
        screen.line(("Next: ", "dim"), "add --each, and name a conversation, for its own proof")
    else:
        screen.suggest("sessions")


def show_scan_estimate(screen: Screen, estimate: ScanEstimate) -> None:
    """Show what a scan would send and cost."""
    calls = wording.count(estimate.expected_calls, "model call")
    to = f" to {wording.some(estimate.models, MOST_LISTED)}" if estimate.models else ""
    expected = f"up to about {calls}{to}" if estimate.adaptive else f"{calls}{to} if it is steady"
    among = wording.count(estimate.conversations, "conversation")
    said = f"For {among}, expect {expected}; the cap is {estimate.max_calls:,}."
    show_dry_run(screen, estimate, said, "scan")
    show_left_out(screen, estimate.left_out)
    screen.line(("Next: ", "dim"), "the same command without --dry-run")


SOURCE_COLUMNS: Columns[SourceTally] = {
    **fields("name", "seen", "caused"),
    "low": lambda source: round(source.interval[0], 4),
    "high": lambda source: round(source.interval[1], 4),
    "culprit": lambda source: source.culprit,
    "example": lambda source: next((each.ref for each in source.examples), None),
    "passage": lambda source: next((e.passage for e in source.examples if not e.whole), None),
    **fields("influential", "chosen"),
    "with": lambda source: source.effect and round(source.effect.before, 4),
    "without": lambda source: source.effect and round(source.effect.after, 4),
}
SESSION_COLUMNS: Columns[Scanned] = {
    **fields("session", "turn", "question", "outcome", "decision"),
    "result": lambda row: row.finding or row.verdict or row.status,
    "reason": lambda row: row.reason or row.doubt,
    "caused_by": lambda row: ", ".join(dict.fromkeys(each.name for each in row.caused_by)),
    "passage": lambda row: next((each.passage for each in row.caused_by if not each.whole), None),
    "new_decision": lambda row: row.new_decision,
    "before": lambda row: row.before and wording.tally(row.before),
    "after": lambda row: row.after and wording.tally(row.after),
    "model_calls": lambda row: row.model_calls,
    "unsupported": lambda row: "\n".join(row.unsupported),
    "link": lambda row: row.link,
}


def scan_as_csv(scan: Scan, by: str | None = None) -> Iterator[bytes]:
    """A row for each `source`, or for each `session`, which is the default for an edit."""
    if by == "session" or (by is None and scan.edit):
        return table(SESSION_COLUMNS, scan.sessions)
    return table(SOURCE_COLUMNS, scan.sources)
