"""Running a case's own command: live through the relay to record it, or against its tape."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from vrcli.checks.suite import Case, Suite
from vrcli.checks.watch import Replies
from vrcli.errors import UsageError
from vrcli.files import native, reading, write_atomically, writing
from vrcli.inert import one_line
from vrcli.ingest.building import ImportOptions
from vrcli.ingest.parsing import Unreadable
from vrcli.ingest.record import sessions_on
from vrcli.ingest.relay.calls import RelayedCall, step_of
from vrcli.ingest.relay.capped import CappedRelay
from vrcli.ingest.relay.replay import Player
from vrcli.ingest.relay.routes import keyless, redirected, replayed_variables, routes_for
from vrcli.ingest.relay.server import serving
from vrcli.ingest.relay.tape import Packer, Tape, unpack
from vrcli.models.budget import Budget, CapReached
from vrcli.records import replace
from vrcli.redaction import Redactor
from vrcli.session.codec import MAX_BYTES
from vrcli.session.lineage import fingerprint
from vrcli.session.schema import Session
from vrcli.wording import count

_NO_CALL = (
    "The command made no model call that vr could see. Have its client read OPENAI_BASE_URL or "
    "ANTHROPIC_BASE_URL."
)
_LAST_OUTPUT = 20_000


class Commands:
    """A suite's commands. Each runs alone, and once for all the cases that share it."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._replayed: dict[object, list[str] | UsageError] = {}
        self._tapes: dict[object, Tape | UsageError | CapReached] = {}

    def drift(self, case: Case, tape_digest: str) -> list[str]:
        """How the command's requests now differ from its tape. Raises if it hangs or crashes."""
        key = (case.command, case.directory, case.timeout, case.ignore, tape_digest)
        if key not in self._replayed:
            try:
                self._replayed[key] = self._replay(case)
            except UsageError as error:
                self._replayed[key] = error
        if isinstance(found := self._replayed[key], UsageError):
            raise found
        return found

    def run_live(self, case: Case, budget: Budget, notice: Callable[[str], None]) -> None:
        """Run the command against its providers, for `session` to read."""
        if (key := (case.command, case.directory)) not in self._tapes:
            try:
                self._tapes[key] = self._record(case, budget, notice)
            except (UsageError, CapReached) as error:
                self._tapes[key] = error

    def session(self, case: Case) -> Session:
        """The case's conversation in the live run, or the reason why that run failed."""
        tape = self._tape(case)
        found = sessions_on(
            tape, ImportOptions.checked(case.outcome, case.split, case.model or None)
        )
        number = case.conversation or len(tape.threads)
        if number not in found:
            held = count(len(found), "conversation")
            raise UsageError(
                " ".join([f"The command held {held}. Change `conversation`.", *tape.notes])
            )
        return found[number]

    def write_tape(self, case: Case) -> None:
        """Save the live run beside the case's recording, without the times that vary in it."""
        packer, path = Packer(), self._suite.tape(case)
        calls = (replace(call, at=0, ms=0) for call in self._tape(case).calls)
        with writing(path):
            path.parent.mkdir(exist_ok=True)
        write_atomically(path, b"".join(map(packer.pack, calls)), private=False)

    def replies(self, case: Case) -> Replies:
        """Every reply on the case's tape, whichever conversation it is in."""
        found: Replies = {}
        for number, call in enumerate(_read(self._suite.tape(case)), 1):
            if call.wire and call.succeeded:
                try:
                    reply = step_of(call, call.wire).reply
                except (Unreadable, RecursionError):
                    reply = None
                found[f"call {number}"] = reply.message if reply else None
        return found

    def unsaved(self, case: Case) -> Path:
        """Where the command's live calls are, until each case that shares them has its tape."""
        return self._suite.beside(f".vr-unsaved-{fingerprint([case.command, case.directory])}")

    def _tape(self, case: Case) -> Tape:
        tape = self._tapes[case.command, case.directory]
        if isinstance(tape, Exception):
            raise tape
        return tape

    def _record(self, case: Case, budget: Budget, notice: Callable[[str], None]) -> Tape:
        if budget.calls >= budget.max_calls:
            raise CapReached("calls")
        routes, notices = routes_for(os.environ, self._suite.beside(case.directory))
        path, packer, paid = self.unsaved(case), Packer(), list[RelayedCall]()
        # There may be no file, and a killed run may have left half a line.
        with suppress(UsageError):
            for call in _read(path):
                paid += [call] * call.succeeded
        resuming = f"Resuming from {count(len(paid), 'call')} of the command's unfinished run."
        for each in (*notices, *[resuming] * bool(paid)):
            notice(each)
        write_atomically(path, b"".join(map(packer.pack, paid)))
        with writing(path), path.open("ab", buffering=0) as file:
            tape, player = Tape(file, everything=True, packer=packer), Player(paid, case.patterns)
            relay = CappedRelay(routes, tape, player, budget, case.model)
            try:
                with serving(relay, [each.variable for each in routes], tape.reader.learn) as urls:
                    failure = self._run(case, redirected(os.environ, urls))
            finally:
                tape.close()
            if stopped := tape.failure or relay.cap:
                raise stopped
        if failure or not len(tape.threads):
            if not relay.bought:  # The replies themselves may be what it cannot get past.
                path.unlink()
            raise UsageError(tape.reader.redact(" ".join([failure or _NO_CALL, *tape.notes])))
        return tape

    def _replay(self, case: Case) -> list[str]:
        calls = list(_read(self._suite.tape(case)))
        player = Player(calls, case.patterns)
        variables = replayed_variables(os.environ, {call.provider for call in calls})
        with serving(player, variables, player.reader.learn) as urls:
            failure = self._run(case, redirected(keyless(os.environ, variables), urls))
        # A refused request may well be why it failed.
        if not player.refused and (failure or not player.requests):
            raise UsageError(player.reader.redact(failure or _NO_CALL))
        return player.differences()

    def _run(self, case: Case, environment: Mapping[str, str]) -> str:
        """Run the command to its end. Returns what went wrong, if anything did."""
        with tempfile.TemporaryFile() as output:
            try:
                process = subprocess.Popen(
                    list(map(native, case.command)),
                    cwd=self._suite.beside(case.directory),
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                return f"The command could not be run: {error}. Check `command` and `directory`."
            try:
                code = process.wait(case.timeout)
            except subprocess.TimeoutExpired:
                return (
                    f"The command did not end within {case.timeout:g} seconds, and was stopped. "
                    "Find what it waits for, or raise the case's `timeout`."
                )
            finally:
                _stop(process)
            if not code:
                return ""
            output.seek(max(0, output.seek(0, os.SEEK_END) - _LAST_OUTPUT))
            lines = Redactor()(output.read().decode(errors="replace")).strip().splitlines()
        ending = f"exited with {code}" if code > 0 else f"was ended by signal {-code}"
        last = f" Its last line: {one_line(lines[-1], 400)}" if lines else ""
        return f"The command {ending}. Run it yourself to see why.{last}"


def _read(path: Path) -> Iterator[RelayedCall]:
    with reading(path, MAX_BYTES) as file:
        try:
            yield from unpack(line.removeprefix(b"\xef\xbb\xbf") for line in file)
        except Unreadable as error:
            raise UsageError(f"In {path}, {error}. Delete it and record again.") from None


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End the command, and whatever it started and left running."""
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
    process.wait()
