"""A model object that was passed to the API, behind the interface that `vr` calls."""

import asyncio
import inspect
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from vrcli.errors import ProviderError
from vrcli.models.interface import Connection, Model, OnText, Reader, Sampling
from vrcli.reading.reader import SAYS
from vrcli.records import replace
from vrcli.session.messages import Message, Reply, Request, say


class OwnModel(Connection):
    """Adapts a user's `Model` or `Reader` to a `Connection`, and leaves closing it to its owner."""

    def __init__(self, stamp: str, model: Model | Reader) -> None:
        super().__init__(stamp)
        self._model: Any = model

    async def send(
        self, request: Request, on_text: OnText, sampling: Sampling | None = None
    ) -> Reply:
        method = "says" if request.setup == SAYS else "reply"
        try:
            answer = await asyncio.wrap_future(self._start(request))
            if inspect.isawaitable(answer):
                answer = await answer
        except ProviderError:
            raise
        except Exception as error:  # the user's code may raise anything
            raise ProviderError(
                f"{self.name} raised {error!r}. Correct its `{method}` method.", "rejected"
            ) from error
        reply = self._as_reply(self._readings(request, answer) if method == "says" else answer)
        on_text("")
        on_text(reply.message.text)
        return reply

    def _start(self, request: Request) -> Future[object]:
        """A thread for each call: a pool would queue calls, and hold up the exit after Ctrl-C."""
        future: Future[object] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(self._call(request))
            except StopIteration as error:  # which a future cannot carry
                future.set_exception(RuntimeError(repr(error)))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future

    def _call(self, request: Request) -> object:
        if request.setup != SAYS:
            return self._model.reply(request)
        question, *statements, text = (each.text for each in request.messages)
        return self._model.says(text, statements, question=question)

    def _readings(self, request: Request, answer: object) -> str:
        """What a `Reader` returned, as the lines that a model would write."""
        words: dict[object, str] = {True: "yes", False: "no", None: "unsure"}
        given = list(answer) if isinstance(answer, Iterable) else []
        if len(given) != len(request.messages) - 2 or any(e not in [*words] for e in given):
            raise ProviderError(
                f"The `says` method of {self.name} must return True, False or None for each "
                "statement.",
                "rejected",
            )
        return "\n".join(f"{number}. {words[each]}" for number, each in enumerate(given, 1))

    def _as_reply(self, answer: object) -> Reply:
        if isinstance(answer, str):
            answer = say("assistant", answer.encode(errors="replace").decode())
        if isinstance(answer, Message):
            answer = Reply(message=answer)
        if not isinstance(answer, Reply):
            raise ProviderError(
                f"{self.name} returned {type(answer).__name__}. "
                "Its `reply` method must return a str, a Message or a Reply.",
                "bad_reply",
            )
        return replace(answer, message=replace(answer.message, role="assistant"))
