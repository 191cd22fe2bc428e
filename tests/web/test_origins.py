import pytest

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import load_settings
from tests.support.oauth import OAuthApp, consent_form, oauth_variables
from tests.support.service import knock

ACCEPTED = (
    *("https://claude.ai", "https://chatgpt.com", "https://poke.com"),
    *("http://localhost:6274", "http://[::1]:3000", "https://app.example.org", "tauri://localhost"),
)
REFUSED = (
    *("http://claude.ai", "https://claude.ai:8443", "https://www.claude.ai", "https://claude.ai.example.org"),
    *("https://notclaude.ai", "https://app.example.org:444", "http://app.example.org", "null", "*"),
)
OPEN_PATHS = (
    *("/mcp", "/mcp/", "/mcp/key", "/token", "/register", "/revoke", "/.well-known/oauth-authorization-server"),
    *("/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"),
)


@pytest.fixture
def http(serve):
    allowed = "https://App.example.org:443/some/page， tauri://localhost"
    return serve(**oauth_variables(), DEEPTUTOR_MCP_ALLOWED_ORIGINS=allowed)


def preflight(http, origin, path):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization, mcp-name"}
    return http.options(path, headers={"Origin": origin} | asked)


def cors_of(response):
    return {
        name.removeprefix("access-control-"): value for name, value in response.headers.items() if "access-" in name
    }


def test_an_accepted_origin_may_read_answers_and_refusals_without_credentials(http, key):
    for origin in ACCEPTED:
        for path in OPEN_PATHS:
            answer = preflight(http, origin, path)
            assert (answer.status_code, cors_of(answer)["allow-origin"]) == (200, origin)
            assert cors_of(answer)["allow-headers"] == "authorization, mcp-name"
            assert "allow-credentials" not in cors_of(answer)
        too_large = http.post("/mcp", content=b"x" * (2**21 + 1), headers={"Origin": origin})
        answers = [knock(http, key, {"Origin": origin}), knock(http, None, {"Origin": origin}), too_large]
        assert [each.status_code for each in answers] == [200, 401, 413]
        for answer in answers:
            assert cors_of(answer) == {"allow-origin": origin, "expose-headers": "WWW-Authenticate, Retry-After"}
            assert "Origin" in answer.headers["vary"]


def test_any_other_origin_is_told_the_setting(http, key):
    for origin in REFUSED:
        for answer in (preflight(http, origin, "/mcp"), knock(http, key, {"Origin": origin})):
            assert (answer.status_code, cors_of(answer)) == (403, {}), origin
            assert "DEEPTUTOR_MCP_ALLOWED_ORIGINS" in answer.text


def test_no_page_is_opened_to_another_origin(http, key):
    for origin in ACCEPTED:
        for path in ("/consent", "/authorize", "/progress/x"):
            assert cors_of(preflight(http, origin, path)) == cors_of(http.get(path, headers={"Origin": origin})) == {}
    form = consent_form(http, OAuthApp(http).authorize()) | {"key": key}
    for origin in ("https://claude.ai", "https://app.example.org"):
        assert http.post("/consent", data=form, headers={"Origin": origin}).status_code == 403


@pytest.mark.parametrize("value", ["*", "https://*.example.org", "app.example.org", "null", "https://u@example.org"])
def test_a_setting_that_is_no_origin(monkeypatch, value):
    monkeypatch.setenv("DEEPTUTOR_MCP_ALLOWED_ORIGINS", value)
    with pytest.raises(SetupError, match="ALLOWED_ORIGINS must hold origins"):
        load_settings(use_working_directory=False)
