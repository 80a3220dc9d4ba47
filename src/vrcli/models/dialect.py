"""The body that one model accepts: its provider's known quirks, and those learnt from errors.

A gateway hides who is behind it, so each quirk in the table of providers can also be learnt.
"""

import json
import re
import secrets
from collections.abc import Iterator

from vrcli.errors import ProviderError
from vrcli.models import prompt_cache, tokens
from vrcli.models.failures import ErrorReport
from vrcli.models.interface import Discarded, Sampling
from vrcli.models.providers import SMALL_ROOM, Quirk, provider_of
from vrcli.models.wire import anthropic, chat, responses, settings
from vrcli.models.wire.common import Json
from vrcli.records import replace
from vrcli.session.messages import Opaque, Reply, Request, Wire

UNSIGNED = "skip_thought_signature_validator"
"""What Gemini takes in place of a signature, for a call that it did not make as it stands."""
LEAST_CEILING = 256

_CODECS = {"anthropic": anthropic, "responses": responses, "chat": chat}
_CEILINGS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_EXTRAS = ("include", "stream_options", "prompt_cache_options", "user", "metadata", "cache")
"""Fields of `vr`'s own that a request does not need."""
_ECHOES = ("reasoning_content", "reasoning_details", "reasoning", "extra_content")
"""Fields of earlier replies, which one provider wants back and another rejects."""


class Dialect:
    """Writes the bodies for one model, and adapts them to what it refuses."""

    def __init__(self, stamp: str, notes: list[str], wire: Wire) -> None:
        self._stamp, self._id, self._notes = stamp, stamp.partition(":")[2], notes
        self._provider = provider_of(stamp)
        self._wire = wire
        self.codec = _CODECS[self._wire]
        self.cache = prompt_cache.rules_for(stamp)
        self.quirks = set(self._provider.quirks)
        self.against_caches: Json | None = None
        """Once a cache is suspected, fields to add. Each body then differs from all others too."""
        self._refused = set(self._provider.rejects)
        self._room = self._provider.room
        self._most_output: int | None = None
        if stamp.startswith("openrouter:google/gemini"):
            self.quirks.add(Quirk.NEEDS_SIGNED_DETAILS)

    def body(
        self, request: Request, sampling: Sampling | None = None, *, one_token: bool = False
    ) -> Json:
        """The request as this model takes it."""
        if Quirk.IGNORES_TOOL_CHOICE in self.quirks and request.setup.tools_off:
            request = replace(request, setup=replace(request.setup, tools=()))
        ceiling = 1 if one_token else self._ceiling(request)
        body: Json = self.codec.encode(request, self._id, ceiling) | {"stream": True}
        for name in settings.unsendable(request.setup, self._wire, self._id):
            self._note(f"{self._provider.title} has no field for the recorded {name}")
        self._prefill(request, body)
        if self.codec is chat:
            self._adapt_chat(request, body)
        if self.cache and not self._refused & {self.cache.marker, "prompt_cache_options"}:
            prompt_cache.mark(body, self.cache, sampling.breakpoints if sampling else frozenset())
        if sampling and self.against_caches is not None:
            body |= self.against_caches | self._nonce()
        for holder, name in list(self._optional(request, body)):
            if name in self._refused:
                del holder[name]
        return body

    def learn(self, report: ErrorReport, request: Request, sent: Json, error: str) -> bool:
        """Adapt to an error, and say whether the request is now worth sending again at once."""
        if "TPM" in report.said or "tokens" in report.names:
            # The whole ceiling counts against the tokens of a minute, used or not.
            self._room = min(self._room, SMALL_ROOM)
        if report.excess:
            return self._lower_ceiling(request, sent, _ceiling_of(sent) - report.excess)
        if report.status not in (400, 422):
            return False
        # Only the start, since some servers quote the whole request after it.
        words = set(re.findall(r"\w+", f"{report.param} {report.said[:600]}"))
        if self.codec is chat and (quirk := _quirk_named(words, sent)):
            self.quirks.add(quirk)
            if quirk is Quirk.TOOLS_WITHOUT_REASONING:
                self._note(f"{self._stamp} takes tools here only with its reasoning off", "")
            return _quirk_named(words, self.body(request)) is not quirk
        if words & set(_CEILINGS) and _ceiling_of(sent) > tokens.DEFAULT_ANSWER:
            return self._lower_ceiling(request, sent, tokens.DEFAULT_ANSWER)
        optional = (name for _, name in self._optional(request, sent))
        refused = words & {*optional, *prompt_cache.markers(sent)}
        if not refused and (needed := words & self._returned(request) & sent.keys()):
            raise ProviderError(
                f"{error} A rerun without the recorded {min(needed)} would test another request, "
                "so use the server that took it, or import the record without it.",
                "rejected",
            )
        for name in sorted(refused.intersection(sent) - set(_EXTRAS)):
            self._note(f"{self._stamp} refuses the recorded {name}")
        self._refused |= refused
        return bool(refused)

    def check(self, request: Request, sent: Json, reply: Reply) -> None:
        """Raise `Discarded` for a reply that the form of the request spoilt."""
        if reply.message.tool_calls and (instead := self.without_tools(request, sent)):
            message = f"{self._stamp} called a tool though tools were off."
            raise Discarded(message, "bad_reply", usage=reply.usage, counts=True, instead=instead)
        thought = any(isinstance(part, Opaque) for part in reply.message.parts)
        ceiling, answer = _ceiling_of(sent), tokens.answer_ceiling(request)
        short = tokens.CHARACTERS_PER_TOKEN * answer > 2 * len(reply.message.text)
        spent = reply.stop == "length" and not 0 < reply.usage.output < ceiling / 2
        if spent and short and (thought or reply.usage.reasoning):
            most = tokens.most_room(self._provider)
            self._room = max(self._room, min(4 * (ceiling - answer), most))
            if _ceiling_of(self.body(request)) > ceiling:
                message = f"{self._stamp} used up {ceiling:,} tokens before it had answered."
                raise Discarded(message, "ceiling", usage=reply.usage, counts=True)

    def without_tools(self, request: Request, sent: Json) -> Request | None:
        """What to ask a model that calls a tool it may not call, if there is anything to remove.

        This is not learnt for later calls. One arm might then be sent with its tools and the other
        without, and the difference be put down to a source.
        """
        if self.codec is chat and request.setup.tools_off and sent.get("tools"):
            return replace(request, setup=replace(request.setup, tools=()))
        return None

    def _ceiling(self, request: Request) -> int:
        room = max(self._room, settings.thinking_budget(request.setup))
        wanted = tokens.answer_ceiling(request) + room
        return min(wanted, self._most_output or wanted, request.setup.most_output or wanted)

    def _is_own(self, request: Request) -> bool:
        return settings.is_own(request.setup, self._wire, self._id)

    def _returned(self, request: Request) -> set[str]:
        """The names of the recorded fields that this model gets back."""
        paths = settings.returned(request.setup) if self._is_own(request) else ()
        return {path.partition(".")[0] for path in paths}

    def _optional(self, request: Request, body: Json) -> Iterator[tuple[Json, str]]:
        """Each field that could be left out, with what holds it.

        One that the recorded model refuses cannot have been sent to it, unless the record is exact.
        """
        names = {*settings.REFUSABLE, *self._returned(request)} - settings.PREFILL.keys()
        if request.setup.exact and self._is_own(request):
            names = set()
        for name in body.keys() & {*names, *_EXTRAS}:
            if not (name == "tool_choice" and body[name] in ("none", {"type": "none"})):
                yield body, name
        for message in _replies(body):
            for holder in (message, *message.get("tool_calls", [])):
                yield from ((holder, name) for name in _ECHOES if name in holder)

    def _prefill(self, request: Request, body: Json) -> None:
        """Have the model carry on a reply's opening if the recorded one did, and only then."""
        setup, ending = request.setup, request.messages[-1:]
        if not any(each.role == "assistant" for each in ending):
            if body.pop("continue_final_message", None):
                body.pop("add_generation_prompt", None)
            return
        flagged = setup.settings.get("continue_final_message") or ending[0].extra.get("prefix")
        if self._is_own(request) or not (flagged or setup.wire == "anthropic"):
            return
        if Quirk.NO_PREFILL in self.quirks:
            raise ProviderError(
                f"This request ends with a prefill, the opening of the reply, and {self._stamp} "
                "would start afresh. Choose the recorded model, or another, with --model.",
                "rejected",
            )
        if Quirk.PREFILL_ON_REQUEST in self.quirks:
            body |= settings.PREFILL

    def _lower_ceiling(self, request: Request, sent: Json, most: int) -> bool:
        if most < LEAST_CEILING:
            return False
        self._most_output = min(most, self._most_output or most)
        return self._ceiling(request) < _ceiling_of(sent)

    def _adapt_chat(self, request: Request, body: Json) -> None:
        body["stream_options"] = {"include_usage": True}
        own = request.setup.exact and self._is_own(request)
        if Quirk.NO_SCHEMA in self.quirks and not own and (schema := _schema_of(body)):
            body["response_format"] = {"type": "json_object"}
            wish = f"Reply in JSON that fits this schema: {json.dumps(schema)}"
            body["messages"].insert(0, {"role": "system", "content": wish})
            if "model" in request.setup.settings:
                self._note(f"{self._stamp} takes no JSON schema", ", so it was put in the prompt")
        if Quirk.NEW_CEILING_FIELD in self.quirks or (
            own and "max_completion_tokens" in request.setup.settings
        ):
            body["max_completion_tokens"] = body.pop("max_tokens")
        if Quirk.TOOLS_WITHOUT_REASONING in self.quirks and body.get("tools") and not own:
            body["reasoning_effort"] = "none"
        for message in _replies(body):
            if Quirk.NEEDS_REASONING in self.quirks:
                message.setdefault("reasoning_content", "")
            # Of parallel calls, only the first is signed.
            for call in message.get("tool_calls", [])[:1]:
                if Quirk.NEEDS_SIGNATURE in self.quirks:
                    call.setdefault("extra_content", {"google": {"thought_signature": UNSIGNED}})
                if Quirk.NEEDS_SIGNED_DETAILS in self.quirks:
                    detail = {"type": "reasoning.encrypted", "format": "google-gemini-v1"}
                    detail |= {"id": call["id"], "data": UNSIGNED}
                    message.setdefault("reasoning_details", [detail])

    def _nonce(self) -> Json:
        """A field that the model never sees, and that a cache keyed on the body does."""
        nonce = f"vr-{secrets.token_hex(8)}"
        return {"user": nonce} if self.codec is chat else {"metadata": {"user_id": nonce}}

    def _note(self, fact: str, so: str = ", so it was left out") -> None:
        if (note := f"{fact}{so}.") not in self._notes:
            self._notes.append(note)


def _quirk_named(words: set[str], sent: Json) -> Quirk | None:
    """The quirk that an error with these words asks for, unless the body already allowed for it."""
    replies = list(_replies(sent))
    calling = [each for each in replies if each.get("tool_calls")]
    if "max_completion_tokens" in words and "max_tokens" in sent:
        return Quirk.NEW_CEILING_FIELD
    if {"reasoning_effort", "tools"} <= words and sent.get("reasoning_effort") != "none":
        return Quirk.TOOLS_WITHOUT_REASONING
    if words & {"response_format", "json_schema"} and "unavailable" in words and _schema_of(sent):
        return Quirk.NO_SCHEMA
    if "thought_signature" in words:
        if not all("extra_content" in each["tool_calls"][0] for each in calling):
            return Quirk.NEEDS_SIGNATURE
        if not all("reasoning_details" in each for each in calling):
            return Quirk.NEEDS_SIGNED_DETAILS
    # DeepSeek wants it passed back, and Groq calls it unsupported.
    missing = not all("reasoning_content" in each for each in replies)
    if "reasoning_content" in words and missing and "unsupported" not in words:
        return Quirk.NEEDS_REASONING
    return None


def _replies(body: Json) -> Iterator[Json]:
    return (each for each in body.get("messages", []) if each["role"] == "assistant")


def _schema_of(body: Json) -> object:
    wanted = body.get("response_format")
    return wanted.get("json_schema", {}).get("schema") if isinstance(wanted, dict) else None


def _ceiling_of(body: Json) -> int:
    return int(next(body[name] for name in _CEILINGS if name in body))
