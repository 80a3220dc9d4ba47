import pytest

from fake_services import CREDENTIALS, fixture
from vrcli.desks.sources.base import Unavailable
from vrcli.services.hosts import SEC, SEC_DATA, SEC_PACE, Spacing
from vrcli.services.insiders import read_form4

LABEL = "LANTERN WORKS CORP (LNTW)"
SOURCES = ("filings", "insiders", "sentiment")
SALES = fixture("form4_sales.xml")
Q3, Q3_BEFORE = ("2026-07-01", "2026-09-30"), ("2025-07-01", "2025-09-30")
YEAR, NINE_MONTHS = ("2026-01-01", "2026-12-31"), ("2026-01-01", "2026-09-30")


def row(span, millions, filed="2027-02-01", form="10-K"):
    return {"start": span[0], "end": span[1], "val": millions * 1e6, "filed": filed, "form": form}


@pytest.fixture
def filings(turn, server):
    def said(taxonomy="us-gaap", unit="USD", **concepts):
        facts = {name: {"units": {unit: rows}} for name, rows in concepts.items()}
        server.reply("/api/xbrl/", {"facts": {taxonomy: facts}})
        return turn.text("filings", company="LNTW").removeprefix(
            f"From the SEC filings of {LABEL}. "
        )

    return said


def submitted(server, forms):
    recent = {
        "form": forms,
        "filingDate": ["2026-12-01"] * len(forms),
        "accessionNumber": [f"1-{n}" for n in range(len(forms))],
        "primaryDocument": ["xslF345X05/form.xml"] * len(forms),
    }
    server.reply("/submissions/", {"filings": {"recent": recent}})


def test_a_ticker_and_a_name_are_one_company_from_one_look_up(turn, server):
    names = ("$lntw", "Lantern Works Corporation", "Lantern Works (NYSE: LNTW)")

    results = turn.together(*((s, {"company": n}) for s, n in zip(SOURCES, names, strict=True)))

    assert all(LABEL in result.text for result in results)
    assert len(server.seen("/files/")) == 1


def test_an_unknown_or_ambiguous_company_is_not_guessed(turn):
    assert "could be several companies" in turn.reason("filings", company="Lantern")
    assert "lists no company" in turn.reason("filings", company="Lant")
    assert "lists no company" in turn.reason("filings", company="Moonbeam (LNTW)")


def test_a_name_is_not_taken_for_another_company_s_ticker(turn, server):
    works, other = fixture("tickers.json")["0"], {"cik_str": 7, "ticker": "LANTERN", "title": "Z"}
    server.reply("/files/", {"0": other, "1": works})

    assert LABEL in turn.text("filings", company="Lantern")


def test_the_quarter_is_chosen_by_duration_from_pooled_concepts(turn):
    assert turn.text("filings", company="LNTW").endswith(
        "Revenue for the quarter ended 2026-09-30 was $2.5B, up 25% on a year earlier. "
        "Net income was $310.0M."
    )


def test_a_fall_and_a_loss_are_said_in_words(filings):
    said = filings(Revenues=[row(Q3, 80), row(Q3_BEFORE, 100)], NetIncomeLoss=[row(Q3, -5)])

    assert said.endswith("$80.0M, down 20% on a year earlier. The net loss was $5.0M.")


def test_the_latest_report_of_a_period_wins_but_not_a_proxy_statement(filings):
    rows = [row(Q3, 90), row(Q3, 80, "2026-11-01"), row(Q3, 1, "2027-05-01", "DEF 14A")]

    assert filings(Revenues=rows) == "Revenue for the quarter ended 2026-09-30 was $90.0M."


def test_a_fourth_quarter_is_worked_out_and_says_so(filings):
    said = filings(Revenues=[row(Q3, 30), row(NINE_MONTHS, 70), row(YEAR, 110)])

    assert said.startswith("Revenue for the quarter ended 2026-12-31 was $40.0M.")
    assert "the full year less its first nine months" in said


def test_a_foreign_filer_s_year_is_a_year_in_its_own_currency(filings):
    said = filings("ifrs-full", "EUR", Revenue=[row(YEAR, 110)])

    assert said == "Revenue for the year ended 2026-12-31 was 110.0M EUR."


def test_stale_revenue_is_not_passed_off_as_the_latest(filings):
    said = filings(Revenues=[row(Q3_BEFORE, 9)], NetIncomeLoss=[row(Q3, 2)])

    assert said.startswith("Net income for the quarter ended 2026-09-30 was $2.0M. No revenue")


def test_a_company_with_no_figures_is_unavailable(turn, server):
    server.reply("/api/xbrl/", {"facts": {}})

    assert "no revenue or income figures" in turn.reason("filings", company="LNTW")


@pytest.mark.parametrize("contact", ["", "https://example.com/me"])
def test_the_sec_is_not_asked_without_an_e_mail_address(turn, server, monkeypatch, contact):
    monkeypatch.setenv("VR_CONTACT", contact)

    assert all("VR_CONTACT" in turn.reason(name, company="LNTW") for name in SOURCES[:2])
    assert server.requests == []


def test_every_sec_request_names_the_contact_and_waits_its_turn(turn, server, monkeypatch):
    claims = []
    monkeypatch.setattr(Spacing, "claim", lambda pace, now: claims.append(pace))

    turn.together(*((name, {"company": "LNTW"}) for name in SOURCES[:2]))

    assert claims == [SEC_PACE] * len(server.requests)
    assert all(r.headers["user-agent"].endswith(CREDENTIALS["VR_CONTACT"]) for r in server.requests)


def test_both_sec_hosts_share_a_pace_of_under_ten_a_second(monkeypatch):
    monkeypatch.undo()

    assert SEC.pace is SEC_DATA.pace
    assert SEC.pace.gap > 0.1


def test_only_purchases_and_sales_in_the_window_are_counted(turn):
    assert turn.text("insiders", company="LNTW").startswith(
        f"Insiders of {LABEL} reported 0 purchases and 4 sales in Form 4 filings from 2026-09-19 "
        "to 2026-12-18. They sold 40,000 shares for $2.0M. This covers 2 of 2 filings in that "
        "window. It leaves out 1 amendment."
    )


def test_columns_of_different_lengths_are_refused(turn, server):
    recent = {"form": ["4"], "filingDate": [], "accessionNumber": [], "primaryDocument": []}
    server.reply("/submissions/", {"filings": {"recent": recent}})

    assert "wrong shape" in turn.reason("insiders", company="LNTW")


def test_filings_beyond_the_cap_or_unreadable_are_owned_up_to(turn, server):
    submitted(server, ["4"] * 14)
    server.reply("/Archives/", SALES.replace(">M<", ">P<").replace(">5<", "><"))
    server.reply("/Archives/edgar/data/9900001/13/", status=404)

    text = turn.text("insiders", company="LNTW")

    assert "9 purchases and 36 sales" in text
    assert "They bought 360,000 shares. " in text
    assert "9 of 14 filings" in text


@pytest.mark.parametrize(
    ("forms", "body", "reason"),
    [
        (["10-K"], SALES, "has no Form 4 filings from"),
        (["4"], "<html>Blocked</html>", "not a Form 4"),
        (["4"], "Blocked", "not XML"),
        (["4"], SALES.replace("9900001", "7"), "about other companies"),
    ],
    ids=["none filed", "html", "text", "another issuer"],
)
def test_reading_nothing_is_not_reported_as_no_trades(turn, server, forms, body, reason):
    submitted(server, forms)
    server.reply("/Archives/", body)

    assert reason in turn.reason("insiders", company="LNTW")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_with_a_dtd_is_refused(encoding):
    document = SALES.replace("?>", '?><!DOCTYPE a [<!ENTITY b "c">]>')

    with pytest.raises(Unavailable, match="DTD"):
        read_form4(document.encode(encoding))


def test_sentiment_quotes_titles_with_their_scores(turn):
    assert turn.evidence("sentiment", company="LNTW").items == (
        '"LNTW to the moon after earnings" has a score of 412.',
        '"Is Lantern Works overvalued?" has a score of 37.',
    )


def test_sentiment_needs_no_key_and_no_contact(turn, server, monkeypatch):
    monkeypatch.delenv("VR_CONTACT")

    assert 'found for "LNTW"' in turn.text("sentiment", company="LNTW")
    (request,) = server.requests
    assert (request.query["query"], "authorization" in request.headers) == ("lntw", False)


def test_no_posts_is_unavailable_and_not_neutral(turn, server):
    near_misses = [{"title": "Lanterns work", "points": 9}, {"title": None, "points": None}]
    server.reply("/api/v1/", {"hits": near_misses})

    assert "no posts" in turn.reason("sentiment", company="LNTW")


def test_long_titles_are_bounded(turn, server):
    server.reply(
        "/api/v1/", {"hits": [{"title": "LNTW " + "up " * 99, "points": n} for n in range(25)]}
    )

    evidence = turn.evidence("sentiment", company="LNTW")

    assert len(evidence.text + "".join(evidence.items)) <= 600
    assert evidence.items[0].endswith("has a score of 24.")
