"""Other programs' conversations as sessions. Nothing here runs a tool, and only `pulling` fetches.

bytes → parsing → formats → steps → threads → building → sessions
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from vrcli.errors import UsageError

if TYPE_CHECKING:
    from vrcli.ingest.building import ImportOptions
    from vrcli.ingest.steps import Step
    from vrcli.ingest.threads import Conversation
    from vrcli.session.schema import Session

MAX_CONVERSATIONS = 10_000


def read_conversations(
    data: bytes,
    name: str,
    *,
    outcome: str | None = None,
    split: str | Sequence[str] | None = None,
    model: str | None = None,
) -> list["Session"]:
    """A session for each conversation in the file called `name`, in the order that they ended.

    `model` stamps the turns whose record names none. Raises `UsageError` unless all can be read.
    """
    from vrcli.ingest.building import ImportOptions

    return sessions_in(data, name, ImportOptions.checked(outcome, split, model), whole=True)


def sessions_in(
    data: bytes, name: str, options: "ImportOptions", *, whole: bool = False
) -> list["Session"]:
    """As `read_conversations`. Other files share the options, unless this is the `whole` import."""
    from vrcli.ingest.formats import steps_in
    from vrcli.ingest.parsing import MAX_BYTES

    if len(data) > MAX_BYTES:
        raise _refusal(name, f"it is over the limit of {MAX_BYTES // 10**6} MB. Split it up")
    sessions = sessions_of(steps_in(data), name, options)
    if whole and (unused := options.splits.unused()):
        raise _refusal(name, f"--split {unused[0]!r} marks nothing in it. Correct or drop it")
    return sessions


def sessions_of(steps: Iterable["Step"], name: str, options: "ImportOptions") -> list["Session"]:
    """A session for each conversation among these model calls, which come in order."""
    from vrcli.ingest.building import build
    from vrcli.ingest.parsing import Unreadable, why_unreadable

    try:
        waiting = _conversations(steps)[::-1]
        # Each is let go once it is built, so that a large file is never held twice.
        sessions = [build(waiting.pop(), options) for _ in range(len(waiting))]
    except (Unreadable, RecursionError) as error:
        raise _refusal(name, why_unreadable(error)) from None
    seen = Counter[str]()
    for session in sessions:  # A file that holds one conversation twice says that it came twice.
        seen[session.origin] += 1
        session.origin += f"-{seen[session.origin]}"
    if all(turn.reply is None for session in sessions for turn in session.turns):
        raise _refusal(
            name,
            "it holds no assistant message, so there is no answer to examine. "
            'Add the reply, or save both sides as {"request": ..., "response": ...}',
        )
    return sessions


def _conversations(steps: Iterable["Step"]) -> list["Conversation"]:
    from vrcli.ingest.parsing import Unreadable
    from vrcli.ingest.threads import Threads

    threads = Threads()
    for step in steps:
        threads.add(step)
        if len(threads) > MAX_CONVERSATIONS:
            raise Unreadable(f"it has over {MAX_CONVERSATIONS:,} conversations. Split it up")
    return threads.conversations()


def _refusal(name: str, why: str) -> UsageError:
    return UsageError(f"Nothing was imported from {name}: {why}.")
