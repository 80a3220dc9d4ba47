"""Results as the terminal shows them, for scripts and notebooks."""

import html
import io
from collections.abc import Callable
from typing import Any

from vrcli.audit.explain import Explanation
from vrcli.checks.results import Checked
from vrcli.experiments.tallies import Scan, ScanEstimate
from vrcli.inert import inert
from vrcli.results import Answer, Diff, Estimate, Fork, WhatIf, Why
from vrcli.views import checks, explain, scan, turns, verdicts
from vrcli.views.screen import Piece, Screen

_VIEWS: dict[type, Callable[[Screen, Any], None]] = {
    Answer: turns.show_answer,
    Why: verdicts.show_why,
    WhatIf: verdicts.show_rerun,
    Estimate: verdicts.show_estimate,
    Scan: scan.show_scan,
    ScanEstimate: scan.show_scan_estimate,
    Diff: turns.show_diff,
    Fork: turns.show_fork,
    Explanation: explain.show_explanation,
    Checked: checks.show_checked,
}


_CSS = {
    "bold": "font-weight:600",
    "dim": "opacity:.7",
    "red": "color:#d9463c",
    "green": "color:#1f9254",
    "yellow": "color:#b7791f",
    "cyan": "color:#1b8fa3",
    "magenta": "color:#a45bd1",
}
"""Colours that can be read on a light page and on a dark one."""


class _Cell(Screen):
    """Writes each paragraph as HTML."""

    def line(self, *pieces: Piece, indent: int = 0, wrap: bool = True, hang: int = 0) -> None:
        self._file.write(
            f'<div style="white-space:pre-wrap;min-height:.6em;margin-left:{indent}ch">'
        )
        for text, style in ((each, "") if isinstance(each, str) else each for each in pieces):
            css = ";".join(_CSS.get(word, "") for word in style.split())
            self._file.write(f'<bdi style="{css}">{html.escape(inert(text))}</bdi>')
        self._file.write("</div>")


def view_of(result: object, as_html: bool) -> str | None:
    """What the terminal would print for a result, if it has such a view."""
    view = next((_VIEWS[kind] for kind in type(result).__mro__ if kind in _VIEWS), None)
    if view is None:
        return None
    out = io.StringIO()
    view((_Cell if as_html else Screen)(file=out, suggests=False), result)
    # Without these classes, Jupyter sets whatever lies between two prices as mathematics.
    frame = '<div class="tex2jax_ignore mathjax_ignore">{}</div>' if as_html else "{}"
    return frame.format(out.getvalue().rstrip())


def as_text(result: object) -> str:
    """A result in the words that the terminal would print."""
    return view_of(result, False) or repr(result)


def show(result: object) -> None:
    """Print a result in words."""
    print(as_text(result))
