"""`export`: sessions as one file that can be restored, or as examples to train on."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic_core import to_json

from vrcli.errors import UsageError
from vrcli.history.masking import Masker
from vrcli.history.replay import standing_reviews
from vrcli.history.sessions import readable, session_tree
from vrcli.inert import one_line
from vrcli.records import replace
from vrcli.results import About, Displayed
from vrcli.session import bundle
from vrcli.session.messages import (
    Message,
    Opaque,
    Part,
    Request,
    Role,
    Setup,
    Text,
    ToolResult,
    say,
)
from vrcli.session.output import write_output
from vrcli.session.refs import Located, is_numbered, locate, store_for
from vrcli.session.schema import Session, new_id
from vrcli.session.store import Folder, Store, all_or_none, load
from vrcli.session.turn import RecordedTurn

Format = Literal["bundle", "jsonl"]
Named = list[tuple[str, Session]]


class Export(Displayed, frozen=True):
    """What `export` wrote."""

    path: str | None
    """None where it went to an open file, or `text` holds it."""
    format: Format
    sessions: list[str]
    turns: int
    edited: int = 0
    """Turns whose answer is a reviewer's wording. Only in JSON Lines, as are those left out."""
    rejected: int = 0
    incomplete: int = 0
    left_out: dict[str, int] = {}
    """By type, the blocks that the Chat Completions form has no place for."""
    text: str | None = None
    model_calls: int = 0
    fetches: int = 0


def export(
    session: str | About | None = None,
    *,
    output: str | os.PathLike[str] | BinaryIO | None = None,
    format: Format | None = None,
    branches: bool = True,
    metadata: bool = False,
    sessions: Folder = None,
) -> Export:
    """Write a session, by default the current one, and the sessions forked from it.

    `output` is a path or an open binary file, and defaults to a new file in this folder.
    `"-"` writes nothing and fills `text`. `format` defaults to `jsonl` for a path that ends in
    `.jsonl`, and otherwise to `bundle`.
    """
    store = store_for(session, sessions)
    where = os.fspath(output) if isinstance(output, str | os.PathLike) else ""
    format = format or ("jsonl" if where.lower().endswith(".jsonl") else "bundle")
    if format not in ("bundle", "jsonl"):
        raise UsageError(f"--format is `bundle` or `jsonl`, not {format!r}.")
    if metadata and format != "jsonl":
        raise UsageError("--metadata is for JSON Lines, so it needs --format jsonl too.")
    named = _gather(store, session.path if isinstance(session, About) else session, branches)
    examples = _Examples(metadata)
    if format == "jsonl":
        pieces = examples.lines(named)
    else:
        pieces = Masker().pieces(bundle.pack(named))
        examples.tally["turns"] = sum(len(each.turns) for _, each in named)
    path, text = None, None
    if where == "-":
        text = b"".join(pieces).decode()
    elif output is None or isinstance(output, str | os.PathLike):
        path = Path(where).expanduser() if where else _fresh(named, format)
        write_output(path, pieces, store)
    else:
        output.writelines(pieces)
    return Export(
        path=str(path) if path else None,
        format=format,
        sessions=[name for name, _ in named],
        **examples.tally,
        left_out=examples.left_out,
        text=text,
    )


def _gather(store: Store, typed: str | None, branches: bool) -> Named:
    if typed and is_numbered(str(typed)):
        raise UsageError(
            f"An export holds whole sessions, and {typed} is a part of one. Name the session, or "
            f"make one that ends there with `vr fork {typed}`."
        )
    at = locate(store, typed)
    has_forks = branches and store.holds(at.path)
    forks = session_tree(store, at).below(at.name)[1:] if has_forks else []
    return [(at.name, at.session), *((fork.name, load(Path(fork.path))) for fork in forks)]


def _fresh(named: Named, format: Format) -> Path:
    """A file that was not asked for by name replaces nothing."""
    suffix = ".jsonl" if format == "jsonl" else ".vr.json"
    paths = (Path(f"{named[0][0]}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
    return next(path for path in paths if not os.path.lexists(path))


class _Examples:
    """Writes turns as JSON Lines in Chat Completions form, and counts what it leaves out."""

    def __init__(self, metadata: bool) -> None:
        self.tally = Counter(turns=0)
        self.left_out: Counter[str] = Counter()
        self._metadata = metadata
        self._masker = Masker()
        self._counted: set[int] = set()

    def lines(self, named: Named) -> Iterator[bytes]:
        """A line for each complete turn that no one rejected, however many forks hold a copy."""
        seen: set[tuple[int, str, int]] = set()
        for name, session in named:
            reviews = standing_reviews(session)
            for number, turn in enumerate(session.turns, 1):
                recorded, review = RecordedTurn(session, number), reviews.get(number)
                reply = recorded.reply
                pieces = self._fields(recorded, reply)
                if (key := (number, turn.at, hash(pieces))) in seen:
                    continue
                seen.add(key)
                decision = review.decision if review else None
                whole = turn.status == "complete" and not turn.error
                if not whole or decision == "rejected":
                    self.tally["rejected" if whole else "incomplete"] += 1
                    continue
                if review and decision == "edited":
                    reply = say("assistant", review.edited)
                    pieces = self._fields(recorded, reply)
                    self.tally["edited"] += 1
                self.tally["turns"] += 1
                self._count_losses(_exchange(recorded, reply))
                yield from pieces
                if self._metadata:
                    yield b',"metadata":'
                    yield from self._masker.pieces(to_json(_metadata(name, recorded, decision)))
                yield b"}\n"

    def _fields(self, recorded: RecordedTurn, reply: Message | None) -> tuple[bytes, ...]:
        """A line up to its closing brace, a message at a time."""
        body = _as_chat(_exchange(recorded, reply))
        # A request needs a result for every call, but an example ends with its reply.
        while reply and body["messages"] and body["messages"][-1]["role"] == "tool":
            body["messages"].pop()
        pieces = [b'{"messages":[']
        for at, message in enumerate(body["messages"]):
            pieces += [b"," * bool(at), self._masker.repeated(to_json(message))]
        pieces.append(b"]")
        if "tools" in body:
            pieces += [b',"tools":', self._masker.repeated(to_json(body["tools"]))]
        return tuple(pieces)

    def _count_losses(self, request: Request) -> None:
        for message in request.messages:
            for part in message.all_parts():
                # A session stores a message once, however many turns resend it.
                if isinstance(part, Opaque) and id(part) not in self._counted:
                    self._counted.add(id(part))
                    if not _is_kept(part, message.role, request.setup):
                        self.left_out[one_line(str(part.data.get("type") or part.kind), 40)] += 1


def _exchange(recorded: RecordedTurn, reply: Message | None) -> Request:
    """The turn's request, with `reply` as its last message."""
    # The reply begins with any prefill.
    asked = recorded.request.messages[:-1] if recorded.prefill else recorded.request.messages
    return Request(messages=(*asked, *filter(None, [reply])), setup=recorded.request.setup)


def _as_chat(request: Request) -> dict[str, Any]:
    from vrcli.models.wire import chat

    def kept(part: Part) -> Part:
        # A provider is sent only the blocks that vr knows. A file can hold any that is in the
        # Chat form, where the content sits under the name of its type, as in `video_url`.
        if isinstance(part, Opaque) and part.kind in ("hosted", "other"):
            in_chat_form = str(part.data.get("type")) in part.data
            return replace(part, wire="chat", kind="media") if in_chat_form else part
        return part

    messages = (
        replace(each, parts=tuple(map(kept, each.parts))) if each.role == "user" else each
        for each in request.messages
    )
    return chat.encode(replace(request, messages=tuple(messages)), "", 0)


def _is_kept(part: Opaque, role: Role, setup: Setup) -> bool:
    """Whether the Chat form has a place for a block, found by encoding it beside some text."""
    parts: tuple[Part, ...] = (Text(text="."), part)
    if role == "tool":
        parts = (ToolResult(call_id="a", content=(Text(text="."), part)),)
    body = _as_chat(Request(messages=(Message(role=role, parts=parts),), setup=setup))
    message = body["messages"][-1]
    more = message.keys() - {"role", "content", "tool_call_id"}
    return isinstance(message["content"], list) or any(message[name] for name in more)


def _metadata(name: str, recorded: RecordedTurn, review: str | None) -> dict[str, object]:
    return {
        "session": name,
        "turn": recorded.number,
        "model": recorded.turn.model,
        "answered_by": recorded.turn.answered_by,
        "outcome": recorded.turn.outcome,
        # The recorded decision may not be that of a reviewer's wording.
        "decision": None if review == "edited" else recorded.turn.decision,
        "review": review,
        "sources": {source.id: source.provenance for source in recorded.sources},
    }


def restore(data: bytes, name: str, store: Store) -> list[Located]:
    """Add every session in the file called `name`, or none, and make the first one current.

    Each gets a file of its own, under another name where its own is taken or unfit.
    """
    entries = bundle.unpack(data, name)
    sessions = [session for _, session in entries]
    with all_or_none() as save, store.change() as state:
        paths = store.free_paths(wanted or Path(name).stem for wanted, _ in entries)
        # A model is remembered by session id, so an id from elsewhere must not claim one.
        taken = {*state.choices, *(session.id for _, session in readable(store, []))}
        _give_identities(sessions, paths, taken)
        for path, session in zip(paths, sessions, strict=True):
            save(path, session)
        state.current, state.turn = paths[0].stem, None
    return [
        Located(path, each, len(each.turns)) for path, each in zip(paths, sessions, strict=True)
    ]


def _give_identities(sessions: list[Session], paths: list[Path], taken: set[str]) -> None:
    """Replace the ids that are in use, and point each fork at its parent's new id and name."""
    ids: dict[str, str] = {}
    names: dict[str, str] = {}
    for path, session in zip(paths, sessions, strict=True):
        old = session.id
        if old in taken or not old:
            session.id = new_id()
        taken.add(session.id)
        ids.setdefault(old, session.id)
        names.setdefault(old, path.stem)
    for session in sessions:
        if origin := session.parent:
            session.parent = replace(
                origin,
                session=names.get(origin.id, origin.session),
                id=ids.get(origin.id, origin.id),
                ancestor=origin.ancestor and ids.get(origin.ancestor, origin.ancestor),
            )
