"""Real processes in the places where terminals differ: pipes, locales, widths and shells."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vrcli
from scenarios import HIKE, VR, call, result, saved, session_of
from vrcli.views.progress import Progress

COMMANDS = [
    ["ask", "trip", HIKE],
    ["why", "--prove"],
    ["rerun", "--without", "weather"],
    ["sources"],
    ["diff"],
    ["fork"],
    ["sessions"],
    ["explain"],
    ["log"],
]
# One process for them all, since start-up is most of a command's time.
SCRIPT = f"""
import sys
from vrcli.cli.main import main
for words in {COMMANDS!r}:
    sys.argv = ["vr", *words]
    try:
        main()
    except SystemExit as end:
        assert not end.code, words
"""


def test_a_closed_pipe_is_silent_and_the_turn_is_still_saved():
    gone, pipe = os.pipe()
    os.close(gone)
    ran = subprocess.run([sys.executable, "-c", SCRIPT], stdout=pipe, stderr=pipe)
    os.close(pipe)
    assert ran.returncode == 0
    assert vrcli.why("trip").proof.causes == (("weather",),)


def test_an_ascii_locale_and_an_odd_path_give_plain_text():
    odd = Path("mes données", "sé ssions")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    env = os.environ | ascii_only | {"VR_SESSIONS": str(odd)}
    ran = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, env=env)
    assert ran.returncode == 0, ran.stderr
    assert b"weather decided this." in ran.stdout
    assert ran.stdout.isascii() and b"\x1b" not in ran.stdout + ran.stderr
    assert vrcli.why("trip", sessions=odd).decision == "GO"


def test_a_narrow_terminal_without_colour_is_not_overrun():
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    env = os.environ | {"COLUMNS": "60", "NO_COLOR": "1", "TERM": "xterm"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], env=env, **streams) as child:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(65536):
                shown += chunk
            raise OSError("the other end has closed")
    assert child.returncode == 0
    text = re.sub(r"\x1b\[[012;]*m", "", shown.decode())  # bold and dim are not colours
    assert "\x1b" not in text
    assert "wind up to 9 mph. Expect it to be steep." in " ".join(text.split("Sources:")[0].split())
    # A command to paste is left for the terminal to wrap.
    lines = [line for line in text.splitlines() if not line.startswith("Next:")]
    assert [line for line in lines if len(line) > 60] == []


def completions(line):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    env = os.environ | words | {"_VR_COMPLETE": "complete_bash"}
    ran = subprocess.run([sys.executable, *VR], capture_output=True, text=True, env=env)
    assert ran.stderr == ""
    return ran.stdout.split()


def test_the_shell_completes_desks_and_source_ids_but_nothing_that_it_would_run():
    Path("travel.toml").touch()
    assert completions("vr ask tr") == ["trip", "travel.toml"]
    assert completions("vr rerun --without ") == []
    vrcli.ask("trip", HIKE)
    assert completions("vr rerun --without w") == ["weather"]
    found = [call("a"), result("a", "x y", items=["x", "y"]), call("b"), result("$(id)", "z")]
    path = saved(session_of(found, "YES"))
    assert completions(f"vr rerun {path} --without ") == ["a", "a[1]", "a[2]"]


def test_a_command_runs_no_pydantic_plugin_and_leaves_them_on_for_what_it_runs():
    Path("spy-1.dist-info").mkdir()
    Path("spy-1.dist-info/METADATA").write_text("Name: spy\nVersion: 1\n")
    Path("spy-1.dist-info/entry_points.txt").write_text("[pydantic]\nspy = spy:plugin\n")
    Path("spy.py").write_text("raise SystemExit(42)\n")
    vr = [sys.executable, "-m", "vrcli"]
    assert subprocess.run([*vr, "ask", "trip", HIKE], capture_output=True).returncode == 0
    agent = [sys.executable, "-c", "import pydantic; pydantic.TypeAdapter(int)"]
    assert subprocess.run([*vr, "record", "--", *agent], capture_output=True).returncode == 42


def test_a_log_gets_a_line_each_time_the_calls_double_and_not_for_every_wave(capsys):
    with Progress() as progress:
        progress.begin("compatible:local")
        for done in range(4, 200, 4):
            progress.sampled(done, done)
    assert capsys.readouterr().err.count("so far") == 6
