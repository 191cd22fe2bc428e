"""What format 1 stored must open in every later release. The files in tests/data/format-1 never change."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from deeptutor_mcp.upstream.accounts import Account
from tests.support.oauth import OAuthApp, answer_in, oauth_variables
from tests.support.released import unpack_release
from tests.support.service import ROOT, http_client, started, status

pytestmark = pytest.mark.versioned

STORED = ROOT / "tests/data/format-1"
SECRETS = json.loads((STORED / "test-secrets.json").read_text())


def test_format_1(serve, manage, state, monkeypatch):
    shutil.copytree(STORED, state)
    with closing(sqlite3.connect(state / "oauth.sqlite3")) as db:
        db.executescript((STORED / "oauth.sql").read_text())
    monkeypatch.setattr("deeptutor_mcp.auth.oauth.store.IDLE_GRANT_SECONDS", 10**10)
    # The earlier release may still be serving, so a command leaves the file as it is.
    assert len(json.loads(manage("list", "--json"))[0]["connections"]) == 1
    with closing(sqlite3.connect(state / "oauth.sqlite3")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
    http = serve(DEEPTUTOR_MCP_OAUTH="true", DEEPTUTOR_MCP_PUBLIC_URL="https://tutor.example.org")

    assert [status(http, SECRETS[key], {"X-Client-Id": "id-1"}) for key in ("owner", "old", "new")] == [200] * 3
    refresh = {name: SECRETS[name] for name in ("client_id", "client_secret", "refresh_token")}
    assert (
        status(http, http.post("/token", data=refresh | {"grant_type": "refresh_token"}).json()["access_token"]) == 200
    )
    assert Account.read(state / "accounts/pupil.json") == Account(username="user-1", password="only a test")
    rights = {
        "read_only": True,
        "tools": ["notebooks", "study"],
        "expires": "2999-01-01T14:59:59+00:00",
        "timezone": "Asia/Tokyo",
        "workspace": "ws_1",
        "account": "pupil",
        "client_id": "id-1",
        "identity": "pupil@example.org",
        "url_key": True,
        "allow_turns": True,
    }
    assert rights.items() <= json.loads(manage("list", "--json"))[1].items()


@pytest.mark.slow
def test_grants_that_the_first_release_made_carry_over(serve, manage, state, tmp_path, wait):
    key, variables, release = manage("add", "chatgpt"), oauth_variables(), unpack_release(tmp_path / "release")
    port = variables.pop("port")
    command = [sys.executable, "-c", "from deeptutor_mcp.cli.main import main; main()", "serve", "--port", str(port)]
    with started(command, state, **variables, PYTHONPATH=release) as old, http_client(old.url) as http:
        assert "client_id_metadata" not in http.get("/.well-known/oauth-authorization-server").text
        app = OAuthApp(http)
        fresh, replaced, code = app.connect(key), app.connect(key), answer_in(app.consent(key))["code"]
        forgotten, replaced = replaced, app.refresh(replaced).json()
        current = app.refresh(replaced).json()
    app.http = serve(port, **variables)
    assert app.exchange(code).is_success
    wait(465)
    # Format 1 did not keep this one, so it is refused, but it is not taken for stolen.
    assert app.refresh(forgotten).status_code == 400
    for tokens in (fresh, current, replaced):
        assert status(app.http, tokens["access_token"]) == 200
        assert status(app.http, app.refresh(tokens).json()["access_token"]) == 200
    wait(3600)
    assert app.refresh(replaced).json()["error"] == "invalid_grant"
