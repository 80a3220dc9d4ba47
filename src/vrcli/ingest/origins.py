"""What a session keeps of where it came from: digests to know it again by, and its feedback."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import blake2b
from itertools import accumulate
from statistics import fmean

from vrcli.ingest.parsing import embedded
from vrcli.ingest.steps import Score, Step
from vrcli.records import canonical
from vrcli.redaction import Redactor
from vrcli.session.schema import Session

LONGEST = 200
"""Characters of a tag, and of a score's name or label."""


def identify(session: Session, steps: list[Step]) -> None:
    """Set `origin` and `earlier`, before sources are marked. `steps` has one for each turn."""
    answered = [at for at, turn in enumerate(session.turns) if turn.reply is not None]
    if answered and (session.turns[answered[-1]].at or steps[answered[-1]].trace):
        *earlier, session.origin = _digests(session, steps[: answered[-1] + 1])
        session.earlier = tuple(earlier)
    else:
        # With no date, two conversations that begin alike may well be different ones.
        turns = [(turn.at, turn.request, turn.reply, turn.setup) for turn in session.turns]
        messages = (message.encode() for message in session.messages)
        session.origin = _digest(canonical([turns, session.setups]), *messages)


def _digests(session: Session, steps: list[Step]) -> Iterator[str]:
    """One for each turn, which stays the same whatever is recorded after that turn."""
    # With running sums, a long history costs a turn no more than a short one.
    sums = [0, *accumulate(int(_digest(each.encode()), 16) for each in session.messages)]

    @cache
    def recorded(setup: int, tools: int) -> bytes:
        """A setup without the tools that were inferred from the whole conversation."""
        return canonical([session.setups[setup].settings, session.setups[setup].tools[:tools]])

    for turn, step in zip(session.turns, steps, strict=False):
        asked = sum(sums[stop] - sums[start] for start, stop in turn.request)
        said: list[object] = []
        if turn.reply is not None:
            reply = session.messages[turn.reply]
            calls = ((call.name, embedded(call.arguments)) for call in reply.tool_calls)
            said = [reply.text.split(), *calls]
        facts = canonical([step.trace, turn.at, str(asked), said])
        yield _digest(facts, recorded(turn.setup, len(step.setup.tools)))


def _digest(*pieces: bytes) -> str:
    digest = blake2b(digest_size=10)
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def keep_feedback(session: Session, steps: list[Step], redact: Redactor) -> None:
    """Give a session the scores, tags and link of its steps."""
    # Every step of a trace holds the trace's scores, which count once.
    scores = {id(score): score for step in steps for score in step.scores}
    session.scores = {
        redact(name)[:LONGEST]: redact(value)[:LONGEST] if isinstance(value, str) else value
        for name, value in _combined(scores.values())
    }
    tags = dict.fromkeys(tag for step in steps for tag in step.tags)
    session.tags = tuple(redact(tag)[:LONGEST] for tag in tags)
    session.link = steps[-1].link or None


def _combined(scores: Iterable[Score]) -> Iterator[tuple[str, float | str]]:
    """By name, the mean of the numbers or the commonest label, and beside numbers `NAME.label`."""
    numbers: dict[str, list[float]] = defaultdict(list)
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for name, value, _ in scores:
        if name and value and isinstance(value, str):
            labels[name][value] += 1
        elif name and isinstance(value, int | float) and abs(value) < 1e300:
            numbers[name].append(value)
    yield from ((name, fmean(each)) for name, each in numbers.items())
    for name, counted in labels.items():
        yield name + ".label" * (name in numbers), max(sorted(counted), key=counted.__getitem__)
