"""What `vr check` finds."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from vrcli.records import Value
from vrcli.results import Displayed
from vrcli.session.judgement import Judgement

Status = Literal["passed", "failed", "inconclusive", "stale", "error"]
Kind = Literal[
    "decision",
    "depends_on",
    "independent_of",
    "never_decided_by",
    "grounded",
    "mentions",
    "reads",
    "turn",
]

EXIT_CODES: dict[Status, int] = {
    "error": 2,
    "failed": 1,
    "stale": 4,
    "inconclusive": 3,
    "passed": 0,
}
"""Worst first."""
UNGUARDED = (
    "It guards only this saved transcript, and cannot see a change to the agent's prompt, tools "
    "or code. A `command` case can."
)


def worst(statuses: Iterable[Status]) -> Status:
    """The status that decides the exit code."""
    present = set(statuses)
    return next((status for status in EXIT_CODES if status in present), "inconclusive")


class Expectation(Value, frozen=True):
    """How one of a case's expectations fared."""

    kind: Kind
    about: str
    """The decision, sources, claim, turn or unread file, or a label with its sources."""
    named: str = Field(default="", exclude=True)
    """The same with sources and labels as people call them, where `about` has any."""
    status: Status
    message: str
    result: Judgement | None = None
    without_carriers: Judgement | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.named or self.about}: {self.message}"


class CaseResult(Value, frozen=True):
    """How one case fared."""

    name: str
    status: Status
    recording: str
    model: str = ""
    decision: str | None = None
    expectations: tuple[Expectation, ...] = ()
    reasons: tuple[str, ...] = ()
    """Why it is stale or in error."""
    notes: tuple[str, ...] = ()
    recorded: bool = False
    """This command wrote its recording."""

    @property
    def unfinished(self) -> bool:
        """It lacks a recording or some samples, even if another expectation has failed."""
        return "stale" in (self.status, *(each.status for each in self.expectations))

    @property
    def problems(self) -> list[str]:
        """Why it did not pass."""
        return [*self.reasons, *(str(e) for e in self.expectations if e.status != "passed")]


class Due(Value, frozen=True):
    """A case that `--record` would record."""

    name: str
    model: str
    command: tuple[str, ...]
    """What it would run against the providers, if anything."""
    expected_calls: int
    """Roughly, on a model that never varies."""
    expected_cost: float | None
    """None where the price, or the size of the request, is not known yet."""


class Checked(Displayed, frozen=True):
    """The result of `vr check`."""

    suite: str
    status: Status
    exit_code: int
    counts: dict[Status, int]
    cases: list[CaseResult]
    model_calls: int = 0
    fetches: int = 0
    cost: float | None = None
    dry_run: bool = False
    due: tuple[Due, ...] = ()
    """Only in a dry run, as is `max_calls`."""
    max_calls: int | None = None


class Added(Value, frozen=True):
    """The case that `vr check --add` wrote."""

    suite: str
    name: str
    case: str
    """The TOML that was appended."""
    transcript: str | None = None
    """A file written beside the suite, where the turn cannot be asked again at a desk."""
    command: tuple[str, ...] = ()
    """What `vr check` will run, where the turn is from `vr record`."""
