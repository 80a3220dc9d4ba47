"""The typed Python API, which the CLI calls.

Every function is synchronous, and works inside a running event loop too. Whatever takes a turn
takes an earlier result, or what you would type: `2`, `"r1"`, `"NAME:2"`, `"path.json:2"`.
"""

from vrcli.actions.asking import ask
from vrcli.actions.auditing import Log, log
from vrcli.actions.case_adding import add_case
from vrcli.actions.checking import check
from vrcli.actions.diffing import diff
from vrcli.actions.explaining import Explanation, Payload, explain
from vrcli.actions.exporting import Export, export
from vrcli.actions.forking import fork
from vrcli.actions.history import (
    Cursor,
    Removed,
    Renamed,
    Replay,
    remove_sessions,
    rename_session,
    replay,
    use,
)
from vrcli.actions.importing import Imported, import_conversation
from vrcli.actions.listing import DeskSummary, get_desk, list_desks, new_desk
from vrcli.actions.looking import get_turn
from vrcli.actions.proving import estimate_proof, prove
from vrcli.actions.ranking import why
from vrcli.actions.relaying import Recorded, record
from vrcli.actions.reporting import Report, report
from vrcli.actions.rerunning import estimate_rerun, rerun
from vrcli.actions.results import Answer, Diff, Estimate, Fork, WhatIf, Why
from vrcli.actions.reviewing import Reviewed, review
from vrcli.actions.tree import Tree, list_sessions
from vrcli.actions.watching import Watcher
from vrcli.checks.results import Added, Checked
from vrcli.errors import DiskError, ProviderError, UsageError, VrError
from vrcli.models.keys import forget_keys, list_keys, set_key

__all__ = [
    "Added",
    "Answer",
    "Checked",
    "Cursor",
    "DeskSummary",
    "Diff",
    "DiskError",
    "Estimate",
    "Explanation",
    "Export",
    "Fork",
    "Imported",
    "Log",
    "Payload",
    "ProviderError",
    "Recorded",
    "Removed",
    "Renamed",
    "Replay",
    "Report",
    "Reviewed",
    "Tree",
    "UsageError",
    "VrError",
    "Watcher",
    "WhatIf",
    "Why",
    "add_case",
    "ask",
    "check",
    "diff",
    "estimate_proof",
    "estimate_rerun",
    "explain",
    "export",
    "forget_keys",
    "fork",
    "get_desk",
    "get_turn",
    "import_conversation",
    "list_desks",
    "list_keys",
    "list_sessions",
    "log",
    "new_desk",
    "prove",
    "record",
    "remove_sessions",
    "rename_session",
    "replay",
    "report",
    "rerun",
    "review",
    "set_key",
    "use",
    "why",
]
