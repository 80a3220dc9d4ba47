"""Where each service lives, how fast it may be asked, and how `vr` introduces itself."""

import asyncio
import os
import re
import threading
import time
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel, TypeAdapter, ValidationError

from vrcli.desks.sources.base import Unavailable, Unreached
from vrcli.desks.sources.context import MAX_BYTES, Context, Host
from vrcli.records import replace
from vrcli.urls import is_web_url
from vrcli.version import VERSION

T = TypeVar("T")
TIMEOUT = 15.0
"""Seconds for one request, with its redirects and its whole body."""


class ServiceJson(BaseModel, strict=True, allow_inf_nan=False, defer_build=True):
    """The part of a service's JSON that is used."""


class Spacing:
    """Keeps requests apart, across every turn and thread of this process."""

    def __init__(self, gap: float) -> None:
        self.gap = gap
        self._next = 0.0
        self._lock = threading.Lock()

    def claim(self, now: float) -> float:
        """Take the slot and give 0, or give the seconds until it is free."""
        with self._lock:
            if now < self._next:
                return self._next - now
            self._next = now + self.gap
            return 0.0

    async def wait(self) -> None:
        """Return when a slot is free, and take it."""
        # Slots are not booked ahead, or a stalled loop would release several at once.
        while delay := self.claim(time.monotonic()):
            await asyncio.sleep(delay)


@dataclass(frozen=True)
class Service(Host):
    """A public service. `--offline` stops it, and it is told `VR_CONTACT`."""

    url: str
    variable: str
    """What gives it another base URL."""
    throttles: tuple[int, ...] = ()
    """Other statuses than 429 with which it says "too many requests"."""
    pace: Spacing | None = None
    wants_contact: bool = False
    """It allows more requests to a caller who says who they are."""
    needs_contact: bool = False
    """It refuses a caller who gives no e-mail address."""
    limit: int = MAX_BYTES

    @property
    def timeout(self) -> float:
        return TIMEOUT

    async def wait(self) -> None:
        if self.pace:
            await self.pace.wait()

    def refusal(self, status: int) -> str:
        if status in self.throttles:
            return f"{self.name} refused or is limiting requests (HTTP {status})"
        if status != 429 or not self.wants_contact:
            return super().refusal(status)
        advice = (
            "wait a minute, and check that VR_CONTACT holds your e-mail address"
            if _contact()
            else "it allows more once you set VR_CONTACT to 'Your Name you@host.org'"
        )
        return f"{super().refusal(status)}; {advice}"

    async def get(self, context: Context, path: str) -> bytes:
        """The body of a 200 reply."""
        context.require_network()
        url = (os.environ.get(self.variable, "").strip() or self.url).rstrip("/")
        if not is_web_url(url) or "?" in url or "#" in url:
            raise Unavailable(f"{self.variable} is not an address like {self.url}")
        agent = _for_the_sec() if self.needs_contact else _for_wikimedia()
        return await context.get(self, url + path, {"User-Agent": agent}, self.limit)

    async def json(self, context: Context, shape: type[T], path: str, **query: str | float) -> T:
        """The same, decoded and checked against `shape`."""
        body = await self.get(context, f"{path}?{urlencode(query)}" if query else path)
        try:
            return TypeAdapter(shape).validate_json(body)
        except ValidationError as error:
            broken = error.errors()[0]["type"] == "json_invalid"
        raise Unreached(
            f"{self.name} sent a reply {'that is not JSON' if broken else 'of the wrong shape'}"
        )


# The SEC allows 10 requests a second over both of its hosts.
SEC_PACE = Spacing(0.12)

GEOCODING = Service(
    "Open-Meteo geocoding", "https://geocoding-api.open-meteo.com", "VR_GEOCODING_URL"
)
FORECAST = Service("Open-Meteo", "https://api.open-meteo.com", "VR_FORECAST_URL")
WIKIPEDIA = Service("Wikipedia", "https://en.wikipedia.org", "VR_WIKIPEDIA_URL", wants_contact=True)
ITUNES = Service("iTunes", "https://itunes.apple.com", "VR_ITUNES_URL", (403,))
SEC = Service(
    "SEC EDGAR",
    "https://www.sec.gov",
    "VR_SEC_URL",
    (403,),
    SEC_PACE,
    needs_contact=True,
    limit=40_000_000,
)
SEC_DATA = replace(SEC, url="https://data.sec.gov", variable="VR_SEC_DATA_URL")
HACKER_NEWS = Service("Hacker News Search", "https://hn.algolia.com", "VR_HACKER_NEWS_URL")


def _contact() -> str:
    """VR_CONTACT, with only the characters that a header can hold."""
    words = os.environ.get("VR_CONTACT", "").split()
    return "".join(char for char in " ".join(words) if " " <= char <= "~").strip()[:200]


def _for_wikimedia() -> str:
    """A User-Agent in the form that Wikimedia asks for, which suits the others too."""
    import httpx2

    who = f" ({_contact()})" if _contact() else ""
    return f"vrcli/{VERSION}{who} httpx2/{httpx2.__version__}"


def _for_the_sec() -> str:
    if not re.search(r"[\w.+-]+@[\w-]+\.[\w.-]+", _contact()):
        raise Unreached("the SEC asks who is calling: set VR_CONTACT to 'Your Name you@host.org'")
    return f"vrcli/{VERSION} {_contact()}"
