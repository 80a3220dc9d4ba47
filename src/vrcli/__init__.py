"""Find out which source made the AI say that. `vrcli.api` lists what is public."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vrcli.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `vr --help` does not pay for it.
        from importlib import import_module

        if name == "__all__" or not name.startswith("_"):
            api = import_module("vrcli.api")
            if name in ("api", "__all__", *api.__all__):
                return api if name == "api" else getattr(api, name)
        raise AttributeError(f"module 'vrcli' has no attribute {name!r}")

    def __dir__() -> list[str]:
        from importlib import import_module

        return list(import_module("vrcli.api").__all__)
