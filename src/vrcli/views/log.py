"""The call log and reviews: in the terminal, as JSON, and as CSV that is safe to open."""

import json
from collections.abc import Iterable, Iterator

from pydantic_core import to_json

from vrcli import wording
from vrcli.audit.calls import LoggedCall
from vrcli.audit.log import Log, Matches, Totals
from vrcli.audit.review import Reviewed
from vrcli.history.masking import Masker
from vrcli.inert import one_line
from vrcli.session.messages import Message, Opaque, ToolCall
from vrcli.session.schema import Review
from vrcli.views.explain import score, show_checks
from vrcli.views.history import show_damaged
from vrcli.views.screen import Piece, Screen
from vrcli.views.spreadsheet import READ, Columns, fields, table

REVIEW_STYLE = {"accepted": "bold green", "edited": "bold yellow", "rejected": "bold red"}


def show_log(screen: Screen, log: Matches, *, full: bool = False) -> None:
    """List the calls, in brief or with all that each sent, and total them."""
    last = None
    for last in log.calls():
        _show_heading(screen, last)
        if full or log.single:
            _show_in_full(screen, last)
        else:
            said = f"FAILED: {last.error}" if last.error else last.answer or "(empty)"
            screen.line((one_line(said, 56), "red" if last.error else ""), indent=2)
    show_damaged(screen, log.damaged)
    if not log.totals.calls:
        screen.line("No model call matches.")
    elif not log.single:
        screen.line()
        _show_totals(screen, log.totals, len(log.found))
    if last is None:
        screen.suggest("sessions")
    elif log.single and last.answer is not None:
        screen.suggest("review", last.ref, "--accept")
    else:
        screen.suggest("log", *[last.ref] * (not log.single))


def as_json(log: Matches) -> Iterator[bytes]:
    """The JSON of a `Log`, masked, a message at a time."""
    masker = Masker()
    yield b'{\n  "calls": ['
    for number, call in enumerate(log.calls()):
        fields = to_json(call, indent=2, exclude={"messages"}).replace(b"\n", b"\n    ")
        yield b"," * bool(number) + b"\n    "
        yield from masker.pieces(fields.removesuffix(b"\n    }"))
        yield b',\n      "messages": ['
        for at, message in enumerate(call.messages):
            yield b"," * bool(at) + b"\n        "
            yield masker.repeated(to_json(message))
        yield b"\n      ]\n    }"
    yield b"\n  ],"
    rest = Log(calls=[], totals=log.totals, damaged=log.damaged, single=log.single)
    yield from masker.pieces(to_json(rest, indent=2, exclude={"calls"}).removeprefix(b"{") + b"\n")


def show_written(screen: Screen, log: Matches, path: str) -> None:
    """Say which file the log was written to."""
    screen.line(f"Wrote {wording.count(len(log.found), 'call')} to ", (path, "bold"), ".")
    screen.line(("It holds the prompts, the answers and what each source said.", "dim"))
    screen.suggest("log")


def _show_heading(screen: Screen, entry: LoggedCall) -> None:
    where = one_line(f"{entry.feature}  {entry.session}:{entry.turn}")
    when = one_line(entry.at.replace("T", " "), 30) or "no date"
    screen.line((one_line(entry.id, 40), "bold"), (f"  {when}  ", "dim"), where)
    label = wording.model_label(entry.model, entry.answered_by)
    took = "" if entry.latency_ms is None else f" {entry.latency_ms:,} ms"
    facts = [f"[{entry.model if entry.answer is None else label}]{took}"]
    if entry.usage["input"] or entry.usage["output"]:
        facts.append(f"{entry.usage['input']:,} in, {entry.usage['output']:,} out")
    if entry.cost:
        facts.append(wording.dollars(entry.cost))
    if entry.change:
        facts.append(one_line(entry.change, 120))
    if entry.stop in ("length", "refusal"):
        facts.append("cut off" if entry.stop == "length" else "refused")
    pieces: list[Piece] = [(one_line(", ".join(facts), 400), "dim")]
    if graded := entry.grounding:
        pieces += ["  ", score(graded.score, graded.out_of, graded.invalid)]
    if entry.review:
        pieces += ["  ", (entry.review.decision, REVIEW_STYLE[entry.review.decision])]
    screen.line(*pieces, indent=2)


def _show_in_full(screen: Screen, entry: LoggedCall) -> None:
    screen.line(("Provider: ", "bold"), entry.provider, indent=2)
    screen.line(("Prompt version: ", "bold"), entry.prompt_version, indent=2)
    screen.line(("Settings: ", "bold"), json.dumps(entry.settings, ensure_ascii=False), indent=2)
    for message in entry.messages:
        screen.line((f"Sent as {message.role}", "bold"), indent=2)
        screen.line("\n".join(_parts(message)), indent=4)
    screen.line(("FAILED", "bold red") if entry.error else ("Answer", "bold"), indent=2)
    screen.line(entry.error or entry.answer or "(empty)", indent=4)
    if graded := entry.grounding:
        show_checks(screen, graded.checks)
        if graded.invalid:
            screen.line(f"Invalid output: {graded.invalid}.", indent=2)
    if entry.review:
        _show_review(screen, entry.review)
    screen.line()


def _parts(message: Message) -> Iterator[str]:
    for part in message.parts:
        if isinstance(part, ToolCall):
            yield f"{part.name}({part.arguments})"
        elif isinstance(part, Opaque):
            yield f"({part.kind} block, which --json holds)"
        else:
            yield part.text


def _show_totals(screen: Screen, totals: Totals, shown: int) -> None:
    if 0 < shown < totals.calls:
        screen.line((f"Showing the newest {shown:,}; --all lists every one.", "dim"))
    cost = f"about {wording.dollars(totals.cost)}" if totals.cost else "$0"
    if totals.unpriced:
        unpriced = f"{wording.count(totals.unpriced, 'call')} with no known price"
        cost = f"{cost}, plus {unpriced}" if totals.cost else unpriced
    screen.line(
        (f"Total: {wording.count(totals.calls, 'call')}", "bold"),
        f", {totals.failed:,} failed; {totals.input_tokens:,} tokens in, "
        f"{totals.output_tokens:,} out; {cost}.",
    )
    for counts in (totals.by_feature, totals.by_model):
        listed = ", ".join(f"{name} {number:,}" for name, number in counts.items())
        screen.line((one_line(listed, 400), "dim"), indent=2)


def _show_review(screen: Screen, review: Review) -> None:
    note = f": {review.note}" if review.note else ""
    decision = (review.decision, REVIEW_STYLE[review.decision])
    screen.line((f"{review.at}  ", "dim"), decision, note, indent=2)
    if review.edited:
        screen.line(review.edited, indent=4)


def show_reviewed(screen: Screen, reviewed: Reviewed) -> None:
    """Show an output and every review of it."""
    call = f", call {reviewed.call}" if reviewed.call else ""
    screen.line((f"{reviewed.session}, turn {reviewed.turn}{call}", "bold"))
    label = wording.model_label(reviewed.model, reviewed.answered_by)
    screen.line("Original, which is kept ", (f"[{label}]", "dim"))
    screen.line(reviewed.original, indent=2)
    screen.line("Reviews, of which the last stands" if reviewed.reviews else "Not reviewed yet.")
    for review in reviewed.reviews:
        _show_review(screen, review)
    if reviewed.decision is None:
        screen.suggest("review", reviewed.ref, "--accept")
    elif reviewed.call:
        screen.suggest("log", "--decision", reviewed.decision)
    else:
        screen.suggest("explain", reviewed.ref)


def _opening(messages: Iterable[Message]) -> str:
    """The messages as JSON, stopping once there is more than a cell can hold."""
    pieces, size = [], 0
    for message in messages:
        # A character takes up to four bytes.
        pieces.append(to_json(message)[: 4 * READ + 4].decode(errors="ignore"))
        if (size := size + len(pieces[-1])) > READ:
            break
    return f"[{','.join(pieces)}]"


COLUMNS: Columns[LoggedCall] = {
    **fields("id", "at", "session", "turn", "feature", "provider", "model", "answered_by"),
    **fields("ai_generated", "prompt_version"),
    "without": lambda call: ", ".join(call.without),
    "replaced": lambda call: ", ".join(call.replaced),
    **fields("answer", "stop", "error", "latency_ms"),
    "input_tokens": lambda call: call.usage["input"],
    "output_tokens": lambda call: call.usage["output"],
    "cost": lambda call: call.cost,
    "grounding_score": lambda call: call.grounding and call.grounding.score,
    "decision": lambda call: call.review and call.review.decision,
    "note": lambda call: call.review and call.review.note,
    "edited": lambda call: call.review and call.review.edited,
    "settings": lambda call: to_json(call.settings).decode(),
    "system": lambda call: call.system,
    "messages": lambda call: _opening(call.messages),
}


def as_csv(log: Matches) -> Iterator[bytes]:
    """The calls as CSV, masked, a row at a time."""
    return table(COLUMNS, log.calls())
