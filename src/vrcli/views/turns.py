"""Turns, sources, diffs and forks in the terminal."""

from vrcli import wording
from vrcli.inert import one_line
from vrcli.naming import plain_name
from vrcli.results import Answer, Diff, Fork, WordRun
from vrcli.views.screen import Piece, Screen

PROVENANCE_STYLE = {
    "live": "green",
    "local": "green",
    "fallback": "yellow",
    "synthetic": "magenta",
    "imported": "blue",
    "unavailable": "red",
    "edited": "bold cyan",
}
MOST_NAMED = 12
AROUND = 6
"""Unchanged words shown on each side of an edit."""


def provenance(label: str) -> Piece:
    """A provenance label in plain words, with its colour."""
    return (wording.PROVENANCES[label][0], PROVENANCE_STYLE.get(label, "dim"))


def show_heading(screen: Screen, label: str, *, illustration: bool) -> None:
    """Say who wrote the reply that follows, and whether it rests on stand-in data."""
    if illustration:
        screen.line((wording.ILLUSTRATION, "yellow"))
    screen.line((f"[{label}]", "dim"))


def show_answer(screen: Screen, answer: Answer) -> None:
    """Show a whole turn: its question, reply, notes and the names of its sources."""
    screen.line((_title(answer), "bold"), f"  {one_line(answer.question, 70)}")
    label = wording.model_label(answer.model, answer.answered_by)
    first = (wording.NOT_CONSULTED, wording.NOT_AVAILABLE)
    for note in filter(first.__contains__, answer.notes):
        screen.line((note, "yellow"))
    show_heading(screen, label, illustration=answer.illustration)
    screen.line(answer.answer)
    for note in answer.notes:
        if note not in first:
            screen.line((note, "yellow"))
    _name_sources(screen, answer)


def _name_sources(screen: Screen, answer: Answer) -> None:
    wholes = [source for source in answer.sources if not source.whole]
    pieces: list[Piece] = [("Sources: ", "dim")]
    for at, source in enumerate(wholes[:MOST_NAMED]):
        pieces += [
            ", " * bool(at),
            f"{one_line(plain_name(source.id, source.name), 80)} (",
            provenance(source.provenance),
            ")",
        ]
    if len(wholes) > MOST_NAMED:
        pieces.append(f" and {len(wholes) - MOST_NAMED} more")
    if wholes and answer.status != "clarify":
        screen.line(*pieces)


def show_after_answer(screen: Screen, answer: Answer) -> None:
    """What follows a reply that has already streamed."""
    if answer.status == "clarify":
        screen.line(answer.answer)
    label = wording.model_label(answer.model, answer.answered_by)
    if label != wording.model_label(answer.model):
        # Which model really answered is known only once its reply has streamed.
        screen.line((f"[{label}]", "dim"))
    _name_sources(screen, answer)
    if answer.status == "complete" and answer.outcome and answer.decision in (None, "undecided"):
        screen.line(("Decision: ", "dim"), answer.decision or "none could be read")
    if not answer.saved:
        return
    how = "Continued session" if answer.continued else "New session"
    state = "" if answer.status in ("complete", "clarify") else f", marked {answer.status}"
    cost = wording.spent(answer.model_calls, answer.fetches, answer.cost)
    screen.line((f"{how} {answer.session}, turn {answer.turn}{state}: {cost}.", "dim"))
    if answer.status != "clarify":
        screen.suggest("why" if answer.status == "complete" else "sources", answer.ref)


def show_sources(screen: Screen, answer: Answer) -> None:
    """Show each source of a turn, where it came from and what it said."""
    screen.line((_title(answer), "bold"))
    screen.line(("Question: ", "dim"), answer.question or "none was found")
    for note in answer.notes:
        screen.line((note, "yellow"))
    lists = {source.whole for source in answer.sources}
    for source in answer.sources:
        screen.line()
        name = plain_name(source.id, source.name)
        typed = f"  id: {one_line(source.id)}" * (name != source.id)
        screen.line((one_line(name), "bold"), "  ", provenance(source.provenance), (typed, "dim"))
        if source.detail not in ("", name):
            screen.line((source.detail, "dim"), indent=2)
        if source.text and source.id not in lists:
            screen.line(source.text, indent=4)
    if not answer.sources:
        screen.line("This turn has no sources.")
    screen.line()
    screen.suggest("why", answer.ref)


def _title(answer: Answer) -> str:
    ref = answer.position
    what = f"rerun {ref}" if ref.startswith("r") else f"turn {ref}"
    state = "" if answer.status == "complete" else f" ({answer.status})"
    return f"{answer.session}, {what}{state}"


def show_diff(screen: Screen, diff: Diff) -> None:
    """Show how two answers differ in outcome, words and sources."""
    for mark, side in (("A", diff.a), ("B", diff.b)):
        label = wording.model_label(side.model, side.answered_by)
        screen.line((f"{mark}: {_title(side)}", "bold"), (f"  [{label}]", "dim"))
    if diff.fix:
        names = {each.id: (plain_name(each.id, each.name), "") for each in diff.a.sources}
        screen.line(f"B was made {wording.change((), diff.fix, names)}.")
    if diff.a.illustration or diff.b.illustration:
        screen.line((wording.ILLUSTRATION, "yellow"))
    screen.line()
    verdict = {True: "different", False: "the same", None: "not comparable"}[diff.decision_changed]
    old, new = (side.decision or "none" for side in (diff.a, diff.b))
    title = f"Outcome {named}" if (named := wording.named_outcome(diff.outcome)) else "Decision"
    screen.line((f"{title}: ", "bold"), f"{old} -> {new} ({verdict})")
    screen.line()
    screen.line(("Words", "bold"), ("  [-only in A-] {+only in B+}", "dim"))
    _show_words(screen, diff.words, 2)
    screen.line()
    if diff.system:
        screen.line(("System prompt", "bold"))
        _show_words(screen, diff.system, 2, brief=True)
        screen.line()
    screen.line(("Sources that differ", "bold"), "" if diff.sources else ": none")
    for change in diff.sources:
        before, after = (provenance(e.provenance) if e else "absent" for e in (change.a, change.b))
        how = [before, " -> ", after] if before != after else ["other text"]
        name = next((each.name for each in (change.a, change.b) if each and each.name), "")
        screen.line(f"{one_line(plain_name(change.id, name))}: ", *how, indent=2)
        if change.words:
            _show_words(screen, change.words, 4, brief=True)
    screen.line()
    screen.suggest("fork", diff.b.ref)


def _show_words(screen: Screen, runs: list[WordRun], indent: int, *, brief: bool = False) -> None:
    pieces: list[Piece] = []
    for run in runs:
        words = run.text.rstrip()
        space = run.text[len(words) :] or " "
        if brief and run.op == "same" and len(each := words.split()) > 3 * AROUND:
            words = " ".join([*each[:AROUND], "...", *each[-AROUND:]])
        marked = {"removed": (f"[-{words}-]", "red"), "added": (f"{{+{words}+}}", "green")}
        pieces += [marked.get(run.op, words), space]
    screen.line(*pieces, indent=indent)


def show_fork(screen: Screen, fork: Fork) -> None:
    """Say which session a fork made, and what it ignores."""
    screen.line(
        f"Forked {fork.parent}:{fork.origin} into ", (fork.session, "bold"), ", now current."
    )
    screen.line((fork.path, "dim"))
    for how, names in (("Ignored", fork.names.ignored), ("Edited", fork.names.edited)):
        if names:
            said = wording.some([one_line(name, 80) for name in names], MOST_NAMED)
            screen.line(f"{how} from here on: ", (said, "bold"))
    if fork.desk:
        screen.suggest("ask", fork.desk, "YOUR NEXT QUESTION")
    else:
        screen.suggest("why", fork.ref)
