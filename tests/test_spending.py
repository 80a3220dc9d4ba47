"""What `check --record` and `scan` buy when a disk fills, a price is unknown or two run at once."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import vrcli
from own_desks import write
from test_scan import LOCAL, PERK, Clerk, day


@pytest.fixture(autouse=True)
def clerk(provider, monkeypatch):
    monkeypatch.setenv("VR_MODEL", LOCAL)
    provider.respond = lambda seen: "APPROVE." if PERK in seen.text else "DENY."


def fill_the_disk(monkeypatch, after):
    syncs = count()

    def sync(_):
        if next(syncs) >= after:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", sync)


@pytest.mark.parametrize(("after", "most"), [(0, 0), (4, 30)])
@pytest.mark.parametrize("command", [["scan"], ["check", "--record"]])
def test_buying_stops_at_the_first_failed_write(vr, provider, monkeypatch, command, after, most):
    day(20)
    case = f'model = "{LOCAL}"\nindependent_of = "doc[1]"\n'
    cases = (
        f'[[case]]\nname = "{n}"\ntranscript = "sessions/t{n}.json"\n{case}' for n in range(20)
    )
    write("vr.toml", "".join(cases))
    fill_the_disk(monkeypatch, after)

    run = vr(*command, "--concurrency", "2")

    said = run.out + run.err
    assert (run.code, "No space left" in said, "is saved" in said) == (5, True, False)
    assert "--max-calls stopped" not in said and len(provider.seen) <= most


def test_two_scans_at_once_pay_for_each_sample_once():
    day(6)
    model = Clerk()
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: vrcli.scan(model=model), range(2)))

    assert [each.counts for each in both] == [{"found": 3, "tested": 3}] * 2
    day(6, sessions="alone")
    assert model.calls == vrcli.scan(model=Clerk(), sessions="alone").model_calls


def test_a_scan_at_an_unknown_price_has_a_fixed_cap():
    day(25)
    assert vrcli.estimate_scan(each=True).max_calls == 2000
    assert vrcli.estimate_scan(each=True, model="openai:gpt-4o").max_calls == 2500
    assert vrcli.estimate_scan(each=True, model="openai:gpt-4o", reader=LOCAL).max_calls == 2000
    assert vrcli.estimate_scan(each=True, max_calls=9000).max_calls == 9000


def test_a_long_grounded_answer_is_finished_by_one_recording(provider):
    facts = [f"Depot {100 + n} holds {7 * n + 13} kettles." for n in range(45)]
    provider.respond = lambda seen: " ".join(f for f in facts if f in seen.text) or "Unknown."
    documents = "".join(f'<doc source="{n}.md">{fact}</doc>\n' for n, fact in enumerate(facts))
    asked = {"role": "user", "content": f"{documents}\nWhat is in stock?"}
    write("t.json", json.dumps([asked, {"role": "assistant", "content": " ".join(facts)}]))
    write(
        "vr.toml",
        '[[case]]\nname = "stock"\ntranscript = "t.json"\nreader = "rules"\n'
        f'model = "{LOCAL}"\ngrounded = true',
    )

    assert vrcli.check(record=True).status == vrcli.check().status != "stale"


@pytest.mark.parametrize("command", [["why", "--prove"], ["rerun", "--without", "doc[1]"]])
def test_a_dry_run_gives_the_tokens_that_are_then_sent(vr, provider, command):
    documents = f"<doc>{PERK}</doc><doc>{'Shelf nine holds spare parts ' * 400}.</doc>"
    said = {"system": documents, "user": "May I return it?", "assistant": "APPROVE."}
    write("t.json", json.dumps([{"role": role, "content": text} for role, text in said.items()]))
    vr("import", "t.json", "--outcome", "choice:APPROVE,DENY")
    command = [*command, "--model", LOCAL]

    expected, shown = vr(*command, "--dry-run", "--json").json, vr(*command, "--dry-run").out
    vr(*command)

    sent = sum(len(each.text) for each in provider.seen) / 4
    assert expected["input_tokens"] == pytest.approx(sent, rel=0.25)
    assert f"about {round(expected['input_tokens'], -3):,} input tokens" in shown
