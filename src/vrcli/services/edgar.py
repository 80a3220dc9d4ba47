"""Asking SEC EDGAR, and finding which company is meant, for all three company sources."""

import re

from vrcli.desks.sources.base import Unavailable
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.passages import shorten
from vrcli.services.hosts import SEC, ServiceJson
from vrcli.services.text import fold

_STATE_MARK = re.compile(r" ?/(?: ?[A-Za-z]{2,3}/?)?$")
_LEGAL_FORM = re.compile(
    r"(?: (?:and )?(?:inc|incorporated|corp|corporation|co|company|companies|ltd|limited|plc|llc"
    r"|lp|sa|nv|ag|se|group|holdings?))+$"
)


class Company(ServiceJson):
    """A filer in the SEC's list of tickers."""

    cik_str: int
    ticker: str
    title: str

    @property
    def label(self) -> str:
        return f"{shorten(_STATE_MARK.sub('', self.title), 80)} ({shorten(self.ticker, 12)})"

    @property
    def name(self) -> str:
        return _bare_name(self.title)

    @property
    def file(self) -> str:
        return f"CIK{self.cik_str:010}.json"

    @property
    def credit(self) -> str:
        return f"{self.label}; SEC EDGAR, {SEC.url}/edgar/browse/?CIK={self.cik_str}"


async def find_company(asked: str, context: Context) -> Company:
    """The one filer that a name or ticker means, looked up once a turn."""

    async def look_up() -> Company:
        listing = await SEC.json(context, dict[str, Company], "/files/company_tickers.json")
        return _choose(asked, list(listing.values()))

    return await context.once(("company", asked), look_up)


def _bare_name(name: str) -> str:
    words = fold(_STATE_MARK.sub("", name).replace(".com", " com"))
    return _LEGAL_FORM.sub("", words).removeprefix("the ")


def _choose(asked: str, companies: list[Company]) -> Company:
    def with_ticker(text: str) -> Company | None:
        ticker = re.sub(r"[./ ]", "-", text.lstrip("$").upper())
        return next((company for company in companies if company.ticker == ticker), None)

    if both := re.fullmatch(r"(.+?) ?\((?:\w+: ?)?(\$?[A-Z][A-Z.-]*)\)", asked):
        name, company = _bare_name(both[1]), with_ticker(both[2])
        if company and set(name.split()) & set(company.name.split()):
            return company
        asked = both[1]  # The ticker may be a guess, and somebody else's.
    ticker = with_ticker(asked)
    # FORD is a ticker, and not that of Ford.
    if ticker and (asked.isupper() or asked.startswith("$")):
        return ticker
    name = _bare_name(asked)
    names = [(company.name, company) for company in companies]
    named = [company for bare, company in names if bare.replace(" ", "") == name.replace(" ", "")]
    named = named or [company for bare, company in names if bare.startswith(f"{name} ")]
    if ticker and (ticker in named or not named):
        return ticker
    filers: dict[int, Company] = {}
    for company in named:
        filers.setdefault(company.cik_str, company)  # Classes of shares are one filer.
    if len(filers) > 1:
        some = ", ".join(company.label for company in list(filers.values())[:3])
        raise Unavailable(f"{asked!r} could be several companies, such as {some}; give a ticker")
    if not filers:
        raise Unavailable(f"SEC EDGAR lists no company called {asked!r}")
    return named[0]
