"""One key slot for each provider: a variable in the environment, else a private file."""

import os
from pathlib import Path
from typing import Literal

import orjson

from vrcli.credentials import PADDING, key_file, refused, setting, stored_keys
from vrcli.errors import DiskError, UsageError, unknown
from vrcli.files import locked, write_atomically
from vrcli.models.providers import PROVIDERS
from vrcli.records import Value

KEY_VARIABLES = {name: p.key_variable for name, p in PROVIDERS.items() if p.key_variable}
"""Each provider that takes a key, and the variable that may hold it."""


class KeyStatus(Value, frozen=True):
    """Where a provider's key comes from. It never holds any part of the key."""

    provider: str
    origin: Literal["stored", "environment"] | None
    variable: str


def set_key(provider: str, key: str) -> None:
    """Store a provider's key in the private key file."""
    provider = known_provider(provider)
    key = _usable(key, "That key", f"Copy it again and run `vr keys set {provider}`.")
    path = key_file()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise refused("create", path.parent, error) from None
    with locked(path.parent):
        keys = {**stored_keys(), provider: key}
        write_atomically(path, orjson.dumps(keys), under_lock=True)


def list_keys() -> list[KeyStatus]:
    """The key that each provider would use."""
    stored = stored_keys()
    return [
        KeyStatus(
            provider=provider,
            origin="environment" if setting(variable) else "stored" if provider in stored else None,
            variable=variable,
        )
        for provider, variable in KEY_VARIABLES.items()
    ]


def forget_keys() -> list[str]:
    """Erase every stored key. Returns the providers that had one, as far as the file tells."""
    try:
        held = stored_keys()
    except (UsageError, DiskError):
        held = {}
    path = key_file()
    try:
        # Through a link, removing only the name would leave the keys behind.
        Path(os.path.realpath(path)).unlink(missing_ok=True)
        path.unlink(missing_ok=True)
        for half_written in path.parent.glob(".vr.*.tmp"):
            half_written.unlink()
    except OSError as error:
        raise refused("erase", path, error) from None
    return [provider for provider in KEY_VARIABLES if provider in held]


def key_for(provider: str) -> str:
    """The provider's key. A server of your own may have none, which gives an empty string."""
    provider = known_provider(provider)
    variable = KEY_VARIABLES[provider]
    if key := setting(variable):
        return _usable(key, f"The key in {variable}", "Set the variable again, or unset it.")
    if key := stored_keys().get(provider, ""):
        return _usable(key, f"The stored {provider} key", f"Run `vr keys set {provider}`.")
    if PROVIDERS[provider].key_optional:
        return ""
    raise UsageError(
        f"There is no key for {provider}. Run `vr keys set {provider}`, or set {variable}."
    )


def known_provider(provider: str) -> str:
    """The name in lower case, if it is that of a provider which takes a key."""
    if provider.lower() in KEY_VARIABLES:
        return provider.lower()
    # A key typed in the provider's place must not be echoed.
    if len(provider) > 14 or not provider.isalpha():
        raise UsageError(f"That is not a provider. Choose from: {', '.join(KEY_VARIABLES)}.")
    raise unknown("provider", provider, KEY_VARIABLES)


def _usable(key: str, subject: str, remedy: str) -> str:
    key = key.strip(PADDING)
    if not key:
        raise UsageError(f"{subject} is empty. {remedy}")
    if not all("!" <= character <= "~" for character in key):
        raise UsageError(
            f"{subject} holds a space, a line break or a character outside ASCII. {remedy}"
        )
    return key
