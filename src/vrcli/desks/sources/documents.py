"""The text of a PDF, Word or HTML file, by page or heading. Each library is imported on use."""

import logging
import math
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vrcli.desks.sources import passages
from vrcli.desks.sources.base import Unavailable

MAX_PDF = 200_000_000
MAX_PAGE_CODE = 20_000_000
"""Bytes of drawing instructions in one page of a PDF, once they are unpacked."""
MAX_MARKUP = 10_000_000
"""Bytes of HTML, or of a Word file's XML once it is unpacked."""
# Typesetting that would hide a word from a search: ligatures, hard spaces and soft hyphens.
_PLAIN = {code: unicodedata.normalize("NFKC", chr(code)) for code in (0xA0, *range(0xFB00, 0xFB07))}
_PLAIN |= {0: "", 0xAD: ""}

# pypdf logs each flaw that it works round. What could not be read is reported by name.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Division:
    """One page of a document, or what stands under one heading."""

    anchor: str
    """`page=3`, the heading, or nothing for what comes before any heading."""
    text: str
    """Empty for a page that holds only pictures, which may be a scan."""

    @property
    def place(self) -> str:
        """The anchor as people say it."""
        return re.sub(r"^page=(?=\d+$)", "page ", self.anchor)


def is_document(path: Path) -> bool:
    """Whether a file is read here, and not as plain text."""
    return path.suffix.casefold() in _READERS


def divisions(path: Path) -> Iterator[Division]:
    """A document's pages or sections, in order. Raises `Unavailable` if it cannot be read."""
    kind, read = _READERS[path.suffix.casefold()]
    try:
        for anchor, text in read(path):
            clean = text.translate(_PLAIN)
            yield Division(anchor, clean.strip())
    except Unavailable:
        raise
    except PermissionError:
        raise Unavailable("not readable") from None
    except Exception:
        # These libraries raise whatever a damaged file happens to cause.
        raise Unavailable(f"not {kind}, or damaged") from None


def _pdf(path: Path) -> Iterator[tuple[str, str]]:
    from pypdf import PdfReader

    _limit(path.stat().st_size, MAX_PDF)
    with path.open("rb") as file:
        reader = PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):
            raise Unavailable("it needs a password")
        for number, page in enumerate(reader.pages, 1):
            code = page.get_contents()
            _limit(0 if code is None else len(code.get_data()), MAX_PAGE_CODE)
            text = _page_text(page).replace("\r\n", "\n")
            if text.strip() or len(page.images):
                yield f"page={number}", text


def _page_text(page: Any) -> str:
    """Small digits straight after a number are a power or a footnote, and must not join it."""
    pieces: list[tuple[str, float]] = []
    powers = 0

    def add(text: str, outer: list[float], inner: list[float], font: object, size: float) -> None:
        nonlocal powers
        size *= math.hypot(*outer[2:4]) * math.hypot(*inner[2:4])
        before, usual = pieces[-1] if pieces else ("", 0)
        power = before[-1:].isdigit() and size < 0.85 * usual and re.match(r" ?[-\u2212]?\d", text)
        powers += bool(power)
        pieces.extend([("^" + text.lstrip() if power else text, size)] if text else [])

    text: str = page.extract_text(visitor_text=add)
    return "".join(piece for piece, _ in pieces) if powers else text


def _word(path: Path) -> Iterator[tuple[str, str]]:
    import mammoth

    with zipfile.ZipFile(path) as archive:
        markup = (each for each in archive.infolist() if each.filename.endswith((".xml", ".rels")))
        _limit(sum(each.file_size for each in markup), MAX_MARKUP)
    with path.open("rb") as file:
        converted = mammoth.convert_to_html(
            file,
            style_map="p[style-name='Title'] => h1:fresh",
            convert_image=lambda image: [],
            include_embedded_style_map=False,
        )
    return _by_heading(converted.value)


def _html(path: Path) -> Iterator[tuple[str, str]]:
    _limit(path.stat().st_size, MAX_MARKUP)
    return _by_heading(path.read_bytes())


def _by_heading(markup: str | bytes) -> Iterator[tuple[str, str]]:
    """Markup as Markdown, which keeps its lists and tables legible."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    with warnings.catch_warnings(action="ignore"):  # It warns of XHTML, and reads it all the same.
        soup = BeautifulSoup(markup, "html.parser")
    for unseen in soup(["script", "style", "template", "title"]):
        unseen.extract()
    # Raised digits would join the number before them, as would lowered ones after a digit.
    for moved in reversed(soup(["sup", "sub"])):
        inner, before = moved.get_text().strip(), moved.find_previous(string=True) or ""
        if inner and inner[0] != "[" and (moved.name == "sup" or before[-1:].isdigit()):
            sign = "^" if moved.name == "sup" else "_"
            moved.string = moved.get_text().replace(inner, _shifted(sign, inner))
    converter = MarkdownConverter(
        heading_style="atx",
        bullets="-",
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    text = converter.convert_soup(soup).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise Unavailable("not HTML, or damaged")
    for _, block in passages.blocks(text, "heading"):
        # Of several headings in a row, the last is the nearest to the text.
        opening = re.match(r"(?:\s*#{1,6} (.*))*", block)
        if block.strip():
            yield passages.shorten(opening[1] or "", 80) if opening else "", block


def _shifted(sign: str, text: str) -> str:
    """Raised or lowered text as it is typed: `^6`, `^(n+1)`."""
    return sign + (text if re.fullmatch(r"[-\u2212]?\w+", text) else f"({text})")


def _limit(size: int, most: int) -> None:
    if size > most:
        raise Unavailable(f"over the limit of {most / 1e6:g} MB")


_READERS: dict[str, tuple[str, Callable[[Path], Iterator[tuple[str, str]]]]] = {
    ".pdf": ("a PDF", _pdf),
    ".docx": ("a Word file", _word),
    ".html": ("HTML", _html),
    ".htm": ("HTML", _html),
    ".xhtml": ("HTML", _html),
}
