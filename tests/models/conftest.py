import asyncio

import pytest

from fake_provider import FakeProvider
from vrcli.models.choice import connect
from vrcli.recording.messages import Request, say


@pytest.fixture
def provider(monkeypatch):
    """Every provider points at this server. Set its `respond` to script it."""
    with FakeProvider(lambda seen: "GO, it is sunny.") as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(params=["anthropic", "openai", "compatible:local"])
def spec(request):
    """One model for each wire format."""
    return request.param


@pytest.fixture
def send(provider):
    """One request through the real SDK. The text that it streams is added to `heard`."""

    def send(spec, request=None, *, heard=None, cache=False):
        async def once():
            model = connect(spec)
            try:
                asked = request or Request((say("user", "Should I go?"),))
                return await model.send(asked, ([] if heard is None else heard).append, cache=cache)
            finally:
                await model.aclose()

        return asyncio.run(asyncio.wait_for(once(), 30))

    return send
