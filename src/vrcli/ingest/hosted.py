"""What a provider's own search found, where its reply records that."""

import json
from collections.abc import Iterator

from vrcli.ingest.blocks import named
from vrcli.ingest.parsing import first, word
from vrcli.session.messages import Message, Opaque, Part, Text, ToolCall, ToolResult

TOOL = "file_search"


def results_of(part: Part) -> list[dict[str, str]]:
    """The passages that a `file_search` call returned, if the part is one that records them."""
    recorded = isinstance(part, Opaque) and part.data.get("type") == f"{TOOL}_call"
    found = first(part.data, "results", kind=list) if isinstance(part, Opaque) and recorded else []
    hits = (each for each in found or () if isinstance(each, dict) and word(each, "text"))
    return [{"source": word(each, "filename"), "text": each["text"]} for each in hits]


def searched(reply: Message) -> Iterator[Message]:
    """Those searches as an ordinary call and its result, so that a rerun can send them."""
    for number, part in enumerate(reply.parts):
        if isinstance(part, Opaque) and (results := results_of(part)):
            asked = json.dumps({"queries": part.data.get("queries")}, ensure_ascii=False)
            call = ToolCall(id=f"call_{TOOL}_{number}", name=TOOL, arguments=asked)
            text = Text(text=json.dumps(results, ensure_ascii=False))
            yield Message(role="assistant", parts=(call,))
            result = ToolResult(call_id=call.id, content=(text,), source=named(TOOL))
            yield Message(role="tool", parts=(result,))
