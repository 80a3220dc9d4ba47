"""Steps gathered into conversations, so that the history that they share is held once."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import accumulate, product, takewhile

from vrcli.ingest.bodies import STORED
from vrcli.ingest.parsing import Unreadable
from vrcli.ingest.steps import Step, gist, reply_of
from vrcli.records import replace
from vrcli.session.messages import Message, Reply, Usage

MOST_COPIED = 1_000_000
"""Each branch from a stored reply copies its history, which a small file could do without end."""


@dataclass(eq=False, slots=True)
class Sent:
    """A request that was made after the first `length` messages of a history, and its reply."""

    length: int
    system: list[Message]
    step: Step
    reply: Reply | None
    echoed: bool = False
    """The reply is known only as the history's next message, from a later step's request."""

    @property
    def answered(self) -> bool:
        """Some clients put an empty assistant message in a history, which no model wrote."""
        return self.reply is not None and (bool(self.reply.message.parts) or not self.echoed)


@dataclass
class History:
    """Messages that only grew. An agent that trims or edits its past begins another."""

    messages: list[Message] = field(default_factory=list)
    sent: list[Sent] = field(default_factory=list)


@dataclass(eq=False)
class Conversation:
    """The histories that become one session, and its place in the order of ending."""

    histories: list[History] = field(default_factory=list)
    steps: int = 0
    ended: int = 0
    scored: str = ""
    """The trace whose scores it has. No other continues it, so they stay with its last reply."""


Tip = tuple[Conversation, int]
"""A conversation, and how many steps it had: a tip is stale once it has more."""


class Threads:
    """Sorts steps into conversations as they arrive."""

    def __init__(self) -> None:
        self._all: list[Conversation] = []
        self._tips: dict[object, deque[Tip]] = defaultdict(deque)
        self._by_id: dict[str, tuple[Tip, History, Sent]] = {}
        self._gists: dict[int, tuple[Message, int]] = {}
        self._count = self._copied = 0

    def __len__(self) -> int:
        return len(self._all)

    def conversations(self) -> list[Conversation]:
        """All of them so far, in the order that they ended."""
        return sorted(self._all, key=lambda each: each.ended)

    def add(self, step: Step) -> None:
        """Put a step at the end of the conversation that it continues, or begin one with it."""
        system, body = step.system, step.messages
        if system is None:
            system = list(takewhile(lambda message: message.role == "system", body))
            body = body[len(system) :]
        step.messages = system
        echoed = False
        if step.reply is None and not step.error and body and body[-1].role == "assistant":
            step.reply, echoed = reply_of(body.pop()), True
        conversation, history, known = (
            self._follow(step, body) if step.previous else self._match(step, body)
        )
        for at in range(known, 0 if step.copied else len(history.messages)):
            # An assistant message that a request ends with is a prefill, and no reply.
            last = at == len(history.messages) - 1 and not echoed
            if history.messages[at].role == "assistant" and not last:
                history.sent.append(Sent(at, system, step, reply_of(history.messages[at]), True))
        sent = Sent(len(history.messages), system, step, step.reply)
        history.sent.append(sent)
        self._count += 1
        conversation.steps += 1
        conversation.ended = self._count
        if step.id:
            self._by_id[step.id] = ((conversation, conversation.steps), history, sent)

    def _begin(self, *histories: History) -> Conversation:
        self._all.append(Conversation(list(histories)))
        return self._all[-1]

    def _follow(self, step: Step, body: list[Message]) -> tuple[Conversation, History, int]:
        """A step that names the one before it, and holds only what is new."""
        if step.previous not in self._by_id:
            step.gap = step.gap or STORED.format("previous_response_id")
            return self._begin(history := History(body)), history, 0
        (conversation, steps), history, sent = self._by_id[step.previous]
        step.gap = step.gap or sent.step.gap
        retry = not history.sent[-1].reply and history.sent[-2:-1] == [sent]
        known = sent.length + bool(sent.reply)
        if conversation.steps != steps or conversation.scored not in ("", step.trace):
            conversation = conversation if retry else self._begin()
            self._copied += sent.length
            if self._copied > MOST_COPIED:
                raise Unreadable(f"its branches repeat over {MOST_COPIED:,} messages. Split it up")
            shared = [] if retry else history.sent[: history.sent.index(sent) + 1]
            history = History(history.messages[: sent.length], list(map(_echo, shared)))
            conversation.histories.append(history)
        history.messages += [sent.reply.message, *body] if sent.reply else body
        conversation.scored = step.trace if step.scores else conversation.scored
        return conversation, history, known

    def _match(self, step: Step, body: list[Message]) -> tuple[Conversation, History, int]:
        """A step that repeats its history continues the conversation that ended on part of it."""
        # A log with a pool of messages hands over the same objects at every step.
        known_gists = self._gists
        self._gists = {id(m): known_gists.get(id(m)) or (m, gist(m)) for m in body}
        gists = [self._gists[id(message)][1] for message in body]
        prefixes = list(accumulate(gists, lambda so_far, each: hash((so_far, each)), initial=0))
        conversation, known = self._continued(step, body, gists, prefixes)
        conversation.scored = step.trace if step.scores else conversation.scored
        history = conversation.histories[-1] if conversation.histories else None
        if history is not None and history.messages == body[: len(history.messages)]:
            history.messages += body[len(history.messages) :]
        else:
            history = History(body)
            conversation.histories.append(history)

        keys: list[object] = [prefixes[-1]]
        if step.reply:
            said = gist(step.reply.message)
            keys = _keys(step.reply.message, said, gists[-1:], prefixes[-1])
        for key in keys:
            for trace in {step.trace, conversation.scored}:
                self._tips[step.group, trace, key].append((conversation, conversation.steps + 1))
        return conversation, history, known

    def _continued(
        self, step: Step, body: list[Message], gists: list[int], prefixes: list[int]
    ) -> tuple[Conversation, int]:
        """The conversation, and how many of these messages it has accounted for."""
        newest = True
        for length in range(len(body), 0, -1):
            keys: list[object] = [prefixes[length]]
            if body[length - 1].role == "assistant":
                before = gists[max(0, length - 2) : length - 1]
                keys = _keys(body[length - 1], gists[length - 1], before, prefixes[length - 1])
                keys, newest = keys if newest else keys[:-1], False
            # Of two traces that began alike, a step continues its own.
            for trace, key in product(dict.fromkeys((step.trace, "")), keys):
                tips = self._tips.get((step.group, trace, key))
                while tips:
                    conversation, steps = tips.popleft()
                    if conversation.steps == steps:
                        return conversation, length
        return self._begin(), 0


def _echo(sent: Sent) -> Sent:
    """A turn that a branch shares with the conversation that it left, which paid for it."""
    reply = sent.reply and replace(sent.reply, usage=Usage())
    step = replace(sent.step, scores=()) if sent.step.scores else sent.step
    return replace(sent, step=step, reply=reply, echoed=True)


def _keys(reply: Message, said: int, before: list[int], asked: int) -> list[object]:
    """Ways to know a reply again, surest first. `asked` is the hash of all that it followed.

    Its calls' ids outlive an edit of the reply, and the last way outlives one of the history.
    """
    ids, whole = tuple(call.id for call in reply.tool_calls if call.id), hash((asked, said))
    if ids:
        return [(whole, ids), whole, ("edited", asked, ids), (said, ids)]
    return [(whole, ids), whole, (said, *before)]
