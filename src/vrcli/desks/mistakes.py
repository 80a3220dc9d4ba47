"""What can be wrong with a desk file. Each mistake names its key and how to write it."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import PurePath
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import ValidationError

from vrcli.desks.desk import Desk, Subject
from vrcli.desks.sources import specs
from vrcli.desks.sources.environment import is_providers
from vrcli.desks.sources.template import QUESTION, fixed_start, placeholders, variables
from vrcli.errors import unknown
from vrcli.urls import is_web_url

T = TypeVar("T", bound=specs.Table)

_HOW = {
    "instructions": 'instructions = "You advise on refunds."',
    "decisions": 'decisions = ["APPROVE", "DENY"]',
    "starters": 'starters = ["May I return this?"]',
    "kind": 'kind = "customer", as one word',
    "known": 'known."Dana Okoye" = ["Dana"]',
    "patterns": r"patterns = ['order (\d+)']",
    "only_known": "only_known = true",
    "confirm": "confirm = true",
    "fictional": 'fictional = ["Imaginary Widgets"]',
    "name": 'name = "policy": a letter, then up to 63 letters, digits, - or _',
    "arguments": 'arguments.order = "The order number"',
    "optional": 'optional.day = "Only if the user named one"',
    "timeout": "timeout = 15, in seconds, above 0 and at most 3600",
    "max_bytes": "max_bytes = 100_000, from 1 to 20_000_000",
    "label": 'label = "synthetic", or leave it out: vr sets the other labels itself',
    "stand_ins": 'stand_ins."Mission Peak" = "Clear and mild."',
    "service": 'service = "weather"',
    "split": 'split = "whole", "heading", "paragraph", "line" or "json"',
    "by_subject": 'by_subject."Dana Okoye" = "A customer since 2021."',
    "path": 'path = "docs", or path = ["a.md", "b.md"]',
    "include": 'include = ["*.md", "*.txt"]',
    "top": "top = 5",
    "url": 'url = "https://example.com/orders/{order}"',
    "headers": 'headers.Authorization = "Bearer ${MY_TOKEN}"',
    "command": 'command = ["python3", "lookup.py", "{order}"], a list: no shell splits it',
    "watch": 'watch = ["data", "helpers.py"]',
    "env": 'env.API_TOKEN = "${MY_TOKEN}"',
    "with": 'with.path = "policy.md"',
}


class Mistake(Exception):
    """A fault in one key of a desk file, with its fix."""

    def __init__(self, key: str, fix: str) -> None:
        self.where, self.fix = f"key `{key[:100]}`", fix

    def __str__(self) -> str:
        return f"{self.where}: {self.fix}"


@contextmanager
def within(table: str) -> Iterator[None]:
    """Name the table in any `Mistake` that is raised inside."""
    try:
        yield
    except Mistake as mistake:
        mistake.where = f"{table}, {mistake.where}"
        raise


def _with_example(key: str, fault: str, shown: str = "") -> Mistake:
    """A mistake that ends with how to write its key, or the key `shown`."""
    example = _HOW.get(shown or key, f'{key} = "some text"')
    return Mistake(key, f"{fault} Write {example}.")


def _keys(shape: type[specs.Table]) -> list[str]:
    hidden = {"file", "name"} if shape is Desk else {"desk_file"}  # The loader sets these.
    return [field.alias or name for name, field in shape.model_fields.items() if name not in hidden]


def read_table(shape: type[T], data: dict[str, Any]) -> T:
    """Validate one table of a desk file. A `Mistake` names the key and how to write it."""
    keys = _keys(shape)
    for key in data:
        if key not in keys:
            raise Mistake(key, _misplaced(key, shape))
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        faulty = [str(fault["loc"][0]) for fault in error.errors()]
    key = next((each for each in data if each in faulty), faulty[0])
    fault = f"{str(data[key])[:60]!r} will not do" if key in data else "It is missing"
    raise _with_example(key, f"{fault}.")


def _misplaced(key: str, shape: type[specs.Table]) -> str:
    if shape is Desk and key == "name":
        return "A desk is named by its file. Remove it."
    if shape is not Desk and key in (*_keys(Desk), "extends"):
        return "It belongs to the desk. Move it above the first [table]."
    # A long list of keys is cut short, so those particular to a kind come first.
    shared = {*_keys(specs.SourceSpec)} - {"name", "description"}
    return str(unknown("key", key, sorted(_keys(shape), key=shared.__contains__)))


_INTERPRETER = (
    r"(?i)(?:(?:ba|da|z|k|fi|c|tc)?sh|cmd|pwsh|powershell|python[\d.]*|node|perl|ruby)(?:\.exe)?"
)
_RUNS_CODE = r"(?i)-[a-z]{0,3}[ce]|/c|-command|--eval"


def check_desk(desk: Desk) -> None:
    """Raise a `Mistake` for decisions, names or a subject that cannot work."""
    words = {word.strip().casefold() for word in desk.decisions}
    if desk.decisions and (len(words) < max(2, len(desk.decisions)) or "," in "".join(words)):
        raise _with_example("decisions", "Give two or more different words, with no commas.")
    if "undecided" in words:
        raise Mistake("decisions", "vr uses `undecided` for a reply with no decision. Rename it.")
    for name, times in Counter(spec.name.casefold() for spec in desk.source).items():
        if times > 1:
            raise Mistake("name", f"{times} sources are named {name!r}. Give each its own name.")
    if desk.subject:
        with within("[subject]"):
            _check_subject(desk.subject)


def _check_subject(subject: Subject) -> None:
    for pattern in subject.patterns:
        try:
            groups = re.compile(pattern).groups
        except (re.error, OverflowError) as error:
            raise Mistake("patterns", f"{pattern!r} is not valid: {error}. Correct it.") from None
        if not groups:
            raise Mistake("patterns", f"Put (brackets) round the subject in {pattern!r}.")
    for name, others in subject.known.items():
        if not all(re.search(r"\w", each) for each in (name, *others)):
            raise Mistake("known", f"A spelling of {name!r} has no letter or digit. Remove it.")
    if subject.only_known and not subject.known:
        raise _with_example("known", "only_known needs some.")
    for name in subject.fictional:
        _must_be_known("fictional", name, subject)


def _must_be_known(key: str, name: str, subject: Subject | None) -> None:
    if subject is None or name not in subject.known:
        known = subject.known if subject else ()
        raise Mistake(key, str(unknown("subject", name, known, "List it under [subject.known].")))


def check_source(spec: specs.SourceSpec, subject: Subject | None) -> None:
    """Raise a `Mistake` for a source that cannot work, or that an argument could subvert."""
    if QUESTION in spec.declared:
        raise Mistake("arguments", "{question} is always the user's question. Use another name.")
    if spec.stand_ins and subject is None:
        raise Mistake("stand_ins", "Each is for one subject. Add a [subject] table.")
    _check_templates(spec, [*spec.declared, QUESTION, *([subject.kind] if subject else [])])
    match spec:
        case specs.Builtin():
            _check_builtin(spec, subject)
        case specs.Fixed():
            _check_text(spec, subject)
        case specs.Files():
            _check_paths(spec)
        case specs.Http():
            _check_url(spec.url)
        case specs.Command():
            _check_command(spec.command)
        case specs.Mcp():
            _check_server(spec)


def _check_text(spec: specs.Fixed, subject: Subject | None) -> None:
    if not spec.text.strip() and not spec.by_subject:
        raise _with_example("text", "It is missing.")
    for name in spec.by_subject:
        _must_be_known("by_subject", name, subject)


def _check_paths(spec: specs.Files) -> None:
    for path in spec.paths:
        if not path.strip() or not os.path.exists(spec.root(path)):  # noqa: PTH110
            fix = "Put a pattern in `include`" if "*" in path else "Correct it"
            raise Mistake("path", f"There is no {path!r}, starting from the desk file. {fix}.")


def _check_templates(spec: specs.SourceSpec, names: list[str]) -> None:
    for key, text in spec.templates():
        if "\0" in text:
            raise Mistake(key, "It holds a null character. Remove it.")
        for name in placeholders(text):
            if name not in names:
                fix = f'Add arguments.{name} = "what it is", or write {{{{{name}}}}} for braces.'
                raise Mistake(key, str(unknown("argument", name, names, fix)))
    for key, text in spec.secret_templates():
        for variable in filter(is_providers, variables(text)):
            raise Mistake(key, f"{variable} is a provider's, and no desk may read it. Use another.")
        if key != "url" and placeholders(text):
            raise Mistake(key, "It cannot hold an argument. For a variable, write ${NAME}.")
        if key != "url" and not re.fullmatch(r"[\w.-]+", key.partition(".")[2], re.ASCII):
            raise Mistake(key, "That is not a valid name. Use letters, digits, - and _.")


def _check_builtin(spec: specs.Builtin, subject: Subject | None) -> None:
    if spec.service not in specs.SERVICES:
        raise Mistake("service", str(unknown("built-in source", spec.service, specs.SERVICES)))
    _, takes = specs.SERVICES[spec.service]
    for name in spec.declared:
        if name not in takes:
            raise Mistake("arguments", str(unknown(f"argument of {spec.service}", name, takes)))
    if takes[0] not in (*spec.declared, subject and subject.kind):
        raise Mistake("arguments", f'{spec.service} needs one. Add arguments.{takes[0]} = "…".')


def _check_url(url: str) -> None:
    if re.match(r"[{$]|[^/?#]*//[^/?#]*\{", url):
        raise Mistake("url", "Write the host out. Only the path and query can be filled in.")
    if not is_web_url(url) or not url.isprintable():
        raise _with_example("url", "It is not an http or https address.")
    if "@" in urlsplit(url).netloc:
        raise _with_example("url", "It may not hold a password.", "headers")


def _check_command(words: tuple[str, ...]) -> None:
    if not words[0].strip() or placeholders(words[0]):
        raise Mistake("command", "Its first word is the program. Write that out.")
    script = words[0].lower().endswith((".bat", ".cmd"))
    interpreted = False
    for before, word in pairwise(words):
        # It stays true through an interpreter's own options, and ends at its script.
        interpreted = bool(re.fullmatch(_INTERPRETER, PurePath(before).name)) or (
            interpreted and before.startswith(("-", "/c", "/C"))
        )
        if not placeholders(word):
            continue
        if re.search(r"://[^/?#]*\Z", fixed_start(word)):
            raise Mistake("command", f"An argument in {word!r} could choose a host. Write it out.")
        if script or (interpreted and re.fullmatch(_RUNS_CODE, before)):
            fix = "Pass it as a word of its own after the code, or through `stdin`."
            raise Mistake("command", f"An argument in {word!r} would run as code. {fix}")
        if word.startswith("-") and "=" not in fixed_start(word):
            fix = "Write --name={value}, or make it a word of its own."
            raise Mistake("command", f"An argument in {word!r} could choose an option. {fix}")


def _check_server(spec: specs.Mcp) -> None:
    if bool(spec.command) == bool(spec.url):
        raise Mistake("command", 'Give either command = ["program", …] or url = "https://…".')
    for key, text in [("url", spec.url), *(("command", word) for word in spec.command)]:
        if placeholders(text):
            raise Mistake(key, "A server's address takes no argument. Pass it under `with`.")
    if spec.url:
        _check_url(spec.url)
    if spec.env if spec.url else spec.headers:
        key = "env" if spec.url else "headers"
        raise Mistake(key, "`headers` goes with `url`, and `env` with `command`. Remove it.")
    try:
        json.dumps(spec.fixed, allow_nan=False)
    except (TypeError, ValueError):
        raise Mistake("with", "JSON has no dates and no inf. Put the value in quotes.") from None
