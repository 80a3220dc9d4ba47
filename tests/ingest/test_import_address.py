"""`vr import ADDRESS`, against mocks. `test_import_servers.py` has the real Phoenix and MLflow."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import vrcli
from fake_provider import Raw
from fake_tracing import SECRET, FakeLangfuse, FakeLangSmith, call
from vrcli.errors import ProviderError, UsageError
from vrcli.ingest.pulling import site, tools
from vrcli.session.store import load

ASK = "<doc>Sunny.</doc>\n<doc>Dry.</doc>\nGo?"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that an import would have slept."""
    for name in list(os.environ):
        if name.startswith(("LANGFUSE_", "LANGSMITH_", "LANGCHAIN_", "PHOENIX_", "MLFLOW_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(site, "sleep", (slept := []).append)
    return slept


def serving(fake, monkeypatch):
    with fake:
        for name, value in fake.env().items():
            monkeypatch.setenv(name, value)
        fake.calls = [call(f"t{n}", [ASK], f"YES {n}", days_ago=n * 2) for n in range(3)]
        yield fake


@pytest.fixture
def langfuse(monkeypatch):
    yield from serving(FakeLangfuse(), monkeypatch)


@pytest.fixture
def langsmith(monkeypatch):
    yield from serving(FakeLangSmith(), monkeypatch)


@pytest.fixture(params=["langfuse", "langsmith"])
def tool(request):
    return request.getfixturevalue(request.param)


def traces(imported):
    return [each.link.rpartition("/")[2] for each in imported.sessions]


def saved():
    return sorted(path.stem for path in Path("sessions").glob("*.json"))


def test_a_project_comes_with_its_scores_tags_and_links(tool, vr):
    tool.calls[0]["tags"] = ["prod"]
    tool.scores = [("t0", "helpful", False), ("t0", "tone", "rude"), ("t2", "helpful", 0.5)]

    ran = vr("import", tool.address())

    sessions = [load(path) for path in sorted(Path("sessions").glob("*.json"))]
    assert [(each.scores, each.tags, each.link) for each in sessions] == [
        ({"helpful": 0, "tone": "rude"}, ("prod",), tool.address("t0")),
        ({}, (), tool.address("t1")),
        ({"helpful": 0.5}, (), tool.address("t2")),
    ]
    assert "Scores: helpful (0 to 0.5), tone (rude)" in ran.out
    assert "now current: 1 turn by openai:gpt-5.\n  1  YES 0" in ran.out
    assert "Fetching: 3 of 3 traces." in ran.err


def test_since_limit_and_a_traces_address_choose_the_traces(tool):
    limited = vrcli.import_conversation(tool.address(), limit=1)

    assert (traces(limited), "more traces" in limited.notes[-1]) == (["t0"], True)
    assert traces(vrcli.import_conversation(tool.address(), since="3d")) == ["t1", "t0"]
    assert traces(vrcli.import_conversation(tool.address("t2"))) == ["t2"]
    assert traces(vrcli.import_conversation(tool.address() + "?peek=t1")) == ["t1"]
    assert len(saved()) == 3


def test_one_trace_takes_a_name_as_it_is_given(langfuse):
    for _ in "12":
        vrcli.import_conversation(langfuse.address("t0"), name="mine")

    assert saved() == ["mine"]


def test_a_run_of_langsmiths_brings_its_whole_trace(langsmith):
    assert traces(vrcli.import_conversation(langsmith.address("t1-1") + "?poll=true")) == ["t1"]


def test_metadata_that_langfuse_cuts_is_fetched_whole(langfuse):
    prompt = "Be brief. " * 30 + "The end."
    langfuse.calls[0]["metadata"] = {"attributes.gen_ai.system_instructions": prompt}

    imported = vrcli.import_conversation(langfuse.address("t0"))

    assert load(Path(imported.path)).messages[0].text == prompt


def test_metadata_that_is_no_object_does_not_stop_a_pull(langfuse, monkeypatch):
    usual, odd = langfuse._observation, {"t0": "a string", "t1": ["x"], "t2": None}
    monkeypatch.setattr(
        langfuse, "_observation", lambda c, query: usual(c, query) | {"metadata": odd[c["trace"]]}
    )
    assert traces(vrcli.import_conversation(langfuse.address())) == ["t2", "t1", "t0"]


def test_a_repeat_takes_new_scores_and_turns_and_keeps_the_samples(langfuse, provider):
    provider.respond = lambda seen: "YES"
    langfuse.scores = [("t0", "withdrawn", 1)]
    first = vrcli.import_conversation(
        langfuse.address("t0"), model="openai", outcome="contains:YES"
    )
    vrcli.rerun(first, without="doc[1]")
    paid = len(provider.seen)
    langfuse.calls.append(call("t0", [ASK, "YES 0", "Sure?"], "Quite."))
    langfuse.scores = [("t0", "helpful", 0), ("t0", "helpful", 1)]

    [again] = vrcli.import_conversation(langfuse.address("t0")).sessions

    assert (again.new, again.added, again.scores, saved()) == (
        *(False, 1, {"helpful": 0.5}),
        [first.session],
    )
    assert (vrcli.get_turn().question, vrcli.get_turn().answer) == ("Sure?", "Quite.")
    vrcli.rerun(1, without="doc[1]")
    assert len(provider.seen) == paid > 0


def test_traces_that_say_the_same_at_the_same_time_are_different_conversations(langfuse):
    langfuse.calls = [call(trace, [ASK], "YES") for trace in "ab"]

    assert [vrcli.import_conversation(langfuse.address(t)).session for t in "aba"] == [
        f"langfuse-{trace}" for trace in "aba"
    ]


def test_a_trace_that_cannot_be_read_is_skipped_with_its_reason(tool, vr):
    tool.calls[1]["reply"] = None

    ran = vr("import", tool.address())

    assert (ran.code, len(saved())) == (0, 2)
    assert "Skipped 1 trace" in ran.out
    assert "t1: no model has answered" in " ".join(ran.out.split())


def test_it_waits_as_long_as_it_is_told(langfuse, waits, vr):
    faults = [Raw(503, body=""), Raw(429, {"Retry-After": "17"}, "")]
    langfuse.fault = lambda seen: faults and faults.pop()

    ran = vr("import", langfuse.address())

    assert (ran.code, waits, len(saved())) == (0, [17, 2], 3)
    assert "limits requests. Waiting 17 s." in ran.err


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Raw(500, body={"message": f"No {SECRET}\x1b[2J"}), r"failed \(500: No \[redacted\]"),
        (Raw(429, {"Retry-After": "3600"}, ""), "Repeat the import in 3,600 seconds"),
        (Raw(200, body="<html>Sign in</html>"), "something other than JSON"),
        (Raw(200, body='{"items": [{"id": '), "something other than JSON"),
        (Raw(200, body={"runs": []}), "a page with no `items`"),
        (Raw(200, body={"items": [], "next_cursor": "a"}), "the same page twice"),
    ],
)
def test_a_bad_page_is_an_error_that_loses_nothing(langsmith, fault, said):
    langsmith.fault = lambda seen: "/traces/t2/" in seen.path and fault

    with pytest.raises(ProviderError, match=said) as raised:
        vrcli.import_conversation(langsmith.address())

    assert "\x1b" not in str(raised.value)
    assert traces(raised.value.result) == ["t1", "t0"]
    langsmith.fault = lambda seen: None
    again = vrcli.import_conversation(langsmith.address())
    assert [each.new for each in again.sessions] == [True, False, False]


def test_a_key_goes_to_no_server_but_its_own(tool, monkeypatch):
    for name in ("PHOENIX_API_KEY", "MLFLOW_TRACKING_TOKEN"):
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("PHOENIX_ENDPOINT", tool.url)
    with type(tool)() as other:
        for address in (other.address(), f"{other.url}/projects/a", f"{other.url}/#/experiments/1"):
            with pytest.raises(UsageError, match="was not sent, as it goes only to"):
                vrcli.import_conversation(address)

    assert len(other.seen) == 2
    assert not any(seen.headers.keys() & {"authorization", "x-api-key"} for seen in other.seen)


@pytest.mark.parametrize(
    ("variables", "page"),
    [
        (("PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_API_KEY"), "/projects/a"),
        (("MLFLOW_TRACKING_URI", "MLFLOW_TRACKING_TOKEN"), "/#/experiments/1"),
    ],
)
def test_an_optional_key_goes_to_its_own_server(langfuse, monkeypatch, variables, page):
    monkeypatch.setenv(variables[0], langfuse.url)
    monkeypatch.setenv(variables[1], f" {SECRET}\n")

    with pytest.raises(UsageError, match=f"Check {variables[1]}"):
        vrcli.import_conversation(langfuse.url + page)

    assert langfuse.seen[0].headers["authorization"] == f"Bearer {SECRET}"


def test_a_redirect_is_followed_only_within_the_server(tool):
    def moved(to):
        return lambda seen: len(tool.seen) == 1 and Raw(307, {"Location": to + seen.path}, "")

    with type(tool)() as other:
        tool.fault = moved(other.url)
        with pytest.raises(ProviderError, match="a redirect to another server"):
            vrcli.import_conversation(tool.address())
    tool.seen, tool.fault = [], moved(tool.url)

    assert other.seen == []
    assert len(vrcli.import_conversation(tool.address()).sessions) == 3


def test_a_key_in_a_trace_is_not_saved(langfuse):
    langfuse.calls = [call("t0", [f"Is {SECRET} it?"], "YES", tags=[SECRET])]
    langfuse.scores = [("t0", "seen", SECRET)]

    assert SECRET not in Path(vrcli.import_conversation(langfuse.address()).path).read_text()


@pytest.mark.parametrize(
    ("words", "variables", "said"),
    [
        ("{}/project/p1", {"LANGFUSE_SECRET_KEY": ""}, "needs a key. Set LANGFUSE_PUBLIC_KEY and"),
        ("{}/project/p1", {"LANGFUSE_SECRET_KEY": "wrong"}, "refused access (401). Check LANG"),
        ("{}/project/p2", {}, "is another project's"),
        ("{}/project/p1/traces/t9", {}, "there is no such trace"),
        ("{}/old/project/p1", {}, "no such trace or project, or is too old"),
        ("{}/project/p1/sessions/s1", {}, "not the address of a trace or a project"),
        ("{}/project/p1/traces/t1 --limit 5", {}, "names one trace"),
        ("{}/project/p1 --since 1m", {}, "Give an earlier --since"),
        ("{}/project/p1 --since lately", {}, "--since takes an age"),
        ("{}/project/p1 --limit 0", {}, "from 1 to 10,000"),
        ("{}/project/p1 a.json", {}, "by itself"),
        ("a.json --since 1d", {}, "are for a project's address"),
        ("{}:x/project/p1", {}, "not valid"),
    ],
)
def test_bad_input_is_refused_with_its_cause(langfuse, vr, monkeypatch, words, variables, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    ran = vr("import", *words.format(langfuse.url).split())

    assert (ran.code, Path("sessions").exists()) == (2, False)
    assert said in " ".join(ran.err.split())


def test_a_password_in_an_address_is_neither_sent_nor_shown(langfuse, vr):
    ran = vr("import", langfuse.address().replace("//", "//me:hunter2@"))

    assert (ran.code, langfuse.seen, "hunter2" in ran.err) == (2, [], False)


def test_offline_refuses_all_but_plain_http_on_this_machine(langfuse):
    with pytest.raises(UsageError, match="VR_OFFLINE is set"):
        vrcli.import_conversation(langfuse.url.replace("http", "https") + "/projects/a")


@pytest.fixture
def read(monkeypatch):
    """What an address is taken for, with no client that could send anything."""
    monkeypatch.setattr(tools, "Site", lambda access, base, watch, headers: (access, base))

    def read(address):
        found = tools.tool_at(address, None)
        access, base = found.site
        return access, base, found.project, found.trace

    return read


@pytest.mark.parametrize(
    ("address", "api", "trace", "keyed"),
    [
        ("https://cloud.langfuse.com/project/7/traces/t?observation=o", "", "t", True),
        ("https://cloud.langfuse.com/project/7/observations?peek=o&traceId=t", "", "t", True),
        ("http://cloud.langfuse.com/project/7", "", "", False),
        ("https://cloud.langfuse.com.example/project/7/", "", "", False),
        ("https://smith.langchain.com/o/w/projects/p/7", "api.smith.langchain.com", "", True),
        (
            "https://eu.smith.langchain.com/o/w/projects/p/7",
            "eu.api.smith.langchain.com",
            "",
            False,
        ),
        ("http://127.0.0.1:6006/projects/7/spans/t?selectedSpanNodeId=s", "", "t", True),
        ("https://phoenix.example/s/us/projects/7/traces", "phoenix.example/s/us", "", False),
        ("https://ml.example/ui/#/experiments/7/traces?traceId=t", "ml.example/ui", "t", False),
    ],
)
def test_how_an_address_is_read(read, monkeypatch, address, api, trace, keyed):
    access, base, *found = read(address)
    for name in access.keys[0]:
        monkeypatch.setenv(name, SECRET)

    assert (base.partition("//")[2], *found) == (api or address.split("/")[2], "7", trace)
    assert (not access.lack(base)) == keyed


def test_no_path_moves_a_request_to_another_server(read):
    pieces = ["/project/a", "/projects/a", "/#/experiments/1", "/traces", *"/?#@\\:.%[ \né"]

    @settings(max_examples=150)
    @given(st.lists(st.sampled_from(pieces), max_size=6))
    def check(path):
        try:
            _, base, _, _ = read("http://own.example/" + "".join(path))
        except UsageError:
            return
        assert f"{base}/".startswith("http://own.example/")

    check()


def test_the_json_holds_the_feedback(langfuse, vr):
    langfuse.scores = [("t0", "helpful", True)]

    [row] = json.loads(vr("import", langfuse.address("t0"), "--json").out)["sessions"]

    assert (row["scores"], row["link"]) == ({"helpful": 1}, langfuse.address("t0"))
