"""From what `--model` says to a model that is ready to call."""

from vrcli.errors import UsageError, unknown
from vrcli.models.base import Model
from vrcli.models.keys import PROVIDERS

DEFAULT_IDS = {"anthropic": "claude-haiku-5-5", "openai": "gpt-6-luna"}

_FORMS = "Write sample, anthropic[:ID], openai[:ID], azure:DEPLOYMENT or compatible:ID."
_FAMILIES = {"claude": "anthropic", "gpt": "openai"}


def normalise(spec: str) -> str:
    """The stamp for a choice of model: `anthropic` gives `anthropic:claude-haiku-5-5`."""
    written, _, model_id = (part.strip() for part in spec.partition(":"))
    provider = written.lower()
    if provider == "sample":
        if model_id:
            raise UsageError("The sample model takes no id. Write just `sample`.")
        return provider
    if provider not in PROVIDERS:
        raise _not_a_provider(written)
    model_id = model_id or DEFAULT_IDS.get(provider, "")
    if not model_id:
        what = "DEPLOYMENT" if provider == "azure" else "ID"
        raise UsageError(f"{provider} has no default model. Name one: `{provider}:{what}`.")
    if not model_id.isprintable():
        raise UsageError(f"A model id cannot hold control characters. {_FORMS}")
    return f"{provider}:{model_id}"


def connect(spec: str) -> Model:
    """Sends nothing. A missing key or endpoint is reported before the slow import of an SDK."""
    provider, _, model_id = normalise(spec).partition(":")
    if provider == "sample":
        from vrcli.models.sample import SampleModel

        return SampleModel()

    from vrcli.models.endpoints import endpoint_for

    endpoint = endpoint_for(provider)

    from vrcli.models.remote import RemoteModel

    return RemoteModel(endpoint, model_id)


def _not_a_provider(written: str) -> UsageError:
    from vrcli.models.redaction import Redactor

    written = Redactor()(written)
    for family, provider in _FAMILIES.items():
        if written.lower().startswith(family):
            meant = f"{provider}:{written}" if "-" in written else provider
            return UsageError(f"{written!r} is not a provider. Did you mean {meant!r}?")
    return unknown("model provider", written, ["sample", *PROVIDERS], _FORMS)
