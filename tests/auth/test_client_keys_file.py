import json

import pytest

from deeptutor_mcp.errors import SetupError
from tests.support.service import status

KEYS = {
    "user-1": "kP3v9-Qw7Zr2_xT5mN8bL1cY6hJ4dF0s",
    "auth0|odd/id": "Zr2_xT5mN8bL1cY6hJ4dF0skP3v9-Qw7",
    "owner": "mN8bL1cY6hJ4dF0skP3v9-Qw7Zr2_xT5",
}


@pytest.fixture
def named(tmp_path):
    (tmp_path / "clients.json").write_text(json.dumps(KEYS))
    return {"DEEPTUTOR_MCP_CLIENT_KEYS_FILE": tmp_path / "clients.json"}


def statuses(http):
    return [status(http, key, {"X-Client-Id": client_id}) for client_id, key in KEYS.items()]


def test_the_file_keeps_working_and_importing_changes_no_key(serve, manage, named, state):
    http = serve(**named)
    for _ in range(2):
        assert statuses(http) == [200] * 3
        assert status(http, KEYS["user-1"]) == 401
        assert status(http, KEYS["user-1"], {"X-Client-Id": "owner"}) == 401
        manage("import-keys", **named)
    assert statuses(serve()) == [200] * 3
    stored = "".join(file.read_text() for file in (state / "clients").iterdir())
    assert stored.count("$argon2id$") == 3
    assert not any(key in stored for key in KEYS.values())
    assert not (state / "clients" / "owner.json").exists()


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("command", ["rotate", "revoke"])
def test_an_old_entry_never_counts_again(serve, manage, named, state, imported, command):
    if imported:
        manage("import-keys", **named)
    new = manage(command, "user-1", **named)
    http = serve(**named)
    assert statuses(http) == [401, 200, 200]
    assert status(http, new, {"X-Client-Id": "user-1"}) == (200 if command == "rotate" else 401)
    (state / "clients" / "user-1.json").unlink(missing_ok=True)
    manage("import-keys", **named)
    assert statuses(http) == [401, 200, 200]


def test_an_entry_can_be_named_by_its_id_and_narrowed(serve, manage, named):
    manage("revoke", "auth0|odd/id", **named)
    manage("set", "user-1", "--expires", "2020-01-01", **named)
    assert statuses(serve(**named)) == [401, 401, 200]


def test_a_weak_entry_costs_only_itself(serve, manage, named, caplog):
    named["DEEPTUTOR_MCP_CLIENT_KEYS_FILE"].write_text(json.dumps(KEYS | {"weak": "1234", "odd": 7}), "utf-16")
    http = serve(**named)
    assert (statuses(http), status(http, "1234", {"X-Client-Id": "weak"})) == ([200] * 3, 401)
    assert "'weak' is too short" in caplog.text
    assert "'odd' is not text" in manage("import-keys", fails=True, **named)
    assert statuses(serve()) == [200] * 3


@pytest.mark.parametrize("content", ['{"a": ', "[]"])
def test_a_broken_file_stops_start_up(serve, named, content):
    named["DEEPTUTOR_MCP_CLIENT_KEYS_FILE"].write_text(content)
    with pytest.raises(SetupError, match="DEEPTUTOR_MCP_CLIENT_KEYS_FILE"):
        serve(**named)
