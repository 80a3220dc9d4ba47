"""What a scan calls each document and rule, so that it can be counted across conversations."""

import sys
from collections import defaultdict

from vrcli.experiments.engine.masks import bits, members
from vrcli.experiments.passages import Owner, Passages
from vrcli.inert import one_line
from vrcli.markup import without_tags
from vrcli.session.edits import frame_of
from vrcli.session.lineage import digest
from vrcli.session.turn import RecordedTurn, Shown, sources_in, split_id

NAME_CHARACTERS = 60


def content(source: Shown) -> str:
    """What a source says, without the label or tag that changes with its place in a prompt."""
    opening, closing = frame_of(source.body)
    return source.body.removeprefix(opening).removesuffix(closing)


def documents_of(recorded: RecordedTurn, passages: Passages) -> dict[str, int]:
    """By name, the mask of each document, tool and rule in a request. The question is none.

    A source goes by its own name, its tool's or its first words, since a position such as
    `context[2]` would lump together whatever came second. A rule is one sentence.
    """
    results = (message for message in recorded.request.messages if message.role == "tool")
    called = {source.id for message in results for source in sources_in(message)}
    sources, names = {each.id: each for each in recorded.sources}, dict[Owner, str]()

    def name_of(owner: Owner) -> str:
        if owner.kind != "source":
            return owner.id.rstrip("0123456789 ")
        tool, _, item = split_id(owner.id)
        if owner.name and not owner.name.startswith(f"{tool}("):
            return owner.name
        whole = recorded.session.desk or owner.id in called or item is None
        return tool if whole else _by_its_words(content(sources[owner.id]))

    found, instructions = defaultdict[str, list[int]](list), set(members(passages.instructions))
    for at, sentence in enumerate(passages.sentences):
        if sentence.owner.kind == "question":
            continue
        if at in instructions and sentence.owner.kind != "tool":
            found[_by_its_words(sentence.text)].append(at)
            continue
        for owner in (each.owner for each in sentence.places if each.owner not in names):
            names[owner] = name_of(owner)
        # A sentence that two documents share is never dropped under the name of one.
        found[" + ".join(sorted({names[each.owner] for each in sentence.places}))].append(at)
    return {sys.intern(name): bits(own) for name, own in found.items()}


def _by_its_words(text: str) -> str:
    said = without_tags(text)
    short = one_line(said, NAME_CHARACTERS)
    return f'"{said}"' if short == said else f'"{short}" ({digest(said)[:6]})'
