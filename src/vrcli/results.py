"""What the API returns. `--json` prints these as they are."""

import reprlib
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from pydantic import Field

from vrcli.naming import Names
from vrcli.records import Value
from vrcli.session.judgement import Counts, Doubt, Judgement
from vrcli.session.messages import Provenance
from vrcli.session.refs import Located
from vrcli.session.schema import Carrier, ClaimFinding, Fix, Passage, Proof, Status
from vrcli.session.turn import Shown

Verdict = Literal["changed", "held", "inconclusive"]
Scorer = Literal["words", "embedding"]
Standing = Literal["changed", "together", "carried", "held", "inconclusive", "cleared", "untested"]
"""A source decides alone, as one of a set of which any is enough, or through its carriers; its own
test held or was inconclusive; a proof finished without naming it; or it was never tested."""


GIST = (
    "session",
    "turn",
    "rerun",
    "status",
    "decision",
    "verdict",
    "expected_calls",
    "model_calls",
)
"""The fields that a result's `repr` gives."""


class Displayed(Value, frozen=True):
    """A result with a short `repr`, which a notebook shows as the terminal would."""

    render: ClassVar[Callable[[object, bool], str | None]] = lambda result, as_html: None
    """Set by `vrcli.api`, since views import results and not the other way round."""

    def __repr__(self) -> str:
        own = ((name, getattr(self, name, None)) for name in GIST)
        gist = (f"{name}={reprlib.repr(value)}" for name, value in own if value is not None)
        return f"{type(self).__name__}({', '.join([*gist, '...'])})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(Displayed.render(self, False) or repr(self))

    def _repr_html_(self) -> str | None:
        return Displayed.render(self, True)


class About(Displayed, frozen=True):
    """A result about one turn. Pass it to any function that takes a turn."""

    session: str
    path: str
    turn: int
    ref: str
    """The shortest way to name the turn or rerun on the command line."""

    @property
    def position(self) -> str:
        """Its place within its session: `2` or `r1`."""
        return self.ref.rpartition(":")[2]

    def beside(self, position: object) -> str:
        """How to name another turn, rerun or call of the same session on the command line."""
        return f"{self.ref.removesuffix(self.position)}{position}"

    def __str__(self) -> str:
        return f"{self.path}:{self.position}"


def about(at: Located) -> dict[str, Any]:
    """The fields of `About` for a turn or rerun."""
    ref = f"{at.prefix}r{at.rerun_number}" if at.rerun_number else f"{at.prefix}{at.turn}"
    return {"session": at.name, "path": str(at.path), "turn": at.turn, "ref": ref}


class Answer(About, frozen=True):
    """A turn or what-if: its question, reply, decision and sources."""

    model: str
    answered_by: str
    question: str
    answer: str
    decision: str | None
    outcome: str | None = None
    """How `decision` was read, as `--outcome` takes it."""
    status: Status
    subject: str
    sources: list[Shown]
    notes: tuple[str, ...] = ()
    continued: bool = False
    """It was added to a session that already had turns."""
    saved: bool = True
    model_calls: int = 0
    fetches: int = 0
    cost: float | None = None

    @property
    def illustration(self) -> bool:
        return any(source.provenance == "fallback" for source in self.sources)


class Ranked(Value, frozen=True):
    """A source, with how much its wording resembles the answer's and any verdict on it."""

    id: str
    provenance: Provenance
    alignment: float
    phrases: list[str]
    verdict: Verdict | None
    """From the latest test of this source alone on the turn's outcome, carriers included."""
    standing: Standing = "untested"
    """What all the tests of that outcome, and its proof, say of it."""
    selector: str
    """What to give `--without` to drop just this."""
    name: str = ""
    has_items: bool = False
    place: str = ""
    """For an item, where it is, such as its file and line."""


class OnRecord(Value, frozen=True):
    """A test that was made earlier."""

    without: tuple[str, ...]
    model: str
    outcome: str
    """How replies were read, as `--outcome` takes it."""
    original: str
    """What that read in the recorded answer."""
    result: Judgement
    without_carriers: Judgement | None = None
    rerun: str | None = None
    """None where `--prove` made it."""
    replan: bool = False
    carried: bool = False
    """`result` itself is for the sources and their carriers together."""
    covered_by: tuple[str, ...] = ()
    """With `held`: it holds only because these sources are there, as another test showed."""
    fix: Fix | None = None


class Hinted(Value, frozen=True):
    """A claim, with the sentence that is most like it. That is a hint, and not proof."""

    text: str
    passage: Passage | None
    unstated: tuple[str, ...] = ()
    """Its numbers and names that are nowhere in the request."""


class Why(About, frozen=True):
    """A turn's sources ranked by alignment, beside what has been tested or proved."""

    model: str
    answered_by: str
    answer: str
    decision: str | None
    sources: list[Ranked]
    verdicts: list[OnRecord]
    proof: Proof | None
    outcome: str | None
    """What `decision`, `verdicts` and `proof` are about."""
    chains: tuple[Proof, ...] = ()
    """The proofs that are saved on other turns, and whose chains tested this one."""
    proved_turn: int | None = None
    """Where no proof bears on this turn: the turn of its session that was last proved."""
    fixes: tuple[OnRecord, ...] = ()
    """The fixes that were tried on that outcome. None of them is a verdict on a source."""
    other_outcomes: tuple[str, ...] = ()
    """The turn's other outcomes that have tests on record."""
    claims: tuple[ClaimFinding, ...] = ()
    """What each claim of the answer comes from, once they have been proved."""
    hints: tuple[Hinted, ...] = ()
    """Until then, on a turn with no outcome: each claim with its likeliest sentence."""
    names: Names = Field(default={}, exclude=True)
    """What messages call each source."""
    root_selectors: tuple[str, ...] = Field(default=(), exclude=True)
    """What `--without` takes, in its own turn, for the first chain's root and any backups."""
    scorer: Scorer = "words"
    """What gave each `alignment`."""
    testable: bool = True
    """It is a complete answer to a whole request, so it can be rerun."""
    model_option: tuple[str, ...] = ()
    """The `--model` that a command needs to test this turn, if it needs one."""
    notes: tuple[str, ...] = ()
    model_calls: int = 0
    fetches: int = 0
    cost: float | None = None


class WhatIf(About, frozen=True):
    """A rerun: the verdict, the counts of its two arms, and a typical reply."""

    rerun: str
    without: tuple[str, ...]
    fix: Fix | None
    """What else the second arm changed: sources replaced, the system prompt or the model."""
    model: str
    answered_by: str
    recorded_model: str
    """Differs from `model` where another stood in, on both arms."""
    verdict: Verdict | None
    outcome: str | None
    """How replies were read, as `--outcome` takes it."""
    original: str | None
    decision: str | None
    original_answer: str
    answer: str | None
    """A reply with the commonest outcome. None if no sample could be read."""
    baseline: Counts
    dropped: Counts
    """The second arm, with a fix as with a drop."""
    margin: float
    bound: float | None
    doubt: Doubt | None
    carriers: tuple[Carrier, ...]
    without_carriers: Judgement | None
    covered_by: tuple[str, ...] = ()
    """With `held`: it holds only because these sources are there, as another test showed."""
    names: Names = Field(default={}, exclude=True)
    """What messages call each source."""
    replan: bool
    illustration: bool
    notes: tuple[str, ...]
    expectation: Literal["passed", "failed", "inconclusive"] | None
    cap: Literal["calls", "cost"] | None
    """The cap that stopped the sampling, if one did."""
    model_calls: int
    reader_calls: int
    """How many of `model_calls` went to the reader."""
    fetches: int
    cost: float | None


class Spending(Displayed, frozen=True):
    """What a command would spend. Nothing was sent."""

    expected_calls: int
    """On a model that never varies, beyond the samples that are saved."""
    max_calls: int
    expected_cost: float | None
    max_cost: float | None
    uncached_cost: float | None = None
    """The same calls, were the prompt cache to miss every time."""
    cost_to_allow: float | None = None
    """A `max_cost` that leaves room for a prompt cache that misses, or a model that varies."""
    input_tokens: int = 0
    """About how many the expected calls send, whether or not a prompt cache holds them."""
    output_tokens: int = 0
    """What their replies are priced at: each is taken to be as long as it may be, or 500."""
    dry_run: bool = True
    model_calls: int = 0
    fetches: int = 0


class Estimate(Spending, About, frozen=True):
    """What a rerun or proof would spend."""

    most_calls: int
    """However much the model varies, readings included."""
    model: str
    against: str | None = None
    """The second arm's model, where that is another."""


class WordRun(Value, frozen=True):
    """A run of words that two answers share, or that only one of them has."""

    op: Literal["same", "removed", "added"]
    text: str


class SourceChange(Value, frozen=True):
    """A source as each side of a diff has it, or None where that side lacks it."""

    id: str
    a: Shown | None
    b: Shown | None
    words: list[WordRun] = []
    """How the text differs, where a side has it edited."""


class Diff(Displayed, frozen=True):
    """How two turns or what-ifs differ in outcome, words and sources."""

    a: Answer
    b: Answer
    outcome: str | None
    """What both decisions were read with. None where the two sides do not share an outcome."""
    decision_changed: bool | None
    words: list[WordRun]
    sources: list[SourceChange]
    """Only those that differ."""
    system: list[WordRun] = []
    """How the system prompts' own words differ, if they do."""
    fix: Fix | None = None
    """What `b` was made with, if it is a rerun."""


class Kept(Value, frozen=True):
    """What messages call the sources that a fork keeps out, and those that it keeps edited."""

    ignored: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()


class Fork(About, frozen=True):
    """A new session that carries on from a turn or what-if."""

    parent: str
    """The parent session's name."""
    origin: str
    """The turn or rerun that it began from."""
    desk: str
    ignored: list[str]
    edited: list[str]
    """The sources that stay replaced, and `system prompt` if that does."""
    names: Kept = Field(default=Kept(), exclude=True)
    model: str
    decision: str | None


Ref = str | int | About | None
"""A turn or rerun: as typed on the command line, as an earlier result, or the current one."""
