"""Every way in, all turned on at once, crossed with everything that ends or narrows access."""

import pytest

from tests.support.oauth import OAuthApp, oauth_variables
from tests.support.service import bearer, knock

EMAIL = "pupil@example.org"
POKE = {"X-Poke-User-Id": "user-1"}
OPTIONS = {
    "key": [],
    "key with client id": ["--client-id", "user-1"],
    "key in the URL": ["--url-key"],
    "OAuth": [],
    "gateway": ["--identity", EMAIL],
}
EXPECTED = {
    # event:                key, with client id, in the URL, OAuth, gateway
    "nothing": ["all", "all", "all", "all", "all"],
    "read-only": ["reads", "reads", "reads", "reads", "reads"],
    "expired": [401, 401, 404, 401, 401],
    "revoked": [401, 401, 404, 401, 401],
    "revoked and added again": [401, 401, 404, 401, 401],
    "damaged": [401, 401, 404, 401, 401],
    # An identity does not depend on the key.
    "rotated": [401, 401, 404, 401, "all"],
    "rotated with grace": ["all", "all", "all", "all", "all"],
    "grace over": [401, 401, 404, 401, "all"],
    "wrong audience": [401, 401, 404, 401, 401],
}


@pytest.mark.parametrize("way", OPTIONS)
@pytest.mark.parametrize("event", EXPECTED)
@pytest.mark.exhaustive
def test_way_in(way, event, serve, manage, gateway, state, tmp_path):
    variables = gateway.variables | {"DEEPTUTOR_MCP_CLIENT_ID_HEADER": "X-Poke-User-Id"}
    http = serve(**variables, **oauth_variables())
    key = manage("add", "pupil", *OPTIONS[way])
    path = f"/mcp/{key}" if way == "key in the URL" else "/mcp"
    headers = {
        "key": lambda: bearer(key),
        "key with client id": lambda: bearer(key) | POKE,
        "key in the URL": dict,
        "OAuth": lambda: bearer(OAuthApp(http).connect(key)["access_token"]),
        "gateway": lambda: gateway.headers(EMAIL),
    }[way]()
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
        case "rotated":
            manage("rotate", "pupil")
        case "rotated with grace" | "grace over":
            manage("rotate", "pupil", "--grace", "0s" if event == "grace over" else "1h")
        case "wrong audience":
            # What was made for one service is shown to another: for OAuth, the same files at another address.
            elsewhere = {"OAuth": {}, "gateway": {"DEEPTUTOR_MCP_PROXY_JWT_AUDIENCE": "theirs"}}
            other = elsewhere.get(way, {"DEEPTUTOR_MCP_STATE_DIR": tmp_path / "other"})
            http = serve(**variables | other, **oauth_variables())

    listing = knock(http, None, headers, path)
    outcome = listing.status_code
    if outcome == 200:
        reads = all(tool["annotations"]["readOnlyHint"] for tool in listing.json()["result"]["tools"])
        write = {"name": "create_notebook", "arguments": {"name": "N", "confirm": True}}
        call = http.post(
            path, headers=headers, json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": write}
        )
        assert ("FORBIDDEN" if reads else "DEEPTUTOR_UNREACHABLE") in call.text
        outcome = "reads" if reads else "all"
    assert outcome == EXPECTED[event][[*OPTIONS].index(way)]
