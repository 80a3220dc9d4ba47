"""What `scan` returns: a result for each conversation, and the counts over all of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from pydantic import Field

from vrcli.experiments.intervals import at_least, fall, wilson
from vrcli.experiments.pool import MOST_EXAMPLES, SUSPECT, Pool, Repeats
from vrcli.records import Value
from vrcli.results import About, Displayed, Spending
from vrcli.session.judgement import Counts, Doubt
from vrcli.session.schema import ClaimFinding, Fix, Passage

FALSE_FINDINGS = 0.05
"""The most often that one conversation's proof names a document that has no effect."""
FALSE_CULPRIT = 0.05
"""The most often that a whole scan calls any such source a culprit."""

ScanStatus = Literal["tested", "untouched", "skipped", "unfinished", "error"]


class Example(Value, frozen=True):
    """One thing that a source was proved to cause."""

    ref: str
    """The turn, as any command takes it."""
    question: str
    reply: str = ""
    said: str
    """The decision, or the claim."""
    name: str
    source: str
    """Its id in that turn."""
    passage: str
    """The sentence that was confirmed, or with `whole` only the start of the source."""
    whole: bool = False
    """The source was tested whole, so no one sentence of it is known to be the cause."""
    link: str | None = None


class Scanned(About, frozen=True):
    """What came of one conversation. A file that does not open has turn 0."""

    status: ScanStatus
    """`untouched` by the edit, `skipped` as having nothing to test, or `unfinished` at a cap."""
    reason: str = ""
    chosen: bool = True
    """It meets `decision` and `where`. An edit is tried on the others too."""
    link: str | None = None
    """Its page in the tracing tool that it was pulled from."""
    question: str = ""
    model: str = ""
    outcome: str | None = None
    decision: str | None = None
    """What the outcome reads in the recorded answer."""
    seen: tuple[str, ...] = ()
    """The names that its sources are tallied under."""
    unsupported: tuple[str, ...] = ()
    """The claims of its answer that no source says. That is a reading, and not a proof."""
    finding: Literal["found", "no_source", "inconclusive"] | None = None
    """In a pooled scan, only an example has one."""
    causes: tuple[tuple[str, ...], ...] = ()
    """By id, as in a proof."""
    caused_by: tuple[Example, ...] = ()
    passages: tuple[Passage, ...] = ()
    claims: tuple[ClaimFinding, ...] = ()
    verdict: Literal["changed", "held", "inconclusive"] | None = None
    """With an edit and `each`, in place of `finding`."""
    rerun: str | None = None
    """The saved rerun, as `vr diff` takes it."""
    new_decision: str | None = None
    new_reply: str = ""
    """With a pooled edit that seems to change it: the start of one reply that differs."""
    before: Counts | None = None
    after: Counts | None = None
    repeated: tuple[Repeats, ...] = Field(default=(), exclude=True, repr=False)
    """With a pooled edit: how much of the answer came back on each arm."""
    doubt: Doubt | None = None
    model_calls: int = 0


class Effect(Value, frozen=True):
    """How often the recorded answers came back, over many conversations.

    An answer that has no outcome counts by the share of its claims that came back.
    """

    before: float
    """With the document, or without the edit."""
    after: float
    fall: tuple[float, float]
    """The 95% interval of `before` less `after`."""
    samples: int


class SourceTally(Value, frozen=True):
    """One document, tool or rule, over all the conversations."""

    name: str
    """Its file, title, URL or tool, or else its first words."""
    seen: int
    """How many conversations held it, whether or not they were chosen."""
    chosen: int
    """How many of those were chosen and tested."""
    caused: int
    """In how many of those it was proved a cause, alone or with others."""
    interval: tuple[float, float]
    """The 95% interval of `caused` over `seen`."""
    effect: Effect | None = None
    """In a pooled scan: its estimated size in the chosen conversations that held it."""
    influential: bool
    """It sways some answers, beyond what chance could explain in a scan of so many sources."""
    suspect: bool = False
    """It is not influential, but a proof or the pooled samples point at it."""
    culprit: bool
    """It is influential, and the scan was of one bad outcome."""
    decisions: dict[str, int]
    """What it caused, commonest first. Claims are counted as `claims`."""
    examples: tuple[Example, ...]


class EditTally(Value, frozen=True):
    """What an edit did to one group of conversations. Only `each` gives verdicts to count."""

    conversations: int
    changed: int
    held: int
    inconclusive: int
    untouched: int
    """They lack what it edits, so they cannot change, and nothing was sent."""
    interval: tuple[float, float]
    """The 95% interval of `changed` over `conversations`."""
    effect: Effect | None = None
    """In a pooled scan: the rates in the conversations that the edit touches. There are none if it
    leaves more replies unread, since the rest would then flatter it."""
    unread: tuple[Counts, Counts] | None = None
    """In a pooled scan: how many replies could not be read, without the edit and with it."""
    seem_changed: tuple[str, ...] = ()
    """In a pooled scan: those whose few samples mostly changed. That is a hint."""


class Move(Value, frozen=True):
    """How many conversations went from one decision to another."""

    before: str
    after: str
    conversations: int


class EditEffect(Value, frozen=True):
    """An edit over many conversations."""

    without: tuple[str, ...]
    fix: Fix | None
    mended: int | None
    """With `each`: those of `targets` that changed, and now most often say something else."""
    others_changed: int | None
    targets: EditTally
    """The conversations that `decision` and `where` chose, or all of them."""
    others: EditTally
    moves: tuple[Move, ...]


class Scan(Displayed, frozen=True):
    """The sources behind many conversations, or what an edit does to them."""

    sources: list[SourceTally]
    """Most harmful first. Empty with an edit, which proves nothing about the recorded sources."""
    edit: EditEffect | None
    counts: dict[str, int]
    """How many conversations have each finding or verdict, or else each status."""
    pooled: bool
    repeated: Counts | None = None
    """Of the pooled samples, each of which lacked some sources: how many repeated the answer."""
    decision: str | None
    where: tuple[str, ...]
    other_decisions: int
    """How many conversations `decision` and `where` left out."""
    shard: str | None
    illustration: bool
    """Some conversations rest on stand-in data."""
    notes: dict[str, int]
    """What a reader must know about the records, with how many conversations each is true of."""
    cap: Literal["calls", "cost"] | None
    model_calls: int
    reader_calls: int
    fetches: int
    cost: float | None
    sessions: list[Scanned]


class ScanEstimate(Spending, frozen=True):
    """What a scan would spend."""

    conversations: int
    """How many it would test."""
    adaptive: bool = False
    """It may well stop short of `expected_calls`, which is then all that it may take."""
    left_out: list[Scanned]
    models: list[str]


def tally_sources(
    rows: Iterable[Scanned], others: Mapping[str, int], pool: Pool | None, *, bad: bool
) -> list[SourceTally]:
    """Count each name once a conversation, and rank them by how many they swayed or caused.

    `others` counts them in the conversations that were not chosen. With `bad`, those that were
    chosen have an outcome that the user named.
    """
    chosen = Counter[str]()
    decisions: dict[str, Counter[str]] = defaultdict(Counter)
    examples: dict[str, list[Example]] = defaultdict(list)
    for row in (row for row in rows if row.status == "tested"):
        chosen.update(row.seen)
        for name, example in {each.name: each for each in reversed(row.caused_by)}.items():
            decisions[name][row.decision or "claims"] += 1
            examples[name].append(example)

    def tally(name: str) -> SourceTally:
        caused, seen = decisions[name].total(), chosen[name] + others.get(name, 0)
        by_chance = at_least(caused, chosen[name], FALSE_FINDINGS) * len(chosen)
        influential = name in pool.named if pool else by_chance < FALSE_CULPRIT
        bet = pool.bets.get(name) if pool else None
        return SourceTally(
            name=name,
            seen=seen,
            chosen=chosen[name],
            caused=caused,
            interval=wilson(caused, seen),
            effect=_effect(*bet.first) if bet else None,
            influential=influential,
            suspect=not influential and bool(caused or (bet and bet.gain > SUSPECT)),
            culprit=influential and bad,
            decisions=dict(decisions[name].most_common()),
            examples=tuple(sorted(examples[name], key=lambda each: each.whole)[:MOST_EXAMPLES]),
        )

    def rank(each: SourceTally) -> tuple[float | str, ...]:
        swayed = pool.swayed(each.name) if pool and each.effect else each.caused
        return -each.influential, -swayed, -each.interval[0], -each.chosen, each.name

    return sorted(map(tally, chosen), key=rank)


def _effect(before: Repeats, after: Repeats) -> Effect | None:
    if not (before.samples and after.samples):
        return None
    return Effect(
        before=before.held / before.samples,
        after=after.held / after.samples,
        fall=fall(before.held, before.samples, after.held, after.samples),
        samples=before.samples + after.samples,
    )


def tally_edit(
    rows: Sequence[Scanned], without: tuple[str, ...], fix: Fix | None, *, pooled: bool
) -> EditEffect:
    """Count what an edit did to the conversations that were chosen, and to the others."""

    def tally(group: list[Scanned]) -> EditTally:
        counts, sides = Counter(row.verdict or row.status for row in group), (Repeats(), Repeats())
        for row in group:
            for side, own in zip(sides, row.repeated, strict=False):
                side.held, side.samples = side.held + own.held, side.samples + own.samples
                side.void += own.void
        before, after = (Counts(held=each.void, samples=each.void + each.samples) for each in sides)
        garbles = fall(after.held, after.samples, before.held, before.samples)[0] > 0
        return EditTally(
            conversations=len(group),
            changed=counts["changed"],
            held=counts["held"],
            inconclusive=counts["inconclusive"],
            untouched=counts["untouched"],
            interval=(0.0, 1.0) if pooled else wilson(counts["changed"], len(group)),
            effect=None if garbles else _effect(*sides),
            unread=(before, after) if before.held or after.held else None,
            seem_changed=tuple(row.ref for row in group if pooled and row.new_decision),
        )

    settled = [row for row in rows if row.status in ("tested", "untouched")]
    targets = [row for row in settled if row.chosen]
    others = tally([row for row in settled if not row.chosen])
    moves = Counter((r.decision, r.new_decision) for r in settled if r.verdict == "changed")
    mended = sum(r.verdict == "changed" and r.new_decision != r.decision for r in targets)
    return EditEffect(
        without=without,
        fix=fix,
        mended=None if pooled else mended,
        others_changed=None if pooled else others.changed,
        targets=tally(targets),
        others=others,
        moves=tuple(
            Move(before=before or "", after=after or "", conversations=number)
            for (before, after), number in moves.most_common()
        ),
    )
