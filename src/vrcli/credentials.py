"""Reading the user's own credentials, from the environment and the private key file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from vrcli.errors import DiskError, UsageError, VrError

_KEYED = (
    "ANTHROPIC",
    "OPENAI",
    "AZURE_OPENAI",
    "GEMINI",
    "OPENROUTER",
    "DEEPSEEK",
    "GROQ",
    "OLLAMA",
)
_VARIABLES = (
    *(f"{provider}_API_KEY" for provider in _KEYED),
    "VR_COMPATIBLE_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OPENAI_ADMIN_KEY",
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "AZURE_OPENAI_AD_TOKEN",
)
_HEADER_VARIABLES = ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS")

# What editors, shells and web pages put around a pasted key.
PADDING = " \t\r\n\ufeff\u00a0\u200b"


def own_credentials() -> Iterator[str]:
    """Every value that `vr` could send to a provider or service as a credential."""
    # A key that cannot be read cannot be sent, so nothing can echo it.
    with suppress(VrError):
        yield from stored_keys().values()
    yield from map(setting, _VARIABLES)
    for variable in _HEADER_VARIABLES:
        for value in custom_headers(variable).values():
            yield value
            yield value.rpartition(" ")[2]  # the token of "Bearer TOKEN"


def stored_keys() -> dict[str, str]:
    """The keys that `vr keys set` saved, by provider."""
    path = key_file()
    try:
        saved = path.read_bytes()
        return TypeAdapter(dict[str, str]).validate_json(saved)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise refused("read", path, error) from None
    except ValidationError:
        raise UsageError(
            f"The key file {path} is damaged. Run `vr keys forget`, then set your keys again."
        ) from None


def setting(variable: str) -> str:
    """An environment variable, without the padding that pasting adds."""
    return os.environ.get(variable, "").strip(PADDING)


def custom_headers(variable: str) -> dict[str, str]:
    """Headers from a variable, one `Name: value` a line, as the SDKs read them."""
    lines = (line.partition(":") for line in os.environ.get(variable, "").split("\n"))
    return {name.strip(): value.strip() for name, colon, value in lines if colon}


def key_file() -> Path:
    """Where keys are stored."""
    if folder := os.environ.get("VR_CONFIG_DIR"):
        return Path(folder).expanduser() / "keys.json"
    from platformdirs import user_config_path

    return user_config_path("vr", appauthor=False) / "keys.json"


def refused(action: str, path: Path, error: OSError) -> DiskError:
    """The error for a key file that the file system would not let `vr` use."""
    return DiskError(
        f"Could not {action} {path}: {error.strerror}. "
        "Check its permissions, or set VR_CONFIG_DIR to another folder."
    )
