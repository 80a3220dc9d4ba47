"""The caller against a scripted model, on a clock that jumps to the next timer."""

import asyncio
from collections import Counter

import pytest

from vrcli.errors import ProviderError
from vrcli.models.budget import Budget, CapReached
from vrcli.models.caller import Caller, Halted
from vrcli.models.prices import price
from vrcli.models.providers import HOSTED_ROOM
from vrcli.models.tokens import most_input
from vrcli.session.messages import Reply, Request, Setup, Usage, say

NAME = "openai:gpt-6-luna"
ASKED = Request(messages=(say("user", "Go?"),), setup=Setup(answer_tokens=500))
GO = Reply(message=say("assistant", "GO"), usage=Usage(input=10, output=1000))
DEAREST = Usage(input=most_input(ASKED), output=500 + HOSTED_ROOM)
BUSY = ProviderError("Busy.", "overloaded", retry=True)


def limited(wait):
    return ProviderError("Slow down.", "rate_limit", retry=True, wait=wait)


class Scripted:
    """Takes a second over each step of its script, and repeats the last step."""

    def __init__(self, *script, name=NAME, says=""):
        self.script, self.name, self.says = list(script), name, says
        self.sent_at = []

    async def send(self, request, on_text, sampling=None):
        self.sent_at.append(asyncio.get_running_loop().time())
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if self.says:
            on_text(self.says)
        await asyncio.sleep(1)
        if isinstance(step, Exception):
            raise step
        return step


class JumpingLoop(asyncio.SelectorEventLoop):
    now = 0.0

    def __init__(self):
        super().__init__()
        self._selector.select = self._jump

    def _jump(self, timeout):
        assert timeout is not None, "every task is waiting, and nothing will wake one"
        self.now += timeout
        return []

    def time(self):
        return self.now


def run(*coroutines):
    """Each coroutine's result, or the exception that it raised."""

    async def together():
        return await asyncio.gather(*coroutines, return_exceptions=True)

    loop = JumpingLoop()
    try:
        return loop.run_until_complete(together())
    finally:
        loop.close()


async def after(seconds, action):
    await asyncio.sleep(seconds)
    result = action()
    return await result if asyncio.iscoroutine(result) else result


@pytest.fixture
def log():
    return []


@pytest.fixture
def calls(log):
    return lambda caller, n=1, **more: [caller.call(ASKED, log.append, **more) for _ in range(n)]


@pytest.fixture
def worst():
    return price(NAME, DEAREST)


def test_every_attempt_is_counted_and_logged_once(calls, log):
    caller = Caller(Scripted(BUSY, BUSY, GO), Budget(10, 1.0))

    assert run(*calls(caller)) == [GO]
    assert [(each.error, each.reply) for each in log] == [("Busy.", None)] * 2 + [("", GO)]
    assert len({each.id for each in log}) == caller.budget.calls == 3
    assert [each.cost for each in log] == [0, 0, caller.budget.cost]
    assert caller.budget.cost == price(NAME, GO.usage) > 0


def test_retries_back_off_and_give_up_after_a_time(calls):
    model = Scripted(BUSY)

    [error] = run(*calls(Caller(model, Budget(10, None))))

    first, second, third, fourth, *_ = model.sent_at
    assert 1 < second - first < fourth - third
    assert error.kind == "overloaded"
    assert 5 < model.sent_at[-1] <= 16


def test_a_rate_limit_pauses_every_caller_and_they_do_not_resume_together(calls):
    model, budget = Scripted(limited(7), GO), Budget(10, None)

    run(*calls(Caller(model, budget)), after(2, lambda: calls(Caller(model, budget))[0]))

    assert model.sent_at == [0, 8, 9]


def test_a_rate_limit_is_waited_out_for_a_minute_and_spends_no_calls(calls, log):
    class Closed(Scripted):
        async def send(self, *arguments):
            self.script = [GO if asyncio.get_running_loop().time() > 60 else limited(None)]
            return await super().send(*arguments)

    caller = Caller(Closed(), Budget(5, None))

    assert run(*calls(caller, 5)) == [GO] * 5
    assert caller.budget.calls == 5 < len(log)


def test_a_rate_limit_that_never_lifts_ends_with_the_deadline(calls):
    model = Scripted(limited(2))

    errors = run(*calls(Caller(model, Budget(9, None)), 3))

    assert {error.kind for error in errors} == {"rate_limit"}
    assert 60 < model.sent_at[-1] <= 92


def test_concurrency_rises_again_after_a_rate_limit(calls):
    model = Scripted(*[limited(1)] * 20, GO)

    assert run(*calls(Caller(model, Budget(200, None)), 200)) == [GO] * 200

    widths = list(Counter(model.sent_at).values())
    assert widths[:2] == [20, 1]
    assert 20 in widths[2:]


class OneAtATime(Scripted):
    """Takes ten seconds over each call, in the order that they came."""

    def __init__(self):
        super().__init__()
        self.turn, self.queued, self.depths = asyncio.Lock(), 0, []

    async def send(self, request, on_text, sampling=None):
        self.queued += 1
        self.depths.append(self.queued)
        async with self.turn:
            await asyncio.sleep(10)
        self.queued -= 1
        return GO


def test_time_in_a_moving_queue_is_no_timeout_and_the_queue_then_shrinks(calls):
    model = OneAtATime()

    assert run(*calls(Caller(model, Budget(60, None)), 60)) == [GO] * 60
    assert max(model.depths[:20]) == 20
    assert max(model.depths[30:]) <= 5


def test_a_small_machine_that_finishes_nothing_is_given_one_call_at_a_time(calls):
    class Shared(Scripted):
        busy = 0

        async def send(self, request, on_text, sampling=None):
            self.busy += 1
            try:
                await asyncio.sleep(0)
                await asyncio.sleep(50 * self.busy)
            finally:
                self.busy -= 1
            return GO

    caller = Caller(Shared(name="compatible:slow"), Budget(99, None))

    assert run(*calls(caller, 4)) == [GO] * 4


def test_a_wait_too_long_to_be_sensible_is_an_error(calls, log):
    [error] = run(*calls(Caller(Scripted(limited(3600), GO), Budget(10, None))))

    assert "3600 seconds" in str(error)
    assert len(log) == 1


def test_text_that_was_shown_is_not_streamed_twice(calls):
    heard = []
    watched, unwatched = (Caller(Scripted(BUSY, GO, says="G"), Budget(9, None)) for _ in "ab")

    error, reply = run(*calls(watched, on_text=heard.append), *calls(unwatched))

    assert (error.kind, heard, reply) == ("overloaded", ["G"], GO)


def test_a_timeout_is_logged_and_not_retried(calls, log):
    [error] = run(*calls(Caller(Scripted(GO), Budget(10, None), timeout=0.5)))

    assert [(each.error, each.ms) for each in log] == [(str(error), 500)]
    assert error.kind == "timeout"


def test_a_cancelled_call_is_logged_only_if_it_was_sent(calls, log):
    caller = Caller(Scripted(GO), Budget(10, None), concurrency=1)

    run(*(asyncio.wait_for(call, 0.5) for call in calls(caller, 3)))

    assert [each.error[:11] for each in log] == ["Interrupted"]
    assert caller.budget.calls == 1


def test_calls_go_in_waves_no_wider_than_the_concurrency(calls):
    model = Scripted(GO)

    run(*calls(Caller(model, Budget(10, None), concurrency=2), 5))

    assert model.sent_at == [0, 0, 1, 1, 2]


def test_the_cap_on_calls_holds_across_callers(calls):
    model, budget = Scripted(GO), Budget(7, None)

    results = run(*calls(Caller(model, budget), 5), *calls(Caller(model, budget), 5))

    assert results[:7] == [GO] * 7
    assert [error.cap for error in results[7:]] == ["calls"] * 3
    assert len(model.sent_at) == budget.calls == 7


def test_a_cap_used_up_by_failures_reports_the_failure(calls):
    [failing] = run(*calls(Caller(Scripted(BUSY), Budget(2, None))))
    _, flaky = run(*calls(Caller(Scripted(GO, BUSY), Budget(2, None), concurrency=1), 2))

    assert (failing.kind, flaky.cap) == ("overloaded", "calls")


def test_the_cap_on_cost_holds_when_every_call_costs_its_worst(calls, worst):
    class Endless(Scripted):
        async def send(self, request, on_text, sampling=None):
            most = request.setup.most_output
            usage = Usage(input=DEAREST.input, output=most or DEAREST.output)
            return Reply(message=GO.message, usage=usage, stop="length" if most else "end")

    caller = Caller(Endless(), Budget(99, 3.5 * worst))

    results = run(*calls(caller, 20))

    assert [error.cap for error in results[3:]] == ["cost"] * 17, "a reply cut short is no sample"
    assert 3.49 * worst < caller.budget.cost <= 3.5 * worst


def test_calls_that_fit_the_cap_are_made_though_their_usual_ceiling_does_not(calls):
    caller = Caller(Scripted(GO), Budget(99, 6.1 * price(NAME, GO.usage)))

    assert run(*calls(caller, 6)) == [GO] * 6


def test_calls_wait_for_reservations_to_settle_before_giving_up(calls, worst):
    model = Scripted(GO)

    assert run(*calls(Caller(model, Budget(99, 2.9 * worst)), 6)) == [GO] * 6
    assert model.sent_at == [0, 0, 1, 1, 2, 2]


def test_a_reply_with_no_usage_keeps_its_worst_case_under_the_cap(calls, worst):
    caller = Caller(Scripted(Reply(message=GO.message)), Budget(99, 2.01 * worst), concurrency=1)

    assert isinstance(run(*calls(caller, 3))[2], CapReached)
    assert 0 < caller.budget.cost < worst


@pytest.mark.parametrize(("name", "cost"), [("sample", 0), ("compatible:local", None)])
def test_a_free_or_unpriced_model_is_not_stopped_by_the_cap_on_cost(name, cost, calls, log):
    caller = Caller(Scripted(GO, name=name), Budget(9, 0.0))

    assert run(*calls(caller, 2)) == [GO, GO]
    assert caller.budget.cost == log[0].cost == cost


def test_halting_stops_queued_and_waiting_calls_but_not_those_in_flight(calls, log):
    caller = Caller(Scripted(BUSY, GO), Budget(10, None), concurrency=2)
    late = [after(0.9, lambda: calls(caller)[0]) for _ in "ab"]

    results = run(
        *calls(caller), *late, after(1.1, caller.halt), after(3, lambda: calls(caller)[0])
    )

    assert [type(result) for result in results] == [Halted, Reply, Halted, type(None), Halted]
    assert len(log) == 2


def test_a_hopeless_failure_stops_the_queue_but_not_a_later_call(calls):
    model = Scripted(ProviderError("Bad key.", "auth"), GO)
    caller = Caller(model, Budget(99, None), concurrency=1)

    *queued, later = run(*calls(caller, 30), after(5, lambda: calls(caller)[0]))

    assert {(str(error), error.kind) for error in queued} == {("Bad key.", "auth")}
    assert (model.sent_at, later) == ([0, 5], GO)


def test_any_models_errors_are_redacted(calls, log, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hush-12345")
    model = Scripted(ProviderError("No sk-hush-12345.", "auth"))

    [error] = run(*calls(Caller(model, Budget(1, None))))

    assert str(error) == log[0].error == "No [redacted]."


def test_a_stream_cut_off_inside_a_key_does_not_show_its_start(calls, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hush-12345")
    model = Scripted(
        Reply(message=say("assistant", "sk-hush-123"), stop="length"), says="sk-hush-123"
    )
    heard = []

    [reply] = run(*calls(Caller(model, Budget(1, None)), on_text=heard.append))

    assert heard == [reply.message.text] == ["[redacted]"]
