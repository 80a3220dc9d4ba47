import pytest

from fake_services import SUMMARY, Reply, fixture
from vrcli.desks.sources.base import Unavailable
from vrcli.desks.sources.fetching import service
from vrcli.services import places
from vrcli.services.place_names import PlaceName, parse_place

PEAK = "Mission Peak"
CALIFORNIA = "Mission Peak, California, United States"
WASHINGTON = "Mission Peak, Washington, United States"


def both(turn, weather, place=None, question=""):
    calls = ("weather", {"place": weather}), ("place", {"place": place or weather})
    return turn.together(*calls, question=question)


def article(**changes):
    return fixture("summaries.json")[PEAK] | changes


def forecast(server, units=None, **daily):
    body = {"daily": {"time": ["2027-01-02"], **daily}, "daily_units": units or {}}
    server.reply("/v1/forecast", body)


def test_weather_is_for_the_coming_saturday_at_the_place(turn, server):
    evidence = turn.evidence("weather", place=PEAK)

    assert evidence.text == (
        f"Forecast for {CALIFORNIA} on Saturday 2027-01-02: mostly clear, with a high of "
        "68°F (20°C), a 10% chance of precipitation and wind up to 12 mph."
    )
    assert evidence.provenance == "live"
    assert all(credit in evidence.detail for credit in ("open-meteo.com", "CC BY 4.0", "GeoNames"))
    assert server.seen("/v1/forecast")[0].query["timezone"] == "auto"


def test_weather_follows_the_day_in_the_question(turn):
    assert "Sunday 2027-01-03: heavy rain" in turn.text("weather", "Hike on Sunday?", place=PEAK)


def test_a_day_outside_the_forecast_is_unavailable(turn):
    reason = turn.reason("weather", place=PEAK, day="March 3")

    assert reason == "2027-03-03 is outside the forecast, which covers 2026-12-30 to 2027-01-09"


def test_a_day_not_understood_costs_no_request(turn, server):
    assert "'someday' was not understood" in turn.reason("weather", place=PEAK, day="someday")
    assert server.requests == []


def test_null_values_are_left_out(turn, server):
    forecast(server, weather_code=[None], precipitation_probability_max=[0], temperature_2m_max=[])
    assert turn.text("weather", place=PEAK).endswith("02: a 0% chance of precipitation.")

    forecast(server, weather_code=[None])
    assert "no values for 2027-01-02" in turn.reason("weather", place=PEAK)


def test_metric_units_and_the_older_code_name_are_understood(turn, server):
    units = {"temperature_2m_max": "°C", "wind_speed_10m_max": "km/h"}
    forecast(server, units, weathercode=[0], temperature_2m_max=[20], wind_speed_10m_max=[16])

    assert "clear, with a high of 68°F (20°C) and wind up to 10 mph" in turn.text(
        "weather", place=PEAK
    )


def test_weather_and_place_share_three_requests(turn, server):
    weather, place = both(turn, PEAK)

    assert place.text.startswith(f"About {CALIFORNIA}: Mission Peak is a summit east of Fremont")
    assert "CC BY-SA 4.0, https://en.wikipedia.org/wiki/Mission_Peak" in place.detail
    assert CALIFORNIA in weather.text
    assert server.seen("/v1/forecast")[0].query["latitude"] == "37.5124"
    assert turn.meter.fetches == 3


@pytest.mark.parametrize(
    ("first", "second", "label"),
    [
        ("mission peak", "Mission Peak Trail", CALIFORNIA),
        ("Mission Peak, Fremont, CA", "Mission Peak California", CALIFORNIA),
        ("Misson Peak", PEAK, CALIFORNIA),
        ("Mt. Tamalpais", "Mount Tam", "Mount Tamalpais, California, United States"),
    ],
)
def test_two_spellings_are_one_spot(turn, first, second, label):
    assert [result.detail.split(";")[0] for result in both(turn, first, second)] == [label, label]


@pytest.mark.parametrize(
    ("asked", "question"), [("Mission Peak, WA", ""), (PEAK, "Hike Mission Peak in Washington?")]
)
def test_a_distant_namesake_is_not_described(turn, asked, question):
    weather, place = both(turn, PEAK, asked, question)

    assert WASHINGTON in weather.text
    assert place == f"Wikipedia has no article with the name and position of {WASHINGTON}"


def test_the_article_about_a_lesser_namesake_is_found_by_search(turn, server):
    title = "Mission Peak (Washington)"
    server.reply("/w/api.php", {"query": {"search": [{"title": PEAK}, {"title": title}]}})
    lesser = article(title=title, coordinates={"lat": 47.3, "lon": -120.4}, extract="A ridge.")
    server.reply(SUMMARY + "Mission_Peak_", lesser)

    assert turn.text("place", place="Mission Peak, WA") == f"About {WASHINGTON}: A ridge."


def test_a_guess_among_namesakes_says_so(turn, server):
    server.reply(SUMMARY, status=404)

    assert turn.text("weather", place=PEAK).endswith("Other places have the same name.")
    assert turn.text("weather", place=f"{PEAK}, CA").endswith("12 mph.")


def test_a_turn_can_compare_namesakes(turn):
    calls = [("weather", {"place": f"{PEAK}, {state}"}) for state in ("CA", "WA")]

    assert [r.detail.split(";")[0] for r in turn.together(*calls)] == [CALIFORNIA, WASHINGTON]


def test_a_qualifier_that_does_not_match_is_unavailable_and_can_be_dropped(turn):
    async def retry(context):
        with pytest.raises(Unavailable, match="no place matched 'Mission Peak, Texas'"):
            await service("weather")({"place": "Mission Peak, Texas"}, context)
        return await service("weather")({"place": PEAK}, context)

    assert CALIFORNIA in turn.run(retry).text


def test_the_gazetteer_s_distant_namesake_does_not_take_the_forecast(turn, server):
    server.reply("/v1/search", {"results": fixture("places.json")[:1]})

    weather, place = both(turn, PEAK)

    assert server.seen("/v1/forecast")[0].query["latitude"] == "37.5125"
    assert all("Mission Peak (Mountain in California" in r.text for r in (weather, place))


def test_place_works_when_open_meteo_is_down(turn, server):
    server.reply("/v1/", status=503)

    weather, place = both(turn, "Mission Peak, CA, USA")

    assert "HTTP 503" in weather
    assert "east of Fremont" in place.text


def test_weather_works_when_wikipedia_is_down(turn, server):
    server.reply(SUMMARY, status=503)
    server.reply("/w/", status=503)

    weather, place = both(turn, "Mission Peak, Fremont, California")

    assert CALIFORNIA in weather.text
    assert "HTTP 503" in place


@pytest.mark.parametrize(("source", "hung"), [("weather", SUMMARY), ("place", "/v1/search")])
def test_a_hung_service_does_not_hold_up_the_other(turn, server, monkeypatch, source, hung):
    monkeypatch.setattr(places, "PATIENCE", 0.01)
    server.delay(hung, 60)

    assert PEAK in turn.text(source, place=PEAK)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"title": "Fremont, California"}, "another subject"),
        ({"type": "disambiguation"}, "disambiguation"),
        ({"type": "no-extract"}, "no article"),
        ({"coordinates": None}, "no coordinates"),
        ({"coordinates": {"lat": 1, "lon": 2, "globe": "moon"}}, "no coordinates"),
    ],
)
def test_a_wrong_place_under_http_200_is_caught(turn, server, changes, reason):
    other = fixture("places.json")[1] | {"name": "Mission Peak Estates"}
    server.reply("/v1/search", {"results": [other]})
    server.reply(SUMMARY, article(**changes))

    assert all(reason in result for result in both(turn, PEAK))


def test_a_redirect_to_the_full_name_is_followed(turn, server):
    moved = Reply(status=302, headers={"Location": "Mount_Tamalpais"})
    server.route(SUMMARY, lambda request: moved if request.path.endswith("Tam") else None)

    assert "Marin County" in turn.text("place", place="Mt Tam")


def test_a_long_article_is_cut_at_a_sentence(turn, server):
    server.reply(SUMMARY, article(extract="It is a steep climb. " * 99))

    text = turn.text("place", place=PEAK)

    assert 500 < len(text) <= 600
    assert text.endswith("climb.")


def test_a_state_in_a_name_is_not_a_qualifier():
    for name in ("Mount Washington", "New York", "University of California", "West Virginia"):
        assert parse_place(name) == PlaceName(name)
    assert parse_place("Portland OR") == PlaceName("Portland", ("or",))


def test_crowd_is_modelled_the_same_way_every_time_with_no_network(turn, server):
    calls = [("crowd", {"place": PEAK, "day": day}) for day in (None, "2027-01-02", "Monday", "x")]

    saturday, dated, monday, unknown = turn.together(*calls, offline=True)

    assert saturday == dated
    assert saturday.provenance == "synthetic"
    assert "Saturday are estimated to be moderate. This is a modelled" in saturday.text
    assert "Monday are estimated to be quiet" in monday.text
    assert "on a typical day" in unknown.text
    assert server.requests == []
