"""Everything that a case's recording rests on, so that no change leaves it green."""

import codecs
import hashlib
import mimetypes
import os
import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from vrcli.checks.suite import COMMAND_SETTINGS, DESK_SETTINGS, TRANSCRIPT_SETTINGS, Case, Suite
from vrcli.desks import prompt
from vrcli.desks.desk import Desk
from vrcli.desks.listing import unread_files
from vrcli.desks.loader import is_desk_file, load_desk
from vrcli.desks.sources.documents import is_document
from vrcli.desks.sources.folder import real
from vrcli.desks.sources.specs import Files, SourceSpec
from vrcli.desks.sources.template import placeholders
from vrcli.errors import UsageError
from vrcli.files import legible, native, reading
from vrcli.redaction import Redactor
from vrcli.session.lineage import fingerprint
from vrcli.session.schema import Input, Session
from vrcli.session.turn import RecordedTurn, split_id
from vrcli.words import excerpt

Inputs = dict[str, Input]
MOST_CHANGES = 8


def _hidden(value: object) -> Input:
    return Input(digest=fingerprint(value))


def _file(path: Path) -> Input:
    """The same however an editor or git ends its lines."""
    digest = hashlib.sha256()
    with reading(path) as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        # Completing the line keeps a CR with its LF.
        while block := file.read(1 << 20) + file.readline(1 << 20):
            digest.update(block.replace(b"\r\n", b"\n"))
    return Input(digest=digest.hexdigest()[:16])


class SuiteInputs:
    """A suite's desks and files as they are now, each read once."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self.redact = Redactor()
        self._desk = cache(self._load_desk)
        self._transcript = cache(lambda name: _file(suite.beside(name)))
        self._unread = cache(lambda name: unread_files(self._desk(name)[0]))

    def desk(self, case: Case) -> Desk:
        """The desk of a case that has one."""
        return self._desk(case.desk)[0]

    def outcome(self, case: Case) -> str | None:
        """The case's own outcome, or else its desk's."""
        return case.outcome or (self.desk(case).outcome if case.desk else None)

    def of(self, case: Case) -> Inputs:
        """All that the case rests on now, by the name that a report gives it."""
        common = {
            "model": self._shown(case.model),
            "outcome": self._shown(self.outcome(case) or ""),
        }
        recorded = COMMAND_SETTINGS if case.command else TRANSCRIPT_SETTINGS
        names = DESK_SETTINGS if case.desk else recorded
        settings = (f"{name}={getattr(case, name)}" for name in names)
        common["settings"] = self._shown(" ".join(settings))
        if case.desk:
            asked = self._shown("\n".join(case.questions), case.questions)
            return common | {"question": asked} | self._desk(case.desk)[1]
        if case.command:
            tape = self._suite.tape(case)
            command = {"command": self._shown(shlex.join(case.command))}
            return common | command | ({"tape": _file(tape)} if tape.exists() else {})
        return common | {"transcript": self._transcript(case.transcript)}

    def files(self, case: Case) -> list[str]:
        """The documents that a desk's `files` sources can read."""
        desk, inputs = self._desk(case.desk)
        heads = tuple(f"{source_key(s)}: file " for s in desk.source if isinstance(s, Files))
        return [key.partition(": file ")[2] for key in inputs if key.startswith(heads)]

    def unread(self, case: Case, session: Session) -> Iterator[tuple[str, str, bool]]:
        """Each file that the case's desk cannot read, why, and whether the case rests on it."""
        for spec in self.desk(case).source if case.desk else ():
            if not (isinstance(spec, Files) and (files := self._unread(case.desk)[spec.name])):
                continue
            turns = (RecordedTurn(session, at + 1) for at in range(len(session.turns)))
            read = [turn.sources[at] for turn in turns for at in turn.consulted]
            calls = [each for each in read if split_id(each.id)[0] == spec.name and not each.whole]
            # Under a path with an argument, only the file that a call chose was wanted.
            chosen = all(map(placeholders, spec.paths))
            for file, why in files.items():
                wanted = [call for call in calls if not chosen or Path(file).name in call.detail]
                kind = (mimetypes.guess_type(file)[0] or "").partition("/")[0]
                yield file, why, bool(wanted) and kind not in ("image", "audio", "video", "font")

    def _shown(self, text: str, value: object = None) -> Input:
        return Input(digest=fingerprint(value or text), text=self.redact(text))

    def _load_desk(self, name: str) -> tuple[Desk, Inputs]:
        typed = name.replace("\\", "/") if is_desk_file(name) else name
        desk = load_desk(native(typed), self._suite.path.parent)
        tools = (
            f"{spec.name}: {spec.description} "
            + " ".join(f"({name}: {about})" for name, about in spec.declared.items())
            for spec in desk.source
        )
        inputs = {
            "prompt": self._shown(prompt.system_message(desk).text),
            "tools": self._shown("\n".join(tools)),
            "subject": _hidden(desk.subject and desk.subject.definition()),
        }
        for spec in desk.source:
            inputs |= self._source(spec)
        return desk, inputs

    def _source(self, spec: SourceSpec) -> Inputs:
        # Hidden, since a URL or header in a desk file may hold a secret.
        inputs = {source_key(spec): _hidden(spec.definition())}
        suite, recordings = real(self._suite.path), real(self._suite.recordings)
        for path in spec.local_files():
            if (whole := real(path)) == suite or whole.parent == recordings:
                raise UsageError(
                    f"The source {spec.name} would read {path.name}, which belongs to this suite "
                    "and holds its answers. Point it at a folder of its own."
                )
            absolute = isinstance(spec, Files) and not path.is_relative_to(spec.home)
            name = Path(path if absolute else os.path.relpath(path, spec.home)).as_posix()
            content = _file(path)
            # A recording that did not read a document as text does not stand for it.
            as_text = isinstance(spec, Files) and is_document(path)
            key = f"{source_key(spec)}: file {legible(name)}"
            inputs[key] = _hidden(["as text", content.digest]) if as_text else content
        return inputs


def source_key(spec: SourceSpec) -> str:
    """What a source's inputs are named after."""
    return f"source {spec.name}"


def versions(desk: Desk, inputs: Inputs, offline: bool) -> dict[str, str]:
    """For each source, a digest of all that makes it what it is, short of fetching."""
    return {
        spec.name: fingerprint(
            [offline, {k: v for k, v in inputs.items() if k.split(":")[0] == source_key(spec)}]
        )
        for spec in desk.source
    }


def changed(old: Inputs, new: Inputs) -> list[str]:
    """The names of the inputs that differ."""
    gone = Input(digest="")
    return [key for key in new | old if old.get(key, gone).digest != new.get(key, gone).digest]


def differences(old: Inputs, new: Inputs) -> list[str]:
    """What differs, in words."""
    keys, lines = changed(old, new), []
    for key in keys[:MOST_CHANGES]:
        if key not in old or key not in new:
            lines.append(f"{key} {'is new' if key in new else 'is gone'}")
        elif words := excerpt(old[key].text, new[key].text):
            lines.append(f"{key} changed: {words}")
        else:
            lines.append(f"{key} changed" + ", though not in its words" * bool(old[key].text))
    return lines + [f"and {len(keys) - MOST_CHANGES:,} more"] * (len(keys) > MOST_CHANGES)
