"""Explanations, and the checks on a model's walkthrough, in the terminal."""

import json
from collections.abc import Sequence

from vrcli import wording
from vrcli.audit.explain import Explanation, Payload
from vrcli.audit.walkthrough import Walkthrough
from vrcli.inert import one_line
from vrcli.models.providers import provider_of
from vrcli.session.schema import Check
from vrcli.views.screen import Screen

SENTENCES_READ = "The same model read each sentence against the record, and may have misread one."
SENTENCES_UNREAD = (
    "The checks cover its figures, steps and causes. Its sentences could not be read."
)


def show_explanation(screen: Screen, explained: Explanation) -> None:
    """Show the account and any walkthrough, or in a dry run only the payload."""
    if explained.dry_run and explained.payload:
        _show_dry_run(screen, explained.payload)
        return
    account = explained.account
    screen.line((f"{explained.session}:{explained.position}, explained", "bold"))
    screen.line(("[this account: written by rules from the record]", "dim"))
    if explained.status != "clarify":
        label = wording.model_label(explained.model, explained.answered_by)
        screen.line((f"[the answer: {label}]", "dim"))
    if explained.illustration:
        screen.line((wording.ILLUSTRATION, "yellow"))
    screen.line()
    screen.line(account.summary)
    for title, sentences in (
        ("Consulted", account.consulted),
        ("Proven", account.proven),
        ("Only a hint", account.hints),
        ("Cannot be known from this record", account.unknown),
    ):
        screen.line()
        screen.line((title, "bold"))
        for sentence in sentences:
            screen.line(f"- {one_line(sentence, 1000)}", indent=2, hang=2)
    screen.line()
    if explained.walkthrough:
        _show_walkthrough(screen, explained.walkthrough, explained)
    elif explained.provable:
        screen.suggest("why", explained.ref, "--prove", *explained.model_option)
    else:
        screen.suggest("replay", explained.ref)


def _show_walkthrough(screen: Screen, told: Walkthrough, explained: Explanation) -> None:
    screen.line(("Walkthrough", "bold"), "  ", score(told.score, told.out_of, told.invalid))
    screen.line((f"[{wording.model_label(told.model, told.answered_by)}]", "dim"))
    for point in told.points:
        steps = ", ".join(map(str, point.steps[:20])) + ", ..." * (len(point.steps) > 20)
        cited = f" ({'step' if len(point.steps) == 1 else 'steps'} {steps})" if steps else ""
        # One line a point, so that a model cannot draw checks of its own below it.
        screen.line(f"- {one_line(point.text, 2000)}", (cited, "dim"), indent=2, hang=2)
        for sentence in (each for each in told.unsupported if each in point.text):
            screen.line((f'Not in the record: "{one_line(sentence, 300)}"', "bold red"), indent=4)
    if told.decisive_sources:
        screen.line(f"- Decisive, it says: {one_line(', '.join(told.decisive_sources))}", indent=2)
    if explained.payload and explained.payload.steps_cut:
        cut = wording.count(explained.payload.steps_cut, "step")
        screen.line((f"The model was told that {cut} had been left out.", "yellow"))
    if told.checks:
        screen.line()
        show_checks(screen, told.checks)
        read = any(each.name == "sentences" for each in told.checks)
        screen.line((SENTENCES_READ if read else SENTENCES_UNREAD, "dim"))
    screen.line((f"{wording.spent(explained.model_calls, 0, explained.cost)}.", "dim"))
    call = explained.beside(told.call)
    if told.invalid:
        screen.suggest("log", call)
    else:
        screen.suggest("review", call, "--accept" if told.score == told.out_of else "--reject")


def score(passed: int, out_of: int, invalid: str) -> tuple[str, str]:
    """A grounding score in words, with its style."""
    text = f"grounding {passed}/{out_of}"
    if passed == out_of:
        return text, "bold green"
    return f"{text}: {'invalid output' if invalid else 'it departs from the record'}", "bold red"


def show_checks(screen: Screen, checks: Sequence[Check]) -> None:
    """List a walkthrough's checks, each as passed or failed."""
    for check in checks:
        mark = ("pass", "green") if check.passed else ("FAIL", "bold red")
        name = check.name.replace("_", " ")
        screen.line(mark, "  ", one_line(f"{name}: {check.detail}", 400), indent=2, hang=6)


def show_payload(screen: Screen, payload: Payload) -> None:
    """Show exactly what would be sent, unwrapped."""
    for role, text in (("system", payload.system), ("user", payload.facts)):
        screen.line((f"--- {role} ---", "dim"))
        screen.line(text, wrap=False)
    screen.line(("--- the form of the reply ---", "dim"))
    screen.line(json.dumps(payload.reply_schema), wrap=False)
    screen.line(("--- end ---", "dim"))


def _show_dry_run(screen: Screen, payload: Payload) -> None:
    show_payload(screen, payload)
    screen.line(("Dry run: nothing was sent.", "bold"))
    if not provider_of(payload.model).is_ai:
        screen.line("The sample model is rules, not AI, and cannot write a walkthrough.")
        screen.line(("Next: ", "dim"), "the same command with --model in place of --dry-run")
    else:
        screen.line(f"That is all that {payload.model} would get.")
        screen.line(("Next: ", "dim"), "the same command without --dry-run")
