"""The one table of providers: where each is, what it costs, and what is peculiar about it."""

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # `--help` reads this table, and must stay quick
    from vrcli.session.messages import Wire

DEFAULT_MODEL = "sample"
"""What answers when no model was chosen."""
OWN = "python"
"""The provider in the stamp of a model object that was passed to the API."""


HOSTED_ROOM = 8000
SMALL_ROOM = 1536
"""For a server whose context may be 4,096 tokens, or whose tokens a minute are few."""
LARGE_ROOM = 32_000


class Quirk(Enum):
    """A way in which a request must differ from the plain form. `dialect.py` applies them."""

    NEW_CEILING_FIELD = auto()
    """`max_completion_tokens` in place of `max_tokens`."""
    IGNORES_TOOL_CHOICE = auto()
    """Tools that may not be called have to be left out."""
    DROPS_MESSAGES = auto()
    """Old messages that overflow the context are left out without a word."""
    NEEDS_REASONING = auto()
    """Each assistant message needs a `reasoning_content`, though it may be empty."""
    NEEDS_SIGNATURE = auto()
    """Tool calls need Gemini's thought signature, or its documented placeholder."""
    NEEDS_SIGNED_DETAILS = auto()
    """The same, in OpenRouter's `reasoning_details`."""
    TOOLS_WITHOUT_REASONING = auto()
    """Tools need `reasoning_effort: none`."""
    NO_SCHEMA = auto()
    """It has a JSON mode, but takes no schema for it."""
    NO_PREFILL = auto()
    """An assistant's message at the end is taken as finished, and another is begun."""
    PREFILL_ON_REQUEST = auto()
    """The same, unless the request says otherwise."""


class Provider(NamedTuple):
    """What `vr` knows of the part of `--model` before the colon."""

    title: str
    """What messages call it."""
    form: str = ""
    """How `--model` spells it. Empty where it cannot be chosen by name."""
    default_id: str | None = None
    """The model that the bare name means. None where an id is required."""
    is_ai: bool = True
    free: bool = False
    needs_consent: bool = True
    """A recording that names it is not enough for a rerun to call it."""
    price_list: str = ""
    """Its id in `genai-prices`."""

    wire: "Wire | None" = None
    """None for a model that is not reached over HTTP."""
    variable: str = ""
    """The only thing that can change the URL."""
    url: str = ""
    """The default, or an example where the variable is required."""
    required: bool = False
    key_variable: str = ""
    key_optional: bool = False

    room: int = HOSTED_ROOM
    """Output tokens allowed beyond the answer, for hidden reasoning."""
    self_hosted: bool = False
    """It may be a small machine, which slows down or queues where a service would refuse."""
    first_calls: int | None = None
    """How many calls go at once before anything is known of it. None: `--concurrency`."""
    raise_context: str = ""
    """How to make a longer prompt fit. Set where a prompt may be cut without a word."""
    quirks: tuple[Quirk, ...] = ()
    rejects: tuple[str, ...] = ()
    """Fields that it must not be sent."""


_OLLAMA_CONTEXT = (
    "start Ollama with a larger OLLAMA_CONTEXT_LENGTH, as in "
    "`OLLAMA_CONTEXT_LENGTH=32768 ollama serve`"
)


PROVIDERS = {
    "sample": Provider(
        "The sample model", "sample", default_id="", is_ai=False, free=True, needs_consent=False
    ),
    "anthropic": Provider(
        "Anthropic",
        "anthropic[:ID]",
        default_id="claude-haiku-5-5",
        price_list="anthropic",
        wire="anthropic",
        variable="ANTHROPIC_BASE_URL",
        url="https://api.anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
    ),
    "openai": Provider(
        "OpenAI",
        "openai[:ID]",
        default_id="gpt-6-luna",
        price_list="openai",
        wire="responses",
        variable="OPENAI_BASE_URL",
        url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        quirks=(Quirk.NO_PREFILL,),
    ),
    "azure": Provider(
        "Azure OpenAI",
        "azure:DEPLOYMENT",
        price_list="azure",
        wire="responses",
        variable="AZURE_OPENAI_ENDPOINT",
        url="https://RESOURCE.openai.azure.com",
        required=True,
        key_variable="AZURE_OPENAI_API_KEY",
        quirks=(Quirk.NO_PREFILL,),
    ),
    "gemini": Provider(
        "Gemini",
        "gemini[:ID]",
        default_id="gemini-3.8-flash",
        price_list="google",
        wire="chat",
        variable="GEMINI_BASE_URL",
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        quirks=(Quirk.NEEDS_SIGNATURE,),
    ),
    "openrouter": Provider(
        "OpenRouter",
        "openrouter:ID",
        price_list="openrouter",
        wire="chat",
        variable="OPENROUTER_BASE_URL",
        url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        raise_context="choose a model with a longer context",
    ),
    "deepseek": Provider(
        "DeepSeek",
        "deepseek[:ID]",
        default_id="deepseek-flash",
        price_list="deepseek",
        wire="chat",
        variable="DEEPSEEK_BASE_URL",
        url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        room=LARGE_ROOM,
        quirks=(Quirk.NEEDS_REASONING, Quirk.NO_SCHEMA, Quirk.NO_PREFILL),
    ),
    "groq": Provider(
        "Groq",
        "groq:ID",
        price_list="groq",
        wire="chat",
        variable="GROQ_BASE_URL",
        url="https://api.groq.com/openai/v1",
        key_variable="GROQ_API_KEY",
        room=SMALL_ROOM,
        rejects=("reasoning_content", "reasoning_details", "extra_content"),
    ),
    "ollama": Provider(
        "Ollama",
        "ollama:ID",
        wire="chat",
        variable="OLLAMA_HOST",
        url="http://127.0.0.1:11434",
        key_variable="OLLAMA_API_KEY",
        key_optional=True,
        room=SMALL_ROOM,
        self_hosted=True,
        first_calls=2,
        raise_context=_OLLAMA_CONTEXT,
        quirks=(Quirk.IGNORES_TOOL_CHOICE, Quirk.DROPS_MESSAGES),
    ),
    "compatible": Provider(
        "The model server",
        "compatible:ID",
        wire="chat",
        variable="VR_COMPATIBLE_URL",
        url="http://localhost:11434/v1",
        required=True,
        key_variable="VR_COMPATIBLE_KEY",
        key_optional=True,
        room=SMALL_ROOM,
        self_hosted=True,
        raise_context=f"raise the server's context length. For example, {_OLLAMA_CONTEXT}",
        quirks=(Quirk.PREFILL_ON_REQUEST,),
    ),
    "local": Provider(
        "The local model",
        "local[:PATH.gguf]",
        default_id="SmolLM3-3B",
        free=True,
        wire="chat",
        room=SMALL_ROOM,
        self_hosted=True,
        first_calls=1,
        raise_context="set VR_LOCAL_CONTEXT to more tokens",
    ),
    OWN: Provider("Your own model"),
}

_UNKNOWN = Provider("An unknown provider")


def provider_of(stamp: str) -> Provider:
    """The table's row for a model's stamp. A recording may name a provider that has none."""
    return PROVIDERS.get(stamp.partition(":")[0], _UNKNOWN)


def forms() -> str:
    """Every way to name a model, for help and error messages."""
    *most, last = (each.form for each in PROVIDERS.values() if each.form)
    return f"{', '.join(most)} or {last}"
