"""Desks in the terminal."""

from vrcli.actions.listing import DeskSummary
from vrcli.views import wording
from vrcli.views.screen import Screen


def show_desks(screen: Screen, desks: list[DeskSummary]) -> None:
    for desk in desks:
        decisions = wording.listed(desk.decisions, "or")
        screen.line((desk.name, "bold"), f"  {desk.about}", (f"  {decisions}", "dim"))
        for name, description in desk.sources.items():
            screen.line((name, "cyan"), f": {description}", indent=2)
        for starter in desk.starters:
            screen.line(("try: ", "dim"), starter, indent=2)
        screen.line()
    first = next((desk for desk in desks if desk.name == "trip"), desks[0])
    screen.suggest("ask", first.name, *first.starters[:1])
