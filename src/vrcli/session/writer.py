"""Adding to a session, so that each message and setup is stored once."""

from collections.abc import Iterable

from vrcli.records import replace
from vrcli.session.messages import Exchange, Message, Request, Setup, Usage
from vrcli.session.schema import FORMAT, Call, Feature, Ranges, Session
from vrcli.version import VERSION


def new_session(desk: str = "") -> Session:
    """An empty session in the present format."""
    return Session(format=FORMAT, vr=VERSION, desk=desk)


def copy_of(session: Session) -> Session:
    """A session that can be added to while the original stays as it is."""
    tables = {name: each[:] for name, each in session if isinstance(each, list)}
    return session.model_copy(update=tables)


def add_run(runs: list[tuple[int, int]], start: int, stop: int) -> None:
    """Append `[start, stop)`, joining it to the last run where they touch."""
    if runs and runs[-1][1] == start:
        runs[-1] = (runs[-1][0], stop)
    else:
        runs.append((start, stop))


def to_ranges(indexes: Iterable[int]) -> Ranges:
    """Indexes in order, as the fewest runs."""
    runs: list[tuple[int, int]] = []
    for index in indexes:
        add_run(runs, index, index + 1)
    return tuple(runs)


class Writer:
    """Adds to a session, storing each message and setup once."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._known = {message.encode(): index for index, message in enumerate(session.messages)}

    def message(self, message: Message) -> int:
        """Store a message if it is new, and give its index."""
        index = self._known.setdefault(message.encode(), len(self.session.messages))
        if index == len(self.session.messages):
            self.session.messages.append(message)
        return index

    def messages(self, messages: Iterable[Message]) -> Ranges:
        """Store messages, and give where they are."""
        return to_ranges(map(self.message, messages))

    def setup(self, setup: Setup) -> int:
        """Store a setup if it is new, and give its index."""
        if setup not in self.session.setups:
            self.session.setups.append(setup)
        return self.session.setups.index(setup)

    def call(
        self,
        exchange: Exchange,
        feature: Feature,
        turn: int,
        model: str,
        *,
        request: Request | None = None,
        probe: str = "",
        draw: int = 0,
    ) -> None:
        """Log a call, with its `request` unless `probe` is enough to rebuild that."""
        reply = exchange.reply
        call = Call(
            id=exchange.id,
            at=exchange.at,
            ms=exchange.ms,
            feature=feature,
            turn=turn,
            model=model,
            setup=self.setup(request.setup) if request else None,
            request=self.messages(request.messages) if request else (),
            probe=probe,
            draw=draw,
            answered_by=reply.model if reply else "",
            reply=self.message(reply.message) if reply else None,
            stop=reply.stop if reply else "end",
            usage=reply.usage if reply else Usage(),
            cost=exchange.cost,
            error=exchange.error,
            receipt=reply.receipt if reply else "",
        )
        self.session.calls.append(call)


def merge(session: Session, additions: Iterable[Session]) -> None:
    """Add the samples and readings of each addition that the session does not have yet.

    An addition is a session with no turns, whose rows point into its own messages and setups.
    """
    writer = Writer(session)
    calls, variants = {c.id for c in session.calls}, {v.hash for v in session.variants}
    readings = set(session.readings)
    for added in additions:
        moved = [writer.message(message) for message in added.messages]
        session.variants += [each for each in added.variants if each.hash not in variants]
        session.readings += [each for each in added.readings if each not in readings]
        session.calls += [
            replace(
                call,
                setup=None if call.setup is None else writer.setup(added.setups[call.setup]),
                request=to_ranges(moved[at] for run in call.request for at in range(*run)),
                reply=None if call.reply is None else moved[call.reply],
            )
            for call in added.calls
            if call.id not in calls
        ]
        calls.update(call.id for call in added.calls)
        variants.update(variant.hash for variant in added.variants)
        readings.update(added.readings)
