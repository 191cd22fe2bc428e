import httpx
import pytest

from deeptutor_mcp.publish import publisher
from deeptutor_mcp.study.service import call
from tests.support.client import over_http
from tests.support.relay import relay_to


@pytest.fixture(autouse=True)
def _patient_calls_and_quick_retries(monkeypatch):
    """On a busy machine too, a report has looked at DeepTutor by the time it answers, and so has a catch-up."""
    monkeypatch.setattr(call, "LOOK_SECONDS", 30)
    monkeypatch.setattr(publisher, "CATCH_UP_SECONDS", 30)
    monkeypatch.setattr(publisher, "IMPORT_SECONDS", 30)
    monkeypatch.setattr(publisher, "RETRY_SECONDS", 0.1)


@pytest.fixture
def relay(deeptutor):
    with relay_to(deeptutor.url) as relay:
        yield relay


@pytest.fixture
def direct(pupil, api):
    """The pupil's DeepTutor as it is at this moment. `pupil.api` first waits for every delivery."""
    return api.within(pupil.api.workspace)


@pytest.fixture
def client(pupil, serve, signed_in, relay):
    """The pupil, through a service whose line to DeepTutor can be cut. No other service runs."""
    serve.stop()
    http = serve(**signed_in | {"DEEPTUTOR_BASE_URL": relay.url, "DEEPTUTOR_MCP_RATE_LIMIT": 0})
    with over_http(f"{http.base_url}/mcp", pupil.key) as client:
        client.api = pupil.api
        client.http = http
        yield client


@pytest.fixture
def requests(monkeypatch):
    """Each request that a service in this process sends, as "METHOD /path"."""
    sent = []
    send = httpx.AsyncHTTPTransport.handle_async_request

    async def list_and_send(transport, request):
        sent.append(f"{request.method} {request.url.path}")
        return await send(transport, request)

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", list_and_send)
    return sent
