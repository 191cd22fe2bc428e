import pytest

from deeptutor_mcp.auth.owner import rotate_owner_key
from deeptutor_mcp.web.app import create_app
from tests.support.service import http_client, in_thread


@pytest.fixture
def key(make_settings):
    return rotate_owner_key(make_settings())


@pytest.fixture
def http(make_settings, key):
    """A plain HTTP client for a running service whose DeepTutor is down."""
    app = create_app(make_settings(DEEPTUTOR_MCP_PUBLIC_HOST="tutor.example.org, second.example.org"))
    with in_thread(app) as url, http_client(url) as client:
        yield client
