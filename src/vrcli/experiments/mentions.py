"""Where something sits in a request: in sources, in the agent's own words, and in their echoes.

Nothing here calls a model. It lays out the lanes by which a value could have reached a turn, and
the edits that leave just one of them open.
"""

import json
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from vrcli.experiments.experiment import Experiment, Measurement
from vrcli.experiments.passages import Excerpt, blanking
from vrcli.reading.calls import values_of
from vrcli.reading.outcomes import PRESENT
from vrcli.reading.sentences import sentences
from vrcli.reading.values import holds, leaves, parsed, pattern_of
from vrcli.session.edits import NOTICE
from vrcli.session.messages import ToolCall
from vrcli.session.schema import Edit, Prose, Rewrite
from vrcli.session.turn import RecordedTurn, Span, sources_in
from vrcli.words import WORD

ECHO = 0.75
"""The share of a sentence's words, besides the value, that another must have to be its echo."""
LEAST_ECHO = 3
"""Fewer words than this, besides the value, may be in two sentences by chance."""
MOST_VALUES = 2
"""How many of a call's arguments are tried as the thing that was passed along."""
SHORT_RELAY = 3
"""Up to this many stored notes are followed one by one. With more, the earliest is tried first."""


@dataclass(frozen=True)
class Writing:
    """A sentence or argument that the agent wrote, in the message at a position in the request."""

    message: int
    text: str
    call: ToolCall | None = None

    def __hash__(self) -> int:
        return hash((self.message, self.text))


@dataclass(frozen=True)
class Echo:
    """A sentence of a result, and the stretch of it that gives a writing back."""

    sentence: Excerpt
    stretch: Span
    of: Writing
    asked: bool
    """The result answers that very call, as a search repeats its query."""


@dataclass(frozen=True)
class Lane:
    """One way for a value to reach a turn: what stays when every other mention is gone."""

    writings: tuple[Writing, ...] = ()
    echoes: tuple[Echo, ...] = ()
    excerpts: tuple[Excerpt, ...] = ()

    @property
    def writing(self) -> Writing | None:
        """The agent's own words that it goes back to. None where it starts in a source."""
        return next(iter([*self.writings, *(echo.of for echo in self.echoes)]), None)

    @property
    def quoted(self) -> list[Excerpt]:
        """Its sentences in sources."""
        return [*self.excerpts, *(echo.sentence for echo in self.echoes)]


def writings_in(recorded: RecordedTurn, value: str = "") -> list[Writing]:
    """What the agent wrote earlier in the request, in order: all, or what holds a value."""
    found = []
    # The program wrote a prefill, whatever the sources said.
    for at, message in enumerate(recorded.request.messages[: -1 if recorded.prefill else None]):
        if message.role == "assistant":
            given = [(text, call) for call in message.tool_calls for text in leaves(call)]
            for text, call in [(message.text, None), *given]:
                if not value or holds(text, value):
                    said = (each for _, _, each in sentences(text))
                    found += [Writing(at, s, call) for s in said if not value or holds(s, value)]
    return list(dict.fromkeys(found))


class Mentions:
    """The mentions of a value in a turn's request. `base` is edited in every arm."""

    def __init__(
        self,
        experiment: Experiment,
        value: str,
        writings: Sequence[Writing],
        base: Sequence[Edit] = (),
    ) -> None:
        """With no `value`, the mentions are just the `writings` and their echoes."""
        self.experiment, self.value, self.base = experiment, value, base
        self.writings = writings
        self._sources = experiment.recorded.sources
        said = list(self._sentences())
        self.echoes = [echo for each in said if (echo := self._echo(each))]
        self.excerpts = said if value else [echo.sentence for echo in self.echoes]

    @classmethod
    def of(cls, experiment: Experiment, value: str) -> "Mentions":
        """Every mention of a value."""
        return cls(experiment, value, writings_in(experiment.recorded, value))

    @property
    def everything(self) -> Lane:
        """The lane that keeps every mention."""
        return Lane(tuple(self.writings), (), tuple(self.excerpts))

    @cached_property
    def origins(self) -> list[Lane]:
        """The sentences that echo nothing, earliest first, each with its copies."""
        echoing = {echo.sentence for echo in self.echoes}
        copies: dict[str, list[Excerpt]] = {}
        for each in self.excerpts:
            if each not in echoing:
                copies.setdefault(each.text, []).append(each)
        return [Lane(excerpts=tuple(each)) for each in copies.values()]

    @cached_property
    def lanes(self) -> list[Lane]:
        """The likeliest first: a stored note, the agent's own words, and then a source."""
        stored = [Lane(echoes=(echo,)) for echo in self.echoes if not echo.asked]
        asked = [Lane(echoes=(echo,)) for echo in self.echoes if echo.asked]
        by_message: dict[int, list[Writing]] = {}
        for each in self.writings:
            by_message.setdefault(each.message, []).append(each)
        own = [Lane(tuple(each)) for each in by_message.values()]
        # What a result adds to an echo may be the cause, as when a look-up fetches an injection.
        added = [Lane(excerpts=(e.sentence,)) for e in self.echoes if self._around(e)]
        stored = stored[::-1] if len(stored) <= SHORT_RELAY else stored
        return [*stored, *own[:1], *self.origins, *own[1:], *asked, *added]

    def edits(self, kept: Lane, *, alone: bool = False, whole: bool = False) -> list[Edit]:
        """The edits that remove every other mention.

        With `alone`, all else in the sources goes too; with `whole` too, all other sources.
        """
        stay = set(kept.quoted)
        gone = [each for each in self.excerpts if each not in stay]
        gone += (each for echo in kept.echoes for each in self._around(echo))
        if alone:
            holders = {each.position for each in stay}
            units = self.experiment.recorded.units
            gone += (Excerpt(at, None, "") for at in units if at not in holders)
            for at in () if whole else holders:
                spans = [self._span(each) for each in stay if each.position == at]
                gone += (
                    Excerpt(at, (start, stop), text)
                    for start, stop, text in sentences(self._sources[at].text)
                    if not any(low < stop and start < high for low, high in spans)
                )
        own = self._rewritten(set(self.writings) - set(kept.writings))
        return [*blanking(self.experiment, list(dict.fromkeys(gone))), *own, *self.base]

    def _sentences(self) -> Iterator[Excerpt]:
        """The sentences of sources that hold the value, or with none all that could be echoes."""
        first = min((each.message for each in self.writings), default=None)
        for at in self.experiment.recorded.units:
            source = self._sources[at]
            if self.value:
                possible = "\\" in source.text or holds(source.text, self.value)
            else:
                possible = first is not None and self._places[source.id] > first
            if source.attached or not possible:
                continue
            found = list(sentences(source.text))
            held = [each for each in found if not self.value or holds(each[2], self.value)]
            if held and len(found) == 1 and found[0][2] == source.body.strip():
                yield Excerpt(at, None, found[0][2])
                continue
            yield from (Excerpt(at, (start, stop), text) for start, stop, text in held)
            # JSON's keys and numbers are in no sentence.
            starts = [start for start, _, _ in held]
            for match in pattern_of(self.value).finditer(source.text) if self.value else ():
                before = bisect_right(starts, match.start())
                if not before or held[before - 1][1] <= match.start():
                    yield Excerpt(at, match.span(), match[0])

    @cached_property
    def _places(self) -> dict[str, int]:
        """By source, the position of its message."""
        messages = enumerate(self.experiment.recorded.request.messages)
        return {source.id: at for at, message in messages for source in sources_in(message)}

    @cached_property
    def _worded(self) -> list[tuple[Writing, set[str]]]:
        """The calls' arguments with their words, latest first. No tool is sent the prose."""
        return [(each, self._words(each.text)) for each in reversed(self.writings) if each.call]

    def _words(self, text: str) -> set[str]:
        return set(WORD.findall(text.casefold())) - set(WORD.findall(self.value.casefold()))

    def _echo(self, sentence: Excerpt) -> Echo | None:
        source, span = self._sources[sentence.position], self._span(sentence)
        message = self._places[source.id]
        call = self.experiment.recorded.calls.get(source.whole or source.id)
        said = self._words(sentence.text)
        for writing, own in self._worded:
            if writing.message > message:
                continue
            shared, asked = len(own & said), call is writing.call
            if shared >= ECHO * len(said) and (shared >= LEAST_ECHO or own == said or self.value):
                # A bare value is in a list or a key for other reasons than a longer note.
                if said or not own or asked:
                    return Echo(sentence, span, writing, asked)
            elif shared >= max(LEAST_ECHO, ECHO * len(own)) or (asked and self.value):
                patterns = (pattern_of(each) for each in (writing.text, self.value) if each)
                found = (pattern.search(source.text, *span) for pattern in patterns)
                stretch = next((match.span() for match in found if match), span)
                loose = shared >= LEAST_ECHO and not holds(sentence.text, writing.text)
                return Echo(sentence, span if loose else stretch, writing, asked)
        return None

    def _span(self, excerpt: Excerpt) -> Span:
        return excerpt.span or (0, len(self._sources[excerpt.position].text))

    def _around(self, echo: Echo) -> list[Excerpt]:
        """What a result says beside its echo, in the same sentence."""
        at, (start, stop) = echo.sentence.position, self._span(echo.sentence)
        sides = ((start, echo.stretch[0]), (echo.stretch[1], stop))
        texts = ((side, self._sources[at].text[slice(*side)]) for side in sides)
        return [Excerpt(at, side, text) for side, text in texts if WORD.search(text)]

    def _rewritten(self, gone: Collection[Writing]) -> Iterator[Edit]:
        """Blank these writings. Prose that reruns leave out is put back if it has a mention."""
        recorded, editor = self.experiment.recorded, self.experiment.editor
        lost: dict[int, list[Writing]] = {each.message: [] for each in self.writings}
        for each in gone:
            lost[each.message].append(each)
        spoken = {each.message for each in self.writings if not each.call}
        for at, here in lost.items():
            prose = {each.text for each in here if not each.call}
            for index, part in enumerate(editor.messages[at].parts):
                if isinstance(part, ToolCall):
                    if texts := {each.text for each in here if each.call == part}:
                        arguments = json.dumps(_blanked(parsed(part), texts), ensure_ascii=False)
                        yield Rewrite(message=at, part=index, text=arguments)
                elif prose and part.type == "text":
                    yield Rewrite(message=at, part=index, text=_blanked(part.text, prose))
            if at in spoken and not editor.messages[at].text:
                yield Prose(message=at, text=_blanked(recorded.request.messages[at].text, prose))


def values_in(measurement: Measurement, *, written: bool = True) -> list[str]:
    """The outcome's values that the user did not give. With `written`, those the agent had used."""
    recorded, outcome = measurement.experiment.recorded, measurement.outcome
    if not (outcome and recorded.reply):
        return []
    kind, _, text = outcome.spec.partition(":")
    named = text if kind in ("about", "contains") else ""
    values = [named] if named and measurement.original == PRESENT else []
    values += values_of(recorded.reply, outcome.arguments)
    given = " ".join([recorded.question, *recorded.untested])
    fresh = (each for each in dict.fromkeys(values) if each.strip() and not holds(given, each))
    used = (each for each in fresh if not written or each == named or writings_in(recorded, each))
    return list(islice(used, MOST_VALUES))


def left_out(experiment: Experiment, writings: Iterable[Writing]) -> bool:
    """Whether any of these is prose that ordinary reruns leave out."""
    messages = experiment.editor.messages
    return any(not each.call and not messages[each.message].text for each in writings)


def _blanked(value: Any, texts: Collection[str]) -> Any:
    """A text or a call's arguments, with the notice in place of these sentences."""
    if isinstance(value, dict):
        return {key: _blanked(each, texts) for key, each in value.items()}
    if isinstance(value, list):
        return [_blanked(each, texts) for each in value]
    if not isinstance(value, str):
        return NOTICE if json.dumps(value) in texts else value
    for start, stop, text in reversed(list(sentences(value)) if texts else ()):
        if text in texts:
            value = value[:start] + NOTICE + value[stop:]
    return value
