"""From the name of a place to one spot on the map.

Both services answer 200 with the wrong place, so every candidate is checked by name and region,
and an article and a gazetteer entry count as one place only if their coordinates agree.
"""

import asyncio
import math
import re
import string
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import Field

from vrcli.desks.sources.base import Unavailable, Unreached
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.passages import shorten
from vrcli.services import wikipedia
from vrcli.services.hosts import GEOCODING, ServiceJson
from vrcli.services.place_names import STATES, PlaceName, region_key
from vrcli.services.text import fold, mentions, peers_of, sentences
from vrcli.services.wikipedia import Summary

T = TypeVar("T")

SAME_SPOT_KM = 30
PATIENCE = 2.0
"""Seconds to wait for the slower service once the other has an answer."""


class Locality(ServiceJson):
    """A place in Open-Meteo's gazetteer."""

    name: str
    latitude: Annotated[float, Field(ge=-90, le=90)]
    longitude: float
    country: str = ""
    country_code: str = ""
    admin1: str = ""
    admin2: str = ""
    admin3: str = ""


class _Localities(ServiceJson):
    results: list[Locality] = []


@dataclass
class Spot:
    """A point on the map, known from the gazetteer, from Wikipedia or from both."""

    latitude: float
    longitude: float
    entry: Locality | None
    article: Summary | None
    guessed: bool = False
    """Whether only the gazetteer's order put it ahead of its namesakes."""

    @property
    def label(self) -> str:
        if entry := self.entry:
            return shorten(", ".join(filter(None, [entry.name, entry.admin1, entry.country])), 120)
        assert self.article
        where = self.article.description or f"{self.latitude:.2f}, {self.longitude:.2f}"
        return f"{shorten(self.article.title, 80)} ({shorten(where, 80)})"

    def km_to(self, article: Summary) -> float:
        """The great-circle distance to an article's subject."""
        if (there := article.coordinates) is None:
            return math.inf
        a, b, turn = map(math.radians, (self.latitude, there.lat, self.longitude - there.lon))
        cosine = math.sin(a) * math.sin(b) + math.cos(a) * math.cos(b) * math.cos(turn)
        return 6371 * math.acos(max(-1, min(1, cosine)))

    def fit(self, regions: tuple[str, ...]) -> int:
        """How many of the regions it is known to be in, or -1 if it may be somewhere else."""
        inside = [self._within(region) for region in regions]
        # The gazetteer knows counties but not nearby towns, so the right state excuses a town.
        state = region_key(self.entry.admin1) if self.entry else ""
        keys = [region_key(region) for region in regions]
        needed = inside[keys.index(state) :] if state in keys else inside
        return sum(inside) if all(needed) else -1

    def _within(self, region: str) -> bool:
        key = region_key(region)
        if entry := self.entry:
            areas = (entry.admin1, entry.admin2, entry.admin3, entry.country)
            if key in map(region_key, areas) or region == entry.country_code.lower():
                return True
            if key in STATES.values() and entry.admin1:
                return False
        if not (page := self.article):
            return False
        opening = fold(" ".join([page.title, page.description or "", *sentences(page.extract)[:1]]))
        names = [key, "us", *STATES.values()] if key == "united states" else [key]
        return any(re.search(rf"(?<!new )(?<!west )\b{name}\b", opening) for name in names)


async def locate(place: PlaceName, context: Context) -> Spot:
    """The spot that this turn means by `place`, however its other calls spell it."""
    peers = await peers_of(place, context)
    kin = [peer for peer in peers if peer.core.key == place.core.key]
    fullest = PlaceName(
        max(kin, key=lambda peer: len(peer.key)).name,
        place.regions or next((peer.regions for peer in kin if peer.regions), ()),
    )
    alike = [
        PlaceName(peer.name, place.regions or peer.regions)
        for peer in peers
        if peer not in kin and place.resembles(peer.name)
    ]
    failures = {}
    for attempt in dict.fromkeys([fullest, fullest.core, place, *alike]):
        try:
            key = ("spot", attempt.key, attempt.regions)
            return await context.once(key, partial(_find, attempt, context))
        except Unavailable as failure:
            failures[attempt] = failure
    raise failures[place]


async def article_about(spot: Spot, context: Context) -> Summary:
    """The article that has a spot's name and position."""
    if spot.article:
        return spot.article
    assert spot.entry
    place = PlaceName(spot.entry.name, (fold(spot.entry.admin1 or spot.entry.country),))
    for page in await _searched_articles(place, context):
        if spot.km_to(page) <= SAME_SPOT_KM:
            return page
    raise Unavailable(f"Wikipedia has no article with the name and position of {spot.label}")


async def _find(place: PlaceName, context: Context) -> Spot:
    failures: list[Unavailable] = []

    async def noting(look_up: Awaitable[list[T]]) -> list[T]:
        try:
            return await look_up
        except Unavailable as failure:
            failures.append(failure)
            return []

    gazetteer = context.once(object(), lambda: noting(_entries(place, context)))
    titled = context.once(object(), lambda: noting(_titled_article(place, context)))

    def best(more: list[Summary]) -> Spot | None:
        entries = gazetteer.result() if gazetteer.done() else []
        articles = titled.result() if titled.done() else []
        return _choose(place, entries, articles + more, context.question)

    both: list[asyncio.Future[Any]] = [gazetteer, titled]
    await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.wait(both, timeout=PATIENCE if best([]) else None)
    if spot := best([]) or best(await noting(_searched_articles(place, context))):
        return spot
    if place.regions and (other := _choose(PlaceName(place.name), await gazetteer, await titled)):
        failures = [Unavailable(f"the best known of that name is {other.label}")]
    reasons = "; ".join(sorted(set(map(str, failures))))
    if all(isinstance(failure, Unreached) for failure in failures):
        raise Unreached(reasons)
    raise Unavailable(f"no place matched {str(place)!r}: {reasons}")


def _choose(
    place: PlaceName, entries: list[Locality], articles: list[Summary], question: str = ""
) -> Spot | None:
    listed = [Spot(entry.latitude, entry.longitude, entry, None) for entry in entries]
    # Articles come first: Wikipedia gives a bare title to the best known of the namesakes.
    spots = [_pair(article, listed) for article in articles] + listed

    def rank(spot: Spot) -> tuple[int, bool]:
        areas = filter(None, [spot.entry.admin1, spot.entry.country] if spot.entry else [])
        phrases = (f"{place.name} {link}{area}" for area in areas for link in ("", "in "))
        return spot.fit(place.regions), any(mentions(question, phrase) for phrase in phrases)

    best = max((spot for spot in spots if spot.fit(place.regions) >= 0), key=rank, default=None)
    if best and not best.article:
        best.guessed = sum(rank(spot) == rank(best) for spot in listed) > 1
    return best


def _pair(article: Summary, listed: list[Spot]) -> Spot:
    twin = min(listed, key=lambda spot: spot.km_to(article), default=None)
    if twin and twin.km_to(article) <= SAME_SPOT_KM:
        return Spot(twin.latitude, twin.longitude, twin.entry, article)
    assert article.coordinates
    return Spot(article.coordinates.lat, article.coordinates.lon, None, article)


async def _entries(place: PlaceName, context: Context) -> list[Locality]:
    # The service misses sensible qualifiers ("London, UK"), so regions are checked here.
    params: dict[str, str | float] = {"name": place.name, "count": 100, "language": "en"}
    found = await GEOCODING.json(context, _Localities, "/v1/search", **params)
    if entries := [entry for entry in found.results if place.names(entry.name)]:
        return entries
    raise Unavailable(f"{GEOCODING.name} lists no place of that name")


async def _titled_article(place: PlaceName, context: Context) -> list[Summary]:
    # Titles are case-sensitive.
    title = (
        string.capwords(place.name) if place.name.islower() or place.name.isupper() else place.name
    )
    return [await _article(title, place, context)]


async def _searched_articles(place: PlaceName, context: Context) -> list[Summary]:
    titles = await wikipedia.search(
        " ".join([place.name, *map(region_key, place.regions)]), context
    )
    titles = list(filter(place.names, titles))[:3]
    pages = await asyncio.gather(
        *(_article(title, place, context) for title in titles), return_exceptions=True
    )
    found = [page for page in pages if isinstance(page, Summary)]
    if pages and not found and isinstance(pages[0], BaseException):
        raise pages[0]
    return found


async def _article(title: str, place: PlaceName, context: Context) -> Summary:
    page = await wikipedia.summary(title, context)
    found = shorten(page.title, 80)
    if not (place.names(page.title) or place.resembles(found)):
        raise Unavailable(f"Wikipedia answered with another subject, {found!r}")
    there = page.coordinates
    if there is None or there.globe != "earth" or abs(there.lat) > 90:
        raise Unavailable(f"Wikipedia's {found!r} has no coordinates, so it may not be a place")
    return page
