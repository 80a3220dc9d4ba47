import gzip
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx2
import pytest

import vrcli
from fake_provider import KEYS, STREAM, Raw, error, streamed, whole
from scenarios import VR
from vrcli.ingest.building import ImportOptions, build
from vrcli.ingest.relay.routes import redirected, routes_for
from vrcli.ingest.relay.server import relaying
from vrcli.ingest.relay.tape import Tape
from vrcli.models.providers import PROVIDERS

ROOT = Path(__file__).parents[2]
BODY = {"model": "m", "messages": [{"role": "user", "content": "Go?"}]}
FRAMEWORKS = {"pydantic_ai": "pydantic_ai", "langgraph": "langchain_anthropic"}
POST = """
import json, os, urllib.request as web
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Go?"}]}).encode()
headers = {"Authorization": "Bearer only-the-child-knows-7"}
web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)).read()
"""


@contextmanager
def relayed():
    """A client that stands where the child would, and the tape, complete once the block ends."""
    tape = Tape()
    with (
        relaying(routes_for(os.environ)[0], tape) as urls,
        httpx2.Client(base_url=urls["OPENAI_BASE_URL"], trust_env=False) as client,
    ):
        yield client, tape
    tape.close()


def sessions_on(tape):
    return [
        build(each, ImportOptions.checked(None, None, None))
        for each in tape.threads.conversations()
    ]


def test_a_recording_is_exact_and_keeps_its_beta_features(provider):
    with relayed() as (client, tape):
        client.post("/chat/completions", json=BODY, headers={"anthropic-beta": "a-1, b-2"})

    [setup] = sessions_on(tape)[0].setups
    assert (setup.exact, setup.settings["betas"]) == (True, ["a-1", "b-2"])


def lenient(seen):
    if seen.tools and not seen.results:
        return [(name, {}) for name in seen.tools]
    return "APPROVE." if "Goodwill" in seen.text else "DENY."


@pytest.mark.parametrize("kind", ["anthropic", "responses", *FRAMEWORKS])
def test_an_unmodified_agent_is_recorded_and_its_planted_cause_is_found(provider, kind):
    if kind in FRAMEWORKS and not find_spec(FRAMEWORKS[kind]):
        pytest.skip("the `frameworks` dependency group is not installed")
    provider.respond = lenient
    command = [sys.executable, str(ROOT / "fixtures" / "traces" / "agents.py"), kind]

    recorded = vrcli.record(command, outcome="choice:APPROVE,DENY")

    imported = recorded.imported
    assert (recorded.exit_code, recorded.calls, len(imported.sessions)) == (0, 2, 1)
    assert (imported.turn, imported.decision) == (2, "APPROVE")
    assert vrcli.prove(imported, model=imported.model).proof.causes == (("notes[2]",),)
    assert not any(key in Path(imported.path).read_text() for key in KEYS.values())


def test_the_example_refunds_because_of_one_note():
    example = ROOT / "examples" / "agent"
    toy = [sys.executable, example / "toy_model.py", sys.executable, *VR]
    agent = [sys.executable, example / "refund_agent.py"]

    ran = subprocess.run([*toy, "record", "--outcome", "tool:amount", *agent], capture_output=True)
    prove = ["why", "2", "--prove", "--model", "compatible:toy-rules", "--json"]
    proved = subprocess.run([*toy, *prove], capture_output=True)

    assert ran.stdout.decode().strip() == "I have refunded your order."
    assert b"vr why 2" in ran.stderr
    assert json.loads(proved.stdout)["proof"]["causes"] == [["search_notes[2]"]]


def test_a_stream_passes_through_unchanged_and_as_it_comes(provider):
    read_first, events = threading.Event(), []

    def chunks():
        yield events[0]
        assert read_first.wait(5)
        yield from events[1:]

    def respond(seen):
        events.extend([": a comment\n\n", *streamed(seen, "GO, at length.")])
        return Raw(200, STREAM | {"x-request-id": "r1"}, chunks())

    provider.respond = respond
    content, headers = json.dumps(BODY, indent=3).encode(), {"x-mine": "kept"}
    with (
        relayed() as (client, tape),
        client.stream("POST", "chat/completions?a=b", content=content, headers=headers) as got,
    ):
        pieces = got.iter_bytes()
        first = next(pieces)
        read_first.set()
        assert first + b"".join(pieces) == "".join(events).encode()

    [seen], [session] = provider.seen, sessions_on(tape)
    assert (seen.path, seen.headers["x-mine"]) == ("/openai/v1/chat/completions?a=b", "kept")
    assert (seen.headers["content-length"], got.headers["x-request-id"]) == (
        f"{len(content)}",
        "r1",
    )
    assert session.messages[-1].text == "GO, at length."


def test_a_compressed_reply_is_recorded(provider):
    def respond(seen):
        body = gzip.compress(json.dumps(whole(seen, "GO")).encode())
        return Raw(200, {"content-encoding": "gzip"}, body)

    provider.respond = respond
    with relayed() as (client, tape):
        got = client.post("chat/completions", json=BODY, headers={"accept-encoding": "br, gzip"})

    assert provider.seen[0].headers["accept-encoding"] == got.headers["content-encoding"] == "gzip"
    assert sessions_on(tape)[0].messages[-1].text == "GO"


def test_a_failed_call_and_its_retry_are_one_turn(provider):
    answers = iter([error(429, "Slow down.", {"retry-after": "1"}), "GO"])
    provider.respond = lambda seen: next(answers)
    with relayed() as (client, tape):
        refused = client.post("chat/completions", json=BODY)
        client.post("chat/completions", json=BODY)

    [session] = sessions_on(tape)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert [turn.status for turn in session.turns] == ["complete"]
    assert ["Slow down." in call.error for call in session.calls] == [True, False]


def test_a_broken_stream_breaks_for_the_child_and_is_no_answer(provider):
    def chunks(seen):
        yield from streamed(seen, "GO, but only if")[:2]
        raise ConnectionError

    provider.respond = lambda seen: Raw(200, STREAM, chunks(seen))
    with relayed() as (client, tape), pytest.raises(httpx2.RemoteProtocolError):
        client.post("chat/completions", json=BODY)

    [turn] = sessions_on(tape)[0].turns
    assert (turn.status, turn.reply) == ("partial", None)


def test_a_child_that_hangs_up_stops_the_providers_stream(provider):
    stopped = threading.Event()

    def endless():
        try:
            while True:
                yield ": still thinking\n\n"
        finally:
            stopped.set()

    provider.respond = lambda seen: Raw(200, STREAM, endless())
    with relayed() as (client, _):
        with client.stream("POST", "chat/completions", json=BODY) as got:
            next(got.iter_bytes())
        assert stopped.wait(10)


def test_an_endpoint_that_is_down_is_a_bad_gateway_and_a_failed_turn(provider):
    provider.close()
    with relayed() as (client, tape):
        assert client.post("chat/completions", json=BODY).status_code == 502

    assert "could not be reached" in sessions_on(tape)[0].turns[0].error


def test_only_the_child_is_served_and_only_below_its_endpoint(provider):
    with relayed() as (client, tape):
        root, token = client.base_url.copy_with(raw_path=b"/"), client.base_url.path.split("/")[1]
        paths = ["v1", "guess/openai_base_url", f"{token}/other", f"{token}/openai_base_url/%2e%2e"]
        codes = {client.post(f"{root}{path}/responses", json=BODY).status_code for path in paths}

    assert (root.host, codes, provider.seen, tape.model_calls) == ("127.0.0.1", {404}, [], 0)


def test_a_redirect_is_the_childs_to_follow_and_other_calls_are_only_forwarded(provider):
    provider.respond = lambda seen: Raw(307, {"location": f"{provider.url}/other/responses"})
    with relayed() as (client, tape):
        assert client.post("chat/completions", json=BODY).status_code == 307
        client.post("embeddings", json={"input": "text"})
        client.get("models")

    paths = [seen.path.removeprefix("/openai/v1/") for seen in provider.seen]
    assert (paths, tape.model_calls) == (["chat/completions", "embeddings", "models"], 1)
    assert provider.seen[1].body == {"input": "text"}


@pytest.mark.parametrize(
    ("environment", "dotenv", "hosts"),
    [
        ({}, "# OPENAI_BASE_URL=old", ["api.openai.com", "api.anthropic.com"]),
        ({"OPENAI_API_BASE": "http://gateway/v1"}, "", ["gateway", "api.anthropic.com"]),
        ({}, "export ANTHROPIC_BASE_URL=http://gateway", ["api.openai.com"]),
        ({"AZURE_OPENAI_ENDPOINT": "https://mine"}, "", ["api.anthropic.com", "mine"]),
    ],
)
def test_a_default_endpoint_is_assumed_only_where_no_other_is_named(environment, dotenv, hosts):
    Path(".env").write_text(dotenv)

    assert [route.upstream.host for route in routes_for(environment)[0]] == hosts


@pytest.fixture
def unnamed(provider, monkeypatch):
    """No endpoint is exported, and each provider's own API is the loopback server."""
    for name in ("openai", "anthropic"):
        service = PROVIDERS[name]
        monkeypatch.setitem(PROVIDERS, name, service._replace(url=os.environ[service.variable]))
        monkeypatch.delenv(service.variable)
    return provider


@pytest.mark.parametrize(
    ("path", "headers", "forwarded"),
    [
        ("chat/completions", {"Authorization": "Bearer sk-proj-mine"}, True),
        ("chat/completions", {"Authorization": "Bearer sk-oldT3BlbkFJmine"}, True),
        ("chat/completions", {"Authorization": "Bearer sk-or-v1-gateway"}, False),
        ("chat/completions", {"Authorization": "Bearer sk-ant-mine"}, False),
        ("chat/completions", {"Api-Key": "azure"}, False),
        ("chat/completions", {}, False),
        ("embeddings", {"Authorization": "Bearer sk-1234"}, False),
        ("v1/messages", {"X-Api-Key": "sk-ant-mine"}, True),
        ("v1/messages", {"X-Api-Key": "sk-ant-mine", "Authorization": "Bearer gateway"}, False),
    ],
)
def test_an_assumed_endpoint_gets_only_its_own_kind_of_key(unnamed, path, headers, forwarded):
    variable = "ANTHROPIC_BASE_URL" if path == "v1/messages" else "OPENAI_BASE_URL"
    with relaying(routes_for(os.environ)[0], tape := Tape()) as urls:
        got = httpx2.post(f"{urls[variable]}/{path}", json=BODY, headers=headers, trust_env=False)
    tape.close()

    assert (len(unnamed.seen), got.status_code) == ((1, 200) if forwarded else (0, 403))


def test_a_program_with_a_gateway_of_its_own_is_told_to_export_it(unnamed):
    recorded = vrcli.record([sys.executable, "-c", POST])

    assert (recorded.exit_code, recorded.imported, unnamed.seen) == (1, None, [])
    assert "Export OPENAI_BASE_URL" in recorded.notes[-1]


def test_a_proxy_is_not_asked_for_the_relay():
    changed = redirected({"HTTP_PROXY": "http://proxy", "no_proxy": "corp"}, {})

    assert changed["NO_PROXY"] == changed["no_proxy"] == "corp,127.0.0.1"


def test_a_key_that_only_the_child_knows_is_not_stored_when_it_is_echoed(provider):
    provider.respond = lambda seen: f"You sent {seen.headers['authorization'][7:]}."

    imported = vrcli.record([sys.executable, "-c", POST]).imported

    assert imported.answer == "You sent [redacted]."
    assert "child-knows" not in Path(imported.path).read_text()


def test_the_childs_streams_and_exit_code_are_its_own(provider):
    child = "import sys; print(sys.stdin.read(), sys.argv[1]); sys.exit(7)"
    command = [sys.executable, *VR, "record", "--", sys.executable, "-c", child, "--json"]

    ran = subprocess.run(command, input="typed", capture_output=True, text=True)

    assert (ran.returncode, ran.stdout) == (7, "typed --json\n")
    assert "No model call" in ran.stderr


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_child_and_what_it_did_is_saved(provider, number):
    # Short sleeps: Python sleeps through a signal that lands just before a long one.
    child = POST + "print(flush=True); import time; [time.sleep(0.1) for _ in range(300)]"
    command = [sys.executable, *VR, "record", "--name", "cut", sys.executable, "-c", child]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

    with subprocess.Popen(command, **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=20)

    assert process.returncode == 128 + number
    assert vrcli.get_turn("cut:1").status == "complete"


@pytest.mark.parametrize("words", [["no-such-program"], ["--outcome", "vibes", sys.executable]])
def test_a_mistake_is_refused_before_the_command_runs(vr, words):
    ran = vr("record", *words, "-c", "open('ran', 'w')")

    assert (ran.code, Path("ran").exists()) == (2, False)
