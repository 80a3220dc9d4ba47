"""The terminal, the page and `explain` tell one story of what is on record, in plain words."""

import itertools
import re
from pathlib import Path

import pytest

import vrcli
from report_cases import CLAIMS, DAYS, FEE, FILES, HOSTILE, page, rag, text
from scenarios import HIKE, Literal
from test_causes import Writer
from test_chain import ADDRESS, CASE, mailer
from vrcli.naming import called, names_in
from vrcli.session.refs import locate
from vrcli.session.store import Store
from vrcli.views.notebook import as_text

SHOP = Writer(lambda sent: " ".join(c for c, fact in CLAIMS.items() if fact in sent))
RETURN, KEEP, WARRANTY = CLAIMS


def views(turn):
    """The terminal, `explain` and the page's first screen."""
    shown = (as_text(vrcli.why(turn)), as_text(vrcli.explain(turn)), text(page(turn), "answer"))
    return [" ".join(each.split()) for each in shown]


def test_every_view_gives_cause_support_and_citation_by_name():
    asked = vrcli.prove(rag(" ".join(CLAIMS)), model=SHOP, reader=Literal())

    for shown in views(asked):
        assert "from ops-2019.docx" in shown.lower()
        assert "It cites fees-2026.pdf, which is not the cause." in shown
        assert "no source says this. 24 is nowhere in the request." in shown
        assert not re.search(r"document\[|<document", shown)


def test_every_view_names_the_rule_behind_a_refusal():
    refusal, rule = "I cannot tell you that.", "Never quote prices."
    roles = {
        "system": f"Be kind. {rule}",
        "user": f"<doc>{FEE}</doc>\n\nFee?",
        "assistant": refusal,
    }
    asked = vrcli.import_conversation([{"role": r, "content": c} for r, c in roles.items()])
    vrcli.prove(asked, model=Writer(lambda s: refusal if rule in s else FEE), reader=Literal())

    assert all(re.search(f"(?i)from system prompt.*{rule}", each) for each in views(asked))


def test_every_view_gives_an_omission_as_settled():
    model = Writer(lambda sent: "It is free." if FEE in sent else DAYS)
    asked = vrcli.prove(rag("It is free."), missing=DAYS, model=model, reader=Literal())

    assert all("It is kept out by ops-2019.docx." in each for each in views(asked))
    assert "kept out" in vrcli.explain(asked).account.proven[0]
    *printed, drawn = views(asked)
    for shown in printed:
        assert re.search(r"left out of (\d+) of \1 replies with this, 0 of \d+ without", shown)
    assert "how often the reply left it out" in drawn


def test_every_view_gives_an_unsettled_claims_suspect_as_no_cause():
    asked = vrcli.prove(rag(KEEP), model=SHOP, reader=Literal(), max_calls=6)

    for shown in views(asked):
        assert re.search("(?i)not settled.* more calls would settle it.*suspect.*ops-2019", shown)
    assert vrcli.explain(asked).account.proven[0].startswith("Nothing yet")


def test_a_claim_proven_by_itself_takes_its_place_among_the_others():
    asked = rag(" ".join(CLAIMS))
    vrcli.prove(asked, model=SHOP, reader=Literal(), max_calls=4)
    for claim in (KEEP, RETURN):
        vrcli.prove(asked, outcome=f"claim:{claim}", model=SHOP, reader=Literal())

    why, markup = vrcli.why(asked, claims=True), page(asked)

    assert [each.finding for each in why.claims] == ["found", "found", "inconclusive"]
    assert [each.supported for each in why.claims] == [True, True, False]
    standings = {each.name: each.standing for each in why.sources if each.name}
    assert standings == dict(zip(FILES, ("changed", "untested", "changed"), strict=True))
    assert "3 claims: 2 from a source and 1 not settled." in text(markup, "answer")
    assert re.search("ops-2019.docx[^|]*?Behind claim 2", text(markup, "sources"))
    assert sum("From " in each for each in vrcli.explain(asked).account.proven) == 2


def test_the_page_opens_on_the_latest_proof_and_every_link_of_its_chain_opens():
    vrcli.import_conversation(CASE)
    vrcli.prove(about=ADDRESS, model=mailer())

    assert vrcli.report(output="page.html").turn == 4
    for markup in (Path("page.html").read_text("utf-8"), page(7)):
        assert "Root cause: read_email(id=2)" in text(markup, "answer")
        timeline = re.search('(?s)<ol class="timeline">.*?</ol>', markup)[0]
        turns = re.findall('href="#(turn.)"', timeline)
        assert (timeline.count("<details"), turns) == (3, ["turn4", "turn7"])
        assert all(f'id="{each}"' in markup for each in turns)
    assert "Turn 4 has a finding. Root cause" in text(page(8), "answer")


def test_the_latest_fix_leads_and_one_that_only_lessens_a_failure_says_so():
    flips = itertools.cycle(["DENY", "APPROVE", "APPROVE", "APPROVE"])
    model = Writer(
        lambda s: "APPROVE" if "Free." in s else next(flips) if "Maybe." in s else "DENY"
    )
    asked, tops = rag("DENY", outcome="choice:APPROVE,DENY"), []
    for mended in ("Free.", "Maybe.", "Dear."):
        vrcli.rerun(asked, replace={"ops-2019.docx": mended}, model=model)
        tops.append(text(page(asked), "answer").partition("The answer DENY")[0])

    assert "With ops-2019.docx replaced, DENY never came up." in tops[0]
    assert "DENY is less likely, but still comes up." in tops[1]
    assert "Does not stop it" in tops[2]
    assert "never came up" not in tops[1] + tops[2]


def test_a_what_if_that_flips_the_decision_is_never_called_not_decisive():
    asked = vrcli.ask("trip", HIKE)
    assert vrcli.rerun(asked, without="weather", outcome="contains:steep").verdict == "held"

    vrcli.report(asked, output="page.html", outcome="contains:steep")
    markup = Path("page.html").read_text("utf-8")

    assert "POSTPONE" in text(markup, "reruns")
    assert "Not decisive" not in markup
    assert 'Not needed for "steep"' in text(markup, "sources")


def test_the_first_screen_is_for_a_newcomer():
    asked = vrcli.ask("trip", HIKE)
    ranking = as_text(vrcli.why(asked))
    proved = as_text(vrcli.prove(asked, thorough=True))
    top = text(re.sub("(?s)<details.*?</details>", "", page(asked)), "answer")

    for shown in (ranking, proved, top):
        assert not re.search("fallback|synthetic|thorough|sways|in 100", shown)
    for shown in (proved, top):
        assert re.search(r"weather decided this. Asked again, GO came up in (\d+) of \1 ", shown)


def test_every_command_gives_a_label_in_plain_words_and_json_keeps_its_value(vr):
    case = 'name = "hike"\ndesk = "trip"\noffline = true\nnever_decided_by = "synthetic"'
    Path("vr.toml").write_text(f'[[case]]\n{case}\nquestion = "{HIKE}"')
    asked = vr("ask", "trip", HIKE)
    vr("rerun", "--without", "weather")

    for ran in (asked, vr("sources"), vr("replay"), vr("diff"), vr("check", "--record")):
        assert "stand-in" in ran.out
        assert not re.search("fallback|synthetic|ignored", ran.out + ran.err)
    assert "weather: stand-in -> left out" in vr("diff").out
    assert "never_decided_by made up sources (crowd): held" in vr("check").out
    assert vr("sources", "--json").json["sources"][0]["provenance"] == "fallback"
    [expected] = vr("check", "--json").json["cases"][0]["expectations"]
    assert (expected["about"], "named" in expected) == ("synthetic (crowd)", False)


def test_sources_and_check_call_a_source_by_its_file(vr, provider):
    provider.respond = lambda seen: "DENY"
    asked = rag("DENY", outcome="choice:APPROVE,DENY")
    case = f'name = "fee"\ntranscript = "{Path(asked.path).as_posix()}"\nmodel = "compatible:any"'
    Path("vr.toml").write_text(f'[[case]]\n{case}\ndepends_on = "document[3]"')

    assert "ops-2019.docx  imported  id: document[3]" in vr("sources").out
    assert "depends_on ops-2019.docx: " in vr("check", "--record").out


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        (["doc[3]"], ["b.md"]),
        (["doc[1]"], ['a.md ("One fish.")']),
        (["doc[1]", "doc[2]"], ["a.md"]),
        (["doc[4]"], ['doc 4 ("A page with no name, whose first words...")']),
        (["doc"], ["doc"]),
    ],
)
def test_a_source_is_called_by_its_file_and_by_its_words_where_that_is_not_enough(typed, names):
    named = [("a.md", "One fish."), ("a.md", "Two fish."), ("b.md", "Red fish.")]
    pages = "".join(f'<doc source="{name}">{said}</doc>' for name, said in named)
    pages += "<doc>A page with no name, whose first words must stand for it.</doc>\n\nWell?"
    said = [{"role": "user", "content": pages}, {"role": "assistant", "content": "So."}]
    recorded = locate(Store(None), vrcli.import_conversation(said)).recorded()

    assert called(typed, names_in(recorded)) == names


def test_a_notebook_gets_inert_html_and_a_short_repr():
    why = vrcli.why(rag(f"It costs $5 or $6. {HOSTILE}", {f"{n}.md": "So." for n in range(99)}))

    shown = why._repr_html_()

    assert "It costs $5 or $6." in shown
    assert set(re.findall(r"<(\w+)", shown)) == {"div", "bdi"}
    assert "\x1b" not in shown
    assert repr(why) == f"Why(session={why.session!r}, turn=1, model_calls=0, ...)"
    assert max(len(repr(each)) for each in (vrcli.log(), vrcli.list_sessions())) < 100
