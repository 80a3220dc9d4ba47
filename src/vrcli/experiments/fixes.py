"""A fix to try: `--replace`, `--system` and `--against`, from what was given to a turn's edits."""

import os
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from vrcli import wording
from vrcli.errors import UsageError
from vrcli.experiments.experiment import Experiment
from vrcli.experiments.what_if import recorded_at
from vrcli.files import read_text
from vrcli.models.choice import normalise
from vrcli.models.interface import Model
from vrcli.redaction import MARK, Redactor
from vrcli.results import Ref
from vrcli.session.refs import locate, store_for
from vrcli.session.schema import Fix, Replacement
from vrcli.session.store import Folder
from vrcli.session.system_prompt import OldPrompt, losing, prompt_places, prompt_text
from vrcli.session.turn import RecordedTurn, split_id
from vrcli.words import excerpt

NewText = str | os.PathLike[str]
"""The text itself, or a `Path` to a file that holds it."""

MAX_BYTES = 5_000_000
MOST_NAMED = 6


class FixRequest(NamedTuple):
    """A fix as it was asked for, read and redacted, but not yet fitted to any turn."""

    fix: Fix
    """Its replacements have no `ids` yet, and its prompt still has its markers."""
    against: str | Model | None
    prompts: list[dict[str, str]]
    """The sources in the first old prompt that it was fitted to, if no marker kept them."""

    def fitted(self, recorded: RecordedTurn, *, lenient: bool = False) -> Fix:
        """The fix for one turn. With `lenient`, a source that the turn lacks is passed over."""
        replaced: list[Replacement] = []
        taken: set[int] = set()
        for each in self.fix.replaced:
            if lenient and not shows(recorded, each.source):
                continue
            positions = recorded.select([each.source])[1]
            if not taken.isdisjoint(positions):
                raise UsageError(f"--replace names {each.source} twice. Give it one new text.")
            taken |= positions
            replaced.append(each.model_copy(update={"ids": _ids(recorded, each.source)}))
        system = self.fix.system and self._prompt(self.fix.system, recorded)
        return self.fix.model_copy(update={"replaced": tuple(replaced), "system": system})

    def _prompt(self, text: str, recorded: RecordedTurn) -> str:
        """The new prompt for one turn. Text that differs between turns is theirs, and no rule."""
        sent, sources = OldPrompt(recorded).filled(text)
        if sources is not None:
            self.prompts[:] = [first := next(iter(self.prompts), sources)]
            for marker, said in (first | sources).items():
                if first.get(marker) != sources.get(marker):
                    raise losing(marker, said)
        return sent


def get_system_prompt(turn: Ref = None, *, sessions: Folder = None) -> str:
    """A turn's system prompt, to edit for `system=`. A marker stands for its named documents."""
    recorded = recorded_at(locate(store_for(turn, sessions), turn))
    if not (text := OldPrompt(recorded).to_edit()):
        raise UsageError(f"Turn {recorded.number} has no system prompt. Write one from scratch.")
    return text


def read_fix(
    replace: Mapping[str, NewText] | None, system: NewText | None, against: str | Model | None
) -> FixRequest | None:
    """Read the new texts and take their secrets out. None where no fix was asked for."""
    if not replace and system is None and against is None:
        return None
    replaced = []
    for source, given in (replace or {}).items():
        text, file = _read(given, f"--replace {source}")
        replaced.append(Replacement(source=source.strip(), text=text, file=file))
    prompt, file = (None, "") if system is None else _read(system, "--system")
    model = "" if against is None else normalise(against)
    fix = Fix(replaced=tuple(replaced), system=prompt, system_file=file, against=model)
    return FixRequest(fix, against, [])


def _read(given: NewText, flag: str) -> tuple[str, str]:
    """A new text that is fit to send and save, and the name of its file."""
    if isinstance(given, str):
        if os.path.isfile(given):  # noqa: PTH113 (`Path.is_file` raises on a long text)
            raise UsageError(
                f"{given!r} names a file, and a string is taken as the new text itself. "
                f"Give Path({given!r}) to read the file."
            )
        text, file = given.encode(errors="replace").decode(), ""
    else:
        path = Path(given).expanduser()
        text, file = read_text(path, MAX_BYTES), path.name.encode(errors="replace").decode()
    if "\0" in text:
        raise UsageError(f"{file or 'The new text'} is not plain text. Save it as UTF-8.")
    if not (text := re.sub(r"\r\n?", "\n", text).strip("\ufeff \t\n")):
        raise UsageError(
            f"{file or 'The new text'} is empty, so {flag} has nothing to put in. "
            "Write the new text in it, or drop a source with --without."
        )
    redact = Redactor()
    return redact(text), redact(file)


def shows(recorded: RecordedTurn, name: str) -> bool:
    """Whether the model was shown a source of this name or id."""
    try:
        return not recorded.select([name])[1].isdisjoint(recorded.consulted)
    except UsageError:
        return False


def _ids(recorded: RecordedTurn, name: str) -> tuple[str, ...]:
    """The outermost sources that a name covers."""
    positions = recorded.select([name])[1]
    covered = [recorded.sources[at] for at in recorded.consulted if at in positions]
    if not covered:
        raise not_shown(recorded, name, "replace")
    if len(calls := calls_under(recorded, name)) > 1:
        raise UsageError(
            f"{name} covers {len(calls)} calls, and one text can replace only one. "
            f"Name it: {wording.some(calls, MOST_NAMED)}."
        )
    ids = {source.id for source in covered}
    return tuple(source.id for source in covered if source.whole not in ids)


def not_shown(recorded: RecordedTurn, name: str, verb: str) -> UsageError:
    """The error for dropping or replacing a source that the model never saw."""
    state = recorded.sources[min(recorded.select([name])[1])].provenance.replace("_", " ")
    return UsageError(
        f"{name} was {state} in turn {recorded.number}, so there is nothing to {verb}. "
        "`vr sources` shows what the model saw."
    )


def calls_under(recorded: RecordedTurn, name: str) -> list[str]:
    """The calls that a tool's bare name covers, each as `--without` takes it."""
    if recorded.has_file(name) or split_id(name)[1:] != (None, None):
        return []
    parts = (split_id(recorded.sources[at].id) for at in recorded.consulted)
    calls = (f"{its}#{call or 1}" for its, call, _ in parts if its.casefold() == name.casefold())
    return list(dict.fromkeys(calls))


def changes_nothing(experiment: Experiment, fix: Fix) -> bool:
    """Whether the fix would send the same request to the same model."""
    return experiment.arm(fix.edits, model=fix.against).key == experiment.arm().key


def fix_notes(experiment: Experiment, fix: Fix) -> Iterator[str]:
    """What a fix did that its user may not expect."""
    recorded = experiment.recorded
    for each in fix.replaced:
        if len(each.ids) > 1:
            yield (
                f"{each.source} covers {len(each.ids)} passages. The new text takes the place of "
                f"the first, {each.ids[0]}, and the others are left empty."
            )
        if carriers := experiment.carriers(recorded.select([each.source])[1]).carriers:
            quoted = wording.some([f'{c.kind} "{c.text[:50]}"' for c in carriers], 2)
            yield f"The old text of {each.source} may live on in what was not edited: {quoted}."
        if MARK in each.text:
            yield f"The new text of {each.source} was sent with {MARK} in place of a secret."
    if fix.system is None:
        return
    messages = recorded.request.messages
    old, new = (text.splitlines() for text in (prompt_text(recorded), fix.system))
    hunks = (
        excerpt(" ".join(old[a:b]), " ".join(new[c:d]))
        for _, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes()
    )
    changes = [f"System prompt: {each}" for each in hunks if each]
    yield from changes[:MOST_NAMED]
    if more := len(changes[MOST_NAMED:]):
        yield f"`vr diff` shows {wording.count(more, 'more change')} to the system prompt."
    if later := sum(each.role == "system" for each in messages) - len(prompt_places(messages)):
        yield f"{wording.count(later, 'later system message')} in the conversation stayed."
