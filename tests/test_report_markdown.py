"""A reply's Markdown is drawn without changing what it says, and each claim is marked in it."""

import html
import re

import pytest
from hypothesis import given, strategies as st
from markupsafe import Markup

from vrcli.reading.claims import claims_in
from vrcli.views.report.markdown import rendered
from vrcli.views.report.text import unframed

DRAWN = "div p h4 ul ol li hr pre small code em strong table thead tbody tr th td"


def words(markup):
    return html.unescape(re.sub("<[^>]*>", "", str(markup)))


def marker(number, said, way, first, last):
    return Markup("{}{}{}").format(f"({number}:" * first, said, ")" * last)


@pytest.mark.parametrize(
    "said",
    [
        "print(2**10, 3**4)",
        "2*3*4 and a * b * c",
        "Edit __init__.py and _private_.",
        "Match src/*/tests/*.py",
        r"Open \\server\*.txt for \(x\) &amp; more",
        "[a](http://127.0.0.1:9/) ![b](c.png) <http://127.0.0.1:9/> <b>d</b>\n\n[1]: notes.md",
        ">>> 1 + 1\n> 5",
        "- old line\n+ new line",
        "def f():\n    return 1",
        "| a |\n|---|\n| x | one cell too many |",
    ],
)
def test_what_is_not_layout_stays_as_it_was_typed(said):
    assert words(rendered(said)).replace("\n\n", "") == said.replace("\n\n", "")


def test_headings_lists_tables_and_code_are_drawn():
    drawn = rendered(
        "# Steps\n3. **Pack** `a<b`\n7. *Go*\n\n| a | b |\n|--|--|\n| 1 | 2 |\n\n```py\n2**3\n```"
    )
    for piece in (
        '<h4 dir="ltr">Steps</h4>',
        '<li value="3"><strong>Pack</strong> <code>a&lt;b</code></li><li value="7"><em>Go</em>',
        "<tr><td>1</td><td>2</td></tr>",
        "<small>py</small><code>2**3</code>",
    ):
        assert piece in drawn


PIECES = [*'*_`|>#-\n\n <[]()\\&"', "**", "```", "1. ", "a", "b7", "\u05d0", "|-|", "<a href=x>"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_letter_is_lost_and_no_tag_is_the_replys_own(said):
    drawn = str(rendered(said, [each.text for each in claims_in(said)]))

    assert set(re.findall(r"</?(\w+)", drawn)) <= set(DRAWN.split())
    assert set(re.findall(r"<\w+ (\w+)=", drawn)) <= {"class", "dir", "value"}
    numbered = re.sub(r'<li value="(\d+)">', r"\1", drawn)
    assert re.findall(r"[^\W_]", words(numbered)) == re.findall(r"[^\W_]", said)


@pytest.mark.parametrize(
    ("said", "marked"),
    [
        ("**It is 5. It is red.** Yes.", "(1:It is 5.) (2:It is red.) (3:Yes.)"),
        ("Ann:\n- Free\n\nBob:\n- Free", "Ann:(1:Free)Bob:(2:Free)"),
        ("## Not free\n\n- free", "Not free(1:free)"),
        ("| a | b |\n|-|-|\n| **x** | 1 |\n| y | `2` |", "ab(1:x1)(2:y2)"),
        ("Run `2**3` now.", "(1:Run 2**3 now.)"),
    ],
)
def test_each_claim_is_marked_in_its_own_place(said, marked):
    assert words(rendered(said, [each.text for each in claims_in(said)], marker)) == marked


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ('<document index="1" source="a.md">Use <b>List<T></b>.</document>', "Use <b>List<T></b>."),
        ('<doc title="Zephyr"><source>a.md</source><text>Hi.</text></doc>', "title: Zephyr\nHi."),
        ("<b>Bold</b> and not.", "<b>Bold</b> and not."),
    ],
)
def test_a_source_loses_only_the_tags_that_wrap_it(source, shown):
    assert unframed(source, "a.md") == shown
