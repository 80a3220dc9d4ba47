"""Imported and recorded conversations in the terminal."""

from collections import defaultdict
from typing import TYPE_CHECKING

from vrcli.inert import one_line
from vrcli.ingest.importer import Imported, SessionSummary, SkippedFile
from vrcli.naming import plain_name
from vrcli.urls import is_web_url
from vrcli.views.screen import Screen
from vrcli.wording import count, some

if TYPE_CHECKING:
    from vrcli.ingest.record import Recorded

MOST_ROWS = 20
MOST_NAMED = 12


def show_imported(screen: Screen, imported: Imported) -> None:
    """Print the sessions that were saved, the current one's turns, and any skipped file."""
    width = screen.console.width if screen.live else 100
    if len(imported.sessions) > 1:
        screen.line((f"{len(imported.sessions):,} conversations, a session each:", "bold"))
        _more(screen, len(imported.sessions))
        for each in imported.sessions[-MOST_ROWS:]:
            label = f"{each.session}  {count(each.turns, 'turn')}  "
            screen.line(label, (_fitted(each.question, width - len(label) - 2), "dim"), indent=2)
        screen.line()
    _feedback(screen, imported.sessions)
    if known := sum(not each.new for each in imported.sessions):
        added = sum(each.added for each in imported.sessions)
        gained = f", with {count(added, 'new turn')}" if added else ""
        said = f"Already imported, and kept up to date: {count(known, 'conversation')}{gained}."
        screen.line((said, "dim"))
    model = (
        "a model that the record does not name" if imported.model == "unknown" else imported.model
    )
    turns = count(len(imported.turns), "turn")
    screen.line("Session ", (imported.session, "bold"), f", now current: {turns} by {model}.")
    _more(screen, len(imported.turns))
    digits = len(str(len(imported.turns)))
    for turn in imported.turns[-MOST_ROWS:]:
        state = "" if turn.status == "complete" else f"({turn.status}) "
        said = _fitted(turn.answer, width - digits - len(state) - 4)
        screen.line((f"{turn.turn:>{digits}}  ", "bold"), (state, "yellow"), said, indent=2)
    screen.line()
    screen.line((f"Sources of turn {imported.turn}: ", "dim"), _sources(imported))
    if link := imported.sessions[-1].link:
        screen.line(("Trace: ", "dim"), one_line(link, 500), wrap=False)
    focus = imported.turns[imported.focus - 1]
    if focus.decision:
        screen.line((f"Outcome of turn {focus.turn}: ", "dim"), one_line(focus.decision))
    elif focus.status == "complete":
        hint = "none. For verdicts, give --outcome, such as choice:YES,NO or contains:TEXT."
        if focus.outcome:
            hint = f"{one_line(focus.outcome)}, not yet read. A test reads it from the answer."
        screen.line((f"Outcome of turn {focus.turn}: ", "dim"), hint)
    for note in imported.notes:
        screen.line((note, "yellow"))
    if imported.skipped:
        _skipped(screen, imported.skipped)
    screen.suggest("why" if focus.status == "complete" else "sources", str(focus.turn))


def _feedback(screen: Screen, sessions: list[SessionSummary]) -> None:
    """The scores and tags that came, by which a scan can choose."""
    values: dict[str, list[float | str]] = defaultdict(list)
    for each in sessions:
        for name, value in each.scores.items():
            values[name].append(value)
    scores = [f"{name} {_spread(each)}" for name, each in values.items()]
    tags = list(dict.fromkeys(tag for each in sessions for tag in each.tags))
    for label, said in (("Scores", scores), ("Tags", tags)):
        if said:
            screen.line((f"{label}: ", "dim"), some([one_line(x, 80) for x in said], MOST_NAMED))
    if len(sessions) > 1 and (scores or tags):
        screen.line(("`vr scan --where` chooses conversations by these.", "dim"))


def _spread(values: list[float | str]) -> str:
    numbers = sorted(each for each in values if not isinstance(each, str))
    ends = dict.fromkeys(f"{each:.3g}" for each in numbers[:1] + numbers[-1:])
    labels = sorted({each for each in values if isinstance(each, str)})
    return f"({' to '.join(ends) or some(labels, 3)})"


def _skipped(screen: Screen, files: list[SkippedFile]) -> None:
    screen.line()
    noun = "trace" if is_web_url(files[0].path) else "file"
    screen.line((f"Skipped {count(len(files), noun)}:", "bold yellow"))
    said: set[str] = set()
    for each in files[:MOST_ROWS]:
        # Advice, such as the list of formats, is given once.
        cause, *advice = each.error.split(". ")
        fresh = [sentence for sentence in advice if sentence not in said]
        said.update(advice)
        screen.line(
            (one_line(". ".join([cause, *fresh]).removesuffix(".") + ".", 2000), "yellow"), indent=2
        )
    if len(files) > MOST_ROWS:
        screen.line((f"({len(files) - MOST_ROWS:,} more, which --json lists)", "dim"), indent=2)


def _more(screen: Screen, rows: int) -> None:
    if rows > MOST_ROWS:
        screen.line((f"({rows - MOST_ROWS:,} earlier)", "dim"), indent=2)


def _fitted(text: str, room: int) -> str:
    return one_line(text, max(room, 20))


def _sources(imported: Imported) -> str:
    """Each by its name, with a count in place of the items of a list that have none."""
    lists = {each.whole: "" for each in imported.sources}
    lists |= {each.id: each.name for each in imported.sources if each.id in lists}
    items: dict[str, int] = defaultdict(int)
    for each in (each for each in imported.sources if each.id not in lists):
        stem, numbered, _ = each.id.partition("[")
        items[each.name or plain_name(stem, lists.get(stem, ""))] += bool(
            numbered and not each.name
        )
    names = [f"{name} ({count(n, 'item')})" if n else name for name, n in items.items()]
    none = "none. If the prompt holds them, mark them with --split."
    return some([one_line(name, 80) for name in names], MOST_NAMED) or none


def show_recorded(screen: Screen, recorded: "Recorded") -> None:
    """Print what `vr record` saved, or why it saved nothing."""
    for note in recorded.notes[:MOST_ROWS]:
        screen.line((note, "yellow"))
    if recorded.imported:
        screen.line((f"Recorded {count(recorded.calls, 'model call')}.", "dim"))
        show_imported(screen, recorded.imported)
    elif not recorded.calls:
        screen.line(
            "No model call was relayed, so nothing was saved. A client that sets its "
            "own base URL goes around it: have it read OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or "
            "save its messages for `vr import`."
        )
