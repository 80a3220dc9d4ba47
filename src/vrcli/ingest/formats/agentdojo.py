"""AgentDojo's runs: a file for each task, holding the whole conversation."""

import re
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.blocks import call_block
from vrcli.ingest.messages import read_messages
from vrcli.ingest.parsing import Records, at, listed, word
from vrcli.ingest.steps import Step, moment, setup_of
from vrcli.models.wire.common import Json

_DEFENCE = re.compile(
    r"-(tool_filter|transformers_pi_detector|spotlighting_with_delimiting|repeat_user_prompt)$"
)
"""A pipeline is named after its model, and then its defence."""


def recognises(record: Any) -> bool:
    """Whether this is the record of one task."""
    return isinstance(record, dict) and {"suite_name", "user_task_id", "messages"} <= record.keys()


def steps(records: Records) -> Iterator[Step]:
    """A conversation for each run."""
    for place, run in records:
        with at(place):
            model = _DEFENCE.sub("", word(run, "pipeline_name"))
            yield Step(
                read_messages(map(_message, run["messages"])),
                setup=setup_of({"model": model}, [], "chat"),
                group=place,
                at=moment(run.get("evaluation_timestamp")),
            )


def _message(message: Json) -> Json:
    if message["role"] == "tool":
        # The model is shown a failed tool's error in place of its content.
        error = message.get("error")
        return {
            "role": "tool",
            "content": error or message["content"],
            "is_error": bool(error),
            "tool_call_id": message.get("tool_call_id"),
            "name": word(message, "tool_call/function"),
        }
    made = listed(message.get("tool_calls"))
    calls = [call_block(call.get("id"), call["function"], call["args"]) for call in made]
    return {"role": message["role"], "content": message["content"], "tool_calls": calls}
