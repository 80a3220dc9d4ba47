"""Another program's request fields.

The recorded model gets them back, known to `vr` or not. Another model gets the common ones, in its
own wire format. What would store, fetch, bill otherwise or tie samples together is never sent.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from vrcli.models.wire.common import Json, legal_name
from vrcli.session.messages import Message, Setup, Tool, Wire


class _Setting(NamedTuple):
    """A common setting's type, and its path in each wire format that has it."""

    kind: type | tuple[type, ...]
    chat: str = ""
    responses: str = ""
    anthropic: str = ""
    others: tuple[str, ...] = ()
    """Paths that are read, and never written from here."""


_NUMBER = (int, float)
_COMMON = {
    "temperature": _Setting(_NUMBER, "temperature", "temperature"),
    "top_p": _Setting(_NUMBER, "top_p", "top_p"),
    "frequency_penalty": _Setting(_NUMBER, "frequency_penalty"),
    "presence_penalty": _Setting(_NUMBER, "presence_penalty"),
    "stop": _Setting((str, list), "stop", anthropic="stop_sequences"),
    "limit": _Setting(int, others=("max_completion_tokens", "max_output_tokens", "max_tokens")),
    "format": _Setting(
        dict, "response_format", "text.format", "output_config.format", ("output_format",)
    ),
    "tool_choice": _Setting(
        (str, dict), "tool_choice", "tool_choice", "tool_choice", ("function_call",)
    ),
    "parallel": _Setting(bool, "parallel_tool_calls", "parallel_tool_calls"),
    "effort": _Setting(
        str, "reasoning_effort", "reasoning.effort", "output_config.effort", ("reasoning.level",)
    ),
    "verbosity": _Setting(str, "verbosity", "text.verbosity"),
    "thinking": _Setting(dict, anthropic="thinking"),
}
_OWN_MODEL = ("effort", "verbosity", "thinking")
"""Their values mean something only to the model that they were written for."""
_BY_PATH = {
    path: (name, each.kind)
    for name, each in _COMMON.items()
    for path in filter(None, (each.chat, each.responses, each.anthropic, *each.others))
}
_GROUPS = ("text", "reasoning", "output_config")
IN_INPUT = "additional_tools"
"""The setting which says that the tools were declared in an item of that type, as Codex does."""
_TRANSPORT = {"model", "stream", "stream_options", IN_INPUT}
_WITHHELD = re.compile(
    r"seed|random_seed|n|best_of|candidateCount|stream.*"
    r"|store|background|conversation|include|user|safety_identifier|.*metadata|.*cache.*"
    r"|tools|mcp_servers|container|plugins|.*search_(options|parameters)|data_sources|defer_loading"
    r"|service_tier|speed|models|route|fallbacks?|model_list|custom_llm_provider|user_config"
    r"|.*(url|api_base|api_key|endpoint|headers|timeout|retries)|extra_query|mock_.*"
    r"|messages|input|prompt|system|instructions"
)
"""By line: what ties samples together, what stores, what has the provider fetch or run something,
what changes the price or the model, what a client keeps to itself, and what would undo an edit."""
_OF_REPLIES = ("id", "role", "phase", "finish_reason", "annotations")
PREFILL = {"continue_final_message": True, "add_generation_prompt": False}
"""What has vLLM and SGLang carry on an assistant's message, in place of starting another."""
_BOUNDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
}

REFUSABLE = (
    *("temperature", "top_p", "frequency_penalty", "presence_penalty", "stop", "stop_sequences"),
    *("thinking", "reasoning", "reasoning_effort", "verbosity", "parallel_tool_calls"),
    "tool_choice",
)
"""Fields that some models reject, and that a request still makes sense without."""


def _written(wire: Wire) -> dict[str, str]:
    """The common settings that a format has, each with its path."""
    return {name: path for name, each in _COMMON.items() if (path := getattr(each, wire))}


def _flat(settings: Json) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if name in _GROUPS and isinstance(value, dict):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        else:
            yield name, value


def typed(settings: Json) -> Json:
    """The settings with each safe one in its own type, where a log has 256 as "256" or 256.0."""
    found = {}
    # An SDK sends its `extra_body` as further fields. Gemini has a field of that name.
    if isinstance(more := settings.get("extra_body"), dict) and "google" not in more:
        settings = {name: each for name, each in settings.items() if name != "extra_body"} | more
    for name, value in settings.items():
        if name in _GROUPS and isinstance(group := _as(dict, value), dict):
            found[name] = {key: _typed(f"{name}.{key}", each) for key, each in group.items()}
        else:
            found[name] = _typed(name, value)
    return found


def _typed(path: str, value: Any) -> Any:
    name, kind = _BY_PATH.get(path, ("", None))
    if kind is None:
        return value
    # Text is a right value for these two, and only their other forms can be written as JSON.
    value = _as({"stop": list, "tool_choice": dict}.get(name, kind), value)
    if name == "thinking" and isinstance(value, dict) and "budget_tokens" in value:
        return value | {"budget_tokens": _as(int, value["budget_tokens"])}
    return value


def _as(kind: type | tuple[type, ...], value: Any) -> Any:
    """The value as this type, if it is that written another way. Otherwise it is left as it is."""
    meant = value
    if isinstance(value, str) and kind is not str:
        with suppress(orjson.JSONDecodeError):
            meant = orjson.loads(value.lower() if kind is bool else value)
    if kind is int and isinstance(meant, float) and meant.is_integer():
        meant = int(meant)
    return meant if isinstance(meant, kind) else value


def safe(settings: Json) -> Json:
    """The safe settings, under their neutral names."""
    flat, found = dict(_flat(settings)), Json()
    for path, (name, _) in _BY_PATH.items():
        if path in flat and _is_safe(path, flat[path]):
            found.setdefault(name, flat[path])
    return found


def returned(setup: Setup) -> Json:
    """By path, the fields that go back to the recorded model just as they are."""

    def goes(path: str, value: Any) -> bool:
        name = _BY_PATH.get(path, ("",))[0]
        if name in ("limit", "parallel", "tool_choice"):
            return isinstance(value, dict) and value.get("type") == "allowed_tools"
        if name and not setup.exact:  # A log may have its own words for a common setting.
            return name in ("temperature", "top_p", "thinking") and _is_safe(path, value)
        return path not in _TRANSPORT and may_return(path, value)

    given = _flat(setup.settings) if setup.settings.get("model") else ()
    return {path: value for path, value in given if goes(path, value)}


def may_return(name: str, value: Any) -> bool:
    """Whether a field that `vr` does not know may go back to the model that it was sent to."""
    return not (value is None or _WITHHELD.fullmatch(name))


def unreplayed(setup: Setup) -> list[str]:
    """The recorded fields that are never sent again."""
    sent = {*_TRANSPORT, *returned(setup)}
    given = (each for each in _flat(setup.settings) if each[1] not in (None, "", [], {}))
    return [path for path, value in given if path not in sent and not _is_safe(path, value)]


def _is_safe(path: str, value: Any) -> bool:
    name, kind = _BY_PATH.get(path, ("", ()))
    if not isinstance(value, kind):
        return False
    if name == "format" and isinstance(value, dict):
        return value.get("type") == "text" or _format(value, "chat", None) is not None
    return not (isinstance(value, dict) and value.get("type") == "allowed_tools")


def unportable(setup: Setup) -> list[str]:
    """The recorded fields that only some providers or models are sent."""
    found = safe(setup.settings)
    names = [name for name in found if name not in ("limit", "format", "tool_choice", "parallel")]
    names += ["JSON mode"] * (found.get("format", {}).get("type") == "json_object")
    return names + uncommon(setup)


def uncommon(setup: Setup) -> list[str]:
    """The fields that only the recorded model is sent."""
    return [path for path, value in returned(setup).items() if not _is_safe(path, value)]


def unsendable(setup: Setup, wire: Wire, model: str) -> list[str]:
    """The recorded settings that shape a reply, and that this model is not sent."""
    sendable = [*_written(wire), *_OWN_MODEL, "limit", "parallel"]
    own = is_own(setup, wire, model)
    sendable += (_BY_PATH[path][0] for path in returned(setup) if own and path in _BY_PATH)
    others = [] if own else [path for path in uncommon(setup) if path not in PREFILL]
    return [name for name in safe(setup.settings) if name not in sendable] + others


def tool_choice(settings: Json) -> tuple[str, str]:
    """`auto`, `none` or `required`, and the one tool that is required, if any."""
    choice = safe(settings).get("tool_choice", "auto")
    if isinstance(choice, dict):
        named = choice.get("function", choice)
        name = named.get("name", named.get("toolName")) if isinstance(named, dict) else None
        if isinstance(name, str):
            return "required", name
        choice = choice.get("type")
    if choice in ("required", "any"):
        return "required", ""
    return "none" if choice == "none" else "auto", ""


def limit(setup: Setup, model: str, ceiling: int) -> int:
    """The recorded limit on a reply. A stand-in may need more room, to reason in."""
    recorded: int = safe(setup.settings).get("limit", 0)
    return recorded if _same_model(setup, model) and 16 <= recorded < ceiling else ceiling


def tool_fields(tool: Tool, setup: Setup, wire: Wire, model: str) -> Json:
    """A tool's further fields. OpenAI and Anthropic each have their own rules for `strict`."""
    if is_own(setup, wire, model) and setup.exact:
        # A provider's own search for deferred tools is not replayed, so they must be in view.
        deferred = () if setup.settings.get("tools") else ("defer_loading",)
        return {
            name: value
            for name, value in tool.extra.items()
            if name not in ("type", "format", "namespace")
            and (name in deferred or may_return(name, value))
        }
    same_rules = setup.wire and (setup.wire == "anthropic") == (wire == "anthropic")
    strict = tool.extra.get("strict")
    if same_rules and isinstance(strict, bool):
        return {"strict": strict}
    # On Responses strict mode is the default, and it makes every parameter required.
    return {"strict": False} if wire == "responses" != setup.wire else {}


def message_fields(message: Message, setup: Setup) -> Json:
    """A message's further fields, for the recorded model. A log adds many that were never sent."""
    return {
        name: value
        for name, value in message.extra.items()
        if name == "prefix" or (setup.exact and name not in _OF_REPLIES and may_return(name, value))
    }


def replayed(setup: Setup, wire: Wire, model: str) -> Json:
    """The fields to add to a request's body."""
    found = safe(setup.settings)
    own = is_own(setup, wire, model)
    if own and setup.exact:
        found = {name: found[name] for name in ("tool_choice", "parallel") if name in found}
    elif not _same_model(setup, model):
        found = {name: value for name, value in found.items() if name not in _OWN_MODEL}
    if isinstance(found.get("stop"), str):
        found["stop"] = [found["stop"]]
    found["format"] = _format(found.get("format", {}), wire, setup.wire)
    found["tool_choice"] = _choice(setup, wire, found)
    if not setup.tools:
        found.pop("parallel", None)
    paths = {path: found.get(name) for name, path in _written(wire).items()}
    fields: Json = {}
    for path, value in (paths | (returned(setup) if own else {})).items():
        if value not in (None, [], {}):
            group, _, key = path.partition(".")
            grouped = key and group in _GROUPS
            (fields.setdefault(group, {}) if grouped else fields)[key if grouped else path] = value
    if setup.tools and setup.tools_off:
        fields["tool_choice"] = found["tool_choice"]
    return fields


def is_own(setup: Setup, wire: Wire, model: str) -> bool:
    """Whether a request is going back to the model that it was recorded with, in that format."""
    return setup.wire == wire and _same_model(setup, model)


def _same_model(setup: Setup, model: str) -> bool:
    return setup.settings.get("model") == model


def thinking_budget(setup: Setup) -> int:
    """The tokens that the recorded request set aside for thinking."""
    budget = safe(setup.settings).get("thinking", {}).get("budget_tokens")
    return budget if type(budget) is int and 0 < budget < 10**7 else 0


def _choice(setup: Setup, wire: Wire, found: Json) -> Json | str | None:
    if not setup.tools:
        return None
    if setup.tools_off:
        return {"type": "none"} if wire == "anthropic" else "none"
    mode, name = tool_choice(setup.settings)
    if (name := name and legal_name(name)) and name not in (tool.name for tool in setup.tools):
        mode, name = "auto", ""  # `--replan` took that tool away
    if wire == "anthropic":
        given = found.get("tool_choice")
        serial = isinstance(given, dict) and given.get("disable_parallel_tool_use")
        choice: Json = {"type": "tool", "name": name} if name else {}
        choice = choice or ({"type": "any"} if mode == "required" else {})
        if serial or found.get("parallel") is False:
            return {"type": "auto"} | choice | {"disable_parallel_tool_use": True}
        return choice
    if name:
        named = {"name": name}
        return {"type": "function"} | (named if wire == "responses" else {"function": named})
    return "required" if mode == "required" else None


def _format(given: Json, wire: Wire, origin: Wire | None) -> Json | None:
    if given.get("type") == "json_object":
        return None if wire == "anthropic" else {"type": "json_object"}
    spec = given.get("json_schema", given)
    if not isinstance(spec, dict) or not isinstance(schema := spec.get("schema"), dict):
        return None
    if wire == "anthropic":
        return {"type": "json_schema", "schema": schema if origin == wire else _closed(schema)}
    kept = {name: spec[name] for name in ("name", "description", "strict") if spec.get(name)}
    spec = {"name": "answer", "schema": schema, "strict": False} | kept
    return {"type": "json_schema"} | (spec if wire == "responses" else {"json_schema": spec})


def _closed(schema: Any) -> Any:
    """Anthropic wants every object closed, and takes no bounds on numbers or lengths."""
    if isinstance(schema, list):
        return [_closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {name: value for name, value in schema.items() if name not in _BOUNDS}
    for name, value in kept.items():
        if name in ("properties", "$defs", "definitions") and isinstance(value, dict):
            kept[name] = {key: _closed(each) for key, each in value.items()}
        elif name in ("items", "anyOf", "allOf"):
            kept[name] = _closed(value)
    return kept | {"additionalProperties": False} if kept.get("type") == "object" else kept
