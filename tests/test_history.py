"""The tree of sessions, the cursor, replay, and renaming and removing."""

import json
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import vrcli
from scenarios import HIKE, documents, saved
from vrcli.history.sessions import arrange, branch_of
from vrcli.session.schema import Lineage
from vrcli.session.store import Store, load


@pytest.fixture
def family():
    """trip has two turns; dry is its what-if without weather; drier is forked from dry."""
    vrcli.rerun(vrcli.ask("trip", HIKE), without="weather")
    vrcli.ask("trip", "Is it crowded?")
    vrcli.fork("r1", name="dry")
    vrcli.fork(name="drier")


def shape():
    return [(each.name, each.parent, each.depth) for each in vrcli.list_sessions().sessions]


def files():
    return {path.name: path.read_bytes() for path in Path("sessions").glob("*.json")}


def test_the_tree_shows_each_branch_with_its_decision_and_ignored_sources(family, vr):
    assert shape() == [("trip", None, 0), ("dry", "trip", 1), ("drier", "dry", 2)]
    lines = vr("sessions").out.splitlines()
    assert "  trip  GO" in lines
    assert "  └─ dry  POSTPONE  without weather" in lines
    assert "*    └─ drier  POSTPONE  without weather" in lines
    assert vr("sessions", "--json").json["current"] == "drier"


def test_an_empty_folder_is_not_created_and_says_how_to_start(vr):
    for command in ("sessions", "log"):
        assert vr(command).code == 0
    assert "vr ask trip" in vr("sessions").out
    assert not Path("sessions").exists()


def test_a_damaged_file_is_named_and_hides_nothing_else(family, vr):
    Path("sessions/dry.json").write_text("{")
    ran = vr("sessions")
    assert ran.code == 0
    assert "dry.json is damaged" in ran.out
    assert "from turn 1 of dry (not here)" in ran.out
    assert "dry.json is damaged" in vr("log").out
    assert vr("sessions", "remove", "dry").code == 0
    assert not vrcli.list_sessions().damaged


@given(st.lists(st.integers(0, 8), min_size=1, max_size=8))
def test_any_tangle_of_parents_lists_each_session_once_below_its_parent(parents):
    branches = []
    for number, parent in enumerate(parents):
        session = documents(1)
        session.id, session.parent = (
            f"id{number}",
            Lineage(session=f"s{parent}", id=f"id{parent}", turn=1),
        )
        branches.append(branch_of(Path(f"s{number}.json"), session))
    depths = {None: -1}
    for row in arrange(branches):
        assert row.name not in depths
        depths[row.name] = row.depth
        assert row.depth == depths[row.parent] + 1
    assert len(depths) == len(parents) + 1


def test_a_chain_deeper_than_the_stack_is_drawn_narrow(vr):
    Path("sessions").mkdir()
    session = documents(1)
    for number in range(1100):
        session.id, session.parent = (
            f"id{number}",
            Lineage(session=f"s{number - 1}", id=f"id{number - 1}", turn=1),
        )
        saved(session, f"sessions/s{number}.json")
    out = vr("sessions").out
    assert "from turn 1 of s1098" in out
    assert max(map(len, out.splitlines())) < 70


def test_asking_from_an_earlier_turn_branches_and_overwrites_nothing(family, vr):
    before = files()
    assert "starts a fork" in vr("use", "trip:1").out
    assert vrcli.get_turn().question == HIKE
    assert "at turn 1 of 2" in vr("sessions").out
    asked = vr("ask", "trip", "And tomorrow?", "--json")
    assert "Branching from turn 1" in asked.err
    assert (asked.json["session"], asked.json["turn"]) == ("trip-fork", 2)
    assert files().items() > before.items()
    assert b"Is it crowded?" not in files()["trip-fork.json"]
    assert ("trip-fork", "trip", 1) in shape()


def test_using_a_session_continues_it_from_its_end(family, vr):
    vr("use", "trip:1")
    assert vr("use", "--json").json["turn"] == 1
    assert vr("use", "trip", "--json").json["turn"] == 2
    assert vrcli.ask("trip", "Are you sure?").ref == "3"


def test_a_bare_fork_takes_whichever_came_last_of_use_and_rerun(family):
    vrcli.use("trip:1")
    vrcli.rerun(without="crowd")
    assert vrcli.fork().origin == "r2"
    vrcli.use("trip:2")
    assert vrcli.fork().origin == "2"


@pytest.mark.parametrize(
    ("where", "says"),
    [
        ("tripp", "Did you mean 'trip'?"),
        ("trip:9", "has no turn 9"),
        ("trip:r1", "vr fork trip:r1"),
        ("case.json", "vr import"),
    ],
)
def test_the_cursor_stays_put_when_it_cannot_move(family, vr, where, says):
    saved(documents(1))
    ran = vr("use", where)
    assert (ran.code, vrcli.use().session) == (2, "drier")
    assert says in ran.err


def test_a_rename_keeps_forks_cursor_and_model_choice(provider, vr):
    vrcli.fork(vrcli.ask("trip", HIKE, model="compatible:local"), name="child")
    vrcli.use("trip")
    assert vr("sessions", "rename", "trip", "hike").code == 0
    assert shape() == [("hike", None, 0), ("child", "hike", 1)]
    assert load(Path("sessions/child.json")).parent.session == "hike"
    answer = vrcli.ask("trip", "Are you sure?")
    assert (answer.session, answer.model) == ("hike", "compatible:local")


@pytest.mark.parametrize("new", ["dry", "DRY", "../out", "r2", "a.json", ""])
def test_a_rename_never_replaces_or_escapes(family, vr, new):
    before = files()
    assert vr("sessions", "rename", "trip", new).code == 2
    assert files() == before


def test_removing_a_session_leaves_its_forks_whole_and_under_their_ancestor(family, vr):
    assert vr("sessions", "remove", "dry", "--json").json["forks"] == ["drier"]
    assert shape() == [("trip", None, 0), ("drier", "trip", 1)]
    assert vrcli.export("trip").sessions == ["trip", "drier"]
    vrcli.remove_sessions("trip")
    assert shape() == [("drier", None, 0)]
    assert vrcli.ask("trip", "Are you sure?").decision == "POSTPONE"


def test_removing_the_current_session_moves_the_cursor_up_and_forgets_its_model(provider):
    vrcli.fork(vrcli.ask("trip", HIKE, model="compatible:local"), name="child")
    assert vrcli.remove_sessions("child").current == "trip"
    assert vrcli.remove_sessions("trip").current is None
    assert Store().state().choices == {}


def test_nothing_is_removed_on_a_wrong_name_or_without_consent(family, vr):
    before = files()
    assert vr("sessions", "remove", "dry", "../sessions/trip").code == 2
    assert vrcli.remove_sessions("dry", consent=lambda names: False).removed == []
    assert files() == before


def test_the_folder_can_be_named_before_or_after_a_subcommand(vr):
    vrcli.ask("trip", HIKE, sessions="elsewhere")
    assert vr("--sessions", "elsewhere", "sessions", "rename", "trip", "a").code == 0
    assert vr("sessions", "--sessions", "elsewhere", "rename", "a", "b").code == 0
    assert vr("sessions", "rename", "b", "c", "--sessions", "elsewhere").code == 0
    assert Store("elsewhere").names() == ["c"]


def test_replay_plays_the_recorded_events_in_order(family, vr):
    events = load(Path("sessions/trip.json")).turns[0].events
    steps = vr("replay", "trip:1", "--json").json["steps"]
    assert [(s["kind"], s["ms"], s["source"]) for s in steps] == [
        (event.kind, event.ms, event.source) for event in events
    ]
    assert steps[-1]["text"] == vrcli.get_turn("trip:1").answer
    assert "rules, not AI" in vr("replay", "trip:1").out


def test_stepping_goes_back_and_forth_and_stops_at_the_ends(family, vr):
    out = vr("replay", "trip:1", "--step", stdin=b"p\n\nn\np\n7\n?\nl\nf\nq\nn\n").out
    shown = [int(line[:3]) for line in out.splitlines() if line[:3].strip().isdigit()]
    assert shown[1:] == [1, 1, 2, 3, 2, 7, 10, 1]  # after the line that counts them
    assert "little shade" in vr("replay", "trip:1", "--at", "6").out
    assert "from 1 to 10" in vr("replay", "trip:1", "--at", "11").err


def test_a_turn_with_no_events_gets_its_steps_from_its_messages():
    steps = vrcli.replay(saved(documents(3))).steps
    assert [(each.kind, each.ms, each.items) for each in steps] == [
        ("consult", None, 0),
        ("result", None, 3),
        ("request", None, 0),
        ("answer", None, 0),
    ]


def test_looking_back_calls_no_model_and_fetches_nothing(provider, vr, monkeypatch):
    vrcli.rerun(vrcli.ask("trip", HIKE, model="anthropic"), without="weather")
    provider.seen.clear()
    monkeypatch.setenv("VR_MODEL", "anthropic")
    monkeypatch.delenv("VR_OFFLINE")
    connections = []
    monkeypatch.setattr("socket.socket.connect", lambda _, address: connections.append(address))
    for command in (
        "sessions",
        "use trip:1",
        "replay",
        "replay r1 --step",
        "export",
        "export -o turns.jsonl",
        "log --full",
        "log --csv",
        "explain",
        "explain --ai --dry-run",
        "review --accept",
        "report -o page.html",
        "report r1 -o page.html",
        "sessions rename trip hike",
        "import trip.vr.json --model anthropic",
        "import turns.jsonl --model anthropic",
    ):
        assert vr(*command.split()).code == 0, command
    assert (provider.seen, connections) == ([], [])


def test_a_fork_calls_its_sources_by_name_and_holds_no_text_that_it_dropped(vr, provider):
    provider.respond = lambda seen: "YES" if "Gold" in seen.text else "NO"
    files = {"Gold perks": "Gold members may.", "hours.md": "We open at 9.", "map.md": "Go left."}
    text = "\n".join(f'<document title="{k}">{v}</document>' for k, v in files.items())
    said = [
        {"role": "user", "content": f"{text}\n\nMay I?"},
        {"role": "assistant", "content": "YES"},
    ]
    Path("shop.json").write_text(json.dumps(said))
    Path("new.md").write_text("We open at 10.")
    shown = vr("import", "shop.json", "--model", "compatible:local", "--outcome", "choice:YES,NO")
    assert "Sources of turn 1: Gold perks, hours.md, map.md" in shown.out

    vr("rerun", "--without", "document[1]")
    assert "Ignored from here on: Gold perks" in vr("fork", "--name", "child").out
    vr("rerun", "--replace", "document[2]=new.md")
    assert "Edited from here on: hours.md" in vr("fork", "--name", "grandchild").out

    assert "without Gold perks  edited: hours.md" in vr("sessions").out
    assert "Ignored: Gold perks" in vr("use").out
    assert vr("use", "--json").json["ignored"] == ["document[1]"]
    assert "members" not in Path("sessions/child.json").read_text()
    vrcli.remove_sessions("shop")
    assert "Ignored: document 1" in vr("use").out
