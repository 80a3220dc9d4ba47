"""A chain in the terminal, from its root down to the action. The report uses the same words."""

from itertools import groupby

from vrcli import wording
from vrcli.inert import one_line
from vrcli.session.schema import Link, Proof
from vrcli.views.screen import Screen

VERBS = {
    "source": "said",
    "call": "was given, by the agent itself,",
    "reply": "of the agent's own said",
    "result": "returned",
    "echo": "gave that back:",
    "answer": "returned the sub-agent's answer:",
}
NO_ROOT = "No root is confirmed."
NOT_ALONE = "It is needed, but was not shown to be enough alone."
RELAYED = "What a tool gave back is read from the record: none was run."


def worth_showing(proof: Proof) -> bool:
    """Whether a chain says more than its finding, which a direct cause does not."""
    links = proof.chain
    told = len(links) == 1 and links[0].turn == proof.turn and proof.causes == ((links[0].source,),)
    return bool(proof.gap or (links and not told))


def by_turn(proof: Proof) -> list[list[Link]]:
    """The links, in groups that led to the same turn's reply."""
    return [list(links) for _, links in groupby(proof.chain, lambda k: (k.session, k.turn))]


def is_relayed(proof: Proof) -> bool:
    """Whether some link is a tool's result that follows from an earlier link."""
    return any(link.kind in ("result", "echo", "answer") for link in proof.chain)


def speaker(link: Link) -> str:
    """What to call the place where a link's words are."""
    return "A reply" if link.kind == "reply" else link.source


def show_chain(screen: Screen, proof: Proof) -> None:
    """Show each link and what it led to."""
    if not worth_showing(proof):
        return
    screen.line()
    if proof.root:
        screen.line("Root cause: ", (one_line(proof.root.source, 80), "bold red"))
    if proof.gap:
        screen.line((f"{NO_ROOT} ", "bold yellow"), wording.gap(proof.gap))
    if proof.gap and proof.gap.effect:
        where = wording.turn_in(proof.gap.session, proof.gap.turn)
        screen.line(f"it stops at {where}: ", one_line(proof.gap.effect, 160), indent=4, hang=2)
    for links in by_turn(proof):
        for link in links:
            _show_link(screen, link)
        did = (one_line(link.effect, 160), "bold")
        screen.line(f"so {wording.turn_in(link.session, link.turn)}: ", did, indent=4, hang=2)
    if is_relayed(proof):
        screen.line((RELAYED, "dim"), indent=2)


def _show_link(screen: Screen, link: Link) -> None:
    counts = f"   {wording.tally(link.kept)} with, {wording.tally(link.dropped)} without"
    said = f' {VERBS[link.kind]} "{one_line(link.text, 300)}"'
    screen.line(
        (one_line(speaker(link), 80), "cyan"),
        said,
        (counts * bool(link.kept.samples), "dim"),
        indent=2,
        hang=4,
    )
    for each in link.needs:
        text = f' "{one_line(each.text, 200)}"' if each.text else ""
        screen.line("together with ", (one_line(each.source, 80), "cyan"), text, indent=4, hang=2)
    if not (link.alone or link.needs):
        screen.line((NOT_ALONE, "yellow"), indent=4)
