"""What format 1 stored must open in every later release. The files in tests/data/format-1 never change."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from deeptutor_mcp.upstream.accounts import Account
from tests.support.service import ROOT, status

pytestmark = pytest.mark.versioned

STORED = ROOT / "tests/data/format-1"
SECRETS = json.loads((STORED / "test-secrets.json").read_text())


def test_format_1(serve, manage, state, monkeypatch):
    shutil.copytree(STORED, state)
    with closing(sqlite3.connect(state / "oauth.sqlite3")) as db:
        db.executescript((STORED / "oauth.sql").read_text())
    monkeypatch.setattr("deeptutor_mcp.auth.oauth.store.IDLE_GRANT_SECONDS", 10**10)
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
