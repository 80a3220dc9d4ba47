"""Insiders' purchases and sales of a company's shares, from its recent Form 4 filings."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from pydantic import AliasPath, Field

from vrcli.desks.sources.base import Evidence, Unavailable, Unreached
from vrcli.desks.sources.context import Context, segment
from vrcli.services import edgar
from vrcli.services.hosts import SEC, SEC_DATA, ServiceJson
from vrcli.services.text import money, required
from vrcli.wording import count

PURCHASE, SALE = "P", "S"
"""The only codes that are trades. The others are awards, exercises, tax withholding and gifts."""


@dataclass(frozen=True)
class Trade:
    """One purchase or sale. A footnote may stand in for either figure."""

    code: str
    shares: float | None
    price: float | None


@dataclass(frozen=True)
class Form4:
    """The trades in one filing."""

    issuer: int
    """The CIK of the company whose shares these are."""
    trades: list[Trade]


def read_form4(document: bytes) -> Form4:
    """Parse a Form 4. XML with a DTD is refused."""
    root = _parse(document)
    issuer = _number(root, "issuer/issuerCik")
    if root.tag != "ownershipDocument" or issuer is None:
        raise Unavailable("SEC EDGAR sent a document that is not a Form 4")
    trades = [
        Trade(
            row.findtext("transactionCoding/transactionCode", "").strip(),
            _number(row, "transactionAmounts/transactionShares/value"),
            _number(row, "transactionAmounts/transactionPricePerShare/value"),
        )
        for row in root.iterfind("nonDerivativeTable/nonDerivativeTransaction")
    ]
    return Form4(int(issuer), [trade for trade in trades if trade.code in (PURCHASE, SALE)])


def _parse(document: bytes) -> Element:
    def refuse(*_: object) -> None:
        raise Unavailable("SEC EDGAR sent XML with a DTD, which is refused")

    # Expat is used directly, because it stops at the DTD in any encoding, before any entity.
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(document.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError):
        raise Unavailable("SEC EDGAR sent a filing that is not XML") from None
    return builder.close()


def _number(element: Element, path: str) -> float | None:
    """None where a footnote stands in for the figure."""
    text = element.findtext(path, "").strip()
    return float(text) if re.fullmatch(r"\d{1,15}(?:\.\d*)?|\.\d+", text) else None


WINDOW = timedelta(days=90)
MAX_FILINGS = 10
"""Each is a request, and the SEC allows ten a second."""


def _column(name: str) -> Any:
    return Field(validation_alias=AliasPath("filings", "recent", name))


class _Submissions(ServiceJson):
    forms: list[str] = _column("form")
    dates: list[date] = _column("filingDate")
    numbers: list[str] = _column("accessionNumber")
    documents: list[str] = _column("primaryDocument")
    older_pages: list[object] = Field([], validation_alias=AliasPath("filings", "files"))


async def insiders(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """How many purchases and sales insiders reported in the last 90 days."""
    company = await edgar.find_company(required(arguments, "company"), context)
    recent = await SEC_DATA.json(context, _Submissions, f"/submissions/{company.file}")
    if not len(recent.forms) == len(recent.dates) == len(recent.numbers) == len(recent.documents):
        raise Unreached("SEC EDGAR sent a reply of the wrong shape")
    if not recent.forms:
        raise Unavailable(f"SEC EDGAR lists no filings for {company.label}")
    end = max(recent.dates)
    start = max(end, date.min + WINDOW) - WINDOW
    if recent.older_pages:
        start = max(start, min(recent.dates))
    within = [row for row, day in enumerate(recent.dates) if day >= start]
    rows = [row for row in within if recent.forms[row] == "4"]
    window = f"from {start} to {end}"
    if not rows:
        raise Unavailable(f"{company.label} has no Form 4 filings {window}")

    forms = await _read_all(company, recent, rows[:MAX_FILINGS], context)
    # A company also files Form 4 as an insider of the companies that it invests in.
    own = [form for form in forms if form.issuer == company.cik_str]
    if not own:
        raise Unavailable(f"the Form 4 filings read for {company.label} are about other companies")
    bought, sold = (
        [trade for form in own for trade in form.trades if trade.code == code]
        for code in (PURCHASE, SALE)
    )
    said = [
        f"Insiders of {company.label} reported {count(len(bought), 'purchase')} and "
        f"{count(len(sold), 'sale')} in Form 4 filings {window}.",
        _total("bought", bought),
        _total("sold", sold),
        f"This covers {len(forms)} of {count(len(rows), 'filing')} in that window"
        + (", newest first." if len(rows) > MAX_FILINGS else "."),
    ]
    if others := len(forms) - len(own):
        said.append(f"Of those, {others} concerned another company's shares.")
    if amended := sum(recent.forms[row] == "4/A" for row in within):
        said.append(f"It leaves out {count(amended, 'amendment')}.")
    said.append("Awards, option exercises, tax withholding and gifts are not counted.")
    return Evidence(" ".join(filter(None, said)), "live", company.credit)


async def _read_all(
    company: edgar.Company, recent: _Submissions, rows: list[int], context: Context
) -> list[Form4]:
    """The filings that could be read. Having none is a failure, not an absence of trades."""
    failures = []

    async def read(row: int) -> Form4 | None:
        try:
            folder = segment(recent.numbers[row].replace("-", ""))
            # The folder in front of the name asks for a rendering in HTML.
            name = segment(recent.documents[row].rpartition("/")[2])
            path = f"/Archives/edgar/data/{company.cik_str}/{folder}/{name}"
            return read_form4(await SEC.get(context, path))
        except Unavailable as failure:
            failures.append(failure)
            return None

    if forms := [form for form in await asyncio.gather(*map(read, rows)) if form]:
        return forms
    raise failures[0]


def _total(verb: str, trades: list[Trade]) -> str:
    if not trades or any(trade.shares is None for trade in trades):
        return ""
    shares = count(round(sum(trade.shares or 0 for trade in trades)), "share")
    if any(trade.price is None for trade in trades):
        return f"They {verb} {shares}."
    value = sum((trade.shares or 0) * (trade.price or 0) for trade in trades)
    return f"They {verb} {shares} for {money(value)}."
