"""What `rerun`, `prove` and `scan` share: from options to a job, then its estimate or its run."""

import math
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar

from vrcli import wording
from vrcli.errors import DiskError, ProviderError, UsageError, VrError
from vrcli.experiments.experiment import Arm, Experiment, Sample, TurnPlan, Want
from vrcli.experiments.plan import Miss, run
from vrcli.experiments.samples import Samples
from vrcli.experiments.verdict import MARGIN, rule_for
from vrcli.files import claimed
from vrcli.models import consent, prices
from vrcli.models.choice import normalise
from vrcli.models.consent import Caps
from vrcli.models.interface import Model, Reader
from vrcli.reading.outcomes import ABSENT, PRESENT, STATED, parse_outcome, typed_outcome
from vrcli.records import replace
from vrcli.results import Estimate, Ref, Spending, about
from vrcli.session.edits import Editor
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.schema import Feature, Session
from vrcli.session.store import Folder, State, Store, add_to_journal, edit, load
from vrcli.session.writer import copy_of, merge
from vrcli.watcher import Watcher

if TYPE_CHECKING:
    from vrcli.experiments.runner import Runner

T = TypeVar("T")
R = TypeVar("R")
ROOM = 1.25
WORTH_SAYING = 0.05
"""Dollars. A test that is expected to cost more says so before it starts."""


class ExperimentOptions(TypedDict, total=False):
    """The options of `rerun` and `prove`. Each is the command-line flag of the same name."""

    model: str | Model | None
    outcome: str | None
    reader: str | Model | Reader | None
    margin: float | None
    replan: bool
    max_calls: int | None
    max_cost: float | None
    concurrency: int
    timeout: float
    sessions: Folder
    watch: Watcher | None


class Job(NamedTuple):
    """An experiment on a saved turn, with what it may spend."""

    store: Store
    at: Located
    experiment: Experiment
    margin: float
    caps: Caps
    options: ExperimentOptions
    against: str | Model | None = None
    """The second arm's own model, as it was given."""

    @property
    def models(self) -> list[str]:
        """The models of its arms, the baseline's first."""
        other = [normalise(self.against)] if self.against else []
        return list(dict.fromkeys([self.experiment.model, *other]))


class Spent(NamedTuple):
    """What a job sent, and the cap that stopped it if one did."""

    model_calls: int
    reader_calls: int
    fetches: int
    cost: float | None
    cap: Literal["calls", "cost"] | None
    notes: tuple[str, ...] = ()
    """How what was sent differed from the recorded request."""


def prepare(
    turn: Ref,
    options: ExperimentOptions,
    margin: float,
    max_calls: Callable[[float], int],
    *,
    dry_run: bool,
    own_outcome: bool = True,
) -> Job:
    """Find the turn and choose its models. `margin` and `max_calls` are the defaults."""
    caps_of(options, 0)
    if spec := options.get("outcome"):
        typed_outcome(spec)
    store = store_for(turn, options.get("sessions"))
    at = locate(store, turn)
    if reason := untestable(at):
        raise UsageError(reason)
    return job_at(store, at, options, margin, max_calls, free=dry_run, own_outcome=own_outcome)


def caps_of(options: ExperimentOptions, max_calls: int) -> Caps:
    """The caps that the options set, refusing any bad number. `max_calls` is the default."""
    if strays := options.keys() - ExperimentOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(strays)!r}")
    given: dict[str, Any] = {name: each for name, each in options.items() if each is not None}
    rule_for(given.get("margin", MARGIN))
    given.setdefault("max_calls", max_calls)
    return Caps(**{name: given[name] for name in Caps.__annotations__ if name in given})


def job_at(
    store: Store,
    at: Located,
    options: ExperimentOptions,
    margin: float,
    max_calls: Callable[[float], int],
    *,
    free: bool,
    own_outcome: bool = True,
) -> Job:
    """`prepare` for a turn that has been found. With `free`, nothing will be sent."""
    margin = options.get("margin") or margin
    caps, recorded = caps_of(options, max_calls(margin)), at.recorded()
    model = consent.for_rerun(
        store, at.session, recorded.turn.model, options.get("model"), free=free
    )
    spec = options.get("outcome") or (recorded.turn.outcome if own_outcome else None)
    outcome = parse_outcome(spec) if spec else None
    if outcome and recorded.reply:
        outcome.require_arguments(recorded.reply)
    reader = consent.for_reader(options.get("reader"), model)
    experiment = Experiment(
        recorded,
        model,
        outcome,
        reader=reader,
        own_reader=hasattr(options.get("reader"), "says"),
        embed=True,
        replan=bool(options.get("replan")),
        find_arguments=options.get("outcome") is None,
    )
    return Job(store, at, experiment, margin, caps, options)


def untestable(at: Located) -> str:
    """Why a turn cannot be rerun, or nothing if it can."""
    if at.rerun:
        return (
            f"r{at.rerun_number} is a rerun, not a turn. Name turn {at.turn}, or "
            "make the what-if a turn of its own with `vr fork`."
        )
    turn = at.recorded().turn
    if turn.error and not at.session.desk:
        return f"Turn {at.turn} cannot be tested. {turn.error}"
    if turn.status != "complete":
        return (
            f"Turn {at.turn} has no complete answer to test (it is marked {turn.status}). "
            "Ask again, or name another turn."
        )
    return ""


def estimate(job: Job, plan: TurnPlan[object]) -> Estimate:
    """Rehearse a plan on the saved samples, and beyond them on a model that never varies."""
    experiment, caps, samples = job.experiment, job.caps, Samples(job.experiment)
    unsaved: set[tuple[str, int]] = set()
    unread: list[Want] = []
    arms: dict[str, Arm] = {}
    editors: dict[str, Editor] = {}

    def guess(want: Want, sample: Sample) -> Sample:
        if sample.draw is not Miss.UNSENT:
            return sample
        unread.append(want)
        recorded = samples.answer([want._replace(arm=None)])[0]
        if want.text is not None:
            stated = want.outcome and want.outcome.spec.startswith(STATED)
            return sample._replace(draw=PRESENT if stated else ABSENT)
        original = recorded.draw if isinstance(recorded.draw, str) else "as recorded"
        if want.arm is None or sample.reply:
            return sample._replace(draw=original)
        if len(unsaved) >= caps.max_calls and (want.arm.key, want.nth) not in unsaved:
            return sample
        unsaved.add((want.arm.key, want.nth))
        arms[want.arm.key] = want.arm
        editors[want.arm.key] = samples.of(want.other_turn).experiment.editor
        first = samples.answer([want._replace(nth=0)])[0]
        if isinstance(first.draw, str):
            return first
        return recorded._replace(draw=f"not {original}" if want.lost else original)

    run(plan, lambda wave: list(map(guess, wave, samples.answer(wave))))
    steps = 1 + (experiment.replanned(experiment.arm()).steps if experiment.replan else 0)
    calls, each_call = min(len(unsaved) * steps, caps.max_calls), prices_of_a_call(job).values()
    cost = None if None in each_call else max(each or 0.0 for each in each_call)
    uncached = (cost or 0.0) * calls
    repeats = Counter(key for key, _ in unsaved)
    requests = {key: editors[key].request(arms[key].variant, marked=False) for key in repeats}
    used = [(prices.estimate(arms[k].model, requests[k]), n * steps) for k, n in repeats.items()]
    if cost:
        costs = (prices.of_repeats(arms[k].model, requests[k], n) for k, n in repeats.items())
        cost = steps * sum(each or 0.0 for each in costs)
    return Estimate(
        **about(job.at),
        model=experiment.model,
        against=next(iter(job.models[1:]), None),
        expected_calls=calls,
        most_calls=caps.max_calls if unread else 0,
        max_calls=caps.max_calls,
        input_tokens=sum(usage.input * times for usage, times in used),
        output_tokens=sum(usage.output * times for usage, times in used),
        expected_cost=cost,
        uncached_cost=None if cost is None else max(cost, uncached),
        cost_to_allow=None if cost is None else math.ceil(100 * ROOM * max(cost, uncached)) / 100,
        max_cost=None if cost is None else caps.max_cost,
    )


def prices_of_a_call(job: Job) -> dict[str, float | None]:
    """By model, what the recorded request costs once, where that is known."""
    request = job.experiment.editor.request(job.experiment.arm().variant)
    return {model: prices.of_repeats(model, request, 1) for model in job.models}


def _say_the_cost(job: Job, rehearse: Callable[[], Estimate], watch: Watcher) -> None:
    """Before anything is sent, say if the price is unknown or high."""
    known, caps = prices_of_a_call(job), job.caps
    if unpriced := [model for model, price in known.items() if price is None]:
        watch.notice(wording.unpriced(wording.listed(unpriced), caps.max_calls))
        return
    dearest = max(price or 0.0 for price in known.values())
    if dearest * caps.max_calls <= min(WORTH_SAYING, caps.max_cost):
        return
    warn_of_cost(rehearse(), "test", caps, job.options)


def warn_of_cost(expected: Spending, what: str, caps: Caps, options: ExperimentOptions) -> None:
    """Say what a dear test will cost. The default cap refuses one that it would only cut short."""
    cost = expected.expected_cost or 0.0
    if cost > caps.max_cost and options.get("max_cost") is None:
        raise UsageError(f"{wording.cost_and_cap(expected, what)} Nothing was sent.")
    if cost > min(WORTH_SAYING, caps.max_cost) and (watch := options.get("watch")):
        watch.notice(wording.cost_and_cap(expected, what))


def _remember_models(job: Job, state: State) -> None:
    """Note the models that the user named for this session, and so agreed to."""
    if job.options.get("model"):
        consent.remember(state, job.at.session, job.experiment.model, substitute=True)
    if job.against:
        consent.remember_against(state, job.at.session, normalise(job.against))


def carry_out(
    job: Job,
    plan: Callable[[], TurnPlan[T]],
    feature: Feature,
    record: Callable[[T, Spent, Session], None],
    result: Callable[[T, Spent, Located], R],
    rehearsal: Callable[[], TurnPlan[T]] | None = None,
) -> R:
    """Run one job's plan, `record` what it concludes in the session, and give its `result`.

    Whatever was bought is saved however this ends. If the disk refuses, the error has the result.
    A plan that tells a watcher of its results has a silent `rehearsal`, for the estimate.
    """
    at, watch = job.at, job.options.get("watch") or Watcher()
    runner = runner_for(job.caps, job.options, job.against)
    announce = partial(_say_the_cost, job, lambda: estimate(job, (rehearsal or plan)()), watch)

    async def work() -> R:
        async with in_turn(at.path, watch) as waited:
            samples = Samples(job.experiment, load(at.path) if waited else None)
            watch.begin(job.experiment.model)
            concluded, spent = await buy(runner, at, samples, plan(), feature, watch, announce)
            budget = runner.budget
            spent = spent._replace(model_calls=budget.calls, cost=budget.cost, notes=runner.notes)
            return _conclude(
                job, samples, partial(record, concluded, spent), partial(result, concluded, spent)
            )

    try:
        return runner.wait(work())
    except ProviderError as error:
        resume = "The samples so far are saved, and the same command resumes from them."
        raise ProviderError(f"{error} {resume}", error.kind) from None


def runner_for(caps: Caps, options: ExperimentOptions, against: str | Model | None) -> "Runner":
    """The runner of a command that was given these options."""
    from vrcli.experiments.runner import Runner

    reader = options.get("reader")
    rules = isinstance(reader, str) and reader.strip().lower() == "rules"
    given = [options.get("model"), against, None if rules else reader]
    return Runner(caps, options.get("watch") or Watcher(), given)


@asynccontextmanager
async def in_turn(path: Path, watch: Watcher) -> AsyncIterator[bool]:
    """Wait until no other command is buying for a session, and say whether one was."""
    import asyncio

    for tries in count():
        with ExitStack() as stack:
            ours = True
            # A folder that cannot be written still has samples to judge.
            with suppress(DiskError):
                ours = stack.enter_context(claimed(path))
            if ours:
                yield bool(tries)
                return
        if not tries:
            watch.notice("Waiting for another test of this session, whose samples this can share.")
        await asyncio.sleep(0.05)


async def buy(
    runner: "Runner",
    at: Located,
    samples: Samples,
    plan: TurnPlan[T],
    feature: Feature,
    watch: Watcher,
    first: Callable[[], None] | None = None,
) -> tuple[T, Spent]:
    """Drive a plan, buying what `samples` lack. If it fails, what was bought is saved."""
    from vrcli.experiments.runner import Purchase

    save = partial(add_to_journal, at.path)
    # One job can go on and show its result unsaved. Many would only lose more.
    save = save if first else runner.saving()(save)
    purchase = Purchase(runner, samples, feature, save, watch=watch, first=first)
    unsaved = {}
    try:
        concluded = await purchase.run(plan)
    except BaseException:
        unsaved[at.path] = samples
        raise
    finally:
        others = {
            v.path: e for v, e in samples.other_turns.items() if e.bought is not samples.bought
        }
        for path, each in (others | unsaved).items():
            # Failing this, its journal has all but the last wave.
            with suppress(VrError):
                if each.bought:
                    keep(path, each, lambda _: None)
    calls = [call for each in samples.bought for call in each.calls]
    read, cap = sum(call.feature == "read" for call in calls), purchase.cap and purchase.cap.cap
    return concluded, Spent(len(calls), read, runner.fetches, None, cap or None)


def keep(path: Path, samples: Samples, record: Callable[[Session], R]) -> R:
    """Put what was bought into its session, with whatever `record` adds."""
    with edit(path, samples.experiment.recorded.session.id) as session:
        merge(session, samples.bought)
        return record(session)


def _conclude(
    job: Job, samples: Samples, record: Callable[[Session], None], result: Callable[[Located], R]
) -> R:
    def concluding(session: Session) -> Located:
        record(session)
        return replace(job.at, session=session)

    try:
        saved = keep(job.at.path, samples, concluding)
        if job.options.get("model") or job.against:
            with job.store.change() as state:
                _remember_models(job, state)
    except DiskError as error:
        merge(unsaved := copy_of(job.at.session), samples.bought)
        failure = DiskError(f"This result was not saved. {error}")
        failure.result = result(concluding(unsaved))
        raise failure from None
    return result(saved)
