"""The three Wikipedia calls that the place and film sources use."""

from urllib.parse import quote

from pydantic import AliasPath, Field

from vrcli.desks.sources.base import Unavailable, Unreached
from vrcli.desks.sources.context import Context, Refused, segment
from vrcli.desks.sources.passages import shorten
from vrcli.services.hosts import WIKIPEDIA, ServiceJson


class NoArticle(Unavailable):
    """Wikipedia answered, and the title is not that of an ordinary article."""


class Coordinates(ServiceJson):
    """Where an article's subject is."""

    lat: float
    lon: float
    globe: str = "earth"


class Summary(ServiceJson):
    """The opening of an article."""

    type: str
    title: str
    description: str | None = None
    extract: str = ""
    coordinates: Coordinates | None = None


class Article(ServiceJson):
    """A whole article as plain text, or only its title in the results of a search."""

    title: str = ""
    extract: str = ""
    # These flags are empty strings when set.
    missing: str | bool | None = None
    invalid: str | bool | None = None
    pageprops: dict[str, object] = {}


class _Found(ServiceJson):
    hits: list[Article] | None = Field(None, validation_alias=AliasPath("query", "search"))
    pages: dict[str, Article] = Field({}, validation_alias=AliasPath("query", "pages"))
    error: str = Field("", validation_alias=AliasPath("error", "code"))


async def summary(title: str, context: Context) -> Summary:
    """The opening of an ordinary article."""
    path = f"/api/rest_v1/page/summary/{segment(title.replace(' ', '_'))}"
    try:
        page = await WIKIPEDIA.json(context, Summary, path)
    except Refused as refusal:
        if refusal.status == 404:
            raise _no_article(title) from None
        raise
    if page.type == "disambiguation":
        raise _ambiguous(title)
    if page.type != "standard" or not page.extract.strip():
        raise _no_article(title)
    return page


async def search(words: str, context: Context) -> list[str]:
    """The titles of the ten articles that best match some words."""
    found = await _query(context, list="search", srsearch=words, srlimit=10)
    return [hit.title for hit in found.hits or ()]


async def article(title: str, context: Context) -> Article:
    """A whole article as plain text, with headings like `== Plot ==`."""
    found = await _query(
        context, prop="extracts|pageprops", explaintext=1, redirects=1, titles=title
    )
    page = next(iter(found.pages.values()), None)
    if page is None or page.missing is not None or page.invalid is not None:
        raise _no_article(title)
    if "disambiguation" in page.pageprops:
        raise _ambiguous(title)
    if not page.extract.strip():
        raise Unavailable(f"Wikipedia sent no text for {shorten(page.title, 100)!r}")
    return page


def credit(title: str) -> str:
    """The attribution that Wikipedia's licence asks for."""
    link = quote(title.replace(" ", "_"), safe="(),:")
    return f"Wikipedia, CC BY-SA 4.0, {WIKIPEDIA.url}/wiki/{link}"


async def _query(context: Context, **query: str | float) -> _Found:
    found = await WIKIPEDIA.json(
        context, _Found, "/w/api.php", action="query", format="json", **query
    )
    if found.error:  # It arrives under HTTP 200.
        raise Unreached(f"Wikipedia reported an error ({shorten(found.error, 40)})")
    if found.hits is None and not found.pages:
        raise Unreached("Wikipedia sent a reply of the wrong shape")
    return found


def _no_article(title: str) -> NoArticle:
    return NoArticle(f"Wikipedia has no article named {title!r}")


def _ambiguous(title: str) -> NoArticle:
    return NoArticle(f"Wikipedia has only a disambiguation page for {title!r}")
