"""Exports: what goes in one, what restoring it may touch, and JSON Lines."""

import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import vrcli
from fake_provider import error
from memory import write_conversation
from scenarios import HIKE, documents, saved, session_of
from vrcli.history.export import restore
from vrcli.session import bundle
from vrcli.session.messages import Exchange, Request, say
from vrcli.session.store import Store, load
from vrcli.session.writer import Writer


@pytest.fixture
def exported():
    vrcli.rerun(vrcli.ask("trip", HIKE), without="weather")
    vrcli.fork(name="dry")
    vrcli.ask("trip", "Are you sure?")
    vrcli.ask("trip", HIKE, session="unrelated")
    return Path(vrcli.export("trip").path).read_bytes()


def lines(**options):
    text = vrcli.export(output="-", format="jsonl", **options).text
    return [json.loads(line) for line in text.splitlines()]


def test_an_export_restores_a_session_and_its_branches_byte_for_byte(exported):
    store = Store("theirs")
    assert restore(exported, "trip.vr.json", store)[0].name == store.state().current == "trip"
    assert store.names() == ["dry", "trip"]
    for name in store.names():
        assert store.path(name).read_bytes() == Store().path(name).read_bytes()


def test_restoring_beside_the_originals_overwrites_nothing_and_keeps_its_own_lineage(exported):
    before = {name: Store().path(name).read_bytes() for name in Store().names()}
    calls = vrcli.log().totals.calls
    assert restore(exported, "trip.vr.json", Store())[0].name == "trip-2"
    assert {name: Store().path(name).read_bytes() for name in before} == before
    parents = {each.name: each.parent for each in vrcli.list_sessions().sessions}
    assert (parents["dry"], parents["dry-2"]) == ("trip", "trip-2")
    assert vrcli.log().totals.calls == calls


def test_session_files_restored_one_by_one_find_each_other(exported):
    for name in ("dry", "trip"):
        restore(Store().path(name).read_bytes(), f"in/{name}.json", Store("theirs"))
    assert [each.parent for each in vrcli.list_sessions(sessions="theirs").sessions] == [
        None,
        "trip",
    ]


def test_a_restored_session_does_not_inherit_a_model_choice_by_its_id(provider):
    vrcli.ask("trip", HIKE, model="anthropic")
    data = Store().path("trip").read_bytes()
    Store().path("trip").unlink()
    restore(data, "gift.json", Store())
    provider.seen.clear()
    with pytest.raises(vrcli.UsageError, match="have not chosen"):
        vrcli.rerun(without="weather")
    assert not provider.seen


def test_no_name_in_a_file_reaches_outside_the_folder(tmp_path):
    names = ["../up", str(tmp_path / "abs"), "..", "", ".vr-state", "a\0b", "7", "x.json", "A", "a"]
    names += ["\U00020000" * 80, "a\\b", "x" * 9999]
    before = set(tmp_path.rglob("*"))
    restore(bundle.pack((name, documents(1)) for name in names), "../in.json", Store())
    folder = Path("sessions").resolve()
    assert all(folder in (path, path.parent) for path in set(tmp_path.rglob("*")) - before)
    assert len({name.casefold() for name in Store().names()}) == len(names)


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda data: data[:-40], "damaged"),
        (lambda data: data.replace(b'"ignored": [', b'"ignored": [7, '), "'dry' in in.json"),
        (lambda data: data.replace(b'{"format": 3', b'{"format": 9'), "Upgrade vr"),
        (lambda data: b'{"format": 1, "vr": "1", "sessions": []}', "no session"),
        (lambda data: b'{"format": 1, "vr": "1", "sessions": ' + b"[" * 200_000, "damaged"),
    ],
)
def test_one_fault_anywhere_means_that_nothing_is_written(exported, damage, says):
    assert bundle.is_bundle(damage(exported))
    with pytest.raises(vrcli.UsageError, match=says):
        restore(damage(exported), "in.json", Store("theirs"))
    assert not Path("theirs").exists()


def test_a_disk_that_fills_midway_leaves_no_half_of_the_export(exported, monkeypatch):
    def save(path, session, **how):
        if path.stem == "dry":
            raise vrcli.DiskError("Full.")
        path.write_text("saved")

    monkeypatch.setattr("vrcli.session.store.save", save)
    with pytest.raises(vrcli.DiskError):
        restore(exported, "in.json", Store("theirs"))
    assert Store("theirs").names() == []


def test_an_export_is_recognised_however_an_editor_saved_it(exported):
    sorted_keys = json.dumps(json.loads(exported), sort_keys=True, indent=4).encode()
    for data in (b"\xef\xbb\xbf\r\n" + exported.replace(b"\n", b"\r\n"), sorted_keys):
        assert bundle.unpack(data, "in.json") == bundle.unpack(exported, "in.json")
    assert bundle.is_bundle(Store().path("trip").read_bytes())
    for other in (b"", b"[]", b'{"messages": [{"content": "vr"}]}', b'{"format": "json", "vr": 1}'):
        assert not bundle.is_bundle(other)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_damage_to_an_export_is_a_clear_error_or_harmless(exported, data):
    at = data.draw(st.integers(0, len(exported)))
    damaged = exported[:at] + data.draw(st.binary(max_size=4)) + exported[at + 2 :]
    try:
        assert len(bundle.unpack(damaged, "in.json")) == 2
    except vrcli.UsageError as refusal:
        assert "in.json" in str(refusal)


def test_an_export_opened_as_a_session_points_to_import(exported, vr):
    assert "Restore it with `vr import`" in vr("why", "trip.vr.json").err


def test_no_output_replaces_a_session_or_lands_among_them(exported, vr):
    Path("link.json").symlink_to("sessions/trip.json")
    saved(documents(1), "case.json")
    before = [Path(name).read_bytes() for name in ("sessions/trip.json", "case.json")]
    for name in ("sessions/trip.json", "sessions/new.json", "link.json", "case.json", "sessions"):
        assert vr("export", "-o", name).code == 2
        assert vr("log", "--csv", "-o", name).code == 2
    assert [Path(name).read_bytes() for name in ("sessions/trip.json", "case.json")] == before
    assert vrcli.export("trip").path == "trip-2.vr.json"


def test_a_part_of_a_session_is_not_exported_as_the_whole(exported, vr):
    assert "vr fork dry:1" in vr("export", "dry:1").err
    assert vrcli.export("trip", branches=False).sessions == ["trip"]


def test_a_key_that_was_recorded_before_it_was_known_is_masked(monkeypatch, vr):
    key = "sk-ant-canary-0123456789"
    vrcli.ask("trip", f"{HIKE} {key}", consult="all")
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    for command in ("export -o -", "export -o - --format jsonl", "log --json", "log --csv"):
        out = vr(*command.split()).out
        assert "Mission Peak" in out
        assert key not in out
    restore(vr("export", "-o", "-").out.encode(), "in.json", Store("theirs"))
    assert vrcli.get_turn(sessions="theirs").sources == vrcli.get_turn().sources


def test_json_lines_hold_what_was_sent_and_the_reply(provider):
    answer = vrcli.ask("trip", HIKE, model="compatible:local")
    sent = provider.seen[-1].body
    reply = {"role": "assistant", "content": answer.answer}
    assert lines() == [{"messages": [*sent["messages"], reply], "tools": sent["tools"]}]
    assert lines(metadata=True)[0]["metadata"]["sources"]["crowd"] == "synthetic"


def test_json_lines_hold_each_good_turn_once_as_its_reviewer_left_it(provider, vr):
    for question in (HIKE, "Are you sure?", "Do you mean it?"):
        vrcli.ask("trip", question, model="compatible:local")
    provider.respond = lambda seen: error(400, "No.")
    assert vr("ask", "trip", "Truly?").code == 5
    vrcli.fork(3)
    vrcli.review(2, "rejected")
    vrcli.review(3, edited="GO, early.")
    assert [each["messages"][-1]["content"] for each in lines(session="trip")] == [
        "GO. It is clear.",
        "GO, early.",
    ]
    out = vr("export", "trip", "-o", "turns.jsonl").out
    assert "1 rejected turn" in out
    assert "1 incomplete turn" in out
    assert load(Store().path("trip")).messages[-1].text != "GO, early."


def test_importing_an_export_names_every_session_in_it(exported):
    imported = vrcli.import_conversation(exported, sessions="theirs")
    assert [each.session for each in imported.sessions] == ["dry", "trip"]
    assert imported.session == "trip"


VIDEO = {"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA"}}


def imported(*messages):
    vrcli.import_conversation(json.dumps(messages).encode())


def test_json_lines_keep_a_video_as_it_was_recorded(vr):
    asked = {"role": "user", "content": [{"type": "text", "text": "Refund?"}, VIDEO]}
    imported(asked, {"role": "assistant", "content": "APPROVE"})
    assert "Left out" not in vr("export", "-o", "x.jsonl").out
    assert json.loads(Path("x.jsonl").read_text())["messages"][0] == asked


def test_json_lines_name_each_block_that_they_leave_out_once(vr):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    upload = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "abc"}
    imported(
        {"role": "user", "content": [{"type": "text", "text": "Refund?"}, image, upload]},
        {"role": "assistant", "content": [thinking, {"type": "text", "text": "APPROVE"}]},
        {"role": "user", "content": "Sure?"},
        {"role": "assistant", "content": "APPROVE"},
    )
    assert "1 document block, 1 thinking block" in vr("export", "-o", "x.jsonl").out
    assert vrcli.export(output="x.jsonl").left_out == {"document": 1, "thinking": 1}
    assert "a.png" in Path("x.jsonl").read_text()


@pytest.mark.parametrize("command", ["log -o c.csv", "log -o c.json", "export long -o t.jsonl"])
def test_what_is_written_is_never_held_whole(vr, command):
    session = Path("sessions/long.json")
    write_conversation(session, 1_000_000, turns=40)
    assert vr(*command.split()).code == 0  # It loads its modules, and leaves a file to replace.
    tracemalloc.start()
    try:
        assert vr(*command.split()).code == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * session.stat().st_size


def test_a_key_is_masked_wherever_a_piece_or_a_cell_ends(monkeypatch, vr):
    key = "sk-ant-canary-0123456789"
    for shift in range(0, 40, 10):
        question = "x" * shift + f"{key} é " * 1500
        saved(session_of([say("user", question)], "YES"), "case.json")
        monkeypatch.setenv("ANTHROPIC_API_KEY", key)
        monkeypatch.setattr("vrcli.history.masking.PIECE_BYTES", 100 + shift)
        [line] = lines(session="case.json")
        assert line["messages"][0]["content"] == question.replace(key, "*" * len(key))
        session = load(Path("case.json"))
        exchange = Exchange(id="abcdef", at="", ms=1, error=question)
        Writer(session).call(exchange, "ask", 1, "sample", request=Request(messages=()))
        out = vr("log", saved(session, "failed.json"), "--csv").out
        assert "cut here" in out
        assert "sk-" not in out
