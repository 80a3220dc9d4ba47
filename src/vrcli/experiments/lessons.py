"""What a scan calls each source, and what its earlier conversations suggest about the next."""

import re
from collections import Counter, defaultdict

from vrcli.experiments.experiment import Experiment
from vrcli.inert import one_line
from vrcli.session.edits import frame_of
from vrcli.session.lineage import digest
from vrcli.session.schema import Proof
from vrcli.session.turn import RecordedTurn, Shown, sources_in, split_id

NAME_CHARACTERS = 60
RELIABLE = 3.0
"""The weight that a passage gains if it has been the cause whenever it was there."""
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
        """By source's name and by sentence, since a name may cover many texts."""

    def learn(self, experiment: Experiment, proof: Proof) -> None:
        """Take in one conversation's proof."""
        names = tally_names(experiment.recorded)
        self._seen.update(self._masks(experiment).keys())
        keys = ((names.get(each.source, each.source), digest(each.text)) for each in proof.passages)
        self._caused.update({key for each in keys for key in each})

    def known(self, experiment: Experiment) -> dict[int, float]:
        """The passages of a conversation that were causes before, weighted by how often."""
        return {
            mask: RELIABLE * (self._caused[key] / (self._seen[key] + 1)) ** 2
            for key, mask in self._masks(experiment).items()
            if self._caused[key]
        }

    def _masks(self, experiment: Experiment) -> dict[str, int]:
        passages, names = experiment.passages, tally_names(experiment.recorded)
        masks = defaultdict[str, int](int)
        for owner, mask in passages.held.items():
            masks[names.get(owner.id, owner.id)] |= mask
        return masks | {digest(each.text): 1 << at for at, each in enumerate(passages.sentences)}
