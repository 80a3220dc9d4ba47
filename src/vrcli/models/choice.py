"""From what `--model` or `model=` says to a model that is ready to call."""

from vrcli.errors import UsageError, unknown
from vrcli.models.interface import Connection, Model, Reader
from vrcli.models.providers import OWN, PROVIDERS, forms

_FAMILIES = {"claude": "anthropic", "gpt": "openai", "gemini": "gemini", "deepseek": "deepseek"}


def normalise(model: str | Model | Reader) -> str:
    """The stamp for a choice of model.

    `anthropic` gives `anthropic:claude-haiku-5-5`, and an object named `bot` gives `python:bot`.
    """
    spec = model if isinstance(model, str) else f"{OWN}:{_name_of(model)}"
    written, _, model_id = (part.strip() for part in spec.partition(":"))
    name = written.lower()
    if not (provider := PROVIDERS.get(name)):
        raise _not_a_provider(written)
    if model_id and provider.form == name:
        raise UsageError(f"{provider.title} takes no id. Write just `{name}`.")
    if not model_id and provider.default_id is None:
        raise UsageError(f"{name} has no default model. Name one: `{provider.form or name}`.")
    if not model_id.isprintable():
        raise UsageError(f"A model id cannot hold control characters. Write {forms()}.")
    model_id = model_id or provider.default_id or ""
    return f"{name}:{model_id}" if model_id else name


def connect(model: str | Model | Reader) -> Connection:
    """Make a model ready to call, and send nothing.

    A missing key or endpoint is reported before the slow import of an SDK.
    """
    stamp = normalise(model)
    name, _, model_id = stamp.partition(":")
    if not isinstance(model, str):
        from vrcli.models.own import OwnModel

        return OwnModel(stamp, model)
    if name == OWN:
        raise UsageError(
            f"{stamp} is an object in a Python program. Pass it again as `model=`, "
            "or name another model with --model."
        )
    if name == "sample":
        from vrcli.models.sample import SampleModel

        return SampleModel(stamp)

    if name == "local":
        from vrcli.models.local import start

        endpoint = start(model_id)
    else:
        from vrcli.models.endpoints import endpoint_for

        endpoint = endpoint_for(name)

    from vrcli.models.remote import RemoteModel

    return RemoteModel(endpoint, model_id)


def _name_of(model: Model | Reader) -> str:
    name = getattr(model, "name", None)
    usable = isinstance(name, str) and name.strip() and not isinstance(model, type)
    if not (usable and any(callable(getattr(model, each, None)) for each in ("reply", "says"))):
        raise UsageError(
            "A model is a name such as 'openai', or an object with a `name` and a "
            f"`reply(request)` method. This {type(model).__name__} is neither."
        )
    return model.name


def _not_a_provider(written: str) -> UsageError:
    from vrcli.redaction import Redactor

    written = Redactor()(written)
    if written.lower().endswith(".gguf"):
        return UsageError(f"{written!r} is not a provider. Did you mean {f'local:{written}'!r}?")
    for family, provider in _FAMILIES.items():
        if written.lower().startswith(family):
            meant = f"{provider}:{written}" if "-" in written else provider
            return UsageError(f"{written!r} is not a provider. Did you mean {meant!r}?")
    named = [name for name, each in PROVIDERS.items() if each.form]
    return unknown("model provider", written, named, f"Write {forms()}.")
