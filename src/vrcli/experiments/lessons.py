"""What a scan calls each source, and what its earlier conversations suggest about the next."""

import re
from collections import Counter
from collections.abc import Iterator

from vrcli.experiments.causes import by_alignment, searchable
from vrcli.experiments.experiment import Experiment, Measurement, TurnPlan
from vrcli.experiments.passages import Excerpt, excerpts
from vrcli.experiments.tracing import Lead, narrowed, suspect_for, trace_suspects
from vrcli.inert import one_line
from vrcli.session.edits import frame_of
from vrcli.session.lineage import digest
from vrcli.session.schema import Finding, Proof
from vrcli.session.turn import RecordedTurn, Shown, sources_in, split_id

NAME_CHARACTERS = 60
RELIABLE = 0.5
"""A source that was the cause this often goes before one that the answer merely resembles."""
_TAG = re.compile(r"<[^<>]*+>")


def content(source: Shown) -> str:
    """What a source says, without the label or tag that changes with its place in a prompt."""
    opening, closing = frame_of(source.body)
    return source.body.removeprefix(opening).removesuffix(closing)


def tally_names(recorded: RecordedTurn) -> dict[str, str]:
    """By id, the name that each source is counted under: its own, its tool's, or its first words.

    A position such as `context[2]` would lump together whatever happened to come second.
    """
    results = (message for message in recorded.request.messages if message.role == "tool")
    called = {source.id for message in results for source in sources_in(message)}

    def name(source: Shown) -> str:
        tool, _, item = split_id(source.id)
        if source.name and not source.name.startswith(f"{tool}("):
            return source.name
        if recorded.session.desk or source.id in called or item is None:
            return tool
        said = content(source)
        return f'"{one_line(_TAG.sub(" ", said), NAME_CHARACTERS)}" ({digest(said)[:6]})'

    return {source.id: name(source) for source in recorded.sources}


class Lessons:
    """What the conversations so far were traced to. It orders suspects, and proves nothing."""

    def __init__(self) -> None:
        self._seen, self._caused = Counter[str](), Counter[str]()
        """By name and by digest, since a name may cover many texts and a text have many names."""
        self._sentences: dict[str, str] = {}
        """By a source's digest. Empty where looking for its sentence has begun, or has failed."""
        self._claims: dict[str, str] = {}
        """By a claim's text, the sentence that it came from."""

    def learn(self, recorded: RecordedTurn, proof: Proof) -> None:
        """Take in one conversation's proof."""
        names, blamed = tally_names(recorded), {each for cause in proof.causes for each in cause}
        digests = {s.id: digest(content(s)) for s in (recorded.sources[a] for a in recorded.units)}
        for counter, ids in ((self._seen, digests), (self._caused, blamed & digests.keys())):
            counter.update({key for each in ids for key in (names[each], digests[each])})
        self._sentences |= {
            digests[p.source]: p.text for p in proof.passages if p.source in digests
        }
        self._claims |= {
            c.text: c.passages[0].text for c in proof.claims if c.causes and c.passages
        }

    def suspect(self, recorded: RecordedTurn, claim: str) -> list[Excerpt]:
        """The sentence that this very claim came from before, else the one most like it."""
        known = self._claims.get(claim)
        found = (each for at in recorded.units for each in excerpts(recorded, at))
        return (known and [e for e in found if e.text == known]) or suspect_for(recorded, claim)

    def trace(self, measurement: Measurement, lead: Lead) -> TurnPlan[Finding]:
        """What decides an outcome. A source that is the cause again is narrowed to its sentence."""
        recorded = measurement.experiment.recorded
        suspects = list(dict.fromkeys(self._suspects(measurement.experiment, lead)))
        finding = yield from trace_suspects(measurement, lead, suspects)
        if finding.passages or len(finding.causes) != 1:
            return finding
        key = digest(content(next(s for s in recorded.sources if s.id == finding.causes[0][0])))
        if not self._caused[key] or key in self._sentences:
            return finding
        self._sentences[key] = ""
        return (yield from narrowed(measurement, finding, lead.said))

    def _suspects(self, experiment: Experiment, lead: Lead) -> Iterator[tuple[Excerpt, ...]]:
        recorded, groups = experiment.recorded, searchable(experiment, carried=False)
        names, sources = tally_names(recorded), [recorded.sources[each[0]] for each in groups]
        digests = [digest(content(source)) for source in sources]

        def record(place: int) -> tuple[float, float]:
            keys = digests[place], names[sources[place].id]
            own, named = (self._caused[key] / (self._seen[key] + 1) for key in keys)
            return max(own, named), own

        order = sorted(by_alignment(experiment, groups, lead.said), key=record, reverse=True)
        resembled = tuple(suspect_for(recorded, lead.said))
        for place in order:
            if resembled and record(place)[0] < RELIABLE:
                yield resembled
            parts = [excerpts(recorded, at) for at in groups[place]]
            known = self._sentences.get(digests[place])
            if sentence := tuple(e for each in parts for e in each if e.text == known):
                yield sentence
            yield tuple(p[0] if len(p) == 1 else Excerpt(p[0].position, None, "") for p in parts)
