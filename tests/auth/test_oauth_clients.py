"""The SDK's own OAuth client, and a real browser."""

import json

import pytest
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from starlette.responses import HTMLResponse, JSONResponse

from tests.support.client import over_http
from tests.support.oauth import CHALLENGE, REDIRECT, VERIFIER, OAuthApp, answer_in, consent_form, oauth_variables
from tests.support.service import call_of, http_client, in_thread, status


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


@pytest.mark.parametrize("method", ["none", "client_secret_post", "client_secret_basic", "document"])
def test_the_sdks_client_signs_in_survives_a_restart_and_refreshes(serve, manage, internet, method):
    variables, key, storage, answers = oauth_variables(), manage("add", "chatgpt"), Storage(), []
    base = variables["DEEPTUTOR_MCP_PUBLIC_URL"]

    async def visit(url):
        with http_client(base) as browser:
            form = consent_form(browser, browser.get(url))
            answers.append(answer_in(browser.post("/consent", data=form | {"key": key})))

    async def come_back():
        return AuthorizationCodeResult(**answers[-1])

    url, described = "https://app.example.org/sdk.json", {"client_name": "SDK", "redirect_uris": [REDIRECT]}
    internet.pages[url] = JSONResponse(described | {"client_id": url})
    options = {"client_metadata_url": url} if method == "document" else {}
    metadata = OAuthClientMetadata(**described, token_endpoint_auth_method="none" if options else method)
    auth = OAuthClientProvider(f"{base}/mcp", metadata, storage, visit, come_back, **options)

    def access_token_after_a_call():
        with over_http(f"{base}/mcp", auth=auth) as client:
            assert client.error("list_courses")["code"] == "DEEPTUTOR_UNREACHABLE"
        return storage.tokens.access_token

    serve(**variables)
    first = access_token_after_a_call()
    serve.stop()
    serve(**variables)
    assert access_token_after_a_call() == first
    auth.context.token_expiry_time = 1
    assert access_token_after_a_call() != first
    assert len(answers) == 1
    assert (storage.client_info.client_id == url) == (method == "document")


@pytest.fixture
def callback():
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await HTMLResponse("Back in the app")(scope, receive, send)

    with in_thread(app) as url:
        yield f"{url}/callback"


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.slow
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
    page.get_by_role("button", name="Disconnect it").click()
    page.wait_for_url(f"{callback}?*error=access_denied*")


@pytest.mark.slow
def test_back_after_a_retry_a_double_tap_and_cancel_after_allow_in_chinese(oauth, app_key, manage, browser, callback):
    app, page = OAuthApp(oauth, redirect_uris=[callback]), browser.new_page(locale="zh-CN")
    page.goto(app.authorize(redirect_uri=callback).headers["location"])
    assert (page.get_attribute("html", "lang"), page.title()) == ("zh-Hans", "连接到 DeepTutor")
    page.get_by_label("API 密钥").fill("wrong")
    page.get_by_role("button", name="允许").click()
    assert page.get_by_role("alert").inner_text() == "密钥无效。"
    page.get_by_label("API 密钥").fill(app_key)
    # The first tap reaches the service, and the browser abandons its answer for the second.
    fields = page.evaluate("Object.fromEntries(new FormData(document.forms[0]))")
    page.request.post(f"{oauth.base_url}/consent", form=fields, max_redirects=0)
    page.get_by_role("button", name="允许").click()
    page.wait_for_url(f"{callback}?*")
    tokens = app.exchange(
        page.evaluate("new URLSearchParams(location.search).get('code')"), redirect_uri=callback
    ).json()
    assert len(json.loads(manage("list", "--json"))[0]["connections"]) == 1

    page.go_back()
    page.get_by_role("heading", name="已连接").wait_for()
    assert status(oauth, tokens["access_token"]) == 200
    page.get_by_role("button", name="断开连接").click()
    page.wait_for_url(f"{callback}?*error=access_denied*")
    assert (status(oauth, tokens["access_token"]), app.refresh(tokens).status_code) == (401, 400)


DISCOVER_AND_REGISTER = """async ([mcp, callback, challenge]) => {
    const refusal = await fetch(mcp, {method: "POST", headers: {"Content-Type": "application/json"}, body: "{}"});
    const [, address, scope] = refusal.headers.get("WWW-Authenticate").match(/metadata="(.*?)", scope="(.*?)"/);
    const read = async url => (await fetch(url, {headers: {"MCP-Protocol-Version": "2025-11-25"}})).json();
    const [issuer] = (await read(address)).authorization_servers;
    const server = await read(issuer + "/.well-known/oauth-authorization-server");
    const {client_id} = await (await fetch(server.registration_endpoint, {
        method: "POST",
        headers: {"Content-Type": "application/json"},
        body: JSON.stringify({redirect_uris: [callback], token_endpoint_auth_method: "none"}),
    })).json();
    Object.assign(sessionStorage, {client_id, token_endpoint: server.token_endpoint});
    location = server.authorization_endpoint + "?" + new URLSearchParams(
        {client_id, scope, response_type: "code", code_challenge: challenge, code_challenge_method: "S256"});
}"""
EXCHANGE_AND_CALL = """async ([mcp, code_verifier, message]) => {
    const {client_id, token_endpoint} = sessionStorage, code = new URLSearchParams(location.search).get("code");
    const body = new URLSearchParams({grant_type: "authorization_code", client_id, code, code_verifier});
    const {access_token} = await (await fetch(token_endpoint, {method: "POST", body})).json();
    const headers = {"Authorization": "Bearer " + access_token, "Content-Type": "application/json"};
    return (await fetch(mcp, {method: "POST", headers, body: JSON.stringify(message)})).json();
}"""
CAN_READ = "([url, credentials]) => fetch(url, {credentials}).then(() => true, () => false)"


@pytest.mark.slow
def test_a_page_on_another_origin_signs_in_and_calls(serve, app_key, browser, callback, upstream):
    upstream.route().respond(json={"courses": ["Algebra"]})
    # Chromium takes every name under localhost to loopback. To the service it is just another site.
    home, stranger = (callback.replace("127.0.0.1", f"{name}.localhost") for name in ("app", "stranger"))
    http, page = serve(**oauth_variables(), DEEPTUTOR_MCP_ALLOWED_ORIGINS=home), browser.new_page()
    mcp = f"{http.base_url}/mcp"
    page.goto(home)
    page.evaluate(DISCOVER_AND_REGISTER, [mcp, callback, CHALLENGE])
    page.get_by_label("API key").fill(app_key)
    page.get_by_role("button", name="Allow").click()
    page.wait_for_url(f"{callback}?*")
    # Plain HTTP is a return address only on 127.0.0.1.
    page.goto(page.url.replace(callback, home))
    answer = page.evaluate(EXCHANGE_AND_CALL, [mcp, VERIFIER, call_of("list_courses")])
    assert answer["result"]["structuredContent"] == {"result": {"courses": ["Algebra"]}}
    tries = ([mcp, "omit"], [mcp, "include"], [f"{http.base_url}/consent", "omit"])
    assert [page.evaluate(CAN_READ, each) for each in tries] == [True, False, False]
    page.goto(stranger)
    assert not page.evaluate(CAN_READ, [mcp, "omit"])
