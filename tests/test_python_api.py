"""The surface under `vrcli`, and what it costs to import."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import vrcli
from scenarios import HIKE

HEAVY = {"anthropic", "openai", "mcp", "httpx2", "jinja2", "genai_prices", "numpy"}


def test_type_checkers_and_programs_see_the_same_names():
    tree = ast.parse(Path(vrcli.api.__file__).read_text())
    typed = {
        (alias.asname, node.module)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("vrcli")
        for alias in node.names
        if alias.asname
    }
    assert typed == {(name, getattr(vrcli, name).__module__) for name in dir(vrcli)}
    with pytest.raises(AttributeError, match="no attribute 'asq'"):
        vrcli.asq  # noqa: B018


def test_a_result_remembers_its_folder_and_the_model_chosen_there(provider, tmp_path):
    answer = vrcli.ask("trip", HIKE, model="compatible:local", sessions=tmp_path / "own")
    what_if = vrcli.rerun(answer, without="weather")
    assert Path(vrcli.fork(what_if).path).parent == tmp_path / "own"
    assert not Path("sessions").exists()


def test_results_read_as_words_in_a_notebook(capsys):
    answer = vrcli.ask("trip", HIKE)
    what_if = vrcli.rerun(answer, without="weather")
    for result, words in [
        (answer, "GO. The weather"),
        (what_if, "Verdict: changed"),
        (vrcli.diff(what_if), "GO -> POSTPONE"),
        (vrcli.prove(answer), "weather decided this."),
    ]:
        shown = []
        result._repr_pretty_(SimpleNamespace(text=shown.append), False)
        vrcli.show(result)
        assert words in shown[0] and "Next:" not in shown[0]
        assert capsys.readouterr().out == f"{shown[0]}\n"


def test_offline_commands_import_no_sdk_and_nothing_else_heavy():
    commands = [["--help"], ["ask", "trip", HIKE], ["why"], ["sources"]]
    commands += [["rerun", "--without", "weather"], ["diff"], ["fork"]]
    script = f"""
import json, sys
from vrcli.cli.main import app
for words in {commands!r}:
    assert not app(words, standalone_mode=False)
print(json.dumps(sorted(sys.modules)), file=sys.stderr)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert HEAVY.intersection(json.loads(ran.stderr.splitlines()[-1])) == set()


def test_the_help_opens_with_the_main_job_and_lists_each_command_once(vr):
    listed = re.findall(r"^  ([a-z]+)  ", vr("--help").out, re.MULTILINE)
    modules = Path(vrcli.api.__file__).parent.glob("cli/*.py")
    commands = {each.stem.rstrip("_") for each in modules if "@app.c" in each.read_text("utf-8")}
    assert listed[:4] == ["import", "record", "why", "rerun"]
    assert sorted(listed) == sorted(commands - {"main"})
