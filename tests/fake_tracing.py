"""Langfuse and LangSmith on loopback, as their documentation describes them."""

import base64
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from fake_provider import FakeProvider, Raw

SECRET = "canary-7f3a9c1e5b2d8046"
BEGUN = datetime.now(UTC).replace(microsecond=0)


def call(trace, said, reply, days_ago=0.0, **fields):
    """One model call. `said` is the user's and the assistant's messages, in turn."""
    messages = [
        {"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)
    ]
    start = BEGUN - timedelta(days=days_ago, hours=1) + timedelta(seconds=len(said))
    own = {"id": f"{trace}-{len(said)}", "trace": trace, "start": start.isoformat()}
    return own | {"messages": messages, "reply": reply} | fields


class FakeTool(FakeProvider):
    """Serves `calls` and `scores`, unless `fault(seen)` gives another answer."""

    def __init__(self):
        super().__init__(None)
        self.calls, self.scores, self.fault = [], [], lambda seen: None

    def answer(self, seen):
        self.seen.append(seen)
        if fault := self.fault(seen):
            return fault
        if not self.allows(seen.headers):
            return Raw(401, body={"message": "Invalid credentials"})
        url = urlsplit(seen.path)
        body = self.serve(url.path, parse_qs(url.query), seen.body)
        return Raw(404, body={"detail": "Not found"}) if body is None else Raw(200, body=body)

    def newest(self):
        return sorted(self.calls, key=lambda each: each["start"], reverse=True)


def paged(rows, cursor):
    """An empty page, and then two rows at a time."""
    at = int(cursor or -2)
    return rows[max(at, 0) : at + 2], str(at + 2) if at + 2 < len(rows) else None


class FakeLangfuse(FakeTool):
    def env(self):
        keys = {"LANGFUSE_PUBLIC_KEY": "pk-1", "LANGFUSE_SECRET_KEY": SECRET}
        return {"LANGFUSE_BASE_URL": self.url, **keys}

    def address(self, trace=None):
        return f"{self.url}/project/p1/traces" + (f"/{trace}" if trace else "")

    def allows(self, headers):
        basic = base64.b64encode(f"pk-1:{SECRET}".encode()).decode()
        return headers.get("authorization") == f"Basic {basic}"

    def serve(self, path, query, _):
        query = {name: value for name, [value] in query.items()}
        if path == "/api/public/v2/observations" and int(query["limit"]) <= 1000:
            rows = [
                each for each in self.newest() if each["start"] >= query.get("fromStartTime", "")
            ]
            for wanted in json.loads(query.get("filter", "[]")):
                assert (wanted["column"], wanted["operator"]) == ("traceId", "any of")
                rows = [each for each in rows if each["trace"] in wanted["value"]]
            rows = [self._observation(each, query) for each in rows]
        elif path == "/api/public/v3/scores" and int(query["limit"]) <= 100:
            rows = [
                {"id": str(at), "name": name, "value": value}
                | (
                    {"subject": {"kind": "trace", "id": trace}}
                    if "subject" in query["fields"]
                    else {}
                )
                for at, (trace, name, value) in enumerate(self.scores)
                if trace in query["traceId"].split(",")
            ]
        else:
            return None
        data, cursor = paged(rows, query.get("cursor"))
        return {"data": data, "meta": {"cursor": cursor}}

    def _observation(self, call, query):
        whole = query.get("expandMetadata", "").split(",")
        metadata = {k: v if k in whole else v[:200] for k, v in call.get("metadata", {}).items()}
        groups = {
            "io": {"input": json.dumps(call["messages"]), "output": call["reply"]},
            "model": {"model": "gpt-5"},
            "metadata": {"metadata": metadata},
            "trace_context": {"tags": call.get("tags", [])},
        }
        row = {"id": call["id"], "traceId": call["trace"], "startTime": call["start"]}
        for group in query["fields"].split(","):
            row |= groups.get(group, {})
        return row | {"projectId": "p1", "type": "GENERATION"}


class FakeLangSmith(FakeTool):
    def env(self):
        return {"LANGSMITH_ENDPOINT": f"{self.url}/api/v1", "LANGSMITH_API_KEY": SECRET}

    def address(self, trace=None):
        return f"{self.url}/o/w1/projects/p/p1" + (f"/r/{trace}" if trace else "")

    def allows(self, headers):
        return (headers.get("x-api-key"), headers.get("x-tenant-id")) == (SECRET, "w1")

    def serve(self, path, query, body):
        runs, selects = self._runs(), body.get("selects") or query.get("selects", [])

        def selected(rows):
            return [{k: v for k, v in run.items() if k.upper() in ("ID", *selects)} for run in rows]

        if (body.get("project_ids") or query["project_id"]) != ["p1"]:
            return None
        match path.split("/")[1:]:
            case ["api", "v2", "runs", "query"]:
                since = body.get("min_start_time", (BEGUN - timedelta(days=1)).isoformat())
                assert BEGUN - datetime.fromisoformat(since) < timedelta(days=401)
                roots = (run for run in runs if not (body["is_root"] and run["parent_run_ids"]))
                rows = selected(run for run in roots if run["start_time"] >= since)
                items, cursor = paged(rows, body.get("cursor"))
                return {"items": items, "next_cursor": cursor}
            case ["api", "v2", "runs", wanted]:
                return next(iter(selected(run for run in runs if run["id"] == wanted)), None)
            case ["api", "v2", "traces", wanted, "runs"]:
                return {"items": selected(run for run in runs if run["trace_id"] == wanted)}

    def _runs(self):
        runs = {}
        for each in self.newest():
            trace = each["trace"]
            both = {"trace_id": trace, "start_time": each["start"]}
            stats = {
                name: {"avg": None, "values": {value: 1}}
                if isinstance(value, str)
                else {"avg": value}
                for scored, name, value in self.scores
                if scored == trace
            }
            root = {"id": trace, "run_type": "CHAIN", "parent_run_ids": [], "feedback_stats": stats}
            runs[trace] = both | root | {"tags": each.get("tags", [])}
            runs[each["id"]] = both | {
                "id": each["id"],
                "run_type": "LLM",
                "parent_run_ids": [trace],
                "inputs": {"messages": each["messages"]},
                "outputs": each["reply"] and {"role": "assistant", "content": each["reply"]},
                "metadata": {"ls_model_name": "gpt-5"},
                "tags": ["seq:step:2"],
            }
        return list(runs.values())
