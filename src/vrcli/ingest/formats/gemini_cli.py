"""Gemini CLI's chats: one JSON object, or lines that add to its messages and amend them."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from vrcli.ingest.formats.gemini import message_of
from vrcli.ingest.formats.transcript import Transcript
from vrcli.ingest.messages import read_messages
from vrcli.ingest.parsing import Records, at, first, listed, word
from vrcli.ingest.steps import Step, moment, rebuilt, reply_of, setup_of
from vrcli.models.wire.common import Json, count
from vrcli.session.messages import Message

_REBUILT = rebuilt(
    "the log lacks Gemini CLI's system prompt, its tools' descriptions and the GEMINI.md of your "
    "home folder"
)


def recognises(record: Any) -> bool:
    """Whether this is a chat, or the first line of one."""
    return isinstance(record, dict) and {"sessionId", "projectHash"} <= record.keys()


def steps(records: Records) -> Iterator[Step]:
    """A step for each reply, with the history as it stood then."""
    chat = _Chat()
    for place, line in records:
        with at(place):
            if recognises(line):
                yield from chat.replies()
                chat = _Chat()
            yield from chat.read(line)
    with at(""):
        yield from chat.replies()


class _Chat:
    """The messages by id. A later line with the same id replaces one."""

    def __init__(self) -> None:
        self._logged: dict[str, Json] = {}
        self._answered: set[str] = set()
        self._read: dict[str, tuple[Json, list[Json], list[Message]]] = {}
        self._transcript = Transcript((_REBUILT,))

    def read(self, line: Json) -> Iterator[Step]:
        """Take in a line. Before it changes the past, give the replies that were made in that."""
        whole = first(line, "messages", "$set/messages")
        if whole is not None or line.keys() & {"$rewindTo", "$patch"}:
            yield from self.replies()
        if whole is not None:
            self._logged = {each["id"]: each for each in whole}
        elif "$rewindTo" in line:
            kept = takewhile(lambda key: key != line["$rewindTo"], self._logged)
            known = line["$rewindTo"] in self._logged
            self._logged = {key: self._logged[key] for key in kept if known}
        elif "$patch" in line:
            self._patch(line["$patch"])
        elif "id" in line:
            self._logged[line["id"]] = line

    def _patch(self, patch: Json) -> None:
        for update in (patch, *listed(patch.get("updates"))):
            if logged := self._logged.get(word(update, "id")):
                self._read.pop(logged["id"], None)
                logged["content"] = update.get("content", logged.get("content"))
                changed = {each["id"]: each for each in listed(update.get("toolCalls"))}
                for call in listed(logged.get("toolCalls")):
                    call |= changed.get(call["id"], {})
        for key in listed(patch.get("removeIds")):
            self._logged.pop(key, None)
        for key in listed(patch.get("orderIds")):
            if key in self._logged:
                self._logged[key] = self._logged.pop(key)

    def replies(self) -> Iterator[Step]:
        """The steps that have not been given yet."""
        said = [each for each in self._logged.values() if each["type"] in ("user", "gemini")]
        # Newer versions log each result a second time, in the message that carried it.
        parts = (part for each in said for part in listed(each.get("content")))
        carried = {word(part, "functionResponse/id") for part in parts} - {""}
        history: list[Message] = []
        for each in said:
            calls = [call for call in listed(each.get("toolCalls")) if call["id"] not in carried]
            if self._read.get(each["id"], ())[:2] != (each, calls):
                self._read[each["id"]] = each, calls, read_messages(_messages(each, calls))
            messages = self._read[each["id"]][2]
            # What the program itself says in the model's role, after a summary, names no model.
            if messages and word(each, "model") and each["id"] not in self._answered:
                self._answered.add(each["id"])
                self._transcript.follow(history)
                yield self._step(each, messages[0])
            history += messages

    def _step(self, logged: Json, message: Message) -> Step:
        written = count(logged, "tokens", "output") + count(logged, "tokens", "thoughts")
        usage = {"prompt_tokens": count(logged, "tokens", "input"), "completion_tokens": written}
        setup = setup_of({"model": logged["model"]}, [], "chat")
        step = self._transcript.answer(reply_of(message, {"usage": usage}), setup)
        step.at = moment(logged.get("timestamp"))
        return step


def _messages(logged: Json, answered: list[Json]) -> Iterator[Json]:
    """A logged message, and then the results of these calls of it."""
    parts = [part for part in listed(logged.get("content")) if not first(part, "thought")]
    if not any(first(part, "functionCall") for part in parts):
        parts += ({"functionCall": call} for call in listed(logged.get("toolCalls")))
    role = "model" if logged["type"] == "gemini" else "user"
    yield message_of({"role": role, "parts": list(map(_unwrapped, parts))})
    for call in answered:
        result = listed(call.get("result"))
        own = (each for each in result if word(each, "functionResponse/id") in ("", call["id"]))
        yield message_of({"parts": list(map(_unwrapped, own))})


def _unwrapped(part: Any) -> Any:
    """Gemini takes only an object as a result, so the program puts a tool's text in `output`."""
    response = first(part, "functionResponse/response", kind=dict)
    if response and response.keys() == {"output"}:
        return {"functionResponse": part["functionResponse"] | {"response": response["output"]}}
    return part
