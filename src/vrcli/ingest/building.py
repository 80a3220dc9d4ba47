"""A conversation as a session, in time and space that grow with its length alone."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from vrcli.ingest import notes
from vrcli.ingest.bodies import STORED
from vrcli.ingest.hosted import searched
from vrcli.ingest.origins import identify, keep_feedback
from vrcli.ingest.pairing import numbered, paired
from vrcli.ingest.parsing import MAX_DEPTH, embedded, shallow, word
from vrcli.ingest.setups import Prepared, Setups
from vrcli.ingest.sources.marking import mark_session
from vrcli.ingest.sources.requests import MOST_SOUGHT
from vrcli.ingest.sources.splits import Splits
from vrcli.ingest.steps import Step
from vrcli.ingest.threads import Conversation, History, Sent
from vrcli.models.choice import normalise
from vrcli.models.providers import provider_of
from vrcli.models.wire import settings
from vrcli.reading.outcomes import Outcome, parse_outcome, typed_outcome
from vrcli.records import replace
from vrcli.redaction import Redactor
from vrcli.session.messages import Message, Opaque, Reply, Setup, Text, ToolResult, Usage
from vrcli.session.prefill import continued, prefill_of
from vrcli.session.schema import Call, Event, Ranges, Session, Status, Turn, new_id, timestamp
from vrcli.session.writer import add_run, new_session, to_ranges

UNKNOWN = "unknown"

_OPENAI = re.compile(r"gpt-(?!oss)|o\d|chatgpt|ft:|codex")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_ENDINGS: dict[str, tuple[Status, str]] = {
    "end": ("complete", ""),
    "length": ("partial", "The recorded reply was cut off."),
    "refusal": ("refused", ""),
}


@dataclass(frozen=True)
class ImportOptions:
    """What the user asked of an import, and the redactor that all its sessions share."""

    outcome: Outcome | None
    splits: Splits
    model: str | None
    redactor: Redactor

    @classmethod
    def checked(
        cls, outcome: str | None, split: str | Sequence[str] | None, model: str | None
    ) -> "ImportOptions":
        """The options as typed. Raises `UsageError` for one that is not valid."""
        redact = Redactor()
        wanted = typed_outcome(outcome, redact) if outcome else None
        return cls(wanted, Splits(split), normalise(model) if model else None, redact)


@dataclass(slots=True)
class _Placed:
    """A request, by its place in the session's table, with what is known of it."""

    sent: Sent
    ranges: Ranges
    echo: int | None
    """Its reply, where a later request holds that already."""
    fresh: list[str]
    """The results that arrived since the reply before."""
    setup: Prepared
    notes: list[str]
    gap: str


def build(conversation: Conversation, options: ImportOptions) -> Session:
    """A session with a turn for each reply, and with its sources marked."""
    session, steps = _Builder(conversation, options).build()
    identify(session, steps)
    keep_feedback(session, steps, options.redactor)
    clean = cache(options.redactor)  # What retrievers returned must match the redacted prompt.
    retrieved = {
        number: [(clean(text), clean(name)) for text, name in step.retrieved[-MOST_SOUGHT:]]
        for number, step in enumerate(steps, 1)
        if step.retrieved
    }
    del conversation, steps  # Marking copies most messages, and needs none of the originals.
    mark_session(session, options.splits, retrieved)
    return session


class _Builder:
    def __init__(self, conversation: Conversation, options: ImportOptions) -> None:
        self.session = new_session()
        self._options, self._redact = options, options.redactor
        self._redact_note = cache(self._redact.__call__)  # Every turn repeats them.
        self._indexes: dict[tuple[bytes, int], int] = {}
        self._redacted: set[int] = set()
        self._histories = histories = conversation.histories
        requests = [sent for history in histories for sent in history.sent]
        said = [sent.reply.message for sent in requests if sent.reply]
        said += (each for history in histories for each in history.messages if each.tool_calls)
        self._setups = Setups(self.session, requests, said, self._redact)
        self._results = Counter[str]()
        self._systems: dict[int, tuple[Ranges, list[str]]] = {}

    def build(self) -> tuple[Session, list[Step]]:
        """The session with nothing marked yet, and the step of each turn."""
        # Whatever only one turn uses goes after the histories, so that each stays one run.
        self._system(self._histories[0].sent[0])
        placed = [each for history in self._histories for each in self._lay_out(history)]
        return self.session, [each.sent.step for each in self._write(placed)]

    def _index(self, message: Message, seen: Counter[bytes] | None = None) -> int:
        """A message that comes twice in one request is stored twice, as each is its own source."""
        content = message.encode()
        key = (content, seen[content] if seen is not None else 0)
        if seen is not None:
            seen[content] += 1
        if key not in self._indexes:
            self._indexes[key] = len(self.session.messages)
            if content.count(b"{") + content.count(b"[") >= MAX_DEPTH:
                shallow(message.plain())
            clean = self._redact.message(message)
            if clean is not message and clean.parts != message.parts:
                self._redacted.add(self._indexes[key])
            self.session.messages.append(numbered(clean, self._results))
        return self._indexes[key]

    def _system(self, sent: Sent) -> tuple[Ranges, list[str]]:
        if id(sent.system) not in self._systems:
            seen = Counter[bytes]()
            indexes = [self._index(each, seen) for each in sent.system]
            redacted = not self._redacted.isdisjoint(indexes)
            self._systems[id(sent.system)] = (to_ranges(indexes), [notes.REDACTED] * redacted)
        return self._systems[id(sent.system)]

    def _lay_out(self, history: History) -> Iterator[_Placed]:
        seen = Counter(map(Message.encode, history.sent[0].system))
        rows = [(self._index(each, seen), doubts) for each, doubts in paired(history.messages)]
        noted, runs, fresh = notes.Notes(), list[tuple[int, int]](), list[str]()
        for message in history.sent[0].system:
            noted.read(message, history.sent[0].step.setup)
        done = 0
        for sent in history.sent:
            for index, doubts in rows[done : sent.length]:
                message = self.session.messages[index]
                add_run(runs, index, index + 1)
                noted.say([*doubts, *[notes.REDACTED] * (index in self._redacted)])
                noted.read(message, sent.step.setup)
                fresh = [] if message.role == "assistant" else fresh
                fresh += (
                    p.source.id for p in message.parts if isinstance(p, ToolResult) and p.source
                )
            done = max(done, sent.length)
            setup = self._setups.prepare(sent)
            gap = sent.step.gap or STORED.format("item_reference") * noted.stored
            said = [*sent.step.notes, *setup.notes, *noted.about(setup.unreplayed)]
            if sent.reply:
                said += notes.about_reply(sent.reply.message)
            following = history.messages[done] if done < len(rows) else None
            echo = rows[done][0] if _echoes(following, sent.reply) else None
            yield _Placed(sent, tuple(runs), echo, fresh[:], setup, said, gap)

    def _write(self, placed: list[_Placed]) -> list[_Placed]:
        """Add the turns and the calls. Returns the requests that became turns."""
        answered = [each for each in placed if each.sent.answered]
        last = placed[-1]
        ends_badly = not (answered and answered[-1] is last)
        turns = answered + [last] * (ends_badly and bool(last.sent.step.error or not answered))
        numbers = {id(each): number for number, each in enumerate(turns, 1)}
        for each in placed:
            number = numbers.get(id(each))
            if number or (each.sent.step.error and not each.sent.echoed):
                turn = self._turn(each, last=each is turns[-1])
                self._call(each, turn, min(len(self.session.turns) + 1, len(turns)))
                self.session.turns += [turn] * bool(number)
        if turns[-1] is not last and last.fresh:
            turn = self.session.turns[-1]
            self.session.turns[-1] = replace(turn, notes=(*turn.notes, notes.TRAILING))
        return turns

    def _turn(self, placed: _Placed, *, last: bool) -> Turn:
        sent, step, reply = placed.sent, placed.sent.step, placed.sent.reply
        system, redacted = self._system(sent)
        request: list[tuple[int, int]] = []
        for start, stop in (*system, *placed.ranges):
            add_run(request, start, stop)
        for message in searched(reply.message) if reply else ():
            at = self._index(message)
            add_run(request, at, at + 1)
        setup = self.session.setups[placed.setup.index]
        answered_by = self._redact(reply.model[:200]) if reply else ""
        recorded = word(setup.settings, "model") or answered_by
        model = _stamp(recorded, step.provider, setup, self._options.model)
        said = [*placed.notes, *redacted]
        if not recorded and model != UNKNOWN:
            said.append("The record does not name its model. This one was given with --model.")

        index = outcome = decision = None
        status, error = self._ending(placed)
        if reply and reply.message.parts:
            index = self._index(reply.message) if placed.echo is None else placed.echo
            prefill = prefill_of(self.session, tuple(request), len(self.session.turns) + 1)
            message = continued(prefill, self.session.messages[index])
            outcome = _outcome_of(message, setup, self._options.outcome, last=last)
            decision = parse_outcome(outcome).read(message, reply.stop) if outcome else None
        events = [
            Event(kind="result", ms=None, source=source, text="imported") for source in placed.fresh
        ]
        events += _call_events(None if sent.echoed else step.ms, answered=index is not None)
        return Turn(
            at=timestamp(step.at) if step.at else "",
            model=model,
            status=status,
            question=None,
            setup=placed.setup.index,
            request=tuple(request),
            reply=index,
            answered_by=answered_by,
            outcome=outcome,
            names_only=outcome == "tool" and self._options.outcome == parse_outcome("tool"),
            decision=decision,
            events=tuple(events),
            error=error,
            notes=tuple(dict.fromkeys(map(self._redact_note, said))),
        )

    def _ending(self, placed: _Placed) -> tuple[Status, str]:
        """A turn's status, and why it cannot be tested if it cannot."""
        step, reply = placed.sent.step, placed.sent.reply
        status, error = _ENDINGS[reply.stop] if reply else ("partial", "")
        if status != "refused" and not (reply and (reply.message.text or reply.message.tool_calls)):
            failure = step.error and f"The recorded call failed: {self._redact(step.error)}"
            status, error = "partial", failure or error or "The record holds no answer to this."
        if placed.gap:
            error = f"{error} {placed.gap} Without it, nothing can be rerun or proven.".lstrip()
        return status, error

    def _call(self, placed: _Placed, turn: Turn, number: int) -> None:
        reply = placed.sent.reply
        call = Call(
            id=new_id(),
            at=turn.at,
            ms=turn.events[-1].ms,
            feature="import",
            turn=number,
            model=turn.model,
            setup=turn.setup,
            request=turn.request,
            answered_by=turn.answered_by,
            reply=turn.reply,
            stop=reply.stop if reply else "end",
            usage=reply.usage if reply else Usage(),
            error=turn.error if turn.reply is None else "",
        )
        self.session.calls.append(call)


@lru_cache(maxsize=64)
def _call_events(ms: int | None, *, answered: bool) -> tuple[Event, Event]:
    """The start and end of a model call, which all the turns with no timing share."""
    return Event(kind="request", ms=None), Event(kind="answer" if answered else "stop", ms=ms)


def _echoes(message: Message | None, reply: Reply | None) -> bool:
    """Whether a message is this reply as the client sent it back, with nothing of it lost."""
    if message is None or reply is None or message is reply.message:
        return message is not None and reply is not None
    both = (message, reply.message)
    opaque = [[part for part in each.parts if isinstance(part, Opaque)] for each in both]
    return _said(message) == _said(reply.message) and opaque[1] in ([], opaque[0])


def _said(message: Message) -> list[object]:
    said = "".join(part.text for part in message.parts if isinstance(part, Text)).strip()
    calls = [(call.name, embedded(call.arguments)) for call in message.tool_calls]
    return [message.role, said, calls]


def _stamp(model_id: str, provider: str, setup: Setup, chosen: str | None) -> str:
    """The recorded model, as `--model` would name it. `chosen` fills in what the record lacks."""
    model_id = "".join(filter(str.isprintable, model_id[:200])).strip()
    if chosen and provider_of(chosen).is_ai and model_id in ("", chosen.partition(":")[2]):
        return chosen
    if not model_id:
        return UNKNOWN
    owner, _, bare = model_id.partition("/")
    if "azure" in provider.lower():
        return f"azure:{model_id}"
    if owner == "anthropic" and bare and setup.wire == "anthropic":
        return f"anthropic:{bare}"
    if model_id.startswith("claude") or (setup.wire == "anthropic" and "claude" not in model_id):
        return f"anthropic:{model_id}"
    if _OPENAI.match(model_id) or setup.wire == "responses":
        return f"openai:{model_id}"
    return f"compatible:{model_id}"


def _outcome_of(reply: Message, setup: Setup, given: Outcome | None, *, last: bool) -> str | None:
    """The outcome that was asked for where it can apply, else the call or the one JSON field."""
    calls = reply.tool_calls
    if given and (not calls or not given.from_text or (last and reply.text)):
        return given.spec
    if calls:
        # A call that the request forced is the same whatever the model read.
        forced = len(calls) == 1 and (
            settings.tool_choice(setup.settings)[1] or calls[0].name == "final_result"
        )
        field = _only_field(calls[0].arguments) if forced else None
        return f"tool:{field}" if field else "tool"
    text = reply.text.strip()
    fenced = _FENCED.fullmatch(text)
    field = _only_field(fenced[1] if fenced else text)
    return f"json:{field}" if field else None


def _only_field(text: str) -> str | None:
    """A field that holds a list or an object is seldom the same twice, so it decides nothing."""
    value = embedded(text)
    if not isinstance(value, dict) or len(value) != 1:
        return None
    [(name, inner)] = value.items()
    return name if re.fullmatch(r"[\w -]*\w", name) and not isinstance(inner, dict | list) else None
