"""What each format's log says that the model was shown, where that is not simply its order."""

import hashlib
import io
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import vrcli
from vrcli.errors import UsageError
from vrcli.ingest import read_conversations
from vrcli.ingest.formats import FORMATS, steps_in
from vrcli.models.wire import chat
from vrcli.session.turn import RecordedTurn

FIXTURES = Path(__file__).parents[2] / "fixtures"
ASK, YES = {"role": "user", "content": "Go?"}, {"role": "assistant", "content": "YES"}
GOLD = "Gold members may return at any time."


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def ends(value):
    """The last turn of each conversation."""
    return [RecordedTurn(s, len(s.turns)) for s in read_conversations(encoded(value), "log")]


def case(name):
    return (FIXTURES / "cases" / name).read_bytes()


def trace(name):
    text = (FIXTURES / "traces" / name).read_text()
    return list(map(json.loads, text.splitlines())) if name.endswith("l") else json.loads(text)


def shown(recorded):
    """The text of each message in the request, and the name of each call."""
    return [
        getattr(part, "text", None) or getattr(part, "name", "")
        for message in recorded.request.messages
        for part in message.parts
    ]


def is_rebuilt(recorded):
    return any("prompt is rebuilt" in note for note in recorded.turn.notes)


def line(uuid, parent, kind, content, reply=None, **more):
    message = {"role": kind, "content": content, "id": reply or uuid}
    return {"type": kind, "uuid": uuid, "parentUuid": parent, "message": message} | more


def use(id_):
    return [{"type": "tool_use", "id": id_, "name": "Read", "input": {}}]


def got(id_, text):
    return [{"type": "tool_result", "tool_use_id": id_, "content": text}]


READ = [
    line("1", None, "user", "Go?"),
    line("2", "1", "assistant", use("a")),
    line("3", "2", "user", got("a", GOLD)),
    line("4", "3", "assistant", "Read it."),
]


def digest(role, content):
    text = json.dumps({"content": content, "role": role}, separators=(",", ":"), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("whole", [True, False])
def test_claude_codes_logged_request_is_the_request(whole):
    reminder = {"role": "system", "content": "It is Monday."}
    shape = {"system": [{"type": "text", "text": "Help."}], "tools": [{"name": "Grep"}]}
    request = {"type": "api-request", "shapeHash": "s", "params": {"model": "claude-x", "top_k": 5}}
    asked = digest("user", [{"type": "text", "text": "Go?"}])
    worked = [digest("assistant", use("a")), digest("user", got("a", GOLD)) if whole else "lost"]
    log = [
        READ[0],
        {"type": "api-request-shape", "shapeHash": "s", "shape": shape},
        {"type": "api-request-blob", "hash": "m", "message": reminder},
        request | {"id": "r1", "keep": 0, "tail": [asked, "m"]},
        READ[1] | {"requestRef": "r1"},
        READ[2],
        request | {"id": "r2", "base": "r1", "keep": 2, "tail": worked},
        READ[3] | {"requestRef": "r2"},
    ]

    [last] = ends(log)

    assert shown(last) == ["Help.", "Go?", "It is Monday.", "Read", GOLD]
    assert (last.number, is_rebuilt(last)) == (2, not whole)
    assert (last.request.setup.tools[0].name, last.request.setup.settings["top_k"]) == ("Grep", 5)


def test_a_reminder_that_claude_code_sent_as_a_system_message_is_one():
    reminder = {"type": "attachment", "uuid": "r", "parentUuid": "1", "renderedRole": "system"}
    log = [
        READ[0],
        reminder | {"rendered": [{"content": "Monday."}]},
        line("2", "r", "assistant", "YES"),
    ]

    assert [each.role for each in ends(log)[0].request.messages] == ["user", "system"]


def test_codexs_prompt_is_sent_once_and_with_its_tools():
    def item(role, text):
        said = {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
        return {"type": "response_item", "payload": said}

    space = {"type": "namespace", "name": "clock", "tools": [{"type": "function", "name": "wait"}]}
    [last] = ends(
        [
            {
                "type": "session_meta",
                "payload": {"id": "1", "base_instructions": {"text": "Help."}},
            },
            {"type": "response_item", "payload": {"type": "additional_tools", "tools": [space]}},
            item("developer", "Help."),
            {"type": "turn_context", "payload": {"model": "gpt-x"}},
            item("user", "Go?"),
            item("assistant", "YES"),
        ]
    )

    assert shown(last) == ["Help.", "Go?"]
    assert [tool.name for tool in last.request.setup.tools] == ["clock.wait"]


def generation(**fields):
    seen = {"id": "o", "traceId": "t", "type": "GENERATION", "startTime": "2026-03-09T10:00:00Z"}
    return seen | {"model": "m", "input": [ASK], "output": YES} | fields


INSTRUCTED = {"gen_ai.system_instructions": GOLD}
BRIEF = {"role": "system", "content": "Be brief."}
PROMPT = {"part_kind": "system-prompt", "content": GOLD}
GO = {"part_kind": "user-prompt", "content": "Go?"}
SAID = {"kind": "response", "parts": [{"part_kind": "text", "content": "YES"}]}


@pytest.mark.parametrize(
    "record",
    [
        generation(metadata={"attributes": INSTRUCTED}),
        generation(metadata={"attributes": INSTRUCTED}, input=[BRIEF, ASK]),
        generation(metadata={"attributes": INSTRUCTED}, input=[BRIEF | {"content": GOLD}, ASK]),
        generation(
            input=None, metadata={"attributes": INSTRUCTED | {"gen_ai.input.messages": [ASK]}}
        ),
        generation(input={"prompt": "Go?", "instructions": GOLD}),
        {"systemPrompt": GOLD, "messages": [ASK, YES]},
        [{"role": "user", "content": "", "parts": [GOLD, "Go?"]}, YES],
        [{"kind": "request", "parts": [GO, PROMPT]}, SAID],
        [*({"kind": "request", "parts": [GO], "instructions": i} for i in ("Old.", GOLD)), SAID],
    ],
)
def test_a_prompt_is_read_once_wherever_a_record_keeps_it(record):
    said = shown(ends(record)[0])

    assert (said.count(GOLD), "Go?" in said) == (1, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [("langfuse-system-instructions.json", "17 euros"), ("phoenix-otlp.json", "You are support.")],
)
def test_a_tracing_tools_own_reply_is_one_conversation_with_its_system_prompt(name, text):
    [last] = ends(case(name))

    assert text in last.request.messages[0].text


def test_langfuses_tools_may_be_text_and_its_defaults_were_never_sent():
    unset = {"max_tokens": "Infinity", "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
    tools = json.dumps([{"type": "function", "function": {"name": "find"}}])

    [last] = ends(generation(modelParameters=unset | {"temperature": 0}, metadata={"tools": tools}))

    assert last.request.setup.settings == {"temperature": 0, "model": "m"}
    assert [tool.name for tool in last.request.setup.tools] == ["find"]


def test_langsmiths_second_api_is_read():
    call = {"id": "2", "run_type": "LLM", "parent_run_ids": ["1"], "trace_id": "1"}
    call |= {"inputs": {"messages": [ASK]}, "outputs": {"choices": [{"message": YES}]}}

    [last] = ends({"items": [{"id": "1", "run_type": "CHAIN"}, call], "next_cursor": None})

    assert (shown(last), last.answer) == (["Go?"], "YES")


def test_contexts_that_are_joined_by_bars_are_each_a_source_and_a_table_stays_whole():
    table = "Fees:\n| UK | 2 |\n| EU | 3 |\nif a || b"

    [last] = ends(
        [{"input": "Go?", "retrieval_context": f"{GOLD}|{table} | Last.", "output": "YES"}]
    )

    assert shown(last)[1:-1] == [GOLD, table, "Last."]


def test_a_rewound_branch_is_not_in_the_last_request():
    abandoned, live = ends(case("claude-code-rewind.jsonl"))

    assert shown(live) == ["Hello.", "Hello.", "Refund?"]
    assert GOLD in shown(abandoned)
    assert (live.number, is_rebuilt(live)) == (2, True)


def test_bookkeeping_lines_are_skipped_and_a_replys_lines_are_joined():
    [recorded] = ends(case("claude-code-summary-line.jsonl"))

    assert [source.id for source in recorded.sources] == ["Read", "Read#2"]
    assert (recorded.number, recorded.answer) == (2, "APPROVE")


def test_parallel_results_on_branches_of_their_own_are_all_shown():
    log = [
        *READ[:3],
        line("4", "2", "assistant", use("b"), reply="2"),
        line("5", "4", "user", got("b", "other")),
        {"type": "progress", "uuid": "6", "parentUuid": "5"},
        line("7", "6", "assistant", "YES"),
    ]

    assert [shown(each) for each in ends(log)] == [["Go?", "Read", "Read", GOLD, "other"]]


def test_clear_begins_a_conversation_with_nothing_from_before():
    cleared = line("5", "4", "user", "<command-name>/clear</command-name>")
    log = [*READ, cleared, line("6", "5", "user", "Now?"), line("7", "6", "assistant", "NO")]

    assert shown(ends(log)[-1]) == ["Now?"]


@pytest.mark.parametrize(
    ("about", "kept"),
    [
        ({}, []),
        (
            {"preservedSegment": {"headUuid": "2", "tailUuid": "3", "anchorUuid": "6"}},
            ["Read", GOLD],
        ),
        ({"preservedMessages": {"uuids": ["4"], "anchorUuid": "6"}}, ["Read it."]),
    ],
)
def test_after_a_compaction_there_is_only_the_summary_and_what_it_kept(about, kept):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "5", "parentUuid": None}
    log = [
        *READ,
        boundary | {"logicalParentUuid": "4", "compactMetadata": about},
        line("6", "5", "user", "A file was read.", isCompactSummary=True),
        line("7", "6", "user", "Now?"),
        line("8", "7", "assistant", "NO"),
    ]

    after = ends(log)[-1]

    assert shown(after) == ["A file was read.", *kept, "Now?"]
    assert (after.number, after.sources[0].id) == (1, "summary[1]")


def test_a_result_that_claude_code_cleared_is_not_shown_afterwards():
    boundary = {"type": "system", "uuid": "5", "parentUuid": "4"}
    boundary["microcompactMetadata"] = {"compactedToolIds": ["a"]}
    log = [*READ, boundary, line("6", "5", "user", "Now?"), line("7", "6", "assistant", "NO")]

    before, after = ends(log)

    assert (GOLD in shown(before), GOLD in shown(after), shown(after)[0]) == (True, False, "Go?")


def test_a_sub_agent_is_a_conversation_of_its_own():
    side = [
        line("s1", None, "user", "Look.", isSidechain=True),
        line("s2", "s1", "assistant", "Seen.", isSidechain=True),
    ]

    helper, main = ends([*READ[:2], *side, *READ[2:]])

    assert (shown(helper), shown(main)) == (["Look."], ["Go?", "Read", GOLD])


def test_a_mentioned_file_is_a_source_and_claude_codes_own_notice_is_no_turn():
    attached = {"type": "file", "filename": "a.md", "content": {"file": {"content": GOLD}}}
    notice = line("4", "3", "assistant", "API Error")
    notice["message"]["model"] = "<synthetic>"
    file = {"type": "attachment", "uuid": "2", "parentUuid": "1", "attachment": attached}

    [recorded] = ends([READ[0], file, line("3", "2", "assistant", "YES"), notice])

    assert [(s.id, s.text) for s in recorded.sources] == [("attachment[1]", GOLD)]
    assert (recorded.answer, recorded.question) == ("YES", "Go?")


def test_a_log_that_starts_midway_cannot_be_tested():
    [recorded] = ends([line("5", "gone", "user", "Now?"), line("6", "5", "assistant", "NO")])

    assert "starts after" in recorded.turn.error


@settings(max_examples=40)
@given(st.lists(st.integers(0, 99), min_size=1, max_size=8), st.randoms())
def test_every_reply_in_a_tree_is_shown_its_ancestors_only(choices, random):
    paths, log = {None: []}, []
    for n, choice in enumerate(choices):
        parent = list(paths)[choice % len(paths)]
        log += [
            line(f"q{n}", parent, "user", f"q{n}"),
            line(f"a{n}", f"q{n}", "assistant", f"a{n}"),
        ]
        paths[f"a{n}"] = [*paths[parent], f"q{n}", f"a{n}"]
    random.shuffle(log)

    sessions = read_conversations(encoded(log), "log")

    turns = [RecordedTurn(s, n) for s in sessions for n in range(1, len(s.turns) + 1)]
    assert {each.answer for each in turns} == paths.keys() - {None}
    assert all([*shown(each), each.answer] == paths[each.answer] for each in turns)


def item(role, text):
    payload = {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
    return {"type": "response_item", "payload": payload}


def codex(kind, **payload):
    return {"type": kind, "payload": payload}


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (codex("event_msg", type="thread_rolled_back", num_turns=1), []),
        (codex("compacted", message="So far."), ["Refund order A17?", "So far."]),
        (codex("compacted", replacement_history=[item("user", "Kept.")["payload"]]), ["Kept."]),
    ],
)
def test_codex_forgets_what_was_rolled_back_or_compacted(change, kept):
    log = [*trace("codex.jsonl"), change, item("user", "Now?"), item("assistant", "NO")]

    assert shown(ends(log)[-1]) == ["You decide refunds.", *kept, "Now?"]


def test_the_turns_before_a_rollback_stay_turns_of_the_conversation():
    undo, asked = codex("event_msg", type="thread_rolled_back", num_turns=1), item("user", "Now?")
    log = [
        *trace("codex.jsonl"),
        asked,
        item("assistant", "A"),
        undo,
        asked,
        item("assistant", "B"),
    ]

    assert [(each.number, each.answer) for each in ends(log)] == [(3, "A"), (3, "B")]


def test_an_encrypted_summary_cannot_be_tested():
    sealed = codex(
        "compacted", replacement_history=[{"type": "compaction", "encrypted_content": "x"}]
    )

    after = ends([*trace("codex.jsonl"), sealed, item("user", "Now?"), item("assistant", "NO")])

    assert "does not show" in after[-1].turn.error


def test_a_developer_message_in_a_rollout_stays_where_it_was_said():
    rounds = [item("developer", "Be brief."), item("user", "Now?"), item("assistant", "NO")]

    [recorded] = ends([*trace("codex.jsonl"), *rounds, item("user", "Sure?"), rounds[-1]])

    assert shown(recorded)[-4:] == ["Be brief.", "Now?", "NO", "Sure?"]


def test_atif_starts_again_at_a_summary_and_an_observation_of_no_call_is_a_source():
    trajectory = trace("atif.json")
    boundary = {"context_management": {"type": "compaction", "boundary": "replace"}}
    summary = {"results": [{"content": "So far."}]}
    trajectory["steps"] += [
        {"source": "system", "message": "Compacted.", "extra": boundary, "observation": summary},
        {"source": "agent", "message": "Copied.", "is_copied_context": True},
        {"source": "user", "message": "Now?"},
        {"source": "agent", "message": "NO"},
    ]

    after = ends(trajectory)[-1]

    assert shown(after) == ["You decide refunds.", "So far.", "Copied.", "Now?"]
    assert (after.number, [source.id for source in after.sources]) == (1, ["observation[1]"])


def test_langfuses_tool_observations_are_no_conversations():
    [recorded] = ends(case("langfuse.json"))

    assert (shown(recorded), recorded.answer) == (["Refund?", "search", GOLD], "APPROVE")


def observation(id_, given, output, kind="GENERATION", **more):
    start = f"2026-01-01T00:00:0{id_}Z"
    return {"id": id_, "type": kind, "startTime": start, "input": given, "output": output} | more


def test_a_functions_arguments_are_not_taken_for_its_prompt():
    [recorded] = ends([observation("1", {"args": ["Go?"], "kwargs": {}}, "YES")])

    assert "not its request" in recorded.turn.error


def test_a_call_that_logs_only_its_results_follows_the_call_before_it():
    call = {"role": "assistant", "tool_calls": [{"id": "c", "name": "find", "args": {}}]}
    result = {"role": "tool", "tool_call_id": "c", "content": GOLD}

    [recorded] = ends([observation("1", [ASK], call), observation("2", [result], YES)])

    assert (shown(recorded), is_rebuilt(recorded)) == (["Go?", "find", GOLD], True)


DOCUMENT = {"page_content": GOLD, "metadata": {"source": "gold.md"}}


def run(id_, kind, inputs, outputs):
    times = {"start_time": f"2026-01-01T00:00:0{id_}", "trace_id": "t", "parent_run_id": "0"}
    return {"id": id_, "run_type": kind, "inputs": inputs, "outputs": outputs} | times


def span(id_, attributes, encode=str):
    attributes = {name: encode(value) for name, value in attributes.items()}
    return {"trace_id": "t", "span_id": id_, "start_time": id_, "attributes": attributes}


@pytest.mark.parametrize(
    "spans",
    [
        [
            observation("1", "Go?", [DOCUMENT], "RETRIEVER"),
            observation("2", [ASK], YES, "Generation"),
        ],
        [
            run("1", "retriever", {}, {"documents": [DOCUMENT]}),
            run("2", "chat_model", {"messages": [ASK]}, YES),
        ],
        [
            span(
                "1", {"mlflow.spanType": "RETRIEVER", "mlflow.spanOutputs": [DOCUMENT]}, json.dumps
            ),
            span("2", {"mlflow.spanType": "LLM", "mlflow.spanInputs": [ASK]}, json.dumps),
        ],
        [
            span(
                "1",
                {
                    "openinference.span.kind": "RETRIEVER",
                    "retrieval.documents.0.document.content": GOLD,
                    "retrieval.documents.0.document.metadata": '{"source": "gold.md"}',
                },
            ),
            span("2", {"gen_ai.input.messages": json.dumps([ASK])}),
        ],
    ],
    ids=["langfuse", "langsmith", "mlflow", "otel"],
)
def test_a_retrievers_documents_reach_the_call_after_it(spans):
    [step] = steps_in(encoded(spans))

    assert step.retrieved == ((GOLD, "gold.md"),)


def test_a_langsmith_batch_joins_each_run_with_its_patch():
    posted = run("1", "llm", {"prompts": ["System: Be brief.\nHuman: Go?"]}, None)
    patch = {"id": "1", "dotted_order": "1", "outputs": {"generations": [[{"text": "YES"}]]}}

    [recorded] = ends({"post": [posted], "patch": [patch]})

    assert (shown(recorded), recorded.answer) == (["Be brief.", "Go?"], "YES")
    assert is_rebuilt(recorded)


def test_ui_messages_keep_their_calls_and_results():
    [recorded] = ends(case("vercel-ui-parts.json"))

    assert [s.id for s in recorded.sources] == ["search", "search[1]", "search[2]", "search[3]"]
    assert (recorded.number, is_rebuilt(recorded)) == (2, True)


def test_the_older_ui_messages_keep_them_too():
    used = {"state": "result", "toolCallId": "c", "toolName": "find", "args": {}, "result": GOLD}

    [recorded] = ends([ASK, YES | {"toolInvocations": [used]}])

    assert (shown(recorded), recorded.answer) == (["Go?", "find", GOLD], "YES")


def test_geminis_system_instruction_and_tools_are_sent_again():
    [recorded] = ends(case("gemini-request.json"))

    body = chat.encode(recorded.request, "m", 99)

    assert body["messages"][0] == {"role": "system", "content": "Answer APPROVE or DENY."}
    assert body["tools"][0]["function"]["description"] == "Finds policy notes."


@pytest.mark.parametrize("name", ["gemini-pair.json", "bedrock-pair.json", "bedrock-log.jsonl"])
def test_other_providers_tools_and_settings_are_sent_in_openais_terms(name):
    [recorded] = ends(trace(name))

    body = chat.encode(recorded.request, "m", 99)

    assert (body["temperature"], is_rebuilt(recorded)) == (0, False)
    assert body["tools"][0]["function"] == {
        "name": "get_order",
        "description": "Looks up an order.",
        "parameters": {"type": "object", "properties": {"id": {"type": "string"}}},
    }


@pytest.mark.parametrize(
    ("ending", "status"), [("STOP", "complete"), ("MAX_TOKENS", "partial"), ("SAFETY", "refused")]
)
def test_a_gemini_sdk_call_with_a_streamed_reply(ending, status):
    request = {
        "model": "gemini-x",
        "contents": "Go?",
        "config": {"system_instruction": "Be brief."},
    }
    chunks = [
        {"content": {"parts": [{"text": text, "function_call": None}]}} for text in ("Y", "ES")
    ]
    chunks[-1]["finish_reason"] = ending
    stream = "".join(f"data: {json.dumps({'candidates': [each]})}\n\n" for each in chunks)

    [recorded] = ends({"request": request, "response": stream})

    assert (shown(recorded), recorded.answer) == (["Be brief.", "Go?"], "YES")
    assert recorded.turn.status == status


def test_a_tools_result_that_looks_like_another_format_stays_as_it_was():
    inner = trace("gemini-pair.json")
    result = {"role": "tool", "name": "find", "content": inner}

    [recorded] = ends([ASK, result, YES])

    assert json.loads(recorded.sources[0].text) == inner


def test_an_eval_archive_reads_as_its_json_does():
    log, archive = trace("inspect.json"), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("samples/1_epoch_1.json", json.dumps(log["samples"][0]))
        members.writestr("header.json", json.dumps(log | {"samples": None}))

    assert shown(*ends(archive.getvalue())) == shown(*ends(log))
    with pytest.raises(UsageError, match="truncated or damaged"):
        ends(archive.getvalue()[:-30])


@pytest.mark.parametrize(
    ("name", "error", "sent"),
    [
        ("agentdojo.json", "No order.", "No order."),
        ("inspect.json", {"message": "No."}, "Error: No."),
    ],
)
def test_a_failed_tool_is_shown_as_its_error(name, error, sent):
    log = trace(name)
    sample = log.get("samples", [log])[0]
    sample["messages"][3]["error"], sample["events"] = error, []

    assert ends(log)[0].sources[0].text == sent


CONTEXTS = ["It's late.", GOLD]


@pytest.mark.parametrize(
    "rows",
    [
        {"user_input": "Go?", "retrieved_contexts": CONTEXTS, "response": "YES", "reference": "NO"},
        {"question": {"0": "Go?"}, "contexts": {"0": CONTEXTS}, "answer": {"0": "YES"}},
        {"input": "Go?", "retrieval_context": CONTEXTS, "output": "YES", "model": "m"},
        {"question": ["Go?"], "contexts": [CONTEXTS], "answer": ["YES"]},
        {
            "testCases": [
                {
                    "input": "Go?",
                    "actualOutput": "YES",
                    "retrievalContext": CONTEXTS,
                    "context": ["x"],
                }
            ]
        },
        {
            "results": [
                {
                    "query": "Go?",
                    "response": "YES",
                    "retrieved_context": [{"text": c} for c in CONTEXTS],
                }
            ]
        },
        f',question,contexts,answer\n0,Go?,"[""It\'s late."", \'{GOLD}\']",YES\n'.encode(),
        (
            "\ufeffMonday\r\n\r\nQuestion;Contexts;Answer\r\n"
            f'Go?;"[""It\'s late.""\r\n \'{GOLD}\']";YES\r\n'
        ).encode(),
    ],
    ids=[
        "ragas",
        "pandas",
        "with a model",
        "columns",
        "deepeval",
        "ragchecker",
        "csv",
        "numpy in a spreadsheet",
    ],
)
def test_a_data_sets_contexts_are_the_sources_of_a_rebuilt_prompt(rows):
    [recorded] = ends(rows)

    assert [source.text for source in recorded.sources] == CONTEXTS
    assert (recorded.question, recorded.answer, is_rebuilt(recorded)) == ("Go?", "YES", True)


def test_a_context_whose_text_cannot_be_found_is_not_silently_left_out():
    with pytest.raises(UsageError, match="a context has no text"):
        ends({"question": "Go?", "contexts": [GOLD, {"body": "x"}], "answer": "YES"})


REAL = {
    "agentdojo/gpt4o-banking.json": ([3], "read_file send_money", 2),
    "atif/openhands.json": ([2], "str_replace_editor finish", 1),
    "bedrock/claude-parallel.json": ([2], "weather best_language_to_learn", 2),
    "claude-code/scout-clear.jsonl": ([1, 1], "", 0),
    "claude-code/scout-tool-call.jsonl": ([2], "Read", 1),
    "claude-code/summary-line.jsonl": ([3], "Write Bash", 2),
    "codex/agent-sessions.jsonl": ([2], "shell shell", 2),
    "gemini/parallel.json": ([2], "weather best_language_to_learn", 2),
    "generated/langsmith-runs.jsonl": ([1], "", 0),
    "generated/mlflow-trace.json": ([1], "", 0),
    "inspect/browser-tools.json": ([5], "web_browser_go" + " web_browser_click" * 3, 4),
    "langfuse/microsoft-agent.json": ([2], "get_weather", 1),
    "langfuse/vercel-ai.json": ([1], "getWeather", 0),
    "langsmith/wrap-openai.json": ([1], "", 0),
    "mini-swe-agent/local.json": ([2], "", 0),
    "rag-dataset/ragchecker.json": ([1, 1], "", 0),
}
"""Each conversation's turns, and the last one's calls and number of results."""


@pytest.mark.parametrize("name", REAL)
def test_real_logs_give_their_turns_calls_and_results(reference, name):
    found = ends((reference / "traces" / name).read_bytes())

    said = [*found[-1].request.messages, found[-1].reply]
    calls = " ".join(call.name for message in said for call in message.tool_calls)
    results = sum(message.role == "tool" for message in said)
    assert ([each.number for each in found], calls, results) == REAL[name]
    assert {(each.turn.status, each.turn.error) for each in found} == {("complete", "")}


def test_every_result_says_that_the_prompt_was_rebuilt(vr, provider):
    provider.respond = lambda asked: "APPROVE" if GOLD in asked.text else "DENY"
    options = ("--outcome", "choice:APPROVE,DENY", "--model", "compatible:m")

    ran = [
        vr("import", FIXTURES / "cases" / "rag-dataset.json", *options),
        vr("sources"),
        vr("why"),
        vr("why", "--prove"),
        vr("rerun", "--without", "context[2]"),
    ]

    assert [(each.code, "prompt is rebuilt" in each.out) for each in ran] == [(0, True)] * 5
    assert vr("why", "1", "--prove", "--json").json["proof"]["causes"] == [["context[2]"]]


@pytest.mark.parametrize(
    "data",
    [
        b"<html></html>",
        b"\x89PNG",
        encoded([{"from": "human", "value": "Go?"}]),
        encoded({"events": [{"role": "narrator", "content": "Once."}]}),
        encoded([ASK | {"content": [["nested"]]}, YES]),
    ],
)
def test_an_unknown_file_is_refused_with_the_list_of_formats_and_no_blame(data):
    with pytest.raises(UsageError, match="its format is not recognised") as refusal:
        vrcli.import_conversation(data)

    assert all(name in str(refusal.value) for name in [*FORMATS.values(), "Pydantic AI"])
    assert not any(blame in str(refusal.value) for blame in ("Correct it", "Remove it"))


PNG = "iVBORw0KGgo="
PNG_URL = f"data:image/png;base64,{PNG}"


@pytest.mark.parametrize(
    "record",
    [
        {
            "contents": [
                {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": PNG}}]},
                {"role": "model", "parts": [{"text": "YES"}]},
            ]
        },
        {
            "messages": [
                {
                    "role": "user",
                    "content": [{"image": {"format": "png", "source": {"bytes": PNG}}}],
                },
                {"role": "assistant", "content": [{"text": "YES"}]},
            ]
        },
        {
            "messages": [
                {
                    "info": {"role": "user"},
                    "parts": [{"type": "file", "mime": "image/png", "url": PNG_URL}],
                },
                {"info": {"role": "assistant"}, "parts": [{"type": "text", "text": "YES"}]},
            ]
        },
        [
            ASK | {"experimental_attachments": [{"contentType": "image/png", "url": PNG_URL}]},
            YES | {"toolInvocations": []},
        ],
    ],
    ids=["gemini", "bedrock", "opencode", "vercel"],
)
def test_an_image_is_kept_however_its_format_spells_it(record):
    [session] = read_conversations(encoded(record), "trace")

    image = session.messages[0].parts[-1]
    assert (image.source.id, image.data["image_url"]["url"]) == ("image[1]", PNG_URL)
