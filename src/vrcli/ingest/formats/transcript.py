"""Steps from a log that writes each message once, where a request would repeat its history."""

from dataclasses import dataclass, field
from itertools import takewhile

from vrcli.ingest.steps import Step
from vrcli.session.messages import Message, Reply, Setup
from vrcli.session.schema import new_id

NO_REQUEST = "The log holds this reply, but not what was asked."
CLEARED = "[Old tool result content cleared]"
"""What Claude Code and OpenCode send in place of a result that they have let go."""


@dataclass
class Transcript:
    """A conversation as it grows. Append to `messages`, and call `answer` at each reply."""

    notes: tuple[str, ...] = ()
    messages: list[Message] = field(default_factory=list)
    """All that the model would now be shown."""
    gap: str = ""
    """What is missing from them."""
    _answered: list[tuple[Step, int]] = field(default_factory=list)
    """Each step, and how many messages there were once it had its reply."""

    def restart(self, messages: list[Message]) -> None:
        """Go on from other messages, as after a compaction, in a conversation of their own."""
        self.messages, self._answered = messages, []

    def rewind(self, length: int) -> None:
        """Go on from the first `length` messages, in a branch that shares their turns."""
        del self.messages[length:]
        self._answered = [each for each in self._answered if each[1] <= length]

    def follow(self, messages: list[Message]) -> None:
        """Go on from these messages, in a branch if they are more than a continuation."""
        if self.messages != messages[: len(self.messages)]:
            pairs = zip(self.messages, messages, strict=False)
            self.rewind(len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))))
        self.messages += messages[len(self.messages) :]

    def answer(self, reply: Reply, setup: Setup) -> Step:
        """The step in which the model gave this reply to the messages so far."""
        if self._answered:
            before, told = self._answered[-1]
            system, previous = before.system, before.id
        else:
            system = list(takewhile(lambda message: message.role == "system", self.messages))
            told, previous = len(system), ""
        step = Step(
            self.messages[told:], reply, setup, previous=previous, system=system, copied=True
        )
        step.id = step.group = new_id()
        step.notes, step.gap = self.notes, self.gap or NO_REQUEST * (not self.messages)
        self.messages.append(reply.message)
        self._answered.append((step, len(self.messages)))
        return step
