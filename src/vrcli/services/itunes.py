"""A film's price and advisory rating in the US iTunes Store."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from pydantic.alias_generators import to_camel

from vrcli.desks.sources.base import Evidence, Unavailable
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.passages import shorten
from vrcli.desks.subject import YEAR
from vrcli.services.films import Film, Title, asked_title, identify, parse_title
from vrcli.services.hosts import ITUNES, ServiceJson
from vrcli.services.text import mentions, money
from vrcli.wording import listed

_EDITION = re.compile(
    r"(?i)(?: \([^()]*\b(?:cut|edition|version|unrated|remastered|subtitled)\)"
    r"|:? (?:\d+th anniversary|special|extended) edition|: (?:the )?(?:final|director's) cut)$"
)


class _Track(ServiceJson, alias_generator=to_camel):
    kind: str = ""
    track_name: str = ""
    artist_name: str = ""
    release_date: str = ""
    track_price: float | None = None
    track_rental_price: float | None = None
    track_hd_price: float | None = None
    track_hd_rental_price: float | None = None
    currency: str = "USD"
    content_advisory_rating: str | None = None
    track_view_url: str = ""

    @property
    def title(self) -> Title:
        named = parse_title(_EDITION.sub("", self.track_name))
        released = re.match(YEAR, self.release_date)
        return Title(named.name, named.year or (int(released[0]) if released else None))


class _Tracks(ServiceJson):
    results: list[_Track]


async def itunes(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """A film's prices and advisory rating."""
    title = await asked_title(arguments, context)
    identified = context.once(object(), lambda: identify(title, context))
    found = await asyncio.gather(*(_search(reading.name, context) for reading in title.readings))
    film = None
    with suppress(Unavailable):
        film = await identified
    item = _choose(list(chain(*found)), film.title if film else title, film)
    name = shorten(parse_title(item.track_name).name, 200)
    label = Title(name, (film.title.year if film else None) or item.title.year)
    link = shorten(item.track_view_url.partition("?")[0], 150)
    detail = ", ".join(filter(None, [f"{label}; iTunes Search (US store)", link]))
    return Evidence(_describe(label, item), "live", detail)


async def _search(term: str, context: Context) -> list[_Track]:
    # With media=movie the service finds nothing, so films are picked from among the songs.
    found = await ITUNES.json(context, _Tracks, "/search", term=term, country="US", limit=200)
    return [item for item in found.results if item.kind == "feature-movie"]


def _choose(items: list[_Track], wanted: Title, film: Film | None) -> _Track:
    def rank(item: _Track) -> tuple[int, bool, bool] | None:
        found = item.title
        director = bool(film and item.artist_name and mentions(film.opening, item.artist_name))
        # A festival premiere can be a year before the store's date; the director confirms it.
        if director and found.year and wanted.year and abs(found.year - wanted.year) == 1:
            found = Title(found.name, wanted.year)
        distance = wanted.distance(found)
        edition = bool(_EDITION.search(item.track_name))
        return None if distance is None else (distance, not director, edition)

    ranked = [(order, item) for item in items if (order := rank(item))]
    if not ranked:
        raise Unavailable(
            f"iTunes search did not list {str(wanted)!r}, which does not prove it is not on sale"
        )
    return min(ranked, key=lambda pair: pair[0])[1]


def _describe(label: Title, item: _Track) -> str:
    offers = []
    for verb, standard, hd in (
        ("rents", item.track_rental_price, item.track_hd_rental_price),
        ("sells", item.track_price, item.track_hd_price),
    ):
        # The store gives a negative price for what it does not offer.
        for price, quality in ((standard, ""), (hd, " in HD")):
            if price is not None and price >= 0:
                offers.append(f"{verb} for {money(price, item.currency, exact=True)}{quality}")
                break
    said = [f"On iTunes, {label} {listed(offers) or 'is listed with no price'}."]
    if len(offers) == 1:
        said.append(f"No {'purchase' if 'rents' in offers[0] else 'rental'} price is listed.")
    rating = shorten(item.content_advisory_rating or "", 20)
    said.append(f"It is rated {rating}." if rating else "No advisory rating is listed.")
    return " ".join(said)
