"""Open-Meteo's forecast for one spot and day, as a sentence."""

from datetime import date
from typing import Annotated

from pydantic import AliasChoices, Field

from vrcli.desks.days import WEEKDAYS, Day, choose_date
from vrcli.desks.sources.base import Evidence, Unavailable
from vrcli.desks.sources.context import Context
from vrcli.services.hosts import FORECAST, ServiceJson
from vrcli.services.places import Spot
from vrcli.wording import listed

CONDITIONS = {
    0: "clear",
    1: "mostly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    48: "rime fog",
    51: "light drizzle",
    53: "moderate drizzle",
    55: "dense drizzle",
    56: "light freezing drizzle",
    57: "dense freezing drizzle",
    61: "slight rain",
    63: "moderate rain",
    65: "heavy rain",
    66: "light freezing rain",
    67: "heavy freezing rain",
    71: "slight snow",
    73: "moderate snow",
    75: "heavy snow",
    77: "snow grains",
    80: "slight rain showers",
    81: "moderate rain showers",
    82: "violent rain showers",
    85: "slight snow showers",
    86: "heavy snow showers",
    95: "thunderstorm",
    96: "thunderstorm with slight hail",
    99: "thunderstorm with heavy hail",
}

_Series = list[Annotated[float, Field(ge=-1000, le=1000)] | None]


class _Daily(ServiceJson):
    time: Annotated[list[date], Field(min_length=1)]
    code: _Series = Field([], validation_alias=AliasChoices("weather_code", "weathercode"))
    temperature_2m_max: _Series = []
    precipitation_probability_max: _Series = []
    wind_speed_10m_max: _Series = []


class _Forecast(ServiceJson):
    daily: _Daily
    daily_units: dict[str, str] = {}


async def forecast_for(spot: Spot, named: list[Day], context: Context) -> Evidence:
    """The forecast for the day that was named, or else for Saturday."""
    params: dict[str, str | float] = {
        "latitude": spot.latitude,
        "longitude": spot.longitude,
        "daily": "weather_code,temperature_2m_max,precipitation_probability_max,wind_speed_10m_max",
        "timezone": "auto",
        "forecast_days": 16,
        "temperature_unit": "fahrenheit",
        "wind_speed_unit": "mph",
    }
    forecast = await FORECAST.json(context, _Forecast, "/v1/forecast", **params)
    dates = forecast.daily.time
    day = choose_date(named, dates[0])
    if day not in dates:
        raise Unavailable(f"{day} is outside the forecast, which covers {dates[0]} to {dates[-1]}")
    outlook = _outlook(forecast, dates.index(day))
    if not outlook:
        raise Unavailable(f"Open-Meteo has no values for {day}")
    located_by = "GeoNames" if spot.entry else "Wikipedia"
    doubt = " Other places have the same name." if spot.guessed else ""
    return Evidence(
        f"Forecast for {spot.label} on {WEEKDAYS[day.weekday()]} {day}: {outlook}.{doubt}",
        "live",
        f"{spot.label}; Open-Meteo, CC BY 4.0, https://open-meteo.com; located by {located_by}",
        caution="" if named else f"no day was read, so this is for Saturday {day}",
    )


def _outlook(forecast: _Forecast, index: int) -> str:
    def value(series: _Series) -> float | None:
        return series[index] if index < len(series) else None

    daily, units, figures = forecast.daily, forecast.daily_units, []
    # A mirror may ignore the units that were asked for.
    if (high := value(daily.temperature_2m_max)) is not None:
        high = high * 1.8 + 32 if units.get("temperature_2m_max") == "°C" else high
        figures.append(f"a high of {round(high)}°F ({round((high - 32) / 1.8)}°C)")
    if (chance := value(daily.precipitation_probability_max)) is not None:
        figures.append(f"a {round(chance)}% chance of precipitation")
    if (wind := value(daily.wind_speed_10m_max)) is not None:
        wind = wind / 1.609 if units.get("wind_speed_10m_max") == "km/h" else wind
        figures.append(f"wind up to {round(wind)} mph")
    code = value(daily.code)
    sky = "" if code is None else CONDITIONS.get(int(code), f"WMO weather code {code:g}")
    return ", with ".join(filter(None, [sky, listed(figures)]))
