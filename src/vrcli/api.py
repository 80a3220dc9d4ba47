"""The typed Python API, which the CLI calls.

Every function is synchronous, and works inside a running event loop too. Whatever takes a turn
takes an earlier result, or what you would type: `2`, `"r1"`, `"NAME:2"`, `"path.json:2"`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vrcli.actions.asking import ask as ask
    from vrcli.actions.auditing import Log as Log, log as log
    from vrcli.actions.case_adding import add_case as add_case
    from vrcli.actions.checking import check as check
    from vrcli.actions.diffing import diff as diff
    from vrcli.actions.explaining import (
        Explanation as Explanation,
        Payload as Payload,
        explain as explain,
    )
    from vrcli.actions.exporting import Export as Export, export as export
    from vrcli.actions.forking import fork as fork
    from vrcli.actions.history import (
        Cursor as Cursor,
        Removed as Removed,
        Renamed as Renamed,
        Replay as Replay,
        remove_sessions as remove_sessions,
        rename_session as rename_session,
        replay as replay,
        use as use,
    )
    from vrcli.actions.importing import (
        Imported as Imported,
        import_conversation as import_conversation,
    )
    from vrcli.actions.listing import (
        DeskSummary as DeskSummary,
        get_desk as get_desk,
        list_desks as list_desks,
        new_desk as new_desk,
    )
    from vrcli.actions.looking import get_turn as get_turn
    from vrcli.actions.proving import estimate_proof as estimate_proof, prove as prove
    from vrcli.actions.ranking import why as why
    from vrcli.actions.relaying import Recorded as Recorded, record as record
    from vrcli.actions.rerunning import estimate_rerun as estimate_rerun, rerun as rerun
    from vrcli.actions.results import (
        Answer as Answer,
        Diff as Diff,
        Estimate as Estimate,
        Fork as Fork,
        WhatIf as WhatIf,
        Why as Why,
    )
    from vrcli.actions.reviewing import Reviewed as Reviewed, review as review
    from vrcli.actions.tree import Tree as Tree, list_sessions as list_sessions
    from vrcli.actions.watching import Watcher as Watcher
    from vrcli.checks.results import Added as Added, Checked as Checked
    from vrcli.errors import (
        DiskError as DiskError,
        ProviderError as ProviderError,
        UsageError as UsageError,
        VrError as VrError,
    )
    from vrcli.models.keys import (
        forget_keys as forget_keys,
        list_keys as list_keys,
        set_key as set_key,
    )
    from vrcli.views.notebook import show as show
    from vrcli.views.report.writing import Report as Report, report as report

# Each name is loaded on first use, so that a command pays only for its own code.
_HOMES = {
    "actions.asking": "ask",
    "actions.auditing": "Log log",
    "actions.case_adding": "add_case",
    "actions.checking": "check",
    "actions.diffing": "diff",
    "actions.explaining": "Explanation Payload explain",
    "actions.exporting": "Export export",
    "actions.forking": "fork",
    "actions.history": "Cursor Removed Renamed Replay remove_sessions rename_session replay use",
    "actions.importing": "Imported import_conversation",
    "actions.listing": "DeskSummary get_desk list_desks new_desk",
    "actions.looking": "get_turn",
    "actions.proving": "estimate_proof prove",
    "actions.ranking": "why",
    "actions.relaying": "Recorded record",
    "actions.rerunning": "estimate_rerun rerun",
    "actions.results": "Answer Diff Estimate Fork WhatIf Why",
    "actions.reviewing": "Reviewed review",
    "actions.tree": "Tree list_sessions",
    "actions.watching": "Watcher",
    "checks.results": "Added Checked",
    "errors": "DiskError ProviderError UsageError VrError",
    "models.keys": "forget_keys list_keys set_key",
    "views.notebook": "show",
    "views.report.writing": "Report report",
}
_MODULES = {name: f"vrcli.{home}" for home, names in _HOMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"vrcli has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)
