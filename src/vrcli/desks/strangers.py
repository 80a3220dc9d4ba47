"""Signs that a message is about someone whom the desk does not know, in any letter case.

There is no list of all names, so a name is a word that stands where one would, and is not an
everyday word. A wrong guess costs a question; a missed one sends the wrong person's records.
"""

import re
from collections.abc import Iterator

from vrcli.desks.desk import Subject

_LEADS = """
    a an the this that these those my your his her their our its it me him them us i you he she
    we they if whether why how what when where which who in on at to for from with about again
    are were
"""
_EVERYDAY = """
    is was be been being am do does did done has have had can could may might must shall should
    will would cannot not no yes yeah nope ok okay oh hm hmm hi hello hey thanks thank please
    sorry sure right fine good great well so and or but because as than then now also still just
    only even ever never always already yet too very more most less much many any all some each
    both either neither none one two other another else same such there here of by off out up down
    over under after before since until while within without against into per like instead
    anyone someone everyone nobody anything something everything nothing whose whom however
    maybe perhaps though although unless otherwise anyway given today tomorrow yesterday tonight
    monday tuesday wednesday thursday friday saturday sunday day week month year time date next
    last first latest new old later earlier late long soon back once twice half full part partial
    get got give gave go went gone come came take took make made keep kept let put say said tell
    told ask want need know knew think thought see saw seem look show find found try use pay paid
    buy bought sell sold send sent bring brought wear wore worn break broke broken lose lost leave
    left mean meant feel felt hear heard write wrote read call claim check help open close wait
    explain summarise summarize suppose assume imagine confirm continue repeat answer reply
    approve decline deny reject accept allow apply qualify deserve receive return request cancel
    complain insist contact offer issue review list draft owe due eligible able happy unhappy
    angry upset aware wrong true false free safe late loyal valid ready really
    refund order policy account customer client user person people manager item product goods
    price cost fee tax money cash credit card store shop receipt invoice exchange repair damage
    delivery warranty discount voucher coupon postage parcel package box size history record
    detail status reason rule case ticket email phone address number name amount total balance
    purchase charge evidence source proof fraud support service quality window limit question
"""
_ORDINARY = frozenset((_LEADS + _EVERYDAY).split())
_ENDING = re.compile(r"\w{4,}(?:ed|ing|ly|tion|ment|able|ible|ness)$")

_WORD = r"(?<![\w'\u2019-])([^\W\d_]{2,40}+)(?![\w-]|['\u2019](?!s\b))"
_DOES = (
    "wants?|needs?|asks|asked|says|said|claims|called|wrote|emailed|bought|ordered|returned|paid"
    "|requested|complained|would like|(?:is|was) (?:due|owed|asking|eligible|entitled)"
)
_GETS = "due|owed|eligible|entitled|get|have|want|qualify|deserve|receive|paid|be refunded"
_PLACES = [
    rf"(?i){_WORD} (?:{_DOES})\b",
    rf"(?i)\b(?:is|was|does|did|has|can|could|should|will|would) {_WORD}(?: \w+)? (?:{_GETS})\b",
    rf"(?i)(?:\b(?:(?:what|how) about|refund(?: for| to)?|switch to)|^and|^now) {_WORD}"
    r"(?: \w+)?(?:[?.!,]|$)",
    rf"(?i){_WORD}['\u2019]s\b",
    rf"(?i)\b(?:mrs?|ms|miss|dr|named|called)\.? {_WORD}",
    # A sentence's first word has a capital anyway, so what follows must tell it from a verb.
    rf"(?:^|[.?!] )(?=[^\W\da-z_]){_WORD}(?! (?:{'|'.join(_LEADS.split())})\b)",
]


def names_a_stranger(spec: Subject, question: str) -> bool:
    question = " ".join(question.split())
    spellings = [
        re.findall(r"[^\W\d_]+|\d+", name.casefold())
        for known, others in spec.known.items()
        for name in (known, *others)
    ]
    own = {word for words in spellings for word in words} | {spec.kind.casefold()}
    ids = {tuple(words) for words in spellings if len(words) == 2 and words[1].isdigit()}
    prefixes = {prefix for prefix, _ in ids}
    numbered = re.findall(r"(?<![\w'\u2019])([^\W\d_]+)[-_ #]?(\d+)\b", question.casefold())
    if any(each[0] in prefixes and each not in ids for each in numbered):
        return True
    found = (match[1] for place in _PLACES for match in re.finditer(place, question))
    words = (word.casefold() for word in (*found, *_beside(spec, question)))
    return any(word not in own and not _ordinary(word) for word in words)


def _beside(spec: Subject, question: str) -> Iterator[str]:
    """The word that would complete half a known name: `sam jones`, or `ann rivers`."""
    names = [words for known in spec.known if len(words := known.casefold().split()) > 1]
    firsts, lasts = {words[0] for words in names}, {words[-1] for words in names}
    for pair in re.finditer(rf"{_WORD}(?= {_WORD})", question):
        if pair[1].casefold() in firsts:
            yield pair[2]
        if pair[2].casefold() in lasts:
            yield pair[1]


def _ordinary(word: str) -> bool:
    stems = {word, *(word.removesuffix(ending) for ending in ("s", "es", "d", "ed", "ing"))}
    return not _ORDINARY.isdisjoint(stems) or bool(_ENDING.match(word))
