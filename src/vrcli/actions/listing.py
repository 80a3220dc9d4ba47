"""`desks`: what there is to ask."""

from msgspec import Struct


class DeskSummary(Struct, frozen=True):
    name: str
    about: str
    decisions: tuple[str, ...]
    sources: dict[str, str]
    """Each source's description, by name."""
    starters: tuple[str, ...]


def list_desks() -> list[DeskSummary]:
    """The built-in desks, with their sources and starter questions."""
    from vrcli.desks.loader import built_in_names, load_desk

    return [
        DeskSummary(
            desk.name,
            desk.about,
            desk.decisions,
            {source.name: source.description for source in desk.source},
            desk.starters,
        )
        for desk in map(load_desk, built_in_names())
    ]
