"""A suite's results in the terminal, as JUnit XML and as Markdown."""

import re
import shlex
from collections.abc import Sequence

from vrcli import wording
from vrcli.checks.results import UNGUARDED, Added, CaseResult, Checked, Due
from vrcli.inert import command, inert, one_line
from vrcli.views.screen import Screen

STYLE = {"passed": "green", "failed": "bold red", "error": "bold red"}
IN_FULL = 20
"""Up to this many cases, those that pass show their expectations too."""


def _suite(checked: Checked | Added) -> tuple[str, ...]:
    return () if checked.suite == "vr.toml" else (checked.suite,)


def _totals(checked: Checked) -> str:
    counts = ", ".join(f"{n:,} {status}" for status, n in checked.counts.items() if n)
    illustrations = sum(wording.ILLUSTRATION in case.notes for case in checked.cases)
    stand_ins = f" On stand-in data: {illustrations:,}." if illustrations else ""
    return f"{wording.count(len(checked.cases), 'case')}: {counts}.{stand_ins}"


def _problems(checked: Checked, case: CaseResult) -> list[str]:
    refresh = command("check", *_suite(checked), "--record", "-k", case.name)
    return [*case.problems, *[f"Refresh it: {refresh}"] * (case.status == "stale")]


def _show_due(screen: Screen, checked: Checked) -> None:
    reasons = {case.name: case.reasons for case in checked.cases}
    for due in checked.due:
        about = f"  [{wording.model_label(due.model)}]  about {_price([due])}"
        screen.line((one_line(due.name), "bold"), (about, "dim"))
        for reason in reasons[due.name]:
            screen.line(reason, indent=2)
        if due.command:
            screen.line(
                f"It would run, with its own calls and tools: {one_line(shlex.join(due.command))}",
                indent=2,
            )
    if not checked.due:
        screen.line("No case needs recording.")
        return
    screen.line()
    screen.line(
        (f"{wording.count(len(checked.due), 'case')} to record", "bold"),
        f": about {_price(checked.due)} on a steady model, and at most "
        f"{wording.count(checked.max_calls or 0, 'call')}. Nothing was sent.",
    )


def _price(due: Sequence[Due]) -> str:
    calls = wording.count(sum(each.expected_calls for each in due), "call")
    costs = [each.expected_cost for each in due if each.expected_cost is not None]
    cost = sum(costs)
    return f"{calls} (${cost:.4f})" if cost and len(costs) == len(due) else calls


def show_checked(screen: Screen, checked: Checked) -> None:
    """Each case with its expectations, the totals and what to do next."""
    if checked.dry_run:
        _show_due(screen, checked)
        return
    brief = len(checked.cases) > IN_FULL
    width = max(len(status) for status, n in checked.counts.items() if n) + 2
    for case in checked.cases:
        about = f"  [{wording.model_label(case.model)}]" if case.model else ""
        status = (case.status.ljust(width), STYLE.get(case.status, "bold yellow"))
        screen.line(status, (one_line(case.name), "bold"), (about, "dim"))
        for reason in case.reasons:
            screen.line(reason, indent=2)
        if brief and case.status == "passed":
            continue
        for each in case.expectations:
            mark = (each.status.ljust(width), STYLE.get(each.status, "bold yellow"))
            about = f"{each.kind} {each.named or each.about}"
            screen.line(mark, about, (f": {each.message}", "dim"), indent=2)
        for note in case.notes:
            screen.line((note, "dim"), indent=2)
    screen.line()
    cost = wording.spent(checked.model_calls, checked.fetches, checked.cost)
    screen.line((_totals(checked), "bold"), (f" {cost}.", "dim"))
    unproven = (case for case in checked.cases if case.status in ("failed", "inconclusive"))
    if checked.counts["stale"] or checked.exit_code == 5:
        screen.suggest("check", *_suite(checked), "--record")
    elif case_of_note := next(unproven, None):
        screen.suggest("why", case_of_note.recording)
    elif any(case.recorded for case in checked.cases):
        screen.line(("Next: ", "dim"), "commit the recordings folder beside the suite")
    elif not checked.counts["error"]:
        screen.suggest("check", *_suite(checked), "--record", "--all", label="To look for drift")


def show_added(screen: Screen, added: Added) -> None:
    """The case that was written, and what it guards."""
    screen.line(f"Added to {added.suite}:")
    screen.line()
    screen.line(added.case, indent=2, wrap=False)
    if added.transcript:
        screen.line(
            f"Its conversation is in {added.transcript}. Read it before you commit it. {UNGUARDED}"
        )
    if added.command:
        screen.line("Every `vr check` will run this command, and so the agent's own tools too.")
    screen.suggest("check", *_suite(added), "--record")


def junit(checked: Checked) -> bytes:
    """Stale and inconclusive cases are errors, not skips, so that no dashboard shows them green."""
    from xml.etree import ElementTree as xml

    def clean(text: str) -> str:
        return re.sub("[\ufffe\uffff]", "?", inert(text))

    failures, total = checked.counts["failed"], len(checked.cases)
    errors = total - failures - checked.counts["passed"]
    counts = {"tests": str(total), "failures": str(failures), "errors": str(errors)}
    root = xml.Element("testsuites", counts)
    suite = xml.SubElement(root, "testsuite", counts, name=clean(checked.suite), skipped="0")
    for case in checked.cases:
        test = xml.SubElement(suite, "testcase", name=clean(case.name), classname="vr check")
        if case.status != "passed":
            lines = list(map(clean, _problems(checked, case)))
            tag = "failure" if case.status == "failed" else "error"
            xml.SubElement(test, tag, type=case.status, message=lines[0]).text = "\n".join(lines)
        if said := [*map(str, case.expectations), *case.notes]:
            xml.SubElement(test, "system-out").text = clean("\n".join(said))
    xml.indent(root)
    document: bytes = xml.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def markdown(checked: Checked) -> bytes:
    """A job summary, with the cases that did not pass first."""

    def code(text: str) -> str:
        """In a code span nothing is a link, a mention or a tag. A table still splits at a bar."""
        plain = inert(one_line(text, 600)).replace("|", "\u00a6")
        fence = "`" * (max(map(len, re.findall("`+", plain)), default=0) + 1)
        return f"{fence} {plain} {fence}"

    lines = [f"### vr check: {checked.status}", "", _totals(checked), ""]
    lines += ["| Status | Case | Evidence |", "|---|---|---|"]
    brief = len(checked.cases) > IN_FULL
    for case in sorted(checked.cases, key=lambda case: case.status == "passed"):
        if not (brief and case.status == "passed"):
            said = _problems(checked, case) or list(map(str, case.expectations))
            cell = "<br>".join(map(code, [*said, *case.notes]))
            lines.append(f"| {case.status} | {code(case.name)} | {cell} |")
    return "\n".join([*lines, ""]).encode()
