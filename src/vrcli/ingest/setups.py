"""Each request's tools and settings, completed where the record lacks them, and stored once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from vrcli.ingest import notes
from vrcli.ingest.parsing import embedded, shallow, word
from vrcli.ingest.threads import Sent
from vrcli.models.tokens import DEFAULT_ANSWER
from vrcli.models.wire import anthropic, settings
from vrcli.records import replace
from vrcli.redaction import Redactor
from vrcli.session.messages import Message, Setup, Tool, ToolCall
from vrcli.session.schema import Session

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", dict: "object"}


@dataclass(frozen=True)
class Prepared:
    """A setup's place in its session, and what a reader must be told about it."""

    index: int
    notes: list[str]
    unreplayed: list[str]


class Setups:
    """Adds each of a conversation's distinct setups to its session."""

    def __init__(
        self, session: Session, requests: list[Sent], said: list[Message], redact: Redactor
    ) -> None:
        """`said` is all that the assistant wrote in the conversation."""
        self._session, self._redact = session, redact
        self.called = _tools_from(call for each in said for call in each.tool_calls)
        self._any_described = any(sent.step.setup.tools for sent in requests)
        longest = max((len(each.text.encode()) for each in said), default=0)
        # A rerun must have room for the recorded reply, and no ceiling far beyond it to pay for.
        self._room = max(DEFAULT_ANSWER, longest // 2)
        self._by_object: dict[int, Prepared] = {}
        self._by_content: dict[bytes, Prepared] = {}
        self._needed: dict[int, dict[str, None]] = {}
        for sent in requests:
            calls = sent.reply.message.tool_calls if sent.reply else []
            needed = self._needed.setdefault(id(sent.step.setup), {})
            needed |= dict.fromkeys(call.name for call in calls)

    def prepare(self, sent: Sent) -> Prepared:
        """The setup of this request, stored if it is the first of its kind."""
        given = sent.step.setup
        if id(given) not in self._by_object:
            described = {tool.name for tool in given.tools}
            lacking = [name for name in self._needed[id(given)] if name not in described]
            key = to_json((given, lacking if self._any_described else None))
            if key not in self._by_content:
                inferred = lacking if self._any_described else list(self.called)
                self._by_content[key] = self._store(given, inferred)
            self._by_object[id(given)] = self._by_content[key]
        return self._by_object[id(given)]

    def _store(self, given: Setup, inferred: list[str]) -> Prepared:
        limit = settings.safe(given.settings).get("limit", 0)
        wanted = limit if 0 < limit < self._room else self._room
        defined = filter(anthropic.is_run_by_caller, given.settings.get("tools", []))
        stubs = (
            self.called.get(name) or Tool(name=name, description="", parameters={"type": "object"})
            for name in dict.fromkeys([*inferred, *(word(each, "name") for each in defined)])
        )
        setup = replace(
            given,
            tools=(*given.tools, *stubs),
            tools_off=settings.tool_choice(given.settings)[0] == "none",
            answer_tokens=None if wanted == DEFAULT_ANSWER else int(wanted),
        )
        shallow(setup.plain())
        setup = self._redact.record(setup)
        self._session.setups.append(setup)
        said = list(notes.about_setup(setup, inferred))
        return Prepared(len(self._session.setups) - 1, said, notes.unreplayed(setup))


def _tools_from(calls: Iterable[ToolCall]) -> dict[str, Tool]:
    """A schema for each tool, from the arguments that it was called with."""
    seen: dict[str, dict[str, Any]] = {}
    for call in calls:
        arguments, properties = embedded(call.arguments), seen.setdefault(call.name, {})
        for name, value in arguments.items() if isinstance(arguments, dict) else ():
            schema = _schema(value)
            properties[name] = schema if properties.get(name, schema) == schema else {}
    return {
        name: Tool(
            name=name, description="", parameters={"type": "object", "properties": properties}
        )
        for name, properties in seen.items()
    }


def _schema(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        inner = _TYPES.get(type(value[0])) if value else None
        return {"type": "array", "items": {"type": inner} if inner else {}}
    return {"type": _TYPES[type(value)]} if value is not None else {}
