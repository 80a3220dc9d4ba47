"""PDF, Word and HTML files in a `files` source, and files that cannot be read."""

import io
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from pypdf import PdfWriter

import vrcli
from made_documents import SCAN, docx, paragraph, pdf
from own_desks import desk, only, reader, source, write

POLICY = pdf("Welcome.", "Returns are taken within 30 days.")
WORD = docx(
    paragraph("Fees", "Heading1"),
    paragraph("We keep 15%."),
    "<w:p><w:del><w:r><w:delText>We keep 50%.</w:delText></w:r></w:del></w:p>",
    paragraph("Delivery", "Heading2"),
    f"<w:tbl><w:tr><w:tc>{paragraph('UK')}</w:tc><w:tc>{paragraph('2 days')}</w:tc></w:tr></w:tbl>",
)
PAGE = """<!doctype html><html><head><meta charset="{}"><title>Shop</title>
<style>p{{}}</style></head>
<body><script>var secret = 1</script><p>Caf\u00e9 &amp; <b>shop</b>.</p>
<h1>Help</h1><h2>Warranty</h2><p>It lasts
24&nbsp;months.</p><p>See <a href="/more">more</a>.</p></body></html>"""
CASE = """[[case]]
name = "it"
desk = "desk.toml"
model = "openai"
question = "Well?"
decision = "YES"
"""


def locked(password):
    writer, data = PdfWriter(clone_from=io.BytesIO(POLICY)), io.BytesIO()
    writer.encrypt(password, "owner")
    writer.write(data)
    return data.getvalue()


def passages(name, data, **keys):
    found = only(kind="files", path=write(name, data), **keys)
    return [
        (name, item.partition("\n")[2]) for name, item in zip(found.names, found.items, strict=True)
    ]


def test_a_pdf_is_proved_by_page_and_dropped_by_its_path(provider):
    write("docs/policy.pdf", POLICY)
    provider.respond = reader("30 days")
    answer = vrcli.ask(desk(source(kind="files", path="docs")), "Well?", model="openai")
    assert [(each.name, each.detail) for each in answer.sources[1:]] == [
        ("docs/policy.pdf#page=1", "docs/policy.pdf, page 1"),
        ("docs/policy.pdf#page=2", "docs/policy.pdf, page 2"),
    ]
    assert vrcli.prove().proof.causes == (("it[2]",),)
    assert vrcli.rerun(without="docs/policy.pdf#page=1").verdict == "held"
    assert vrcli.rerun(without="docs/policy.pdf").verdict == "changed"


def test_a_pdf_that_is_locked_only_against_editing_is_read():
    assert passages("A.PDF", locked(""))[1] == ("A.PDF#page=2", "Returns are taken within 30 days.")


def test_a_word_file_is_read_by_heading_with_its_tables_and_without_deleted_text():
    fees, delivery = passages("a.docx", WORD)
    assert fees == ("a.docx#Fees", "# Fees\n\nWe keep 15%.")
    assert (delivery[0], "| UK | 2 days |" in delivery[1]) == ("a.docx#Delivery", True)


RAISED = '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>6</w:t></w:r>'


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a.docx", docx(paragraph("Up to 10").replace("</w:p>", f"{RAISED}</w:p>")), "Up to 10^6"),
        ("a.pdf", pdf("Up to 10) Tj /F 8 Tf 4 Ts (6"), "Up to 10^6"),
        ("a.pdf", pdf("Up to 10) Tj /F 12 Tf (6"), "Up to 106"),
        (
            "a.html",
            b"2<sup>n+1</sup> of H<sub>2</sub>O, 101<sub>2</sub><sup><a>[1]</a></sup>",
            "2^(n+1) of H2O, 101_2[1]",
        ),
    ],
    ids=["word", "pdf", "pdf-level", "html"],
)
def test_raised_digits_do_not_join_the_number_before_them(name, data, text):
    assert passages(name, data)[0][1] == text


@pytest.mark.parametrize("charset", ["utf-8", "windows-1252", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_html_is_read_as_text_by_heading_however_it_was_saved(charset, ending):
    data = PAGE.format(charset).replace("\n", ending).encode(charset)
    assert passages("a.html", data, split="paragraph") == [
        ("a.html", "Caf\u00e9 & shop."),
        ("a.html#Warranty", "# Help\n\n## Warranty\n\nIt lasts\n24 months."),
        ("a.html#Warranty", "See more."),
    ]


def test_a_scanned_page_is_named_and_the_rest_is_read():
    found = only(kind="files", path=write("a.pdf", pdf("Words.", SCAN, "")))
    assert (found.names, found.caution) == (
        ("a.pdf#page=1",),
        "left out a.pdf, page 2 (only pictures)",
    )


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("policy.pdf", POLICY[:200], "not a PDF, or damaged"),
        ("policy.pdf", pdf(SCAN), "may be a scan"),
        ("policy.pdf", locked("secret"), "needs a password"),
        ("policy.docx", b"\xd0\xcf\x11\xe0", "not a Word file"),
        ("policy.docx", docx(" " * 11_000_000), "limit of 10 MB"),
        ("policy.xlsx", b"PK\0\0", "not UTF-8"),
    ],
    ids=["cut", "scan", "locked", "not zip", "huge", "other"],
)
def test_a_file_that_cannot_be_read_is_named_everywhere_and_passes_no_case(
    vr, provider, name, data, why
):
    write("docs/a.md", "Within 30 days.")
    write(f"docs/{name}", data)
    provider.respond = reader("30 days")
    path = desk(source(kind="files", path="docs"))
    write("vr.toml", CASE)
    asked, shown = vr("ask", path, "Well?", "--model", "openai"), vr("desks", "show", path)
    recorded, checked = vr("check", "--record"), vr("check")
    for said in (asked.err, shown.out, recorded.out, checked.out):
        said = " ".join(said.split())
        assert (f"docs/{name}" in said, why in said) == (True, True)
    assert (recorded.code, checked.code) == (3, 3)

    desk(source(kind="files", path="docs", include="*.md"))
    assert vr("check", "--record").code == 0


def test_a_case_may_name_a_page(provider):
    write("docs/policy.pdf", POLICY)
    desk(source(kind="files", path="docs"))
    write("vr.toml", CASE + 'depends_on = ["docs/policy.pdf#page=2"]')
    provider.respond = reader("30 days")
    assert vrcli.check(record=True).status == "passed"


def test_a_picture_or_another_subject_s_file_is_named_and_holds_no_case_back(provider):
    write("docs/a.md", "Within 30 days.")
    write("docs/logo.png", b"\x89PNG\0")
    write("people/ann.pdf", POLICY)
    write("people/bob.pdf", b"damaged")
    person = source("who", kind="files", path="people/{x}.pdf", arguments={"x": "Who"})
    desk(source(kind="files", path="docs"), person)
    write("vr.toml", CASE)
    provider.respond = reader("30 days", {"x": "ann"})
    (case,) = vrcli.check(record=True).cases
    assert (case.status, "logo.png" in " ".join(case.notes)) == ("passed", True)
    provider.respond = reader("30 days", {"x": "bob"})
    assert vrcli.check(record=True, all=True).status == "inconclusive"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.sampled_from([("a.pdf", POLICY), ("a.docx", WORD), ("a.html", PAGE.encode())]), st.data())
def test_any_damage_is_read_or_named(file, data):
    name, whole = file
    at = data.draw(st.integers(0, len(whole)))
    Path(name).write_bytes(whole[:at] + data.draw(st.binary(max_size=9)) + whole[at + 5 :])
    found = only(kind="files", path=name)
    assert found.items or f"left out {name} (" in found.detail
