"""`check --add`: write a case from what has been proven about a turn."""

import os
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from vrcli.checks.results import Added
from vrcli.checks.suite import MAX_BYTES, Case, parse_suite, slug_of, suite_path
from vrcli.desks.loader import built_in_names, is_desk_file
from vrcli.errors import UsageError
from vrcli.experiments.why import why_at
from vrcli.files import legible, native, read_bytes, read_text, write_atomically
from vrcli.ingest.relay.unsaved import home_of
from vrcli.models import consent
from vrcli.reading.outcomes import ABSENT, UNDECIDED
from vrcli.records import replace
from vrcli.redaction import MARK, Redactor
from vrcli.results import Ref
from vrcli.session.lineage import conversation
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.schema import CLAIMS, Proof, Rerun
from vrcli.session.store import Folder, Store, save_to_commit
from vrcli.session.turn import RecordedTurn, split_id

_ASKING = ("subject", "consult", "offline", "max_tokens", "directory")


def add_case(
    turn: Ref = None,
    *,
    suite: str | os.PathLike[str] | None = None,
    name: str | None = None,
    model: str | None = None,
    transcript: bool = False,
    sessions: Folder = None,
) -> Added:
    """Append a case to a suite, making the file if need be. Calls no model.

    A turn from `record` becomes a `command` case, unless `transcript` is set.
    """
    import tomli_w

    store, path = store_for(turn, sessions), suite_path(suite)
    at = replace(locate(store, turn), rerun_number=None)
    recorded = at.recorded()
    proven = _proven(at, recorded)
    # Whatever a suite names, `--record` will pay for.
    proven["model"] = consent.for_rerun(store, at.session, proven["model"], model, free=False)
    old = read_text(path, MAX_BYTES) if path.exists() else ""
    name = legible(name or "") or _free_name(at, parse_suite(old, path).cases)
    asked = _at_desk(recorded, path.parent) or _by_command(recorded, store, path.parent)
    file = f"transcripts/{slug_of(name)}.json" if transcript or not asked else None
    fields = {"name": name, **({"transcript": file} if file else asked or {}), **proven}
    if file and proven.get("decision") == ABSENT:
        fields["turn"] = recorded.number  # It is not known to be absent from the earlier ones.
    text = f"[[case]]\n{tomli_w.dumps(fields)}"
    alone, among = (parse_suite(f"{each}\n{text}", path).cases[-1] for each in ("", old))
    # The suite's defaults must not turn it into another question.
    kept = {
        key: getattr(alone, key) for key in _ASKING if getattr(alone, key) != getattr(among, key)
    }
    text += tomli_w.dumps(kept)
    if file:
        _write_transcript(path.parent / native(file), recorded)
    _append(path, old, text)
    return Added(
        suite=legible(path),
        name=name,
        case=text,
        transcript=file and legible(path.parent / file),
        command=alone.command,
    )


def _free_name(at: Located, cases: list[Case]) -> str:
    """The start of the turn's question, numbered if one of the cases has that name."""
    taken = {"", *(case.slug for case in cases)}
    asked = " ".join(Redactor()(at.recorded().question).split())[:60].strip()
    stem = asked or f"{at.name} turn {at.turn}"
    names = (stem if n == 1 else f"{stem} {n}" for n in count(1))
    return next(each for each in names if slug_of(each) not in taken)


def _append(path: Path, old: str, text: str) -> None:
    """Add to a file's own bytes, so that the rest of it stays as its editor saved it."""
    before = read_bytes(path, MAX_BYTES) if path.exists() else b""
    gap = "" if not old or old.endswith("\n\n") else "\n" if old.endswith("\n") else "\n\n"
    added = (gap + text).replace("\n", "\r\n" if b"\r\n" in before else "\n")
    write_atomically(path.resolve(), before + added.encode(), private=False)


def _proven(at: Located, recorded: RecordedTurn) -> dict[str, Any]:
    """The verdicts on the model and outcome that were tested last."""
    rows: list[Rerun | Proof] = [rerun for rerun in recorded.session.reruns if not rerun.fix]
    rows += recorded.session.proofs
    rows = [row for row in rows if row.turn == at.turn and not row.replan]
    rows = [row for row in rows if row.original not in (None, UNDECIDED)]
    rows.sort(key=lambda row: row.at)
    why = why_at(at, outcome=rows[-1].outcome if rows else None)
    if why.outcome == CLAIMS and why.proof:
        return {"model": why.proof.model, "grounded": True}
    sets: dict[str, list[tuple[str, ...]]] = {"changed": [], "held": [], "inconclusive": []}
    for test in why.verdicts if rows else ():
        if (test.model, test.outcome, test.replan) == (rows[-1].model, rows[-1].outcome, False):
            sets[(test.without_carriers or test.result).verdict].append(test.without)
    # One of a redundant pair holds when dropped alone, but the answer is not independent of it.
    deciding = {name for names in sets["changed"] for name in names}
    linked = set(map(recorded.selector, why.proof.linked if why.proof else ()))
    idle = [names for names in sets["held"] if (deciding | linked).isdisjoint(names)]
    if not (deciding or idle):
        raise UsageError(
            f"Nothing has been proven about turn {why.turn} yet. "
            f"Run `vr why {why.ref} --prove` or `vr rerun {why.ref} --without SOURCE` first."
        )

    def written(groups: list[tuple[str, ...]], apart: set[str]) -> list[str | list[str]]:
        kept = recorded.select(apart)[1]
        named = ({_lasting(recorded, source, kept) for source in each} for each in groups)
        lasting = dict.fromkeys(tuple(sorted(each)) for each in named)
        return [names[0] if len(names) == 1 else list(names) for names in lasting]

    last = rows[-1]
    fields = {"model": last.model, "outcome": last.outcome, "decision": last.original}
    expected = {
        "depends_on": written(sets["changed"], set()),
        "independent_of": written(idle, deciding),
    }
    return fields | {key: value for key, value in expected.items() if value}


def _lasting(recorded: RecordedTurn, source: str, apart: frozenset[int]) -> str:
    """A source's name in place of its number, which shifts as files and results come and go.

    A name may cover other passages of its file too, so long as none of them is in `apart`.
    """
    name = next((s.name for s in recorded.sources if recorded.selector(s.id) == source), "")
    if not name or split_id(source)[1:] == (None, None):
        return source
    try:
        own, covered = (recorded.select([each])[1] for each in (source, name))
    except UsageError:
        return source
    return name if own <= covered and apart.isdisjoint(covered) else source


def _by_command(recorded: RecordedTurn, store: Store, home: Path) -> dict[str, Any] | None:
    """How to run the turn again, if `vr record` made it here and its command held no secret."""
    program = recorded.session.program
    if not program or program.home != home_of(store) or any(MARK in w for w in program.command):
        return None
    ran_in = (store.folder.resolve() / program.directory).resolve()
    name, *words = program.command
    # An absolute path would not be there in CI.
    if Path(name).is_absolute() and shutil.which(Path(name).name) == name:
        name = Path(name).name
    words = [
        Path(w).relative_to(ran_in).as_posix() if Path(w).is_relative_to(ran_in) else w
        for w in words
    ]
    directory = Path(os.path.relpath(ran_in, home.resolve())).as_posix()
    fields = {
        "command": [name, *words],
        "directory": "" if directory == "." else directory,
        "conversation": program.conversation,
        "turn": recorded.number,
        "split": "".join(program.split),
    }
    # A case takes one pattern, and its sources must be those that were proven.
    return (
        {key: value for key, value in fields.items() if value} if len(program.split) < 2 else None
    )


def _at_desk(recorded: RecordedTurn, home: Path) -> dict[str, Any] | None:
    """How to ask the turn again, unless it is imported or part of a what-if."""
    session, turn, setup = recorded.session, recorded.turn, recorded.request.setup
    desk = session.desk
    if (
        session.ignored
        or session.edited
        or session.system
        or not (desk in built_in_names() or (is_desk_file(desk) and Path(desk).is_file()))
    ):
        return None
    first = recorded.number
    while earlier := session.turns[first - 1].history:
        first = earlier[0]
    turns = [RecordedTurn(session, number) for number in range(first, recorded.number + 1)]
    questions = [each.question for each in turns if each.turn.status == "complete"]
    fields = {
        "desk": Path(os.path.relpath(desk, home)).as_posix() if is_desk_file(desk) else desk,
        "question": questions if len(questions) > 1 else recorded.question,
        "subject": turn.subject,
        "consult": "" if setup.tools else "all",
        "offline": recorded.illustration,
        "max_tokens": 0
        if setup.answer_tokens == Case(name="any").max_tokens
        else setup.answer_tokens,
    }
    return {key: Redactor().data(value) for key, value in fields.items() if value}


def _write_transcript(path: Path, recorded: RecordedTurn) -> None:
    if path.exists():
        raise UsageError(f"{path} already exists. Choose another --name.")
    save_to_commit(path, Redactor().session(conversation(recorded.session, recorded.number)))
