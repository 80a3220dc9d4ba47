import subprocess
import sys

import pytest

from fake_provider import KEYS, FakeProvider, Raw
from vrcli.errors import ProviderError, UsageError
from vrcli.models.choice import connect, normalise
from vrcli.models.endpoints import endpoint_for

SPECS = ["anthropic", "openai", "azure:hikes", "compatible:local"]
SPECS += ["gemini", "openrouter:a/b", "deepseek", "groq:llama", "ollama:qwen3:1.7b"]
AMBIENT = {
    "ANTHROPIC_AUTH_TOKEN": "canary-token-1",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Gate: canary-anthropic-header",
    "ANTHROPIC_PROFILE": "canary-profile",
    "OPENAI_ADMIN_KEY": "canary-admin-2",
    "OPENAI_ORG_ID": "canary-org-3",
    "OPENAI_PROJECT_ID": "canary-project-4",
    "OPENAI_CUSTOM_HEADERS": "X-Gate: canary-openai-header\napi-key: canary-gate-5",
    "AZURE_OPENAI_AD_TOKEN": "canary-ad-6",
}
OWN = {
    "anthropic": {"canary-anthropic-header"},
    "openai": {"canary-org-3", "canary-project-4", "canary-openai-header", "canary-gate-5"},
}


@pytest.mark.parametrize(
    ("written", "stamp"),
    [
        (" Sample ", "sample"),
        ("anthropic", "anthropic:claude-haiku-5-5"),
        ("OpenAI:", "openai:gpt-6-luna"),
        ("azure:Hikes", "azure:Hikes"),
        ("compatible:qwen3:1.7b", "compatible:qwen3:1.7b"),
    ],
)
def test_a_choice_is_spelt_out(written, stamp):
    assert normalise(written) == stamp


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        ("antropic:x", "Did you mean 'anthropic'"),
        ("gpt-6-luna", "Did you mean 'openai:gpt-6-luna'"),
        ("claude", "Did you mean 'anthropic'"),
        ("azure", "azure:DEPLOYMENT"),
        ("compatible:", "compatible:ID"),
        ("sample:big", "takes no id"),
        ("openai:a\x1b[2J", "control characters"),
        ("", "Choose from"),
    ],
)
def test_a_bad_choice_says_what_to_write(written, hint):
    with pytest.raises(UsageError, match=hint):
        normalise(written)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:1",
        "ftp://127.0.0.1",
        "http://127.0.0.1:x",
        "http://a:hush@127.0.0.1",
        "http://[",
    ],
)
def test_a_bad_endpoint_names_its_variable_and_is_not_echoed(url, monkeypatch):
    monkeypatch.setenv("VR_COMPATIBLE_URL", url)

    with pytest.raises(UsageError, match="VR_COMPATIBLE_URL") as caught:
        connect("compatible:local")
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":8080", "http://127.0.0.1:8080/v1"),
        ("localhost:9", "http://localhost:9/v1"),
        ("https://localhost/ollama/v1/", "https://localhost/ollama/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)

    assert endpoint_for("ollama").url == url


def test_a_header_that_cannot_be_sent_names_its_variable(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gate: clé")

    with pytest.raises(UsageError, match="OPENAI_CUSTOM_HEADERS"):
        connect("openai")


@pytest.mark.parametrize("tail", ["", "/", "/openai/v1/", "/openai/deployments/a/b?api-version=1"])
def test_any_azure_url_from_the_portal_reaches_the_v1_api(tail, provider, send, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", provider.url + tail)

    send("azure:hikes")

    [seen] = provider.seen
    assert (seen.path, seen.body["model"]) == ("/openai/v1/responses", "hikes")


@pytest.mark.parametrize("spec", SPECS)
def test_each_endpoint_gets_its_own_credentials_and_no_others(spec, provider, send, monkeypatch):
    for name, value in AMBIENT.items():
        monkeypatch.setenv(name, value)
    name = spec.partition(":")[0]

    send(spec)

    [seen] = provider.seen
    assert seen.path.startswith(f"/{name}/")
    canaries = {value for value in seen.headers.values() if "canary" in value}
    assert canaries == {f"Bearer {KEYS[name]}", *OWN.get(name, ())}
    assert "canary" not in seen.path + str(seen.body)


@pytest.mark.parametrize("header", ["Authorization", "authorization", "content-type"])
def test_a_keyless_server_gets_nothing_of_openais(header, provider, send, monkeypatch):
    monkeypatch.delenv("VR_COMPATIBLE_KEY")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"{header}: Bearer canary-gate-5")

    send("compatible:local")

    [seen] = provider.seen
    assert "canary" not in str(seen.headers)
    assert seen.headers["authorization"] == "Bearer none"
    assert seen.headers["content-type"] == "application/json"


def test_an_sdk_profile_or_token_does_not_stand_in_for_a_key(provider, monkeypatch, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs" / "default.json").write_text("{}")
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "canary-token-1")
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    with pytest.raises(UsageError, match="vr keys set anthropic"):
        connect("anthropic")


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_never_followed(status, spec, provider, send):
    with FakeProvider(lambda seen: "GO") as elsewhere:
        provider.respond = lambda seen: Raw(status, {"location": elsewhere.url + seen.path})

        with pytest.raises(ProviderError, match="redirect"):
            send(spec)

    assert (len(provider.seen), elsewhere.seen) == (1, [])


def test_a_server_on_this_machine_is_not_reached_through_a_proxy(spec, provider, send, monkeypatch):
    with FakeProvider(lambda seen: "GO") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        send(spec)

    assert (len(provider.seen), proxy.seen) == (1, [])


LIGHT = """
import sys
from vrcli.errors import ProviderError, UsageError
from vrcli.models import choice, keys
from vrcli.models.wire import anthropic, chat, responses
try:
    choice.connect("anthropic")
except UsageError:
    print("asyncio" in sys.modules)

import asyncio
from vrcli.models.budget import Budget
from vrcli.models.caller import Caller
from vrcli.session.messages import Request, say
caller = Caller(choice.connect("sample"), Budget(1, 1.0))
try:
    asyncio.run(caller.call(Request(messages=(say("user", "Hello"),)), lambda exchange: None))
except ProviderError:  # it has no rules for this prompt
    print(caller.budget.calls)
print({"anthropic", "openai", "httpx2", "genai_prices"} & set(sys.modules))
"""


def test_the_sample_model_the_codecs_and_a_missing_key_import_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", LIGHT], capture_output=True, text=True)

    assert done.stdout.split() == ["False", "1", "set()"], done.stderr


def test_a_proxy_setting_that_cannot_be_used_is_named(monkeypatch):
    monkeypatch.setenv("VR_COMPATIBLE_URL", "https://127.0.0.1:1/v1")
    monkeypatch.setenv("https_proxy", "gopher://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")

    with pytest.raises(UsageError, match="HTTPS_PROXY"):
        connect("compatible:local")
