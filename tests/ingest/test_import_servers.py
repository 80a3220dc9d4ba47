"""`vr import ADDRESS` against the real Phoenix and MLflow, which these tests start on loopback.

They are skipped unless TRACING_PYTHON is a Python that has `arize-phoenix` and `mlflow`.
"""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import pytest

import vrcli
from vrcli.errors import UsageError

PYTHON = os.environ.get("TRACING_PYTHON")
SERVERS = Path(__file__).parents[1] / "tracing_servers.py"
KEY = "a-key-for-this-test-0123456789-abcdef"
pytestmark = pytest.mark.skipif(not PYTHON, reason="TRACING_PYTHON is not set")


def until(ready, seconds=300):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if ready():
                return
        time.sleep(0.3)
    raise TimeoutError


@contextmanager
def started(tool, folder, health, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [PYTHON, SERVERS, tool, str(port), folder]
    server = subprocess.Popen(words, env=os.environ | variables, start_new_session=True)
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as web:
            until(lambda: server.poll() is not None or web.get(health).is_success)
            assert server.poll() is None
            yield web, f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def phoenix_span(n, said, reply):
    start = datetime.now(UTC) - timedelta(hours=n, minutes=30 - len(said))
    attributes = {"llm.model_name": "gpt-5", "llm.output_messages.0.message.content": reply}
    for at, text in enumerate(said):
        attributes[f"llm.input_messages.{at}.message.role"] = ("user", "assistant")[at % 2]
        attributes[f"llm.input_messages.{at}.message.content"] = text
    return {
        "name": "chat",
        "context": {"trace_id": f"{n + 1:032x}", "span_id": f"{n + 1:08x}{len(said):08x}"},
        "span_kind": "LLM",
        **dict.fromkeys(("start_time", "end_time"), start.isoformat()),
        "status_code": "OK",
        "attributes": attributes | {"tag.tags": ["prod"]},
    }


def test_phoenix(tmp_path, monkeypatch):
    auth = {"PHOENIX_ENABLE_AUTH": "true", "PHOENIX_SECRET": KEY[::-1], "PHOENIX_ADMIN_SECRET": KEY}
    with started("phoenix", tmp_path, "/healthz", **auth) as (web, url):
        web.headers["Authorization"] = f"Bearer {KEY}"

        def post(path, *rows):
            web.post(f"/v1/{path}", json={"data": rows}).raise_for_status()

        def push(*spans):
            post("projects/shop/spans", *spans)
            last = f"/v1/projects/shop/spans?span_id={spans[-1]['context']['span_id']}"
            until(lambda: "trace_id" in web.get(last).text)

        def note(kind, about, name, **result):
            row = {f"{kind}_id": about[f"{kind}_id"], "name": name, "annotator_kind": "HUMAN"}
            post(f"{kind}_annotations?sync=true", row | {"result": result})

        spans = [phoenix_span(n, [f"Fee {n}?"], f"It is {n}.") for n in range(1010)]
        push(*spans[:500])
        push(*spans[500:])
        ids = spans[0]["context"]
        note("span", ids, "helpful", score=0, label="no")
        project = f"{url}/projects/{web.get('/v1/projects/shop').json()['data']['id']}/spans"
        with pytest.raises(UsageError, match="Set PHOENIX_API_KEY"):
            vrcli.import_conversation(project)
        monkeypatch.setenv("PHOENIX_API_KEY", KEY)
        monkeypatch.setenv("PHOENIX_ENDPOINT", url)

        whole = vrcli.import_conversation(project, limit=1005)
        assert (len(whole.sessions), whole.answer) == (1005, "It is 0.")
        newest = whole.sessions[-1]
        assert (newest.scores, newest.tags) == ({"helpful": 0, "helpful.label": "no"}, ("prod",))
        assert len(vrcli.import_conversation(project, since="3h").sessions) == 3

        push(phoenix_span(0, ["Fee 0?", "It is 0.", "Sure?"], "Yes."))
        note("trace", ids, "tone", label="curt")
        by_span = f"{url}/redirects/spans/{ids['span_id']}"
        for address in (newest.link, f"{project}/{ids['trace_id']}", by_span):
            [again] = vrcli.import_conversation(address).sessions
            assert (again.session, again.turns, again.scores["tone"]) == (newest.session, 2, "curt")
        for address in (f"{url}/projects/none", f"{url}/redirects/traces/ff", f"{project}/ff"):
            with pytest.raises(UsageError, match="no such trace"):
                vrcli.import_conversation(address)


MLFLOW_APP = """
import mlflow, time
mlflow.set_experiment("shop")
for n in reversed(range(505)):
    begun = time.time_ns() - (2 * n + 1) * 1800 * 10**9
    span = mlflow.start_span_no_context(
        "chat", "CHAT_MODEL", tags={"env": "prod"}, start_time_ns=begun,
        inputs={"model": "gpt-5", "messages": [{"role": "user", "content": f"Fee {n}?"}]},
    )
    span.end(outputs={"choices": [{"message": {"role": "assistant", "content": str(n)}}]})
mlflow.flush_trace_async_logging()
wrong = mlflow.log_feedback(trace_id=span.trace_id, name="helpful", value=True)
mlflow.override_feedback(trace_id=span.trace_id, assessment_id=wrong.assessment_id, value=False)
open("trace.json", "w").write(mlflow.get_trace(span.trace_id).to_json())
"""


def test_mlflow(tmp_path):
    with started("mlflow", tmp_path, "/health") as (web, url):
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
        variables = os.environ | quiet | {"MLFLOW_TRACKING_URI": url}
        subprocess.run([PYTHON, "-c", MLFLOW_APP], env=variables, check=True)
        project = f"{url}/#/experiments/1/traces"

        whole = vrcli.import_conversation(project)
        newest = whole.sessions[-1]
        assert (len(whole.sessions), whole.answer) == (505, "0")
        assert (newest.scores, newest.tags) == ({"helpful": 0}, ("env:prod",))
        assert len(vrcli.import_conversation(project, since="3h").sessions) == 3
        assert vrcli.import_conversation("trace.json").session == newest.session

        trace = json.loads(Path("trace.json").read_text())["info"]["trace_id"]
        score = {"assessment_name": "tone", "feedback": {"value": "curt"}, "trace_id": trace}
        score["source"] = {"source_type": "HUMAN", "source_id": "a"}
        path = f"/api/3.0/mlflow/traces/{trace}/assessments"
        web.post(path, json={"assessment": score}).raise_for_status()
        [again] = vrcli.import_conversation(newest.link).sessions
        assert (again.session, again.scores) == (newest.session, {"helpful": 0, "tone": "curt"})
        for address in (f"{url}/#/experiments/9", f"{project}/tr-none"):
            with pytest.raises(UsageError, match=r"no (such )?trace"):
                vrcli.import_conversation(address)
