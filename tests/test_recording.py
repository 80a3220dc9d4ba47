"""Session files: what opens, what is refused, and that nothing recorded is lost."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import vrcli
from scenarios import HIKE
from vrcli.models.wire import chat
from vrcli.session import codec
from vrcli.session.edits import Editor
from vrcli.session.messages import Request
from vrcli.session.store import load
from vrcli.session.turn import RecordedTurn, messages_at

PATH = Path("sessions/trip.json")


@pytest.fixture
def recorded():
    vrcli.rerun(vrcli.ask("trip", HIKE), without="weather")
    return PATH.read_bytes()


def test_a_file_is_written_back_byte_for_byte_and_holds_each_message_once(recorded):
    assert codec.encode(load(PATH)) == recorded
    assert recorded.count(b"grassy summit") == 1


def test_every_request_can_be_rebuilt_exactly(provider):
    vrcli.ask("trip", HIKE, model="compatible:local")
    vrcli.rerun(vrcli.ask("trip", "Do you mean it?"), without="crowd")
    session = load(PATH)
    variants = {variant.hash: variant for variant in session.variants}
    requests = [
        Editor(RecordedTurn(session, call.turn)).request(variants[call.probe])
        if call.probe
        else Request(messages=messages_at(session, call.request), setup=session.setups[call.setup])
        for call in session.calls
    ]
    rebuilt = [json.dumps(chat.encode(request, "local", 1)["messages"]) for request in requests]
    assert sorted(rebuilt) == sorted(json.dumps(seen.body["messages"]) for seen in provider.seen)


def test_a_file_saved_by_a_windows_editor_opens(recorded):
    before = vrcli.why()
    PATH.write_bytes(b"\xef\xbb\xbf" + recorded.replace(b"\n", b"\r\n") + b"\r\n\r\n")
    assert vrcli.why() == before


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda data: data[:900], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: data.replace(b"grassy", b"\xff"), "damaged"),
        (lambda data: data.replace(b'"reply":4', b'"reply":400'), "not there"),
        (lambda data: data.replace(b'"fallback"', b'"verified"'), "provenance"),
        (lambda data: data.replace(b'"format": 3', b'"format": 4, "new": 1'), "Upgrade vr"),
        (lambda data: data.replace(b'"required":', b'"x":' + b"[" * 100_000), "nested too deeply"),
        (lambda data: b'{"name": "package"}', "not a vr session"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(vr, recorded, damage, says):
    PATH.write_bytes(damage(recorded))
    for words in (["why"], ["ask", "trip", HIKE], ["rerun", "--without", "crowd"], ["fork"]):
        ran = vr(*words)
        assert ran.code == 2
        assert says in ran.err
        assert str(PATH) in ran.err
    assert PATH.read_bytes() == damage(recorded)
    assert vr("ask", "trip", HIKE, "--new").code == 0


def _leaves(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _leaves(value[key], (*path, key))
    if path:
        yield path


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from([None, -1, 0, 1, 2, 10**6, "", "x", [], {}, True]))
def test_any_edit_either_opens_or_is_refused_plainly(recorded, data, value):
    document = holder = json.loads(recorded)
    *parents, last = data.draw(st.sampled_from(list(_leaves(document))))
    for key in parents:
        holder = holder[key]
    holder[last] = value
    PATH.write_text(json.dumps(document))
    try:
        assert vrcli.why().turn == vrcli.diff().b.turn == 1
        assert vrcli.estimate_rerun(without="crowd").model_calls == 0
    except vrcli.UsageError as error:
        assert str(error).endswith((".", "?"))


def test_concurrent_writers_each_keep_their_turn():
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: vrcli.ask("trip", f"{HIKE} {n}", session="s"), range(8)))
    for number, answer in enumerate(answers):
        assert vrcli.get_turn(answer).question == f"{HIKE} {number}"
    assert sorted(answer.turn for answer in answers) == list(range(1, 9))
