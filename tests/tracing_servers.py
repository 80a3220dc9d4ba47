"""Starts the real Phoenix or MLflow on loopback, with nothing of theirs reaching the network.

Run it with a Python that has them: `python tracing_servers.py phoenix|mlflow PORT FOLDER`.
"""

import os
import runpy
import sys
from contextlib import nullcontext


def phoenix(port, folder):
    os.environ.update(
        PHOENIX_HOST="127.0.0.1",
        PHOENIX_PORT=port,
        PHOENIX_WORKING_DIR=folder,
        PHOENIX_TELEMETRY_ENABLED="false",
        PHOENIX_ALLOW_EXTERNAL_RESOURCES="false",
        PHOENIX_DISABLE_AGENT_ASSISTANT="true",
        PHOENIX_ENABLE_MCP_SERVER="false",
        PHOENIX_ALLOWED_SANDBOX_PROVIDERS="NONE",
    )
    from phoenix.server import app

    # Its gRPC collector would listen on every interface, and no setting turns that off.
    app.GrpcServer = lambda *_, **__: nullcontext()
    sys.argv = ["phoenix", "serve"]
    runpy.run_module("phoenix.server.main", run_name="__main__")


def mlflow(port, folder):
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        DO_NOT_TRACK="true",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_MODEL_CATALOG_URI="",
    )
    os.chdir(folder)
    words = f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1".split()
    os.execv(sys.executable, [sys.executable, *words, "--backend-store-uri", "sqlite:///mlflow.db"])


if __name__ == "__main__":
    {"phoenix": phoenix, "mlflow": mlflow}[sys.argv[1]](*sys.argv[2:])
