"""The typed Python API, which the CLI calls.

Every function is synchronous, and works inside a running event loop too. Whatever takes a turn
takes an earlier result, or what you would type: `2`, `"r1"`, `"NAME:2"`, `"path.json:2"`.
"""

from vrcli.actions.asking import ask
from vrcli.actions.diffing import diff
from vrcli.actions.forking import fork
from vrcli.actions.listing import DeskSummary, list_desks
from vrcli.actions.looking import get_turn
from vrcli.actions.proving import estimate_proof, prove
from vrcli.actions.ranking import why
from vrcli.actions.rerunning import estimate_rerun, rerun
from vrcli.actions.results import Answer, Diff, Estimate, Fork, WhatIf, Why
from vrcli.actions.watching import Watcher
from vrcli.errors import DiskError, ProviderError, UsageError, VrError
from vrcli.models.keys import forget_keys, list_keys, set_key

__all__ = [
    "Answer",
    "DeskSummary",
    "Diff",
    "DiskError",
    "Estimate",
    "Fork",
    "ProviderError",
    "UsageError",
    "VrError",
    "Watcher",
    "WhatIf",
    "Why",
    "ask",
    "diff",
    "estimate_proof",
    "estimate_rerun",
    "forget_keys",
    "fork",
    "get_turn",
    "list_desks",
    "list_keys",
    "prove",
    "rerun",
    "set_key",
    "why",
]
