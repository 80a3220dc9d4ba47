"""What Wikipedia says about the spot that the forecast is for."""

from collections.abc import Mapping
from typing import Any

from vrcli.sources import wikipedia
from vrcli.sources.base import Evidence
from vrcli.sources.context import Context
from vrcli.sources.place_names import parse_place
from vrcli.sources.spots import article_about, locate
from vrcli.sources.text import clip, required


async def fetch(arguments: Mapping[str, Any], context: Context) -> Evidence:
    spot = await locate(parse_place(required(arguments, "place")), context)
    article = await article_about(spot, context)
    lead = f"About {spot.label}: "
    return Evidence(
        lead + clip(article.extract, 600 - len(lead)),
        "live",
        f"{spot.label}; {wikipedia.credit(article.title)}",
    )
