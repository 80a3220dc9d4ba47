"""Gathers what a page shows, and renders it under a policy that allows nothing else."""

import base64
import hashlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup
from platformdirs import user_cache_path

from vrcli import account, naming, wording
from vrcli.audit.account import TurnFacts, account_of
from vrcli.experiments.intervals import wilson
from vrcli.results import Why
from vrcli.session.refs import Located
from vrcli.session.schema import CLAIMS, Proof
from vrcli.session.store import Store
from vrcli.version import VERSION
from vrcli.views.report import answer, sources, story
from vrcli.views.report.reruns import ShownTests
from vrcli.views.report.text import Cleaner, unframed

if TYPE_CHECKING:
    from vrcli.experiments.tallies import Scan

HERE = Path(__file__).parent


class _CompiledTemplates(FileSystemBytecodeCache):
    """Keeps templates compiled in the user's cache folder, since that is most of a page's cost."""

    def __init__(self) -> None:
        # What a template compiles to also depends on the options in this file.
        options = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
        super().__init__(str(user_cache_path("vr", appauthor=False) / "templates"), f"{options}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(mode=0o700, parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


def turn_page(at: Located, why: Why, store: Store, asked: str = "", lead: str = "") -> str:
    """A turn as HTML that needs no other file. The rerun `asked` and outcome `lead` come first."""
    clean, recorded = Cleaner([store.folder, at.path.parent]), at.recorded()
    replies, facts = answer.Replies(recorded, clean), TurnFacts(recorded, why)
    tests = ShownTests(facts, replies, clean)
    rows = sources.rows_of(facts, tests, clean)
    claims = [account.of_claim(claim, why.names) for claim, _ in facts.claims]
    # Commands call a session by its name, or a file by its name without its folder.
    ref = f"{at.name}:{at.turn}" if store.holds(at.path) else f"./{at.path.name}:{at.turn}"
    model = why.model_option if clean.command(*why.model_option) else ("--model", wording.ANY_MODEL)
    outcome = ("--outcome", why.outcome or "") * (
        why.outcome not in (None, CLAIMS, recorded.turn.outcome)
    )
    return _render(
        "turn.html",
        clean,
        name=at.name,
        recorded=recorded,
        turn=recorded.turn,
        date=story.date_of(recorded),
        question=story.question_of(recorded),
        why=why,
        proofs=_proofs(facts, lead),
        claims=claims,
        claim_proofs=[proof for _, proof in facts.claims],
        reply=replies.own,
        instead=replies.instead,
        in_context=partial(answer.in_context, recorded=recorded, clean=clean),
        in_full=partial(answer.in_full, recorded=recorded, clean=clean),
        tests=tests.all,
        asked=next((each for each in tests.all if each.anchor == asked), None),
        fix=tests.fix,
        rows=rows,
        anchors={row.source.id: row.anchor for row in rows},
        explained=account_of(facts),
        steps=facts.steps,
        calls=recorded.calls,
        conversation=list(story.conversation(at.session, clean)),
        family=story.family(at, store),
        prove=clean.command("why", ref, "--prove", *outcome, *model),
        rerun=clean.command("rerun", ref, *outcome, *model) if why.testable else "",
        unnamed=wording.ANY_MODEL in model,
    )


def _proofs(facts: TurnFacts, lead: str) -> list[Proof]:
    """A turn's proofs, the newest first, then those of other turns whose chains pass through it."""
    return sorted([*facts.proofs.values(), *facts.chains], key=lambda each: each.outcome != lead)


def scan_page(scan: "Scan", store: Store) -> str:
    """A scan as HTML that needs no other file."""
    from vrcli.views import scan as words

    folders = {store.folder, *(Path(row.path).parent for row in scan.sessions)}
    return _render("scan.html", Cleaner(folders), scan=scan, words=words)


def _render(template: str, clean: Cleaner, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(HERE / "templates"),
        bytecode_cache=_CompiledTemplates(),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Every value passes here on its way to being escaped, so none can be forgotten.
        finalize=lambda value: clean(value) if type(value) is str else value,
    )
    environment.filters.update(
        clip=clean.clip,
        read=clean.read,
        remark=clean.remark,
        unframed=unframed,
        brief=clean.brief,
        markdown=clean.markdown,
        opening=lambda text: text[:1].upper() + text[1:],
        percent=lambda share: f"{share * 100:.0f}%",
    )
    environment.globals.update(
        account=account, clean=clean, naming=naming, wilson=wilson, wording=wording
    )
    style, script = _asset("report.css"), _asset("report.js")
    return environment.get_template(template).render(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        version=VERSION,
        **values,
    )


def _asset(name: str) -> Markup:
    return Markup((HERE / name).read_text("utf-8"))


def _hash(text: str) -> Markup:
    return Markup(f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'")
