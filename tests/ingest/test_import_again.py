"""Feedback in exported files, records that grow, and a coding agent's latest log."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import vrcli
from vrcli.errors import UsageError
from vrcli.ingest import read_conversations
from vrcli.session.store import load
from vrcli.session.turn import messages_at

ASKED = [{"role": "user", "content": "Go?"}]
SPAN = {"trace_id": "t", "span_id": "AAAAAAAAAAE=", "name": "chat"}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.content": "Go?",
    "llm.output_messages.0.message.content": "YES",
    "tag.tags": ["env:prod"],
}
GENERATION = {"type": "GENERATION", "startTime": "2027-01-01T00:00:00Z"}
EXPORTS = {
    "langfuse": {
        "trace": {
            "id": "t",
            "tags": ["env:prod"],
            "scores": [
                {"name": "helpful", "dataType": "BOOLEAN", "value": 0, "stringValue": "False"},
                {"name": "tone", "dataType": "CATEGORICAL", "value": 2, "stringValue": "rude"},
                {"name": "output", "dataType": "CORRECTION", "value": "NO"},
            ],
        },
        "observations": [GENERATION | {"id": "1", "input": ASKED, "output": "YES"}],
    },
    "langsmith": {
        "id": "t",
        "run_type": "llm",
        "inputs": {"messages": ASKED},
        "outputs": {"output": "YES"},
        "tags": ["env:prod", "seq:step:1"],
        "feedback_stats": {"helpful": {"avg": 0}, "tone": {"values": {"calm": 1, "rude": 2}}},
    },
    "mlflow": {
        "info": {
            "tags": {"env": "prod", "mlflow.traceName": "chat"},
            "assessments": [
                {"assessment_name": "helpful", "feedback": {"value": True}, "valid": False},
                {"assessment_name": "helpful", "feedback": {"value": False}},
                {"assessment_name": "tone", "feedback": {"value": "rude"}, "span_id": f"{1:016}"},
                {"assessment_name": "wanted", "expectation": {"value": "NO"}},
            ],
        },
        "data": {"spans": [SPAN | {"attributes": {"mlflow.spanType": '"LLM"'} | OPENINFERENCE}]},
    },
    "phoenix": {
        "annotations": [{"name": "helpful", "result": {"score": 0, "label": None}}],
        "spans": [
            SPAN | {"attributes": OPENINFERENCE, "annotations": [{"name": "tone", "label": "rude"}]}
        ],
    },
    "otel": SPAN
    | {
        "attributes": OPENINFERENCE,
        "events": [
            {
                "name": "gen_ai.evaluation.result",
                "attributes": {"gen_ai.evaluation.name": name, f"gen_ai.evaluation.score.{k}": v},
            }
            for name, k, v in (("helpful", "value", 0), ("tone", "label", "rude"))
        ],
    },
}


def sessions_of(value):
    return read_conversations(json.dumps(value).encode(), "a file")


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_exported_file_keeps_its_scores_and_tags(tool):
    [session] = sessions_of(EXPORTS[tool])

    assert (session.scores, session.tags) == ({"helpful": 0, "tone": "rude"}, ("env:prod",))


def trace(name, turns, scores=(), replies="abcd", **last):
    """A Langfuse trace that holds some turns of one long conversation."""
    said = [
        {"role": role, "content": text}
        for reply in replies
        for role, text in (("user", f"<doc>Fact {len(reply)}.</doc> And?"), ("assistant", reply))
    ]
    calls = [
        {"id": f"{name}{n}", "type": "GENERATION", "startTime": f"2027-01-01T00:00:0{n}Z"}
        | {"input": said[: 2 * n - 1], "output": replies[n - 1]}
        for n in turns
    ]
    calls[-1] |= last
    return {
        "id": name,
        "observations": calls,
        "scores": [{"name": "s", "value": v} for v in scores],
    }


def imported(*traces):
    result = vrcli.import_conversation(json.dumps(traces).encode())
    return [(each.session, each.turns, each.scores.get("s")) for each in result.sessions]


def test_a_score_stays_with_the_reply_that_it_was_given_to():
    assert imported(trace("a", [1]), trace("b", [2])) == [("imported", 2, None)]

    late = imported(trace("a", [1], [0]), trace("b", [2], [1]))

    assert late == [("imported-1", 1, 0), ("imported", 2, 1)]
    assert imported(trace("b", [2])) == [("imported", 2, 1)]


def test_a_score_of_one_call_goes_to_no_other_conversation_of_its_trace():
    both = trace("a", [1], [1])
    both["observations"] += trace("x", [1], replies="z")["observations"]
    both["scores"].append({"name": "own", "value": 0, "observationId": "x1"})

    assert [each.scores for each in sessions_of(both)] == [{"s": 1}, {"s": 1, "own": 0}]


def test_a_label_beside_a_number_is_kept_and_what_is_neither_is_not():
    [session] = sessions_of(trace("a", [1], [1, 0, "bad", None, {}, 10**400, float("inf")]))

    assert session.scores == {"s": 0.5, "s.label": "bad"}


def test_a_call_that_failed_gives_way_to_its_retry():
    imported(trace("a", [1, 2], output=None, level="ERROR"))

    assert imported(trace("a", [1, 2, 3])) == [("imported", 3, None)]
    session = load(Path("sessions/imported.json"))
    assert [turn.status for turn in session.turns] == ["complete"] * 3
    assert [call.turn for call in session.calls] == [1, 2, 3]


def test_an_older_copy_finds_its_turn_in_the_longer_session():
    imported(trace("a", [1, 2, 3]))

    assert imported(trace("a", [1, 2])) == [("imported", 3, None)]
    assert vrcli.get_turn().answer == "b"


def test_a_conversation_that_went_another_way_is_another_session():
    for replies in ("a", "ab", "ax"):
        turns = range(1, len(replies) + 1)
        Path(f"{replies}.json").write_text(json.dumps(trace("a", turns, replies=replies)))

    for _ in "12":
        result = vrcli.import_conversation(["a.json", "ab.json", "ax.json"])
        assert ([each.session for each in result.sessions], result.skipped) == (
            ["a", "a", "ax"],
            [],
        )


@settings(max_examples=8)
@given(st.lists(st.integers(1, 4), min_size=2, max_size=3))
def test_copies_in_any_order_end_as_one_import_of_the_longest(tmp_path_factory, lengths):
    folder = tmp_path_factory.mktemp("grown")
    for length in lengths:
        data = json.dumps(trace("a", range(1, length + 1))).encode()
        vrcli.import_conversation(data, sessions=folder)

    def told(session):
        turns = [
            (messages_at(session, turn.request), *map(session.messages.__getitem__, indexes))
            for turn in session.turns
            for indexes in [(turn.question, turn.reply)]
        ]
        return turns, session.origin, session.earlier, [call.turn for call in session.calls]

    [whole] = sessions_of(trace("a", range(1, max(lengths) + 1)))
    assert [told(load(path)) for path in folder.glob("*.json")] == [told(whole)]


def claude_code(folder, replies, aside=False):
    for n, reply in enumerate(replies):
        for role, text in (("user", "Go?"), ("assistant", reply))[: 1 + bool(reply)]:
            parent = f"user{n}" if role == "assistant" else f"assistant{n - 1}" if n else None
            yield {
                "type": role,
                "uuid": f"{role}{n}",
                "parentUuid": parent,
                "cwd": str(folder),
                "isSidechain": aside,
                "timestamp": f"2027-01-01T00:00:0{n}Z",
                "message": {"id": f"{role}{n}", "role": role, "content": text},
            }


def codex(folder, replies, aside=False):
    source = {"subagent": "review"} if aside else "cli"
    yield {"type": "session_meta", "payload": {"id": "s", "cwd": str(folder), "source": source}}
    for n, reply in enumerate(replies):
        for role, text in (("user", "Go?"), ("assistant", reply))[: 1 + bool(reply)]:
            said = {"type": "message", "role": role, "content": [{"type": "text", "text": text}]}
            yield {"type": "response_item", "timestamp": f"2027-01-01T00:00:0{n}Z", "payload": said}


@pytest.mark.parametrize(
    ("agent", "lines", "variable", "inner"),
    [
        ("claude-code", claude_code, "CLAUDE_CONFIG_DIR", "projects/-work"),
        ("codex", codex, "CODEX_HOME", "sessions/2027/01/01"),
    ],
)
def test_an_agents_name_means_its_latest_log_for_this_folder(
    tmp_path, monkeypatch, agent, lines, variable, inner
):
    monkeypatch.setenv(variable, str(tmp_path / "agent"))
    (logs := tmp_path / "agent" / inner).mkdir(parents=True)

    def log(written, *args, **options):
        path = logs / f"{9 - written}.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines(*args, **options)))
        os.utime(path, (written, written))

    log(5, tmp_path, ["Elsewhere."])
    log(6, tmp_path / "gone", ["In a folder that is gone."])
    with pytest.raises(UsageError, match=f"holds no log .* or set {variable}"):
        vrcli.import_conversation(agent)
    log(1, Path.cwd(), ["Older."])
    log(2, Path.cwd(), ["Latest."])
    log(3, Path.cwd(), ["A sub-agent's."], aside=True)
    log(4, Path.cwd(), [None])

    first = vrcli.import_conversation(agent)
    log(2, Path.cwd(), ["Latest.", "Later still."])
    again = vrcli.import_conversation(agent)

    assert (first.session, first.answer) == (agent, "Latest.")
    assert (again.session, again.turn, again.answer) == (agent, 2, "Later still.")
    assert str(logs / "7.jsonl") in again.notes[-1]
