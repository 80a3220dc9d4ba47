"""`report`: a turn or a scan as an HTML page for someone with no terminal. Calls no model."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from vrcli import wording
from vrcli.experiments.standings import claims_on_record
from vrcli.experiments.why import why_at
from vrcli.reading.outcomes import parse_outcome
from vrcli.records import replace
from vrcli.results import About, Ref, about
from vrcli.session.output import write_output
from vrcli.session.refs import Located, is_numbered, locate, store_for
from vrcli.session.schema import CLAIMS
from vrcli.session.store import Folder, Store
from vrcli.views.screen import Screen

if TYPE_CHECKING:
    from vrcli.experiments.tallies import Scan


class Report(About, frozen=True):
    """The HTML file that `report` wrote."""

    output: str
    bytes: int
    turns: int
    """The page holds the whole conversation, not only its own turn."""
    provable: bool
    """`why --prove` could add to it."""
    model_option: tuple[str, ...] = ()
    """The `--model` that such a command needs, if it needs one."""
    proved_turn: int | None = None
    """Where this turn has no proof: the turn of its session that was last proved."""
    model_calls: int = 0
    fetches: int = 0


def report(
    turn: Ref = None,
    *,
    output: str | os.PathLike[str],
    outcome: str | None = None,
    sessions: Folder = None,
) -> Report:
    """Write a self-contained page about a turn. A rerun gives its turn, with it shown first.

    With no turn named, it is the one last proved. `outcome` chooses whose tests lead the page.
    """
    from vrcli.views.report.page import turn_page

    store, path = store_for(turn, sessions), Path(output).expanduser()
    named = locate(store, turn)
    if not is_numbered(str(turn)):
        named = _last_proved(named)
    at, lead = replace(named, rerun_number=None), parse_outcome(outcome).spec if outcome else ""
    recorded = at.recorded()
    by_claim = not recorded.turn.outcome and claims_on_record(recorded)
    why = why_at(at, outcome=lead or (CLAIMS if by_claim else None))
    html = turn_page(at, why, store, f"r{named.rerun_number}" if named.rerun else "", lead).encode()
    write_output(path, html, store)
    proved = [proof.turn for proof in at.session.proofs]
    return Report(
        **about(named),
        output=str(path),
        bytes=len(html),
        turns=len(at.session.turns),
        provable=bool(why.testable and recorded.consulted and at.turn not in proved),
        model_option=why.model_option,
        proved_turn=why.proved_turn,
    )


def report_scan(scan: "Scan", *, output: str | os.PathLike[str], sessions: Folder = None) -> Path:
    """Write a scan's result as a self-contained page, and return its path."""
    from vrcli.views.report.page import scan_page

    store, path = Store(sessions), Path(output).expanduser()
    write_output(path, scan_page(scan, store).encode(), store)
    return path


def _last_proved(at: Located) -> Located:
    """The turn of the latest proof, unless the user since reran this one, or moved back to it."""
    session = at.session
    if not session.proofs or at.turn < len(session.turns):
        return at
    since = any(
        each.turn == at.turn and each.at >= session.proofs[-1].at for each in session.reruns
    )
    return at if since else replace(at, turn=session.proofs[-1].turn)


def show_report(screen: Screen, report: Report) -> None:
    """Say which page was written, and what it holds."""
    size = f"{report.bytes / 1000:,.0f} KB"
    screen.line("Wrote ", (report.output, "bold"), f" ({size}). Open it in any browser.")
    holds = f"the sources of turn {report.turn} and the whole conversation"
    turns = wording.count(report.turns, "turn")
    screen.line((f"It holds {holds} ({turns}), so read it before you share it.", "dim"))
    if report.proved_turn:
        screen.line(f"The latest proof is of turn {report.proved_turn}.")
        screen.suggest("report", report.beside(report.proved_turn), "-o", report.output)
    elif report.provable:
        screen.suggest("why", report.beside(report.turn), "--prove", *report.model_option)
    else:
        screen.suggest("explain", report.ref)
