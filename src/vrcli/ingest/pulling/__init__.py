"""`import ADDRESS`: the traces at a page of Langfuse, Phoenix, MLflow or LangSmith."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from vrcli.errors import UsageError, VrError
from vrcli.ingest import MAX_CONVERSATIONS, sessions_of
from vrcli.ingest.building import ImportOptions
from vrcli.ingest.parsing import Unreadable, Unrecognised, at, shallow, why_unreadable
from vrcli.ingest.pulling.site import NotThere
from vrcli.ingest.pulling.tools import TracingTool, tool_at
from vrcli.ingest.steps import Step
from vrcli.models.wire.common import Json
from vrcli.records import replace
from vrcli.session.schema import Session
from vrcli.watcher import Watcher

LIMIT = 1000
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass
class Pulled:
    """What a pull got, even if it did not finish."""

    sessions: list[tuple[str, Session]] = field(default_factory=list)
    """Each with a name for it, the newest last."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By its link, why a trace could not be read."""
    notes: list[str] = field(default_factory=list)
    failure: VrError | None = None


def pull(
    address: str,
    since: str | datetime | None,
    limit: int | None,
    options: ImportOptions,
    watch: Watcher,
) -> Pulled:
    """The trace at an address, or a project's newest. Raises a `VrError` if it got none."""
    start = None if since is None else _moment(since)
    if limit is not None and not 0 < limit <= MAX_CONVERSATIONS:
        raise UsageError(f"--limit is a number of traces, from 1 to {MAX_CONVERSATIONS:,}.")
    tool, pulled = tool_at(address, watch), Pulled()
    read: list[list[Step]] = []
    names: dict[str | None, str] = {}
    try:
        with tool.site.client, at(""):
            traces = _chosen(tool, start, limit, pulled)
            watch.pulled(0, len(traces))
            for done, (trace, record) in enumerate(_fetched(tool, traces), 1):
                link = tool.link(trace)
                names[link] = f"{tool.access.tool.lower()}-{trace.removeprefix('tr-')[:8]}"
                try:
                    read.append(_steps(tool, record, link))
                except (Unreadable, RecursionError) as error:
                    pulled.skipped[link] = f"{link}: {why_unreadable(error)}."
                watch.pulled(done, len(traces))
    except Unrecognised:
        pulled.failure = tool.site.broken("a page in a form that vr does not know")
    except VrError as error:
        pulled.failure = error
    if not read:
        why = "".join([*pulled.skipped.values()][:1])
        raise pulled.failure or UsageError(f"Nothing was imported from {why}")
    steps = (step for each in reversed(read) for step in each)
    sessions = sessions_of(steps, tool.site.name, replace(options, redactor=tool.site.redact))
    pulled.sessions = [(names[each.link], each) for each in sessions]
    return pulled


def _chosen(
    tool: TracingTool, since: datetime | None, limit: int | None, pulled: Pulled
) -> list[str]:
    if trace := tool.named():
        if since or limit:
            raise UsageError(
                "That address names one trace. Drop --since and --limit, or close the trace and "
                "copy its project's address."
            )
        return [trace]
    traces: dict[str, None] = {}
    for trace in tool.newest(since):
        if trace not in traces and len(traces) == (limit or LIMIT):
            pulled.notes.append(f"The project has more traces than --limit {len(traces)} takes.")
            break
        traces[trace] = None
    if not traces:
        advice = "Give an earlier --since." if since else "Check the address."
        raise UsageError(f"{tool.site.name} lists no trace for that project. {advice}")
    return list(traces)


def _fetched(tool: TracingTool, traces: list[str]) -> Iterator[tuple[str, Json]]:
    for start in range(0, len(traces), tool.batch):
        batch = traces[start : start + tool.batch]
        try:
            yield from zip(batch, tool.fetch(batch), strict=True)
        except NotThere:
            if len(batch) > 1 or len(traces) == 1:
                raise
            yield batch[0], {}  # It was removed since it was listed, or has only just begun.


def _steps(tool: TracingTool, record: Json, link: str) -> list[Step]:
    with at(""):
        if not tool.format.recognises(record):
            raise Unreadable("there is no such trace, or it is still empty. Check the address")
        steps: list[Step] = list(tool.format.steps([("", record)]))
    if not any(step.reply for step in steps):
        raise Unreadable("no model has answered in it. If it is still running, import it later")
    for step in steps:
        said = [*step.messages, *([step.reply.message] if step.reply else [])]
        shallow([step.setup.plain(), *(each.plain() for each in said)])
        step.link = link
    return steps


def _moment(since: str | datetime) -> datetime:
    try:
        if isinstance(since, str):
            if ago := re.fullmatch(r"(\d+) ?([mhdw])", since.strip().lower()):
                return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
            since = datetime.fromisoformat(since.strip())
        return since.replace(tzinfo=since.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            "--since takes an age, such as 30m, 24h, 7d or 2w, or a UTC time, such as 2027-01-31 "
            "or 2027-01-31T09:00."
        ) from None
