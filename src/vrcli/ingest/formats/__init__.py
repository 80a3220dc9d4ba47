"""The formats that `vr import` reads.

To add one, write a module here that has `recognises` and `steps`, and give it a row in `FORMATS`.
`agentdojo.py` is the shortest example. `transcript.py` helps with a log that writes each message
once, and `tracing/` with a tool that logs spans.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Format:
    """A kind of file, and how to know and read it."""

    name: str
    recognises: Callable[[Any], bool]
    """Whether one record bears this format's own marks."""
    steps: Callable[[Records], Iterable[Step]]
    """Reads all the records of a file, once any of them is recognised."""
    unpack: Callable[[bytes], Records | None] = lambda data: None
    """For a format that is also saved as something other than JSON: its records, if this is one."""


def _bodies(records: Records) -> Iterator[Step]:
    """One log may hold calls to several providers, so they are all read in OpenAI's terms."""
    translated = []
    for place, record in records:
        if is_plain_message(record):
            translated.append((place, record))
            continue
        with at(place):
            translated.append((place, gemini.as_chat(bedrock.as_chat(record))))
    return exchanges.steps(translated)


FORMATS = (
    Format("Claude Code sessions", claude_code.recognises, claude_code.steps),
    Format("Codex rollouts", codex.recognises, codex.steps),
    Format("Gemini CLI chats", gemini_cli.recognises, gemini_cli.steps),
    Format("OpenCode exports", opencode.recognises, opencode.steps),
    Format("ATIF trajectories", atif.recognises, atif.steps),
    Format("mini-swe-agent trajectories", mini_swe_agent.recognises, mini_swe_agent.steps),
    Format("Inspect AI logs", inspect_ai.recognises, inspect_ai.steps, inspect_ai.unpack),
    Format("AgentDojo runs", agentdojo.recognises, agentdojo.steps),
    Format("Langfuse traces", langfuse.recognises, langfuse.steps),
    Format("LangSmith runs", langsmith.recognises, langsmith.steps),
    Format("MLflow traces", mlflow.recognises, mlflow.steps),
    Format("OpenTelemetry spans", otel.recognises, otel.steps),
    Format("`llm logs --json`", llm_logs.recognises, llm_logs.steps),
    Format("Bedrock invocation logs", bedrock.recognises, bedrock.steps),
    Format("Vercel AI SDK UI messages", vercel_ui.recognises, vercel_ui.steps),
    Format(
        "data sets with a question, contexts and an answer (JSON or CSV)",
        datasets.recognises,
        datasets.steps,
        datasets.unpack,
    ),
    # These come in any wrapper, so only reading them can tell. It refuses whatever else is left.
    Format(
        "the messages, requests and responses of OpenAI, Anthropic, Gemini, Bedrock, LangChain and "
        "Pydantic AI",
        lambda record: True,
        _bodies,
    ),
)
"""The first that recognises any record of a file reads the file."""


def steps_in(data: bytes) -> Iterator[Step]:
    """The model calls in a file of any known format. Raises `Unreadable` for any other."""
    found = FORMATS[-1]
    try:
        records = _records(data)
        values = [record for _, record in records if not is_plain_message(record)]
        found = next((each for each in FORMATS if any(map(each.recognises, values))), found)
        yield from found.steps(records)
    except Unrecognised as error:
        if found is not FORMATS[-1]:
            raise Unreadable(
                f"vr takes it for {found.name}, but does not know this form of them ({error}). "
                "Import the rest without that part, or use `vr record`"
            ) from None
        *names, last = (each.name for each in FORMATS)
        raise Unreadable(
            f"its format is not recognised ({error}). vr reads {', '.join(names)}, and {last}. "
            "`vr record` captures an agent whose logs are in none of these"
        ) from None


def _records(data: bytes) -> Records:
    records = next(filter(None, (each.unpack(data) for each in FORMATS)), None) or records_in(data)
    if len(records) == 1 and isinstance(listed := records[0][1], list):
        noun = "message" if are_messages(listed) else "record"
        records = [(f"{noun} {number}", each) for number, each in enumerate(listed, 1)]
    if not records:
        raise Unreadable("it is an empty list. Check the command that wrote it")
    return records
