"""OpenTelemetry spans, out of whichever envelope an exporter put them in."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.formats.tracing import conventions
from vrcli.ingest.formats.tracing.spans import Span, steps_of_spans
from vrcli.ingest.parsing import Records, Unrecognised, at, embedded, first, word
from vrcli.ingest.steps import Step, moment
from vrcli.models.wire.common import Json

_ENVELOPES = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans", "spans"),
    *("instrumentationLibrarySpans", "resourceLogs", "scopeLogs", "logRecords"),
    *("data", "trace", "traces", "result"),
)
_SPAN_ID = ("spanId", "span_id", "spanID", "context/span_id", "context.span_id", "id")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context/trace_id", "context.trace_id")
_PARENT = ("parentSpanId", "parent_span_id", "parent_id", "parent/span_id", "parentId")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_END = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_NO_CONTENT = (
    "Turn on your instrumentation's content capture "
    "(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT for the GenAI conventions)"
)
_NAMESPACES = ("gen_ai", "llm", "openinference", "ai")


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
    for place, record in records:
        with at(place):
            entries = list(unwrapped(record))
            for entry in entries:
                key = (word(entry, *_TRACE_ID), word(entry, *_SPAN_ID) or f"#{len(spans)}")
                if "body" in entry or "eventName" in entry:
                    events[key].append(_event(entry))
                else:
                    spans[key] = _span(entry, *key)
            if not entries and not (isinstance(record, dict) and record.keys() & _ENVELOPES):
                raise Unrecognised("it is not a span, as the others are")
    for (trace, span_id), own in events.items():
        spans.setdefault((trace, span_id), Span(span_id, trace)).events += own
    for span in spans.values():
        for name, fields in span.events:
            if name.startswith(("gen_ai.client.inference", "gen_ai.content.")):
                span.attributes |= fields
        span.kind = conventions.kind_of(span)
    return list(spans.values())


def unwrapped(value: Any) -> Iterator[Json]:
    """The spans and log records in a value, as they were written."""
    if isinstance(value, list):
        for each in value:
            yield from unwrapped(each)
    elif isinstance(value, dict):
        has_attributes = "attributes" in value or "attributes.openinference.span.kind" in value
        has_id = word(value, *_SPAN_ID[:-1])
        if (has_attributes and (has_id or "name" in value)) or (
            has_id and "operationName" in value
        ):
            yield value
        else:
            for key in _ENVELOPES:
                if inner := value.get(key):
                    # A table of MLflow traces holds each as text.
                    yield from unwrapped(embedded(inner) if key == "trace" else inner)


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
        if isinstance(value, dict) and (prefix or key in (*_NAMESPACES, "input", "output")):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type. Some write the others as null."""
    given = (
        [each for each in value.items() if each[1] is not None] if isinstance(value, dict) else []
    )
    if len(given) != 1:
        return None if isinstance(value, dict) and not given else value
    [(kind, inner)] = given
    kind = kind.replace("_v", "V")
    if kind == "arrayValue":
        return [_value(each) for each in inner.get("values") or []]
    if kind == "kvlistValue":
        return {each["key"]: _value(each.get("value")) for each in inner.get("values") or []}
    if kind == "intValue":
        return int(inner)
    return inner if kind in ("stringValue", "boolValue", "doubleValue", "bytesValue") else value
