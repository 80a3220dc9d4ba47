"""Langfuse's traces and observations, from its UI, its API or its exports."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.formats.tracing import payloads
from vrcli.ingest.formats.tracing.spans import Kind, Span
from vrcli.ingest.parsing import Records, at, embedded, first, json_in, listed, word
from vrcli.ingest.steps import Score, Step, moment
from vrcli.models.wire.common import Json

_TYPES = (
    *("GENERATION", "AGENT", "TOOL", "RETRIEVER"),
    *("SPAN", "EVENT", "CHAIN", "EMBEDDING", "EVALUATOR", "GUARDRAIL"),
)
_UNSET = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
"""What its OpenAI wrapper logs for a parameter that was not sent. The limit's is infinity."""
_ADVICE = "Export the observations with their input and output"


def recognises(record: Any) -> bool:
    """Whether this is an observation, or a trace or a page that lists some."""
    return any(_is_observation(each) for _, each in _entries(record, ""))


def steps(records: Records) -> Iterator[Step]:
    """The model calls among the observations."""
    found: dict[tuple[str, str], Json] = {}
    scores: dict[str, dict[object, Score]] = defaultdict(dict)
    tags: dict[str, list[Any]] = defaultdict(list)
    for trace, each in (entry for _, record in records for entry in _entries(record, "")):
        # A download lists each observation twice, once without its input and output.
        if _is_observation(each):
            key = (trace, word(each, "id") or str(len(found)))
            found[key] = found.get(key, {}) | {k: v for k, v in each.items() if v not in (None, {})}
        scores[trace] |= _scores(each)
        tags[trace] += listed(embedded(first(each, "tags", "traceTags")))
    spans = []
    for (trace, span_id), observation in found.items():
        with at(f"observation {span_id[:40]}"):
            spans.append(span := _span(observation, span_id, trace))
        span.scores, span.tags = list(scores.pop(trace, {}).values()), tags.pop(trace, [])
    return payloads.steps_of(spans, _ADVICE)


def _entries(value: Any, trace: str) -> Iterator[tuple[str, Json]]:
    """Each observation, and each record that holds some, with the id of its trace."""
    if isinstance(value, list):
        for each in value:
            yield from _entries(each, trace)
    elif _is_observation(value):
        yield word(value, "traceId", "trace_id") or trace, value
    elif isinstance(value, dict):
        trace = word(value, "trace/id", "id") or trace
        yield trace, value
        for key in ("trace", "observations", "data"):
            yield from _entries(value.get(key), trace)


def _is_observation(value: Any) -> bool:
    return bool(first(value, "startTime", "start_time")) and _kind(value) is not None


def _scores(record: Json) -> Iterator[tuple[object, Score]]:
    """Each by its id. Older APIs give a label as `stringValue`, beside a number for it."""
    for each in first(record, "scores", kind=list) or []:
        kind = word(each, "dataType", "data_type")
        label = kind != "BOOLEAN" and word(each, "stringValue", "string_value")
        span = word(each, "observationId", "observation_id", "subject/id")
        if (name := word(each, "name")) and kind != "CORRECTION":
            yield word(each, "id") or id(each), Score(name, label or each.get("value"), span)


def _kind(observation: Json) -> Kind | None:
    """A type that is new, or misspelt, is still a model call if it names a model."""
    if (given := word(observation, "type").strip().upper()) in _TYPES:
        return payloads.KINDS.get(given, "")
    return "call" if all(map(observation.get, ("type", "traceId", "model"))) else None


def _span(observation: Json, span_id: str, trace: str) -> Span:
    metadata = embedded(observation.get("metadata"))
    attributes = embedded(first(metadata, "attributes")) or {}
    # Version 4 gives each attribute a key of its own in the metadata.
    attributes = (attributes if isinstance(attributes, dict) else {}) | {
        key.removeprefix("attributes."): value
        for key, value in (metadata.items() if isinstance(metadata, dict) else ())
        if key.startswith("attributes.")
    }
    settings: Json = {}
    # Where there are OpenTelemetry's attributes, the parameters are only Langfuse's copy of them.
    if not attributes.get("gen_ai.request.model"):
        given = embedded(first(observation, "modelParameters", "model_parameters")) or {}
        settings = {name: json_in(value) for name, value in given.items()}
        if settings.keys() >= _UNSET.keys():
            settings = {k: v for k, v in settings.items() if v not in (_UNSET.get(k), "inf")}
        settings["model"] = word(observation, "model", "providedModelName", "provided_model_name")
    if tools := embedded(first(metadata, "tools")):
        settings["tools"] = tools
    usage = embedded(first(observation, "usageDetails", "usage_details", "usage"))
    counted = {"input_tokens": first(usage, "input"), "output_tokens": first(usage, "output")}
    failure = word(observation, "statusMessage", "status_message") or "It failed."
    return Span(
        id=span_id,
        trace=trace,
        name=word(observation, "name"),
        parent=word(observation, "parentObservationId", "parent_observation_id"),
        start=moment(first(observation, "startTime", "start_time")) or 0,
        end=moment(first(observation, "endTime", "end_time")) or 0,
        kind=_kind(observation) or "",
        input=observation.get("input"),
        output=observation.get("output"),
        settings=settings,
        facts={"usage": counted},
        attributes=attributes,
        error=failure * (observation.get("level") == "ERROR"),
    )
