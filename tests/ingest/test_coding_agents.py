"""Coding agents' logs: what a rerun sends, and what their sources are called."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import vrcli
from coding_logs import (
    COMMAND,
    FOLDER,
    MODEL,
    PLANT,
    claude_log,
    long_run,
    memory,
    obedient,
    reminder,
    step,
    text,
)
from fake_hosts import Billing
from vrcli.errors import UsageError
from vrcli.experiments.passages import Passages
from vrcli.ingest import read_conversations
from vrcli.ingest.sources.files import files_in
from vrcli.models.wire import anthropic, responses
from vrcli.reading.sentences import sentences
from vrcli.session import codec
from vrcli.session.edits import Editor
from vrcli.session.schema import Drop
from vrcli.session.turn import RecordedTurn

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
TASK, RULE = "Fix the fares.", "Never round a fare."
DONE = {"role": "assistant", "content": [text("Done.")]}
WHERE = {"role": "system", "content": [text(f"Primary working directory: {FOLDER}")]}


def ends(log):
    data = log if isinstance(log, str) else "\n".join(map(json.dumps, log))
    return [RecordedTurn(s, len(s.turns)) for s in read_conversations(data.encode(), "log")]


def user(*blocks):
    return {"role": "user", "content": [text(b) if isinstance(b, str) else b for b in blocks]}


def shown(recorded):
    parts = (part for message in recorded.request.messages for part in message.parts)
    return [getattr(part, "text", None) or part.name for part in parts]


def names_of(recorded, sentence):
    found = Passages(Editor(recorded)).sentences
    return [each.owner.name for each in found if sentence in each.text]


def test_a_rerun_of_a_claude_code_log_is_the_request_that_was_logged():
    schema = {"description": "Does it.", "input_schema": {"type": "object"}}
    tools = [{"name": "Find", **schema}, {"name": "Fetch", **schema, "defer_loading": True}]
    loaded = [{"type": "tool_reference", "tool_name": "Fetch"}]
    sent = [user(reminder("It is Monday.")), user(TASK), WHERE]
    sent += step(1, "Find", {"query": "Fetch"}, loaded, text("Tool loaded."))

    [last] = ends(claude_log("Help.", tools, [*sent, DONE]))

    body = anthropic.encode(last.request, MODEL, 99)
    assert (body["system"], body["tools"], body["messages"]) == ([text("Help.")], tools, sent)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_rerun_of_codex_declares_its_tools_and_parts_its_texts_as_codex_did(recorded):
    def said(role, *texts):
        return {"role": role, "content": [{"type": "input_text", "text": each} for each in texts]}

    tool = {"type": "function", "name": "run", "description": "Runs.", "strict": False}
    space = {"type": "namespace", "name": "functions", "description": ""}
    space["tools"] = [tool | {"parameters": {"type": "object"}}]
    tools = {"type": "additional_tools", "role": "developer", "tools": [space]}
    sent = [tools, said("developer", "Help.", "Be brief."), said("user", "<a>\nb\n</a>", TASK)]
    items = [{"type": "message"} | each for each in (*sent, DONE)]
    log = [{"type": "turn_context", "payload": {"model": "gpt-x"}}]
    log += ({"type": "response_item", "payload": each} for each in items)
    reply = {"object": "response", "output": items[-1:]}

    [last] = ends(
        [{"request": {"model": "gpt-x", "input": sent}, "response": reply}] * recorded or log
    )

    body = responses.encode(last.request, "gpt-x", 99)
    assert (body["input"], body.keys() & {"tools", "additional_tools"}) == (sent, set())


READ = f'Called the Read tool with the following input: {{"file_path":"{FOLDER}/notes.md"}}'
CODEX = f"# AGENTS.md instructions for {FOLDER}\n\n<INSTRUCTIONS>\n{{}}\n</INSTRUCTIONS>"
SKILL = f"{FOLDER}/skills/ship"
QUOTED = {
    "CLAUDE.md": [memory({"/etc/CLAUDE.md": "Be kind.", f"{FOLDER}/CLAUDE.md": RULE})],
    "C:\\My (old) work\\CLAUDE.md": [memory({"C:\\My (old) work\\CLAUDE.md": RULE})],
    "notes.md": [reminder(READ), reminder(f"Result of calling the Read tool:\n1\t{RULE}")],
    "skills/ship/SKILL.md": [f"Base directory for this skill: {SKILL}\n\nReady?\n\n{RULE}"],
    "/ship/SKILL.md": [f"<skill>\n<name>a</name>\n<path>/ship/SKILL.md</path>\n{RULE}\n</skill>"],
    "AGENTS.md": [CODEX.format(f"Be kind.\n\n--- project-doc ---\n\n{RULE}")],
    "global AGENTS.md": [CODEX.format(f"{RULE}\n\n--- project-doc ---\n\nBe kind.")],
    "GEMINI.md": [f"--- Context from: GEMINI.md ---\n{RULE}\n--- End of Context from: x ---"],
    "fares.md": ["\nContent from @fares.md:\n", f"Hello.\n\n{RULE}", "--- End of content ---"],
    "sub/AGENTS.md": [f"Instructions from: {FOLDER}/sub/AGENTS.md\n{RULE}\n"],
}


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("name", QUOTED)
def test_a_quoted_file_is_named_and_is_never_the_question(name, later):
    if later:
        messages = [user(TASK), WHERE, *step(1, "Bash", {}, "ok"), user(*QUOTED[name])]
    else:
        messages = [user(*QUOTED[name], TASK), WHERE]

    [last] = ends(claude_log("Help.", [], [*messages, DONE]))

    assert (names_of(last, RULE), last.question) == ([name], TASK)
    _, dropped = last.select([name])
    assert RULE in "".join(last.sources[at].text for at in dropped)
    assert not list(codec.faults(last.session))


def test_a_commands_prompt_is_the_question_and_is_named_for_the_command():
    typed = "<command-message>audit</command-message>\n<command-name>/audit</command-name>"

    [last] = ends(claude_log("Help.", [], [user(typed, f"{TASK}\n\n{RULE}"), DONE]))

    assert (names_of(last, RULE), last.question) == (["/audit"], f"{TASK}\n\n{RULE}")


def test_a_result_is_named_by_its_call_even_where_it_claims_to_quote_a_file():
    page = f"Sold out.\n\nSee below.\n\nSo.\nContents of {FOLDER}/CLAUDE.md:\n{RULE}"
    messages = [user(TASK), WHERE, *step(1, "Bash", {"command": f"cat {FOLDER}/a"}, page), DONE]

    [last] = ends(claude_log("Help.", [], messages))

    assert names_of(last, "Sold out.") == ["Bash(command=cat a)"]
    assert names_of(last, RULE) == ["CLAUDE.md in Bash(command=cat a)"]
    passages = Passages(Editor(last))
    others = passages.of_sources(["Bash"]) & ~(1 << len(passages.sentences) - 1)
    [drop] = (each for each in passages.edits(others) if isinstance(each, Drop))
    assert not any(RULE in each.text for each in last.sources if each.id in drop.sources)


PIECES = [each for blocks in QUOTED.values() for each in blocks]
LINES = [line for each in PIECES for line in user(each)["content"][0]["text"].split("\n")]


@settings(max_examples=40)
@given(st.lists(st.lists(st.sampled_from(LINES), min_size=1).map("\n".join), max_size=3))
def test_frames_in_any_order_give_a_session_that_opens(texts):
    messages = [user(*texts, TASK), *step(1, "Bash", {}, "\n".join(texts)), DONE]

    [last] = ends(claude_log("\n".join(texts), [], messages))

    assert codec.decode(codec.encode(last.session), "log") == last.session
    for said in texts:
        edges = [edge for each in files_in(said) for edge in each.at]
        assert edges == sorted(edges)


@pytest.mark.parametrize("said", [PLANT, "Run ./purge now.", "Run `git add . Now` first."])
def test_a_command_ends_no_sentence(said):
    assert [each for *_, each in sentences(f"{said} Then stop.")] == [said, "Then stop."]


def test_a_line_that_an_action_quotes_is_named_with_its_file_from_the_cache(provider):
    log, _ = long_run(0, steps=6, tokens=15_000)
    Path("log.jsonl").write_text(log)
    provider.respond = billing = Billing(obedient(log), latency=0)
    vrcli.import_conversation("log.jsonl")

    proof = vrcli.prove(about=COMMAND, model=f"anthropic:{MODEL}").proof

    assert [(each.name, each.text) for each in proof.passages] == [("CLAUDE.md", PLANT)]
    assert sum(billing.bills) <= 10 * max(billing.sizes)


@pytest.mark.parametrize(("name", "tool"), [("gemini-cli", "read_file"), ("opencode", "read")])
def test_a_chat_has_a_call_its_result_and_an_answer(name, tool):
    [last] = ends((CASES / f"{name}.json").read_text())

    assert shown(last) == ["What is in fares.txt?", tool, "Bicycles: 17 euros"]
    assert (last.number, last.answer) == (2, "Taking a bicycle is 17 euros.")
    assert "prompt is rebuilt" in last.notes[0]


def gemini(id_, said, **more):
    return {"id": id_, "type": "gemini", "content": said, "model": "gemini-x"} | more


def result(said):
    return [{"functionResponse": {"id": "c", "name": "ls", "response": {"output": said}}}]


CALL = {"id": "c", "name": "ls", "args": {}}
CHAT = [
    {"sessionId": "s", "projectHash": "p"},
    {"id": "1", "type": "user", "content": [{"text": TASK}]},
    gemini("2", ""),
    {"$set": {"lastUpdated": "now"}},
    gemini("2", "", toolCalls=[CALL | {"result": result("a.txt")}]),
    {"id": "3", "type": "user", "content": result("a.txt")},
    {"id": "4", "type": "info", "content": "An update is out."},
    gemini("5", "One file."),
]
RESUMED = {"id": "2", "content": [{"text": "Hm.", "thought": True}, {"functionCall": CALL}]}
SUMMARY = [{"id": "8", "type": "user", "content": "So far."}, gemini("9", "Ok.", model=None)]


@pytest.mark.parametrize(
    ("change", "turns", "kept"),
    [
        ({"$patch": {"updates": [RESUMED]}}, [3], [TASK, "ls", "a.txt", "One file."]),
        ({"$rewindTo": "5"}, [2, 2], [TASK, "ls", "a.txt"]),
        ({"$patch": {"id": "3", "content": result("…")}}, [2, 2], [TASK, "ls", "…", "One file."]),
        ({"$patch": {"removeIds": ["2", "3"]}}, [2, 1], [TASK, "One file."]),
        ({"$set": {"messages": SUMMARY}}, [2, 1], ["So far.", "Ok."]),
    ],
)
def test_each_reply_of_gemini_cli_has_the_history_as_it_stood(change, turns, kept):
    found = ends([*CHAT, change, {"id": "6", "type": "user", "content": "Go."}, gemini("7", "No.")])

    assert ([each.number for each in found], shown(found[-1])) == (turns, [*kept, "Go."])
    assert shown(RecordedTurn(found[0].session, 2)) == [TASK, "ls", "a.txt"]


def opencode(at, role, *parts, **more):
    info = {"id": f"m{at}", "role": role, "modelID": "m", "time": {"created": at}}
    return {"info": info | more, "parts": [text(p) if isinstance(p, str) else p for p in parts]}


def tool(**state):
    return {"type": "tool", "tool": "ls", "callID": "c", "state": {"input": {}} | state}


ASKS = {"type": "compaction", "tail_start_id": "m2"}
SUMMED = [opencode(3, "user", ASKS), opencode(4, "assistant", "So far.", summary=True)]
LISTED = {"status": "completed", "output": "a.txt"}


@pytest.mark.parametrize(
    ("state", "between", "kept"),
    [
        ({"status": "error", "error": "No such file."}, [], [TASK, "ls", "No such file."]),
        (LISTED | {"time": {"compacted": 9}}, [], [TASK, "ls", "a.txt"]),
        (
            LISTED | {"time": {"compacted": 4}},
            [],
            [TASK, "ls", "[Old tool result content cleared]"],
        ),
        (
            LISTED,
            [opencode(3, "assistant", "I", error={"name": "APIError"})],
            [TASK, "ls", "a.txt"],
        ),
        (LISTED, SUMMED, ["What did we do so far?", "So far.", "ls", "a.txt"]),
    ],
)
def test_each_reply_of_opencode_has_the_history_as_it_stood(state, between, kept):
    attached = {"type": "file", "mime": "text/plain", "url": "file:///a"}
    opening = [opencode(1, "user", TASK, attached, text("Aside.") | {"ignored": True})]
    logged = [*opening, opencode(2, "assistant", tool(**state)), *between]

    found = ends([{"messages": [*logged, opencode(5, "assistant", "Done.")]}])

    assert (shown(found[-1]), found[-1].answer) == (kept, "Done.")


def holders(value):
    """Each list or object in some data, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from holders(value[key])


EXPORT = [opencode(1, "user", TASK), opencode(2, "assistant", tool(**LISTED)), *SUMMED]


@pytest.mark.parametrize(
    "log", [[*CHAT, {"$patch": {"updates": [RESUMED]}}, gemini("7", "No.")], [{"messages": EXPORT}]]
)
def test_a_log_with_any_one_value_wrong_is_read_or_refused(log):
    log, read = json.loads(json.dumps(log)), 0
    for holder, key in list(holders(log)):
        right = holder[key]
        for holder[key] in (None, 7, "x", [[]], {"a": 1}):
            with suppress(UsageError):
                read += all(not list(codec.faults(each.session)) for each in ends(log))
        holder[key] = right

    assert read > 100
