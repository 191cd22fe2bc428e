import pytest

from tests.support.oauth import oauth_variables


@pytest.fixture
def oauth(serve):
    """A running service with OAuth on, and `oauth.variables` to start it again."""
    variables = oauth_variables()
    http = serve(**variables)
    http.variables = variables
    return http


@pytest.fixture
def app_key(manage):
    return manage("add", "chatgpt")
