"""MLflow's traces: OpenTelemetry spans whose attributes each hold JSON."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from vrcli.ingest.formats import otel
from vrcli.ingest.formats.tracing import conventions, payloads
from vrcli.ingest.formats.tracing.spans import Span
from vrcli.ingest.parsing import Records, first, json_in, word
from vrcli.ingest.steps import Score, Step
from vrcli.models.wire.common import Json

_ADVICE = "Turn on autologging for your model's library, as with mlflow.openai.autolog()"


def recognises(record: Any) -> bool:
    """Whether this holds a span with MLflow's own attributes."""
    span, _ = next(otel.unwrapped(record), (None, None))
    attributes = first(span, "attributes", kind=(dict, list)) or []
    names = (each if isinstance(each, str) else word(each, "key") for each in attributes)
    return any(name in ("mlflow.spanType", "mlflow.traceRequestId") for name in names)


def steps(records: Records) -> Iterator[Step]:
    """The model calls among the spans."""
    spans = [_decoded(span) for span in otel.spans_in(records)]
    return payloads.steps_of(spans, _ADVICE)


def _decoded(span: Span) -> Span:
    own = span.attributes = {name: json_in(value) for name, value in span.attributes.items()}
    span.input, span.output = own.get("mlflow.spanInputs"), own.get("mlflow.spanOutputs")
    if span.input is not None or span.output is not None:
        span.kind = payloads.KINDS.get(word(own, "mlflow.spanType"), "" if span.parent else "agent")
    else:
        span.kind = conventions.kind_of(span)
    span.settings = dict(first(own, "invocation_params", kind=dict) or {})
    if tools := own.get("mlflow.chat.tools"):
        span.settings["tools"] = tools
    if usage := own.get("mlflow.chat.tokenUsage"):
        span.facts = {"usage": usage}
    own.setdefault("gen_ai.request.model", own.get("mlflow.llm.model"))
    own.setdefault("gen_ai.provider.name", own.get("mlflow.llm.provider"))
    info = first(span.envelope, "info", "trace_info", kind=dict) or span.envelope
    span.scores += map(_score, filter(_is_feedback, first(info, "assessments", kind=list) or []))
    tags = first(info, "tags", kind=dict) or {}
    span.tags += (f"{key}:{value}" for key, value in tags.items() if not key.startswith("mlflow."))
    return span


def _is_feedback(assessment: Any) -> bool:
    """An expectation is no score, and one that has been overridden is not valid."""
    return first(assessment, "feedback/value") is not None and assessment.get("valid") is not False


def _score(assessment: Json) -> Score:
    span = word(assessment, "span_id")
    with suppress(ValueError):  # It is in hexadecimal here, and in base64 on the span.
        span = b64encode(bytes.fromhex(span)).decode()
    return Score(word(assessment, "assessment_name", "name"), assessment["feedback"]["value"], span)
