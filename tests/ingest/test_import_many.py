"""Several files, or a folder, in one import."""

import json
from pathlib import Path

import pytest

import vrcli
from vrcli.errors import UsageError
from vrcli.ingest import importer
from vrcli.session import codec


def write(name, answer="YES"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    messages = [
        {"role": "user", "content": f"Go, {name}?"},
        {"role": "assistant", "content": answer},
    ]
    path.write_text(json.dumps(messages))
    return path


def names(imported):
    return [each.session for each in imported.sessions]


def test_a_bad_file_is_reported_and_the_rest_go_on(vr):
    Path("bad.json").write_text('{"name": "a package"}')

    ran = vr("import", write("a.json"), "bad.json", "gone.json", write("b.json", "NO"))

    assert ran.code == 0
    assert "Skipped 2 files" in ran.out
    assert "bad.json: its format is not recognised" in ran.out
    assert "There is no file gone.json" in ran.out
    assert [vr("sources", *ref, "--json").json["answer"] for ref in (["a:1"], [])] == ["YES", "NO"]


@pytest.mark.parametrize("held", [0, 10**6])
def test_a_folder_is_read_at_any_depth_but_for_hidden_files_and_the_sessions(monkeypatch, held):
    monkeypatch.setattr(importer, "MOST_HELD", held)
    for name in ("day/a.json", "day/deep/a.JSONL", "day/.git/b.json", "day/notes.txt"):
        write(name)
    vrcli.import_conversation(write("old.json"), sessions="day/sessions")

    imported = vrcli.import_conversation(["day", Path("day/a.json")], sessions="day/sessions")

    assert (names(imported), imported.session, imported.skipped) == (["a", "a-2"], "a-2", [])


def test_a_name_numbers_the_sessions_of_all_the_files():
    imported = vrcli.import_conversation([write("a.json"), write("b.json")], name="day")

    assert names(imported) == ["day-1", "day-2"]


@pytest.mark.parametrize("name", [None, "day"])
def test_an_import_that_is_repeated_or_resumed_saves_each_conversation_once(vr, name):
    first = vrcli.import_conversation([write("a.json"), write("b.json")], name=name)

    again = vrcli.import_conversation(["a.json", "b.json", write("c.json")], name=name)

    assert names(again)[:2] == names(first)
    assert [each.new for each in again.sessions] == [False, False, True]
    assert "Already imported" in vr("import", "a.json").out
    assert len(list(Path("sessions").glob("*.json"))) == 3


def test_a_conversation_that_one_file_holds_twice_came_twice():
    Path("rows.csv").write_text("question,contexts,answer\n" + "Go?,Sunny.,YES\n" * 2)

    assert [names(vrcli.import_conversation("rows.csv")) for _ in "12"] == [
        ["rows-1", "rows-2"]
    ] * 2


def test_a_repeated_import_applies_its_options_and_keeps_what_was_paid_for(provider):
    provider.respond = lambda seen: "YES"
    text = "<doc>Sunny.</doc>\n<doc>FACT Dry. More.</doc>\nGo?"
    said = [{"role": "user", "content": text}, {"role": "assistant", "content": "YES"}]
    first = vrcli.import_conversation(said, model="openai", name="mine")
    vrcli.rerun(first, without=first.sources[0].id)

    for _ in "12":
        again = vrcli.import_conversation(said, outcome="choice:YES,NO", split="FACT", name="mine")

    assert (again.session, again.decision) == ("mine", "YES")
    assert [each.text for each in again.sources].count("FACT") == 1
    assert len(codec.decode(Path(again.path).read_bytes(), "mine").reruns) == 1


def test_an_outcome_that_rules_cannot_read_is_not_shown_as_none(vr):
    ran = vr("import", write("a.json", "I would rather not."), "--outcome", "choice:YES,NO")

    assert "Outcome of turn 1: choice:YES,NO, not yet read." in ran.out


def test_vrs_own_file_may_be_among_them():
    own = vrcli.import_conversation(write("a.json"), sessions="other").path

    assert names(vrcli.import_conversation([write("b.json"), own])) == ["b", "a"]


def test_one_conversation_too_large_to_keep_takes_no_other_file_with_it(monkeypatch):
    monkeypatch.setattr(codec, "MAX_BYTES", 5000)

    imported = vrcli.import_conversation([write("a.json"), write("big.json", "x " * 5000)])

    assert (names(imported), [each.path for each in imported.skipped]) == (["a"], ["big.json"])
    assert [path.stem for path in Path("sessions").glob("*.json")] == ["a"]


def test_it_is_an_error_if_no_file_can_be_read():
    Path("day").mkdir()
    with pytest.raises(UsageError, match="holds no file that ends in"):
        vrcli.import_conversation("day")

    Path("day/bad.json").write_text("{}")
    with pytest.raises(UsageError, match=r"bad\.json: its format is not recognised"):
        vrcli.import_conversation("day")
    assert not Path("sessions").exists()


def test_a_split_that_marks_nothing_in_any_file_is_said():
    imported = vrcli.import_conversation([write("a.json"), write("b.json")], split="zebra")

    assert "--split 'zebra' marked nothing." in imported.notes
