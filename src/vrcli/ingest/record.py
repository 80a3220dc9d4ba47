"""`record`: run a command behind the relay, and save its conversations, now or on recovery."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from vrcli.errors import DiskError, UsageError, VrError
from vrcli.inert import one_line
from vrcli.ingest.building import ImportOptions, build
from vrcli.ingest.importer import Imported, check_name, keep
from vrcli.ingest.parsing import Unreadable, why_unreadable
from vrcli.ingest.relay.unsaved import Run, RunFolder, abandoned, begun, home_of
from vrcli.records import Value, replace
from vrcli.redaction import MARK, Redactor
from vrcli.session.schema import Program, Session
from vrcli.session.store import Folder, Store
from vrcli.wording import count, some

if TYPE_CHECKING:
    from vrcli.ingest.relay.tape import Tape

_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".rb", ".sh", ".go", ".jar")
_log = logging.getLogger("vrcli")


class Recorded(Value, frozen=True):
    """How a recorded command ended, and the sessions that came of it."""

    exit_code: int
    calls: int
    """The model calls that the command made, failed ones too."""
    imported: Imported | None
    """None if it made none that could be recorded."""
    notes: tuple[str, ...] = ()


def record(
    command: Sequence[str],
    *,
    outcome: str | None = None,
    model: str | None = None,
    split: str | Sequence[str] | None = None,
    name: str | None = None,
    sessions: Folder = None,
    notify: Callable[[str], None] | None = None,
) -> Recorded:
    """Run a program with its OpenAI and Anthropic calls relayed, and save its conversations.

    Each call is written as it ends. If this process is killed, the next use of the folder saves
    them. `notify` hears, before the program starts, of any endpoint that will not be recorded.
    """
    from vrcli.ingest.relay.child import Child
    from vrcli.ingest.relay.routes import redirected, routes_for
    from vrcli.ingest.relay.server import relaying
    from vrcli.ingest.relay.tape import Tape

    # Whatever can be refused is refused before the command spends anything.
    store, child = Store(sessions), Child(command)
    options = ImportOptions.checked(outcome, split, model)
    check_name(store, name)
    routes, notices = routes_for(os.environ)
    run = Run(
        stem=name or _stem(command),
        program=_program(command, store),
        outcome=outcome,
        model=options.model,
        split=options.splits.given,
    )
    with begun(store, run) as (folder, file), child.taking_signals():
        while notify and notices:
            notify(notices.pop(0))
        tape = Tape(file)
        try:
            with relaying(routes, tape) as urls:
                code = child.run(redirected(os.environ, urls))
        finally:
            tape.close()
            if not tape.calls:
                folder.finish()
        imported, failure = _save(store, run, folder, tape, options)
    notes = tuple(map(tape.reader.redact, (*notices, *tape.notes)))
    recorded = Recorded(exit_code=code, calls=tape.model_calls, imported=imported, notes=notes)
    if failure:
        kept = "Its first calls are" if tape.unwritten else "Its calls are"
        error = DiskError(
            f"The command exited with {code}, but not all of it was saved. {failure} {kept} "
            f"kept in {folder.path}, and the next vr command there will save them."
        )
        error.result = recorded
        raise error
    return recorded


def recover(store: Store) -> None:
    """Save the runs of recorders that died. What happens is logged, and never raised."""

    try:
        for folder in abandoned(store):
            for sentence in _recover(store, folder):
                _log.warning("vr: %s", one_line(sentence, 1000))
    except (VrError, OSError) as error:
        _log.warning("vr: An unfinished recording is still to be saved. %s", error)


def _recover(store: Store, folder: RunFolder) -> list[str]:
    from vrcli.ingest.relay.tape import Tape, unpack

    try:
        run = folder.run()
        if not run.program or run.program.home != home_of(store):
            run = replace(run, model=None)  # A stranger's run must choose no model.
        options = ImportOptions.checked(run.outcome, run.split, run.model)
    except (OSError, ValueError, UsageError):
        run, options = Run(stem="recovered"), ImportOptions.checked(None, None, None)
    tape, damaged = Tape(), False
    with folder.tape.open("rb") as file, closing(tape):
        try:
            # A last line with no end is one that the recorder died in writing.
            for call in unpack(line for line in file if line.endswith(b"\n")):
                tape.reuse(call)
        except Unreadable as error:
            damaged = True
            tape.note(f"Later calls of an unfinished recording could not be read: {error}.")
    imported, failure = _save(store, run, folder, tape, options, keep_tape=damaged)
    said = list(tape.notes)
    if imported:
        names = some([each.session for each in imported.sessions], 5)
        calls = count(tape.model_calls, "model call")
        said.insert(0, f"Recovered an unfinished recording of {calls}, as {names}.")
    return [*said, f"An unfinished recording is still to be saved. {failure}"] if failure else said


def sessions_on(tape: "Tape", options: ImportOptions) -> dict[int, Session]:
    """The conversations of a closed tape, by number. Any that cannot be built is noted on it."""

    options, found = replace(options, redactor=tape.reader.redact), {}
    for number, conversation in enumerate(tape.threads.conversations(), 1):
        try:
            found[number] = build(conversation, options)
        except (Unreadable, RecursionError) as error:
            tape.note(f"Conversation {number} was not saved: {why_unreadable(error)}.")
    for spec in options.splits.unused() if found else ():
        tape.note(f"--split {spec!r} marked nothing.")
    return found


def _save(
    store: Store,
    run: Run,
    folder: RunFolder,
    tape: "Tape",
    options: ImportOptions,
    *,
    keep_tape: bool = False,
) -> tuple[Imported | None, DiskError | None]:
    """Save whatever can be saved: unlike a file, a run cannot be read again."""
    found = sessions_on(tape, options)
    keep_tape = keep_tape or len(found) < len(tape.threads)
    for number, session in found.items():
        earlier = number if number < len(tape.threads) else None
        session.program = run.program and replace(
            run.program, conversation=earlier, split=run.split
        )
    waiting = [number for number in found if not folder.is_saved(number)]
    # All at once is quickest. If that fails, each goes alone, so that one cannot cost the rest.
    batches = [waiting] if len(waiting) == len(tape.threads) > 0 else [[n] for n in waiting]
    saved, failure = list[Imported](), None
    for batch in batches:
        stem = run.stem if len(batch) == len(tape.threads) else f"{run.stem}-{batch[0]}"
        try:
            saved.append(keep(store, [found[n] for n in batch], stem, options))
        except (DiskError, UsageError) as error:
            if len(batch) > 1:
                batches += ([number] for number in batch)
            elif isinstance(error, DiskError):
                failure = error
            else:
                keep_tape = True
                tape.note(f"Conversation {batch[0]} is too large for a session file.")
        else:
            for number in batch:
                folder.mark_saved(number)
    if keep_tape and not failure:
        tape.note(f"The run's calls are kept in {folder.set_aside()}.")
    if not failure:
        folder.finish()
    summaries = [summary for each in saved for summary in each.sessions]
    return replace(saved[-1], sessions=summaries) if saved else None, failure


def _program(command: Sequence[str], store: Store) -> Program:
    """The command as a session keeps it. A secret may follow its flag, as the next word."""
    redact = Redactor()
    typed = [word.encode(errors="replace").decode() for word in command]
    words = [
        redact(word) if redact(f"{flag} {word}").endswith(redact(word)) else MARK
        for flag, word in pairwise(["", *typed])
    ]
    try:
        directory = os.path.relpath(Path.cwd(), store.folder.resolve())
    except ValueError:  # on another drive
        directory = str(Path.cwd())
    return Program(command=tuple(words), directory=Path(directory).as_posix(), home=home_of(store))


def _stem(command: Sequence[str]) -> str:
    script = next((word for word in command if word.endswith(_SCRIPTS)), command[0])
    return Path(script).stem[:60].encode(errors="replace").decode()
