"""One turn at a desk: what is sent, how its calls are answered, and what is recorded."""

import asyncio
import math
from dataclasses import dataclass

from vrcli import defaults, wording
from vrcli.desks import prompt
from vrcli.desks.consult import Consulter
from vrcli.desks.desk import Desk
from vrcli.desks.following import SubjectTracker
from vrcli.desks.frozen import RecordedResults
from vrcli.desks.listing import can_answer, outcome_of
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.environment import secrets_of
from vrcli.desks.subject import clarification
from vrcli.errors import ProviderError, UsageError
from vrcli.models import sample
from vrcli.models.budget import Budget, CapReached
from vrcli.models.caller import Caller
from vrcli.models.choice import connect, normalise
from vrcli.models.interface import Model
from vrcli.models.loop import Draft, converse
from vrcli.models.providers import provider_of
from vrcli.offline import offline_by_default
from vrcli.reading.outcomes import typed_outcome
from vrcli.records import replace
from vrcli.redaction import Redactor
from vrcli.session.messages import Message, Reply, Request, Setup, Text, Tool, ToolResult, say
from vrcli.session.schema import Session, Status, Turn, now
from vrcli.session.turn import RecordedTurn, names_behind, sources_in
from vrcli.session.writer import Writer
from vrcli.watcher import Watcher

MAX_QUESTION = 100_000
HISTORY_TURNS = 6
HISTORY_CHARACTERS = 12_000
MOST_CALLS = 32
"""In one reply. Further calls are refused, so that a model cannot flood a service."""
_NOT_OFFERED = Text(text="That call is not available.")


@dataclass(frozen=True, kw_only=True)
class AskOptions:
    """The options that `ask`, `chat` and a case have in common."""

    consult: str = "model"
    outcome: str | None = None
    offline: bool = False
    max_requests: int = defaults.MAX_REQUESTS
    timeout: float = defaults.TIMEOUT
    max_tokens: int = defaults.MAX_TOKENS
    max_cost: float = defaults.MAX_COST

    def __post_init__(self) -> None:
        if self.consult not in ("model", "all"):
            raise UsageError(f"--consult is `model` or `all`, not {self.consult!r}.")
        for name in ("max_requests", "timeout", "max_tokens", "max_cost"):
            if not 0 < getattr(self, name) < math.inf:
                raise UsageError(f"--{name.replace('_', '-')} must be a number above 0.")


def require_rules(desk: Desk, model: str) -> None:
    """Refuse a model that is only rules, and has none for this desk."""
    if not can_answer(desk, model):
        raise UsageError(sample.NO_RULES)


class DeskTurn:
    """One turn at a desk. Making one checks the input and the model's key, and sends nothing."""

    def __init__(
        self,
        desk: Desk,
        session: Session,
        question: str,
        subject: str,
        model: str | Model,
        options: AskOptions,
        watch: Watcher,
        *,
        caller: Caller | None = None,
        frozen: RecordedResults | None = None,
    ) -> None:
        """With a `caller`, the turn shares its budget and queue, and each call has a deadline."""
        self.desk, self.session, self.model = desk, session, normalise(model)
        require_rules(desk, self.model)
        is_ai = provider_of(self.model).is_ai
        self.budget = Budget(options.max_requests, options.max_cost)
        self._options, self._watch, self._at = options, watch, now()
        self._redact = redact = Redactor(certain=secrets_of(desk.source))
        spec = options.outcome
        self._outcome = typed_outcome(spec, redact) if spec else outcome_of(desk)
        typed = redact(_typed(question, "question"))
        given = redact(_typed(subject, "subject")) if subject else ""
        # Only a real model with tools can say whom a message is about.
        reads = is_ai and options.consult == "model"
        self._tracker = SubjectTracker(desk, session, typed, given, model_reads=reads)
        self._question = self._tracker.question
        self._history: list[RecordedTurn] = []
        self._status: Status = "partial"
        self._error = ""

        offline = options.offline or offline_by_default()
        self._context = Context(self._question, offline=offline, dated=self._tracker.dated())
        self._draft = Draft(self._opening(), watch.event)
        self._sources = Consulter(
            desk,
            self._context,
            self._tracker.reading.subject,
            session,
            self._draft.note,
            watch.notice,
            stand_ins=offline or not is_ai,
            frozen=frozen,
        )
        self._shared = caller is not None
        self._caller = caller or Caller(connect(model), self.budget, timeout=options.timeout)

    def _earlier_turns(self) -> list[RecordedTurn]:
        """The latest complete turns on the same subject, oldest first."""
        resent: list[RecordedTurn] = []
        room = HISTORY_CHARACTERS
        for number in range(len(self.session.turns), 0, -1):
            recorded = RecordedTurn(self.session, number)
            if recorded.turn.subject not in ("", self._tracker.reading.subject):
                break
            if recorded.turn.status == "complete" and recorded.turn.question is not None:
                room -= len(recorded.question) + len(recorded.answer)
                if room < 0 or len(resent) == HISTORY_TURNS:
                    break
                resent.insert(0, recorded)
        return resent

    def _opening(self) -> Request:
        own = self.session.system
        messages = [say("system", own) if own else prompt.system_message(self.desk)]
        for recorded in self._history:
            messages += [say("user", recorded.question), say("assistant", recorded.answer)]
        return Request(messages=tuple(map(self._redact.message, messages)))

    async def take(self) -> None:
        """Run the turn, or raise the reason why it has no complete answer."""
        try:
            async with asyncio.timeout(None if self._shared else self._options.timeout):
                await self._converse()
        except TimeoutError:
            raise ProviderError(
                f"The turn timed out after {self._options.timeout:g} seconds. "
                "Try again, or allow longer with --timeout.",
                "timeout",
            ) from None
        except CapReached as cap:
            if self._shared:
                raise
            raise self._ceiling("cost" if cap.cap == "cost" else "requests") from None
        finally:
            await self._context.aclose()
            if not self._shared:
                for note in self._caller.model.notes:
                    self._watch.notice(note)
                await self._caller.model.aclose()
        if self._status != "clarify":
            self._judge_reply()

    async def _converse(self) -> None:
        tracker = self._tracker
        if tracker.reading.change != "unclear":
            self._watch.begin(self.model)
            tools = () if self._options.consult == "all" else await self._sources.tools()
            if tracker.reading.change == "unsure":
                tracker.hear(await self._check_subject(tools))
        while (reading := tracker.reading).change != "unclear":
            await self._answer(tools)
            if self._sources.asking:
                return self._ask(self._sources.asking)
            if tracker.reading is reading or tracker.reading.change == "first":
                return None
        assert self.desk.subject  # nothing else is unclear
        return self._ask(clarification(self.desk.subject, reading.choices))

    async def _check_subject(self, tools: tuple[Tool, ...]) -> Message:
        """The model's calls, which say whom it takes the message to be about. None is served.

        It is shown no earlier turn, since that may be about someone else.
        """
        assert self.desk.subject  # nothing else leaves the rules unsure
        draft, kind = self._draft, self.desk.subject.kind
        draft.request = Request(messages=prompt.subject_check(kind, self._question))
        self._offer(tuple(prompt.naming_subject(tool, kind) for tool in tools))
        await converse(draft, self._caller, self._serve, requests=1, must_answer=False)
        assert draft.reply  # `converse` returns only with one
        said, draft.reply = draft.reply.message, None
        return said

    def _offer(self, tools: tuple[Tool, ...]) -> None:
        setup = Setup(tools=tools, answer_tokens=self._options.max_tokens)
        self._draft.request = replace(self._draft.request, setup=self._redact.record(setup))

    def _ask(self, question: str) -> None:
        """End the turn with a question for the user, in place of an answer."""
        draft, self._history, self._status = self._draft, [], "clarify"
        draft.request = self._opening()
        draft.add(say("user", self._question))
        draft.reply = Reply(message=say("assistant", question))
        draft.note("clarify")

    async def _answer(self, tools: tuple[Tool, ...]) -> None:
        """Put the question on the present subject, until it is answered or that changes."""
        draft, reading = self._draft, self._tracker.reading
        self._announce()
        self._history = [] if reading.change == "switch" else self._earlier_turns()
        draft.request, draft.reply = self._opening(), None
        self._offer(tools)
        up_front = self._sources.offered if self._options.consult == "all" else ()
        lookups = [self._sources.lookup(name) for name in up_front]
        try:
            await self._sources.run(lookups)
        finally:
            found = [(lookup.id, lookup.evidence) for lookup in lookups]
            draft.add(prompt.user_message(self.desk, self._question, reading.subject, found))
        if not self._sources.asking:
            spent = sum(event.kind == "request" for event in draft.events)
            left = max(1, self._options.max_requests - spent)
            await converse(
                draft, self._caller, self._serve, requests=left, on_text=self._watch.text
            )

    def _announce(self) -> None:
        change, subject, *_ = self._tracker.reading
        self._sources.subject = subject
        if subject:
            self._draft.note("switch" if change == "switch" else "subject", text=subject)

    async def _serve(self, reply: Message) -> bool:
        if self._tracker.hear(reply):
            if self._tracker.reading.change != "first":
                return False
            self._announce()
        calls = reply.tool_calls
        lookups = {
            at: self._sources.lookup(call.name, call.arguments)
            for at, call in enumerate(calls[:MOST_CALLS])
            if call.name in self._sources.offered
        }
        try:
            await self._sources.run(list(lookups.values()))
        finally:
            results = (
                prompt.tool_result(call.id, lookups[at].id, lookups[at].evidence)
                if at in lookups
                else ToolResult(call_id=call.id, content=(_NOT_OFFERED,), is_error=True)
                for at, call in enumerate(calls)
            )
            self._draft.add(reply, Message(role="tool", parts=tuple(results)))
        return not self._sources.asking

    def _judge_reply(self) -> None:
        reply = self._draft.reply
        assert reply  # `converse` returns only with one
        if reply.stop == "refusal":
            self._status = "refused"
            raise ProviderError(f"{self.model} refused to answer. Try other words.", "refusal")
        if reply.stop == "length":
            raise self._ceiling("tokens")
        if reply.message.tool_calls:
            raise self._ceiling("requests")
        if not reply.message.text.strip():
            raise ProviderError(f"{self.model} sent an empty answer. Ask again.", "bad_reply")
        self._status = "complete"
        self._draft.note("answer")

    def _ceiling(self, what: str) -> ProviderError:
        limit = getattr(self._options, f"max_{what}")
        amount = f"${limit:g}" if what == "cost" else f"{limit} {what}"
        message = f"The answer was cut off at the ceiling of {amount}. Raise it with --max-{what}."
        return ProviderError(message, "ceiling")

    def stopped(self, why: str) -> None:
        """Note why the turn ended without a complete answer."""
        self._error = why
        self._draft.note("stop")

    def write(self, session: Session) -> int:
        """Add the turn to a session, and give its number."""
        writer, draft = Writer(session), self._draft
        reply, number = draft.reply, len(session.turns) + 1
        history = tuple(recorded.number for recorded in self._history)
        shown = [source for message in draft.request.messages for source in sources_in(message)]
        complete, outcome = self._status == "complete", self._outcome
        unsourced = wording.unsourced([source.provenance for source in shown]) if complete else ""
        turn = Turn(
            at=self._at,
            model=self.model,
            status=self._status,
            setup=writer.setup(draft.request.setup),
            request=writer.messages(draft.request.messages),
            reply=writer.message(reply.message) if reply else None,
            question=writer.message(say("user", self._question)),
            answered_by=reply.model if reply else "",
            outcome=outcome.spec if outcome else None,
            decision=outcome.read(reply.message) if complete and outcome and reply else None,
            subject=self._tracker.reading.subject,
            history=history,
            saw=names_behind(session, history, shown),
            absent=self._sources.absent(),
            events=tuple(draft.events),
            error=self._error,
            notes=tuple(filter(None, [unsourced, *sorted(self._sources.cautions)])),
        )
        session.turns.append(turn)
        session.latest = "turn"
        for request, exchange in draft.exchanges:
            writer.call(exchange, "ask", number, self.model, request=request)
        return number


def _typed(text: str, what: str) -> str:
    """What the user typed, fit to record: valid Unicode, of a bounded size."""
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").strip("\ufeff \t\n\r")
    if not text:
        raise UsageError(f"The {what} is empty. `vr desks` lists some starters.")
    if len(text) > MAX_QUESTION:
        raise UsageError(
            f"The {what} is over the limit of {MAX_QUESTION:,} characters. Shorten it."
        )
    return text
