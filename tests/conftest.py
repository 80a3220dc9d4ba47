"""Every test runs in an empty folder and home, offline, with no key."""

import gc
import io
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from fake_provider import FakeProvider
from scenarios import hiker
from vrcli.cli.main import main

# As in the `vr` process. With the SDKs loaded, looking for garbage took a sixth of the time.
gc.set_threshold(100_000, 50, 100)
# NumPy's threads would fight the other workers for cores, which made one test take a minute.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

OWN_VARIABLES = (
    "VR_",
    "ANTHROPIC_",
    "OPENAI_",
    "AZURE_",
    "GEMINI_",
    "OPENROUTER_",
    "DEEPSEEK_",
    "GROQ_",
    "OLLAMA_",
    "SSL_CERT_",  # Loopback needs no certificates, and each client would load them all.
)
REFERENCE = Path(__file__).parents[2] / "shared" / "reference"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(OWN_VARIABLES):
            monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "VR_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("VR_OFFLINE", "1")
    monkeypatch.setenv("COLUMNS", "100")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def reference():
    """Other people's recordings, which are kept outside the repository."""
    if not REFERENCE.is_dir():
        pytest.skip("no ../shared/reference beside this checkout")
    return REFERENCE


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@pytest.fixture
def vr(monkeypatch, capsys):
    """Run a command through the real entry point, in this process."""

    def run(*words, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["vr", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        return Ran(end.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def impatient(monkeypatch):
    """A failure that would be retried for many seconds is given up within a fraction of one."""
    monkeypatch.setattr("vrcli.models.budget.FIRST_BACK_OFF", 0.01)
    monkeypatch.setattr("vrcli.models.caller.PATIENCE", {})
    monkeypatch.setattr("vrcli.models.caller.LEAST_PATIENCE", 0.0005)


@pytest.fixture
def provider(monkeypatch):
    """A loopback model behind every provider. Set its `respond`; by default it advises hikes."""
    with FakeProvider(hiker) as fake:
        for name, value in fake.env().items():
            monkeypatch.setenv(name, value)
        yield fake
