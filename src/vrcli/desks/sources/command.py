"""A program run with a list of arguments, never through a shell."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vrcli.desks.sources import environment, folder, passages
from vrcli.desks.sources.base import Evidence, SourceCall, Unavailable, Unreached
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.specs import Command
from vrcli.desks.sources.template import Values, climbs, fill, fixed_start, placeholders
from vrcli.meter import count_fetch

COMPLAINT_BYTES = 8192
"""How much of the end of a program's stderr is kept."""


async def fetch(spec: Command, call: SourceCall, context: Context) -> Evidence:
    """Run the program, and take what it prints as the evidence."""
    values = spec.values(call)
    words = [
        _filled(word, values, spec.home)
        for word in spec.command
        if all(values.get(name) for name in placeholders(word))
    ]
    env = environment.for_child(spec.env, offline=context.offline)
    output = await _run(words, spec.home, env, fill(spec.stdin, values).encode(), spec.most_read)
    detail = f"the command {title(spec.command, spec.home)}"
    try:
        return passages.evidence(spec, passages.decode(output), "local", detail)
    except Unavailable as error:
        raise Unavailable(f"the output of {words[0]} cannot be used: {error}") from None


def _filled(template: str, values: Values, home: Path) -> str:
    word = fill(template, values)
    if not placeholders(template):
        return word
    start = fixed_start(template)
    if not start and word.startswith(("-", "@")):
        raise Unavailable(f"{word!r} could be read as an option")
    prefix = folder.path_in(start)
    root = home / prefix[: prefix.rfind("/") + 1]
    stays = folder.inside(home / folder.path_in(word), root)
    if not stays or any(climbs(values[name]) for name in placeholders(template)):
        raise Unavailable(f"{word!r} leads out of its folder")
    return word


def program(words: Sequence[str], home: Path) -> list[str]:
    """`vr` is this very vr, on the PATH or not, and a relative path starts at the desk."""
    first, *rest = words
    if first == "vr":
        return [sys.executable, "-P", "-m", "vrcli", *rest]
    return [str(folder.beside(home, first)) if "/" in first else first, *rest]


def title(words: Sequence[str], home: Path) -> str:
    """The program and its script, for the record. Other arguments may hold a password."""
    files = (word for word in words[1:] if os.path.isfile(home / word))  # noqa: PTH113
    return " ".join(Path(word).name for word in (words[0], *files))


def complaint(stderr: bytes) -> str:
    """A program's last words, to follow a reason. Only whole lines: half a secret is still one."""
    lines = stderr.decode(errors="replace").splitlines()[len(stderr) >= COMPLAINT_BYTES :]
    return next((f": {line.strip()}" for line in reversed(lines) if line.strip()), "")


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, limit: int) -> None:
        self.out, self.err, self._limit = bytearray(), b"", limit
        self.over = asyncio.Event()
        self.exited = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.err = (self.err + data)[-COMPLAINT_BYTES:]
        elif not self.over.is_set():
            self.out += data
            if len(self.out) > self._limit:
                self.over.set()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.over.set()


async def _run(
    words: list[str], home: Path, env: dict[str, str], stdin: bytes, limit: int
) -> bytes:
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Output(limit), *program(words, home), cwd=home, env=env, start_new_session=True
        )
    except OSError as error:
        raise Unreached(f"{words[0]} could not be started: {error.strerror}") from None
    count_fetch()
    finished = False
    try:
        pipe = process.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin)
        pipe.write_eof()
        await output.over.wait()
        finished = len(output.out) <= limit
    finally:
        if not finished and sys.platform != "win32":
            with suppress(OSError):
                os.killpg(process.get_pid(), signal.SIGKILL)  # Its children too.
        process.close()
        await output.exited.wait()
    if not finished:
        raise Unreached(f"{words[0]} printed more than {limit:,} bytes")
    if code := process.get_returncode():
        how = f"exited with status {code}" if code > 0 else f"was stopped by signal {-code}"
        raise Unreached(f"{words[0]} {how}{complaint(output.err)}")
    return bytes(output.out)
