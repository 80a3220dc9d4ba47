"""What a wave of samples costs, on a server that bills by the providers' caching rules."""

import asyncio

import pytest

import providers as benchmark
import vrcli
from fake_hosts import Billing
from scenarios import HIKE, documents, hiker, saved
from vrcli.models.budget import Budget
from vrcli.models.caller import Caller
from vrcli.models.choice import connect
from vrcli.models.prompt_cache import rules_for
from vrcli.models.waves import Waves
from vrcli.session.messages import Request, say

RULES = say("system", "Follow the handbook. " * 1000)


def asking(text):
    return Request(messages=(RULES, say("user", text)))


def bill(provider, model, *waves):
    """What the waves cost, in units of one request sent plainly."""
    provider.respond = billing = Billing(lambda seen: "YES")

    async def work():
        caller = Caller(connect(model), Budget(99, None))
        await caller.call(asking("Plain?"), lambda exchange: None)
        planner = Waves(caller.model)

        async def one(request, dispatch, tasks):
            if dispatch.after is not None:
                await tasks[dispatch.after]
            await caller.call(request, lambda exchange: None, sampling=dispatch.sampling)

        for wave in waves:
            tasks = {}
            for each in planner.order(wave):
                tasks[each.index] = asyncio.create_task(one(wave[each.index], each, tasks))
            await asyncio.gather(*tasks.values())
        await caller.model.aclose()

    asyncio.run(work())
    return sum(billing.bills[1:]) / billing.bills[0]


@pytest.fixture(params=["anthropic", "openai"])
def model(request):
    return request.param


def test_a_request_sent_once_pays_no_write_surcharge(model, provider):
    assert bill(provider, model, [asking("Other?")]) == pytest.approx(1)


def test_arms_write_their_shared_prefix_once(model, provider):
    wave = [asking(text) for text in ("Whole?", "Without?", "Only?")] * 5

    assert bill(provider, model, wave) == pytest.approx(1.25 + 14 * 0.1, abs=0.05)


def test_different_requests_share_a_prefix_and_a_later_wave_reads_it(model, provider):
    first, second = ([asking(f"{wave} {n}?") for n in range(6)] for wave in "ab")

    assert bill(provider, model, first, second) == pytest.approx(1.25 + 11 * 0.1, abs=0.05)


def test_a_turn_pays_no_write_surcharge(model, provider):
    provider.respond = billing = Billing(hiker)

    vrcli.ask("trip", f"{HIKE} {'It is far. ' * 900}", model=model, consult="all")

    assert billing.bills[0] > 2000
    assert billing.written == 0


@pytest.mark.parametrize(
    ("stamp", "minimum"),
    [
        ("anthropic:claude-haiku-5-5", 512),
        ("anthropic:claude-haiku-4-5-20251001", 4096),
        ("anthropic:claude-opus-4-7", 2048),
        ("anthropic:claude-opus-4-8", 1024),
        ("openrouter:anthropic/claude-opus-4.6", 4096),
    ],
)
def test_each_model_has_its_own_minimum(stamp, minimum):
    assert rules_for(stamp).minimum == minimum


def test_a_400_kb_prompt_is_sent_within_the_default_cap(provider):
    provider.respond = Billing(lambda seen: "YES" if "fact-2." in seen.text else "NO")
    case = saved(documents(4, words=14_500))

    what_if = vrcli.rerun(case, without="doc[2]", model="anthropic:claude-sonnet-5-6")

    assert len(provider.seen[0].text) > 300_000
    assert what_if.verdict == "changed"
    assert 0.4 < what_if.cost <= 1


@pytest.mark.parametrize("in_documents", [19_500, 4000])
def test_a_right_hint_proof_costs_at_most_eight_original_calls(in_documents, model, provider):
    provider.respond = billing = Billing(benchmark.approves)
    size = benchmark.write_conversation("in.json", in_documents)
    vrcli.import_conversation("in.json", outcome="choice:APPROVE,DENY")

    proof = vrcli.prove(model=model).proof

    assert list(proof.causes) == [("doc[5]",)]
    assert sum(billing.bills) <= 8 * size
