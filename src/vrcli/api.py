"""The typed Python API, which the CLI calls.

Every function is synchronous, and works inside a running event loop too. Whatever takes a turn
takes an earlier result, or what you would type: `2`, `"r1"`, `"NAME:2"`, `"path.json:2"`.
"""

import ast
import os
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING

# Each name is loaded on first use, so that a command pays only for its own code.
if TYPE_CHECKING:
    from vrcli.audit.explain import (
        Explanation as Explanation,
        Payload as Payload,
        explain as explain,
    )
    from vrcli.audit.log import Log as Log, log as log
    from vrcli.audit.review import Reviewed as Reviewed, review as review
    from vrcli.checks.add import add_case as add_case
    from vrcli.checks.check import check as check
    from vrcli.checks.results import Added as Added, Checked as Checked
    from vrcli.desks.ask import ask as ask
    from vrcli.desks.listing import (
        DeskSummary as DeskSummary,
        get_desk as get_desk,
        list_desks as list_desks,
        new_desk as new_desk,
    )
    from vrcli.errors import (
        DiskError as DiskError,
        ProviderError as ProviderError,
        UsageError as UsageError,
        VrError as VrError,
    )
    from vrcli.experiments.fixes import get_system_prompt as get_system_prompt
    from vrcli.experiments.prove import estimate_proof as estimate_proof, prove as prove
    from vrcli.experiments.rerun import estimate_rerun as estimate_rerun, rerun as rerun
    from vrcli.experiments.scan import estimate_scan as estimate_scan, scan as scan
    from vrcli.experiments.tallies import Scan as Scan, ScanEstimate as ScanEstimate
    from vrcli.experiments.what_if import get_turn as get_turn
    from vrcli.experiments.why import why as why
    from vrcli.history.diff import diff as diff
    from vrcli.history.export import Export as Export, export as export
    from vrcli.history.fork import fork as fork
    from vrcli.history.replay import Replay as Replay, replay as replay
    from vrcli.history.sessions import (
        Removed as Removed,
        Renamed as Renamed,
        Tree as Tree,
        list_sessions as list_sessions,
        remove_sessions as remove_sessions,
        rename_session as rename_session,
    )
    from vrcli.history.use import Cursor as Cursor, use as use
    from vrcli.ingest.importer import (
        Imported as Imported,
        import_conversation as import_conversation,
    )
    from vrcli.ingest.record import Recorded as Recorded, record as record
    from vrcli.ingest.sources.saved import mark_sources as mark_sources
    from vrcli.models.interface import Model as Model, Reader as Reader
    from vrcli.models.keys import (
        forget_keys as forget_keys,
        list_keys as list_keys,
        set_key as set_key,
    )
    from vrcli.results import (
        Answer as Answer,
        Diff as Diff,
        Estimate as Estimate,
        Fork as Fork,
        WhatIf as WhatIf,
        Why as Why,
    )
    from vrcli.session.messages import (
        Message as Message,
        Reply as Reply,
        Request as Request,
        Text as Text,
        ToolCall as ToolCall,
        ToolResult as ToolResult,
        Usage as Usage,
    )
    from vrcli.session.store import Folder
    from vrcli.skill import Installed as Installed, install_skill as install_skill
    from vrcli.views.notebook import show as show
    from vrcli.views.report.writing import (
        Report as Report,
        report as report,
        report_scan as report_scan,
    )
    from vrcli.watcher import Watcher as Watcher


def _homes() -> dict[str, str]:
    """Each name that is imported above as itself, with the module that it is loaded from."""
    with open(__file__, "rb") as file:  # noqa: PTH123
        block = next(node for node in ast.parse(file.read()).body if isinstance(node, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    return {each.name: str(node.module) for node in imports for each in node.names if each.asname}


def _render(result: object, as_html: bool) -> str | None:
    shown: str | None = import_module("vrcli.views.notebook").view_of(result, as_html)
    return shown


def save_unfinished(sessions: "Folder", turn: object = None) -> None:
    """Save whatever a killed `vr record` left in the folder that a call is about to use."""
    from vrcli.session.refs import store_for

    if os.path.isdir((store := store_for(turn, sessions)).unsaved):  # noqa: PTH112
        from vrcli.ingest.record import recover

        recover(store)


def _after_recovery(function: Callable[..., object]) -> Callable[..., object]:
    @wraps(function)
    def call(*args: object, **options: "Folder") -> object:
        save_unfinished(options.get("sessions"), args[0] if args else options.get("turn"))
        return function(*args, **options)

    return call


if not TYPE_CHECKING:
    _MODULES = _homes()
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"vrcli has no attribute {name!r}")
        import_module("vrcli.results").Displayed.render = _render
        found = getattr(import_module(_MODULES[name]), name)
        if not isinstance(found, type) and {"sessions", "options"} & found.__annotations__.keys():
            found = _after_recovery(found)
        return globals().setdefault(name, found)
