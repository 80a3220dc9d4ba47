"""A model object of the caller's own."""

import asyncio

import pytest

import vrcli
from scenarios import HIKE
from vrcli.models.budget import Budget
from vrcli.models.caller import Caller
from vrcli.models.choice import connect, normalise
from vrcli.session.messages import say

ASKED = vrcli.Request(messages=(say("user", "Go?"),))


class Bot:
    name = "bot"

    def __init__(self, reply):
        self.reply = reply


def call(model):
    return asyncio.run(Caller(connect(model), Budget(9, 1.0)).call(ASKED, lambda exchange: None))


async def later(request):
    await asyncio.sleep(0)
    return "GO"


@pytest.mark.parametrize(
    "reply",
    [
        lambda request: "GO",
        later,
        lambda request: say("assistant", "GO"),
        lambda request: vrcli.Reply(message=say("assistant", "GO")),
    ],
)
def test_a_reply_may_be_text_a_message_or_a_reply_and_may_be_awaited(reply):
    assert call(Bot(reply)).message == say("assistant", "GO")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda request: 1 / 0, "python:bot raised ZeroDivisionError"),
        (lambda request: next(iter(())), "StopIteration"),
        (lambda request: None, "returned NoneType"),
    ],
)
def test_a_fault_in_the_object_is_named(reply, words):
    with pytest.raises(vrcli.ProviderError, match=words):
        call(Bot(reply))


def test_an_object_answers_and_is_rerun_and_its_samples_outlive_it():
    bot = Bot(lambda request: "GO." if "mostly clear" in request.text else "POSTPONE.")
    answer = vrcli.ask("trip", HIKE, model=bot, consult="all")

    why = vrcli.prove(answer, model=bot)

    assert (answer.model, list(why.proof.causes)) == ("python:bot", [("weather",)])
    assert vrcli.prove(answer).proof.causes == why.proof.causes


def test_an_object_is_never_closed():
    bot, closed = Bot(later), []
    bot.close = bot.aclose = lambda: closed.append(True)

    asyncio.run(connect(bot).aclose())

    assert not closed


def test_an_objects_stamp_cannot_be_called_without_it():
    with pytest.raises(vrcli.UsageError, match="Pass it again"):
        connect(normalise(Bot(later)))


@pytest.mark.parametrize("model", [object(), Bot, Bot(None), later])
def test_anything_else_is_told_what_a_model_is(model):
    with pytest.raises(vrcli.UsageError, match="a `name` and a `reply"):
        normalise(model)
