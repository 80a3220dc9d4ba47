"""Another program's request fields: the few that are safe to send again, in any wire format.

Anything else could fetch, store, bill elsewhere or tie samples together (`seed`), so it stays in
the recording, and `unreplayed` names it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from vrcli.models.wire.common import Json
from vrcli.session.messages import Setup, Tool, Wire

_NUMBER = (int, float)
_READ: dict[str, tuple[type | tuple[type, ...], tuple[str, ...]]] = {
    "temperature": (_NUMBER, ("temperature",)),
    "top_p": (_NUMBER, ("top_p",)),
    "frequency_penalty": (_NUMBER, ("frequency_penalty",)),
    "presence_penalty": (_NUMBER, ("presence_penalty",)),
    "stop": ((str, list), ("stop", "stop_sequences")),
    "limit": (int, ("max_completion_tokens", "max_output_tokens", "max_tokens")),
    "format": (dict, ("response_format", "text.format", "output_config.format", "output_format")),
    "tool_choice": ((str, dict), ("tool_choice", "function_call")),
    "parallel": (bool, ("parallel_tool_calls",)),
    "effort": (
        str,
        ("reasoning_effort", "reasoning.effort", "output_config.effort", "reasoning.level"),
    ),
    "verbosity": (str, ("verbosity", "text.verbosity")),
    "thinking": (dict, ("thinking",)),
}
"""Each safe setting, with its type and the names that the formats have for it."""
_WRITE: dict[Wire, dict[str, str]] = {
    "anthropic": {
        "stop": "stop_sequences",
        "format": "output_config.format",
        "effort": "output_config.effort",
        "thinking": "thinking",
        "tool_choice": "tool_choice",
    },
    "responses": {
        "temperature": "temperature",
        "top_p": "top_p",
        "format": "text.format",
        "effort": "reasoning.effort",
        "verbosity": "text.verbosity",
        "tool_choice": "tool_choice",
        "parallel": "parallel_tool_calls",
    },
    "chat": {
        "temperature": "temperature",
        "top_p": "top_p",
        "frequency_penalty": "frequency_penalty",
        "presence_penalty": "presence_penalty",
        "stop": "stop",
        "format": "response_format",
        "effort": "reasoning_effort",
        "verbosity": "verbosity",
        "tool_choice": "tool_choice",
        "parallel": "parallel_tool_calls",
    },
}
_OWN_MODEL = ("effort", "verbosity", "thinking")
"""Their values mean something only to the model that they were written for."""
_BY_PATH = {path: (name, kind) for name, (kind, paths) in _READ.items() for path in paths}
_GROUPS = ("text", "reasoning", "output_config")
_TRANSPORT = {"model", "stream", "stream_options"}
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


def _flat(settings: Json) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if name in _GROUPS and isinstance(value, dict):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        else:
            yield name, value


def typed(settings: Json) -> Json:
    """The settings with each safe one in its own type, where a log has 256 as "256" or 256.0."""
    found = {}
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
    flat = dict(_flat(settings))
    return {
        name: flat[path]
        for name, (_, paths) in _READ.items()
        for path in reversed(paths)
        if path in flat and _is_safe(path, flat[path])
    }


def unreplayed(settings: Json) -> list[str]:
    """The recorded fields that are never sent again."""
    given = (each for each in _flat(settings) if each[1] not in (None, "", [], {}))
    return [path for path, value in given if path not in _TRANSPORT and not _is_safe(path, value)]


def _is_safe(path: str, value: Any) -> bool:
    name, kind = _BY_PATH.get(path, ("", ()))
    if not isinstance(value, kind):
        return False
    if name == "format" and isinstance(value, dict):
        return value.get("type") == "text" or _format(value, "chat", None) is not None
    return not (isinstance(value, dict) and value.get("type") == "allowed_tools")


def unportable(settings: Json) -> list[str]:
    """The safe settings that only some providers or models take."""
    found = safe(settings)
    names = [name for name in found if name not in ("limit", "format", "tool_choice", "parallel")]
    return names + ["JSON mode"] * (found.get("format", {}).get("type") == "json_object")


def unsendable(setup: Setup, wire: Wire) -> list[str]:
    """The recorded settings that shape a reply, and that this wire format has no field for."""
    sendable = (*_WRITE[wire], *_OWN_MODEL, "limit", "parallel")
    return [name for name in safe(setup.settings) if name not in sendable]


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
    return recorded if _is_own(setup, model) and 16 <= recorded < ceiling else ceiling


def strictness(tool: Tool, setup: Setup, wire: Wire) -> Json:
    """OpenAI and Anthropic each have their own rules for what a strict schema may hold."""
    same_rules = setup.wire and (setup.wire == "anthropic") == (wire == "anthropic")
    strict = tool.extra.get("strict")
    if same_rules and isinstance(strict, bool):
        return {"strict": strict}
    # On Responses strict mode is the default, and it makes every parameter required.
    return {"strict": False} if wire == "responses" != setup.wire else {}


def replayed(setup: Setup, wire: Wire, model: str, max_tokens: int) -> Json:
    """The fields to add to a request's body."""
    found = safe(setup.settings)
    if not _is_own(setup, model):
        found = {name: value for name, value in found.items() if name not in _OWN_MODEL}
    if isinstance(found.get("stop"), str):
        found["stop"] = [found["stop"]]
    found["format"] = _format(found.get("format", {}), wire, setup.wire)
    found["thinking"] = _thinking(found.get("thinking", {}), max_tokens)
    found["tool_choice"] = _choice(setup, wire, found)
    if not setup.tools:
        found.pop("parallel", None)
    fields: Json = {}
    for name, path in _WRITE[wire].items():
        if found.get(name) not in (None, [], {}):
            group, _, key = path.rpartition(".")
            (fields.setdefault(group, {}) if group else fields)[key] = found[name]
    return fields


def _is_own(setup: Setup, model: str) -> bool:
    return setup.settings.get("model") == model


def _thinking(given: Json, max_tokens: int) -> Json:
    kept: Json = {name: given[name] for name in ("type", "budget_tokens") if name in given}
    if isinstance(budget := kept.get("budget_tokens"), int) and budget >= max_tokens:
        kept["budget_tokens"] = max_tokens * 2 // 3
    return kept


def _choice(setup: Setup, wire: Wire, found: Json) -> Json | str | None:
    if not setup.tools:
        return None
    if setup.tools_off:
        return {"type": "none"} if wire == "anthropic" else "none"
    mode, name = tool_choice(setup.settings)
    if name and name not in (tool.name for tool in setup.tools):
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
