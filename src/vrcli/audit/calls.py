"""Recorded model calls: finding them, and rebuilding what each one sent."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field
from pydantic_core import to_json

from vrcli import wording
from vrcli.errors import UsageError
from vrcli.experiments.what_if import request_of
from vrcli.history.sessions import Damaged, arrange, branch_of, readable
from vrcli.models.providers import provider_of
from vrcli.naming import called, names_in
from vrcli.records import Value
from vrcli.results import Ref
from vrcli.session.messages import Message, Request, Stop
from vrcli.session.refs import Located, find_session, is_numbered, locate
from vrcli.session.schema import Call, Check, Feature, Grounding, Replace, Review, Session
from vrcli.session.store import Store, load
from vrcli.session.turn import RecordedTurn, spoken

CHECKS = 6
"""How many checks a walkthrough is scored on."""

_CALL = re.compile(r"(?:(.+):)?([0-9a-fA-F]{6,32})", re.DOTALL)


class FoundCall(NamedTuple):
    """A call, and the session in which it was found."""

    path: Path
    session: Session
    call: Call
    review: Review | None
    """The latest, in any copy of the call."""


def every_session(store: Store, damaged: list[Damaged]) -> list[tuple[Path, Session]]:
    """Every session that opens, parents first, so that a call is met where it was made."""
    found = {path.stem: (path, session) for path, session in readable(store, damaged)}
    return [found[branch.name] for branch in arrange([branch_of(*each) for each in found.values()])]


def calls_in(sessions: list[tuple[Path, Session]]) -> Iterator[FoundCall]:
    """Each call once, though forks and restored exports hold copies of it."""
    reviews = (review for _, session in sessions for review in session.reviews)
    latest = {review.call: review for review in sorted(reviews, key=lambda each: each.at)}
    seen: set[tuple[str, str]] = set()
    for path, session in sessions:
        for call in session.calls:
            if (key := (call.id, call.at)) not in seen:
                seen.add(key)
                yield FoundCall(path, session, call, latest.get(call.id))


def find(store: Store, target: Ref) -> FoundCall | Located:
    """The call with this id or start of an id, or else the turn, rerun or session."""
    typed = "" if target is None else str(target).strip()
    match = _CALL.fullmatch(typed)
    if not match or is_numbered(typed) or typed in store.names():
        return locate(store, target)
    where, start = match[1], match[2].lower()
    path = find_session(store, where) if where else None
    sessions = [(path, load(path))] if path else every_session(store, [])
    found = [held for held in calls_in(sessions) if held.call.id.startswith(start)]
    if len(found) > 1:
        ids = ", ".join(held.call.id for held in found[:5])
        raise UsageError(f"More than one call begins with {start}: {ids}. Give the whole id.")
    if not found:
        raise UsageError(
            f"There is no call or session named {start} in {path or store.folder}. "
            "`vr log` lists the calls."
        )
    return found[0]


class GroundingScore(Value, frozen=True):
    """How a model's walkthrough fared against the record."""

    score: int
    out_of: int
    checks: tuple[Check, ...]
    invalid: str


class LoggedCall(Value, frozen=True):
    """One model call in full: what was sent, what came back, and its review."""

    id: str
    ref: str
    """How to name the call on the command line."""
    at: str
    session: str
    path: str
    turn: int
    feature: Feature
    provider: str
    model: str
    answered_by: str
    ai_generated: bool
    prompt_version: str
    """A hash of the system prompt and the tools, so it changes exactly when they do."""
    without: tuple[str, ...]
    """What a sample had dropped."""
    replaced: tuple[str, ...]
    """The sources that a sample had replaced, and `system prompt` if that too."""
    change: str = Field(default="", exclude=True)
    """The same two in words, with each source by its name."""
    system: str
    messages: tuple[Message, ...]
    """All that was sent, the system prompt included."""
    settings: dict[str, Any]
    answer: str | None
    stop: Stop | None
    error: str
    latency_ms: int | None
    usage: dict[str, int]
    cost: float | None
    grounding: GroundingScore | None
    review: Review | None
    """The person's decision that stands."""


def in_full(found: list[FoundCall], store: Store, remember: int | None) -> Iterator[LoggedCall]:
    """Each call with its request rebuilt. Most are samples of a few, so `remember` are kept."""
    sessions = {each.path: each.session for each in found}
    variants = {(path, v.hash): v for path, each in sessions.items() for v in each.variants}
    scores = {(path, g.call): _score(g) for path, each in sessions.items() for g in each.groundings}
    names_of = cache(lambda path, turn: names_in(RecordedTurn(sessions[path], turn)))
    sent: dict[object, dict[str, Any]] = {}
    for path, session, call, review in found:
        variant = variants.get((path, call.probe))
        if (key := (path, call.probe, call.setup, call.request)) not in sent:
            if len(sent) == remember:
                sent.clear()
            sent[key] = _described(request_of(session, call, variant))
        without, fixes = (variant.without, variant.fixes) if variant else ((), ())
        replaced = tuple(e.source if isinstance(e, Replace) else "system prompt" for e in fixes)
        names = names_of(path, call.turn) if without or replaced else {}
        gone, new = (wording.some(called(each, names, ids=True), 3) for each in (without, replaced))
        change = (gone and f"without {gone}", new and f"with {new} replaced")
        yield LoggedCall(
            **call.model_dump(include={"id", "at", "turn", "feature", "model", "answered_by"}),
            **sent[key],
            ref=call.id if path.parent == store.folder else f"{path}:{call.id}",
            session=path.stem,
            path=str(path),
            provider=call.model.partition(":")[0],
            ai_generated=provider_of(call.model).is_ai,
            without=without,
            replaced=replaced,
            change=", ".join(filter(None, change)),
            answer=None if call.reply is None else spoken(session.messages[call.reply]),
            stop=None if call.reply is None else call.stop,
            error=call.error,
            latency_ms=call.ms,
            usage=dict(call.usage),
            cost=call.cost,
            grounding=scores.get((path, call.id)),
            review=review,
        )


def _score(grounding: Grounding) -> GroundingScore:
    passed = sum(check.passed for check in grounding.checks)
    return GroundingScore(
        score=passed,
        out_of=len(grounding.checks) or CHECKS,
        checks=grounding.checks,
        invalid=grounding.invalid,
    )


def _described(request: Request) -> dict[str, Any]:
    """The fields of `LoggedCall` that follow from the request."""
    setup = request.setup
    system = "\n".join(message.text for message in request.messages if message.role == "system")
    settings = {
        "tools": [tool.name for tool in setup.tools],
        "tools_off": setup.tools_off,
        "answer_tokens": setup.answer_tokens,
    }
    version = hashlib.sha256(to_json((system, [tool.plain() for tool in setup.tools]))).hexdigest()
    return {
        "prompt_version": version[:8],
        "system": system,
        "messages": request.messages,
        "settings": setup.settings | settings,
    }
