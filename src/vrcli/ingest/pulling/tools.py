"""Each tracing tool: its pages' addresses, and how to list and fetch its traces.

A trace is fetched in the form of that tool's exported files, so that one parser reads both.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from vrcli.errors import UsageError
from vrcli.ingest.formats import langfuse, langsmith, mlflow, otel
from vrcli.ingest.parsing import first, word, written
from vrcli.ingest.pulling.site import Access, NotThere, Site
from vrcli.models.wire.common import Json
from vrcli.urls import is_web_url
from vrcli.watcher import Watcher

_ID = r"\w[\w=%-]*"


class TracingTool(ABC):
    """A project in a tool, and perhaps one trace of it."""

    access: Access
    page: str
    """The end of the path of a project's or a trace's page."""
    trace_page: str
    """That of one trace, to be filled in."""
    selectors: tuple[str, ...] = ()
    """The query's fields that name a trace which is open beside the project's list."""
    format: ModuleType
    """The module that reads its files."""
    batch = 1
    """How many traces are fetched at once."""

    def __init__(self, web: str, parts: dict[str, str], watch: Watcher) -> None:
        self.web, self.parts = web, parts
        self.project, self.trace = parts.get("project", ""), parts.get("trace", "")
        headers = {"X-Tenant-Id": _safe(parts["tenant"])} if "tenant" in parts else {}
        self.site = Site(self.access, self.api(), watch, headers)

    def api(self) -> str:
        """Where its API is."""
        return self.web

    def named(self) -> str:
        """The id of the trace that the address names, if it names one."""
        return self.trace

    @abstractmethod
    def newest(self, since: datetime | None) -> Iterator[str]:
        """The ids of the project's traces, newest first. One may come more than once."""

    @abstractmethod
    def fetch(self, traces: list[str]) -> Iterator[Json]:
        """Each of these traces, with its feedback."""

    def link(self, trace: str) -> str:
        """The address of a trace's page."""
        parts = {name: _safe(part) for name, part in (self.parts | {"trace": trace}).items()}
        return self.web + self.trace_page.format_map(parts)


class Langfuse(TracingTool):
    """Langfuse, from version 4. A key is for one project."""

    access = Access(
        "Langfuse",
        ("LANGFUSE_BASE_URL", "LANGFUSE_HOST"),
        "https://cloud.langfuse.com",
        (("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"),),
        required=True,
    )
    page = rf"/project/(?P<project>{_ID})(/observations|/traces(/(?P<trace>[^/]+))?)?"
    trace_page = "/project/{project}/traces/{trace}"
    selectors = ("traceId", "peek")
    format, batch = langfuse, 50
    _CUT = 200
    """It cuts a value of metadata here, unless it is asked for that one by name."""

    def _observations(self, **query: Any) -> Iterator[Json]:
        for each in self.site.pages("/api/public/v2/observations", "data", query | {"limit": 1000}):
            if word(each, "projectId") not in ("", self.project):
                raise UsageError("LANGFUSE_PUBLIC_KEY is another project's. Set this one's keys.")
            yield each

    def newest(self, since: datetime | None) -> Iterator[str]:
        start = since and since.isoformat()
        calls = self._observations(fields="core", type="GENERATION", fromStartTime=start)
        return (each["traceId"] for each in calls)

    def fetch(self, traces: list[str]) -> Iterator[Json]:
        among = {"type": "stringOptions", "column": "traceId", "operator": "any of"}
        query = {
            "fields": "core,basic,io,model,usage,metadata,trace_context",
            "filter": written([among | {"value": traces}]),
        }
        rows = list(self._observations(**query))
        metadata = (p for row in rows for p in (first(row, "metadata", kind=dict) or {}).items())
        read = ((key, written(v)) for key, v in metadata if key.startswith(("tools", "attributes")))
        if cut := sorted({key for key, value in read if len(value) == self._CUT}):
            rows = list(self._observations(**query, expandMetadata=",".join(cut)))
        wanted = {"traceId": ",".join(traces), "fields": "subject", "limit": 100}
        scores = list(self.site.pages("/api/public/v3/scores", "data", wanted))
        for trace in traces:
            yield {
                "id": trace,
                "observations": [each for each in rows if each["traceId"] == trace],
                "scores": [s for s in scores if word(s, "subject/traceId", "subject/id") == trace],
            }


class LangSmith(TracingTool):
    """LangSmith, through its second API."""

    access = Access(
        "LangSmith",
        ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT"),
        "https://api.smith.langchain.com",
        (("LANGSMITH_API_KEY",), ("LANGCHAIN_API_KEY",)),
        header="X-API-Key",
        required=True,
    )
    page = rf"/o/(?P<tenant>{_ID})/projects/p/(?P<project>{_ID})(/r/(?P<trace>{_ID}))?"
    trace_page = "/o/{tenant}/projects/p/{project}/r/{trace}"
    selectors = ("peek", "peeked_trace")
    format = langsmith
    _FIELDS = (
        *("ID", "TRACE_ID", "PARENT_RUN_IDS", "NAME", "RUN_TYPE", "START_TIME", "END_TIME"),
        *("INPUTS", "OUTPUTS", "ERROR", "EXTRA", "METADATA", "PROMPT_TOKENS", "COMPLETION_TOKENS"),
        *("TAGS", "FEEDBACK_STATS"),
    )
    _REACH = timedelta(days=400)
    """A query may span 401 days, and by default spans one."""

    def api(self) -> str:
        return re.sub(r"^(https://(\w+\.)?)(?=smith\.langchain\.com$)", r"\1api.", self.web)

    def named(self) -> str:
        # An address names a run, which may be anywhere in its trace.
        path, query = f"/api/v2/runs/{_safe(self.trace)}", self._selecting("TRACE_ID")
        return self.trace and self.site.ask(path, query)["trace_id"]

    def _selecting(self, *fields: str) -> Json:
        return {"project_id": self.project, "selects": fields}

    def newest(self, since: datetime | None) -> Iterator[str]:
        earliest = datetime.now(UTC) - self._REACH
        query = {
            "project_ids": [self.project],
            "is_root": True,
            "min_start_time": max(since or earliest, earliest).isoformat(),
            "selects": ["TRACE_ID"],
            "page_size": 1000,
        }
        roots = self.site.pages("/api/v2/runs/query", "items", query, post=True)
        return (each["trace_id"] for each in roots)

    def fetch(self, traces: list[str]) -> Iterator[Json]:
        for trace in traces:
            path = f"/api/v2/traces/{_safe(trace)}/runs"
            yield {"runs": list(self.site.pages(path, "items", self._selecting(*self._FIELDS)))}


class Phoenix(TracingTool):
    """Arize Phoenix."""

    access = Access(
        "Phoenix",
        ("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL"),
        "http://localhost:6006",
        (("PHOENIX_API_KEY",),),
    )
    page = (
        rf"(/redirects)?/projects/(?P<project>\w[^/]*)(/(traces|spans)(/(?P<trace>{_ID}))?)?"
        rf"|/redirects/(?P<by>trace|span)s/(?P<id>{_ID})"
    )
    trace_page = "/redirects/traces/{trace}"
    format, batch = otel, 50

    def _rows(self, table: str, **query: Any) -> Iterator[Json]:
        path = f"/v1/projects/{_safe(self.project)}/{table}"
        return self.site.pages(path, "data", query | {"limit": 1000})

    def named(self) -> str:
        if self.project:
            return self.trace
        # Its short addresses name no project, and every query needs one.
        for project in self.site.pages("/v1/projects", "data", {}):
            self.project = project["id"]
            for span in self._rows("spans", **{f"{self.parts['by']}_id": self.parts["id"]}):
                return word(span, "context/trace_id")
        raise NotThere(f"{self.site.name} has no such trace. Check the address.")

    def newest(self, since: datetime | None) -> Iterator[str]:
        start = since and since.isoformat()
        traces = self._rows("traces", start_time=start, sort="start_time", order="desc")
        return (each["trace_id"] for each in traces)

    def fetch(self, traces: list[str]) -> Iterator[Json]:
        found: Json = {trace: {"spans": [], "annotations": []} for trace in traces}
        homes = {}
        for span in self._rows("spans/otlpv1", trace_id=traces):
            homes[span["span_id"]] = found[span["trace_id"]]
            homes[span["span_id"]]["spans"].append(span)
        spans = list(homes)
        for start in range(0, len(spans), 100):
            for each in self._rows("span_annotations", span_ids=spans[start : start + 100]):
                homes[each["span_id"]]["annotations"].append(each)
        for each in self._rows("trace_annotations", trace_ids=traces) if spans else ():
            found[each["trace_id"]]["annotations"].append(each)
        return iter(found.values())


class MLflow(TracingTool):
    """MLflow's own server, from version 3. Its projects are experiments."""

    access = Access(
        "MLflow",
        ("MLFLOW_TRACKING_URI",),
        "",
        (("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"), ("MLFLOW_TRACKING_TOKEN",)),
    )
    page = rf"/?#/experiments/(?P<project>\d+)(/overview[\w/-]*|/traces(/(?P<trace>{_ID}))?)?"
    trace_page = "/#/experiments/{project}/traces?selectedEvaluationId={trace}"
    selectors = ("selectedEvaluationId", "traceId")
    format = mlflow

    def __init__(self, web: str, parts: dict[str, str], watch: Watcher) -> None:
        super().__init__(web, parts, watch)
        self._listed: Json = {}

    def newest(self, since: datetime | None) -> Iterator[str]:
        place = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": self.project}}
        query = {
            "locations": [place],
            "filter": since and f"trace.timestamp_ms >= {since.timestamp() * 1000:.0f}",
            "order_by": ["timestamp_ms DESC"],
            "max_results": 500,
        }
        for info in self.site.pages("/api/3.0/mlflow/traces/search", "traces", query, post=True):
            self._listed[info["trace_id"]] = info
            yield info["trace_id"]

    def fetch(self, traces: list[str]) -> Iterator[Json]:
        for trace in traces:
            info = self._listed.pop(trace, None) or first(
                self.site.ask(f"/api/3.0/mlflow/traces/{_safe(trace)}", {}), "trace/trace_info"
            )
            # Unlike `traces/get`, this also finds the spans that are kept as artifacts.
            data = self.site.ask("/ajax-api/2.0/mlflow/get-trace-artifact", {"request_id": trace})
            yield {"info": info, "data": data}


def tool_at(address: str, watch: Watcher) -> TracingTool:
    """The tool whose page this is. Nothing is sent yet."""
    if not is_web_url(address) or not address.isprintable() or "@" in urlsplit(address).netloc:
        raise UsageError(
            "That address is not valid, or holds a password. Copy it from your browser, and put "
            "any key in the tool's own environment variable."
        )
    url = urlsplit(address)
    route, _, inner = url.fragment.partition("?")
    path = (f"{url.path}#{route}" if route.startswith("/") else url.path).rstrip("/")
    query = dict(parse_qsl(f"{url.query}&{inner}"))
    for tool in (MLflow, LangSmith, Langfuse, Phoenix):
        if found := re.search(f"(?:{tool.page})$", path):
            parts = {name: unquote(value) for name, value in found.groupdict().items() if value}
            parts.setdefault("trace", word(query, *tool.selectors))
            return tool(f"{url.scheme}://{url.netloc}{path[: found.start()]}", parts, watch)
    raise UsageError(
        "That is not the address of a trace or a project in Langfuse, Phoenix, MLflow or "
        "LangSmith. Open one there and copy its whole address, in quotes. To import a file that "
        "is on the web, download it first."
    )


def _safe(part: str) -> str:
    """An id as one segment of a path."""
    return quote(part, safe="").replace(".", "%2E")
