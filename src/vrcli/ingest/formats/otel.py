"""OpenTelemetry spans, out of whichever envelope an exporter put them in."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.formats.tracing import conventions
from vrcli.ingest.formats.tracing.spans import Span, steps_of_spans
from vrcli.ingest.parsing import Records, Unrecognised, at, embedded, first, listed, word
from vrcli.ingest.steps import Score, Step, moment
from vrcli.models.wire.common import Json

_ENVELOPES = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans", "spans"),
    *("instrumentationLibrarySpans", "resourceLogs", "scopeLogs", "logRecords"),
    *("data", "trace", "traces", "result"),
)
_ABOUT_A_TRACE = {"annotations", "assessments", "info", "trace_info"}
_SPAN_ID = ("spanId", "span_id", "spanID", "context/span_id", "context.span_id", "id")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context/trace_id", "context.trace_id")
_PARENT = ("parentSpanId", "parent_span_id", "parent_id", "parent/span_id", "parentId")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_END = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_NO_CONTENT = (
    "Turn on your instrumentation's content capture "
    "(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT for the GenAI conventions)"
)
_NAMESPACES = ("gen_ai", "llm", "openinference", "ai", "input", "output", "tag")


def recognises(record: Any) -> bool:
    """Whether this is a span or a log record, or an envelope that holds one."""
    return next(unwrapped(record), None) is not None


def steps(records: Records) -> Iterator[Step]:
    """The model calls among the spans, in any of the conventions."""
    return steps_of_spans(spans_in(records), conventions.step_of, _NO_CONTENT)


def spans_in(records: Records) -> list[Span]:
    """Each span once, with the log records that belong to it as its events."""
    spans: dict[tuple[str, str], Span] = {}
    events: dict[tuple[str, str], list[tuple[str, Json]]] = defaultdict(list)
    envelopes: dict[str, tuple[tuple[str, str], Json]] = {}
    for place, record in records:
        with at(place):
            entries = list(unwrapped(record))
            for entry, envelope in entries:
                key = (word(entry, *_TRACE_ID), word(entry, *_SPAN_ID) or f"#{len(spans)}")
                if "body" in entry or "eventName" in entry:
                    events[key].append(_event(entry))
                else:
                    spans[key] = _span(entry, *key)
                    envelopes.setdefault(key[0], (key, envelope))
            if not entries and not (isinstance(record, dict) and record.keys() & _ENVELOPES):
                raise Unrecognised("it is not a span, as the others are")
    for (trace, span_id), own in events.items():
        spans.setdefault((trace, span_id), Span(span_id, trace)).events += own
    for span in spans.values():
        for name, fields in span.events:
            if name.startswith(("gen_ai.client.inference", "gen_ai.content.")):
                span.attributes |= fields
            elif name == "gen_ai.evaluation.result":
                about = word(fields, "gen_ai.evaluation.name")
                given = (v for k, v in fields.items() if k.startswith("gen_ai.evaluation.score."))
                span.scores += (Score(about, value, span.id) for value in given)
        span.kind = conventions.kind_of(span)
        span.tags = listed(embedded(span.get("tag.tags", "langfuse.trace.tags")))[:]
    for key, envelope in envelopes.values():
        spans[key].scores += _annotations(envelope, "")
        spans[key].envelope = envelope
    return list(spans.values())


def unwrapped(value: Any, envelope: Json | None = None) -> Iterator[tuple[Json, Json]]:
    """The spans and log records in a value, each with the record of its trace if there is one."""
    if isinstance(value, list):
        for each in value:
            yield from unwrapped(each, envelope)
    elif isinstance(value, dict):
        has_attributes = "attributes" in value or "attributes.openinference.span.kind" in value
        has_id = word(value, *_SPAN_ID[:-1])
        if (has_attributes and (has_id or "name" in value)) or (
            has_id and "operationName" in value
        ):
            yield value, envelope or {}
        else:
            envelope = value if value.keys() & _ABOUT_A_TRACE else envelope
            for key in _ENVELOPES:
                if inner := value.get(key):
                    # A table of MLflow traces holds each as text.
                    yield from unwrapped(embedded(inner) if key == "trace" else inner, envelope)


def _annotations(record: Json, span: str) -> Iterator[Score]:
    """Phoenix's, each of which may have a score, a label or both."""
    for each in first(record, "annotations", kind=list) or []:
        for key in ("score", "label"):
            if (value := first(each, f"result/{key}", key)) is not None:
                yield Score(word(each, "name"), value, word(each, "span_id") or span)


def _span(record: Json, trace: str, span_id: str) -> Span:
    start = moment(first(record, *_START)) or 0
    lasted = (first(record, "duration", kind=(int, float)) or 0) / 1e6
    status = word(record, "status/code", "status/status_code", "status_code").upper()
    failed = status == "2" or status.endswith("ERROR")
    return Span(
        id=span_id,
        trace=trace,
        name=word(record, "name", "operationName"),
        parent=word(record, *_PARENT),
        start=start,
        end=moment(first(record, *_END)) or start + lasted,
        attributes=_attributes(record),
        events=[_event(each) for each in first(record, "events", "span_events", kind=list) or []],
        error=(word(record, "status/message", "status/description") or "It failed.") * failed,
        dropped=word(record, "droppedAttributesCount", "dropped_attributes_count") not in ("", "0"),
        scores=list(_annotations(record, span_id)),
    )


def _event(record: Json) -> tuple[str, Json]:
    fields = _attributes(record)
    body = embedded(_value(record.get("body")))
    name = word(record, "name", "eventName", "event_name") or word(fields, "event.name")
    return name, fields | (body if isinstance(body, dict) else {})


def _attributes(record: Json) -> Json:
    given = embedded(first(record, "attributes", "tags")) or {}
    if isinstance(given, list):
        return {each["key"]: _value(each.get("value")) for each in given}
    # Phoenix nests its attributes, or gives each a column.
    columns = {k.partition(".")[2]: v for k, v in record.items() if k.startswith("attributes.")}
    return dict(_dotted(given | columns, ""))


def _dotted(attributes: Json, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in attributes.items():
        if isinstance(value, dict) and (prefix or key in _NAMESPACES):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type. Some write the others as null."""
    if not isinstance(value, dict):
        return value
    if len(given := [each for each in value.items() if each[1] is not None]) != 1:
        return value if given else None
    [(kind, inner)] = given
    kind = kind.replace("_v", "V")
    if kind == "arrayValue":
        return [_value(each) for each in inner.get("values") or []]
    if kind == "kvlistValue":
        return {each["key"]: _value(each.get("value")) for each in inner.get("values") or []}
    if kind == "intValue":
        return int(inner)
    return inner if kind in ("stringValue", "boolValue", "doubleValue", "bytesValue") else value
