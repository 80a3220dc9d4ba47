"""A place as someone wrote it: its name, its regions, and the spellings that mean the same."""

import re
from dataclasses import dataclass

from vrcli.desks.sources.base import Unavailable
from vrcli.services.text import fold


def _table(entries: str) -> dict[str, str]:
    return dict(entry.split(maxsplit=1) for entry in entries.split(","))


STATES = _table(
    "al alabama, ak alaska, az arizona, ar arkansas, ca california, co colorado, ct connecticut,"
    "de delaware, dc district of columbia, fl florida, ga georgia, hi hawaii, id idaho,"
    "il illinois, in indiana, ia iowa, ks kansas, ky kentucky, la louisiana, me maine,"
    "md maryland, ma massachusetts, mi michigan, mn minnesota, ms mississippi, mo missouri,"
    "mt montana, ne nebraska, nv nevada, nh new hampshire, nj new jersey, nm new mexico,"
    "ny new york, nc north carolina, nd north dakota, oh ohio, ok oklahoma, or oregon,"
    "pa pennsylvania, ri rhode island, sc south carolina, sd south dakota, tn tennessee,"
    "tx texas, ut utah, vt vermont, va virginia, wa washington, wv west virginia, wi wisconsin,"
    "wy wyoming"
)
_REGIONS = STATES | _table(
    "us united states, usa united states, america united states, uk united kingdom,"
    "britain united kingdom, uae united arab emirates, calif california, bc british columbia,"
    "ab alberta, on ontario, qc quebec, nsw new south wales"
)
_SHORT = {"mt": "Mount", "mtn": "Mountain", "ft": "Fort", "pk": "Peak"}
_EXTRA = re.compile(
    r" (?:(?:loop |summit |hiking )?trail(?:head)?|hike|loop|summit"
    r"|(?:national|state|regional|county|provincial) (?:park|preserve|forest))$",
    re.IGNORECASE,
)
_TRAILING_STATE = re.compile(
    rf"(?:(\S+ .*\w)(?<! of)(?<! west) ((?i:{'|'.join(STATES.values())}))"
    rf"|(.+) ({'|'.join(STATES).upper()}|USA?|UK))"
)


@dataclass(frozen=True)
class PlaceName:
    """A place's name, and the regions that tell it from its namesakes."""

    name: str
    regions: tuple[str, ...] = ()
    """Folded, narrowest first."""

    def __str__(self) -> str:
        return ", ".join([self.name, *(region.title() for region in self.regions)])

    @property
    def key(self) -> str:
        return name_key(self.name)

    @property
    def core(self) -> "PlaceName":
        """Without "Trail" or "State Park", unless one word would remain: Mist is another place."""
        name = _EXTRA.sub("", self.name)
        return PlaceName(name, self.regions) if " " in name else self

    def names(self, found: str) -> bool:
        """Whether a service's name is this one, give or take "National Park" or a region."""
        name = re.split(r",| \(", found)[0]
        return self.key in (name_key(name), name_key(_EXTRA.sub("", name)))

    def resembles(self, found: str) -> bool:
        """Whether one could be a slip for the other, or short for it, as Mount Tam is."""
        from difflib import SequenceMatcher

        short, long = sorted([self.key, name_key(found)], key=len)
        cut_short = long.startswith(short) and short.count(" ") == long.count(" ") > 0
        return cut_short or SequenceMatcher(None, short, long).ratio() >= 0.9


def parse_place(text: str) -> PlaceName:
    """Tell the name from the regions in "Portland OR" or "Hollywood in California"."""
    name, *regions = (part.strip() for part in re.split(r"[,()]| in | near ", text))
    if match := _TRAILING_STATE.fullmatch(name):
        name, state = filter(None, match.groups())
        regions.insert(0, state)
    if not fold(name):
        raise Unavailable(f"{text!r} does not start with the name of a place")
    return PlaceName(_spell_out(name), tuple(filter(None, map(fold, regions))))


def name_key(name: str) -> str:
    """One spelling for "Mt. St Helens" and "Mount Saint Helens"."""
    return re.sub(r"\bsaint\b", "st", fold(_spell_out(name))).removeprefix("the ")


def region_key(region: str) -> str:
    """One spelling for CA and California, or for Marin and Marin County."""
    key = re.sub(r"^(?:the|county) | (?:county|state|of america)$", "", fold(region))
    return _REGIONS.get(key, key)


def _spell_out(name: str) -> str:
    return re.sub(r"(?i)\b(mtn?|ft|pk)\b\.? ?", lambda m: f"{_SHORT[m[1].lower()]} ", name).strip()
