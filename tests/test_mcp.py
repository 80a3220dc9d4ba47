"""MCP in both directions: a desk as the client, and `vr mcp` as the server."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters

import fake_mcp
import vrcli
from fake_provider import KEYS
from fake_services import CREDENTIALS, FakeServices
from own_desks import EXAMPLES, consult, desk, is_running, only, reader, source, write
from scenarios import VR
from vrcli.desks.sources.specs import SERVICES

FAKE = [sys.executable, "-S", fake_mcp.__file__, "log"]
FILESYSTEM = shutil.which("mcp-server-filesystem")


def tool(name, **keys):
    return source(name, **{"kind": "mcp", "command": FAKE, **keys})


def logged():
    return [line.split() for line in Path("log").read_text().splitlines()]


def test_a_turn_starts_one_server_and_a_rerun_starts_none(provider):
    provider.respond = reader("abab", {"text": "ab", "times": 9})
    path = desk(tool("echo", with_={"times": 2}), tool("items", tool="list"))
    answer = vrcli.ask(path, "Well?", model="compatible:local")

    echo, items = (each["function"] for each in provider.seen[0].body["tools"])
    assert (echo["description"], list(echo["parameters"]["properties"])) == ("Does echo.", ["text"])
    assert items["name"] == "items"
    assert [(each.id, each.provenance) for each in answer.sources] == [
        (name, "local") for name in ("echo", "items", "items[1]", "items[2]")
    ]
    assert (answer.sources[0].text, answer.fetches) == ("abab [source: live]", 2)
    before = logged()
    assert [line[0] for line in before] == ["start", "call", "call"]
    assert not is_running(before[0][1])

    assert vrcli.rerun(without="echo").verdict == "changed"
    assert vrcli.rerun(without="items", replan=True).verdict == "held"
    assert logged() == before


def test_declared_arguments_fill_the_tool_s_own():
    keys = {"arguments": {"x": "A name", "times": "How often"}, "with_": {"text": "docs/{x}"}}
    calls = [("echo", {"x": x, "times": "2", "text": "mine"}) for x in ("a", "../a")]
    fine, climbing = consult(desk(tool("echo", **keys)), *calls)
    assert fine.text.startswith("docs/adocs/a ")
    assert "leads out of its folder" in climbing.detail


def test_a_server_gets_no_provider_key_and_its_own_secret_is_not_kept(provider, monkeypatch):
    monkeypatch.setenv("MINE", "sesame")
    (found,) = consult(desk(tool("environment", env={"TOKEN": "${MINE}"})))
    seen = json.loads(found.text)
    assert (seen["TOKEN"], seen["VR_OFFLINE"]) == ("[redacted]", "1")
    assert provider.env().keys() & seen.keys() == {"OLLAMA_HOST"}


def test_a_server_that_fails_in_any_way_is_unavailable(capfd):
    dies = [sys.executable, "-S", write("dies.py", "raise SystemExit('no licence')")]
    path = desk(
        tool("fail"),
        tool("junk"),
        tool("ecko"),
        tool("echo", max_bytes=5),
        tool("crash", env={"ALONE": "1"}),
        tool("hang", env={"ALONE": "2"}, timeout=2),
        tool("dies", command=dies),
        tool("missing", command=["./missing"]),
    )
    found = consult(path)
    assert {each.provenance for each in found} == {"unavailable"}
    reasons = ["it broke", "fail", "'echo'", "max_bytes", "crash failed", "2 seconds", "no licence"]
    for each, why in zip(found, [*reasons, "could not be started"], strict=True):
        assert why in each.detail
    assert not any(is_running(pid) for kind, pid in logged() if kind == "start")
    assert "Traceback" not in capfd.readouterr().err


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        allowed = self.headers["Authorization"] == "Bearer sesame"
        body = json.dumps(fake_mcp.answer(message)).encode() if allowed and "id" in message else b""
        self.send_response(200 if body else 202 if allowed else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Keep the test output clean."""


def test_a_server_over_http_gets_its_header_and_a_proxy_does_not(monkeypatch):
    monkeypatch.setenv("MINE", "sesame")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, FakeServices() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        keys = {"kind": "mcp", "tool": "list", "url": f"http://127.0.0.1:{server.server_port}/mcp"}
        found = only(**keys, headers={"Authorization": "Bearer ${MINE}"})
        refused = only(**keys)
        server.shutdown()
    assert (found.items, found.provenance) == (("first", "second"), "live")
    assert (refused.provenance, "refused" in refused.detail) == ("unavailable", True)


@pytest.mark.skipif(not FILESYSTEM, reason="mcp-server-filesystem is not on the PATH")
def test_a_desk_runs_against_the_official_filesystem_server(provider):
    shutil.copytree(EXAMPLES / "returns", "returns")
    write("serve.sh", f'echo start >> log; exec "{FILESYSTEM}" "$@"')
    text = (EXAMPLES / "filesystem.toml").read_text()
    npx = '"npx", "-y", "@modelcontextprotocol/server-filesystem"'
    path = write("desk.toml", text.replace(npx, '"sh", "serve.sh"'))

    def clerk(seen):
        if seen.results:
            return "APPROVE" if "within 30 days" in seen.text else "DENY"
        pages = [("page", {"path": name}) for name in ("returns.md", "../orders.py")]
        return [("contents", {}), *pages]

    provider.respond = clerk
    answer = vrcli.ask(path, "May I?", model="anthropic")
    assert [each.provenance for each in answer.sources] == ["local", "local", "unavailable"]
    assert "delivery.md" in answer.sources[0].text
    what_if = vrcli.rerun(without="page")
    assert (what_if.verdict, what_if.fetches, logged()) == ("changed", 0, [["start"]])


def test_the_official_client_lists_and_calls_the_tools_of_vr_mcp():
    async def talk():
        server = StdioServerParameters(command=sys.executable, args=[*VR, "mcp", "--offline"])
        async with Client(server) as client:
            with pytest.raises(MCPError, match="Did you mean 'weather'"):
                await client.call_tool("wether", {})
            places = ["Mission Peak", "Half Dome", ["junk"]]
            calls = [await client.call_tool("weather", {"place": each}) for each in places]
            return (await client.list_tools()).tools, calls

    tools, (known, *others) = asyncio.run(talk())
    assert {each.name: tuple(each.input_schema["properties"]) for each in tools} == {
        name: arguments for name, (_, arguments) in SERVICES.items()
    }
    assert known.structured_content["provenance"] == "fallback"
    assert known.content[0].text.endswith("[source: fallback, stand-in data]")
    assert all(r.is_error and r.structured_content["provenance"] == "unavailable" for r in others)


def test_the_stock_desk_gives_the_same_sources_through_vr_mcp(provider, monkeypatch):
    with FakeServices() as server:
        for name, value in (server.env() | CREDENTIALS | {"VR_OFFLINE": "0"}).items():
            monkeypatch.setenv(name, value)
        server.reply("/submissions/", status=503)
        direct, relayed = (
            vrcli.ask(each, "Should I buy LNTW?")
            for each in ("stocks", EXAMPLES / "stocks-over-mcp.toml")
        )
        assert not any(key in str(server.requests) for key in KEYS.values())
    assert (relayed.sources, relayed.answer) == (direct.sources, direct.answer)
    assert [each.provenance for each in direct.sources] == ["live", "unavailable", *["live"] * 3]


@pytest.mark.skipif(os.name != "posix", reason="stops the server with a signal")
def test_vr_mcp_serves_http_on_loopback(vr):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Give another" in vr("mcp", "--port", port).err
    keys = {"kind": "mcp", "tool": "crowd", "url": f"http://127.0.0.1:{port}/mcp"}
    with subprocess.Popen([sys.executable, *VR, "mcp", "--port", str(port)]) as server:
        try:
            for _ in range(200):
                found = only({"place": "Half Dome"}, **keys)
                if "could not be reached" not in found.detail:
                    break
                time.sleep(0.1)
        finally:
            server.terminate()
    assert (found.provenance, server.returncode) == ("synthetic", 0)
