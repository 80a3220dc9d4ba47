"""The docs' commands run, their links lead somewhere, and their generated pages are current."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from test_support import reading

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "sessions" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text("utf-8"), re.S | re.M)


def shop(seen):
    if "response_format" in seen.body:
        return reading(seen)
    return f"You have {45 if '45 days' in seen.text else 14} days to return a kettle."


@pytest.mark.skipif(not shutil.which("sh"), reason="no POSIX shell")
@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda p: str(p.relative_to(ROOT)))
def test_a_page_s_commands_run_in_order(page, request, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    if page.parent.name == "sessions":
        shutil.copytree(
            page.parent,
            "sessions",
            ignore=lambda _, names: [n for n in names if not n.startswith("example-")],
        )
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if page.name == "tutorial.md":
        request.getfixturevalue("provider").respond = shop
        monkeypatch.setenv("VR_MODEL", "compatible:local")
    shown = ""
    for kind, code in blocks(page):
        command = ["sh", "-ec", code] if kind == "sh" else [sys.executable, "-c", code]
        ran = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert ran.returncode == 0, f"{code}\n{ran.stdout}\n{ran.stderr}"
        shown += ran.stdout
    if page.name == "tutorial.md":
        promised = re.search(r"```text\n(.*?)```", page.read_text("utf-8"), re.S)[1]
        assert promised.strip() in shown and "Verdict: changed." in shown


def test_every_link_leads_to_a_file_and_heading():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                slugs = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, (page.name, path, anchor)


def test_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]().items():
        assert path.read_text("utf-8") == text, "run docs/generate.py"
