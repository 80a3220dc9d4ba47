"""`check`: judge a suite's cases from their recordings, recording them first only if asked."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count

from vrcli import defaults
from vrcli.checks.cases import Checker
from vrcli.checks.results import EXIT_CODES, CaseResult, Checked, worst
from vrcli.checks.suite import Case, Suite, load_suite, suite_path
from vrcli.errors import UsageError
from vrcli.files import claimed, legible
from vrcli.models.consent import Caps
from vrcli.records import replace
from vrcli.watcher import Watcher

CALLS_A_CASE = 200
CALLS_TO_GROUND = 600
"""What `grounded` adds to that: a whole proof's samples, and the reader's calls for them."""


def check(
    suite: str | os.PathLike[str] | None = None,
    *,
    match: str | None = None,
    shard: str | None = None,
    record: bool = False,
    all: bool = False,
    refetch: bool = False,
    dry_run: bool = False,
    max_calls: int | None = None,
    max_cost: float = defaults.MAX_COST,
    concurrency: int = defaults.CONCURRENCY,
    timeout: float = defaults.TIMEOUT,
    watch: Watcher | None = None,
) -> Checked:
    """Check what a suite's answers depend on. Without `record` it calls no model.

    A `command` case runs its command, against the recorded replies. With `record` and `dry_run`,
    `due` lists what would be recorded. `match` is the command's `-k`.
    A failed case is in the result, and raises no error.
    """
    if (all or refetch) and not record:
        raise UsageError("--all and --refetch call the model, so they need --record too.")
    if dry_run and not record:
        raise UsageError("--dry-run goes with --record. Plain `vr check` calls no model anyway.")
    checker, watch = Checker(load_suite(suite_path(suite))), watch or Watcher()
    cases = checker.suite.select(match, shard)
    if not record:
        return _checked(checker.suite, map(checker.examine, cases))

    from vrcli.checks.record import Recorder
    from vrcli.experiments.runner import Runner

    with nullcontext() if dry_run else _alone(checker.suite, watch):
        # A command that is about to be run live need not be replayed first.
        results = {case: checker.examine(case, replay=not all) for case in cases}
        due = _due(checker, results, afresh=all, refetch=refetch)
        if max_calls is None:
            max_calls = sum(CALLS_A_CASE + CALLS_TO_GROUND * case.grounded for case in due)
        runner = Runner(Caps(max_calls, max_cost, concurrency, timeout), watch)
        recorder = Recorder(checker, runner, afresh=all, refetch=refetch)
        if dry_run:
            checked, planned = _checked(checker.suite, results.values()), map(recorder.due, due)
            return replace(checked, exit_code=0, dry_run=True, due=(*planned,), max_calls=max_calls)
        checked = _checked(checker.suite, (results | recorder.record(due)).values())
    code = (runner.unsaved or runner.failure or checked).exit_code
    calls, cost = runner.budget.calls, runner.budget.cost
    return replace(checked, exit_code=code, model_calls=calls, fetches=runner.fetches, cost=cost)


def _due(
    checker: Checker, results: dict[Case, CaseResult], *, afresh: bool, refetch: bool
) -> dict[Case, CaseResult]:
    """The cases to record. A mistake in any case stops them all, before anything is paid for."""
    for case, result in results.items():
        result = checker.examine(case, unrecorded=True) if afresh else result
        if result.status == "error":
            raise UsageError(f"Nothing was recorded. Case {case.name!r}: {result.reasons[0]}")
    return {
        case: result
        for case, result in results.items()
        if afresh or result.unfinished or (refetch and checker.fetched(case))
    }


def _checked(suite: Suite, results: Iterable[CaseResult]) -> Checked:
    cases = list(results)
    tally = Counter(result.status for result in cases)
    status, counts = worst(tally), {each: tally[each] for each in reversed(EXIT_CODES)}
    code = EXIT_CODES[status]
    return Checked(
        suite=legible(suite.path), status=status, exit_code=code, counts=counts, cases=cases
    )


@contextmanager
def _alone(suite: Suite, watch: Watcher) -> Iterator[None]:
    """Wait for any other recording of the suite, so that what it buys is not bought again."""
    for tries in count():
        with claimed(suite.path) as ours:
            if ours:
                yield
                return
        if not tries:
            watch.notice("Another `vr check --record` is at work here. Waiting for it to end.")
        time.sleep(0.1)
