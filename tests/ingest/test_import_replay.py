import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import vrcli
from fake_provider import Seen, error
from scenarios import MODELS, request_without
from vrcli.experiments.experiment import Experiment
from vrcli.ingest import read_conversations
from vrcli.models.wire import anthropic, chat, responses
from vrcli.session.turn import RecordedTurn

TRACES = Path(__file__).parents[2] / "fixtures" / "traces"
CODECS = {"anthropic": anthropic, "responses": responses, "chat": chat}
ASK, YES = {"role": "user", "content": "Go?"}, {"role": "assistant", "content": "YES"}
TOOL = {"type": "function", "function": {"name": "find", "parameters": {}, "strict": True}}
PNG = "data:image/png;base64,AAAA"
each_wire = pytest.mark.parametrize("wire", CODECS)


def turn_of(value):
    [session] = read_conversations(json.dumps(value).encode(), "trace")
    return RecordedTurn(session, len(session.turns))


def sent(value, wire, model="m"):
    return CODECS[wire].encode(turn_of(value).request, model, 9000)


def assert_valid(wire, body):
    """The rules that the providers document for a request."""
    seen = Seen(wire, "", {}, body)
    ids = [id_ for kind, id_, _ in seen._entries() if kind == "call"]
    assert seen.unpaired() is None
    assert len(set(ids)) == len(ids)
    names = [tool.get("function", tool)["name"] for tool in body.get("tools", [])]
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", each) for each in ids + names)
    if wire == "anthropic":
        roles = [message["role"] for message in body["messages"]]
        assert roles == [("user", "assistant")[at % 2] for at in range(max(len(roles), 1))]
        assert bool(names) >= bool(ids)
        for message in body["messages"]:
            kinds = [block["type"] for block in message["content"]]
            assert kinds == sorted(kinds, key=lambda kind: kind != "tool_result") != []
            assert all(block.get("text", "x").strip() for block in message["content"])


@st.composite
def conversations(draw):
    """Each source holds a word of its own, `fact7x`, which the assistant may later repeat."""
    facts = []

    def fact():
        facts.append(f"fact{len(facts)}x")
        return facts[-1]

    def echo():
        return draw(st.sampled_from(["nothing", *facts]))

    def prompt():
        blocks = [f"<doc>{fact()}</doc>" for _ in range(draw(st.sampled_from([0, 2, 3])))]
        return {"role": "user", "content": "\n".join([*blocks, "Go?"])}

    shapes = [
        lambda: fact(),
        lambda: json.dumps([{"é\n": fact()}, fact()]),
        lambda: json.dumps({"results": [fact(), fact()], "answer": fact()}),
        lambda: [{"type": "text", "text": fact()}, {"type": "text", "text": fact()}],
        lambda: [{"type": "text", "text": fact()}, {"type": "image_url", "image_url": PNG}],
    ]
    messages = [prompt()] * draw(st.booleans()) or [{"role": "system", "content": "Help."}]
    for _ in range(draw(st.integers(1, 4))):
        ids = draw(st.lists(st.sampled_from(["a", "b", "", "odd.id"]), min_size=1, max_size=3))
        names = st.sampled_from(["find", "web.search"])
        made = [{"id": id_, "name": draw(names), "args": {"q": echo()}} for id_ in ids]
        said = {"content": draw(st.sampled_from([None, " ", echo()])), "reasoning": echo()}
        messages.append({"role": "assistant", "tool_calls": made, **said})
        answered = draw(st.sampled_from([ids, ids[::-1], ids[1:], [*ids, "orphan"]]))
        for id_ in answered:
            content = draw(st.sampled_from(shapes))()
            messages.append({"role": "tool", "tool_call_id": id_, "content": content})
        if not answered or draw(st.booleans()):
            messages += [YES | {"content": echo()}] * bool(answered) + [prompt()]
    return [*messages, YES]


@settings(max_examples=150)
@given(conversations(), st.data())
def test_any_drops_leave_a_valid_request_with_the_text_only_in_carriers(messages, data):
    recorded = turn_of(messages)
    experiment = Experiment(recorded, "m", None)
    probe = frozenset(at for at in recorded.consulted if data.draw(st.booleans()))

    def facts(text):
        return set(re.findall(r"fact\d+x", text))

    dropped = facts(" ".join(recorded.sources[at].text for at in probe))
    kept = facts(" ".join(source.text for source in recorded.sources)) - dropped
    carried = facts(" ".join(carrier.text for carrier in experiment.carriers(probe).carriers))
    for wire, codec in CODECS.items():
        for carriers, may_stay in ((False, carried), (True, set())):
            body = codec.encode(request_without(recorded, probe, carriers), "m", 99)
            assert_valid(wire, body)
            assert facts(json.dumps(body)) & dropped <= may_stay
            assert kept <= facts(json.dumps(body))


def test_every_turn_of_the_real_traces_is_a_valid_request_on_every_wire(reference):
    paths = list((reference / "traces").glob("*/*"))
    for session in (each for p in paths for each in read_conversations(p.read_bytes(), p.name)):
        for number in range(1, len(session.turns) + 1):
            recorded = RecordedTurn(session, number)
            request = request_without(recorded, recorded.units[::2])
            for wire, codec in CODECS.items():
                assert_valid(wire, codec.encode(request, "m", 99))
    assert len(paths) >= 44


SCHEMA = {"type": "object", "properties": {"minimum": {"type": "number", "minimum": 0}}}
BODY = {
    "model": "m",
    "messages": [ASK, YES],
    "tools": [TOOL, {"type": "web_search"}],
    "tool_choice": {"type": "function", "function": {"name": "find"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}},
    "temperature": 0,
    "max_tokens": 50,
    "stop": "END",
    "reasoning_effort": "low",
    "seed": 7,
    "store": True,
    "web_search_options": {"a": 1},
    "base_url": "http://elsewhere",
}


@pytest.mark.parametrize(
    ("wire", "expected"),
    [
        (
            "chat",
            {"temperature": 0, "max_tokens": 50, "stop": ["END"], "reasoning_effort": "low"}
            | {"tool_choice": BODY["tool_choice"]},
        ),
        (
            "responses",
            {"temperature": 0, "max_output_tokens": 50, "reasoning": {"effort": "low"}}
            | {"tool_choice": {"type": "function", "name": "find"}, "store": False},
        ),
        (
            "anthropic",
            {"max_tokens": 50, "stop_sequences": ["END"], "temperature": None}
            | {"tool_choice": {"type": "tool", "name": "find"}},
        ),
    ],
)
def test_safe_settings_are_replayed_in_each_wires_own_words(wire, expected):
    body = sent(BODY, wire)

    assert {name: body.get(name) for name in expected} == expected
    assert not re.search("seed|web_search|elsewhere", json.dumps(body))
    assert ("strict" in json.dumps(body["tools"])) == (wire != "anthropic")


def test_a_response_format_crosses_wires():
    closed = SCHEMA | {"properties": {"minimum": {"type": "number"}}, "additionalProperties": False}

    assert sent(BODY, "chat")["response_format"]["json_schema"]["schema"] == SCHEMA
    assert sent(BODY, "responses")["text"]["format"]["schema"] == SCHEMA
    assert sent(BODY, "anthropic")["output_config"]["format"]["schema"] == closed


def test_what_is_not_replayed_is_kept_and_named():
    recorded = turn_of(BODY)

    assert (
        "Kept, but not replayed: seed, store, web_search_options, base_url." in recorded.turn.notes
    )
    assert any("never replayed: web_search" in note for note in recorded.turn.notes)
    assert recorded.request.setup.settings["seed"] == 7


def test_a_safe_setting_in_an_unknown_form_is_named_too():
    odd = {"temperature": "low", "response_format": {"type": "grammar"}, "messages": [ASK, YES]}

    assert turn_of(odd).turn.notes == ("Kept, but not replayed: temperature, response_format.",)


def test_a_stand_in_gets_room_to_reason_and_no_other_models_effort():
    body = sent(BODY, "chat", model="other")

    assert (body["max_tokens"], body.get("reasoning_effort")) == (9000, None)


@each_wire
@pytest.mark.parametrize(
    "image",
    [
        {"type": "image_url", "image_url": {"url": PNG}},
        {"type": "input_image", "image_url": PNG},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA"},
    ],
)
def test_an_image_reaches_any_provider(image, wire):
    body = sent([{"role": "user", "content": [image]}, YES], wire)

    [[block]] = [message["content"] for message in body.get("input") or body["messages"]]
    kinds = {"chat": "image_url", "responses": "input_image", "anthropic": "image"}
    assert block["type"] == kinds[wire]
    assert "AAAA" in json.dumps(block)


@each_wire
def test_hosted_work_and_unknown_blocks_are_named_and_never_sent(wire):
    hosted = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    items = [YES | {"content": [hosted]}, {"type": "file_search_call"}, YES]
    messages = [ASK, *items, ASK | {"content": [{"type": "container_upload"}, "Sure?"]}, YES]

    assert not re.search("_search|container", json.dumps(sent(messages, wire)))
    notes = " ".join(turn_of(messages).turn.notes)
    assert "(server_tool_use, file_search_call)" in notes
    assert "(container_upload)" in notes


def lenient(seen):
    return "APPROVE." if "Goodwill" in seen.text else "DENY."


@pytest.mark.parametrize("model", MODELS)
def test_an_imported_cause_is_proven_on_the_model_chosen_at_import(provider, model):
    provider.respond = lenient
    trace = TRACES / "anthropic-body.json"

    imported = vrcli.import_conversation(trace, outcome="choice:APPROVE,DENY", model=model)
    assert not provider.seen

    assert vrcli.prove(imported).proof.causes == (("notes[2]",),)


@pytest.mark.parametrize("name", ["chat-log.jsonl", "chat-list.json"])
def test_a_trace_never_authorises_a_call(vr, provider, name):
    vr("import", TRACES / name)

    ran = vr("rerun", "--without", "notes")

    assert (ran.code, provider.seen) == (2, [])
    assert "--model" in ran.err


def test_with_no_outcome_a_rerun_shows_the_what_if_and_how_to_get_a_verdict(vr, provider):
    provider.respond = lenient
    vr("import", TRACES / "chat-log.jsonl", "--model", "compatible:local")

    shown = vr("rerun", "--without", "notes[2]").out

    assert "DENY" in shown
    assert "--outcome" in shown


def test_a_setting_that_a_model_refuses_is_left_out_from_then_on(provider):
    refusal = error(400, "Unsupported parameter: 'temperature'.")
    provider.respond = lambda seen: refusal if "temperature" in seen.body else lenient(seen)
    imported = vrcli.import_conversation(TRACES / "chat-log.jsonl", model="openai")

    assert vrcli.rerun(imported, without="notes").answer == "DENY."
    assert [seen.body.get("temperature") for seen in provider.seen] == [0.2, None]


def test_a_tool_whose_name_a_provider_would_reject_still_counts_as_itself(provider):
    provider.respond = lambda seen: [(seen.tools[0], {})]
    call = {"role": "assistant", "tool_calls": [{"name": "shop.refund", "args": {}}]}
    imported = vrcli.import_conversation([ASK, call, {"role": "tool", "content": "Again."}, call])

    what_if = vrcli.rerun(imported, without="shop.refund", model="anthropic")

    assert (what_if.verdict, what_if.decision) == ("held", "shop.refund")


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("max_tokens", 256.0, 256),
        ("max_tokens", "256", 256),
        ("max_completion_tokens", " 256.0", 256),
        ("temperature", "0.25", 0.25),
        ("top_p", "1", 1),
        ("parallel_tool_calls", "False", False),
        ("stop", '["END"]', ["END"]),
        ("stop", "7", ["7"]),
        ("response_format", '{"type": "json_object"}', {"type": "json_object"}),
        ("tool_choice", '{"type": "required"}', "required"),
    ],
)
def test_a_setting_is_replayed_however_a_log_writes_its_value(name, written, meant):
    body = {"model": "m", "tools": [TOOL], "messages": [ASK, YES], name: written}
    turn = turn_of(body)

    if name.startswith("max_"):
        assert repr(turn.request.setup.answer_tokens) == repr(meant)
    else:
        assert repr(sent(body, "chat")[name]) == repr(meant)
    assert not any("not replayed" in note for note in turn.turn.notes)


@pytest.mark.parametrize("written", ["256.5", "many", "1e999"])
def test_a_limit_that_is_no_whole_number_is_named_as_not_replayed(written):
    turn = turn_of({"model": "m", "messages": [ASK, YES], "max_tokens": written})

    assert "Kept, but not replayed: max_tokens." in turn.turn.notes


def exchanged(request, wire="chat"):
    """A request beside its provider's own response, which makes the record exact."""
    said = [{"type": "output_text" if wire == "responses" else "text", "text": "YES"}]
    response = {
        "chat": {"object": "chat.completion", "choices": [{"message": YES}]},
        "responses": {"object": "response", "output": [YES | {"type": "message", "content": said}]},
        "anthropic": {"type": "message", "content": said, "stop_reason": "end_turn"},
    }
    return {"request": {"model": "m"} | request, "response": response[wire]}


def rerun_of(provider, record, model, refuses=None):
    """The last request that a test of a record sends."""
    refusal = error(400, f"Unknown field: {refuses}")
    provider.respond = lambda seen: refusal if refuses in seen.body else "YES"
    turn = vrcli.import_conversation(record, outcome="choice:YES,NO", model=model)
    vrcli.rerun(turn, without=turn.sources[-1].id)
    return provider.seen[-1]


DOCS = ASK | {"content": "<doc>Sunny.</doc>\n<doc>Dry.</doc>\nGo?"}
OWN = {
    "chat_template_kwargs": {"enable_thinking": False},
    "thinking": {"type": "disabled"},
    "logit_bias": {"17": -100},
    "stop": ["END"],
    "made_up_next_year": [1],
}
NEVER = {"seed": 7, "n": 3, "store": True, "user": "ann", "api_base": "http://127.0.0.1:1"}


@pytest.mark.parametrize("model", ["compatible:m", "deepseek:m", "openai:m"])
def test_the_recorded_model_gets_its_own_fields_in_its_own_format(provider, model):
    two = [{"type": "text", "text": "Be brief."}, {"type": "text", "text": "Be kind."}]
    video = ASK | {"content": [{"type": "video_url", "video_url": {"url": "data:,"}}]}
    opening = [{"role": "developer", "content": two, "weight": 2}, video]

    seen = rerun_of(provider, exchanged({"messages": [*opening, DOCS]} | OWN | NEVER), model)

    assert seen.body["messages"][:2] == opening
    assert {name: seen.body.get(name) for name in OWN | NEVER} == OWN | dict.fromkeys(NEVER)


def test_an_sdks_extra_body_goes_to_the_recorded_model_and_no_other():
    body = {"model": "m", "messages": [ASK, YES], "extra_body": OWN | {"messages": [YES]}}

    assert sent(body, "chat")["messages"] == [ASK]
    assert sent(body, "chat").items() >= OWN.items()
    assert sent(body, "chat", "other").keys() & OWN.keys() == {"stop"}
    assert "chat_template_kwargs" in " ".join(turn_of(body).turn.notes)


def test_geminis_thinking_stays_off():
    contents = [{"role": role, "parts": [{"text": "Hi"}]} for role in ("user", "model")]
    body = {"model": "m", "contents": contents, "config": {"thinkingConfig": {"thinkingBudget": 0}}}

    assert sent(body, "chat")["extra_body"] == {
        "google": {"thinking_config": {"thinking_budget": 0}}
    }


@pytest.mark.parametrize("field", ["temperature", "made_up"])
def test_there_is_no_verdict_if_the_recorded_model_refuses_what_it_was_sent(provider, field):
    with pytest.raises(vrcli.ProviderError, match=f"without the recorded {field}"):
        rerun_of(provider, exchanged({"messages": [DOCS], field: 1}), "compatible:m", field)

    assert all(field in seen.body for seen in provider.seen)


def test_a_logs_own_field_that_the_model_refuses_was_never_sent(provider):
    log = {"model": "m", "messages": [DOCS, YES], "run_name": "nightly", "top_k": 5}

    body = rerun_of(provider, log, "compatible:m", "run_name").body

    assert (body["top_k"], "run_name" in body) == (5, False)


FLAGS = {"continue_final_message": True, "add_generation_prompt": False}
OPENING = YES | {"content": "Verdict:"}


@pytest.mark.parametrize(
    ("given", "model", "flags", "last"),
    [
        ({"messages": [DOCS, OPENING]} | FLAGS, "compatible:m", FLAGS, OPENING),
        ({"messages": [DOCS, OPENING]} | FLAGS, "compatible:other", FLAGS, OPENING),
        ({"messages": [DOCS, OPENING | {"prefix": True}]}, "compatible:m", {}, {"prefix": True}),
    ],
)
def test_a_prefill_goes_with_what_has_the_server_carry_it_on(provider, given, model, flags, last):
    body = rerun_of(provider, exchanged(given), model).body

    assert {name: body[name] for name in FLAGS if name in body} == flags
    assert body["messages"][-1] == OPENING | last


def test_a_prefill_is_not_tested_on_a_model_that_would_start_afresh(provider):
    with pytest.raises(vrcli.ProviderError, match="would start afresh"):
        rerun_of(provider, exchanged({"messages": [DOCS, OPENING]}, "anthropic"), "openai")

    assert not provider.seen


def test_anthropic_gets_its_betas_its_own_tools_and_room_for_the_recorded_thinking(provider):
    own = {"thinking": {"type": "enabled", "budget_tokens": 30_000}, "top_k": 5}
    own |= {"tools": [{"type": "bash_20250124", "name": "bash"}], "temperature": 1}
    request = {"messages": [DOCS], "max_tokens": 64_000, "betas": ["a-2026", "b-2026"]} | own

    seen = rerun_of(provider, exchanged(request, "anthropic"), "anthropic:m")

    assert {name: seen.body.get(name) for name in own} == own
    assert (seen.headers["anthropic-beta"], "betas" in seen.body) == ("a-2026,b-2026", False)
    assert seen.body["max_tokens"] > 30_000


@pytest.mark.parametrize(("model", "role"), [("m", "system"), ("other", "user")])
def test_a_later_system_message_stays_in_its_place(model, role):
    later = {"role": "system", "content": "It is Monday."}
    record = exchanged({"system": "Help.", "messages": [ASK, later]}, "anthropic")

    body = sent(record, "anthropic", model)

    assert [block["text"] for block in body["system"]] == ["Help."]
    last = body["messages"][-1]
    assert (last["role"], last["content"][-1]["text"]) == (role, "It is Monday.")


def test_namespaced_and_custom_tools_go_back_as_they_were_declared():
    find = {"type": "function", "name": "find", "description": "Finds.", "parameters": SCHEMA}
    run = {"type": "custom", "name": "run", "description": "Runs.", "format": {"type": "text"}}
    tools = [
        {"type": "namespace", "name": "crm", "description": "Customers.", "tools": [find, run]},
        {"type": "namespace", "name": "shop", "description": "Goods.", "tools": [find]},
    ]
    items = [
        ASK,
        {"type": "function_call", "namespace": "shop", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "output": "Tea."},
        {"type": "custom_tool_call", "namespace": "crm", "name": "run", "input": "ls"},
        {"type": "custom_tool_call_output", "output": "a.txt"},
    ]
    items[1:] = (each | {"call_id": f"c{at // 2}"} for at, each in enumerate(items[1:]))
    record = exchanged({"input": items, "tools": tools}, "responses")

    assert [sent(record, "responses")[name] for name in ("tools", "input")] == [tools, items]
    elsewhere = sent(record, "anthropic")
    assert [tool["description"] for tool in elsewhere["tools"]] == ["Finds.", "Runs.", "Finds."]
    assert_valid("anthropic", elsewhere)
    assert responses.decode_item(items[3], {}).name == "crm.run"


def test_a_model_that_takes_no_schema_is_given_it_in_its_prompt(provider):
    log = {"messages": [DOCS, YES], "response_format": BODY["response_format"]}

    seen = rerun_of(provider, log, "deepseek")

    assert seen.body["response_format"] == {"type": "json_object"}
    assert json.dumps(SCHEMA) in seen.text
