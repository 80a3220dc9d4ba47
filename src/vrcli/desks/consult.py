"""Consulting a desk's sources during one turn, with an honest label on whatever comes back."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from vrcli.desks import prompt
from vrcli.desks.desk import Desk, Subject
from vrcli.desks.frozen import RecordedResults
from vrcli.desks.sources import fetching
from vrcli.desks.sources.base import Evidence, SourceCall, Unavailable, Unclear, Unreached, heading
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.environment import secrets_of
from vrcli.desks.sources.passages import shorten
from vrcli.desks.sources.specs import Builtin, Mcp, SourceSpec
from vrcli.desks.sources.template import as_text
from vrcli.desks.subject import abbreviates, fiction_in, holds, is_same, one_meaning, stand_in_for
from vrcli.records import replace
from vrcli.redaction import Redactor
from vrcli.session.edits import EDITED, UNUSED
from vrcli.session.lineage import LEAST_WORDS, digest
from vrcli.session.messages import Source, Tool
from vrcli.session.schema import KeptEdit, Session
from vrcli.session.turn import split_id

IGNORED = "left out by a fork"
MAX_DETAIL = 600
Note = Callable[[Any, str, str], None]


def _unavailable(why: str) -> Evidence:
    return Evidence("This source is unavailable.", "unavailable", why)


def _with_edit(found: Evidence, edit: KeptEdit, subject: str) -> Evidence:
    """What a source said, with a fork's replacement made wherever it applies."""
    of_any_text = not (edit.digest or edit.name) and edit.subject in ("", subject)
    if of_any_text or edit.digest == digest(found.whole):
        return Evidence(edit.text, "edited", EDITED)
    files = [*found.names, *[""] * (len(found.items) - len(found.names))]
    places = [
        at
        for at, (file, body) in enumerate(zip(files, found.bodies, strict=False))
        if digest(body) == edit.digest
        or (edit.name and edit.name in (file, file.partition("#")[0]))
    ]
    items = list(found.items)
    for at in places:
        head = heading(files[at]) if items[at].startswith(heading(files[at])) else ""
        items[at] = head + edit.text.removeprefix(head) if at == places[0] else ""
    return replace(found, items=tuple(items), edited=found.edited | {*places})


class Lookup:
    """One consultation. It has evidence at every moment, so an interrupted turn stays whole."""

    def __init__(self, source: str, spec: SourceSpec, arguments: str) -> None:
        self.id = source
        self.spec = spec
        self.arguments = arguments
        self.evidence = _unavailable("the turn stopped before it answered")


class Consulter:
    """Serves one turn's calls to a desk's sources."""

    def __init__(
        self,
        desk: Desk,
        context: Context,
        subject: str = "",
        session: Session | None = None,
        note: Note = lambda kind, source, text: None,
        notice: Callable[[str], None] = lambda message: None,
        *,
        stand_ins: bool,
        frozen: RecordedResults | None = None,
    ) -> None:
        """`session` has what a fork leaves out or replaces."""
        self._desk, self._context, self.subject = desk, context, subject
        ignored, edited = (session.ignored, session.edited) if session else ((), ())
        self.cautions: set[str] = set()
        """What the sources that answered want the user to know."""
        self.asking = ""
        """What a source needs the user to say, before there can be an answer."""
        self._note, self._notice = note, notice
        self._stand_ins, self._frozen, self._edited = stand_ins, frozen, edited
        self._redact = Redactor(certain=secrets_of(desk.source))
        self._calls: Counter[str] = Counter()
        self._digests = {(split_id(each.id)[0], each.digest) for each in ignored}
        self._contents = {each.digest for each in ignored if each.digest}
        self._withheld: list[Source] = []
        self.offered = {s.name: s for s in desk.source if (s.name, "") not in self._digests}

    def absent(self) -> tuple[Source, ...]:
        """The sources that the model was not shown."""
        unused = (
            Source(id=spec.name, provenance="not_consulted", detail=UNUSED)
            if spec.name in self.offered
            else Source(id=spec.name, provenance="ignored", detail=IGNORED)
            for spec in self._desk.source
            if not self._calls[spec.name]
        )
        return (*unused, *self._withheld)

    async def tools(self) -> tuple[Tool, ...]:
        """The sources that a fork has not left out, as the model is offered them."""
        return tuple(await asyncio.gather(*map(self._tool, self.offered.values())))

    async def _tool(self, spec: SourceSpec) -> Tool:
        if not isinstance(spec, Mcp) or spec.declared:
            return prompt.tool_for(spec)
        try:
            tool = await (await fetching.mcp_client()).describe(spec, self._context)
            return Tool.model_validate(self._redact.data(tool.plain()))
        except Exception as error:
            # It is offered all the same, and a call to it records the reason.
            self._notice(f"{spec.name}: {shorten(self._redact(str(error)), MAX_DETAIL)}")
            return prompt.tool_for(spec)

    def lookup(self, name: str, arguments: str = "") -> Lookup:
        """Give a call its id, and fetch nothing yet."""
        self._calls[name] += 1
        number = self._calls[name]
        return Lookup(name if number == 1 else f"{name}#{number}", self.offered[name], arguments)

    async def run(self, lookups: Sequence[Lookup]) -> None:
        """Fetch the evidence of some lookups, side by side."""
        await asyncio.gather(*map(self._run, lookups))

    async def _run(self, lookup: Lookup) -> None:
        self._note("consult", lookup.id, "")
        found = self._clean(await self._fetch(lookup))
        for edit in (each for each in self._edited if each.id == lookup.spec.name):
            found = _with_edit(found, edit, self.subject)
        lookup.evidence = self._without_ignored(lookup, found)
        self._note("result", lookup.id, lookup.evidence.provenance)
        caution = found.detail if found.provenance == "unavailable" else found.caution
        if caution and not self.asking:
            self._notice(f"{lookup.id}: {caution}")
        if found.caution:
            self.cautions.add(f"{lookup.id}: {found.caution}")

    def _clean(self, found: Evidence) -> Evidence:
        """Fit to record: valid Unicode, and no secret. Nothing is cut before it is redacted."""

        def clean(text: str) -> str:
            return self._redact(text.encode(errors="replace").decode())

        return Evidence(
            clean(found.text),
            found.provenance,
            shorten(clean(found.detail), MAX_DETAIL),
            tuple(map(clean, found.items)),
            tuple(map(clean, found.places)),
            shorten(clean(found.caution), MAX_DETAIL),
            tuple(map(clean, found.names)),
        )

    async def _fetch(self, lookup: Lookup) -> Evidence:
        spec = lookup.spec
        try:
            call = self._call(lookup)
        except Unavailable as error:
            return _unavailable(str(error))
        if self._frozen and (
            kept := self._frozen.recall(lookup.id, spec, call, self._context.dated)
        ):
            return kept
        stand_in = stand_in_for(spec.stand_ins, call.subject, call.arguments.get("year"))
        if self._desk.subject and call.subject in self._desk.subject.fictional:
            why = f"{call.subject} is fictional, and is never looked up"
            if stand_in or isinstance(spec, Builtin):
                return Evidence(stand_in, "synthetic", why) if stand_in else _unavailable(why)
        return await self._or_stand_in(spec, call, stand_in if self._stand_ins else "")

    async def _or_stand_in(self, spec: SourceSpec, call: SourceCall, stand_in: str) -> Evidence:
        """What a source says. Only one that was not reached may be stood in for."""
        try:
            return await self._ask(spec, call)
        except TimeoutError:
            why = f"no answer within {spec.timeout:g} seconds"
        except Unreached as error:
            why = str(error)
        except Unavailable as error:
            if isinstance(error, Unclear) and holds(self._context.dated, error.words):
                self.asking = self.asking or error.ask
            return _unavailable(str(error))
        except Exception as error:
            # One source's fault must not cost the turn, whose other calls are already paid for.
            return _unavailable(f"it failed with {type(error).__name__}: {error}")
        if stand_in:
            return Evidence(stand_in, "fallback", f"stand-in data: {why}")
        return _unavailable(why)

    async def _ask(self, spec: SourceSpec, call: SourceCall) -> Evidence:
        if isinstance(spec, Mcp):
            await fetching.mcp_client()  # Importing it is not the server's time.
        async with asyncio.timeout(spec.timeout):
            found = await fetching.fetch(spec, call, self._context)
        size = sum(len(text.encode(errors="replace")) for text in (found.text, *found.items))
        if size > spec.max_bytes:
            raise Unavailable(f"it gave {size:,} bytes, and max_bytes is {spec.max_bytes:,}")
        if spec.label:
            return replace(found, provenance=spec.label, detail=f"made up; {found.detail}")
        return found

    def _call(self, lookup: Lookup) -> SourceCall:
        """The model's arguments, as far as the desk lets it choose them."""
        spec, subject = lookup.spec, self._desk.subject
        try:
            given = json.loads(lookup.arguments or "{}")
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, dict):
            raise Unavailable("the model's arguments were not a JSON object")
        meant = self._meant(subject, spec, given) if subject else ""
        if spec.declared or not isinstance(spec, Mcp):
            given = {name: value for name, value in given.items() if name in spec.declared}
        if subject and meant:
            given[subject.kind], meant = meant, one_meaning(subject, meant)
        needed = {*spec.arguments, *(spec.used & {subject.kind} if subject else ())}
        for name in sorted(needed - {*spec.optional}):
            if given.get(name) in (None, ""):
                raise Unavailable(f"no {name} was given")
        return SourceCall(given, self._context.question, meant)

    def _meant(self, subject: Subject, spec: SourceSpec, given: dict[str, Any]) -> str:
        """Whom a call is about. One subject's data is never the answer to a call about another."""
        current = self.subject
        name = as_text(subject.kind, given.get(subject.kind))
        if name and self._desk.pins(spec):
            if not is_same(subject, name, current):
                raise Unavailable(f"it was asked about {name!r}, not the current {subject.kind}")
            name = ""
        question = self._context.question
        # A model makes up a ticker for a company that has none.
        ticker = fiction_in(subject, question) == current != "" and not holds(question, name)
        if not name or (ticker and abbreviates(name, current)):
            name = current
        return fiction_in(subject, name) or name

    def _without_ignored(self, lookup: Lookup, found: Evidence) -> Evidence:
        def ignored(text: str) -> bool:
            content = digest(text)
            telling = found.provenance != "unavailable" and len(text.split()) >= LEAST_WORDS
            own = (lookup.spec.name, content) in self._digests
            return own or (telling and content in self._contents)

        if not self._contents:
            return found
        if ignored(found.whole):
            return Evidence("This source is unavailable.", "ignored", IGNORED)
        items = list(found.items)
        for at, item in enumerate(found.bodies):
            if ignored(item):
                detail = "; ".join(filter(None, [*found.places[at : at + 1], IGNORED]))
                self._withheld.append(
                    Source(id=f"{lookup.id}[{at + 1}]", provenance="ignored", detail=detail)
                )
                items[at] = ""
        return replace(found, items=tuple(items))
