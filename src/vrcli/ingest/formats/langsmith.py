"""LangSmith's runs: a list, a tree, or a batch as its SDK sends one."""

from collections.abc import Iterator
from typing import Any

from vrcli.ingest.formats.tracing import payloads
from vrcli.ingest.formats.tracing.spans import Span
from vrcli.ingest.parsing import Records, at, embedded, first, listed, rest, word
from vrcli.ingest.steps import Score, Step, moment
from vrcli.models.wire.common import Json

_OWN_TAGS = ("seq:step:", "graph:step:", "map:key:", "langsmith:")
"""LangChain puts these on its inner runs."""
_ADVICE = "Export the whole trace, with its child runs and their inputs and outputs"


def recognises(record: Any) -> bool:
    """Whether this is a run, or lists some."""
    return any("run_type" in run for run in _runs(record, ""))


def steps(records: Records) -> Iterator[Step]:
    """The model calls among the runs."""
    runs: dict[str, Json] = {}
    for _, record in records:
        # A batch posts a run as it starts, and patches in its outputs.
        for run in _runs(record, ""):
            key = word(run, "id") or str(len(runs))
            runs[key] = runs.get(key, {}) | rest(run, {"child_runs"})
    spans = []
    for key, run in runs.items():
        with at(f"run {key[:40]}"):
            spans.append(_span(run, key))
    return payloads.steps_of(spans, _ADVICE)


def _runs(value: Any, root: str) -> Iterator[Json]:
    if not isinstance(value, dict):
        return
    if value.keys() & {"run_type", "dotted_order"} and value.keys() & {"id", "inputs"}:
        root = word(value, "trace_id") or root or word(value, "id")
        yield value | {"trace_id": root}
    for key in ("runs", "items", "post", "patch", "child_runs"):
        for each in listed(value.get(key)):
            yield from _runs(each, root)


def _span(run: Json, key: str) -> Span:
    extra = {"metadata": run.get("metadata")} | (embedded(run.get("extra")) or {})
    # The second API lists all a run's ancestors, from the root down.
    parent = word(run, "parent_run_id") or str(["", *listed(run.get("parent_run_ids"))][-1])
    model = word(extra, "metadata/ls_model_name", "invocation_params/model_name")
    return Span(
        id=key,
        trace=word(run, "trace_id"),
        name=word(run, "name"),
        parent=parent,
        start=moment(run.get("start_time")) or 0,
        end=moment(run.get("end_time")) or 0,
        kind=payloads.KINDS.get(word(run, "run_type").upper(), "" if parent else "agent"),
        input=run.get("inputs"),
        output=run.get("outputs"),
        settings=first(extra, "invocation_params", kind=dict) or {},
        attributes={
            "gen_ai.request.model": model,
            "gen_ai.provider.name": word(extra, "metadata/ls_provider"),
            "gen_ai.usage.input_tokens": run.get("prompt_tokens"),
            "gen_ai.usage.output_tokens": run.get("completion_tokens"),
        },
        error=word(run, "error"),
        scores=list(_scores(run, key)),
        tags=[tag for tag in listed(run.get("tags")) if not str(tag).startswith(_OWN_TAGS)],
    )


def _scores(run: Json, key: str) -> Iterator[Score]:
    for name, stats in (first(run, "feedback_stats", kind=dict) or {}).items():
        if (mean := first(stats, "avg")) is not None:
            yield Score(name, mean, key)
        if labels := first(stats, "values", kind=dict):
            yield Score(name, max(sorted(labels), key=labels.get), key)
