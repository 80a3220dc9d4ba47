"""Secrets that are known by their label, as in `"token": …`, a sentence or a table's column."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Literal

from vrcli.redaction.forms import Span, is_reference

Kind = Literal["password", "key", "token", "header", "doubtful"]
"""How much a label says: a password may be anything, and a doubtful value must look random."""

_PASSWORDS = (
    *("passwort", "kennwort", "mot de passe", "contraseña", "contrasena", "palavra-passe", "senha"),
    *("wachtwoord", "lösenord", "passord", "adgangskode", "salasana", "hasło", "heslo", "jelszó"),
    *("şifre", "kata sandi", "mật khẩu", "пароль", "كلمة المرور", "סיסמה", "पासवर्ड", "รหัสผ่าน"),
    *("密码", "密碼", "口令", "パスワード", "비밀번호", "κωδικός πρόσβασης", "συνθηματικό"),
)
_KEYS = (
    *("schlüssel", "clé api", "clé d'api", "clave", "chave", "chiave", "sleutel", "klucz"),
    *("parola", "ключ", "токен", "密钥", "金鑰", "令牌", "apiキー", "トークン", "api 키", "토큰"),
)
"""These labels have other meanings too, so only a value that is no word goes."""
_ABROAD: dict[str, Kind] = {
    label: "password" if label in _PASSWORDS else "token" for label in (*_PASSWORDS, *_KEYS)
}
_WRITTEN = {
    written.lower(): label
    for label in _ABROAD
    for written in (label, json.dumps(label)[1:-1], json.dumps(label.capitalize())[1:-1])
}
_KINDS: dict[Kind, str] = {
    "password": r"(?:password|passwd|passphrase|passcode|.pwd"
    r"|(?:db|smtp|mail|ftp|sql|redis|admin)pass)$",
    "key": r"(?:.secret|(?:api|access|auth|refresh|session|bot|private)token"
    r"|(?:api|secret|access|private|auth|signing|encryption|subscription|master|account"
    r"|licen[cs]e)key)$",
    "token": r"(?:secret|credentials?|token|^pwd)$",
    "header": r"^(?:x.*|proxy|http|basic|set)?(?:authorization|authentication|auth|cookies?)$",
    "doubtful": r"(?:authorization|authentication|auth|cookies?|pass)$",
}
_NO_SECRET = (
    r"(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|delta|resume|scroll"
    r"|idempotency|max|stop|eos|bos|pad|unk|first|last|per)(?:token|key)$|^oldpwd$|publi\w+key$"
)
_CUE = (
    r"keys?|token|secrets?|credentials?|pass(?:words?|wd|phrase|code)?|pwd|cookies?"
    r"|auth(?:orization|entication)?"
)
# The patterns are compiled on first use, since most commands meet no label.
_JOIN = (
    r"""(?P<closed>\\*+["'])?"""
    r"""(?:(?:\]|\*\*|`)?[ \t]{0,40}+(?P<sign>=>|:=|[:=\uff1a])(?:\*\*(?= ))?"""
    r"""|,?\s*+(?:\\*+["'])?value(?:\\*+["'])?\s*+[:=]|(?P<tag>>)|(?P<gap> is:? | (?!-)))"""
    r"""[ \t]{0,40}+(?P<quote>\\*+["'`])?"""
)
_NAME_BACKWARDS = r"(?:[nrt]\\)?+(?:(?![nrt]\\)[\w-])*"
_ESCAPE = r'\\+([nrt"])|\\+u([0-9a-fA-F]{4})'
_STOP = r'[.!?](?=[\s\0]|$)|\u3002|"[,:}\]]|$'
"""The end of a sentence, of a string in JSON, or of a line."""
_WORD = r"[!#-&(-+\--:?-\[\]-_a-z~]+"
_TO_NEXT_LINE = r"(?:[\0\r]*\n[\s\0]{0,40}(?:```\w*|[-=]{3,}(?=[\s\0]))?){1,3}"
_ROW = r'\n((?:(?!"[,}\]][\s\0]*(?:"\w+\0*":|$)|</)[^\n]){1,2000})'
_NEXT_ROW = r"""[\])](?<=["'\w].)(?:,[ \0]*(?:"\w+\0*": ?\[)?[\[(](?=[\0"'\d])|\])"""
"""Where one row ends, in a table that is written as lists or tuples."""
_NOTE = r" \([\w ]{1,20}\)"
"""As in `Password (prod)`."""
_MEANT = {"n": "\n", "r": "\r", "t": "\t", '"': '"'}
_LEAD_IN = r"""(?:[:=\uff1a'"`\n]| is)[\s\0*]*$"""
_ADDRESS_OR_CODE = r"[\w+.-]+(?::/|@[\w-]+\.|=)|[/~.]|[\w.]+[(\[]|.*[\[\]]|0x"
_PRODUCT = r"(?:\d?(?:[A-Za-z]{0,2}[a-z]{2,}+|[A-Z]++)?+\d*+(?:[A-Z]?[a-z]{3,}+)?+(?:[-_./]|!?$))++"
"""As `Office365` or `AES256-GCM`."""
_NEARBY = 8
"""How many words may stand between a label and its value."""
_QUOTE = r"""(?<!\\)(\\*+)(["'`\n])"""
_BARE = r"""(?![\[{|>=])(?:(?![;&,]\w{1,40}(?: \w{1,20})?=)[^\s"'\\<`])++"""
_PAIR = r"""[\w-]++=(?:\\*+"[^"\\\n]*+\\*+"(?=[,;\s]|\\*+"|$)|[^\s"'\\,;]*+)"""
_HEADER = rf"(?:[A-Za-z][\w-]{{0,30}}+ )?(?:{_PAIR}(?:[,;] ?{_PAIR})*+|{_BARE})"
_SCHEME = r"(?i:bearer|basic|token|digest|apikey|negotiate|ntlm) \S{8,}$"
_CODE = (
    r"[\w.]+[(\[](?:$|\)|\w+\)?$)|(?:[A-Z]?[a-z]{2,}+\d{0,3}|[A-Z]{2,}+|[_.])++[(\[]"
    r"|(?:self|this|os|process|settings|config|args)\.[\w.]+,?$"
)
_KEYWORDS = r"(?i:true|false|null|none|nil|undefined|str|string|required|optional|password)"
"""What JSON, types and schemas put in a value's place."""
_PLAIN_PART = r"[A-Z]?[a-z]{0,15}|[A-Z]{1,15}|\d{1,12}"
_LONGEST = 8000
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


@lru_cache(maxsize=1024)
def kind_of(name: str) -> Kind | None:
    """What sort of secret a field of this name holds, if any."""
    if abroad := next((_ABROAD[each] for each in _ABROAD if name.lower().endswith(each)), None):
        return abroad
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
    if kind == "doubtful" or value.isalpha():
        return _opaque(value, 20 if kind == "doubtful" else 8) and not _is_name(value)
    return _opaque(value)


def labelled(text: str) -> Iterator[tuple[Span, str]]:
    """Where `text` has a labelled secret, each with the quote that JSON would need around a mark.

    Only the value goes, so JSON stays JSON, however deeply it is quoted.
    """
    done, plain = 0, ""
    if "\xa0" in text or "\\u00a0" in text:
        text = re.sub(r"\xa0|(?<!\\)\\++u00a0", lambda space: " " * len(space[0]), text)
    for cue in _cues(text):
        start, end = cue.span()
        if start < done or not (label := _label(text, cue)):
            continue
        name, kind = label
        join = re.compile(_JOIN).match(text, end)
        if join and (value := _value(text, name, join, kind)):
            done = join.end() + len(value)
            yield (join.end(), done), "" if join["quote"] else join["closed"] or ""
        elif kind in ("password", "key", "token"):
            plain = plain or re.sub(_NEXT_ROW, _as_line, re.sub(_ESCAPE, _unescaped, text))
            noted = re.compile(_NOTE).match(plain, end)
            end = noted.end() if noted else end
            found = [*_in_column(plain, start, end, kind)]
            field = join and join["closed"] and join["sign"]
            # Part of a longer name, or of encoded data, says nothing of the words around it.
            if not field and not re.search(r"[a-z][A-Z]|\d", name) and text[end : end + 1] != "_":
                found += _nearby(plain, start, end, kind)
            yield from ((span, "") for span in found)


def _cues(text: str) -> Iterator[re.Match[str]]:
    """Each word that may end a label, matched in lower case."""
    lower = text.lower()
    if len(lower) != len(text):
        lower = text.translate(_ASCII_LOWER)
    shallow = _one_deep(lower)
    abroad = (
        re.escape(each).replace("\\\\", r"(?<!\\)\\++") for each in _WRITTEN if each in shallow
    )
    cues = re.finditer("|".join([*abroad, _CUE]), lower)
    return (cue for cue in cues if not "a" <= lower[cue.end() : cue.end() + 1] <= "z")


def _label(text: str, cue: re.Match[str]) -> tuple[str, Kind] | None:
    """The whole name that a cue ends, and its kind, if it labels a secret."""
    start, end = cue.span()
    before = re.match(_NAME_BACKWARDS, text[max(0, start - 40) : start][::-1])
    name = text[start - len(before[0] if before else "") : end]
    name = _WRITTEN.get(_one_deep(cue[0])) or re.sub(r"^\\[nrt]", "", name)
    # A label may be two words: "API key", "page token".
    first = re.findall(r"(?:\\[nrt])?(\w+) +$|$", text[max(0, start - 20) : start])
    # A plural heads advice as often as values, so it says no more than "token" does.
    both = first[0] + re.sub("(?i)s$", "", name)
    kind: Kind | None = kind_of(name) or ("token" if kind_of(both) else None)
    return (name, kind) if kind and not re.fullmatch(_NO_SECRET, both.lower()) else None


def _one_deep(text: str) -> str:
    return re.sub(r"\\\\+", r"\\", text) if "\\\\u" in text else text


def _unescaped(escape: re.Match[str]) -> str:
    """The character that an escape stands for, padded to the same length."""
    meant = chr(int(escape[2], 16)) if escape[2] else _MEANT[escape[1]]
    return meant.rjust(len(escape[0]), "\0")


def _as_line(between: re.Match[str]) -> str:
    return "\n\n" if between[0].endswith("]") else "\n".ljust(len(between[0]), "\0")


def _nearby(plain: str, start: int, end: int, kind: Kind) -> Iterator[Span]:
    """The secrets in a label's sentence, or on the line under it."""
    line = plain[max(0, start - 200) : start].rpartition("\n")[2]
    begins = start - len(re.split(_STOP.removesuffix("|$"), line)[-1])
    stops, words = re.compile(_STOP, re.MULTILINE), re.compile(_WORD)
    stop = next(stops.finditer(plain, end, end + 300)).start()
    rest = plain[end:stop].strip("\0\r *")
    heads = rest.endswith((":", "\uff1a", "=")) or not re.search(r"\w", rest)
    if heads and (below := re.compile(_TO_NEXT_LINE).match(plain, stop)):
        stop = next(stops.finditer(plain, below.end(), below.end() + 300)).start()
    near = [*words.finditer(plain, begins, start)][-_NEARBY:]
    for each in (*near, *islice(words.finditer(plain, end, stop), _NEARBY + 1)):
        word = each[0].rstrip(".:)]*?")
        last, word = each.start() + len(word), word.lstrip("([*:")
        first = last - len(word)
        if not 6 <= len(word) < 150 or is_reference(word) or re.match(_ADDRESS_OR_CODE, word):
            continue
        # A password may look like a product's name, so it counts only where it is set apart.
        apart = first >= end and re.search(_LEAD_IN, plain[max(end, first - 50) : first])
        # Any other value must open a line, under a label that ends one.
        placed = kind == "password" or re.fullmatch(r"\W*\n\W*", plain[end:first])
        if _is_random(word) or (apart and placed and _is_cell_secret(kind, word)):
            yield first, last


def _in_column(plain: str, start: int, end: int, kind: Kind) -> Iterator[Span]:
    """The secrets under a label that heads a column of a Markdown, CSV or aligned table."""
    above, left = ["", *plain[max(0, start - 1000) : start].rsplit("\n", 2)][-2:]
    right = plain[end : end + 2000].partition("\n")[0]
    for divider in (r"\|", r"\t", ",", ";", " {2,}"):
        if not re.match(rf"""[\0\r *"'`]*?(?:{divider}|$)""", right):
            continue
        # Columns are counted from the right, as the first line may begin with other text.
        after, width = len(_cells(right, divider)), len(_cells(f"{left}x{right}", divider))
        at, widths = end + len(right), set[int]()
        while len(_cells(above, divider)) != width and (row := re.compile(_ROW).match(plain, at)):
            widths.add(len(cells := _cells(row[1], divider)))
            if len(widths) > 1 or not max(after, 2) <= len(cells) <= width:
                break
            cell, at = row[1][slice(*cells[-after])], row.end()
            value = cell.strip("\0\r \"'`")
            if re.fullmatch(r"""[^\s\0"\\]+""", value) and _is_cell_secret(kind, value):
                first = row.start(1) + cells[-after][0] + cell.index(value)
                yield first, first + len(value)


def _cells(line: str, divider: str) -> list[Span]:
    line = line.rstrip("\0\r ")
    # A divider inside a quoted cell parts nothing.
    quoted = rf'(^|{divider})([ \0]*"[^"]*")(?={divider}|$)'
    line = re.sub(quoted, lambda cell: cell[1] + "x" * len(cell[2]), line)
    cuts = re.compile(divider).finditer(line, len(line) - len(line.lstrip(" ")))
    edges = [0, *(at for cut in cuts for at in cut.span()), len(line)]
    return list(zip(edges[::2], edges[1::2], strict=True))


def _is_cell_secret(kind: Kind, value: str) -> bool:
    """A column may also hold yes or no, dates and names, and code may look like a table."""
    if re.match(_ADDRESS_OR_CODE, value) or _is_name(value) or not is_secret(kind, value):
        return False
    return _is_random(value) or bool(re.search(r"\d", value) and _opaque(value, 6))


def _value(text: str, name: str, join: re.Match[str], kind: Kind) -> str:
    """The secret after a label, or nothing where prose, code or a reference follows."""
    if not _leads_to_value(name, join):
        return ""
    if join["quote"] and (quoted := _quoted(text, join.end(), join["quote"])) is not None:
        return quoted if is_secret(kind, quoted) else ""
    value, whole = _unquoted(text, join, kind)
    # In code, `api_key=api_key` passes a variable.
    if kind != "password" and not name.isupper() and re.fullmatch(r"[A-Za-z_.]+(\):)?", value):
        kind = "token" if kind == "key" else kind
        value = "" if _is_name(value) else value
    if not whole and kind in ("password", "key"):
        # In running text, only what is no word can be the secret itself.
        return value if _opaque(value, 6 if kind == "password" else 8) else ""
    return value if is_secret(kind, value) else ""


def _leads_to_value(name: str, join: re.Match[str]) -> bool:
    following, quote = join.string[join.end() : join.end() + 1], join["quote"]
    if name in ("PWD", "pwd") and following == "/":
        return False
    if name == "PASS" and join["sign"] == ":":
        return False  # A test runner's word for a test that passed.
    if quote and quote != join["closed"] and following in ",:}])":
        return False  # The quote closed a string that ends with the label: "Your password: ".
    return not join["gap"] or (
        not join["closed"] and (name.startswith("--") or "is" in join["gap"])
    )


def _unquoted(text: str, join: re.Match[str], kind: Kind) -> tuple[str, bool]:
    """A value that no quote ends, and whether it is a whole field and not running text."""
    start = join.end()
    pattern = re.compile(_HEADER if kind in ("header", "doubtful") else _BARE)
    found = pattern.match(text, start, start + _LONGEST)
    value = found[0] if found else ""
    if _opaque(first := value.partition(" ")[0]) and "=" not in value:
        value = first  # It is no scheme, so what follows is no part of it.
    if join["closed"] and not join["quote"]:
        value = re.split(r"[,}\]]", value)[0]
    if is_reference(value) or re.match(_CODE, value):
        return "", False
    value = value.rstrip(".,;)}]")
    after = text[start + len(value) : start + len(value) + 2]
    if join["tag"] and after != "</":
        return "", False
    ends = after[:1] in '\r\n\\"' and not join["gap"]
    return value, ends or join["sign"] == "=" or bool(join["closed"] or join["tag"])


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


def _is_random(word: str) -> bool:
    """Whether a word that is only near a label is too odd to be anything but its value."""
    if re.fullmatch(r"[0-9a-f]{32}|[0-9a-f]{48}", word):
        return True  # Commits and digests have other lengths.
    if not _opaque(word) or _is_name(word) or re.fullmatch(_PRODUCT, word):
        return False
    mixed = all(re.search(kind, word) for kind in (r"\d", "[a-z]", "[A-Z]"))
    return mixed or (
        word.isalpha() and len(re.findall("[a-z][A-Z]", word)) >= max(2, len(word) / 6)
    )


def _is_name(word: str) -> bool:
    """Whether a word is mostly syllables run together, as `TestParse_V2Header` is."""
    pieces = re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}(?![a-z])", word)
    spoken = sum(len(each) for each in pieces if each.isupper() or re.search("(?i)[aeiouy]", each))
    letters = len(re.findall(r"[A-Za-z]|\d{3,}|\d", word))
    return len(pieces) > 1 and spoken >= max(0.7 * letters, 3.4 * len(pieces))


def _opaque(word: str, least: int = 8) -> bool:
    """Unlike any word, name, number, date or reference such as `PA-88231`."""
    if len(word) < least or not word.isascii() or word.startswith(("http:", "https:")):
        return False
    parts = re.split(r"[-_./']", word.strip(".,;:!?()*"))
    return bool(re.search("[A-Za-z]", word)) and not all(
        re.fullmatch(_PLAIN_PART, p) for p in parts
    )
