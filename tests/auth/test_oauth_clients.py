"""The SDK's own OAuth client, and a real browser."""

import pytest
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from starlette.responses import PlainTextResponse

from tests.support.client import over_http
from tests.support.oauth import REDIRECT, OAuthApp, answer_in, consent_form, oauth_variables
from tests.support.service import http_client, in_thread


class Storage:
    tokens = client_info = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client_info

    async def set_client_info(self, client_info):
        self.client_info = client_info


@pytest.mark.parametrize("method", ["none", "client_secret_post", "client_secret_basic"])
def test_the_sdks_client_signs_in_survives_a_restart_and_refreshes(serve, manage, upstream, method):
    upstream.route().respond(json={"courses": []})
    variables, key, storage, answers = oauth_variables(), manage("add", "chatgpt"), Storage(), []
    base = variables["DEEPTUTOR_MCP_PUBLIC_URL"]

    async def visit(url):
        with http_client(base) as browser:
            form = consent_form(browser, browser.get(url))
            answers.append(answer_in(browser.post("/consent", data=form | {"key": key})))

    async def come_back():
        return AuthorizationCodeResult(**answers[-1])

    metadata = OAuthClientMetadata(client_name="SDK", redirect_uris=[REDIRECT], token_endpoint_auth_method=method)
    auth = OAuthClientProvider(f"{base}/mcp", metadata, storage, visit, come_back)

    def access_token_after_a_call():
        with over_http(f"{base}/mcp", auth=auth) as client:
            assert client.call("list_courses") == {"courses": []}
        return storage.tokens.access_token

    serve(**variables)
    first = access_token_after_a_call()
    serve.stop()
    serve(**variables)
    assert access_token_after_a_call() == first
    auth.context.token_expiry_time = 1
    assert access_token_after_a_call() != first
    assert len(answers) == 1


@pytest.fixture
def callback():
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await PlainTextResponse("Back in the app")(scope, receive, send)

    with in_thread(app) as url:
        yield f"{url}/callback"


@pytest.mark.parametrize("width", [360, 1280])
def test_the_consent_page_in_a_browser(serve, manage, browser, callback, width):
    http, key = serve(**oauth_variables()), manage("add", "chatgpt")
    name = '<img src=x onerror="document.title=1">' + "W" * 40
    app = OAuthApp(http, client_name=name, redirect_uris=[callback])
    page = browser.new_page(viewport={"width": width, "height": 740})
    consent_url = app.authorize(redirect_uri=callback).headers["location"]
    page.goto(consent_url)
    assert name in page.inner_text("h1")
    assert page.locator("img").count() == 0
    assert "127.0.0.1" in page.inner_text(".destination")
    assert page.get_attribute("#key", "type") == "password"
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.get_by_label("Read-only").check()
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    assert page.get_by_role("alert").inner_text() == "That key is not valid."
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    page.wait_for_url(f"{callback}?*")
    code = page.evaluate("new URLSearchParams(location.search).get('code')")
    assert app.exchange(code, redirect_uri=callback).json()["scope"] == "read"

    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.set_content(f'<iframe src="{consent_url}"></iframe>')
    assert page.frames[1].locator("#key").count() == 0

    page.goto(consent_url)
    page.get_by_role("button", name="Cancel").click()
    page.wait_for_url(f"{callback}?*error=access_denied*")
