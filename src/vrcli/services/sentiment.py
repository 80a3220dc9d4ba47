"""Recent Hacker News stories about a company, quoted. Judging their mood is left to the reader."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from vrcli.desks.sources.base import Evidence, Unavailable
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.passages import shorten
from vrcli.services import edgar
from vrcli.services.hosts import HACKER_NEWS, ServiceJson
from vrcli.services.text import fold, mentions, required
from vrcli.wording import count

PATIENCE = 3.0
"""Seconds for the SEC to say which company is meant, before the words are searched as given."""
MAX_POSTS = 5
MONTH = 30 * 24 * 3600


class _Post(ServiceJson):
    title: str | None = None
    points: int | None = None


class _Posts(ServiceJson):
    hits: list[_Post]


async def sentiment(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """The titles and scores of the month's highest-scored stories that name a company."""
    asked = required(arguments, "company")
    context.require_network()
    label, names = await _subject(asked, context)
    found = await asyncio.gather(*(_search(name, context) for name in names))
    posts = sorted({post for each in found for post in each}, key=lambda p: (-p[0], p[1]))
    if not posts:
        raise Unavailable(f"Hacker News has no posts about {label} in the past month")
    heading = (
        f"The highest scored of {count(len(posts), 'recent Hacker News post')} found for {label}. "
        "These are opinions, not facts."
    )
    items: list[str] = []
    for points, title in posts[:MAX_POSTS]:
        item = f'"{shorten(title, 140)}" has a score of {points}.'
        if items and len(heading) + sum(map(len, items)) + len(item) > 600:
            break
        items.append(item)
    detail = f"{label}; Hacker News, searched through Algolia, {HACKER_NEWS.url}"
    return Evidence(heading, "live", detail, tuple(items))


async def _search(name: str, context: Context) -> list[tuple[int, str]]:
    params: dict[str, str | float] = {
        "query": name,
        "tags": "story",
        "restrictSearchableAttributes": "title",
        "numericFilters": f"created_at_i>{int(time.time()) - MONTH}",
        "hitsPerPage": 100,
    }
    found = await HACKER_NEWS.json(context, _Posts, "/api/v1/search", **params)
    # The search forgives typos and takes prefixes, which would bring in other companies.
    return [
        (hit.points or 0, hit.title)
        for hit in found.hits
        if hit.title and mentions(hit.title, name)
    ]


async def _subject(asked: str, context: Context) -> tuple[str, list[str]]:
    """What to call the company, and what to search for."""
    try:
        async with asyncio.timeout(PATIENCE):
            company = await edgar.find_company(asked, context)
    except (Unavailable, TimeoutError):
        return f'"{asked}"', [fold(asked)]
    # Short tickers are often ordinary words, like ALL and NOW.
    tickers = [fold(company.ticker)] * (len(company.ticker) > 3)
    return company.label, list(dict.fromkeys([company.name.removesuffix(" com"), *tickers]))
