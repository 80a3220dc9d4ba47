"""`explain --ai`: what a model is told of a turn, and how its reply is checked."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from vrcli import wording
from vrcli.audit.account import Figures, TurnFacts
from vrcli.audit.calls import CHECKS
from vrcli.errors import DiskError, ProviderError, VrError
from vrcli.history.replay import ReplayStep
from vrcli.models.consent import Caps
from vrcli.reading.outcomes import ABSENT
from vrcli.records import Value, first_fault, replace
from vrcli.results import OnRecord
from vrcli.session.messages import Exchange, Reply, Request, Setup, say
from vrcli.session.refs import Located
from vrcli.session.schema import Check, Event, Feature, Grounding
from vrcli.session.store import edit
from vrcli.session.writer import Writer
from vrcli.watcher import Watcher

MOST_STEPS = 150
MOST_TESTS = 30
MOST_NAMES = 20
NAME_CHARACTERS = 80
ANSWER_TOKENS = 800

MOST_CHARACTERS = 50_000
MOST_QUOTED = 8


def _object(**fields: object) -> dict[str, Any]:
    """An object in the strict subset of JSON Schema that every provider with schemas takes."""
    required = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **required}


_INTEGER, _STRING = {"type": "integer"}, {"type": "string"}
_POINT = _object(steps={"type": "array", "items": _INTEGER}, text=_STRING)
# It fixes the form and never the values, or the checks could not fail.
REPLY_SCHEMA = _object(
    sources_consulted=_INTEGER,
    sources_not_live=_INTEGER,
    model_calls=_INTEGER,
    answer_step={"anyOf": [_INTEGER, {"type": "null"}]},
    decisive_sources={"type": "array", "items": _STRING},
    walkthrough={"type": "array", "items": _POINT, "minItems": 1, "maxItems": 6},
)
_FORMAT = {
    "type": "json_schema",
    "json_schema": {"name": "walkthrough", "strict": True, "schema": REPLY_SCHEMA},
}


def _short(name: str) -> str:
    return name[:NAME_CHARACTERS]


def steps_sent(facts: TurnFacts) -> list[ReplayStep]:
    """The start, and the last step, which says how the turn ended."""
    steps = facts.steps
    return steps if len(steps) <= MOST_STEPS else [*steps[: MOST_STEPS - 1], steps[-1]]


def _told(facts: TurnFacts) -> dict[str, object]:
    turn, steps, decisive = facts.recorded.turn, steps_sent(facts), facts.decisive
    own = facts.why.verdicts
    # A test that was repeated without the carriers has two verdicts.
    again = (replace(t, result=t.without_carriers, carried=True) for t in own if t.without_carriers)
    tests = sorted((*own, *again), key=lambda test: test.result.verdict != "changed")
    told: dict[str, object] = {"status": turn.status}
    # Any other kind of outcome is a piece of the answer, such as an order number.
    if turn.decision and (turn.outcome or "").lower().startswith("choice:"):
        told["decision"] = _short(turn.decision)
    told["figures"] = facts.figures.model_dump(mode="json")
    told["steps"] = [_step(step) for step in steps]
    labels = {step.provenance for step in steps}
    told["provenance_means"] = {k: v[1] for k, v in wording.PROVENANCES.items() if k in labels}
    told["tests"] = [_test(test, turn.model) for test in tests[:MOST_TESTS]]
    told["proven_decisive"] = [_short(name) for name in decisive[:MOST_NAMES]]
    if proof := facts.why.proof:
        told["search_for_causes"] = proof.finding
        joint = [list(map(_short, each[:MOST_NAMES])) for each in proof.causes if len(each) > 1]
        if joint:
            told["change_it_only_when_dropped_together"] = joint[:MOST_NAMES]
    # A small model misreads the counts above, and can retell a sentence.
    shown = [_shown_by(test) for test in tests[:MOST_TESTS]]
    if proof and not tests:
        shown = [f"Dropping {_short(name)} changed the outcome." for name in decisive[:MOST_NAMES]]
    told["tests_show"] = shown or ["No test has shown that any one source changes the outcome."]
    sizes = (
        ("steps", len(facts.steps), MOST_STEPS),
        ("tests", len(tests), MOST_TESTS),
        ("decisive sources", len(decisive), MOST_NAMES),
    )
    if cuts := [f"{most} of {size} {what}" for what, size, most in sizes if size > most]:
        told["cut"] = f"This lists only {', '.join(cuts)}. Say so. The figures count them all."
    return told


def _step(step: ReplayStep) -> dict[str, object]:
    what = step.summary.replace(step.source, _short(step.source))
    more = {"provenance": step.provenance, "items": step.items}
    return {"step": step.number, "what": what} | {name: v for name, v in more.items() if v}


def _test(test: OnRecord, model: str) -> dict[str, object]:
    base, dropped = test.result.baseline, test.result.dropped
    names = [_short(name) for name in test.without[:MOST_NAMES]]
    names += ["(and others)"] * (len(test.without) > MOST_NAMES)
    return {
        "dropped": names + ["(and what may repeat it)"] * test.carried,
        "verdict": test.result.verdict,
        "same_outcome_with": f"{base.held} of {base.samples}",
        "same_outcome_without": f"{dropped.held} of {dropped.samples}",
    } | ({} if test.model == model else {"tested_on": "another model, standing in"})


def _shown_by(test: OnRecord) -> str:
    names = wording.some([_short(name) for name in test.without], MOST_NAMES)
    how = " together" * (len(test.without) > 1) + ", with what may repeat it," * test.carried
    effect = {"changed": "changed the outcome", "held": "did not change the outcome"}
    return f"Dropping {names}{how} {effect.get(test.result.verdict, 'gave no clear result')}."


def request_for(facts: TurnFacts, redact: Callable[[str], str]) -> Request:
    """The request for a walkthrough. Its form is given in words too, as some ignore a schema."""
    system = Path(__file__).with_name("walkthrough.txt").read_text(encoding="utf-8").strip()
    lines = []
    for name, value in _told(facts).items():
        text = json.dumps(value)
        if name in ("steps", "tests") and isinstance(value, list) and value:
            text = "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
        lines.append(f' "{name}": {text}')
    listed = redact("{\n" + ",\n".join(lines) + "\n}")
    return Request(
        messages=(say("system", system), say("user", listed)),
        setup=Setup(answer_tokens=ANSWER_TOKENS, settings={"response_format": _FORMAT}),
    )


class Point(Value, frozen=True, strict=True):
    """One or two sentences of a walkthrough, and the steps that they rest on."""

    steps: list[int]
    text: Annotated[str, Field(min_length=1, max_length=2000)]


class WalkthroughReply(Figures, frozen=True):
    """The object that a model must reply with."""

    decisive_sources: list[str]
    walkthrough: Annotated[list[Point], Field(min_length=1, max_length=30)]


class InvalidOutput(Exception):
    """The reply does not fit the schema."""


def read(reply: Reply) -> WalkthroughReply:
    """The one object in a reply, with any code fence or courtesies around it left aside."""
    text = reply.message.text
    if reply.stop != "end":
        raise InvalidOutput("the model refused" if reply.stop == "refusal" else "it was cut off")
    if len(text) > MOST_CHARACTERS:
        raise InvalidOutput(f"it is over {MOST_CHARACTERS:,} characters long")
    start, stop = text.find("{"), text.rfind("}") + 1
    if not 0 <= start < stop:
        raise InvalidOutput("it holds no JSON object")
    try:
        return WalkthroughReply.model_validate_json(text[start:stop], strict=True)
    except ValidationError as error:
        raise InvalidOutput(first_fault(error)) from None


def _check_figures(said: WalkthroughReply, facts: TurnFacts) -> Iterator[Check]:
    for name, true in facts.figures:
        given = getattr(said, name)
        true_text, given_text = ("none" if each is None else str(each) for each in (true, given))
        wrong = f"it says {given_text}; the record says {true_text}"
        yield Check(name=name, passed=given == true, detail=true_text if given == true else wrong)


def _check_steps(said: WalkthroughReply, facts: TurnFacts) -> Check:
    cited = {number for point in said.walkthrough for number in point.steps}
    invented = sorted(cited - {step.number for step in steps_sent(facts)})
    detail = "all exist" if cited else "it cites none"
    if invented:
        detail = f"it was shown no step {_few(invented)}"
    return Check(name="cited_steps", passed=bool(cited and not invented), detail=detail)


def _check_causes(said: WalkthroughReply, facts: TurnFacts) -> Check:
    named = {name.strip().casefold(): _short(name) for name in said.decisive_sources}
    proven = {_short(name).casefold() for name in facts.decisive}
    # The first of several calls is `search` among the steps, and `search#1` among the tests.
    proven |= {name.removesuffix("#1") for name in proven}
    unproven = [name for key, name in named.items() if key not in proven]
    detail = f"{_few(list(named.values()))}: changed" if named else "it names none"
    if unproven:
        detail = f"no `changed` verdict for {_few(unproven)}"
    return Check(name="decisive_sources", passed=not unproven, detail=detail)


def _few(values: list[int] | list[str]) -> str:
    return ", ".join(map(str, values[:MOST_QUOTED])) + ", ..." * (len(values) > MOST_QUOTED)


class Walkthrough(Value, frozen=True):
    """A model's account, and how it fared against the record."""

    call: str
    model: str
    answered_by: str
    ai_generated: bool = True
    points: list[Point]
    decisive_sources: list[str]
    checks: tuple[Check, ...]
    score: int
    out_of: int = CHECKS
    invalid: str
    """Why the reply does not fit the schema, if it does not."""
    unsupported: tuple[str, ...] = ()
    """The sentences that the model, asked again as a reader, did not find in the record."""


class Narrator:
    """Asks one model for a walkthrough. Making it checks the caps and key, and sends nothing."""

    def __init__(self, model: str, max_cost: float, timeout: float) -> None:
        from vrcli.models.budget import Budget
        from vrcli.models.caller import ATTEMPTS, Caller
        from vrcli.models.choice import connect

        caps = Caps(2 * ATTEMPTS + 1, max_cost, timeout=timeout)
        self.budget = Budget(caps.max_calls, caps.max_cost)
        self._caller = Caller(connect(model), self.budget, timeout=caps.timeout)
        self._model = model
        self._made: list[tuple[Feature, Request, Exchange]] = []
        self._read: dict[str, str | None] = {}

    def narrate(
        self, request: Request, facts: TurnFacts, at: Located, watch: Watcher
    ) -> tuple[Walkthrough | None, VrError | None]:
        """Ask, check and log. Gives what came back and what went wrong; invalid output is both."""
        from vrcli.running import run

        failure: VrError | KeyboardInterrupt | None = None
        watch.begin(self._model)
        watch.event(Event(kind="request", ms=0))
        try:
            run(self._ask(request))
        except (VrError, KeyboardInterrupt) as error:
            failure = error
        last = next((made for why, _, made in self._made[::-1] if why == "explain"), None)
        walkthrough = self._judge(last.id, last.reply, facts) if last and last.reply else None
        if walkthrough and walkthrough.invalid:
            failure = failure or ProviderError(
                f"{self._model} gave invalid output: {walkthrough.invalid}. Try again, or choose "
                "a stronger model with --model.",
                "bad_reply",
            )
        try:
            self._save(at, walkthrough)
        except VrError as error:
            failure = DiskError(f"This call was not logged. {error}")
        if isinstance(failure, KeyboardInterrupt):
            raise failure
        return walkthrough, failure

    async def _ask(self, request: Request) -> None:
        from vrcli.models.budget import CapReached

        try:
            try:
                reply = await self._call("explain", request)
            except ProviderError as error:
                # Some servers refuse any schema, and the prompt describes the form as well.
                if error.kind != "rejected":
                    raise
                request = replace(request, setup=replace(request.setup, settings={}))
                reply = await self._call("explain", request)
            # The walkthrough is paid for, so a failure here only leaves its sentences unread.
            with suppress(InvalidOutput, ProviderError, CapReached):
                await self._read_sentences(read(reply).walkthrough, request.messages[-1].text)
        except CapReached as cap:
            raise ProviderError(f"{cap} Raise it with --max-cost.", "ceiling") from None
        finally:
            await self._caller.model.aclose()

    async def _read_sentences(self, points: list[Point], record: str) -> None:
        from vrcli.reading import reader
        from vrcli.reading.sentences import sentences

        said = {text: reader.stated(text) for p in points for _, _, text in sentences(p.text)}
        for query in reader.queries("", record, list(said.values())):
            found = query.parse(await self._call("read", query.request))
            self._read |= {text: found[e.spec] for text, e in said.items() if e.spec in found}

    async def _call(self, why: Feature, request: Request) -> Reply:
        return await self._caller.call(request, lambda e: self._made.append((why, request, e)))

    def _judge(self, call: str, reply: Reply, facts: TurnFacts) -> Walkthrough:
        try:
            said, invalid = read(reply), ""
        except InvalidOutput as error:
            said, invalid = None, str(error)
        checks: tuple[Check, ...] = ()
        if said:
            checks = (*_check_figures(said, facts), _check_steps(said, facts))
            checks += (_check_causes(said, facts),)
        failed = tuple(text for text, each in self._read.items() if each == ABSENT)
        if failed or (self._read and all(self._read.values())):
            detail = f"{len(failed)} of {len(self._read)} are not borne out by the record"
            checks += (Check(name="sentences", passed=not failed, detail=detail),)
        return Walkthrough(
            call=call,
            model=self._model,
            answered_by=reply.model,
            points=said.walkthrough if said else [],
            decisive_sources=said.decisive_sources if said else [],
            checks=checks,
            score=sum(each.passed for each in checks),
            out_of=len(checks) or CHECKS,
            invalid=invalid,
            unsupported=failed,
        )

    def _save(self, at: Located, judged: Walkthrough | None) -> None:
        if not self._made:
            return
        with edit(at.path, at.session.id) as session:
            writer = Writer(session)
            for why, request, exchange in self._made:
                writer.call(exchange, why, at.turn, self._model, request=request)
            if judged:
                session.groundings.append(
                    Grounding(call=judged.call, checks=judged.checks, invalid=judged.invalid)
                )
