"""`Model`, which users implement, and `Connection`, through which `vr` calls every model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from vrcli.errors import Failure, ProviderError
from vrcli.session.messages import Message, Reply, Request, Usage

OnText = Callable[[str], None]


class Model(Protocol):
    """A model of your own. Pass it, in place of a name, to every function that must call it.

        class Echo:
            name = "echo"

            def reply(self, request: vrcli.Request) -> str:
                return request.messages[-1].text

    `vr` never closes it. Samples are saved under `python:NAME` and reused, so change the name
    when the model changes.
    """

    @property
    def name(self) -> str:
        """What sessions and results call it, after `python:`."""

    def reply(
        self, request: Request, /
    ) -> str | Message | Reply | Awaitable[str | Message | Reply]:
        """Answer one request afresh: with text, a message that may call tools, or a whole reply.

        Use no cache or fixed seed, since samples must be independent. It may be `async`. If not,
        it runs in threads, so pass `concurrency=1` unless it is thread-safe.
        Raise `ProviderError(message, "rate_limit", retry=True)` to have a call tried again.
        """


class Reader(Protocol):
    """A reader of your own, such as a judge that you already trust. Pass it as `reader=`.

    Its readings are saved under `python:NAME` and reused, and each call counts towards the cap.
    """

    @property
    def name(self) -> str:
        """What sessions and results call it, after `python:`."""

    def says(self, text: str, statements: list[str], question: str = "") -> Sequence[bool | None]:
        """For each statement, whether the text says it in any words. None means unsure."""


@dataclass
class Receipts:
    """What a model has sent so far, by which a replayed reply is told from a fresh one."""

    seen: set[str] = field(default_factory=set)
    reports_usage: bool = False


class Sampling(NamedTuple):
    """Marks a call as a sample, which must be a fresh reply."""

    receipts: Receipts
    breakpoints: frozenset[str] = frozenset()
    """The keys of the prefixes to read from the prompt cache, or write to it."""


class Prefix(NamedTuple):
    """An opening of a request that its provider can cache."""

    key: str
    tokens: int


class Discarded(ProviderError):
    """An exchange that cannot be used, though the server is well. A retry need not wait."""

    def __init__(
        self,
        message: str,
        kind: Failure = "rejected",
        *,
        retry: bool = True,
        usage: Usage | None = None,
        counts: bool = False,
        instead: Request | None = None,
    ) -> None:
        super().__init__(message, kind, retry=retry)
        self.usage = usage or Usage()
        self.counts = counts
        """The model wrote a reply, so the call counts towards `--max-calls`."""
        self.instead = instead
        """What to send on the retry, if not the same request."""


class Connection:
    """A model that is ready to call. Whoever made it with `connect` closes it."""

    def __init__(self, name: str) -> None:
        self.name = name
        """The stamp, as `--model` takes it, with its id: `anthropic:claude-haiku-5-5`."""
        self.notes: list[str] = []
        """A sentence for each recorded setting that the model could not be sent."""

    async def send(
        self, request: Request, on_text: OnText, sampling: Sampling | None = None
    ) -> Reply:
        """Make exactly one request, or raise `ProviderError`.

        `on_text` gets the answer as it streams, and `""` as soon as the reply has begun.
        """
        raise NotImplementedError

    def prefixes(self, request: Request) -> list[Prefix]:
        """The openings of a request that a prompt cache could hold, shortest first."""
        return []

    async def aclose(self) -> None:
        """Release whatever `connect` opened."""
