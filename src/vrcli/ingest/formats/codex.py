"""Codex's rollouts: Responses items, one a line, among events that the model never sees."""

import re
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.blocks import evidence, hosted, parts_of
from vrcli.ingest.formats.transcript import Transcript
from vrcli.ingest.messages import joined, read_messages
from vrcli.ingest.parsing import Records, at, first, listed, rest, word
from vrcli.ingest.steps import Step, lasted, moment, rebuilt, reply_of, setup_of
from vrcli.models.wire.common import Json
from vrcli.models.wire.settings import IN_INPUT
from vrcli.records import replace
from vrcli.session.messages import Message, ToolResult

_REBUILT = rebuilt(
    "Codex's rollout lacks the model's default settings, such as its effort, and a long result "
    "may have been sent cut"
)
_SEALED = "Codex compacted this conversation into a summary that the rollout does not show."
_BOOKKEEPING = {"metadata", "internal_chat_message_metadata_passthrough", "phase"}
_ADDED = re.compile(r"\s*(<\w[\w ]*>|# AGENTS\.md instructions)")
"""Codex's own messages in the user's role, which begin no turn."""


def recognises(record: Any) -> bool:
    """Whether this is a rollout's line, in today's wrapper or as the first versions wrote it."""
    wrapped = word(record, "type") in ("session_meta", "response_item") and "payload" in record
    return wrapped or word(record, "record_type") == "state"


def steps(records: Records) -> Iterator[Step]:
    """A step for each reply. A compaction or a rollback begins a new conversation."""
    rollout = _Rollout()
    for place, line in records:
        with at(place):
            rollout.read(line)
    rollout.close()
    return iter(rollout.steps)


class _Rollout:
    """The history, and the reply that is being written, as the lines are read."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._transcript = Transcript((_REBUILT,))
        self._system: list[Message] = []
        self._session = self._provider = ""
        self._settings: Json = {}
        self._tools: list[Any] = []
        self._setup = setup_of({}, [], "responses")
        self._reply: list[Message] = []
        self._usage: Any = None
        self._asked: float | None = None
        self._written: float | None = None

    def read(self, line: Json) -> None:
        kind, payload = word(line, "type"), line.get("payload", line)
        when = moment(line.get("timestamp"))
        if kind == "session_meta" or (not kind and "instructions" in line):
            self._begin(payload)
        elif kind == "turn_context" or word(payload, "type") == "additional_tools":
            self.close()
            if kind == "turn_context":
                effort = {"effort": payload["effort"]} if payload.get("effort") else {}
                self._settings = {"model": word(payload, "model"), "reasoning": effort}
            else:
                self._tools = self._tools + [t for t in payload["tools"] if t not in self._tools]
            settings = self._settings | {IN_INPUT: True} if self._tools else self._settings
            self._setup = replace(setup_of(settings, self._tools, "responses"), exact=True)
        elif kind == "compacted":
            self._compact(payload)
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "response_item" or (kind and "payload" not in line):
            for message in self._messages(payload):
                self._add(message, when)

    def close(self) -> None:
        """End the reply that is being written, if there is one."""
        if self._reply:
            reply = reply_of(joined(self._reply), {"usage": self._usage})
            step = self._transcript.answer(reply, self._setup)
            step.provider, step.at = self._provider, self._written
            step.ms = lasted(self._asked, self._written)
            self.steps.append(step)
            self._reply, self._usage, self._asked = [], None, None

    def _begin(self, meta: Json) -> None:
        if (session := word(meta, "id")) != self._session:
            self.close()
            self._session, self._provider = session, word(meta, "model_provider")
            self._tools = []
            prompt = word(meta, "base_instructions/text", "instructions")
            self._system = read_messages([{"role": "developer", "content": prompt}])
            self._transcript = Transcript((_REBUILT,), [*self._system])

    def _add(self, message: Message, when: float | None) -> None:
        if message.role == "assistant":
            self._reply.append(message)
            self._written = when
            return
        if self._transcript.messages == self._system and self._is_prompt(message):
            self._transcript.messages.clear()
        # A slow call's result is logged late, but still answers the reply before this one.
        calls = {call.id for each in self._reply for call in each.tool_calls}
        if calls or not isinstance(message.parts[0], ToolResult):
            self.close()
        self._transcript.messages.append(message)
        self._asked = self._asked if self._reply else when

    def _is_prompt(self, message: Message) -> bool:
        """Newer versions log their prompt a second time, as the message that they send."""
        return message.role == "system" and [message.text] == [each.text for each in self._system]

    def _event(self, event: Json) -> None:
        kind = word(event, "type")
        if kind == "token_count" and (usage := first(event, "info/last_token_usage")):
            if self._reply:
                self._usage = usage
            elif self.steps and (reply := self.steps[-1].reply) and not reply.usage.input:
                counted = reply_of(reply.message, {"usage": usage}).usage
                self.steps[-1].reply = replace(reply, usage=counted)
        elif kind == "thread_rolled_back" and event["num_turns"] > 0:
            self.close()
            said = self._transcript.messages
            if turns := [place for place, each in enumerate(said) if _is_typed(each)]:
                self._transcript.rewind(turns[-event["num_turns"] :][0])

    def _compact(self, compacted: Json) -> None:
        self.close()
        self._transcript.gap = _SEALED * bool(compacted.get("replacement_history_entries"))
        if (items := compacted.get("replacement_history")) is not None:
            kept = [message for item in items for message in self._messages(item)]
        else:
            kept = [each for each in self._transcript.messages if _is_typed(each)]
            summary = evidence(word(compacted, "message"), "summary")
            kept += [Message(role="user", parts=(summary,))] * bool(summary.text)
        self._transcript.restart(kept if any(map(self._is_prompt, kept)) else self._system + kept)

    def _messages(self, given: Json) -> list[Message]:
        kind, item = given["type"], rest(given, _BOOKKEEPING)
        if kind in ("compaction", "compaction_summary"):
            self._transcript.gap = _SEALED
        if kind in ("compaction", "compaction_summary", "ghost_snapshot", "additional_tools"):
            return []
        if kind.startswith("tool_search_"):
            parts = parts_of(hosted("tool_search", rest(item, {"type"})))
            return [Message(role="assistant", parts=tuple(parts))]
        if kind == "message":
            # An image that the rollout does not hold cannot be sent again.
            item["content"] = [
                {"type": "image"}
                if each["type"] == "input_image" and not each.get("image_url")
                else each
                for each in given["content"]
            ]
            if given.get("phase") in ("commentary", "final_answer"):
                item["phase"] = given["phase"]
        elif kind == "local_shell_call":
            item = {"type": "function_call", "name": "local_shell", "arguments": item["action"]}
            item["call_id"] = word(given, "call_id", "id")
        elif kind.endswith("_call_output") and isinstance(output := item.get("output"), dict):
            item["output"] = output["content"] if "content" in output else listed(output)
        elif not kind.endswith(("_call", "_call_output", "reasoning")):
            return [Message(role="user", parts=tuple(parts_of(item)))]
        return read_messages([item])


def _is_typed(message: Message) -> bool:
    return message.role == "user" and not _ADDED.match(message.text)
