"""`log`: every model call on record, failed ones too."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypedDict, Unpack, get_args

from vrcli.audit.calls import FoundCall, LoggedCall, calls_in, every_session, find, in_full
from vrcli.errors import UsageError, unknown
from vrcli.experiments.compare import adds_only_the_placeholder
from vrcli.history.sessions import Damaged
from vrcli.models.providers import PROVIDERS
from vrcli.records import Value
from vrcli.results import Displayed, Ref
from vrcli.session.refs import is_numbered, store_for
from vrcli.session.schema import Call, Feature, Fix, Rerun, Variant
from vrcli.session.store import Folder, Store

Decided = Literal["accepted", "edited", "rejected", "none"]


class Totals(Value, frozen=True):
    """The sums over a list of model calls."""

    calls: int
    failed: int
    input_tokens: int
    output_tokens: int
    latency_ms: int
    cost: float
    unpriced: int
    """Calls with no known price, which `cost` leaves out."""
    by_feature: dict[str, int]
    by_model: dict[str, int]


class Log(Displayed, frozen=True):
    """The model calls that matched, each with its whole request."""

    calls: list[LoggedCall]
    """Oldest first."""
    totals: Totals
    """Of every call that matched, even beyond `limit`."""
    damaged: list[Damaged]
    """Files whose calls could not be read."""
    single: bool = False
    """One call was asked for by its id."""
    model_calls: int = 0
    fetches: int = 0


@dataclass(frozen=True)
class Matches:
    """What a `Log` holds, but with each request rebuilt only as it is read.

    Every call repeats its history, so the whole log can be hundreds of times its sessions' size.
    """

    found: list[FoundCall]
    totals: Totals
    damaged: list[Damaged]
    single: bool
    store: Store

    def calls(self, remember: int | None = 1) -> Iterator[LoggedCall]:
        """Each call in full, oldest first. The last `remember` requests are kept for reuse."""
        return in_full(self.found, self.store, remember)


class LogFilters(TypedDict, total=False):
    """Which calls `log` keeps, and where it looks. Each is the flag of the same name."""

    feature: str | None
    provider: str | None
    model: str | None
    failed: bool
    decision: Decided | None
    since: str | None
    until: str | None
    limit: int | None
    sessions: Folder


def log(target: Ref = None, **filters: Unpack[LogFilters]) -> Log:
    """The calls of the whole folder, or of a session, turn or rerun, or one call by its id.

    `model` matches any part of a name, and `limit` keeps the newest.
    """
    found = matching(target, **filters)
    calls = list(found.calls(remember=None))
    return Log(calls=calls, totals=found.totals, damaged=found.damaged, single=found.single)


def matching(target: Ref = None, **filters: Unpack[LogFilters]) -> Matches:
    """Find the calls that `log` lists, without yet rebuilding any request."""
    if stray := filters.keys() - LogFilters.__annotations__.keys():
        raise TypeError(f"log() got an unexpected keyword argument {stray.pop()!r}")
    if (limit := filters.get("limit")) is not None and limit < 0:
        raise UsageError("--limit must be 0 or more.")
    wanted = _filter(filters)
    damaged: list[Damaged] = []
    store = store_for(target, filters.get("sessions"))
    scope, single = _scope(store, target, damaged)
    found = sorted(filter(wanted, scope), key=lambda held: held.call.at)
    kept = found if limit is None else found[max(0, len(found) - limit) :]
    return Matches(kept, _totals([held.call for held in found]), damaged, single, store)


def _scope(store: Store, target: Ref, damaged: list[Damaged]) -> tuple[list[FoundCall], bool]:
    """The calls that `target` covers, and whether it is the id of one."""
    if target is None:
        return list(calls_in(every_session(store, damaged))), False
    at = find(store, target)
    if isinstance(at, FoundCall):
        return [at], True
    found = list(calls_in([(at.path, at.session)]))
    if rerun := at.rerun:
        # Its arms: the turn's reruns and proofs share their samples.
        # A test of a call leaves the tools on, so its requests are not those of a test of text.
        probe = at.sample.probe if at.sample else None
        shown = next((each for each in at.session.variants if each.hash == probe), None)
        variants = (
            each
            for each in at.session.variants
            if each.replan == rerun.replan and (not shown or each.tools_off == shown.tools_off)
        )
        arms = {(each.hash, model) for each in variants for model in _models_on(each, rerun)}
        found = [held for held in found if (held.call.probe, held.call.model) in arms]
    if is_numbered(str(target)):
        found = [held for held in found if held.call.turn == at.turn]
    return found, False


def _models_on(variant: Variant, rerun: Rerun) -> Iterator[str]:
    """The models whose samples of a variant belong to a rerun."""
    fix = rerun.fix or Fix()
    changed = (judged := rerun.without_carriers or rerun.result) and judged.verdict == "changed"
    checked = rerun.dropped and (changed or rerun.silent)
    if not variant.edits or (checked and adds_only_the_placeholder(variant)):
        yield rerun.model
    same = variant.without == rerun.dropped and set(variant.fixes) == set(fix.edits)
    if same and (rerun.dropped or variant.edits == variant.fixes):
        yield fix.against or rerun.model


def _filter(filters: LogFilters) -> Callable[[FoundCall], bool]:
    typed = (filters.get(name) for name in ("feature", "provider", "model", "decision"))
    feature, provider, model, decision = (str(each or "").strip().lower() for each in typed)
    failed, since, until = filters.get("failed"), filters.get("since"), filters.get("until")
    for what, given, known in (
        ("decision", decision, get_args(Decided)),
        ("feature", feature, get_args(Feature)),
        ("provider", provider, tuple(PROVIDERS)),
    ):
        if given and given not in known:
            raise unknown(what, given, known)
    first, last = _moment(since, "--since", "00:00:00"), _moment(until, "--until", "23:59:59")

    def wanted(held: FoundCall) -> bool:
        call = held.call
        return (
            feature in ("", call.feature)
            and decision in ("", held.review.decision if held.review else "none")
            and provider in ("", call.model.partition(":")[0])
            and (model in call.model.lower() or model in call.answered_by.lower())
            and bool(call.error or not failed)
            and first <= call.at <= (last or call.at)
            and bool(call.at or not last)
        )

    return wanted


def _moment(typed: str | None, flag: str, time: str) -> str:
    """A date or time as calls are stamped. A bare date gets `time`, and no zone means UTC."""
    if not typed:
        return ""
    typed = typed.strip().upper()
    try:
        moment = datetime.fromisoformat(typed if len(typed) > 10 else f"{typed}T{time}")
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise UsageError(
            f"{flag} cannot read {typed[:60]!r}. Write 2027-01-31 or 2027-01-31T09:30, in UTC."
        ) from None
    return moment.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def _totals(calls: list[Call]) -> Totals:
    return Totals(
        calls=len(calls),
        failed=sum(bool(call.error) for call in calls),
        input_tokens=sum(call.usage.input for call in calls),
        output_tokens=sum(call.usage.output for call in calls),
        latency_ms=sum(call.ms or 0 for call in calls),
        cost=sum((call.cost or 0.0 for call in calls), 0.0),
        unpriced=sum(call.cost is None for call in calls),
        by_feature=dict(Counter(call.feature for call in calls).most_common()),
        by_model=dict(Counter(call.model for call in calls).most_common()),
    )
