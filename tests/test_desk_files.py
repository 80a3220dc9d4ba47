"""Desk files: loading them, their mistakes, and telling one from another."""

import contextlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import vrcli
from own_desks import EXAMPLES, HEAD, desk, reader, source, write
from vrcli.desks.desk import Desk, Subject
from vrcli.desks.loader import BUILT_IN, load_desk
from vrcli.desks.sources.specs import KINDS

LOCAL = ("--model", "compatible:local")
TEXT = source(kind="text", text="A fact.")
ARG = {"x": "Something"}


def http(url="http://127.0.0.1/", **keys):
    return HEAD + source(kind="http", url=url, arguments=ARG, **keys)


def command(*words, **keys):
    return HEAD + source(kind="command", command=words, arguments=ARG, **keys)


@pytest.mark.parametrize(
    ("text", "key", "fix"),
    [
        ("", "instructions", "Write instructions ="),
        ('instruction = "x"', "instruction", "Did you mean 'instructions'"),
        ('name = "trip"\n' + HEAD, "name", "named by its file"),
        ('instructions = "x"\ndecisions = "YES, NO"', "decisions", '["APPROVE", "DENY"]'),
        ('instructions = "x"\ndecisions = ["Yes", "YES"]', "decisions", "different words"),
        ('instructions = "x"\noutcome = "regx:a"', "outcome", "Did you mean 'regex'"),
        ('extends = "stock"', "extends", "Did you mean 'stocks'"),
        (HEAD + '[source]\nname = "a"', "source", "double brackets"),
        (HEAD + TEXT + 'starters = ["a"]', "starters", "Move it above"),
        (HEAD + TEXT + 'desk_file = "/"', "desk_file", "no key named"),
        (HEAD + TEXT + 'label = "live"', "label", 'label = "synthetic"'),
        (HEAD + TEXT + "timeout = nan", "timeout", "timeout = 15"),
        (HEAD + TEXT + source("IT", kind="text", text="b"), "name", "its own name"),
        (HEAD + source("my docs", kind="text", text="b"), "name", "a letter, then"),
        (HEAD + source(text="b"), "kind", "Add one of: text"),
        (HEAD + source(kind="file"), "kind", "Did you mean 'files'"),
        (HEAD + source(kind="text"), "text", "missing"),
        (HEAD + source(kind="text", by_subject={"Al": "x"}), "by_subject", "[subject.known]"),
        (HEAD + source(kind="files", path="nowhere"), "path", "no 'nowhere'"),
        (HEAD + source(kind="files", path="*.md"), "path", "`include`"),
        (HEAD + source(kind="builtin", service="wether"), "service", "'weather'"),
        (HEAD + source(kind="builtin", service="weather"), "arguments", "arguments.place"),
        (HEAD + source(kind="command", command="ls -l"), "command", "a list"),
        (HEAD + source(kind="mcp"), "command", "either"),
        (HEAD + "[subject]\nkind = 'a'\npatterns = ['(']", "patterns", "not valid"),
        (HEAD + "[subject]\nkind = 'a'\npatterns = ['a']", "patterns", "brackets"),
        (http("http://{x}/a"), "url", "Write the host out"),
        (http("http://127.0.0.1{x}"), "url", "Write the host out"),
        (http("file:///a"), "url", "not an http"),
        (http("http://127.0.0.1/{y}"), "url", "arguments.y"),
        (http("http://127.0.0.1/?k=${ANTHROPIC_API_KEY}"), "url", "provider's"),
        (http(headers={"A": "${openai_api_key}"}), "headers.A", "provider's"),
        (http(headers={"Host": "{x}"}), "headers.Host", "cannot hold an argument"),
        (command("env", env={"K": "${VR_COMPATIBLE_KEY}"}), "env.K", "provider's"),
        (command("{x}"), "command", "Write that out"),
        (command("ls", "--{x}"), "command", "could choose an option"),
        (command("curl", "http://127.0.0.1{x}"), "command", "could choose a host"),
        (command("sh", "-c", "echo {x}"), "command", "would run as code"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(vr, text, key, fix):
    ran = vr("ask", write("mine.toml", text), "Well?", *LOCAL)
    assert ran.code == 2
    assert ran.err.startswith("vr: mine.toml: ")
    assert f"key `{key}`" in ran.err
    assert fix in ran.err
    assert not Path("sessions").exists()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("a = \u201cb\u201d", "line 1"),
        (HEAD.encode("utf-16"), "UTF-8"),
        ("a = " + "[" * 5000, "nested"),
        ("#" * 1_000_001, "limit"),
    ],
    ids=["curly quotes", "utf-16", "deep", "large"],
)
def test_a_file_that_is_not_toml_is_refused(vr, data, said):
    ran = vr("desks", "show", write("mine.toml", data))
    assert (ran.code, "mine.toml" in ran.err, said in ran.err) == (2, True, True)


WORDS = st.sampled_from(["{x}", "${A}", "", "\0", ".", "-", "http://a/", "http://[", "(", "~b/"])
VALUES = st.one_of(WORDS, st.integers(), st.booleans(), st.lists(WORDS, max_size=3))
KEYS = sorted(
    {field.alias or name for kind in KINDS.values() for name, field in kind.model_fields.items()}
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.sampled_from(sorted(KINDS)), st.sampled_from(KEYS), VALUES)
def test_any_desk_file_loads_or_is_refused_in_words(kind, key, value):
    needed = {"text": "a", "path": ".", "url": "http://a/", "command": ["a"], "service": "place"}
    keys = {name: each for name, each in needed.items() if name in KINDS[kind].model_fields}
    keys.pop("url" if kind == "mcp" else "", None)
    with contextlib.suppress(vrcli.UsageError):
        loaded = load_desk(desk(source(**{"kind": kind, "arguments": ARG, **keys, key: value})))
        assert all(path.is_file() for path in loaded.source[0].local_files())


PIECES = [
    '"',
    "[",
    "]",
    "=",
    "\n",
    "\\",
    ",",
    "(",
    "{x}",
    "1e999",
    "\0",
    "extends = 1\n",
    "[subject]\n",
]
DESK_FILES = [*sorted(BUILT_IN.glob("*.toml")), BUILT_IN.parent / "template.toml"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.sampled_from(DESK_FILES), st.data())
def test_any_slip_in_a_working_desk_is_harmless_or_names_the_file(path, data):
    lines = path.read_text().split("\n")
    at = data.draw(st.integers(0, len(lines) - 1))
    key, column = lines[at].partition("=")[0], data.draw(st.integers(0, len(lines[at])))
    lines[at] = data.draw(
        st.sampled_from(lines)
        | VALUES.map(lambda value: f"{key}= {json.dumps(value)}")
        | st.sampled_from(PIECES).map(lambda slip: lines[at][:column] + slip + lines[at][column:])
    )
    try:
        assert vrcli.get_desk(write("mine.toml", "\n".join(lines))).name == "mine.toml"
    except vrcli.UsageError as error:
        assert "mine.toml" in str(error)


def test_a_new_desk_shows_every_key():
    text = (BUILT_IN.parent / "template.toml").read_text("utf-8")
    keys = {
        field.alias or name
        for table in (Desk, Subject, *KINDS.values())
        for name, field in table.model_fields.items()
    }
    shown = set(re.findall(r"(\w+)(?:\.\S+|\.\".*\")? = ", text))
    assert keys - shown == {"subject", "source", "file", "desk_file"}  # tables, and the loader's


def test_a_new_desk_runs_and_never_replaces_a_file(vr, provider):
    assert "vr ask mine.toml" in vr("desks", "new", "mine").out
    refused = vr("ask", "mine.toml", "May I?")
    assert (refused.code, "--model or VR_MODEL" in refused.err) == (2, True)

    provider.respond = lambda s: "APPROVE" if s.results else [(name, {}) for name in s.tools]
    answer = vr("ask", "mine.toml", "May I?", *LOCAL, "--json").json
    assert answer["decision"] == "APPROVE"
    assert [each["id"] for each in answer["sources"]] == ["policy", "policy[1]", "policy[2]"]

    write("mine.toml", "my work")
    assert (vr("desks", "new", "mine.toml").code, Path("mine.toml").read_text()) == (2, "my work")


def test_the_commented_sources_of_a_new_desk_and_every_example_load():
    text = Path(vrcli.new_desk("mine").name).read_text()
    write("handbook/a.md", "a")
    write("mine.toml", re.sub(r"(?m)^# (?=\[|[\w.]+(?:\"[^\"]+\")? = )", "", text))
    assert {each.kind for each in load_desk("mine.toml").source} == set(KINDS)
    assert all(vrcli.get_desk(path).starters for path in EXAMPLES.rglob("*.toml"))


def test_a_file_cannot_shadow_a_built_in_desk(vr, provider):
    provider.respond = reader("A fact.")
    for name in ("trip", "trip.toml", "mine.toml"):
        desk(TEXT, path=name)
    assert vr("ask", "trip", "Should I hike Mission Peak?", "--json").json["decision"] == "GO"
    own = vr("ask", "trip.toml", "Well?", *LOCAL, "--json").json
    assert (own["decision"], own["continued"]) == ("YES", False)
    assert "such as mine.toml" in vr("ask", "mine", "Well?").err


def test_the_sample_model_has_no_rules_for_a_lookalike(vr):
    text = (BUILT_IN / "trip.toml").read_text(encoding="utf-8")
    write("mine.toml", text.replace("go on a hike", "launch the rocket"))
    assert "rules only for the built-in" in vr("ask", "mine.toml", "Mission Peak?").err


def test_a_desk_is_known_by_its_file_from_any_folder(vr, provider, monkeypatch):
    provider.respond = reader("A fact.")
    home = Path.cwd()
    monkeypatch.setenv("VR_SESSIONS", str(home / "sessions"))
    for folder in "ab":
        desk(TEXT, path=f"{folder}/desk.toml")

    def continues(folder, path):
        monkeypatch.chdir(home / folder)
        return vrcli.ask(path, "Well?", model="openai").continued

    assert not continues("a", "desk.toml")
    assert not continues("b", "desk.toml")
    assert continues(".", home / "b" / "desk.toml")
    assert "vr ask b/desk.toml" in vr("fork").out
    assert continues("a", "../b/desk.toml")
    assert not any(str(home) in path.read_text() for path in (home / "sessions").glob("*.json"))


def test_line_endings_and_the_checkout_s_path_do_not_change_the_request(provider):
    provider.respond = reader("30 days")
    for folder in ("here", "some where/else"):
        shutil.copytree(EXAMPLES / "returns", folder)
    for path in Path("some where").rglob("*.*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for folder in ("here", "some where/else"):
        vrcli.ask(f"{folder}/desk.toml", "May I return order 7001?", model="openai", consult="all")
    assert provider.seen[0].body == provider.seen[1].body
    assert "Order 7001 is a kettle" in provider.seen[0].text


def test_local_files_are_found_without_running_anything(vr):
    names = ["docs/a.md", "docs/b/c.md", "run.py", "rules.txt", "data/d.csv", "people/e.md"]
    for name in [*names, "docs/.env", "other.txt"]:
        write(f"project/{name}", "open('ran', 'w')")
    path = desk(
        source("a", kind="files", path="docs"),
        source("b", kind="command", command=[sys.executable, "run.py", "--rules=rules.txt", "."]),
        source("c", kind="mcp", command=[sys.executable, "run.py", "data"]),
        source("d", kind="files", path="people/{x}.md", arguments=ARG),
        path="project/desk.toml",
    )
    found = dict.fromkeys(file for spec in load_desk(path).source for file in spec.local_files())
    assert list(found) == [Path("project", name).resolve() for name in names]
    assert "run.py --rules=rules.txt" in vr("desks", "show", path).out
    assert not list(Path().rglob("ran"))


def test_loading_a_desk_imports_nothing_heavy():
    code = (
        "import sys, vrcli, json; vrcli.list_desks(); vrcli.get_desk(sys.argv[1]);"
        "print(json.dumps(list(sys.modules)))"
    )
    words = [sys.executable, "-c", code, EXAMPLES / "filesystem.toml"]
    assert not {"mcp", "httpx2", "openai"} & set(json.loads(subprocess.check_output(words)))
