"""What messages call a source: its file, title, rule or call. Its id is only for typing."""

from collections import Counter
from collections.abc import Iterable, Mapping

from vrcli.markup import without_tags
from vrcli.session.schema import Passage
from vrcli.session.turn import RecordedTurn, split_id

Names = Mapping[str, tuple[str, str]]
"""By what `--without` takes: a source's name, and its first words if the name is not enough."""
OPENING = 40


def plain_name(source: str, name: str = "") -> str:
    """A source's own name, or else its id in words, such as `document 3`."""
    kind, call, item = split_id(source)
    if name or (kind == "system" and item):
        return name or "system prompt"
    return kind + f" {item}" * bool(item) + f" (call {call})" * bool(call)


def source_name(passage: Passage) -> str:
    """What to call the source of a passage that is quoted beside it."""
    return plain_name(passage.source, passage.name * (passage.kind == "source"))


def with_opening(name: str, text: str) -> str:
    """A name with the first words of its text, which tell it from others of that name."""
    words = without_tags(text).strip('"')
    if len(words) > OPENING:
        words = f"{words[:OPENING].rsplit(' ', 1)[0]}..."
    return f'{name} ("{words}")' if words else name


def names_in(recorded: RecordedTurn) -> Names:
    """The names of a turn's sources."""
    names = {each.id: plain_name(each.id, each.name) for each in recorded.sources}
    uses, found = Counter(names.values()), {}
    for each in recorded.sources:
        vague = uses[names[each.id]] > 1 or (not each.name and split_id(each.id)[2])
        found[recorded.selector(each.id)] = (names[each.id], each.body[:400] if vague else "")
    return found


def called(typed: Iterable[str], names: Names, *, ids: bool = False) -> list[str]:
    """Sources as `--without` names them, or by `ids`. All of a file's passages are the file."""
    keys = [f"{each}#1" if ids and f"{each}#1" in names else each for each in typed]
    given = [names.get(key) or (plain_name(key), "") for key in keys]
    own = Counter(name for name, _ in given)
    uses = Counter(name for name, _ in names.values()) if len(own) < len(given) else own
    said = (n if 1 < own[n] == uses[n] else with_opening(n, text) for n, text in given)
    return list(dict.fromkeys(said))
