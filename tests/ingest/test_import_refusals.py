import copy
import json
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import vrcli
from vrcli.errors import DiskError, UsageError
from vrcli.ingest import read_conversations
from vrcli.ingest.parsing import records_in
from vrcli.models.wire import anthropic, chat, responses
from vrcli.session import codec, store
from vrcli.session.turn import RecordedTurn

TRACES = Path(__file__).parents[2] / "fixtures" / "traces"
LOG = (TRACES / "chat-log.jsonl").read_bytes()
ASK, YES = {"role": "user", "content": "Go?"}, {"role": "assistant", "content": "YES"}
CUT = {"span_id": "s", "name": "chat", "attributes": {"gen_ai.input.messages": '[{"role": "us'}}


def nest(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "it is empty"),
        (b"role,content\n", "not JSON or JSON Lines (line 1"),
        (b"\x80\x81 binary", "not UTF-8"),
        (LOG[:-40], "truncated: the JSON breaks off after line 2"),
        (b'[{"role": "user",}]', "not valid at line 1, column"),
        ({"name": "a package"}, "not recognised (an object with the keys name"),
        (LOG + b'{"level": "info"}', "not recognised (line 3: an object"),
        ([ASK], "no assistant message"),
        ({"choices": [{"message": YES}]}, "a response without its request"),
        ([ASK, {"role": "critic", "content": "No."}], "message 2: 'critic' is not a role"),
        ([ASK, YES | {"tool_calls": [{"id": "c"}]}], "message 2: the field 'name' is missing"),
        ([CUT], "span 'chat' (s): the JSON in gen_ai.input.messages is truncated"),
        ([CUT | {"attributes": {"http.method": "GET"}}], "content capture"),
        ([ASK, YES | {"tool_calls": [{"name": "f", "args": nest(600)}]}], "nested too deeply"),
        (nest(100_000).encode(), "nested too deeply"),
        ([ASK, YES | {"x": json.loads(nest(150))}], "nested too deeply"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_reason_and_leaves_nothing(vr, data, words):
    ran = vr("import", "-", stdin=data if isinstance(data, bytes) else json.dumps(data).encode())

    assert (ran.code, ran.out) == (2, "")
    assert words in ran.err
    assert not Path("sessions").exists()


def test_an_oversized_file_is_refused_unread(vr):
    with Path("big.json").open("wb") as file:
        file.truncate(300_000_000)

    assert "the limit is 200 MB" in vr("import", "big.json").err


@pytest.mark.parametrize(("split", "words"), [("(", "not valid"), ("zebra", "marks nothing")])
def test_a_split_that_cannot_work_is_refused(vr, split, words):
    assert words in vr("import", "-", "--split", split, stdin=LOG).err


def test_a_failed_write_takes_back_the_sessions_before_it(monkeypatch):
    def save(path, session, real=store.save, **how):
        if path.stem.endswith("2"):
            raise DiskError("Full.")
        real(path, session)

    monkeypatch.setattr("vrcli.session.store.save", save)

    with pytest.raises(DiskError):
        vrcli.import_conversation([[ASK, YES], [ASK | {"content": "Stay?"}, YES]])
    assert not list(Path("sessions").glob("*.json"))


def test_a_session_too_large_to_open_is_not_kept(monkeypatch):
    monkeypatch.setattr(codec, "MAX_BYTES", 100)

    with pytest.raises(UsageError, match="could not open"):
        vrcli.import_conversation([ASK, YES])
    assert not list(Path("sessions").glob("*.json"))


def test_half_an_emoji_and_nan_do_not_stop_an_import():
    data = rb'[{"role":"user","content":"a\ud83d \\ud83d \ud83d\ude00","x":NaN},' + b"%b]"

    imported = vrcli.import_conversation(data % json.dumps(YES).encode())

    assert imported.question == "a\ufffd \\ud83d \U0001f600"


def test_credentials_are_removed_wherever_they_are(monkeypatch):
    secrets = ["own-9f8e7d6c5b4a", "sk-ant-api03-" + "a1" * 12, "hunter2hunter2", "tok", "p4ssw0rd"]
    monkeypatch.setenv("OPENAI_API_KEY", secrets[0])
    text = json.dumps([f"{secrets[0]} {secrets[1]}", {"api_key": secrets[2]}, "stays"])
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    body = {
        "extra_headers": {"X-Gateway": f"{secrets[3]}-abc"},
        "base_url": f"https://me:{secrets[4]}@example.com",
        "tools": [{"name": "find", "parameters": schema}],
        "messages": [ASK, {"role": "tool", "name": "find", "content": text}, YES],
    }

    imported = vrcli.import_conversation(body)

    saved = Path(imported.path).read_text()
    assert [each for each in [*secrets[:3], "tok-abc", secrets[4]] if each in saved] == []
    assert imported.sources[-1].text == '"stays"'
    assert json.loads(saved)["setups"][0]["tools"][0]["parameters"] == schema
    assert any("credential was removed" in note for note in imported.notes)


def test_text_from_a_trace_cannot_act_on_the_terminal(vr):
    hostile = "\x1b]0;owned\x07"
    call = {"role": "assistant", "tool_calls": [{"name": hostile, "args": {}}]}
    body = {
        hostile: 1,
        "model": hostile,
        "messages": [ASK, call, {"role": "tool", "content": "x"}, YES],
    }

    ran = vr("import", "-", stdin=json.dumps(body).encode())

    assert ran.code == 0
    assert "\x1b" not in ran.out


SAMPLES = [[v for _, v in records_in(path.read_bytes())] for path in sorted(TRACES.glob("*.json*"))]
WORDS = st.sampled_from(["", "text", "user", "tool", "type", "content", "role", "0", "[{", "{}"])
ODD = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@settings(max_examples=500)
@given(st.data())
def test_a_damaged_trace_is_refused_or_gives_sessions_that_work(data):
    values = copy.deepcopy(data.draw(st.sampled_from(SAMPLES)))
    for _ in range(data.draw(st.integers(1, 2))):
        places = list(slots(values))
        holder, key = places[data.draw(st.integers(0, len(places) - 1))]
        holder[key] = data.draw(ODD)

    try:
        sessions = read_conversations("\n".join(map(json.dumps, values)).encode(), "trace")
    except UsageError as error:
        assert str(error).startswith("Nothing was imported from trace: ")
        return

    for session in sessions:
        recorded = RecordedTurn(codec.decode(codec.encode(session), "saved"), len(session.turns))
        assert len({source.id for source in recorded.sources}) == len(recorded.sources)
        for wire in (anthropic, chat, responses):
            json.dumps(wire.encode(recorded.request, "m", 100), allow_nan=False)
