"""An MCP server written without the SDK, so that it starts at once and can misbehave.

Run as a program it speaks stdio, and appends each start and call to the file that it is given.
"""

import json
import os
import sys
import time

TOOLS = {
    "echo": {"text": {"type": "string"}, "times": {"type": "integer"}},
    "environment": {},
    "list": {},
    "fail": {},
    "hang": {},
    "crash": {},
    "junk": {},
    "erase": {},
}


def answer(message):
    method, params = message["method"], message.get("params", {})
    if method == "initialize":
        result = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "fake", "version": "1"},
        }
    elif method == "tools/list":
        schemas = {name: {"type": "object", "properties": each} for name, each in TOOLS.items()}
        tools = [{"name": n, "description": f"Does {n}.", "inputSchema": schemas[n]} for n in TOOLS]
        result = {"tools": tools}
    elif method == "tools/call":
        result = call(params["name"], params.get("arguments", {}))
    else:
        error = {"code": -32601, "message": "Method not found"}
        return {"jsonrpc": "2.0", "id": message["id"], "error": error}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def call(name, arguments):
    if name == "hang":
        time.sleep(60)
    if name == "crash":
        os._exit(3)
    if name == "junk":
        print("this is not JSON", flush=True)
        return {"content": 7}
    texts = {
        "echo": [arguments.get("text", "") * arguments.get("times", 1) + " [source: live]"],
        "environment": [json.dumps(dict(os.environ))],
        "list": ["first", "second"],
    }.get(name, ["it broke"])
    return {"content": [{"type": "text", "text": t} for t in texts], "isError": name == "fail"}


if __name__ == "__main__":
    with open(sys.argv[1], "a", buffering=1) as log:  # noqa: PTH123
        print("start", os.getpid(), file=log)
        for message in map(json.loads, sys.stdin):
            if message["method"] == "tools/call":
                print("call", message["params"]["name"], file=log)
            if "id" in message:
                print(json.dumps(answer(message)), flush=True)
