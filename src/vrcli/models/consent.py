"""What the user has agreed to: money is spent only on a model that they chose, within caps."""

import math
import os
from dataclasses import dataclass

from vrcli import defaults
from vrcli.errors import UsageError
from vrcli.models.choice import normalise
from vrcli.models.interface import Model, Reader
from vrcli.models.providers import DEFAULT_MODEL, OWN, provider_of
from vrcli.records import replace
from vrcli.session.schema import Session
from vrcli.session.store import Choice, State, Store


@dataclass(frozen=True)
class Caps:
    """What one command may spend, and how it sends. Each is the flag of the same name."""

    max_calls: int
    max_cost: float = defaults.MAX_COST
    concurrency: int = defaults.CONCURRENCY
    timeout: float = defaults.TIMEOUT

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            may_be_zero = name.startswith("max_")
            if not (0 < value < math.inf or (may_be_zero and value == 0)):
                least = "0 or more" if may_be_zero else "above 0"
                raise UsageError(f"--{name.replace('_', '-')} must be a number, {least}.")


def from_environment() -> str | None:
    """The stamp that `VR_MODEL` chooses, if it is set."""
    spec = os.environ.get("VR_MODEL", "").strip()
    return normalise(spec) if spec else None


def is_allowed(stamp: str) -> bool:
    """Whether a model may be called merely because a file names it."""
    return not provider_of(stamp).needs_consent or stamp == from_environment()


def for_ask(store: Store, session: Session | None, given: str | Model | None) -> str:
    """The stamp of the model for a new turn. Call it through `connect(given or stamp)`."""
    if given:
        return normalise(given)
    chosen = store.choice(session).models if session else ()
    model = chosen[-1] if chosen else from_environment() or DEFAULT_MODEL
    if session and (before := session.turns[-1].model) != model:
        raise UsageError(
            f"This session is on {before}, and this turn would be on {model}. Say which you want "
            f"with --model {before} or --model {model}, or start afresh with --new."
        )
    return model


def for_rerun(
    store: Store, session: Session, stamp: str, given: str | Model | None, *, free: bool
) -> str:
    """The stamp of the model that reruns a turn which `stamp` answered.

    `free` says that nothing will be sent, so that nothing needs consent.
    """
    if given:
        return normalise(given)
    choice = store.choice(session)
    own = stamp.startswith(f"{OWN}:")
    if not own and (is_allowed(stamp) or stamp in choice.models):
        return stamp
    if choice.substitute:
        return choice.substitute
    if free or own:  # an object's saved samples need no object
        return stamp
    if stamp == "unknown":
        raise UsageError(
            "The record does not say which model answered this turn, and reruns call one. "
            "Name it with --model, as in --model openai:ID."
        )
    raise UsageError(
        f"This turn was answered by {stamp}, which you have not chosen here, and reruns call it. "
        f"Give --model {stamp} to allow that, or name another model to stand in for it."
    )


def for_reader(given: str | Model | Reader | None, model: str) -> str:
    """The stamp of the model that reads what rules cannot, or nothing where none is to."""
    if isinstance(given, str) and given.strip().lower() == "rules":
        return ""
    stamp = normalise(given) if given else model
    return stamp if provider_of(stamp).is_ai else ""


def remember(state: State, session: Session, model: str, *, substitute: bool = False) -> None:
    """Note that the user chose this stamp for a session, and whether it stands in for others."""
    # A later command cannot reach an object, so one never becomes the standing substitute.
    substitute = substitute and not model.startswith(f"{OWN}:")
    old = state.choices.get(session.id, Choice())
    models = (*(each for each in old.models if each != model), model)
    state.choices[session.id] = replace(
        old, models=models, substitute=model if substitute else old.substitute
    )


def remember_against(state: State, session: Session, model: str) -> None:
    """Note that the user tried this stamp with `--against`. The session itself stays as it is."""
    old = state.choices.get(session.id, Choice())
    state.choices[session.id] = replace(old, against=tuple(dict.fromkeys([*old.against, model])))
