"""`vr replay`."""

import math
import sys
from collections.abc import Iterator
from functools import partial
from typing import Annotated

import typer

from vrcli.cli import common
from vrcli.errors import UsageError

app = typer.Typer()


@app.command(epilog="Examples: vr replay, vr replay 2 --step, vr replay --at 4")
def replay(
    turn: common.Turn = None,
    step: Annotated[bool, typer.Option("--step", help="Move back and forth by key.")] = False,
    at: Annotated[
        int | None, typer.Option(metavar="N", help="Show step N in full, or begin --step there.")
    ] = None,
    speed: Annotated[float, typer.Option(help="Times the recorded pace; 0 for no pauses.")] = 1.0,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Play a turn's recorded events, or step through them."""
    from vrcli import api
    from vrcli.records import replace
    from vrcli.views import history as view

    if not (speed == 0 or 0.01 <= speed < math.inf):
        raise UsageError("--speed must be 0, for no pauses, or a number from 0.01 up.")
    played = api.replay(turn, sessions=sessions)
    if at is not None and not 1 <= at <= len(played.steps):
        raise UsageError(f"There is no step {at}. Choose from 1 to {len(played.steps)}.")
    show = partial(view.play, speed=speed)
    if step and not as_json:
        show = partial(view.step_through, keys=_keys(), start=at or 1)
    elif at:
        played, show = (
            replace(played, steps=[played.steps[at - 1]]),
            partial(view.play, speed=0, whole=True),
        )
    common.report(lambda: played, show, as_json, sessions)


def _keys() -> Iterator[str]:
    """Single keys from a terminal, and lines from anything else."""
    if not sys.stdin.isatty():
        yield from (line.decode(errors="replace") for line in sys.stdin.buffer)
        return
    try:
        while key := typer.getchar():
            yield key
    except (EOFError, KeyboardInterrupt):
        return
