"""`diff`: how two turns or what-ifs differ in decision, words and sources."""

import re
from collections.abc import Iterator

from vrcli.errors import UsageError
from vrcli.experiments.what_if import answer_at, recorded_at
from vrcli.records import replace
from vrcli.results import Diff, Ref, SourceChange, WordRun
from vrcli.session.edits import EDITED, Changes
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.store import Folder
from vrcli.session.system_prompt import prompt_places, prompt_text
from vrcli.session.turn import Shown, sources_in

EXACT_WORDS = 1500
"""Past this, very common words no longer anchor a match, which keeps long answers quick."""


def diff(a: Ref = None, b: Ref = None, *, sessions: Folder = None) -> Diff:
    """Compare two turns or reruns. With one or none, compare a rerun with its turn."""
    store = store_for(a, sessions)
    if b is None:
        second = _rerun_of(locate(store, a, "rerun"))
        first = replace(second, rerun_number=None)
    else:
        first, second = locate(store, a), locate(store, b)
    old, new = answer_at(first), answer_at(second)
    outcome, decisions = _decisions(first, second)
    old, new = replace(old, decision=decisions[0]), replace(new, decision=decisions[1])
    before, after = ({source.id: source for source in each.sources} for each in (old, new))
    changes = [
        _change(source, before.get(source), after.get(source))
        for source in before | after
        if _content(before.get(source)) != _content(after.get(source))
    ]
    fix = second.rerun.fix if second.rerun else None
    # A new prompt may reword what was a source, so it is compared whole.
    prompts = [
        prompt_text(recorded_at(at)) if fix and fix.system else _instructions(at)
        for at in (first, second)
    ]
    comparable = outcome is not None and None not in decisions
    changed = old.decision != new.decision if comparable else None
    return Diff(
        a=old,
        b=new,
        outcome=outcome,
        decision_changed=changed,
        words=list(word_diff(old.answer, new.answer)),
        sources=changes,
        system=list(word_diff(*prompts)) if prompts[0].split() != prompts[1].split() else [],
        fix=fix,
    )


def _decisions(first: Located, second: Located) -> tuple[str | None, list[str | None]]:
    """The outcome that the two sides share, if they do, and what it reads in each.

    A rerun may have watched something other than its turn's decision. Its turn is then read the
    same way, and anything else keeps its own decision, which cannot be compared with it.
    """
    turns = [recorded_at(at).turn for at in (first, second)]
    outcomes, decisions = [each.outcome for each in turns], [each.decision for each in turns]
    if (first.path.resolve(), first.turn) == (second.path.resolve(), second.turn):
        for side, (own, other) in enumerate(((first, second), (second, first))):
            if other.rerun and not own.rerun:
                outcomes[side], decisions[side] = other.rerun.outcome, other.rerun.original
    return outcomes[0] if outcomes[0] == outcomes[1] else None, decisions


def _rerun_of(at: Located) -> Located:
    if at.rerun:
        return at
    numbers = [n for n, rerun in enumerate(at.session.reruns, 1) if rerun.turn == at.turn]
    if not numbers:
        raise UsageError(
            f"Turn {at.turn} has no rerun to compare with. Name two things, as in `vr diff 1 2`, "
            f"or make one with `vr rerun {at.prefix}{at.turn} --without SOURCE`."
        )
    return replace(at, rerun_number=numbers[-1])


def _change(source: str, a: Shown | None, b: Shown | None) -> SourceChange:
    # A whole that holds an edited item would only repeat that item's words.
    edited = a and b and EDITED in (a.detail, b.detail)
    words = list(word_diff(a.text, b.text)) if a and b and edited else []
    return SourceChange(id=source, a=a, b=b, words=words)


def _instructions(at: Located) -> str:
    """The system prompt without its sources, which are compared one by one."""
    messages = recorded_at(at).request.messages
    prompt = [messages[place] for place in prompt_places(messages)]
    bare = Changes({source.id for each in prompt for source in sources_in(each)}, placeholder="")
    return "\n".join(bare.apply(each).text for each in prompt)


def _content(source: Shown | None) -> tuple[str, str] | None:
    return (source.provenance, source.text) if source else None


def word_diff(old: str, new: str) -> Iterator[WordRun]:
    """The runs of words that turn `old` into `new`."""
    from difflib import SequenceMatcher

    a, b = (re.findall(r"\S+\s*", text) for text in (old, new))
    bare_a, bare_b = ([word.rstrip() for word in words] for words in (a, b))
    matcher = SequenceMatcher(None, bare_a, bare_b, autojunk=len(b) > EXACT_WORDS)
    for op, a0, a1, b0, b1 in matcher.get_opcodes():
        if op == "equal":
            yield WordRun(op="same", text="".join(b[b0:b1]))
            continue
        if a1 > a0:
            yield WordRun(op="removed", text="".join(a[a0:a1]))
        if b1 > b0:
            yield WordRun(op="added", text="".join(b[b0:b1]))
