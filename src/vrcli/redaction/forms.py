"""Secrets that are known by their form: vendors' tokens, private keys, URLs and commands."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import ascii_letters, digits
from typing import NamedTuple

Span = tuple[int, int]


class Form(NamedTuple):
    """A vendor's token: its prefix, and the length and punctuation of what follows."""

    prefix: str
    least: int
    most: int
    marks: str


# Gateways issue keys of any length with the providers' prefixes.
_ANY_LENGTH = ["sk-", "sk_", "rk_", "xai-", "gsk_", "pplx-", "tvly-", "hf_", "github_pat_"]
_ANY_LENGTH += ["whsec_", "ya29.", "GOCSPX-", "pypi-", *(f"xox{kind}-" for kind in "abps")]
_LONGEST = 4000
# In JSON and URLs, a word may follow an escape.
_START = r"(?:(?<![\w+-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_CANDIDATE = rf"(?a){_START}[\w$](?=[\w.~+/=:-]{{15}})"
_IN_TOKENS = f"{ascii_letters}{digits}_$.~+/=:-".encode()
_SHAPE = bytes.maketrans(_IN_TOKENS, b"x" * len(_IN_TOKENS))
_LONG_RUN = re.compile(b"x" * 16 + b"x*")
_WORDS = r"(?:(?:[A-Z]?[a-z]{1,14}+|[A-Z]{1,14}+)?+\d{0,8}+(?:[\W_]++|$))*+"
_REFERENCE = (
    r"(?i)\$[{(]|\$[A-Z_]+$|\{\{|\{\w*\}$|%s$|%\(?\w+[%)]s?$|<.*>$|\*[*\s\\nr]*$|\[redacted"
)
_QUOTED = r"""(?:\\*+["'])?"""
_VALUE = r"""[^\s"'\\`]"""
_COMMAND = r"(?:(?!\\n)[^\n|;]|(?<=\\)\n|(?<=\\\\)\\n){0,500}?\s"
"""The rest of a command, over any continued lines."""
PRIVATE_KEY = (
    r"(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[\w\s+/=:,.\\]|-(?!----))*+-----END [A-Z0-9 ]{1,50}-----"
    r"|(?:(?:\s|\\++[nr])++[A-Za-z0-9+/=]{16,}+)++))"
)

# Each pattern is tried only on text that holds its cue, and its last group is the secret.
_PATTERNS = (
    ("private key", PRIVATE_KEY),
    (".eyj", rf"{_START}(eyJ[\w-]{{8,}}+\.eyJ[\w-]++\.[\w-]+)"),
    (
        "@",
        r""":\\*/\\*/[^\s/:@"]{0,100}:(?!\d+[/?#,;)\]'|])"""
        r"""([^\s@"\\]{1,200}(?:@[^\s@"'\\/?,;]{1,100}){0,5})@""",
    ),
    ("@", r"://([A-Za-z0-9]{32,200})@"),
    ("@tcp(", rf"\w:({_VALUE}{{1,200}})@tcp\("),
    ("jdbc:oracle", rf"jdbc:oracle:\w+:\w+/({_VALUE}{{1,200}})@"),
    ("hooks.slack", r"hooks\.slack(?:-gov)?\.com\\*/[a-z]+\\*/((?:[\w-]|\\*/){20,}+)"),
    ("discord", r"discord(?:app)?\.com/api/(?:v\d+/)?webhooks/\d+/([\w-]{20,})"),
    ("webhook", r"\.office\.com/webhook(?:b2)?/([\w@/-]{20,})"),
    ("hooks.zapier", r"hooks\.zapier\.com/hooks/catch/(\d+/\w+)"),
    (":aa", r"(?<!\d)\d{8,10}:(AA[\w-]{33})"),
    ("q~", r"(?<![\w.~-])([\w.~]{3}\dQ~[\w.~-]{31,34})(?![\w.~-])"),
    ("bearer ", r"(?i:bearer) (?![\d.]+(?![\w-]))(?=[\w.~+/=-]{0,80}\d)([\w.~+/=!@#$%^*-]{8,})"),
    (
        "=",
        r"[?&](?i:key|sig|signature|x-(?:amz|goog)-signature)="
        r"(?![\d.]+(?![\w-])|[A-Z]+-\d+\b)(?=[\w.~+/=%-]{0,80}\d)([\w.~+/=%-]{8,})",
    ),
    (
        "curl",
        rf"curl\b{_COMMAND}(?:-[A-Za-z]{{0,5}}[uU] *|--(?:proxy-)?user[ =]+)"
        rf"""(?:\\*+["'][^\s:"']{{0,200}}:([^\n"'\\]+)|[^\s:"']{{0,200}}:{_QUOTED}({_VALUE}+)"""
        rf"|{_QUOTED}({_VALUE}{{16,}}):)",
    ),
    ("mysql", rf"mysql\w{{0,8}}{_COMMAND}-p{_QUOTED}({_VALUE}+)"),
    ("sshpass", rf"sshpass +-p *{_QUOTED}({_VALUE}+)"),
    ("docker login", rf"docker login\b{_COMMAND}-p +{_QUOTED}({_VALUE}+)"),
    ("redis-cli", rf"redis-cli\b{_COMMAND}-a +{_QUOTED}({_VALUE}+)"),
    (
        "password ",
        r"(?i:\bpassword) E?'((?:[^\s'\"\\]|''){1,200})'(?=\s*(?:;|[A-Z]{2}|$)|\\*[\"n])",
    ),
    (
        "identified ",
        r"(?i:\b(?:(?:create|alter) user|grant) [^;]{1,200}?identified (?:with \w+ )?by) "
        r"""(?:'|\\*+"(?![,:}\]]))([^\n"'\\]{1,200})""",
    ),
    ("machine ", rf"machine \S{{1,200}}\s+login \S{{1,200}}\s+password +({_VALUE}+)"),
)


def formed(text: str) -> Iterator[Span]:
    """Where `text` has a secret whose own form, or place in a URL or command, gives it away."""
    yield from _tokens(text)
    lower = text.lower()
    for cue, pattern in _PATTERNS:
        if cue in lower:
            for match in re.finditer(pattern, text):
                if match.lastindex and not is_reference(match[match.lastindex]):
                    yield match.span(match.lastindex)


def is_reference(value: str) -> bool:
    """Whether this only stands for a secret, as `${TOKEN}`, `<key>` and `[redacted]` do."""
    return bool(re.match(_REFERENCE, value))


def _tokens(text: str) -> Iterator[Span]:
    done = 0
    for start in _candidates(text):
        for form in _forms().get(text[start : start + 2], ()):
            if start >= done and text.startswith(form.prefix, start):
                end = _token_end(text, start, form)
                if end:
                    done = end
                    yield start, end


def _candidates(text: str) -> Iterator[int]:
    """Where a token could start. Prose has few long runs, and bytes find them many times faster."""
    shape = text.encode("ascii", "replace").translate(_SHAPE)
    for run in _LONG_RUN.finditer(shape):
        yield from (each.start() for each in re.compile(_CANDIDATE).finditer(text, *run.span()))


def _token_end(text: str, start: int, form: Form) -> int | None:
    # With no punctuation in its prefix, only its exact length tells a token from base64.
    bare = form.prefix.isalnum()
    marks = re.escape(form.marks if bare else form.marks + "_-")
    rest = re.compile(rf"[A-Za-z0-9{marks}]{{0,{_LONGEST}}}").match(text, start + len(form.prefix))
    body = rest[0].rstrip(".:") if rest else ""
    end = start + len(form.prefix) + len(body)
    encoded = text[start - 1 : start] == "/" or text[end : end + 1] in ("+", "/", "_", "-")
    if bare and (encoded or len(body) > form.most):
        return None
    if not rest or len(rest[0]) < form.least:
        return None
    return None if re.fullmatch(_WORDS, body) else end


@cache
def _forms() -> dict[str, list[Form]]:
    """By their first two characters."""
    forms = [Form(prefix, 16, _LONGEST, "") for prefix in _ANY_LENGTH]
    for row in Path(__file__).with_name("forms.tsv").read_text("ascii").splitlines()[1:]:
        prefix, least, most, *marks = row.split("\t")
        forms.append(Form(prefix, int(least), int(most), "".join(marks)))
    found = defaultdict(list)
    for form in sorted(forms, key=lambda form: -len(form.prefix)):
        found[form.prefix[:2]].append(form)
    return found
