"""Model files from Hugging Face, which are downloaded once and kept in its cache."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from vrcli.errors import DiskError, ProviderError, UsageError
from vrcli.offline import offline_by_default


@dataclass(frozen=True)
class Download:
    """One revision of a public model."""

    repository: str
    revision: str
    size: str
    otherwise: str
    """How to use a copy of your own, as a clause."""

    def cached(self, name: str) -> Path | None:
        """The path of one of its files, if that has been downloaded."""
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.repository, name, revision=self.revision)
        return Path(found) if isinstance(found, str) else None

    def fetch(self, name: str, notice: str = "") -> Path:
        """The path of one of its files. `notice` is printed if that has to be downloaded."""
        if cached := self.cached(name):
            return cached
        from huggingface_hub import hf_hub_download

        model = self.repository
        if offline_by_default():
            raise UsageError(
                f"VR_OFFLINE is set, and there is no copy of {model} here. Run this once without "
                f"VR_OFFLINE to download it ({self.size}), or {self.otherwise}."
            )
        if notice:
            print(notice, file=sys.stderr)  # where the client draws its progress bar
        try:
            return Path(hf_hub_download(model, name, revision=self.revision, token=False))
        except Exception as error:  # the client lets its HTTP library's own errors through
            if isinstance(error, OSError) and error.strerror:
                raise DiskError(
                    f"Could not save {model}: {error.strerror}. Set HF_HOME to a folder with room."
                ) from None
            raise ProviderError(
                f"Could not download {model} from Hugging Face ({type(error).__name__}). "
                f"Check the connection, or {self.otherwise}.",
                "connection",
            ) from None
