"""The prompt loop of `vr chat`."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from vrcli import api, wording
from vrcli.cli import common
from vrcli.desks.chat import DeskChat
from vrcli.errors import UsageError, VrError, unknown
from vrcli.inert import inert, one_line
from vrcli.redaction import Redactor
from vrcli.results import Why
from vrcli.views import desks, turns, verdicts
from vrcli.views.progress import Progress
from vrcli.views.screen import Screen

T = TypeVar("T")
PROMPT = "> "
LEAVING = ("/quit", "/exit", "/q")


class ChatLoop:
    """Reads questions and slash commands in a loop, and prints what each gives."""

    def __init__(self, conversation: DeskChat, as_json: bool) -> None:
        self._talk, self._as_json = conversation, as_json
        self._out, self._err = desks.ChatScreen(conversation.sessions), Screen(stderr=True)
        self._typing = sys.stdin.isatty()
        self._commands: dict[str, Callable[[str], None]] = {
            "/why": self._why,
            "/prove": lambda rest: self._why(f"--prove {rest}"),
            "/sources": self._sources,
            "/without": self._without,
            "/diff": self._diff,
            "/fork": self._fork,
            "/subject": self._subject,
            "/starters": lambda rest: desks.show_starters(self._err, conversation.desk),
            "/new": self._new,
            "/help": lambda rest: desks.show_help(self._err),
        }

    def run(self) -> int:
        """The exit code: 0 at a terminal, and for piped lines that of the last one to fail."""
        self._welcome()
        code = 0
        while (line := self._read()) is not None and line.lower() not in LEAVING:
            try:
                self._obey(line)
            except VrError as error:
                self._err.line(("vr: ", "bold red"), Redactor()(str(error)))
                code = 0 if self._typing else error.exit_code
            except KeyboardInterrupt:
                if not self._typing:
                    raise
                self._err.line("\nInterrupted. What was gathered is saved.")
            sys.stdout.flush()
        if self._talk.session:
            self._err.line((f"The session is {self._talk.session}.", "dim"))
        return code

    def _welcome(self) -> None:
        talk = self._talk
        desks.show_title(self._err, talk.desk)
        self._err.line((f"[{wording.model_label(talk.model)}]", "dim"))
        if talk.questions:
            after = wording.count(len(talk.questions), "turn")
            self._err.line(f"Continuing session {talk.session} after {after}. /new starts afresh.")
        desks.show_starters(self._err, talk.desk)
        if self._typing:
            self._offer_editing([*talk.desk.starters, *talk.questions])

    def _offer_editing(self, history: list[str]) -> None:
        with suppress(ImportError):  # Windows has no readline, and its console edits lines itself.
            import readline

            words = [*self._commands, *LEAVING[:1], *self._talk.desk.sources]

            def complete(start: str, number: int) -> str | None:
                return [*(f"{word} " for word in words if word.startswith(start)), None][number]

            for line in history:
                readline.add_history(one_line(inert(line), 2000))
            readline.set_completer_delims(" ")
            readline.set_completer(complete)
            libedit = "libedit" in (readline.__doc__ or "")
            readline.parse_and_bind("bind ^I rl_complete" if libedit else "tab: complete")

    def _read(self) -> str | None:
        """The next line with something on it, or None at the end."""
        line = ""
        while not line:
            try:
                line = self._line().strip("\ufeff \t\r\n")
            except (EOFError, KeyboardInterrupt) as end:
                if isinstance(end, KeyboardInterrupt) and not self._typing:
                    raise
                self._err.line()
                return None
        if not self._typing:
            self._err.line(f"\n{PROMPT}", one_line(Redactor()(line)))
        return line

    def _line(self) -> str:
        if self._typing and self._out.live:
            self._err.line()
            return input(PROMPT)
        if self._typing:
            self._err.stream(f"\n{PROMPT}")  # `input` would put it among the results.
        if not (data := sys.stdin.buffer.readline()):
            raise EOFError
        return data.decode(errors="replace")

    def _obey(self, line: str) -> None:
        word, _, rest = line.partition(" ")
        starters = {str(at): each for at, each in enumerate(self._talk.desk.starters, 1)}
        if word.lower() in self._commands:
            self._commands[word.lower()](rest.strip())
        elif word.startswith("/") and word[1:].isalpha():
            raise unknown("command", word, [*self._commands, LEAVING[0]])
        else:
            if line in starters:
                self._err.line((starters[line], "bold"))
            question = starters.get(line, line)
            self._report(lambda watch: self._talk.ask(question, watch), turns.show_after_answer)

    def _report(self, work: Callable[[Progress], T], show: Callable[[Screen, T], None]) -> None:
        def watched() -> T:
            streams = show is turns.show_after_answer and not self._as_json
            with Progress(self._out if streams else None) as progress:
                return work(progress)

        common.report(watched, lambda _, result: show(self._out, result), self._as_json, None)

    def _why(self, rest: str) -> None:
        talk = self._talk
        flags = {word.removeprefix("--") for word in rest.split()}
        if flags - {"prove", "claims"}:
            raise UsageError("Write /why, /why --prove, or /why --prove --claims.")

        def work(watch: Progress) -> Why:
            if "prove" in flags:
                return api.prove(
                    talk.turn, claims="claims" in flags, **talk.experiment_options(watch)
                )
            return api.why(talk.turn, claims="claims" in flags, sessions=talk.sessions)

        self._report(work, verdicts.show_why)

    def _sources(self, rest: str) -> None:
        talk = self._talk
        self._report(lambda _: api.get_turn(talk.turn, sessions=talk.sessions), turns.show_sources)

    def _without(self, rest: str) -> None:
        if not (names := [name.strip("'\"") for name in rest.replace(",", " ").split()]):
            raise UsageError("Say what to drop, as in /without SOURCE. /sources lists them.")
        self._report(lambda watch: self._talk.without(names, watch), verdicts.show_rerun)

    def _diff(self, rest: str) -> None:
        talk = self._talk
        turn, what_if = talk.turn, talk.what_if
        self._report(lambda _: api.diff(turn, what_if, sessions=talk.sessions), turns.show_diff)

    def _fork(self, rest: str) -> None:
        self._report(lambda _: self._talk.fork(rest or None), turns.show_fork)

    def _subject(self, rest: str) -> None:
        if not self._talk.desk.subject:
            raise UsageError("This desk has no subject. Just ask your question.")
        if not rest:
            raise UsageError(f"Name the {self._talk.desk.subject}, as in /subject NAME.")
        self._talk.turn_to(rest.strip("'\""))
        self._err.line(f"The next question is about {self._talk.subject}.")

    def _new(self, rest: str) -> None:
        self._talk.restart()
        self._err.line("The next question starts a new session.")
