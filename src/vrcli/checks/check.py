"""`check`: judge a suite's cases from their recordings, recording them first only if asked."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import count

from vrcli import defaults
from vrcli.checks.cases import Examiner
from vrcli.checks.results import EXIT_CODES, Checked, Due, worst
from vrcli.checks.suite import Suite, load_suite, suite_path
from vrcli.errors import ProviderError, UsageError
from vrcli.files import claimed, legible
from vrcli.models.consent import Caps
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
    loaded = load_suite(suite_path(suite))
    examiner, cases = Examiner(loaded), loaded.select(match, shard)
    with _alone(loaded, watch or Watcher()) if record and not dry_run else nullcontext():
        # A command that is about to be run live need not be replayed first.
        results = [examiner.examine(case, replay=not all) for case in cases]
        calls, fetches, cost, failure = 0, 0, None, None
        planned: list[Due] = []
        if record:
            from vrcli.checks.record import Recorder

            standing = (
                [examiner.examine(case, unrecorded=True) for case in cases] if all else results
            )
            if broken := next((each for each in standing if each.status == "error"), None):
                raise UsageError(f"Nothing was recorded. Case {broken.name!r}: {broken.reasons[0]}")
            due = [
                at
                for at, case in enumerate(cases)
                if all or results[at].unfinished or (refetch and examiner.fetched(case))
            ]
            most = sum(CALLS_A_CASE + CALLS_TO_GROUND * cases[at].grounded for at in due)
            most = most if max_calls is None else max_calls
            caps = Caps(most, max_cost, concurrency, timeout)
            recorder = Recorder(examiner, caps, watch or Watcher(), afresh=all, refetch=refetch)
            if dry_run:
                planned = [recorder.due(cases[at]) for at in due]
            else:
                recorded = recorder.record([(cases[at], results[at]) for at in due])
                for at, result in zip(due, recorded, strict=True):
                    results[at] = result
                calls, cost = recorder.budget.calls, recorder.budget.cost
                fetches, failure = recorder.fetches, recorder.failure

    tally = Counter(result.status for result in results)
    status = worst(tally)
    code = ProviderError.exit_code if failure else EXIT_CODES[status]
    counts = {each: tally[each] for each in reversed(EXIT_CODES)}
    return Checked(
        suite=legible(loaded.path),
        status=status,
        exit_code=0 if dry_run else code,
        counts=counts,
        cases=results,
        model_calls=calls,
        fetches=fetches,
        cost=cost,
        dry_run=dry_run,
        due=tuple(planned),
        max_calls=most if dry_run else None,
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
