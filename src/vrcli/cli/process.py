"""The `vr` process: what makes it start and end quickly, and would be rude in a library."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from types import ModuleType

from vrcli.errors import VrError


def program() -> None:
    """Run the command in `sys.argv`, in a process that does nothing else."""
    # Imports make no garbage, and looking for some while an SDK loads costs a fifth of a second.
    gc.set_threshold(200_000, 50, 100)
    _skip_pydantic_plugins()
    codes: list[int] = []
    # Registered first, so that it runs after every library's own cleaning up.
    atexit.register(_leave_at_once, codes)
    from vrcli.cli.main import main

    try:
        main()
    except SystemExit as end:
        codes += [end.code] if isinstance(end.code, int) else []
        raise


def _skip_pydantic_plugins() -> None:
    """Spare the search of every installed package for plugins, which could see what is validated.

    PYDANTIC_DISABLE_PLUGINS would reach the programs that `vr` runs, and still loads the searcher.
    """
    loader = ModuleType("pydantic.plugin._loader")
    vars(loader)["get_plugins"] = tuple
    sys.modules.setdefault(loader.__name__, loader)


def _leave_at_once(codes: list[int]) -> None:
    """End the process with the command's exit code, without freeing each object first."""
    if codes:
        with suppress(VrError, OSError, AttributeError):  # A stream may be full, or absent.
            sys.stderr.flush()
            sys.stdout.flush()
        os._exit(codes[0])
