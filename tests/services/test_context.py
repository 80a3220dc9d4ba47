import asyncio
import gzip
import socket
import subprocess
import sys

import pytest

from fake_services import Reply
from vrcli.desks.sources.base import Unavailable
from vrcli.desks.sources.specs import SERVICES
from vrcli.records import replace
from vrcli.services import hosts
from vrcli.services.hosts import WIKIPEDIA, Spacing

SUBJECTS = {"place": "Mission Peak", "film": "The Glass Harbor", "company": "LNTW"}
ONLINE = [name for name in SERVICES if name != "crowd"]


def get(turn, path="/a", **options):
    host = replace(WIKIPEDIA, **options)
    return turn.run(lambda context: host.json(context, dict[str, int], path))


def test_every_request_is_counted_including_redirects(turn, server):
    server.reply("/a", status=301, headers={"Location": "/b"})
    server.reply("/b", {"n": 1})

    assert get(turn) == {"n": 1}
    assert turn.meter.fetches == len(server.requests) == 2


def test_a_refused_connection_is_not_a_fetch(turn, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("VR_WIKIPEDIA_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(Unavailable, match="Wikipedia could not be reached"):
            get(turn)
    assert turn.meter.fetches == 0


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply("<html>", 503), r"answered with an error \(HTTP 503\)"),
        (Reply("", 429), r"is limiting requests \(HTTP 429\)"),
        (Reply("Set a User-Agent", 403), "refused the request"),
        (Reply("<html>"), "not JSON"),
        (Reply(b'{"\xff": 1}'), "not JSON"),
        (Reply([1]), "wrong shape"),
        (Reply("plain", headers={"Content-Encoding": "gzip"}), "broken reply"),
        (Reply("{", headers={"Content-Length": "9", "Connection": "close"}), "broken reply"),
        (Reply(status=302, headers={"Location": "/a"}), "redirected too many times"),
        (Reply(status=302), "HTTP 302"),
        (Reply(status=302, headers={"Location": "mailto:nobody"}), "Wikipedia"),
        (Reply(status=302, headers={"Location": "ftp://127.0.0.1/a"}), "another host"),
        (Reply(" " * 2000), "more than 1,000 bytes"),
        (Reply(gzip.compress(b" " * 9000), headers={"Content-Encoding": "gzip"}), "more than"),
    ],
)
def test_each_failure_has_a_plain_reason(turn, server, reply, reason):
    server.route("/a", lambda _: reply)

    with pytest.raises(Unavailable, match=reason):
        get(turn, limit=1000)


@pytest.mark.parametrize("contact", ["", "Ada ada@example.org"])
def test_a_429_from_wikipedia_names_the_contact_variable(turn, server, monkeypatch, contact):
    monkeypatch.setenv("VR_CONTACT", contact)
    server.reply("/w/", status=429)

    assert "VR_CONTACT" in turn.reason("plot", film="The Glass Harbor")


def test_the_size_limit_applies_before_the_body_ends(turn, server):
    server.reply("/a", " " * 2000, headers={"Content-Length": "999999999"})

    with pytest.raises(Unavailable, match="more than 1,000 bytes"):
        get(turn, limit=1000)


def test_a_silent_service_times_out(turn, server, monkeypatch):
    monkeypatch.setattr(hosts, "TIMEOUT", 0.05)
    server.delay("/a", 60)

    with pytest.raises(Unavailable, match="Wikipedia timed out"):
        get(turn)


@pytest.mark.parametrize("url", ["wikipedia", "file:///tmp", "http://127.0.0.1:port", "http://["])
def test_a_bad_base_url_names_its_variable(turn, monkeypatch, url):
    monkeypatch.setenv("VR_WIKIPEDIA_URL", url)

    with pytest.raises(Unavailable, match="VR_WIKIPEDIA_URL"):
        get(turn)


def test_the_user_agent_names_the_program_and_the_contact(turn, server, monkeypatch):
    monkeypatch.setenv("VR_CONTACT", "Zoë\r\nX-Other: me@example.com")
    server.reply("/a", {})

    get(turn)

    headers = server.requests[0].headers
    assert headers["user-agent"].startswith("vrcli/")
    assert "me@example.com) httpx2/" in headers["user-agent"]
    assert "x-other" not in headers


def test_a_shared_look_up_survives_one_waiter_being_cancelled(turn):
    async def work(context):
        started, release = [], asyncio.Event()

        async def look_up():
            started.append(1)
            await release.wait()
            return "found"

        first, second = context.once("key", look_up), context.once("key", look_up)
        await asyncio.sleep(0)
        first.cancel()
        await asyncio.sleep(0)
        release.set()
        return await second, len(started)

    assert turn.run(work) == ("found", 1)


def test_closing_stops_abandoned_look_ups(turn):
    async def work(context):
        waiter = context.once("key", asyncio.Event().wait)
        await context.aclose()
        return waiter.cancelled(), len(asyncio.all_tasks())

    assert turn.run(work) == (True, 1)


def test_offline_no_source_sends_anything(turn, server):
    reasons = turn.together(*((name, SUBJECTS) for name in ONLINE), offline=True)

    assert set(reasons) == {"offline"}
    assert server.requests == []


def test_an_offline_turn_does_not_import_the_http_client():
    script = f"""
import asyncio, sys
from vrcli.desks.sources.fetching import service
from vrcli.desks.sources.specs import SERVICES
from vrcli.desks.sources.context import Context
async def main():
    context = Context(offline=True)
    calls = [service(name)({SUBJECTS}, context) for name in SERVICES]
    await asyncio.gather(*calls, return_exceptions=True)
    await context.aclose()
asyncio.run(main())
print("httpx2" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(
    "value", [None, "", " ?/ ", "..", True, ["a"], {"a": 1}, 10**400, "x" * 999]
)
def test_unusable_arguments_are_unavailable_with_no_request(turn, server, value):
    results = turn.together(*((name, dict.fromkeys(SUBJECTS, value)) for name in SERVICES))

    assert all(isinstance(result, str) for result in results)
    assert server.requests == []


@pytest.mark.parametrize(
    "value", ["../../x", "a/../b", "a?b=c#d", "//x", "%2e%2e/x", "a\\b\0\ud800"]
)
def test_arguments_cannot_leave_their_path(turn, server, value):
    turn.together(*((name, dict.fromkeys(SUBJECTS, value)) for name in ONLINE))

    fixed = {"/v1/search", "/w/api.php", "/search", "/api/v1/search", "/files/company_tickers.json"}
    folders = {"/api/rest_v1/page/summary"}
    assert server.requests
    for request in server.requests:
        assert request.path in fixed or request.path.rpartition("/")[0] in folders
        assert "b" not in request.query


@pytest.mark.parametrize("body", ["null", "{}", '{"results": [7], "query": [], "data": {}}'])
def test_junk_from_every_service_is_unavailable(turn, server, body):
    server.reply("/", body)

    assert all(isinstance(r, str) for r in turn.together(*((name, SUBJECTS) for name in ONLINE)))


def test_a_pace_gives_one_slot_in_each_gap():
    pace = Spacing(0.25)

    assert [pace.claim(now) for now in (1, 1, 1.125, 1.25, 9, 9)] == [0, 0.25, 0.125, 0, 0, 0.25]
