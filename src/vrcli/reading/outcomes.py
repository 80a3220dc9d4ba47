"""The outcome of a reply: the one thing that reruns compare.

To add a kind of measure, write a function that makes an `Outcome` from the text after the colon,
and list it in `KINDS`.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from vrcli.errors import UsageError, unknown
from vrcli.reading import calls, values
from vrcli.reading.choices import Choices
from vrcli.reading.json_paths import number, show, value_at
from vrcli.redaction import MARK, Redactor
from vrcli.session.messages import Message, Stop

PRESENT, ABSENT = "present", "absent"
UNDECIDED, NO_CALL = "undecided", "no tool call"
STATED = "stated:"
"""Opens the spec of a claim that is looked for in sources, and not in a reply."""

PATTERN_SECONDS = 2.0
MOST_REPEATS = 100_000
FORMS = (
    "choice:A,B, claim:TEXT, regex:PATTERN, contains:TEXT, about:TEXT, json:PATH, tool, "
    "tool:ARG,ARG or call:TOOL(TEXT)"
)

_THOUGHT_END = re.compile(r"</think(?:ing)?>")
_JSON_START = re.compile(r'\{|^\[(?:[^\[\]{}"\n]*+(\]))?', re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    """One way to read a reply, as `--outcome` names it."""

    spec: str
    from_text: Callable[[str], str | None] | None = None
    """None when the outcome is a tool call."""
    arguments: tuple[str, ...] = ()
    """The arguments that a tool call's outcome includes."""
    options: tuple[str, ...] = ()
    """The words of a `choice:`."""
    claim: str = ""
    """The text of a `claim:`."""
    about: str = ""
    """The text of an `about:`, which may be in the reply or in a call."""
    call: str = ""
    """The call of a `call:`, which may be made in any words."""

    def read(self, reply: Message, stop: Stop = "end", answer: str = "") -> str | None:
        """Return the outcome, or None if the reply is void or the rules leave it unread.

        The turn's recorded `answer` lets the rules settle more claims.
        """
        text = answer_text(reply)
        if stop != "end" or not (text or reply.tool_calls):
            return None
        if self.about:
            called = any(values.in_call(call, self.about) for call in reply.tool_calls)
            return PRESENT if called or values.holds(reply.text, self.about) else ABSENT
        if self.call:
            made = calls.same(calls.written(self.call), reply.tool_calls)
            return None if made is None else PRESENT if made else ABSENT
        if not self.from_text:
            return calls.read(reply.tool_calls, self.arguments) if reply.tool_calls else NO_CALL
        if self.claim:
            return _read_claim(self.claim, text, answer) if text else ABSENT
        return self.from_text(text) if text else None

    def readable(self, reply: Message, stop: Stop = "end") -> bool:
        """Whether a reader could settle this reply, where the rules do not."""
        said = self.shown(reply) if self.call else answer_text(reply)
        return bool(self.options or self.statement) and stop == "end" and bool(said)

    @property
    def statement(self) -> str:
        """What a reader looks for: the claim or the call."""
        return self.call or self.claim

    def shown(self, reply: Message) -> str:
        """Return what a reader is shown of a reply: its text, or its calls of the one tool."""
        made = (each for each in reply.tool_calls if self.call.startswith(f"{each.name}("))
        return "\n".join(f"{each.name}({each.arguments})" for each in made) or reply.text

    def require_arguments(self, recorded: Message) -> None:
        """Refuse a `tool:` outcome that names an argument which the recorded calls lack."""
        if self.arguments:
            calls.require(self.arguments, recorded)


def answer_text(reply: Message) -> str:
    """Return a reply's text without the reasoning that some servers leave in it."""
    return _THOUGHT_END.split(reply.text)[-1].strip()


@lru_cache(maxsize=256)
def parse_outcome(spec: str) -> Outcome:
    """Return the outcome that `KIND:VALUE` names, or raise a `UsageError` that says why not."""
    kind, _, value = spec.partition(":")
    kind = kind.strip().lower()
    if kind not in KINDS:
        raise unknown("kind of outcome", kind, KINDS, f"Write {FORMS}.")
    if kind != "tool" and not value.strip():
        raise UsageError(f"The outcome {kind!r} needs a value after its colon. Write {FORMS}.")
    return KINDS[kind](value)


def typed_outcome(spec: str, redact: Redactor | None = None) -> Outcome:
    """Return the outcome that a user gave, unless it holds a credential.

    It would be saved as typed, and could never be found, since replies are redacted first.
    """
    redact, (kind, _, value) = redact or Redactor(), spec.partition(":")
    if redact.finds(value, pattern=kind.strip().lower() == "regex"):
        raise UsageError(
            "What you ask vr to look for holds a credential. Each one in a reply becomes "
            f"{MARK} before it is read or saved, so look for {MARK}, or for the words beside it."
        )
    return parse_outcome(spec)


def steady_outcome(outcome: Outcome, reply: Message, samples: Sequence[Message]) -> Outcome:
    """Return `tool` with the arguments of `reply` that repeat in `samples` of the same request.

    Any other outcome is returned as it is.
    """
    if outcome.spec != "tool":
        return outcome
    return _tool(",".join(calls.steady_arguments(reply, samples)))


def _choice(value: str) -> Outcome:
    options = tuple(each.strip() for each in re.split("[,\uff0c]", value) if each.strip())
    if len({option.casefold() for option in options}) < max(2, len(options)):
        raise UsageError("A choice needs two or more different words, as in choice:GO,STOP.")
    return Outcome(f"choice:{','.join(options)}", Choices(options).read, options=options)


def _read_claim(claim: str, text: str, answer: str = "") -> str | None:
    # Its patterns take milliseconds to compile, and most commands read no claim.
    from vrcli.reading.claims import makes

    made = makes(claim, text, answer)
    return None if made is None else PRESENT if made else ABSENT


def _claim(value: str) -> Outcome:
    claim = " ".join(value.split())
    return Outcome(f"claim:{claim}", partial(_read_claim, claim), claim=claim)


def _about(value: str) -> Outcome:
    about = " ".join(value.split())
    return Outcome(f"about:{about}", about=about)


def _call(value: str) -> Outcome:
    name, _, given = value.strip().partition("(")
    if not (name and given.endswith(")")):
        raise UsageError("A call needs a tool and what it is given, as in call:search(old maps).")
    return Outcome(f"call:{value.strip()}", call=value.strip())


def _tool(value: str) -> Outcome:
    arguments = calls.listed(value)
    return Outcome(f"tool:{','.join(arguments)}" if arguments else "tool", arguments=arguments)


KINDS: dict[str, Callable[[str], Outcome]] = {
    "choice": _choice,
    "claim": _claim,
    "regex": lambda value: Outcome(f"regex:{value}", _matcher(value)),
    "contains": lambda value: Outcome(f"contains:{value}", partial(_contains, value)),
    "about": _about,
    "json": lambda value: Outcome(f"json:{value.strip()}", partial(_field, value.strip())),
    "tool": _tool,
    "call": _call,
}
"""Every kind of measure, by the word before the colon."""


def _matcher(source: str) -> Callable[[str], str | None]:
    # Unlike `re` it can be stopped, and the pattern may come from a stranger's recording.
    import regex

    try:
        re.compile(source)
        # Compiling unrolls counted repeats, which no timeout covers.
        if math.prod(int(n) or 1 for n in re.findall(r"\{(\d+)", source)) > MOST_REPEATS:
            raise UsageError("The outcome's pattern has too many counted repeats. Use + or *.")
        pattern = regex.compile(source, regex.MULTILINE)
    except (re.error, regex.error, RecursionError, OverflowError, ValueError) as error:
        raise UsageError(f"The outcome's pattern is not valid: {error}. Correct it.") from None

    def matched(text: str) -> str | None:
        try:
            matches = list(pattern.finditer(text, timeout=PATTERN_SECONDS))
        except TimeoutError:
            raise UsageError(
                f"The outcome's pattern took over {PATTERN_SECONDS:g} seconds on one reply. "
                "Give a simpler one with --outcome."
            ) from None
        found = {", ".join(filter(None, match.groups())) or match[0] for match in matches} - {""}
        return None if len(found) > 1 else next(iter(found), UNDECIDED)

    return matched


def _contains(wanted: str, text: str) -> str:
    def plain(each: str) -> str:
        return " ".join(each.casefold().split())

    return PRESENT if plain(wanted) in plain(text) else ABSENT


def _field(path: str, text: str) -> str | None:
    starts = list(_JSON_START.finditer(text))
    # A flat `[1]` is a citation, unless it has a line to itself and there is no other JSON.
    opening = next((each for each in starts if not each[1]), None) or next(
        (each for each in starts if text[each.end() : each.end() + 1] in "\r\n"), None
    )
    if not opening:
        return UNDECIDED
    try:
        document, end = json.JSONDecoder(parse_float=number).raw_decode(text, opening.start())
    except (ValueError, RecursionError):
        return None
    if "{" in text[end:]:
        return None
    value = value_at(document, path)
    return UNDECIDED if value is ... else show(value)
