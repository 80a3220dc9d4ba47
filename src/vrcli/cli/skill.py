"""`vr skill`."""

from pathlib import Path
from typing import Annotated

import typer

from vrcli.cli import common

app = typer.Typer()


@app.command()
def skill(
    project: Annotated[Path, typer.Argument(metavar="FOLDER", help="The project.")] = Path(),
    as_json: common.Json = False,
) -> None:
    """Teach a project's coding assistant to use vr.

    It writes an Agent Skill under .claude/skills and .agents/skills, and keeps any copy that you
    have edited.
    """
    from vrcli import api
    from vrcli.views.skill import show_installed

    common.report(lambda: api.install_skill(project), show_installed, as_json, None)
