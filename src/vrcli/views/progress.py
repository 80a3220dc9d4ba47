"""Work as it happens: statuses on stderr, and the reply on stdout."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from vrcli import account, wording
from vrcli.inert import inert, one_line
from vrcli.models.providers import provider_of
from vrcli.naming import plain_name
from vrcli.session.schema import ClaimFinding, Event
from vrcli.views.screen import Screen
from vrcli.views.turns import provenance, show_heading
from vrcli.watcher import Watcher

if TYPE_CHECKING:
    from rich.status import Status


class Progress(Watcher, AbstractContextManager["Progress"]):
    """Shows a command's work as it happens."""

    def __init__(self, out: Screen | None = None) -> None:
        """With `out`, the reply streams there."""
        self._streaming, self._logged = False, 0
        self._out = out
        self._err = Screen(stderr=True)
        self._model = self._noticed = ""
        self._labels: list[str] = []
        self._spinner: Status | None = None

    def __exit__(self, *_: object) -> None:
        self._still()
        if self._out and self._streaming:
            self._out.stream("\n\n")

    def begin(self, model: str) -> None:
        self._model = model

    def event(self, event: Event) -> None:
        if self._out and self._streaming and event.kind in ("request", "consult"):
            self._out.stream("\n")
            self._streaming = False
        if event.kind == "subject":
            self._err.line((f"About {event.text}.", "dim"))
        elif event.kind == "switch":
            self._err.line(f"Switched to {event.text}: nothing said before is sent again.")
        elif event.kind == "request":
            self._spin(f"Asking {self._model}")
        elif event.kind == "consult":
            self._spin(f"Consulting {plain_name(event.source)}")
        elif event.kind == "result":
            self._labels.append(event.text)
            self._err.line(
                (f"Consulted {plain_name(event.source)}: ", "dim"), provenance(event.text)
            )

    def text(self, chunk: str) -> None:
        if self._out is None or not (self._streaming or chunk.strip()):
            return
        if not self._streaming:
            self._still()
            if unsourced := wording.unsourced(self._labels):
                self._out.line((unsourced, "yellow"))
            label = wording.model_label(self._model)
            show_heading(self._out, label, illustration="fallback" in self._labels)
            self._streaming, chunk = True, chunk.lstrip()
        self._out.stream(chunk)

    def sampled(self, done: int, wanted: int) -> None:
        if self._err.live:
            self._spin(f"Sampling {self._model}: {done} of {wanted} calls")
        elif done == wanted >= 2 * self._logged and provider_of(self._model).is_ai:
            self._logged = done
            self._err.line(f"Sampled {self._model}: {wording.count(done, 'call')} so far.")

    def settled(self, claim: ClaimFinding) -> None:
        said = account.of_claim(claim).headline
        if provider_of(self._model).is_ai:
            self._err.line((f'"{one_line(claim.text, 60)}": {one_line(said, 80)}', "dim"))

    def recorded(self, done: int, wanted: int) -> None:
        self._counted("Recording", done, wanted, "case")

    def scanned(self, done: int, wanted: int) -> None:
        self._counted("Scanning", done, wanted, "conversation")

    def pulled(self, done: int, wanted: int) -> None:
        self._counted("Fetching", done, wanted, "trace")

    def _counted(self, doing: str, done: int, wanted: int, noun: str) -> None:
        said = f"{doing}: {done:,} of {wording.count(wanted, noun)}"
        if self._err.live:
            self._spin(said)
        elif done and (done == wanted or done % max(10, wanted // 20) == 0):
            self._err.line(f"{said}.")

    def notice(self, message: str) -> None:
        if message != self._noticed:
            self._err.line((message, "yellow"))
        self._noticed = message

    def _spin(self, message: str) -> None:
        if not self._err.live:
            return
        from rich.text import Text

        if self._spinner is None:
            spinner = "dots" if self._err.unicode else "line"
            self._spinner = self._err.console.status("", spinner=spinner)
            self._spinner.start()
        self._spinner.update(Text(inert(message)))

    def _still(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None
