import pytest

from deeptutor_mcp.auth.administration import Administration


@pytest.fixture
def key(make_settings):
    return Administration(make_settings()).rotate()


@pytest.fixture
def http(serve, key):
    """A running service whose DeepTutor is down."""
    return serve(DEEPTUTOR_MCP_PUBLIC_HOST="tutor.example.org, second.example.org")
