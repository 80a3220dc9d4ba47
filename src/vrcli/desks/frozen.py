"""What an earlier recording fetched, served again so that only the model's side is new."""

from collections.abc import Mapping

from vrcli.desks.sources.base import Evidence, SourceCall
from vrcli.desks.sources.specs import Builtin, Files, Fixed, SourceSpec
from vrcli.desks.sources.template import QUESTION
from vrcli.session.lineage import fingerprint
from vrcli.session.schema import Session
from vrcli.session.turn import RecordedTurn


class RecordedResults:
    """The results in a case's earlier recording, by the source and call that gave them."""

    def __init__(
        self,
        versions: Mapping[str, str],
        earlier: Session | None,
        fetched: dict[str, tuple[int, str]],
    ) -> None:
        """`versions` has a digest of each source's definition, by its name.

        `fetched` is given the turn and id under which each result will be recorded.
        """
        self._versions, self._earlier = versions, earlier
        self.turn = 1
        self._fetched = fetched

    def recall(
        self, source: str, spec: SourceSpec, call: SourceCall, dated: str
    ) -> Evidence | None:
        """The same source's answer to the same call. Files are always read afresh."""
        if isinstance(spec, Files | Fixed):
            return None
        asks = isinstance(spec, Builtin) or QUESTION in spec.used
        asked = (self._versions[spec.name], call.arguments, call.subject, asks and call.question)
        dates = isinstance(spec, Builtin) and "day" in spec.declared
        key = fingerprint((*asked, dated) if dates and dated not in call.question else asked)
        self._fetched.setdefault(key, (self.turn, source))
        earlier = self._earlier
        if not (earlier and earlier.case and key in earlier.case.fetched):
            return None
        number, recorded = earlier.case.fetched[key]
        if number > len(earlier.turns):
            return None
        return _evidence(RecordedTurn(earlier, number), recorded)


def _evidence(recorded: RecordedTurn, source: str) -> Evidence | None:
    whole = next((each for each in recorded.sources if each.id == source), None)
    # A failure or a stand-in is not a fetched result.
    if whole is None or whole.provenance not in ("live", "local", "synthetic"):
        return None
    items = [each for each in recorded.sources if each.whole == source]
    texts = tuple(item.text for item in items)
    heading = whole.text.removesuffix("\n\n".join(texts)).removesuffix("\n\n" * bool(items))
    return Evidence(heading, whole.provenance, whole.detail, texts, tuple(i.detail for i in items))
