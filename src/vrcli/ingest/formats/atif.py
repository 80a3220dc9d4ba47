"""Harbor's Agent Trajectory Interchange Format (ATIF), which many coding agents export."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from vrcli.ingest.blocks import call_block, call_of, evidence, parts_of, thought
from vrcli.ingest.formats.transcript import Transcript
from vrcli.ingest.parsing import Records, Unrecognised, at, first, listed, word
from vrcli.ingest.steps import Step, moment, rebuilt, reply_of, setup_of
from vrcli.models.wire.common import Json
from vrcli.session.messages import Message, Opaque, Part, Text, ToolResult

_REBUILT = rebuilt("a trajectory records what happened, and not the request that was sent")


def recognises(record: Any) -> bool:
    """Whether this names its schema as ATIF."""
    return word(record, "schema_version").startswith("ATIF")


def steps(records: Records) -> Iterator[Step]:
    """A conversation for each trajectory, after one for each sub-agent that it holds."""
    for place, trajectory in records:
        with at(place):
            inner = enumerate(listed(trajectory.get("subagent_trajectories")), 1)
            yield from steps([(f"sub-agent {number}", each) for number, each in inner])
            yield from _trajectory(trajectory)


def _trajectory(trajectory: Json) -> Iterator[Step]:
    agent, transcript = trajectory["agent"], Transcript((_REBUILT,))
    setup = cache(lambda model: setup_of({"model": model}, agent.get("tool_definitions"), "chat"))
    for number, entry in enumerate(trajectory["steps"], 1):
        with at(f"step {number}"):
            if word(entry, "extra/context_management/boundary") == "replace":
                opening = transcript.messages[:1]
                transcript.restart([each for each in opening if each.role == "system"])
            elif entry["source"] in ("system", "user"):
                if parts := _parts(entry.get("message")):
                    transcript.messages.append(Message(role=entry["source"], parts=parts))
            elif entry["source"] != "agent":
                raise Unrecognised("its source is not system, user or agent")
            elif entry.get("is_copied_context") or entry.get("llm_call_count") == 0:
                transcript.messages.append(_said(entry))
            else:
                model = word(entry, "model_name") or word(agent, "model_name")
                provider, _, bare = model.rpartition("/")
                reply = reply_of(_said(entry), {"usage": entry.get("metrics")})
                step = transcript.answer(reply, setup(bare))
                step.provider, step.at = provider, moment(entry.get("timestamp"))
                yield step
            transcript.messages += _observed(entry)


def _parts(content: Any) -> tuple[Part, ...]:
    """An image is a path in the trajectory's folder, and is never opened."""
    blocks = (
        {"type": "image", "url": word(each, "source/path")} if first(each, "source") else each
        for each in listed(content)
    )
    return tuple(parts_of(list(blocks)))


def _said(entry: Json) -> Message:
    thinking = thought(word(entry, "reasoning_content"))
    calls = (
        call_of(call_block(c.get("tool_call_id"), c["function_name"], c.get("arguments")))
        for c in listed(entry.get("tool_calls"))
    )
    return Message(role="assistant", parts=(*thinking, *_parts(entry.get("message")), *calls))


def _observed(entry: Json) -> Iterator[Message]:
    """A result that names no call is the environment speaking, unless only one call was made."""
    results, calls = listed(first(entry, "observation/results")), listed(entry.get("tool_calls"))
    loose: list[Part] = []
    for each in results:
        parts = _parts(each.get("content"))
        if each.get("source_call_id") or len(calls) == len(results) == 1:
            content = tuple(part for part in parts if isinstance(part, Text | Opaque))
            result = ToolResult(call_id=word(each, "source_call_id"), content=content)
            yield Message(role="tool", parts=(result,))
        else:
            loose += (evidence(p.text, "observation") if isinstance(p, Text) else p for p in parts)
    if loose:
        yield Message(role="user", parts=tuple(loose))
