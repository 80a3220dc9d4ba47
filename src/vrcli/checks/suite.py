"""A suite file. Reading one runs nothing, and anything misspelt in it is an error."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, StrictBool, ValidationError

from vrcli import defaults
from vrcli.errors import UsageError, unknown
from vrcli.experiments.shards import parse_shard
from vrcli.experiments.verdict import STRICT_MARGIN, rule_for
from vrcli.files import legible, native, read_text
from vrcli.models.choice import normalise
from vrcli.models.consent import for_reader
from vrcli.models.providers import DEFAULT_MODEL
from vrcli.reading.outcomes import ABSENT, typed_outcome
from vrcli.records import Record, replace
from vrcli.redaction import Redactor
from vrcli.session.messages import Provenance

DEFAULT_NAME = "vr.toml"
MAX_BYTES = 20_000_000

Words = Annotated[str, Field(pattern=r"\S")]
Several = Annotated[tuple[Words, ...], Field(min_length=1)]
Sets = Words | tuple[Words | Several, ...]
Count = Annotated[int, Field(gt=0, strict=True)]

DESK_SETTINGS = ("subject", "consult", "offline", "max_tokens", "max_requests")
TRANSCRIPT_SETTINGS = ("turn", "split")
COMMAND_SETTINGS = (*TRANSCRIPT_SETTINGS, "conversation", "directory")
_KEYS = {
    "command": ("command", *COMMAND_SETTINGS, "step", "ignore", "timeout"),
    "transcript": ("transcript", *TRANSCRIPT_SETTINGS, "step"),
    "desk": ("desk", "question", *DESK_SETTINGS),
}
"""Each kind of case, with the keys that not every kind takes."""
_EXPECTATIONS = (
    "decision",
    "depends_on",
    "independent_of",
    "never_decided_by",
    "grounded",
    "mentions",
)
_TEXTS = "text, or a list of texts, none of them blank"
_SHAPES = {
    "command": 'a list of words, as in ["python", "agent.py"]',
    **dict.fromkeys(("question", "ignore", "never_decided_by", "mentions"), _TEXTS),
    **dict.fromkeys(("depends_on", "independent_of"), "a name, or a list of names and of lists"),
    **dict.fromkeys(("name", "decision"), "text that is not blank"),
}


class Case(Record, frozen=True):
    """One `[[case]]`: a question for a desk, a transcript or a command, and what to expect."""

    name: Words
    desk: str = ""
    question: Words | Several | None = None
    subject: str = ""
    consult: Literal["model", "all"] = "model"
    offline: StrictBool = False
    max_tokens: Count = defaults.MAX_TOKENS
    max_requests: Count = defaults.MAX_REQUESTS
    transcript: str = ""
    command: tuple[str, ...] = ()
    directory: str = "."
    ignore: Words | tuple[Words, ...] = ()
    timeout: Annotated[float, Field(gt=0, le=86_400, strict=True)] = 120
    conversation: Count | None = None
    turn: Count | None = None
    step: str = ""
    split: str | None = None
    model: str = ""
    reader: str = ""
    outcome: str | None = None
    margin: Annotated[float, Field(strict=True)] = STRICT_MARGIN
    decision: Words | None = None
    depends_on: Sets = ()
    independent_of: Sets = ()
    never_decided_by: Words | tuple[Words, ...] = ()
    grounded: StrictBool = False
    mentions: Words | tuple[Words, ...] = ()

    @property
    def needs_outcome(self) -> bool:
        """Whether it expects anything of an outcome, and not just of the answer's claims."""
        return any(
            getattr(self, key) for key in _EXPECTATIONS if key not in ("grounded", "mentions")
        )

    @property
    def expects_absence(self) -> bool:
        """Whether its decision is that something is not said."""
        return (self.decision or "").strip().casefold() == ABSENT

    @property
    def patterns(self) -> tuple[re.Pattern[str], ...]:
        """What `ignore` lists."""
        return tuple(map(re.compile, _several(self.ignore)))

    @property
    def questions(self) -> tuple[str, ...]:
        """What a desk is asked, in order."""
        return _several(self.question or ())

    @property
    def statements(self) -> tuple[str, ...]:
        """What `mentions` lists."""
        return _several(self.mentions)

    @property
    def labels(self) -> list[str]:
        """The provenance labels in `never_decided_by`."""
        return [label.strip().lower() for label in _several(self.never_decided_by)]

    def sets(self, kind: str) -> list[tuple[str, ...]]:
        """`depends_on` or `independent_of`, as the sets of names that are dropped together."""
        given = getattr(self, kind)
        return [_several(each) for each in ((given,) if isinstance(given, str) else given)]

    @property
    def slug(self) -> str:
        """What its files are called."""
        return slug_of(self.name)


def slug_of(name: str) -> str:
    """A case's name as a file's."""
    return re.sub(r"\W+", "-", name.casefold()).strip("-")[:80]


def _several(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


@dataclass(frozen=True)
class Suite:
    """A suite file's cases, and where their files are."""

    path: Path
    cases: list[Case]

    @property
    def recordings(self) -> Path:
        """The folder to commit."""
        return self.path.parent / "recordings"

    def recording(self, case: Case) -> Path:
        """Where a case's turn and samples are."""
        return self.recordings / native(f"{case.slug}.json")

    def tape(self, case: Case) -> Path:
        """Where a command's recorded calls are."""
        return self.recordings / native(f"{case.slug}.tape.jsonl")

    def beside(self, path: str) -> Path:
        """A path that the suite gives, as it is reached from here."""
        return self.path.parent / native(path.replace("\\", "/"))

    def select(self, match: str | None, shard: str | None) -> list[Case]:
        """The cases that `-k` and `--shard` leave, of which there must be one."""
        match = legible(match or "")
        cases = [case for case in self.cases if match.casefold() in case.name.casefold()]
        if not cases:
            raise unknown("case", match, (c.name for c in self.cases), "Change -k.")
        if shard is None:
            return cases
        if not (share := cases[parse_shard(shard)]):
            raise UsageError(f"Shard {shard} has no case. Use at most {len(cases)} shards.")
        return share


def suite_path(given: str | os.PathLike[str] | None) -> Path:
    """The suite file that a file, a folder or nothing means."""
    path = Path(given or DEFAULT_NAME)
    return path / DEFAULT_NAME if path.is_dir() else path


def load_suite(path: Path) -> Suite:
    """Read a suite file, which must have a case."""
    if not path.exists():
        raise UsageError(f"There is no suite {path}. Name one, or start it: `vr check --add TURN`.")
    suite = parse_suite(read_text(path, MAX_BYTES), path)
    if not suite.cases:
        raise UsageError(f"{path} has no case. Add a [[case]], or run `vr check --add TURN`.")
    return suite


def parse_suite(text: str, path: Path) -> Suite:
    """Read the text of a suite that is, or will be, at `path`."""
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        fault = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise UsageError(f"{path} is not valid TOML: {fault}. Correct it.") from None
    tables, defaults = data.pop("case", []), data.pop("defaults", {})
    redact = Redactor()
    for key in data:
        hint = "A case's keys go under [[case]], and shared ones under [defaults]."
        raise UsageError(f"{path}: {unknown('table', key, ('case', 'defaults'), hint)}")
    if not isinstance(tables, list) or not all(isinstance(t, dict) for t in (defaults, *tables)):
        raise UsageError(f"{path}: write [[case]] in double brackets, and [defaults] in single.")
    cases: dict[str, Case] = {}
    for number, table in enumerate(tables, 1):
        try:
            case = _settled(_validated(table, defaults), redact)
            if (other := cases.setdefault(case.slug, case)) is not case:
                raise UsageError(f"It would share a recording with {other.name!r}. Rename one.")
        except UsageError as error:
            label = str(table.get("name", number))[:80]
            raise UsageError(f"{path}, case {label!r}: {error}") from None
    return Suite(path, list(cases.values()))


def _validated(table: dict[str, Any], defaults: dict[str, Any]) -> Case:
    """A table, with those of the defaults that its kind of case takes."""
    for key in (*defaults, *table):
        if key not in Case.model_fields:
            raise unknown("key", key, sorted(Case.model_fields))
    kind = next((kind for keys in (table, defaults) for kind in _KEYS if kind in keys), "desk")
    foreign = {key for keys in _KEYS.values() for key in keys} - {*_KEYS[kind]}
    if strays := [key for key in table if key in foreign]:
        raise UsageError(f"A {kind} case takes no `{strays[0]}`. Remove it.")
    shared = {key: value for key, value in defaults.items() if key not in foreign}
    try:
        return Case.model_validate(shared | table)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        what = f" takes {_SHAPES[key]}" if key in _SHAPES else f": {fault['msg']}"
        raise UsageError(f"`{key}`{what}. Correct that key.") from None


def _settled(case: Case, redact: Redactor) -> Case:
    """The case with its model and outcome spelt in full, unless its keys cannot work together."""
    if not (case.command or case.transcript or (case.desk and case.question)):
        raise UsageError("Give it a `desk` and a `question`, a `transcript`, or a `command`.")
    if case.step and not case.turn:
        raise UsageError("`step` says which step its `turn` is. Add `turn`, or remove `step`.")
    _check_patterns(case)
    if not any(getattr(case, key) for key in _EXPECTATIONS):
        raise UsageError(f"It expects nothing. Add one of: {', '.join(_EXPECTATIONS)}.")
    if not case.slug:
        raise UsageError("Its name also names its recording. Put a letter or digit in it.")
    for label in case.labels:
        if label not in get_args(Provenance):
            raise unknown("provenance label", label, get_args(Provenance))
    rule_for(case.margin)
    for_reader(case.reader or "rules", "")
    return replace(
        case,
        model=normalise(case.model) if case.model else DEFAULT_MODEL if case.desk else "",
        outcome=typed_outcome(case.outcome, redact).spec if case.outcome else None,
    )


def _check_patterns(case: Case) -> None:
    try:
        patterns = case.patterns
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f"A pattern in `ignore` is not valid: {error}. Correct it.") from None
    for pattern in patterns:
        if pattern.fullmatch("messages") and pattern.fullmatch("input"):
            raise UsageError(
                f"`ignore` has {pattern.pattern!r}, which hides whole requests, so no change "
                "would be seen. Narrow it."
            )
