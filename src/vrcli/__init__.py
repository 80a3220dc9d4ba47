"""Find out which source made the AI say that. `vrcli.api` lists what is public."""

from typing import TYPE_CHECKING

from vrcli import api

if TYPE_CHECKING:
    from vrcli.api import *  # noqa: F403
else:
    __all__ = api.__all__
    __getattr__ = api.__getattr__

    def __dir__() -> list[str]:
        return __all__
