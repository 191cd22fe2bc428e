import json
import socket
import sqlite3
from contextlib import ExitStack, closing

import pytest

from deeptutor_mcp.auth.limits import InFlight
from deeptutor_mcp.errors import SetupError
from tests.support.oauth import REDIRECT, OAuthApp, answer_in, consent_form, error_of, oauth_variables, register
from tests.support.service import bearer, call_of, knock, status

STORE = "deeptutor_mcp.auth.oauth.store"


@pytest.fixture
def http(serve):
    return serve(**oauth_variables())


@pytest.fixture
def key(manage):
    return manage("add", "chatgpt")


@pytest.fixture
def app(http):
    return OAuthApp(http)


def can_write(http, tokens):
    return "create_notebook" in knock(http, tokens["access_token"]).text


def test_discovery(serve):
    issuer = "https://tutor.example.org"
    http = serve(DEEPTUTOR_MCP_OAUTH="true", DEEPTUTOR_MCP_PUBLIC_URL="https://Tutor.example.org:443/mcp/")
    challenge = knock(http, None, {"Host": "tutor.example.org"}).headers["www-authenticate"]
    metadata = f"{issuer}/.well-known/oauth-protected-resource/mcp"
    assert challenge == f'Bearer resource_metadata="{metadata}", scope="read write"'
    for suffix in ("", "/mcp"):
        resource = http.get(f"/.well-known/oauth-protected-resource{suffix}").json()
        assert (resource["resource"], resource["authorization_servers"]) == (f"{issuer}/mcp", [issuer])
    server = http.get("/.well-known/oauth-authorization-server").json()
    assert (server["issuer"], server["registration_endpoint"]) == (issuer, f"{issuer}/register")
    assert server["code_challenge_methods_supported"] == ["S256"]
    assert server["scopes_supported"] == ["read", "write", "offline_access"]
    assert server["authorization_response_iss_parameter_supported"] is True
    assert server["client_id_metadata_document_supported"] is True
    assert "none" in server["token_endpoint_auth_methods_supported"]


def test_redirects_that_may_be_registered(http):
    for uri in (
        "https://chatgpt.com/connector_platform_oauth_redirect",
        "http://localhost:1234/callback",
        "http://[::1]/callback",
        "cursor://anysphere.cursor-mcp/oauth/callback",
        "claude://claude.ai/mcp-auth-callback/sdk",
        "org.example.app:/callback",
    ):
        assert register(http, redirect_uris=[uri]).status_code == 201, uri
    for uri in (
        "javascript:alert(1)",
        "data:text/html,x",
        "file:///tmp/x",
        "http://app.example.org/callback",
        "http://localhost.example.org/callback",
        "https://chatgpt.com@other.example/callback",
        "https://app.example.org/#fragment",
        "https://app.example.org/" + "x" * 2000,
    ):
        assert error_of(register(http, redirect_uris=[REDIRECT, uri])) == (400, "invalid_redirect_uri"), uri
    assert register(http, client_name="x" * 40_000).status_code == 413


def test_only_the_port_of_a_loopback_redirect_may_differ(http, key):
    app = OAuthApp(http, redirect_uris=["http://127.0.0.1:1111/back", REDIRECT], token_endpoint_auth_method="none")
    moved = "http://127.0.0.1:2222/back"
    assert app.exchange(answer_in(app.consent(key, redirect_uri=moved))["code"], redirect_uri=moved).is_success
    for uri in ("http://127.0.0.1:2222/other", "https://app.example.org:8443/callback", f"{REDIRECT}/more"):
        assert app.authorize(redirect_uri=uri).status_code == 400


def test_every_answer_carries_the_state_and_the_issuer(http, app, key):
    for response, expected in [
        (app.consent(key), None),
        (app.consent("", {"decision": "deny"}), "access_denied"),
        (app.authorize(resource="https://other.example/mcp"), "invalid_target"),
        (app.authorize(code_challenge_method="plain"), "invalid_request"),
        (app.authorize(code_challenge="short"), "invalid_request"),
        (app.authorize(response_type="token"), "unsupported_response_type"),
    ]:
        answer = answer_in(response)
        assert response.headers["location"].startswith(f"{REDIRECT}?")
        assert (answer.get("error"), answer["state"], answer["iss"]) == (expected, "a b&c", str(http.base_url))
        assert ("code" in answer) == (expected is None)


def test_a_code_is_bound_to_its_request_and_works_once(http, app, key):
    code = answer_in(app.consent(key))["code"]
    assert error_of(app.exchange(code, code_verifier="w" * 50)) == (400, "invalid_grant")
    assert error_of(app.exchange(code, redirect_uri=f"{REDIRECT}2")) == (400, "invalid_request")
    assert error_of(app.exchange(code, resource="https://other.example/mcp")) == (400, "invalid_target")
    assert error_of(app.exchange(code, client_secret="wrong")) == (401, "invalid_client")
    assert error_of(OAuthApp(http).exchange(code)) == (400, "invalid_grant")
    tokens = app.exchange(code, resource=f"{http.base_url}/mcp").json()
    assert status(http, tokens["access_token"]) == 200
    assert error_of(app.exchange(code)) == (400, "invalid_grant")
    assert status(http, tokens["access_token"]) == 401


def test_codes_and_access_tokens_expire(http, app, key, monkeypatch):
    monkeypatch.setattr(f"{STORE}.ACCESS_SECONDS", -1)
    assert 'error="invalid_token"' in knock(http, app.connect(key)["access_token"]).headers["www-authenticate"]
    monkeypatch.setattr("deeptutor_mcp.auth.oauth.provider.CODE_SECONDS", -1)
    assert app.connect(key)["error"] == "invalid_grant"


def test_tokens_are_not_interchangeable(http, app, key):
    tokens = app.connect(key)
    assert status(http, tokens["refresh_token"]) == 401
    assert status(http, path=f"/mcp/{tokens['access_token']}") == 404
    assert app.consent(tokens["access_token"]).status_code == 401
    assert error_of(app.refresh({"refresh_token": tokens["access_token"]})) == (400, "invalid_grant")
    assert error_of(OAuthApp(http).refresh(tokens)) == (400, "invalid_grant")


@pytest.mark.parametrize("command", ["rotate", "revoke"])
def test_codes_and_refresh_tokens_die_with_the_key(app, key, manage, command):
    tokens, code = app.connect(key), answer_in(app.consent(key))["code"]
    manage(command, "chatgpt")
    assert error_of(app.refresh(tokens)) == error_of(app.exchange(code)) == (400, "invalid_grant")
    assert "Test app" not in manage("list")


def test_a_token_has_the_least_of_what_was_asked_offered_and_held(http, key, manage):
    app = OAuthApp(http, scope="read")
    assert can_write(http, app.connect(key, scope="read write offline_access"))
    assert can_write(http, app.connect(key, scope="invented"))
    assert not can_write(http, app.connect(key, scope="read"))
    assert not can_write(http, app.refresh(app.connect(key), scope="read").json())
    offered = app.connect(key, {"read_only": "on"}, scope="read write offline_access")
    renewed = app.refresh(offered, scope="read write offline_access").json()
    assert (renewed["scope"], can_write(http, renewed)) == ("read offline_access", False)
    held = app.connect(manage("add", "reader", "--read-only", "--tools", "notebooks"))
    manage("set", "reader", "--read-write")
    assert [tool["name"] for tool in knock(http, held["access_token"]).json()["result"]["tools"]] == [
        "list_notebooks",
        "get_notebook",
    ]


def test_a_write_on_a_read_only_grant_says_who_can_change_that(http, app, key, manage):
    def advice(tokens):
        write = call_of("create_notebook", name="N", confirm=True)
        return http.post("/mcp", json=write, headers=bearer(tokens["access_token"])).text.partition("Do not retry")[2]

    tokens = app.connect(key, {"read_only": "on"})
    assert ("learner can reconnect" in advice(tokens), "owner" in advice(tokens)) == (True, False)
    for narrowed in (["--read-only"], ["--read-write", "--tools", "books"]):
        manage("set", "chatgpt", *narrowed)
        assert "the owner can change that" in advice(tokens)


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_an_app_can_end_its_grant_with_basic_authentication(http, app, key, kind):
    tokens = app.connect(key)
    assert http.post("/revoke", data={"token": tokens[kind]}, auth=(app.id, app.secret)).is_success
    assert (status(http, tokens["access_token"]), app.refresh(tokens).status_code) == (401, 400)


def test_connections_are_listed_and_only_hashes_are_stored(http, key, manage, state):
    app = OAuthApp(http, client_name="Chat\x1b[2J\u202e app")
    code = answer_in(app.consent(key))["code"]
    tokens = app.exchange(code).json()
    ((connection,),) = (row["connections"] for row in json.loads(manage("list", "--json")))
    assert (connection["app"], connection["returns_to"], connection["scope"]) == ("Chat[2J app", REDIRECT, "read write")
    assert REDIRECT in manage("list")
    files = [file for file in state.rglob("*") if file.is_file()]
    stored = b"".join(file.read_bytes() for file in files)
    secrets = [key[-48:], code, app.secret, tokens["access_token"][-64:], *tokens["refresh_token"].split("_")[2:]]
    assert [secret for secret in secrets if secret.encode() in stored] == []
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_a_flood_of_registrations_pushes_out_no_live_one(http, app, key, state, monkeypatch):
    monkeypatch.setattr(f"{STORE}.MAX_IDLE_APPS", 5)
    tokens = app.connect(key)
    midway, unused = OAuthApp(http), OAuthApp(http)
    form = consent_form(http, midway.authorize())
    assert {register(http).status_code for _ in range(20)} == {201}
    with closing(sqlite3.connect(state / "oauth.sqlite3")) as db:
        assert db.execute("SELECT count(*) FROM apps").fetchone() == (6,)
    assert unused.authorize().status_code == 400
    assert midway.exchange(answer_in(http.post("/consent", data=form | {"key": key}))["code"]).is_success
    monkeypatch.setattr(f"{STORE}.UNUSED_APP_SECONDS", -1)
    assert OAuthApp(http).authorize().status_code == 400
    assert app.refresh(tokens).is_success


def test_grants_are_capped_for_each_client_separately(http, app, key, manage, monkeypatch):
    monkeypatch.setattr(f"{STORE}.MAX_GRANTS_PER_CLIENT", 2)
    grants = [app.connect(manage("add", "other")), *(app.connect(key) for _ in range(3))]
    assert [status(http, tokens["access_token"]) for tokens in grants] == [200, 401, 200, 200]


def test_the_consent_form_works_only_from_its_own_page(http, app, key):
    form = consent_form(http, app.authorize()) | {"key": key}
    other = consent_form(http, app.authorize(state="other"))
    assert http.post("/consent", data=form | {"csrf": other["csrf"]}).status_code == 403
    assert http.post("/consent", data=form | {"request": form["request"][:-5] + "AAAAA"}).status_code == 400
    assert http.post("/consent", data=form, headers={"Origin": "https://other.example"}).status_code == 403
    assert http.post("/consent", data=form).status_code == 303
    http.cookies.clear()
    assert http.post("/consent", data=form).status_code == 403


def test_wrong_keys_on_the_page_are_limited_and_never_echoed(app, key):
    wrong = key[:-1] + "x"
    attempts = [app.consent(wrong) for _ in range(11)]
    assert [attempt.status_code for attempt in attempts] == [401] * 10 + [429]
    assert attempts[-1].headers["retry-after"]
    assert wrong not in attempts[0].text
    assert app.consent(f" {key}\n").status_code == 303


def test_a_store_from_a_later_release_is_left_alone(serve, state):
    state.mkdir()
    with closing(sqlite3.connect(state / "oauth.sqlite3")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(SetupError, match="later release"):
        serve(**oauth_variables())


def test_a_refresh_may_repeat_a_scope_that_was_ignored(http, app, key):
    assert can_write(http, app.refresh(app.connect(key, scope="mcp read write"), scope="mcp read write").json())


@pytest.mark.parametrize("uri", ["http://localhost:3000", "https://app.example.org"])
def test_a_redirect_with_no_path(http, key, uri):
    app = OAuthApp(http, redirect_uris=[uri])
    assert app.exchange(answer_in(app.consent(key, redirect_uri=uri))["code"], redirect_uri=uri).is_success


def test_a_person_is_not_sent_to_a_strangers_address_by_an_error(http, app, key):
    http.headers["Accept"] = "text/html"
    stopped = app.authorize(resource="https://other.example/mcp")
    assert (stopped.status_code, "The only resource here" in stopped.text) == (400, True)
    app.connect(key)
    assert answer_in(app.authorize(resource="https://other.example/mcp"))["error"] == "invalid_target"


def test_a_dead_token_always_gets_the_challenge(http, app, key, manage):
    token = app.connect(key)["access_token"]
    manage("rotate", "chatgpt")
    assert {status(http, token) for _ in range(15)} == {401}


def test_unfinished_requests_hold_no_place_and_leave_no_traceback(serve, key, caplog, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.web.oauth.InFlight", lambda: InFlight(2))
    http = serve(**oauth_variables())
    with ExitStack() as stack:
        for path in ("/register", "/authorize", "/consent", "/token", "/revoke") * 2:
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", http.base_url.port)))
            stalled.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n".encode())
        assert "access_token" in OAuthApp(http).connect(key)
    assert http.post("/authorize", files={"file": b"x"}).status_code == 415
    serve.stop()
    assert "Traceback" not in caplog.text


def test_a_plain_owner_keys_connections_last_through_its_grace(serve, manage, tmp_path):
    plain, named = "kP3v9-Qw7Zr2_xT5mN8bL1cY6hJ4dF0s", {"DEEPTUTOR_MCP_API_KEY_FILE": tmp_path / "key"}
    (tmp_path / "key").write_text(plain)
    http = serve(**named, **oauth_variables())
    token = OAuthApp(http).connect(plain)["access_token"]
    manage("rotate", "--grace", "1h", **named)
    assert status(http, token) == 200
    manage("rotate", **named)
    assert status(http, token) == 401
