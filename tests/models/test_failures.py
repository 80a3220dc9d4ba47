import asyncio
import socket
import threading
import time
from email.utils import formatdate

import pytest

from fake_provider import KEYS, STREAM, Raw, error, sse, streamed
from vrcli.errors import ProviderError
from vrcli.models.budget import Budget
from vrcli.models.caller import Caller
from vrcli.models.choice import connect
from vrcli.session.messages import Request, say


@pytest.fixture
def failure(provider, send):
    def failure(spec, response):
        provider.respond = response if callable(response) else lambda seen: response
        before = len(provider.seen)
        with pytest.raises(ProviderError) as caught:
            send(spec)
        assert len(provider.seen) == before + 1
        return caught.value

    return failure


def call(spec, log, *, on_text=None, timeout=30):
    async def once():
        caller = Caller(connect(spec), Budget(5, None), timeout=timeout)
        try:
            return await caller.call(
                Request(messages=(say("user", "Go?"),)), log.append, on_text=on_text
            )
        finally:
            await caller.model.aclose()

    return asyncio.run(once())


@pytest.mark.parametrize(
    ("response", "kind", "retry", "words"),
    [
        (error(401, "Bad key."), "auth", False, "vr keys set"),
        (error(403, "Not here."), "auth", False, "denied access"),
        (error(404, "Unknown."), "rejected", False, "Check the id in --model"),
        (error(400, "Too long."), "rejected", False, 'It said: "Too long."'),
        (error(429, "Slow down."), "rate_limit", True, "rate limiting"),
        (error(429, "Pay.", code="insufficient_quota"), "rejected", False, "billing"),
        (error(529, "Busy."), "overloaded", True, "is overloaded"),
        (error(500, "Oops.", {"x-should-retry": "false"}), "overloaded", False, "server error"),
        (Raw(502, body="<html>Bad gateway</html>"), "overloaded", True, "(502). Try again"),
        (Raw(504, body="upstream is slow"), "timeout", True, "timed out"),
        (Raw(200, body="\n<html>Sign in</html>"), "bad_reply", False, "a web page"),
        (Raw(200, body={}), "bad_reply", False, "an empty object"),
        (Raw(200, body={"ok": True}), "bad_reply", False, "an unknown form"),
        (Raw(200, body="It works!"), "bad_reply", False, "plain text"),
        (Raw(200), "bad_reply", False, "an empty response"),
        (Raw(200, STREAM, "data: {oops\n\n"), "bad_reply", False, "an unknown form"),
        (Raw(200, STREAM), "cut_off", True, "before the reply was complete"),
        (error(200, "Slow down.", code=429), "rate_limit", True, "rate limiting"),
    ],
)
def test_each_failure_has_its_own_plain_message(spec, response, kind, retry, words, failure):
    found = failure(spec, response)

    assert (found.kind, found.retry) == (kind, retry)
    assert words in str(found)


def test_an_overload_inside_a_stream_is_an_overload(spec, failure):
    busy = {"type": "overloaded_error", "message": "Busy."}

    def respond(seen):
        event = {"type": "error", "error": busy}
        if seen.wire == "responses":
            event = {"type": "response.failed", "response": {"error": busy}}
        return Raw(200, STREAM, "".join([*streamed(seen, "GO")[:2], sse(event)]))

    found = failure(spec, respond)

    assert (found.kind, found.retry) == ("overloaded", True)
    assert "is overloaded" in str(found)


@pytest.mark.parametrize("ending", ["closed", "dropped", "mid-event"])
def test_a_stream_that_ends_early_is_never_a_reply(spec, ending, failure):
    def broken(seen):
        events = streamed(seen, "GO, unless it rains")
        last = len(events) - (3 if seen.wire == "chat" else 1)
        yield from events[:last]
        if ending == "dropped":
            raise ConnectionError
        if ending == "mid-event":
            yield events[last][:-5]

    assert failure(spec, lambda seen: Raw(200, STREAM, broken(seen))).kind == "cut_off"


def test_a_server_that_is_not_running_is_named(spec, provider, send, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        for name, value in provider.env().items():
            monkeypatch.setenv(name, value.replace(provider.url, f"http://{host}/hush"))

        with pytest.raises(ProviderError, match=host) as caught:
            send(spec)

    assert (caught.value.kind, caught.value.retry) == ("connection", True)
    assert "hush" not in str(caught.value)


def test_a_stream_that_trickles_for_ever_meets_the_deadline(spec, provider):
    over = threading.Event()

    def trickle():
        while not over.wait(0.01):
            yield ": still here\n\n"

    provider.respond = lambda seen: Raw(200, STREAM, trickle())
    log = []

    with pytest.raises(ProviderError, match="--timeout") as caught:
        call(spec, log, timeout=0.1)
    over.set()

    assert (caught.value.kind, len(log)) == ("timeout", 1)


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "3"}, 3),
        ({"retry-after": "3", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "3", "retry-after-ms": "0"}, 3),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "-1"}, None),
    ],
)
def test_the_wait_that_a_provider_asks_for_is_read(headers, wait, failure):
    assert failure("openai", error(429, "Slow down.", headers)).wait == wait


def test_a_wait_may_be_given_as_a_date(failure):
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}

    assert 3000 < failure("openai", error(429, "Slow down.", headers)).wait <= 3600


def test_a_content_filter_is_a_refusal(provider, send):
    provider.respond = lambda seen: error(400, "Filtered.", code="content_filter")

    reply = send("azure:hikes")

    assert (reply.stop, reply.message.text) == ("refusal", "Filtered.")


def test_a_gateway_that_wants_the_new_ceiling_field_gets_it(provider):
    wanted = "max_completion_tokens"
    refusal = error(400, f"Use '{wanted}' instead.", {"retry-after-ms": "1"})
    provider.respond = lambda seen: "GO" if wanted in seen.body else refusal

    assert call("compatible:gateway", []).message.text == "GO"
    assert ["max_tokens" in seen.body for seen in provider.seen] == [True, False]


@pytest.mark.parametrize("padding", [0, 280])
def test_an_error_that_echoes_keys_shows_no_part_of_them(spec, padding, failure):
    found = failure(spec, error(400, "." * padding + " ".join(KEYS.values())))

    assert "[redacted]" in str(found)
    assert "canary" not in str(found)


def test_a_half_masked_key_in_a_401_is_not_repeated(failure):
    assert "a1f9" not in str(failure("openai", error(401, "Incorrect key: sk-proj-****a1f9.")))


def test_a_reply_that_echoes_keys_shows_none(spec, provider, caplog):
    provider.respond = lambda seen: " ".join(KEYS.values())
    log, heard = [], []
    caplog.set_level("DEBUG")

    reply = call(spec, log, on_text=heard.append)

    assert "".join(heard) == reply.message.text == " ".join(["[redacted]"] * len(KEYS))
    assert "canary" not in repr(log) + caplog.text
