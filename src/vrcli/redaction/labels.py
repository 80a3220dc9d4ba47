"""Secrets that are known by their label, as in `"token": …`, `PASSWORD=…` or a header."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from vrcli.redaction.forms import Span, is_reference

Kind = Literal["password", "key", "token", "header", "doubtful"]
"""How much a label says: a password may be anything, and a doubtful value must look random."""

_KINDS: dict[Kind, str] = {
    "password": r"(?:password|passwd|passphrase|.pwd|(?:db|smtp|mail|ftp|sql|redis|admin)pass)$",
    "key": r"(?:.secret|(?:api|access|auth|refresh|session|bot|private)token"
    r"|(?:api|secret|access|private|auth|signing|encryption|subscription|master|account)key)$",
    "token": r"(?:secret|credentials?|token|^pwd)$",
    "header": r"^(?:x.*|proxy|http|basic|set)?(?:authorization|authentication|auth|cookies?)$",
    "doubtful": r"(?:authorization|authentication|auth|cookies?|pass)$",
}
_NO_SECRET = (
    r"(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|delta|resume|scroll"
    r"|idempotency|max|stop|eos|bos|pad|unk|first|last|per)(?:token|key)$|^oldpwd$|publi\w+key$"
)
_CUE = re.compile(
    r"key|token|secret|credentials?|pass(?:word|wd|phrase)?|pwd|auth(?:orization|entication)?"
    r"|cookies?"
)
# The other patterns are compiled on first use, since most commands meet no label.
_JOIN = (
    r"""(?P<closed>\\*+["'])?"""
    r"""(?:(?:\]|\*\*|`)?[ \t]{0,40}+(?P<sign>=>|:=|[:=])(?:\*\*(?= ))?"""
    r"""|,?\s*+(?:\\*+["'])?value(?:\\*+["'])?\s*+[:=]|(?P<tag>>)|(?P<gap> is:? | (?!-)))"""
    r"""[ \t]{0,40}+(?P<quote>\\*+["'`])?"""
)
_NAME_BACKWARDS = r"(?:[nrt]\\)?+(?:(?![nrt]\\)[\w-])*"
_QUOTE = r"""(?<!\\)(\\*+)(["'`\n])"""
_BARE = r"""(?![\[{|>=])(?:(?![;&,]\w{1,40}(?: \w{1,20})?=)[^\s"'\\<`])++"""
_PAIR = r"""[\w-]++=(?:\\*+"[^"\\\n]*+\\*+"(?=[,;\s]|\\*+"|$)|[^\s"'\\,;]*+)"""
_HEADER = rf"(?:[A-Za-z][\w-]{{0,30}}+ )?(?:{_PAIR}(?:[,;] ?{_PAIR})*+|{_BARE})"
_SCHEME = r"(?i:bearer|basic|token|digest|apikey|negotiate|ntlm) \S{8,}$"
_CODE = r"[\w.]+[(\[](?:$|\)|\w+\)?$)|(?:self|this|os|process|settings|config|args)\.[\w.]+,?$"
_KEYWORDS = r"(?i:true|false|null|none|nil|undefined|str|string|required|optional|password)"
"""What JSON, types and schemas put in a value's place."""
_PLAIN_PART = r"[A-Z]?[a-z]{0,15}|[A-Z]{1,15}|\d{1,12}"
_LONGEST = 8000
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


@lru_cache(maxsize=1024)
def kind_of(name: str) -> Kind | None:
    """What sort of secret a field of this name holds, if any."""
    plain = re.sub(r"[\W_]", "", name[-60:]).lower()
    if re.search(_NO_SECRET, plain):
        return None
    kind = next((kind for kind, ending in _KINDS.items() if re.search(ending, plain)), None)
    if name.isupper() and "_" in name:  # an environment variable
        if name.endswith("_PASS"):
            return "password"
        return "key" if kind == "token" else kind or ("doubtful" if name[-4:] == "_KEY" else None)
    return kind


def is_secret(kind: Kind, value: str) -> bool:
    """Whether this whole value, under a label of this kind, is a secret and not evidence."""
    words = value.split()
    if not words or is_reference(value) or re.fullmatch(_KEYWORDS, value):
        return False
    if kind == "password":
        # A passphrase has no word as short as those of "must be 8 characters".
        plain = all(re.fullmatch(r"[^\W_]+(?:'\w+)?[.,!]?", word) for word in words)
        return not (len(words) > 1 and plain and min(map(len, words)) <= 2)
    if re.match(_SCHEME, value):
        return True
    if kind == "header":
        return any(map(_opaque, words[:2]))
    if len(words) > 1 or (value.startswith(("/", "~/", "./")) and not _opaque(value, 24)):
        return False
    if kind == "key":
        return len(value) >= 8 and not value.startswith(("http:", "https:"))
    return _opaque(value, 20 if kind == "doubtful" else 8)


def labelled(text: str) -> Iterator[tuple[Span, str]]:
    """Where `text` has a labelled secret, each with the quote that JSON would need around a mark.

    Only the value goes, so JSON stays JSON, however deeply it is quoted.
    """
    lower, done = text.lower(), 0
    if len(lower) != len(text):
        lower = text.translate(_ASCII_LOWER)
    for cue in _CUE.finditer(lower):
        if cue.start() < done or not (join := re.compile(_JOIN).match(text, cue.end())):
            continue
        before = re.match(_NAME_BACKWARDS, text[max(0, cue.start() - 40) : cue.start()][::-1])
        name = text[cue.start() - len(before[0] if before else "") : cue.end()]
        name = re.sub(r"^\\[nrt]", "", name)
        if (kind := kind_of(name)) and (value := _value(text, name, join, kind)):
            done = join.end() + len(value)
            yield (join.end(), done), "" if join["quote"] else join["closed"] or ""


def _value(text: str, name: str, join: re.Match[str], kind: Kind) -> str:
    """The secret after a label, or nothing where prose, code or a reference follows."""
    start, quote = join.end(), join["quote"]
    if name in ("PWD", "pwd") and text[start : start + 1] == "/":
        return ""
    if quote and not join["closed"] and text[start : start + 1] in ",:}])":
        return ""  # The quote closed a string that ends with the label: "Your password: ".
    if join["gap"] and (join["closed"] or not (name.startswith("--") or "is" in join["gap"])):
        return ""
    value = _quoted(text, start, quote) if quote else None
    whole = value is not None
    if value is None:
        pattern = re.compile(_HEADER if kind in ("header", "doubtful") else _BARE)
        found = pattern.match(text, start, start + _LONGEST)
        value = found[0] if found else ""
        if _opaque(first := value.partition(" ")[0]) and "=" not in value:
            value = first  # It is no scheme, so what follows is no part of it.
        if join["closed"] and not quote:
            value = re.split(r"[,}\]]", value)[0]
        if is_reference(value) or re.match(_CODE, value):
            return ""
        value = value.rstrip(".,;)}]")
        after = text[start + len(value) : start + len(value) + 2]
        if join["tag"] and after != "</":
            return ""
        ends = after[:1] in '\r\n\\"' and not join["gap"]
        whole = ends or join["sign"] == "=" or bool(join["closed"] or join["tag"])
        # In code, `api_key=api_key` passes a variable.
        if kind == "key" and not name.isupper() and re.fullmatch(r"[A-Za-z_.]+", value):
            kind = "token"
    if not whole and kind in ("password", "key"):
        # In running text, only what is no word can be the secret itself.
        return value if _opaque(value, 6 if kind == "password" else 8) else ""
    return value if is_secret(kind, value) else ""


def _quoted(text: str, start: int, opening: str) -> str | None:
    """Up to the quote that is escaped as deeply as the opening one."""
    depth = len(opening) - 1
    for quote in re.compile(_QUOTE).finditer(text, start, start + _LONGEST):
        closes_outer = quote[2] == '"' and opening[-1] != '"' and not quote[1]
        if closes_outer and text[quote.end() : quote.end() + 1] in ",:}]":
            break
        if quote[2] == "\n" or (quote[2] == opening[-1] and len(quote[1]) < depth):
            break
        if quote[2] == opening[-1] and len(quote[1]) % (2 * depth + 2) == depth:
            return text[start : quote.end() - len(opening)]
    return None


def _opaque(word: str, least: int = 8) -> bool:
    """Unlike any word, name, number, date or reference such as `PA-88231`."""
    if len(word) < least or not word.isascii() or word.startswith(("http:", "https:")):
        return False
    parts = re.split(r"[-_./']", word.strip(".,;:!?()*"))
    return bool(re.search("[A-Za-z]", word)) and not all(
        re.fullmatch(_PLAIN_PART, p) for p in parts
    )
