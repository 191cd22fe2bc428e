"""Every way in, all turned on at once, crossed with everything that ends or narrows access."""

import pytest
from starlette.responses import JSONResponse

from tests.support.oauth import REDIRECT, OAuthApp, oauth_variables
from tests.support.service import bearer, call_of, knock

EMAIL, SERVICE_TOKEN, DOCUMENT = "pupil@example.org", "abc.access", "https://app.example.org/client.json"
POKE, POKE_REDIRECT = {"X-Poke-User-Id": "user-1"}, "https://poke.com/api/v1/mcp/callback"
# Each way's kind, and the options of its client.
WAYS = {
    "key": ("key", []),
    "key with client id": ("key", ["--client-id", "user-1"]),
    "key from a vendor's page": ("key", []),
    "key in the URL": ("url", ["--url-key"]),
    "OAuth": ("oauth", []),
    "OAuth with a document": ("oauth", []),
    "OAuth with client id": ("oauth", ["--client-id", "user-1"]),
    "OAuth after a late refresh": ("oauth", []),
    "gateway": ("gateway", ["--identity", EMAIL]),
    "service token": ("gateway", ["--identity", SERVICE_TOKEN]),
}
KINDS = ["key", "url", "oauth", "gateway"]
EXPECTED = {
    "nothing": ["all", "all", "all", "all"],
    "read-only": ["reads", "reads", "reads", "reads"],
    "expired": [401, 404, 401, 401],
    "revoked": [401, 404, 401, 401],
    "revoked and added again": [401, 404, 401, 401],
    "damaged": [401, 404, 401, 401],
    "tied to another client id": [401, 404, 401, 401],
    # An identity does not depend on the key.
    "rotated": [401, 404, 401, "all"],
    "rotated with grace": ["all", "all", "all", "all"],
    "grace over": [401, 404, 401, "all"],
    "wrong audience": [401, 404, 401, 401],
    "the app disconnects": ["all", "all", 401, "all"],
    "a refresh token is replayed": ["all", "all", 401, "all"],
    "the gateway's keys are gone": ["all", "all", "all", 503],
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("event", EXPECTED)
@pytest.mark.exhaustive
def test_way_in(way, event, serve, manage, gateway, internet, refusals, state, tmp_path, monkeypatch):
    variables = gateway.variables | {"DEEPTUTOR_MCP_CLIENT_ID_HEADER": "X-Poke-User-Id"}
    http, (kind, options) = serve(**variables, **oauth_variables()), WAYS[way]
    key = manage("add", "pupil", *options)
    internet.pages[DOCUMENT] = JSONResponse({"client_id": DOCUMENT, "client_name": "A", "redirect_uris": [REDIRECT]})
    # The client has a grant whichever way it comes in, since ending that must close no other way.
    redirect = POKE_REDIRECT if "client id" in way else REDIRECT
    app = OAuthApp(http, DOCUMENT if "document" in way else None, redirect_uris=[redirect])
    first = app.connect(key, redirect_uri=redirect)
    tokens = app.refresh(app.refresh(first).json()).json()
    if "late" in way:
        tokens = app.refresh(first).json()
    path = f"/mcp/{key}" if kind == "url" else "/mcp"
    identity = gateway.headers(EMAIL) if way == "gateway" else gateway.headers(None, common_name=SERVICE_TOKEN, sub="")
    headers = {"key": bearer(key), "url": {}, "oauth": bearer(tokens["access_token"]), "gateway": identity}[kind]
    headers |= (POKE if "client id" in way else {}) | ({"Origin": "https://claude.ai"} if "page" in way else {})
    assert knock(http, None, headers, path).status_code == 200

    match event:
        case "read-only":
            manage("set", "pupil", "--read-only")
        case "expired":
            manage("set", "pupil", "--expires", "2020-01-01")
        case "revoked" | "revoked and added again":
            manage("revoke", "pupil")
            if event != "revoked":
                manage("add", "pupil")
        case "damaged":
            (state / "clients" / "pupil.json").write_text("{")
        case "tied to another client id":
            manage("set", "pupil", "--client-id", "user-2")
        case "rotated":
            manage("rotate", "pupil")
        case "rotated with grace" | "grace over":
            manage("rotate", "pupil", "--grace", "0s" if event == "grace over" else "1h")
        case "wrong audience":
            # What was made for one service is shown to another: for OAuth, the same files at another address.
            elsewhere = {"oauth": {}, "gateway": {"DEEPTUTOR_MCP_PROXY_JWT_AUDIENCE": "theirs"}}
            other = elsewhere.get(kind, {"DEEPTUTOR_MCP_STATE_DIR": tmp_path / "other"})
            http = serve(**variables | other, **oauth_variables())
        case "the app disconnects":
            app.post("/revoke", token=tokens["refresh_token"])
        case "a refresh token is replayed":
            monkeypatch.setattr("deeptutor_mcp.auth.oauth.store.LATE_SECONDS", 0)
            app.refresh(first)
        case "the gateway's keys are gone":
            gateway.is_down = True
            for name in ("STALE_SECONDS", "FETCH_PAUSE_SECONDS"):
                monkeypatch.setattr(f"deeptutor_mcp.auth.gateway.{name}", 0)

    listing = knock(http, None, headers, path)
    outcome = listing.status_code
    if outcome == 200:
        reads = all(tool["annotations"]["readOnlyHint"] for tool in listing.json()["result"]["tools"])
        call = http.post(path, headers=headers, json=call_of("create_notebook", name="N", confirm=True))
        assert ("FORBIDDEN" if reads else "DEEPTUTOR_UNREACHABLE") in call.text
        outcome = "reads" if reads else "all"
    elif not (event == "wrong audience" and kind in ("key", "url")):
        assert refusals(), "the owner is told nothing"
    assert outcome == EXPECTED[event][KINDS.index(kind)]
