"""What a reader must know about an imported turn: what a rerun leaves out, and cannot prove."""

from collections.abc import Iterable, Iterator

from vrcli import wording
from vrcli.ingest.hosted import results_of
from vrcli.ingest.parsing import word
from vrcli.models.wire import anthropic, media, settings
from vrcli.session.messages import Message, Opaque, Part, Setup, Text

MOST_NAMED = 12
REDACTED = "A credential was removed from the record, so reruns send [redacted] in its place."
TRAILING = "The record ends on a tool result, which no reply follows."

_UNPROVEN = "so whether it decided the answer cannot be proven."
_NAMING = {
    "hosted": "Reruns leave out the work of the provider's own tools ({}), " + _UNPROVEN,
    "other": "Reruns leave out content that vr cannot send ({}), " + _UNPROVEN,
    "media": "Some attachments ({}) are replayed only in their own format.",
    "own": "Replayed only to the recorded model: {}.",
    "field": "Kept, but not replayed: {}.",
}
"""For each kind of thing that a rerun does not always send, the note that names them."""
_NEVER_SHOWN = {
    *("id", "role", "phase", "timestamp", "finish_reason", "stop_reason", "stop_sequence"),
    *("model", "model_name", "usage", "usage_metadata", "response_metadata", "object", "strict"),
    *("run_id", "conversation_id", "state", "model_id", "request_timestamp", "duration"),
    *("provider_name", "provider_url", "provider_details", "provider_response_id", "outcome"),
    "prefix",
}
"""Fields that are replayed, or that describe a reply and were never part of a request."""


def _some(names: Iterable[str]) -> str:
    """Some names, shortened to fit in a sentence."""
    return wording.some([name[:40] for name in names], MOST_NAMED)


class Notes:
    """Gathers, along a history, what holds for every later turn of it."""

    def __init__(self) -> None:
        self._sentences: dict[str, None] = {}
        self._names: dict[str, dict[str, None]] = {kind: {} for kind in _NAMING}
        self._begun = False
        self.stored = False
        """The history refers to an item that only the provider has."""

    def say(self, sentences: Iterable[str]) -> None:
        """Add notes. Each is given once."""
        self._sentences |= dict.fromkeys(sentences)

    def read(self, message: Message, setup: Setup) -> None:
        """Note whatever a rerun cannot send of this message, or cannot send to every model."""
        own = settings.message_fields(message, setup) if setup.wire != "responses" else {}
        self._name("field", (name for name in message.extra if name not in ("name", *own)))
        self._name("own", (name for name in own if name != "name"))
        self._begun |= message.role != "system"
        if message.role == "system" and self._begun and setup.wire == "anthropic":
            self._name("own", ["a later system message's role"])
        if "name" in message.extra:
            self.say(["Speakers' names are replayed only in the Chat Completions format."])
        for part in message.all_parts():
            self._part(part, setup.exact and setup.wire != "responses")

    def _part(self, part: Part, whole: bool) -> None:
        if isinstance(part, Opaque):
            kind = word(part.data, "type") or "unknown"
            self.stored |= kind == "item_reference"
            portable = part.kind == "media" and all(
                media.translated(part, wire) for wire in ("anthropic", "responses", "chat")
            )
            if part.kind != "thinking" and not portable:
                self._name("own" if whole and part.kind == "other" else part.kind, [kind])
            return
        self._name("field", part.extra)
        if isinstance(part, Text) and any(name.endswith(" block") for name in part.extra):
            self.say(["Document and search-result blocks are replayed as tagged text."])

    def _name(self, kind: str, names: Iterable[str]) -> None:
        known = self._names[kind]
        for name in names:
            if len(known) < 100 and name not in _NEVER_SHOWN and not name.endswith(" block"):
                known[name] = None

    def about(self, unreplayed: list[str]) -> Iterator[str]:
        """The notes so far, for a turn whose setup has these fields that are not replayed."""
        yield from self._sentences
        fields = dict.fromkeys([*unreplayed, *self._names["field"]])
        for kind, names in (self._names | {"field": fields}).items():
            if names:
                yield _NAMING[kind].format(_some(names))


def about_reply(reply: Message) -> Iterator[str]:
    """The note for a reply in which a provider's own tool did its work."""
    hosted = [part for part in reply.parts if isinstance(part, Opaque) and part.kind == "hosted"]
    if any(map(results_of, hosted)):
        yield (
            "The provider's own file search is not run again. Reruns send its recorded results "
            "as those of an ordinary tool call, so the model may see them laid out otherwise."
        )
    if not all(map(results_of, hosted)):
        yield f"This reply used a tool of the provider's own. Reruns go without it, {_UNPROVEN}"


def about_setup(setup: Setup, inferred: list[str]) -> Iterator[str]:
    """The notes on tools that were inferred, and on what only some models are sent."""
    if inferred:
        yield (
            f"The record has no schema for {_some(inferred)}. Reruns describe each from its calls "
            "alone, so the effect of its description, or of a tool never called, cannot be proven."
        )
    tools = setup.settings.get("tools", [])
    if others := [each for each in tools if not anthropic.is_run_by_caller(each)]:
        kinds = dict.fromkeys(word(each, "name", "type") or "unknown" for each in others)
        yield f"Hosted or unknown tools are never replayed: {_some(kinds)}."
    if some := settings.unportable(setup) + [word(t, "type") for t in tools if t not in others]:
        yield f"Replayed only to a model that takes them: {_some(some)}."


def unreplayed(setup: Setup) -> list[str]:
    """The fields of a setup and its tools that are kept but never sent."""
    model, wire = word(setup.settings, "model"), setup.wire or "chat"
    of_tools = (
        name
        for tool in setup.tools
        for name in tool.extra.keys() - settings.tool_fields(tool, setup, wire, model).keys()
        if name not in (*_NEVER_SHOWN, "type", "format", "namespace")
    )
    names = dict.fromkeys([*settings.unreplayed(setup), *sorted(of_tools)])
    return [name for name in names if name != "tools"][:100]
