"""`explain`: an account written by rules, and on request a model's walkthrough, checked."""

from collections.abc import Callable
from typing import Any

from vrcli import defaults
from vrcli.audit.account import Account, Figures, TurnFacts, account_of
from vrcli.audit.walkthrough import REPLY_SCHEMA, Narrator, Walkthrough, request_for, steps_sent
from vrcli.errors import UsageError, VrError
from vrcli.experiments.what_if import recorded_at
from vrcli.experiments.why import why_at
from vrcli.models.consent import for_ask
from vrcli.models.providers import provider_of
from vrcli.records import Value, replace
from vrcli.redaction import Redactor
from vrcli.results import About, Ref, about
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.schema import Status
from vrcli.session.store import Folder
from vrcli.watcher import Watcher

NEEDS_A_MODEL = (
    "The sample model is rules, not AI, so it cannot write a walkthrough: the account above is all "
    "that it can give. For one, choose a model with --model or VR_MODEL, such as anthropic, "
    "openai, or local, which needs no key. --dry-run shows what it would be sent."
)


class Payload(Value, frozen=True):
    """All that `explain --ai` sends."""

    model: str
    system: str
    facts: str
    reply_schema: dict[str, Any]
    """The JSON Schema that the reply is asked to fit."""
    steps: int
    steps_cut: int


class Explanation(About, frozen=True):
    """A turn explained: the account, and with `ai` the payload and the walkthrough."""

    model: str
    answered_by: str
    status: Status
    decision: str | None
    illustration: bool
    account: Account
    figures: Figures
    outcome: str | None
    """What `decisive` is about, as `--outcome` takes it."""
    decisive: list[str]
    """The sources whose removal alone changes `outcome`."""
    provable: bool
    """`why --prove` could add to it."""
    model_option: tuple[str, ...] = ()
    """The `--model` that such a command needs, if it needs one."""
    payload: Payload | None = None
    walkthrough: Walkthrough | None = None
    dry_run: bool = False
    model_calls: int = 0
    fetches: int = 0
    cost: float | None = None


def explain(
    turn: Ref = None,
    *,
    ai: bool = False,
    model: str | None = None,
    dry_run: bool = False,
    consent: Callable[[Payload], bool] | None = None,
    max_cost: float = defaults.MAX_COST,
    timeout: float = defaults.TIMEOUT,
    sessions: Folder = None,
    watch: Watcher | None = None,
) -> Explanation:
    """Say what a turn consulted, what is proven, what is a hint and what cannot be known.

    With `ai`, a model also writes a walkthrough, once `consent` has agreed to the payload.
    If that fails or is invalid, the error's `result` is the `Explanation` so far.
    """
    if not ai and (model or dry_run):
        raise UsageError("Plain `vr explain` calls no model, so that option needs --ai too.")
    store = store_for(turn, sessions)
    at = locate(store, turn)
    facts = TurnFacts(recorded_at(at), why_at(at))
    result = _plain(at, facts)
    if not ai:
        return result
    if at.rerun:
        raise UsageError(
            f"--ai takes a turn, and r{at.rerun_number} is a rerun. Name turn {at.turn}, or make "
            "the what-if a turn of its own with `vr fork`."
        )
    remembered = "".join(store.choice(at.session).models[-1:])
    chosen = for_ask(store, None, model or remembered)
    request, sent = request_for(facts, Redactor()), len(steps_sent(facts))
    system, listed = (message.text for message in request.messages)
    payload = Payload(
        model=chosen,
        system=system,
        facts=listed,
        reply_schema=REPLY_SCHEMA,
        steps=sent,
        steps_cut=len(facts.steps) - sent,
    )
    result = replace(result, payload=payload, dry_run=dry_run)
    if dry_run:
        return result
    if not provider_of(chosen).is_ai:
        raise _with(UsageError(NEEDS_A_MODEL), result)
    narrator = Narrator(chosen, max_cost, timeout)
    if consent and not consent(payload):
        return result
    walkthrough, failure = narrator.narrate(request, facts, at, watch or Watcher())
    budget = narrator.budget
    result = replace(result, walkthrough=walkthrough, model_calls=budget.calls, cost=budget.cost)
    if failure:
        raise _with(failure, result)
    return result


def _with(error: VrError, result: Explanation) -> VrError:
    error.result = result
    return error


def _plain(at: Located, facts: TurnFacts) -> Explanation:
    turn, why = facts.recorded.turn, facts.why
    # With no outcome, it is the answer's claims that are proved.
    testable = why.testable and facts.consulted and (turn.decision or not turn.outcome)
    return Explanation(
        **about(at),
        model=turn.model,
        answered_by=turn.answered_by,
        status=turn.status,
        decision=turn.decision,
        illustration=facts.recorded.illustration,
        account=account_of(facts),
        figures=facts.figures,
        outcome=why.outcome,
        decisive=facts.decisive,
        provable=bool(testable) and not (why.proof or at.rerun),
        model_option=why.model_option,
    )
