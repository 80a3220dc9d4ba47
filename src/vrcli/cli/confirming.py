"""Asking a person at a terminal. A script is never asked."""

import sys
from typing import Annotated

import typer

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")]


def at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str) -> bool:
    from vrcli.views.screen import Screen

    Screen(stderr=True).stream(f"{question} [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
