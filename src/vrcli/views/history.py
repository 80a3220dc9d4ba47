"""The tree of sessions, the cursor, replays and exports in the terminal."""

import time
from collections.abc import Iterable, Iterator

from vrcli import wording
from vrcli.history.export import Export
from vrcli.history.replay import Replay, ReplayStep
from vrcli.history.sessions import Branch, Damaged, Removed, Renamed, Tree
from vrcli.history.use import Cursor
from vrcli.inert import one_line
from vrcli.views.screen import Piece, Screen
from vrcli.views.turns import provenance

DEEPEST = 8
"""Deeper forks are drawn at this depth, and name their parent."""
MOST_NAMED = 8
STARTER = ("ask", "trip", "Should I hike Mission Peak?")

LONGEST_PAUSE = 2.0
KEYS = "Enter or n: next, p: back, f: first, l: last, q: quit"

# Letters, then the arrow, Home and End keys as POSIX terminals and Windows send them.
_NEXT = ("", "n", "j", "\x1b[C", "\x1b[B", "\x1bOC", "\x1bOB", "\xe0M", "\xe0P")
_BACK = ("p", "b", "k", "\x7f", "\x1b[D", "\x1b[A", "\x1bOD", "\x1bOA", "\xe0K", "\xe0H")
_FIRST = ("f", "\x1b[H", "\xe0G")
_LAST = ("l", "\x1b[F", "\xe0O")


def show_tree(screen: Screen, tree: Tree) -> None:
    """Draw the sessions, each under the one that it was forked from."""
    for branch, (lead, under) in zip(tree.sessions, _guides(screen, tree.sessions), strict=True):
        mark: Piece = ("* ", "bold green") if branch.current else "  "
        state = "" if branch.status == "complete" else f"({branch.status})"
        outcome = wording.reading(branch.outcome, branch.decision) or state
        ignores = f"  without {_some(branch.names.ignored)}" if branch.ignored else ""
        ignores += f"  edited: {_some(branch.names.edited)}" if branch.edited else ""
        head = [(branch.name, "bold"), (f"  {outcome}", "cyan"), (ignores, "yellow")]
        screen.line(mark, (lead, "dim"), *head, wrap=False)
        for line in _details(branch, tree):
            room = max(30, screen.console.width - len(under) - 2) if screen.live else 200
            screen.line((f"  {under}{one_line(line, room)}", "dim"), wrap=False)
    if not tree.sessions and not tree.damaged:
        screen.line(f"There are no sessions in {tree.folder}.")
    show_damaged(screen, tree.damaged)
    screen.line()
    others = [branch.name for branch in tree.sessions if not branch.current]
    if others:
        screen.suggest("use", others[-1])
    else:
        screen.suggest(*(("explain",) if tree.sessions else STARTER))


def _some(names: Iterable[str]) -> str:
    return wording.some([one_line(name, 40) for name in names], MOST_NAMED)


def _guides(screen: Screen, branches: list[Branch]) -> Iterator[tuple[str, str]]:
    """For each session, the lines before its name, and those before its details."""
    tee, end, bar = ("├─ ", "└─ ", "│  ") if screen.unicode else ("|- ", "`- ", "|  ")
    youngest = {branch.parent: branch.name for branch in branches}
    rails: list[str] = []
    for branch in branches:
        last = youngest[branch.parent] == branch.name
        del rails[max(branch.depth - 1, 0) :]
        lead = "".join(rails[: DEEPEST - 1]) + (end if last else tee) * bool(branch.depth)
        if branch.depth:
            rails.append("   " if last else bar)
        yield lead, "".join(rails[:DEEPEST]) + (bar if branch.name in youngest else "   ")


def _details(branch: Branch, tree: Tree) -> Iterator[str]:
    facts = [wording.count(branch.turns, "turn")]
    if branch.current and tree.turn != branch.turns:
        facts[0] = f"at turn {tree.turn} of {branch.turns}"
    if branch.reruns:
        facts.append(wording.count(branch.reruns, "rerun"))
    if origin := branch.lineage:
        point = f"r{origin.rerun}" if origin.rerun else f"turn {origin.turn}"
        if branch.parent == origin.session and branch.depth <= DEEPEST:
            facts.append(f"from {point}")
        elif branch.parent and not origin.ancestor:
            facts.append(f"from {point} of {branch.parent}")
        else:
            here = branch.parent == origin.session
            facts.append(f"from {point} of {origin.session}" + " (not here)" * (not here))
    else:
        facts += [branch.desk or "imported", branch.model]
    yield ", ".join(facts)
    if branch.question:
        yield f'"{one_line(branch.question, 70)}"'


def show_damaged(screen: Screen, damaged: list[Damaged]) -> None:
    """Name the files that did not open, each with its fault."""
    for each in damaged:
        screen.line((f"Left out: {each.error}", "yellow"))


def show_cursor(screen: Screen, cursor: Cursor) -> None:
    """Say where the cursor is, and what asking from there would do."""
    screen.line("At ", (cursor.session, "bold"), f", turn {cursor.turn} of {cursor.turns}.")
    decision = f"  {wording.reading(cursor.outcome, cursor.decision)}" if cursor.decision else ""
    if cursor.question or decision:
        screen.line(one_line(cursor.question, 70), (decision, "cyan"), indent=2)
    if cursor.ignored:
        screen.line("Ignored: ", (_some(cursor.names.ignored), "yellow"), indent=2)
    if cursor.desk and cursor.turn < cursor.turns:
        screen.line("Asking from here starts a fork, and the later turns stay as they are.")
    screen.suggest(*(("ask", cursor.desk, "YOUR NEXT QUESTION") if cursor.desk else ("why",)))


def show_renamed(screen: Screen, renamed: Renamed) -> None:
    """Say what a session is now called."""
    screen.line(f"Renamed {renamed.was} to ", (renamed.session, "bold"), ".")
    screen.suggest("sessions")


def show_removed(screen: Screen, result: Removed) -> None:
    """Say which sessions were removed, and which is current."""
    screen.line(f"Removed {_some(result.removed) or 'nothing'}.")
    if result.forks:
        screen.line(f"Forks kept whole: {_some(result.forks)}.")
    screen.line(f"{result.current or 'No session'} is current.")
    screen.suggest("sessions")


def show_export(screen: Screen, export: Export) -> None:
    """Say what an export holds, and what it left out."""
    turns, sessions = wording.count(export.turns, "turn"), _some(export.sessions)
    screen.line(f"Wrote {turns} of {sessions} to ", (export.path or "standard output", "bold"), ".")
    if export.edited:
        screen.line(f"A reviewer's wording is used in {wording.count(export.edited, 'turn')}.")
    for number, why in ((export.rejected, "rejected"), (export.incomplete, "incomplete")):
        if number:
            screen.line(f"Left out: {wording.count(number, f'{why} turn')}.")
    if export.left_out:
        blocks = [wording.count(n, f"{kind} block") for kind, n in export.left_out.items()]
        screen.line(
            (f"Left out, as this form has no place for them: {_some(blocks)}.", "yellow"),
            " --format bundle keeps everything.",
        )
    screen.line(("It holds the prompts, the answers and what each source said.", "dim"))
    if export.format == "bundle" and export.path:
        screen.suggest("import", export.path, label="To restore it")
    else:
        screen.suggest("sessions")


def play(screen: Screen, replay: Replay, speed: float = 1.0, *, whole: bool = False) -> None:
    """Play the steps: at a terminal with the recorded pauses, and to a pipe all at once."""
    _show_heading(screen, replay)
    clock = 0
    for step in replay.steps:
        if step.ms is not None and screen.live and speed:
            time.sleep(min(max(step.ms - clock, 0) / 1000, LONGEST_PAUSE) / speed)
            clock = step.ms
        _show_step(screen, replay, step, whole=whole)
    _show_end(screen, replay)


def step_through(screen: Screen, replay: Replay, keys: Iterable[str], start: int = 1) -> None:
    """Show one step in full, and move as `keys` say. A line may also give a step's number."""
    _show_heading(screen, replay)
    screen.line((f"{wording.count(len(replay.steps), 'step')}. {KEYS}", "dim"))
    at, last = start, len(replay.steps)
    _show_step(screen, replay, replay.steps[at - 1], whole=True)
    for typed in keys:
        key = typed.strip()
        key = key.lower() if len(key) == 1 else key
        if key in ("q", "\x1b") or (key in _NEXT and at == last):
            break
        moves = {_NEXT: at + 1, _BACK: max(at - 1, 1), _FIRST: 1, _LAST: last}
        wanted = next((to for group, to in moves.items() if key in group), None)
        if key.isdecimal() and len(key) < 10 and 1 <= int(key) <= last:
            wanted = int(key)
        if wanted is None:
            screen.line((KEYS, "dim"))
        else:
            at = wanted
            _show_step(screen, replay, replay.steps[at - 1], whole=True)
    _show_end(screen, replay)


def _show_heading(screen: Screen, replay: Replay) -> None:
    screen.line((f"Replay of {replay.session}:{replay.position}", "bold"))
    if replay.illustration:
        screen.line((wording.ILLUSTRATION, "yellow"))
    if replay.question:
        screen.line("Question: ", one_line(replay.question, 300))
    if replay.decision:
        screen.line("Outcome: ", wording.reading(replay.outcome, replay.decision))
    screen.line()


def _show_step(screen: Screen, replay: Replay, step: ReplayStep, *, whole: bool) -> None:
    when = "" if step.ms is None else f"{step.ms / 1000:.2f}s"
    pieces: list[Piece] = [(f"{step.number:>3} {when:>7}  ", "dim"), one_line(step.told)]
    if step.provenance:
        pieces += [": ", provenance(step.provenance)]
    if step.items:
        pieces.append(f", {wording.count(step.items, 'item')}")
    screen.line(*pieces)
    indent = 13
    if step.kind == "answer":
        label = wording.model_label(replay.model, replay.answered_by)
        screen.line((f"[{label}]", "dim"), indent=indent)
    if whole and step.detail:
        screen.line((step.detail, "dim"), indent=indent)
    if step.text and (whole or step.kind in ("answer", "clarify", "stop")):
        screen.line(step.text, indent=indent)
    elif step.text:
        screen.line((one_line(step.text, 90), "dim"), indent=indent)


def _show_end(screen: Screen, replay: Replay) -> None:
    screen.line()
    screen.line(("From the recording: nothing was sent or fetched.", "dim"))
    screen.suggest("explain", replay.ref)
