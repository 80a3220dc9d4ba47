"""How a caller follows work as it happens."""

from vrcli.session.schema import ClaimFinding, Event


class Watcher:
    """Override what you want to hear of. Methods may be called from another thread."""

    def begin(self, model: str) -> None:
        """The model that is about to be asked."""

    def event(self, event: Event) -> None:
        """A step of a turn."""

    def text(self, chunk: str) -> None:
        """The next piece of a reply."""

    def sampled(self, done: int, wanted: int) -> None:
        """How many of the samples asked for so far have come back."""

    def settled(self, claim: ClaimFinding) -> None:
        """A claim whose finding is known, while the others are still being tested."""

    def recorded(self, done: int, wanted: int) -> None:
        """How many of the cases that `check` must record it has been through."""

    def scanned(self, done: int, wanted: int) -> None:
        """How many of the conversations that `scan` must test it has been through."""

    def pulled(self, done: int, wanted: int) -> None:
        """How many of the traces that an import must fetch have come."""

    def notice(self, message: str) -> None:
        """Something that a person waiting should know."""


class NoticesOnly(Watcher):
    """Passes on just the notices, for work whose steps would be noise among many others."""

    def __init__(self, watch: Watcher) -> None:
        self._watch = watch

    def notice(self, message: str) -> None:
        self._watch.notice(message)
