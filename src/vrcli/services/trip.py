"""The trip desk's sources: Open-Meteo's forecast, Wikipedia on the place, and a modelled crowd.

What asks a service is imported once the turn is known to be online, so that offline it starts fast.
"""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from vrcli.desks.days import SATURDAY, USUAL_DAY, WEEKDAYS, named_days
from vrcli.desks.sources.base import Evidence, Unavailable
from vrcli.desks.sources.context import Context
from vrcli.services.place_names import parse_place
from vrcli.services.text import clip, optional, required

LEVELS = ("quiet", "moderate", "busy")


async def weather(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """The forecast for one day at one place."""
    place = parse_place(required(arguments, "place"))
    # The day is read first, so that a stand-in for Saturday never hides a day not understood.
    named = named_days(optional(arguments, "day"), context.dated, place.name)
    context.require_network()
    from vrcli.services.forecast import forecast_for
    from vrcli.services.places import locate

    return await forecast_for(await locate(place, context), named, context)


async def place(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """What Wikipedia says about the spot that the forecast is for."""
    name = parse_place(required(arguments, "place"))
    context.require_network()
    from vrcli.services import wikipedia
    from vrcli.services.places import article_about, locate

    spot = await locate(name, context)
    article = await article_about(spot, context)
    lead = f"About {spot.label}: "
    return Evidence(
        lead + clip(article.extract, 600 - len(lead)),
        "live",
        f"{spot.label}; {wikipedia.credit(article.title)}",
    )


async def crowd(arguments: Mapping[str, Any], context: Context) -> Evidence:
    """A modelled estimate, which exists to show how made-up evidence is labelled."""
    place = parse_place(required(arguments, "place")).core
    weekday = _weekday(optional(arguments, "day"), context.dated, place.name)
    weekend = weekday is not None and weekday >= SATURDAY
    level = LEVELS[zlib.crc32(place.key.encode()) % 2 + weekend]
    when = "typical day" if weekday is None else WEEKDAYS[weekday]
    return Evidence(
        f"Crowds at {place.name} on a {when} are estimated to be {level}. "
        "This is a modelled estimate, not a measurement.",
        "synthetic",
        "modelled from the place's name and the day of the week; never measured",
    )


def _weekday(day: str, question: str, place: str) -> int | None:
    """The day of the week, where it can be told without a clock."""
    weekdays = set()
    with suppress(Unavailable):
        for named in named_days(day, question, place) or [USUAL_DAY]:
            dated = named.written and named.written[0]
            weekdays.add(named.on(date.min).weekday() if dated else named.weekday)
    weekdays.discard(None)
    return weekdays.pop() if len(weekdays) == 1 else None
