"""A company's latest quarter, from the XBRL facts in its SEC filings.

A quarter and the year to date share every label but `start`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any

from pydantic import AliasPath, Field, create_model

from vrcli.desks.sources.base import Evidence, Unavailable
from vrcli.desks.sources.context import Context
from vrcli.services import edgar
from vrcli.services.hosts import SEC_DATA, ServiceJson
from vrcli.services.text import money, required

QUARTER = range(80, 120)
"""Days. Some retailers have one quarter of 16 or 17 weeks."""
YEAR = range(350, 381)
_REPORTS = ("10-", "20-F", "40-F", "6-K", "8-K")


class Fact(ServiceJson):
    """One reported figure, with the dates that it covers."""

    end: date
    val: float
    start: date | None = None
    form: str = "10-Q"
    filed: str = ""


@dataclass(frozen=True)
class Period:
    """A figure for one quarter or year."""

    concept: str
    currency: str
    end: date
    kind: str
    """Either "quarter" or "year"."""
    value: float
    derived: bool = False
    """Whether it is a year less its first nine months."""

    @property
    def when(self) -> str:
        return f"the {self.kind} ended {self.end}"

    @property
    def size(self) -> str:
        return money(abs(self.value), self.currency)


def periods(concept: str, currency: str, rows: list[Fact]) -> list[Period]:
    """The quarters and years in one concept's rows, each as it was last reported."""
    spans = {
        (row.start, row.end): row.val
        for row in sorted(rows, key=lambda row: row.filed)
        # Proxy statements repeat net income in their pay tables, outside the accounts.
        if row.start and row.form.startswith(_REPORTS)
    }
    found = []
    for (start, end), value in spans.items():
        if (end - start).days in QUARTER:
            found.append(Period(concept, currency, end, "quarter", value))
        elif (end - start).days in YEAR:
            found.append(Period(concept, currency, end, "year", value))
            # Fourth quarters are rarely reported on their own.
            found += [
                Period(concept, currency, end, "quarter", value - part, derived=True)
                for (since, until), part in spans.items()
                if since == start and (end - until).days in QUARTER
            ]
    return found


def latest(found: list[Period]) -> Period | None:
    """The newest, and a quarter if there is one. Ties go to the first."""
    return max(
        found,
        key=lambda period: (period.end, period.kind == "quarter", not period.derived),
        default=None,
    )


def matching(period: Period, found: list[Period], days_earlier: range = range(1)) -> Period | None:
    """The comparable period that ends so many days earlier, from the same concept if possible."""
    alike = [
        other
        for other in found
        if (other.kind, other.currency) == (period.kind, period.currency)
        and (period.end - other.end).days in days_earlier
    ]
    return min(
        alike, key=lambda other: (other.concept != period.concept, other.derived), default=None
    )


# Companies move from one concept to another, so all are pooled. Totals come before their parts.
REVENUE = (
    "Revenues",
    "RevenuesNetOfInterestExpense",
    "Revenue",
    "RevenueFromContractWithCustomerExcludingAssessedTax",
    "RevenueFromContractWithCustomerIncludingAssessedTax",
    "RevenueFromContractsWithCustomers",
    "SalesRevenueNet",
)
INCOME = ("NetIncomeLoss", "ProfitLossAttributableToOwnersOfParent", "ProfitLoss")
TAXONOMIES = ("us-gaap", "ifrs-full")

# Naming the concepts spares the validating of hundreds of others, which run to megabytes.
_UNITS: dict[str, Any] = {
    f"{taxonomy} {name}": (
        dict[str, list[Fact]],
        Field({}, validation_alias=AliasPath("facts", taxonomy, name, "units")),
    )
    for name in REVENUE + INCOME
    for taxonomy in TAXONOMIES
}
_CompanyFacts = create_model("_CompanyFacts", __base__=ServiceJson, facts=ServiceJson, **_UNITS)


async def filings(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """Revenue and net income for a company's latest period."""
    company = await edgar.find_company(required(arguments, "company"), context)
    facts = await SEC_DATA.json(context, _CompanyFacts, f"/api/xbrl/companyfacts/{company.file}")
    revenues, incomes = _pool(facts, REVENUE), _pool(facts, INCOME)
    revenue, income = latest(revenues), latest(incomes)
    said = [f"From the SEC filings of {company.label}."]
    if revenue and (income is None or revenue.end >= income.end):
        growth = _growth(revenue, matching(revenue, revenues, YEAR))
        minus = "minus " * (revenue.value < 0)
        said.append(f"Revenue for {revenue.when} was {minus}{revenue.size}{growth}.")
        if income := matching(revenue, incomes):
            said.append(f"{_result(income)} was {income.size}.")
    elif income:
        revenue = None
        said.append(f"{_result(income)} for {income.when} was {income.size}.")
        said.append("No revenue figure was found for that period.")
    else:
        raise Unavailable(f"SEC EDGAR has no revenue or income figures for {company.label}")
    if any(period and period.derived for period in (revenue, income)):
        said.append("That quarter is worked out as the full year less its first nine months.")
    return Evidence(" ".join(said), "live", company.credit)


def _pool(facts: ServiceJson, names: tuple[str, ...]) -> list[Period]:
    found = []
    for name, taxonomy in product(names, TAXONOMIES):
        units = getattr(facts, f"{taxonomy} {name}")
        # A foreign filer's own currency has more rows than its translations into dollars.
        for currency in sorted(units, key=lambda each: -len(units[each])):
            found += periods(name, currency, units[currency])
    return found


def _result(income: Period) -> str:
    return "The net loss" if income.value < 0 else "Net income"


def _growth(now: Period, before: Period | None) -> str:
    if before is None or before.value < 1:
        return ""
    percent = round(100 * (now.value / before.value - 1))
    change = f"{'up' if percent > 0 else 'down'} {abs(percent)}%" if percent else "flat"
    return f", {change} on a year earlier"
