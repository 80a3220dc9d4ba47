"""Consulting a desk's sources during one turn, with an honest label on whatever comes back."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from vrcli.desks.desk import Desk, SourceSpec
from vrcli.desks.subject import known_as
from vrcli.models.redaction import Redactor
from vrcli.recording.lineage import digest
from vrcli.recording.messages import Source
from vrcli.recording.scene import split_id
from vrcli.recording.schema import Ignored
from vrcli.sources.base import Evidence, Unavailable, Unreached
from vrcli.sources.context import Context

IGNORED = "left out by a fork"
Note = Callable[[Any, str, str], None]


def _unavailable(why: str) -> Evidence:
    return Evidence("This source is unavailable.", "unavailable", why)


class Lookup:
    """One consultation. It has evidence at every moment, so an interrupted turn stays whole."""

    def __init__(self, source: str, spec: SourceSpec, arguments: str) -> None:
        self.id = source
        self.spec = spec
        self.arguments = arguments
        self.evidence = _unavailable("the turn stopped before it answered")


class Consulter:
    def __init__(
        self,
        desk: Desk,
        context: Context,
        subject: str,
        ignored: Sequence[Ignored],
        note: Note,
        *,
        stand_ins: bool,
    ) -> None:
        self._desk = desk
        self._context = context
        self._subject = subject
        self._note = note
        self._stand_ins = stand_ins
        self._redact = Redactor()
        self._calls: Counter[str] = Counter()
        self._digests = {(split_id(each.id)[0], each.digest) for each in ignored}
        self._withheld: list[Source] = []
        self.offered = {s.name: s for s in desk.source if (s.name, "") not in self._digests}

    def absent(self) -> tuple[Source, ...]:
        """The sources that the model was not shown."""
        unused = (
            Source(spec.name, "not_consulted", "the model did not use it for this reply")
            if spec.name in self.offered
            else Source(spec.name, "ignored", IGNORED)
            for spec in self._desk.source
            if not self._calls[spec.name]
        )
        return (*unused, *self._withheld)

    def lookup(self, name: str, arguments: str = "") -> Lookup:
        self._calls[name] += 1
        number = self._calls[name]
        return Lookup(name if number == 1 else f"{name}#{number}", self.offered[name], arguments)

    async def run(self, lookups: Sequence[Lookup]) -> None:
        await asyncio.gather(*map(self._run, lookups))

    async def _run(self, lookup: Lookup) -> None:
        self._note("consult", lookup.id, "")
        found = await self._fetch(lookup)
        redact = self._redact
        items = tuple(map(redact, found.items))
        found = Evidence(redact(found.text), found.provenance, redact(found.detail), items)
        lookup.evidence = self._without_ignored(lookup, found)
        self._note("result", lookup.id, lookup.evidence.provenance)

    async def _fetch(self, lookup: Lookup) -> Evidence:
        spec, subject = lookup.spec, self._desk.subject
        try:
            arguments = json.loads(lookup.arguments or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return _unavailable("the model's arguments were not a JSON object")
        if subject and self._subject and not arguments.get(subject.kind):
            arguments[subject.kind] = self._subject
        try:
            async with asyncio.timeout(spec.timeout):
                return await spec.fetch()(arguments, self._context)
        except TimeoutError:
            why = f"no answer within {spec.timeout:g} seconds"
        except Unreached as error:
            why = str(error)
        except Unavailable as error:
            return _unavailable(str(error))
        except Exception as error:
            # One source's fault must not cost the turn, whose other calls are already paid for.
            return _unavailable(f"it failed with {type(error).__name__}: {str(error)[:200]}")
        about = known_as(subject, str(arguments.get(subject.kind))) if subject else []
        if self._stand_ins and len(about) == 1 and about[0] in spec.stand_ins:
            return Evidence(spec.stand_ins[about[0]], "fallback", f"stand-in data: {why}")
        return _unavailable(why)

    def _without_ignored(self, lookup: Lookup, found: Evidence) -> Evidence:
        def ignored(text: str) -> bool:
            return (lookup.spec.name, digest(text)) in self._digests

        if ignored("\n\n".join([found.text, *found.items])):
            return Evidence("This source is unavailable.", "ignored", IGNORED)
        kept = tuple(item for item in found.items if not ignored(item))
        # Withheld items are numbered after the rest, so that ids stay distinct.
        for number in range(len(kept) + 1, len(found.items) + 1):
            self._withheld.append(Source(f"{lookup.id}[{number}]", "ignored", IGNORED))
        return replace(found, items=kept)
