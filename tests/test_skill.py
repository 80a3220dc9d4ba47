"""The Agent Skill is valid, says only what `vr` does, and never replaces a user's edits."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args

import pytest
import typer
from pydantic import BaseModel

import vrcli
from vrcli import skill
from vrcli.cli.main import COMMANDS, app

SKILL = Path(skill.__file__).with_name("SKILL.md").read_text("utf-8")
BLOCKS = re.findall(r"^```sh\n(.*?)^```", SKILL, re.S | re.M)
LINES = [shlex.split(line, comments=True) for block in BLOCKS for line in block.splitlines()]
QUOTED = re.findall(r"`([^`\n]+)`", re.sub(r"```.*?```", "", SKILL, flags=re.S))
COPY = Path(".claude/skills/vr/SKILL.md")


def command(name):
    group = typer.main.get_command(app)
    return group.get_command(None, name)


def test_every_command_in_it_parses_and_gives_json():
    assert len(LINES) > 12
    for program, name, *words in LINES:
        assert (program, "--json" in words) == ("vr", True)
        command(name).make_context(name, words)


def test_every_command_and_flag_in_its_prose_exists():
    flags = {flag for name in COMMANDS for each in command(name).params for flag in each.opts}
    for words in (each.split() for each in QUOTED if each.startswith(("vr ", "-"))):
        own = command(words[1]) if words[0] == "vr" else None
        known = {flag for each in own.params for flag in each.opts} if own else flags
        assert {word for word in words if word.startswith("-")} <= known


def test_whatever_spends_is_shown_as_a_dry_run():
    spending = [w for w in LINES if w[1] in ("rerun", "scan") or {"--prove", "--record"} & {*w}]

    assert {words[1] for words in spending} == {"why", "rerun", "scan", "check"}
    assert all("--dry-run" in words for words in spending)


def test_every_field_and_value_that_it_names_is_in_a_result():
    known, pending = set(), [vrcli.Why, vrcli.WhatIf, vrcli.Estimate, vrcli.Scan, vrcli.Checked]
    while pending:
        kind = pending.pop()
        if isinstance(kind, type) and issubclass(kind, BaseModel) and kind not in known:
            known |= {kind, *kind.model_fields}
            pending += (field.annotation for field in kind.model_fields.values())
        known |= {kind} if isinstance(kind, str) else set()
        pending += get_args(kind)

    named = {name for each in QUOTED if re.fullmatch(r"[\w.]+", each) for name in each.split(".")}
    assert named - known == {"vr"}


def test_it_follows_the_specification_and_is_packaged(vr):
    vr("skill")

    front = dict(re.findall(r"^(\w+): ?(.*)", COPY.read_text().split("---\n")[1], re.M))
    assert front.keys() == {"name", "description", "compatibility", "metadata"}
    assert front["name"] == COPY.parent.name and 0 < len(front["description"]) <= 1024
    assert ": " not in "".join(front.values()) and SKILL.count("\n") < 500
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    assert project["tool"]["hatch"]["build"]["targets"]["wheel"] == {"packages": ["src/vrcli"]}


@pytest.mark.parametrize(
    ("change", "done"),
    [
        (lambda text: text, "current"),
        (lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"), "current"),
        (lambda text: skill._sealed("---\nname: vr\n---\nOlder.\n").encode(), "updated"),
        (lambda text: text + b"Ask Ada first.\n", "kept"),
        (lambda text: b"My own skill.", "kept"),
        (lambda text: text.decode().encode("utf-16"), "kept"),
    ],
)
def test_only_an_unedited_copy_is_replaced(vr, change, done):
    assert set(vr("skill", "--json").json["files"].values()) == {"written"}
    written = COPY.read_bytes()
    COPY.write_bytes(change(written))

    assert vr("skill", "--json").json["files"][str(COPY)] == done
    assert COPY.read_bytes() == (written if done == "updated" else change(written))


def test_a_folder_that_is_missing_or_blocked_is_an_error(vr):
    Path(".claude").write_text("")

    missing, blocked = vr("skill", "nowhere"), vr("skill")

    assert (missing.code, "no folder nowhere" in missing.err) == (2, True)
    assert (blocked.code, "Could not write" in blocked.err) == (5, True)
