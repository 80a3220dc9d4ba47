"""The report in real Chromium."""

import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

import vrcli
from report_cases import AWKWARD_NAME, DAYS, FEE, LOCAL, agent, hike, hostile, hundred, kettle, rag
from scenarios import Literal

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        # No name resolves, so not even a broken page could reach anything.
        yield driver.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def visit(browser):
    """Opens a turn's report. Any other request, or any complaint, fails the test."""
    requests, complaints, opened = [], [], []

    def open_page(turn, **options):
        vrcli.report(turn, output="page.html")
        page = stack.enter_context(browser.new_context(**options)).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        opened.append(Path("page.html").resolve().as_uri())
        page.goto(opened[-1])
        return page

    with ExitStack() as stack:
        yield open_page
    assert requests == opened
    assert complaints == []


def box(page, name):
    return page.get_by_label(f"Leave out {name}", exact=True)


def test_ticking_off_shows_the_recorded_what_if_or_a_command_that_makes_it(visit, vr):
    asked = hike()
    page = visit(asked)
    panel = page.locator(".panel")
    expect(panel).to_be_hidden()

    box(page, "weather").check()
    assert "POSTPONE" in panel.inner_text()
    assert "5 of 5 with, 0 of 5 without" in panel.inner_text()

    box(page, "crowd").check()
    assert "POSTPONE" not in panel.inner_text()
    line = panel.locator("code").inner_text()
    assert line == "vr rerun hike:1 --without weather --without crowd"
    panel.get_by_role("button", name="Put back").click()
    expect(panel).to_be_hidden()

    assert vr(*shlex.split(line)[1:]).code == 0
    page = visit("hike:r2")
    expect(box(page, "crowd")).to_be_checked()
    expect(box(page, "place")).not_to_be_checked()
    assert "Without weather, crowd" in page.locator(".panel").inner_text()
    assert "POSTPONE" in page.locator(".panel").inner_text()


def test_it_works_by_keyboard(visit):
    page = visit(hike())

    def tab_to(target):
        for _ in range(60):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("Tab never reached it")

    tab_to(box(page, "place"))
    page.keyboard.press("Space")
    tab_to(page.get_by_role("link", name="Compare side by side"))
    page.keyboard.press("Enter")
    expect(page.locator(".trial:target .diff")).to_be_visible()
    assert "Without place" in page.locator(".trial:target").inner_text()

    tab_to(page.get_by_role("slider"))
    page.keyboard.press("ArrowRight")
    assert "The model was called" in page.locator("#stage").inner_text()
    page.keyboard.press("End")
    assert "The model answered" in page.locator("#stage").inner_text()
    assert page.get_by_role("slider").get_attribute("aria-valuetext").endswith("answered")


def test_it_reads_without_script(visit):
    page = visit(hike(), java_script_enabled=False)

    expect(page.get_by_role("checkbox")).to_have_count(0)
    expect(page.get_by_role("slider")).to_have_count(0)
    assert "weather decided this." in page.locator(".finding").inner_text()
    assert "mostly clear" in page.locator("#steps").inner_text()
    page.locator("#s1 summary").click()
    assert "mostly clear" in page.locator("#s1").inner_text()
    expect(page.locator(".trial ins").first).to_be_visible()


def test_hostile_text_stays_text_even_without_the_policy(visit, provider):
    page = visit(hostile(provider), bypass_csp=True)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    box(page, "page").check()
    page.get_by_role("button", name="Next").click()

    assert page.evaluate("window.ran") is None
    assert page.locator("img, [onfocus], [onerror]").count() == 0
    assert page.locator("script").count() == 1
    for place in ("h1", ".reply", "blockquote", ".panel", ".diff", "#stage", ".asked"):
        assert "<script>window.ran=1</script>" in page.locator(place).first.inner_text()

    box(page, AWKWARD_NAME).check()
    words = shlex.split(page.locator("#unrecorded code").inner_text())
    assert words[5:] == ["--without", "page", "--without", AWKWARD_NAME]
    page.get_by_label("Leave out </script>").check()
    expect(page.locator("#unrecorded")).to_be_hidden()
    expect(page.locator("#untypable")).to_be_visible()


def test_the_policy_refuses_script_that_is_not_the_pages_own(visit):
    page = visit(hike())
    file = Path("page.html")
    file.write_text(
        file.read_text("utf-8").replace("<main>", "<main><script>window.ran=1</script>"), "utf-8"
    )
    other = page.context.new_page()
    other.goto(page.url)

    assert other.evaluate("window.ran") is None
    expect(other.get_by_role("slider")).to_be_visible()


@pytest.mark.parametrize(("scheme", "width"), [("light", 320), ("dark", 320), ("dark", 1280)])
def test_a_hundred_sources_fit_the_screen(visit, provider, scheme, width):
    page = visit(hundred(provider), viewport={"width": width, "height": 700}, color_scheme=scheme)

    assert page.locator(".source:visible").count() == 8
    page.get_by_text("93 more sources").click()
    assert page.locator(".source:visible").count() == 101
    box(page, "doc 90").check()
    expect(page.locator(".panel")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")


def test_a_click_or_a_key_lights_up_a_claims_sentence(visit, provider):
    page = visit(kettle(provider))
    lit, current = page.locator("#claims mark:visible"), page.locator(".claim[aria-current]")
    expect(lit).to_have_text([FEE])

    page.locator("#claim1").click()
    expect(lit).to_have_text([DAYS])
    page.keyboard.press("ArrowRight")
    expect(lit).to_have_text([FEE])
    expect(current).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(lit).to_have_count(0)
    expect(current).to_contain_text("warranty")
    page.locator("#c1 > summary").click()
    expect(current).to_contain_text("30 days")


def test_beside_a_long_answer_each_claim_is_seen_with_its_sentence(visit, provider):
    facts = {f"Branch {name} has {n + 40} staff.": name for n, name in enumerate("ABCDEF")}
    padding = "\n\nWhat else would you like to know about it?" * 8
    provider.respond = lambda seen: " ".join(each for each in facts if each in seen.text)
    asked = rag(f"{padding}\n\n".join(facts) + padding, {f"{n}.md": f for f, n in facts.items()})
    page = visit(vrcli.prove(asked, model=LOCAL), viewport={"width": 1100, "height": 560})

    page.locator("#claim5").click()
    expect(page.locator("#c5 mark")).to_be_in_viewport()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#c6 mark")).to_be_in_viewport()
    expect(page.locator("#claim6")).to_be_in_viewport()


def test_on_a_phone_a_claim_brings_its_sentence_into_view(visit, provider):
    page = visit(kettle(provider), viewport={"width": 320, "height": 500})
    page.locator("#claim1").click()

    expect(page.locator("#c1 mark")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_a_long_list_can_be_filtered_and_a_link_still_reaches_what_is_hidden(visit, provider):
    page = visit(hundred(provider))
    page.get_by_label("Filter the sources").fill("FACT-90.")

    expect(page.locator(".source:visible .who > bdi")).to_have_text(["doc 90", "doc"])
    page.locator(".finding figcaption a").click()
    expect(page.locator(".source details:target blockquote")).to_be_visible()


@pytest.mark.parametrize("script", [True, False])
def test_print_holds_what_is_folded_away(visit, provider, script):
    page = visit(kettle(provider), java_script_enabled=script)
    assert "Delivery is free" not in page.locator("#sources blockquote").last.inner_text()

    page.emulate_media(media="print")

    assert "Delivery is free" in page.locator("#sources blockquote").last.inner_text()
    assert DAYS in page.locator("#c1 blockquote").inner_text()


def test_each_step_is_read_from_its_start(visit):
    lines = "\n".join(f"line {n}" for n in range(100))
    page = visit(rag("So.", {"a.md": lines, "b.md": f"{lines}!"}))
    stage = page.locator("#stage")
    assert stage.evaluate("stage => (stage.scrollTop = 300, stage.scrollTop)") == 300

    page.get_by_role("button", name="Next").click()

    assert stage.evaluate("stage => stage.scrollTop") == 0


def test_in_right_to_left_text_a_flag_stays_with_its_own_claim(visit, provider):
    claims = {"\u05d9\u05e9 30 \u05d9\u05d5\u05dd [2].": DAYS, "\u05d6\u05d4 15% [3].": FEE}
    provider.respond = lambda seen: " ".join(c for c, fact in claims.items() if fact in seen.text)
    page = visit(vrcli.prove(rag(" ".join(claims)), model=LOCAL, reader=Literal()))

    pieces = ("#claim1 .pip", "#claim1 .text", "#claim1 .flag", "#claim2 .pip", "#claim2 .text")
    lefts = [page.locator(each).bounding_box()["x"] for each in pieces]
    assert lefts == sorted(lefts, reverse=True)


def test_each_line_takes_its_own_direction(visit):
    page = visit(agent("In English.\n\u05e9\u05dc\u05d5\u05dd."))
    page.locator("#s1 summary").click()

    english, hebrew = page.locator("#s1 blockquote").evaluate(
        """quote => [0, 12].map(at => {
            const range = new Range();
            range.setStart(quote.firstChild, at);
            range.setEnd(quote.firstChild, at + 1);
            return range.getBoundingClientRect().left / innerWidth;
        })"""
    )
    assert english < 0.5 < hebrew
