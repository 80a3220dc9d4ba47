import json
from pathlib import Path

import pytest

import vrcli
from vrcli.ingest import read_conversations
from vrcli.session import codec
from vrcli.session.turn import RecordedTurn

TRACES = Path(__file__).parents[2] / "fixtures" / "traces"
FILES = sorted(TRACES.glob("*.json*"))
ASK = {"role": "user", "content": "Go?"}


def read(value, **options):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    found = read_conversations(data, "trace", **options)
    return [codec.decode(codec.encode(session), "saved") for session in found]


def last(value, **options):
    [session] = read(value, **options)
    return RecordedTurn(session, len(session.turns))


def said(recorded):
    return {source.id: source.text for source in recorded.sources}


def reply(text="YES"):
    return {"role": "assistant", "content": text}


def calls(*named):
    made = [{"id": id_, "function": {"name": name, "arguments": "{}"}} for id_, name in named]
    return {"role": "assistant", "tool_calls": made}


def result(text, id_="c"):
    return {"role": "tool", "tool_call_id": id_, "content": text}


def exchange(messages, message):
    response = {"choices": [{"message": message}]}
    return {"request": {"model": "m", "messages": messages}, "response": response}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_every_format_gives_the_same_turns_and_sources(path):
    recorded = last(path.read_bytes())

    assert said(recorded) == {
        "get_order": '{"item": "kettle", "days": 71}',
        "notes": '["Left with a neighbour.", "Goodwill exception granted."]',
        "notes[1]": '"Left with a neighbour."',
        "notes[2]": '"Goodwill exception granted."',
    }
    assert (recorded.question, recorded.answer) == (
        "Refund order A17?",
        "APPROVE. A manager allowed it.",
    )
    assert recorded.request.messages[0].text == "You decide refunds."
    assert [turn.decision for turn in recorded.session.turns] == ["get_order + notes", None]
    assert [turn.request for turn in recorded.session.turns] == [((0, 2),), ((0, 5),)]
    assert (len(recorded.session.messages), recorded.turn.status) == (6, "complete")
    assert [tool.name for tool in recorded.request.setup.tools] == ["get_order", "notes"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(encoding):
    text = (TRACES / "chat-log.jsonl").read_text()

    assert said(last(text.replace("\n", "\r\n\r\n").encode(encoding))) == said(last(text.encode()))


REFERENCE = {
    "anthropic/pydantic-four-parallel.json": (2, "retrieve_entity_info *#2 *#3 *#4"),
    "anthropic/pydantic-schema-with-tools.json": (2, "lookup_country get_founded_year"),
    "anthropic/pydantic-sequential.json": (3, "country_source capital_lookup"),
    "anthropic/pydantic-thinking.json": (2, "get_user_country"),
    "anthropic/sdk-tool-error.json": (2, "get_weather"),
    "langchain/langgraph-constructor-form.json": (2, "calculator"),
    "langchain/langgraph-plain-form.json": (2, "get_track get_track_credits *[1]"),
    "llm-logs/replayed-dragons.json": (3, "lookup_population can_have_dragons"),
    "openai-chat/finetune-legacy-functions.jsonl": (1, ""),
    "openai-chat/llm-dragons-chain.json": (3, "lookup_population can_have_dragons"),
    "openai-chat/tau-airline-18-transfer.json": (7, "get_user_details get_reservation_details"),
    "openai-chat/tau-airline-20-change-flight.json": (
        11,
        "get_reservation_details search_direct_flight *[1] *[2] update_reservation_flights",
    ),
    "openai-chat/tau-airline-26-tool-error.json": (
        15,
        "get_reservation_details *#2 think cancel_reservation get_reservation_details#3 "
        "update_reservation_flights get_user_details update_reservation_flights#2",
    ),
    "openai-chat/tau-airline-31-repeated-call-ids.json": (
        17,
        "get_user_details get_reservation_details *#2 *#3 *#4 *#5 *#6 cancel_reservation",
    ),
    "openai-chat/tau-airline-45-certificate.json": (
        10,
        "get_user_details get_reservation_details think send_certificate",
    ),
    "openai-responses/llm-encrypted-reasoning.json": (3, "lookup_population can_have_dragons"),
    "openai-responses/llm-interleaved-reasoning.json": (4, "db_lookup *#2 *#3"),
    "openai-responses/previous-response-id.json": (1, "result *#2"),
    "openai-responses/pydantic-schema-with-tools.json": (2, "get_user_country"),
    "openai-responses/pydantic-tool-retry.json": (2, "get_location *[1] *[2] *#2"),
    "otel-spans/genai-any-agent.json": (3, "get_current_time write_file"),
    "otel-spans/genai-pydantic-ai.json": (2, "get_weather"),
    "otel-spans/openinference-openai-agents.json": (2, "ask_math_specialist"),
    "otlp/openinference-langchain-search.json": (2, "tavily_search *[1] *[2] *[3] *[4] *[5] *[6]"),
    "otlp/openllmetry-adk-tempo.json": (2, "helm_list_releases"),
    "otlp/vercel-ai-weather.jsonl": (2, "temperature_forecast precipitation_forecast"),
}
"""Turns and sources of the last conversation. `*` repeats the name before it."""


@pytest.mark.parametrize("name", REFERENCE)
def test_real_traces_give_their_sources(reference, name):
    turns, written = REFERENCE[name]
    expected, tool = [], ""
    for each in written.split():
        tool = tool if each.startswith("*") else each
        expected.append(each.replace("*", tool))

    session = read((reference / "traces" / name).read_bytes())[-1]

    found = [each for each in said(RecordedTurn(session, turns)) if not each.startswith("system[")]
    assert (len(session.turns), found) == (turns, expected)
    assert session.turns[-1].status == "complete"
    assert bool(session.turns[-1].error) == ("previous-response" in name)


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ('[{"a": "x, ]"}, "y", 3]', ['{"a": "x, ]"}', '"y"', "3"]),
        ("[Doc(text='it\\'s, a'), 'b']", ["Doc(text='it\\'s, a')", "'b'"]),
        (
            '{"query": "q", "results": [1, 2], "answer": "no", "x": null}',
            ["1", "2", '"no"', '"q"\nnull'],
        ),
        ('{"id": "R1", "flights": [1, 2], "insured": false}', []),
        ("Found: <hit>a</hit><hit>b</hit>", ["<hit>a</hit>", "<hit>b</hit>", "Found:"]),
        ([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], ["a", "b"]),
        ([{"type": "file", "name": "a.txt"}], ['{"type": "file", "name": "a.txt"}']),
        ("[1] one [2] two [3]", []),
        ("[Error: not found, try again]", []),
        ('["cut", "sho', []),
        ("[]", []),
    ],
)
def test_the_items_of_a_result(text, items):
    recorded = last([ASK, calls(("c", "find")), result(text), reply()])

    assert list(said(recorded).values())[1:] == items


def test_repeated_ids_are_paired_by_position():
    first = [calls(("c", "a"), ("c", "b")), result("A"), result("B")]

    recorded = last([ASK, *first, calls(("c", "a")), result("again"), reply()])

    assert said(recorded) == {"a": "A", "b": "B", "a#2": "again"}


def test_identical_results_are_each_their_own_source():
    step = [calls(("c", "poll")), result("pending")]

    assert list(said(last([ASK, *step, *step, reply()]))) == ["poll", "poll#2"]


def test_a_list_of_stored_items_is_read_oldest_first():
    stored = {"object": "list", "data": [reply(), result("A"), calls(("c", "a")), ASK]}

    assert said(last(stored)) == {"a": "A"}


def test_legacy_function_results_are_paired_by_name():
    call = {"role": "assistant", "function_call": {"name": "price", "arguments": "{}"}}
    answer = {"role": "function", "name": "price", "content": "9"}

    assert said(last([ASK, call, answer, reply()])) == {"price": "9"}


def test_repeated_tags_are_sources_but_wrappers_and_mentions_are_not():
    blocks = [f'<document id="{n}"><text>fact {n}</text></document>' for n in (1, 2)]
    prompt = f"Use <document> tags. <docs>{''.join(blocks)}</docs> <b>a</b><b>b</b> <q>Go?</q>"
    later = {"role": "user", "content": "<document>more</document> <q>Sure?</q>"}

    recorded = last([{"role": "user", "content": prompt}, reply(), later, reply()])

    assert said(recorded) == {
        "document[1]": blocks[0],
        "document[2]": blocks[1],
        "document[3]": "<document>more</document>",
    }


def test_an_anthropic_document_block_is_a_source():
    block = {"type": "document", "title": "T", "source": {"type": "text", "data": "Grass is red."}}

    recorded = last([{"role": "user", "content": [block]}, reply()])

    assert said(recorded) == {"document[1]": '<document title="T">\nGrass is red.\n</document>'}


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("paragraphs", {"system[1]": "Be kind.", "system[2]": "Rule: no\nrefunds."}),
        (r"^\[\d\] .*", {"part[1]": "[1] one", "part[2]": "[2] two"}),
        (r"regex:\] (?P<fact>\w+)", {"fact[1]": "one", "fact[2]": "two"}),
        (r"\n---\n", {"part[1]": "[1] one", "part[2]": "[2] two"}),
    ],
)
def test_split_marks_more_sources(split, expected):
    system = {"role": "system", "content": "Be kind.\r\n \r\nRule: no\nrefunds.\n"}
    prompt = {"role": "user", "content": "[1] one\n---\n[2] two"}

    assert said(last([system, prompt, reply()], split=split)).items() >= expected.items()


@pytest.mark.parametrize(
    ("answer", "given", "outcome", "decision"),
    [
        (reply('```json\n{"verdict": "deny"}\n```'), None, "json:verdict", "deny"),
        (reply('{"verdict": "deny", "why": "late"}'), None, None, None),
        (calls(("c", "refund")), None, "tool", "refund"),
        (calls(("c", "refund")), "choice:YES,NO", "tool", "refund"),
        (reply("NO."), "choice:YES,NO", "choice:YES,NO", "NO"),
    ],
)
def test_the_outcome_of_a_turn(answer, given, outcome, decision):
    turn = last([ASK, answer], outcome=given).turn

    assert (turn.outcome, turn.decision) == (outcome, decision)


def test_interleaved_conversations_with_one_opening_stay_apart():
    a, b = calls(("a1", "find")), calls(("b1", "find"))
    log = [
        exchange([ASK], a),
        exchange([ASK], b),
        exchange([ASK, b, result("for b", "b1")], reply("B")),
        exchange([ASK, a, result("for a", "a1")], reply("A")),
    ]

    ends = [RecordedTurn(session, 2) for session in read(log)]

    assert [(each.answer, said(each)["find"]) for each in ends] == [("B", "for b"), ("A", "for a")]
    assert [RecordedTurn(each.session, 1).reply.tool_calls[0].id for each in ends] == ["b1", "a1"]


def test_an_agent_that_trims_its_history_and_changes_its_prompt_is_one_conversation():
    history, log = [ASK], []
    for n in range(4):
        system = {"role": "system", "content": f"It is {n} o'clock."}
        log.append(exchange([system, *history[-2:]], calls((f"c{n}", "poll"))))
        history += [calls((f"c{n}", "poll")), result(f"state {n}", f"c{n}")]

    recorded = last(log)

    assert (recorded.number, said(recorded)) == (4, {"poll#3": "state 2"})
    assert recorded.request.messages[0].text == "It is 3 o'clock."


def test_a_branch_from_a_stored_reply_has_its_own_history():
    def step(id_, text, previous=None):
        output = [{"type": "message", "role": "assistant", "content": [{"text": id_}]}]
        request = {"model": "m", "input": text, "previous_response_id": previous}
        return {"request": request, "response": {"id": id_, "object": "response", "output": output}}

    sessions = read([step("r1", "one"), step("r2", "two", "r1"), step("r3", "three", "r1")])

    requests = [[each.text for each in RecordedTurn(s, 2).request.messages] for s in sessions]
    assert requests == [["one", "r1", "two"], ["one", "r1", "three"]]


def test_history_that_the_provider_kept_is_shown_but_cannot_be_tested(vr):
    *_, request, response = (TRACES / "responses-chained.jsonl").read_text().splitlines()

    imported = vr("import", "-", "--json", stdin=f"{request}\n{response}".encode()).json
    refused = vr("rerun", "--without", "result", "--model", "sample")

    assert (imported["status"], len(imported["sources"])) == ("complete", 4)
    assert refused.code == 2
    assert "previous_response_id" in refused.err
    vr("report", "-o", "page.html")
    page = Path("page.html").read_text()
    assert ("previous_response_id" in page, "stopped early" in page) == (True, False)


@pytest.mark.parametrize("name", ["codex.jsonl", "inspect.json", "langsmith.json", "mlflow.json"])
def test_a_turn_keeps_the_records_date_and_duration(vr, name):
    vr("import", TRACES / name)

    call = vr("log", "--json").json["calls"][-1]

    assert (call["at"][:16], call["latency_ms"]) == ("2026-03-02T09:00", 2000)


def test_a_record_with_no_date_or_duration_is_given_none(vr):
    vr("import", "-", stdin=json.dumps([ASK, reply()]).encode())

    [call] = vr("log", "--json").json["calls"]

    assert (call["at"], call["latency_ms"]) == ("", None)
    assert {step["ms"] for step in vr("replay", "--json").json["steps"]} == {None}
    assert vr("log", "--until", "2999-01-01", "--json").json["calls"] == []


def test_a_long_conversation_takes_space_in_proportion():
    def size(rounds):
        steps = [[calls((f"c{n}", "find")), result(f"[{n}, 1]", f"c{n}")] for n in range(rounds)]
        [session] = read([ASK, *(message for step in steps for message in step), reply()])
        assert {len(turn.request) for turn in session.turns} == {1}
        return len(codec.encode(session))

    assert size(500) < 10.5 * size(50)


def test_the_sdks_own_objects_can_be_imported():
    from anthropic.types import TextBlock
    from openai.types.chat import ChatCompletionMessage

    function = {"name": "find", "arguments": "{}"}
    call = ChatCompletionMessage(
        role="assistant", tool_calls=[{"id": "c", "type": "function", "function": function}]
    )
    answer = {"role": "assistant", "content": [TextBlock(type="text", text="YES")]}

    imported = vrcli.import_conversation([ASK, call, result("found"), answer], name="mine")

    assert (imported.session, imported.turn, imported.answer) == ("mine", 2, "YES")
    assert [source.id for source in vrcli.why(imported).sources] == ["find"]


def test_several_conversations_become_several_sessions(vr):
    lines = [json.dumps({"messages": [ASK, reply(text)]}) for text in ("A", "B")]
    Path("set.jsonl").write_text("\n".join(lines))

    shown = vr("import", "set.jsonl").out

    assert "set-1" in shown
    assert vr("sources", "--json").json["answer"] == "B"
    assert vr("sources", "set-1:1", "--json").json["answer"] == "A"


def test_vrs_own_file_comes_back_as_it_was(vr):
    first = vr("import", TRACES / "chat-log.jsonl", "--json").json

    second = vr("import", first["path"], "--sessions", "other", "--json").json

    assert (second["turn"], second["sources"]) == (2, first["sources"])


@pytest.mark.parametrize(
    "ending",
    [
        {"stop_reason": "model_context_window_exceeded"},
        {"stop_reason": "schema_enforcement_failed"},
        {"finish_reason": "abort"},
        {"finish_reason": "model_length"},
        {"status": "failed"},
        {"status": "cancelled"},
    ],
)
def test_an_unfinished_reply_in_a_frameworks_message_decides_nothing(ending):
    answer = {"type": "ai", "content": "YES", "response_metadata": ending}
    turn = last([ASK, answer], outcome="choice:YES,NO").turn
    assert (turn.status, turn.decision) == ("partial", None)


ARGUMENTS = "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments"


def doubled(outer_arguments):
    spans = json.loads((TRACES / "openinference-doubled.json").read_text())
    spans[0]["attributes"][ARGUMENTS] = outer_arguments
    return spans


def first_calls(sessions):
    return [RecordedTurn(each, 1).reply.tool_calls[0].arguments for each in sessions]


@pytest.mark.parametrize("respaced", ['{"order":\u00a0"A17"}', '{\r\n"order": "A17"}'])
def test_two_records_of_a_call_that_differ_in_spacing_are_one_turn(respaced):
    [session] = read(doubled(respaced))

    assert (len(session.turns), first_calls([session])) == (2, ['{"order": "A17"}'])


def test_a_span_and_its_only_child_are_one_call_however_each_writes_the_reply():
    spans = doubled("order=A17")
    spans[1]["parent_id"] = spans[0]["span_id"]

    [session] = read(spans)

    assert (len(session.turns), first_calls([session])) == (2, ['{"order": "A17"}'])


def test_unrelated_spans_with_different_replies_are_both_kept():
    found = first_calls(read(doubled('{"order": "B2"}')))

    assert found == ['{"order": "B2"}', '{"order": "A17"}']


def test_a_call_that_was_edited_before_it_was_run_stays_in_its_conversation():
    edited = calls(("c", "find"))
    edited["tool_calls"][0]["function"]["arguments"] = '{"safe": true}'
    log = [
        {"request": {"messages": [ASK]}, "response": calls(("c", "find"))},
        {"request": {"messages": [ASK, edited, result("ok")]}, "response": reply()},
    ]

    [session] = read(log)

    assert (len(session.turns), first_calls([session])) == (2, ["{}"])
    assert RecordedTurn(session, 2).request.messages[1].tool_calls[0].arguments == '{"safe": true}'


def test_a_reply_keeps_its_own_spacing_when_a_client_echoes_it_respaced():
    log = [
        {"request": {"messages": [ASK]}, "response": reply("One.\n\nTwo.")},
        {"request": {"messages": [ASK, reply("One.\u00a0Two."), ASK]}, "response": reply()},
    ]

    [session] = read(log)

    assert [RecordedTurn(session, n).answer for n in (1, 2)] == ["One.\n\nTwo.", "YES"]


def test_a_message_of_an_unknown_type_is_refused_and_not_taken_for_a_conversation():
    messages = json.loads((TRACES / "langchain-dicts.json").read_text())
    messages[2]["type"] = " ai "
    assert [len(each.turns) for each in read(messages)] == [2]

    messages[2]["type"] = "ai."
    with pytest.raises(vrcli.UsageError, match=r"message 3: 'ai\.' is not a role"):
        read(messages)
