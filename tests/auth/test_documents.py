"""Client ID metadata documents."""

import json

import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response

from deeptutor_mcp.auth.oauth import apps
from tests.support.oauth import REDIRECT, OAuthApp, error_of, oauth_variables
from tests.support.service import status

ID = "https://app.example.org/client.json"
PLAIN = {"client_id": ID, "client_name": "Plain", "redirect_uris": [REDIRECT]}
GRANTS = ["authorization_code", "refresh_token"]
# Each with the return address that the app really sends.
VENDORS = {
    "https://chatgpt.com/connector_platform_oauth_redirect": {
        "client_id": "https://chatgpt.com/oauth/client.json",
        "client_name": "ChatGPT",
        "redirect_uris": ["https://chatgpt.com/connector_platform_oauth_redirect"],
        "grant_types": GRANTS,
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        "jwks_uri": "https://chatgpt.com/oauth/jwks.json",
        "logo_uri": "https://chatgpt.com/logo.png",
    },
    "https://claude.ai/api/mcp/auth_callback": {
        "client_id": "https://claude.ai/oauth/mcp-oauth-client-metadata",
        "client_name": "Claude",
        "redirect_uris": ["https://claude.ai/api/mcp/auth_callback"],
        "grant_types": [*GRANTS, "urn:ietf:params:oauth:grant-type:jwt-bearer"],
        "token_endpoint_auth_method": "none",
    },
    "http://localhost:58135/callback": {
        "client_id": "https://claude.ai/oauth/claude-code-client-metadata",
        "client_name": "Claude Code",
        "redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"],
        "grant_types": GRANTS,
        "token_endpoint_auth_method": "none",
    },
}


@pytest.mark.parametrize("block", [None, Response("Just a moment", 403), Response("<html>")])
@pytest.mark.parametrize("redirect", VENDORS)
def test_a_vendors_app_signs_in_and_stays_connected(internet, oauth, app_key, serve, manage, redirect, block):
    document = VENDORS[redirect]
    internet.pages[document["client_id"]] = block or JSONResponse(document)
    app = OAuthApp(oauth, document["client_id"])
    page = oauth.get(app.authorize(redirect_uri=redirect).headers["location"]).text
    assert f"described by {document['client_id'].split('/')[2]}." in page
    assert ("Any program on this device" in page) == ("localhost" in redirect)
    assert app.authorize(redirect_uri=REDIRECT).status_code == 400
    tokens = app.connect(app_key, redirect_uri=redirect)
    serve.stop()
    app.http = serve(**oauth.variables)
    assert status(app.http, app.refresh(tokens).json()["access_token"]) == 200
    assert [str(request.url) for request in internet.requests] == [document["client_id"]]
    assert json.loads(manage("list", "--json"))[0]["connections"][0]["app"] == document["client_name"]


def test_a_vendors_own_document_wins_over_the_built_in_one(internet, oauth):
    redirect, document = next(iter(VENDORS.items()))
    internet.pages[document["client_id"]] = JSONResponse(document | {"redirect_uris": [REDIRECT]})
    app = OAuthApp(oauth, document["client_id"])
    assert (app.authorize().status_code, app.authorize(redirect_uri=redirect).status_code) == (302, 400)


def test_one_unusable_return_address_spoils_no_other(internet, oauth):
    internet.pages[ID] = JSONResponse(PLAIN | {"redirect_uris": ["newapp://back", REDIRECT]})
    app = OAuthApp(oauth, ID)
    assert (app.authorize().status_code, app.authorize(redirect_uri="newapp://back").status_code) == (302, 400)


def test_documents_can_be_turned_off(internet, serve):
    http = serve(**oauth_variables(), DEEPTUTOR_MCP_OAUTH_DOCUMENTS="false")
    assert not http.get("/.well-known/oauth-authorization-server").json()["client_id_metadata_document_supported"]
    assert (OAuthApp(http, ID).authorize().status_code, internet.lookups) == (400, [])


def test_users_of_one_id_share_no_grant(internet, oauth, app_key, manage):
    internet.pages[ID] = JSONResponse(PLAIN)
    app = OAuthApp(oauth, ID)
    one, other = app.connect(app_key), app.connect(manage("add", "other"))
    app.post("/revoke", token=one["refresh_token"])
    assert [status(oauth, tokens["access_token"]) for tokens in (one, other)] == [401, 200]
    # Having been approved does not let the id send a person on unasked.
    oauth.headers["Accept"] = "text/html"
    assert app.authorize(resource="https://other.example/mcp").status_code == 400


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (JSONResponse(PLAIN | {"client_id": f"{ID}/"}), "another client_id"),
        (JSONResponse(PLAIN | {"client_name": None}), "no valid client_name"),
        (JSONResponse(PLAIN | {"redirect_uris": []}), "no valid redirect_uris"),
        (JSONResponse(PLAIN | {"redirect_uris": ["javascript:x"]}), "must be HTTPS"),
        (JSONResponse(PLAIN | {"client_secret": "s"}), "client secret"),
        (JSONResponse(PLAIN | {"token_endpoint_auth_method": "client_secret_post"}), "client secret"),
        (JSONResponse(PLAIN | {"token_endpoint_auth_method": "private_key_jwt"}), "method none"),
        (JSONResponse(PLAIN | {"padding": "x" * 6000}), "more than 5,120 bytes"),
        (JSONResponse([PLAIN]), "not a JSON object"),
        (Response(b"[" * 5000), "not a JSON object"),
        (RedirectResponse(f"{ID}2", 302), "HTTP 302"),
    ],
)
def test_a_bad_document_is_refused_with_its_cause_and_not_remembered(internet, oauth, page, cause):
    internet.pages[ID], app = page, OAuthApp(oauth, ID)
    refused = app.authorize()
    assert (error_of(refused), cause in refused.text) == ((400, "invalid_client"), True)
    oauth.headers["Accept"] = "text/html"
    assert all(text in app.authorize().text for text in ("Sign-in stopped", cause))
    internet.pages[ID] = JSONResponse(PLAIN)
    assert app.authorize().status_code == 302


def test_a_bad_id_and_the_token_route_fetch_nothing(internet, oauth):
    host = "https://app.example.org"
    for client_id in (
        *(host, f"{host}/", f"{host}/a/../b", f"{host}/%2e/b", f"{host}/a#", f"{host}/a b", f"{host}\\@x/a"),
        *(
            f"{host}/{'x' * 500}",
            f"{host}/文",
            "https://u:p@app.example.org/a",
            "http://app.example.org/a",
            "https://[/a",
        ),
    ):
        assert OAuthApp(oauth, client_id).authorize().status_code == 400, client_id
    assert error_of(OAuthApp(oauth, ID).exchange("code")) == (401, "invalid_client")
    assert internet.lookups == []


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("", 3600), ("public, max-age=300", 300), ("no-store", 60), ("max-age=0", 60), ("max-age=99999999", 86400)],
)
def test_a_document_is_cached_as_its_header_says_within_bounds(internet, oauth, monkeypatch, header, seconds):
    lifetimes, cached = [], apps._Cached
    monkeypatch.setattr(apps, "_Cached", lambda app, seconds: lifetimes.append(seconds) or cached(app, seconds))
    internet.pages[ID] = JSONResponse(PLAIN, headers={"Cache-Control": header})
    assert [OAuthApp(oauth, ID).authorize().status_code for _ in range(2)] == [302, 302]
    assert (lifetimes, len(internet.requests)) == ([seconds], 1)
