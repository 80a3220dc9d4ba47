"""The session file. Its tables only grow, and refer to each other by position.

Messages and setups are counted from 0; turns and reruns from 1, as users count them.
"""

import os
import time
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from vrcli.records import Record
from vrcli.session.judgement import Counts, Doubt, Judgement
from vrcli.session.media import restored
from vrcli.session.messages import Message, Setup, Source, Stop, Usage, tag

FORMAT = 3
CLAIMS = "claims"
"""The outcome of a proof that traced each claim of an answer."""

Index = Annotated[int, Field(ge=0)]
Number = Annotated[int, Field(ge=1)]
Ranges = tuple[tuple[Index, Index], ...]
"""Messages in order, as runs of `[start, stop)`, so that a long history costs one pair."""
Status = Literal["complete", "partial", "refused", "clarify"]
Feature = Literal["ask", "import", "rerun", "prove", "check", "explain", "read"]


def timestamp(seconds: float) -> str:
    """A Unix time as files have it: ISO 8601, UTC, in seconds."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def now() -> str:
    """The present as a timestamp."""
    return timestamp(time.time())


def new_id() -> str:
    """A random id for a session or a call."""
    return os.urandom(6).hex()


class Event(Record, frozen=True):
    """Something that happened during a turn."""

    kind: Literal["subject", "switch", "clarify", "request", "consult", "result", "answer", "stop"]
    ms: int | None
    """Milliseconds since the turn began; none where another program's record does not say."""
    source: str = ""
    text: str = ""


class Turn(Record, frozen=True):
    """One reply, and the request that produced it."""

    at: str
    """Empty where another program's record has no date, as it then is on the turn's call."""
    model: str
    """As `--model` takes it. Naming a model never authorises a call to it."""
    status: Status
    """A turn that fails is kept, as `partial`."""
    question: Index | None
    """What the user last said before the reply, without anything that a desk added."""
    setup: Index
    request: Ranges
    """For a partial turn, all the evidence that it had when it stopped."""
    reply: Index | None = None
    answered_by: str = ""
    outcome: str | None = None
    """How to read a decision from the reply, as `--outcome` takes it."""
    names_only: bool = False
    """The user chose the outcome `tool`. As a default, a test adds the steady arguments to it."""
    decision: str | None = None
    subject: str = ""
    history: tuple[Number, ...] = ()
    """The turns whose question and reply a desk sent again."""
    saw: tuple[str, ...] = ()
    """The names of the sources behind a desk's reply, directly or through its history."""
    absent: tuple[Source, ...] = ()
    """Sources that are not in the request: `not_consulted` or `ignored`."""
    events: tuple[Event, ...] = ()
    error: str = ""
    """Why the answer is not complete, or why an imported request cannot be sent again."""
    notes: tuple[str, ...] = ()
    """What a reader must know about how the turn came to be, or what its record lacks."""
    partly_marked: bool = False
    """It was imported in format 1, so retrieved text in its request may be in no source."""


class Call(Record, frozen=True):
    """One request sent to a model, failed or not."""

    id: str
    at: str
    ms: int | None
    feature: Feature
    turn: Number
    model: str
    setup: Index | None = None
    request: Ranges = ()
    """Empty where the request is rebuilt from `probe`."""
    probe: str = ""
    """The hash of the request that this is a sample of."""
    answered_by: str = ""
    reply: Index | None = None
    stop: Stop = "end"
    usage: Usage = Usage()
    cost: float | None = None
    error: str = ""
    receipt: str = ""
    """The reply's, by which a later command knows a cached copy of it."""
    draw: int = 0
    """For a sample of a `varied` request: which variation of it was sent, from 1."""


class Drop(Record, frozen=True):
    """An edit that puts the placeholder in place of whole sources."""

    type: Literal["drop"] = tag("drop")
    sources: tuple[str, ...]


class Replace(Record, frozen=True):
    """An edit that puts other text in place of a source, or of a span of one."""

    type: Literal["replace"] = tag("replace")
    source: str
    span: tuple[Index, Index] | None = None
    """Within what the source said. None means all of it."""
    text: str | None = None
    """None means the placeholder."""


class Cut(Record, frozen=True):
    """An edit that takes passages out of one text of the request, be it a source or not."""

    type: Literal["cut"] = tag("cut")
    at: tuple[Index, Index, Index]
    """The positions of the message, of its part and, in a tool's result, of the text."""
    tool: bool = False
    """`at` is instead a tool's position, then 0 for its description or 1 for its parameters."""
    spans: Ranges
    text: str = ""
    """What stands in for each, where the markup needs something."""


class Rewrite(Record, frozen=True):
    """An edit of the model's own earlier output: a reply's text, or a call's arguments."""

    type: Literal["rewrite"] = tag("rewrite")
    message: Index
    """Its position in the request."""
    part: Index
    text: str


class Prose(Record, frozen=True):
    """An edit that puts back what the model said beside a call, which reruns leave out."""

    type: Literal["prose"] = tag("prose")
    message: Index
    """Its position in the request."""
    text: str


class SystemPrompt(Record, frozen=True):
    """An edit that replaces the system prompt."""

    type: Literal["system"] = tag("system")
    text: str
    whole: bool = False
    """It is all that was sent. Otherwise the old prompt's sources and question followed it."""


Edit = Drop | Cut | Replace | Rewrite | Prose | SystemPrompt
Edits = tuple[Annotated[Edit, Field(discriminator="type")], ...]


class Variant(Record, frozen=True):
    """How to rebuild, from its turn, a request that was sampled."""

    hash: str
    """Of the model and all that it was sent. Source marks are not sent, so are not in it."""
    turn: Number
    edits: Edits = ()
    tools_off: bool = False
    replan: bool = False
    silent: bool = False
    """What is dropped leaves no placeholder behind."""
    prose: bool = False
    """It keeps what the model said beside this turn's calls, which a rerun leaves out."""
    varied: bool = False
    """The request is at temperature 0, so each sample ends with a comment of its own."""

    @property
    def without(self) -> tuple[str, ...]:
        """The sources that it set out to drop, apart from any copies of them."""
        return next((edit.sources for edit in self.edits if isinstance(edit, Drop)), ())

    @property
    def fixes(self) -> tuple[Replace | SystemPrompt, ...]:
        """Those of its edits that put a user's own text in place of a source or the prompt."""
        return tuple(
            edit
            for edit in self.edits
            if isinstance(edit, SystemPrompt) or (isinstance(edit, Replace) and edit.span is None)
        )


class Replacement(Record, frozen=True):
    """A user's text in place of a source."""

    source: str
    """As it was named."""
    ids: tuple[str, ...] = ()
    """What that name covered. The text takes the place of the first, and empties the others."""
    text: str
    file: str = ""


class Fix(Record, frozen=True):
    """What a rerun changed in its second arm, apart from any drop."""

    replaced: tuple[Replacement, ...] = ()
    system: str | None = None
    """The new system prompt, with its markers filled in."""
    system_file: str = ""
    against: str = ""
    """The other model."""

    @property
    def edits(self) -> tuple[Replace | SystemPrompt, ...]:
        """The edits that make its request."""
        replaced = (
            Replace(source=source, text="" if at else each.text)
            for each in self.replaced
            for at, source in enumerate(each.ids)
        )
        prompt = [] if self.system is None else [SystemPrompt(text=self.system, whole=True)]
        return (*replaced, *prompt)


class Reading(Record, frozen=True):
    """What a reader model found in a reply that rules could not read."""

    reply: str
    """A digest of the question and the reply, which is all that the reader saw."""
    outcome: str
    reader: str
    value: str | None = None
    """None where the reader's own reply was of no use."""
    call: str = ""


class Carrier(Record, frozen=True):
    """Something in a request that may repeat a dropped source."""

    kind: Literal["reply", "call", "copy", "echo"]
    message: Index
    """Its position in the request."""
    text: str
    """The start of the reply, copy or echo, or the call with the values that it took."""
    part: Index = 0


class Rerun(Record, frozen=True):
    """One `vr rerun`: what it changed, what it watched, and the verdict."""

    at: str
    turn: Number
    model: str
    without: tuple[str, ...]
    """The sources as they were named: a bare name covers all its calls and items."""
    dropped: tuple[str, ...]
    """The id of everything that those names covered."""
    outcome: str | None
    original: str | None
    margin: float
    result: Judgement | None = None
    carriers: tuple[Carrier, ...] = ()
    without_carriers: Judgement | None = None
    """The second test, made when the answer held and there were carriers."""
    sample: str = ""
    """The id of the call whose reply is the what-if answer."""
    decision: str | None = None
    replan: bool = False
    fix: Fix | None = None
    """With one, the verdict is on the whole change, and says nothing of any one source."""
    fork_sample: str = ""
    """Where other sources held copies: a sample made without them, which a fork starts from."""
    silent: bool = False
    """Sources were removed without the placeholder, since the model reacts to it."""
    varied: bool = False
    """The request is at temperature 0, so each sample ended with a comment of its own."""


PassageKind = Literal["source", "system", "question", "message", "reply", "call", "tool"]
"""Where a passage is: in a source, the system prompt, the question, the rest of a user's message,
the model's own earlier reply or call, or a tool's description."""


class Passage(Record, frozen=True):
    """The part of a request that a finding rests on."""

    source: str
    """Its source's id. Outside any source, a name such as `system prompt` or `earlier reply 1`."""
    text: str
    name: str = ""
    """The source's file, title, URL or call, where the record has one."""
    kind: PassageKind = "source"
    kept: Counts | None = None
    """The samples that had it, and all else that the claim needs."""
    dropped: Counts | None = None
    """The samples that lacked it, and any backup of it."""


class Support(Record, frozen=True):
    """The samples of one arm of a proof."""

    kind: Literal["without", "alone", "nothing"]
    """With the sources dropped; with all the others dropped; or with every source dropped."""
    sources: tuple[str, ...] = ()
    narrowed: bool = False
    """It dropped or kept just the passages, and not their whole sources."""
    counts: Counts
    sample: str = ""
    """The id of a call whose reply has the arm's commonest outcome."""
    decision: str | None = None


class Finding(Record, frozen=True):
    """What decides one outcome."""

    finding: Literal["found", "no_source", "not_repeated", "inconclusive"]
    """Only a claim is `not_repeated`. An outcome that never comes back is a `fluke`."""
    causes: tuple[tuple[str, ...], ...] = ()
    """The sets of sources whose removal changes it."""
    passages: tuple[Passage, ...] = ()
    suspects: tuple[Passage, ...] = ()
    """With `inconclusive`: the likeliest causes so far, which are not proven."""
    baseline: Counts
    support: tuple[Support, ...] = ()
    """The counts of the arms that were compared with `baseline`, which has every cause."""
    established: tuple[tuple[str, ...], ...] = ()
    """With `inconclusive`: sets shown to change it, which may not be minimal or all."""
    verdicts: dict[str, Judgement] = Field(default_factory=dict)
    """Each source dropped alone, where there are few enough to afford it."""
    doubt: Doubt | None = None
    """Why it is `inconclusive`."""
    complete: bool = False
    """That nothing else matters was tested too, at the same error rate as the causes."""
    rare: bool = False
    """The baseline gave the outcome so seldom that it was tested against its own rate."""
    rate_below: float | None = None
    """Where the outcome never came back: a 95% upper bound on its chance."""
    calls_needed: int | None = None
    """With `inconclusive`: about how many more calls would settle it."""
    copies: tuple[tuple[str, ...], ...] = ()
    """The groups among the causes that say just the same, and were dropped as one."""
    without_carriers: bool = False
    """Only in format 2 and before: each source was dropped with its carriers."""
    silent: bool = False
    """Only in format 2: the model reacted to the placeholder, so drops left none."""


class ClaimFinding(Finding, frozen=True):
    """What one claim of an answer comes from."""

    text: str
    """The claim, as the answer words it."""
    statement: str = ""
    """The claim with its lead-in, header or key, where it has one. `claim:` takes this."""
    cited: tuple[str, ...] = ()
    """The sources that the answer cites for it."""
    unresolved: tuple[str, ...] = ()
    """Its citations that point at no one source."""
    citation: Literal["confirmed", "not_the_cause", "unsupported"] | None = None
    """A cited source is a cause and says it; the claim comes without it; or it does not say it."""
    supported: bool | None = None
    """Whether the request says it. That is a reading, and not a proof."""
    unstated: tuple[str, ...] = ()
    """Unless it is supported: its numbers and names that are nowhere in the request."""
    agrees: Passage | None = None
    """Where it is supported and no cause is named: the passage that is most like it."""


class Omission(Record, frozen=True):
    """Why an answer left a statement out. Its counts are of the samples that made it."""

    text: str
    reason: Literal["not_given", "unlucky", "suppressed", "passed_over"] | None
    """It was never in the request; it usually comes; the proof's causes keep it out; or none was
    found to. None where that was not settled."""
    stated_in: tuple[str, ...] = ()
    """The sources that say it."""
    full: Counts | None = None
    alone: Counts | None = None
    """With the other documents gone."""
    first: Counts | None = None
    """With its document at the head of its list."""


class Link(Record, frozen=True):
    """One step on the way from a root cause to an action, as reruns of one turn confirmed it."""

    turn: Number
    """The turn that was rerun, whose reply it brought about."""
    source: str
    """A source's id. For the agent's own words, the name of the tool that it called, or `reply`."""
    text: str
    kind: Literal["source", "call", "reply", "result", "echo", "answer"]
    """A `result` answers the call that the link before it caused. An `echo` is a result that gives
    the agent's own words back, in any wording, and an `answer` is a sub-agent's."""
    name: str = ""
    """The source's file, title, URL or call, where the record has one."""
    session: str = ""
    """The session that the turn is in, where that is a sub-agent's."""
    effect: str
    """What the turn then wrote or did."""
    outcome: str = ""
    """What the turn's reruns watched, as `--outcome` takes it."""
    kept: Counts
    """The samples that had it. A call that matters only through its echo has none of its own."""
    dropped: Counts
    """The samples that lacked it, and any backup of it."""
    alone: bool = True
    """No other passage was found to be needed with it."""
    needs: tuple[Passage, ...] = ()
    """Where it was not: the other sources that the turn was shown to need."""
    backups: tuple[Passage, ...] = ()
    """The other passages that are each enough in its place, and that `dropped` lacked too."""


GapReason = Literal[
    "cap",
    "unrepeated",
    "rebuilt",
    "no_source",
    "several",
    "unconfirmed",
    "unread",
    "unrecorded",
    "model",
    "long",
]


class Gap(Record, frozen=True):
    """Where a chain stops short of a root, and why."""

    turn: Number
    reason: GapReason
    """A `cap` stopped it; the model writes this with `no_source`; it takes `several` sources; the
    samples left it `unconfirmed`; the step is `unrepeated` by reruns, perhaps since its prompt is
    `rebuilt`, or is `unrecorded` as a whole turn; whether two wordings mean the same is `unread`;
    another `model` answered that turn; or the chain is too `long`."""
    effect: str = ""
    """What that turn wrote or did, whose cause is not known."""
    session: str = ""
    sources: tuple[str, ...] = ()
    """The likeliest causes so far, which are not proven."""


class Proof(Finding, frozen=True):
    """What `why --prove` found about a turn's outcome, or about each claim of its answer."""

    at: str
    turn: Number
    model: str
    outcome: str
    """As `--outcome` takes it, or `claims`."""
    original: str
    margin: float
    model_calls: int
    reader_calls: int = 0
    """How many of `model_calls` went to the reader."""
    carriers: int = 0
    """Only in format 2 and before: how many things may repeat a source that was not blamed."""
    untested: tuple[str, ...] = ()
    """The start of each passage, apart from the question, that stayed when all else was gone."""
    claims: tuple[ClaimFinding, ...] = ()
    """In the answer's order."""
    untested_claims: tuple[str, ...] = ()
    """Only in format 2: the claims of a long answer that were left out."""
    unsorted: tuple[str, ...] = ()
    """The sentences that were tested as claims, with no reader to say if they are courtesies."""
    chain: tuple[Link, ...] = ()
    """The confirmed links that lead to the action, the earliest first."""
    root: Link | None = None
    """The first link, unless the chain has a gap before it. Past an `unrepeated` or `unrecorded`
    step, a source that causes the later turn directly is still the root."""
    gap: Gap | None = None
    omission: Omission | None = None
    """For `--missing`."""
    replan: bool = False
    varied: bool = False
    """The request is at temperature 0, so each sample ended with a comment of its own."""

    @property
    def linked(self) -> set[str]:
        """The ids of this session's sources that are links of the chain."""
        own = (link for link in self.chain if not link.session)
        return {link.source for link in own if link.kind not in ("call", "reply")}


class Review(Record, frozen=True):
    """A person's verdict on a model's output, which itself stays as it was."""

    at: str
    call: str
    """Empty for a turn whose call was not recorded, which `turn` names instead."""
    decision: Literal["accepted", "edited", "rejected"]
    note: str = ""
    edited: str = ""
    turn: Number | None = None


class Check(Record, frozen=True):
    """One comparison of a model's walkthrough with the record."""

    name: str
    passed: bool
    detail: str


class Grounding(Record, frozen=True):
    """How the reply to an `explain --ai` call fared against the record as it then stood."""

    call: str
    checks: tuple[Check, ...] = ()
    invalid: str = ""
    """Why the reply does not fit the schema, so that nothing in it could be checked."""


class Lineage(Record, frozen=True):
    """Where a fork came from. It holds its own copy, so it outlives its parent."""

    session: str
    id: str
    turn: Number
    rerun: Number | None = None
    ancestor: str = ""
    """Once the parent is removed: the id of the session that the parent hung from."""


class Ignored(Record, frozen=True):
    """A source that a fork keeps out of every later request."""

    id: str
    digest: str = ""
    """Recognises one call or item by its content. Without it, the whole tool is ignored."""


class KeptEdit(Record, frozen=True):
    """A replacement that a fork makes again in every later request."""

    id: str
    """The desk's source. With neither `digest` nor `name`, all its results on `subject`."""
    text: str
    digest: str = ""
    """Recognises one call or item by its content."""
    name: str = ""
    """Recognises the passages of a file."""
    subject: str = ""


class Input(Record, frozen=True):
    """One thing that a case's recording rests on, by its digest."""

    digest: str
    text: str = ""
    """Kept where it helps to show a change, and cannot hold a secret."""


class CaseRecord(Record, frozen=True):
    """What a recording of `vr check` rests on."""

    inputs: dict[str, Input]
    fetched: dict[str, tuple[Number, str]] = {}
    """By the digest of a source and its arguments, the turn and id of what it answered."""
    was: str = ""
    """Why the recording that this one replaced did not pass."""
    controlled: bool = False
    """Its tests chose a call's arguments and checked the placeholder, as format 1's did not."""
    reader: str = ""
    """The model that read what rules could not."""
    step: str = ""
    """Which step the case's `turn` was, when it was first recorded."""


class Program(Record, frozen=True):
    """The command that `vr record` ran. It is a label: only a suite's own `command` is ever run."""

    command: tuple[str, ...]
    directory: str
    """Where it ran, from the sessions folder."""
    home: str
    """A digest of that folder's path. A command that arrives from elsewhere is put in no suite."""
    split: tuple[str, ...] = ()
    conversation: Number | None = None
    """Which of the run's conversations this is, unless it is the one that ended last."""


class Session(BaseModel, extra="forbid", defer_build=True):
    """Everything in one session file, which has one record a line and a stable key order.

    Rows refer to messages and setups by position from 0, and to turns from 1. A request is a list
    of `[start, stop)` runs of messages. A field at its default is left out.
    """

    format: int
    """The version of this format."""
    vr: str
    """The version that began this session."""
    id: str = Field(default_factory=new_id)
    created: str = Field(default_factory=now)
    origin: str = ""
    """A digest of the conversation that was imported, by which a later import knows it."""
    earlier: tuple[str, ...] = ()
    """Where its record is dated: the digest that it would have had at each earlier turn."""
    scores: dict[str, float | str] = {}
    """The feedback that a tracing tool held on the last turn. A boolean is 1 or 0, a label text."""
    tags: tuple[str, ...] = ()
    """What the tracing tool tagged the conversation with."""
    link: str | None = None
    """The trace's page in that tool, where it was pulled by its address."""
    desk: str = ""
    """A label, never something to load. Empty for another program's conversation."""
    desk_key: str = ""
    """Tells a desk file from its namesakes: a digest of its path from the sessions folder."""
    program: Program | None = None
    parent: Lineage | None = None
    ignored: tuple[Ignored, ...] = ()
    edited: tuple[KeptEdit, ...] = ()
    system: str = ""
    """The system prompt that a fork sends in place of its desk's."""
    latest: Literal["turn", "rerun"] = "turn"
    """Which of the two was last asked for."""
    case: CaseRecord | None = None
    setups: list[Setup] = []
    """Each set of tools and settings, stored once."""
    messages: Annotated[list[Message], AfterValidator(restored)] = []
    """Provider-neutral messages, each stored once."""
    turns: list[Turn] = []
    variants: list[Variant] = []
    calls: list[Call] = []
    readings: list[Reading] = []
    reruns: list[Rerun] = []
    proofs: list[Proof] = []
    reviews: list[Review] = []
    groundings: list[Grounding] = []
