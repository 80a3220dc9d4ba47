"""Which film is meant, and its plot and reviews. Wikipedia settles the film once a turn."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vrcli.desks.sources.base import Evidence, Unavailable, Unreached
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.passages import shorten
from vrcli.desks.subject import YEAR, year_beside
from vrcli.services import wikipedia
from vrcli.services.text import clip, fold, optional, peers_of, required, sentences

PATIENCE = 6.0
"""Seconds for Wikipedia to identify the film, after which iTunes goes on alone."""

_FILM_SUFFIX = re.compile(rf"(?:(?P<year>{YEAR}) )?(?:[\w-]+ ){{0,2}}film")
_OPENING = re.compile(
    r"\b(?:is|was) an? (?P<kind>(?:(?! (?:by|who|in|of|for|to|that|from|based) ).){0,150}?)"
    r"\b(?:film|movie)\b(?! (?:series|franchise|trilogy|director|producer|studio|festival|score))"
)


@dataclass(frozen=True)
class Title:
    """A film as someone named it."""

    name: str
    year: int | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.year})" if self.year else self.name

    @property
    def key(self) -> str:
        return fold(self.name).removeprefix("the ")

    @property
    def readings(self) -> list["Title"]:
        """A closing number is part of "Wonder Woman 1984", but the year of "Dune 2021"."""
        match = re.fullmatch(rf"(.+) ({YEAR})", self.name)
        if match and self.year in (None, int(match[2])):
            return [self, Title(match[1], int(match[2]))]
        return [self]

    def distance(self, found: "Title") -> int | None:
        """0 for this very title, more for a looser reading of it, None for another film."""
        for rank, reading in enumerate(self.readings):
            if reading.key == found.key and reading.year in (None, found.year):
                # Batman and The Batman are different films, but people drop the article.
                return 2 * rank + (fold(reading.name) != fold(found.name))
        return None


@dataclass
class Film:
    """A film, and the Wikipedia article that is about it."""

    title: Title
    article: wikipedia.Article

    @property
    def opening(self) -> str:
        return _opening(self.article.extract)

    @property
    def credit(self) -> str:
        return f"{self.title}; {wikipedia.credit(self.article.title)}"


def parse_title(text: str) -> Title:
    """A title, with the year that follows it in brackets or after a comma."""
    match = re.fullmatch(rf"(.+?)(?: ?\((?:({YEAR})(?: film)?|film)\)|, ({YEAR}))", text)
    year = match and (match[2] or match[3])
    return Title(match[1].strip('"\u201c\u201d ') if match else text, int(year) if year else None)


async def asked_title(arguments: Mapping[str, Any], context: Context) -> Title:
    """The film in the arguments, with the year that the rest of the turn gives it."""
    title, year = parse_title(required(arguments, "film")), optional(arguments, "year")
    if year and not re.fullmatch(YEAR, year):
        raise Unavailable(f"the year {year!r} was not understood")
    if year and title.year not in (None, int(year)):
        raise Unavailable(f"two years were given, {title.year} and {year}")
    context.require_network()
    title = Title(title.name, int(year) if year else title.year)
    kin = [peer for peer in await peers_of(title, context) if peer.key == title.key]
    years = [title.year, *(peer.year for peer in kin), year_beside(title.name, context.question)]
    if title.year and any(peer.year not in (None, title.year) for peer in kin):
        return title  # The turn compares a film with its remake.
    return Title(kin[0].name, next(filter(None, years), None))


async def identify(title: Title, context: Context) -> Film:
    """The film that a title means, looked up once a turn."""

    async def look_up() -> Film:
        try:
            async with asyncio.timeout(PATIENCE):
                return await _search(title, context)
        except TimeoutError:
            raise Unreached("Wikipedia timed out") from None

    return await context.once(("film", title), look_up)


async def _search(title: Title, context: Context) -> Film:
    words = " ".join(re.findall(r"[\w'.]+", f"{title} film"))  # No search operators.
    candidates = []
    for name in await wikipedia.search(words, context):
        found = _film_named(name)
        # A title with no year in it may be the film of any year, until its article is read.
        years = [found.year or reading.year for reading in title.readings] if found else []
        distances = [title.distance(Title(found.name, year)) for year in years if found]
        if ranks := [distance for distance in distances if distance is not None]:
            candidates.append((min(ranks), name))
    for _, name in sorted(candidates, key=lambda candidate: candidate[0])[:4]:
        try:
            article = await wikipedia.article(name, context)
        except wikipedia.NoArticle:
            continue
        found = _film_in(article)
        if found and title.distance(found) is not None:
            return Film(found, article)
    raise Unavailable(f"Wikipedia has no article on a film called {str(title)!r}")


def _film_named(article_title: str) -> Title | None:
    """None where the title itself says it is something else, such as a novel or a film series."""
    match = re.fullmatch(r"(.+) \(([^()]+)\)", article_title)
    if not match:
        return Title(article_title)
    suffix = _FILM_SUFFIX.fullmatch(match[2])
    return Title(match[1], int(suffix["year"] or 0) or None) if suffix else None


def _film_in(article: wikipedia.Article) -> Title | None:
    """Many films have no suffix, so the opening sentence has to say that it is one."""
    named = _film_named(article.title)
    opening = _OPENING.search(_opening(article.extract))
    if named is None or (opening is None and named.name == article.title):
        return None
    year = re.search(YEAR, opening["kind"]) if opening else None
    return Title(shorten(named.name, 200), named.year or (int(year[0]) if year else None))


def _opening(extract: str) -> str:
    # Two sentences, since a title such as "Mamma Mia! Here We Go Again" reads as two.
    return " ".join(sentences(extract.split("\n==")[0][:1000])[:2])


_HEADING = re.compile(r"^(={2,6}) *([^=\n].*?) *\1 *$", re.MULTILINE)
_PLOT = re.compile(r"plot(?: summary| synopsis)?|synopsis|premise|story|summary")
_CRITICS = (
    re.compile(r"critical (?:response|reception|reaction)s?|reviews"),
    re.compile(r"(?:initial|contemporary) (?:critical )?(?:response|reception|reaction|review)s?"),
)
_MIXED = re.compile(r".*\b(?:reception|critical response)\b.*")
_ABOUT_CRITICS = re.compile(r"(?i)\b(?:critics?|critical(?:ly)?|review\w*|rotten tomatoes)\b")
_TAKINGS = re.compile(
    r"(?i)\bbox.office\b|\bgross(?:ed|ing|es)\b|\bopening weekend\b|[$£€][\d.,]+ [mb]illion"
)


@dataclass(frozen=True)
class Section:
    """One section of a plain-text article."""

    level: int
    heading: str
    text: str
    """Its own, without its subsections'."""


def split_sections(article: str) -> list[Section]:
    """Every section in order. The lead comes first, with no heading."""
    lead, *rest = _HEADING.split(article)
    headed = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return [
        Section(1, "", lead.strip()),
        *(Section(len(marks), heading, text.strip()) for marks, heading, text in headed),
    ]


def story_in(article: str) -> str:
    """The plot section of an article, or nothing."""
    return _first(split_sections(article), _PLOT)


def critical_response(article: str) -> str:
    """What critics said, and never what the film earned. Empty if the article does not say."""
    sections = split_sections(article)
    for heading in _CRITICS:
        if text := _without_takings(_first(sections, heading)):
            return text
    for section in sections:
        if _MIXED.fullmatch(fold(section.heading)):
            text = _without_takings(section.text)
            if _ABOUT_CRITICS.search(text):
                return text
    return ""


def _first(sections: list[Section], heading: re.Pattern[str]) -> str:
    """The text under the first such heading that has any, with its subsections."""
    for index, section in enumerate(sections):
        if not heading.fullmatch(fold(section.heading)):
            continue
        texts = [section.text]
        for child in sections[index + 1 :]:
            if child.level <= section.level:
                break
            if not _TAKINGS.search(child.heading):
                texts.append(child.text)
        if text := "\n".join(texts).strip():
            return text
    return ""


def _without_takings(text: str) -> str:
    found = (sentence for line in text.splitlines() for sentence in sentences(line))
    return " ".join(sentence for sentence in found if not _TAKINGS.search(sentence))


async def plot(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """How a film's story opens."""
    film = await identify(await asked_title(arguments, context), context)
    if story := story_in(film.article.extract):
        lead = f"Plot of {film.title}: "
    else:
        lead, story = f"Wikipedia has no plot section for {film.title}. ", film.opening
    return Evidence((lead + clip(story, 900 - len(lead))).strip(), "live", film.credit)


async def reception(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """What critics made of a film."""
    film = await identify(await asked_title(arguments, context), context)
    response = critical_response(film.article.extract)
    if not response:
        raise Unavailable(f"Wikipedia's article on {film.title} has no critical-response section")
    lead = f"Critical response to {film.title}: "
    return Evidence(lead + clip(response, 900 - len(lead)), "live", film.credit)
