"""What `scan` returns: a result for each conversation, and the counts over all of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from vrcli.experiments.intervals import at_least, wilson
from vrcli.records import Value
from vrcli.results import About, Displayed, Spending
from vrcli.session.judgement import Counts, Doubt
from vrcli.session.schema import ClaimFinding, Fix, Passage

FALSE_FINDINGS = 0.1
"""The most often that one conversation's proof names a non-cause: 5% by a hint, 5% by a search."""
FALSE_CULPRIT = 0.05
"""The most often that a whole scan calls any such source a culprit."""
MOST_EXAMPLES = 3

ScanStatus = Literal["tested", "untouched", "skipped", "unfinished", "error"]


class Example(Value, frozen=True):
    """One thing that a source was proved to cause."""

    ref: str
    """The turn, as any command takes it."""
    question: str
    said: str
    """The decision, or the claim."""
    name: str
    source: str
    """Its id in that turn."""
    passage: str
    """The sentence that was confirmed, or with `whole` only the start of the source."""
    whole: bool = False
    """The source was tested whole, so no one sentence of it is known to be the cause."""


class Scanned(About, frozen=True):
    """What came of one conversation. A file that does not open has turn 0."""

    status: ScanStatus
    """`untouched` by the edit, `skipped` as having nothing to test, or `unfinished` at a cap."""
    reason: str = ""
    question: str = ""
    model: str = ""
    outcome: str | None = None
    decision: str | None = None
    """What the outcome reads in the recorded answer."""
    seen: tuple[str, ...] = ()
    """The names that its sources are tallied under."""
    finding: Literal["found", "no_source", "inconclusive"] | None = None
    causes: tuple[tuple[str, ...], ...] = ()
    """By id, as in a proof."""
    caused_by: tuple[Example, ...] = ()
    passages: tuple[Passage, ...] = ()
    claims: tuple[ClaimFinding, ...] = ()
    verdict: Literal["changed", "held", "inconclusive"] | None = None
    """With an edit, in place of `finding`."""
    rerun: str | None = None
    """The saved rerun, as `vr diff` takes it."""
    new_decision: str | None = None
    before: Counts | None = None
    after: Counts | None = None
    doubt: Doubt | None = None
    model_calls: int = 0


class SourceTally(Value, frozen=True):
    """One document or tool, over all the conversations that were tested."""

    name: str
    """Its file, title, URL or tool, or else its first words."""
    seen: int
    """How many tested conversations held it, including inconclusive ones."""
    caused: int
    """In how many of those it was proved a cause, alone or with others."""
    interval: tuple[float, float]
    """The 95% interval of `caused` over `seen`."""
    culprit: bool
    """`caused` is more than false findings could explain, allowing for every source in the scan."""
    decisions: dict[str, int]
    """What it caused, commonest first. Claims are counted as `claims`."""
    examples: tuple[Example, ...]


class EditTally(Value, frozen=True):
    """What an edit did to one group of conversations."""

    conversations: int
    changed: int
    held: int
    inconclusive: int
    untouched: int
    """They lack what it edits, so they cannot change, and nothing was sent."""
    interval: tuple[float, float]
    """The 95% interval of `changed` over `conversations`."""


class Move(Value, frozen=True):
    """How many conversations went from one decision to another."""

    before: str
    after: str
    conversations: int


class EditEffect(Value, frozen=True):
    """An edit over many conversations."""

    without: tuple[str, ...]
    fix: Fix | None
    mended: int
    """Those of `targets` that changed, and now most often say something else."""
    others_changed: int
    targets: EditTally
    """The conversations with the scan's `decision`, or all of them if it has none."""
    others: EditTally
    moves: tuple[Move, ...]


class Scan(Displayed, frozen=True):
    """The sources behind many conversations, or what an edit does to them."""

    sources: list[SourceTally]
    """Most harmful first. Empty with an edit, which proves nothing about the recorded sources."""
    edit: EditEffect | None
    counts: dict[str, int]
    """How many conversations have each finding or verdict, or else each status."""
    decision: str | None
    other_decisions: int
    """How many conversations `decision` left out."""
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
    left_out: list[Scanned]
    models: list[str]


def tally_sources(rows: Iterable[Scanned]) -> list[SourceTally]:
    """Count each name once a conversation, and rank them by how many they caused."""
    seen = Counter[str]()
    decisions: dict[str, Counter[str]] = defaultdict(Counter)
    examples: dict[str, list[Example]] = defaultdict(list)
    for row in (row for row in rows if row.finding):
        seen.update(row.seen)
        for name, example in {each.name: each for each in reversed(row.caused_by)}.items():
            decisions[name][row.decision or "claims"] += 1
            examples[name].append(example)

    def tally(name: str) -> SourceTally:
        caused = decisions[name].total()
        return SourceTally(
            name=name,
            seen=seen[name],
            caused=caused,
            interval=wilson(caused, seen[name]),
            culprit=at_least(caused, seen[name], FALSE_FINDINGS) * len(seen) < FALSE_CULPRIT,
            decisions=dict(decisions[name].most_common()),
            examples=tuple(sorted(examples[name], key=lambda each: each.whole)[:MOST_EXAMPLES]),
        )

    return sorted(map(tally, seen), key=lambda t: (-t.caused, -t.interval[0], -t.seen, t.name))


def is_target(decision: str | None, wanted: str | None) -> bool:
    """Whether a decision is the one asked about. A call goes by its tool's name too."""
    said = (decision or "").casefold()
    return wanted is None or wanted.casefold() in (said, said.partition("(")[0])


def tally_edit(
    rows: Sequence[Scanned], decision: str | None, without: tuple[str, ...], fix: Fix | None
) -> EditEffect:
    """Count what an edit did to the conversations with a decision, and to the others."""

    def tally(group: list[Scanned]) -> EditTally:
        counts = Counter(row.verdict or "untouched" for row in group)
        return EditTally(
            conversations=len(group),
            changed=counts["changed"],
            held=counts["held"],
            inconclusive=counts["inconclusive"],
            untouched=counts["untouched"],
            interval=wilson(counts["changed"], len(group)),
        )

    settled = [row for row in rows if row.status in ("tested", "untouched")]
    targets = [row for row in settled if is_target(row.decision, decision)]
    others = tally([row for row in settled if not is_target(row.decision, decision)])
    moves = Counter((r.decision, r.new_decision) for r in settled if r.verdict == "changed")
    return EditEffect(
        without=without,
        fix=fix,
        mended=sum(r.verdict == "changed" and r.new_decision != r.decision for r in targets),
        others_changed=others.changed,
        targets=tally(targets),
        others=others,
        moves=tuple(
            Move(before=before or "", after=after or "", conversations=number)
            for (before, after), number in moves.most_common()
        ),
    )
