"""The formats that `vr import` reads.

To add one, write a module here that has `recognises` and `steps`, and give it a row in `FORMATS`.
`agentdojo.py` is the shortest example. `transcript.py` helps with a log that writes each message
once, and `tracing/` with a tool that logs spans.
"""

from collections.abc import Iterator
from typing import Any

from vrcli.ingest.formats import (
    agentdojo,
    atif,
    bedrock,
    claude_code,
    codex,
    datasets,
    exchanges,
    gemini,
    gemini_cli,
    inspect_ai,
    langfuse,
    langsmith,
    llm_logs,
    mini_swe_agent,
    mlflow,
    opencode,
    otel,
    vercel_ui,
)
from vrcli.ingest.messages import are_messages, is_plain_message
from vrcli.ingest.parsing import Records, Unreadable, Unrecognised, at, records_in
from vrcli.ingest.steps import Step

FORMATS = {
    claude_code: "Claude Code sessions",
    codex: "Codex rollouts",
    gemini_cli: "Gemini CLI chats",
    opencode: "OpenCode exports",
    atif: "ATIF trajectories",
    mini_swe_agent: "mini-swe-agent trajectories",
    inspect_ai: "Inspect AI logs",
    agentdojo: "AgentDojo runs",
    langfuse: "Langfuse traces",
    langsmith: "LangSmith runs",
    mlflow: "MLflow traces",
    otel: "OpenTelemetry spans",
    llm_logs: "`llm logs --json`",
    bedrock: "Bedrock invocation logs",
    vercel_ui: "Vercel AI SDK UI messages",
    datasets: "data sets with a question, contexts and an answer (JSON or CSV)",
}
"""The first that recognises any record of a file reads the file."""


def steps_in(data: bytes) -> Iterator[Step]:
    """The model calls in a file of any known format. Raises `Unreadable` for any other."""
    found = None
    try:
        records = _records(data)
        values = [record for _, record in records if not is_plain_message(record)]
        found = next((each for each in FORMATS if any(map(each.recognises, values))), None)
        # The providers' own bodies come in any wrapper, so only reading them can tell.
        yield from found.steps(records) if found else exchanges.steps(list(_as_chat(records)))
    except Unrecognised as error:
        if found:
            raise Unreadable(
                f"vr takes it for {FORMATS[found]}, but does not know this form of them ({error}). "
                "Import the rest without that part, or use `vr record`"
            ) from None
        raise Unreadable(
            f"its format is not recognised ({error}). vr reads {', '.join(FORMATS.values())}, and "
            "the messages, requests and responses of OpenAI, Anthropic, Gemini, Bedrock, LangChain "
            "and Pydantic AI. `vr record` captures an agent whose logs are in none of these"
        ) from None


def _as_chat(records: Records) -> Iterator[tuple[str, Any]]:
    """One log may hold calls to several providers, so they are all read in OpenAI's terms."""
    for place, record in records:
        with at(place):
            yield place, gemini.as_chat(bedrock.as_chat(record))


def _records(data: bytes) -> Records:
    records = inspect_ai.unpack(data) or datasets.unpack(data) or records_in(data)
    if len(records) == 1 and isinstance(listed := records[0][1], list):
        noun = "message" if are_messages(listed) else "record"
        records = [(f"{noun} {number}", each) for number, each in enumerate(listed, 1)]
    if not records:
        raise Unreadable("it is an empty list. Check the command that wrote it")
    return records
